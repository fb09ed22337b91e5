//! All that one search or simulation found: its distinct violations, its warnings, and what a suppression hid.

use crate::report::{Report, Verdict, counted, labelled};
use crate::suppressions::{self, Entry, Suppressions};
use indexmap::{IndexMap, IndexSet};
use rendez_checker::check::Counterexample;
use rendez_model::finding::render::{self, Line, lines, phrases};
use rendez_model::finding::{Fact, Need};
use rendez_model::{Frame, Note, Property, Rank, Violation, Workload};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// The most findings, and the most warnings, that the text tells; JSON has them all.
const SHOWN_MAX: usize = 20;

/// A violation or a warning, as a judge hands it in.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub violation: Violation,
    pub is_warning: bool,
    /// The choices that lead to it.
    pub story: Vec<Note>,
    /// What then happens for ever.
    pub repeats: Vec<Note>,
    /// Extra words for its `repeat` command.
    pub repeat_flags: Vec<String>,
}

/// A violation or a warning, in words. It stands for all that differ from it only in ranks and numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The property that it is about.
    pub property: Property,
    /// What went wrong, in one sentence.
    pub message: String,
    /// The ranks involved, and their parts in it.
    pub notes: Vec<Line>,
    /// The ranks on which it happens, in ascending order, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_ranks: Vec<Rank>,
    /// What leads to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Line>,
    /// What then happens for ever.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Line>,
    /// For a program, the lines of a `--suppress` file that would hide it. There is seldom more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppression: Option<String>,
    /// The command that finds it again, once [`Report::set_repeats`] has been called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
    #[serde(skip)]
    repeat_flags: Vec<String>,
    /// For a deadlock, the positions of the notes about sends that would have to be buffered.
    #[serde(skip)]
    blocked_sends: Vec<usize>,
}

impl Finding {
    fn new(property: Property, message: String, notes: Vec<Line>) -> Finding {
        let (on_ranks, steps, repeats, suppression, repeat, repeat_flags, blocked_sends) = Default::default();
        Finding {
            property,
            message,
            notes,
            on_ranks,
            steps,
            repeats,
            suppression,
            repeat,
            repeat_flags,
            blocked_sends,
        }
    }

    pub(crate) fn of(job: &impl Workload, violation: &Violation) -> Finding {
        let finding = Finding::new(violation.property, violation.summary(), lines(job, &violation.notes));
        Finding { blocked_sends: blocked_sends(&violation.notes), ..finding }
    }

    pub(crate) fn of_run(job: &impl Workload, run: &Counterexample) -> Finding {
        let (steps, repeats) = (lines(job, &run.story), lines(job, &run.repeats));
        Finding { steps, repeats, ..Finding::of(job, &run.violation) }
    }

    /// Adds the findings of another search of the same job, but for those that differ from a known one only in ranks
    /// and numbers.
    pub fn unite(known: &mut Vec<Finding>, more: Vec<Finding>) {
        let identity =
            |finding: &Finding| (finding.property, without_digits(&finding.message), finding.places());
        let mut all: IndexMap<_, Finding> = IndexMap::new();
        for finding in known.drain(..).chain(more) {
            let ranks = finding.on_ranks.clone();
            let first = all.entry(identity(&finding)).or_insert(finding);
            first.on_ranks =
                Vec::from_iter(first.on_ranks.iter().copied().chain(ranks).collect::<BTreeSet<_>>());
        }
        known.extend(all.into_values());
    }

    /// The file and line of each note.
    fn places(&self) -> BTreeSet<(String, u32)> {
        self.notes.iter().filter_map(|note| note.at.as_ref()).map(|at| (at.file.clone(), at.line)).collect()
    }

    /// The stack of each note that has a place.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = Cow<'_, [Frame]>> {
        self.notes.iter().filter_map(stack_of)
    }

    /// The stacks at which the program must change: those of a deadlock's blocked sends, or else the first.
    pub(crate) fn causes(&self) -> impl Iterator<Item = Cow<'_, [Frame]>> {
        let sends = self.blocked_sends.iter().filter_map(|&at| stack_of(&self.notes[at]));
        sends.chain(self.stacks().take(self.blocked_sends.is_empty().into()))
    }

    /// The verdict of a job in which this is the first violation.
    pub fn verdict(&self) -> Verdict {
        Verdict::Violated {
            property: self.property,
            message: self.message.clone(),
            notes: self.notes.clone(),
        }
    }

    /// The labelled lines that say where else it happens, and how to hide it.
    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
        let ranks = Some(&self.on_ranks).filter(|ranks| !ranks.is_empty()).map(|ranks| {
            format!(
                "{}: {}",
                counted(ranks.len() as u64, "rank"),
                phrases::ranks(ranks).trim_start_matches("ranks ")
            )
        });
        let entries = self.suppression.iter().flat_map(|entries| entries.lines());
        let entries = entries.map(|entry| (suppressions::LABEL, entry.into()));
        ranks.map(|ranks| ("found on", ranks)).into_iter().chain(entries).collect()
    }

    /// Its paragraph, which starts with `word`. The command that repeats it is left out if it is `known_repeat`.
    pub fn text(&self, word: &str, known_repeat: Option<&str>) -> String {
        let repeat = self.repeat.clone().filter(|repeat| Some(repeat.as_str()) != known_repeat);
        let facts = self.facts().into_iter().chain(repeat.map(|command| ("repeat", command)));
        let story = render::story("How it happens", &self.steps)
            + &render::story("Then, again and again", &self.repeats);
        let mut text = format!("{word}: {}: {}\n{}", self.property, self.message, render::notes(&self.notes));
        text.extend(story.lines().map(|line| format!("  {line}\n")));
        text.extend(facts.map(|(label, value)| labelled(label, &value)));
        text
    }
}

/// Where only a note's place is known, that is its one frame.
fn stack_of(note: &Line) -> Option<Cow<'_, [Frame]>> {
    match (&note.stack[..], &note.at) {
        ([], None) => None,
        ([], Some(at)) => {
            let (file, line) = (at.file.clone(), at.line);
            Some(vec![Frame { function: None, file, line, object: String::new() }].into())
        }
        (stack, _) => Some(stack.into()),
    }
}

/// The positions of the notes that show where a send was started whose rank waits for it to be received.
fn blocked_sends(notes: &[Note]) -> Vec<usize> {
    let is_blocked = |&at: &usize| matches!(&notes[at].fact, Fact::Waits { wait, .. } if matches!(wait.needs[..], [Need::Receive { .. }, ..]));
    let start = |at: usize| {
        at + usize::from(notes.get(at + 1).is_some_and(|next| next.fact == Fact::StartedOperation))
    };
    (0..notes.len()).filter(is_blocked).map(start).collect()
}

/// What two findings must share to be told as one.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    is_warning: bool,
    is_hidden: bool,
    property: Property,
    /// The kind, without its ranks and numbers.
    kind: String,
    /// The file and line of each note.
    places: BTreeSet<(String, u32)>,
}

fn without_digits(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "")
}

/// A kind's data with every number taken out, in names too. A list becomes the set of its items, so that its length
/// does not count.
fn without_numbers(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => String::new(),
        Value::String(text) => without_digits(text),
        Value::Array(items) => format!("{:?}", items.iter().map(without_numbers).collect::<BTreeSet<_>>()),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}({})", without_numbers(value))).collect()
        }
    }
}

/// Findings of one [`Identity`], in the order in which they were found.
struct Group<'a> {
    first: &'a Found,
    members: Vec<Finding>,
    ranks: BTreeSet<Rank>,
}

impl Report {
    /// Every distinct violation. The first is the verdict's, and there is none unless that is `violated`.
    pub fn findings(&self) -> Vec<Finding> {
        let Verdict::Violated { property, message, notes } = self.verdict.clone() else { return Vec::new() };
        match self.violations.first() {
            Some(first) if first.verdict() == self.verdict => self.violations.clone(),
            _ => {
                let (steps, repeats) = (self.steps.clone(), self.repeats.clone());
                vec![Finding { steps, repeats, ..Finding::new(property, message, notes) }]
            }
        }
    }

    /// Merges what was found, and sorts it into violations, warnings and what is suppressed. The first violation
    /// that is not suppressed becomes the verdict; if there is none, the verdict stays.
    pub(crate) fn set_findings(&mut self, job: &impl Workload, found: &[Found], suppressions: &Suppressions) {
        let mut groups = IndexMap::<Identity, Group<'_>>::new();
        let mut used = BTreeSet::new();
        for one @ Found { violation, is_warning, .. } in found {
            let finding = Finding::of(job, violation);
            let hiding: Vec<usize> = suppressions.hiding(&finding, *is_warning).collect();
            let identity = Identity {
                is_warning: *is_warning,
                is_hidden: !hiding.is_empty(),
                property: violation.property,
                kind: without_numbers(&serde_json::json!(violation.kind)),
                places: finding.places(),
            };
            used.extend(hiding);
            let start = Group { first: one, members: Vec::new(), ranks: BTreeSet::new() };
            let group = groups.entry(identity).or_insert(start);
            group.ranks.extend(violation.kind.rank());
            group.members.push(finding);
        }
        let unused = suppressions.places().enumerate().filter(|(at, _)| !used.contains(at));
        self.unused_suppressions = unused.map(|(_, place)| place.into()).collect();
        (self.violations, self.warnings, self.suppressed) = Default::default();
        for (identity, Group { first, members, ranks }) in &groups {
            let finding = Finding {
                on_ranks: if ranks.len() > 1 { ranks.iter().copied().collect() } else { Vec::new() },
                steps: lines(job, &first.story),
                repeats: lines(job, &first.repeats),
                suppression: (!identity.is_hidden).then(|| entries_that_hide(identity, &groups)),
                repeat_flags: first.repeat_flags.clone(),
                ..members[0].clone()
            };
            match identity {
                Identity { is_hidden: true, .. } => self.suppressed.push(finding),
                Identity { is_warning: true, .. } => self.warnings.push(finding),
                _ => self.violations.push(finding),
            }
        }
        self.take_verdict_from_first_violation();
    }

    /// Adds findings, by `set`, to a report whose verdict another judge has given. A violation of that judge's comes
    /// last, since it ended the run; if it is suppressed, there is no verdict.
    pub(crate) fn add_findings(&mut self, set: impl FnOnce(&mut Report), suppressions: &Suppressions) {
        let (own, after) = (self.findings().pop(), std::mem::take(&mut self.text.after));
        set(self);
        let Some(mut own) = own else { return };
        let places: Vec<&str> = suppressions.places().collect();
        let used: Vec<&str> = suppressions.hiding(&own, false).map(|at| places[at]).collect();
        self.unused_suppressions.retain(|place| !used.contains(&place.as_str()));
        if !used.is_empty() {
            self.suppressed.push(own);
            if self.violations.is_empty() {
                let message =
                    "a finding that is suppressed ends its run, so the rest of that is not checked".into();
                (self.verdict, self.steps, self.repeats) =
                    (Verdict::Incomplete { message }, Vec::new(), Vec::new());
            }
            return;
        }
        own.suppression = Some(one_to_a_line(&Entry::offered_for(&own, false, std::iter::empty())));
        if self.violations.is_empty() {
            self.text.after = after;
        }
        self.violations.push(own);
    }

    fn take_verdict_from_first_violation(&mut self) {
        if let Some(first) = self.violations.first() {
            self.verdict = first.verdict();
            self.set_story_lines(first.steps.clone(), first.repeats.clone());
        }
    }

    /// Makes every warning a violation, as `--deny-warnings` does.
    pub fn deny_warnings(&mut self) {
        let was_violated = self.violated().is_some();
        self.violations = self.findings();
        self.violations.append(&mut self.warnings);
        if !was_violated {
            self.take_verdict_from_first_violation();
        }
    }

    /// Gives each finding and warning its `repeat`. `command` makes it, from the options that are the finding's own.
    pub fn set_repeats(&mut self, command: impl Fn(&[String]) -> String) {
        self.violations = self.findings();
        for finding in self.violations.iter_mut().chain(&mut self.warnings).chain(&mut self.suppressed) {
            finding.repeat = Some(command(&finding.repeat_flags));
        }
    }
}

/// The entries that together hide a whole group, one to a line.
fn entries_that_hide(identity: &Identity, groups: &IndexMap<Identity, Group<'_>>) -> String {
    let others = || {
        let others = groups.iter().filter(|(other, _)| *other != identity && !other.is_hidden);
        others.map(|(other, group)| (&group.members[0], other.is_warning))
    };
    let mut entries: Vec<Entry> = Vec::new();
    for member in &groups[identity].members {
        if !entries.iter().any(|entry| entry.hides(member, identity.is_warning)) {
            entries.extend(Entry::offered_for(member, identity.is_warning, others()));
        }
    }
    one_to_a_line(&entries)
}

fn one_to_a_line(entries: &[Entry]) -> String {
    Vec::from_iter(entries.iter().map(Entry::to_string).collect::<IndexSet<_>>()).join("\n")
}

/// The paragraphs about all but the first of the `findings`, which is the verdict, and about the rest.
pub(crate) fn paragraphs(findings: &[Finding], warnings: &[Finding], suppressed: &[Finding]) -> Vec<String> {
    let known_repeat = findings.first().and_then(|first| first.repeat.as_deref());
    let mut texts = Vec::new();
    for (list, word, noun) in [
        (findings.get(1..).unwrap_or_default(), "violated", "more violation"),
        (warnings, "warning", "more warning"),
    ] {
        texts.extend(list.iter().take(SHOWN_MAX).map(|finding| finding.text(word, known_repeat)));
        if let Some(more @ 1..) = list.len().checked_sub(SHOWN_MAX) {
            texts.push(format!("… and {}; --json lists them all\n", counted(more as u64, noun)));
        }
    }
    let hidden = |finding: &Finding| {
        let place = finding.notes.iter().find_map(|note| note.at.as_ref());
        let place = place.map_or(String::new(), |at| format!(" ({})", at.file_and_line()));
        format!("suppressed: {}: {}{place}\n", finding.property, finding.message)
    };
    texts.push(suppressed.iter().take(SHOWN_MAX).map(hidden).collect());
    texts
}

#[cfg(test)]
mod tests;
