//! A turn of progress: which links are polled, in what order, and how much is taken from each.

use crate::Setup;
use crate::link::Arrival;
use crate::profile::Distance;
use rendez_model::{FastMap, Rank};

/// One link's limits for a turn, and its back-off.
#[derive(Clone, Copy, Debug)]
struct PolledLink {
    via: Distance,
    drain: u32,
    drain_per_peer: u64,
    header_size: u64,
    backoff: u32,
    /// How many turns skip the link after its last empty poll. The number doubles while the link stays idle.
    backoff_turns: u32,
    /// How many of those turns are still to come.
    skips_left: u32,
}

impl PolledLink {
    #[inline]
    fn found_nothing(&mut self) {
        if self.backoff > 0 {
            self.backoff_turns = self.backoff_turns.saturating_mul(2).max(1).min(self.backoff);
            self.skips_left = self.backoff_turns;
        }
    }

    /// Goes through so many turns in which nothing arrives, and returns how many of them poll.
    #[inline]
    fn idle(&mut self, mut turns: u64) -> u64 {
        if self.backoff == 0 {
            return turns;
        }
        let mut polls = 0;
        while turns > u64::from(self.skips_left) {
            turns -= u64::from(self.skips_left) + 1;
            self.found_nothing();
            let period = u64::from(self.backoff_turns) + 1;
            let steady = if self.backoff_turns == self.backoff { turns / period } else { 0 };
            (polls, turns) = (polls + 1 + steady, turns - steady * period);
        }
        self.skips_left -= turns as u32;
        polls
    }
}

/// Steers a driver through turns of progress. Time may pass between any two of its calls.
///
/// ```text
/// progress.begin();
/// while let Some(via) = progress.link() {
///     let arrival = links[via].poll(|from, len| progress.wants(from, len))?;
///     progress.polled(arrival.as_ref());
///     // Give the arrival to the engine.
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Progress {
    /// In polling order. The last that the job has is the rank's link to itself.
    links: [PolledLink; 3],
    /// How many of `links` the job has, and how many of those are polled.
    count: usize,
    used: usize,
    /// The index of the link being polled.
    current: usize,
    /// The current link, until the turn is over.
    via: Option<Distance>,
    drain_when_ready: bool,
    /// Whether some link has a limit for each peer.
    limits_peers: bool,
    /// How many arrivals this turn has taken from the current link, and the most that it may; 0 is no limit.
    taken: u64,
    taken_max: u64,
    /// The bytes that may still come from each peer heard on the current link in this turn.
    allowance: FastMap<Rank, u64>,
}

impl Progress {
    /// The turns of a rank in this job.
    pub fn new(setup: &Setup) -> Progress {
        let mut order = match setup.profile().poll_first {
            Distance::Remote => [Distance::Remote, Distance::Local, Distance::Own],
            _ => [Distance::Local, Distance::Remote, Distance::Own],
        };
        let polled = |via| {
            let link = setup.profile().link(via);
            let (drain, drain_per_peer, header_size) = (link.drain, link.drain_per_peer, link.header_size);
            PolledLink {
                via,
                drain,
                drain_per_peer,
                header_size,
                backoff: link.backoff,
                backoff_turns: 0,
                skips_left: 0,
            }
        };
        order.sort_by_key(|&via| !setup.has(via));
        let (links, count) = (order.map(polled), order.iter().filter(|&&via| setup.has(via)).count());
        Progress {
            links,
            count,
            used: count - 1,
            current: count,
            via: None,
            drain_when_ready: setup.profile().drain_when_ready,
            limits_peers: links.iter().any(|link| link.drain_per_peer > 0),
            taken: 0,
            taken_max: 0,
            allowance: FastMap::default(),
        }
    }

    /// From now on, polls the rank's link to itself too.
    #[inline]
    pub fn use_own(&mut self) {
        self.used = self.count;
        // A turn that has just passed the last of the other links goes on to this one.
        if self.via.is_none() && self.current < self.used {
            self.enter(self.current);
        }
    }

    /// Ends all back-off, so that the next turn polls every link.
    pub fn end_backoff(&mut self) {
        for link in &mut self.links {
            (link.backoff_turns, link.skips_left) = (0, 0);
        }
    }

    /// Starts a turn.
    #[inline]
    pub fn begin(&mut self) {
        self.move_to(0);
    }

    /// The link to poll now, or `None` once the turn is over.
    #[inline]
    pub fn link(&self) -> Option<Distance> {
        self.via
    }

    /// Whether this turn still takes such a packet from the current link.
    #[inline]
    pub fn wants(&self, from: Rank, len: u64) -> bool {
        !self.limits_peers
            || self
                .allowance
                .get(&from)
                .is_none_or(|&left| len + self.links[self.current].header_size <= left)
    }

    /// Records the result of polling the current link.
    #[inline(always)]
    pub fn polled(&mut self, arrival: Option<&Arrival>) {
        let Some(arrival) = arrival else {
            if self.taken == 0 {
                self.links[self.current].found_nothing();
            }
            return self.move_to(self.current + 1);
        };
        if self.taken == 0 {
            self.links[self.current].backoff_turns = 0;
        }
        self.taken += 1;
        if let (true, &Arrival::Packet { from, len, .. }) = (self.limits_peers, arrival) {
            self.spend_allowance(from, len);
        }
        if self.taken == self.taken_max {
            self.move_to(self.current + 1);
        }
    }

    #[inline(never)]
    fn spend_allowance(&mut self, from: Rank, len: u64) {
        let link = &self.links[self.current];
        if link.drain_per_peer > 0 {
            let spend = |left: &mut u64| *left = left.saturating_sub(len + link.header_size);
            self.allowance.entry(from).and_modify(spend).or_insert(link.drain_per_peer);
        }
    }

    /// Says that a packet from this link has given the rank's call what it was waiting for. Unless the profile
    /// drains regardless, the turn takes no more from the link. It still visits the others, so none starves.
    #[inline]
    pub fn answered(&mut self, via: Distance) {
        if !self.drain_when_ready && self.link() == Some(via) {
            self.move_to(self.current + 1);
        }
    }

    /// Whether any link is ever skipped.
    #[inline]
    pub fn backs_off(&self) -> bool {
        self.links[..self.used].iter().any(|link| link.backoff > 0)
    }

    /// How often each link, by [`Distance`], would be polled in so many turns that find nothing.
    #[inline]
    pub fn idle_polls(&self, turns: u64) -> [u64; 3] {
        let mut polls = [0; 3];
        for mut link in self.links[..self.used].iter().copied() {
            polls[link.via as usize] = link.idle(turns);
        }
        polls
    }

    /// Between two turns, advances the back-off as if so many turns had found nothing. A simulated rank waits so.
    #[inline]
    pub fn pass_idle(&mut self, turns: u64) {
        for link in &mut self.links[..self.used] {
            link.idle(turns);
        }
    }

    #[inline(always)]
    fn move_to(&mut self, position: usize) {
        if self.limits_peers {
            self.allowance.clear();
        }
        self.enter(position);
    }

    /// Goes to the first link from `position` on that is not backing off.
    #[inline(always)]
    fn enter(&mut self, mut position: usize) {
        while let Some(link) = self.links.get_mut(position).filter(|_| position < self.used) {
            if link.skips_left == 0 {
                (self.current, self.via) = (position, Some(link.via));
                (self.taken, self.taken_max) = (0, link.drain.into());
                return;
            }
            link.skips_left -= 1;
            position += 1;
        }
        (self.current, self.via) = (position, None);
    }
}
