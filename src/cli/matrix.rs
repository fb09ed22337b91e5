//! `--matrix`: every combination of some settings' values.

use indexmap::IndexMap;
use rendez::model::units::{format_count, parse_integer};
use rendez::{Case, InputError, Profile};
use std::str::FromStr;

/// The most combinations in one call.
const POINTS_MAX: u64 = 100_000;

/// The key that stands for `--profile`. No parameter of a scenario can be reached by it.
pub const PROFILE: &str = "profile";

/// One `--matrix KEY=A,B,…`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub key: String,
    values: Vec<String>,
}

/// A value for each axis.
pub type Point = IndexMap<String, String>;

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Axis, String> {
        let (key, list) = text.split_once('=').ok_or("write KEY=A,B,C")?;
        let (key, mut values) = (key.trim().to_string(), Vec::new());
        for item in items(list) {
            match item.split_once("..").filter(|_| key != PROFILE) {
                Some((start, end)) => values.extend(range(start, end)?),
                None if key == PROFILE && item == "all" => {
                    values.extend(Profile::BUILTINS.map(|builtin| builtin.0.into()));
                }
                None if item.is_empty() => return Err("a value is empty".into()),
                None if matches!(item.as_bytes(), [b'0', b'0'..=b'9', ..]) => {
                    return Err(format!("`{item}` looks like part of a number: group digits with `_`"));
                }
                None => values.push(item.into()),
            }
        }
        Ok(Axis { key, values })
    }
}

/// Splits at the commas that are outside brackets, so that `min(a, b)` is one value.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let outside = move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    list.split(outside).map(str::trim)
}

/// `a..b` or `a..=b`, as in a scenario.
fn range(start: &str, end: &str) -> Result<impl Iterator<Item = String>, String> {
    let number = |text| parse_integer(text).map(i128::from).map_err(|error| error.to_string());
    let end = end.strip_prefix('=').map_or_else(|| number(end), |last| Ok(number(last)? + 1))?;
    let start = number(start)?;
    if !(1..=POINTS_MAX.into()).contains(&(end - start)) {
        return Err(format!("a range needs from 1 to {} values", format_count(POINTS_MAX)));
    }
    Ok((start..end).map(|value| value.to_string()))
}

/// Every combination, with the last axis changing fastest. With no axes there is one, which sets nothing.
pub fn points(axes: &[Axis]) -> Result<Vec<Point>, InputError> {
    if axes.iter().fold(1u64, |count, axis| count.saturating_mul(axis.values.len() as u64)) > POINTS_MAX {
        let limit = format_count(POINTS_MAX);
        return Err(InputError::new(format!("the matrix has more than the limit of {limit} combinations")));
    }
    axes.iter().try_fold(vec![Point::new()], |points, Axis { key, values }| {
        if points[0].contains_key(key) {
            return Err(
                InputError::new(format!("--matrix gives `{key}` twice")).with_help("list its values once")
            );
        }
        let extended = |point: &Point, value: &String| {
            point.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
        };
        Ok(points.iter().flat_map(|point| values.iter().map(move |value| extended(point, value))).collect())
    })
}

/// The case at one point. A point outranks `--profile` and `--set`.
pub fn apply(case: Case, point: &Point) -> Case {
    point.iter().fold(
        case,
        |case, (key, value)| if key == PROFILE { case.profile(value) } else { case.set(key, value) },
    )
}

/// A file's name, with the point if there is one: `ring.toml [size=8, profile=native]`.
pub fn name(file: &str, point: &Point) -> String {
    let settings: Vec<_> = point.iter().map(|(key, value)| format!("{key}={value}")).collect();
    if point.is_empty() { file.into() } else { format!("{file} [{}]", settings.join(", ")) }
}
