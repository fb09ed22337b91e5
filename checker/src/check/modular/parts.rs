//! What a rank's stored state says about each of its peers.
//!
//! A peer's *part* is its messages that wait in the rank's engine and monitor. A receiver has a state for every set of
//! senders that may be waiting, but each sender has few parts. So the proof keeps the parts out of a rank's local state,
//! as variables of its diagram, and puts in only those that a step [consults](rendez_model::Consulted).

use crate::check::states::executor::Executor;
use crate::check::states::interner::hash;
use crate::check::states::vector::Component;
use foldhash::fast::FixedState;
use indexmap::IndexSet;
use rendez_model::{FastMap, Mention, Rank, Reader, Writer};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// The numbers of a rank's components, in the order of [`Component::ALL`].
pub(super) type LocalState = [u32; 3];

/// The components that have a list by sender.
const DIVIDED: [Component; 2] = [Component::Core, Component::Monitor];

/// The stored entries of one sender, for each of [`DIVIDED`].
type Part = [Vec<u8>; 2];

/// For each peer that a core names, a hash of its records about that peer.
type HashesByPeer = SmallVec<[(Rank, u64); 2]>;

/// A local state without its parts, and the number of each part that is not empty.
#[derive(Clone)]
pub(super) struct Divided {
    pub common: LocalState,
    pub parts: SmallVec<[(Rank, u32); 4]>,
}

pub(super) struct Parts {
    /// The empty part has the number 0.
    parts: IndexSet<Part, FixedState>,
    divided: FastMap<(Rank, LocalState), Divided>,
    /// By rank, local state and part: the state with that part.
    joined: FastMap<(Rank, LocalState, u32), LocalState>,
    /// By rank and core.
    remembered: FastMap<(Rank, u32), HashesByPeer>,
}

fn named(stored: &Writer, mention: &Mention) -> Rank {
    Reader::new(&stored.bytes()[mention.at as usize..]).get()
}

fn record<'w>(stored: &'w Writer, mention: &Mention) -> &'w [u8] {
    &stored.bytes()[mention.record.start as usize..mention.record.end as usize]
}

impl Parts {
    pub fn new() -> Parts {
        let (divided, joined, remembered) = Default::default();
        Parts { parts: IndexSet::from_iter([Part::default()]), divided, joined, remembered }
    }

    /// Takes the parts out of a local state, if the tables are for that.
    pub fn divide(&mut self, executor: &mut Executor<'_>, rank: Rank, local: LocalState) -> Divided {
        if !executor.has_parts() {
            return Divided { common: local, parts: SmallVec::new() };
        }
        let divide = || {
            let (mut common, mut parts) = (local, BTreeMap::<Rank, Part>::new());
            for (nth, component) in DIVIDED.into_iter().enumerate() {
                let stored = executor.stored_form(rank, component, local[component as usize]);
                let (list, mut rest) = (stored.list_by_sender(), stored.bytes().to_vec());
                let mut entries = Vec::from_iter(stored.mentions().iter().filter(|it| list.contains(&it.at)));
                entries.dedup_by_key(|mention| mention.record.start);
                for entry in &entries {
                    parts.entry(named(&stored, entry)).or_default()[nth].extend(record(&stored, entry));
                }
                if let Some(last) = entries.last() {
                    rest.drain(list.start as usize..last.record.end as usize);
                    common[component as usize] = executor.intern(rank, component, &rest);
                }
            }
            let number = |(sender, part)| (sender, self.parts.insert_full(part).0 as u32);
            Divided { common, parts: parts.into_iter().map(number).collect() }
        };
        self.divided.entry((rank, local)).or_insert_with(divide).clone()
    }

    /// Puts a part into a local state that has nothing of that sender's.
    pub fn join(
        &mut self,
        executor: &mut Executor<'_>,
        rank: Rank,
        local: LocalState,
        part: u32,
    ) -> LocalState {
        *self.joined.entry((rank, local, part)).or_insert_with(|| {
            let mut joined = local;
            for (component, entries) in DIVIDED.into_iter().zip(&self.parts[part as usize]) {
                if !entries.is_empty() {
                    let stored = executor.stored_form(rank, component, local[component as usize]);
                    let (before, after) = stored.bytes().split_at(stored.list_by_sender().start as usize);
                    joined[component as usize] =
                        executor.intern(rank, component, &[before, entries, after].concat());
                }
            }
            joined
        })
    }

    /// A hash of the records of a core that name a peer, in their order; 0 if there are none.
    pub fn remembered(&mut self, executor: &mut Executor<'_>, rank: Rank, core: u32, peer: Rank) -> u64 {
        let by_peer = self.remembered.entry((rank, core)).or_insert_with(|| {
            let stored = executor.stored_form(rank, Component::Core, core);
            let mut hashes = BTreeMap::<Rank, u64>::new();
            for mention in stored.mentions() {
                let so_far = hashes.entry(named(&stored, mention)).or_default();
                *so_far = so_far.rotate_left(7) ^ hash(record(&stored, mention));
            }
            hashes.into_iter().collect()
        });
        by_peer.iter().find(|(other, _)| *other == peer).map_or(0, |&(_, hash)| hash)
    }
}
