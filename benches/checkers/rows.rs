//! The cases, and the sizes at which they are tried.

/// One shape of communication, as each contender is given it.
pub struct Shape {
    pub name: &'static str,
    /// A scenario, from the root of the repository.
    pub scenario: &'static str,
    /// The scenario's two parameters of size, and its other settings or options.
    pub params: [&'static str; 2],
    pub settings: &'static [&'static str],
    /// The values of the two parameters, smallest first.
    pub sizes: &'static [[u32; 2]],
    pub promela: Option<Promela>,
    /// Whether Stateright's model of fan-in fits it.
    pub has_stateright_model: bool,
}

/// A model in `models/`.
#[derive(Clone, Copy)]
pub struct Promela {
    pub model: &'static str,
    /// Its names for the two parameters, and its other definitions.
    pub params: [&'static str; 2],
    pub definitions: &'static [&'static str],
}

impl Shape {
    /// A size, as settings of the scenario.
    pub fn sized(&self, size: [u32; 2]) -> [String; 2] {
        [0, 1].map(|nth| format!("{}={}", self.params[nth], size[nth]))
    }
}

const fn alone(
    name: &'static str,
    scenario: &'static str,
    params: [&'static str; 2],
    sizes: &'static [[u32; 2]],
) -> Shape {
    Shape { name, scenario, params, settings: &[], sizes, promela: None, has_stateright_model: false }
}

const fn fan_in(name: &'static str, sizes: &'static [[u32; 2]]) -> Shape {
    Shape {
        promela: Some(Promela { model: "fanin", params: ["S", "K"], definitions: &["F=2"] }),
        has_stateright_model: true,
        ..alone(name, "examples/scenarios/fanin.toml", ["senders", "messages"], sizes)
    }
}

const fn neighbours(
    name: &'static str,
    scenario: &'static str,
    definitions: &'static [&'static str],
    sizes: &'static [[u32; 2]],
) -> Shape {
    Shape {
        promela: Some(Promela { model: "neighbours", params: ["N", "R"], definitions }),
        ..alone(name, scenario, ["size", "rounds"], sizes)
    }
}

/// Searched with every reduction off, on one thread.
pub const UNREDUCED: Shape = fan_in("unreduced", &[[4, 3]]);

/// The shapes of the geometric mean. Each is timed at the first of its sizes at which the better peer is slow enough.
pub const SHAPES: &[Shape] = &[
    fan_in("fan-in", &[[6, 2]]),
    Shape {
        settings: &["matching=lowest-rank"],
        promela: Some(Promela { model: "fanin", params: ["S", "K"], definitions: &["F=2", "LOWEST"] }),
        has_stateright_model: false,
        ..fan_in("fan-in-by-rank", &[[7, 3], [8, 3]])
    },
    Shape {
        promela: Some(Promela { model: "farm", params: ["W", "T"], definitions: &[] }),
        ..alone("farm", "benches/checkers/shapes/farm.toml", ["workers", "tasks"], &[[8, 112], [8, 224]])
    },
    neighbours("ring", "benches/checkers/shapes/ring.toml", &["RING"], &[[7, 5], [7, 9]]),
    neighbours("halo", "benches/checkers/shapes/halo.toml", &["HALO"], &[[7, 11], [7, 22]]),
    neighbours("all-to-all", "benches/checkers/shapes/all-to-all.toml", &["ALL"], &[[4, 140], [4, 250]]),
    neighbours("pipeline", "benches/checkers/shapes/pipeline.toml", &["PIPELINE"], &[[10, 8], [10, 12]]),
];

/// Fan-in from few senders, where symmetry saves least. It is kept out of the mean, which has fan-in already.
pub const FEW_SENDERS: Shape = fan_in("few-senders", &[[3, 6]]);

/// Cases with no peer.
pub const OWN: &[Shape] = &[
    alone("probe-loop", "benches/checkers/shapes/probe-loop.toml", ["clients", "requests"], &[[6, 2]]),
    alone("credit-flood", "benches/checkers/shapes/credit-flood.toml", ["senders", "messages"], &[[4, 3]]),
    Shape {
        settings: &["matching=round-robin"],
        ..alone("compositor", "examples/scenarios/compositor.toml", ["servers", "frames"], &[[2, 2], [4, 8]])
    },
];
