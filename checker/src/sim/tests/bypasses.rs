//! A large job counts bypasses in bulk, and must get what counting them one by one does.

use super::*;
use rendez_model::monitor::{JobMonitor, ServiceSink, Tracking};
use rendez_model::{Envelope, Event, Rank, Violation};
use std::collections::BTreeMap;

/// What is told of the service at rank 0.
#[derive(Debug, Default, PartialEq)]
struct Runs {
    current: BTreeMap<Rank, u32>,
    /// Each message's sender, and the run that it ended.
    served: Vec<(Rank, u32)>,
}

impl ServiceSink for Runs {
    fn bypassed(&mut self, victim: Rank, run: u32) {
        self.current.insert(victim, run);
    }

    fn served(&mut self, message: &Envelope, _: u32) {
        self.served.push((message.source, self.current.remove(&message.source).unwrap_or(0)));
    }
}

/// Keeps what the simulator tells it, and shows the same events to monitors that count one by one.
struct Comparison {
    told: Runs,
    reports: u64,
    monitors: Option<JobMonitor>,
    counted: Runs,
    violation: Option<Violation>,
}

impl Comparison {
    fn new(monitors: Option<JobMonitor>) -> Comparison {
        Comparison { told: Runs::default(), reports: 0, monitors, counted: Runs::default(), violation: None }
    }
}

impl Observer for Comparison {
    fn event(&mut self, rank: Rank, _: u64, event: &Event<'_>) {
        if let Some(Err(violation)) =
            self.monitors.as_mut().map(|job| job.observe(rank, event, &mut self.counted))
        {
            self.violation.get_or_insert(violation);
        }
    }

    fn served(&mut self, _: Rank, _: u64, message: &Envelope) {
        self.told.served(message, 0);
    }

    fn bypassed(&mut self, _: Rank, sender: Rank, in_a_row: u32) {
        self.reports += 1;
        self.told.bypassed(sender, in_a_row);
    }
}

#[test]
fn bulk_counts_agree_with_single_ones() {
    let receivers = [
        "repeat 280 { recv(from=any, tag=any) }",
        "repeat 140 { recv(from=any, tag=0); recv(from=any, tag=1) }",
        "repeat 140 { recv(from=any, tag=1) }; repeat 140 { recv(from=any, tag=0) }",
        "repeat 280 { m = probe(from=any, tag=any); recv(from=m.source, tag=any) }",
        "repeat 28 { for i in 0..10 { r[i] = irecv(from=any, tag=any) }; waitall(r) }",
        "repeat 28 { for i in 0..10 { r[i] = irecv(from=any, tag=any) }; repeat 10 { waitany(r) } }",
        "repeat 140 { a = irecv(from=any, tag=any); recv(from=any, tag=any); wait(a) }",
        "a = irecv(from=3, tag=1); b = irecv(from=any, tag=0); repeat 278 { recv(from=any, tag=any) }; waitall(a, b)",
        "overtaking(allow=true); repeat 280 { recv(from=any, tag=any) }",
        "repeat 100 { recv(from=any, tag=any) }; assert 0",
    ];
    let sender = "for i in 0..4 { x = choose(0..30); compute(x * 1us); s[i] = isend(to=0, tag=(i + rank) % 2) }; waitall(s)";
    let mut violations = 0;
    for (seed, receiver) in (0..).zip(receivers) {
        for (limit, policy) in [(40, "lowest-rank"), (1000, "round-robin"), (65, "arrival"), (90, "any")] {
            let receiver = format!("compute(40us); {receiver}");
            let case =
                Case::asking(&format!("max_bypass = {limit}"), &[("0", &receiver), ("1..=70", sender)]);
            let case = case.on("openmpi-1.3-sm").set(&format!("matching={policy}"));
            for schedule in [Schedule::Timed, Schedule::Adversarial] {
                let mut both =
                    Comparison::new(Some(JobMonitor::new(71, Tracking::from(case.scenario.properties()))));
                let result =
                    case.watch(&Options { seed, schedule: Some(schedule), ..Options::default() }, &mut both);
                assert_eq!(both.told, both.counted, "{receiver}, {policy}, {schedule}");
                if broken(&result) != Some(Property::Assertion) {
                    violations += u32::from(both.violation.is_some());
                    assert_eq!(result.verdict, both.violation.map_or(Verdict::Passed, Verdict::Violated));
                }
            }
        }
    }
    assert!((10..60).contains(&violations), "{violations}");
}

#[test]
fn the_work_of_counting_grows_only_as_the_senders_do() {
    let case = Case::asking(
        "max_bypass = 5000",
        &[("0", "compute(1s); repeat 2000 { recv(from=any) }"), ("1..=1000", "repeat 2 { send(to=0) }")],
    );
    let mut observer = Comparison::new(None);
    assert_eq!(case.on("openmpi-1.3-sm").watch(&Options::default(), &mut observer).verdict, Verdict::Passed);
    assert!(observer.told.served.iter().any(|&(_, run)| run > 500));
    assert!(observer.reports <= 2000, "{}", observer.reports);
}
