//! The layout of a global state: a vector of numbers, called *fields*.
//!
//! Field 0 is the job-wide state. Three fields follow for each rank, one for each [`Component`], and then one for each
//! channel in the order in which channels came into use. Each value is an index into that field's table of interned
//! states, in which 0 is the initial state. A vector may stop short: the channels that it lacks are empty.

use rendez_model::Rank;

/// One of the fields that a rank has in a global state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Component {
    /// The engine, with the symbolic memory and the link's matcher under it.
    Core,
    Program,
    Monitor,
}

impl Component {
    pub const ALL: [Component; 3] = [Component::Core, Component::Program, Component::Monitor];

    #[inline]
    pub fn field(self, rank: Rank) -> u32 {
        1 + Component::ALL.len() as u32 * rank.0 + self as u32
    }

    /// The reverse of [`Component::field`].
    #[inline]
    pub fn at(field: u32) -> (Rank, Component) {
        let count = Component::ALL.len() as u32;
        (Rank((field - 1) / count), Component::ALL[((field - 1) % count) as usize])
    }

    /// The number of this component of a rank in a global state.
    #[inline]
    pub fn of(self, fields: &[u32], rank: Rank) -> u32 {
        fields[self.field(rank) as usize]
    }
}

/// A field's new value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub field: u32,
    pub value: u32,
}

/// A field's value; a channel that came into use after `fields` was filled is empty.
#[inline]
pub(crate) fn field(fields: &[u32], field: u32) -> u32 {
    fields.get(field as usize).copied().unwrap_or(0)
}

#[inline]
pub(crate) fn set_field(fields: &mut Vec<u32>, field: u32, value: u32) {
    if field as usize >= fields.len() {
        fields.resize(field as usize + 1, 0);
    }
    fields[field as usize] = value;
}

/// Whether two lists of fields are the same state.
pub(crate) fn same_state(a: &[u32], b: &[u32]) -> bool {
    (0..a.len().max(b.len()) as u32).all(|at| field(a, at) == field(b, at))
}
