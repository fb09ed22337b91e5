//! This process's mappings, as `/proc/self/maps` lists them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

/// What stands behind a mapping's pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backing {
    /// Private anonymous memory. Its pages change only through this process's own calls on their addresses.
    Anonymous,
    /// The same, in the heap that `brk` grows.
    Heap,
    /// A file or shared memory, whose pages anyone with a descriptor or another mapping can replace.
    Shared,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mapping {
    pub addresses: Range<u64>,
    pub backing: Backing,
}

/// The mappings that overlap a range, in the order of their addresses.
pub(super) fn overlapping(addresses: &Range<u64>) -> io::Result<Vec<Mapping>> {
    let mut found = Vec::new();
    for line in BufReader::new(File::open("/proc/self/maps")?).split(b'\n') {
        let mapping = parse(&String::from_utf8_lossy(&line?)).ok_or(io::ErrorKind::InvalidData)?;
        let is_last = addresses.end <= mapping.addresses.end;
        found.extend(super::overlap(&mapping.addresses, addresses).then_some(mapping));
        if is_last {
            break;
        }
    }
    Ok(found)
}

/// Reads `start-end permissions offset device inode name`.
fn parse(line: &str) -> Option<Mapping> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let is_private = fields.next()?.ends_with('p');
    let has_file = fields.nth(2)? != "0";
    let backing = match fields.next().unwrap_or_default().trim_start() {
        _ if !is_private => Backing::Shared,
        // The kernel keeps anonymous huge pages in a file that has no name and no descriptor.
        "/anon_hugepage (deleted)" => Backing::Anonymous,
        // Truncating a file takes away even the private copies of its pages.
        _ if has_file => Backing::Shared,
        "[heap]" => Backing::Heap,
        _ => Backing::Anonymous,
    };
    let address = |hex| u64::from_str_radix(hex, 16).ok();
    Some(Mapping { addresses: address(start)?..address(end)?, backing })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_memory_with_no_file_is_anonymous() {
        let lines = [
            ("rw-p 00000000 00:00 0 ", Backing::Anonymous),
            ("r--p 00000000 00:00 0                [anon:an arena]", Backing::Anonymous),
            ("rw-p 00000000 00:10 81               /anon_hugepage (deleted)", Backing::Anonymous),
            ("rw-p 00000000 00:00 0                [heap]", Backing::Heap),
            ("rw-s 00000000 00:10 81               /anon_hugepage (deleted)", Backing::Shared),
            ("rw-s 00000000 00:01 7                /dev/zero (deleted)", Backing::Shared),
            ("rw-s 00000000 00:01 0                /SYSV00000000 (deleted)", Backing::Shared),
            ("rw-p 00000000 00:01 9                /memfd:a b (deleted)", Backing::Shared),
            ("rw-p 00001000 fe:00 12               /data/[heap]", Backing::Shared),
        ];
        for (rest, backing) in lines {
            let expected = Mapping { addresses: 0x7f00_1000..0x7f00_a000, backing };
            assert_eq!(parse(&format!("7f001000-7f00a000 {rest}")), Some(expected), "{rest}");
        }
    }
}
