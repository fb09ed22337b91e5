//! What the two ends of a message or of a collective must agree on, beyond what the engine sees.

use crate::tables::{AskId, Tables};
use rendez_model::{Property, Rank, Site, Stop, StopKind};
use rendez_tether::{Ask, Heading, Share, Signature};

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
fn is_same(takes: &Signature, gives: &Signature) -> bool {
    takes == gives || (is_untyped(takes) != is_untyped(gives) && !takes.is_empty() && !gives.is_empty())
}

/// Between two groups, the members beside the root name neither it nor an operation.
fn agree(a: &Heading, b: &Heading) -> bool {
    (&a.name, a.blocking) == (&b.name, b.blocking)
        && a.root.zip(b.root).is_none_or(|(a, b)| a == b)
        && a.op.as_ref().zip(b.op.as_ref()).is_none_or(|(a, b)| a == b)
}

fn mismatch(site: Site, message: String) -> Result<(), Stop> {
    Err(Stop { kind: StopKind::Violation(Property::Mismatch), site, message })
}

/// Judges what a member of a collective gives to itself.
pub(crate) fn check_own([gives, takes]: &[Signature; 2], heading: &Heading, site: Site) -> Result<(), Stop> {
    if is_same(takes, gives) {
        return Ok(());
    }
    mismatch(
        site,
        format!("expects {} in {} where it gives {} itself", types(takes), heading.name, types(gives)),
    )
}

fn title(heading: &Heading) -> String {
    let root = heading.root.map(|root| format!(" with root {root}"));
    let op = heading.op.as_ref().map(|op| format!(" {} {op}", if root.is_some() { "and" } else { "with" }));
    let form = if heading.blocking { "" } else { "a nonblocking " };
    format!("{form}{}{}{}", heading.name, root.unwrap_or_default(), op.unwrap_or_default())
}

pub(crate) fn share_with(shares: &[Share], peer: Rank) -> Option<&Share> {
    shares.binary_search_by_key(&peer, |share| share.peer).ok().map(|index| &shares[index])
}

/// Judges a message that one rank's ask has taken from another's. The site of the error is the receiver's.
pub(crate) fn check(
    (me, mine): (Rank, AskId),
    (peer, theirs): (Rank, AskId),
    tables: &mut Tables,
) -> Result<(), Stop> {
    let (&(ref mine, site), &(ref theirs, their_site)) = (&**tables.ask(mine), &**tables.ask(theirs));
    let complaint = match (mine, theirs) {
        (Ask::Call { takes, .. }, Ask::Call { gives, .. }) if !fits(gives, takes) => {
            format!("receives {} where rank {peer} sends {}", types(takes), types(gives))
        }
        (Ask::Collective { heading: own, .. }, Ask::Collective { heading, .. }) if !agree(own, heading) => {
            format!("calls {} where rank {peer} calls {}", title(own), title(heading))
        }
        (Ask::Collective { shares: own, heading, .. }, Ask::Collective { shares, .. }) => {
            let none = Signature::new();
            let takes = share_with(own, peer).and_then(|share| share.takes.as_ref()).unwrap_or(&none);
            let gives = share_with(shares, me).and_then(|share| share.gives.as_ref()).unwrap_or(&none);
            if is_same(takes, gives) {
                return Ok(());
            }
            format!("expects {} in {} where rank {peer} gives {}", types(takes), heading.name, types(gives))
        }
        _ => return Ok(()),
    };
    mismatch(site, format!("{complaint} ({})", tables.places.describe(their_site)))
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
