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

    /// Serves `sigaction` for `SIGCHLD`, by adding `SA_RESTART`. A signal interrupts a call that the supervisor has
    /// yet to receive, so without it `test -f` could fail in a shell whenever one of its children ends.
    pub fn handle_children(&self, action: u64) -> Outcome {
        // The flags follow the handler. The C library passes a copy of the program's structure.
        if action != 0
            && let Ok(words) = self.request.read_words(action, 2)
        {
            _ = self.request.write(action + 8, &(words[1] | libc::SA_RESTART as u64));
        }
        Ok(Reply::Resume)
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
