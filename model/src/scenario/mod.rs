//! Scenarios: TOML files that give each rank a small program. `docs/scenarios.md` is the reference.
//!
//! `file` reads the TOML, `syntax` parses each program, `compile` turns it into `code`, and `vm` runs that.

mod builtins;
mod code;
mod compile;
mod endless;
mod export;
mod file;
mod liveness;
mod symmetry;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod value;
mod vm;

pub use builtins::{CallKind, Verb};
pub use vm::Vm;

use crate::source::{InputError, Source};
use crate::{Comm, Location, Properties, Property, Rank, Site, Termination, Workload};
use indexmap::IndexMap;
use std::{ops::Range, sync::Arc};
use toml::{Spanned, de::DeValue};

/// How deeply blocks and brackets may nest.
const NESTING_MAX: u32 = 64;
/// The longest chain of operations in an expression.
const EXPRESSION_HEIGHT_MAX: u32 = 200;
/// The most registers and arrays in a program.
const CELLS_MAX: usize = 1024;
/// The most operations between two calls that are not `compute` or `choose`.
const STEPS_MAX: u32 = 20_000_000;
/// The most elements in one rank's arrays.
const ELEMENTS_MAX: usize = 1 << 22;
/// The most elements in the arrays of all ranks of a process, who have equal shares.
const JOB_ELEMENTS_MAX: usize = 1 << 27;
/// The longest `compute`: 100 hours.
const COMPUTE_NS_MAX: u64 = 100 * 3600 * 1_000_000_000;
/// The lowest number of a communicator that `split` makes. In a job that splits, a plain `comm` is below it.
const FIRST_SPLIT_COMM: Comm = Comm(1_000_000);
/// The most communicators that `split` gives one rank.
const COMMUNICATORS_MAX: u32 = 1000;
/// The largest `color` of a `split`.
const COLOR_MAX: u32 = 4_000_000;

/// A value that replaces one in the file. It is written as in the file, without quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Override {
    /// `params.NAME=VALUE`.
    Param {
        /// One of [`Scenario::param_names`].
        name: String,
        /// An expression over earlier parameters.
        value: String,
    },
    /// `properties.NAME=VALUE`.
    Property {
        /// One of [`Scenario::PROPERTY_NAMES`].
        name: String,
        /// An expression over the parameters.
        value: String,
    },
}

/// The ranks of one `[[process]]`, which share its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// The ranks; never empty.
    pub ranks: Range<u32>,
    /// The process's `name`.
    pub name: Option<String>,
}

/// A compiled scenario.
#[derive(Clone, Debug)]
pub struct Scenario {
    source: Source,
    title: Option<String>,
    expected: Option<Property>,
    params: IndexMap<String, i64>,
    properties: Properties,
    /// Sorted, and together exactly the ranks from 0 up.
    groups: Vec<Group>,
    /// The code of each group.
    codes: Vec<Arc<code::Code>>,
    /// The bytes of the file that each site names. The end of a program has none.
    sites: Vec<Range<usize>>,
    alike: Vec<Vec<Rank>>,
}

impl Scenario {
    /// The keys at the top of a file.
    pub const KEYS: [&str; 6] = ["title", "profile", "expect", "params", "process", "properties"];

    /// The keys of a `[[process]]`.
    pub const PROCESS_KEYS: [&str; 3] = ["ranks", "program", "name"];

    /// The keys of `[properties]`.
    pub const PROPERTY_NAMES: [&str; 3] = ["max_bypass", "starvation_free", "deterministic"];

    /// Compiles a scenario. Of two overrides of one name, the later counts.
    pub fn parse(source: &Source, overrides: &[Override]) -> Result<Scenario, InputError> {
        file::read(source, overrides)
    }

    /// The keys of a file's `[params]`, in order, without compiling it.
    pub fn param_names(source: &Source) -> Result<Vec<String>, InputError> {
        let top = source.table()?;
        Ok(file::section(source, &top, "params")?.iter().map(|(key, _)| key.get_ref().to_string()).collect())
    }

    /// The file.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The `title`.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// The violation that the file's `expect` says it has.
    pub fn expected(&self) -> Option<Property> {
        self.expected
    }

    /// The value of `profile`, uninterpreted. Its spans point into [`Scenario::source`].
    pub fn profile(&self) -> Option<Spanned<DeValue<'_>>> {
        self.source.table().expect("the file was parsed before").remove("profile")
    }

    /// The parameters and their values, in the file's order.
    pub fn params(&self) -> impl Iterator<Item = (&str, i64)> {
        self.params.iter().map(|(name, &value)| (name.as_str(), value))
    }

    /// Whether a program names `any` as a source or keeps it in a variable, or waits for any or some requests.
    pub fn may_pick_senders(&self) -> bool {
        use code::{Op, Operand};
        let is_any = |operand: Operand| matches!(operand, Operand::Constant(value::ANY));
        self.codes.iter().flat_map(|code| code.ops.iter()).any(|op| match op {
            Op::Move(_, kept) | Op::Store(_, _, kept) => is_any(*kept),
            Op::Call(call) => {
                let mut arguments = builtins::parameters(call.kind.verb).iter().zip(&call.arguments);
                matches!(call.kind.verb, Verb::Wait(crate::Quorum::Any | crate::Quorum::Some))
                    || arguments.any(|(&(name, _), &argument)| name == "from" && is_any(argument))
            }
            _ => false,
        })
    }

    /// Whether a program calls `await`, and so can stay outside MPI for as long as another rank is blocked.
    pub fn waits_outside_mpi(&self) -> bool {
        let mut ops = self.codes.iter().flat_map(|code| code.ops.iter());
        ops.any(|op| matches!(op, code::Op::Call(call) if call.kind.verb == Verb::Await))
    }

    /// The groups of ranks that share code, lowest first.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// An error that points at a site, as for a [`crate::Stop`] that is the program's own fault.
    pub fn error(&self, site: Site, message: impl Into<String>) -> InputError {
        self.source.error(self.span(site), message)
    }

    fn span(&self, site: Site) -> Range<usize> {
        self.sites.get(site.index()).cloned().unwrap_or_default()
    }

    fn group_of(&self, rank: Rank) -> usize {
        self.groups.partition_point(|group| group.ranks.end <= rank.0)
    }
}

impl Workload for Scenario {
    type Program = Vm;

    fn ranks(&self) -> u32 {
        self.groups.last().map_or(0, |group| group.ranks.end)
    }

    fn program(&self, rank: Rank) -> Vm {
        Vm::new(Arc::clone(&self.codes[self.group_of(rank)]), rank)
    }

    fn role(&self, rank: Rank) -> Option<&str> {
        self.groups.get(self.group_of(rank))?.name.as_deref()
    }

    fn locate(&self, site: Site) -> Location {
        let location = self.source.locate(self.span(site));
        if location.text.is_empty() {
            Location { text: "the end of the program".into(), ..location }
        } else {
            location
        }
    }

    fn properties(&self) -> Properties {
        self.properties
    }

    fn termination(&self) -> Termination {
        match self.codes.iter().any(|code| endless::has_loop_without_exit(code)) {
            true => Termination::NotExpected,
            false => Termination::Expected,
        }
    }

    fn alike(&self) -> Vec<Vec<Rank>> {
        self.alike.clone()
    }
}
