//! A turn of progress: which links are polled, in what order, and how much is taken from each.

use crate::Setup;
use crate::link::Arrival;
use crate::profile::Distance;
use rendez_model::{FastMap, Rank};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug)]
struct Polled {
    via: Distance,
    drain: u32,
    drain_per_peer: u64,
    header_size: u64,
    backoff: u32,
    /// The turns skipped after the last empty poll; it doubles while the link stays idle.
    pause: u32,
    /// How many of them are still to come.
    skip: u32,
}

impl Polled {
    #[inline]
    fn found_nothing(&mut self) {
        self.pause = self.pause.saturating_mul(2).max(1).min(self.backoff);
        self.skip = self.pause;
    }

    /// Goes through so many turns in which nothing arrives, and returns how many of them poll.
    #[inline]
    fn idle(&mut self, mut turns: u64) -> u64 {
        if self.backoff == 0 {
            return turns;
        }
        let mut polls = 0;
        while turns > u64::from(self.skip) {
            turns -= u64::from(self.skip) + 1;
            self.found_nothing();
            let period = u64::from(self.pause) + 1;
            let steady = if self.pause == self.backoff { turns / period } else { 0 };
            (polls, turns) = (polls + 1 + steady, turns - steady * period);
        }
        self.skip -= turns as u32;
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
    /// In polling order. The last is the rank's link to itself.
    links: SmallVec<[Polled; 3]>,
    /// How many of `links` are polled.
    used: usize,
    current: usize,
    drain_when_ready: bool,
    /// Arrivals from the current link in this turn.
    taken: u32,
    /// The bytes that may still come from each peer heard on the current link in this turn.
    allowance: FastMap<Rank, u64>,
}

impl Progress {
    /// The turns of a rank in this job.
    pub fn new(setup: &Setup) -> Progress {
        let order = match setup.profile().poll_first {
            Distance::Remote => [Distance::Remote, Distance::Local, Distance::Own],
            _ => [Distance::Local, Distance::Remote, Distance::Own],
        };
        let polled = |via| {
            let link = setup.profile().link(via);
            let (drain, drain_per_peer, header_size) = (link.drain, link.drain_per_peer, link.header_size);
            Polled { via, drain, drain_per_peer, header_size, backoff: link.backoff, pause: 0, skip: 0 }
        };
        let links: SmallVec<_> = order.into_iter().filter(|&via| setup.has(via)).map(polled).collect();
        Progress {
            used: links.len() - 1,
            current: links.len(),
            links,
            drain_when_ready: setup.profile().drain_when_ready,
            taken: 0,
            allowance: FastMap::default(),
        }
    }

    /// From now on, polls the rank's link to itself too.
    #[inline]
    pub fn use_own(&mut self) {
        self.used = self.links.len();
    }

    /// Ends all back-off, so that the next turn polls every link.
    pub fn rouse(&mut self) {
        for link in &mut self.links {
            (link.pause, link.skip) = (0, 0);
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
        self.links[..self.used].get(self.current).map(|link| link.via)
    }

    /// Whether this turn still takes such a packet from the current link.
    #[inline]
    pub fn wants(&self, from: Rank, len: u64) -> bool {
        self.allowance.is_empty()
            || self
                .allowance
                .get(&from)
                .is_none_or(|&left| len + self.links[self.current].header_size <= left)
    }

    /// Records the result of polling the current link.
    #[inline(always)]
    pub fn polled(&mut self, arrival: Option<&Arrival>) {
        let link = &mut self.links[self.current];
        let Some(arrival) = arrival else {
            if self.taken == 0 {
                link.found_nothing();
            }
            return self.move_to(self.current + 1);
        };
        link.pause = 0;
        self.taken = self.taken.saturating_add(1);
        if let (&Arrival::Packet { from, len, .. }, 1..) = (arrival, link.drain_per_peer) {
            let spend = |left: &mut u64| *left = left.saturating_sub(len + link.header_size);
            self.allowance.entry(from).and_modify(spend).or_insert(link.drain_per_peer);
        }
        if self.taken == link.drain {
            self.move_to(self.current + 1);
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

    /// How often each link, by [`Distance`], would be polled in so many turns that find nothing.
    #[inline]
    pub fn idle_polls(&self, turns: u64) -> [u64; 3] {
        let mut polls = [0; 3];
        for mut link in self.links[..self.used].iter().copied() {
            polls[link.via as usize] = link.idle(turns);
        }
        polls
    }

    /// Between two turns, passes over so many that find nothing. A simulator waits in this way.
    #[inline]
    pub fn pass_idle(&mut self, turns: u64) {
        for link in &mut self.links[..self.used] {
            link.idle(turns);
        }
    }

    /// Goes to the first link from `position` on that is not backing off.
    #[inline(always)]
    fn move_to(&mut self, position: usize) {
        (self.current, self.taken) = (position, 0);
        if !self.allowance.is_empty() {
            self.allowance.clear();
        }
        while let Some(link) = self.links[..self.used].get_mut(self.current).filter(|link| link.skip > 0) {
            link.skip -= 1;
            self.current += 1;
        }
    }
}
