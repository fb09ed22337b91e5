//! Fits a link's costs, so that `sim` predicts `run` on this machine.
//!
//! A few two-rank scenarios are run for real. The simulator itself is then the model: each cost in turn is
//! scaled up or down for as long as that brings its times closer to the real ones.

use crate::cli::format::{FITTED_MARK, Format};
use crate::cli::{destination::Destination, output};
use rendez::model::units::{format_count, format_size};
use rendez::protocols::profile::{Distance, LinkProfile};
use rendez::transports::Transport;
use rendez::{Case, Figures, InputError, Profile, Report, RunOptions, Verdict};
use std::path::Path;

/// Rank 0 sends a window of messages. Rank 1 answers with one, of the same size if the window is one.
const SCENARIO: &str = r#"
params = { size = 8, window = 1, answer = 8, rounds = 1 }

[[process]]
ranks = "0"
program = """
repeat rounds {
  if window == 1 { send(to=1, size=size) } else {
    for i in 0..window { r[i] = isend(to=1, size=size) }
    waitall(r)
  }
  recv(from=1)
}
"""

[[process]]
ranks = "1"
program = """
repeat rounds {
  if window == 1 { recv(from=0) } else {
    for i in 0..window { r[i] = irecv(from=0) }
    waitall(r)
  }
  send(to=0, size=answer)
}
"""
"#;

const SIZES: [u64; 6] = [8, 1 << 10, 8 << 10, 32 << 10, 128 << 10, 512 << 10];
const WINDOWS: [u64; 2] = [1, 8];
/// A real run moves about so many bytes, if each message counts for 16 KiB more than it holds.
const RUN_BYTES: u64 = 256 << 20;
const SIMULATED_ROUNDS: u64 = 4;
/// The factors by which a cost is scaled, from coarse to fine.
const STEPS: [f64; 4] = [2.0, 1.4, 1.15, 1.05];
/// A smaller gain in the sum of squared logarithms of the errors is not worth a step.
const GAIN_MIN: f64 = 1e-3;
/// No cost grows past this, which is the most that a profile allows a byte.
const COST_MAX: u64 = 1_000_000;

/// The keys of [`COSTS`].
pub const COST_KEYS: [&str; 6] =
    ["overhead", "copy_bandwidth", "latency", "bandwidth", "rdma_overhead", "rdma_bandwidth"];
const COSTS: [fn(&mut LinkProfile) -> &mut u64; 6] = [
    |link| &mut link.overhead_ns,
    |link| &mut link.copy_byte_ps,
    |link| &mut link.latency_ns,
    |link| &mut link.wire_byte_ps,
    |link| &mut link.rdma_ns,
    |link| &mut link.rdma_byte_ps,
];

/// One setting of the scenario, and how long a round of it really took.
pub struct Point {
    size: u64,
    window: u64,
    rounds_ns: Vec<f64>,
}

/// Fits the profile to each transport, says how well, and writes it.
pub fn save(
    path: &Path,
    mut profile: Profile,
    transports: &[Transport],
    samples: u32,
    sample_divisor: u64,
) -> Result<(), InputError> {
    if Transport::ALL.iter().filter(|&it| *it != Transport::Shm && transports.contains(it)).count() > 1 {
        return Err(InputError::new(
            "a profile has one link between hosts, so name only one of tcp, verbs, ofi and udp",
        ));
    }
    let destination = Destination::new(path, Format::FittedProfile)?;
    let mut table = format!("{:32}{:>12}{:>12}{:>8}\n", "ns a round", "run", "sim", "error");
    // Shared memory comes first, since it decides the time of a call.
    for transport in Transport::ALL.into_iter().filter(|transport| transports.contains(transport)) {
        let points = measure(&profile, transport, samples, sample_divisor)?;
        let distance = if transport == Transport::Shm { Distance::Local } else { Distance::Remote };
        profile = fitted(profile, distance, &points)?;
        for point in &points {
            let (real, simulated) = (point.real(), point.simulated(&profile, distance)?);
            let title = format!("{transport}, {} of {}", point.window, format_size(point.size));
            let [run, sim] = [real, simulated].map(|ns| format_count(ns.round() as u64));
            table += &format!("{title:32}{run:>12}{sim:>12}{:>+7.0}%\n", 100.0 * (simulated / real - 1.0));
        }
    }
    profile.name += ", fitted";
    let names: Vec<_> = transports.iter().map(Transport::to_string).collect();
    let text = format!("{FITTED_MARK} to `rendez run` on {}.\n\n{}", names.join(" and "), profile.to_toml());
    destination.write(text.as_bytes())?;
    output::print(&table)
}

/// The points take turns, so that a change in the machine's mood touches all of them alike.
fn measure(
    profile: &Profile,
    transport: Transport,
    samples: u32,
    sample_divisor: u64,
) -> Result<Vec<Point>, InputError> {
    let point = |(size, window)| Point { size, window, rounds_ns: Vec::new() };
    let mut points: Vec<_> = settings().into_iter().map(point).collect();
    let sample_divisor = if transport == Transport::Shm { sample_divisor } else { 4 * sample_divisor };
    for _ in 0..samples {
        for point in &mut points {
            let rounds =
                (RUN_BYTES / sample_divisor).div_ceil((point.size + (16 << 10)) * (point.window + 1));
            let report =
                point.case(profile, rounds)?.run_with(RunOptions { transport, ..Default::default() });
            point.rounds_ns.push(time_ns(report?)? / rounds as f64);
            point.rounds_ns.sort_by(f64::total_cmp);
        }
    }
    Ok(points)
}

/// Each size and window to time.
pub fn settings() -> Vec<(u64, u64)> {
    WINDOWS.into_iter().flat_map(|window| SIZES.map(|size| (size, window))).collect()
}

/// Scales one cost of a link at a time, for as long as that brings the simulated times closer to the real ones.
pub fn fitted(mut profile: Profile, distance: Distance, points: &[Point]) -> Result<Profile, InputError> {
    let local = distance == Distance::Local;
    let error = |profile: &Profile| -> Result<f64, InputError> {
        points.iter().map(|point| Ok(point.error(profile, distance)?.ln_1p().powi(2))).sum()
    };
    let scaled = |profile: &Profile, which: usize, factor: f64| {
        let mut profile = profile.clone();
        let link = if local { &mut profile.local } else { &mut profile.remote };
        let cost = COSTS.get(which).map_or(&mut profile.call_ns, |cost| cost(link));
        // A small cost needs more than a factor to get going.
        let moved = (*cost as f64 + 4.0) * factor - 4.0;
        *cost = (moved.round() as u64).min(COST_MAX);
        profile
    };
    let mut least = error(&profile)?;
    for step in STEPS {
        let mut before = f64::INFINITY;
        while least < before {
            before = least;
            for (which, factor) in
                (0..COSTS.len() + usize::from(local)).flat_map(|it| [(it, step), (it, 1.0 / step)])
            {
                let candidate = scaled(&profile, which, factor);
                let error = error(&candidate)?;
                if error < least - GAIN_MIN {
                    (profile, least) = (candidate, error);
                }
            }
        }
    }
    Ok(profile)
}

impl Point {
    pub fn timed(size: u64, window: u64, round_ns: f64) -> Point {
        Point { size, window, rounds_ns: vec![round_ns] }
    }

    /// By what share of the real time the simulated one is longer.
    pub fn error(&self, profile: &Profile, distance: Distance) -> Result<f64, InputError> {
        Ok(self.simulated(profile, distance)? / self.real() - 1.0)
    }

    fn case(&self, profile: &Profile, rounds: u64) -> Result<Case, InputError> {
        let answer = if self.window == 1 { self.size } else { 8 };
        let params = [("size", self.size), ("window", self.window), ("answer", answer), ("rounds", rounds)];
        let case = Case::from_text("the fit's scenario", SCENARIO)?.with_profile(profile.clone());
        Ok(params.into_iter().fold(case, |case, (name, value)| case.set(&format!("params.{name}"), value)))
    }

    fn real(&self) -> f64 {
        self.rounds_ns[self.rounds_ns.len() / 2]
    }

    fn simulated(&self, profile: &Profile, distance: Distance) -> Result<f64, InputError> {
        let profile = Profile { ranks_per_host: (distance == Distance::Remote).into(), ..profile.clone() };
        Ok(time_ns(self.case(&profile, SIMULATED_ROUNDS)?.sim()?)? / SIMULATED_ROUNDS as f64)
    }
}

/// The time of a run or a simulation that has passed.
pub fn time_ns(report: Report) -> Result<f64, InputError> {
    match (&report.verdict, &report.figures) {
        (Verdict::Passed, &Figures::Run { elapsed_ns: ns, .. } | &Figures::Sim { virtual_ns: ns, .. }) => {
            Ok(ns.max(1) as f64)
        }
        _ => Err(InputError::new(format!("cannot time this profile:\n{report}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fit_to_simulated_times_reproduces_them() {
        let (native, shm) = (Profile::builtin("native").unwrap(), Distance::Local);
        let mut slower = Profile { call_ns: 70, ..native.clone() };
        (slower.local.latency_ns, slower.local.copy_byte_ps) = (400, 130);
        let points = [(8, 1), (8, 8), (8 << 10, 1), (128 << 10, 1)];
        let points = points.map(|(size, window)| Point { size, window, rounds_ns: Vec::new() });
        let times = |profile: &Profile| points.each_ref().map(|point| point.simulated(profile, shm).unwrap());
        let wanted = times(&slower);
        let errors = |profile: &Profile| {
            times(profile).into_iter().zip(wanted).map(|(a, b)| (a / b).ln().powi(2)).sum::<f64>()
        };
        let timed: Vec<_> =
            points.iter().zip(wanted).map(|(it, ns)| Point::timed(it.size, it.window, ns)).collect();
        let fitted = fitted(native.clone(), shm, &timed).unwrap();
        assert!(errors(&native) > 1.0 && errors(&fitted) < 0.02, "{:?}", fitted.local);
        assert_eq!(fitted.remote, native.remote);
    }
}
