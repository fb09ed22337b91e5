//! Judges what a script did on an installed library, by MPI's rules as the monitor has them.

mod history;
mod order;
#[cfg(test)]
mod tests;

use super::launch::{Run, Trouble};
use history::History;
use rendez_model::finding::StopReason;
use rendez_model::monitor::{JobMonitor, Tracking};
use rendez_model::{Event, Outcome, Property, Rank, Violation, Workload};

/// The sources that each rank's receives matched, or what went wrong. `job` is the script's scenario.
pub(super) fn judge(job: &impl Workload, run: &Run) -> Result<Outcome, Violation> {
    let stopped = |rank, site, reason| Violation::stopped(Rank(rank), Property::Integrity, site, reason);
    let history = |(rank, log)| {
        History::of(job.program(Rank(rank)), log).map_err(|stop| stopped(rank, Some(stop.site), stop.reason))
    };
    let histories = (0..).zip(&run.logs).map(history).collect::<Result<Vec<_>, _>>()?;
    match run.trouble.clone() {
        None => order::judge(&histories),
        Some(Trouble::Stalled) => Err(hang(&histories)),
        Some(Trouble::Error { rank, function, message }) => {
            let site = histories[rank as usize].entries.last().map(|entry| entry.site);
            let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
            Err(stopped(rank, site, StopReason::MpiError { function, message }))
        }
        Some(Trouble::Ended { rank, output }) => {
            Err(stopped(rank, None, format!("its job ended early{output}").into()))
        }
    }
}

/// Says who waits for what, from each rank's last call and the operations that it had not completed.
fn hang(histories: &[History]) -> Violation {
    let mut job = JobMonitor::new(histories.len() as u32, Tracking::default());
    for (rank, history) in (0..).map(Rank).zip(histories) {
        let last = history.entries.len() - 1;
        let open = history.operations.iter().filter(|it| !it.is_complete && it.status.message.is_none());
        for position in
            open.map(|operation| operation.entry).filter(|&position| position < last).chain([last])
        {
            let entry = &history.entries[position];
            // The monitor objects to the receive of a matched probe that it was not shown, and the hang stands anyway.
            let _ = job.observe(rank, &Event::Called(entry.call.borrowed(), entry.site), &mut ());
        }
    }
    job.explain_deadlock()
}
