//! What a rank is told when it starts.

use crate::Environment;
use crate::agent::StackId;
use serde::{Deserialize, Serialize};

/// At which calls a rank pauses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    /// At every one.
    #[default]
    EveryCall,
    /// At those that can block or have a result.
    BlockingCalls,
    /// Only at those that have a result. It goes on past a send or a barrier, of which the checker may find that it
    /// never returns.
    Results,
}

/// Which receive buffers have their bytes changed for as long as they are pending, to show whether the program reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Poison {
    /// None, in the run with which the others are compared.
    Nothing,
    /// Those of this call stack.
    Site(StackId),
    /// All.
    All,
}

/// The settings of one rank, which its wrappers and children inherit too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// Its rank.
    pub rank: u32,
    /// How many there are.
    pub ranks: u32,
    /// How the run settles each freedom.
    pub environment: Environment,
    /// Whether the library may be any that MPI allows, and not one that a profile describes.
    pub portable: bool,
    /// How many consecutive ranks the profile puts on a host; 0 puts all on one.
    pub ranks_per_host: u32,
    /// The profile's bound on tags, if there is a profile.
    pub tag_max: Option<u32>,
    /// Whether a simulation keeps its clock.
    pub timed: bool,
    /// Whether it reports the processor time that it spends between calls.
    pub measures_computing: bool,
    /// Where it waits for the checker.
    pub pace: Pace,
    /// Whether the checker tells it when a request that it has freed ends.
    pub hears_of_freed: bool,
    /// Whether nothing but the rank itself can see its files, so that its writes to them may be put off.
    pub defers_writes: bool,
    /// Whether it runs one thread at a time, in the order that the checker chooses.
    pub schedules_threads: bool,
    /// Whether it waits for a debugger, and runs as plainly as it can.
    pub debugged: bool,
    /// Once its snapshots take more bytes, it says that it is [full](crate::Pause::is_full).
    pub snapshot_bytes_max: u64,
    /// The most real time for which it fails polls without a word to the checker.
    pub failing_ms_max: u32,
    /// What it poisons, in place of protecting its pending buffers.
    pub poison: Option<Poison>,
}

impl Launch {
    /// The environment variable that holds it.
    pub const VARIABLE: &std::ffi::CStr = c"RENDEZ_RANK";

    /// The virtual process number of rank 0. No real process has one so high.
    pub const FIRST_PID: u32 = 1 << 22;

    const BYTES: usize = 64;

    /// The value of the variable. It is always equally long, so that a rank's stack always starts at one address.
    pub fn to_text(self) -> String {
        let mut bytes = [0; Launch::BYTES];
        postcard::to_slice(&self, &mut bytes).expect("there is room for every field");
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Reads what [`Launch::to_text`] wrote, without allocating.
    pub fn from_text(text: &str) -> Option<Launch> {
        let mut bytes = [0; Launch::BYTES];
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = u8::from_str_radix(text.get(2 * index..2 * index + 2)?, 16).ok()?;
        }
        postcard::from_bytes(&bytes).ok()
    }
}
