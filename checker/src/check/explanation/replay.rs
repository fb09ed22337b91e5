//! Takes the steps of a run again on live ranks, which are never stored or decoded, under monitors that know the
//! programs' source locations. If a step cannot be taken, some stored state left out something that mattered.

use super::story::Story;
use crate::check::options::Options;
use crate::check::report::{Action, Move};
use crate::check::states::channel::{ChannelConfig, ChannelContents, LOCAL_STEPS, PeerOutput, Stimulus};
use crate::check::states::live_rank::{LiveRank, StepSummary};
use crate::check::states::outbox::ChoicePoint;
use crate::check::states::system::System;
use crate::node::CollectiveExit;
use rendez_model::monitor::{Agreement, JobMonitor, Presence};
use rendez_model::{Event, Note, Property, Rank, Reader, Request, Site, Stop, StopKind, Violation, Workload};
use rendez_protocols::{Polls, Setup, profile::Buffering};
use std::{collections::BTreeMap, sync::Arc};

/// What one move did.
pub(crate) struct Played<'a> {
    pub rank: Rank,
    /// The collective that the rank has left before every member had entered it, if the move was that.
    pub left_early: Option<Request>,
    pub summary: &'a StepSummary,
    pub events: &'a [Event<'a>],
    pub asked: &'a [ChoicePoint],
}

pub(crate) struct Replay<'a> {
    system: System<'a>,
    pub ranks: Vec<LiveRank<'a>>,
    channels: BTreeMap<[Rank; 2], ChannelContents>,
    pub job: JobMonitor,
    /// See [`Outbox::collectives`](crate::check::states::outbox::Outbox::collectives).
    collectives: Agreement,
    pub story: Story,
    /// The first so far.
    pub violation: Option<Violation>,
}

impl<'a> Replay<'a> {
    pub fn new(system: System<'a>) -> Self {
        Replay {
            system,
            ranks: system.ranks().map(|rank| system.live_rank(rank)).collect(),
            channels: BTreeMap::new(),
            job: JobMonitor::new(system.setup.ranks(), system.tracking()),
            collectives: Agreement::default(),
            story: Story::default(),
            violation: None,
        }
    }

    /// Fails if the live rank cannot make the move, which means that its stored form left something out.
    pub fn play(&mut self, step: &Move) -> Result<(), Stop> {
        self.try_play(step).ok_or_else(|| Stop {
            kind: StopKind::Error,
            site: self.ranks.get(step.rank.index()).map_or(Site(0), |rank| rank.node.machine.site),
            reason: format!(
                "rank {} could not repeat a step that the search took ({:?}); a program or a policy probably \
                 depends on something that its `State` leaves out",
                step.rank, step.action
            )
            .into(),
        })
    }

    fn try_play(&mut self, step: &Move) -> Option<()> {
        let (rank, stimulus) = (step.rank, self.stimulus(step)?);
        let left_early = match step.action {
            Action::Collective { request } if self.collectives.presence(rank, request) != Presence::All => {
                Some(request)
            }
            _ => None,
        };
        let live_rank = &mut self.ranks[rank.index()];
        live_rank.outbox.script.answers.clone_from(&step.choices);
        live_rank.node.monitor.events.clear();
        live_rank.outbox.collectives = Some((rank, std::mem::take(&mut self.collectives)));
        let summary = live_rank.take(&stimulus);
        (_, self.collectives) = live_rank.outbox.collectives.take()?;
        let (log, outbox) = (&mut live_rank.node.monitor.events, &mut live_rank.outbox);
        log.put(&false);
        let events: Vec<Event<'static>> = Reader::new(log.bytes()).each().collect();
        let judged = events.iter().try_for_each(|event| self.job.observe(rank, event, &mut ()));
        self.violation = self.violation.take().or(judged.err()).or(outbox.violation.take());
        self.story.add(&Played {
            rank,
            left_early,
            summary: &summary,
            events: &events,
            asked: &outbox.script.asked,
        });
        for &(to, op) in &outbox.link_ops {
            // Notices are heard at once here, so ordinals stay as they are.
            let output = PeerOutput { link_ops: vec![(to.lane, op)], ..PeerOutput::default() };
            let config =
                ChannelConfig::new(rank, to.peer, self.system.setup, self.system.options.link.clone());
            self.channels.entry(config.ends).or_default().push(&config, rank, &output).then_some(())?;
        }
        outbox.script.asked.iter().map(|asked| &asked.answer).eq(&step.choices).then_some(())
    }

    fn stimulus(&mut self, &Move { rank, action, .. }: &Move) -> Option<Stimulus> {
        let live_rank = self.ranks.get_mut(rank.index())?;
        let allowed = match action {
            Action::Advance => live_rank.node.process.engine.ready(),
            Action::Deferred => live_rank.status().defers,
            Action::Collective { request } => {
                let open = live_rank
                    .node
                    .process
                    .engine
                    .one_step_collectives()
                    .find(|open| open.request == request)?;
                CollectiveExit::of(rank, &open, &self.collectives)?;
                return Some(Stimulus::Collective {
                    request,
                    sources: self.collectives.source_values(rank, request),
                });
            }
            _ => !action.needs_polling() || live_rank.node.process.engine.polls() != Polls::No,
        };
        allowed.then_some(())?;
        let Some(peer) = action.peer() else {
            return LOCAL_STEPS.into_iter().find(|own| own.0 == action).map(|own| own.1);
        };
        let config = ChannelConfig::new(rank, peer, self.system.setup, self.system.options.link.clone());
        self.channels.get_mut(&config.ends)?.pop(&config, rank, action)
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
        replay.story.blame_buffering(&replay.job.agreement, |_| true);
    }
    Ok(replay.story.take())
}
