//! The file of `--suppress`: which findings a user has chosen to hide.

use crate::findings::Finding;
use rendez_model::source::{InputError, Source};
use rendez_model::{Frame, Property, Violation, Workload};
use std::{fmt, path::Path};
use wildmatch::WildMatch;

/// The label under which a report prints an entry. An entry may start with it, so that the whole line can be pasted.
pub(crate) const LABEL: &str = "suppress";
/// The word that limits an entry to warnings.
const WARNING: &str = "warning";
const KEYS: [&str; 5] = ["function", "file", "line", "library", "message"];

/// Entries that hide findings of a program, one to a line. `docs/findings.md` has the format.
///
/// ```text
/// # The solver never frees its communicators.
/// warning leak library=libsolver.so
/// usage function='pack_*' file=halo.c
/// ```
#[derive(Clone, Debug, Default)]
pub struct Suppressions {
    /// Each entry, with its place in the file.
    entries: Vec<(Entry, String)>,
}

impl Suppressions {
    /// Reads a file of entries.
    pub fn read(path: impl AsRef<Path>) -> Result<Suppressions, InputError> {
        Suppressions::parse(&Source::read(path)?)
    }

    /// Reads a text of entries. Errors and reports give `name` as its file.
    pub fn from_text(name: &str, text: &str) -> Result<Suppressions, InputError> {
        Suppressions::parse(&Source::new(name, text)?)
    }

    fn parse(source: &Source) -> Result<Suppressions, InputError> {
        let (mut entries, mut start) = (Vec::new(), 0);
        for line in source.text().split(['\r', '\n']) {
            let entry = Entry::parse(line).map_err(|Mistake { error, word }| {
                let found = line.find(&word).map(|at| at..at + word.len());
                let span = found.unwrap_or(0..line.len());
                error.at(source, start + span.start..start + span.end)
            })?;
            entries.extend(entry.map(|entry| (entry, source.locate(start..start).file_and_line())));
            start += line.len() + 1;
        }
        Ok(Suppressions { entries })
    }

    /// Whether an entry hides this violation, which is no warning.
    pub(crate) fn hides(&self, job: &impl Workload, violation: &Violation) -> bool {
        !self.entries.is_empty() && self.hiding(&Finding::of(job, violation), false).next().is_some()
    }

    /// The positions of the entries that hide a finding.
    pub(crate) fn hiding(&self, finding: &Finding, is_warning: bool) -> impl Iterator<Item = usize> {
        (0..self.entries.len()).filter(move |&at| self.entries[at].0.hides(finding, is_warning))
    }

    /// Each entry's file and line, in order.
    pub(crate) fn places(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(_, place)| place.as_str())
    }
}

/// One line of the file. It hides the findings of which all its parts are true; those about code must be true of one
/// and the same frame.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    only_warnings: bool,
    /// `None` stands for every property.
    property: Option<Property>,
    function: Option<WildMatch>,
    file: Option<WildMatch>,
    line: Option<u32>,
    library: Option<WildMatch>,
    message: Option<WildMatch>,
}

/// What is wrong with a line, and the word at fault.
struct Mistake {
    error: InputError,
    word: String,
}

impl Mistake {
    fn new(word: &str, message: impl Into<String>, help: &str) -> Mistake {
        Mistake { error: InputError::new(message).with_help(help), word: word.into() }
    }

    fn unknown<'a>(word: &str, what: &str, names: impl IntoIterator<Item = &'a str>) -> Mistake {
        let error = InputError::new(format!("`{}` is not {what}", word.escape_debug()));
        Mistake { error: error.suggest(word, names), word: word.into() }
    }
}

const FORM: &str =
    "an entry reads: PROPERTY function=NAME file=NAME library=NAME, with any of the keys left out";

impl Entry {
    /// `None` for a line that is blank or a comment.
    fn parse(line: &str) -> Result<Option<Entry>, Mistake> {
        let plain = |c| match c {
            '“' | '”' => '"',
            '‘' | '’' => '\'',
            _ if c.is_whitespace() => ' ',
            _ => c,
        };
        let words = shlex::split(&line.chars().map(plain).collect::<String>())
            .ok_or_else(|| Mistake::new(line.trim(), "a quotation does not end", FORM))?;
        if words.is_empty() {
            return Ok(None);
        }
        let mut words = words.iter().map(String::as_str).peekable();
        words.next_if(|word| word.eq_ignore_ascii_case(LABEL));
        let only_warnings = words.next_if(|word| word.eq_ignore_ascii_case(WARNING)).is_some();
        let property = (words.next().filter(|word| !word.contains('='))).ok_or_else(|| {
            Mistake::new(line.trim(), "an entry starts with a property, or `*` for any", FORM)
        })?;
        let mut entry = Entry { only_warnings, property: parse_property(property)?, ..Entry::default() };
        // Spaces around `=` split one setting into two or three words.
        while let Some(word) = words.next() {
            let setting = word.split_once('=').or_else(|| Some((word, words.next()?.strip_prefix('=')?)));
            let help = "write KEY=VALUE, and put a value that has spaces in quotes";
            let (key, value) = setting
                .ok_or_else(|| Mistake::new(word, format!("`{}` has no `=`", word.escape_debug()), help))?;
            let value =
                if value.is_empty() { words.next_if(|next| !next.contains('=')) } else { Some(value) };
            entry.set(key, value.unwrap_or_default())?;
        }
        Ok(Some(entry))
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), Mistake> {
        let pattern = WildMatch::new(value);
        let was_set = match key.to_lowercase().as_str() {
            "function" => self.function.replace(pattern).is_some(),
            "file" => self.file.replace(pattern).is_some(),
            "library" => self.library.replace(pattern).is_some(),
            "message" => self.message.replace(pattern).is_some(),
            "line" => {
                let mistake = || Mistake::new(key, "`line` takes a number", "lines count from 1");
                self.line.replace(value.parse().ok().filter(|&line| line > 0).ok_or_else(mistake)?).is_some()
            }
            _ => return Err(Mistake::unknown(key, "a key of an entry", KEYS)),
        };
        if value.is_empty() {
            return Err(Mistake::new(
                key,
                format!("`{key}` has no value"),
                "leave the key out to match anything",
            ));
        }
        if was_set {
            return Err(Mistake::new(key, format!("`{key}` is given twice"), "write an entry for each"));
        }
        Ok(())
    }

    /// The entries to offer for a finding: one for each of its causes. Each names the innermost frame there, or else the
    /// message.
    pub fn offered_for<'a>(
        finding: &Finding,
        is_warning: bool,
        others: impl Iterator<Item = (&'a Finding, bool)> + Clone,
    ) -> Vec<Entry> {
        let entry = |stack: Option<&[Frame]>| Entry::naming(stack, finding, is_warning, others.clone());
        let entries: Vec<Entry> = finding.causes().map(|stack| entry(Some(&stack))).collect();
        if entries.is_empty() { vec![entry(None)] } else { entries }
    }

    /// A line number changes with every edit, so it is named only if the entry would otherwise hide one of the `others`,
    /// or if the function has no caller, and so is on every stack. The message is added if even the line is not enough,
    /// but not for a deadlock: one call can be the cause of many, which differ in what the other ranks are doing.
    fn naming<'a>(
        stack: Option<&[Frame]>,
        finding: &Finding,
        is_warning: bool,
        others: impl Iterator<Item = (&'a Finding, bool)> + Clone,
    ) -> Entry {
        let mut entry =
            Entry { only_warnings: is_warning, property: Some(finding.property), ..Entry::default() };
        let message = Some(literal(&finding.message.replace(|c: char| c.is_ascii_digit(), "*")));
        let Some(stack) = stack else { return Entry { message, ..entry } };
        let hides_others = |entry: &Entry| others.clone().any(|(other, warns)| entry.hides(other, warns));
        let Frame { function, file, line, object } = &stack[0];
        let file = Some(literal(file.rsplit('/').next().unwrap_or(file)));
        entry.function = function.as_deref().map(literal);
        if *line == 0 && function.is_some() && !object.is_empty() {
            entry.library = Some(literal(object));
        } else {
            entry.file.clone_from(&file);
        }
        if stack.len() == 1 || function.is_none() || hides_others(&entry) {
            (entry.file, entry.line) = (file, Some(*line).filter(|&line| line > 0));
        }
        if finding.property != Property::Deadlock && hides_others(&entry) {
            Entry { message, ..entry }
        } else {
            entry
        }
    }

    pub fn hides(&self, finding: &Finding, is_warning: bool) -> bool {
        let names_code =
            self.function.is_some() || self.file.is_some() || self.line.is_some() || self.library.is_some();
        (is_warning || !self.only_warnings)
            && self.property.is_none_or(|property| property == finding.property)
            && self.message.as_ref().is_none_or(|pattern| pattern.matches(&finding.message))
            && (!names_code || finding.stacks().any(|stack| stack.iter().any(|frame| self.matches(frame))))
    }

    /// A function is known with or without its parameters, a file by any tail of its path, and a library with or
    /// without its extension and version.
    fn matches(&self, Frame { function, file, line, object }: &Frame) -> bool {
        let matches_start = |pattern: &WildMatch, name: &str, separator: char| {
            pattern.matches(name) || name.match_indices(separator).any(|(at, _)| pattern.matches(&name[..at]))
        };
        let is_function = |pattern| function.as_ref().is_some_and(|name| matches_start(pattern, name, '('));
        let is_file = |pattern: &WildMatch| {
            pattern.matches(file) || file.match_indices('/').any(|(at, _)| pattern.matches(&file[at + 1..]))
        };
        self.function.as_ref().is_none_or(is_function)
            && self.file.as_ref().is_none_or(is_file)
            && self.line.is_none_or(|wanted| wanted == *line)
            && self.library.as_ref().is_none_or(|pattern| matches_start(pattern, object, '.'))
    }
}

fn parse_property(word: &str) -> Result<Option<Property>, Mistake> {
    let names = Property::ALL.map(|property| property.to_string());
    match names.iter().position(|name| name.eq_ignore_ascii_case(word)) {
        None if word != "*" => Err(Mistake::unknown(word, "a property", names.iter().map(String::as_str))),
        found => Ok(found.map(|at| Property::ALL[at])),
    }
}

/// A pattern that matches this text, and that reads back from a line as it was written.
fn literal(text: &str) -> WildMatch {
    let is_altered = |c: char| c.is_control() || c.is_whitespace() && c != ' ' || "“”‘’".contains(c);
    WildMatch::new(&text.replace(is_altered, "?"))
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.only_warnings {
            write!(f, "{WARNING} ")?;
        }
        f.write_str(&self.property.map_or("*".into(), |property| property.to_string()))?;
        let text = |pattern: &Option<WildMatch>| pattern.as_ref().map(WildMatch::pattern);
        let line = self.line.map(|line| line.to_string());
        let values = [text(&self.function), text(&self.file), line, text(&self.library), text(&self.message)];
        for (key, value) in KEYS.iter().zip(values).filter_map(|(key, value)| Some((key, value?))) {
            write!(f, " {key}={}", shlex::try_quote(&value).map_err(|_| fmt::Error)?)?;
        }
        Ok(())
    }
}
