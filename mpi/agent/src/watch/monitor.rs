//! Judges buffers and accesses, and reports what is wrong.

use super::index::BufferIndex;
use super::instruction::{self, Instruction, Intent, Touch};
use super::processor;
use super::protector::Protector;
use super::table::{BufferTable, Flags, Record, Slot};
use crate::{channel, stacks};
use foldhash::fast::FixedState;
use libc::ucontext_t;
use rendez_control::agent::{Access, RankFinding, StackId};
use rendez_model::Property;
use rendez_model::finding::{Fact, StopReason};
use std::mem::Discriminant;
use std::ops::Range;

/// Only so many of one buffer's or access's conflicts are looked at, as all the pending operations may share a buffer.
const CONFLICTS_MAX: usize = 16;

/// The widest vector.
const VECTOR_BYTES: usize = 64;

/// What makes a finding distinct.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    kind: Discriminant<StopReason>,
    buffer: StackId,
    at: StackId,
}

pub(super) struct Monitor {
    pub index: BufferIndex,
    reported: hashbrown::HashSet<Identity, FixedState>,
    /// The addresses that the main stack may grow to.
    stack: Range<usize>,
}

impl Monitor {
    pub fn new(ranks: u32, stack: Range<usize>) -> Monitor {
        Monitor { index: BufferIndex::new(ranks), reported: Default::default(), stack }
    }

    fn report(&mut self, reason: StopReason, (at, fact): (StackId, Fact), buffer: &Record) {
        if self.reported.insert(Identity { kind: std::mem::discriminant(&reason), buffer: buffer.site, at }) {
            let mut places = vec![(at, fact), (buffer.site, Fact::StartedOperation)];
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

    /// Checks a buffer that has just been put in the table against the others.
    pub fn check_overlaps(&mut self, table: &BufferTable, slot: Slot) {
        let record = &table[slot];
        for other in self.index.conflicts(table, slot).take(CONFLICTS_MAX).collect::<Vec<_>>() {
            let (function, pending) = (record.function.into(), &table[other]);
            let reason = match slot.shares_request_with(other) || !pending.flags.contains(Flags::WATCHED) {
                true => StopReason::BuffersOverlap { function },
                false => StopReason::BufferInUse { function, pending: pending.function.into() },
            };
            self.report(reason, (record.site, Fact::MadeCall), pending);
            // What one operation delivers changes the other's buffer.
            self.index.budget.site(record.site).was_written |= other.access() == Access::Write;
            self.index.budget.site(pending.site).was_written |= slot.access() == Access::Write;
        }
    }

    /// Whether a buffer whose operation is about to complete has lost its frame or been changed, and that is news.
    pub fn is_damaged(&mut self, record: &Record) -> bool {
        if !record.flags.contains(Flags::WATCHED) {
            return false;
        }
        let site = *self.index.budget.site(record.site);
        !site.is_abandoned
            && (record.has_lost_its_frame() || !site.was_written && record.current_digest() != record.digest)
    }

    /// Reports a damaged buffer, whose operation the program completes at this place.
    pub fn report_damage(&mut self, table: &BufferTable, slot: Slot, at: StackId) {
        match table[slot].has_lost_its_frame() {
            true => self.abandon(table, slot, (at, Fact::LeftFrame)),
            false => self.report_change(table, slot, at),
        }
    }

    fn report_change(&mut self, table: &BufferTable, slot: Slot, at: StackId) {
        let record = &table[slot];
        let (pending, receives) = (record.function.into(), slot.access() == Access::Write);
        self.report(StopReason::BufferChanged { pending, receives }, (at, Fact::CompletedOperation), record);
        // If it happens again, a trap may tell where.
        if !std::mem::replace(&mut self.index.budget.site(record.site).was_changed, true) {
            self.index.budget.refund(record.site);
        }
    }

    fn abandon(&mut self, table: &BufferTable, slot: Slot, place: (StackId, Fact)) {
        let record = &table[slot];
        let on_stack = place.1 == Fact::LeftFrame;
        if !std::mem::replace(&mut self.index.budget.site(record.site).is_abandoned, true) || !on_stack {
            self.report(StopReason::BufferGone { pending: record.function.into(), on_stack }, place, record);
        }
        self.index.charge(&[slot], 0);
    }

    /// The watched buffers that forbid an access.
    pub fn forbidding(&self, table: &BufferTable, Touch { bytes, writes }: &Touch) -> Vec<Slot> {
        let near = self.index.near(bytes.clone(), *writes).map(|(_, slot)| slot);
        let forbids = |&slot: &Slot| table[slot].flags.contains(Flags::WATCHED) && table[slot].meets(bytes);
        near.filter(forbids).take(CONFLICTS_MAX).collect()
    }

    /// Reports the buffers in memory that the program frees at this place.
    pub fn check_free(&mut self, table: &BufferTable, bytes: Range<usize>, at: impl Fn() -> StackId) {
        for slot in self.forbidding(table, &Touch { bytes, writes: true }) {
            self.abandon(table, slot, (at(), Fact::FreedBuffer));
        }
    }

    /// Reports an access of the interrupted code, if a buffer forbids it.
    pub fn check_access(
        &mut self,
        table: &BufferTable,
        touch: &Touch,
        context: &ucontext_t,
        intent: impl Fn(&Record) -> Intent,
    ) {
        for slot in self.forbidding(table, touch) {
            let (record, writes) = (&table[slot], touch.writes);
            if self.index.budget.site(record.site).is_abandoned {
                continue;
            }
            if record.has_lost_its_frame() {
                self.abandon(table, slot, (stacks::of_interrupted(context), Fact::LeftFrame));
                continue;
            }
            let is_certain = match intent(record) {
                Intent::None => continue,
                intent => intent == Intent::Certain,
            };
            let site = self.index.budget.site(record.site);
            site.was_accessed = true;
            site.was_written |= writes;
            let (pending, receives) = (record.function.into(), slot.access() == Access::Write);
            let reason = StopReason::BufferAccessed { pending, receives, writes, is_certain };
            self.report(reason, (stacks::of_interrupted(context), Fact::AccessedBuffer { writes }), record);
        }
    }

    /// Judges an instruction that has faulted on a closed page. Says whether it may now be run with the pages closed.
    pub fn on_fault(
        &mut self,
        table: &BufferTable,
        protector: &Protector,
        context: &ucontext_t,
        instruction: &Instruction,
        address: usize,
    ) -> bool {
        let writes = processor::fault_is_write(context);
        if self.index.pages.as_mut().is_some_and(|pages| pages.mend_tag(address, writes)) {
            return true;
        }
        self.check_frames(table, context);
        for touch in instruction.touches(context, address).iter().flatten() {
            let intent = |record: &Record| match instruction {
                _ if touch.writes => Intent::Certain,
                Instruction::Repeated { .. } => Intent::Certain,
                _ if may_be_between_elements(record, &touch.bytes) => Intent::None,
                _ => instruction::intent_of_read(context, address, record.meets(&(address..address + 1))),
            };
            self.check_access(table, touch, context, intent);
        }
        self.index.charge(&self.index.guarding(address, writes), 1 + protector.steps());
        false
    }

    /// Reports the buffers that are below the interrupted code's frame.
    fn check_frames(&mut self, table: &BufferTable, context: &ucontext_t) {
        let top = processor::register(context, libc::REG_RSP);
        if self.stack.contains(&top) {
            for slot in self.forbidding(table, &Touch { bytes: self.stack.start..top, writes: true }) {
                if !self.index.budget.site(table[slot].site).is_abandoned {
                    self.abandon(table, slot, (stacks::of_interrupted(context), Fact::LeftFrame));
                }
            }
        }
    }
}

/// Whether a vector that meets a buffer may have been loaded for the sake of the gaps in it. Compilers vectorise a loop
/// over every second element by loading all of them.
fn may_be_between_elements(record: &Record, bytes: &Range<usize>) -> bool {
    let run = &record.runs()[record.runs_meeting(bytes).start];
    let is_within = run.start <= bytes.start && bytes.end <= run.end;
    let around = run.start.saturating_sub(VECTOR_BYTES)..run.end + VECTOR_BYTES;
    bytes.len() >= 16 && !is_within && record.runs_meeting(&around).len() > 1
}
