//! A profile under every program: `rendez verify`.

use crate::case::Loaded;
use crate::lossy::LinkProver;
use crate::report::{Figures, Report, Verdict, counted, listed};
use crate::{Case, InputError};
use indexmap::IndexSet;
use rendez_checker::budget::Budget;
use rendez_checker::verify::{
    self, OUTSTANDING_MAX, Options, RANKS_MAX, Reproducer, SEARCH_NAMES, Scaled, Searched, Verification,
};
use rendez_model::units::format_count;
use rendez_model::{MESSAGE_BYTES_MAX, Workload};
use rendez_protocols::Step;
use rendez_protocols::profile::{Distance, LinkProfile};
use rendez_traces::Origin;

/// How the scenario of a counterexample starts.
pub const SCENARIO_MARK: &str = "# Written by `rendez verify`";

/// What reports call that scenario.
const SCENARIO_NAME: &str = "counterexample.toml";

impl Case {
    /// Takes a built-in profile or a file, with no job, to [verify](Case::verify).
    pub fn of_profile(name: &str) -> Result<Case, InputError> {
        Ok(Case::from_text(name, "[[process]]\nranks = '0..2'\nprogram = ''")?.profile(name))
    }

    /// Checks the protocols of the case's profile against every program. The case's own programs play no part.
    ///
    /// ```no_run
    /// rendez::Case::of_profile("native")?.set("window", 4).verify()?.assert_ok();
    /// # Ok::<(), rendez::InputError>(())
    /// ```
    pub fn verify(&self) -> Result<Report, InputError> {
        self.verify_with(&Options::default())
    }

    /// As [`Case::verify`], with other bounds or with budgets.
    pub fn verify_with(&self, options: &Options) -> Result<Report, InputError> {
        check_ranges(options)?;
        let options = &Options { search: options.search.with_budget_started(), ..options.clone() };
        let (mut case, prover) = (self.clone(), LinkProver::for_verify(&options.search));
        case.link_prover = Some(prover.clone());
        let case = case.load("portable")?;
        if case.job.properties() != Default::default() {
            let message = "`verify` does not judge `max_bypass`, `starvation_free` or `deterministic`";
            return Err(
                InputError::new(message).with_help("they are properties of a program: `check` a scenario")
            );
        }
        let found = match prover.first_unproved() {
            None => verify::verify(&case.profile, &case.setup_factory(), options),
            Some(via) => unproved(via, case.profile.link(via), options)?,
        };
        case.policy_result()?;
        if found.searches.is_empty() && matches!(found.verdict, verify::Verdict::Holds) {
            return Err(InputError::new(format!(
                "this profile and these options leave no search called {}",
                listed(&options.only)
            )));
        }
        let states = found.searches.iter().map(|search| search.states).sum();
        let transitions = found.searches.iter().map(|search| search.transitions).sum();
        let scenario =
            if let verify::Verdict::Violated(run) = &found.verdict { Some(scenario_of(run)) } else { None };
        let figures = Figures::Verify {
            states,
            transitions,
            searches: found.searches.clone(),
            scaled: found.scaled.clone(),
            unreached: found.unreached.iter().map(|step| step.describe()).collect(),
            scenario: scenario.clone(),
        };
        let mut report = case.report(Verdict::Holds, figures);
        (report.file, report.title, report.expected) = (case.profile.name.clone(), None, None);
        report.ranks = found.searches.last().map_or(0, |search| search.ranks);
        match found.verdict {
            verify::Verdict::Violated(run) => {
                self.add_counterexample(&run, &scenario.unwrap_or_default(), &mut report)?;
                report
                    .text
                    .facts
                    .extend(found.searches.last().map(|search| ("found by", search_name(search))));
            }
            verify::Verdict::Incomplete(limit) if found.searches.is_empty() => {
                let message = format!("{limit}, before the reliability layer was proved");
                report.verdict = Verdict::Incomplete { message };
            }
            verify::Verdict::Incomplete(limit) => {
                let unfinished = found.searches.iter().filter(|search| !search.holds).count();
                let searches = found.searches.len();
                let message = format!("{limit}, with {unfinished} of {searches} searches unfinished");
                report.verdict = Verdict::Incomplete { message };
                report.text.before.push(table(&found.searches));
                report.text.facts.push(("smaller", SMALLER.into()));
            }
            verify::Verdict::Holds => {
                report.text.before.push(table(&found.searches));
                report.text.facts.extend(["proves", ""].into_iter().zip(PROVES.map(String::from)));
                assumptions(&case, options, &found.searches, &found.scaled)
                    .for_each(|text| report.assume(text));
            }
        }
        let searched = format!("{}, {}", counted(states, "state"), counted(transitions, "transition"));
        report.text.facts.push(("searched", format!("{searched}; reductions: none")));
        report.text.facts.extend(["scaled", "", ""].into_iter().zip(scaled_lines(&found.scaled)));
        Ok(report)
    }

    /// Repeats a violation with its scenario, under this case's policy, and reports it as `check` would.
    fn add_counterexample(
        &self,
        run: &Reproducer,
        scenario: &str,
        report: &mut Report,
    ) -> Result<(), InputError> {
        let mut case = Case::from_text(SCENARIO_NAME, scenario)?;
        (case.policy, case.trace_to) = (self.policy.clone(), self.trace_to.clone());
        case.shows_packets = self.shows_packets;
        let case = case.load("portable")?;
        let counterexample =
            run.confirm(&case.job, &case.setup()).map_err(|stop| InputError::new(stop.reason.to_string()))?;
        report.ranks = case.job.ranks();
        report.set_violation(&case.job, &counterexample.violation);
        report.set_story(&case.job, &counterexample.story, &counterexample.repeats);
        let programs = (1..).zip(scenario.lines()).skip(1).take_while(|(_, line)| *line != "[profile]");
        let lines: String = programs
            .filter(|(_, line)| !line.is_empty())
            .map(|(number, line)| format!("{number:5}  {line}\n"))
            .collect();
        report.text.after.push(format!("{SCENARIO_NAME}, but for its profile\n{lines}"));
        case.follow_counterexample(Origin::Check, counterexample, None, report)
    }
}

/// What comes of a lossy link whose layer has not been proved: an error, unless a budget ran out first.
fn unproved(via: Distance, link: &LinkProfile, options: &Options) -> Result<Verification, InputError> {
    let Some(exhausted) = options.search.budget.as_ref().and_then(Budget::exhausted) else {
        let message =
            format!("`{}` could not be proved to make the {via} link reliable", link.reliability.name());
        return Err(InputError::new(message)
            .with_help("`check` a scenario under this profile, to see what the layer does wrong"));
    };
    let verdict = verify::Verdict::Incomplete(exhausted.into());
    Ok(Verification { verdict, searches: Vec::new(), scaled: Vec::new(), unreached: Step::ALL.into() })
}

fn check_ranges(options: &Options) -> Result<(), InputError> {
    let problem = if !(1..=OUTSTANDING_MAX).contains(&options.outstanding) {
        format!("from 1 to {OUTSTANDING_MAX} messages may be outstanding, not {}", options.outstanding)
    } else if let Some(ranks) = options.ranks.filter(|ranks| !(2..=RANKS_MAX).contains(ranks)) {
        format!("a search of all pairs takes from 2 to {RANKS_MAX} ranks, not {ranks}")
    } else if let Some(name) = options.only.iter().find(|name| !SEARCH_NAMES.contains(&name.as_str())) {
        return Err(InputError::new(format!("there is no search `{name}`")).suggest(name, SEARCH_NAMES));
    } else if let Some(&size) = options.sizes.iter().find(|&&size| size > MESSAGE_BYTES_MAX) {
        format!("a message has at most {} bytes, not {}", format_count(MESSAGE_BYTES_MAX), format_count(size))
    } else {
        return Ok(());
    };
    Err(InputError::new(problem))
}

/// The whole text of the scenario, with every key of its profile.
fn scenario_of(run: &Reproducer) -> String {
    let profile = run.profile.to_toml().replace("\n\n[", "\n\n[profile.");
    format!("{SCENARIO_MARK}\n\n{}\n[profile]\n{profile}", run.processes)
}

const SMALLER: &str = "--outstanding 1 makes every search far smaller, and --only picks some of them";

const PROVES: [&str; 2] = [
    "order, contents, completions and use of memory are as MPI says, after any number of messages",
    "whatever MPI says must complete does, once the programs start nothing more",
];

fn assumptions(
    case: &Loaded,
    options: &Options,
    searches: &[Searched],
    scaled: &[Scaled],
) -> impl Iterator<Item = String> {
    let ranks = match options.ranks {
        Some(ranks) => format!("the job has {ranks} ranks"),
        None => {
            "more ranks do nothing to a pair that those of the `rest` and `long-queues` rows cannot".into()
        }
    };
    let packets = searches.iter().find_map(|search| search.packets_max);
    let texts = [
        Some(
            "no fault needs more messages, other sizes or more kinds of call at once than some row has"
                .into(),
        ),
        Some(ranks),
        (!scaled.is_empty())
            .then(|| "the protocols do at the profile's own limits what they do at the scaled ones".into()),
        packets.map(|most| {
            format!("no send starts while over {most} packets are in flight from one rank to another")
        }),
        Some("every rank goes on making progress, and no link refuses or delays a packet for ever".into()),
        Some("no program calls a collective, truncates a message, or uses one buffer twice at once".into()),
        case.case.policy.as_ref().map(|_| "the matching policy's `State` has all that it reads".into()),
    ];
    let own_flow = |via| {
        let LinkProfile { flow_control, window, credits, .. } = case.profile.link(via);
        let is_searched = searches.iter().any(|search| search.link.is_none_or(|link| link == via));
        (is_searched && *flow_control != Default::default()).then(|| {
            let name = flow_control.name();
            format!("these few messages reach every limit of `{name}`, whose window={window} and credits={credits} were not scaled")
        })
    };
    let own_flows: IndexSet<String> = Distance::ALL.into_iter().filter_map(own_flow).collect();
    texts.into_iter().flatten().chain(own_flows)
}

/// "transfers, local link, with its handshake".
fn search_name(search: &Searched) -> String {
    let link = search.link.map(|via| format!("{via} link"));
    listed([Some(search.name.into()), link, search.variant.map(String::from)].into_iter().flatten())
}

/// A row for each search, and a line for each link's sizes.
fn table(searches: &[Searched]) -> String {
    let row = |[name, link, messages, receives, sizes, states]: [&str; 6], calls: &str| {
        let line =
            format!("  {name:13}  {link:6}  {messages:>8}  {receives:>8}  {sizes:>5}  {states:>9}  {calls}");
        format!("{}\n", line.trim_end())
    };
    let mut text = row(
        ["search", "link", "messages", "receives", "sizes", "states"],
        "beyond standard sends one way, and named receives",
    );
    for search in searches {
        let link = search.link.map_or(String::new(), |via| via.to_string());
        let is_two_way =
            search.directions.iter().any(|&[a, b]| a != b && search.directions.contains(&[b, a]));
        let remarks = is_two_way.then_some("both ways").into_iter().chain(search.freedoms.iter().copied());
        let remarks = listed(remarks.chain(search.variant).chain((!search.holds).then_some("UNFINISHED")));
        let messages = format!("{}{}", search.outstanding, if search.extra_message { " + 1" } else { "" });
        let (receives, sizes) = (search.receives.to_string(), search.sizes.len().to_string());
        text +=
            &row([search.name, &link, &messages, &receives, &sizes, &format_count(search.states)], &remarks);
    }
    text.push('\n');
    for link in [None, Some(Distance::Local), Some(Distance::Remote), Some(Distance::Own)] {
        let sizes = searches.iter().filter(|search| search.link == link).flat_map(|search| &search.sizes);
        let sizes: Vec<String> =
            std::collections::BTreeSet::from_iter(sizes).iter().map(|size| size.to_string()).collect();
        if !sizes.is_empty() {
            let place = link.map_or(String::new(), |via| format!(" on the {via} link"));
            text += &format!("  bytes{place}: {}\n", sizes.join(" "));
        }
    }
    text
}

/// A line for each link: "local: pipeline 4 → 2, window 64 → 2".
fn scaled_lines(scaled: &[Scaled]) -> impl Iterator<Item = String> {
    [Distance::Local, Distance::Remote, Distance::Own].into_iter().filter_map(|via| {
        let changes = scaled.iter().filter(|change| change.link == via);
        let changes = listed(changes.map(|Scaled { key, from, to, .. }| format!("{key} {from} → {to}")));
        (!changes.is_empty()).then(|| format!("{via}: {changes}"))
    })
}
