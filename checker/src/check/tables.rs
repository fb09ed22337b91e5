//! All that the threads of a search share: the interned parts of states, and the steps between them.
//!
//! A global state is a list of numbers, its *fields*: the job-wide part, each rank's parts, and each channel.

use super::Queue;
use super::commons::Commons;
use super::effect::Effect;
use super::locals::{Facts, Local, Part};
use super::subject::Subject;
use super::symmetry::Alike;
use super::table::Table;
use super::traffic::Traffic;
use rendez_model::Rank;
use std::sync::atomic::AtomicUsize;

/// A field's value; a channel that came into use after `fields` was filled is empty.
#[inline]
pub(super) fn field(fields: &[u32], field: u32) -> u32 {
    fields.get(field as usize).copied().unwrap_or(0)
}

#[inline]
pub(super) fn set_field(fields: &mut Vec<u32>, field: u32, value: u32) {
    if field as usize >= fields.len() {
        fields.resize(field as usize + 1, 0);
    }
    fields[field as usize] = value;
}

/// Whether two lists of fields are the same state.
pub(super) fn same_state(a: &[u32], b: &[u32]) -> bool {
    (0..a.len().max(b.len()) as u32).all(|at| field(a, at) == field(b, at))
}

pub(super) struct Tables {
    locals: Vec<Local>,
    /// Each is a rank, a stimulus, and what the step showed its monitor.
    pub logs: Table,
    pub effects: Table<Effect>,
    pub traffic: Traffic,
    pub commons: Commons,
    pub alike: Alike,
    /// How much all these take, with the threads' caches. Each thread adds to it now and then.
    pub bytes: AtomicUsize,
}

impl Tables {
    /// For so many threads. A [`Runner`](super::trial::Runner) must then store the ranks' starts.
    pub fn new(subject: Subject<'_>, threads: usize) -> Tables {
        let shards = if threads == 1 { 1 } else { (8 * threads).next_power_of_two().min(64) };
        let alike = Alike::new(subject);
        Tables {
            locals: subject.ranks().map(|_| Local::new(shards)).collect(),
            logs: Table::sharded(shards),
            effects: Table::default(),
            traffic: Traffic::new(subject, alike.clone()),
            commons: Commons::new(subject.setup.ranks()),
            alike,
            bytes: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub fn local(&self, rank: Rank) -> &Local {
        &self.locals[rank.index()]
    }

    /// What is known of a rank in a global state.
    #[inline]
    pub fn facts(&self, fields: &[u32], rank: Rank) -> &Facts {
        self.local(rank).cores.get(Part::Core.of(fields, rank))
    }

    #[inline]
    pub fn channel_field(&self, channel: u32) -> u32 {
        Part::Core.field(Rank(self.locals.len() as u32)) + channel
    }

    /// How many fields a state has so far.
    #[inline]
    pub fn fields(&self) -> usize {
        self.channel_field(self.traffic.channels.len()) as usize
    }

    /// How much is queued in the part of a state that has this value.
    pub fn queued(&self, field: u32, value: u32) -> u32 {
        match field.checked_sub(self.channel_field(0)) {
            Some(channel) => self.traffic.channels.get(channel).states.get(value).queued,
            None if field == 0 => self.commons.queued(value),
            None => match Part::at(field) {
                (rank, Part::Core) => self.local(rank).cores.get(value).queued,
                _ => 0,
            },
        }
    }

    /// Whether the job might come back to a state. It can only if some rank can.
    pub fn can_repeat(&self) -> bool {
        self.locals.iter().any(Local::can_repeat)
    }

    /// The longest queue in any state so far.
    pub fn longest(&self) -> Option<Queue> {
        let ranks = (0..).zip(&self.locals).map(|(rank, local)| local.longest(Rank(rank)));
        let all = ranks.chain([self.traffic.longest(), self.commons.longest()]).flatten();
        all.reduce(|first, other| if other.len > first.len { other } else { first })
            .filter(|queue| queue.len > 0)
    }
}
