//! What the standard leaves to a library, other than the schedule. A real run settles each freedom in the usual way.
//! Under the checker's `portable` profile, a call whose result shows a freedom asks which [`Variant`] this run has, and
//! the job is then searched in each of them.

pub(crate) mod reduction;
pub(crate) mod start_order;

use crate::agent;
use crate::buffer::{Space, Typed};
use crate::library::LIBRARY;
use rendez_control::{Freedom, Observed, Variant};
use rendez_model::finding::StopReason;
use rendez_model::{Property, Rank, Tag};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The largest tag that every library must take.
pub(crate) const PORTABLE_TAG_MAX: u32 = 32_767;

/// The bound on tags in a real run, which its profile sets as the library starts.
pub(crate) static REAL_TAG_MAX: AtomicU32 = AtomicU32::new(Tag::MAX.0);

/// Whether the checker explores MPI's freedoms.
#[inline]
pub(crate) fn are_explored() -> bool {
    agent::get().is_some_and(|agent| agent.launch().portable)
}

/// How this run settles a freedom that the program is about to observe.
fn observe(freedom: Freedom) -> Variant {
    if are_explored() { agent::variant(freedom) } else { Variant::Usual }
}

/// A rank that joins no communicator needs nothing of the others, and so could leave a split early. It never does here,
/// which the verdict names.
pub(crate) fn note_undefined_colour() {
    if let Some(agent) = agent::get().filter(|_| are_explored()) {
        agent.note(Observed::UNDEFINED_COLOUR);
    }
}

/// The value of `MPI_TAG_UB`.
pub(crate) fn tag_bound() -> u32 {
    match observe(Freedom::TagBound) {
        Variant::Usual => agent::get()
            .and_then(|agent| agent.launch().tag_max)
            .unwrap_or_else(|| REAL_TAG_MAX.load(Relaxed)),
        Variant::First => PORTABLE_TAG_MAX,
        Variant::Second => (1 << 19) - 1,
    }
}

/// Judges a tag above [`PORTABLE_TAG_MAX`]. It is compared with the run's bound, and not refused outright, since the
/// program may have learnt the bound at another rank.
#[cold]
pub(crate) fn check_large_tag(tag: u32) {
    if tag > tag_bound() {
        let message = format!("the tag {tag} is above MPI_TAG_UB, which may be as low as {PORTABLE_TAG_MAX}");
        agent::violation(Property::Usage, StopReason::MpiError { function: LIBRARY.call().into(), message });
    }
}

/// A number that ranks have in common if the checker puts them on one host. `None` in a real run.
pub(crate) fn host(rank: Rank) -> Option<u32> {
    let ranks_per_host = agent::get()?.launch().ranks_per_host;
    Some(observe(Freedom::Hosts).host_of(rank.0, ranks_per_host))
}

/// The ranks that a topology gives to the members of a communicator.
#[derive(Clone, Copy)]
pub(crate) struct Reordering {
    variant: Variant,
    ranks: u32,
}

impl Reordering {
    pub fn new(ranks: u32, is_allowed: bool) -> Reordering {
        let variant = if is_allowed && ranks > 1 { observe(Freedom::Reordering) } else { Variant::Usual };
        Reordering { variant, ranks }
    }

    pub fn keeps_ranks(self) -> bool {
        self.variant == Variant::Usual
    }

    pub fn new_rank(self, old: u32) -> u32 {
        match self.variant {
            Variant::Usual => old,
            Variant::First => self.ranks - 1 - old,
            Variant::Second => (old + 1) % self.ranks,
        }
    }

    pub fn old_rank(self, new: u32) -> u32 {
        match self.variant {
            Variant::Usual | Variant::First => self.new_rank(new),
            Variant::Second => (new + self.ranks - 1) % self.ranks,
        }
    }
}

/// Whether `MPI_Dist_graph_create` lists each node's edges backwards. Both ends of repeated edges then still agree.
pub(crate) fn reverses_edges() -> bool {
    observe(Freedom::Reordering) == Variant::First
}

/// Leaves in a result that MPI does not define what this run's library would.
pub(crate) fn fill_undefined(result: &Typed) {
    let byte = match observe(Freedom::UndefinedResults) {
        Variant::Usual => return,
        // It makes a large positive number of every type.
        Variant::First => 0x5A,
        Variant::Second => 0,
    };
    if let Ok(space) = Space::new(result.len()) {
        space.region().fill_from(&vec![byte; result.len() as usize]);
        result.unpack(space.region());
    }
}
