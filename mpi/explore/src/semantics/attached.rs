//! The space of buffered sends, as in the standard's model implementation (MPI-4.1, section 3.6.1).
//!
//! It is a circular queue, from whose head a message leaves once it has been sent. A program can rely on that only
//! when it knows that the message has been received.

use super::Context;
use super::state::{Completion, Job, MessageId, Progress};
use rendez_model::finding::{Fact, Kind, Usage};
use rendez_model::{Rank, Request, Violation};
use std::collections::VecDeque;
use std::ops::Range;

#[derive(Clone, Debug)]
pub(super) struct Held {
    /// The number of the call that sent it.
    call: u32,
    pub bytes: Range<u64>,
    pub is_matched: bool,
    /// The receiver, and its first call after it was given the message.
    pub received: Option<(Rank, u32)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Attached {
    pub bytes: u64,
    overhead: u32,
    pub queue: VecDeque<Held>,
}

impl Attached {
    pub fn attach(&mut self, bytes: u64, overhead: u32) {
        *self = Attached { bytes, overhead, queue: VecDeque::new() };
    }

    fn held(&mut self, call: u32) -> Option<&mut Held> {
        let place = self.queue.binary_search_by_key(&call, |held| held.call).ok()?;
        self.queue.get_mut(place)
    }

    pub fn received(&mut self, call: u32, receiver: Rank, next_call: u32) {
        self.held(call).into_iter().for_each(|held| held.received = Some((receiver, next_call)));
    }

    /// The message of this call has been cancelled.
    pub fn withdraw(&mut self, call: u32) {
        self.queue.retain(|held| held.call != call);
    }

    /// Where a message of so many bytes goes, if it fits.
    fn place_for(&self, len: u64) -> Option<u64> {
        let Some((head, tail)) = self.queue.front().zip(self.queue.back()) else {
            return (len <= self.bytes).then_some(0);
        };
        let (head, tail) = (head.bytes.start, tail.bytes.end);
        let gaps = if head < tail { [tail..self.bytes, 0..head] } else { [tail..head, 0..0] };
        gaps.into_iter().find(|gap| gap.end - gap.start >= len).map(|gap| gap.start)
    }
}

impl Job {
    pub(super) fn take_attached_space(&mut self, rank: Rank, size: u64, context: &mut Context) {
        let state = self.rank_mut(rank);
        let (at, clock, attached) = (state.at(), &state.clock, &mut state.attached);
        let is_gone =
            |held: &mut Held| held.received.is_some_and(|(receiver, call)| clock.calls_of(receiver) >= call);
        while attached.queue.pop_front_if(is_gone).is_some() {}
        let len = size + u64::from(attached.overhead);
        match attached.place_for(len) {
            Some(start) => {
                let held = Held {
                    call: clock.calls(),
                    bytes: start..start + len,
                    is_matched: false,
                    received: None,
                };
                attached.queue.push_back(held);
            }
            None if !context.learnt.needs_clocks && len <= attached.bytes => {
                context.learn(|learnt| learnt.needs_clocks = true)
            }
            None => context.raise(("space", rank, at), |shared| {
                let usage = Usage::NoSpace { size, overhead: attached.overhead, attached: attached.bytes };
                Violation::new(Kind::Usage(rank, usage)).note(rank, shared.site(at), Fact::MadeCall)
            }),
        }
    }

    /// A buffered message has been matched.
    pub(super) fn free_attached_space(&mut self, message: MessageId, context: &mut Context) {
        let state = self.rank_mut(message.source);
        state.attached.held(message.call).into_iter().for_each(|held| held.is_matched = true);
        let is_detaching = |it: &Option<std::sync::Arc<super::state::Operation>>| {
            it.as_ref().is_some_and(|it| matches!(it.progress, Progress::Detaching))
        };
        if let Some(request) = state.operations.iter().position(is_detaching)
            && state.attached.queue.iter().rev().all(|held| held.is_matched)
        {
            self.end_detach(message.source, Request(request as u32), context);
        }
    }

    pub(super) fn detach(&mut self, rank: Rank, request: Request, context: &mut Context) {
        self.open(rank, request, Progress::Detaching);
        if self.rank(rank).attached.queue.iter().all(|held| held.is_matched) {
            self.end_detach(rank, request, context);
        }
    }

    pub(super) fn end_detach(&mut self, rank: Rank, request: Request, context: &mut Context) {
        self.rank_mut(rank).attached = Attached::default();
        self.complete(rank, request, Completion::default(), context);
    }
}
