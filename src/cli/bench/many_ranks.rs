//! `rendez bench --ranks`: the shared memory and the time to start of many ranks on this host.

use super::{job, print_json, run_ranks};
use crate::cli::output;
use rendez::model::units::{format_count, format_size_rounded, format_time};
use rendez::model::{Rank, Tag};
use rendez::protocols::Footprint;
use rendez::protocols::profile::RingsAt;
use rendez::traces::terminal::table;
use rendez::transports::{CallError, Job, Transport, World};
use rendez::{InputError, Profile, job_footprint};
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// Set, to a pattern in JSON, in the processes that are this benchmark's ranks.
const PATTERN: &str = "RENDEZ_BENCH_PATTERN";

/// With more ranks, making a ring for every pair takes minutes.
const ALL_PAIRS_RANKS_MAX: u32 = 128;

/// Which ranks exchange a short message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Pattern {
    /// Each sends to the next.
    Ring,
    /// Each of the others sends to rank 0.
    FanIn,
    /// Each sends to every other.
    AllPairs,
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Pattern {
    fn sends(self, from: Rank, to: Rank, ranks: u32) -> bool {
        match self {
            _ if from == to => false,
            Pattern::Ring => to.0 == (from.0 + 1) % ranks,
            Pattern::FanIn => to == Rank(0),
            Pattern::AllPairs => true,
        }
    }

    /// Does this rank's part, and returns its nanoseconds.
    fn exchange(self, world: &World) -> Result<u64, CallError> {
        let (me, ranks, start) = (world.rank(), world.ranks(), Instant::now());
        let own = me.0.to_le_bytes();
        world.scope(|scope| {
            for to in (0..ranks).map(Rank).filter(|&to| self.sends(me, to, ranks)) {
                scope.send(to, Tag(0), &own)?;
            }
            for from in (0..ranks).map(Rank).filter(|&from| self.sends(from, me, ranks)) {
                let mut word = [0; 4];
                world.recv(from, Tag(0), &mut word)?;
                assert_eq!(u32::from_le_bytes(word), from.0, "a message arrived with the wrong payload");
            }
            Ok(())
        })?;
        Ok(start.elapsed().as_nanos() as u64)
    }
}

/// One job's figures.
#[derive(Serialize)]
struct Measured {
    pattern: Pattern,
    rings_at: RingsAt,
    /// The slowest rank's time for the exchange, in which the rings are made.
    exchange_ns: u64,
    shared_memory: Vec<Footprint>,
}

/// If this process is a rank of the benchmark, runs it and exits.
pub fn run_if_rank() -> Result<(), InputError> {
    let Ok(pattern) = std::env::var(PATTERN) else { return Ok(()) };
    let pattern: Pattern = serde_json::from_str(&pattern).map_err(super::failed)?;
    run_ranks(&Job::new(Profile::default()), 0, |world| pattern.exchange(world)).map(drop)
}

/// Runs a job for each pattern and each place of the rings, and prints their figures.
pub fn report(base: &Profile, ranks: u32, json: bool) -> Result<(), InputError> {
    let all_pairs = (ranks <= ALL_PAIRS_RANKS_MAX).then_some(Pattern::AllPairs);
    let headings =
        ["", "time to start", "exchange", "allocations", "touched", "most at a rank", "most mapped"];
    let mut rows = vec![headings.map(String::from).to_vec()];
    for pattern in [Pattern::Ring, Pattern::FanIn].into_iter().chain(all_pairs) {
        for rings_at in RingsAt::ALL {
            let mut profile = base.clone();
            profile.shared_memory.rings_at = rings_at;
            let job = job(profile, Transport::Shm, PATTERN, &format!("\"{pattern}\""))?;
            let (times, shared_memory) = run_ranks(&job, ranks, |world| pattern.exchange(world))?;
            let measured = Measured {
                pattern,
                rings_at,
                exchange_ns: times.into_iter().fold(0, u64::max),
                shared_memory,
            };
            if json {
                print_json(&measured)?;
            }
            rows.push(measured.row());
        }
    }
    if json {
        Ok(())
    } else {
        output::print(&format!("{} ranks on this host\n{}", format_count(ranks.into()), table(&rows)))
    }
}

impl Measured {
    fn row(&self) -> Vec<String> {
        let job = job_footprint(&self.shared_memory);
        vec![
            format!("{}, rings at the {}", self.pattern, self.rings_at),
            format_time(job.start_ns),
            format_time(self.exchange_ns),
            format_count(job.allocations),
            format_size_rounded(job.touched_bytes),
            format_size_rounded(self.shared_memory.iter().map(|rank| rank.touched_bytes).fold(0, u64::max)),
            format_size_rounded(job.mapped_bytes),
        ]
    }
}
