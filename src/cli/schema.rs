//! `rendez schema`: JSON Schemas, from which editors complete and check scenarios and profiles, and scripts
//! check what `--json` prints.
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
const COMMAND_MANUAL: &str = include_str!("../../docs/commands.md");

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
    Report,
}

pub fn show(args: &Schema) -> Result<(), InputError> {
    let (mut schema, title) = match args.kind {
        Kind::Scenario => (scenario(), "A Rendez scenario"),
        Kind::Profile => (profile(), "A Rendez profile"),
        Kind::Report => (report(), "A line of Rendez's --json"),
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

/// An object with these fields, of which the first so many are `required`.
fn object(required: usize, fields: &[(&str, Value)]) -> Value {
    let names: Vec<&str> = fields[..required].iter().map(|(name, _)| *name).collect();
    let fields: Map<_, _> = fields.iter().map(|(name, schema)| (name.to_string(), schema.clone())).collect();
    json!({ "type": "object", "properties": fields, "required": names })
}

fn list_of(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

/// Every field in the manual's table, with the structure of those that tell what was found.
fn report() -> Value {
    let [text, count] = ["string", "integer"].map(|name| move || json!({ "type": name }));
    let property = || json!({ "enum": Property::ALL });
    let defined = |name: &str| json!({ "$ref": format!("#/definitions/{name}") });
    let (lines, place) = (|| list_of(defined("line")), || defined("place"));
    let (_, fields) = COMMAND_MANUAL.split_once("\n## JSON\n").expect("the manual has the table of fields");
    let cells = fields.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    let keys = cells.flat_map(|(keys, _)| keys.split("`, `"));
    let mut schema = table(fields, keys, |key| match key {
        "verdict" => json!({ "enum": ["holds", "passed", "violated", "incomplete", "error"] }),
        "file" | "command" | "message" | "repeat" => text(),
        "property" | "expected" => property(),
        "notes" | "steps" | "repeats" => lines(),
        "findings" | "warnings" | "suppressed" => list_of(defined("finding")),
        "caveats" | "unused_suppressions" => list_of(text()),
        "assumes" => list_of(object(1, &[("text", text()), ("rank", count()), ("at", place())])),
        "coverage" => {
            let site = object(3, &[("at", place()), ("choices", count()), ("alternatives", count())]);
            let departures = json!({ "type": ["integer", "null"] });
            object(
                3,
                &[
                    ("runs", count()),
                    ("departures", departures),
                    ("branching", list_of(site)),
                    ("calls", count()),
                ],
            )
        }
        _ => json!({}),
    });
    let function = json!({ "type": ["string", "null"] });
    schema["required"] = json!(["file", "verdict"]);
    // Later releases may add fields.
    schema["additionalProperties"] = json!(true);
    schema["definitions"] = json!({
        "place": object(4, &[("file", text()), ("line", count()), ("column", count()), ("text", text())]),
        "frame": object(4, &[("function", function), ("file", text()), ("line", count()), ("object", text())]),
        "line": object(2, &[("rank", count()), ("text", text()), ("at", place()), ("stack", list_of(defined("frame")))]),
        "finding": object(4, &[
            ("property", property()),
            ("message", text()),
            ("notes", lines()),
            ("repeat", text()),
            ("on_ranks", list_of(count())),
            ("steps", lines()),
            ("repeats", lines()),
            ("suppression", text()),
        ]),
    });
    schema
}
