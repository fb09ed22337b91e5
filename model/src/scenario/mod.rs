//! Scenarios: TOML files that give each rank a small program. `docs/scenarios.md` is the reference.

use crate::source::{InputError, Source};
use crate::{Call, Location, Program, Properties, Rank, Reader, Reply, Site, State, Stop, Workload, Writer};
use std::ops::Range;
use toml::{Spanned, de::DeValue};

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
}

impl Scenario {
    /// The keys of `[properties]`.
    pub const PROPERTY_NAMES: [&str; 3] = ["max_bypass", "starvation_free", "deterministic"];

    /// Compiles a scenario. Of two overrides of one name, the later counts.
    pub fn parse(source: &Source, _overrides: &[Override]) -> Result<Scenario, InputError> {
        Err(source.error(0..0, "the scenario compiler is not written yet"))
    }

    /// The keys of a file's `[params]`, in order, without compiling it.
    pub fn param_names(source: &Source) -> Result<Vec<String>, InputError> {
        let table = source.table()?;
        let params = table.get("params").and_then(|params| params.get_ref().as_table());
        Ok(params.into_iter().flat_map(|params| params.keys()).map(|key| key.get_ref().to_string()).collect())
    }

    /// The file.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The `title`.
    pub fn title(&self) -> Option<&str> {
        unimplemented!()
    }

    /// The value of `profile`, uninterpreted. Its spans point into [`Scenario::source`].
    pub fn profile(&self) -> Option<Spanned<DeValue<'_>>> {
        self.source.table().expect("the file was parsed before").remove("profile")
    }

    /// The parameters and their values, in the file's order.
    pub fn params(&self) -> impl Iterator<Item = (&str, i64)> {
        std::iter::empty()
    }

    /// The groups of ranks that share code, lowest first.
    pub fn groups(&self) -> &[Group] {
        unimplemented!()
    }
}

impl Workload for Scenario {
    type Program = Vm;

    fn ranks(&self) -> u32 {
        unimplemented!()
    }

    fn program(&self, _: Rank) -> Vm {
        unimplemented!()
    }

    fn role(&self, _: Rank) -> Option<&str> {
        unimplemented!()
    }

    fn locate(&self, _: Site) -> Location {
        unimplemented!()
    }

    fn properties(&self) -> Properties {
        unimplemented!()
    }
}

/// One rank's program, running.
#[derive(Clone, Debug)]
pub struct Vm(());

impl Program for Vm {
    fn resume(&mut self, _: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        unimplemented!()
    }
}

impl State for Vm {
    fn encode(&self, _: &mut Writer) {
        unimplemented!()
    }

    fn decode(&mut self, _: &mut Reader<'_>) {
        unimplemented!()
    }
}
