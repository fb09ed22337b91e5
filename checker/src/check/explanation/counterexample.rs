//! Makes the counterexample for a finding: replays its run, and words its defect.

use super::replay::Replay;
use crate::check::report::{Counterexample, MoveSequence};
use crate::check::search::finding::{Defect, Finding, Flow};
use crate::check::states::effect::Failure;
use crate::check::states::system::System;
use rendez_model::monitor::explain_deadlock;
use rendez_model::{Note, Outcome, Property, Rank, Stop, Violation};
use rendez_protocols::profile::Buffering;
use std::collections::BTreeSet;

impl Finding {
    /// Replays it. Stored monitors know no places in the program; the live ones here do.
    pub fn explain(self, system: System<'_>) -> Result<Counterexample, Stop> {
        let Finding { prefix, cycle, defect } = self;
        let (schedule, mut replay) = (MoveSequence { prefix, cycle }, Replay::new(system));
        schedule.prefix.iter().try_for_each(|step| replay.play(step))?;
        if let (Defect::Stuck(stuck), Buffering::Any) = (&defect, system.setup.profile().buffering) {
            replay.story.blame_buffering(|rank| stuck.contains(&rank));
        }
        let story = replay.story.take();
        schedule.cycle.iter().try_for_each(|step| replay.play(step))?;
        let (repeats, job) = (replay.story.take(), &replay.job);
        let violation = match defect {
            Defect::Step(Failure::Error(stop)) => return Err(stop),
            Defect::Step(Failure::Violation(stored)) => replay.violation.unwrap_or(stored),
            Defect::Stuck(stuck) => {
                explain_deadlock(&job.monitors, &job.agreement, |rank| stuck.contains(&rank))
            }
            Defect::End(stored) => replay.violation.or(job.conclude().err()).unwrap_or(stored),
            Defect::Race { outcome, other } => race(&outcome, &other),
            Defect::Livelock(flows) => livelock(&flows),
            Defect::Starvation { receiver, victim } => starvation(receiver, victim),
        };
        Ok(Counterexample { violation, story, repeats, schedule })
    }
}

fn race(outcome: &Outcome, other: &Outcome) -> Violation {
    let list = |sources: &[Rank]| match sources {
        [] => "nobody".to_owned(),
        _ => sources.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
    };
    let note = |(rank, (here, there)): (u32, (&Vec<Rank>, &Vec<Rank>))| Note {
        rank: Rank(rank),
        site: None,
        text: format!("receives from {} in this run, and from {} in another", list(here), list(there)),
    };
    let differing = (0..).zip(outcome.iter().zip(other)).filter(|(_, (here, there))| here != there);
    let summary = "the program can finish in more than one way".into();
    Violation { property: Property::Race, summary, notes: differing.map(note).collect() }
}

fn livelock(flows: &BTreeSet<Flow>) -> Violation {
    let note = |&Flow { rank, peer }: &Flow| Note {
        rank,
        site: None,
        text: format!("keeps handling traffic with rank {peer}"),
    };
    let summary = "packets flow for ever and no call completes".into();
    Violation { property: Property::Livelock, summary, notes: flows.iter().map(note).collect() }
}

fn starvation(receiver: Rank, victim: Rank) -> Violation {
    let summary = format!("rank {receiver} can pass over rank {victim} for ever");
    let text = format!("has a message waiting at rank {receiver}, which keeps taking those of others");
    Violation {
        property: Property::Starvation,
        summary,
        notes: vec![Note { rank: victim, site: None, text }],
    }
}
