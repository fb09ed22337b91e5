//! What a check, a simulation or a run found, as data, as JSON and as text.

use crate::findings::{self, Finding};
use crate::{Coverage, ReplayKind};
use indexmap::IndexMap;
use rendez_checker::sim::{Schedule, Spent};
use rendez_checker::verify::{Scaled, Searched};
use rendez_model::finding::render::{self, Line, TranscriptLines, lines};
use rendez_model::{Location, Note, Outcome, Properties, Property, Rank, Violation, Workload};
use rendez_protocols::Footprint;
use rendez_traces::time::TimeReport;
use rendez_traces::{Divergence, Origin, SenderService, Totals};
use rendez_transports::Transport;
use serde::{Deserialize, Serialize, Serializer};
use std::fmt;

/// The result of a [`Case`](crate::Case). It displays as the command prints it, and serialises as `--json` does.
#[derive(Clone, Debug, Serialize)]
#[serde(remote = "Self")]
#[non_exhaustive]
pub struct Report {
    /// The scenario's file.
    pub file: String,
    /// Its title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// How it ended.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What was counted.
    #[serde(flatten)]
    pub figures: Figures,
    /// How many ranks there are.
    pub ranks: u32,
    /// The parameters' values.
    pub params: IndexMap<String, i64>,
    /// The profile's name.
    pub profile: String,
    /// What was changed in it.
    pub profile_changes: Vec<String>,
    /// The optional properties that were asked for.
    pub properties: Properties,
    /// The violation that the scenario's `expect` says it has.
    #[serde(skip)]
    pub expected: Option<Property>,
    /// What leads to the violation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Line>,
    /// What then happens for ever.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Line>,
    /// The run packet by packet, if that was [asked for](crate::Case::showing_packets); or its last steps, if the
    /// violation is a fault of the protocols.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript: Option<TranscriptLines>,
    /// The properties that were asked for and never put to the test.
    pub vacuous: Vec<Property>,
    /// The properties that this kind of run cannot judge.
    pub unchecked: Vec<Property>,
    /// How each receiver served each sender, in a simulation or a run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub service: Vec<SenderService>,
    /// Each rank's shared memory and time to start: in a run that finished, and in a timed simulation whose profile has
    /// a `shm_pool`. JSON leaves it out past 4,096 ranks.
    #[serde(skip_serializing_if = "empty_or_too_long")]
    pub shared_memory: Vec<Footprint>,
    /// What the run comes to, if it was set beside a trace or read from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals: Option<Totals>,
    /// For the report of a timed trace, where the time went and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<TimeReport>,
    /// What a compiled program printed in the run that is reported, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<Printed>,
    /// For a trace or a compiled program, what limits the verdict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// What the verdict takes as fixed, though MPI or the system leaves it open.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assumes: Vec<Assumption>,
    /// The violations that a judge handed in. [`Report::findings`] has those that the verdict still stands by.
    #[serde(skip)]
    pub(crate) violations: Vec<Finding>,
    /// For a trace, a violation by its calls that their program is not known to reach. It leaves the verdict `incomplete`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub possibility: Option<Finding>,
    /// For a program that [settles](crate::Case::settling) a trace, whether it can fail as `possibility` says, if
    /// that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<bool>,
    /// What is legal but suspect.
    pub warnings: Vec<Finding>,
    /// The violations and warnings that a suppression hid.
    pub suppressed: Vec<Finding>,
    /// The file and line of each suppression that hid nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_suppressions: Vec<String>,
    /// The trace that was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    #[serde(skip)]
    pub(crate) text: Text,
}

/// The fields, and then [`Report::findings`].
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten, with = "Report")]
            fields: &'a Report,
            findings: Vec<Finding>,
        }
        Json { fields: self, findings: self.findings() }.serialize(to)
    }
}

/// Something that a verdict takes as fixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assumption {
    /// What is taken to be so.
    pub text: String,
    /// The rank that it is about, if it is about one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Rank>,
    /// That call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Location>,
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.at.iter().try_for_each(|at| write!(f, " ({at})"))
    }
}

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Verdict {
    /// An exhaustive search found no violation.
    Holds,
    /// The runs that were made broke nothing. Others still might.
    Passed,
    /// A property is broken.
    Violated {
        /// Which one.
        property: Property,
        /// What went wrong, in one sentence.
        message: String,
        /// The ranks involved, and their parts in it.
        notes: Vec<Line>,
    },
    /// No violation was found, but a budget ran out or something could not be followed.
    Incomplete {
        /// Which budget, or what.
        message: String,
    },
}

/// Some of a rank's standard output and error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Printed {
    /// The rank.
    pub rank: Rank,
    /// The text.
    pub text: String,
}

/// What each command counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "command", rename_all = "lowercase")]
pub enum Figures {
    /// An exhaustive search.
    Check {
        /// The distinct states found.
        states: u64,
        /// The steps taken between them.
        transitions: u64,
        /// Every clean way to finish, sorted, if that was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        outcomes: Option<Vec<Outcome>>,
        /// Whether that list is complete. It is not if the search stopped early, whatever the verdict.
        #[serde(skip_serializing_if = "Option::is_none")]
        outcomes_complete: Option<bool>,
        /// The steps of the protocols that no explored run took.
        unreached: Vec<&'static str>,
        /// For a compiled program, which of its runs were covered.
        #[serde(skip_serializing_if = "Option::is_none")]
        coverage: Option<Coverage>,
    },
    /// The searches of a profile under every program.
    Verify {
        /// The distinct states that they found.
        states: u64,
        /// The steps taken between them.
        transitions: u64,
        /// Each search, with its bounds.
        searches: Vec<Searched>,
        /// The profile's limits that were changed for them.
        scaled: Vec<Scaled>,
        /// The steps of the protocols that no explored run took.
        unreached: Vec<&'static str>,
        /// The text of a scenario that has the violation.
        #[serde(skip_serializing_if = "Option::is_none")]
        scenario: Option<String>,
    },
    /// One simulated run: a sweep's first failure, or else its first run.
    Sim {
        /// The run's seed.
        seed: u64,
        /// How it ordered its steps.
        schedule: Schedule,
        /// How many runs the sweep made.
        runs: u64,
        /// The messages that the programs sent.
        messages: u64,
        /// Calls made plus packets handled.
        events: u64,
        /// When the last rank stopped working.
        virtual_ns: u64,
        /// The sources that each rank's receives matched, if that was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        matches: Option<Outcome>,
        /// Where each rank's time went. JSON leaves it out past 4,096 ranks.
        #[serde(skip_serializing_if = "too_long")]
        spent: Vec<Spent>,
    },
    /// Real processes.
    Run {
        /// What carried the bytes between hosts, or `shm`.
        transport: Transport,
        /// The messages that the programs sent.
        messages: u64,
        /// From the first call of any rank to the last.
        elapsed_ns: u64,
        /// The sources that each rank's receives matched, if that was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        matches: Option<Outcome>,
    },
    /// A test of an installed library.
    Stress(Box<crate::StressFigures>),
    /// A trace's calls, made again.
    Replay {
        /// How they were replayed.
        replay: ReplayKind,
        /// Whether all that the trace has of its run went as recorded.
        exact: bool,
        /// Where the trace's steps stopped fitting the engine, if its calls were replayed in their place.
        #[serde(skip_serializing_if = "Option::is_none")]
        divergence: Option<Divergence>,
        /// The messages that the programs sent.
        messages: u64,
        /// The sources that each rank's receives matched, if that was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        matches: Option<Outcome>,
        /// The trace's own figures, to set beside [`Report::totals`].
        #[serde(skip_serializing_if = "Option::is_none")]
        recorded: Option<Totals>,
    },
    /// A trace, as it was recorded.
    Report {
        /// What made it.
        origin: Origin,
        /// The messages that the programs sent.
        messages: u64,
    },
}

/// The most ranks for which JSON has a list of each one's figures.
pub const LISTED_RANKS_MAX: usize = 4096;

fn too_long<T>(by_rank: &[T]) -> bool {
    by_rank.len() > LISTED_RANKS_MAX
}

fn empty_or_too_long<T>(by_rank: &[T]) -> bool {
    by_rank.is_empty() || too_long(by_rank)
}

/// The parts of a report's text that JSON does not have. They are rendered early, since they need the workload.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text {
    /// Paragraphs before the verdict.
    pub before: Vec<String>,
    /// Paragraphs after the verdict and its notes.
    pub after: Vec<String>,
    /// Labelled lines at the end.
    pub facts: Vec<(&'static str, String)>,
}

/// The texts that are not empty, each followed by a blank line.
fn paragraphs(texts: &[String]) -> String {
    texts.iter().filter(|text| !text.is_empty()).map(|text| format!("{text}\n")).collect()
}

/// A line under a label, like those that end a report.
pub(crate) fn labelled(label: &str, text: &str) -> String {
    format!("  {label:10} {text}\n")
}

/// Several lines under one label.
fn under(label: &'static str, texts: &[impl ToString]) -> impl Iterator<Item = (&'static str, String)> {
    std::iter::once(label).chain(std::iter::repeat("")).zip(texts.iter().map(ToString::to_string))
}

/// "1 rank", "1,024 ranks".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", rendez_model::units::format_count(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// One outcome on a line, naming only the ranks that receive: "rank 0 ← 1 2 1".
pub(crate) fn outcome_line(outcome: &Outcome) -> String {
    let ranks = outcome.iter().enumerate().filter(|(_, sources)| !sources.is_empty());
    let parts: Vec<String> =
        ranks.map(|(rank, sources)| format!("rank {rank} ← {}", listed(sources))).collect();
    format!("  {}\n", if parts.is_empty() { "nothing is received".into() } else { parts.join(";  ") })
}

/// The one outcome of a run.
pub(crate) fn matches_text(outcome: &Outcome) -> String {
    format!("Matches\n{}", outcome_line(outcome))
}

impl Report {
    /// The property that is broken, if one is.
    pub fn violated(&self) -> Option<Property> {
        self.verdict.property()
    }

    /// For tests: panics with the whole report unless the verdict is `holds` or `passed`.
    #[track_caller]
    pub fn assert_ok(&self) {
        assert!(matches!(self.verdict, Verdict::Holds | Verdict::Passed), "\n{self}");
    }

    /// For tests: panics with the whole report unless this property is broken.
    #[track_caller]
    pub fn assert_violates(&self, property: Property) {
        let is_broken = self.findings().iter().any(|finding| finding.property == property);
        assert!(is_broken, "expected a violation of {property}\n{self}");
    }

    /// Where the verdict starts in the report's text, in bytes, for whoever colours it.
    pub fn verdict_offset(&self) -> usize {
        self.text_before_verdict().len()
    }

    fn text_before_verdict(&self) -> String {
        let title = self.title.as_ref().map_or(String::new(), |title| format!(": {title}"));
        format!("{}{title}\n\n{}", self.file, paragraphs(&self.text.before))
    }

    pub(crate) fn set_violation(&mut self, job: &impl Workload, violation: &Violation) {
        let (property, message) = (violation.property, violation.summary());
        self.verdict = Verdict::Violated { property, message, notes: lines(job, &violation.notes) };
    }

    /// Adds the choices that lead to the violation, and what then happens for ever.
    pub(crate) fn set_story(&mut self, job: &impl Workload, story: &[Note], repeats: &[Note]) {
        self.set_story_lines(lines(job, story), lines(job, repeats));
    }

    pub(crate) fn set_story_lines(&mut self, steps: Vec<Line>, repeats: Vec<Line>) {
        (self.steps, self.repeats) = (steps, repeats);
        self.text.after.push(render::story("How it happens", &self.steps));
        self.text.after.push(render::story("Then, again and again", &self.repeats));
    }

    pub(crate) fn set_shared_memory(&mut self, job: &impl Workload, ranks: Vec<Footprint>) {
        self.text.before.push(crate::shared_memory_table(&ranks, |rank| job.role(rank)));
        self.shared_memory = ranks;
    }

    /// Names something that the verdict takes as fixed, unless it has been named.
    pub(crate) fn assume(&mut self, text: String) {
        if !self.assumes.iter().any(|known| known.text == text) {
            self.assumes.push(Assumption { text, rank: None, at: None });
        }
    }

    /// Names something that the verdict takes as fixed about one call of a rank.
    pub(crate) fn assume_at(&mut self, text: String, rank: Rank, at: Option<Location>) {
        self.assumes.push(Assumption { text, rank: Some(rank), at });
    }

    /// Divides the properties that a simulation or a run did not put to the test into `unchecked`, which only a
    /// search can judge, and `vacuous`.
    pub(crate) fn set_untested(&mut self, untested: &[Property]) {
        let asked = self.properties;
        let open = [(Property::Starvation, asked.starvation_free), (Property::Race, asked.deterministic)];
        let open = open.into_iter().filter(|&(property, asked)| asked && self.violated() != Some(property));
        self.unchecked = open.map(|(property, _)| property).collect();
        self.vacuous =
            untested.iter().copied().filter(|property| !self.unchecked.contains(property)).collect();
    }

    /// The labelled lines that end the text: what the verdict is about, and what it leaves open.
    fn facts(&self, findings: &[Finding]) -> Vec<(&'static str, String)> {
        let Properties { max_bypass, starvation_free, deterministic } = self.properties;
        let asked = [
            max_bypass.map(|most| format!("max_bypass={most}")),
            starvation_free.then(|| "starvation_free".into()),
            deterministic.then(|| "deterministic".into()),
        ];
        let params = self.params.iter().map(|(name, value)| format!("{name}={value}"));
        let remark = |properties: &[Property], why: &str| match properties {
            [] => String::new(),
            _ => format!("{}: {why}", listed(properties)),
        };
        let mut facts = vec![
            ("job", listed([counted(self.ranks.into(), "rank")].into_iter().chain(params))),
            ("profile", listed([&self.profile].into_iter().chain(&self.profile_changes))),
            ("asked", listed(asked.into_iter().flatten())),
        ];
        // A verification has a job only in its counterexample.
        if matches!(self.figures, Figures::Verify { scenario: None, .. }) {
            facts.remove(0);
        }
        facts.extend(self.text.facts.iter().cloned());
        facts.push(("vacuous", remark(&self.vacuous, "asked for, but never put to the test")));
        facts.push(("unchecked", remark(&self.unchecked, "only `rendez check` can judge this in full")));
        facts.extend(under("assumes", &self.assumes).chain(under("caveats", &self.caveats)));
        if findings.len() > 1 || !self.warnings.is_empty() || !self.suppressed.is_empty() {
            let [violations, warnings] = [(findings, "violation"), (&self.warnings, "warning")]
                .map(|(list, noun)| counted(list.len() as u64, noun));
            facts.push(("found", format!("{violations}, {warnings}, {} suppressed", self.suppressed.len())));
        }
        if !self.unused_suppressions.is_empty() {
            facts.push(("unused", format!("nothing was hidden by {}", listed(&self.unused_suppressions))));
        }
        facts.extend(self.trace.clone().map(|path| ("trace", path)));
        facts.retain(|(_, text)| !text.is_empty());
        facts
    }
}

impl Verdict {
    /// The word with which its text starts: `holds`, `passed`, `violated` or `incomplete`.
    pub fn word(&self) -> &'static str {
        match self {
            Verdict::Holds => "holds",
            Verdict::Passed => "passed",
            Verdict::Violated { .. } => "violated",
            Verdict::Incomplete { .. } => "incomplete",
        }
    }

    /// The parts of the ranks in the violation, if there is one.
    pub fn notes(&self) -> &[Line] {
        if let Verdict::Violated { notes, .. } = self { notes } else { &[] }
    }

    /// The property that is broken, if one is.
    pub fn property(&self) -> Option<Property> {
        if let Verdict::Violated { property, .. } = self { Some(*property) } else { None }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.word())?;
        match self {
            Verdict::Holds => write!(f, "no interleaving of this job breaks a property"),
            Verdict::Passed => write!(f, "nothing was broken on the schedules tried"),
            Verdict::Violated { property, message, .. } => write!(f, "{property}: {message}"),
            Verdict::Incomplete { message } => f.write_str(message),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text_before_verdict())?;
        let findings = self.findings();
        let own_facts = findings.iter().take(1).flat_map(Finding::facts);
        let own_facts: String = own_facts.map(|(label, text)| labelled(label, &text)).collect();
        let verdict = match (&self.verdict, &self.figures) {
            (Verdict::Holds, Figures::Verify { .. }) => {
                "holds: no program that keeps within one of these rows makes the protocols fail".into()
            }
            (Verdict::Passed, Figures::Stress(_)) => {
                "passed: the library broke no rule in the programs tried".into()
            }
            (verdict, _) => verdict.to_string(),
        };
        writeln!(f, "{verdict}\n{}{own_facts}", render::notes(self.verdict.notes()))?;
        f.write_str(&paragraphs(&self.text.after))?;
        self.transcript.iter().try_for_each(|run| writeln!(f, "{}", render::transcript(run)))?;
        if let (Verdict::Incomplete { .. }, Figures::Check { coverage: Some(coverage), .. }) =
            (&self.verdict, &self.figures)
        {
            writeln!(f, "{coverage}")?;
        }
        f.write_str(&paragraphs(&findings::paragraphs(&findings, &self.warnings, &self.suppressed)))?;
        self.facts(&findings).iter().try_for_each(|(label, text)| f.write_str(&labelled(label, text)))
    }
}
