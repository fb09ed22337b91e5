//! `--coverage`: the steps of the protocols that the searches of one case, or of a suite, have reached.

use super::results::fact;
use rendez::protocols::Step;
use std::collections::HashSet;

fn all_steps() -> impl Iterator<Item = &'static str> {
    Step::ALL.iter().map(|step| step.describe())
}

/// The steps that a search of so many `states` reached. One that could not start has reached none.
pub fn reached(states: u64, unreached: &[&str]) -> Vec<String> {
    all_steps().filter(|step| states > 0 && !unreached.contains(step)).map(String::from).collect()
}

/// The lines that end the report of a case, or that follow the results of several.
pub fn lines<'a>(reached: impl IntoIterator<Item = &'a Vec<String>>) -> String {
    let cases: Vec<&Vec<String>> = reached.into_iter().collect();
    let reached: HashSet<&str> = cases.iter().copied().flatten().map(String::as_str).collect();
    let unreached: Vec<&str> = all_steps().filter(|step| !reached.contains(step)).collect();
    let mut text = match cases.len() {
        0 => return String::new(),
        1 => String::new(),
        count => {
            let (reached, all) = (Step::ALL.len() - unreached.len(), Step::ALL.len());
            format!("The {count} cases together reach {reached} of the {all} steps of the protocols\n")
        }
    };
    let steps = if unreached.is_empty() { vec!["nothing"] } else { unreached };
    let labels = std::iter::once("unreached").chain(std::iter::repeat(""));
    text.extend(labels.zip(steps).map(|(label, step)| fact(label, step)));
    text
}
