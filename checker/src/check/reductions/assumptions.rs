//! The interactions seen so far, in the forms in which the reductions look them up.

use crate::check::states::interaction::{Interaction, InteractionKind};
use crate::check::states::rank_set::{RankSet, set_of, singleton};
use crate::check::states::space::StateSpace;
use rendez_model::monitor::PendingReceive;
use rendez_model::{Comm, FastMap, Rank, Tag};

/// The input queues, at one end of a channel, in which something has ever been seen.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InputQueues {
    pub ever: u32,
    /// Those in which something has been seen after the rank had finished.
    pub late: u32,
}

impl InputQueues {
    /// Adds an interaction to a table that is indexed by channel and end. Other kinds of interaction are ignored.
    pub fn learn(
        table: &mut Vec<[InputQueues; 2]>,
        &Interaction { rank, peer, kind }: &Interaction,
        space: &StateSpace<'_>,
    ) {
        let (ever, late) = match kind {
            InteractionKind::InputQueues(input_queues) => (input_queues, 0),
            InteractionKind::LateInputQueues(input_queues) => (input_queues, input_queues),
            _ => return,
        };
        let channel = space.tables.traffic.channel(rank, peer) as usize;
        table.resize(table.len().max(channel + 1), Default::default());
        let input_queues = &mut table[channel][usize::from(rank > peer)];
        (input_queues.ever, input_queues.late) = (input_queues.ever | ever, input_queues.late | late);
    }
}

/// The sends and cancels that the programs have been seen to make. Stubborn sets assume that there are no others.
#[derive(Debug, Default)]
pub(crate) struct KnownCalls {
    /// For each receiver, communicator and tag (`None` for any): the ranks that send it such a message.
    senders: FastMap<(Rank, Comm, Option<Tag>), RankSet>,
    /// The ranks that cancel receives. Their returns race with their matches.
    pub cancel: RankSet,
}

impl KnownCalls {
    pub fn learn(&mut self, &Interaction { rank, peer, kind }: &Interaction) {
        match kind {
            InteractionKind::Message(comm, tag) => {
                *self.senders.entry((rank, comm, tag)).or_default() |= singleton(peer)
            }
            InteractionKind::Cancels => self.cancel |= singleton(rank),
            InteractionKind::InputQueues(_) | InteractionKind::LateInputQueues(_) => {}
        }
    }

    /// Whether an interaction is known already, or concerns a rank too high for stubborn sets.
    #[inline]
    pub fn expects(&self, &Interaction { rank, peer, kind }: &Interaction) -> bool {
        let known = match kind {
            InteractionKind::Message(comm, tag) => self.senders_to(rank, comm, tag),
            InteractionKind::Cancels => self.cancel,
            InteractionKind::InputQueues(_) | InteractionKind::LateInputQueues(_) => RankSet::MAX,
        };
        singleton(peer) & !known == 0
    }

    fn senders_to(&self, rank: Rank, comm: Comm, tag: Option<Tag>) -> RankSet {
        self.senders.get(&(rank, comm, tag)).copied().unwrap_or(0)
    }

    /// The senders that could yet give this receive or probe their first candidate message.
    pub fn senders_yet_to_offer(&self, rank: Rank, receive: &PendingReceive) -> RankSet {
        let possible =
            receive.from.map_or_else(|| self.senders_to(rank, receive.comm, receive.tag), singleton);
        possible & !set_of(receive.offered.iter().copied())
    }
}
