//! Starts a process under a seccomp filter, at the cost of a `vfork`.

#![allow(unsafe_code, reason = "the child shares this process's memory until it executes its program")]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_long, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::{null, null_mut};

use rustix::fs::Access;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::CapabilitySet;

use super::{PROGRAM_DESCRIPTOR, Stage, Tag};
use crate::Escape;
use crate::seccomp::Listener;

/// The unused sixth argument of the child's last calls. The filter lets them pass, for nobody listens yet.
pub const START_COOKIE: u32 = 0x7a65_646e;

/// What holds a process in.
pub struct Restrictions {
    pub filter: Vec<libc::sock_filter>,
    /// Where it really works, if its files are contained.
    pub stage: Option<&'static Stage>,
    pub may_write_devices: bool,
}

/// Everything that the child needs, prepared beforehand because it must not allocate.
pub struct Launch {
    program: CString,
    arguments: Vec<CString>,
    environment: Vec<CString>,
    real_folder: CString,
    moves: Vec<Move>,
    /// Keeps the sources of some moves open.
    _files: Vec<File>,
    restrictions: Option<Restrictions>,
}

struct Move {
    from: RawFd,
    to: RawFd,
    flags: c_int,
}

impl Launch {
    /// `descriptors` pairs each of ours with its number in the child. They must stay open until [`Launch::start`].
    pub fn new(
        command: &Command,
        folder: &Path,
        descriptors: impl Iterator<Item = (RawFd, RawFd)>,
        restrictions: Option<Restrictions>,
    ) -> io::Result<Launch> {
        let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => variables.insert(name.into(), value.into()),
                None => variables.remove(name),
            };
        }
        let program = find_program(command.get_program(), variables.get(OsStr::new("PATH")), folder)?;
        let mut files = vec![File::open("/dev/null")?];
        let mut moves = vec![Move { from: files[0].as_raw_fd(), to: 0, flags: 0 }];
        moves.extend(descriptors.map(|(from, to)| Move { from, to, flags: 0 }));
        let stage = restrictions.as_ref().and_then(|it| it.stage);
        if let Some(stage) = stage.filter(|_| program.is_relative()) {
            let file = File::open(folder.join(&program))?;
            stage.link(&program)?;
            moves.push(Move { from: file.as_raw_fd(), to: PROGRAM_DESCRIPTOR, flags: libc::O_CLOEXEC });
            files.push(file);
        }
        let arguments = [command.get_program()].into_iter().chain(command.get_args());
        let assignments = variables.into_iter().map(|(name, value)| [name, value].join(OsStr::new("=")));
        Ok(Launch {
            program: c_string(program)?,
            arguments: arguments.map(c_string).collect::<io::Result<_>>()?,
            environment: assignments.map(c_string).collect::<io::Result<_>>()?,
            real_folder: c_string(stage.map_or(folder, |stage| &stage.folder))?,
            moves,
            _files: files,
            restrictions,
        })
    }

    /// Starts the process, which is killed if the calling thread ends. That thread handles no signals afterwards.
    pub fn start(mut self, tag: Tag) -> io::Result<(Pid, Option<Listener>)> {
        let pointers = |strings: &[CString]| strings.iter().map(|it| it.as_ptr()).chain([null()]).collect();
        let arguments: Vec<_> = pointers(&self.arguments);
        let shell_arguments = [&[c"/bin/sh".as_ptr(), self.program.as_ptr()], &arguments[1..]].concat();
        let contains_files = self.restrictions.as_ref().filter(|it| it.stage.is_some());
        let landlock = contains_files.and_then(|it| read_only_ruleset(it.may_write_devices));
        // The filter's listener must appear in this process's table of descriptors.
        let sharing = if self.restrictions.is_some() { libc::CLONE_FILES } else { 0 };
        let environment = pointers(&self.environment);
        let (listener, error) = (None, None);
        let launch = &mut self;
        let mut child =
            Child { launch, tag, arguments, shell_arguments, environment, landlock, listener, error };
        let mut stack = Vec::<u128>::with_capacity(4096);
        // SAFETY: This thread is suspended while the child uses `child` and `stack`, and blocked signals keep
        // the checker's handlers from running in the child.
        let process = check(unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, null_mut());
            let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD | sharing;
            libc::clone(run_child, stack.as_mut_ptr().add(4096).cast(), flags, (&raw mut child).cast())
        })?;
        let process = Pid::from_raw(process).expect("the child does not return here");
        let listener = child.listener.map(|it| it.and_then(|it| Ok(Listener::new(it)?)).map_err(unsupported));
        let result = listener.transpose().and_then(|it| child.error.map_or(Ok((process, it)), Err));
        if result.is_err() {
            _ = rustix::process::kill_process_group(process, Signal::KILL);
            _ = rustix::process::waitpid(Some(process), WaitOptions::empty());
        }
        result
    }
}

fn unsupported(error: io::Error) -> io::Error {
    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) {
        return error;
    }
    let all = Escape::ALL.map(Escape::name).join(",");
    let message = format!(
        "this system cannot contain a program, which takes the seccomp user notification of Linux 5.14: {error}. \
         `--allow {all}` runs it uncontained"
    );
    io::Error::new(io::ErrorKind::Unsupported, message)
}

struct Child<'a> {
    launch: &'a mut Launch,
    tag: Tag,
    arguments: Vec<*const c_char>,
    /// For a script without `#!`, which `execvp` too gives to the shell.
    shell_arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    landlock: Option<OwnedFd>,
    listener: Option<io::Result<OwnedFd>>,
    error: Option<io::Error>,
}

extern "C" fn run_child(child: *mut c_void) -> c_int {
    // SAFETY: `start` passes its `Child`, and does not run until this process has executed or ended.
    let child = unsafe { &mut *child.cast::<Child<'_>>() };
    let Err(error) = child.execute();
    child.error = Some(error);
    127
}

impl Child<'_> {
    fn execute(&mut self) -> io::Result<Infallible> {
        rustix::process::setsid()?;
        rustix::process::chdir(&self.launch.real_folder)?;
        rustix::process::setrlimit(Resource::Locks, self.tag.limit(0))?;
        let maximum = rustix::process::getrlimit(Resource::Core).maximum;
        rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum })?;
        // SAFETY: This takes a number. Docker's default filter refuses it.
        unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
        reset_signals();
        // From here on, a call that the filter traps would wait for ever.
        self.restrict()?;
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        self.move_descriptors()?;
        let execute = |program: *const c_char, arguments: &[*const c_char]| {
            let (arguments, environment) = (arguments.as_ptr(), self.environment.as_ptr());
            // SAFETY: The strings end in a zero, and the lists in a null pointer.
            unsafe { libc::syscall(libc::SYS_execve, program, arguments, environment, 0, 0, START_COOKIE) };
            io::Error::last_os_error()
        };
        match execute(self.launch.program.as_ptr(), &self.arguments) {
            error if error.raw_os_error() == Some(libc::ENOEXEC) => {
                Err(execute(self.shell_arguments[0], &self.shell_arguments))
            }
            error => Err(error),
        }
    }

    fn restrict(&mut self) -> io::Result<()> {
        let Some(Restrictions { filter, .. }) = &mut self.launch.restrictions else { return Ok(()) };
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        if let Some(ruleset) = &self.landlock {
            // SAFETY: This takes numbers. It is a second guard, so a failure is of no concern.
            unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) };
        }
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let install = |flags: libc::c_ulong| -> io::Result<OwnedFd> {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
            // SAFETY: The kernel reads `program`, and returns a descriptor that nothing else owns.
            unsafe {
                let listener =
                    libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
                Ok(OwnedFd::from_raw_fd(check(listener)? as RawFd))
            }
        };
        // Since Linux 5.19, a signal need not interrupt a call that the supervisor is working on.
        let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0));
        match self.listener.insert(listener) {
            Ok(_) => Ok(()),
            Err(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn move_descriptors(&mut self) -> io::Result<()> {
        // Docker's default filter refuses `unshare`, but not this.
        let flags = libc::CLOSE_RANGE_UNSHARE | libc::CLOSE_RANGE_CLOEXEC;
        // SAFETY: This closes nothing yet, and only in a table that is now the child's own.
        let unshared = check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) });
        if let (Err(error), Some(_)) = (unshared, &self.launch.restrictions) {
            return Err(error);
        }
        let moves = &mut self.launch.moves;
        for index in 0..moves.len() {
            while moves.iter().any(|other| other.to == moves[index].from) {
                let from = moves[index].from;
                // SAFETY: This takes numbers.
                moves[index].from = check(unsafe { libc::fcntl(from, libc::F_DUPFD_CLOEXEC, from + 1) })?;
            }
        }
        for &mut Move { from, to, flags } in moves {
            // SAFETY: Nothing in the child uses the descriptor that this replaces.
            check(unsafe { libc::syscall(libc::SYS_dup3, from, to, flags, 0, 0, START_COOKIE) })?;
        }
        Ok(())
    }
}

/// Leaves root only the powers that cannot change the machine, or that the supervisor applies to copies.
fn drop_capabilities() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::IPC_LOCK
        | CapabilitySet::NET_BIND_SERVICE
        | CapabilitySet::SYS_PTRACE;
    let mut sets = rustix::thread::capabilities(None)?;
    // If `execve` would give root these back, it turns address randomisation on again.
    for capability in (sets.permitted - kept).iter() {
        _ = rustix::thread::remove_capability_from_bounding_set(capability);
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= kept;
    }
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

fn reset_signals() {
    // SAFETY: The child has its own table of handlers, and zeros are a valid `sigset_t`.
    unsafe {
        (1..=libc::SIGRTMAX()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut());
    }
}

/// A Landlock ruleset that forbids every change to files, if the kernel has Landlock. The process needs no
/// right of its own, because the supervisor opens whatever it writes.
fn read_only_ruleset(may_write_devices: bool) -> Option<OwnedFd> {
    const WRITE_FILE: u64 = 1 << 1;
    /// From `LANDLOCK_ACCESS_FS_REMOVE_DIR` to `LANDLOCK_ACCESS_FS_MAKE_SYM`.
    const CHANGE_NAMES: u64 = (1 << 13) - (1 << 4);
    let forbidden = if may_write_devices { CHANGE_NAMES } else { CHANGE_NAMES | WRITE_FILE };
    // SAFETY: The kernel reads `forbidden`, and returns a descriptor that nothing else owns.
    unsafe {
        let ruleset = libc::syscall(libc::SYS_landlock_create_ruleset, &forbidden, size_of::<u64>(), 0);
        Some(OwnedFd::from_raw_fd(check(ruleset).ok()? as RawFd))
    }
}

/// Searches as `execvp` does.
fn find_program(name: &OsStr, search: Option<&OsString>, folder: &Path) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let search = search.map_or(OsStr::new("/bin:/usr/bin"), OsString::as_os_str);
    let is_program = |path: PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    let found = std::env::split_paths(search).map(|it| it.join(name)).find(|it| is_program(folder.join(it)));
    found.ok_or(rustix::io::Errno::NOENT.into())
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

fn check<T: Copy + Into<c_long>>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
