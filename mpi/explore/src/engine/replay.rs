//! Makes the real program do what a trace says that it did.

use crate::Compiled;
use crate::ranks::{Entry, Halt, Position, Ranks, Response, StepOptions};
use crate::semantics::{FILE_STEP, blocks_taken, collective_call, stop_of};
use rendez_control::{Answer, Environment, Launch, Query};
use rendez_model::{
    Call, Comm, Done, Envelope, Event, FastMap, Group, Operation, Quorum, Rank, Reply, Request, Stop,
    StopKind,
};
use std::sync::Arc;

/// How the ranks ran in a trace.
#[derive(Clone, Copy, Debug)]
pub struct ReplaySettings {
    /// How it settled each freedom.
    pub environment: Environment,
    /// Whether the library was any that MPI allows.
    pub portable: bool,
    /// The profile's `ranks_per_host`.
    pub ranks_per_host: u32,
    /// The profile's `tag_max`.
    pub tag_max: Option<u32>,
    /// Whether it was a simulation.
    pub timed: bool,
    /// Whether the engine made it, and not the search under `portable`.
    pub is_by_engine: bool,
}

/// The messages with one envelope to one rank.
#[derive(Default)]
struct Messages {
    /// In the order sent, less those that were cancelled.
    sends: Vec<Arc<Entry>>,
    matched: usize,
}

#[derive(Default)]
struct RankReplay {
    position: Position,
    /// The query that it is paused at, and its answer once that is known.
    entry: Option<Arc<Entry>>,
    response: Response,
    /// Whether its call is a choice whose requests the trace has as all complete.
    is_handed_all: bool,
    /// The requests that it has freed, and whether the recorded call is the end of some of them.
    freed: Vec<Request>,
    ends_freed: bool,
    /// For each open receive that has been matched: its envelope, and how many with that came before.
    matches: FastMap<Request, (Envelope, usize)>,
    /// For each open collective, its number in its series.
    collectives: FastMap<Request, (Arc<Entry>, usize)>,
    now_ns: u64,
}

struct Replay<'a> {
    compiled: &'a Compiled,
    processes: Ranks,
    ranks: Vec<RankReplay>,
    messages: FastMap<(Rank, Envelope), Messages>,
    /// By series and rank: its calls, in order.
    collectives: FastMap<(Comm, u32, Group, Rank), Vec<Arc<Entry>>>,
    output: Vec<(Rank, Vec<u8>)>,
    /// Whether the trace has a [`FILE_STEP`] for each use of a file, and so their order.
    has_file_steps: bool,
}

/// A call without what the checker adds to it.
fn plain(call: &Call<'_>) -> Call<'static> {
    let mut call = call.clone().into_owned();
    match &mut call {
        Call::Start(Operation::Send(send)) | Call::Block(Operation::Send(send)) | Call::SendRecv(send, _) => {
            send.value = 0
        }
        Call::Collective(call) => (call.to_mut().value, call.to_mut().execution) = Default::default(),
        _ => {}
    }
    call
}

/// Whether a recorded wait for all is how the search wrote down that all requests of this call were complete.
fn is_all_of(recorded: &Call<'_>, call: &Call<'_>) -> bool {
    let (Call::Wait { requests: all, quorum: Quorum::All, blocking: true }, Call::Wait { requests, .. }) =
        (recorded, call)
    else {
        return false;
    };
    requests
        .iter()
        .map(|&it| if it == Request::COMPLETE { Request::NULL } else { it })
        .eq(all.iter().copied())
}

impl Replay<'_> {
    fn differs(&self, rank: Rank, how: String) -> Stop {
        let at = self.ranks[rank.index()].entry.as_ref().map(|entry| entry.at).unwrap_or_default();
        Stop { kind: StopKind::Error, site: self.compiled.shared.sites().site(at), reason: how.into() }
    }

    /// Gives a rank its answer, and runs it to its next query that is more than a remark. So is the one that frees the
    /// last of `ending`.
    fn resume(&mut self, rank: Rank, ending: &[Request]) -> Result<Arc<Entry>, Stop> {
        loop {
            let state = &mut self.ranks[rank.index()];
            let answer =
                (&state.position, Arc::new(std::mem::take(&mut state.response)), StepOptions::default());
            let halted =
                |replay: &Self, halt: Halt| replay.differs(rank, replay.compiled.describe_halt(&halt));
            let step =
                self.processes.step_all(vec![(rank, answer)]).map_err(|halt| halted(self, halt))?.remove(0);
            let (state, entry) = (&mut self.ranks[rank.index()], step.segment.last().clone());
            (state.position, state.entry) = (step.to, Some(entry.clone()));
            self.processes.forget_history(rank, &mut state.position);
            self.output
                .extend((!step.segment.output.is_empty()).then(|| (rank, step.segment.output.clone())));
            match entry.query {
                Query::Free(request) => {
                    state.freed.push(request);
                    if ending.contains(&request) && ending.iter().all(|it| state.freed.contains(it)) {
                        return Ok(entry);
                    }
                }
                Query::Flush | Query::Finalize => {}
                Query::File(_) if !self.has_file_steps => {}
                _ => return Ok(entry),
            }
        }
    }

    /// Expects a rank's next call. `peeked` has its query if that has been fetched already.
    fn called(
        &mut self,
        rank: Rank,
        recorded: &Call<'_>,
        peeked: &mut Option<Arc<Entry>>,
        is_by_engine: bool,
    ) -> Result<(), Stop> {
        let state = &mut self.ranks[rank.index()];
        let ending: &[Request] = match recorded {
            Call::Wait { requests, .. } if !is_by_engine => requests,
            _ => &[],
        };
        state.ends_freed = !ending.is_empty() && ending.iter().all(|it| state.freed.contains(it));
        if state.ends_freed {
            return Ok(());
        }
        // The search has time pass only in a poll that times out, whose answer the rank has yet to be given.
        if matches!(recorded, Call::Compute(_)) && *recorded != FILE_STEP && !is_by_engine {
            state.response = Answer::TimeOut.into();
            return Ok(());
        }
        let mut has_failed_polls = false;
        let entry = loop {
            let entry = peeked.take().map_or_else(|| self.resume(rank, ending), Ok)?;
            let state = &mut self.ranks[rank.index()];
            state.is_handed_all = false;
            match (&entry.query, recorded) {
                (Query::Clock | Query::File(_), &Call::Compute(ns)) => {
                    state.now_ns += ns;
                    return Ok(());
                }
                (_, &Call::Compute(ns)) => {
                    state.now_ns += ns;
                    *peeked = Some(entry);
                    return Ok(());
                }
                (Query::Exit(0), Call::Finish) => return Ok(()),
                (Query::Free(_), _) => {
                    state.ends_freed = true;
                    return Ok(());
                }
                (Query::Call { call, .. }, _) if plain(call) == plain(recorded) => break entry,
                (Query::Call { call, .. }, _) if is_all_of(recorded, call) => {
                    state.is_handed_all = true;
                    break entry;
                }
                // The engine is not always told of these.
                (Query::Call { call: Call::AttachAnew { .. } | Call::Communicator { .. }, .. }, _) => {}
                // A trace has one failed poll for a loop that fails until it gives up.
                (query, _) if query.is_poll() && !std::mem::replace(&mut has_failed_polls, true) => {
                    state.response = give_up()
                }
                (query, _) if query.is_last() => {
                    return Err(self.differs(rank, format!("rank {rank} stops early: {}", stop_of(query).1)));
                }
                _ => {
                    return Err(self
                        .differs(rank, format!("rank {rank} makes another call than it did in the trace")));
                }
            }
        };
        for operation in recorded.operations() {
            if let Operation::Send(send) = operation
                && let Some(to) = send.to
            {
                let envelope = Envelope { source: rank, comm: send.comm, tag: send.tag, size: send.size };
                self.messages.entry((to, envelope)).or_default().sends.push(entry.clone());
            }
        }
        if let Call::Collective(call) = recorded {
            let collective = &call.collective;
            let calls = self
                .collectives
                .entry((collective.comm, collective.series, collective.members.clone(), rank))
                .or_default();
            self.ranks[rank.index()].collectives.insert(call.request, (entry.clone(), calls.len()));
            calls.push(entry);
        }
        Ok(())
    }

    fn payloads(&mut self, rank: Rank, done: &[Done]) -> Option<Vec<crate::ranks::Payload>> {
        let (state, mut payloads) = (&mut self.ranks[rank.index()], Vec::new());
        for Done { request, status, .. } in done {
            if let Some((entry, number)) = state.collectives.remove(request) {
                let collective = &collective_call(&entry).collective;
                let place = collective.members.place_of(rank)?;
                let key = |source| {
                    (
                        collective.comm,
                        collective.series,
                        collective.members.clone(),
                        collective.members.rank_at(source),
                    )
                };
                let sources =
                    collective.taken(place).map(|edge| self.collectives.get(&key(edge.peer))?.get(number));
                let sources: Vec<_> = sources.collect::<Option<_>>()?;
                payloads.extend(blocks_taken(collective, place, |index, _| sources[index]));
            } else if status.message.is_some() {
                let (envelope, number) = state.matches.remove(request)?;
                payloads.extend(
                    self.messages.get(&(rank, envelope))?.sends.get(number)?.payloads.first().cloned(),
                );
            }
        }
        Some(payloads)
    }

    fn returned(&mut self, rank: Rank, reply: Reply<'_>, at_ns: u64) -> Result<(), Stop> {
        let payloads =
            if let Reply::Done(done) = &reply { self.payloads(rank, done) } else { Some(Vec::new()) };
        let mut payloads = payloads
            .ok_or_else(|| self.differs(rank, format!("rank {rank} is given data that no rank has sent")))?;
        let state = &mut self.ranks[rank.index()];
        state.now_ns = state.now_ns.max(at_ns);
        let answer = match reply {
            _ if state.response.resumption.answer == Answer::TimeOut => return Ok(()),
            Reply::Done(done) if state.ends_freed => {
                state.freed.retain(|freed| done.iter().all(|done| done.request != *freed));
                payloads.append(&mut state.response.payloads);
                (state.response.resumption.ended, state.response.payloads) = (done.into(), payloads);
                return Ok(());
            }
            Reply::Done(done) if state.is_handed_all => Answer::AllComplete(done.into()),
            Reply::Done(done) => Answer::Done(done.into()),
            Reply::Found(Some(message)) => Answer::Found(message),
            Reply::Chosen(number) => Answer::Chosen(number),
            _ if state.entry.as_ref().is_some_and(|entry| entry.query == Query::Clock) => {
                Answer::Time(state.now_ns)
            }
            _ => Answer::Nothing,
        };
        state.response = Response { payloads, ..answer.into() };
        Ok(())
    }

    /// Expects a rank to fail.
    fn stops(&mut self, rank: Rank, peeked: Option<Arc<Entry>>) -> Result<(), Stop> {
        let mut entry = peeked.map_or_else(|| self.resume(rank, &[]), Ok)?;
        if entry.query.is_poll() && entry.findings.is_empty() {
            self.ranks[rank.index()].response = give_up();
            entry = self.resume(rank, &[])?;
        }
        match !entry.findings.is_empty()
            || entry.query.is_last() && stop_of(&entry.query).0.property().is_some()
        {
            true => Ok(()),
            false => Err(self.differs(rank, format!("rank {rank} goes on, where it failed in the trace"))),
        }
    }
}

fn give_up() -> Response {
    Answer::FailPolls { polls: Vec::new(), most: u32::MAX, leaps: true, expires_long_timers: true }.into()
}

impl Compiled {
    /// Gives each rank the replies in some events, which are in the order of their times, and expects the calls.
    /// The rank `stops` is then expected to fail. The result is what they print, and the error says where the program
    /// does otherwise.
    pub fn repeat(
        &self,
        settings: ReplaySettings,
        events: Vec<(u64, Rank, Event<'static>)>,
        stops: Option<Rank>,
    ) -> Result<Vec<(Rank, Vec<u8>)>, Stop> {
        let ReplaySettings { environment, portable, ranks_per_host, tag_max, timed, is_by_engine } = settings;
        let launch = Launch {
            environment,
            portable,
            ranks_per_host,
            tag_max,
            timed,
            hears_of_freed: !is_by_engine,
            ..Launch::default()
        };
        let processes = Ranks::new(&self.shared, launch, true).map_err(|halt| Stop {
            kind: StopKind::Error,
            site: self.shared.sites().site(Default::default()),
            reason: self.describe_halt(&halt).into(),
        })?;
        let ranks = (0..self.shared.ranks).map(|_| RankReplay::default()).collect();
        let (messages, collectives, output) = Default::default();
        let mut replay = Replay {
            compiled: self,
            processes,
            ranks,
            messages,
            collectives,
            output,
            has_file_steps: !is_by_engine,
        };
        let mut peeked: Vec<Option<Arc<Entry>>> = vec![None; self.shared.ranks as usize];
        for (at_ns, rank, event) in events {
            match event {
                Event::Called(call, _) => {
                    replay.called(rank, &call, &mut peeked[rank.index()], is_by_engine)?
                }
                Event::Returned(reply) if peeked[rank.index()].is_none() => {
                    replay.returned(rank, reply, at_ns)?
                }
                Event::Matched(request, envelope) => {
                    let messages = replay.messages.entry((rank, envelope)).or_default();
                    replay.ranks[rank.index()].matches.insert(request, (envelope, messages.matched));
                    messages.matched += 1;
                }
                Event::Revoked(envelope, earlier) => {
                    let messages = replay.messages.entry((rank, envelope)).or_default();
                    let place = messages.matched + earlier as usize;
                    messages
                        .sends
                        .drain(place.min(messages.sends.len())..(place + 1).min(messages.sends.len()));
                }
                _ => {}
            }
        }
        stops.map_or(Ok(()), |rank| replay.stops(rank, peeked[rank.index()].take()))?;
        Ok(replay.output)
    }
}
