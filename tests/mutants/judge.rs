//! Prints what `check` and then a sweep make of one scenario; or, given `verify`, what that makes of the scenario's
//! profile alone. The tests build it against patched sources.

use rendez_checker::{check, sim, verify};
use rendez_model::{Workload, scenario::Scenario, source::Source};
use rendez_protocols::{Profile, Setup};
use std::{sync::Arc, time::Duration};

/// Each argument is a number of ranks to search directly, or the name of a search to keep to.
fn verify(profile: &Profile, arguments: &[String]) {
    let ranks = arguments.iter().find_map(|argument| argument.parse().ok());
    let only = if ranks.is_some() { Vec::new() } else { arguments.to_vec() };
    let mut options = verify::Options { ranks, only, ..Default::default() };
    options.search.threads = 1;
    match verify::verify(profile, &Setup::new, &options).verdict {
        verify::Verdict::Holds => println!("holds"),
        verify::Verdict::Violated(run) => {
            let scenario = Scenario::parse(&Source::new("found", &run.processes).unwrap(), &[]).unwrap();
            let setup = Arc::new(Setup::new(run.profile.clone(), scenario.ranks()));
            eprintln!("{}", run.processes);
            println!("{}", run.confirm(&scenario, &setup).unwrap().violation.property);
        }
        verify::Verdict::Incomplete(_) => println!("incomplete"),
    }
}

fn main() {
    let source = Source::read(std::env::args().nth(1).unwrap()).unwrap();
    let scenario = Scenario::parse(&source, &[]).unwrap();
    let profile = Profile::from_value(&source, &scenario.profile().unwrap()).unwrap();
    let arguments: Vec<String> = std::env::args().skip(2).collect();
    if let [_verify, options @ ..] = &arguments[..] {
        return verify(&profile, options);
    }
    let setup = Arc::new(Setup::new(profile, scenario.ranks()));

    let options = check::Options { coverage: true, max_time: Some(Duration::from_secs(10)), ..Default::default() };
    let verdict = check::check(&scenario, &setup, &options).unwrap().verdict;
    let proving = check::Options { modular_after: Some(0), trust_after: None, coverage: false, ..options };
    let proved = check::check(&scenario, &setup, &proving).unwrap().verdict == check::Verdict::Holds;
    assert_eq!(proved, verdict == check::Verdict::Holds, "a modular proof must not change the verdict");
    match verdict {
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
