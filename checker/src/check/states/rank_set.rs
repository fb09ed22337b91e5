//! Sets of ranks as bit masks. The reductions that use them apply only to jobs of up to 128 ranks.

use rendez_model::Rank;

/// One bit for each rank.
pub(crate) type RankSet = u128;

/// The set of one rank. It is empty if the rank is too high for a set to hold.
#[inline]
pub(crate) fn singleton(rank: Rank) -> RankSet {
    RankSet::checked_shl(1, rank.0).unwrap_or(0)
}

pub(crate) fn set_of(ranks: impl IntoIterator<Item = Rank>) -> RankSet {
    ranks.into_iter().fold(0, |set, rank| set | singleton(rank))
}

/// The ranks in a set, lowest first.
#[inline]
pub(crate) fn members(mut set: RankSet) -> impl Iterator<Item = Rank> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| Rank(set.trailing_zeros()))?;
        set &= set - 1;
        Some(lowest)
    })
}
