//! Writes command lines that a POSIX shell reads back as the same bytes.

use std::ffi::OsStr;

/// The words as one command line.
///
/// The line holds only printable text and newlines, so it survives a terminal, JSON and XML. Control
/// characters and bytes that are not UTF-8 are written as `"$(printf '\ooo')"`.
pub fn join(words: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Part of a word.
enum Piece {
    Text(String),
    /// Bytes that cannot be shown.
    Bytes(Vec<u8>),
}

fn quote(word: &OsStr) -> String {
    let quoted = |piece: &Piece| match piece {
        Piece::Text(text) => quote_text(text),
        Piece::Bytes(bytes) => {
            let octal: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
            format!("\"$(printf '{octal}')\"")
        }
    };
    if word.is_empty() { "''".into() } else { pieces(word).iter().map(quoted).collect() }
}

fn pieces(word: &OsStr) -> Vec<Piece> {
    fn push_bytes(pieces: &mut Vec<Piece>, more: &[u8]) {
        match pieces.last_mut() {
            Some(Piece::Bytes(bytes)) => bytes.extend(more),
            _ if more.is_empty() => {}
            _ => pieces.push(Piece::Bytes(more.into())),
        }
    }
    // A newline stays as it is, since a command substitution would drop it.
    let is_unprintable = |c: char| c != '\n' && c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let mut pieces = Vec::new();
    for chunk in word.as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match pieces.last_mut() {
                _ if is_unprintable(c) => push_bytes(&mut pieces, c.to_string().as_bytes()),
                Some(Piece::Text(text)) => text.push(c),
                _ => pieces.push(Piece::Text(c.into())),
            }
        }
        push_bytes(&mut pieces, chunk.invalid());
    }
    pieces
}

fn quote_text(text: &str) -> String {
    let quote = |part| shlex::try_quote(part).expect("NUL is a control character, so text has none");
    // An `=` is special only in a command's first word, so a setting reads as it was typed.
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => format!("{}={}", quote(key), quote(value)),
        _ => quote(text).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    #[test]
    fn a_shell_reads_back_every_byte() {
        let every_byte: Vec<u8> = (1..=255).collect();
        let words: [&[u8]; 9] = [
            &every_byte,
            b"",
            b"a\n\n",
            b"\x1b[31mred",
            b"caf\xe9\n",
            b"k=",
            b"\\n%s",
            b"~/*",
            "é\u{85}".as_bytes(),
        ];
        let line = join(words.map(OsStr::from_bytes));
        assert!(!line.contains(|c: char| c.is_control() && c != '\n'), "{line:?}");
        let printed = Command::new("sh").args(["-c", &format!("printf '%s\\0' {line}")]).output().unwrap();
        assert_eq!(printed.stdout, words.map(|word| [word, b"\0"].concat()).concat());
    }

    #[test]
    fn plain_words_stay_as_they_were_typed() {
        assert_eq!(join(["--set", "size=4KiB", "./a.out", "n=1 + 2"]), "--set size=4KiB ./a.out n='1 + 2'");
    }
}
