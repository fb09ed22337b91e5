//! Accesses to files, and which pairs of them do not commute.

use std::ops::Range;
use std::path::{Path, PathBuf};

/// One use of a file or folder by a rank.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The absolute path as the program sees it, without symbolic links.
    pub path: PathBuf,
    /// Whether it changes something, or would have in another order. Two accesses that do not never conflict.
    pub writes: bool,
    /// What it reads or changes.
    pub aspect: Aspect,
}

/// The part of a file or folder that an [`Access`] concerns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Aspect {
    /// The name: a lookup found it, or it was made, removed or renamed.
    Name,
    /// A lookup did not find the name.
    Absence,
    /// `O_CREAT` without `O_EXCL`, which leaves the same file whichever rank comes first.
    OpenOrCreate {
        /// Whether this call made the file. Otherwise an earlier call of the run did.
        created: bool,
    },
    /// The names in a folder.
    Listing,
    /// What `stat` tells, extended attributes, and locks.
    Attributes,
    /// These bytes.
    Contents(Range<u64>),
    /// The zeros that a write beyond the end of a file leaves before it.
    Hole(Range<u64>),
}

impl Aspect {
    /// Every byte of a file.
    pub(crate) const ALL_CONTENTS: Aspect = Aspect::Contents(0..u64::MAX);
}

impl Access {
    /// Whether the order of the two can matter, if different ranks make them. If so, one's path is the
    /// other's or an ancestor of it.
    pub fn conflicts_with(&self, other: &Access) -> bool {
        self.affects(other) || other.affects(self)
    }

    /// Whether this changes something that `other` reads or changes.
    fn affects(&self, other: &Access) -> bool {
        let same = self.path == other.path;
        let overlap = |a: &Range<u64>, b: &Range<u64>| a.start < b.end && b.start < a.end;
        let is_parent = |path: &Path| self.path.parent() == Some(path);
        self.writes
            && match (&self.aspect, &other.aspect) {
                (Aspect::Name | Aspect::OpenOrCreate { .. }, Aspect::Listing) if is_parent(&other.path) => {
                    true
                }
                (Aspect::Name, _) => other.path.starts_with(&self.path),
                (Aspect::OpenOrCreate { .. }, Aspect::Absence) => other.path.starts_with(&self.path),
                (Aspect::OpenOrCreate { created }, Aspect::Name) => same && *created,
                // Permissions decide whether a file can be opened, and whether a folder's names can change.
                (Aspect::Attributes, Aspect::Name | Aspect::OpenOrCreate { .. }) => {
                    same || (other.writes && other.path.parent() == Some(&self.path))
                }
                (Aspect::Attributes | Aspect::Contents(_), Aspect::Attributes) => same,
                (Aspect::Contents(ours), Aspect::Contents(theirs)) => same && overlap(ours, theirs),
                (Aspect::Hole(ours), Aspect::Contents(theirs)) => {
                    same && !other.writes && overlap(ours, theirs)
                }
                _ => false,
            }
    }
}
