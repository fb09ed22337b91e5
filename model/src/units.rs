//! Sizes, times and counts: read as people type them, and written for reports.

/// What a unit measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// Bytes.
    Size,
    /// Nanoseconds.
    Time,
}

const UNITS: [(&str, i128, Dimension); 17] = {
    use Dimension::{Size, Time};
    [
        ("B", 1, Size),
        ("KiB", 1 << 10, Size),
        ("MiB", 1 << 20, Size),
        ("GiB", 1 << 30, Size),
        ("TiB", 1 << 40, Size),
        ("KB", 1_000, Size),
        ("MB", 1_000_000, Size),
        ("GB", 1_000_000_000, Size),
        ("TB", 1_000_000_000_000, Size),
        ("ns", 1, Time),
        ("us", 1_000, Time),
        ("\u{b5}s", 1_000, Time),
        ("\u{3bc}s", 1_000, Time),
        ("ms", 1_000_000, Time),
        ("s", 1_000_000_000, Time),
        ("min", 60_000_000_000, Time),
        ("h", 3_600_000_000_000, Time),
    ]
};

/// Why a text is not the number that was wanted. The message quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` {problem}")]
pub struct UnitError {
    text: String,
    problem: String,
}

fn refuse<T>(text: &str, problem: impl Into<String>) -> Result<T, UnitError> {
    Err(UnitError { text: text.trim().chars().take(60).collect(), problem: problem.into() })
}

fn find_unit(word: &str) -> Option<(i128, Dimension)> {
    UNITS.iter().find(|unit| unit.0.eq_ignore_ascii_case(word)).map(|unit| (unit.1, unit.2))
}

/// Whether a word is a unit, in any case.
pub fn is_unit(word: &str) -> bool {
    find_unit(word).is_some()
}

/// Reads `-3`, `1_000`, `0x10`, `32 KiB` or `1.5us` as a whole number of bytes, nanoseconds or things,
/// and says what its unit measures if it has one.
pub fn parse(text: &str) -> Result<(i64, Option<Dimension>), UnitError> {
    let plain = text.trim().replace('_', "");
    let sign = if plain.starts_with('-') { -1 } else { 1 };
    let plain = plain.strip_prefix(['-', '+']).unwrap_or(&plain);
    let (radix, plain) = plain.strip_prefix("0x").map_or((10, plain), |digits| (16, digits));
    let (number, unit) =
        plain.split_at(plain.find(|c: char| !c.is_digit(radix) && c != '.').unwrap_or(plain.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return refuse(text, "is not a number");
    }
    let (scale, dimension) = match (unit.trim(), find_unit(unit.trim())) {
        ("", _) => (1, None),
        (_, Some((scale, dimension))) => (scale, Some(dimension)),
        (unit, None) => return refuse(text, unknown_unit(unit)),
    };
    let digits = i128::from_str_radix(&[whole, fraction].concat(), radix).ok();
    let scaled = digits.and_then(|digits| digits.checked_mul(sign * scale));
    let Some((scaled, divisor)) = scaled.zip(i128::from(radix).checked_pow(fraction.len() as u32)) else {
        return refuse(text, "has too many digits");
    };
    if scaled % divisor != 0 {
        let of =
            dimension.map_or("", |of| if of == Dimension::Size { " of bytes" } else { " of nanoseconds" });
        return refuse(text, format!("is not a whole number{of}"));
    }
    i64::try_from(scaled / divisor)
        .map(|value| (value, dimension))
        .or_else(|_| refuse(text, "does not fit in 64 bits"))
}

fn unknown_unit(unit: &str) -> String {
    match unit.to_uppercase().as_str() {
        "M" => "is ambiguous: write MiB or MB for a size, ms or min for a time".into(),
        prefix @ ("K" | "G" | "T") => {
            format!("is ambiguous: write {prefix}iB for powers of 1,024 or {prefix}B for 1,000")
        }
        _ if unit.starts_with(',') => {
            "has a comma: group digits with `_`, and write fractions with `.`".into()
        }
        _ => {
            "has an unknown unit: sizes take B, KiB, MiB, GiB, KB, MB or GB, and times ns, us, ms or s".into()
        }
    }
}

/// Reads a whole number with no unit.
pub fn parse_integer(text: &str) -> Result<i64, UnitError> {
    match parse(text)? {
        (value, None) => Ok(value),
        _ => refuse(text, "has a unit, but a plain number is needed"),
    }
}

/// Reads a size. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    match parse(text)? {
        (_, Some(Dimension::Time)) => refuse(text, "is a time, but a size is needed"),
        (value, _) => u64::try_from(value).or_else(|_| refuse(text, "is negative")),
    }
}

/// Reads a time, in nanoseconds. A bare number is nanoseconds.
pub fn parse_time(text: &str) -> Result<u64, UnitError> {
    match parse(text)? {
        (_, Some(Dimension::Size)) => refuse(text, "is a size, but a time is needed"),
        (value, _) => u64::try_from(value).or_else(|_| refuse(text, "is negative")),
    }
}

/// Groups digits: `1,234,567`.
pub fn format_count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

/// An exact size, since a byte can decide a protocol: `32 KiB`, `4,025 B`.
pub fn format_size(bytes: u64) -> String {
    let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
    let fits = |&(_, shift): &(&str, u32)| bytes > 0 && bytes.trailing_zeros() >= shift;
    let (unit, shift) = units.into_iter().find(fits).unwrap_or(("B", 0));
    format!("{} {unit}", format_count(bytes >> shift))
}

/// A size to three figures, for amounts of memory: `1.21 GiB`.
pub fn format_size_rounded(bytes: u64) -> String {
    three_figures(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// A time to three figures: `850 ns`, `20 us`, `1.25 ms`.
pub fn format_time(ns: u64) -> String {
    three_figures(ns as f64, 1000.0, &["ns", "us", "ms", "s"])
}

fn three_figures(value: f64, base: f64, units: &[&str]) -> String {
    if value.round() >= base && units.len() > 1 {
        return three_figures(value / base, base, &units[1..]);
    }
    let scale = [100.0, 10.0].into_iter().find(|scale| value * scale < 1000.0).unwrap_or(1.0);
    format!("{} {}", (value * scale).round() / scale, units[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_people_type_them() {
        for text in ["32 KiB", "32kib", " 32_768 ", "+32768B", "0x8000", "0.03125 MiB", "32.768kB"] {
            assert_eq!(parse_size(text), Ok(32_768), "{text}");
        }
        for text in ["20us", "20 µs", "0.02ms", "20_000"] {
            assert_eq!(parse_time(text), Ok(20_000), "{text}");
        }
        assert_eq!(parse_integer("-9223372036854775808"), Ok(i64::MIN));
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let texts = ["", "32K", "1,000", "3 us", "-1", "0.3 KiB", "9999999999 TiB", "4 pages", "1.2.3"];
        insta::assert_snapshot!(texts.map(|text| parse_size(text).unwrap_err().to_string()).join("\n"), @r"
        `` is not a number
        `32K` is ambiguous: write KiB for powers of 1,024 or KB for 1,000
        `1,000` has a comma: group digits with `_`, and write fractions with `.`
        `3 us` is a time, but a size is needed
        `-1` is negative
        `0.3 KiB` is not a whole number of bytes
        `9999999999 TiB` does not fit in 64 bits
        `4 pages` has an unknown unit: sizes take B, KiB, MiB, GiB, KB, MB or GB, and times ns, us, ms or s
        `1.2.3` is not a number
        ");
    }

    #[test]
    fn sizes_are_exact_and_times_have_three_figures() {
        assert_eq!([0, 4025, 32_768, 3 << 30].map(format_size), ["0 B", "4,025 B", "32 KiB", "3 GiB"]);
        assert_eq!(
            [0, 850, 20_000, 999_999, 1_254_000].map(format_time),
            ["0 ns", "850 ns", "20 us", "1 ms", "1.25 ms"]
        );
        assert_eq!(format_size_rounded(1_300_000_000), "1.21 GiB");
    }
}
