//! A signature as traces and the checker's channel hold it: a flat list of names, each with a count.
//!
//! A name is a basic type's, or else `(` to open a list, `)` to close it and repeat it, or `#N` to repeat the list that
//! was closed after N others. So a list that occurs in many places is written once.

use super::{List, Signature, Unit};
use crate::FastMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::sync::Arc;

/// How deep the lists that are read may lie, since they are written and dropped by recursion.
const DEPTH_MAX: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    name: Cow<'a, str>,
    count: u64,
}

#[derive(Default)]
struct Flattened<'a> {
    entries: SmallVec<[Entry<'a>; 1]>,
    /// The number of each list that has been closed.
    numbers: FastMap<*const List, usize>,
}

impl<'a> Flattened<'a> {
    fn push(&mut self, signature: &'a Signature) {
        let name = match &signature.unit {
            Unit::Basic(name) => Cow::Borrowed(&**name),
            Unit::List(list) => match self.numbers.get(&Arc::as_ptr(list)) {
                Some(number) => format!("#{number}").into(),
                None => {
                    self.entries.push(Entry { name: "(".into(), count: 0 });
                    list.parts.iter().for_each(|part| self.push(part));
                    self.numbers.insert(Arc::as_ptr(list), self.numbers.len());
                    ")".into()
                }
            },
        };
        self.entries.push(Entry { name, count: signature.count });
    }
}

impl Serialize for Signature {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut flattened = Flattened::default();
        if !self.is_empty() {
            flattened.push(self);
        }
        flattened.entries[..].serialize(serializer)
    }
}

/// `None` if the brackets do not pair, lie too deep, or a number names no list.
fn unflatten(entries: SmallVec<[Entry<'static>; 1]>) -> Option<Signature> {
    let (mut parts, mut starts, mut closed) = (SmallVec::<[Signature; 1]>::new(), Vec::new(), Vec::new());
    for Entry { name, count } in entries {
        if name == "(" {
            starts.push(parts.len());
        } else if name == ")" {
            let list = Signature::joined(parts.drain(starts.pop()?..));
            (list.depth() <= DEPTH_MAX).then_some(())?;
            parts.push(list.repeated(count));
            closed.push(list);
        } else if let Some(number) = name.strip_prefix('#') {
            parts.push(closed.get(number.parse::<usize>().ok()?)?.repeated(count));
        } else {
            parts.push(Signature { count, unit: Unit::Basic(name) });
        }
    }
    starts.is_empty().then(|| if parts.len() == 1 { parts.remove(0) } else { Signature::joined(parts) })
}

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Signature, D::Error> {
        unflatten(SmallVec::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("a malformed type signature"))
    }
}
