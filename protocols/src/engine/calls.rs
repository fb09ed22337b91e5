//! The program's calls: starting them, blocking in them and returning from them.

use super::requests::Phase;
use super::{Engine, Fault, emit};
use crate::matching::Seeker;
use crate::profile::{Completion, Matching, ProgressMode};
use crate::{Choice, Sink};
use rendez_model::{
    Call, CollectiveCall, Comm, Event, MESSAGE_BYTES_MAX, Operation, Pattern, ProbeCall, Quorum, Rank, Reply,
    Request, Site, Source, Tag,
};
use serde::{Deserialize, Serialize};

/// Whether a rank handles packets now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Polls {
    /// It does not.
    No,
    /// It may, but nothing can rely on that.
    May,
    /// It does, sooner or later.
    Must,
}

impl From<ProgressMode> for Polls {
    /// Whether a rank polls while its call does not make it.
    fn from(mode: ProgressMode) -> Polls {
        match mode {
            ProgressMode::Calls => Polls::No,
            ProgressMode::Any => Polls::May,
            ProgressMode::Background => Polls::Must,
        }
    }
}

/// Something that the program does outside MPI, which the driver carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outside {
    /// See [`Call::Compute`].
    Compute(u64),
    /// See [`Call::Signal`].
    Signal(u32),
    /// See [`Call::Await`].
    Await(u32),
}

/// A call that a thread is in, while the engine serves another thread: see [`Engine::suspend`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SuspendedCall {
    current: Current,
    polling: Polls,
    /// The requests that it waits for or tests.
    requests: Vec<Request>,
}

impl Default for SuspendedCall {
    /// That of a thread which has made no call.
    fn default() -> Self {
        SuspendedCall { current: Current::Unstarted, polling: Polls::No, requests: Vec::new() }
    }
}

/// The call that the thread being served is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub(super) enum Current {
    Unstarted,
    Returning,
    Chosen(u32),
    Outside(Outside),
    Waiting { quorum: Quorum, blocking: bool },
    Probing { probe: ProbeCall, found: bool },
    Finished,
}

impl<H> Engine<H> {
    /// Makes a call. The one before it must have had its [`reply`](Engine::reply).
    #[inline(always)]
    pub fn call(&mut self, call: &Call<'_>, site: Site, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        emit(sink, Event::Called(call.borrowed(), site));
        match *call {
            Call::Start(ref operation) => {
                self.start(operation, sink)?;
                self.current = Current::Returning;
            }
            Call::Block(ref operation) => {
                self.start(operation, sink)?;
                self.requests.watch(&[operation.request()])?;
                self.current = Current::Waiting { quorum: Quorum::All, blocking: true };
            }
            Call::SendRecv(send, recv) => {
                for operation in &[Operation::Recv(recv), Operation::Send(send)] {
                    self.start(operation, sink)?;
                }
                self.requests.watch(&[send.request, recv.request])?;
                self.current = Current::Waiting { quorum: Quorum::All, blocking: true };
            }
            Call::Wait { ref requests, quorum, blocking } => {
                self.requests.watch(requests)?;
                self.current = Current::Waiting { quorum, blocking };
            }
            Call::Collective(ref call) => self.call_collective(call)?,
            _ => self.current = self.rare_call(&std::mem::ManuallyDrop::new(call.borrowed()), sink)?,
        }
        self.after_step(sink)?;
        let must_poll = match self.current {
            Current::Waiting { quorum, .. } => {
                !self.requests.satisfied_by_own(quorum) || self.setup.profile().always_poll
            }
            Current::Probing { found, .. } => !found || self.setup.profile().always_poll,
            Current::Finished => true,
            _ => false,
        };
        if must_poll {
            self.polling = Polls::Must;
        }
        Ok(())
    }

    /// Notes that the current call sends a packet to `peer`. Libraries handle one to the rank itself within the call.
    #[inline(always)]
    pub(super) fn note_packet_to(&mut self, peer: Rank) {
        if peer == self.rank && self.polls() == Polls::No {
            self.polling = Polls::May;
        }
    }

    #[inline(never)]
    fn call_collective(&mut self, call: &CollectiveCall) -> Result<(), Fault> {
        self.start_collective(call)?;
        if call.blocking {
            self.requests.watch(&[call.request])?;
            self.current = Current::Waiting { quorum: Quorum::All, blocking: true };
        } else {
            self.current = Current::Returning;
        }
        Ok(())
    }

    /// Hands the current call to its thread, so that another thread can make a call or [resume](Engine::resume) one.
    /// Its requests go on meanwhile, as they belong to the rank.
    pub fn suspend(&mut self) -> SuspendedCall {
        SuspendedCall {
            current: std::mem::replace(&mut self.current, Current::Unstarted),
            polling: std::mem::replace(&mut self.polling, Polls::No),
            requests: self.requests.unwatch(),
        }
    }

    /// Makes a thread's call the current one again. The one before it must have had its reply, or been suspended.
    /// It fails if another thread has meanwhile been given one of its requests.
    pub fn resume(&mut self, call: SuspendedCall) -> Result<(), Fault> {
        assert_eq!(self.current, Current::Unstarted, "the engine serves one thread at a time");
        self.requests.watch(&call.requests)?;
        (self.current, self.polling) = (call.current, call.polling);
        self.refresh_probe();
        Ok(())
    }

    fn rare_call(&mut self, call: &Call<'_>, sink: &mut impl Sink<Held = H>) -> Result<Current, Fault> {
        match *call {
            Call::Probe(probe) => {
                self.check_pattern(&probe.pattern)?;
                return Ok(Current::Probing { probe, found: false });
            }
            Call::Choose(count) => return Ok(Current::Chosen(choose(sink, Choice::Program, count))),
            Call::Compute(ns) => return Ok(Current::Outside(Outside::Compute(ns))),
            Call::Signal(counter) => return Ok(Current::Outside(Outside::Signal(counter))),
            Call::Await(counter) => return Ok(Current::Outside(Outside::Await(counter))),
            Call::Finish => return Ok(Current::Finished),
            Call::Cancel(request) => match self.requests.phase(request) {
                Phase::Posted(handle) => self.cancel_receive(request, handle, sink),
                Phase::Sending(to, id) => self.cancel_send(to, id, sink),
                Phase::Active | Phase::Complete => {}
                _ => return Err(Fault::usage("only a send or a receive in progress can be cancelled")),
            },
            Call::Attach(bytes) => self.buffered.set_limit(bytes),
            Call::AttachAnew { bytes, overhead } => self.buffered.attach(bytes, overhead),
            Call::Communicator { comm, ref members } => {
                self.check_call(None, comm, 0)?;
                self.matcher.communicators.define(comm, members.as_deref(), self.setup.ranks());
                if members.is_none() {
                    self.matcher.policy().on_free(comm);
                }
            }
            Call::Overtaking { comm, allow: true } => drop(self.overtaking.insert(comm)),
            Call::Overtaking { comm, allow: false } => drop(self.overtaking.remove(&comm)),
            Call::Unmap(area) => self.unmapped(sink.unmap(area), sink),
            Call::Start(_)
            | Call::Block(_)
            | Call::SendRecv(..)
            | Call::Wait { .. }
            | Call::Collective(_) => {
                unreachable!("`call` handles the common calls itself")
            }
        }
        Ok(Current::Returning)
    }

    #[inline(always)]
    fn start(&mut self, operation: &Operation, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        match operation {
            Operation::Send(send) => {
                self.check_call(send.to, send.comm, send.size)?;
                self.check_tag(send.tag)?;
                self.requests.start(send.request)?;
                self.start_send(send, sink)
            }
            Operation::Recv(recv) => {
                self.check_pattern(&recv.pattern)?;
                self.requests.start(recv.request)?;
                self.start_receive(recv, sink)
            }
            &Operation::RecvClaimed { request, room } => self.receive_claimed(request, room, sink),
            &Operation::Detach(request) => self.start_detach(request, sink),
        }
    }

    #[inline(always)]
    pub(super) fn check_call(&self, peer: Option<Rank>, comm: Comm, size: u64) -> Result<(), Fault> {
        let fine = peer.is_none_or(|peer| peer.0 < self.setup.ranks())
            && comm <= Comm::MAX
            && size <= MESSAGE_BYTES_MAX;
        if fine { Ok(()) } else { Err(self.bad_call(peer, comm, size)) }
    }

    #[cold]
    fn bad_call(&self, peer: Option<Rank>, comm: Comm, size: u64) -> Fault {
        let ranks = self.setup.ranks();
        Fault::usage(match peer {
            Some(peer) if peer.0 >= ranks => format!("there is no rank {peer} among {ranks}"),
            _ if comm > Comm::MAX => format!("communicator {comm} is above {}", Comm::MAX),
            _ => format!("{size} bytes are over {MESSAGE_BYTES_MAX}"),
        })
    }

    #[inline(always)]
    fn check_tag(&self, tag: Tag) -> Result<(), Fault> {
        if tag.0 <= self.setup.profile().tag_max { Ok(()) } else { Err(self.bad_tag(tag)) }
    }

    #[cold]
    fn bad_tag(&self, tag: Tag) -> Fault {
        Fault::usage(format!("the tag {tag} is above MPI_TAG_UB, which is {}", self.setup.profile().tag_max))
    }

    #[inline(always)]
    fn check_pattern(&self, pattern: &Pattern) -> Result<(), Fault> {
        self.check_tag(pattern.tag.unwrap_or_default())?;
        self.check_call(
            if let Source::Rank(rank) = pattern.from { Some(rank) } else { None },
            pattern.comm,
            0,
        )
    }

    /// Whether the current call may return now.
    #[inline(always)]
    pub fn ready(&self) -> bool {
        match self.current {
            Current::Waiting { quorum, blocking } => !blocking || self.requests.satisfied(quorum),
            Current::Probing { probe, found } => !probe.blocking || found,
            Current::Finished => false,
            _ => true,
        }
    }

    /// Whether the current call was waiting for something, which has now happened.
    #[inline(always)]
    pub fn answered(&self) -> bool {
        match self.current {
            Current::Waiting { quorum, .. } => self.requests.satisfied(quorum),
            Current::Probing { found, .. } => found,
            _ => false,
        }
    }

    /// Whether the rank handles packets now. A call that could not return on entry starts a turn of
    /// progress, and the turn may go on after the call has become ready.
    #[inline]
    pub fn polls(&self) -> Polls {
        self.polling.max(self.polls_otherwise)
    }

    /// Whether the current call's reply can depend on when it returns, or on which sender comes first.
    pub fn reply_is_open(&self) -> bool {
        match self.current {
            Current::Waiting { quorum, blocking } => !blocking || quorum != Quorum::All,
            Current::Probing { probe, .. } => !probe.blocking || probe.pattern.from == Source::Any,
            _ => false,
        }
    }

    /// What the program is doing outside MPI, if anything.
    #[inline]
    pub fn outside(&self) -> Option<Outside> {
        if let Current::Outside(outside) = self.current { Some(outside) } else { None }
    }

    /// Whether the program has ended.
    #[inline]
    pub fn finished(&self) -> bool {
        matches!(self.current, Current::Finished)
    }

    /// Returns from the current call, which must be [ready](Engine::ready).
    #[inline(always)]
    pub fn reply(&mut self, sink: &mut impl Sink<Held = H>) -> Reply<'_> {
        debug_assert!(self.ready(), "a driver returns only from a call that is ready");
        let polled = std::mem::replace(&mut self.polling, Polls::No);
        let reply = match self.current {
            Current::Unstarted => return Reply::None,
            Current::Waiting { quorum, blocking } => {
                self.current = Current::Unstarted;
                let done = self.requests.collect(quorum, blocking, self.setup.profile().completion, sink);
                done.map_or(Reply::NotYet, |done| Reply::Done(done.into()))
            }
            Current::Returning => {
                self.current = Current::Unstarted;
                Reply::None
            }
            _ => self.rare_reply(polled, sink),
        };
        emit(sink, Event::Returned(reply.borrowed()));
        reply
    }

    #[inline(never)]
    fn rare_reply(&mut self, polled: Polls, sink: &mut impl Sink<Held = H>) -> Reply<'static> {
        match std::mem::replace(&mut self.current, Current::Unstarted) {
            Current::Probing { probe, found: true } => {
                self.probe_reply(&probe, polled == Polls::Must && !self.setup.profile().always_poll, sink)
            }
            Current::Probing { found: false, .. } => Reply::NotYet,
            Current::Chosen(number) => Reply::Chosen(number),
            _ => Reply::None,
        }
    }

    #[inline(always)]
    pub(super) fn overtakes(&self, comm: Comm) -> bool {
        !self.overtaking.is_empty() && self.overtaking.contains(&comm)
    }

    #[inline(always)]
    pub(super) fn seeker(&self, pattern: Pattern) -> Seeker {
        Seeker { pattern, overtaking: self.overtakes(pattern.comm), posted: None, has_waited: false }
    }

    #[inline(always)]
    pub(super) fn refresh_probe(&mut self) {
        if let Current::Probing { probe, .. } = self.current {
            self.look(probe);
        }
    }

    #[inline(never)]
    fn look(&mut self, probe: ProbeCall) {
        let found =
            probe.pattern.from == Source::Null || self.matcher.has_message(&self.seeker(probe.pattern));
        self.current = Current::Probing { probe, found };
        // A cancel can take away what the probe had on entry, and then it must wait like any other.
        if !found {
            self.polling = Polls::Must;
        }
    }

    /// `has_waited` says that no message was there when the probe began.
    fn probe_reply(
        &mut self,
        probe: &ProbeCall,
        has_waited: bool,
        sink: &mut impl Sink<Held = H>,
    ) -> Reply<'static> {
        if probe.pattern.from == Source::Null {
            return Reply::Found(None);
        }
        let profile = self.setup.profile();
        // ob1, whose matching is round robin, makes progress after it has looked, and does not look again.
        let looks_first = has_waited && profile.matching == Matching::RoundRobin;
        let may_overlook = !probe.blocking && (looks_first || profile.completion == Completion::Any);
        if may_overlook && sink.choose(Choice::Overlook, 2) == 1 {
            return Reply::NotYet;
        }
        let handle = self
            .pick(&Seeker { has_waited: has_waited && probe.blocking, ..self.seeker(probe.pattern) }, sink);
        let envelope = self.matcher.unexpected.get(handle).envelope;
        if let Some(request) = probe.claim {
            self.requests.start(request).expect("a program claims a message under a free request");
            self.requests.set(request, Phase::Claimed);
            self.claimed.insert(request, self.matcher.take(handle));
            sink.event(&Event::Matched(request, envelope));
        }
        Reply::Found(Some(envelope))
    }
}

/// Asks the sink only if there is more than one alternative.
#[inline]
pub(super) fn choose(sink: &mut impl Sink, what: Choice, count: u32) -> u32 {
    if count > 1 { sink.choose(what, count) } else { 0 }
}
