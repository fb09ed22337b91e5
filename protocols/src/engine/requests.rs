//! The program's requests, and what a wait or a test returns of them.

use super::{Fault, emit};
use crate::matching::Handle;
use crate::packet::TransferId;
use crate::profile::Completion;
use crate::{Choice, Sink};
use rendez_model::{
    Contents, Done, Envelope, Event, Quorum, REQUESTS_MAX, Rank, Reader, Request, Status, Writer,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub(super) enum Phase {
    #[default]
    Free,
    /// Under way, and past the point where it could be cancelled or released.
    Active,
    /// A send that is this transfer.
    Sending(Rank, TransferId),
    /// A receive in the posted queue.
    Posted(#[serde(skip)] Handle),
    /// A matched probe's message, not yet received.
    Claimed,
    /// A collective that still lacks its result, its optional barrier, or both.
    Collective { needs_result: bool, needs_barrier: bool },
    /// A detach that waits for buffered sends to leave.
    Detaching,
    /// Over. Its slot says how.
    Complete,
}

#[derive(Clone, Copy)]
struct Slot {
    phase: Phase,
    watched: bool,
    /// Once it is complete: how many completed before it, and the reply to a wait for it alone.
    number: u64,
    done: Done,
}

#[derive(Default)]
pub(super) struct Requests {
    slots: Vec<Slot>,
    completions: u64,
    /// The current wait's list, null requests included.
    watch: Vec<Request>,
    /// How many of those are not complete, and how many are; so a wait never rescans its list.
    lacking: u32,
    having: u32,
    /// How many are [`Request::COMPLETE`].
    known_complete: u32,
    /// The position from which a `waitany` looks, where it cannot tell which request is the oldest.
    next_position: u32,
    /// The last reply's entries.
    done: Vec<Done>,
}

#[cold]
fn misused(request: Request, how: &str) -> Fault {
    Fault::usage(format!("request {request} {how}"))
}

impl Requests {
    #[inline]
    pub fn phase(&self, request: Request) -> Phase {
        self.slots.get(request.index()).map_or(Phase::Free, |slot| slot.phase)
    }

    #[inline]
    pub fn set(&mut self, request: Request, phase: Phase) {
        self.slots[request.index()].phase = phase;
    }

    #[inline]
    pub fn prefetch(&self) {
        rendez_model::prefetch(&self.slots[..]);
        rendez_model::prefetch(&self.watch[..]);
        rendez_model::prefetch(&self.done[..]);
    }

    pub fn open(&self) -> usize {
        self.slots.iter().filter(|slot| slot.phase != Phase::Free).count()
    }

    /// Takes a free request into use.
    #[inline(always)]
    pub fn start(&mut self, request: Request) -> Result<(), Fault> {
        let Some(slot) = self.slots.get_mut(request.index()) else { return self.start_new(request) };
        if !matches!(slot.phase, Phase::Free) {
            return Err(misused(request, "is started while it is in use"));
        }
        slot.phase = Phase::Active;
        Ok(())
    }

    #[cold]
    fn start_new(&mut self, request: Request) -> Result<(), Fault> {
        if request.0 >= REQUESTS_MAX {
            return Err(Fault::usage(format!("a rank may have at most {REQUESTS_MAX} requests open")));
        }
        let done = |request| Done { index: 0, request: Request(request), status: Status::default() };
        let free = |request| Slot { phase: Phase::Free, watched: false, number: 0, done: done(request) };
        self.slots.extend((self.slots.len() as u32..=request.0).map(free));
        self.set(request, Phase::Active);
        Ok(())
    }

    #[inline(always)]
    pub fn complete(&mut self, request: Request, mut status: Status, sink: &mut impl Sink) {
        let contents = sink.complete(request, &status);
        if let Contents::Intact { value, .. } = contents {
            status.value = value;
        }
        emit(sink, Event::Completed(request, status, contents));
        self.record(request, status);
    }

    #[inline(always)]
    fn record(&mut self, request: Request, status: Status) {
        let slot = &mut self.slots[request.index()];
        (slot.phase, slot.number) = (Phase::Complete, self.completions);
        // Field by field, since copying the whole would also move its padding through the stack.
        let kept = &mut slot.done.status;
        (kept.value, kept.cancelled) = (status.value, status.cancelled);
        match status.message {
            Some(Envelope { source, comm, tag, size }) => {
                kept.message = Some(Envelope { source, comm, tag, size })
            }
            None => kept.message = None,
        }
        self.completions += 1;
        let watched = u32::from(slot.watched);
        self.lacking -= watched;
        self.having += watched;
    }

    /// Starts a wait for these requests.
    #[inline(always)]
    pub fn watch(&mut self, requests: &[Request]) -> Result<(), Fault> {
        match *requests {
            [only] => self.watch.push(only),
            _ => self.watch.extend_from_slice(requests),
        }
        let (slots, mut active, mut having) = (&mut self.slots[..], 0, 0);
        for &request in requests {
            match slots.get_mut(request.index()) {
                None if request == Request::NULL => {}
                None if request == Request::COMPLETE => self.known_complete += 1,
                Some(slot) if !slot.watched && !matches!(slot.phase, Phase::Free | Phase::Claimed) => {
                    slot.watched = true;
                    active += 1;
                    having += u32::from(matches!(slot.phase, Phase::Complete));
                }
                _ => return Err(misused(request, "is not active, or is waited for twice")),
            }
        }
        self.having += having;
        self.lacking += active - having;
        Ok(())
    }

    pub fn watched(&self) -> &[Request] {
        &self.watch
    }

    pub fn is_watched(&self, request: Request) -> bool {
        self.slots.get(request.index()).is_some_and(|slot| slot.watched)
    }

    /// Ends the current wait with no reply, and gives its list.
    pub fn unwatch(&mut self) -> Vec<Request> {
        for request in &self.watch {
            if let Some(slot) = self.slots.get_mut(request.index()) {
                slot.watched = false;
            }
        }
        (self.lacking, self.having, self.known_complete) = (0, 0, 0);
        std::mem::take(&mut self.watch)
    }

    /// Whether the current wait has enough complete requests.
    #[inline]
    pub fn satisfied(&self, quorum: Quorum) -> bool {
        self.lacking == 0 || (quorum != Quorum::All && self.having + self.known_complete > 0)
    }

    /// The same without those that the program knows to be complete. They must not spare a wait its turn of progress,
    /// or the others would never complete.
    #[inline]
    pub fn satisfied_by_own(&self, quorum: Quorum) -> bool {
        self.lacking == 0 || (quorum != Quorum::All && self.having > 0)
    }

    /// Ends the current wait, and frees the requests that it returns. `None` if a test returns none.
    #[inline(always)]
    pub fn collect(
        &mut self,
        quorum: Quorum,
        blocking: bool,
        rule: Completion,
        sink: &mut impl Sink,
    ) -> Option<&[Done]> {
        // The usual reply is lent from its slot. Copying what has just been written would stall the processor
        // until every earlier store is done, including a packet's to a cache line that the peer holds.
        if let (&[request], true, 1) = (&self.watch[..], blocking, self.having) {
            self.watch.clear();
            self.having = 0;
            let slot = &mut self.slots[request.index()];
            (slot.phase, slot.watched) = (Phase::Free, false);
            return Some(std::slice::from_ref(&slot.done));
        }
        self.collect_list(quorum, blocking, rule, sink)
    }

    #[inline(never)]
    fn collect_list(
        &mut self,
        quorum: Quorum,
        blocking: bool,
        rule: Completion,
        sink: &mut impl Sink,
    ) -> Option<&[Done]> {
        // A test of nothing but null requests has nothing to overlook, nor has one that the program knows to succeed.
        let is_known = quorum != Quorum::All && self.known_complete > 0;
        let may_overlook = rule == Completion::Any && !blocking && self.having > 0 && !is_known;
        let found = self.satisfied(quorum) && !(may_overlook && sink.choose(Choice::Overlook, 2) == 1);
        let narrows = quorum != Quorum::All && self.having + self.known_complete > 1;
        let (slots, listed) = (&mut self.slots[..], self.watch.iter().enumerate());
        self.done.clear();
        if found && !narrows && self.having as usize == self.watch.len() {
            self.done.extend(listed.map(|(index, request)| {
                let slot = &mut slots[request.index()];
                (slot.phase, slot.watched) = (Phase::Free, false);
                Done { index: index as u32, ..slot.done }
            }));
        } else {
            for (index, request) in listed {
                if found && *request == Request::COMPLETE {
                    self.done.push(Done {
                        index: index as u32,
                        request: *request,
                        status: Status::default(),
                    });
                }
                let Some(slot) = slots.get_mut(request.index()) else { continue };
                slot.watched = false;
                if found && matches!(slot.phase, Phase::Complete) {
                    self.done.push(Done { index: index as u32, ..slot.done });
                }
            }
            if found && narrows {
                self.narrow(quorum, rule, sink);
            }
            for done in self.done.iter().filter(|done| done.request != Request::COMPLETE) {
                self.slots[done.request.index()].phase = Phase::Free;
            }
        }
        self.watch.clear();
        (self.lacking, self.having, self.known_complete) = (0, 0, 0);
        found.then_some(&self.done)
    }

    /// Keeps, of several complete requests, those that a `waitany` or a `waitsome` reports.
    fn narrow(&mut self, quorum: Quorum, rule: Completion, sink: &mut impl Sink) {
        let kept = match (quorum, rule) {
            (Quorum::Any, Completion::First) => self.done[0],
            (Quorum::Any, Completion::Any) => {
                self.done[sink.choose(Choice::Request, self.done.len() as u32) as usize]
            }
            // The age of what the program knows to be complete is not known here, so the positions take turns.
            (Quorum::Any, Completion::Oldest) if self.known_complete > 0 => {
                let kept =
                    *self.done.iter().find(|done| done.index >= self.next_position).unwrap_or(&self.done[0]);
                self.next_position = kept.index + 1;
                kept
            }
            (Quorum::Any, Completion::Oldest) => *self
                .done
                .iter()
                .min_by_key(|done| self.completed_at(done.request))
                .expect("several are complete"),
            (_, Completion::Any) => {
                // Any of them may have completed later than it did here, as long as one is left.
                let mut left = self.done.len();
                return self.done.retain(|done| {
                    let overlooked = left > 1
                        && done.request != Request::COMPLETE
                        && sink.choose(Choice::Overlook, 2) == 1;
                    left -= usize::from(overlooked);
                    !overlooked
                });
            }
            _ => return,
        };
        self.done.clear();
        self.done.push(kept);
    }

    fn completed_at(&self, request: Request) -> Option<u64> {
        let slot = &self.slots[request.index()];
        matches!(slot.phase, Phase::Complete).then_some(slot.number)
    }

    pub fn encode(&self, rule: Completion, out: &mut Writer) {
        let open = self.slots.iter().filter(|slot| !matches!(slot.phase, Phase::Free)).map(|slot| {
            (
                slot.done.request,
                &slot.phase,
                matches!(slot.phase, Phase::Complete).then_some(&slot.done.status),
            )
        });
        if rule == Completion::Oldest {
            let mut open: SmallVec<[_; 16]> = open.collect();
            open.sort_by_key(|&(request, ..)| self.completed_at(request));
            out.each(open);
            out.put(&self.next_position);
        } else {
            out.each(open);
        }
        out.each(&self.watch);
    }

    /// The handles of posted receives are left for the caller to set.
    pub fn decode(&mut self, rule: Completion, from: &mut Reader<'_>) {
        self.slots.clear();
        for (request, phase, status) in from.each::<(Request, Phase, Option<Status>)>() {
            self.start(request).expect("stored requests are distinct");
            self.set(request, phase);
            if let Some(status) = status {
                self.record(request, status);
            }
        }
        if rule == Completion::Oldest {
            self.next_position = from.get();
        }
        self.watch.clear();
        (self.lacking, self.having, self.known_complete) = (0, 0, 0);
        from.each().for_each(|request| self.watch(&[request]).expect("a stored wait was accepted"));
    }
}
