//! Random MPI programs under random protocols, on the real engine and judged by the monitor.

use super::fixture::{Fixture, Random};
use super::{Kit, NotPassed};
use crate::{Job, RunOptions, Verdict};
use rendez_model::scenario::Scenario;
use rendez_model::source::Source;
use rendez_protocols::Profile;
use rendez_protocols::link::Abilities;
use rendez_protocols::profile::{Acknowledge, LinkProfile, Rendezvous};

pub(super) fn run(kit: &Kit) -> Result<(), NotPassed> {
    let can = Fixture::new(kit, 2)?.can;
    let mut random = Random::new(kit.options.seed);
    let native = Profile::builtin("native").expect("native is built in");
    // A program that hangs is printed, so it must be stopped before the whole check is.
    let max_time = kit.options.time_limit / 2;
    for number in 0..kit.options.programs {
        let local = protocols(&mut random, can, number);
        let text = scenario(&mut random, &local);
        let source = Source::new("random.toml", &text).and_then(|source| Scenario::parse(&source, &[]));
        let scenario = source.expect("the generator writes valid scenarios");
        // Only the link between hosts can match, so a link that does is that one for two rounds of protocols in three.
        let (link, profile) = if can.matches && number / 4 % 3 != 1 {
            let remote = LinkProfile { offload: true, rails: 1, ..local };
            (remote, Profile { remote, ..native.clone() })
        } else {
            (local, Profile { local, ..native.clone() })
        };
        let job = Job { max_time: Some(max_time), ..Job::new(profile) };
        let what =
            match job.run_workload_on(&*kit.open, &scenario, RunOptions::default()).map(|run| run.verdict) {
                Ok(Verdict::Passed) => continue,
                Ok(Verdict::Violated(violation)) => violation.headline(),
                Ok(Verdict::Incomplete) => format!("it had not finished after {max_time:?}"),
                Err(error) => error.to_string(),
            };
        return Err(NotPassed::Failed(format!(
            "program {number} of seed {}: {what}\n{link:?}\n{text}",
            kit.options.seed
        )));
    }
    Ok(())
}

/// Limits small enough that short programs cross them all. The rendezvous protocols come in turn.
fn protocols(random: &mut Random, can: Abilities, number: u32) -> LinkProfile {
    let eager_limit = random.pick(&[0, 64, 1000, 16 << 10]).min(can.send_bytes_max);
    LinkProfile {
        eager_limit,
        first_fragment: random.pick(&[0, eager_limit]),
        fragment_size: random.pick(&[500, 4096, 64 << 10]).min(can.send_bytes_max.max(1)),
        rendezvous: [Rendezvous::Copy, Rendezvous::Get, Rendezvous::Put, Rendezvous::Both]
            [number as usize % 4],
        rdma_size: random.pick(&[3000, 1 << 20]),
        acknowledge: random.pick(&[Acknowledge::Once, Acknowledge::Fragment]),
        pipeline: random.pick(&[1, 4]),
        rdma_pipeline: random.pick(&[1, 4]),
        in_place_min: random.pick(&[0, 1, 10_000]),
        registration_cache: random.pick(&[0, 2, 64]),
        credits: random.pick(&[0, 4 * eager_limit]),
        window: random.pick(&[0, 0, 8]),
        rails: random.pick(&[1, 1, 2]),
        drain: random.pick(&[0, 1, 32]),
        ..LinkProfile::default()
    }
}

/// A program that is correct on any MPI. Each round has a tag of its own, and is one of two kinds: blocking
/// calls that all ranks make in one agreed order, or calls that do not block, in any order, and then a wait.
fn scenario(random: &mut Random, link: &LinkProfile) -> String {
    let ranks = 2 + random.below(3);
    let mut programs = vec![Vec::<String>::new(); ranks];
    for tag in 0..6 {
        let blocking = random.below(3) == 0;
        let wildcards: Vec<bool> = (0..ranks).map(|_| !blocking && random.below(2) == 0).collect();
        let mut calls = vec![Vec::new(); ranks];
        for _ in 0..1 + random.below(10) {
            let (from, size) = (random.below(ranks), size(random, link));
            let to = (from + 1 + random.below(ranks - 1)) % ranks;
            let source = if wildcards[to] { "any".into() } else { from.to_string() };
            let send = random.pick(&["send", "send", "ssend"]);
            let send = format!("{send}(to={to}, tag={tag}, size={size})");
            for (rank, call) in [(from, send), (to, format!("recv(from={source}, tag={tag})"))] {
                let place = if blocking { calls[rank].len() } else { random.below(calls[rank].len() + 1) };
                calls[rank].insert(place, call);
            }
        }
        let barrier = random.below(4) == 0;
        for (program, calls) in programs.iter_mut().zip(calls) {
            if blocking || calls.is_empty() {
                program.extend(calls);
            } else {
                program.extend(
                    calls.iter().enumerate().map(|(index, call)| format!("r{tag}[{index}] = i{call}")),
                );
                program.push(format!("waitall(r{tag})"));
            }
            program.extend(barrier.then(|| "barrier()".into()));
        }
    }
    let process = |(rank, calls): (usize, &Vec<String>)| {
        format!("[[process]]\nranks = \"{rank}\"\nprogram = \"{}\"\n", calls.join("; "))
    };
    programs.iter().enumerate().map(process).collect()
}

fn size(random: &mut Random, link: &LinkProfile) -> u64 {
    let most = (64 * link.fragment_size).min(300_000);
    let any = random.size(most as usize) as u64;
    let edge = random.pick(&[
        any,
        any,
        link.eager_limit,
        link.fragment_size,
        3 * link.fragment_size,
        link.rdma_size,
    ]);
    (edge.min(most) + random.below(3) as u64).saturating_sub(1)
}
