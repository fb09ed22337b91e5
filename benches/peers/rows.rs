//! The patterns of `traffic.c`, and the sizes that a seed gives them.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use std::fmt;

/// Each pattern gets one size between each of these and the next, evenly on a logarithmic scale.
const BANDS: [u64; 7] = [8, 64, 1 << 10, 8 << 10, 64 << 10, 512 << 10, 4 << 20];
/// A row from this size is long, and is set beside the hardware's limit.
const LONG_FROM: u64 = 8 << 10;
/// A window has at most so many bytes.
const WINDOW_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Pattern {
    pub name: &'static str,
    /// How many messages a rank receives at once, if they are not too long.
    window: u64,
    /// How many windows cross between the ranks in a round.
    windows: u64,
    /// Whether every byte is written before it is sent.
    pub is_written: bool,
}

const fn unchanged(name: &'static str, window: u64, windows: u64) -> Pattern {
    Pattern { name, window, windows, is_written: false }
}

const fn written(name: &'static str, window: u64) -> Pattern {
    Pattern { name, window, windows: 2, is_written: true }
}

const PATTERNS: [Pattern; 11] = [
    unchanged("ping-pong", 1, 2),
    unchanged("one-way", 64, 1),
    unchanged("both-ways", 64, 2),
    unchanged("sendrecv", 1, 2),
    written("halo", 1),
    written("halo-of-four", 4),
    unchanged("bcast", 1, 1),
    unchanged("reduce", 1, 1),
    unchanged("allreduce", 1, 2),
    unchanged("allgather", 1, 2),
    unchanged("alltoall", 1, 2),
];

/// One pattern at one size.
#[derive(Clone, Copy)]
pub struct Row {
    pub pattern: Pattern,
    pub bytes: u64,
}

impl Row {
    /// The barrier, and then each pattern at its sizes, which are whole numbers of doubles.
    pub fn all(seed: u64) -> Vec<Row> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut rows = vec![Row { pattern: unchanged("barrier", 1, 0), bytes: 0 }];
        for pattern in PATTERNS {
            for band in BANDS.windows(2) {
                let share = f64::from(random.next_u32()) / f64::from(u32::MAX);
                let bytes = band[0] as f64 * ((band[1] / band[0]) as f64).powf(share);
                rows.push(Row { pattern, bytes: bytes as u64 / 8 * 8 });
            }
        }
        rows
    }

    fn window(self) -> u64 {
        self.pattern.window.min(WINDOW_BYTES_MAX / self.bytes.max(1))
    }

    /// How many messages of its size cross in a round.
    pub fn messages(self) -> u64 {
        self.window() * self.pattern.windows
    }

    /// Its argument to `traffic.c` or `limit.c`, under the name that the program knows.
    pub fn argument(self, name: &str) -> String {
        format!("{name}:{}:{}", self.bytes, self.window())
    }

    /// The ways of `limit.c` by which its bytes could move. A short row has no such limit.
    pub fn ways(self) -> &'static [&'static str] {
        match (self.bytes >= LONG_FROM, self.pattern.is_written) {
            (false, _) => &[],
            (true, true) => &["cached", "streamed"],
            (true, false) => &["cached", "streamed", "direct"],
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} B", self.pattern.name, rendez::model::units::format_count(self.bytes))
    }
}
