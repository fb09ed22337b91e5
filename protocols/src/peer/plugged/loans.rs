//! The memory that a user's transfer protocol may use, and what a link is still doing with it.
//!
//! On real links a span stands for the program's own memory, so a protocol must not be able to reach it once its
//! send or receive is complete.

use crate::matching::Owner;
use crate::peer::outbox::{Accepted, Operation, Piece};
use crate::peer::transfer::{Completion, Memory};
use crate::{Buffer, Rights, Span};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// The memory of one owner. Only a collective has several sends and receives with one peer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Loan {
    spans: Vec<(Span, Rights)>,
    /// How many of its sends and matched receives the protocol has not completed. A posted receive is neither.
    open: u32,
    /// Those that it has completed, and that wait for the link to be done with their memory.
    completions: Vec<Completion>,
}

impl Loan {
    fn covers(&self, span: Span, needs: Rights) -> bool {
        self.spans.iter().any(|(lent, rights)| *rights >= needs && lent.contains(span))
    }
}

/// An order that is parked, or whose memory the link has kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub operation: Operation,
    pub piece: Piece,
    pub memory: Memory,
    pub is_parked: bool,
}

/// What the engine keeps about one peer's user-written transfer protocol.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loans {
    by_owner: BTreeMap<Owner, Loan>,
    /// The owners that have completions waiting, in the order of the first of each.
    completing: Vec<Owner>,
    /// The copies that the protocol has made and not freed, by buffer.
    copies: BTreeMap<Buffer, u64>,
    /// Oldest first.
    pending: VecDeque<Pending>,
}

impl Loans {
    /// Lends the memory of a send or of a matched receive.
    pub fn open(&mut self, owner: Owner, span: Span, rights: Rights) {
        let loan = self.by_owner.entry(owner).or_default();
        if loan.open == 0 && loan.completions.is_empty() {
            loan.spans.clear();
        }
        loan.spans.push((span, rights));
        loan.open += 1;
    }

    /// Lends the buffer of a receive that has been posted.
    pub fn post(&mut self, owner: Owner, span: Span) {
        self.by_owner.entry(owner).or_default().spans.push((span, Rights::Write));
    }

    /// Takes back the buffer of a posted receive. False if the owner has none here.
    pub fn withdraw(&mut self, owner: Owner) -> bool {
        self.is_posted(owner) && self.by_owner.remove(&owner).is_some()
    }

    pub fn is_posted(&self, owner: Owner) -> bool {
        self.by_owner.get(&owner).is_some_and(|loan| loan.open == 0 && loan.completions.is_empty())
    }

    /// Whether the protocol may use this memory so.
    pub fn allows(&self, span: Span, needs: Rights) -> bool {
        let covers = |loan: &Loan| (loan.open > 0 || loan.completions.is_empty()) && loan.covers(span, needs);
        match span.buffer {
            _ if span.len == 0 => true,
            Buffer::User(request) => self.by_owner.get(&Owner::Request(request)).is_some_and(covers),
            Buffer::Attached(id) => self.by_owner.get(&Owner::Buffered(id)).is_some_and(covers),
            Buffer::Staged { .. } => self
                .copies
                .get(&span.buffer)
                .is_some_and(|&len| Span::start_of(span.buffer, len).contains(span)),
            Buffer::Collective(_) | Buffer::Scratch(_) => {
                let collectives = Owner::Collective(0)..=Owner::Collective(u32::MAX);
                self.by_owner.range(collectives).any(|(_, loan)| covers(loan))
            }
        }
    }

    /// Records a copy. False if its buffer is in use.
    pub fn add_copy(&mut self, copy: Span) -> bool {
        self.copies.insert(copy.buffer, copy.len).is_none()
    }

    /// Forgets a copy. False if there is no such copy, or if an order still uses it.
    pub fn remove_copy(&mut self, buffer: Buffer) -> bool {
        self.pending.iter().all(|order| order.memory.span.buffer != buffer)
            && self.copies.remove(&buffer).is_some()
    }

    pub fn add_order(&mut self, order: Pending) {
        self.pending.push_back(order);
    }

    /// The first parked order that is for this piece.
    pub fn parked(&self, operation: Operation, piece: Piece) -> Option<&Pending> {
        self.pending
            .iter()
            .find(|order| order.is_parked && (order.operation, order.piece) == (operation, piece))
    }

    /// Removes the oldest order of these that is parked, or else that is not.
    pub fn take_order(&mut self, accepted: Accepted, is_parked: bool) -> Option<Pending> {
        let is_meant = |order: &Pending| {
            order.is_parked == is_parked && Accepted::new(order.operation, order.piece) == accepted
        };
        self.pending.remove(self.pending.iter().position(is_meant)?)
    }

    /// Records a completion, for [`Loans::release`]. The error says what is wrong with it.
    pub fn complete(&mut self, completion: Completion) -> Result<(), &'static str> {
        let is_posted = self.is_posted(completion.owner);
        let loan = self.by_owner.get_mut(&completion.owner).filter(|loan| is_posted || loan.open > 0);
        let loan = loan.ok_or("that is already complete, or is not its own")?;
        if is_posted && !completion.status.cancelled {
            return Err("that has not been matched");
        }
        if loan.completions.is_empty() {
            self.completing.push(completion.owner);
        }
        loan.open = loan.open.saturating_sub(1);
        loan.completions.push(completion);
        Ok(())
    }

    /// Whether a completion waits for the link.
    pub fn is_completing(&self) -> bool {
        !self.completing.is_empty()
    }

    /// Passes on the completions whose memory no order uses. `memory_of` says which memory an order uses now.
    pub fn release(&mut self, memory_of: impl Fn(&Pending) -> Span, mut pass_on: impl FnMut(Completion)) {
        let Loans { by_owner, completing, pending, .. } = self;
        completing.retain(|owner| {
            let loan = by_owner.get_mut(owner).expect("a loan outlives its completions");
            let mut used = pending.iter().map(&memory_of);
            let waits = used.any(|span| span.len > 0 && loan.covers(span, Rights::Read));
            if !waits {
                loan.completions.drain(..).for_each(&mut pass_on);
                if loan.open == 0 {
                    by_owner.remove(owner);
                }
            }
            waits
        });
    }

    /// How many sends and matched receives are under way, those that go on from a copy included.
    pub fn unfinished(&self) -> usize {
        let of_owners = self.by_owner.values().map(|loan| loan.open as usize + loan.completions.len());
        of_owners.sum::<usize>() + self.copies.len()
    }
}
