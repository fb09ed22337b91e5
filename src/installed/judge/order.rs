//! Shows a finished run to the monitor, in an order in which it could have happened.
//!
//! A library does not say when it matched a message, and the ranks have no common clock. So each rank is shown as far as
//! it can be: a match once its send has been shown, and a completion once whatever MPI makes it wait for has been. A run
//! that kept MPI's rules can be shown to its end in this way. In any other, all ranks come to a stop; the step that one
//! of them is held at is then shown all the same, and the monitor says what is wrong with it.

use super::history::{History, Role, Started};
use rendez_model::monitor::{JobMonitor, Presence, Tracking};
use rendez_model::{Envelope, Event, FastMap, Mode, Outcome, Pattern, Rank, Reply, Source, Violation};
use std::collections::VecDeque;

/// A receive or a probe that has been shown, and has not yet been shown its message.
#[derive(Clone, Copy)]
struct Posted {
    operation: usize,
    pattern: Pattern,
    /// `None` if it is going to be cancelled.
    message: Option<Envelope>,
}

#[derive(Default)]
struct RankState {
    /// How many of its calls have been shown, and how many of its replies.
    called: usize,
    returned: usize,
    posted: Vec<Posted>,
    /// For each operation, the position of the entry at the other end: the send of a receive's message, or the start
    /// of a send's receive.
    partner: FastMap<usize, usize>,
    /// The receive that a send's message is for.
    receive: FastMap<usize, usize>,
}

struct Judge<'a> {
    histories: &'a [History],
    ranks: Vec<RankState>,
    job: JobMonitor,
}

/// The sources that each rank's receives matched, or the first rule that the run broke.
pub(super) fn judge(histories: &[History]) -> Result<Outcome, Violation> {
    let job = JobMonitor::new(histories.len() as u32, Tracking { outcomes: true, ..Tracking::default() });
    let mut judge = Judge { histories, ranks: paired(histories), job };
    let steps = |judge: &Judge<'_>| {
        judge.ranks.iter().map(|it| (it.called, it.returned, it.posted.len())).collect::<Vec<_>>()
    };
    while (0..histories.len()).any(|rank| !judge.has_ended(rank)) {
        let before = steps(&judge);
        (0..histories.len()).try_for_each(|rank| judge.advance(rank))?;
        if steps(&judge) == before {
            judge.force()?;
        }
    }
    judge.job.conclude().map(|()| judge.job.outcome())
}

/// The `n`th message that a rank takes with some source, communicator and tag should be the `n`th that was so sent.
fn paired(histories: &[History]) -> Vec<RankState> {
    let mut sends = FastMap::<_, VecDeque<usize>>::default();
    let mut by_value = FastMap::default();
    for (rank, history) in histories.iter().enumerate() {
        for (position, operation) in history.operations.iter().enumerate() {
            if let (Role::Send(send), false) = (operation.role, operation.status.cancelled) {
                sends.entry((rank, send.to, send.comm, send.tag)).or_default().push_back(position);
                by_value.extend((send.size >= 8).then_some(((rank, send.value), operation.entry)));
            }
        }
    }
    let mut ranks: Vec<RankState> = histories.iter().map(|_| RankState::default()).collect();
    for (rank, history) in histories.iter().enumerate() {
        for (position, operation) in history.operations.iter().enumerate() {
            let Some(Envelope { source, comm, tag, size }) = operation.status.message else { continue };
            let Some(queue) = sends.get_mut(&(source.index(), Some(Rank(rank as u32)), comm, tag)) else {
                continue;
            };
            let Some(&send) = queue.front() else { continue };
            // If the buffer holds a later message, the monitor can name that only once it knows of it.
            let held = by_value.get(&(source.index(), operation.status.value)).filter(|_| size >= 8);
            let entry = histories[source.index()].operations[send].entry;
            ranks[rank].partner.insert(position, held.map_or(entry, |&held| held.max(entry)));
            if matches!(operation.role, Role::Receive(_)) {
                queue.pop_front();
                ranks[source.index()].partner.insert(send, operation.last_start);
                ranks[source.index()].receive.insert(send, position);
            }
        }
    }
    ranks
}

fn accepts(pattern: &Pattern, message: &Envelope) -> bool {
    [Source::Any, Source::Rank(message.source)].contains(&pattern.from)
        && pattern.comm == message.comm
        && pattern.tag.is_none_or(|tag| tag == message.tag)
}

impl Judge<'_> {
    fn has_ended(&self, rank: usize) -> bool {
        self.ranks[rank].called == self.histories[rank].entries.len()
    }

    fn show(&mut self, rank: usize, event: &Event<'_>) -> Result<(), Violation> {
        self.job.observe(Rank(rank as u32), event, &mut ())
    }

    fn advance(&mut self, rank: usize) -> Result<(), Violation> {
        while !self.has_ended(rank) {
            let RankState { called, returned, .. } = self.ranks[rank];
            if called == returned {
                self.show_call(rank)?;
                continue;
            }
            if !self.may_return(rank) {
                self.show_matches(rank)?;
            }
            if !self.may_return(rank) {
                break;
            }
            self.show_reply(rank)?;
        }
        Ok(())
    }

    fn show_call(&mut self, rank: usize) -> Result<(), Violation> {
        let (history, state) = (&self.histories[rank], &mut self.ranks[rank]);
        let entry = &history.entries[state.called];
        state.called += 1;
        if let Some(operation) = entry.starts
            && let Started { role: Role::Receive(pattern) | Role::Probe(pattern), status, .. } =
                history.operations[operation]
        {
            state.posted.push(Posted { operation, pattern, message: status.message });
        }
        self.show(rank, &Event::Called(entry.call.borrowed(), entry.site))
    }

    fn is_sent(&self, rank: usize, posted: &Posted) -> bool {
        let send = self.ranks[rank].partner.get(&posted.operation);
        posted
            .message
            .zip(send)
            .is_some_and(|(message, &send)| self.ranks[message.source.index()].called > send)
    }

    /// Shows each match whose send has been shown, unless MPI's order puts that of an earlier receive before it.
    fn show_matches(&mut self, rank: usize) -> Result<(), Violation> {
        for posted in std::mem::take(&mut self.ranks[rank].posted) {
            let state = &self.ranks[rank];
            let goes_first = |earlier: &Posted, message: &Envelope| {
                let takes_older = |its: Envelope| {
                    its.source == message.source
                        && accepts(&posted.pattern, &its)
                        && state.partner.get(&earlier.operation) < state.partner.get(&posted.operation)
                };
                accepts(&earlier.pattern, message) || earlier.message.is_some_and(takes_older)
            };
            match posted.message.filter(|_| self.is_sent(rank, &posted)) {
                Some(message) if !state.posted.iter().any(|earlier| goes_first(earlier, &message)) => {
                    self.show_match(rank, posted)?
                }
                _ => self.ranks[rank].posted.push(posted),
            }
        }
        Ok(())
    }

    fn show_match(&mut self, rank: usize, posted: Posted) -> Result<(), Violation> {
        match (&self.histories[rank].operations[posted.operation], posted.message) {
            (&Started { role: Role::Receive(_), request, .. }, Some(message)) => {
                self.show(rank, &Event::Matched(request, message))
            }
            _ => Ok(()),
        }
    }

    fn is_unmatched(&self, rank: usize, operation: usize) -> bool {
        let posted = &self.ranks[rank].posted;
        posted
            .binary_search_by_key(&operation, |it| it.operation)
            .is_ok_and(|at| posted[at].message.is_some())
    }

    /// The operations that the rank's current call completes, or finds a message for.
    fn awaited(&self, rank: usize) -> impl Iterator<Item = usize> {
        let entry = &self.histories[rank].entries[self.ranks[rank].returned];
        let probe = entry.starts.filter(|_| matches!(entry.reply, Some(Reply::Found(_))));
        entry.completions.iter().map(|&(operation, _)| operation).chain(probe)
    }

    fn may_return(&self, rank: usize) -> bool {
        let state = &self.ranks[rank];
        self.awaited(rank).all(|position| match self.histories[rank].operations[position] {
            Started { role: Role::Send(send), .. } if send.mode == Mode::Synchronous => {
                let receiver = send.to.unwrap_or_default().index();
                state.receive.get(&position).is_none_or(|&receive| {
                    self.ranks[receiver].called > state.partner[&position]
                        && !self.is_unmatched(receiver, receive)
                })
            }
            Started { role: Role::Collective, request, .. } => {
                self.job.agreement.presence(Rank(rank as u32), request) != Presence::TooFew
            }
            _ => !self.is_unmatched(rank, position),
        })
    }

    fn show_reply(&mut self, rank: usize) -> Result<(), Violation> {
        let entry = &self.histories[rank].entries[self.ranks[rank].returned];
        let reply = entry.reply.as_ref().expect("only a rank's last call has no reply");
        if let Reply::Done(done) = reply {
            for (done, &(operation, contents)) in done.iter().zip(&entry.completions) {
                if done.status.message.is_none() {
                    self.ranks[rank].posted.retain(|posted| posted.operation != operation);
                }
                self.show(rank, &Event::Completed(done.request, done.status, contents))?;
            }
        }
        self.ranks[rank].returned += 1;
        self.show(rank, &Event::Returned(reply.borrowed()))
    }

    /// Shows one step that a rank is held at: a match that is out of order, else a completion that is too early, else the
    /// match of a message that was never sent.
    fn force(&mut self) -> Result<(), Violation> {
        let held: Vec<usize> = (0..self.ranks.len()).filter(|&rank| !self.has_ended(rank)).collect();
        let unmatched = |rank: usize| {
            let places = self.ranks[rank].posted.iter().enumerate();
            places
                .filter(|(_, posted)| posted.message.is_some())
                .map(move |(place, &posted)| (rank, place, posted))
        };
        let all = || held.iter().flat_map(|&rank| unmatched(rank));
        let out_of_order = all().find(|(rank, _, posted)| self.is_sent(*rank, posted));
        let too_early =
            held.iter().copied().find(|&rank| self.awaited(rank).all(|it| !self.is_unmatched(rank, it)));
        let unsent = || {
            all().min_by_key(|(rank, _, posted)| self.ranks[*rank].partner.contains_key(&posted.operation))
        };
        match (out_of_order, too_early) {
            (None, Some(rank)) => self.show_reply(rank),
            _ => {
                let (rank, place, posted) = out_of_order.or_else(unsent).expect("a rank is held at a match");
                self.ranks[rank].posted.remove(place);
                self.show_match(rank, posted)
            }
        }
    }
}
