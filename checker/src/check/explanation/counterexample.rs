//! Makes the counterexample for a finding: replays its run, and words its defect.

use super::replay::Replay;
use crate::check::report::{Counterexample, MoveSequence};
use crate::check::search::finding::{Defect, Finding, Flow};
use crate::check::states::effect::Failure;
use crate::check::states::system::System;
use rendez_model::finding::{Fact, Kind, Race};
use rendez_model::monitor::explain_deadlock;
use rendez_model::{Note, Outcome, Rank, Stop, Violation};
use std::collections::BTreeSet;

impl Finding {
    /// Replays it. Stored monitors know no places in the program; the live ones here do.
    pub fn explain(self, system: System<'_>) -> Result<Counterexample, Stop> {
        let Finding { prefix, cycle, defect } = self;
        let (schedule, mut replay) = (MoveSequence { prefix, cycle }, Replay::new(system));
        schedule.prefix.iter().try_for_each(|step| replay.play(step))?;
        if let Defect::Stuck(stuck) = &defect {
            replay.blame(|rank| stuck.contains(&rank));
        }
        let story = replay.story.take();
        schedule.cycle.iter().try_for_each(|step| replay.play(step))?;
        let (repeats, job) = (replay.story.take(), &replay.live.job);
        let violation = match defect {
            Defect::Step(Failure::Error(stop)) => return Err(stop),
            Defect::Step(Failure::Violation(stored)) => replay.live.violation.unwrap_or(stored),
            Defect::Stuck(stuck) => {
                explain_deadlock(&job.monitors, &job.agreement, |rank| stuck.contains(&rank))
            }
            Defect::End(stored) => replay.live.violation.or(job.conclude().err()).unwrap_or(stored),
            Defect::Race { outcome, other } => race(&outcome, &other),
            Defect::Livelock(flows) => livelock(&flows),
            Defect::NeverFinishes(ranks) => {
                let site = |rank: Rank| Some(replay.live.ranks[rank.index()].node.machine.site);
                let notes =
                    ranks.iter().map(|&rank| Note { rank, site: site(rank), fact: Fact::LoopsForEver });
                Violation::new(Kind::NeverFinishes { ranks: ranks.clone() }).with_notes(notes)
            }
            Defect::Starvation { receiver, victim } => starvation(receiver, victim),
        };
        Ok(Counterexample { violation, story, repeats, schedule })
    }
}

fn race(outcome: &Outcome, other: &Outcome) -> Violation {
    let note = |(rank, (here, there)): (u32, (&Vec<Rank>, &Vec<Rank>))| Note {
        rank: Rank(rank),
        site: None,
        fact: Fact::SourcesDiffer { here: here.clone(), elsewhere: there.clone() },
    };
    let differing = (0..).zip(outcome.iter().zip(other)).filter(|(_, (here, there))| here != there);
    Violation::new(Kind::Race(Race::Searched)).with_notes(differing.map(note))
}

fn livelock(flows: &BTreeSet<Flow>) -> Violation {
    let note = |&Flow { rank, peer }: &Flow| Note { rank, site: None, fact: Fact::HandlesTraffic { peer } };
    Violation::new(Kind::Livelock).with_notes(flows.iter().map(note))
}

fn starvation(receiver: Rank, sender: Rank) -> Violation {
    Violation::new(Kind::Starvation { receiver, sender }).note(sender, None, Fact::Starves { receiver })
}
