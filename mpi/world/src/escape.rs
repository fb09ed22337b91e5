//! What cannot be contained: the user allows it, or it is refused by name.

use std::fmt;
use std::str::FromStr;

/// A way of affecting the machine that the user may allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Escape {
    /// Sockets that have an address.
    Network,
    /// The real files, and with them the devices: no call on a file is watched.
    Files,
    /// Devices, and the kernel's settings under `/proc` and `/sys`.
    Devices,
    /// System V IPC, POSIX message queues, and named pipes that the run did not make.
    Ipc,
    /// Signals to processes that the rank did not start, and tracing them.
    Signals,
}

impl Escape {
    /// Every escape.
    pub const ALL: [Escape; 5] =
        [Escape::Network, Escape::Files, Escape::Devices, Escape::Ipc, Escape::Signals];

    /// The word that stands for it on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Escape::Network => "network",
            Escape::Files => "files",
            Escape::Devices => "devices",
            Escape::Ipc => "ipc",
            Escape::Signals => "signals",
        }
    }
}

impl fmt::Display for Escape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Escape {
    type Err = String;

    fn from_str(word: &str) -> Result<Escape, String> {
        let found = Escape::ALL.into_iter().find(|escape| escape.name().eq_ignore_ascii_case(word.trim()));
        found.ok_or_else(|| format!("`{word}` is not one of {}", Escape::ALL.map(Escape::name).join(", ")))
    }
}

/// Something that a process tried and that cannot be contained. It is displayed as a predicate, such as
/// "connects a socket to 10.0.0.1:80".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    escape: Escape,
    predicate: String,
}

impl Refusal {
    pub(crate) fn new(escape: Escape, predicate: impl Into<String>) -> Refusal {
        Refusal { escape, predicate: predicate.into() }
    }

    /// What the user would have to allow.
    pub fn escape(&self) -> Escape {
        self.escape
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.predicate)
    }
}
