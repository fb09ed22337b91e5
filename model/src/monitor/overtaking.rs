//! Matches under the overtaking hint, where an envelope no longer says which message was taken.
//!
//! The monitor guesses among the *twins*, the messages with that envelope that the match could mean. It
//! marks them all exempt, so that a wrong guess causes no false alarm, and corrects the guess once the
//! contents are known. These paths scan the queue; a job that sets no hint never takes them.

use super::matching::Query;
use super::queue::Key;
use super::records::{Message, Phase};
use super::{Monitor, Notice, NoticeSink};
use crate::{Envelope, Rank};

impl Monitor {
    #[inline]
    pub(super) fn may_overtake(&self, query: &Query) -> bool {
        query.exempt || self.exempt != 0
    }

    /// The oldest message with this envelope that a receive, `exempt` or not, may take out of turn.
    pub(super) fn overtaking_candidate(&self, exempt: bool, claim: &Envelope) -> Option<u32> {
        self.unmatched.first([Key::of(claim)], |message| is_twin(exempt, claim, message))
    }

    /// Marks the guessed message and its twins exempt, since the match may be any of them. `exempt`
    /// says whether the receive is.
    pub(super) fn exempt_twins(&mut self, exempt: bool, guess: u32, out: &mut impl NoticeSink) {
        let envelope = self.unmatched[guess].envelope;
        let others =
            self.unmatched.iter().filter(|&(slot, other)| slot != guess && is_twin(exempt, &envelope, other));
        let mut twins: Vec<u32> = others.map(|(slot, _)| slot).collect();
        if !twins.is_empty() {
            twins.push(guess);
        }
        for slot in twins {
            let twin = &mut self.unmatched[slot];
            self.exempt += u32::from(!std::mem::replace(&mut twin.exempt, true));
            if let Some(send) = twin.synchronous.take() {
                out.notify(envelope.source, Notice::Receiving(send));
            }
        }
    }

    /// Exchanges an exempt message for the twin that `is_wanted` picks out, if there is one.
    pub(super) fn correct_guess(&mut self, guess: &mut Message, is_wanted: impl Fn(&Message) -> bool) {
        let wanted = |other: &Message| {
            guess.exempt && other.exempt && other.envelope == guess.envelope && is_wanted(other)
        };
        let taken = self.requests.iter_mut().filter_map(|open| match &mut open.phase {
            Phase::Claimed(message) | Phase::Receiving(message) => Some(message),
            _ => None,
        });
        let twin = match self.unmatched.first([Key::of(&guess.envelope)], wanted) {
            Some(slot) => Some(&mut self.unmatched[slot]),
            None => taken.chain(&mut self.revoked).find(|other| wanted(other)),
        };
        if let Some(twin) = twin {
            std::mem::swap(twin, guess);
        }
    }

    /// Accounts for a cancelled send by a twin that was given up in its stead. False if there is none.
    pub(super) fn withdraw_twin(&mut self, source: Rank, ordinal: u32) -> bool {
        let twin = |message: &Message| message.exempt && message.envelope.source == source;
        let Some(place) = self.revoked.iter().position(twin) else { return false };
        let mut guess = self.revoked.remove(place);
        self.correct_guess(&mut guess, |other| other.ordinal == ordinal);
        true
    }
}

fn is_twin(exempt: bool, envelope: &Envelope, message: &Message) -> bool {
    message.envelope == *envelope && (exempt || message.exempt)
}
