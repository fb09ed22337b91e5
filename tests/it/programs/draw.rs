//! Draws a program.

use super::{Collective, Comm, Dialect, Filter, Message, Mode, Program, Quorum, Statement, Transfer};
use proptest::prelude::*;
use proptest::sample::select;

/// Programs of two to four ranks and up to five messages.
pub fn programs(dialect: Dialect) -> impl Strategy<Value = Program> {
    let habits = prop::array::uniform4(select(&[Habit::Wild, Habit::Wild, Habit::Mixed][..]));
    let plans = prop::collection::vec(plan(dialect), 1..=if dialect == Dialect::Collectives { 3 } else { 5 });
    let colors = match dialect {
        Dialect::Basic | Dialect::Full => Just(Colors(0)).boxed(),
        Dialect::Collectives => {
            select(&[0b0000, 0b0010, 0b0100, 0b1010, 0b1000][..]).prop_map(Colors).boxed()
        }
    };
    (select(&[2, 3, 3, 3, 4][..]), habits, plans, colors).prop_map(move |(ranks, habits, plans, colors)| {
        let mut scripts = vec![Script::default(); ranks];
        for (number, plan) in plans.iter().enumerate() {
            plan.add(number, &habits, dialect, colors, &mut scripts);
        }
        let mut program: Vec<_> = scripts.into_iter().map(Script::finish).collect();
        if plans.iter().any(|plan| plan.message.comm == OWN_SPLIT) {
            for (rank, statements) in program.iter_mut().enumerate() {
                let split = Collective::Split { color: colors.of(rank) };
                statements.insert(0, Statement::Block(Transfer::Join(split, Comm::WORLD)));
            }
        }
        Program(program)
    })
}

/// In a plan, stands for the communicator that the split gives each rank.
const OWN_SPLIT: Comm = Comm::Split(0);

/// One bit for each rank: its color in the split.
#[derive(Clone, Copy, Debug)]
struct Colors(u8);

impl Colors {
    fn of(self, rank: usize) -> u8 {
        self.0 >> rank & 1
    }

    /// What a plan's communicator is to a rank.
    fn resolve(self, comm: Comm, rank: usize, ranks: usize) -> Comm {
        let members = (0..ranks).filter(|&other| self.of(other) == self.of(rank));
        if comm == OWN_SPLIT { Comm::Split(members.map(|member| 1 << member).sum()) } else { comm }
    }
}

/// A plan's collective, whose root is a position among these members, with that root as a rank of the job.
fn among(mut collective: Collective, members: &[usize]) -> Collective {
    use Collective::*;
    if let Bcast { root } | Reduce { root } | Gather { root } | Scatter { root } = &mut collective {
        *root = members[*root % members.len()];
    }
    collective
}

/// A rank whose receives are all wildcards can take its messages in any order, and so hangs less often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Habit {
    Wild,
    Mixed,
}

/// How one end of a message is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Block,
    Wait,
    Poll,
    Test,
    /// Together with another request, if one is open.
    Several(Quorum),
    /// As one `sendrecv` with the statement before, if that is its opposite.
    Joined,
    Cancel,
    Probe,
    Claim,
    Peek,
}

#[derive(Clone, Copy, Debug)]
struct End {
    style: Style,
    /// How many of the rank's earlier statements it moves ahead of.
    early: usize,
    /// How many later transfers start before it is completed.
    late: usize,
    /// Whether a probe, or a call over several requests, blocks.
    blocking: bool,
}

#[derive(Clone, Debug)]
struct Plan {
    message: Message,
    /// The sender, counted on from the receiver.
    distance: usize,
    any_source: bool,
    any_tag: bool,
    send: End,
    recv: End,
    lost: bool,
    /// What all ranks join afterwards: on the split if the message's plan names that, and otherwise all together.
    collective: Option<(Collective, End)>,
}

fn end(styles: &'static [Style], early: &'static [usize]) -> impl Strategy<Value = End> {
    (select(styles), select(early), 0..4usize, any::<bool>()).prop_map(|(style, early, late, blocking)| End {
        style,
        early,
        late,
        blocking,
    })
}

fn collective(dialect: Dialect) -> impl Strategy<Value = Option<(Collective, End)>> {
    use {Collective::*, Style::*};
    let (kinds, styles): (&[_], &[_]) = match dialect {
        Dialect::Basic => (&[Barrier], &[Block]),
        Dialect::Full => (
            &[Barrier, Barrier, Bcast { root: 0 }, Bcast { root: 1 }, Allreduce],
            &[Block, Block, Block, Wait, Poll, Test, Several(Quorum::Any)],
        ),
        Dialect::Collectives => (
            &[
                Barrier,
                Bcast { root: 0 },
                Bcast { root: 1 },
                Reduce { root: 0 },
                Reduce { root: 2 },
                Gather { root: 1 },
                Gather { root: 2 },
                Scatter { root: 0 },
                Scatter { root: 2 },
                Allreduce,
                Allgather,
                Alltoall,
                Scan,
                Exscan,
                ReduceScatter,
            ],
            &[Block, Block, Block, Wait, Wait, Poll, Test, Several(Quorum::Any)],
        ),
    };
    prop::option::weighted(
        if dialect == Dialect::Collectives { 0.75 } else { 0.1 },
        (select(kinds), end(styles, &[0])),
    )
}

fn plan(dialect: Dialect) -> impl Strategy<Value = Plan> {
    use {Mode::*, Style::*};
    const ALL: Style = Several(Quorum::All);
    const ANY: Style = Several(Quorum::Any);
    const SOME: Style = Several(Quorum::Some);
    let (modes, comms, sends, recvs): (&[_], &[_], &[_], &[_]) = match dialect {
        Dialect::Basic => {
            (&[Standard, Standard, Synchronous], &[Comm::WORLD], &[Block, Wait], &[Block, Wait])
        }
        Dialect::Full => (
            &[Standard, Standard, Synchronous, Buffered],
            &[Comm::WORLD, Comm::WORLD, Comm::WORLD, Comm::Plain(1)],
            &[Block, Block, Wait, Wait, Poll, Test, ALL, ANY, SOME, Joined, Cancel],
            &[Block, Wait, Poll, Test, ALL, ANY, SOME, Joined, Cancel, Probe, Claim, Peek],
        ),
        Dialect::Collectives => (
            &[Standard, Synchronous, Buffered],
            &[Comm::WORLD, OWN_SPLIT],
            &[Block, Block, Wait, ANY, Joined],
            &[Block, Block, Wait, Test, ANY, Joined, Probe, Claim],
        ),
    };
    let odds = |odds| prop::bool::weighted(odds);
    let ready = odds(if dialect == Dialect::Full { 0.02 } else { 0.0 });
    let mode = (select(modes), ready).prop_map(|(mode, ready)| if ready { Ready } else { mode });
    let sizes = &["8", "8", "0", "limit", "limit + 1", "limit + 40000"][..];
    let message = (select(&[0, 0, 0, 0, 1, 2][..]), 0..2u8, select(comms), mode, select(sizes))
        .prop_map(|(to, tag, comm, mode, size)| Message { to, tag, comm, mode, size, value: 0 });
    let ends = (end(sends, &[0, 0, 0, 0, 0, 1]), end(recvs, &[0, 0, 0, 1, 3]));
    (message, 0..12usize, odds(0.6), odds(0.4), ends, odds(0.02), collective(dialect)).prop_map(
        |(message, distance, any_source, any_tag, (send, recv), lost, collective)| Plan {
            message,
            distance,
            any_source,
            any_tag,
            send,
            recv,
            lost,
            collective,
        },
    )
}

impl Plan {
    fn add(&self, number: usize, habits: &[Habit], dialect: Dialect, colors: Colors, scripts: &mut [Script]) {
        let ranks = scripts.len();
        let to = self.message.to % ranks;
        let to_self = dialect == Dialect::Full && self.distance == 11;
        let from = if to_self { to } else { (to + 1 + self.distance % (ranks - 1)) % ranks };
        let ready = self.message.mode == Mode::Ready;
        let value = if self.message.size == "0" { 0 } else { number + 1 };
        let comm = match self.message.comm {
            _ if ready => Comm::Plain(2 + number as u8),
            OWN_SPLIT if colors.of(from) != colors.of(to) => Comm::WORLD,
            comm => colors.resolve(comm, to, ranks),
        };
        let message = Message { to, value, comm, ..self.message };
        let wild = habits[to] == Habit::Wild;
        let filter = Filter {
            from: (!wild && !self.any_source).then_some(from),
            tag: (!wild && !self.any_tag).then_some(message.tag),
            comm: message.comm,
        };
        if ready {
            // The receive is posted in time if what follows it synchronises.
            scripts[to].add(Transfer::Recv(filter), End { style: Style::Wait, late: 3, ..self.recv });
            let barrier = End { style: Style::Block, early: 0, ..self.send };
            if self.any_tag || self.any_source {
                scripts
                    .iter_mut()
                    .for_each(|script| script.add(Transfer::Join(Collective::Barrier, Comm::WORLD), barrier));
            }
            scripts[from].add(Transfer::Send(message), self.send);
        } else {
            scripts[from].add(Transfer::Send(message), self.send);
            if !self.lost {
                scripts[to].add(Transfer::Recv(filter), self.recv);
            }
        }
        if let Some((collective, end)) = self.collective {
            let planned = if self.message.comm == OWN_SPLIT { OWN_SPLIT } else { Comm::WORLD };
            for (rank, script) in scripts.iter_mut().enumerate() {
                let comm = colors.resolve(planned, rank, ranks);
                script.add(Transfer::Join(among(collective, &comm.members(ranks)), comm), end);
            }
        }
        if dialect == Dialect::Collectives && message.mode == Mode::Buffered && self.send.blocking {
            scripts[from].statements.push(Statement::Detach);
        }
    }
}

/// One rank's statements, while they are written.
#[derive(Clone, Default)]
struct Script {
    statements: Vec<Statement>,
    requests: usize,
    pending: Vec<(usize, Transfer, End)>,
}

impl Script {
    fn add(&mut self, transfer: Transfer, end: End) {
        let End { style, blocking, .. } = end;
        let mut place = self.statements.len().saturating_sub(end.early);
        let statement = match (style, transfer) {
            (Style::Block, _) => Statement::Block(transfer),
            (Style::Joined, _) => {
                let joined = self.joined(transfer);
                place = self.statements.len();
                joined.unwrap_or(Statement::Block(transfer))
            }
            (Style::Probe, Transfer::Recv(filter)) => Statement::Probe { filter, blocking },
            (Style::Claim, Transfer::Recv(filter)) => {
                Statement::Claim { number: self.open(transfer, end), filter, blocking }
            }
            (Style::Peek, Transfer::Recv(filter)) => {
                self.statements.push(Statement::Peek(filter));
                place = self.statements.len();
                Statement::Block(transfer)
            }
            _ => Statement::Start(self.open(transfer, end), transfer),
        };
        self.statements.insert(place, statement);
        while let Some(due) = self.pending.iter().position(|(_, _, end)| end.late == 0) {
            self.complete(due);
        }
        self.pending.iter_mut().for_each(|(_, _, end)| end.late -= 1);
    }

    fn open(&mut self, transfer: Transfer, end: End) -> usize {
        self.pending.push((self.requests, transfer, end));
        self.requests += 1;
        self.requests - 1
    }

    /// Takes the last statement back, if it and this transfer can be one `sendrecv`.
    fn joined(&mut self, transfer: Transfer) -> Option<Statement> {
        let (message, filter) = match (self.statements.last()?, transfer) {
            (&Statement::Block(Transfer::Send(message)), Transfer::Recv(filter))
            | (&Statement::Block(Transfer::Recv(filter)), Transfer::Send(message)) => (message, filter),
            _ => return None,
        };
        (message.comm == filter.comm && message.mode != Mode::Ready).then(|| {
            self.statements.pop();
            Statement::SendRecv(Message { mode: Mode::Standard, ..message }, filter)
        })
    }

    fn complete(&mut self, position: usize) {
        let (request, transfer, end) = self.pending.remove(position);
        let other = self.pending.iter().find(|(_, _, end)| end.style != Style::Claim);
        // The engine completes a buffered send within its call, so it never lets one be cancelled.
        let buffered = matches!(transfer, Transfer::Send(Message { mode: Mode::Buffered, .. }));
        let listed = |s: &Statement| matches!(s, Statement::Several { pair, .. } if pair.contains(&request));
        let active = !self.statements.iter().any(listed);
        self.statements.extend(match (end.style, other) {
            (Style::Claim, _) => vec![Statement::Collect(request)],
            (Style::Poll, _) => vec![Statement::Poll(request)],
            (Style::Cancel, _) if active && !buffered => vec![Statement::Cancel(request, transfer)],
            (Style::Test, _) => vec![Statement::Test(request), Statement::Wait(request)],
            (Style::Several(quorum), Some(&(other, ..))) => vec![
                Statement::Several { pair: [request, other], quorum, blocking: end.blocking },
                Statement::Wait(request),
            ],
            _ => vec![Statement::Wait(request)],
        });
    }

    fn finish(mut self) -> Vec<Statement> {
        while !self.pending.is_empty() {
            self.complete(0);
        }
        self.statements
    }
}
