//! The sequence of basic types in a datatype.

use super::Basic;
use rendez_model as model;
use std::rc::Rc;

/// So many of one unit.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    count: u64,
    unit: Unit,
}

#[derive(Clone, Debug)]
enum Unit {
    Basic(&'static Basic),
    List(Rc<List>),
}

#[derive(Debug)]
struct List {
    parts: Vec<Signature>,
    /// The same sequence, as the checker compares it.
    named: model::Signature,
}

impl Signature {
    pub fn of(basic: &'static Basic) -> Signature {
        Signature { count: u64::from(basic.size() > 0), unit: Unit::Basic(basic) }
    }

    pub fn repeated(&self, count: u64) -> Signature {
        Signature { count: self.count.saturating_mul(count), unit: self.unit.clone() }
    }

    /// Adds this to a list, as part of its last entry where it can.
    pub fn append_to(self, list: &mut Vec<Signature>) {
        let same = |last: &Signature| match (&last.unit, &self.unit) {
            (Unit::Basic(a), Unit::Basic(b)) => a.which == b.which,
            (Unit::List(a), Unit::List(b)) => Rc::ptr_eq(a, b),
            _ => false,
        };
        match list.last_mut() {
            _ if self.count == 0 => {}
            Some(last) if same(last) => last.count = last.count.saturating_add(self.count),
            _ => list.push(self),
        }
    }

    pub fn list(mut list: Vec<Signature>) -> Signature {
        match list.len() {
            1 => list.remove(0),
            len => {
                let named = model::Signature::joined(list.iter().map(|part| part.named(1)));
                Signature { count: len.min(1) as u64, unit: Unit::List(List { parts: list, named }.into()) }
            }
        }
    }

    /// The signature of `count` items, as the checker compares it. It takes constant time and allocates nothing.
    pub fn named(&self, count: u64) -> model::Signature {
        let count = self.count.saturating_mul(count);
        match &self.unit {
            Unit::Basic(basic) => model::Signature::basic(basic.name, count),
            Unit::List(list) => list.named.repeated(count),
        }
    }

    /// The basic type, if there is only one.
    pub fn only_basic(&self) -> Option<&'static Basic> {
        if let Unit::Basic(basic) = self.unit { Some(basic) } else { None }
    }

    /// Visits the runs of basic types in `count` items.
    pub fn visit(&self, count: u64, visit: &mut dyn FnMut(&'static Basic, u64)) {
        match (&self.unit, self.count * count) {
            (_, 0) => {}
            (Unit::Basic(basic), count) => visit(basic, count),
            (Unit::List(list), count) => {
                (0..count).for_each(|_| list.parts.iter().for_each(|part| part.visit(1, visit)));
            }
        }
    }

    /// The sum of a measure over the basic types in one item.
    pub fn total(&self, measure: fn(&Basic) -> u64) -> u64 {
        self.count * self.unit.total(measure)
    }

    /// Converts an amount of data, as items follow each other, from one measure to another. `None` if it ends
    /// inside a basic type.
    pub fn convert(&self, amount: u64, from: fn(&Basic) -> u64, to: fn(&Basic) -> u64) -> Option<u64> {
        let Some(units) = amount.checked_div(self.unit.total(from)) else {
            return (amount == 0).then_some(0);
        };
        let (mut rest, mut converted) = (amount - units * self.unit.total(from), units * self.unit.total(to));
        if let Unit::List(list) = &self.unit {
            for part in &list.parts {
                let taken = rest.min(part.total(from));
                converted += part.convert(taken, from, to)?;
                rest -= taken;
            }
        }
        (rest == 0).then_some(converted)
    }
}

impl Unit {
    fn total(&self, measure: fn(&Basic) -> u64) -> u64 {
        match self {
            Unit::Basic(basic) => measure(basic),
            Unit::List(list) => list.parts.iter().map(|part| part.total(measure)).sum(),
        }
    }
}
