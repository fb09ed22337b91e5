//! What a call starts, and the calls that MPI forbids.

use super::queue::Key;
use super::records::{Awaited, Counts, Phase, Posted, RequestRecord};
use super::{Attendance, Monitor, Notice, NoticeSink, ReadySend, Started, Unstored};
use crate::finding::{Fact, Kind, Usage};
use crate::{
    Call, CollectiveCall, Comm, Envelope, Execution, Mode, Operation, Pattern, ProbeCall, Quorum,
    REQUESTS_MAX, Rank, RecvCall, Request, SendCall, Site, Source, Tag, Violation,
};

impl Monitor {
    #[inline]
    pub(super) fn called(
        &mut self,
        call: &Call<'_>,
        site: Site,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        const ALL: Awaited = Awaited::Requests { quorum: Quorum::All, blocking: true };
        match call {
            Call::Start(operation) => self.start(operation, false, site, out)?,
            Call::Block(operation) => {
                self.enter(ALL, &[operation.request()], site);
                self.start(operation, true, site, out)?;
            }
            Call::SendRecv(send, recv) => {
                self.enter(ALL, &[send.request, recv.request], site);
                self.post(recv, true, site)?;
                self.send(send, site, out)?;
            }
            &Call::Wait { ref requests, quorum, blocking } => {
                self.enter(Awaited::Requests { quorum, blocking }, requests, site);
                self.check_list(requests, site)?;
                if quorum == Quorum::Some {
                    self.drop_unasked();
                }
            }
            Call::Collective(call) => {
                if call.blocking {
                    self.enter(ALL, &[call.request], site);
                }
                self.join(call, site, out)?;
            }
            Call::Probe(probe) => self.probe(probe, site)?,
            Call::Cancel(request) => self.cancel(*request, site)?,
            Call::Overtaking { comm, allow } => match (self.overtaking.binary_search(comm), allow) {
                (Err(place), true) => self.overtaking.insert(place, *comm),
                (Ok(place), false) => _ = self.overtaking.remove(place),
                _ => {}
            },
            Call::Await(counter) => self.enter(Awaited::Signal(*counter), &[], site),
            Call::Finish => self.enter(Awaited::Finished, &[], site),
            Call::Attach(_)
            | Call::AttachAnew { .. }
            | Call::Communicator { .. }
            | Call::Unmap(_)
            | Call::Choose(_)
            | Call::Compute(_)
            | Call::Signal(_) => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn enter(&mut self, awaited: Awaited, requests: &[Request], site: Site) {
        (self.awaited, self.site, self.in_call) = (awaited, Unstored(Some(site)), true);
        self.listed.clear();
        self.listed.extend(requests);
    }

    #[inline(always)]
    fn start(
        &mut self,
        operation: &Operation,
        blocking: bool,
        site: Site,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        match operation {
            Operation::Send(send) => self.send(send, site, out),
            Operation::Recv(recv) => self.post(recv, blocking, site),
            Operation::RecvClaimed { request, room } => self.receive_claimed(*request, *room, site, out),
            &Operation::Detach(request) => {
                self.check_unused(request, site).map(|()| self.begin(request, Phase::Detaching, site))
            }
        }
    }

    #[inline(always)]
    fn begin(&mut self, request: Request, phase: Phase, site: Site) {
        *self.record_mut(request) =
            RequestRecord { phase, site: Unstored(Some(site)), ..RequestRecord::default() };
    }

    #[inline]
    fn send(&mut self, send: &SendCall, site: Site, out: &mut impl NoticeSink) -> Result<(), Violation> {
        let &SendCall { request, mode, comm, tag, size, value, .. } = send;
        self.check_unused(request, site)?;
        self.check_arguments(send.to, comm, Some(tag), site)?;
        let Some(to) = send.to else {
            self.begin(request, Phase::Null, site);
            return Ok(());
        };
        let sent = &mut self.peers.entry(to, Counts::default()).sent;
        let ordinal = std::mem::replace(sent, sent.wrapping_add(1));
        let awaits_receive = mode == Mode::Synchronous;
        self.begin(
            request,
            Phase::Sending { to, ordinal, awaits_receive, what: Unstored(Some((comm, tag, size))) },
            site,
        );
        let (site, exempt) = (Unstored(Some(site)), self.overtaking.contains(&comm));
        if mode == Mode::Ready {
            out.ready_send(ReadySend { to, envelope: Envelope { source: self.rank, comm, tag, size }, site });
        }
        let synchronous = awaits_receive.then_some(request);
        out.notify(to, Notice::Started(Started { comm, tag, size, value, synchronous, exempt, site }));
        Ok(())
    }

    #[inline]
    fn post(&mut self, recv: &RecvCall, blocking: bool, site: Site) -> Result<(), Violation> {
        let &RecvCall { request, room, .. } = recv;
        self.check_unused(request, site)?;
        self.check_pattern(&recv.pattern, site)?;
        let phase = Key::of_pattern(&recv.pattern).map_or(Phase::Null, |key| {
            let exempt = self.overtaking.contains(&key.comm);
            let is_listed = key.comm < Comm::STORED_COLLECTIVES || recv.pattern.from == crate::Source::Any;
            let place = if is_listed { self.extend_outcome(None) } else { u32::MAX };
            Phase::Posted(self.posted.push(Posted { request, key, room, exempt, place }))
        });
        self.begin(request, phase, site);
        self.note_receive(recv, blocking);
        Ok(())
    }

    /// Gives a new receive its place in the outcome.
    #[inline]
    fn extend_outcome(&mut self, source: Option<Rank>) -> u32 {
        let Some(sources) = &mut self.sources else { return 0 };
        sources.push(source);
        sources.len() as u32 - 1
    }

    #[inline(never)]
    fn receive_claimed(
        &mut self,
        request: Request,
        room: u64,
        site: Site,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        match *self.phase(request) {
            Phase::ClaimedNothing => self.begin(request, Phase::Null, site),
            Phase::Claimed(message) => {
                self.record_mut(request).site = Unstored(Some(site));
                self.extend_outcome(Some(message.envelope.source));
                self.receive(request, message, room, out)?;
            }
            _ => return Err(self.forbidden(site, Usage::ReceivedUnclaimed)),
        }
        Ok(())
    }

    #[inline(never)]
    fn join(
        &mut self,
        call: &CollectiveCall,
        site: Site,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        let (request, collective) = (call.request, &call.collective);
        self.check_unused(request, site)?;
        self.check_arguments(None, collective.comm, None, site)?;
        if collective.members.place_of(self.rank).is_none() {
            return Err(self.forbidden(site, Usage::NotAMember(collective.comm)));
        }
        if !collective.is_well_formed() {
            return Err(self.forbidden(site, Usage::MalformedCollective));
        }
        let runs_schedule = call.execution != Execution::OneStep;
        self.begin(request, Phase::Joined { runs_schedule }, site);
        out.attend(Attendance::Enter { call: call.clone(), site: Unstored(Some(site)) });
        Ok(())
    }

    fn probe(&mut self, probe: &ProbeCall, site: Site) -> Result<(), Violation> {
        self.check_pattern(&probe.pattern, site)?;
        if let Some(claim) = probe.claim {
            self.check_unused(claim, site)?;
        }
        self.enter(Awaited::Message(*probe), &[], site);
        Ok(())
    }

    fn cancel(&mut self, request: Request, site: Site) -> Result<(), Violation> {
        match self.phase(request) {
            Phase::Free | Phase::ClaimedNothing | Phase::Claimed(_) => {
                return Err(self.forbidden(site, Usage::CancelledInactive));
            }
            Phase::Joined { .. } => return Err(self.forbidden(site, Usage::CancelledCollective)),
            Phase::Complete { .. } => {}
            _ => self.record_mut(request).cancelling = true,
        }
        Ok(())
    }

    #[inline]
    fn check_list(&mut self, requests: &[Request], site: Site) -> Result<(), Violation> {
        let active =
            || requests.iter().filter(|&&request| request != Request::NULL && request != Request::COMPLETE);
        for &request in active() {
            if matches!(self.phase(request), Phase::Free | Phase::ClaimedNothing | Phase::Claimed(_)) {
                return Err(self.forbidden(site, Usage::WaitedForInactive));
            }
            if std::mem::replace(&mut self.record_mut(request).listed, true) {
                return Err(self.forbidden(site, Usage::RequestListedTwice));
            }
        }
        active().for_each(|&request| self.record_mut(request).listed = false);
        Ok(())
    }

    #[inline(always)]
    fn check_unused(&self, request: Request, site: Site) -> Result<(), Violation> {
        if request.0 < REQUESTS_MAX && self.phase(request).is_free() {
            Ok(())
        } else {
            Err(self.unusable(request, site))
        }
    }

    #[cold]
    fn unusable(&self, request: Request, site: Site) -> Violation {
        if request.0 >= REQUESTS_MAX {
            return self.forbidden(site, Usage::TooManyRequests);
        }
        let violation = self.forbidden(site, Usage::RequestReused);
        violation.note(self.rank, self.start_site(request), Fact::StartedEarlierOperation)
    }

    #[inline(always)]
    fn check_pattern(&self, pattern: &Pattern, site: Site) -> Result<(), Violation> {
        let peer = if let Source::Rank(rank) = pattern.from { Some(rank) } else { None };
        self.check_arguments(peer, pattern.comm, pattern.tag, site)
    }

    #[inline(always)]
    fn check_arguments(
        &self,
        peer: Option<Rank>,
        comm: Comm,
        tag: Option<Tag>,
        site: Site,
    ) -> Result<(), Violation> {
        let exist = peer.is_none_or(|peer| peer.0 < self.ranks)
            && tag.is_none_or(|tag| tag <= Tag::MAX)
            && comm <= Comm::MAX;
        if exist { Ok(()) } else { Err(self.bad_argument(peer, comm, tag, site)) }
    }

    #[cold]
    fn bad_argument(&self, peer: Option<Rank>, comm: Comm, tag: Option<Tag>, site: Site) -> Violation {
        let usage = match (peer, tag) {
            (Some(peer), _) if peer.0 >= self.ranks => Usage::NoSuchRank { peer, ranks: self.ranks },
            (_, Some(tag)) if tag > Tag::MAX => Usage::NoSuchTag(tag),
            _ => Usage::NoSuchCommunicator(comm),
        };
        self.forbidden(site, usage)
    }

    #[cold]
    fn forbidden(&self, site: Site, usage: Usage) -> Violation {
        self.violation(Kind::Usage(self.rank, usage), Some(site), Fact::MadeCall)
    }
}
