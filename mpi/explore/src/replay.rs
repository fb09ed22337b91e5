//! Makes the real program do what a trace says that it did.

use crate::{Compiled, Purpose, RankProgram};
use rendez_model::monitor::{Agreement, Attendance};
use rendez_model::{
    Call, Done, Event, FastMap, Operation, Program, Rank, Reply, SendCall, Stop, StopKind, Workload,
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
        events: Vec<(u64, Rank, Event<'static>)>,
        stops: Option<Rank>,
    ) -> Result<(), Stop> {
        let limits_space = |event: &Event<'_>| matches!(event, Event::Called(Call::AttachAnew { .. }, _));
        self.checks.space = events.iter().any(|(.., event)| limits_space(event));
        // The trace does not have the data of collectives, which is found from their members' calls.
        let mut agreement = Agreement::default();
        let mut ranks: Vec<(RankProgram, Reply<'_>)> =
            (0..self.ranks).map(|rank| (self.program(Rank(rank)), Reply::None)).collect();
        // The trace knows each message's contents by the number that another process gave them.
        let mut values = FastMap::<i64, i64>::default();
        let differs = |rank, site, how| Stop {
            kind: StopKind::Error,
            site,
            reason: format!("rank {rank} {how}").into(),
        };
        for (at_ns, rank, event) in events {
            let (program, reply) = &mut ranks[rank.index()];
            match event {
                Event::Returned(returned) => {
                    *reply = returned;
                    if let Reply::Done(done) = reply {
                        for Done { request, status, .. } in done.to_mut() {
                            status.value = values.get(&status.value).copied().unwrap_or(0);
                            let sources = agreement.source_values(rank, *request);
                            if !sources.is_empty() {
                                program.set_results(*request, &sources);
                            }
                            // The replay of the trace itself has judged the collectives.
                            _ = agreement.record(rank, Attendance::leave(*request));
                        }
                    }
                    if self.purpose == Purpose::Simulation {
                        program.set_clock(at_ns);
                    }
                }
                Event::Called(mut recorded, _) => {
                    let early =
                        |stop: Stop| differs(rank, stop.site, format!("stops early: {}", stop.reason));
                    let (mut call, site) = program.resume(reply).map_err(early)?;
                    if let Some((now, then)) = sent(&mut call).zip(sent(&mut recorded)) {
                        values.insert(then.value, std::mem::replace(&mut now.value, then.value));
                    }
                    if let (Call::Collective(now), Call::Collective(then)) = (&mut call, &recorded) {
                        _ = agreement.record(
                            rank,
                            Attendance::Enter { call: (**now).clone(), site: Default::default() },
                        );
                        now.to_mut().value = then.value;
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
