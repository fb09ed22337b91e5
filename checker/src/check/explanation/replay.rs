//! Takes the steps of a run again on live ranks, which are never stored or decoded, under monitors that know the
//! programs' source locations. If a step cannot be taken, some stored state left out something that mattered.

use super::story::Story;
use crate::check::options::Options;
use crate::check::report::Move;
use crate::check::states::live_job::LiveJob;
use crate::check::states::system::System;
use rendez_model::{Note, Property, Stop, Workload};
use rendez_protocols::{Setup, profile::Buffering};
use std::sync::Arc;

/// A run that is being taken again, and its story so far.
pub(crate) struct Replay<'a> {
    pub live: LiveJob<'a>,
    pub story: Story,
}

impl<'a> Replay<'a> {
    pub fn new(system: System<'a>) -> Self {
        Replay { live: LiveJob::new(system), story: Story::default() }
    }

    /// As [`LiveJob::play`].
    pub fn play(&mut self, step: &Move) -> Result<(), Stop> {
        self.live.play(step, |played| self.story.add(played))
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
    if property == Property::Deadlock && setup.profile().buffering == Buffering::Any {
        replay.story.blame_buffering(&replay.live.job.agreement, |_| true);
    }
    Ok(replay.story.take())
}
