//! What a probe has found, and the profile's file that says so.

use crate::{InputError, Profile};
use rendez_model::source::Source;
use rendez_protocols::profile::Distance;
use serde::Serialize;

/// How a probed profile starts.
pub const PROBED_MARK: &str = "# Measured by `rendez probe`";

/// One key of the profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    /// As `--set` takes it, such as `local.eager_limit`.
    pub key: String,
    /// Its value.
    pub value: String,
    /// False if it could not be determined. The value then assumes the least.
    pub measured: bool,
    /// What was seen, or why nothing could be.
    pub note: String,
}

/// The time of a round in which one rank sends a window of messages, and the other answers with one: of the same size
/// if the window is one, and otherwise of 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Timing {
    /// The link between the two.
    pub distance: Distance,
    /// The length of each message.
    pub size: u64,
    /// How many there are.
    pub window: u64,
    /// The median of several samples.
    pub round_ns: f64,
}

/// The result of [`InstalledLibrary::probe`](crate::InstalledLibrary::probe).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ProbedProfile {
    /// The library's name and version.
    pub library: String,
    /// The command that launched it.
    pub launcher: String,
    /// The profile's keys. All others are as in `portable`.
    pub settings: Vec<Setting>,
    /// The times to which its costs can be fitted.
    pub timings: Vec<Timing>,
    /// How many random scenarios ran as `check` says that they may, under this profile.
    pub scenarios: u32,
    /// How many of those hung.
    pub hangs: u32,
    /// The scenarios whose runs the measurements ruled out. For each, a policy was left open.
    pub contradictions: Vec<String>,
    /// The scenarios in which the library broke a rule of MPI's, each under a comment that says how.
    pub faults: Vec<String>,
}

impl ProbedProfile {
    fn put(&mut self, key: &str, value: impl ToString, measured: bool, note: &str) {
        let setting = Setting { key: key.into(), value: value.to_string(), measured, note: note.into() };
        match self.settings.iter_mut().find(|known| known.key == key) {
            Some(known) => *known = setting,
            None => self.settings.push(setting),
        }
    }

    /// Sets a key, or replaces it, from what was seen.
    pub fn measure(&mut self, key: &str, value: impl ToString, note: &str) {
        self.put(key, value, true, note);
    }

    /// Sets a key that could not be determined, or replaces it.
    pub fn assume(&mut self, key: &str, value: impl ToString, note: &str) {
        self.put(key, value, false, note);
    }

    /// The profile's file. A comment gives each key's source.
    pub fn text(&self) -> String {
        let one_line = |text: &str| text.replace(char::is_control, " ");
        let mut text = format!("{PROBED_MARK}, of the library that `{}` starts.\n", one_line(&self.launcher));
        for table in ["", "local", "remote", "own"] {
            text.extend((!table.is_empty()).then(|| format!("\n[{table}]\n")));
            for Setting { key, value, measured, note } in &self.settings {
                let (within, key) = key.split_once('.').unwrap_or(("", key));
                let is_bare = value.parse::<u64>().is_ok() || value.parse::<bool>().is_ok();
                let value =
                    if is_bare { value.clone() } else { serde_json::json!(one_line(value)).to_string() };
                let line = format!("{key} = {value}");
                let source = if *measured { "" } else { "Not determined: " };
                text.extend((within == table).then(|| format!("{line:32} # {source}{}\n", one_line(note))));
            }
        }
        text
    }

    /// The profile itself.
    pub fn profile(&self) -> Result<Profile, InputError> {
        Profile::parse(&Source::new(&self.library, self.text())?)
    }
}
