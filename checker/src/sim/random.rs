//! A run's randomness, and the log that records or replays its choices. It is integer arithmetic on ChaCha8, so it is
//! the same on every machine.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rendez_model::{FastMap, Rank};

/// One stream of random numbers.
#[derive(Clone, Debug)]
pub(super) struct Stream(ChaCha8Rng);

impl Stream {
    fn new(seed: u64, number: u64) -> Stream {
        let mut source = ChaCha8Rng::seed_from_u64(seed);
        source.set_stream(number);
        Stream(source)
    }

    /// Any number.
    pub fn any(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A number below `count`, or 0. Beyond 2³² it is coarse, which costs and intervals can afford.
    #[inline]
    pub fn below(&mut self, count: u64) -> u64 {
        ((u128::from(self.0.next_u32()) * u128::from(count)) >> 32) as u64
    }

    /// True once in so many times.
    pub fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }
}

/// The answers to a step's open choices, as a [`Move`](crate::check::Move) lists them.
#[derive(Debug, Default)]
pub(super) struct ChoiceLog {
    /// If the step repeats a recorded one, the answers still to give, last first.
    pub given: Option<Vec<u32>>,
    /// If the run is being recorded, the answers so far.
    pub taken: Option<Vec<u32>>,
    /// Whether a link's recorded refusals are repeated even where it now has room.
    pub exact: bool,
}

impl ChoiceLog {
    /// Whether the link must refuse the packet at hand. In a timed run it may have been waiting to retry.
    #[inline]
    pub fn refuses(&self) -> bool {
        self.exact && self.given.as_ref().is_some_and(|given| given.last() == Some(&1))
    }

    /// Notes an answer, which uses up the one that was given for it.
    #[inline]
    pub fn note(&mut self, answer: u32) {
        self.given.as_mut().and_then(Vec::pop);
        self.taken.iter_mut().for_each(|taken| taken.push(answer));
    }
}

/// The streams of one run. They are separate so that changing a cost changes no program's choices.
#[derive(Debug)]
pub(super) struct Randomness {
    /// Jitter, priorities and the engine's open choices.
    pub schedule: Stream,
    /// What goes wrong, and when.
    pub faults: Stream,
    pub choices: ChoiceLog,
    seed: u64,
    jitter_percent: u64,
    /// Each rank that has chosen has a stream of its own.
    programs: FastMap<Rank, Stream>,
}

impl Randomness {
    pub fn new(seed: u64, jitter_percent: u32) -> Randomness {
        let (schedule, faults) = (Stream::new(seed, 0), Stream::new(seed, 1));
        let (choices, programs) = Default::default();
        Randomness { schedule, faults, choices, seed, jitter_percent: jitter_percent.into(), programs }
    }

    /// The answer to a program's own `choose`.
    pub fn program(&mut self, rank: Rank, count: u32) -> u32 {
        let stream =
            self.programs.entry(rank).or_insert_with(|| Stream::new(self.seed, 2 + u64::from(rank.0)));
        stream.below(count.into()) as u32
    }

    /// A cost, stretched by up to the profile's jitter.
    #[inline(always)]
    pub fn stretch(&mut self, ns: u64) -> u64 {
        match ns.saturating_mul(self.jitter_percent) / 100 {
            0 => ns,
            most => ns.saturating_add(self.schedule.below(most + 1)),
        }
    }

    /// A delay with this mean, from nothing to twice as much. With no jitter it is the mean itself.
    #[inline]
    pub fn spread(&mut self, mean_ns: u64) -> u64 {
        if mean_ns == 0 || self.jitter_percent == 0 {
            mean_ns
        } else {
            self.schedule.below(mean_ns.saturating_mul(2) | 1)
        }
    }
}
