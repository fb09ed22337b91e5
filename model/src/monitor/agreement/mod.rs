//! The one job-wide part of the monitor: whether the members of each collective agree on it, and get the right results.
//!
//! It also knows who has entered what, which is all that a driver needs to end a collective in
//! [one step](crate::Execution::OneStep).

mod arguments;
mod meeting;
#[cfg(test)]
mod tests;

pub use meeting::Presence;

use super::Unstored;
use crate::finding::{CollectiveForm, Need};
use crate::{
    Collective, CollectiveCall, Comm, FastMap, Group, Rank, Reader, Request, Site, State, Violation, Writer,
};
use meeting::{Meeting, Member};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// One rank's step into or out of a collective.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attendance {
    /// It made the call.
    Enter {
        /// The call.
        call: CollectiveCall,
        /// Where.
        site: Unstored<Site>,
    },
    /// Its request completed.
    Leave {
        /// The request.
        request: Request,
        /// The [result](Collective::contents) in its outputs; `None` if no schedule ran.
        result: Option<i64>,
    },
}

impl Attendance {
    /// The completion of a request, with no result to judge.
    pub fn leave(request: Request) -> Attendance {
        Attendance::Leave { request, result: None }
    }
}

/// Names the collectives that their members must all call in one order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SeriesKey {
    comm: Comm,
    series: u32,
    members: Group,
}

impl SeriesKey {
    fn of(collective: &Collective) -> SeriesKey {
        SeriesKey { comm: collective.comm, series: collective.series, members: collective.members.clone() }
    }
}

/// The collectives of one series that some member has entered and some member has not left.
#[derive(Clone, Debug, Default)]
struct Series {
    /// The number of the first of `meetings`.
    first: usize,
    meetings: VecDeque<Meeting>,
}

/// Which collective a request is in.
#[derive(Clone, Debug)]
struct Membership {
    series: SeriesKey,
    number: usize,
    place: u32,
}

/// Judges the collectives of a whole job. Its stored form is one byte while none is in progress.
#[derive(Clone, Debug, Default)]
pub struct Agreement {
    series: BTreeMap<SeriesKey, Series>,
    inside: FastMap<(Rank, Request), Membership>,
    /// A few emptied meetings and series, so that a long run allocates no more than a short one.
    spare_meetings: Vec<Meeting>,
    spare_series: Vec<Series>,
    is_lenient: bool,
    /// The mismatches that have been passed, each with whether it is only a warning. They are not stored.
    passable: Vec<(Violation, bool)>,
}

const SPARES_MAX: usize = 8;

impl Agreement {
    /// One that goes on past each mismatch that leaves the flow of data defined, and keeps it for
    /// [`Agreement::take_passable`]. The default one fails at such a mismatch, and drops warnings.
    pub fn lenient() -> Agreement {
        Agreement { is_lenient: true, ..Agreement::default() }
    }

    /// The mismatches that have been passed since the last call, each with whether it is only a warning: of types whose
    /// lengths agree, of operations, and of [other arguments](crate::CommonArgument).
    pub fn take_passable(&mut self) -> Vec<(Violation, bool)> {
        std::mem::take(&mut self.passable)
    }

    /// Judges what a rank's monitor passed to [`NoticeSink::attend`](super::NoticeSink::attend).
    pub fn record(&mut self, rank: Rank, attendance: Attendance) -> Result<(), Violation> {
        match attendance {
            Attendance::Enter { call, site } => self.enter(rank, call, site.0),
            Attendance::Leave { request, result } => self.leave(rank, request, result),
        }
    }

    fn enter(&mut self, rank: Rank, call: CollectiveCall, site: Option<Site>) -> Result<(), Violation> {
        let CollectiveCall { request, blocking, value, collective, .. } = call;
        // The rank's own monitor has reported a call by one that is no member.
        let Some(place) = collective.members.place_of(rank) else { return Ok(()) };
        let key = SeriesKey::of(&collective);
        let member =
            Member { form: CollectiveForm { collective, blocking }, value, request: Some(request), site };
        let series =
            self.series.entry(key.clone()).or_insert_with(|| self.spare_series.pop().unwrap_or_default());
        let index = series.meetings.partition_point(|meeting| meeting.has(place));
        if index == series.meetings.len() {
            series.meetings.push_back(self.spare_meetings.pop().unwrap_or_default());
        }
        self.inside.insert((rank, request), Membership { series: key, number: series.first + index, place });
        let verdict = series.meetings[index].enter(place, member, &mut self.passable);
        if self.is_lenient || self.passable.is_empty() {
            return verdict;
        }
        let first = self.passable.drain(..).find(|&(_, is_warning)| !is_warning);
        verdict.and(first.map_or(Ok(()), |(violation, _)| Err(violation)))
    }

    fn leave(&mut self, rank: Rank, request: Request, result: Option<i64>) -> Result<(), Violation> {
        let Some(Membership { series: key, number, place }) = self.inside.remove(&(rank, request)) else {
            return Ok(());
        };
        let series = self.series.get_mut(&key).expect("a series lasts while a rank is inside it");
        let verdict = series.meetings[number - series.first].leave(place, result);
        while let Some(meeting) = series.meetings.pop_front_if(|meeting| meeting.is_over()) {
            series.first += 1;
            if self.spare_meetings.len() < SPARES_MAX {
                self.spare_meetings.push(meeting.emptied());
            }
        }
        if series.meetings.is_empty() {
            let emptied = self.series.remove(&key).filter(|_| self.spare_series.len() < SPARES_MAX);
            self.spare_series.extend(emptied);
        }
        verdict
    }

    /// The collective that a rank's request is in, and the rank's place in it.
    fn meeting(&self, rank: Rank, request: Request) -> Option<(&Meeting, u32)> {
        let Membership { series, number, place } = self.inside.get(&(rank, request))?;
        let series = &self.series[series];
        Some((&series.meetings[number - series.first], *place))
    }

    /// Who has entered the collective that a rank's request is in.
    pub fn presence(&self, rank: Rank, request: Request) -> Presence {
        self.meeting(rank, request).map_or(Presence::TooFew, |(meeting, place)| meeting.presence(place))
    }

    /// For each block that a rank [takes](Collective::taken) under a request, the `value` that its source called
    /// with. Those that have yet to enter are left out.
    pub fn source_values(&self, rank: Rank, request: Request) -> Vec<i64> {
        self.meeting(rank, request).map_or(Vec::new(), |(meeting, place)| meeting.source_values(place))
    }

    /// A member that has yet to enter the collective that a rank's request is in: one whose data the rank needs, if
    /// there is such a one.
    pub fn awaited_member(&self, rank: Rank, request: Request) -> Option<Rank> {
        self.meeting(rank, request).and_then(|(meeting, place)| meeting.awaited_member(place))
    }

    /// What the collective that a rank's request is in waits for.
    pub fn need(&self, rank: Rank, request: Request) -> Option<Need> {
        let (meeting, place) = self.meeting(rank, request)?;
        let (collective, absent) = (meeting.form(place).collective.clone(), meeting.absent());
        Some(if absent.is_empty() {
            Need::Collective { collective, all_entered: true }
        } else {
            Need::Members { absent, collective }
        })
    }

    /// Fails if a rank that `has_finished` is a member of a collective that it never called.
    pub fn check_joined(&self, has_finished: impl Fn(Rank) -> bool) -> Result<(), Violation> {
        self.series
            .values()
            .flat_map(|series| &series.meetings)
            .try_for_each(|meeting| meeting.check_joined(&has_finished))
    }
}

impl State for Agreement {
    fn encode(&self, out: &mut Writer) {
        for meeting in self.series.values().flat_map(|series| &series.meetings) {
            out.put(&true);
            meeting.encode(out);
        }
        out.put(&false);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.series.clear();
        self.inside.clear();
        while from.get() {
            let mut meeting = Meeting::default();
            meeting.decode(from);
            let key = SeriesKey::of(&meeting.reference().form.collective);
            let meetings = &mut self.series.entry(key.clone()).or_default().meetings;
            for (place, request) in meeting.open_requests() {
                let membership = Membership { series: key.clone(), number: meetings.len(), place };
                self.inside.insert((key.members.rank_at(place), request), membership);
            }
            meetings.push_back(meeting);
        }
    }
}
