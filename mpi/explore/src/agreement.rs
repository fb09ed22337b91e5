//! What the two ends of a message or of a collective must agree on, beyond what the engine sees.

use crate::tables::{QueryId, Tables};
use rendez_control::{CollectiveArguments, PeerData, Query, Signature};
use rendez_model::{Property, Rank, Site, Stop, StopKind};

/// Types that stand for any bytes.
const UNTYPED: [&str; 2] = ["MPI_BYTE", "MPI_PACKED"];

/// The most runs of a signature that are spelled out.
const RUNS_SHOWN_MAX: usize = 4;

/// "3 `MPI_INT`, 1 `MPI_DOUBLE`".
fn types(signature: &Signature) -> String {
    let mut runs: Vec<String> =
        signature.iter().take(RUNS_SHOWN_MAX).map(|(name, count)| format!("{count} {name}")).collect();
    runs.extend((signature.len() > RUNS_SHOWN_MAX).then(|| "...".into()));
    if runs.is_empty() { "nothing".into() } else { runs.join(", ") }
}

fn is_untyped(signature: &Signature) -> bool {
    matches!(&signature[..], [(name, _)] if UNTYPED.contains(&name.as_str()))
}

/// Whether a receive with room for `room` may take a message of `sent`.
fn fits(sent: &Signature, room: &Signature) -> bool {
    let starts = |(last, rest): (&(String, u64), &[_])| {
        room.starts_with(rest)
            && room.get(rest.len()).is_some_and(|(name, count)| *name == last.0 && *count >= last.1)
    };
    is_untyped(sent) || is_untyped(room) || sent.split_last().is_none_or(starts)
}

/// Whether data may be taken as a whole. The library compares the lengths in bytes, which is all that untyped
/// data has.
fn is_same(expected: &Signature, sent: &Signature) -> bool {
    expected == sent || (is_untyped(expected) != is_untyped(sent) && !expected.is_empty() && !sent.is_empty())
}

/// Between two groups, the members beside the root name neither it nor an operation.
fn agree(a: &CollectiveArguments, b: &CollectiveArguments) -> bool {
    (&a.name, a.blocking) == (&b.name, b.blocking)
        && a.root.zip(b.root).is_none_or(|(a, b)| a == b)
        && a.op.as_ref().zip(b.op.as_ref()).is_none_or(|(a, b)| a == b)
}

fn mismatch(site: Site, message: String) -> Result<(), Stop> {
    Err(Stop { kind: StopKind::Violation(Property::Mismatch), site, message })
}

/// Judges what a member of a collective gives to itself.
pub(crate) fn check_own(
    [sent, expected]: &[Signature; 2],
    arguments: &CollectiveArguments,
    site: Site,
) -> Result<(), Stop> {
    if is_same(expected, sent) {
        return Ok(());
    }
    mismatch(
        site,
        format!("expects {} in {} where it gives {} itself", types(expected), arguments.name, types(sent)),
    )
}

fn describe(arguments: &CollectiveArguments) -> String {
    let root = arguments.root.map(|root| format!(" with root {root}"));
    let op = arguments.op.as_ref().map(|op| format!(" {} {op}", if root.is_some() { "and" } else { "with" }));
    let form = if arguments.blocking { "" } else { "a nonblocking " };
    format!("{form}{}{}{}", arguments.name, root.unwrap_or_default(), op.unwrap_or_default())
}

pub(crate) fn data_for(peers: &[PeerData], peer: Rank) -> Option<&PeerData> {
    peers.binary_search_by_key(&peer, |data| data.peer).ok().map(|index| &peers[index])
}

/// Judges a message that one rank's query has taken from another's. The site of the error is the receiver's.
pub(crate) fn check(
    (me, mine): (Rank, QueryId),
    (peer, theirs): (Rank, QueryId),
    tables: &mut Tables,
) -> Result<(), Stop> {
    let (&(ref mine, site), &(ref theirs, their_site)) = (&**tables.query(mine), &**tables.query(theirs));
    let difference = match (mine, theirs) {
        (Query::Call { expected, .. }, Query::Call { sent, .. }) if !fits(sent, expected) => {
            format!("receives {} where rank {peer} sends {}", types(expected), types(sent))
        }
        (Query::Collective { arguments: own, .. }, Query::Collective { arguments, .. })
            if !agree(own, arguments) =>
        {
            format!("calls {} where rank {peer} calls {}", describe(own), describe(arguments))
        }
        (Query::Collective { peers: own, arguments, .. }, Query::Collective { peers, .. }) => {
            let none = Signature::new();
            let expected = data_for(own, peer).and_then(|data| data.expected.as_ref()).unwrap_or(&none);
            let sent = data_for(peers, me).and_then(|data| data.sent.as_ref()).unwrap_or(&none);
            if is_same(expected, sent) {
                return Ok(());
            }
            format!(
                "expects {} in {} where rank {peer} gives {}",
                types(expected),
                arguments.name,
                types(sent)
            )
        }
        _ => return Ok(()),
    };
    mismatch(site, format!("{difference} ({})", tables.call_sites.describe(their_site)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(runs: &[(&str, u64)]) -> Signature {
        runs.iter().map(|&(name, count)| (format!("MPI_{name}"), count)).collect()
    }

    #[test]
    fn a_message_fits_a_receive_whose_types_begin_with_its_own() {
        let room = of(&[("INT", 2), ("DOUBLE", 1), ("INT", 2)]);
        for sent in [&[][..], &[("INT", 1)], &[("INT", 2), ("DOUBLE", 1), ("INT", 1)], &[("PACKED", 9)]] {
            assert!(fits(&of(sent), &room), "{sent:?}");
        }
        for sent in [&[("INT", 3)][..], &[("FLOAT", 1)], &[("INT", 1), ("DOUBLE", 1)]] {
            assert!(!fits(&of(sent), &room), "{sent:?}");
        }
    }
}
