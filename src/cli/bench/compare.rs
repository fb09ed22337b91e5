//! `rendez bench --compare`: every mechanism in every cache state, and copying against sending in place.

use super::mechanism::Mechanism;
use super::plan::{Buffers, Cache, Figure, Row, Sample};
use super::{Column, fit, show};
use clap::ValueEnum;
use rendez::model::units::{format_size, format_time};
use rendez::traces::terminal::table;
use rendez::{Case, InputError, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Comparison {
    /// Every mechanism of shared memory, with the buffers in every cache state
    Cache,
    /// Copying against sending in place, from reused and from fresh buffers
    ZeroCopy,
}

const COPYING: Mechanism = Mechanism::AutoCopy;
const IN_PLACE: Mechanism = Mechanism::Get;

/// An application has just written what it sends, whether or not the buffer is new.
const REUSED: Buffers = Buffers { cache: Some(Cache::Modified), fresh: false };
const FRESH: Buffers = Buffers { fresh: true, ..REUSED };

impl Comparison {
    pub fn mechanisms(self) -> &'static [Mechanism] {
        use Mechanism::{Both, BothHeap, Copy, Get, GetHeap, Put};
        match self {
            Comparison::Cache => &[Copy, Get, Put, Both, GetHeap, BothHeap],
            Comparison::ZeroCopy => &[COPYING, IN_PLACE],
        }
    }

    pub fn buffers(self) -> Vec<Buffers> {
        match self {
            Comparison::Cache => Cache::value_variants().iter().map(|&cache| in_state(cache)).collect(),
            Comparison::ZeroCopy => vec![REUSED, FRESH],
        }
    }

    pub fn sizes(self) -> &'static [usize] {
        match self {
            Comparison::Cache => &[16 << 10, 256 << 10],
            Comparison::ZeroCopy => {
                &[2 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20]
            }
        }
    }

    /// A table for each transport.
    pub fn table(self, columns: &[Column]) -> String {
        let of_transport = |columns: &[Column]| {
            let figures = match self {
                Comparison::Cache => cache_table(columns),
                Comparison::ZeroCopy => zero_copy_table(columns),
            };
            let floors = show::floors(columns).map_or(String::new(), |floors| format!(", floor {floors} ns"));
            format!("Half a round trip, {}{floors}\n{figures}", columns[0].transport)
        };
        columns.chunk_by(|a, b| a.transport == b.transport).map(of_transport).collect::<Vec<_>>().join("\n")
    }
}

fn in_state(cache: Cache) -> Buffers {
    Buffers { cache: Some(cache), fresh: false }
}

/// The latency of the row in this place, if it was measured.
fn latency_ns(columns: &[Column], mechanism: Mechanism, buffers: Buffers, place: usize) -> Option<f64> {
    let column = columns.iter().find(|column| (column.mechanism, column.buffers) == (mechanism, buffers))?;
    Some(column.figures[place].median.value)
}

fn cell(ns: Option<f64>) -> String {
    ns.map_or("-".into(), |ns| format_time(ns.round() as u64))
}

fn sizes(columns: &[Column]) -> Vec<String> {
    columns[0].figures.iter().map(|figure| format_size(figure.row.size as u64)).collect()
}

fn cache_table(columns: &[Column]) -> String {
    let states = Cache::value_variants();
    let header = [String::new()].into_iter().chain(states.iter().map(Cache::to_string));
    let mut rows = vec![header.chain(["modified / exclusive".into()]).collect()];
    for (place, size) in sizes(columns).iter().enumerate() {
        for mechanism in columns.chunk_by(|a, b| a.mechanism == b.mechanism).map(|same| same[0].mechanism) {
            let ns = |cache| latency_ns(columns, mechanism, in_state(cache), place);
            let ratio = ns(Cache::Modified)
                .zip(ns(Cache::Exclusive))
                .map(|(modified, exclusive)| modified / exclusive);
            let mut row = vec![format!("{size}, {mechanism}")];
            row.extend(states.iter().map(|&cache| cell(ns(cache))));
            row.push(ratio.map_or("-".into(), |ratio| format!("{ratio:.2}")));
            rows.push(row);
        }
    }
    table(&rows)
}

fn zero_copy_table(columns: &[Column]) -> String {
    let (sizes, kinds) = (sizes(columns), [("reused", REUSED), ("fresh", FRESH)]);
    let both =
        |buffers, place| [COPYING, IN_PLACE].map(|mechanism| latency_ns(columns, mechanism, buffers, place));
    let mut rows = vec![vec![String::new()]];
    rows[0]
        .extend(kinds.iter().flat_map(|(name, _)| [format!("{name}, copied"), format!("{name}, in place")]));
    for (place, size) in sizes.iter().enumerate() {
        let cells = kinds.iter().flat_map(|&(_, buffers)| both(buffers, place).map(cell));
        rows.push([size.clone()].into_iter().chain(cells).collect());
    }
    let verdict = |(name, buffers): (&str, Buffers)| {
        let winner = |(place, size)| {
            let [copied, in_place] = both(buffers, place);
            Some((if in_place? < copied? { "in place" } else { "copying" }, size))
        };
        let winners: Vec<_> =
            sizes.iter().map(String::as_str).enumerate().map(winner).collect::<Option<_>>()?;
        Some(format!("With {name} buffers, {}.\n", describe_winners(&winners)))
    };
    table(&rows) + &kinds.into_iter().filter_map(verdict).collect::<String>()
}

/// Says which way wins at which sizes, given the winner at each.
fn describe_winners(winners: &[(&str, &str)]) -> String {
    let stretch = |same: &[(&str, &str)]| match same {
        [(winner, size)] => format!("{winner} wins at {size}"),
        _ => format!("{} wins from {} to {}", same[0].0, same[0].1, same[same.len() - 1].1),
    };
    winners.chunk_by(|a, b| a.0 == b.0).map(stretch).collect::<Vec<_>>().join(", and ")
}

/// The ping-pong of `measure`, for the simulator.
const SCENARIO: &str = r#"
params = { size = 8, fresh = 0, rounds = 1 }

[[process]]
ranks = "0..2"
program = """
repeat rounds {
  if rank == 0 { send(to=1, size=size, buffer=0) }
  recv(from=1 - rank, size=size, buffer=1)
  if rank == 1 { send(to=0, size=size, buffer=0) }
  if fresh { unmap(0); unmap(1) }
}
"""
"#;

const SIMULATED_ROUNDS: u32 = 4;

/// The latencies of these rows between two simulated hosts, after a first round trip that fills the caches.
pub fn simulate(
    base: &Profile,
    mechanism: Mechanism,
    buffers: Buffers,
    rows: &[Row],
) -> Result<Column, InputError> {
    let profile = Profile { ranks_per_host: 1, jitter_percent: 0, ..mechanism.profile(base) };
    let case = Case::from_text("the comparison's scenario", SCENARIO)?.with_profile(profile);
    let figure = |&row: &Row| {
        let case = case.clone().set("params.size", row.size).set("params.fresh", u8::from(buffers.fresh));
        let ns = |rounds: u32| fit::time_ns(case.clone().set("params.rounds", rounds).sim()?);
        let value = (ns(1 + SIMULATED_ROUNDS)? - ns(1)?) / f64::from(2 * SIMULATED_ROUNDS);
        Ok(Figure::new(row, vec![Sample { value, floor_ns: None }]))
    };
    let figures = rows.iter().map(figure).collect::<Result<_, InputError>>()?;
    Ok(Column {
        transport: "simulated".into(),
        mechanism,
        touch: false,
        buffers,
        figures,
        shared_memory: Vec::new(),
    })
}
