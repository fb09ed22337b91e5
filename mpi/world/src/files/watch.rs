//! Files that a process uses without calls that the supervisor sees: through a shared mapping, or as its
//! standard output. They are polled whenever the checker asks what has happened.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::store::can_lease;
use super::{Node, Overlay};
use crate::Aspect;
use crate::log::Log;
use crate::process::Tag;

#[derive(PartialEq, Eq)]
pub enum Untrapped {
    /// The file is at descriptor 0, 1 or 2, and open for writing.
    Stream,
    Mapping {
        tree: Tag,
        range: Range<u64>,
        writable: bool,
    },
}

pub struct Watch {
    log: Weak<Log>,
    node: Node,
    how: Untrapped,
    /// None if the file may not be read.
    file: Option<File>,
    seen: Option<Stamp>,
}

#[derive(PartialEq, Eq)]
struct Stamp {
    size: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl Overlay {
    /// Starts to report the use of `node` to `log`.
    pub fn watch(&mut self, log: &Arc<Log>, node: &Node, how: Untrapped) {
        // This keeps the list short under a script that redirects one command after another.
        self.poll_watches_of(log);
        let is_same =
            |it: &Watch| it.log.as_ptr() == Arc::as_ptr(log) && it.node.id == node.id && it.how == how;
        if !self.watches.iter().any(is_same) {
            let needs_file = !matches!(how, Untrapped::Mapping { writable: false, .. });
            let file = needs_file.then(|| File::open(self.backing(node)).ok()).flatten();
            let seen = self.stamp(node);
            self.watches.push(Watch { log: Arc::downgrade(log), node: node.clone(), how, file, seen });
        }
        log.has_watches.store(true, Ordering::Release);
    }

    /// Whether a process may have mapped the user's own `node`, and so would not see writes to a copy.
    pub fn is_mapped_original(&self, node: &Node) -> bool {
        !self.is_stored(node)
            && self.watches.iter().any(|it| it.node.id == node.id && it.log.strong_count() > 0)
    }

    pub(super) fn poll_watches(&mut self) {
        self.poll_some(|watch| !matches!(watch.how, Untrapped::Mapping { writable: false, .. }));
    }

    pub fn poll_watches_of(&mut self, log: &Arc<Log>) {
        let is_own = |watch: &Watch| watch.log.as_ptr() == Arc::as_ptr(log);
        self.poll_some(is_own);
        // A mapping of one of the user's files cannot change, so there is no need to poll it.
        let remains = self.watches.iter().any(|watch| is_own(watch) && self.is_stored(&watch.node));
        log.has_watches.store(remains, Ordering::Release);
    }

    fn poll_some(&mut self, wanted: impl Fn(&Watch) -> bool) {
        let mut watches = std::mem::take(&mut self.watches);
        watches.retain_mut(|watch| !wanted(watch) || self.poll(watch));
        self.watches = watches;
    }

    /// Reports what may have happened to the file, and tells whether more can.
    fn poll(&mut self, watch: &mut Watch) -> bool {
        // This comes first, so that a write just before the file is closed is seen.
        let mut has_writer = !watch.file.as_ref().is_some_and(|file| can_lease(file.as_fd(), libc::F_RDLCK));
        let (writes, aspect) = match &watch.how {
            Untrapped::Mapping { tree, range, writable } => {
                // On overlayfs, as in a container, a lease is granted in spite of a mapping.
                has_writer = has_writer || tree.has_mapped(self.backing(&watch.node));
                (*writable, Aspect::Contents(range.clone()))
            }
            Untrapped::Stream => {
                let stamp = self.stamp(&watch.node);
                if stamp == watch.seen {
                    return has_writer;
                }
                watch.seen = stamp;
                (true, Aspect::ALL_CONTENTS)
            }
        };
        if writes {
            self.mark_changed(&watch.node);
        }
        let Some(log) = watch.log.upgrade() else { return false };
        log.record(&self.path_of(&watch.node), writes, aspect);
        has_writer
    }

    fn stamp(&self, node: &Node) -> Option<Stamp> {
        let metadata = self.backing(node).metadata().ok()?;
        Some(Stamp { size: metadata.len(), seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() })
    }
}
