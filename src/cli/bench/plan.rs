//! What is to be measured, and what came of it.

use clap::ValueEnum;
use rendez::model::REQUESTS_MAX;
use rendez::model::units::{format_count, format_size};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

/// How many messages a sender has open in the rate and bandwidth rows.
pub const WINDOW: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// Half a round trip, in ns
    Latency,
    /// Messages a second
    Rate,
    /// MB a second
    Bandwidth,
    /// The ns for each message at a depth of the posted queue
    Match,
    /// The same, with every second receive from any source
    Wildcard,
}

impl Metric {
    /// The sizes of its rows, unless the user gives others.
    pub fn sizes(self) -> &'static [usize] {
        match self {
            Metric::Latency => &[8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 2 << 20],
            Metric::Rate => &[8, 64, 512],
            Metric::Bandwidth => &[4 << 10, 64 << 10, 1 << 20],
            Metric::Match => &[100, 1000, 10_000],
            Metric::Wildcard => &[10_000],
        }
    }

    /// Whether a row's size is a queue's depth, and not a message's length.
    pub fn by_depth(self) -> bool {
        matches!(self, Metric::Match | Metric::Wildcard)
    }

    /// The unit that people are shown, and how many of a value's make one.
    pub fn shown_as(self) -> (&'static str, f64) {
        match self {
            Metric::Rate => ("million/s", 1e6),
            Metric::Bandwidth => ("GB/s", 1e3),
            _ => ("ns", 1.0),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The state of a buffer's lines in its own rank's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Cache {
    /// In no cache
    Invalid,
    /// Read, and not written
    Exclusive,
    /// Written
    Modified,
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What is done to the buffers before each round trip of a latency row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffers {
    pub cache: Option<Cache>,
    /// Whether they are newly mapped, so that no registration of them is cached. It needs a `cache`.
    pub fresh: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub metric: Metric,
    pub size: usize,
    /// How far the buffer is pushed out of alignment.
    pub offset: usize,
}

impl Row {
    pub const SIZE_MAX: usize = 64 << 20;

    pub fn new(metric: Metric, size: usize) -> Result<Row, String> {
        let most = match metric {
            Metric::Latency => return Ok(Row { metric, size, offset: 0 }),
            // A window of these takes 1 GiB in each rank.
            Metric::Rate | Metric::Bandwidth => Row::SIZE_MAX / 4,
            Metric::Match | Metric::Wildcard => REQUESTS_MAX as usize - 1,
        };
        if !(1..=most).contains(&size) {
            return Err(format!(
                "{metric} needs a size of at least 1 and at most {}",
                format_count(most as u64)
            ));
        }
        Ok(Row { metric, size, offset: 0 })
    }

    /// Latencies from 0 bytes to 64 MiB: at each power of two, a byte above it, and half way to the next.
    /// Odd sizes use unaligned buffers.
    pub fn sweep() -> Vec<Row> {
        let around =
            (2..26).map(|bits| 1usize << bits).flat_map(|size| [size, size + 1, size + size / 2 + 1]);
        let sizes = (0..4).chain(around).chain([Row::SIZE_MAX]);
        sizes.map(|size| Row { metric: Metric::Latency, size, offset: size % 2 * 3 }).collect()
    }

    /// The most memory that measuring it takes.
    pub fn memory(self) -> usize {
        let buffers = if matches!(self.metric, Metric::Rate | Metric::Bandwidth) { WINDOW } else { 2 };
        self.offset + buffers * self.size.next_multiple_of(4096)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = if self.metric.by_depth() { format_count } else { format_size }(self.size as u64);
        f.pad(&format!("{} {size}, {}", self.metric, self.metric.shown_as().0))
    }
}

/// What the launcher tells both ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub rows: Vec<Row>,
    pub samples: u32,
    /// What each sample's number of rounds is divided by.
    pub sample_divisor: usize,
    pub heap: bool,
    pub touch: bool,
    pub buffers: Buffers,
    /// The file through which they time the floor.
    pub floor: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub value: f64,
    /// The floor just before and just after it.
    pub floor_ns: Option<[f64; 2]>,
}

/// One row of one mechanism on one transport.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    #[serde(flatten)]
    pub row: Row,
    /// The median sample.
    #[serde(flatten)]
    pub median: Sample,
    pub samples: Vec<Sample>,
}

impl Figure {
    pub fn new(row: Row, mut samples: Vec<Sample>) -> Figure {
        samples.sort_by(|a, b| a.value.total_cmp(&b.value));
        Figure { row, median: samples[samples.len() / 2], samples }
    }
}
