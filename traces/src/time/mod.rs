//! Why a job is slow: where a timed trace's time went, who waited for whom, and what caused that.
//!
//! `read` makes a `run` of the records. `waits` finds the waiting in its calls, and `queues` the floods and the starved
//! senders. `blame` puts the lost time down to causes, which `causes` puts into words. `path` follows the critical
//! path, and `totals` sums by rank and site. Each makes a fixed number of passes, sorts and binary searches.

mod blame;
mod causes;
mod intervals;
mod path;
mod queues;
mod read;
mod report;
mod run;
mod totals;
mod waits;

pub use report::*;

use crate::Trace;
use queues::{Peak, Queues};
use rendez_model::units::{format_count, format_time};
use rendez_model::{InputError, Mode, Rank};
use run::Run;
use std::cmp::Reverse;
use waits::WaitKind;

const BACKLOGS_MAX: usize = 8;

impl TimeReport {
    /// Analyses a trace whose times are nanoseconds. Its library sent messages below `eager_below` bytes eagerly.
    pub fn of(trace: &Trace, eager_below: u64) -> Result<TimeReport, InputError> {
        let run = Run::read(trace, eager_below)?;
        let (waits, queues) = (waits::find(&run), Queues::of(&run));
        let (ranks, sites) = totals::sum(trace, &run, &waits);
        let evidence = causes::Evidence { trace, run: &run, waits: &waits, queues: &queues, ranks: &ranks };
        let causes = evidence.causes(blame::assign(&run, &waits, &queues));
        let all_waits = waits.iter().flat_map(|waits| waits.iter().map(|wait| wait.value));
        let blocked =
            all_waits.filter(|wait| matches!(wait.kind, WaitKind::LateReceiver | WaitKind::Progress));
        let blocked = blocked.filter_map(|wait| Some(&run.messages[wait.message?]));
        let blocked = blocked.filter(|message| message.mode == Mode::Standard && run.needs_receive(message));
        Ok(TimeReport {
            start_ns: run.start_ns,
            elapsed_ns: run.end_ns - run.start_ns,
            causes,
            ranks,
            sites,
            critical_path: path::follow(trace, &run, &waits),
            backlogs: backlogs(trace, &run, &queues),
            what_if: Vec::new(),
            largest_blocked_send: blocked.map(|message| message.envelope.size).max(),
            caveats: caveats(&run),
        })
    }
}

fn backlogs(trace: &Trace, run: &Run, queues: &Queues) -> Vec<Backlog> {
    let mut peaks: Vec<(Rank, &Peak)> = run.ranks().zip(&queues.peaks).collect();
    peaks.retain(|(_, peak)| peak.messages > 0);
    peaks.sort_by_key(|(_, peak)| Reverse(peak.messages));
    let describe = |(rank, &Peak { messages, bytes, at_ns, typical }): (Rank, &Peak)| Backlog {
        peak: Moment { rank, at_ns },
        messages,
        bytes,
        sent_at: Place::of(trace, run.site(run.messages[typical].send())),
    };
    peaks.into_iter().take(BACKLOGS_MAX).map(describe).collect()
}

fn caveats(run: &Run) -> Vec<String> {
    let early_ns = run.messages.iter().filter_map(|message| {
        let received_ns = run.call(message.at_receiver(message.receipt?.completed)).to_ns;
        message.sent_ns.checked_sub(received_ns)
    });
    // Ranks on one host read one counter, but each scales it by itself.
    let skew = early_ns.max().filter(|&ns| ns > 10_000).map(|ns| {
        format!(
            "a message seems to arrive {} before it was sent, so waits are uncertain by as much",
            format_time(ns)
        )
    });
    let truncated = run.is_truncated.then(|| {
        let (calls, time) = (format_count(read::CALLS_MAX), format_time(run.end_ns - run.start_ns));
        format!("the figures of time cover only the first {calls} calls, which took {time}")
    });
    skew.into_iter().chain(truncated).collect()
}
