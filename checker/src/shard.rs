//! One share of work that several jobs divide.

use std::str::FromStr;

/// One of several jobs that divide a sweep or a search between them. It is written `I/N`, with `I` from 1 to `N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Default for Shard {
    fn default() -> Shard {
        Shard::WHOLE
    }
}

impl Shard {
    /// All of the work.
    pub const WHOLE: Shard = Shard { index: 0, count: 1 };

    /// The `number`th of `count` shares, from 1; `None` if there is no such share.
    pub fn new(number: u64, count: u64) -> Option<Shard> {
        (1..=count).contains(&number).then(|| Shard { index: number - 1, count })
    }

    /// Its `I`.
    pub fn number(self) -> u64 {
        self.index + 1
    }

    /// Its `N`.
    pub fn count(self) -> u64 {
        self.count
    }

    /// Whether the piece of work at this position, from 0, falls to this shard.
    pub fn owns(self, position: u64) -> bool {
        position % self.count == self.index
    }

    /// How many of so many pieces of work fall to this shard.
    pub(crate) fn share_of(self, pieces: u64) -> u64 {
        pieces.saturating_sub(self.index).div_ceil(self.count)
    }

    /// The position of this shard's `nth` piece of work.
    pub(crate) fn position(self, nth: u64) -> u64 {
        nth.saturating_mul(self.count).saturating_add(self.index)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
        let shard = numbers.and_then(|(number, count)| Shard::new(number, count));
        shard.ok_or_else(|| format!("`{text}` is not a shard; write I/N, with I from 1 to N"))
    }
}
