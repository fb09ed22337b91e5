//! A value's text, with the way back from each of its bytes to the user's file.

use super::syntax::Span;
use crate::source::{InputError, Source};
use std::ops::Range;
use toml::{Spanned, de::DeValue};

/// A program or an expression, with TOML's quotes and escapes undone.
pub struct Text<'a> {
    source: &'a Source,
    text: &'a str,
    /// For each byte of `text` and for its end, the offset in the file.
    offsets: Vec<u32>,
}

impl<'a> Text<'a> {
    /// The contents of a string, or a number or a truth value as it is written.
    pub fn of(source: &'a Source, key: &str, value: &'a Spanned<DeValue<'a>>) -> Result<Self, InputError> {
        match value.get_ref() {
            DeValue::String(text) => {
                Ok(Text { source, text, offsets: offsets(source.text(), value.span(), text) })
            }
            DeValue::Integer(_) | DeValue::Float(_) | DeValue::Boolean(_) => {
                Ok(Text::verbatim(source, value.span()))
            }
            other => {
                let message =
                    format!("`{key}` must be a string or a number, not a TOML {}", other.type_str());
                Err(source.error(value.span(), message))
            }
        }
    }

    /// A part of a source that needs no decoding.
    pub fn verbatim(source: &'a Source, span: Range<usize>) -> Self {
        Text { source, offsets: (span.start as u32..=span.end as u32).collect(), text: &source.text()[span] }
    }

    pub fn as_str(&self) -> &'a str {
        self.text
    }

    /// A part of the text, on one line, to quote in a message.
    pub fn quote(&self, span: Span) -> String {
        self.text[span.start..span.end].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Where a part of the text is in the file.
    pub fn in_file(&self, span: Span) -> Range<usize> {
        self.offsets[span.start] as usize..self.offsets[span.end] as usize
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> InputError {
        self.source.error(self.in_file(span), message)
    }
}

/// Walks the string at `span` in step with its decoded form.
fn offsets(file: &str, span: Range<usize>, decoded: &str) -> Vec<u32> {
    let mut raw = &file[span.clone()];
    let escapes = raw.starts_with('"');
    raw = match raw.strip_prefix("\"\"\"").or(raw.strip_prefix("'''")) {
        Some(rest) => rest.strip_prefix('\n').or(rest.strip_prefix("\r\n")).unwrap_or(rest),
        None => raw.get(1..).unwrap_or(""),
    };
    let mut offsets = Vec::with_capacity(decoded.len() + 1);
    for c in decoded.chars() {
        // A backslash at the end of a line swallows the white space after it.
        while escapes
            && let Some(rest) = raw.strip_prefix('\\').filter(|rest| rest.starts_with(char::is_whitespace))
        {
            raw = rest.trim_start_matches([' ', '\t', '\r', '\n']);
        }
        offsets.extend(std::iter::repeat_n((span.end - raw.len()) as u32, c.len_utf8()));
        let width = match raw.as_bytes() {
            [b'\\', b'x', ..] if escapes => 4,
            [b'\\', b'u', ..] if escapes => 6,
            [b'\\', b'U', ..] if escapes => 10,
            [b'\\', ..] if escapes => 2,
            [b'\r', b'\n', ..] if c == '\n' => 2,
            _ => c.len_utf8(),
        };
        raw = raw.get(width..).unwrap_or("");
    }
    offsets.push((span.end - raw.len()) as u32);
    offsets
}
