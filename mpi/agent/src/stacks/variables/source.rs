//! The names in the statement that makes a call.
//!
//! A compiler may give a variable's place in the frame to a temporary as well, of which the debug information says
//! nothing. And a program may carve arrays of other types out of one. A variable that the call itself names is surely
//! the one that is meant.

use super::dwarf::{self, UnitRef};

/// A statement is sought within so many lines of the one that the debug information gives.
const REACH: usize = 16;

/// A line of a source file, by the file's index in its compilation unit.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub file: u64,
    pub number: usize,
}

impl Line {
    /// The line of an instruction.
    pub fn of(unit: UnitRef<'_>, address: u64) -> Option<Line> {
        let (mut rows, mut last) = (unit.line_program.clone()?.rows(), None);
        while let Some((_, row)) = rows.next_row().ok()? {
            if let Some((_, line)) = last.filter(|&(start, _)| (start..row.address()).contains(&address)) {
                return Some(line);
            }
            let line = Line { file: row.file_index(), number: row.line().map_or(0, |it| it.get() as usize) };
            last = (!row.end_sequence() && row.address() > 0).then_some((row.address(), line));
        }
        None
    }

    pub fn path(self, unit: UnitRef<'_>) -> Option<String> {
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(self.file)?;
        let mut path = std::path::PathBuf::from(str::from_utf8(unit.comp_dir?.slice()).ok()?);
        path.extend(file.directory(header).and_then(|folder| dwarf::text(unit, folder)));
        path.push(dwarf::text(unit, file.path_name())?);
        path.into_os_string().into_string().ok()
    }
}

/// The words on a line, and on the neighbours that complete its parentheses.
pub(super) fn words_of_statement(source: &[u8], line: usize) -> impl Iterator<Item = &[u8]> {
    let lines: Vec<_> = source.split(|&byte| byte == b'\n').take(line + REACH).collect();
    let mut statement = line.saturating_sub(1)..line.min(lines.len());
    for _ in 0..REACH {
        let (mut depth, mut lowest) = (0, 0);
        for &byte in lines.get(statement.clone()).into_iter().flatten().copied().flatten() {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            lowest = lowest.min(depth);
        }
        match (lowest, depth) {
            (..0, _) if statement.start > 0 => statement.start -= 1,
            (_, 1..) if statement.end < lines.len() => statement.end += 1,
            _ => break,
        }
    }
    let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | 0x80..);
    lines.into_iter().take(statement.end).skip(statement.start).flat_map(move |line| line.split(is_separator))
}
