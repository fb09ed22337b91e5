//! Files that users write, and errors that point into them.

use crate::{Location, units};
use std::{fmt, fs::File, io::Read, ops::Range, path::Path, sync::Arc};
use toml::de::DeTable;

/// The largest scenario or profile, in bytes.
pub const SOURCE_BYTES_MAX: usize = 1 << 20;

/// How many characters of a long line are shown on each side of an error.
const CONTEXT_CHARS: usize = 80;

/// A named text. Clones share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    name: Arc<str>,
    text: Arc<str>,
    /// Where each line but the first starts.
    line_starts: Arc<[usize]>,
}

impl Source {
    /// Takes a text, without its byte-order mark. Spans count bytes of [`Source::text`].
    pub fn new(name: impl AsRef<str>, text: impl AsRef<str>) -> Result<Source, InputError> {
        let (name, text) = (name.as_ref(), text.as_ref());
        check_size(name, text.len())?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        Ok(Source { name: name.into(), text: text.into(), line_starts })
    }

    /// Reads a UTF-8 file, and no more of it than the limit.
    pub fn read(path: impl AsRef<Path>) -> Result<Source, InputError> {
        let name = path.as_ref().display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(SOURCE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| InputError::new(format!("cannot read {name}: {error}")))?;
        check_size(&name, bytes.len())?;
        if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
            return Err(InputError::new(format!("{name} is UTF-16 text")).with_help("save it as UTF-8"));
        }
        let source = Source::new(&name, String::from_utf8_lossy(&bytes))?;
        if std::str::from_utf8(&bytes).is_err() {
            let at = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(source.error(at..at, "this is not UTF-8 text").with_help("save the file as UTF-8"));
        }
        Ok(source)
    }

    /// The file's name, as the user gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The contents.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The contents as a TOML table whose keys and values have spans.
    pub fn table(&self) -> Result<DeTable<'_>, InputError> {
        DeTable::parse(&self.text).map(|table| table.into_inner()).map_err(|error| self.toml_error(&error))
    }

    /// An error of the TOML library about this text, in this project's form.
    pub fn toml_error(&self, error: &toml::de::Error) -> InputError {
        let span = error.span().unwrap_or(0..0);
        let (before, marked, after) = self.split_line(span.clone());
        InputError {
            help: toml_help(before, &[marked, after].concat()),
            ..self.error(span, error.message().trim_end())
        }
    }

    /// An error about these bytes of the text.
    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> InputError {
        let (before, marked, after) = self.split_line(span.clone());
        let skipped = before.chars().count().saturating_sub(CONTEXT_CHARS);
        let before: String =
            (if skipped > 0 { "…" } else { "" }).chars().chain(shown(before).skip(skipped)).collect();
        let rest: String = shown(marked).chain(shown(after)).take(CONTEXT_CHARS).collect();
        // Keeping the tabs puts the carets in the right place at any tab width.
        let indent: String = before.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
        let carets = indent + &"^".repeat(marked.chars().count().clamp(1, CONTEXT_CHARS));
        let location = Location { text: before + &rest, ..self.locate(span) };
        InputError { place: Some(Box::new((location, carets))), ..InputError::new(message) }
    }

    /// Where a span starts, with its text up to the end of that line.
    pub fn locate(&self, span: Range<usize>) -> Location {
        let line = self.line_starts.partition_point(|&start| start <= span.start) as u32 + 1;
        let (before, marked, _) = self.split_line(span);
        Location {
            file: self.name.to_string(),
            line,
            column: before.chars().count() as u32 + 1,
            text: shown(marked).collect(),
        }
    }

    /// The line on which a span starts: its parts before, inside and after the span.
    fn split_line(&self, span: Range<usize>) -> (&str, &str, &str) {
        let (head, tail) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let tail = tail.split(['\r', '\n']).next().unwrap_or("");
        let (marked, after) = tail.split_at(tail.floor_char_boundary(span.len()));
        (head.rsplit('\n').next().unwrap_or(""), marked, after)
    }
}

/// The likely cause of a TOML error, from its line before the place and from there on. The library's own
/// message says what the grammar wanted, which for `profile = native` is `nan`.
fn toml_help(before: &str, rest: &str) -> Option<String> {
    let line = [before, rest].concat();
    if line.starts_with("```") {
        return Some("remove the Markdown fence".into());
    }
    let mut near = before.chars().next_back().into_iter().chain(rest.chars().next());
    if let Some(odd) = near.find(|&c| !c.is_ascii() && c.is_whitespace() || "“”‘’".contains(c)) {
        return Some(format!("U+{:04X} is a word processor's space or quote: type a plain one", odd as u32));
    }
    let (key, value) = line.split('#').next()?.split_once('=').filter(|_| before.contains('='))?;
    let (key, value) = (key.trim(), value.trim());
    if line.len() > CONTEXT_CHARS
        || value.is_empty()
        || value.contains(['"', '\'', '[', '{'])
        || shown(&line).ne(line.chars())
    {
        return None;
    }
    Some(match value.chars().all(|c| c.is_ascii_digit() || c == ',') && value.contains(',') {
        true => "group digits with `_`, and write fractions with `.`".into(),
        false => format!("anything but a plain number needs quotes: {key} = \"{value}\""),
    })
}

fn check_size(name: &str, bytes: usize) -> Result<(), InputError> {
    if bytes <= SOURCE_BYTES_MAX {
        return Ok(());
    }
    let limit = units::format_size(SOURCE_BYTES_MAX as u64);
    Err(InputError::new(format!("{name} is larger than the limit of {limit}")))
}

/// The characters of a text, with none that a terminal would act on.
fn shown(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c })
}

/// Bad input. It displays as `FILE:LINE:COLUMN: MESSAGE`, the line with carets, and any help.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError {
    message: String,
    /// The place with its line, and the carets to print below that.
    place: Option<Box<(Location, String)>>,
    help: Option<String>,
}

impl InputError {
    /// An error that has no place in a file; see [`Source::error`] for one that has.
    pub fn new(message: impl Into<String>) -> InputError {
        InputError { message: message.into(), place: None, help: None }
    }

    /// Adds a line that says what to do.
    pub fn with_help(self, help: impl Into<String>) -> InputError {
        InputError { help: Some(help.into()), ..self }
    }

    /// Places an error that has no place yet.
    pub fn at(self, source: &Source, span: Range<usize>) -> InputError {
        InputError { place: self.place.or_else(|| source.error(span, "").place), ..self }
    }

    /// Puts what the error is about before its message.
    pub fn about(self, subject: &str) -> InputError {
        InputError { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Adds "did you mean" with the name nearest to `word`; if none is near and they are few, lists them.
    pub fn suggest<'a>(self, word: &str, names: impl IntoIterator<Item = &'a str>) -> InputError {
        let names: Vec<&str> = names.into_iter().collect();
        match nearest(word, names.iter().copied()) {
            Some(name) => self.with_help(format!("did you mean `{name}`?")),
            None if (1..=12).contains(&names.len()) => {
                self.with_help(format!("the choices are `{}`", names.join("`, `")))
            }
            None => self,
        }
    }

    /// The cause, without the place or the help.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The place, with the text of its line.
    pub fn location(&self) -> Option<&Location> {
        self.place.as_ref().map(|place| &place.0)
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place.as_deref() {
            Some((Location { file, line, column, text }, carets)) => {
                let width = line.to_string().len();
                write!(
                    f,
                    "{file}:{line}:{column}: {}\n {line} | {text}\n {:width$} | {carets}",
                    self.message, ""
                )?;
            }
            None => f.write_str(&self.message)?,
        }
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for InputError {}

/// The name that `word` is most likely a slip for, if any is close. Case and `-` for `_` cost nothing.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The cut keeps the comparison, which is quadratic, cheap on absurd names.
    let plain = |name: &str| name.chars().take(48).collect::<String>().to_lowercase().replace('-', "_");
    let word = plain(word);
    let scored = names.into_iter().filter_map(|name| {
        let other = plain(name);
        let distance = strsim::osa_distance(&word, &other);
        let part = word.len().min(other.len()) >= 3 && (other.contains(&word) || word.contains(&other));
        (distance * 3 <= word.chars().count().max(other.chars().count()) || part).then_some((distance, name))
    });
    scored.min_by_key(|&(distance, _)| distance).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_counts_characters_and_ignores_the_mark_and_line_ends() {
        let source = Source::new("é.toml", "\u{feff}a = 1\r\né = sise\r\n").unwrap();
        let at = source.text().find("sise").unwrap();
        let error = source.error(at..at + 4, "unknown name").suggest("sise", ["tag", "size"]);
        insta::assert_snapshot!(error, @r"
        é.toml:2:5: unknown name
         2 | é = sise
           |     ^^^^
        help: did you mean `size`?
        ");
    }

    #[test]
    fn a_line_end_belongs_to_the_line_that_it_ends() {
        let source = Source::new("f", "a\n\nb\n").unwrap();
        assert_eq!([0, 1, 2, 3, 4, 5, 9].map(|at| source.locate(at..at).line), [1, 1, 2, 3, 3, 4, 4]);
    }

    #[test]
    fn a_long_line_is_cut_and_any_span_is_accepted() {
        let source = Source::new("f", "é".repeat(5000)).unwrap();
        assert!(source.error(5001..5002, "x").to_string().len() < 500);
        assert_eq!(source.locate(20_000..30_000).column, 5001);
    }

    #[test]
    fn a_text_past_the_limit_is_refused() {
        let error = Source::new("f", " ".repeat(SOURCE_BYTES_MAX + 1)).unwrap_err();
        assert_eq!(error.message(), "f is larger than the limit of 1 MiB");
    }

    #[test]
    fn only_near_names_are_suggested() {
        assert_eq!(nearest("Eager-Limit", ["matching", "eager_limit"]), Some("eager_limit"));
        assert_eq!(nearest("bypass", ["max_bypass", "deterministic"]), Some("max_bypass"));
        assert_eq!(nearest("zebra", ["max_bypass", "to"]), None);
    }
}
