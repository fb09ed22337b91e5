//! Small scenarios hold on every profile and protocol, with sizes on both sides of every limit.
//! `docs/guarantees.md` lists what that covers.

use rendez_checker::{check, sim};
use rendez_model::scenario::{Override, Scenario};
use rendez_model::{Workload, source::Source};
use rendez_protocols::profile::{LinkProfile, Rendezvous};
use rendez_protocols::{Profile, Setup};
use std::{collections::BTreeSet, sync::Arc};

/// Limits so small that a few packets reach them all. Each protocol below starts from these.
const SMALL: &str = "matching=arrival buffering=eager completion=first cancel_send=attempt collectives=tree \
    progress=calls header_size=16 eager_limit=80 first_fragment=32 fragment_size=100 pipeline=2 rdma_min=96 \
    rdma_size=128 rdma_pipeline=2";

const PROTOCOLS: [&str; 28] = [
    "matching=lowest-rank",
    "matching=round-robin",
    "matching=fair",
    "buffering=none",
    "buffering=all",
    "progress=background",
    "acknowledge=fragment",
    "acknowledge_min=32",
    "in_place_min=48",
    "in_place_min=48 register_time=1us registration_cache=1 failed_registration=1",
    "rendezvous=get registration_cache=1",
    "rendezvous=put",
    "rendezvous=both",
    "credits=70",
    "window=2",
    "descriptors=1",
    "bounded_links=true queue_slots=3 queue_slot_size=32",
    "bounded_links=true connect_handshake=true",
    "bounded_links=true connect_handshake=true link_full=1",
    "rails=2 sequence_bits=1",
    "promote_after=1",
    "remote.offload=true ranks_per_host=1",
    "remote.offload=true ranks_per_host=2 rendezvous=get",
    "link_full=1",
    "link_full=1 rendezvous=both",
    "late_completion=true",
    "failed_registration=1 rendezvous=get",
    "failed_registration=1 rendezvous=put",
];

/// Limits above this stand for "none".
const LIMIT_MAX: u64 = 16 << 20;

/// The largest sizes before something changes about how a message moves.
fn limits(link: &LinkProfile) -> Vec<u64> {
    let eager = link.eager_limit.saturating_sub(link.header_size);
    let first = link.first_fragment.min(eager);
    let mut limits =
        vec![0, eager, link.in_place_min.saturating_sub(1), link.credits.saturating_sub(link.header_size)];
    limits.push(link.acknowledge_min.saturating_sub(1));
    if link.rendezvous != Rendezvous::Copy {
        limits.extend([
            link.rdma_min.saturating_sub(1),
            link.rdma_size,
            link.rdma_size * u64::from(link.rdma_pipeline),
        ]);
    }
    limits.extend([1, link.pipeline.into()].map(|fragments: u64| first + fragments * link.fragment_size));
    limits
}

fn profiles() -> impl Iterator<Item = Profile> {
    let protocol = |settings: &str| {
        let mut profile = Profile { name: settings.into(), ..Profile::default() };
        for setting in SMALL.split_whitespace().chain(settings.split_whitespace()) {
            let (key, value) = setting.split_once('=').unwrap();
            profile.set(key, value).unwrap();
        }
        profile.validate().unwrap();
        profile
    };
    let builtins = Profile::BUILTINS.iter().map(|(name, _)| Profile::builtin(name).unwrap());
    builtins.chain(PROTOCOLS.into_iter().map(protocol))
}

fn holds_everywhere(name: &str) {
    let source =
        Source::read(format!("{}/tests/guarantees/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for profile in profiles() {
        let link = if name == "own" { &profile.own } else { &profile.local };
        let real = limits(link).into_iter().filter(|&limit| limit <= LIMIT_MAX);
        for size in real.flat_map(|limit| [limit, limit + 1]).collect::<BTreeSet<_>>() {
            let sized = [Override::Param { name: "size".into(), value: size.to_string() }];
            let scenario = Scenario::parse(&source, &sized).unwrap();
            let setup = Arc::new(Setup::new(profile.clone(), scenario.ranks()));
            let options = check::Options {
                threads: 1,
                trust_after: None,
                max_states: Some(1_000_000),
                ..Default::default()
            };
            let checked = check::check(&scenario, &setup, &options).unwrap();
            assert_eq!(checked.verdict, check::Verdict::Holds, "{size} bytes on {}", profile.name);
            let swept = sim::simulate(
                &scenario,
                &setup,
                &sim::Options { threads: 1, runs: 4, ..Default::default() },
                &mut (),
            );
            assert_eq!(swept.unwrap().verdict, sim::Verdict::Passed, "{size} bytes on {}", profile.name);
        }
    }
}

macro_rules! guarantees {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            holds_everywhere(stringify!($name));
        }
    )*};
}

guarantees!(order wildcard pending exchange own modes probes cancel collectives);
