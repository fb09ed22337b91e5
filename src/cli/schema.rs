//! `rendez schema`: JSON Schemas, from which editors complete and check scenarios and profiles.
//!
//! The keys and their values come from the tables that the parsers use, and the descriptions from the
//! manual's tables, so a schema cannot fall behind either.

use super::output;
use clap::{Args, ValueEnum};
use rendez::model::scenario::Scenario;
use rendez::{InputError, Profile, Property};
use serde_json::{Map, Value, json};

const SCENARIO_MANUAL: &str = include_str!("../../docs/scenarios.md");
const PROFILE_MANUAL: &str = include_str!("../../docs/profiles.md");

#[derive(Args)]
pub struct Schema {
    /// The kind of file to describe
    #[arg(default_value = "scenario")]
    pub kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Scenario,
    Profile,
}

pub fn show(args: &Schema) -> Result<(), InputError> {
    let (mut schema, title) = match args.kind {
        Kind::Scenario => (scenario(), "A Rendez scenario"),
        Kind::Profile => (profile(), "A Rendez profile"),
    };
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!(title);
    output::print(&format!("{schema:#}\n"))
}

/// The last cell of the manual's first row that has this key in its first cell.
fn meaning<'a>(manual: &'a str, key: &str) -> Option<&'a str> {
    manual.lines().find_map(|line| {
        let (keys, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        let named = keys.split("`, `").any(|name| name.trim_matches(['[', ']']) == key);
        rest.trim_end_matches(" |").rsplit(" | ").next().filter(|_| named)
    })
}

/// A table that has these keys and no others.
fn table<'a>(manual: &str, keys: impl IntoIterator<Item = &'a str>, value: impl Fn(&str) -> Value) -> Value {
    let entry = |key: &str| {
        let mut schema = value(key);
        meaning(manual, key).into_iter().for_each(|text| schema["description"] = json!(text));
        (key.to_string(), schema)
    };
    let keys: Map<_, _> = keys.into_iter().map(entry).collect();
    json!({ "type": "object", "properties": keys, "additionalProperties": false })
}

/// A number may be written as a string, with a unit or as an expression, and a string as a number.
fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn profile_name() -> Value {
    json!({ "anyOf": [{ "enum": Profile::BUILTINS.map(|builtin| builtin.0) }, { "type": "string" }] })
}

fn scenario() -> Value {
    let mut schema = table(SCENARIO_MANUAL, Scenario::KEYS, |key| match key {
        "profile" => json!({ "anyOf": [profile_name(), profile()] }),
        "expect" => {
            let names = Property::ALL.iter().map(Property::to_string).chain(["none".into(), "holds".into()]);
            json!({ "enum": names.collect::<Vec<_>>() })
        }
        "params" => json!({ "type": "object", "additionalProperties": scalar() }),
        "process" => {
            let mut process = table(SCENARIO_MANUAL, Scenario::PROCESS_KEYS, |_| scalar());
            process["required"] = json!(["ranks", "program"]);
            json!({ "type": "array", "minItems": 1, "items": process })
        }
        "properties" => table(SCENARIO_MANUAL, Scenario::PROPERTY_NAMES, |_| scalar()),
        _ => scalar(),
    });
    schema["required"] = json!(["process"]);
    schema
}

fn profile() -> Value {
    let setting = |key: &str| match Profile::choices(key) {
        names if names.is_empty() => json!({ "type": ["string", "number"] }),
        names if names == ["false", "true"] => json!({ "type": "boolean" }),
        names => json!({ "enum": names }),
    };
    let keys = ["extends", "name"].into_iter().chain(Profile::keys()).chain(Profile::TABLES);
    table(PROFILE_MANUAL, keys, |key| match key {
        "extends" => profile_name(),
        "name" => json!({ "type": "string" }),
        _ if Profile::TABLES.contains(&key) => {
            let inside = Profile::keys().filter(|inner| Profile::has_key(&format!("{key}.{inner}")));
            table(PROFILE_MANUAL, inside, setting)
        }
        _ => setting(key),
    })
}
