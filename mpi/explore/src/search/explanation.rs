//! Makes the runs of findings again, with new processes: for what they print and write, and to tell what matters in them.

use super::discovery::{Discovery, Witness};
use super::driver::{Driver, Next};
use super::environments::JobSearch;
use super::limits::{Limits, Stop};
use crate::semantics::Raised;
use rendez_control::{Environment, Freedom, Observed, Variant};
use rendez_model::finding::{Decision, Fact, Kind};
use rendez_model::{Event, InputError, Note, Rank, Violation};
use std::collections::BTreeMap;

/// The most natural choices in a story.
const NATURAL_CHOICES_TOLD: usize = 2;

/// A run that never ends is cut off after its last departure, once it has made so many choices.
const ENDLESS_CHOICES_SHOWN: u64 = 100;

/// A run that has been made again.
pub struct Rerun {
    /// What each rank did, in an order that keeps causality.
    pub events: Vec<(Rank, Event<'static>)>,
    /// What the ranks printed, in order.
    pub output: Vec<(Rank, Vec<u8>)>,
    /// How it settled each freedom.
    pub environment: Environment,
    /// Whether it came to the finding that it was made for.
    pub has_arrived: bool,
}

/// What is wanted of a run that is made again.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted<'a> {
    /// The finding at which it stops.
    pub destination: Option<&'a Raised>,
    pub events: bool,
    /// Where its files are copied.
    pub files: Option<&'a std::path::Path>,
}

/// Each rank's lines.
fn lines_by_rank(output: &[(Rank, Vec<u8>)]) -> BTreeMap<Rank, Vec<String>> {
    let mut bytes = BTreeMap::<Rank, Vec<u8>>::new();
    output.iter().for_each(|(rank, printed)| bytes.entry(*rank).or_default().extend(printed));
    bytes
        .into_iter()
        .map(|(rank, bytes)| (rank, String::from_utf8_lossy(&bytes).lines().map(String::from).collect()))
        .collect()
}

impl JobSearch<'_> {
    /// Makes a run again. Only the user's own limits apply, and one that is reached cuts the run short.
    pub fn rerun(&self, witness: &Witness, wanted: Wanted<'_>) -> Result<Rerun, InputError> {
        let limits = Limits::for_repeat(self.shared);
        let mut context = self.context(witness.learnt.clone());
        context.events = wanted.events.then(Vec::new);
        let (environment, events, output) = (witness.environment, Vec::new(), Vec::new());
        let Ok(mut driver) = Driver::new(&limits, environment, context, wanted.destination.is_some()) else {
            return Ok(Rerun { events, output, environment, has_arrived: false });
        };
        (driver.output, driver.destination) = (Some(output), wanted.destination.map(|raised| raised.key));
        driver.hurries_from = witness.hurries_from;
        let (mut run, is_endless) = (
            driver.start(),
            wanted.destination.is_some_and(|it| matches!(*it.violation.kind, Kind::NeverFinishes { .. })),
        );
        let mut follow = || {
            while let Next::Fork(fork) = driver.next(&mut run)? {
                if is_endless && !witness.path.reaches(run.choices) && run.choices > ENDLESS_CHOICES_SHOWN {
                    return Err(Stop::Arrived);
                }
                driver.keeps_history |= fork.choice.is_none() || witness.path.reaches(run.choices);
                let departure = witness.path.at(run.choices);
                if departure.is_some_and(|branch| !driver.can_take(&run, &fork, branch)) {
                    break;
                }
                driver.take(&mut run, &fork, departure, Some(0))?;
            }
            Ok(())
        };
        let has_arrived = matches!(follow(), Err(Stop::Arrived));
        run.job.all_ranks().for_each(|rank| run.job.record_put_off_call(rank, &mut driver.context));
        wanted.files.map_or(Ok(()), |folder| driver.ranks.keep_files(folder))?;
        let (events, output) =
            (driver.context.events.take().unwrap_or_default(), driver.output.take().unwrap_or_default());
        Ok(Rerun { events, output, environment, has_arrived })
    }

    /// Leaves only one freedom unusual in a discovery's environment, if one is enough.
    pub fn simplify_environment(&self, discovery: &mut Discovery, observed: Observed) {
        let whole = discovery.witness.environment;
        let unusual: Vec<Freedom> =
            whole.unusual().filter(|&freedom| observed.contains(freedom.into())).collect();
        let only =
            |kept: &Freedom| whole.with(Freedom::ALL.into_iter().filter(|it| it != kept), Variant::Usual);
        let is_enough = |environment: &Environment| {
            let (witness, destination) =
                (Witness { environment: *environment, ..discovery.witness.clone() }, Some(&discovery.raised));
            unusual.len() == 1
                || self
                    .rerun(&witness, Wanted { destination, ..Wanted::default() })
                    .is_ok_and(|it| it.has_arrived)
        };
        discovery.witness.environment = unusual.iter().map(only).find(is_enough).unwrap_or(whole);
    }

    /// The warning that two runs print differently, unless they do so only in lines that depend on a clock.
    pub fn compare_output(&self, [one, other]: &[Witness; 2], observed: Observed) -> Option<Violation> {
        let printed =
            |witness: &Witness| Some(lines_by_rank(&self.rerun(witness, Wanted::default()).ok()?.output));
        let (here, elsewhere) = (printed(one)?, printed(other)?);
        let variants = [Variant::First, Variant::Second]
            .into_iter()
            .filter(|_| observed.contains(Freedom::Clocks.into()));
        let with_clocks = |variant| Witness {
            environment: one.environment.with([Freedom::Clocks], variant),
            ..one.clone()
        };
        let at_other_rates: Vec<_> =
            variants.map(|variant| printed(&with_clocks(variant))).collect::<Option<_>>()?;
        self.shared.check_limits().ok()?;
        let line = |lines: &BTreeMap<Rank, Vec<String>>, rank, index| {
            lines.get(&rank).and_then(|own| own.get(index)).cloned()
        };
        let places = here
            .iter()
            .chain(&elsewhere)
            .flat_map(|(&rank, lines)| (0..lines.len()).map(move |index| (rank, index)));
        let mut differing =
            places.filter(|&(rank, index)| line(&here, rank, index) != line(&elsewhere, rank, index));
        let (rank, index) = differing.find(|&(rank, index)| {
            at_other_rates.iter().all(|it| line(it, rank, index) == line(&here, rank, index))
        })?;
        let [here, elsewhere] = [&here, &elsewhere].map(|lines| line(lines, rank, index).unwrap_or_default());
        let choice = one.path.last().or(other.path.last())?;
        Some(Violation::new(Kind::OutputDiffers { rank, here, elsewhere }).note(
            choice.rank,
            self.shared.site(choice.at),
            Fact::MadeCall,
        ))
    }
}

impl Discovery {
    /// The choices that lead to it. Natural ones are among them only if it is a violation, there are no others, and `could_avoid` it.
    pub fn story(&self, observed: Observed, could_avoid: bool) -> Vec<Note> {
        let violation = &self.raised.violation;
        let subject =
            violation.kind.rank().or(violation.notes.first().map(|note| note.rank)).unwrap_or_default();
        let environment = self.witness.environment;
        let unusual =
            environment.unusual().filter(|&freedom| observed.contains(freedom.into())).map(|freedom| {
                let decision = Decision::Environment(format!("ran where {}", environment.describe(freedom)));
                Note { rank: subject, site: None, fact: Fact::Decided { decision, times: 1, omitted: 0 } }
            });
        let mut story: Vec<Note> = unusual.collect();
        if could_avoid && self.departures() == 0 && !self.raised.is_warning {
            let is_involved =
                |note: &&Note| note.rank == subject || violation.notes.iter().any(|it| it.rank == note.rank);
            let involved: Vec<&Note> = self.natural.iter().filter(is_involved).collect();
            let natural = if involved.is_empty() { self.natural.iter().collect() } else { involved };
            story.extend(
                natural[natural.len().saturating_sub(NATURAL_CHOICES_TOLD)..]
                    .iter()
                    .map(|&note| note.clone()),
            );
        }
        story.extend(self.story.iter().cloned());
        story
    }
}
