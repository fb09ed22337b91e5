//! Which values of a program are ranks, and whether it treats them as mere names.
//!
//! A rank is a name if it is only copied, compared for equality, and given as `to` or `from`. Exchanging two
//! names then changes nothing else that the program does, unless it also has one of them as a constant.

use super::builtins::{self, Field, REDUCTIONS, Verb};
use super::code::{CallOp, Cell, Code, Op, Operand, Place, RANK};
use super::{Group, value::Operator};
use crate::{ALIKE_RANKS_MAX, CollectiveKind, Rank};
use fixedbitset::FixedBitSet;
use std::{collections::BTreeSet, ops::Range};

/// How one process's code uses ranks.
struct Naming {
    /// For each operation, the live cells that hold names, by [`Code::bit`].
    names: Vec<FixedBitSet>,
    /// The values that it tells apart from every other rank.
    pinned: BTreeSet<i64>,
}

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sort {
    /// One of the constants that are put in that cell. It can serve as either of the others.
    Constant,
    Name,
    Number,
}

/// Finds the sets of ranks that no program tells apart, and tells each code which of its cells hold names.
pub fn alike(processes: &mut [(Group, Code)]) -> Vec<Vec<Rank>> {
    let of = |(group, code): &(Group, Code)| naming(code, group.ranks.clone());
    let worthwhile =
        processes.iter().any(|(group, code)| group.ranks.len() > 1 && code.ranks <= ALIKE_RANKS_MAX);
    let Some(namings) = worthwhile.then(|| processes.iter().map(of).collect::<Option<Vec<_>>>()).flatten()
    else {
        return Vec::new();
    };
    let mut pinned = BTreeSet::new();
    for ((_, code), naming) in processes.iter_mut().zip(namings) {
        code.names = naming.names;
        pinned.extend(naming.pinned);
    }
    let free = |(group, _): &(Group, Code)| -> Vec<Rank> {
        group.ranks.clone().filter(|&rank| !pinned.contains(&rank.into())).map(Rank).collect()
    };
    processes.iter().map(free).filter(|class| class.len() > 1).collect()
}

/// The naming of the code that these ranks run; `None` if it may tell any two ranks apart.
fn naming(code: &Code, ranks: Range<u32>) -> Option<Naming> {
    let own = || ranks.clone().map(i64::from);
    let as_name = (ranks.len() > 1).then(|| Analysis::new(code, own()).run(Sort::Name)).flatten();
    // Code that computes with `rank` tells its own ranks apart, but perhaps not those of other processes.
    as_name.or_else(|| {
        let mut naming = Analysis::new(code, own()).run(Sort::Constant)?;
        naming.pinned.extend(own());
        Some(naming)
    })
}

/// A forward analysis. Each method gives `None` where a name and a number meet.
struct Analysis<'a> {
    code: &'a Code,
    /// By cell: the constants that may ever be copied there.
    constants: Vec<BTreeSet<i64>>,
    pinned: BTreeSet<i64>,
}

impl<'a> Analysis<'a> {
    fn new(code: &'a Code, own: impl Iterator<Item = i64>) -> Self {
        let blanks = code.registers.iter().chain(&code.arrays);
        let mut constants: Vec<_> = blanks.map(|&blank| BTreeSet::from([blank])).collect();
        constants[usize::from(RANK)] = own.collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for op in &code.ops {
                let of = |operand| match operand {
                    Operand::Register(register) => constants[usize::from(register)].clone(),
                    Operand::Constant(value) => BTreeSet::from([value]),
                };
                let (cell, copied) = match *op {
                    Op::Move(to, value) => (Cell::Register(to), of(value)),
                    Op::Store(array, _, value) => (Cell::Array(array), of(value)),
                    Op::Load(to, array, _) => {
                        (Cell::Register(to), constants[code.bit(Cell::Array(array))].clone())
                    }
                    _ => continue,
                };
                for value in copied.into_iter().filter(|value| (0..code.ranks.into()).contains(value)) {
                    changed |= constants[code.bit(cell)].insert(value);
                }
            }
        }
        Analysis { code, constants, pinned: BTreeSet::new() }
    }

    fn run(mut self, rank: Sort) -> Option<Naming> {
        let code = self.code;
        let mut start = vec![Sort::Constant; code.cells()];
        start[usize::from(RANK)] = rank;
        let mut before = vec![None; code.ops.len()];
        before[0] = Some(start);
        let mut pending = BTreeSet::from([0]);
        while let Some(at) = pending.pop_first() {
            let mut sorts = before[at].clone().expect("only reached operations are pending");
            self.apply(&code.ops[at], &mut sorts)?;
            for next in code.successors(at) {
                let mut joined = before[next].clone().unwrap_or_else(|| sorts.clone());
                for cell in code.live[next].ones() {
                    joined[cell] = self.join(cell, joined[cell], sorts[cell])?;
                }
                if before[next].as_ref() != Some(&joined) {
                    before[next] = Some(joined);
                    pending.insert(next);
                }
            }
        }
        let names = |(sorts, live): (&Option<Vec<Sort>>, &FixedBitSet)| {
            live.ones()
                .filter(|&cell| sorts.as_ref().is_some_and(|sorts| sorts[cell] == Sort::Name))
                .collect()
        };
        Some(Naming { names: before.iter().zip(&code.live).map(names).collect(), pinned: self.pinned })
    }

    fn join(&mut self, cell: usize, a: Sort, b: Sort) -> Option<Sort> {
        match (a, b) {
            (Sort::Constant, Sort::Name) | (Sort::Name, Sort::Constant) => {
                self.pinned.extend(&self.constants[cell]);
                Some(Sort::Name)
            }
            (Sort::Constant, other) | (other, Sort::Constant) => Some(other),
            _ => (a == b).then_some(a),
        }
    }

    /// Changes the sorts before an operation into those after it.
    fn apply(&mut self, op: &Op, sorts: &mut [Sort]) -> Option<()> {
        let code = self.code;
        match *op {
            Op::Move(to, value) => sorts[usize::from(to)] = sort_of(value, sorts),
            Op::Binary(to, operator, a, b) => {
                self.operate(operator, [a, b], sorts)?;
                sorts[usize::from(to)] = Sort::Number;
            }
            Op::JumpUnless(_, operator, a, b) => self.operate(operator, [a, b], sorts)?,
            Op::Load(to, array, index) => {
                as_number(index, sorts)?;
                sorts[usize::from(to)] = sorts[code.bit(Cell::Array(array))];
            }
            Op::Store(array, index, value) => {
                as_number(index, sorts)?;
                let cell = code.bit(Cell::Array(array));
                sorts[cell] = self.join(cell, sorts[cell], sort_of(value, sorts))?;
            }
            Op::Chosen(to, start) => {
                as_number(start, sorts)?;
                sorts[usize::from(to)] = Sort::Number;
            }
            Op::EndSplit(..) | Op::Query(..) => return None,
            Op::Call(ref call) if depends_on_rank_order(call) => return None,
            Op::Call(ref call) => {
                for (&(name, _), &argument) in
                    builtins::parameters(call.kind.verb).iter().zip(&call.arguments)
                {
                    match name {
                        "to" | "from" | "root" => self.as_name(argument, sorts)?,
                        _ => as_number(argument, sorts)?,
                    }
                }
                as_places(&call.requests, sorts)?;
                call.opened.into_iter().for_each(|request| sorts[usize::from(request)] = Sort::Number);
            }
            Op::Retire(ref places) => as_places(places, sorts)?,
            Op::Take(ref take) => {
                take.index.into_iter().try_for_each(|index| as_number(index, sorts))?;
                for part in &code.statuses[take.status] {
                    let (cell, sort) = (
                        code.bit(part.cell),
                        if part.field == Field::Source { Sort::Name } else { Sort::Number },
                    );
                    sorts[cell] =
                        if take.index.is_some() { self.join(cell, sorts[cell], sort)? } else { sort };
                }
            }
            Op::Jump(_) | Op::Unclaim(_) | Op::Fail(_) | Op::Finish => {}
        }
        Some(())
    }

    fn operate(&mut self, operator: Operator, operands: [Operand; 2], sorts: &[Sort]) -> Option<()> {
        let on_names = matches!(operator, Operator::Eq | Operator::Ne)
            && operands.iter().any(|&operand| sort_of(operand, sorts) == Sort::Name);
        operands
            .into_iter()
            .try_for_each(|it| if on_names { self.as_name(it, sorts) } else { as_number(it, sorts) })
    }

    fn as_name(&mut self, operand: Operand, sorts: &[Sort]) -> Option<()> {
        match operand {
            Operand::Constant(value) => _ = self.pinned.insert(value),
            Operand::Register(register) => {
                _ = self.join(register.into(), sorts[usize::from(register)], Sort::Name)?
            }
        }
        Some(())
    }
}

/// Whether a call gives its members different parts by their order, or combines their values in that order.
fn depends_on_rank_order(call: &CallOp) -> bool {
    use CollectiveKind::{Allreduce, Barrier, Bcast, Reduce};
    match call.kind.verb {
        Verb::Collective(Barrier | Bcast) => false,
        Verb::Collective(Reduce | Allreduce) => {
            !matches!(call.argument("op"), Some(Operand::Constant(op)) if REDUCTIONS[op as usize].1.commutes())
        }
        Verb::Collective(_) | Verb::Split => true,
        _ => false,
    }
}

fn sort_of(operand: Operand, sorts: &[Sort]) -> Sort {
    match operand {
        Operand::Register(register) => sorts[usize::from(register)],
        Operand::Constant(_) => Sort::Constant,
    }
}

fn as_number(operand: Operand, sorts: &[Sort]) -> Option<()> {
    (sort_of(operand, sorts) != Sort::Name).then_some(())
}

fn as_places(places: &[Place], sorts: &[Sort]) -> Option<()> {
    places.iter().try_for_each(|place| {
        if let Place::Element(_, index) = *place { as_number(index, sorts) } else { Some(()) }
    })
}
