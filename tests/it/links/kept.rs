//! A link that is written in safe code cannot reach memory through a region that it should have let go.
#![forbid(unsafe_code)]

use rendez_model::{Rank, Scenario, source::Source};
use rendez_protocols::Profile;
use rendez_protocols::link::{Abilities, Arrival, Header, Link, LinkError, Route, Sent, Token};
use rendez_transports::conformance::{self, Options};
use rendez_transports::tcp::Tcp;
use rendez_transports::{Device, Directory, Job, Region, RunOptions, Verdict};
use std::panic::catch_unwind;
use std::sync::{Arc, Mutex};

type Kept = Arc<Mutex<Vec<Region>>>;

/// Passes packets on, and keeps every region that it is given.
struct Keeper {
    link: Tcp,
    kept: Kept,
}

impl Keeper {
    fn opener(kept: &Kept) -> impl Fn(Arc<dyn Directory>) -> Result<Keeper, LinkError> + use<> {
        let kept = kept.clone();
        move |directory| Ok(Keeper { link: super::open_tcp(directory)?, kept: kept.clone() })
    }

    fn keep(&self, region: Region) -> Region {
        self.kept.lock().unwrap().extend(Some(region).filter(|region| !region.is_empty()));
        region
    }
}

impl Link<Region> for Keeper {
    fn abilities(&self) -> Abilities {
        Abilities { send_bytes_max: self.link.abilities().send_bytes_max, ..Abilities::default() }
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        self.link.send(to, header, self.keep(payload), None)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.link.poll(wanted)
    }

    fn read(&mut self, into: Region) {
        self.link.read(self.keep(into));
    }
}

impl Device for Keeper {}

/// Loans are known by their addresses, which another test's links could be using.
fn alone(test: &str) -> bool {
    const ALONE: &str = "RENDEZ_TEST_ALONE";
    let is_alone = std::env::var_os(ALONE).is_some();
    if !is_alone {
        let rerun = super::rerun(test).env(ALONE, "1").output().unwrap();
        assert!(crate::support::Ran::from(rerun).exits(0).stdout.contains("1 passed"));
    }
    is_alone
}

#[test]
fn a_region_that_outlives_its_job_can_be_neither_read_nor_filled() {
    if !alone("links::kept::a_region_that_outlives_its_job_can_be_neither_read_nor_filled") {
        return;
    }
    let [by_kit, by_workload]: [Kept; 2] = Default::default();
    let report =
        conformance::check_with(Keeper::opener(&by_kit), Options { only: Some("order"), ..super::patient() });
    assert!(report.passed(), "{report}");
    let text = "[[process]]\nranks = '0'\nprogram = 'send(to=1, size=99)'\n\
                [[process]]\nranks = '1'\nprogram = 'recv(from=0)'";
    let scenario = Scenario::parse(&Source::new("one.toml", text).unwrap(), &[]).unwrap();
    let job = Job::new(Profile::builtin("native").unwrap());
    let run = job.run_workload_on(Keeper::opener(&by_workload), &scenario, RunOptions::default());
    assert_eq!(run.unwrap().verdict, Verdict::Passed);
    for kept in [by_kit, by_workload] {
        let kept = kept.lock().unwrap();
        for &region in [&kept[0], &kept[kept.len() - 1]] {
            assert!(catch_unwind(|| region.with_bytes(|bytes| bytes[0])).is_err());
            assert!(catch_unwind(|| region.part(0, 1).fill_from(&[1])).is_err());
        }
    }
}
