//! A bad run as the search knows it, and how it becomes a counterexample.

use super::effect::Failure;
use super::replay::Replay;
use super::search::{Ending, Search};
use super::space::{Space, Successors};
use super::subject::Subject;
use super::tables::{same_state, set_field};
use super::{Counterexample, Move, Schedule};
use rendez_model::monitor::explain_deadlock;
use rendez_model::{Note, Outcome, Property, Rank, Stop, Violation};
use rendez_protocols::profile::Buffering;

/// What is wrong with a run.
#[derive(Debug)]
pub(super) enum Wrong {
    /// Its last step fails.
    Step(Failure),
    /// These ranks can never get anywhere.
    Stuck(Vec<Rank>),
    /// It ends with something left over.
    End(Violation),
    /// Something that no single monitor can see.
    Whole(Violation),
}

#[derive(Debug)]
pub(super) struct Finding {
    pub prefix: Vec<Move>,
    pub cycle: Vec<Move>,
    pub wrong: Wrong,
}

/// A real run from the start of the job, and the state that it ends in.
pub(super) struct Run {
    pub moves: Vec<Move>,
    pub fields: Vec<u32>,
}

impl Space<'_> {
    /// Judges a state from which no step can be relied on.
    pub fn at_rest(&self, fields: &[u32]) -> Result<Outcome, Wrong> {
        let stuck: Vec<Rank> =
            self.subject.ranks().filter(|&rank| !self.stance(fields, rank).finished).collect();
        if stuck.is_empty() { self.conclude(fields).map_err(Wrong::End) } else { Err(Wrong::Stuck(stuck)) }
    }

    /// What is wrong at the end of a run: a step that fails, or else the state itself, if it is at rest.
    pub fn wrong_after(&mut self, Run { moves: mut prefix, fields }: Run) -> Option<Finding> {
        let mut next = Successors::default();
        self.expand(&fields, self.subject.ranks(), &mut next);
        let wrong =
            match next.failures.iter().min_by_key(|(_, failure)| !matches!(failure, Failure::Error(_))) {
                Some((transition, failure)) => {
                    prefix.push(self.name(&fields, transition));
                    Wrong::Step(failure.clone())
                }
                None if next.moves() => return None,
                None => self.at_rest(&fields).err()?,
            };
        Some(Finding { prefix, cycle: Vec::new(), wrong })
    }

    /// Extends a run by the step of `rank` that leads to `goal`, if there is one.
    fn reach(&mut self, run: &mut Run, rank: Rank, goal: Vec<u32>) -> Option<()> {
        let mut next = Successors::default();
        self.expand(&run.fields, [rank].into_iter(), &mut next);
        let transition = next.transitions.iter().find(|transition| {
            let mut fields = run.fields.clone();
            next.apply(transition, &mut fields);
            same_state(&fields, &goal)
        })?;
        run.moves.push(self.name(&run.fields, transition));
        run.fields = goal;
        Some(())
    }
}

impl Search<'_> {
    /// The run by which the pass first reached a state, in the ranks' real names.
    pub fn retrace(&mut self, state: u32) -> Result<Run, Ending> {
        let run = self.try_retrace(state);
        self.unless_asymmetric(run)
    }

    /// Says what is wrong in a state that the pass found to be wrong.
    pub fn find_wrong(&mut self, state: u32) -> Result<Finding, Ending> {
        let run = self.retrace(state)?;
        let finding = self.expander.space.wrong_after(run);
        self.unless_asymmetric(finding)
    }

    /// Only ranks that are less alike than their workload says can make a run impossible to repeat.
    fn unless_asymmetric<T>(&mut self, repeated: Option<T>) -> Result<T, Ending> {
        repeated.ok_or_else(|| {
            assert!(std::mem::take(&mut self.planner.symmetric), "a step can be taken again");
            Ending::Again
        })
    }

    /// Only parents are stored, so the steps are found again.
    fn try_retrace(&mut self, state: u32) -> Option<Run> {
        let parents =
            std::iter::successors(Some(state), |&state| (state != 0).then(|| self.pass.store.parent(state)));
        let states: Vec<u32> = parents.collect();
        let mut run = Run { moves: self.pass.lead.clone(), fields: self.fields_of(0) };
        // For each name in the stored state, the real rank.
        let mut real: Vec<Rank> = self.expander.space.subject.ranks().collect();
        for pair in states.windows(2).rev() {
            let (mut fields, to) = (self.fields_of(pair[1]), self.fields_of(pair[0]));
            let (expander, plan, mut steps) = (&mut self.expander, &self.pass.plan, Vec::new());
            expander.choose(plan, &fields);
            (0..expander.next.transitions.len()).find(|&nth| {
                steps.clear();
                expander
                    .follow(plan, &fields, nth, &mut |rank, changes| steps.push((rank, changes.to_vec())));
                same_state(&expander.target, &to)
            })?;
            for (rank, changes) in steps {
                changes.iter().for_each(|change| set_field(&mut fields, change.field, change.value));
                let mut goal = fields.clone();
                if plan.symmetric {
                    expander.renamer.rename(&mut expander.space, &mut goal, &real);
                }
                expander.space.reach(&mut run, real[rank.index()], goal)?;
            }
            if plan.symmetric {
                expander
                    .renamer
                    .names
                    .iter()
                    .zip(real.clone())
                    .for_each(|(name, rank)| real[name.index()] = rank);
            }
        }
        Some(run)
    }

    /// Reports a second outcome, if there must be only one.
    pub fn judge_race(&mut self) -> Result<(), Ending> {
        let subject = self.expander.space.subject;
        let mut outcomes = self.pass.outcomes.iter().filter(|_| subject.properties.deterministic);
        let Some(((one, _), (other, &state))) = outcomes.next().zip(outcomes.next()) else { return Ok(()) };
        let list = |sources: &[Rank]| match sources {
            [] => "nobody".to_owned(),
            _ => sources.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
        };
        let differing = subject.ranks().zip(one.iter().zip(other)).filter(|(_, (a, b))| a != b);
        let note = |(rank, (a, b)): (Rank, (&Vec<Rank>, &Vec<Rank>))| Note {
            rank,
            site: None,
            text: format!("receives from {} in this run, and from {} in another", list(b), list(a)),
        };
        let (summary, notes) =
            ("the program can finish in more than one way".into(), differing.map(note).collect());
        let wrong = Wrong::Whole(Violation { property: Property::Race, summary, notes });
        Err(Finding { prefix: self.retrace(state)?.moves, cycle: Vec::new(), wrong }.into())
    }
}

impl Finding {
    /// Replays it. Stored monitors know no places in the program; the live ones here do.
    pub fn tell(self, subject: Subject<'_>) -> Result<Counterexample, Stop> {
        let Finding { prefix, cycle, wrong } = self;
        let (schedule, mut replay) = (Schedule { prefix, cycle }, Replay::new(subject));
        schedule.prefix.iter().try_for_each(|step| replay.play(step))?;
        if let (Wrong::Stuck(stuck), Buffering::Any) = (&wrong, subject.setup.profile().buffering) {
            replay.story.blame_buffering(|rank| stuck.contains(&rank));
        }
        let story = replay.story.take();
        schedule.cycle.iter().try_for_each(|step| replay.play(step))?;
        let (repeats, job) = (replay.story.take(), &replay.job);
        let violation = match wrong {
            Wrong::Step(Failure::Error(stop)) => return Err(stop),
            Wrong::Step(Failure::Violation(stored)) => replay.violation.unwrap_or(stored),
            Wrong::Stuck(stuck) => {
                explain_deadlock(&job.monitors, &job.agreement, |rank| stuck.contains(&rank))
            }
            Wrong::End(stored) => replay.violation.or(job.conclude().err()).unwrap_or(stored),
            Wrong::Whole(violation) => violation,
        };
        Ok(Counterexample { violation, story, repeats, schedule })
    }
}
