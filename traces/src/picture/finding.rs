//! What a picture is about: the violation, when it happened, and which ranks it concerns.

use super::marks::Marks;
use crate::{Analysis, FinalState, Trace};
use rendez_model::units::format_count;
use rendez_model::{Note, Property, Rank, Site, Violation};
use serde::Serialize;

/// A note in words.
#[derive(Serialize)]
pub(super) struct Line {
    pub rank: Rank,
    pub site: Option<Site>,
    text: String,
}

impl Line {
    pub fn of(note: &Note) -> Line {
        Line { rank: note.rank, site: note.site, text: note.fact.to_string() }
    }
}

/// When a receiver first passed a sender over more often than is allowed, and when the run's worst bypass came.
#[derive(Default)]
pub(super) struct BypassTimes {
    first_breach_ns: Option<u64>,
    worst: u32,
    worst_ns: u64,
}

impl BypassTimes {
    /// Takes in the run's worst bypass up to this time.
    pub fn update(&mut self, at_ns: u64, worst: u32, allowed: u32) {
        if worst > self.worst.max(allowed) {
            self.first_breach_ns.get_or_insert(at_ns);
            (self.worst, self.worst_ns) = (worst, at_ns);
        }
    }
}

#[derive(Serialize)]
pub(super) struct Finding {
    property: String,
    summary: String,
    notes: Vec<Line>,
    /// The choices that lead there, and those that then repeat for ever.
    story: Vec<Line>,
    repeats: Vec<Line>,
    /// Why the summary's figure is not the worst in the table of service.
    pub remark: Option<String>,
    /// When it has happened.
    at_ns: u64,
    /// The ranks that can never leave their calls, in ascending order.
    pub stuck: Vec<Rank>,
    /// Ranks each of which waits for the next, and the last for the first.
    pub cycle: Vec<Rank>,
}

impl Finding {
    pub fn of(
        trace: &Trace,
        analysis: &Analysis<Marks>,
        violation: &Violation,
        bypass: &BypassTimes,
    ) -> Finding {
        let (by_engine, ending) = (trace.header().origin.is_engine(), trace.ending());
        let is_deadlock = violation.property == Property::Deadlock;
        let hang = analysis.hang(by_engine && is_deadlock);
        let mut stuck: Vec<Rank> = (0..trace.header().ranks).map(Rank).collect();
        // MPI's rules alone do not explain a wait for the protocols or outside MPI. The verdict's notes have those, and
        // one note stands for all the ranks that wait in its call.
        let is_cut_off = |note: &&Note| hang.final_states.get(note.rank.index()) == Some(&FinalState::CutOff);
        let unexplained: Vec<&Note> =
            violation.notes.iter().filter(is_cut_off).filter(|_| is_deadlock).collect();
        stuck.retain(|&rank| {
            let site = analysis.timeline.unreturned.get(&rank).copied();
            hang.final_states[rank.index()] == FinalState::Stuck
                || unexplained.iter().any(|note| note.rank == rank || (site.is_some() && note.site == site))
        });
        // Rendez's own runs are judged as they go, and a recording afterwards, by its worst bypass.
        let breach_ns = bypass.first_breach_ns.filter(|_| violation.property == Property::Bypass);
        let breach_ns = breach_ns.map(|first_ns| if by_engine { first_ns } else { bypass.worst_ns });
        let worst = analysis.service.by_sender().into_iter().max_by_key(|served| served.worst_bypass);
        let remark = worst.filter(|_| breach_ns.is_some_and(|ns| ns < bypass.worst_ns)).map(|worst| {
            format!(
                "That is the first breach. The run went on, and at worst rank {} passed rank {} over {} times in a row.",
                worst.receiver,
                worst.sender,
                format_count(worst.worst_bypass.into())
            )
        });
        let lines = |notes: &[Note]| notes.iter().map(Line::of).collect::<Vec<Line>>();
        Finding {
            property: violation.property.to_string(),
            summary: violation.summary(),
            notes: lines(&violation.notes),
            story: ending.map_or(Vec::new(), |ending| lines(&ending.story)),
            repeats: ending.map_or(Vec::new(), |ending| lines(&ending.repeats)),
            remark,
            at_ns: breach_ns.unwrap_or(analysis.timeline.end_ns),
            stuck,
            cycle: hang.cycle,
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.notes.iter().chain(&self.story).chain(&self.repeats)
    }
}
