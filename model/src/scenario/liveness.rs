//! Which cells may still be read at each operation. Only those belong in a stored state.

use super::code::{Cell, Code, Op, Operand, Place, RANK};
use fixedbitset::FixedBitSet;

/// The live cells before each operation: the usual backward fixed point.
pub fn analyse(code: &Code) -> Vec<FixedBitSet> {
    let mut live = vec![FixedBitSet::with_capacity(code.cells()); code.ops.len()];
    let mut set = FixedBitSet::with_capacity(code.cells());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (at, op) in code.ops.iter().enumerate().rev() {
            set.clear();
            code.successors(at).for_each(|next| set.union_with(&live[next]));
            overwritten(code, op, |cell| set.remove(code.bit(cell)));
            read(op, |cell| set.insert(code.bit(cell)));
            set.remove(RANK.into());
            if set != live[at] {
                live[at].clone_from(&set);
                changed = true;
            }
        }
    }
    live
}

/// Visits the cells of which an operation leaves nothing. Writing one element is not that.
pub fn overwritten(code: &Code, op: &Op, mut visit: impl FnMut(Cell)) {
    match op {
        Op::Move(to, _)
        | Op::Binary(to, ..)
        | Op::Load(to, ..)
        | Op::Chosen(to, _)
        | Op::EndSplit(to, _)
        | Op::Query(to, ..) => visit(Cell::Register(*to)),
        Op::Call(call) => call.opened.into_iter().map(Cell::Register).for_each(visit),
        Op::Take(take) if take.index.is_none() => {
            code.statuses[take.status].iter().for_each(|part| visit(part.cell))
        }
        _ => {}
    }
}

/// Visits the cells that an operation reads.
pub fn read(op: &Op, mut visit: impl FnMut(Cell)) {
    let mut operands = Vec::new();
    let mut places: &[Place] = &[];
    match op {
        Op::Move(_, a) | Op::Chosen(_, a) | Op::Query(_, _, a) => operands.push(*a),
        // Of the arguments, it needs only the parent communicator.
        Op::EndSplit(_, split) => operands.extend(split.arguments.last()),
        Op::Binary(_, _, a, b) | Op::JumpUnless(_, _, a, b) | Op::Store(_, a, b) => operands.extend([a, b]),
        Op::Load(_, array, index) => {
            visit(Cell::Array(*array));
            operands.push(*index);
        }
        Op::Call(call) => {
            operands.extend(&call.arguments);
            places = &call.requests;
        }
        Op::Retire(requests) => places = requests,
        Op::Unclaim(register) => visit(Cell::Register(*register)),
        Op::Take(take) => operands.extend(take.index.into_iter().chain([take.claim])),
        Op::Fail(failure) => operands.extend(failure.values.iter().map(|value| value.1)),
        Op::Jump(_) | Op::Finish => {}
    }
    for &place in places {
        match place {
            Place::Register(register) => visit(Cell::Register(register)),
            Place::Array(array) => visit(Cell::Array(array)),
            Place::Element(array, index) => {
                visit(Cell::Array(array));
                operands.push(index);
            }
        }
    }
    for operand in operands {
        if let Operand::Register(register) = operand {
            visit(Cell::Register(register));
        }
    }
}
