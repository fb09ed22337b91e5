//! A whole job as running objects: every rank live, with the channels between them and the real monitors. Nothing is
//! stored or decoded, so a step costs the same however much is queued. It takes one run, a [`Move`] at a time.

use super::channel::{ChannelConfig, ChannelContents, LOCAL_STEPS, PeerOutput, Stimulus};
use super::live_rank::{LiveRank, StepSummary};
use super::outbox::{ChoicePoint, Outbox};
use super::system::System;
use crate::check::report::{Action, Move};
use crate::node::{CollectiveExit, Extent};
use rendez_model::monitor::{Agreement, JobMonitor, Monitor, Presence};
use rendez_model::{
    Event, FastMap, LinkEvent, Program, Rank, Reader, Request, Site, Stop, StopKind, Violation,
};
use rendez_protocols::link::Header;
use rendez_protocols::{Engine, Polls};

/// What one move did.
pub(crate) struct Played<'a> {
    pub rank: Rank,
    /// The rank's monitor, after the move.
    pub monitor: &'a Monitor,
    /// The collective that the rank has left before every member had entered it, if the move was that.
    pub left_early: Option<Request>,
    /// The peer and what happened, if the move was a step of a lossy link.
    pub link_event: Option<(Rank, LinkEvent)>,
    pub summary: &'a StepSummary,
    pub events: &'a [Event<'a>],
    pub asked: &'a [ChoicePoint],
    pub stimulus: &'a Stimulus,
    pub outbox: &'a Outbox,
    /// The rank's program and engine, after the move.
    pub program: &'a dyn Program,
    pub engine: &'a Engine<Extent>,
}

/// One run in progress.
pub(crate) struct LiveJob<'a> {
    system: System<'a>,
    pub ranks: Vec<LiveRank<'a>>,
    channels: FastMap<[Rank; 2], ChannelContents>,
    /// The monitors.
    pub job: JobMonitor,
    /// See [`Outbox::collectives`](crate::check::states::outbox::Outbox::collectives).
    collectives: Agreement,

    /// The first violation so far.
    pub violation: Option<Violation>,
}

impl<'a> LiveJob<'a> {
    pub fn new(system: System<'a>) -> Self {
        LiveJob {
            system,
            ranks: system.ranks().map(|rank| system.live_rank(rank)).collect(),
            channels: FastMap::default(),
            job: JobMonitor::new(system.setup.ranks(), system.tracking()),
            collectives: Agreement::default(),

            violation: None,
        }
    }

    /// Takes a step, and shows `watch` what it did. It fails if the live rank cannot make a move that the search made,
    /// which means that its stored form left something out.
    pub fn play(&mut self, step: &Move, watch: impl FnOnce(&Played<'_>)) -> Result<(), Stop> {
        self.try_play(step, watch).ok_or_else(|| Stop {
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

    fn try_play(&mut self, step: &Move, watch: impl FnOnce(&Played<'_>)) -> Option<()> {
        let (rank, link_event, stimulus) = (step.rank, self.link_event(step), self.stimulus(step)?);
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
        watch(&Played {
            monitor: &self.job.monitors[rank.index()],
            rank,
            left_early,
            link_event,
            summary: &summary,
            events: &events,
            asked: &outbox.script.asked,
            stimulus: &stimulus,
            outbox,
            program: &live_rank.node.process.program,
            engine: &live_rank.node.process.engine,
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

    fn link_event(&self, &Move { rank, action, .. }: &Move) -> Option<(Rank, LinkEvent)> {
        let Action::Link { peer, .. } = action else { return None };
        let config = ChannelConfig::new(rank, peer, self.system.setup, None);
        Some((peer, self.channels.get(&config.ends)?.link_event(&config, rank, action)?))
    }

    /// The first step by which a rank can take something from its channel with a peer, whether or not it polls now.
    pub fn arrival(&self, rank: Rank, peer: Rank) -> Option<Action> {
        let config = ChannelConfig::new(rank, peer, self.system.setup, self.system.options.link.clone());
        let actions = self.channels.get(&config.ends)?.actions(&config);
        actions.into_iter().find_map(|(taker, action)| (taker == rank).then_some(action))
    }

    /// The lane, header and payload's length of each packet that one rank has sent and another has not handled.
    pub fn in_flight(&self, from: Rank, to: Rank) -> Vec<(u8, Header, u64)> {
        let contents = self.channels.get(&[from.min(to), from.max(to)]);
        contents.map_or(Vec::new(), |contents| contents.packets(usize::from(from > to)).collect())
    }

    /// The collectives taken in one step that a rank is now sure to leave.
    pub fn certain_collective_exits(&self, rank: Rank) -> Vec<Request> {
        let open = self.ranks[rank.index()].node.process.engine.one_step_collectives();
        open.filter(|open| CollectiveExit::of(rank, open, &self.collectives) == Some(CollectiveExit::Certain))
            .map(|open| open.request)
            .collect()
    }

    /// Takes what a move consumes; `None` if the move is not possible now.
    fn stimulus(&mut self, &Move { rank, action, ref choices }: &Move) -> Option<Stimulus> {
        let live_rank = self.ranks.get_mut(rank.index())?;
        let allowed = match action {
            Action::Advance => live_rank.node.process.engine.ready(),
            // With no choice to say which, it is the first match that is forced.
            Action::Deferred if choices.is_empty() => return Some(Stimulus::Forced),
            Action::Deferred => live_rank.has_deferred_step(),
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
