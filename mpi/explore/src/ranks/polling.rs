//! What a rank does if its polls go on failing.

use super::history::History;
use super::local_choices::{Position, Step, StepOptions};
use super::{Entry, Halt};
use rendez_control::{Answer, Freedom, Poll, Query};
use std::sync::Arc;

/// How many failed rounds of a loop are followed if its memory never repeats.
pub(crate) const ROUNDS_FOLLOWED: u32 = 4;

/// A loop that gives up within so many polls is followed to its end.
const POLLS_FOLLOWED_MAX: u32 = 2000;

/// A loop that has failed so many polls is taken to wait for ever.
const POLLS_ENDLESS: u32 = 2_000_000;

/// So many rounds let any timeout pass, and any timer expire.
const ROUNDS_UNTIL_TIMEOUT: u32 = 64;

/// The answer that fails the polls of a loop for that long.
pub(super) fn until_timeout(polls: Vec<Poll>) -> Answer {
    let most = ROUNDS_UNTIL_TIMEOUT * polls.len() as u32;
    Answer::FailPolls { polls, most, leaps: true, expires_long_timers: true }
}

/// The loop that a failed poll is in or leads to; `None` if the rank soon makes another call.
pub(crate) type Polling = Option<Arc<PollingLoop>>;

/// A loop of tests and probes that all fail.
pub(crate) struct PollingLoop {
    /// The polls of one round, each with the rank's position there.
    pub polls: Vec<(Position, Arc<Entry>)>,
    /// Whether the rank is at the first of those already.
    pub is_entered: bool,
    /// Whether a round leaves the rank's memory as it was.
    pub repeats: bool,
    pub end: LoopEnd,
}

/// What becomes of a loop after very many rounds, or very long.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum LoopEnd {
    Never,
    /// It gives up under this answer.
    GivesUp(Answer),
    /// It is too slow to tell.
    Unknown,
}

impl History {
    /// What follows if the poll `entry`, at which the rank is, fails and all after it do.
    pub async fn polling(&mut self, position: &Position, entry: &Arc<Entry>) -> Result<Polling, Halt> {
        let position = self.identify(position).await?;
        if let Some(known) = self.loops.get(&position) {
            return Ok(known.clone());
        }
        let polling = self.fail_polls(&position, entry).await?.map(Arc::new);
        self.loops.insert(position, polling.clone());
        Ok(polling)
    }

    /// Forgets the end of a counting loop, which may have been found when the same call was in another.
    pub fn forget_loop_end(&mut self, polling: &Arc<PollingLoop>) {
        let mut ends = self.shared.counting_loops.lock().expect("no panic");
        polling.polls.iter().for_each(|(_, poll)| _ = ends.remove(&poll.at));
        self.loops.retain(|_, known| known.as_ref().is_none_or(|known| !Arc::ptr_eq(known, polling)));
    }

    async fn answer_poll(&mut self, position: &Position, answer: Answer) -> Result<Step, Halt> {
        let options = StepOptions { captures: answer == Answer::Nothing, tries_all: true };
        self.step(position, Arc::new(answer.into()), options).await
    }

    async fn fail_polls(
        &mut self,
        start: &Position,
        entry: &Arc<Entry>,
    ) -> Result<Option<PollingLoop>, Halt> {
        let (mut chain, mut last_timed) = (vec![(start.clone(), entry.clone())], None);
        loop {
            let Step { segment, to } = self.answer_poll(&chain[chain.len() - 1].0, Answer::Nothing).await?;
            let [next] = &segment.entries[..] else { return Ok(None) };
            if !next.query.is_poll() || next.turn.is_some() || chain.len() > POLLS_FOLLOWED_MAX as usize {
                return Ok(None);
            }
            last_timed = if segment.is_timed { Some(chain.len() - 1) } else { last_timed };
            if let Some(first) = chain.iter().position(|(position, _)| *position == to) {
                let polls = chain.split_off(first);
                let end = match first == 0 && last_timed.is_some() {
                    true => self.end_of_timed_loop(start, self.polls_of(&polls)?).await?,
                    false => LoopEnd::Never,
                };
                return Ok(Some(PollingLoop { polls, is_entered: first == 0, repeats: true, end }));
            }
            let same: Vec<usize> =
                (0..chain.len()).filter(|&at| chain[at].1.digest() == next.digest()).collect();
            if same.len() >= ROUNDS_FOLLOWED as usize {
                let Some(end) = self.end_of_counting_loop(&chain[same[0]..same[1]]).await? else {
                    return Ok(None);
                };
                let polls = chain.drain(same[0]..same[1]).collect();
                return Ok(Some(PollingLoop { polls, is_entered: same[0] == 0, repeats: false, end }));
            }
            chain.push((to, next.clone()));
        }
    }

    /// The polls of a round. They are not all known while the library withholds a request, which it tests by itself.
    fn polls_of(&self, round: &[(Position, Arc<Entry>)]) -> Result<Vec<Poll>, Halt> {
        match round.iter().all(|(_, poll)| poll.withheld.is_empty()) {
            true => Ok(round.iter().map(|(_, poll)| poll.as_poll()).collect()),
            false => Err(Halt::LocalChoiceShows { rank: self.rank(), only_at_this_rank: false }),
        }
    }

    /// What becomes of a loop if so many of its polls fail. `leaps` lets time pass meanwhile.
    async fn end_after(
        &mut self,
        position: &Position,
        polls: &[Poll],
        most: u32,
        leaps: bool,
    ) -> Result<LoopEnd, Halt> {
        let failing =
            |expires_long_timers| Answer::FailPolls { polls: polls.into(), most, leaps, expires_long_timers };
        let mut answer = failing(leaps);
        let mut segment = self.answer_poll(position, answer.clone()).await?.segment;
        if segment.is_ended_by_watchdog() {
            answer = failing(false);
            segment = self.answer_poll(position, answer.clone()).await?.segment;
        }
        Ok(match &segment.entries[0].query {
            Query::StillPolling { failed_all: true } => LoopEnd::Never,
            Query::StillPolling { failed_all: false } => LoopEnd::Unknown,
            _ => LoopEnd::GivesUp(answer),
        })
    }

    /// The end of a loop that repeats, and goes by the time. One that polls again after a timeout, as for another attempt,
    /// is taken through its timeouts one by one, so that a poll can succeed after each.
    async fn end_of_timed_loop(&mut self, position: &Position, polls: Vec<Poll>) -> Result<LoopEnd, Halt> {
        let end = self.end_after(position, &polls, ROUNDS_UNTIL_TIMEOUT * polls.len() as u32, true).await?;
        // No leap makes a long timer expire.
        if !matches!(end, LoopEnd::GivesUp(_)) || self.observed.contains(Freedom::LongTimers.into()) {
            return Ok(end);
        }
        let segment = self.answer_poll(position, Answer::TimeOut).await?.segment;
        let polls_again =
            matches!(&segment.entries[..], [next] if next.query.is_poll() && polls.contains(&next.as_poll()));
        Ok(if polls_again { LoopEnd::GivesUp(Answer::TimeOut) } else { end })
    }

    /// The end of a loop whose memory does not repeat; `None` if it comes soon. A late end is found once for each call site.
    async fn end_of_counting_loop(
        &mut self,
        round: &[(Position, Arc<Entry>)],
    ) -> Result<Option<LoopEnd>, Halt> {
        let ((position, entry), polls) = (&round[0], self.polls_of(round)?);
        let known = self.shared.counting_loops.lock().expect("no panic").get(&entry.at).cloned();
        if known.is_some() {
            return Ok(known);
        }
        let end = if self.shared.options.max_polls.is_some() {
            // The user's word settles a doubt, but a loop that is seen to give up is no deadlock.
            match self.end_after(position, &polls, POLLS_ENDLESS, true).await? {
                LoopEnd::Unknown => Some(LoopEnd::Never),
                end => Some(end),
            }
        } else {
            match self.end_after(position, &polls, POLLS_FOLLOWED_MAX, false).await? {
                LoopEnd::GivesUp(_) => None,
                LoopEnd::Unknown => Some(LoopEnd::Unknown),
                LoopEnd::Never => Some(self.end_after(position, &polls, POLLS_ENDLESS, true).await?),
            }
        };
        self.shared.counting_loops.lock().expect("no panic").extend(end.clone().map(|end| (entry.at, end)));
        Ok(end)
    }
}
