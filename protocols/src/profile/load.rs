//! Profiles from their three homes: the binary, a file, and a scenario's `profile` key.

use super::Profile;
use rendez_model::source::{InputError, Source};
use std::{ops::Range, path::Path};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

macro_rules! builtins {
    ($($name:literal,)*) => {
        [$(($name, include_str!(concat!("../../profiles/", $name, ".toml"))),)*]
    };
}

/// The longest chain of `extends`; it also ends a cycle.
const EXTENDS_MAX: u32 = 16;

impl Profile {
    /// Each built-in profile's name and text. The comments in the text give each figure's source.
    pub const BUILTINS: [(&str, &str); 9] = builtins![
        "portable",
        "openmpi-1.3-sm",
        "openmpi-1.3-tcp",
        "openmpi-1.3-openib",
        "openmpi-5-sm",
        "openmpi-5-tcp",
        "mpich-ucx",
        "intel-mpi",
        "native",
    ];

    /// One of [`Profile::BUILTINS`].
    pub fn builtin(name: &str) -> Result<Profile, InputError> {
        let Some((_, text)) = Profile::BUILTINS.iter().find(|builtin| builtin.0 == name) else {
            let names = Profile::BUILTINS.map(|builtin| builtin.0);
            return Err(InputError::new(format!("unknown profile `{name}`")).suggest(name, names));
        };
        let source = Source::new(name, text)?;
        from_table(&source, &source.table()?, 0).map(|profile| Profile { name: name.into(), ..profile })
    }

    /// A built-in profile, or a file if the name has a `/`, ends in `.toml` or is only a file's.
    pub fn load(name: &str) -> Result<Profile, InputError> {
        by_name(name, Path::new(""), 0)
    }

    /// The profile that a text describes. A file that it extends is found beside it.
    pub fn parse(source: &Source) -> Result<Profile, InputError> {
        from_file(source, 0)
    }

    /// The profile that a scenario's `profile` key names or describes.
    pub fn from_value(source: &Source, value: &Spanned<DeValue<'_>>) -> Result<Profile, InputError> {
        let DeValue::Table(table) = value.get_ref() else { return named_at(source, value, 0) };
        let mut profile = from_table(source, table, 0)?;
        if table.get("name").is_none() && table.keys().any(|key| key.get_ref() != "extends") {
            profile.name += " (changed)";
        }
        Ok(profile)
    }
}

fn by_name(name: &str, folder: &Path, depth: u32) -> Result<Profile, InputError> {
    let path = folder.join(name);
    let builtin = Profile::BUILTINS.iter().any(|builtin| builtin.0 == name);
    if builtin || !(name.contains('/') || name.ends_with(".toml") || path.is_file()) {
        return Profile::builtin(name);
    }
    if depth >= EXTENDS_MAX {
        return Err(InputError::new(format!(
            "profiles extend each other in a cycle, or over {EXTENDS_MAX} deep"
        )));
    }
    from_file(&Source::read(path)?, depth + 1)
}

fn from_file(source: &Source, depth: u32) -> Result<Profile, InputError> {
    let table = source.table()?;
    if table.is_empty() {
        return Err(InputError::new(format!("the profile {} is empty", source.name())));
    }
    let mut profile = from_table(source, &table, depth)?;
    if table.get("name").is_none() {
        profile.name = source.name().into();
    }
    Ok(profile)
}

fn named_at(source: &Source, value: &Spanned<DeValue<'_>>, depth: u32) -> Result<Profile, InputError> {
    let name =
        value.get_ref().as_str().ok_or_else(|| source.error(value.span(), "expected a profile's name"))?;
    let folder = Path::new(source.name()).parent().unwrap_or(Path::new(""));
    by_name(name, folder, depth).map_err(|error| error.at(source, value.span()))
}

/// One `key = value` of a file, with the key's full name.
struct Entry<'a> {
    key: String,
    key_span: Range<usize>,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table's entries in the order in which they apply: the general before the particular.
fn entries<'a>(table: &'a DeTable<'a>) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for (key, value) in table.iter().filter(|(key, _)| !["extends", "name"].contains(&&**key.get_ref())) {
        match value.get_ref() {
            DeValue::Table(section) if Profile::TABLES.contains(&&**key.get_ref()) => {
                entries.extend(section.iter().map(|(inner, value)| Entry {
                    key: format!("{}.{}", key.get_ref(), inner.get_ref()),
                    key_span: inner.span(),
                    value,
                }))
            }
            _ => entries.push(Entry { key: key.get_ref().to_string(), key_span: key.span(), value }),
        }
    }
    let section = |key: &str| Profile::TABLES.iter().position(|&name| key.split('.').next() == Some(name));
    entries.sort_by_key(|entry| (section(&entry.key), entry.key_span.start));
    entries
}

fn from_table<'a>(source: &Source, table: &'a DeTable<'a>, depth: u32) -> Result<Profile, InputError> {
    let base = table.get("extends").map(|base| named_at(source, base, depth));
    let mut profile = base.transpose()?.unwrap_or_default();
    if let Some(name) = table.get("name") {
        let text =
            name.get_ref().as_str().ok_or_else(|| source.error(name.span(), "`name` must be a string"))?;
        profile.name = text.into();
    }
    let entries = entries(table);
    for Entry { key, key_span, value } in &entries {
        if Profile::TABLES.contains(&key.as_str()) {
            return Err(source.error(value.span(), format!("`{key}` must be a table")));
        }
        let text = value.get_ref().as_str().or(source.text().get(value.span())).unwrap_or("");
        let span = if Profile::has_key(key) { value.span() } else { key_span.clone() };
        profile.set(key, text).map_err(|error| error.at(source, span))?;
    }
    let Some(conflict) = profile.conflict() else { return Ok(profile) };
    let involved =
        |entry: &&Entry| conflict.keys.iter().any(|&key| entry.key.rsplit('.').next() == Some(key));
    let span = entries.iter().rfind(involved).map_or(0..0, |entry| entry.key_span.clone());
    Err(source.error(span, conflict.message))
}
