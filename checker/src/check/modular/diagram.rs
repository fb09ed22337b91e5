//! Sets of tuples of numbers, as zero-suppressed multi-valued decision diagrams.
//!
//! A node tests one *variable*, a position in the tuple, and has an edge for each value that occurs there. A variable
//! that a path skips is 0, so a tuple can gain variables at any time and no stored set changes. Equal sets are one node.
//!
//! The Rust libraries for decision diagrams want the variables and the transition relation in advance. Here both are
//! learnt while the diagram is walked, and only these few operations are needed.

use crate::budget::Budget;
use hashbrown::{HashTable, hash_table::Entry};
use std::hash::{BuildHasher, Hasher};

/// A set of tuples. It means something only to the [`Diagrams`] that made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Set(u32);

impl Set {
    pub const EMPTY: Set = Set(0);
    /// The set whose one tuple is all zeros.
    pub const ZEROS: Set = Set(1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Edge {
    value: u32,
    /// The rest of the tuples that have this value. It is never empty.
    rest: Set,
}

#[derive(Clone, Copy)]
struct Node {
    variable: u32,
    /// Its edges, sorted by value, are those of [`Diagrams::edges`] from `start` to `end`.
    start: u32,
    end: u32,
}

/// Names a function that is given to [`Diagrams::map`], so that its results can be cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MapName(u64);

impl MapName {
    const SELECT: u64 = 1 << 63;
    const ASSIGN: u64 = 1 << 62;

    fn of(kind: u64, variable: u32, value: u32) -> MapName {
        MapName(kind | word(variable, value))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Union(Set, Set),
    Difference(Set, Set),
    Map(Set, MapName),
}

/// The cache has between these many slots, and about one for each node.
const CACHE_SLOTS_MIN: usize = 1 << 10;
const CACHE_SLOTS_MAX: usize = 1 << 22;

#[inline]
fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    words.into_iter().for_each(|word| hasher.write_u64(word));
    hasher.finish()
}

#[inline]
fn word(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
fn hash_node((variable, edges): (u32, &[Edge])) -> u64 {
    hash(edges.iter().map(|edge| word(edge.value, edge.rest.0)).chain([variable.into()]))
}

impl Operation {
    #[inline]
    fn hash(self) -> u64 {
        hash(match self {
            Operation::Union(a, b) => [word(a.0, b.0), 0],
            Operation::Difference(a, b) => [word(a.0, b.0), 1],
            Operation::Map(set, name) => [set.0.into(), name.0],
        })
    }
}

/// The nodes of all sets. None is ever freed.
pub(super) struct Diagrams<'a> {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    unique: HashTable<Set>,
    /// Recent results, by the hash of their operation. A new one overwrites an old.
    cache: Vec<Option<(Operation, Set)>>,
    /// The edges of the nodes that are being built, the innermost last.
    stack: Vec<Edge>,
    names: u64,
    /// How many edges have been built, which measures the time spent here.
    pub work: u64,
    budget: &'a Budget,
}

impl<'a> Diagrams<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Diagrams {
            nodes: vec![Node { variable: u32::MAX, start: 0, end: 0 }; 2],
            edges: Vec::new(),
            unique: HashTable::new(),
            cache: vec![None; CACHE_SLOTS_MIN],
            stack: Vec::new(),
            names: 0,
            work: 0,
            budget,
        }
    }

    /// A name that no function has had.
    pub fn new_name(&mut self) -> MapName {
        self.names += 1;
        MapName(self.names)
    }

    fn variable(&self, set: Set) -> u32 {
        self.nodes[set.0 as usize].variable
    }

    /// The `nth` edge of a set that is not empty, for a variable that is not after the set's own.
    #[inline]
    fn edge(&self, set: Set, variable: u32, nth: u32) -> Option<Edge> {
        let node = self.nodes[set.0 as usize];
        if node.variable == variable {
            (node.start + nth < node.end).then(|| self.edges[(node.start + nth) as usize])
        } else {
            (nth == 0).then_some(Edge { value: 0, rest: set })
        }
    }

    fn push(&mut self, value: u32, rest: Set) {
        self.work += 1;
        self.stack.extend((rest != Set::EMPTY).then_some(Edge { value, rest }));
    }

    /// Takes the edges of the stack from `start` on, and returns the set that they make.
    fn finish(&mut self, variable: u32, start: usize) -> Set {
        self.budget.checkpoint();
        let Diagrams { nodes, edges, unique, stack, .. } = self;
        let set = match stack[start..] {
            [] => Set::EMPTY,
            [Edge { value: 0, rest }] => rest,
            ref new => {
                let contents = |set: &Set| {
                    let node = nodes[set.0 as usize];
                    (node.variable, &edges[node.start as usize..node.end as usize])
                };
                let wanted = (variable, new);
                match unique.entry(
                    hash_node(wanted),
                    |set| contents(set) == wanted,
                    |set| hash_node(contents(set)),
                ) {
                    Entry::Occupied(entry) => *entry.get(),
                    Entry::Vacant(entry) => {
                        let number = |len| u32::try_from(len).expect("memory ends before numbers do");
                        let (set, start) = (Set(number(nodes.len())), number(edges.len()));
                        edges.extend_from_slice(new);
                        nodes.push(Node { variable, start, end: number(edges.len()) });
                        *entry.insert(set).get()
                    }
                }
            }
        };
        stack.truncate(start);
        if self.nodes.len() > self.cache.len() && self.cache.len() < CACHE_SLOTS_MAX {
            self.cache = vec![None; 4 * self.cache.len()];
        }
        set
    }

    #[inline]
    fn cached(&mut self, operation: Operation, compute: impl FnOnce(&mut Self) -> Set) -> Set {
        let hash = operation.hash() as usize;
        let slot = |this: &Self| hash & (this.cache.len() - 1);
        if let Some((known, result)) = self.cache[slot(self)]
            && known == operation
        {
            return result;
        }
        let result = compute(self);
        let slot = slot(self);
        self.cache[slot] = Some((operation, result));
        result
    }

    /// Applies an operation to the rests of each value of the first variable of two sets that are not empty.
    fn combine(&mut self, a: Set, b: Set, operation: fn(&mut Self, Set, Set) -> Set) -> Set {
        let (variable, start) = (self.variable(a).min(self.variable(b)), self.stack.len());
        let mut next = [0, 0];
        loop {
            let edges = [self.edge(a, variable, next[0]), self.edge(b, variable, next[1])];
            let Some(value) = edges.iter().flatten().map(|edge| edge.value).min() else {
                return self.finish(variable, start);
            };
            let [a, b] = [0, 1].map(|side| {
                let edge = edges[side].filter(|edge| edge.value == value);
                next[side] += u32::from(edge.is_some());
                edge.map_or(Set::EMPTY, |edge| edge.rest)
            });
            let rest = operation(self, a, b);
            self.push(value, rest);
        }
    }

    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let (a, b) = (a.min(b), a.max(b));
        if a == Set::EMPTY || a == b {
            return b;
        }
        self.cached(Operation::Union(a, b), |this| this.combine(a, b, Self::union))
    }

    /// The tuples of `a` that are not in `b`.
    pub fn difference(&mut self, a: Set, b: Set) -> Set {
        if a == b {
            Set::EMPTY
        } else if a == Set::EMPTY || b == Set::EMPTY {
            a
        } else {
            self.cached(Operation::Difference(a, b), |this| this.combine(a, b, Self::difference))
        }
    }

    /// Replaces the value of one variable in each tuple, and drops the tuples for which `function` gives `None`. Calls
    /// under one name must have the same variable and function.
    pub fn map(
        &mut self,
        set: Set,
        variable: u32,
        name: MapName,
        function: &mut impl FnMut(u32) -> Option<u32>,
    ) -> Set {
        if set == Set::EMPTY {
            return set;
        }
        self.cached(Operation::Map(set, name), |this| {
            let (first, start) = (this.variable(set).min(variable), this.stack.len());
            for nth in 0.. {
                let Some(Edge { value, rest }) = this.edge(set, first, nth) else { break };
                if first < variable {
                    let rest = this.map(rest, variable, name, function);
                    this.push(value, rest);
                } else if let Some(value) = function(value) {
                    this.insert(start, Edge { value, rest });
                }
            }
            this.finish(first, start)
        })
    }

    /// Adds an edge in its place among those of the stack from `start` on.
    fn insert(&mut self, start: usize, edge: Edge) {
        self.work += 1;
        match self.stack[start..].binary_search_by_key(&edge.value, |other| other.value) {
            Ok(at) => self.stack[start + at].rest = self.union(self.stack[start + at].rest, edge.rest),
            Err(at) => self.stack.insert(start + at, edge),
        }
    }

    /// The tuples whose value of one variable `keep` accepts.
    pub fn filter(&mut self, set: Set, variable: u32, keep: impl Fn(u32) -> bool) -> Set {
        let name = self.new_name();
        self.map(set, variable, name, &mut |value| keep(value).then_some(value))
    }

    /// The tuples that have this value.
    pub fn select(&mut self, set: Set, variable: u32, value: u32) -> Set {
        let name = MapName::of(MapName::SELECT, variable, value);
        self.map(set, variable, name, &mut |other| (other == value).then_some(value))
    }

    /// Gives a variable the same value in every tuple.
    pub fn assign(&mut self, set: Set, variable: u32, value: u32) -> Set {
        self.map(set, variable, MapName::of(MapName::ASSIGN, variable, value), &mut |_| Some(value))
    }

    /// For each of the first `variables`, the values that it has in a set, sorted.
    pub fn values(&mut self, set: Set, variables: u32) -> Vec<Vec<u32>> {
        let (mut level, mut below) = (Vec::from_iter((set != Set::EMPTY).then_some(set)), Vec::new());
        let column = |variable| {
            let mut values = Vec::new();
            for set in level.drain(..) {
                for edge in (0..).map_while(|nth| self.edge(set, variable, nth)) {
                    values.push(edge.value);
                    below.push(edge.rest);
                }
            }
            self.work += values.len() as u64;
            values.sort_unstable();
            values.dedup();
            below.sort_unstable();
            below.dedup();
            std::mem::swap(&mut level, &mut below);
            values
        };
        (0..variables).map(column).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;
    use std::collections::BTreeSet;

    type Tuples = BTreeSet<[u32; 3]>;

    fn build(diagrams: &mut Diagrams<'_>, tuples: impl IntoIterator<Item = [u32; 3]>) -> Set {
        tuples.into_iter().fold(Set::EMPTY, |all, tuple| {
            let one = (0..).zip(tuple).fold(Set::ZEROS, |set, (at, value)| diagrams.assign(set, at, value));
            diagrams.union(all, one)
        })
    }

    #[test]
    fn each_operation_agrees_with_a_plain_set() {
        let tuples = || prop::collection::btree_set([0..4u32, 0..4, 0..4], 0..20);
        let test = |(a, b, at): (Tuples, Tuples, usize)| {
            let diagrams = &mut Diagrams::new(Budget::unlimited());
            let (set_a, set_b) = (build(diagrams, a.clone()), build(diagrams, b.clone()));
            prop_assert_eq!(set_a == set_b, a == b);
            prop_assert_eq!(diagrams.union(set_a, set_b), build(diagrams, &a | &b));
            prop_assert_eq!(diagrams.difference(set_a, set_b), build(diagrams, &a - &b));

            let mut function = |value| [Some(2), None, Some(0), Some(2)][value as usize];
            let mapped = a.iter().filter_map(|&(mut tuple)| {
                tuple[at] = function(tuple[at])?;
                Some(tuple)
            });
            let (mapped, name) = (build(diagrams, mapped), diagrams.new_name());
            prop_assert_eq!(diagrams.map(set_a, at as u32, name, &mut function), mapped);
            let selected = build(diagrams, a.iter().copied().filter(|tuple| tuple[at] == 2));
            prop_assert_eq!(diagrams.select(set_a, at as u32, 2), selected);
            let column = Vec::from_iter(BTreeSet::from_iter(a.iter().map(|tuple| tuple[at])));
            prop_assert_eq!(&diagrams.values(set_a, 3)[at], &column);
            Ok(())
        };
        TestRunner::deterministic().run(&(tuples(), tuples(), 0..3usize), test).unwrap();
    }
}
