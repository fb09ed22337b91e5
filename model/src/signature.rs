//! Type signatures, and MPI's rules for when two of them match.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The types that stand for any bytes.
const UNTYPED: [&str; 2] = ["MPI_BYTE", "MPI_PACKED"];

/// The most runs that are kept, and the most that are spelled out in a message.
const RUNS_MAX: usize = 256;
const RUNS_SHOWN_MAX: usize = 4;

/// The basic types in some data, in order. It is empty where they are not known, as in a scenario.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature(Vec<TypeRun>);

/// So many items of one basic type. Neighbouring runs differ in their types.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct TypeRun {
    name: String,
    count: u64,
}

impl Signature {
    /// The signature of the data that `visit` describes, by giving a basic type's name and a count for each stretch.
    pub fn of(visit: impl FnOnce(&mut dyn FnMut(&str, u64))) -> Signature {
        let (mut runs, mut is_full) = (Vec::<TypeRun>::new(), false);
        visit(&mut |name, count| {
            let has_room = runs.len() < RUNS_MAX;
            match runs.last_mut() {
                Some(run) if run.name == name && !is_full => run.count += count,
                _ if has_room => runs.push(TypeRun { name: name.into(), count }),
                _ => is_full = true,
            }
        });
        Signature(runs)
    }

    /// Whether it names no type.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn is_untyped(&self) -> bool {
        matches!(&self.0[..], [run] if UNTYPED.contains(&run.name.as_str()))
    }

    /// Whether a receive with room for `room` may take a message of these types.
    pub fn fits_in(&self, room: &Signature) -> bool {
        let begins_room = |(last, rest): (&TypeRun, &[TypeRun])| {
            room.0.starts_with(rest)
                && room.0.get(rest.len()).is_some_and(|run| run.name == last.name && run.count >= last.count)
        };
        self.is_untyped() || room.is_untyped() || self.0.split_last().is_none_or(begins_room)
    }

    /// Whether a collective may give data of these types to a member that takes as many bytes as `other`.
    pub fn matches(&self, other: &Signature) -> bool {
        self == other || [self, other].iter().any(|side| side.is_empty() || side.is_untyped())
    }
}

impl fmt::Display for Signature {
    /// "3 `MPI_INT`, 1 `MPI_DOUBLE`".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.0.iter().take(RUNS_SHOWN_MAX).map(|run| format!("{} {}", run.count, run.name));
        let runs: Vec<String> = shown.chain((self.0.len() > RUNS_SHOWN_MAX).then(|| "...".into())).collect();
        if runs.is_empty() { f.write_str("nothing") } else { f.write_str(&runs.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(runs: &[(&str, u64)]) -> Signature {
        Signature::of(|add| runs.iter().for_each(|&(name, count)| add(&format!("MPI_{name}"), count)))
    }

    #[test]
    fn a_message_fits_a_receive_whose_types_begin_with_its_own() {
        let room = of(&[("INT", 1), ("INT", 1), ("DOUBLE", 1), ("INT", 2)]);
        for sent in [&[][..], &[("INT", 1)], &[("INT", 2), ("DOUBLE", 1), ("INT", 1)], &[("PACKED", 9)]] {
            assert!(of(sent).fits_in(&room), "{sent:?}");
        }
        for sent in [&[("INT", 3)][..], &[("FLOAT", 1)], &[("INT", 1), ("DOUBLE", 1)]] {
            assert!(!of(sent).fits_in(&room), "{sent:?}");
        }
    }

    #[test]
    fn in_a_collective_only_untyped_data_matches_other_types() {
        assert!(of(&[("BYTE", 8)]).matches(&of(&[("PACKED", 8)])));
        assert!(of(&[("INT", 2)]).matches(&of(&[("BYTE", 8)])));
        assert!(!of(&[("INT", 2)]).matches(&of(&[("FLOAT", 2)])));
    }
}
