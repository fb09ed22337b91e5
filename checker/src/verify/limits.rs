//! A link's limits, made small enough for a search to reach them all, and the message sizes on either side of each.

use rendez_model::MESSAGE_BYTES_MAX;
use rendez_protocols::profile::{Distance, LinkProfile, Profile, Rendezvous, Selected};
use serde::Serialize;
use std::collections::BTreeSet;

/// A key of the profile that was searched with another value than its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Scaled {
    /// The link.
    pub link: Distance,
    /// The key.
    pub key: &'static str,
    /// The profile's value.
    pub from: u64,
    /// The value that was searched.
    pub to: u64,
}

pub(super) fn link_mut(profile: &mut Profile, via: Distance) -> &mut LinkProfile {
    match via {
        Distance::Own => &mut profile.own,
        Distance::Local => &mut profile.local,
        Distance::Remote => &mut profile.remote,
    }
}

/// The largest eager payload, or 0 if there is none.
fn eager_max(link: &LinkProfile) -> u64 {
    link.eager_below().saturating_sub(1)
}

/// The largest payload that a sender with all its credits sends eagerly.
fn covered_max(link: &LinkProfile) -> u64 {
    let credit = if link.credits == 0 { u64::MAX } else { link.credits.saturating_sub(link.header_size) };
    eager_max(link).min(credit)
}

/// The longest message that a rendezvous copies in its first packet and so many more.
fn copied_in(link: &LinkProfile, fragments: u32) -> u64 {
    let first = if link.credits == 0 { link.first_fragment.min(eager_max(link)) } else { 0 };
    first.saturating_add(link.fragment_size.saturating_mul(fragments.into()))
}

/// How many gets and puts of a message go side by side: none, one, or one for each half.
fn rdma_streams(link: &LinkProfile) -> u64 {
    match link.rendezvous {
        Rendezvous::Copy => 0,
        Rendezvous::Get | Rendezvous::Put => 1,
        Rendezvous::Both => 2,
    }
}

/// The shortest standard send that is moved by gets or puts, on a link that has them.
fn rdma_from(link: &LinkProfile) -> u64 {
    link.rdma_min.max(link.eager_below()).max(1)
}

/// Lowers the counts and the large sizes of a link, so that a few packets reach each. Every mechanism stays in use.
pub(super) fn scale_down(link: &mut LinkProfile, via: Distance) -> Vec<Scaled> {
    let mut changes = Vec::new();
    macro_rules! set {
        ($key:ident, $to:expr) => {
            let (from, to) = (link.$key, $to);
            link.$key = to;
            if from != to {
                changes.push(Scaled { link: via, key: stringify!($key), from: from.into(), to: to.into() });
            }
        };
    }
    // What a user's transfer protocol makes of its two counts is not known, nor a scheme of flow control of its two keys.
    let [has_own_transfer, has_own_flow] =
        [link.transfer, link.flow_control].map(|it| it != Selected::default());
    if !has_own_transfer {
        set!(pipeline, link.pipeline.min(2));
    }
    if !has_own_flow {
        set!(window, link.window.min(2));
    }
    set!(promote_after, link.promote_after.min(1));
    set!(rails, link.rails.min(3));
    if link.rails > 1 {
        set!(sequence_bits, link.sequence_bits.min(link.rails - 1));
    }
    // The new limits are up to three times the largest eager payload, and must be legal ones.
    let is_eager_limit_small = (1..MESSAGE_BYTES_MAX / 3).contains(&link.eager_below());
    if !has_own_flow && link.credits > link.header_size && is_eager_limit_small {
        // Credit is counted in bytes, and every sum of message sizes is a state. Headers as long as the largest
        // payload leave few sums, and the same sizes are eager.
        let (eager, covered) = (eager_max(link), covered_max(link));
        let header = covered.max(1);
        set!(header_size, header);
        set!(eager_limit, eager + header);
        set!(credits, if covered < eager { covered + header } else { covered + 2 * header });
    }
    // A limit that no message reaches stays as it is.
    if link.fragment_size < MESSAGE_BYTES_MAX {
        let longest_copied = copied_in(link, link.pipeline) + 1;
        set!(in_place_min, link.in_place_min.min(longest_copied.max(link.eager_below())));
        if rdma_streams(link) > 0 {
            // A get or a put whose memory cannot be registered is copied, and must not make too many fragments.
            set!(rdma_min, link.rdma_min.min(longest_copied.max(link.eager_below()) + 1));
            let piece = link.fragment_size.max(rdma_from(link)).div_ceil(rdma_streams(link));
            set!(rdma_size, link.rdma_size.min(piece));
        }
    }
    if rdma_streams(link) > 0 && !has_own_transfer {
        set!(rdma_pipeline, link.rdma_pipeline.min(2));
    }
    set!(registration_cache, link.registration_cache.min(1));
    if link.registration_cache > 0 {
        let one_piece = link.rdma_size.saturating_mul(rdma_streams(link)).max(link.in_place_min);
        set!(registration_cache_bytes, link.registration_cache_bytes.min(one_piece));
    }
    changes
}

/// Each size that is the last before something changes about how a message moves, and one byte more.
pub(super) fn boundary_sizes(link: &LinkProfile) -> BTreeSet<u64> {
    let below = |least: u64| least.saturating_sub(1);
    let mut limits = vec![0, eager_max(link), covered_max(link), below(link.acknowledge_min)];
    limits.extend([0, 1, link.pipeline].map(|fragments| copied_in(link, fragments)));
    limits.push(below(link.in_place_min));
    if rdma_streams(link) > 0 {
        let round = link.rdma_size.saturating_mul(rdma_streams(link));
        limits.extend([below(link.rdma_min), round, round.saturating_mul(link.rdma_pipeline.into())]);
        limits.extend((link.registration_cache > 0).then_some(link.registration_cache_bytes));
    }
    let reached = limits.into_iter().filter(|&limit| limit < MESSAGE_BYTES_MAX);
    reached.flat_map(|limit| [limit, limit + 1]).collect()
}

/// The shortest message with any bytes that is not eager.
pub(super) fn shortest_rendezvous(link: &LinkProfile) -> u64 {
    link.eager_below().clamp(1, MESSAGE_BYTES_MAX)
}

/// The longest message at any limit, which fills every pipeline.
pub(super) fn longest_size(link: &LinkProfile) -> u64 {
    boundary_sizes(link).pop_last().expect("zero is a limit")
}

/// The sizes whose memory is registered: the shortest, and one that its registration does not cover.
pub(super) fn registered_sizes(link: &LinkProfile) -> BTreeSet<u64> {
    let rdma = (rdma_streams(link) > 0).then(|| rdma_from(link));
    let in_place = (link.in_place_min > 0 && link.pins()).then_some(link.in_place_min);
    let too_long = (link.registration_cache_bytes > 0).then_some(link.registration_cache_bytes + 1);
    let shortest = rdma.into_iter().chain(in_place);
    shortest
        .flat_map(|size| [size, too_long.unwrap_or(size + 1)])
        .filter(|&it| it <= MESSAGE_BYTES_MAX)
        .collect()
}
