//! The engine's offers, in their order, and how far each has got at the provider.

use super::endpoint::OperationId;
use crate::Region;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::Offer;
use std::collections::{BTreeMap, BTreeSet};

/// Orders offers by age. Unlike [`Offer::id`], it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OfferId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The provider does not have it.
    Held,
    /// It is a tagged receive.
    Posted(OperationId),
    /// It is a tagged receive that the link has asked to cancel.
    Cancelling,
    /// A packet from this peer has taken it, and has not been polled.
    Taken(Rank),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub offer: Offer,
    /// Where the payload may land. It is empty if the receive has no buffer yet.
    pub buffer: Region,
    pub stage: Stage,
}

#[derive(Debug, Default)]
pub(super) struct Offers {
    entries: BTreeMap<OfferId, Entry>,
    by_engine_id: FastMap<u32, OfferId>,
    /// The held offers that are to be posted. Any other held offer fits no tagged message.
    unposted: BTreeSet<OfferId>,
    /// How many the provider has.
    pub posted: usize,
    added: u64,
}

const LISTED: &str = "an offer is listed until it is withdrawn or its packet is polled";

impl Offers {
    pub fn add(&mut self, offer: Offer, buffer: Region, is_to_be_posted: bool) {
        let id = OfferId(self.added);
        self.added += 1;
        self.entries.insert(id, Entry { offer, buffer, stage: Stage::Held });
        self.by_engine_id.insert(offer.id, id);
        if is_to_be_posted {
            self.unposted.insert(id);
        }
    }

    pub fn find(&self, engine_id: u32) -> Option<OfferId> {
        self.by_engine_id.get(&engine_id).copied()
    }

    pub fn stage(&self, id: OfferId) -> Option<Stage> {
        self.entries.get(&id).map(|entry| entry.stage)
    }

    /// The oldest offer that is still to be posted.
    pub fn next_unposted(&self) -> Option<(OfferId, Entry)> {
        self.unposted.first().map(|id| (*id, self.entries[id]))
    }

    /// Records how far an offer has got, and returns its entry as it was.
    pub fn advance(&mut self, id: OfferId, stage: Stage) -> Entry {
        let entry = self.entries.get_mut(&id).expect(LISTED);
        let before = std::mem::replace(entry, Entry { stage, ..*entry });
        let is_at_provider = |stage| usize::from(matches!(stage, Stage::Posted(_) | Stage::Cancelling));
        self.posted = self.posted + is_at_provider(stage) - is_at_provider(before.stage);
        self.unposted.remove(&id);
        before
    }

    /// Removes an offer that the provider does not have.
    pub fn remove(&mut self, id: OfferId) -> Offer {
        let Entry { offer, .. } = self.entries.remove(&id).expect(LISTED);
        self.by_engine_id.remove(&offer.id);
        self.unposted.remove(&id);
        offer
    }

    /// The oldest offer that fits a packet, whatever its stage.
    pub fn oldest_for(&self, from: Rank, label: u64) -> Option<(OfferId, Stage)> {
        let fits =
            |it: &Offer| (it.label ^ label) & !it.ignore == 0 && it.from.is_none_or(|peer| peer == from);
        self.entries.iter().find(|(_, entry)| fits(&entry.offer)).map(|(id, entry)| (*id, entry.stage))
    }
}
