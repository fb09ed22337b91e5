//! Leaves matching to the provider: each offer is a tagged receive.
//!
//! The engine must also see the messages that no offer takes, since probes, cancelled sends and wildcards that span
//! shared memory are its business. A *catch-all* receive, posted behind the offers, fetches those. Three rules keep
//! MPI's order:
//!
//! - An offer is posted only when the catch-all is not, so the catch-all never takes a message that an offer should.
//! - An offer is posted only when every message that was caught has been polled, so no later message takes a receive
//!   that an earlier one should. Until then the offer is held, and is matched here as packets are polled.
//! - A packet is polled only when the oldest offer that fits it is its own. Any older one has been taken by a message
//!   whose completion is still to come, and the engine must hear of that one first.

use super::super::endpoint::{Filter, OperationId, Received, Unsuccessful};
use super::super::offers::{Entry, OfferId, Stage};
use super::super::peer::Path;
use super::super::unavailable;
use super::super::wire::Stamp;
use super::{FRAME_RECEIVES, GETS_MAX, Purpose, State, broken};
use crate::Region;
use crate::runtime::Block;
use rendez_model::Rank;
use rendez_protocols::link::{Header, LinkError, Offer};

/// After the catch-all has made way for an offer, it stays away for so many polls. A rank whose receives are all
/// posted in time then seldom pays for a cancel.
const POLLS_AWAY: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct CatchAll {
    /// Its receive, if it is posted, and whether the link has asked to cancel that.
    posted: Option<(OperationId, bool)>,
    polls_until_due: u32,
    /// How many messages it has caught that have not been polled.
    unpolled: usize,
}

impl CatchAll {
    pub fn on_poll(&mut self) {
        self.polls_until_due = self.polls_until_due.saturating_sub(1);
    }

    /// Has it posted at the next chance.
    pub fn hurry(&mut self) {
        self.polls_until_due = 0;
    }
}

/// The [`Offer::id`] that a packet takes, if any.
pub(super) struct Match(pub Option<u32>);

impl State {
    pub fn offer(&mut self, offer: Offer, buffer: Region) {
        self.offers.add(offer, buffer, self.layout.filter(&offer).is_some());
        let result = self.post_tagged_receives();
        self.note(result);
        if let Some((_, true)) = self.catch_all.posted {
            self.progress();
        }
    }

    pub fn withdraw(&mut self, engine_id: u32) -> bool {
        let Some(id) = self.offers.find(engine_id) else { return false };
        if let Some(Stage::Posted(receive)) = self.offers.stage(id) {
            self.offers.advance(id, Stage::Cancelling);
            self.endpoint.cancel(receive);
            self.wait_for("cancelling a receive", |state| state.offers.stage(id) != Some(Stage::Cancelling));
        }
        let is_held = self.offers.stage(id) == Some(Stage::Held);
        if is_held {
            self.offers.remove(id);
        }
        is_held
    }

    /// Makes progress for a rank that is not polling. Its unexpected messages are fetched, so that their sends end.
    pub fn progress_while_idle(&mut self) {
        self.catch_all.hurry();
        self.progress();
    }

    /// The oldest held offer, if it may be posted but for the catch-all.
    fn next_to_post(&self) -> Option<(OfferId, Entry)> {
        let room = self.endpoint.domain.receives_max.saturating_sub(FRAME_RECEIVES + GETS_MAX + 1);
        self.offers.next_unposted().filter(|_| self.catch_all.unpolled == 0 && self.offers.posted < room)
    }

    /// Posts the offers that may be posted, and the catch-all if it is due; or cancels that to make way for them.
    pub(super) fn post_tagged_receives(&mut self) -> Result<(), LinkError> {
        if let Some((receive, is_cancelling)) = self.catch_all.posted {
            if !is_cancelling && self.next_to_post().is_some() {
                self.endpoint.cancel(receive);
                self.catch_all.posted = Some((receive, true));
            }
            return Ok(());
        }
        while let Some((id, entry)) = self.next_to_post()
            && let Some(receive) = self.post_offer(id, entry)?
        {
            self.offers.advance(id, Stage::Posted(receive));
        }
        if self.abilities.matches && self.catch_all.polls_until_due == 0 {
            let block = self.pool.take(self.payload_bytes);
            let into = block.region().part(0, self.payload_bytes);
            let filter = Some(Filter { from: None, tag: 0, ignore: self.layout.any_packet() });
            let started =
                self.endpoint.receive(into, filter, Purpose::CatchAll(block)).map_err(unavailable)?;
            self.catch_all.posted = started.ok().map(|receive| (receive, false));
        }
        Ok(())
    }

    /// `None` if the provider has no room.
    fn post_offer(&mut self, id: OfferId, entry: Entry) -> Result<Option<OperationId>, LinkError> {
        let Entry { offer, buffer, .. } = entry;
        let (tag, ignore) =
            self.layout.filter(&offer).expect("only an offer that fits a tag is to be posted");
        let from =
            offer.from.filter(|_| self.layout.is_directed()).map(|from| self.address(from)).transpose()?;
        let block = buffer.is_empty().then(|| self.pool.take(self.payload_bytes));
        let into = block.as_ref().map_or(buffer, Block::region);
        let (filter, purpose) = (Filter { from, tag, ignore }, Purpose::Offer(id, block));
        let started = if into.len() < self.payload_bytes {
            self.endpoint.receive_start(into, filter, purpose)
        } else {
            self.endpoint.receive(into.part(0, self.payload_bytes), Some(filter), purpose)
        };
        Ok(started.map_err(unavailable)?.ok())
    }

    pub(super) fn on_catch_all(
        &mut self,
        block: Block,
        result: Result<Received, Unsuccessful>,
    ) -> Result<(), LinkError> {
        self.catch_all.posted = None;
        match result {
            Ok(received) => {
                self.catch_all.unpolled += 1;
                return self.on_tagged(received, (Some(block), Region::EMPTY), Path::Unexpected);
            }
            Err(Unsuccessful::Cancelled) => self.catch_all.polls_until_due = POLLS_AWAY,
            Err(why) => self.on_failed(None, "a receive", why),
        }
        self.pool.put(block);
        Ok(())
    }

    pub(super) fn on_offer(
        &mut self,
        id: OfferId,
        block: Option<Block>,
        result: Result<Received, Unsuccessful>,
    ) -> Result<(), LinkError> {
        let stage =
            result.as_ref().map_or(Stage::Held, |it| Stage::Taken(Stamp::decode(it.tagging.data).from));
        let before = self.offers.advance(id, stage);
        match result {
            Ok(received) => return self.on_tagged(received, (block, before.buffer), Path::Took(id)),
            Err(Unsuccessful::Cancelled) if before.stage == Stage::Cancelling => {}
            Err(why) => self.on_failed(before.offer.from, "a receive", why),
        }
        if let Some(block) = block {
            self.pool.put(block);
        }
        Ok(())
    }

    /// The match of a peer's next packet, which is then polled; or `None` if another peer's must be polled first.
    pub(super) fn settle_match(
        &mut self,
        from: Rank,
        header: &Header,
        path: Path,
    ) -> Result<Option<Match>, LinkError> {
        let oldest = header.label().and_then(|label| self.offers.oldest_for(from, label));
        let taken = match (oldest, path) {
            (Some((id, _)), Path::Took(taken)) if id == taken => Some(id),
            (Some((id, Stage::Held)), Path::Frame | Path::Unexpected) => Some(id),
            (None, Path::Frame | Path::Unexpected) => None,
            (Some((_, Stage::Posted(_) | Stage::Cancelling)), _) => return Ok(None),
            (Some((_, Stage::Taken(by))), _) if by != from => return Ok(None),
            _ => return Err(broken(from)("the provider matched its messages out of order".into())),
        };
        self.catch_all.unpolled -= usize::from(path == Path::Unexpected);
        Ok(Some(Match(taken.map(|id| self.offers.remove(id).id))))
    }
}
