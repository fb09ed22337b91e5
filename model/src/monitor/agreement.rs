//! The one job-wide part of the monitor: whether ranks agree on their collectives, and get the right results.

use super::Aside;
use super::fairness::sorted;
use crate::finding::{CollectiveFlaw, CollectiveForm, Fact, Integrity, Kind, Mismatch, Order};
use crate::{
    Collective, CollectiveCall, Comm, FastMap, Rank, Reader, Request, Site, State, Violation, Writer,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// One rank's step into or out of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attendance {
    /// It made the call.
    Enter {
        /// The arguments.
        call: CollectiveCall,
        /// Whether the call blocks. MPI does not match one that does with one that does not.
        blocking: bool,
        /// Where.
        site: Aside<Site>,
    },
    /// Its request completed.
    Leave {
        /// The request.
        request: Request,
        /// The value in its buffer; 0 for a barrier.
        result: i64,
        /// Where it was started.
        site: Aside<Site>,
    },
}

/// A collective that some rank has entered and some rank has not left.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Meeting {
    kind: Collective,
    blocking: bool,
    entered: u32,
    left: u32,
    /// The root's value, or the reduction of the inputs so far.
    value: Option<i64>,
    first: Aside<(Rank, Option<Site>)>,
}

impl Meeting {
    fn form(&self) -> CollectiveForm {
        CollectiveForm { collective: self.kind, blocking: self.blocking }
    }
}

/// The collectives of one context, which every rank must call in the same order.
#[derive(Clone, Debug, Default)]
struct Series {
    /// How many are over; the number of the first of `meetings`.
    over: usize,
    meetings: VecDeque<Meeting>,
    /// The number of each rank's next one. A rank that is absent is at 0.
    next: FastMap<Rank, usize>,
}

/// Judges the collectives of a whole job. Its stored form is two bytes while none is in progress.
#[derive(Clone, Debug)]
pub struct Agreement {
    ranks: u32,
    series: BTreeMap<Comm, Series>,
    /// The collective that each request is in.
    inside: FastMap<(Rank, Request), (Comm, usize)>,
}

impl Agreement {
    /// For a job of so many ranks.
    pub fn new(ranks: u32) -> Agreement {
        Agreement { ranks, series: BTreeMap::new(), inside: FastMap::default() }
    }

    /// Judges what a rank's monitor passed to [`Listener::attend`](super::Listener::attend).
    pub fn record(&mut self, rank: Rank, attendance: Attendance) -> Result<(), Violation> {
        match attendance {
            Attendance::Enter { call, blocking, site } => self.enter(rank, &call, blocking, site.0),
            Attendance::Leave { request, result, site } => self.leave(rank, request, result, site.0),
        }
    }

    fn enter(
        &mut self,
        rank: Rank,
        call: &CollectiveCall,
        blocking: bool,
        site: Option<Site>,
    ) -> Result<(), Violation> {
        let series = self.series.entry(call.comm).or_default();
        let next = series.next.entry(rank).or_default();
        let number = (*next).max(series.over);
        *next = number + 1;
        let first = Aside(Some((rank, site)));
        let own = Meeting { kind: call.kind, blocking, entered: 0, left: 0, value: None, first };
        if number - series.over == series.meetings.len() {
            series.meetings.push_back(own);
        }
        let meeting = &mut series.meetings[number - series.over];
        let (called, earlier) = (own.form(), meeting.form());
        if called != earlier {
            let violation = Violation::new(Kind::Mismatch(Mismatch::Collectives {
                rank,
                comm: call.comm,
                called,
                earlier,
            }));
            return Err(with_first(violation, meeting).note(rank, site, Fact::Called(called)));
        }
        meeting.entered += 1;
        meeting.value = match (call.kind, meeting.value) {
            (Collective::Barrier, _) => Some(0),
            (Collective::Bcast { root, .. }, value) if root != rank => value,
            (Collective::Allreduce { op, .. }, Some(value)) => Some(op.apply(value, call.value)),
            _ => Some(call.value),
        };
        self.inside.insert((rank, call.request), (call.comm, number));
        Ok(())
    }

    fn leave(
        &mut self,
        rank: Rank,
        request: Request,
        result: i64,
        site: Option<Site>,
    ) -> Result<(), Violation> {
        // A rank is inside nothing only if its entry was refused, which has been reported.
        let Some((comm, number)) = self.inside.remove(&(rank, request)) else { return Ok(()) };
        let series = self.series.get_mut(&comm).expect("a series lasts while a rank is inside it");
        let meeting = &mut series.meetings[number - series.over];
        let early = meeting.entered < self.ranks;
        let collective = meeting.kind;
        let wrong = |flaw| Kind::Integrity(rank, Integrity::WrongResult { collective, comm, flaw });
        let kind = match (collective, meeting.value) {
            (Collective::Barrier, _) if early => {
                Kind::Ordering(rank, Order::LeftCollectiveEarly { collective, comm })
            }
            (Collective::Allreduce { .. }, _) if early => wrong(CollectiveFlaw::BeforeAllEntered),
            (_, None) => wrong(CollectiveFlaw::BeforeRootEntered),
            (_, Some(expected)) if expected != result => {
                wrong(CollectiveFlaw::Value { found: result, expected })
            }
            _ => {
                meeting.left += 1;
                while series.meetings.pop_front_if(|meeting| meeting.left == self.ranks).is_some() {
                    series.over += 1;
                }
                return Ok(());
            }
        };
        Err(Violation::new(kind).note(rank, site, Fact::MadeCall))
    }

    /// The ranks that have not entered the collective that a rank's request is in.
    pub(super) fn absent_from(&self, rank: Rank, request: Request) -> Vec<Rank> {
        self.inside
            .get(&(rank, request))
            .map_or(Vec::new(), |(comm, number)| self.absent(&self.series[comm], *number))
    }

    fn absent(&self, series: &Series, number: usize) -> Vec<Rank> {
        (0..self.ranks)
            .map(Rank)
            .filter(|rank| series.next.get(rank).is_none_or(|&next| next <= number))
            .collect()
    }

    /// At the end of a job, every rank must have called every collective.
    pub(super) fn conclude(&self) -> Result<(), Violation> {
        for (&comm, series) in &self.series {
            if let Some((number, meeting)) =
                (series.over..).zip(&series.meetings).find(|(_, m)| m.entered < self.ranks)
            {
                let mismatch = Mismatch::NeverJoined {
                    absent: self.absent(series, number),
                    comm,
                    collective: meeting.kind,
                };
                return Err(with_first(Violation::new(Kind::Mismatch(mismatch)), meeting));
            }
        }
        Ok(())
    }
}

/// Adds the side of the rank that entered first.
fn with_first(violation: Violation, meeting: &Meeting) -> Violation {
    match meeting.first.0 {
        Some((rank, site)) => violation.note(rank, site, Fact::Called(meeting.form())),
        None => violation,
    }
}

impl State for Agreement {
    fn encode(&self, out: &mut Writer) {
        for (comm, series) in self.series.iter().filter(|(_, series)| !series.meetings.is_empty()) {
            out.put(&Some(comm));
            out.each(&series.meetings);
            let ahead = series.next.iter().filter(|&(_, &next)| next > series.over);
            out.each(sorted(ahead.map(|(rank, next)| (rank, next - series.over))));
        }
        out.put(&None::<Comm>);
        out.each(sorted(
            self.inside.iter().map(|(who, (comm, number))| (who, (comm, number - self.series[comm].over))),
        ));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        for series in self.series.values_mut() {
            series.over = 0;
            series.meetings.clear();
            series.next.clear();
        }
        while let Some(comm) = from.get() {
            let series = self.series.entry(comm).or_default();
            series.meetings.extend(from.each::<Meeting>());
            series.next.extend(from.each::<(Rank, usize)>());
        }
        self.inside.clear();
        self.inside.extend(from.each::<((Rank, Request), (Comm, usize))>());
    }
}
