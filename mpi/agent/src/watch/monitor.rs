//! Judges loans and accesses, and reports what is wrong.

use super::fence::Fence;
use super::instruction::{self, Instruction, Intent, Touch};
use super::ledger::{self, Flags, Ledger, Record, Slot};
use super::loans::Loans;
use super::{pages, processor};
use crate::{channel, stacks};
use foldhash::fast::FixedState;
use libc::ucontext_t;
use rendez_control::agent::{Access, RankFinding, StackId};
use rendez_model::Property;
use rendez_model::finding::{Fact, StopReason};
use std::mem::Discriminant;
use std::ops::Range;

/// Only so many of one loan's or access's conflicts are looked at, as all the pending operations may share a buffer.
const CONFLICTS_MAX: usize = 16;

/// The widest vector.
const VECTOR_BYTES: usize = 64;

/// What makes a finding distinct.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    kind: Discriminant<StopReason>,
    loan: StackId,
    at: StackId,
}

pub(super) struct Monitor {
    pub loans: Loans,
    reported: hashbrown::HashSet<Identity, FixedState>,
    /// While the fence is down outside MPI, the digests of the pages that the records' own leave out.
    unguarded: Vec<(Slot, u64)>,
    /// The addresses that the main stack may grow to.
    stack: Range<usize>,
}

impl Monitor {
    pub fn new(ranks: u32, stack: Range<usize>) -> Monitor {
        Monitor { loans: Loans::new(ranks), reported: Default::default(), unguarded: Vec::new(), stack }
    }

    fn report(&mut self, reason: StopReason, (at, fact): (StackId, Fact), loan: &Record) {
        if self.reported.insert(Identity { kind: std::mem::discriminant(&reason), loan: loan.site, at }) {
            let mut places = vec![(at, fact), (loan.site, Fact::StartedOperation)];
            match reason {
                StopReason::BuffersOverlap { .. } => places.truncate(1),
                StopReason::BufferChanged { .. } | StopReason::BufferGone { on_stack: true, .. } => {
                    places.reverse()
                }
                _ => {}
            }
            places.retain(|&(stack, _)| stack != StackId::default());
            let is_warning = matches!(reason, StopReason::BufferAccessed { is_certain: false, .. });
            channel::report(&RankFinding { property: Property::Integrity, is_warning, reason, places });
        }
    }

    /// Checks a loan that has just been put in the ledger against the others.
    pub fn check_overlaps(&mut self, ledger: &Ledger, slot: Slot) {
        let record = &ledger[slot];
        for other in self.loans.conflicts(ledger, slot).take(CONFLICTS_MAX).collect::<Vec<_>>() {
            let (function, pending) = (record.function.into(), &ledger[other]);
            let reason = match slot.shares_request_with(other) || !pending.flags.contains(Flags::WATCHED) {
                true => StopReason::BuffersOverlap { function },
                false => StopReason::BufferInUse { function, pending: pending.function.into() },
            };
            self.report(reason, (record.site, Fact::MadeCall), pending);
            // What one operation delivers changes the other's buffer.
            self.loans.budget.site(record.site).was_written |= other.access() == Access::Write;
            self.loans.budget.site(pending.site).was_written |= slot.access() == Access::Write;
        }
    }

    /// Whether a loan that is about to end has lost its frame or been changed, and that is news.
    pub fn is_damaged(&mut self, record: &Record) -> bool {
        if !record.flags.contains(Flags::WATCHED) {
            return false;
        }
        let site = *self.loans.budget.site(record.site);
        !site.is_abandoned
            && (record.has_lost_its_frame() || !site.was_written && record.current_digest() != record.digest)
    }

    /// Reports a damaged loan, which the program completes at this place.
    pub fn report_damage(&mut self, ledger: &Ledger, slot: Slot, at: StackId) {
        match ledger[slot].has_lost_its_frame() {
            true => self.abandon(ledger, slot, (at, Fact::LeftFrame)),
            false => self.report_change(ledger, slot, at),
        }
    }

    fn report_change(&mut self, ledger: &Ledger, slot: Slot, at: StackId) {
        let record = &ledger[slot];
        let (pending, receives) = (record.function.into(), slot.access() == Access::Write);
        self.report(StopReason::BufferChanged { pending, receives }, (at, Fact::CompletedOperation), record);
        // If it happens again, a trap may tell where.
        if !std::mem::replace(&mut self.loans.budget.site(record.site).was_changed, true) {
            self.loans.budget.refund(record.site);
        }
    }

    fn abandon(&mut self, ledger: &Ledger, slot: Slot, place: (StackId, Fact)) {
        let record = &ledger[slot];
        let on_stack = place.1 == Fact::LeftFrame;
        if !std::mem::replace(&mut self.loans.budget.site(record.site).is_abandoned, true) || !on_stack {
            self.report(StopReason::BufferGone { pending: record.function.into(), on_stack }, place, record);
        }
        self.loans.charge(&[slot], 0);
    }

    /// The watched loans that forbid an access.
    pub fn forbidding(&self, ledger: &Ledger, Touch { bytes, writes }: &Touch) -> Vec<Slot> {
        let near = self.loans.near(bytes.clone(), *writes).map(|(_, slot)| slot);
        let forbids = |&slot: &Slot| ledger[slot].flags.contains(Flags::WATCHED) && ledger[slot].meets(bytes);
        near.filter(forbids).take(CONFLICTS_MAX).collect()
    }

    /// Reports the loans in memory that the program frees at this place.
    pub fn check_free(&mut self, ledger: &Ledger, bytes: Range<usize>, at: impl Fn() -> StackId) {
        for slot in self.forbidding(ledger, &Touch { bytes, writes: true }) {
            self.abandon(ledger, slot, (at(), Fact::FreedBuffer));
        }
    }

    /// Reports an access of the interrupted code, if a loan forbids it.
    pub fn check_access(
        &mut self,
        ledger: &Ledger,
        touch: &Touch,
        context: &ucontext_t,
        intent: impl Fn(&Record) -> Intent,
    ) {
        for slot in self.forbidding(ledger, touch) {
            let (record, writes) = (&ledger[slot], touch.writes);
            if self.loans.budget.site(record.site).is_abandoned {
                continue;
            }
            if record.has_lost_its_frame() {
                self.abandon(ledger, slot, (stacks::of_interrupted(context), Fact::LeftFrame));
                continue;
            }
            let is_certain = match intent(record) {
                Intent::None => continue,
                intent => intent == Intent::Certain,
            };
            let site = self.loans.budget.site(record.site);
            site.was_accessed = true;
            site.was_written |= writes;
            let (pending, receives) = (record.function.into(), slot.access() == Access::Write);
            let reason = StopReason::BufferAccessed { pending, receives, writes, is_certain };
            self.report(reason, (stacks::of_interrupted(context), Fact::AccessedBuffer { writes }), record);
        }
    }

    /// Judges an instruction that the fence has stopped. Says whether it may now be run with the fence closed.
    pub fn on_fault(
        &mut self,
        ledger: &Ledger,
        fence: &Fence,
        context: &ucontext_t,
        instruction: &Instruction,
        address: usize,
    ) -> bool {
        let writes = processor::fault_is_write(context);
        if self.loans.pages.as_mut().is_some_and(|pages| pages.mend_tag(address, writes)) {
            return true;
        }
        self.check_frames(ledger, context);
        for touch in instruction.touches(context, address).iter().flatten() {
            let intent = |record: &Record| match instruction {
                _ if touch.writes => Intent::Certain,
                Instruction::Repeated { .. } => Intent::Certain,
                _ if may_be_between_elements(record, &touch.bytes) => Intent::None,
                _ => instruction::intent_of_read(context, address, record.meets(&(address..address + 1))),
            };
            self.check_access(ledger, touch, context, intent);
        }
        self.loans.charge(&self.loans.guarding(address, writes), 1 + fence.steps());
        false
    }

    /// Reports the loans that are below the interrupted code's frame.
    fn check_frames(&mut self, ledger: &Ledger, context: &ucontext_t) {
        let top = processor::register(context, libc::REG_RSP);
        if self.stack.contains(&top) {
            for slot in self.forbidding(ledger, &Touch { bytes: self.stack.start..top, writes: true }) {
                if !self.loans.budget.site(ledger[slot].site).is_abandoned {
                    self.abandon(ledger, slot, (stacks::of_interrupted(context), Fact::LeftFrame));
                }
            }
        }
    }

    /// The fence stays down until the next MPI call.
    pub fn begin_unguarded(&mut self, ledger: &Ledger) {
        for slot in (0..ledger.slots()).map(Slot) {
            if ledger.get(slot).is_some_and(|record| record.flags.contains(Flags::PARTIAL_DIGEST)) {
                self.unguarded.push((slot, digest_of_own_pages(&ledger[slot])));
            }
        }
    }

    /// The program makes that call.
    pub fn end_unguarded(&mut self, ledger: &Ledger) {
        while let Some((slot, digest)) = self.unguarded.pop() {
            if ledger.get(slot).is_some_and(|record| digest_of_own_pages(record) != digest) {
                self.report_change(ledger, slot, StackId::default());
            }
        }
    }
}

fn digest_of_own_pages(record: &Record) -> u64 {
    ledger::digest(&[pages::within(&record.bounds)])
}

/// Whether a vector that meets a loan may have been loaded for the sake of the gaps in it. Compilers vectorise a loop
/// over every second element by loading all of them.
fn may_be_between_elements(record: &Record, bytes: &Range<usize>) -> bool {
    let run = &record.runs()[record.runs_meeting(bytes).start];
    let is_within = run.start <= bytes.start && bytes.end <= run.end;
    let around = run.start.saturating_sub(VECTOR_BYTES)..run.end + VECTOR_BYTES;
    bytes.len() >= 16 && !is_within && record.runs_meeting(&around).len() > 1
}
