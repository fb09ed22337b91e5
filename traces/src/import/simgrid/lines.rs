//! Reads a text file as lines of words. One pass over the bytes finds both, and the value of each plain number.

use crate::line_feeds::LineFeeds;
use rendez_model::InputError;
use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// Room for an `alltoallv` over the most ranks.
const LINE_BYTES_MAX: u64 = 32 << 20;
/// Whole lines are read, this much at once.
const BATCH_BYTES: u64 = 32 << 10;
/// Any number of so many digits fits a `u32`.
const DIGITS_MAX: usize = 9;

/// Text between ASCII white space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word<'a> {
    pub text: &'a str,
    /// The word's value, if it is only digits and has at most [`DIGITS_MAX`].
    small_number: Option<u32>,
}

impl Word<'_> {
    /// As [`str::parse`].
    #[inline(always)]
    pub fn parse<T: From<u32> + std::str::FromStr>(&self) -> Option<T> {
        match self.small_number {
            Some(number) => Some(number.into()),
            None => self.text.parse().ok(),
        }
    }
}

/// A line that has at least one word.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    pub words: &'a [Word<'a>],
}

/// Lists the words of the first line of `text`. Returns that line, and the text after it.
#[inline(always)]
fn split_line<'a>(text: &'a str, words: &mut Vec<Word<'a>>) -> (&'a str, &'a str) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    words.clear();
    loop {
        let (start, mut value) = (at, 0_u32);
        while let Some(digit @ b'0'..=b'9') = bytes.get(at) {
            (value, at) = (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), at + 1);
        }
        let digits = at - start;
        while bytes.get(at).is_some_and(|byte| !byte.is_ascii_whitespace()) {
            at += 1;
        }
        if at > start {
            let is_small_number = digits == at - start && digits <= DIGITS_MAX;
            words.push(Word { text: &text[start..at], small_number: is_small_number.then_some(value) });
        }
        match bytes.get(at) {
            None => return (text, ""),
            Some(b'\n') => return (&text[..at], &text[at + 1..]),
            Some(_) => at += 1,
        }
    }
}

/// Visits each line that is neither blank nor a comment, until `visit` says to stop or finds fault with one.
pub(super) fn each_line(
    path: &Path,
    mut visit: impl FnMut(Line<'_>) -> Result<bool, String>,
) -> Result<(), InputError> {
    let file = File::open(path)
        .map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
    let (mut input, mut lines, mut number) = (BufReader::new(LineFeeds::new(file)), Vec::new(), 1u64);
    let fault = |number: u64, how: &str| InputError::new(format!("{}:{number}: {how}", path.display()));
    loop {
        lines.clear();
        let read = input.by_ref().take(BATCH_BYTES).read_to_end(&mut lines);
        let read = read.and_then(|_| input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut lines));
        read.map_err(|error| fault(number, &error.to_string()))?;
        if lines.is_empty() {
            return Ok(());
        }
        // A byte that is not UTF-8 spoils only its own word.
        let lines = str::from_utf8(&lines).map_or_else(|_| String::from_utf8_lossy(&lines), Cow::Borrowed);
        let (mut rest, mut words) = (&*lines, Vec::new());
        while !rest.is_empty() {
            let text;
            (text, rest) = split_line(rest.strip_prefix("\u{feff}").unwrap_or(rest), &mut words);
            if words.first().is_some_and(|first| first.text.as_bytes()[0] != b'#')
                && !visit(Line { text, words: &words }).map_err(|how| fault(number, &how))?
            {
                return Ok(());
            }
            number += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_their_values_are_those_of_the_standard_library() {
        let lines = [
            "",
            " \t",
            "0 isend 12 -333 +7 007 1e6 2.5 3x x3",
            "\t 999999999  4294967296\x0c99999999999999999999999 ",
            "é 1é\x0b2 \u{a0}",
        ];
        for (line, ending) in lines.into_iter().flat_map(|line| [(line, ""), (line, "\n"), (line, "\n5 a")]) {
            let (text, mut words) = (format!("{line}{ending}"), Vec::new());
            assert_eq!(split_line(&text, &mut words), (line, ending.trim_start()));
            let found: Vec<_> =
                words.iter().map(|it| (it.text, it.parse::<i64>(), it.parse::<f64>())).collect();
            let expected = line.split_ascii_whitespace().map(|it| (it, it.parse().ok(), it.parse().ok()));
            assert_eq!(found, expected.collect::<Vec<_>>());
        }
    }
}
