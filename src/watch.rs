//! Feeds what a simulation or a real run observes into the log of service.

use crate::Report;
use rendez_checker::sim::Observer;
use rendez_model::{Envelope, Event, Rank, Workload};
use rendez_traces::{ServiceLog, terminal};
use rendez_transports::Watcher;

/// Counting bypasses takes time in proportion to the senders that wait, so a larger job must ask for it.
const UNASKED_RANKS_MAX: u32 = 256;

/// Holds no log if service is not followed.
pub(crate) struct Watch(Option<ServiceLog>);

impl Watch {
    /// `useful` says whether the run's times will mean anything.
    pub fn new(job: &impl Workload, useful: bool) -> Watch {
        let affordable = job.ranks() <= UNASKED_RANKS_MAX || job.properties().max_bypass.is_some();
        Watch((useful && affordable).then(ServiceLog::default))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn report(&self, job: &impl Workload, report: &mut Report) {
        if let Some(log) = &self.0 {
            report.service = log.tallies();
            report.text.before.push(terminal::service(job, log));
        }
    }
}

/// The simulator and the runtime know nothing of each other, so each has a trait with these methods.
macro_rules! feed_the_log {
    () => {
        fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
            match (&mut self.0, event) {
                (Some(log), Event::Arrived(message)) => log.arrived(rank, *message, at_ns),
                (Some(log), Event::Revoked(message, _)) => log.revoked(rank, *message, at_ns),
                _ => {}
            }
        }

        fn served(&mut self, rank: Rank, at_ns: u64, message: &Envelope) {
            self.0.iter_mut().for_each(|log| log.served(rank, *message, at_ns));
        }

        fn bypassed(&mut self, rank: Rank, sender: Rank, in_a_row: u32) {
            self.0.iter_mut().for_each(|log| log.bypassed(rank, sender, in_a_row));
        }
    };
}

impl Observer for Watch {
    feed_the_log!();

    fn wants_service(&self) -> bool {
        self.is_on()
    }
}

impl Watcher for Watch {
    feed_the_log!();
}
