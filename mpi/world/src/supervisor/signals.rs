//! Calls that reach other processes, or that would hide a process from its tree.

use std::sync::atomic::Ordering;

use rustix::io::Errno;
use rustix::process::Pid;

use super::call::{Call, Outcome, Reply, fail, refuse};
use crate::Escape;
use crate::process::Tag;

impl Call<'_> {
    /// Lets the call go ahead unless `process` exists outside the tree. `verb` says what the call does to it.
    pub fn reach(&self, process: i32, verb: &str) -> Outcome {
        match Tag::of(process) {
            _ if process <= 0 => Ok(Reply::Resume),
            Err(Errno::SRCH) => Ok(Reply::Resume),
            Ok(tag) if tag == self.tree.tag => Ok(Reply::Resume),
            _ => refuse(Escape::Signals, format!("{verb} a process that it did not start")),
        }
    }

    pub fn signal(&self, process: i32, signal: i32) -> Outcome {
        if signal == 0 {
            Ok(Reply::Resume)
        } else {
            self.reach(process, &format!("sends signal {signal} to"))
        }
    }

    pub fn kill(&self, target: i32, signal: i32) -> Outcome {
        if target >= 0 || signal == 0 {
            return self.signal(target, signal);
        }
        let group = target.saturating_neg();
        let exists = Pid::from_raw(group)
            .is_some_and(|it| rustix::process::test_kill_process_group(it) != Err(Errno::SRCH));
        if target == -1 || (exists && !self.tree.has_group(group)) {
            return refuse(
                Escape::Signals,
                format!("sends signal {signal} to processes that it did not start"),
            );
        }
        Ok(Reply::Resume)
    }

    pub fn signal_by_descriptor(&self, descriptor: i32, signal: i32) -> Outcome {
        // The descriptor of a process that has ended names none.
        self.signal(self.request.pidfd_target(descriptor).map_err(|_| Errno::SRCH)?, signal)
    }

    pub fn regroup(&self) -> Outcome {
        self.tree.regrouped.store(true, Ordering::SeqCst);
        Ok(Reply::Resume)
    }

    /// Protects `RLIMIT_LOCKS`, which labels the process. `new_limit` is null in a call that only reads it.
    pub fn limit_locks(&self, new_limit: u64) -> Outcome {
        if new_limit == 0 { Ok(Reply::Resume) } else { fail(Errno::PERM) }
    }
}
