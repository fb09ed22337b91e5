//! One rank of a workload: its program, call by call, on a runtime.

use super::log::Log;
use super::memory::Memory;
use crate::launch::wire::Failure;
use crate::launch::{Control, memory_bytes};
use crate::runtime::Runtime;
use crate::{Device, Directory, Job};
use rendez_model::finding::Wait;
use rendez_model::{
    Call, Operation, ProbeCall, Program, Reply, Site, State, Stop, StopKind, Workload, Writer,
};
use rendez_protocols::link::LinkError;
use std::sync::Arc;
use std::time::Duration;

/// Runs a rank until its job is over, and says whether that ended well.
pub(super) fn run_rank<L: Device, R: Device>(
    job: &Job,
    workload: &impl Workload,
    seed: u64,
    control: &Arc<Control>,
    links: Result<(Option<L>, Option<R>), LinkError>,
) -> bool {
    if workload.ranks() != control.ranks() {
        let (own, job) = (workload.ranks(), control.ranks());
        return control
            .fail(Failure::Environment(format!("its workload has {own} ranks, but the job has {job}")));
    }
    let program = workload.program(control.rank());
    let memory = Memory::new(control.rank(), seed, Log::new(control.clone()));
    let started = links.map_err(Failure::from);
    let mut runtime = match started.and_then(|links| Runtime::start(job, control.clone(), links, memory)) {
        Ok(runtime) => runtime,
        Err(failure) => return control.fail(failure),
    };
    let Err(failure) = runtime.contained(|runtime| run(program, runtime, control)) else { return true };
    runtime.observer().log.flush();
    let succeeded = control.fail(failure);
    runtime.abandon();
    succeeded
}

/// The monitor tells what a rank of a workload waits for, and better.
fn unexplained() -> Wait {
    Wait::default()
}

fn run<L: Device, R: Device>(
    mut program: impl Program,
    runtime: &mut Runtime<L, R, Memory>,
    control: &Control,
) -> Result<(), Failure> {
    // The sender and the receiver each hold a message, and they may share a machine.
    let bytes_max = memory_bytes() / 2;
    let mut polling = Polling::default();
    // Whether the last call was a test or a probe that does not block, or was work.
    let (mut polled, mut worked) = (false, false);
    while !control.ended() {
        let reply = runtime.reply_to(&mut program);
        let found_nothing = polled && reply == Reply::NotYet;
        let (call, site) = program.resume(&reply).map_err(Failure::Stop)?;
        if found_nothing {
            runtime.give_way();
        } else if !worked {
            polling.reset();
        }
        if call == Call::Finish {
            return runtime.finish(site);
        }
        check_sizes(&call, site, bytes_max)?;
        runtime.call(&call, site, unexplained)?;
        (polled, worked) = (false, matches!(call, Call::Compute(_)));
        match call {
            Call::Compute(ns) => runtime.compute(Duration::from_nanos(ns))?,
            Call::Signal(counter) => runtime.signal(counter)?,
            Call::Await(counter) => runtime.await_signal(counter)?,
            Call::Wait { blocking: false, .. } | Call::Probe(ProbeCall { blocking: false, .. }) => {
                polled = true
            }
            _ => {}
        }
        let moves = runtime.moves();
        if polled && polling.has_repeated_a_state(&program, moves) {
            runtime.wait(|runtime| runtime.moves() != moves, &unexplained)?;
        }
    }
    Err(Failure::Ended)
}

fn check_sizes(call: &Call<'_>, site: Site, bytes_max: u64) -> Result<(), Failure> {
    let size = |operation| match operation {
        Operation::Send(send) => send.to.map_or(0, |_| send.size),
        Operation::Recv(_) | Operation::RecvClaimed { .. } | Operation::Detach(_) => 0,
    };
    let collective =
        if let Call::Collective(call) = call { Some(call.collective.buffer_len()) } else { None };
    call.operations().map(size).chain(collective).find(|&size| size > bytes_max).map_or(Ok(()), |size| {
        let message =
            format!("a real message of {size} bytes is over half of this machine's memory ({bytes_max})");
        Err(Failure::Stop(Stop { kind: StopKind::Error, site, reason: message.into() }))
    })
}

/// Finds, by Brent's method, a loop of tests, probes and work that only a packet can end.
///
/// A program that is back in an earlier state, having been told "not yet" throughout while nothing moved,
/// will go round for ever. Its rank may then block, as if in a wait.
#[derive(Default)]
struct Polling {
    polls: u64,
    moves: u64,
    earlier: Writer,
    now: Writer,
}

impl Polling {
    /// Shorter loops are not worth the encoding of a state.
    const POLLS_MIN: u64 = 64;

    fn reset(&mut self) {
        self.polls = 0;
    }

    fn has_repeated_a_state(&mut self, program: &impl State, moves: u64) -> bool {
        if std::mem::replace(&mut self.moves, moves) != moves {
            self.reset();
        }
        self.polls += 1;
        if self.polls < Polling::POLLS_MIN {
            return false;
        }
        self.now.clear();
        program.encode(&mut self.now);
        let round = self.polls > Polling::POLLS_MIN && self.now.bytes() == self.earlier.bytes();
        if self.polls.is_power_of_two() {
            std::mem::swap(&mut self.now, &mut self.earlier);
        }
        round
    }
}
