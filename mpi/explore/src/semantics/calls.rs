//! Makes each rank's calls, and returns from those that have only one possible result.

use super::context::Buffering;
use super::state::{Completion, Declined, Job, Operation, Phase, Progress};
use super::{Context, Halves, endings};
use crate::ranks::{Entry, Response, Step};
use rendez_control::{Answer, Query};
use rendez_model::{self as model, Call, Contents, Done, Event, Mode, Quorum, Rank, Reply, Request};
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;
use std::sync::Arc;

/// The requests that a call waits for or tests.
pub(super) struct Awaited<'a> {
    listed: Cow<'a, [Request]>,
    own: SmallVec<[Request; 2]>,
    pub quorum: Quorum,
    pub blocking: bool,
}

impl Awaited<'_> {
    pub fn of(entry: &Entry) -> Option<Awaited<'_>> {
        let own = match entry.call()? {
            Call::Wait { requests, quorum, blocking } => {
                let listed = Cow::Borrowed(&**requests);
                return Some(Awaited { listed, own: SmallVec::new(), quorum: *quorum, blocking: *blocking });
            }
            Call::Block(operation) => smallvec![operation.request()],
            Call::SendRecv(send, receive) => smallvec![send.request, receive.request],
            Call::Collective(call) if call.blocking => smallvec![call.request],
            _ => return None,
        };
        Some(Awaited { listed: Cow::Borrowed(&[]), own, quorum: Quorum::All, blocking: true })
    }

    pub fn requests(&self) -> &[Request] {
        if self.own.is_empty() { &self.listed } else { &self.own }
    }

    /// The places in the list that do not hold the null request.
    pub fn places(&self) -> impl Iterator<Item = u32> {
        (0..).zip(self.requests()).filter(|(_, request)| **request != Request::NULL).map(|(place, _)| place)
    }

    /// Whether it can return in only one way.
    pub fn is_plain(&self) -> bool {
        self.blocking && self.quorum == Quorum::All
    }
}

fn learn_wildcard_tags(rank: Rank, call: &Call<'_>, context: &mut Context) {
    let received = call
        .operations()
        .find_map(|it| if let model::Operation::Recv(recv) = it { Some(recv.pattern) } else { None });
    let pattern = if let Call::Probe(probe) = call { Some(probe.pattern) } else { received };
    if let Some(pattern) = pattern.filter(|pattern| pattern.tag.is_none()) {
        context.learn(|learnt| _ = learnt.takes_any_tag.insert((rank, pattern.comm)));
    }
}

impl Job {
    /// Lets every rank go on as far as it can without its code being run, and without a choice.
    pub fn settle(&mut self, context: &mut Context) {
        while let Some(rank) = self.ready.pop_front() {
            while !self.is_broken {
                if let Phase::Ready = self.rank(rank).phase {
                    self.begin(rank, context);
                } else if let Phase::AmongThreads = self.rank(rank).phase {
                    if !self.settle_threads(rank, context) {
                        break;
                    }
                } else if !(matches!(self.rank(rank).phase, Phase::InCall)
                    && self.try_to_return(rank, context))
                {
                    break;
                }
            }
        }
    }

    /// Takes the ranks whose code has to run, in ascending order, with their answers. `most` limits their number.
    pub fn take_resuming(&mut self, most: usize) -> Vec<(Rank, Arc<Response>)> {
        let mut ranks: Vec<Rank> = self.resuming.drain(..most.min(self.resuming.len())).collect();
        ranks.sort_unstable();
        let with_response = |rank| match &self.rank(rank).phase {
            Phase::Resuming(response) => (rank, response.clone()),
            _ => unreachable!("a rank that is listed as resuming has an answer"),
        };
        ranks.into_iter().filter(|_| !self.is_broken).map(with_response).collect()
    }

    pub fn is_resuming(&self) -> bool {
        !self.resuming.is_empty() && !self.is_broken
    }

    /// Takes in what a rank's code has done with its answer.
    pub fn accept(&mut self, rank: Rank, Step { segment, to }: Step) {
        let state = self.rank_mut(rank);
        let add =
            |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3).wrapping_add(1);
        state.printed = segment.output.iter().fold(state.printed, add);
        if to.is_single() && segment.last().withheld.is_empty() {
            state.local_sites.clear();
        }
        (state.phase, state.segment, state.next, state.position) = (Phase::Ready, segment, 0, to);
        self.ready.push_back(rank);
    }

    pub(super) fn resume(&mut self, rank: Rank, response: Response, context: &Context) {
        let (state, response) = (self.rank_mut(rank), Arc::new(response));
        if state.threads.is_some() || context.learnt.racing.contains(&state.at()) {
            state.phase = Phase::Held(response, None);
        } else {
            state.phase = Phase::Resuming(response);
            self.resuming.push(rank);
        }
    }

    /// Whether the vector clocks are being kept.
    pub(super) fn keeps_clocks(&self, context: &Context) -> bool {
        !self.watches.is_empty()
            || self.is_eager
            || context.learnt.needs_clocks
            || context.learnt.shares_files
            || self.files.has_accesses()
    }

    pub(super) fn open(&mut self, rank: Rank, request: Request, progress: Progress) {
        self.start_access(rank, request);
        let state = self.rank_mut(rank);
        let (entry, started) = (state.entry().clone(), state.clock.clone());
        state.operations.resize_with(state.operations.len().max(request.index() + 1), || None);
        state.operations[request.index()] = Some(Arc::new(Operation {
            entry,
            started,
            progress,
            is_freed: false,
            received: None,
            cancel: None,
        }));
    }

    pub(super) fn complete(
        &mut self,
        rank: Rank,
        request: Request,
        completion: Completion,
        context: &mut Context,
    ) {
        self.watch_completion(rank, request, &completion, context);
        context.record(rank, |_| Event::Completed(request, completion.status, Contents::Untouched));
        let state = self.rank_mut(rank);
        state.cancelling.retain(|other| *other != request);
        state.stir_threads();
        let operation = state.operation_mut(request);
        (operation.progress, operation.cancel) = (Progress::Complete(completion), None);
        self.ready.push_back(rank);
    }

    /// Makes the rank's next query.
    fn begin(&mut self, rank: Rank, context: &mut Context) {
        let entry = self.rank(rank).entry().clone();
        entry.findings.iter().for_each(|finding| context.raise_own(rank, finding));
        let given: Vec<_> =
            self.rank_mut(rank).withheld.extract_if(.., |(it, ..)| !entry.withheld.contains(it)).collect();
        self.learn_of(rank, given.iter().map(|(_, call, completion)| (*call, completion)), context);
        if entry.turn.is_some() && !entry.query.is_last() {
            return self.end_turn(rank, &entry, context);
        } else if self.rank(rank).threads.is_some() {
            self.end_threads(rank, context);
        }
        self.rank_mut(rank).phase = Phase::InCall;
        self.make_query(rank, &entry, context);
    }

    pub(super) fn make_query(&mut self, rank: Rank, entry: &Entry, context: &mut Context) {
        match &entry.query {
            Query::Call { call, .. } => self.make_call(rank, call, context),
            &Query::Free(request) => self.free(rank, request, context),
            Query::File(event) => self.use_file(rank, event, context),
            Query::Finalize => self.rank_mut(rank).is_finalized = true,
            Query::Flush | Query::Clock | Query::Switch => {}
            Query::LocalChoice { .. } => unreachable!("a step leaves no local choice open"),
            Query::Exit(0) if self.rank(rank).is_finalized => {
                context.record(rank, |shared| Event::Called(Call::Finish, shared.sites().site(entry.at)));
                self.rank_mut(rank).phase = Phase::Finished;
            }
            _ => {
                endings::report_stop(rank, entry, self.rank(rank).truncation, context);
                (self.rank_mut(rank).phase, self.has_failed) = (Phase::Stopped, true);
            }
        }
    }

    fn make_call(&mut self, rank: Rank, call: &Call<'static>, context: &mut Context) {
        context.calls += 1;
        let state = self.rank_mut(rank);
        if let Some(course) = &mut context.course {
            course.add(rank, state.entry());
        }
        state.clock.tick();
        if !state.entry().query.is_poll() {
            state.counted_misses = 0;
        }
        // A wait with a choice is recorded when it returns, in the form that its result has.
        if state.threads.is_some() {
            for start in context.events.is_some().then(|| Halves::of(call).starts).into_iter().flatten() {
                context.record(rank, |shared| Event::Called(start, shared.sites().site(state.at())));
                context.record(rank, |_| Event::Returned(Reply::None));
            }
        } else if Awaited::of(state.entry()).is_none_or(|awaited| awaited.is_plain()) {
            context.record(rank, |shared| Event::Called(call.clone(), shared.sites().site(state.at())));
        }
        if self.has_threads {
            learn_wildcard_tags(rank, call, context);
        }
        for operation in call.operations() {
            match operation {
                model::Operation::Send(send) => self.send(rank, send, context),
                model::Operation::Recv(receive) => self.post(rank, receive.request, receive.pattern, context),
                model::Operation::RecvClaimed { request, .. } => self.receive_claimed(rank, request, context),
                model::Operation::Detach(request) => self.detach(rank, request, context),
            }
        }
        match call {
            Call::Collective(call) => self.join_collective(rank, call, context),
            &Call::Cancel(request) => self.ask_to_cancel(rank, request, context),
            &Call::AttachAnew { bytes, overhead } => self.rank_mut(rank).attached.attach(bytes, overhead),
            &Call::Overtaking { comm, allow } => {
                let overtaking = &mut self.rank_mut(rank).overtaking;
                overtaking.retain(|other| *other != comm);
                overtaking.extend(allow.then_some(comm));
            }
            // `MPI_Finalize` waits for the requests that were freed.
            Call::Wait { requests, .. } => {
                self.rank_mut(rank).freed.retain(|freed| !requests.contains(freed))
            }
            _ => {}
        }
    }

    /// Returns from the rank's call if no choice is left in it.
    pub(super) fn try_to_return(&mut self, rank: Rank, context: &mut Context) -> bool {
        let (entry, has_threads) = (self.rank(rank).entry().clone(), self.rank(rank).threads.is_some());
        let Some(awaited) = Awaited::of(&entry) else {
            match entry.call() {
                Some(Call::Probe(probe)) => {
                    return probe.blocking && !has_threads && self.probe_without_choice(rank, probe, context);
                }
                Some(Call::Choose(_)) => return false,
                Some(_) if !has_threads => context.record(rank, |_| Event::Returned(Reply::None)),
                _ => {}
            }
            self.return_with(rank, Answer::Nothing.into(), context);
            return true;
        };
        let hurries = context.buffering == Buffering::All || (self.is_eager && awaited.is_plain());
        while let Some(&request) = awaited.requests().get(self.rank(rank).known_complete) {
            let is_complete =
                self.rank(rank).is_complete(request) || (hurries && self.release(rank, request, context));
            if !is_complete {
                return false;
            }
            self.rank_mut(rank).known_complete += 1;
        }
        let places: Vec<u32> = awaited.places().collect();
        if awaited.is_plain() || (awaited.blocking && places.len() == 1) {
            self.return_requests(rank, &places, context);
            return true;
        }
        // A local choice needs snapshots, which a rank does not have while its threads are scheduled.
        let is_global = has_threads || context.learnt.is_global_choice(entry.at, rank);
        if !is_global {
            self.return_all_complete(rank, &awaited, context);
        }
        !is_global
    }

    /// Takes a complete request from the rank, and adds its payloads to a response.
    pub(super) fn take_complete(
        &mut self,
        rank: Rank,
        request: Request,
        response: &mut Response,
    ) -> Option<(u32, Completion)> {
        let operation =
            Arc::unwrap_or_clone(self.rank_mut(rank).operations.get_mut(request.index())?.take()?);
        let Progress::Complete(mut completion) = operation.progress else {
            unreachable!("the request is complete")
        };
        response.payloads.append(&mut completion.payloads);
        Some((operation.started.calls(), completion))
    }

    /// Returns the requests at these places in the list of the rank's call, which are complete.
    pub(super) fn return_requests(&mut self, rank: Rank, places: &[u32], context: &mut Context) {
        let (entry, mut response) = (self.rank(rank).entry().clone(), Response::default());
        let awaited = Awaited::of(&entry).expect("the call has requests");
        let (mut done, mut given) = (Vec::new(), Vec::new());
        for &index in places {
            let request = awaited.requests()[index as usize];
            let taken = self.take_complete(rank, request, &mut response);
            done.push(Done {
                index,
                request,
                status: taken.as_ref().map(|(_, it)| it.status).unwrap_or_default(),
            });
            given.extend(taken);
        }
        self.learn_of(rank, given.iter().map(|(call, completion)| (*call, completion)), context);
        self.record_return(rank, || Reply::Done(done.clone().into()), context);
        response.resumption.answer = Answer::Done(done);
        self.return_with(rank, response, context);
    }

    /// Records the return of a wait or a test, and first its call if that has been put off.
    pub(super) fn record_return(
        &self,
        rank: Rank,
        reply: impl FnOnce() -> Reply<'static>,
        context: &mut Context,
    ) {
        self.record_put_off_call(rank, context);
        context.record(rank, |_| Event::Returned(reply()));
    }

    /// Records the call that the rank is in, if it is a wait with a choice; or the end of the call that a thread is in.
    pub fn record_put_off_call(&self, rank: Rank, context: &mut Context) {
        let state = self.rank(rank);
        if context.events.is_none() {
            return;
        }
        if let Some(&thread) = self.threads_in_calls(rank).first() {
            return self.focused(rank, thread).record_put_off_call(rank, context);
        }
        let put_off = |call: &Call<'static>| match state.threads {
            Some(_) => Halves::of(call).end,
            None => Awaited::of(state.entry()).filter(|awaited| !awaited.is_plain()).map(|_| call.clone()),
        };
        if let Phase::InCall = state.phase
            && let Some(call) = state.entry().call().and_then(put_off)
        {
            context.record(rank, |shared| Event::Called(call, shared.sites().site(state.at())));
        }
    }

    /// Hands all of the call's requests to the library, which chooses among them locally.
    fn return_all_complete(&mut self, rank: Rank, awaited: &Awaited<'_>, context: &mut Context) {
        let (mut done, mut response) = (Vec::new(), Response::default());
        for (index, &request) in (0..).zip(awaited.requests()) {
            if let Some((call, completion)) = self.take_complete(rank, request, &mut response) {
                done.push(Done { index, request, status: completion.status });
                self.rank_mut(rank).withheld.push((request, call, completion));
            }
        }
        let state = self.rank_mut(rank);
        let at = state.at();
        state.local_sites.extend(Some(at).filter(|at| !state.local_sites.contains(at)));
        let requests =
            awaited.requests().iter().map(|&it| if it == Request::COMPLETE { Request::NULL } else { it });
        let call = || Call::Wait { requests: requests.collect(), quorum: Quorum::All, blocking: true };
        context.record(rank, |shared| Event::Called(call(), shared.sites().site(at)));
        context.record(rank, |_| Event::Returned(Reply::Done(done.clone().into())));
        response.resumption.answer = Answer::AllComplete(done);
        self.return_with(rank, response, context);
    }

    /// The program is given operations, each with the number of the call that started it.
    fn learn_of<'a>(
        &mut self,
        rank: Rank,
        given: impl Iterator<Item = (u32, &'a Completion)> + Clone,
        context: &Context,
    ) {
        let next_call = self.rank(rank).clock.calls() + 1;
        for (call, completion) in given.clone() {
            self.watch_delivery(rank, call, next_call);
            self.complete_access(rank, call, next_call);
            if let Some(message) = completion.message.filter(|_| context.learnt.needs_clocks) {
                let sender = self.rank_mut(message.source);
                sender.attached.received(message.call, rank, next_call);
                let send =
                    sender.operations.iter_mut().flatten().find(|it| it.started.calls() == message.call);
                send.into_iter().for_each(|send| Arc::make_mut(send).received = Some((rank, next_call)));
            }
        }
        if self.keeps_clocks(context) {
            let ranks = self.ranks.len();
            self.rank_mut(rank)
                .clock
                .join(given.filter_map(|(_, completion)| completion.stamp.as_ref()), ranks);
        }
    }

    /// Ends the rank's call. If the rank has gone on without waiting for that, its next query is already known.
    pub(super) fn return_with(&mut self, rank: Rank, response: Response, context: &mut Context) {
        let state = self.rank_mut(rank);
        (state.known_complete, state.declined) = (0, Declined::default());
        if state.next + 1 < state.segment.entries.len() {
            (state.phase, state.next) = (Phase::Ready, state.next + 1);
            return self.ready.push_back(rank);
        }
        let response = self.with_ended(rank, response, context);
        self.resume(rank, response, context);
    }

    /// Whether MPI lets an operation complete now, though it need not.
    pub(super) fn can_release(&self, rank: Rank, request: Request, context: &Context) -> bool {
        // Whether a send that is being cancelled is buffered instead is part of the cancel's own choice.
        let operation = self.rank(rank).operation(request).filter(|operation| operation.cancel.is_none());
        match operation.map(|operation| &operation.progress) {
            Some(Progress::Sending { mode: Mode::Standard | Mode::Ready, .. }) => {
                context.buffering != Buffering::None
            }
            Some(Progress::Detaching) => true,
            Some(Progress::Joined(membership)) => self.has_sources(membership),
            _ => false,
        }
    }

    /// Completes an operation if MPI lets it: a send is buffered, or a collective does not synchronise.
    pub(super) fn release(&mut self, rank: Rank, request: Request, context: &mut Context) -> bool {
        if !self.can_release(rank, request, context) {
            return false;
        }
        match self.rank(rank).operation(request).map(|operation| operation.progress.clone()) {
            Some(Progress::Joined(membership)) => self.leave_early(rank, request, &membership, context),
            Some(Progress::Detaching) => self.end_detach(rank, request, context),
            _ => self.buffer(rank, request, context),
        }
        !self.is_broken
    }
}
