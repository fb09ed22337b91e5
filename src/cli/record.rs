//! `rendez record`.

use super::destination::Destination;
use super::format::Format;
use super::{args::time, output};
use clap::Args;
use rendez::InputError;
use rendez::recorder::{LauncherEnd, Recording};
use rendez::traces::Trace;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, sync::Arc};

/// How often the launcher is looked at.
const POLL: Duration = Duration::from_millis(10);
/// A signal from a terminal reaches the launcher too, and a second one would make it abandon its ranks.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct RecordArgs {
    /// The trace to write, in a folder that every host can see
    #[arg(long, short_alias = 'o', value_name = "OUT")]
    pub trace: PathBuf,
    /// The C compiler of the program's MPI [default: $MPICC, or the one that goes with the launcher]
    #[arg(long, value_name = "COMMAND")]
    pub mpicc: Option<OsString>,
    /// End the job after so much real time, such as 90s or 5min
    #[arg(long, value_name = "T", value_parser = time)]
    pub max_time: Option<Duration>,
    /// The command that starts the job, such as `mpirun -n 4 ./app`
    #[arg(last = true, required = true, value_name = "LAUNCH")]
    pub launch: Vec<OsString>,
}

/// Returns the job's own status, unless the job succeeded and could not be recorded in full.
pub fn main(args: &RecordArgs) -> Result<u8, InputError> {
    Destination::new(&args.trace, Format::Trace)?;
    let failed =
        |error: io::Error| InputError::new(format!("cannot run {}: {error}", args.launch[0].display()));
    let signalled = Arc::new(AtomicBool::new(false));
    let mut recording = Recording::prepare(
        &args.trace,
        &args.launch,
        args.mpicc.as_deref(),
        rendez::mpi::library_of,
        &rendez::mpi::cache_dir()?,
    )?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, signalled.clone()).map_err(failed)?;
    }
    let end = recording.command.spawn().and_then(|launcher| wait_for(launcher, &signalled, args.max_time));
    let written = recording.finish(end.as_ref().ok().copied());
    let status = end.map_err(failed)?.status;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).map_or(1, |code| code as u8);
    match written {
        Err(error) if code == 0 => return Err(error),
        Err(error) => output::error(error),
        Ok(()) => warn_of_gaps(&Trace::open(&args.trace)?)?,
    }
    Ok(code)
}

/// Waits for the launcher, and asks it to end once this process is asked to, or the time is up.
fn wait_for(
    mut launcher: Child,
    signalled: &AtomicBool,
    max_time: Option<Duration>,
) -> io::Result<LauncherEnd> {
    let mut deadline = max_time.and_then(|time| Instant::now().checked_add(time));
    let mut interrupted = false;
    loop {
        if let Some(status) = launcher.try_wait()? {
            return Ok(LauncherEnd { status, interrupted: interrupted || signalled.load(Relaxed) });
        }
        if signalled.swap(false, Relaxed) {
            interrupted = true;
            deadline = deadline.into_iter().chain([Instant::now() + GRACE]).min();
        }
        if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
            interrupted = true;
            // The launcher has not been waited for, so the id is still its own. It may have just ended.
            let _ = kill_process(Pid::from_child(&launcher), Signal::TERM);
        }
        std::thread::sleep(POLL);
    }
}

fn warn_of_gaps(trace: &Trace) -> Result<(), InputError> {
    trace.gaps().iter().for_each(output::warning);
    if !trace.is_whole()? {
        let advice =
            format!("the job did not finish; `rendez report {}` says where its ranks were", trace.name());
        output::warning(advice);
    }
    Ok(())
}
