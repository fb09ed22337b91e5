//! A run that breaks a property, as the search knows it: its steps and the kind of defect, with no wording yet.

use crate::check::report::Move;
use crate::check::states::effect::Failure;
use crate::check::states::space::{StateSpace, Successors};
use rendez_model::{Outcome, Rank, Violation};
use std::collections::BTreeSet;

/// What is wrong with a run.
#[derive(Debug)]
pub(crate) enum Defect {
    /// Its last step fails.
    Step(Failure),
    /// It is a deadlock: these ranks can never finish.
    Stuck(Vec<Rank>),
    /// Every rank has finished, but something is left over, such as a message that nobody received.
    End(Violation),
    /// It ends with this outcome, another run ends with `other`, and the program should have only one.
    Race { outcome: Outcome, other: Outcome },
    /// In its cycle no call completes, and each of these ranks keeps handling traffic with that peer.
    Livelock(BTreeSet<Flow>),
    /// Its cycle has no way out, and these ranks go on communicating in it.
    NeverFinishes(Vec<Rank>),
    /// In its cycle the receiver passes over the victim, and never takes its message.
    Starvation { receiver: Rank, victim: Rank },
}

/// A rank that handles packets or completions, and the peer that they concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Flow {
    pub rank: Rank,
    pub peer: Rank,
}

/// A run that breaks a property: the steps from the start, and for an endless run those that then repeat.
#[derive(Debug)]
pub(crate) struct Finding {
    pub prefix: Vec<Move>,
    pub cycle: Vec<Move>,
    pub defect: Defect,
}

/// A run from the start of the job, in the ranks' real names, and the state that it ends in.
pub(crate) struct Path {
    pub moves: Vec<Move>,
    pub fields: Vec<u32>,
}

impl StateSpace<'_> {
    /// Judges a state that has no reliable transition: it is a deadlock, or the end of the job.
    pub fn at_rest(&self, fields: &[u32]) -> Result<Outcome, Defect> {
        let stuck: Vec<Rank> =
            self.system.ranks().filter(|&rank| !self.status(fields, rank).finished).collect();
        if stuck.is_empty() { self.conclude(fields).map_err(Defect::End) } else { Err(Defect::Stuck(stuck)) }
    }

    /// The finding at the end of a path, if there is one: a step that fails there, or else the state itself, if it is
    /// at rest.
    pub fn defect_after(&mut self, Path { moves: mut prefix, fields }: Path) -> Option<Finding> {
        let mut next = Successors::default();
        self.expand(&fields, self.system.ranks(), &mut next);
        let defect =
            match next.failures.iter().min_by_key(|(_, failure)| !matches!(failure, Failure::Error(_))) {
                Some((transition, failure)) => {
                    prefix.push(self.name(&fields, transition));
                    Defect::Step(failure.clone())
                }
                None if next.has_reliable_step() => return None,
                None => self.at_rest(&fields).err()?,
            };
        Some(Finding { prefix, cycle: Vec::new(), defect })
    }
}
