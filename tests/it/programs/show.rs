//! Writes a program as a scenario.

use super::{Collective, Comm, Filter, Message, Program, Quorum, Statement, Transfer};
use std::fmt::{self, Debug, Display};

const MARK: &str = "sendrecv(to=rank, from=rank, comm=9)";

fn or_any(number: Option<impl ToString>) -> String {
    number.map_or("any".into(), |number| number.to_string())
}

/// A probe that ends only when it has found a message.
fn probe(result: &str, call: &str, filter: &Filter, blocking: bool) -> String {
    match blocking {
        true => format!("{result} = {call}({filter})"),
        false => format!("loop {{ {result} = i{call}({filter}); if {result}.found {{ break }} }}"),
    }
}

/// A member's rank in a communicator.
fn within(comm: Comm, rank: usize) -> usize {
    match comm {
        Comm::Plain(_) => rank,
        Comm::Split(members) => (members >> (rank + 1)).count_ones() as usize,
    }
}

impl Filter {
    fn source(&self) -> String {
        or_any(self.from.map(|from| within(self.comm, from)))
    }
}

impl Display for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Comm::Plain(number) => write!(f, "{number}"),
            Comm::Split(_) => write!(f, "c"),
        }
    }
}

fn join(collective: Collective, comm: Comm) -> String {
    let rooted = |name, root| format!("{name}(root={}, value=7, comm={comm})", within(comm, root));
    let unrooted = |name| format!("{name}(value=rank, comm={comm})");
    match collective {
        Collective::Barrier => format!("barrier(comm={comm})"),
        Collective::Bcast { root } => rooted("bcast", root),
        Collective::Reduce { root } => rooted("reduce", root),
        Collective::Gather { root } => rooted("gather", root),
        Collective::Scatter { root } => rooted("scatter", root),
        Collective::Allreduce => unrooted("allreduce"),
        Collective::Allgather => unrooted("allgather"),
        Collective::Alltoall => unrooted("alltoall"),
        Collective::Scan => unrooted("scan"),
        Collective::Exscan => unrooted("exscan"),
        Collective::ReduceScatter => unrooted("reduce_scatter"),
        Collective::Split { color } => format!("c = split(color={color}, key=-rank, comm={comm})"),
    }
}

impl Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from={}, tag={}, comm={}", self.source(), or_any(self.tag), self.comm)
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Message { to, tag, comm, size, value, .. } = *self;
        let to = within(comm, to);
        write!(f, "to={to}, tag={tag}, comm={comm}, size={size}, value={value}")
    }
}

impl Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Transfer::Recv(filter) => write!(f, "recv({filter})"),
            Transfer::Send(message) => {
                write!(f, "{}({message})", ["send", "ssend", "bsend", "rsend"][message.mode as usize])
            }
            &Transfer::Join(collective, comm) => f.write_str(&join(collective, comm)),
        }
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Statement::Block(transfer) => write!(f, "{transfer}"),
            Statement::Start(r, transfer) => write!(f, "r{r} = i{transfer}"),
            Statement::SendRecv(message, filter) => {
                write!(f, "sendrecv({message}, from={}, recv_tag={})", filter.source(), or_any(filter.tag))
            }
            Statement::Wait(r) => write!(f, "wait(r{r})"),
            Statement::Poll(r) => write!(f, "loop {{ m = test(r{r}); if m.found {{ break }} }}"),
            Statement::Test(r) => write!(f, "m = test(r{r}); if m.found {{ {MARK} }}"),
            Statement::Several { pair: [a, b], quorum, blocking } => {
                let (suffix, marks) = match quorum {
                    Quorum::All => ("all", if *blocking { "0" } else { "m.found" }),
                    Quorum::Any => ("any", "m.index + 1"),
                    Quorum::Some => ("some", "max(m.count, 0)"),
                };
                let call = if *blocking { "wait" } else { "test" };
                write!(f, "m = {call}{suffix}(r{a}, r{b}); repeat {marks} {{ {MARK} }}")
            }
            Statement::Cancel(r, transfer) => {
                write!(f, "cancel(r{r}); m = wait(r{r}); if m.cancelled {{ {MARK}; {transfer} }}")
            }
            Statement::Probe { filter, blocking } => {
                let found = probe("m", "probe", filter, *blocking);
                write!(f, "{found}; recv(from=m.source, tag=m.tag, comm={})", filter.comm)
            }
            Statement::Claim { number, filter, blocking } => {
                f.write_str(&probe(&format!("m{number}"), "mprobe", filter, *blocking))
            }
            Statement::Detach => write!(f, "detach()"),
            Statement::Collect(number) => write!(f, "mrecv(m{number})"),
            Statement::Peek(filter) => write!(f, "m = iprobe({filter}); if m.found {{ {MARK} }}"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "params = {{ limit = 4024 }}")?;
        for (rank, statements) in self.0.iter().enumerate() {
            writeln!(f, "[[process]]\nranks = \"{rank}\"\nprogram = \"\"\"")?;
            statements.iter().try_for_each(|statement| writeln!(f, "{statement}"))?;
            writeln!(f, "\"\"\"")?;
        }
        Ok(())
    }
}

impl Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
