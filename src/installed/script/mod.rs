//! Test programs for an installed library: straight lines of calls, which can be drawn, cut down and written out.

mod draw;
mod instruction;
mod loops;
mod pairing;
mod shapes;
mod smaller;
#[cfg(test)]
mod tests;
mod text;

pub(super) use draw::Dice;
pub(super) use instruction::{Function, Instruction};
pub(super) use shapes::{Corners, QueuedMessages};
pub use text::{REPRODUCER_MARK, STRESS_SCENARIO_MARK};

/// A job, as one list of its ranks' actions. Each rank takes its own in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Script {
    pub ranks: u32,
    /// Whether it needs communicators that have carried no message.
    pub is_fresh: bool,
    pub actions: Vec<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Action {
    pub rank: u32,
    pub call: Call,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Send(Send, Form),
    Recv(Recv, Form),
    /// The actions of one collective are consecutive, in the order of the ranks.
    Collective(Collective, Form),
    /// Completes every request of a group.
    Complete(Group, Completion),
    /// Tests a group once.
    Test(Group),
    /// Stays outside MPI for so many microseconds.
    Pause(u32),
}

/// The number of a list of requests that are completed together. A rank uses each number once.
pub(super) type Group = u32;

/// How an operation is started and completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Blocking,
    /// It is started, cancelled and waited for; and made again, blocking, if the cancel succeeded.
    Cancelling,
    /// It is started, and its request joins a group.
    Started(Group),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Send {
    pub to: u32,
    /// 0 or 1.
    pub comm: u32,
    pub tag: u32,
    pub size: u64,
    pub mode: Mode,
}

/// A receive. `None` is a wildcard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Recv {
    pub from: Option<u32>,
    pub comm: u32,
    pub tag: Option<u32>,
    pub room: u64,
    /// What finds its message first.
    pub probe: Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Collective {
    pub kind: CollectiveKind,
    pub comm: u32,
    pub root: u32,
    pub reduction: Reduction,
    /// The length of a block: a multiple of 8, from 8.
    pub size: u64,
}

/// Defines an enum that `c/operations.h` has too, in the same order. Each name is the scenario language's, and in
/// upper case C's.
macro_rules! shared_with_c {
    ($(#[$doc:meta])* $name:ident { $first:ident = $first_text:literal, $($variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(super) enum $name {
            #[default]
            $first,
            $($variant,)*
        }

        impl $name {
            pub const ALL: &[$name] = &[$name::$first, $($name::$variant,)*];

            pub fn name(self) -> &'static str {
                [$first_text, $($text,)*][self as usize]
            }
        }
    };
}

shared_with_c!(Mode { Standard = "standard", Synchronous = "synchronous", Buffered = "buffered", });
shared_with_c!(Reduction { Sum = "sum", Max = "max", Ordered = "ordered", });
shared_with_c! {
    Probe { None = "no_probe", Blocking = "probe", Polling = "iprobe", Matched = "mprobe", MatchedPolling = "improbe", }
}
shared_with_c! {
    /// The function that is called until a group is complete. `Cancel` cancels each request, and waits for all.
    Completion {
        Waitall = "waitall", Waitany = "waitany", Waitsome = "waitsome",
        Testall = "testall", Testany = "testany", Testsome = "testsome", Cancel = "cancel",
    }
}
shared_with_c! {
    CollectiveKind {
        Barrier = "barrier", Bcast = "bcast", Reduce = "reduce", Allreduce = "allreduce", Gather = "gather",
        Scatter = "scatter", Allgather = "allgather", Alltoall = "alltoall", Scan = "scan",
        ReduceScatter = "reduce_scatter",
    }
}

impl Call {
    pub fn form(self) -> Option<Form> {
        match self {
            Call::Send(_, form) | Call::Recv(_, form) | Call::Collective(_, form) => Some(form),
            Call::Complete(..) | Call::Test(_) | Call::Pause(_) => None,
        }
    }

    /// The same operation in another form. Any other call is unchanged.
    pub fn in_form(self, form: Form) -> Call {
        match self {
            Call::Send(send, _) => Call::Send(send, form),
            Call::Recv(recv, _) => Call::Recv(recv, form),
            Call::Collective(collective, _) => Call::Collective(collective, form),
            other => other,
        }
    }
}

impl Send {
    /// A standard send on the first communicator.
    pub fn plain(to: u32, tag: u32, size: u64) -> Send {
        Send { to, tag, size, ..Send::default() }
    }

    /// The receive that names this message of a rank, and has just the room for it.
    pub fn receive(self, from: u32) -> Recv {
        Recv { from: Some(from), comm: self.comm, tag: Some(self.tag), room: self.size, probe: Probe::None }
    }
}

impl Script {
    pub fn new(ranks: u32) -> Script {
        Script { ranks, is_fresh: false, actions: Vec::new() }
    }

    pub fn push(&mut self, rank: u32, call: Call) {
        self.actions.push(Action { rank, call });
    }

    /// Adds a blocking send and its receive.
    pub fn push_message(&mut self, from: u32, send: Send) {
        self.push(from, Call::Send(send, Form::Blocking));
        self.push(send.to, Call::Recv(send.receive(from), Form::Blocking));
    }

    pub fn messages(&self) -> u64 {
        self.actions.iter().filter(|action| matches!(action.call, Call::Send(..))).count() as u64
    }

    /// The number that each action puts in its message or its first block. They differ, as far as there is room.
    fn values(&self) -> Vec<i64> {
        let mut count = 0;
        let value = |action: &Action| match action.call {
            Call::Send(send, _) => {
                count += 1;
                if send.size < 8 { count % (1 << (8 * send.size)) } else { count }
            }
            // Odd, so that the order of the operands shows in the result of `ordered`.
            Call::Collective(..) => (8 << (2 * action.rank)) + 2 * count + 1,
            _ => 0,
        };
        self.actions.iter().map(value).collect()
    }
}
