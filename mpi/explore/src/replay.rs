//! Makes the real program do what a trace says that it did.

use crate::{Compiled, Purpose, RankProgram};
use rendez_model::{
    Call, Event, FastMap, Mode, Operation, Program, Rank, Reply, SendCall, Stop, StopKind, Workload,
};

fn sent<'a>(call: &'a mut Call<'_>) -> Option<&'a mut SendCall> {
    match call {
        Call::Start(Operation::Send(send)) | Call::Block(Operation::Send(send)) | Call::SendRecv(send, _) => {
            Some(send)
        }
        _ => None,
    }
}

impl Compiled {
    /// Gives each rank the replies in some events, which are in the order of their times, and expects the calls.
    /// The rank `stops` is then expected to stop by itself. The error says where the program does otherwise.
    pub fn repeat(
        &mut self,
        mut events: Vec<(u64, Rank, Event<'static>)>,
        stops: Option<Rank>,
    ) -> Result<(), Stop> {
        // The calls show how buffered sends were made.
        (self.checks.space, self.checks.detach) = (false, self.purpose == Purpose::Search);
        for (.., event) in &mut events {
            let Event::Called(call, _) = event else { continue };
            self.checks.space |= matches!(call, Call::AttachAnew { .. });
            self.checks.detach &=
                !self.checks.space && sent(call).is_none_or(|send| send.mode != Mode::Buffered);
        }
        let mut ranks: Vec<(RankProgram, Reply<'_>)> =
            (0..self.ranks).map(|rank| (self.program(Rank(rank)), Reply::None)).collect();
        // The trace knows each message's contents by the number that another process gave them.
        let mut values = FastMap::<i64, i64>::default();
        let differs =
            |rank, site, how| Stop { kind: StopKind::Error, site, message: format!("rank {rank} {how}") };
        for (at_ns, rank, event) in events {
            let (program, reply) = &mut ranks[rank.index()];
            match event {
                Event::Returned(returned) => {
                    *reply = returned;
                    if let Reply::Done(done) = reply {
                        for status in done.to_mut().iter_mut().map(|done| &mut done.status) {
                            status.value = values.get(&status.value).copied().unwrap_or(0);
                        }
                    }
                    if self.purpose == Purpose::Simulation {
                        program.set_clock(at_ns);
                    }
                }
                Event::Called(mut recorded, _) => {
                    let early =
                        |stop: Stop| differs(rank, stop.site, format!("stops early: {}", stop.message));
                    let (mut call, site) = program.resume(reply).map_err(early)?;
                    if let Some((now, then)) = sent(&mut call).zip(sent(&mut recorded)) {
                        values.insert(then.value, std::mem::replace(&mut now.value, then.value));
                    }
                    if call != recorded && !matches!((call, recorded), (Call::Compute(_), Call::Compute(_))) {
                        return Err(differs(
                            rank,
                            site,
                            "makes another call than it did in the trace".into(),
                        ));
                    }
                }
                _ => {}
            }
        }
        let Some(rank) = stops else { return Ok(()) };
        let (program, reply) = &mut ranks[rank.index()];
        match program.resume(reply) {
            Ok((_, site)) => Err(differs(rank, site, "goes on, where it failed in the trace".into())),
            Err(stop) if stop.kind.property().is_some() => Ok(()),
            Err(stop) => Err(stop),
        }
    }
}
