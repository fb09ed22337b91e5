//! Experiments on two ranks, each of which asks whether some calls return while the other rank holds back.

use crate::InputError;
use crate::installed::launch::{Afterwards, HANG_PATIENCE, Log, Runner, Session, Trouble};
use crate::installed::script::{Call, Completion, Form, Function, Instruction, Send};
use rendez_protocols::profile::Distance;
use std::time::Duration;

/// A call that has not returned after so long probably waits; and after the longer time, certainly.
pub(super) const BRIEFLY: Duration = Duration::from_millis(12);
pub(super) const PATIENTLY: Duration = Duration::from_millis(100);

/// The most time that a byte takes to be written and copied, in memory that is new to the process.
const SLOW_BYTE_NS: u64 = 50;

/// The interpreter's number for `MPI_COMM_SELF`.
pub(super) const SELF_COMM: u32 = 2;

/// Rank 0, which sends, and rank 1.
pub(super) struct Pair<'a> {
    runner: &'a mut Runner,
    members: [usize; 2],
    pub distance: Distance,
}

pub(super) fn instructions(calls: impl IntoIterator<Item = Call>) -> Vec<Instruction> {
    calls.into_iter().map(|call| Instruction::of(call, 0)).collect()
}

pub(super) const WAIT: Call = Call::Complete(0, Completion::Waitall);

/// The least size for which an experiment does not complete, given the patience to show; or `end` if none is below that.
pub(super) fn first_stalling(
    end: u64,
    mut completes: impl FnMut(u64, Duration) -> Result<bool, InputError>,
) -> Result<u64, InputError> {
    let (mut low, mut patience) = (0, BRIEFLY);
    loop {
        // Every size below `low` completes, and `high` does not. The sizes double until such a one is found.
        let mut high = end;
        while low < high {
            let size = ((low + high) / 2).min(2 * low + 64);
            if completes(size, patience)? { low = size + 1 } else { high = size }
        }
        if low == end || !completes(low, PATIENTLY.max(4 * patience))? {
            return Ok(low);
        }
        // That size was only slow.
        (low, patience) = (low + 1, 4 * patience);
    }
}

impl<'a> Pair<'a> {
    /// `None` if the job has no two ranks that are so far apart.
    pub fn at(runner: &'a mut Runner, distance: Distance) -> Option<Pair<'a>> {
        Some(Pair { members: runner.pair(distance)?, runner, distance })
    }

    fn session(&mut self) -> Result<&mut Session, InputError> {
        self.runner.session()
    }

    fn failed(&mut self, trouble: Trouble) -> InputError {
        self.runner.abandon();
        let cause = match trouble {
            _ if self.runner.is_interrupted() => return InputError::new("it was interrupted"),
            Trouble::Stalled => "it hung".into(),
            Trouble::Error { function, message, .. } => format!("{function} failed: {message}"),
            Trouble::Ended { output, .. } => format!("its job ended{output}"),
        };
        InputError::new(format!("the library cannot be measured, since in a correct program {cause}"))
            .with_help("`rendez stress` looks for a small program that fails")
    }

    /// Gives each rank its instructions, if it has any, and waits for both to finish all that they have been given.
    pub fn run(
        &mut self,
        lists: [&[Instruction]; 2],
        afterwards: [Afterwards; 2],
    ) -> Result<Vec<Log>, InputError> {
        let members = self.members;
        let session = self.session()?;
        session.set_members(&members);
        (0..2).for_each(|rank| session.start(rank as u32, lists[rank], afterwards[rank]));
        match session.wait(0..2, HANG_PATIENCE) {
            Ok(()) => Ok(session.logs()),
            Err(trouble) => Err(self.failed(trouble)),
        }
    }

    /// Gives the two their own communicator, and lets each handle all that the other has sent.
    pub fn settle(&mut self, afterwards: [Afterwards; 2]) -> Result<(), InputError> {
        let members = self.members;
        let session = self.session()?;
        session.set_members(&members);
        let selection = session.selection(false, 0);
        let lists = [0, 1].map(|rank| {
            let send = Call::Send(Send::plain(1 - rank, 1, 0), Form::Blocking);
            let receive = Call::Recv(Send::plain(rank, 1, 0).receive(1 - rank), Form::Blocking);
            let turns = if rank == 0 { [send, receive] } else { [receive, send] };
            [vec![selection.clone()], instructions(turns.repeat(2))].concat()
        });
        self.run([&lists[0], &lists[1]], [Afterwards::Polling; 2])?;
        self.run([&[], &[]], afterwards).map(drop)
    }

    /// Has one rank make some calls, and says how many had returned if it stalled. Then the `releases` run.
    pub fn attempt(
        &mut self,
        rank: u32,
        calls: &[Instruction],
        releases: [&[Instruction]; 2],
        patience: Duration,
    ) -> Result<Option<usize>, InputError> {
        let session = self.session()?;
        session.start(rank, calls, Afterwards::Polling);
        let stalled_after = match session.wait(rank..rank + 1, patience) {
            Ok(()) => None,
            Err(Trouble::Stalled) => Some(session.calls_made(rank)),
            Err(trouble) => return Err(self.failed(trouble)),
        };
        self.run(releases, [Afterwards::Polling; 2]).map(|_| stalled_after)
    }

    /// How many of `count` standard sends complete before any receive starts.
    pub fn sends_completed(&mut self, sends: Sends, patience: Duration) -> Result<u64, InputError> {
        self.settle([Afterwards::Polling, sends.receiver])?;
        let (to, count) = (u32::from(self.distance != Distance::Own), sends.count as usize);
        let send = Send { comm: sends.comm, ..Send::plain(to, 0, sends.size) };
        let receives = instructions(vec![Call::Recv(send.receive(0), Form::Blocking); count]);
        let started = Call::Send(send, Form::Started(0));
        let (each, releases) = match self.distance {
            // Nobody else could end a rank's wait for itself.
            Distance::Own => {
                let each =
                    [instructions([started]), vec![Instruction::new(Function::TestUntilNext, &[0])]].concat();
                (each, [[receives, instructions([WAIT])].concat(), Vec::new()])
            }
            _ if sends.blocks => (instructions([Call::Send(send, Form::Blocking)]), [Vec::new(), receives]),
            _ => (instructions([started, WAIT]), [Vec::new(), receives]),
        };
        let calls: Vec<Instruction> = each.iter().cycle().take(count * each.len()).cloned().collect();
        let patience = patience + Duration::from_nanos(sends.size * SLOW_BYTE_NS);
        let stalled_after = self.attempt(0, &calls, [&releases[0], &releases[1]], patience)?;
        Ok(stalled_after.map_or(count, |calls| calls / each.len()) as u64)
    }

    /// Whether the first message between the two completes while its receiver is away. They must have exchanged none.
    pub fn first_send_completes(&mut self) -> Result<bool, InputError> {
        let world = [Instruction::new(Function::Select, &[0, 0, 0])];
        self.run([&world, &world], [Afterwards::Away; 2])?;
        let [from, to] = self.members.map(|rank| rank as u32);
        let send = Send::plain(to, 0, 0);
        let receive = instructions([Call::Recv(send.receive(from), Form::Blocking)]);
        Ok(self
            .attempt(0, &instructions([Call::Send(send, Form::Blocking)]), [&[], &receive], PATIENTLY)?
            .is_none())
    }
}

/// Some standard sends of rank 0.
#[derive(Clone, Copy)]
pub(super) struct Sends {
    pub count: u64,
    pub size: u64,
    pub comm: u32,
    /// Whether each is `MPI_Send`, or `MPI_Isend` and a wait.
    pub blocks: bool,
    /// What their receiver does meanwhile.
    pub receiver: Afterwards,
}
