//! The cases. Each that has a peer is sized so that SPIN takes some seconds.

/// One case, as each contender is given it.
pub struct Row {
    pub name: &'static str,
    /// A scenario, from the root of the repository, and the settings or options for it.
    pub scenario: &'static str,
    pub settings: &'static [&'static str],
    /// A model in `models/`, and its definitions.
    pub promela: Option<(&'static str, &'static [&'static str])>,
    /// Senders, messages and fragments, for the model of fan-in.
    pub stateright: Option<[&'static str; 3]>,
}

const FANIN: &str = "examples/scenarios/fanin.toml";

const fn alone(name: &'static str, scenario: &'static str, settings: &'static [&'static str]) -> Row {
    Row { name, scenario, settings, promela: None, stateright: None }
}

/// Searched with every reduction off, on one thread.
pub const UNREDUCED: Row = Row {
    promela: Some(("fanin", &["S=4", "K=3", "F=2"])),
    stateright: Some(["4", "3", "2"]),
    ..alone("unreduced", FANIN, &["senders=4", "messages=3"])
};

/// It takes the peers all the time or memory that they are allowed.
pub const SIX_SENDERS: Row = Row {
    promela: Some(("fanin", &["S=6", "K=2", "F=2"])),
    stateright: Some(["6", "2", "2"]),
    ..alone("six-senders", FANIN, &["senders=6", "messages=2"])
};

pub const SHAPES: &[Row] = &[
    Row {
        promela: Some(("fanin", &["S=4", "K=3", "F=2"])),
        stateright: Some(["4", "3", "2"]),
        ..alone("fan-in", FANIN, &["senders=4", "messages=3"])
    },
    Row {
        promela: Some(("fanin", &["S=8", "K=2", "F=2", "LOWEST"])),
        ..alone("fan-in-by-rank", FANIN, &["senders=8", "messages=2", "matching=lowest-rank"])
    },
    Row {
        promela: Some(("farm", &["W=8", "T=48"])),
        ..alone("farm", "benches/checkers/shapes/farm.toml", &["workers=8", "tasks=48"])
    },
    Row {
        promela: Some(("neighbours", &["RING", "N=7", "R=3"])),
        ..alone("ring", "benches/checkers/shapes/ring.toml", &["size=7", "rounds=3"])
    },
    Row {
        promela: Some(("neighbours", &["HALO", "N=7", "R=5"])),
        ..alone("halo", "benches/checkers/shapes/halo.toml", &["size=7", "rounds=5"])
    },
    Row {
        promela: Some(("neighbours", &["ALL", "N=4", "R=80"])),
        ..alone("all-to-all", "benches/checkers/shapes/all-to-all.toml", &["size=4", "rounds=80"])
    },
    Row {
        promela: Some(("neighbours", &["PIPELINE", "N=10", "R=6"])),
        ..alone("pipeline", "benches/checkers/shapes/pipeline.toml", &["size=10", "rounds=6"])
    },
    alone("probe-loop", "benches/checkers/shapes/probe-loop.toml", &["clients=6", "requests=2"]),
    alone("credit-flood", "benches/checkers/shapes/credit-flood.toml", &["senders=4", "messages=3"]),
];

/// Cases with no peer, which are also run on one thread.
pub const OWN: &[Row] = &[
    alone("large", FANIN, &["senders=7", "messages=2"]),
    alone("portable", FANIN, &["senders=8", "messages=3", "--profile=portable"]),
    alone(
        "compositor",
        "examples/scenarios/compositor.toml",
        &["matching=round-robin", "servers=4", "frames=8", "--max-time=60s"],
    ),
    alone("small", "examples/scenarios/compositor.toml", &["matching=round-robin", "servers=2", "frames=2"]),
];
