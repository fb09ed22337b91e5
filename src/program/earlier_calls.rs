//! Where the ranks of a deadlock came from.
//!
//! A rank that skips a call is seen to wait in a later one, which is innocent. That shows in the line of the call before.

use indexmap::IndexMap;
use rendez_model::finding::render::phrases;
use rendez_model::{Event, Rank, Site};
use std::collections::{BTreeMap, HashMap};

/// The most groups of ranks that are listed.
const GROUPS_MAX: usize = 6;

/// The lines of a rank's last call, and of the last one before it on another line.
#[derive(Default)]
struct LastLines {
    last: Option<String>,
    earlier: Option<String>,
}

/// A paragraph on the deadlocked ranks that wait on one line, and came there from different ones. `None` if none do.
pub(super) fn text(
    events: &[(Rank, Event<'_>)],
    deadlocked: &[Rank],
    line_of: impl Fn(Site) -> String,
) -> Option<String> {
    let mut ranks: BTreeMap<Rank, LastLines> =
        deadlocked.iter().map(|&rank| (rank, LastLines::default())).collect();
    let mut lines = HashMap::new();
    for (rank, event) in events {
        let (Some(known), &Event::Called(_, site)) = (ranks.get_mut(rank), event) else { continue };
        let line = lines.entry(site).or_insert_with(|| line_of(site));
        if known.last.as_ref() != Some(line) {
            known.earlier = known.last.replace(line.clone());
        }
    }
    let mut groups = IndexMap::<_, IndexMap<_, Vec<Rank>>>::new();
    for (rank, LastLines { last, earlier }) in ranks {
        groups.entry(last).or_default().entry(earlier).or_default().push(rank);
    }
    let mut told = Vec::new();
    for (last, origins) in groups.into_iter().filter(|(_, origins)| origins.len() > 1) {
        for (earlier, ranks) in origins {
            let origin =
                earlier.map_or("with no earlier call".into(), |line| format!("from a call at {line}"));
            told.push(format!("  {} came to {} {origin}\n", phrases::ranks(&ranks), last.as_ref()?));
        }
    }
    (1..=GROUPS_MAX).contains(&told.len()).then(|| format!("Where they came from\n{}", told.concat()))
}
