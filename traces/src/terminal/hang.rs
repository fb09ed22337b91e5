//! Where the ranks of a job that did not finish were, grouped by call site.

use crate::{CutOffRanks, Hang};
use rendez_model::finding::render::phrases;
use rendez_model::{Rank, Workload};

const GROUPS_MAX: usize = 8;
/// A long cycle keeps this many ranks at each end.
const CYCLE_END_RANKS: usize = 4;

/// The cycle of waits, and then the ranks that were cut off. The stuck ones are in the hang's violation.
pub fn hang(job: &impl Workload, hang: &Hang) -> String {
    let mut text = String::new();
    // A cycle of two is plain from the violation.
    if let [first, _, _, ..] = hang.cycle[..] {
        let mut names: Vec<String> = hang.cycle.iter().chain([&first]).map(Rank::to_string).collect();
        if names.len() > 2 * CYCLE_END_RANKS + 1 {
            names.splice(CYCLE_END_RANKS..names.len() - CYCLE_END_RANKS, ["…".into()]);
        }
        text += &format!(
            "Each of these {} ranks waits for the next\n  {}\n",
            hang.cycle.len(),
            names.join(" → ")
        );
    }
    let cut_off = &hang.cut_off;
    if cut_off.is_empty() {
        return text;
    }
    text += if text.is_empty() { "" } else { "\n" };
    text += "Cut off, and might have gone on\n";
    for CutOffRanks { ranks, first } in cut_off.iter().take(GROUPS_MAX) {
        let who = if ranks.len() > 1 { format!("{}: ", phrases::ranks(ranks)) } else { String::new() };
        text += &format!("  {who}{first}\n");
        text.extend(first.site.map(|site| format!("      {}\n", job.locate(site))));
    }
    if let Some(more @ 1..) = cut_off.len().checked_sub(GROUPS_MAX) {
        text += &format!("  … and the ranks at {more} more places\n");
    }
    text
}
