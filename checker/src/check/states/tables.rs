//! All that the threads of a search share: the interned components of states, and the memoised steps between them.

use super::effect::Effect;
use super::interner::Interner;
use super::rank_table::{CoreInfo, RankTable};
use super::shared_state::SharedStates;
use super::symmetry_classes::SymmetryClasses;
use super::system::System;
use super::traffic::TrafficTable;
use super::vector::Component;
use crate::budget::Budget;
use crate::check::report::Queue;
use rendez_model::Rank;

/// The interned components of all states. They outlive a pass, so a later pass reuses every step already run.
pub(crate) struct Tables {
    rank_tables: Vec<RankTable>,
    /// The logs of steps. Each has the rank, the stimulus's number, the events, and a
    /// [`StepRecord`](super::effect::StepRecord).
    pub logs: Interner,
    pub effects: Interner<Effect>,
    pub traffic: TrafficTable,
    pub shared: SharedStates,
    pub symmetry: SymmetryClasses,
    /// Whether a modular proof stores senders apart, for which each step's [`Effect::consulted`] is worked out.
    pub has_parts: bool,
}

impl Tables {
    /// Empty tables for so many threads. An [`Executor`](super::executor::Executor) must then store the ranks'
    /// initial states.
    pub fn new(system: System<'_>, threads: usize) -> Tables {
        let shards = if threads == 1 { 1 } else { (8 * threads).next_power_of_two().min(64) };
        let symmetry = SymmetryClasses::new(system);
        Tables {
            rank_tables: system.ranks().map(|_| RankTable::new(shards)).collect(),
            logs: Interner::sharded(shards),
            effects: Interner::default(),
            traffic: TrafficTable::new(system, symmetry.clone()),
            shared: SharedStates::new(),
            symmetry,
            has_parts: false,
        }
    }

    #[inline]
    pub fn rank_table(&self, rank: Rank) -> &RankTable {
        &self.rank_tables[rank.index()]
    }

    /// What is known of a rank's core in a global state.
    #[inline]
    pub fn core_info(&self, fields: &[u32], rank: Rank) -> &CoreInfo {
        self.rank_table(rank).cores.get(Component::Core.of(fields, rank))
    }

    #[inline]
    pub fn channel_field(&self, channel: u32) -> u32 {
        Component::Core.field(Rank(self.rank_tables.len() as u32)) + channel
    }

    /// How many fields a state has, with the channels that are in use so far.
    #[inline]
    pub fn fields(&self) -> usize {
        self.channel_field(self.traffic.channels.len()) as usize
    }

    /// How many entries are queued in the component that `value` stands for in this field.
    pub fn queued(&self, field: u32, value: u32) -> u32 {
        match field.checked_sub(self.channel_field(0)) {
            Some(channel) => self.traffic.channels.get(channel).states.get(value).queued,
            None if field == 0 => self.shared.queued(value),
            None => match Component::at(field) {
                (rank, Component::Core) => self.rank_table(rank).cores.get(value).queued,
                _ => 0,
            },
        }
    }

    /// Whether the job might come back to a state. It can only if some rank can.
    pub fn can_repeat(&self, budget: &Budget) -> bool {
        self.rank_tables.iter().any(|table| table.can_repeat(budget))
    }

    /// The longest queue in any state so far.
    pub fn longest(&self) -> Option<Queue> {
        let ranks = (0..).zip(&self.rank_tables).map(|(rank, rank_table)| rank_table.longest(Rank(rank)));
        let all = ranks.chain([self.traffic.longest(), self.shared.longest()]).flatten();
        all.reduce(|first, other| if other.len > first.len { other } else { first })
            .filter(|queue| queue.len > 0)
    }
}
