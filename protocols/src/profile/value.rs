//! The kinds of value that a profile's keys take, as text.

use super::{LayerKind, Selected, Share};
use rendez_model::source::InputError;
use rendez_model::{MESSAGE_BYTES_MAX, units};
use std::ops::RangeInclusive;

/// Reads and writes one kind of value. Reading what was written gives the same value.
pub(super) trait Kind<V> {
    fn read(&self, text: &str) -> Result<V, InputError>;
    fn write(&self, value: V) -> String;

    /// Its values, if they have names.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

fn bad(error: units::UnitError) -> InputError {
    InputError::new(error.to_string())
}

fn out_of_range(text: &str, least: &str, most: &str) -> InputError {
    InputError::new(format!("`{text}` is not between {least} and {most}"))
}

/// Writes a number in the largest unit that divides it.
fn exactly(value: u64, units: &[(&str, u64)]) -> String {
    let unit = units.iter().find(|unit| value > 0 && value.is_multiple_of(unit.1));
    unit.map_or(value.to_string(), |(name, scale)| format!("{}{name}", value / scale))
}

/// Bytes, from this many up.
pub(super) struct Size(pub u64);

impl Kind<u64> for Size {
    fn read(&self, text: &str) -> Result<u64, InputError> {
        let bytes = units::parse_size(text).map_err(bad)?;
        let fits = (self.0..=MESSAGE_BYTES_MAX).contains(&bytes);
        fits.then_some(bytes).ok_or_else(|| {
            out_of_range(text, &units::format_size(self.0), &units::format_size(MESSAGE_BYTES_MAX))
        })
    }

    fn write(&self, bytes: u64) -> String {
        exactly(bytes, &[("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)])
    }
}

/// An eager limit, and 0; or the lower and the higher of two, written `8112 or 8255`.
pub(super) struct EagerLimit;

impl Kind<(u64, u64)> for EagerLimit {
    fn read(&self, text: &str) -> Result<(u64, u64), InputError> {
        let Some((one, other)) = text.split_once(" or ") else { return Ok((Size(0).read(text)?, 0)) };
        let (one, other) = (Size(0).read(one.trim())?, Size(0).read(other.trim())?);
        Ok((one.min(other), if one == other { 0 } else { one.max(other) }))
    }

    fn write(&self, (limit, higher): (u64, u64)) -> String {
        match Size(0).write(limit) {
            limit_text if higher > limit => format!("{limit_text} or {}", Size(0).write(higher)),
            limit_text => limit_text,
        }
    }
}

/// The name of a protocol for this layer.
pub(super) struct Protocol(pub LayerKind);

impl Kind<Selected> for Protocol {
    fn read(&self, text: &str) -> Result<Selected, InputError> {
        Selected::named(self.0, text)
    }

    fn write(&self, selected: Selected) -> String {
        selected.name().into()
    }
}

/// Any text.
pub(super) struct Text;

impl Kind<String> for Text {
    fn read(&self, text: &str) -> Result<String, InputError> {
        Ok(text.into())
    }

    fn write(&self, text: String) -> String {
        text
    }
}

/// Nanoseconds. The bound keeps sums of costs far from overflow.
pub(super) struct Time;

const TIME_NS_MAX: u64 = 60_000_000_000;

impl Kind<u64> for Time {
    fn read(&self, text: &str) -> Result<u64, InputError> {
        let ns = units::parse_time(text).map_err(bad)?;
        (ns <= TIME_NS_MAX)
            .then_some(ns)
            .ok_or_else(|| out_of_range(text, "0", &units::format_time(TIME_NS_MAX)))
    }

    fn write(&self, ns: u64) -> String {
        exactly(ns, &[("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)])
    }
}

/// Bytes a second, kept as whole picoseconds a byte.
pub(super) struct Bandwidth;

const PS_PER_S: u64 = 1_000_000_000_000;

fn reciprocal(of: u64) -> u64 {
    (PS_PER_S + of / 2) / of
}

impl Kind<u64> for Bandwidth {
    fn read(&self, text: &str) -> Result<u64, InputError> {
        if text.eq_ignore_ascii_case("unlimited") {
            return Ok(0);
        }
        let example = "write bytes a second, as in `10GB/s`, or `unlimited`";
        let Some(size) = text.strip_suffix("/s") else {
            return Err(InputError::new(format!("`{text}` is not a bandwidth")).with_help(example));
        };
        // Units are read in any case, but here a small b would mean bits.
        if size.ends_with('b') {
            return Err(InputError::new(format!("`{text}` may mean bits or bytes")).with_help(example));
        }
        let rate = units::parse_size(size).map_err(bad)?;
        let fits = (1_000_000..=PS_PER_S).contains(&rate);
        fits.then(|| reciprocal(rate)).ok_or_else(|| out_of_range(text, "1MB/s", "1000GB/s"))
    }

    fn write(&self, byte_ps: u64) -> String {
        if byte_ps == 0 {
            return "unlimited".into();
        }
        let rate = reciprocal(byte_ps);
        let mut rounded =
            (0..12).rev().map(|zeros| 10u64.pow(zeros)).map(|step| (rate + step / 2) / step * step);
        let rate = rounded.find(|&rate| rate > 0 && reciprocal(rate) == byte_ps).unwrap_or(rate);
        exactly(rate, &[("GB", 1_000_000_000), ("MB", 1_000_000), ("KB", 1_000), ("B", 1)]) + "/s"
    }
}

/// A share that is less than the whole, such as `10%` or `0.25%`.
pub(super) struct Percentage;

const MILLIONTHS_PER_PERCENT: f64 = 1e4;

impl Kind<Share> for Percentage {
    fn read(&self, text: &str) -> Result<Share, InputError> {
        // A bare 0.1 could mean a tenth or a thousandth.
        let number = text.strip_suffix('%').or((text == "0").then_some(text));
        let Some(percent) = number.and_then(|number| number.trim_end().parse::<f64>().ok()) else {
            return Err(
                InputError::new(format!("`{text}` is not a percentage")).with_help("write it as in `10%`")
            );
        };
        let fits = percent == 0.0 || (0.0001..=99.0).contains(&percent);
        let share = Share((percent * MILLIONTHS_PER_PERCENT).round() as u32);
        fits.then_some(share).ok_or_else(|| out_of_range(text, "0.0001%", "99%"))
    }

    fn write(&self, Share(millionths): Share) -> String {
        format!("{}%", f64::from(millionths) / MILLIONTHS_PER_PERCENT)
    }
}

/// A plain number.
pub(super) struct Count<V>(pub RangeInclusive<V>);

impl<V: TryFrom<i64> + PartialOrd + ToString> Kind<V> for Count<V> {
    fn read(&self, text: &str) -> Result<V, InputError> {
        let count = V::try_from(units::parse_integer(text).map_err(bad)?).ok();
        let refusal = || out_of_range(text, &self.0.start().to_string(), &self.0.end().to_string());
        count.filter(|count| self.0.contains(count)).ok_or_else(refusal)
    }

    fn write(&self, count: V) -> String {
        count.to_string()
    }
}

/// One of a few named values.
pub(super) struct Choice<V: 'static>(pub &'static [V]);

impl<V: Copy + ToString> Kind<V> for Choice<V> {
    fn read(&self, text: &str) -> Result<V, InputError> {
        let names = self.names();
        let plain = text.to_lowercase().replace('_', "-");
        names.iter().position(|name| *name == plain).map(|at| self.0[at]).ok_or_else(|| {
            InputError::new(format!("`{text}` is not one of its values"))
                .suggest(text, names.iter().map(String::as_str))
        })
    }

    fn write(&self, value: V) -> String {
        value.to_string()
    }

    fn names(&self) -> Vec<String> {
        self.0.iter().map(V::to_string).collect()
    }
}
