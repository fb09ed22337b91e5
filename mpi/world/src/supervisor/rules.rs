//! Which system calls are trapped, and what serves each. Both the filter and the dispatch come from this table.

use std::collections::HashMap;
use std::ffi::c_long;
use std::sync::LazyLock;

use libc::*;

use super::attributes::TimeUnit;
use super::call::{Call, Outcome, Reply, refuse};
use super::descriptors::{Buffers, CURRENT_OFFSET};
use crate::Escape::{self, Devices, Files, Ipc, Network, Signals};
use crate::process::START_COOKIE;
use crate::seccomp::Exemption::{self, Above, AnyBit, Below, Masked};
use crate::seccomp::{Action, Entry, NATIVE_ARCH, compile};

/// The same on every architecture, but not in the `libc` crate for each.
const SYS_FCHMODAT2: c_long = 452;

struct Rule {
    number: c_long,
    /// The rule applies unless all of these are allowed.
    guards: &'static [Escape],
    exemptions: &'static [Exemption],
    treatment: Treatment,
}

enum Treatment {
    Serve(fn(&mut Call<'_>) -> Outcome),
    /// Refused with this predicate.
    Refuse(&'static str),
    /// The call fails as on an older kernel or a simpler disk, and programs use another.
    Fail(i32),
}

impl Rule {
    fn unless(self, exemptions: &'static [Exemption]) -> Rule {
        Rule { exemptions, ..self }
    }
}

fn serve(guards: &'static [Escape], number: c_long, handler: fn(&mut Call<'_>) -> Outcome) -> Rule {
    Rule { number, guards, exemptions: &[], treatment: Treatment::Serve(handler) }
}

fn file(number: c_long, handler: fn(&mut Call<'_>) -> Outcome) -> Rule {
    serve(&[Files], number, handler)
}

/// A call that may write to a file or to a connected socket.
fn output(number: c_long, handler: fn(&mut Call<'_>) -> Outcome) -> Rule {
    serve(&[Files, Network], number, handler)
}

/// Descriptors 1000 and 1001, which lead to the checker.
const fn checker_descriptor(argument: usize) -> Exemption {
    Masked { argument, mask: !1, value: 1000 }
}

const CHECKER: &[Exemption] = &[checker_descriptor(0)];
const STREAM_OR_CHECKER: &[Exemption] = &[Below { argument: 0, limit: 3 }, checker_descriptor(0)];
const STARTING: Exemption = Masked { argument: 5, mask: !0, value: START_COOKIE };
const NO_STREAM: Exemption = Above { argument: 1, limit: 2 };

static RULES: LazyLock<HashMap<u32, Rule>> = LazyLock::new(|| {
    let groups =
        [path_rules(), old_rules(), descriptor_rules(), socket_rules(), process_rules(), unserved_rules()];
    groups.into_iter().flatten().map(|rule| (rule.number as u32, rule)).collect()
});

/// The seccomp filter that contains all but what is `allowed`.
pub fn filter(allowed: &[Escape]) -> Vec<sock_filter> {
    let applying = RULES.iter().filter(|(_, rule)| rule.guards.iter().any(|it| !allowed.contains(it)));
    let entries = applying.map(|(&number, rule)| {
        let action =
            if let Treatment::Fail(errno) = rule.treatment { Action::Fail(errno) } else { Action::Notify };
        Entry { number, action, exemptions: rule.exemptions }
    });
    compile(entries.collect())
}

impl Call<'_> {
    pub fn dispatch(&mut self) -> Outcome {
        match RULES.get(&self.request.number).filter(|_| self.request.arch == NATIVE_ARCH) {
            Some(Rule { treatment: Treatment::Serve(handler), .. }) => handler(self),
            Some(Rule { treatment: Treatment::Refuse(predicate), guards, .. }) => {
                refuse(guards[0], *predicate)
            }
            _ => {
                let escape = Escape::ALL.into_iter().find(|&it| !self.allows(it)).unwrap_or(Files);
                refuse(escape, "runs a program of another architecture")
            }
        }
    }
}

fn path_rules() -> Vec<Rule> {
    vec![
        file(SYS_openat, |c| c.open(c.path_at(0), c.int(2), c.int(3))),
        file(SYS_truncate, |c| c.truncate(c.path(0), c.word(1))),
        file(SYS_mkdirat, |c| c.make_folder(c.path_at(0), c.int(2))),
        file(SYS_mknodat, |c| c.make_node(c.path_at(0), c.int(2))),
        file(SYS_symlinkat, |c| c.make_symlink(c.path(0), c.path_at(1))),
        file(SYS_linkat, |c| c.link(c.path_at(0), c.path_at(2), c.int(4))),
        file(SYS_unlinkat, |c| c.remove(c.path_at(0), c.int(2))),
        file(SYS_RENAMEAT, |c| c.rename(c.path_at(0), c.path_at(2), 0)),
        file(SYS_renameat2, |c| c.rename(c.path_at(0), c.path_at(2), c.int(4))),
        file(SYS_newfstatat, |c| c.stat(c.path_at(0).with_flags(c.int(3)), c.word(2))).unless(CHECKER),
        file(SYS_fstat, |c| c.stat(c.descriptor(0), c.word(1))).unless(CHECKER),
        file(SYS_statfs, |c| c.statfs(c.path(0), c.word(1))),
        file(SYS_faccessat, |c| c.access(c.path_at(0), c.int(2))),
        file(SYS_faccessat2, |c| c.access(c.path_at(0).with_flags(c.int(3)), c.int(2))),
        file(SYS_readlinkat, |c| c.read_link(c.path_at(0), c.word(2), c.int(3))),
        file(SYS_fchmod, |c| c.set_mode(c.descriptor(0), c.int(1))),
        file(SYS_fchmodat, |c| c.set_mode(c.path_at(0), c.int(2))),
        file(SYS_FCHMODAT2, |c| c.set_mode(c.path_at(0).with_flags(c.int(3)), c.int(2))),
        file(SYS_fchown, |c| c.set_owner(c.descriptor(0), c.int(1), c.int(2))),
        file(SYS_fchownat, |c| c.set_owner(c.path_at(0).with_flags(c.int(4)), c.int(2), c.int(3))),
        file(SYS_utimensat, |c| {
            c.set_times(c.path_at(0).with_flags(c.int(3)), c.word(2), TimeUnit::Nanoseconds)
        }),
        file(SYS_getxattr, |c| c.read_xattr(c.path(0), Some(c.word(1)), c.word(2), c.word(3))),
        file(SYS_lgetxattr, |c| c.read_xattr(c.path(0).no_follow(), Some(c.word(1)), c.word(2), c.word(3))),
        file(SYS_fgetxattr, |c| c.read_xattr(c.descriptor(0), Some(c.word(1)), c.word(2), c.word(3))),
        file(SYS_listxattr, |c| c.read_xattr(c.path(0), None, c.word(1), c.word(2))),
        file(SYS_llistxattr, |c| c.read_xattr(c.path(0).no_follow(), None, c.word(1), c.word(2))),
        file(SYS_flistxattr, |c| c.read_xattr(c.descriptor(0), None, c.word(1), c.word(2))),
        file(SYS_setxattr, |c| c.set_xattr(c.path(0))),
        file(SYS_lsetxattr, |c| c.set_xattr(c.path(0).no_follow())),
        file(SYS_fsetxattr, |c| c.set_xattr(c.descriptor(0))),
        file(SYS_removexattr, |c| c.remove_xattr(c.path(0), c.word(1))),
        file(SYS_lremovexattr, |c| c.remove_xattr(c.path(0).no_follow(), c.word(1))),
        file(SYS_fremovexattr, |c| c.remove_xattr(c.descriptor(0), c.word(1))),
        file(SYS_chdir, |c| c.change_folder(c.path(0))),
        file(SYS_fchdir, |c| c.change_folder(c.descriptor(0))),
        file(SYS_getcwd, |c| c.name_working_folder(c.word(0), c.word(1))),
        file(SYS_execve, |c| c.execute(c.path(0))).unless(&[STARTING]),
        file(SYS_execveat, |c| c.execute(c.path_at(0).with_flags(c.int(4)))),
    ]
}

/// The `libc` crate lacks this one for AArch64.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
/// Likewise.
const SYS_SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };
/// Likewise.
const SYS_SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };

/// The calls that newer architectures have only in their `*at` form.
#[cfg(target_arch = "x86_64")]
fn old_rules() -> Vec<Rule> {
    vec![
        file(SYS_open, |c| c.open(c.path(0), c.int(1), c.int(2))),
        file(SYS_creat, |c| c.open(c.path(0), O_CREAT | O_WRONLY | O_TRUNC, c.int(1))),
        file(SYS_mkdir, |c| c.make_folder(c.path(0), c.int(1))),
        file(SYS_mknod, |c| c.make_node(c.path(0), c.int(1))),
        file(SYS_symlink, |c| c.make_symlink(c.path(0), c.path(1))),
        file(SYS_link, |c| c.link(c.path(0), c.path(1), 0)),
        file(SYS_unlink, |c| c.remove(c.path(0), 0)),
        file(SYS_rmdir, |c| c.remove(c.path(0), AT_REMOVEDIR)),
        file(SYS_rename, |c| c.rename(c.path(0), c.path(1), 0)),
        file(SYS_stat, |c| c.stat(c.path(0), c.word(1))),
        file(SYS_lstat, |c| c.stat(c.path(0).no_follow(), c.word(1))),
        file(SYS_access, |c| c.access(c.path(0), c.int(1))),
        file(SYS_readlink, |c| c.read_link(c.path(0), c.word(1), c.int(2))),
        file(SYS_chmod, |c| c.set_mode(c.path(0), c.int(1))),
        file(SYS_chown, |c| c.set_owner(c.path(0), c.int(1), c.int(2))),
        file(SYS_lchown, |c| c.set_owner(c.path(0).no_follow(), c.int(1), c.int(2))),
        file(SYS_utime, |c| c.set_times(c.path(0), c.word(1), TimeUnit::Seconds)),
        file(SYS_utimes, |c| c.set_times(c.path(0), c.word(1), TimeUnit::Microseconds)),
        file(SYS_futimesat, |c| c.set_times(c.path_at(0), c.word(2), TimeUnit::Microseconds)),
        output(SYS_dup2, |c| c.redirect()).unless(&[NO_STREAM]),
        refused(&[Files], SYS_getdents, "reads a folder with the obsolete getdents"),
        failing(SYS_inotify_init, ENOSYS),
    ]
}

#[cfg(not(target_arch = "x86_64"))]
fn old_rules() -> Vec<Rule> {
    Vec::new()
}

fn descriptor_rules() -> Vec<Rule> {
    vec![
        file(SYS_read, |c| c.read(Buffers::One, CURRENT_OFFSET)).unless(STREAM_OR_CHECKER),
        file(SYS_readv, |c| c.read(Buffers::Vector, CURRENT_OFFSET)).unless(STREAM_OR_CHECKER),
        file(SYS_pread64, |c| c.read(Buffers::One, c.word(3))).unless(STREAM_OR_CHECKER),
        file(SYS_preadv, |c| c.read(Buffers::Vector, c.word(3))).unless(STREAM_OR_CHECKER),
        file(SYS_preadv2, |c| c.read(Buffers::Vector, c.word(3))).unless(STREAM_OR_CHECKER),
        output(SYS_write, |c| c.write(Buffers::One, CURRENT_OFFSET, 0)).unless(STREAM_OR_CHECKER),
        output(SYS_writev, |c| c.write(Buffers::Vector, CURRENT_OFFSET, 0)).unless(STREAM_OR_CHECKER),
        file(SYS_pwrite64, |c| c.write(Buffers::One, c.word(3), 0)).unless(STREAM_OR_CHECKER),
        file(SYS_pwritev, |c| c.write(Buffers::Vector, c.word(3), 0)).unless(STREAM_OR_CHECKER),
        output(SYS_pwritev2, |c| c.write(Buffers::Vector, c.word(3), c.int(5))).unless(STREAM_OR_CHECKER),
        file(SYS_ftruncate, |c| c.write_anywhere(c.int(0))).unless(CHECKER),
        file(SYS_fallocate, |c| c.write_anywhere(c.int(0))).unless(CHECKER),
        output(SYS_SENDFILE, |c| c.transfer(c.int(1), c.int(0))),
        output(SYS_splice, |c| c.transfer(c.int(0), c.int(2))),
        file(SYS_copy_file_range, |c| c.transfer(c.int(0), c.int(2))),
        file(SYS_lseek, |c| c.seek_from_end())
            .unless(const { &[Below { argument: 2, limit: SEEK_END as u32 }, checker_descriptor(0)] }),
        file(SYS_getdents64, |c| c.read_folder(c.int(0), c.word(1), c.int(2) as u32)),
        // The dynamic loader sets `MAP_DENYWRITE`, and has read the file before it maps it.
        file(SYS_mmap, |c| c.map()).unless(
            const {
                &[AnyBit { argument: 3, mask: (MAP_ANONYMOUS | MAP_DENYWRITE) as u32 }, checker_descriptor(4)]
            },
        ),
        file(SYS_flock, |c| c.lock()),
        file(SYS_fcntl, |c| match c.int(1) {
            F_GETLK | F_SETLK | F_SETLKW | F_OFD_GETLK | F_OFD_SETLK | F_OFD_SETLKW => c.lock(),
            _ => Ok(Reply::Resume),
        })
        .unless(&[
            Below { argument: 1, limit: F_GETLK as u32 },
            Above { argument: 1, limit: F_OFD_SETLKW as u32 },
        ]),
        // These are the requests of terminals, and of userfaultfd.
        file(SYS_ioctl, |c| c.control()).unless(&[
            Masked { argument: 1, mask: 0xff00, value: 0x5400 },
            Masked { argument: 1, mask: 0xff00, value: 0xaa00 },
        ]),
        output(SYS_close, |c| c.close_stream()).unless(&[Above { argument: 0, limit: 2 }]),
        output(SYS_close_range, |c| c.close_stream()).unless(&[Above { argument: 0, limit: 2 }]),
        output(SYS_dup, |c| if c.has_closed_stream() { c.redirect() } else { Ok(Reply::Resume) }),
        output(SYS_dup3, |c| c.redirect()).unless(&[NO_STREAM, STARTING]),
    ]
}

fn socket_rules() -> Vec<Rule> {
    vec![
        output(SYS_connect, |c| c.connect()),
        output(SYS_bind, |c| c.bind()),
        serve(&[Network], SYS_sendto, |c| c.send_to(c.word(4), c.int(5) as u32)).unless(CHECKER),
        serve(&[Network], SYS_sendmsg, |c| c.send_messages(1)).unless(CHECKER),
        serve(&[Network], SYS_sendmmsg, |c| c.send_messages(c.int(2) as u32)).unless(CHECKER),
        refused(&[Network], SYS_listen, "listens on a socket"),
    ]
}

fn process_rules() -> Vec<Rule> {
    const LOCKS: u32 = RLIMIT_LOCKS as _;
    vec![
        serve(&[Signals], SYS_kill, |c| c.kill(c.int(0), c.int(1))),
        serve(&[Signals], SYS_tkill, |c| c.signal(c.int(0), c.int(1))),
        serve(&[Signals], SYS_tgkill, |c| c.signal(c.int(0), c.int(2))),
        serve(&[Signals], SYS_rt_sigqueueinfo, |c| c.signal(c.int(0), c.int(1))),
        serve(&[Signals], SYS_rt_tgsigqueueinfo, |c| c.signal(c.int(0), c.int(2))),
        serve(&[Signals], SYS_pidfd_send_signal, |c| c.signal_by_descriptor(c.int(0), c.int(1))),
        serve(&[Signals], SYS_ptrace, |c| c.reach(c.int(1), "traces")),
        serve(&[Signals], SYS_process_vm_writev, |c| c.reach(c.int(0), "writes to the memory of")),
        serve(&Escape::ALL, SYS_rt_sigaction, |c| c.handle_children(c.word(1))).unless(&[
            Below { argument: 0, limit: SIGCHLD as u32 },
            Above { argument: 0, limit: SIGCHLD as u32 },
        ]),
        serve(&Escape::ALL, SYS_setsid, |c| c.regroup()),
        serve(&Escape::ALL, SYS_setpgid, |c| c.regroup()),
        serve(&Escape::ALL, SYS_SETRLIMIT, |c| c.limit_locks(c.word(1)))
            .unless(&[Below { argument: 0, limit: LOCKS }, Above { argument: 0, limit: LOCKS }]),
        serve(&Escape::ALL, SYS_prlimit64, |c| c.limit_locks(c.word(2)))
            .unless(&[Below { argument: 1, limit: LOCKS }, Above { argument: 1, limit: LOCKS }]),
    ]
}

fn refused(guards: &'static [Escape], number: c_long, predicate: &'static str) -> Rule {
    Rule { number, guards, exemptions: &[], treatment: Treatment::Refuse(predicate) }
}

fn failing(number: c_long, errno: i32) -> Rule {
    Rule { number, guards: &[Files], exemptions: &[], treatment: Treatment::Fail(errno) }
}

fn unserved_rules() -> Vec<Rule> {
    let mut rules = vec![
        refused(&[Files], SYS_io_setup, "uses the kernel's asynchronous I/O (io_setup)"),
        // A ring can open files and sockets without any system call.
        serve(&[Files, Network], SYS_io_uring_setup, |c| {
            refuse(if c.allows(Files) { Network } else { Files }, "uses io_uring")
        }),
        failing(SYS_statx, ENOSYS),
        failing(SYS_openat2, ENOSYS),
        failing(SYS_inotify_init1, ENOSYS),
        failing(SYS_fanotify_init, ENOSYS),
        failing(SYS_name_to_handle_at, EOPNOTSUPP),
        failing(SYS_open_by_handle_at, EPERM),
    ];
    let mut refuse_all = |guards, numbers: &[c_long], predicate| {
        rules.extend(numbers.iter().map(|&number| refused(guards, number, predicate)));
    };
    refuse_all(&[Ipc], &[SYS_shmget, SYS_shmat, SYS_shmctl], "uses System V shared memory");
    refuse_all(&[Ipc], &[SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl], "uses System V semaphores");
    refuse_all(&[Ipc], &[SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl], "uses a System V message queue");
    refuse_all(&[Ipc], &[SYS_mq_open, SYS_mq_unlink], "uses a POSIX message queue");
    refuse_all(&[Devices], &[SYS_add_key, SYS_request_key, SYS_keyctl], "uses the kernel's keyrings");
    let mounts = [SYS_mount, SYS_umount2, SYS_fsopen, SYS_open_tree, SYS_chroot, SYS_pivot_root, SYS_setns];
    refuse_all(&[Files], &mounts, "changes its mounts or its root folder");
    rules
}
