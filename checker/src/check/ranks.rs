//! Sets of ranks, for the reductions, which are used only on jobs that are small enough for them.

use rendez_model::Rank;

/// One bit for each rank.
pub(super) type Set = u128;

/// Empty for a rank that no set can hold.
#[inline]
pub(super) fn only(rank: Rank) -> Set {
    Set::checked_shl(1, rank.0).unwrap_or(0)
}

pub(super) fn set_of(ranks: impl IntoIterator<Item = Rank>) -> Set {
    ranks.into_iter().fold(0, |set, rank| set | only(rank))
}

/// Lowest first.
#[inline]
pub(super) fn members(mut set: Set) -> impl Iterator<Item = Rank> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| Rank(set.trailing_zeros()))?;
        set &= set - 1;
        Some(lowest)
    })
}
