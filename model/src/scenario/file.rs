//! The TOML around the programs: keys, parameters, ranks and properties.

use super::compile::{self, Constants};
use super::syntax::{self, Node};
use super::{ELEMENTS_MAX, Group, JOB_ELEMENTS_MAX, Override, Scenario, text::Text, value};
use crate::source::{InputError, Source};
use crate::{Properties, Property, RANKS_MAX, units::format_count};
use indexmap::IndexMap;
use std::{ops::Range, sync::Arc};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;
type Params = IndexMap<String, i64>;

/// A `[[process]]` whose program is not yet compiled.
struct Process<'a> {
    ranks: Range<u32>,
    /// Where its `ranks` is written.
    ranks_span: Range<usize>,
    name: Option<String>,
    program: Text<'a>,
}

pub fn read(source: &Source, overrides: &[Override]) -> Result<Scenario, InputError> {
    let top = source.table()?;
    check_keys(source, &top, "key", &Scenario::KEYS)?;
    let title = top.get("title").map(|title| label(source, "title", title)).transpose()?;
    let expected = top.get("expect").map_or(Ok(None), |value| expected(source, value))?;
    let params = params(source, &top, overrides)?;
    let processes = processes(source, &top, Constants { params: &params, ranks: None })?;
    let ranks = count_ranks(source, &processes, &params)?;
    let constants = Constants { params: &params, ranks: Some(ranks) };
    let (mut sites, mut compiled) = (Vec::new(), Vec::new());
    for Process { ranks, name, program, .. } in processes {
        // A process with no ranks is compiled too, so that its mistakes do not wait for other parameters.
        let mut code = compile::program(&program, constants, &mut sites)?;
        if !ranks.is_empty() {
            code.elements_max = ELEMENTS_MAX.min(JOB_ELEMENTS_MAX / ranks.len());
            compiled.push((Group { ranks, name }, code));
        }
    }
    compiled.sort_by_key(|(group, _)| group.ranks.start);
    let job_splits = compiled.iter().any(|(_, code)| code.splits());
    compiled.iter_mut().for_each(|(_, code)| code.job_splits = job_splits);
    let alike = super::symmetry::alike(&mut compiled);
    let (groups, codes) = compiled.into_iter().map(|(group, code)| (group, Arc::new(code))).unzip();
    let properties = properties(source, &top, overrides, constants)?;
    Ok(Scenario { source: source.clone(), title, expected, params, properties, groups, codes, sites, alike })
}

/// The entries of a table such as `[params]`, in the file's order.
pub fn section<'a>(
    source: &Source,
    top: &'a DeTable<'a>,
    name: &str,
) -> Result<Vec<(&'a Key<'a>, &'a Value<'a>)>, InputError> {
    let Some(value) = top.get(name) else { return Ok(Vec::new()) };
    let not_table = || source.error(value.span(), format!("`{name}` must be a table: write `[{name}]`"));
    let mut entries: Vec<_> = value.get_ref().as_table().ok_or_else(not_table)?.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    Ok(entries)
}

fn check_keys(source: &Source, table: &DeTable<'_>, noun: &str, known: &[&str]) -> Result<(), InputError> {
    let unknown = table.keys().filter(|key| !known.contains(&key.get_ref().as_ref()));
    let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(()) };
    let name = key.get_ref().as_ref();
    let error = source.error(key.span(), format!("unknown {noun} `{}`", name.escape_debug()));
    Err(match name {
        _ if TOP_LEVEL.contains(&name) => error.with_help(MISPLACED),
        _ => error.suggest(name, known.iter().copied()),
    })
}

const TOP_LEVEL: [&str; 3] = ["title", "profile", "expect"];
const MISPLACED: &str = "`title`, `profile` and `expect` go at the top of the file, before any `[table]`";

fn expected(source: &Source, value: &Value<'_>) -> Result<Option<Property>, InputError> {
    Property::expected(&label(source, "expect", value)?).map_err(|error| error.at(source, value.span()))
}

fn label(source: &Source, key: &str, value: &Value<'_>) -> Result<String, InputError> {
    Ok(Text::of(source, key, value)?.as_str().to_owned())
}

/// The value of an expression that must lie in a range, which `wanted` describes.
fn number(
    text: &Text<'_>,
    constants: Constants<'_>,
    wanted: Option<(&str, Range<i64>)>,
) -> Result<i64, InputError> {
    let expr = syntax::expression(text)?;
    let number = compile::evaluate(text, constants, &expr)?;
    match wanted {
        Some((rule, range)) if !range.contains(&number) => {
            Err(text.error(expr.span, format!("{rule}, but this is {}", value::show(number))))
        }
        _ => Ok(number),
    }
}

/// An override's value as a source of its own, which errors can point into.
fn overriding(table: &str, name: &str, value: &str) -> Result<Source, InputError> {
    Source::new(format!("{table}.{name}"), value)
}

fn params<'a>(source: &Source, top: &'a DeTable<'a>, overrides: &[Override]) -> Result<Params, InputError> {
    let entries = section(source, top, "params")?;
    let names = || entries.iter().map(|(key, _)| key.get_ref().as_ref());
    let mut given = IndexMap::new();
    for setting in overrides {
        let Override::Param { name, value } = setting else { continue };
        if !names().any(|known| known == name) {
            return Err(InputError::new(format!("{} has no parameter `{name}`", source.name()))
                .suggest(name, names()));
        }
        given.insert(name.as_str(), overriding("params", name, value)?);
    }
    let mut params = Params::new();
    for (name, (key, value)) in names().zip(&entries) {
        if !syntax::is_free_name(name) || name == "rank" {
            let error =
                source.error(key.span(), format!("`{}` cannot name a parameter", name.escape_debug()));
            return Err(
                error.with_help("a name has letters, digits and `_`, and is not a word of the language")
            );
        }
        let text = match given.get(name) {
            Some(given) => Text::verbatim(given, 0..given.text().len()),
            None => Text::of(source, name, value)?,
        };
        let number = number(&text, Constants { params: &params, ranks: None }, None);
        let misplaced = |error: InputError| {
            if TOP_LEVEL.contains(&name) { error.with_help(MISPLACED) } else { error }
        };
        params.insert(name.to_owned(), number.map_err(misplaced)?);
    }
    Ok(params)
}

fn processes<'a>(
    source: &'a Source,
    top: &'a DeTable<'a>,
    constants: Constants<'_>,
) -> Result<Vec<Process<'a>>, InputError> {
    let Some(list) = top.get("process") else { return Ok(Vec::new()) };
    let misshapen = |value: &Value<'_>| {
        source.error(value.span(), "each process starts with `[[process]]`, in double brackets")
    };
    let process = |value: &'a Value<'a>| {
        let table = value.get_ref().as_table().ok_or_else(|| misshapen(value))?;
        check_keys(source, table, "key", &Scenario::PROCESS_KEYS)?;
        let required = |key| {
            table.get(key).ok_or_else(|| source.error(value.span(), format!("this process has no `{key}`")))
        };
        let written = required("ranks")?;
        Ok(Process {
            ranks: rank_range(&Text::of(source, "ranks", written)?, constants)?,
            ranks_span: written.span(),
            name: table.get("name").map(|name| label(source, "name", name)).transpose()?,
            program: Text::of(source, "program", required("program")?)?,
        })
    };
    list.get_ref().as_array().ok_or_else(|| misshapen(list))?.iter().map(process).collect()
}

fn rank_range(text: &Text<'_>, constants: Constants<'_>) -> Result<Range<u32>, InputError> {
    let expr = syntax::expression(text)?;
    let evaluate = |expr| compile::evaluate(text, constants, expr);
    let (start, end) = match &*expr.node {
        Node::Range(start, end) => (evaluate(start)?, evaluate(end)?),
        _ => evaluate(&expr).map(|rank| (rank, rank.saturating_add(1)))?,
    };
    let problem = if start.min(end) < 0 {
        format!("ranks start at 0, but this reaches {}", value::show(start.min(end)))
    } else if start.max(end) > RANKS_MAX.into() {
        format!("this is past the limit of {} ranks", format_count(RANKS_MAX.into()))
    } else if end < start {
        format!("this range runs backwards: it is {start}..{end}")
    } else {
        return Ok(start as u32..end as u32);
    };
    Err(text.error(expr.span, problem))
}

/// The number of ranks, if each from 0 up has exactly one process.
fn count_ranks(source: &Source, processes: &[Process<'_>], params: &Params) -> Result<u32, InputError> {
    let mut sorted: Vec<_> = processes.iter().filter(|process| !process.ranks.is_empty()).collect();
    sorted.sort_by_key(|process| process.ranks.start);
    let mut next = 0;
    for Process { ranks, ranks_span, .. } in sorted {
        let error = |message| Err(source.error(ranks_span.clone(), message));
        if ranks.start < next {
            return error(format!("rank {} belongs to two processes", ranks.start));
        }
        if ranks.start > next {
            return error(format!("no process has rank {next}, and this one starts at rank {}", ranks.start));
        }
        next = ranks.end;
    }
    match params.get("ranks") {
        _ if next == 0 => Err(InputError::new(format!("{} has no ranks", source.name()))
            .with_help("a scenario needs a `[[process]]` with `ranks` and a `program`")),
        Some(&ranks) if ranks != i64::from(next) => Err(InputError::new(format!(
            "{}: the parameter `ranks` is {}, but the processes add up to {next}",
            source.name(),
            value::show(ranks)
        ))),
        _ => Ok(next),
    }
}

fn properties<'a>(
    source: &Source,
    top: &'a DeTable<'a>,
    overrides: &[Override],
    constants: Constants<'_>,
) -> Result<Properties, InputError> {
    if let Some(table) = top.get("properties").and_then(|value| value.get_ref().as_table()) {
        check_keys(source, table, "property", &Scenario::PROPERTY_NAMES)?;
    }
    let mut given = IndexMap::new();
    for setting in overrides {
        let Override::Property { name, value } = setting else { continue };
        if !Scenario::PROPERTY_NAMES.contains(&name.as_str()) {
            return Err(
                InputError::new(format!("unknown property `{name}`")).suggest(name, Scenario::PROPERTY_NAMES)
            );
        }
        given.insert(name.as_str(), overriding("properties", name, value)?);
    }
    let entries = section(source, top, "properties")?;
    let text = |name: &str| match (given.get(name), entries.iter().find(|(key, _)| key.get_ref() == name)) {
        (Some(given), _) => Ok(Some(Text::verbatim(given, 0..given.text().len()))),
        (None, entry) => entry.map(|(_, value)| Text::of(source, name, value)).transpose(),
    };
    let flag = |name| {
        let rule = format!("`{name}` is true or false");
        text(name)?.map_or(Ok(false), |text| Ok(number(&text, constants, Some((&rule, 0..2)))? == 1))
    };
    let max_bypass = match text("max_bypass")? {
        // As a number, `false` would be the strictest bound and `true` the next.
        Some(text) if ["false", "none"].iter().any(|off| text.as_str().trim().eq_ignore_ascii_case(off)) => {
            None
        }
        Some(text) if text.as_str().trim().eq_ignore_ascii_case("true") => {
            let span = syntax::Span { start: 0, end: text.as_str().len() };
            return Err(text
                .error(span, "`max_bypass` needs a number: how often in a row a sender may be passed over"));
        }
        Some(text) => {
            Some(number(&text, constants, Some(("`max_bypass` is from 0 to 2,147,483,647", 0..1 << 31)))?
                as u32)
        }
        None => None,
    };
    Ok(Properties {
        max_bypass,
        starvation_free: flag("starvation_free")?,
        deterministic: flag("deterministic")?,
    })
}
