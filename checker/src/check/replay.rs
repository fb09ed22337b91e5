//! Repeats a schedule on live ranks, which are never stored, and tells it in MPI's terms.

use super::outbox::Asked;
use super::pair::{Batch, Pair, Stimulus, Wire};
use super::stepper::{Deed, Stepper};
use super::story::Story;
use super::subject::Subject;
use super::traffic::OWN;
use super::{Action, Move, Options};
use rendez_model::monitor::Job;
use rendez_model::{Event, Note, Property, Rank, Reader, Site, Stop, StopKind, Violation, Workload};
use rendez_protocols::{Polls, Setup, profile::Buffering};
use std::{collections::BTreeMap, sync::Arc};

/// What one move did.
pub(super) struct Played<'a> {
    pub rank: Rank,
    pub deed: &'a Deed,
    pub events: &'a [Event<'a>],
    pub asked: &'a [Asked],
}

pub(super) struct Replay<'a> {
    subject: Subject<'a>,
    pub ranks: Vec<Stepper<'a>>,
    pairs: BTreeMap<[Rank; 2], Pair>,
    pub job: Job,
    pub story: Story,
    /// The first so far.
    pub violation: Option<Violation>,
}

impl<'a> Replay<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        Replay {
            subject,
            ranks: subject.ranks().map(|rank| subject.stepper(rank)).collect(),
            pairs: BTreeMap::new(),
            job: Job::new(subject.setup.ranks(), subject.watch()),
            story: Story::default(),
            violation: None,
        }
    }

    /// Fails if the live rank cannot make the move, which means that its stored form left something out.
    pub fn play(&mut self, step: &Move) -> Result<(), Stop> {
        self.try_play(step).ok_or_else(|| Stop {
            kind: StopKind::Error,
            site: self.ranks.get(step.rank.index()).map_or(Site(0), |rank| rank.node.machine.site),
            message: format!(
                "rank {} could not repeat a step that the search took ({:?}); a program or a policy probably \
                 depends on something that its `State` leaves out",
                step.rank, step.action
            ),
        })
    }

    fn try_play(&mut self, step: &Move) -> Option<()> {
        let (rank, stimulus) = (step.rank, self.stimulus(step)?);
        let stepper = &mut self.ranks[rank.index()];
        stepper.outbox.script.answers.clone_from(&step.choices);
        stepper.node.monitor.events.clear();
        let deed = stepper.take(&stimulus);
        let (log, outbox) = (&mut stepper.node.monitor.events, &mut stepper.outbox);
        log.put(&false);
        let events: Vec<Event<'static>> = Reader::new(log.bytes()).each().collect();
        let judged = events.iter().try_for_each(|event| self.job.observe(rank, event, &mut ()));
        self.violation = self.violation.take().or(judged.err()).or(outbox.violation.take());
        self.story.add(&Played { rank, deed: &deed, events: &events, asked: &outbox.script.asked });
        for &(to, order) in &outbox.orders {
            // Notices are heard at once here, so ordinals stay as they are.
            let batch = Batch { orders: vec![(to.lane, order)], ..Batch::default() };
            let wire = Wire::new(rank, to.peer, self.subject.setup, self.subject.options.link.clone());
            self.pairs.entry(wire.ends).or_default().push(&wire, rank, &batch).then_some(())?;
        }
        outbox.script.asked.iter().map(|asked| &asked.answer).eq(&step.choices).then_some(())
    }

    fn stimulus(&mut self, &Move { rank, action, .. }: &Move) -> Option<Stimulus> {
        let stepper = self.ranks.get_mut(rank.index())?;
        let allowed = match action {
            Action::Advance => stepper.node.process.engine.ready(),
            Action::Deferred => stepper.stance().defers,
            _ => !action.needs_polling() || stepper.node.process.engine.polls() != Polls::No,
        };
        allowed.then_some(())?;
        let Some(peer) = action.peer() else {
            return OWN.into_iter().find(|own| own.0 == action).map(|own| own.1);
        };
        let wire = Wire::new(rank, peer, self.subject.setup, self.subject.options.link.clone());
        self.pairs.get_mut(&wire.ends)?.pop(&wire, rank, action)
    }
}

/// Tells the choices in a run that the simulator recorded, as those of a counterexample are told.
pub(crate) fn story_of(
    workload: &impl Workload,
    setup: &Arc<Setup>,
    options: &Options,
    moves: &[Move],
    property: Property,
) -> Result<Vec<Note>, Stop> {
    let mut replay = Replay::new(Subject::new(workload, setup, options));
    moves.iter().try_for_each(|step| replay.play(step))?;
    if property == Property::Deadlock && setup.profile().buffering == Buffering::Any {
        replay.story.blame_buffering(|_| true);
    }
    Ok(replay.story.take())
}
