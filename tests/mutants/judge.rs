//! Prints what `check` and then a sweep make of one scenario. The tests build it against patched sources.

use rendez_checker::{check, sim};
use rendez_model::{Workload, scenario::Scenario, source::Source};
use rendez_protocols::{Profile, Setup};
use std::{sync::Arc, time::Duration};

fn main() {
    let source = Source::read(std::env::args().nth(1).unwrap()).unwrap();
    let scenario = Scenario::parse(&source, &[]).unwrap();
    let profile = Profile::from_value(&source, &scenario.profile().unwrap()).unwrap();
    let setup = Arc::new(Setup::new(profile, scenario.ranks()));

    let options = check::Options { coverage: true, max_time: Some(Duration::from_secs(10)), ..Default::default() };
    match check::check(&scenario, &setup, &options).unwrap().verdict {
        check::Verdict::Holds => println!("holds"),
        check::Verdict::Violated(found) => {
            let mut steps = found.schedule.prefix.iter().chain(&found.schedule.cycle).cloned();
            let again = sim::repeat(&scenario, &setup, None, false, &mut steps, &mut ()).unwrap();
            let endless = again.verdict.is_none() && !found.schedule.cycle.is_empty();
            let same = again.verdict == Some(sim::Verdict::Violated(found.violation.clone()));
            assert!(again.refused.is_none() && (same || endless), "{found:?} replays as {again:?}");
            println!("{}", found.violation.property)
        }
        check::Verdict::Incomplete { .. } => println!("incomplete"),
    }

    let options = sim::Options { runs: 200, ..Default::default() };
    match sim::simulate(&scenario, &setup, &options, &mut ()).unwrap().verdict {
        sim::Verdict::Passed => println!("passed"),
        sim::Verdict::Violated(violation) => println!("{}", violation.property),
        sim::Verdict::Incomplete(_) => println!("incomplete"),
    }
}
