//! Sends, receives, probes and cancels.
//!
//! A receive that names its source takes its message as soon as that is there, since no other run could give it another.
//! A wildcard waits for the search to choose, and so does anything that a cancel or the overtaking hint could change.

use super::Context;
use super::context::Buffering;
use super::state::{Completion, Declined, Job, Message, MessageId, Progress, Receive, Truncation};
use crate::ranks::{Entry, Shared};
use rendez_control::{Answer, Query};
use rendez_model::finding::{Fact, Kind, StopReason, TypeMismatch, Usage, WhichMessage};
use rendez_model::{
    Envelope, Event, Mode, Operation, Pattern, ProbeCall, Property, Rank, RecvCall, Reply, Request, SendCall,
    Source, Status, TypeMatch, Violation,
};
use std::sync::Arc;

pub(super) fn accepts(pattern: &Pattern, envelope: &Envelope) -> bool {
    pattern.comm == envelope.comm
        && (pattern.from == Source::Any || pattern.from == Source::Rank(envelope.source))
        && pattern.tag.is_none_or(|tag| tag == envelope.tag)
}

/// The length of the buffer of a receive that a call has started.
fn room_of(entry: &Entry, request: Request) -> Option<u64> {
    match entry.call()?.operations().find(|operation| operation.request() == request)? {
        Operation::Recv(RecvCall { room, .. }) | Operation::RecvClaimed { room, .. } => Some(room),
        Operation::Send(_) | Operation::Detach(_) => None,
    }
}

/// The messages that a receive or a probe could be given now.
#[derive(Default)]
pub(super) struct Candidates<'a> {
    pub messages: Vec<&'a Message>,
    /// Whether another one could become a candidate through a choice elsewhere, without a new send.
    pub are_unsettled: bool,
}

/// How the types of a message compare with those of its receive, and the violation or warning if they differ.
pub(crate) fn compare_types(
    receiver: Rank,
    receive: &Entry,
    sender: Rank,
    send: &Entry,
) -> Option<(bool, impl FnOnce(&Shared) -> Violation)> {
    let (Query::Call { expected, .. }, Query::Call { sent, .. }) = (&receive.query, &send.query) else {
        return None;
    };
    let is_warning = match sent.compare_with_room(expected) {
        TypeMatch::Equal => return None,
        difference => difference == TypeMatch::BytesAgainstTyped,
    };
    Some((is_warning, move |shared: &Shared| {
        let (receive_site, send_site) = (shared.site(receive.at), shared.sites().site(send.at));
        let mut sites = shared.sites();
        let (send_at, send_function) = (sites.locate(send_site), sites.function(send_site).into());
        let mismatch =
            TypeMismatch { expected: expected.clone(), sent: sent.clone(), sender, send_function, send_at };
        let reason = StopReason::TypesDiffer(Box::new(mismatch));
        Violation::new(Kind::Stopped { rank: receiver, property: Property::Mismatch, reason })
            .note(receiver, receive_site, Fact::PostedReceive)
            .note(sender, Some(send_site), Fact::StartedSend)
    }))
}

impl Job {
    /// The candidates of a pattern that comes after so many of the rank's posted receives.
    pub(super) fn candidates(
        &self,
        rank: Rank,
        pattern: &Pattern,
        overtakes: bool,
        earlier: usize,
    ) -> Candidates<'_> {
        let state = self.rank(rank);
        let [first, last] = match pattern.from {
            Source::Rank(source) => [source; 2],
            _ => [Rank(0), Rank(u32::MAX)],
        };
        let mut found = Candidates { messages: Vec::new(), are_unsettled: overtakes };
        for (_, queue) in state.unexpected.range((pattern.comm, first)..=(pattern.comm, last)) {
            for message in queue.iter().filter(|message| accepts(pattern, &message.envelope)) {
                let is_exempt = overtakes || message.overtakes;
                let mut before = state.posted.iter().take(earlier).map(|&request| state.receive(request));
                let is_owed =
                    !is_exempt && before.any(|it| !it.overtakes && accepts(&it.pattern, &message.envelope));
                found.messages.extend((!is_owed).then_some(message));
                found.are_unsettled |= is_owed || is_exempt || message.is_cancellable;
                if !is_exempt {
                    break;
                }
            }
        }
        found
    }

    pub(super) fn send(&mut self, rank: Rank, send: SendCall, context: &mut Context) {
        let SendCall { request, mode, comm, tag, size, .. } = send;
        self.open(rank, request, Progress::Sending { mode });
        let Some(to) = send.to else { return self.complete(rank, request, Completion::default(), context) };
        let is_buffered =
            mode == Mode::Buffered || (mode != Mode::Synchronous && context.buffering == Buffering::All);
        let state = self.rank(rank);
        let message = Message {
            envelope: Envelope { source: rank, comm, tag, size },
            mode,
            entry: state.entry().clone(),
            stamp: state.clock.clone(),
            request: Some(request),
            overtakes: state.overtaking.contains(&comm),
            is_cancellable: context.learnt.cancellable.contains(&state.at()),
        };
        if mode == Mode::Buffered {
            self.take_attached_space(rank, size, context);
        }
        let (envelope, receiver) = (message.envelope, self.rank(to));
        let taker =
            receiver.posted.iter().position(|&posted| accepts(&receiver.receive(posted).pattern, &envelope));
        if mode == Mode::Ready {
            context.learn(|learnt| learnt.needs_clocks = true);
            if taker.is_none() {
                report_early_ready_send(to, &message, None, context);
            }
        }
        context.record(to, |_| Event::Arrived(envelope));
        self.watch_message(to, &message, context);
        self.rank_mut(to).unexpected.entry((comm, rank)).or_default().push_back(message);
        self.rank_mut(to).stir_threads();
        self.ready.push_back(to);
        if let Some(place) = taker {
            self.match_without_choice(to, place, context);
        }
        if is_buffered && !self.rank(rank).is_complete(request) {
            self.buffer(rank, request, context);
        }
    }

    /// Completes a send whose message has not been matched.
    pub(super) fn buffer(&mut self, rank: Rank, request: Request, context: &mut Context) {
        if let Some((to, id)) = self.unmatched_send(rank, request)
            && let Some(message) = self.message_mut(to, id)
        {
            message.request = None;
        } else if let Some((to, _, id)) = self.message_of_send(rank, request) {
            // A matched probe may have set it aside.
            for operation in self.rank_mut(to).operations.iter_mut().flatten() {
                if matches!(&operation.progress, Progress::Claimed(message) if message.id() == id)
                    && let Progress::Claimed(message) = &mut Arc::make_mut(operation).progress
                {
                    message.request = None;
                }
            }
        }
        self.complete(rank, request, Completion::default(), context);
    }

    /// The receiver, the communicator and the message of a send.
    fn message_of_send(&self, rank: Rank, request: Request) -> Option<(Rank, rendez_model::Comm, MessageId)> {
        let operation = self.rank(rank).operation(request)?;
        let send = operation.entry.call()?.operations().find_map(|operation| match operation {
            Operation::Send(send) if send.request == request => Some(send),
            _ => None,
        })?;
        Some((send.to?, send.comm, MessageId { source: rank, call: operation.started.calls() }))
    }

    /// The receiver and the message of a send, if no receive has taken that.
    pub(super) fn unmatched_send(&self, rank: Rank, request: Request) -> Option<(Rank, MessageId)> {
        let (to, comm, id) = self.message_of_send(rank, request)?;
        let queue = self.rank(to).unexpected.get(&(comm, rank))?;
        queue.iter().rev().any(|message| message.id() == id).then_some((to, id))
    }

    fn message_mut(&mut self, receiver: Rank, id: MessageId) -> Option<&mut Message> {
        let queues =
            self.rank_mut(receiver).unexpected.iter_mut().filter(|((_, source), _)| *source == id.source);
        queues.flat_map(|(_, queue)| queue.iter_mut().rev()).find(|message| message.id() == id)
    }

    /// Takes a message out of its queue, and gives it with the number of earlier ones that have the same envelope.
    fn remove_message(&mut self, receiver: Rank, comm: rendez_model::Comm, id: MessageId) -> (Message, u32) {
        let unexpected = &mut self.rank_mut(receiver).unexpected;
        let queue = unexpected.get_mut(&(comm, id.source)).expect("the message is pending");
        let place = queue.iter().position(|message| message.id() == id).expect("the message is pending");
        let message = queue.remove(place).expect("it was just found");
        let earlier = queue.iter().take(place).filter(|other| other.envelope == message.envelope).count();
        if queue.is_empty() {
            unexpected.remove(&(comm, id.source));
        }
        (message, earlier as u32)
    }

    fn next_outcome_place(&mut self, rank: Rank, context: &Context) -> usize {
        let sources = &mut self.rank_mut(rank).sources;
        sources.extend(context.keeps_outcomes.then_some(None));
        sources.len().saturating_sub(1)
    }

    pub(super) fn post(&mut self, rank: Rank, request: Request, pattern: Pattern, context: &mut Context) {
        let (outcome_place, state) = (self.next_outcome_place(rank, context), self.rank(rank));
        let (overtakes, is_cancellable) =
            (state.overtaking.contains(&pattern.comm), context.learnt.cancellable.contains(&state.at()));
        let receive =
            Receive { pattern, overtakes, is_cancellable, declined: Declined::default(), outcome_place };
        self.open(rank, request, Progress::Posted(receive));
        if pattern.from == Source::Null {
            return self.complete(rank, request, Completion::default(), context);
        }
        self.rank_mut(rank).posted.push_back(request);
        self.match_without_choice(rank, self.rank(rank).posted.len() - 1, context);
    }

    /// Matches the posted receive at a place, if it has a message and no choice.
    fn match_without_choice(&mut self, rank: Rank, place: usize, context: &mut Context) -> bool {
        let (state, request) = (self.rank(rank), self.rank(rank).posted[place]);
        let receive = state.receive(request);
        if receive.pattern.from == Source::Any
            || receive.is_cancellable
            || state.cancelling.contains(&request)
        {
            return false;
        }
        let Some(id) = self.only_candidate(rank, &receive.pattern, receive.overtakes, place) else {
            return false;
        };
        self.take_message(rank, request, id, context);
        true
    }

    fn only_candidate(
        &self,
        rank: Rank,
        pattern: &Pattern,
        overtakes: bool,
        earlier: usize,
    ) -> Option<MessageId> {
        let Candidates { messages, are_unsettled } = self.candidates(rank, pattern, overtakes, earlier);
        let is_cancelling = |message: &Message| {
            let sender = self.rank(message.envelope.source);
            sender
                .cancelling
                .iter()
                .any(|&it| sender.operation(it).is_some_and(|it| it.started.calls() == message.id().call))
        };
        messages
            .first()
            .filter(|message| !are_unsettled && !is_cancelling(message))
            .map(|message| message.id())
    }

    /// Makes the matches that a choice has left without one.
    pub(super) fn rematch(&mut self, rank: Rank, context: &mut Context) {
        let mut place = 0;
        while place < self.rank(rank).posted.len() {
            place += usize::from(!self.match_without_choice(rank, place, context));
        }
        self.ready.push_back(rank);
    }

    /// Gives a message to a posted receive.
    pub(super) fn take_message(
        &mut self,
        rank: Rank,
        request: Request,
        id: MessageId,
        context: &mut Context,
    ) {
        let Receive { pattern, outcome_place, .. } = *self.rank(rank).receive(request);
        let (message, _) = self.remove_message(rank, pattern.comm, id);
        let posted = &mut self.rank_mut(rank).posted;
        posted.remove(posted.iter().position(|other| *other == request).expect("the receive is posted"));
        context.record(rank, |_| Event::Matched(request, message.envelope));
        self.deliver(rank, request, outcome_place, message, context);
    }

    pub(super) fn receive_claimed(&mut self, rank: Rank, request: Request, context: &mut Context) {
        let Progress::Claimed(message) = self.rank_mut(rank).operation_mut(request).progress.clone() else {
            unreachable!("the library receives only what a matched probe has claimed")
        };
        self.open(rank, request, Progress::Claimed(message.clone()));
        let outcome_place = self.next_outcome_place(rank, context);
        self.deliver(rank, request, outcome_place, message, context);
    }

    /// Completes a receive with its message, and the send if that has been waiting.
    fn deliver(
        &mut self,
        rank: Rank,
        request: Request,
        outcome_place: usize,
        message: Message,
        context: &mut Context,
    ) {
        let (source, state) = (message.envelope.source, self.rank_mut(rank));
        if context.keeps_outcomes {
            state.sources[outcome_place] = Some(source);
        }
        let receive = state.operation_mut(request);
        let (entry, posted) = (receive.entry.clone(), receive.started.clone());
        if room_of(&entry, request).is_some_and(|room| room < message.envelope.size) {
            state.truncation =
                Some(Truncation { receive_at: entry.at, sender: source, send_at: message.entry.at });
        }
        if let Some((is_warning, violation)) = compare_types(rank, &entry, source, &message.entry) {
            context.raise_or_warn(("types", rank, entry.at, message.entry.at), is_warning, violation);
        }
        if message.mode == Mode::Ready
            && context.learnt.needs_clocks
            && message.stamp.calls_of(rank) < posted.calls()
        {
            report_early_ready_send(rank, &message, Some(&entry), context);
        }
        if let Some(sending) = message.request {
            let stamp = (message.mode == Mode::Synchronous).then_some(posted);
            self.complete(source, sending, Completion { stamp, ..Completion::default() }, context);
        }
        let id = message.id();
        if message.mode == Mode::Buffered {
            self.free_attached_space(id, context);
        }
        let status = Status { message: Some(message.envelope), ..Status::default() };
        let completion = Completion {
            status,
            payloads: message.entry.payloads.clone(),
            stamp: Some(message.stamp),
            message: Some(id),
        };
        self.complete(rank, request, completion, context);
    }

    pub(super) fn probe_without_choice(
        &mut self,
        rank: Rank,
        probe: &ProbeCall,
        context: &mut Context,
    ) -> bool {
        let state = self.rank(rank);
        let overtakes = state.overtaking.contains(&probe.pattern.comm);
        let found = (probe.pattern.from != Source::Any)
            .then(|| self.only_candidate(rank, &probe.pattern, overtakes, state.posted.len()));
        found.flatten().inspect(|&id| self.find_message(rank, probe, id, context)).is_some()
    }

    /// Has the rank's probe return with a message.
    pub(super) fn find_message(
        &mut self,
        rank: Rank,
        probe: &ProbeCall,
        id: MessageId,
        context: &mut Context,
    ) {
        let queue = &self.rank(rank).unexpected[&(probe.pattern.comm, id.source)];
        let mut message =
            queue.iter().find(|message| message.id() == id).expect("the message is pending").clone();
        let (envelope, ranks) = (message.envelope, self.ranks.len());
        if self.keeps_clocks(context) {
            self.rank_mut(rank).clock.join([&message.stamp], ranks);
        }
        if let Some(claim) = probe.claim {
            self.remove_message(rank, envelope.comm, id);
            context.record(rank, |_| Event::Matched(claim, envelope));
            self.open(rank, claim, Progress::Claimed(Message { request: message.request.take(), ..message }));
        }
        self.record_return(rank, || Reply::Found(Some(envelope)), context);
        self.return_with(rank, Answer::Found(envelope).into(), context);
    }

    pub(super) fn ask_to_cancel(&mut self, rank: Rank, request: Request, context: &mut Context) {
        let Some(operation) = self.rank(rank).operation(request) else { return };
        let is_cancelled =
            matches!(&operation.progress, Progress::Complete(completion) if completion.status.cancelled);
        if matches!(operation.progress, Progress::Posted(_)) || self.unmatched_send(rank, request).is_some() {
            let state = self.rank_mut(rank);
            if state.operation_mut(request).cancel.replace(Declined::default()).is_none() {
                state.cancelling.push(request);
            }
            // A send that has been buffered can still be taken back, so its wait must not return before the choice.
            if let Some((to, id)) = self.unmatched_send(rank, request) {
                let message = self.message_mut(to, id).expect("it was just found");
                // Its match now races with the cancel.
                (message.request, message.is_cancellable) = (Some(request), true);
                let mode = message.mode;
                self.rank_mut(rank).operation_mut(request).progress = Progress::Sending { mode };
            }
        } else if !is_cancelled {
            // In another run the cancel would have come before the match.
            let at = operation.entry.at;
            context.learn(|learnt| _ = learnt.cancellable.insert(at));
        }
    }

    /// Has a cancel succeed.
    pub(super) fn cancel(&mut self, rank: Rank, request: Request, context: &mut Context) {
        let mut receiver = rank;
        if let Some((to, id)) = self.unmatched_send(rank, request) {
            let comm = self.message_mut(to, id).expect("it was just found").envelope.comm;
            let (message, earlier) = self.remove_message(to, comm, id);
            context.record(to, |_| Event::Revoked(message.envelope, earlier));
            self.rank_mut(rank).attached.withdraw(id.call);
            receiver = to;
        } else {
            self.rank_mut(rank).posted.retain(|other| *other != request);
        }
        let status = Status { cancelled: true, ..Status::default() };
        self.complete(rank, request, Completion { status, ..Completion::default() }, context);
        self.rematch(receiver, context);
    }
}

fn report_early_ready_send(
    receiver: Rank,
    message: &Message,
    receive: Option<&Entry>,
    context: &mut Context,
) {
    let sender = message.envelope.source;
    context.raise(("ready", sender, message.entry.at), |shared| {
        let violation = Violation::new(Kind::Usage(sender, Usage::ReadySendEarly { receiver })).note(
            sender,
            shared.site(message.entry.at),
            Fact::SentReady(message.envelope),
        );
        match receive {
            Some(receive) => violation.note(receiver, shared.site(receive.at), Fact::PostedReceive),
            None => violation.note(receiver, None, Fact::NoReceivePosted),
        }
    });
}

/// The note about a message that was never received.
pub(super) fn unreceived(receiver: Rank, message: &Message) -> Fact {
    Fact::Sent { message: message.envelope, which: WhichMessage::Unreceived { receiver } }
}
