//! Takes the steps of a run again on live ranks, which are never stored or decoded, under monitors that know the
//! programs' source locations. If a step cannot be taken, some stored state left out something that mattered.

use super::story::Story;
use super::transcript::{self, Holdings};
use crate::check::options::Options;
use crate::check::report::{Action, Move, MoveSequence};
use crate::check::states::live_job::LiveJob;
use crate::check::states::system::System;
use crate::node::LinkModel;
use rendez_model::finding::Transcript;
use rendez_model::{Note, Property, Rank, Stop, Workload};
use rendez_protocols::{Setup, profile::Buffering};
use std::sync::Arc;

/// The most ranks whose holdings end a transcript.
const END_RANKS_MAX: usize = 16;

/// A run that is being taken again, and its story so far.
pub(crate) struct Replay<'a> {
    pub live: LiveJob<'a>,
    pub story: Story,
    buffering: Buffering,
}

impl<'a> Replay<'a> {
    pub fn new(system: System<'a>) -> Self {
        let mut live = LiveJob::new(system);
        live.ranks.iter_mut().for_each(|rank| rank.outbox.journal = Some(Vec::new()));
        Replay { live, story: Story::default(), buffering: system.setup.profile().buffering }
    }

    /// As [`LiveJob::play`].
    pub fn play(&mut self, step: &Move) -> Result<(), Stop> {
        self.live.play(step, |played| _ = self.story.add(played))
    }

    /// As [`Replay::play`], and returns the step's lines of the transcript.
    fn transcribe(&mut self, step: &Move) -> Result<Vec<Note>, Stop> {
        let process = &self.live.ranks[step.rank.index()].node.process;
        let before = Holdings::of(&process.program, &process.engine);
        let lane = if let Action::Packet { lane, .. } = step.action { lane } else { 0 };
        let mut notes = Vec::new();
        self.live.play(step, |played| notes = transcript::step(played, lane, before, &mut self.story))?;
        Ok(notes)
    }

    /// Ends the story of a deadlock with what the library has done to keep the `stuck` ranks waiting.
    pub fn blame(&mut self, stuck: impl Fn(Rank) -> bool) {
        if self.buffering == Buffering::Any {
            self.story.blame_buffering(&self.live.job.agreement, &stuck);
        }
        self.story.blame_protocols(&self.live, stuck);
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
    let mut replay = Replay::new(System::new(workload, setup, options));
    moves.iter().try_for_each(|step| replay.play(step))?;
    if property == Property::Deadlock {
        replay.blame(|_| true);
    }
    Ok(replay.story.take())
}

/// What the protocols have done to keep the ranks waiting at the end of a run that deadlocks.
pub fn causes_of_deadlock(
    workload: &impl Workload,
    setup: &Arc<Setup>,
    link: Option<&Arc<dyn LinkModel>>,
    moves: &[Move],
) -> Result<Vec<Note>, Stop> {
    let options = Options { link: link.cloned(), ..Options::default() };
    let mut replay = Replay::new(System::new(workload, setup, &options));
    moves.iter().try_for_each(|step| replay.play(step))?;
    replay.story.take();
    replay.blame(|_| true);
    Ok(replay.story.take())
}

/// Tells the last `len` steps of a run, packet by packet. The error says that a step could not be taken.
pub fn transcript(
    workload: &impl Workload,
    setup: &Arc<Setup>,
    link: Option<&Arc<dyn LinkModel>>,
    MoveSequence { prefix, cycle }: &MoveSequence,
    len: usize,
) -> Result<Transcript, Stop> {
    let options = Options { link: link.cloned(), ..Options::default() };
    let system = System::new(workload, setup, &options);
    let (mut replay, mut moves) = (Replay::new(system), prefix.iter().chain(cycle));
    let omitted = (prefix.len() + cycle.len()).saturating_sub(len);
    moves.by_ref().take(omitted).try_for_each(|step| replay.play(step))?;
    let steps: Vec<Vec<Note>> = moves.map(|step| replay.transcribe(step)).collect::<Result<_, _>>()?;
    let holdings = system.ranks().map(|rank| transcript::end(&replay.live, &replay.story, rank));
    let end = holdings.filter(|notes| !notes.is_empty()).take(END_RANKS_MAX).flatten().collect();
    Ok(Transcript { omitted, repeating: cycle.len().min(steps.len()), steps, end })
}
