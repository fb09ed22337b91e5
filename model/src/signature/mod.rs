//! Type signatures, and MPI's rules for when two of them match.
//!
//! A signature has the shape of the datatype that it comes from, so its size does not depend on any count. Two
//! shapes can spell one sequence, so sequences are compared by their fingerprints.

mod fingerprint;
mod stored;
#[cfg(test)]
mod tests;

use fingerprint::Fingerprint;
use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The most runs that are spelled out in a message.
const RUNS_SHOWN_MAX: usize = 4;

/// The basic types in some data, in order. It is empty where they are not known, as in a scenario.
///
/// Two are equal if they spell the same sequence.
#[derive(Clone, Debug)]
pub struct Signature {
    count: u64,
    unit: Unit,
}

/// What a signature repeats.
#[derive(Clone, Debug)]
enum Unit {
    Basic(Cow<'static, str>),
    List(Arc<List>),
}

/// Two or more signatures, none of them empty.
#[derive(Debug)]
struct List {
    parts: Vec<Signature>,
    fingerprint: Fingerprint,
    /// How many lists lie one within another here, this one included.
    depth: usize,
}

/// How the types at the two ends of a transfer compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeMatch {
    /// They match.
    Equal,
    /// One has `MPI_BYTE` where the other has another type. MPI forbids that, but it works between like machines.
    BytesAgainstTyped,
    /// They do not match.
    Different,
}

/// The first place at which two signatures have different types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeDifference<'a> {
    /// How many items come before it.
    pub index: u64,
    /// The type that each has there.
    pub types: [&'a str; 2],
}

impl Default for Signature {
    #[inline]
    fn default() -> Signature {
        Signature::basic("", 0)
    }
}

impl Unit {
    fn len(&self) -> u64 {
        if let Unit::List(list) = self { list.fingerprint.len } else { 1 }
    }

    fn fingerprint(&self) -> Fingerprint {
        match self {
            Unit::Basic(name) => Fingerprint::of_name(name),
            Unit::List(list) => list.fingerprint,
        }
    }

    #[inline]
    fn spells_the_same(&self, other: &Unit) -> bool {
        match (self, other) {
            (Unit::Basic(a), Unit::Basic(b)) => a == b,
            (Unit::List(a), Unit::List(b)) => a.fingerprint == b.fingerprint,
            _ => false,
        }
    }
}

impl Signature {
    /// So many items of the basic type with this name.
    #[inline]
    pub fn basic(name: &'static str, count: u64) -> Signature {
        Signature { count, unit: Unit::Basic(Cow::Borrowed(name)) }
    }

    /// The parts, one after another.
    pub fn joined(parts: impl IntoIterator<Item = Signature>) -> Signature {
        let mut merged = Vec::<Signature>::new();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            match merged.last_mut() {
                Some(last) if last.unit.spells_the_same(&part.unit) => {
                    last.count = last.count.saturating_add(part.count);
                }
                _ => merged.push(part),
            }
        }
        if merged.len() < 2 {
            return merged.pop().unwrap_or_default();
        }
        let fingerprint =
            merged.iter().map(Signature::fingerprint).fold(Fingerprint::EMPTY, Fingerprint::then);
        let depth = 1 + merged.iter().map(Signature::depth).max().unwrap_or(0);
        Signature { count: 1, unit: Unit::List(Arc::new(List { parts: merged, fingerprint, depth })) }
    }

    /// This sequence, so many times over. It allocates nothing for a signature that was built in this process.
    #[inline]
    pub fn repeated(&self, times: u64) -> Signature {
        Signature { count: self.count.saturating_mul(times), unit: self.unit.clone() }
    }

    /// Whether it names no type.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// How many items of basic types it has.
    fn len(&self) -> u64 {
        self.count.saturating_mul(self.unit.len())
    }

    fn depth(&self) -> usize {
        if let Unit::List(list) = &self.unit { list.depth } else { 0 }
    }

    fn fingerprint(&self) -> Fingerprint {
        self.unit.fingerprint().repeated(self.count)
    }

    /// The fingerprint of the items before `index`, and the type of the item there, which must exist.
    fn split_at(&self, mut index: u64) -> (Fingerprint, &str) {
        let (mut before, mut within) = (Fingerprint::EMPTY, self);
        loop {
            before = before.then(within.unit.fingerprint().repeated(index / within.unit.len()));
            index %= within.unit.len();
            let list = match &within.unit {
                Unit::Basic(name) => return (before, name),
                Unit::List(list) => list,
            };
            for part in &list.parts {
                within = part;
                if index < part.len() {
                    break;
                }
                (before, index) = (before.then(part.fingerprint()), index - part.len());
            }
        }
    }

    /// Where two signatures first differ, unless one begins with the other.
    pub fn first_difference<'a>(&'a self, other: &'a Signature) -> Option<TypeDifference<'a>> {
        if self.unit.spells_the_same(&other.unit) {
            return None;
        }
        let last = self.len().min(other.len()).checked_sub(1)?;
        let agree_before = |index| self.split_at(index).0 == other.split_at(index).0;
        // The two agree on all that comes before `index`, and not on all that comes before `end`.
        let (mut index, mut end) = (if agree_before(last) { last } else { 0 }, last);
        while index + 1 < end {
            let middle = index.midpoint(end);
            if agree_before(middle) { index = middle } else { end = middle }
        }
        let types = [self, other].map(|side| side.split_at(index).1);
        (types[0] != types[1]).then_some(TypeDifference { index, types })
    }

    /// How a message of these types compares with a receive that has room for `room`. Whether the message is too
    /// long is a question of bytes, which is not asked here.
    pub fn compare_with_room(&self, room: &Signature) -> TypeMatch {
        match self.first_difference(room).map(|difference| difference.types) {
            None | Some(["MPI_PACKED", _] | [_, "MPI_PACKED"]) => TypeMatch::Equal,
            Some(["MPI_BYTE", _] | [_, "MPI_BYTE"]) => TypeMatch::BytesAgainstTyped,
            Some(_) => TypeMatch::Different,
        }
    }

    /// How the two ends of a collective's block compare, which must have the same types and as many of them.
    pub fn compare(&self, other: &Signature) -> TypeMatch {
        let are_known = !self.is_empty() && !other.is_empty();
        if are_known && self.len() != other.len() && self.first_difference(other).is_none() {
            return TypeMatch::Different;
        }
        self.compare_with_room(other)
    }

    /// Writes as many runs as `room` allows, and takes them from it.
    fn write(&self, f: &mut fmt::Formatter<'_>, room: &mut usize) -> fmt::Result {
        let list = match &self.unit {
            Unit::Basic(name) => {
                *room -= 1;
                return write!(f, "{} {name}", self.count);
            }
            Unit::List(list) => list,
        };
        if self.count > 1 {
            write!(f, "{} × (", self.count)?;
        }
        for (index, part) in list.parts.iter().enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            if *room == 0 {
                f.write_str("...")?;
                break;
            }
            part.write(f, room)?;
        }
        f.write_str(if self.count > 1 { ")" } else { "" })
    }
}

impl PartialEq for Signature {
    #[inline]
    fn eq(&self, other: &Signature) -> bool {
        if self.is_empty() || other.is_empty() || self.unit.spells_the_same(&other.unit) {
            return self.count == other.count;
        }
        self.fingerprint() == other.fingerprint()
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
    }
}

impl fmt::Display for Signature {
    /// "3 `MPI_INT`, 2 × (1 `MPI_DOUBLE`, 1 `MPI_CHAR`)".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() { f.write_str("nothing") } else { self.write(f, &mut { RUNS_SHOWN_MAX }) }
    }
}
