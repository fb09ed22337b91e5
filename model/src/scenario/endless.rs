//! Finds the loops that cannot end.
//!
//! One that communicates shows that the scenario was written to be endless. One that does not is a mistake, which
//! the limit on steps stops in a run. A search counts no steps, so if the loop calls `compute` it
//! would be followed as a harmless cycle; making it a failure gives every command the same error.

use super::Verb;
use super::code::{Cell, Code, Failure, Op};
use super::liveness::overwritten;
use crate::StopKind;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, VisitMap, Walker};
use std::{collections::BTreeSet, ops::RangeInclusive};

/// Whether the program can enter a loop from which no branch leads to its end, whatever its variables hold.
pub fn has_loop_without_exit(code: &Code) -> bool {
    let end = code.ops.len() as u32;
    let jumps = (0..end).flat_map(|at| code.successors(at as usize).map(move |next| (at, next as u32)));
    let finishes = (0..end).filter(|&at| matches!(code.ops[at as usize], Op::Finish)).map(|at| (at, end));
    let flow = DiGraph::<(), ()>::from_edges(jumps.chain(finishes).chain([(end, end)]));
    let mut before_end = Dfs::new(Reversed(&flow), NodeIndex::from(end));
    while before_end.next(Reversed(&flow)).is_some() {}
    let closes_loop = |at: usize| matches!(code.ops.get(at), Some(&Op::Jump(head)) if head as usize <= at);
    let mut reached = Dfs::new(&flow, NodeIndex::new(0)).iter(&flow);
    reached.any(|at| closes_loop(at.index()) && !before_end.discovered.is_visited(&at))
}

/// Replaces the jump that closes each loop that can neither end nor communicate with a failure.
pub fn forbid(code: &mut Code) {
    let mut heads = BTreeSet::new();
    for at in (0..code.ops.len()).rev() {
        // The last jump back to a head closes its loop; earlier ones are `continue`.
        if let Op::Jump(head) = code.ops[at]
            && head as usize <= at
            && heads.insert(head)
            && is_endless(code, head as usize..=at)
        {
            let message = "this loop never communicates, and can never end".into();
            code.ops[at] = Op::Fail(Box::new(Failure { kind: StopKind::Error, message, values: Vec::new() }));
        }
    }
}

/// Whether a rank that has been round this loop once stays in it, silent, for ever.
fn is_endless(code: &Code, body: RangeInclusive<usize>) -> bool {
    let live = &code.live[*body.start()];
    let (mut may_leave, mut may_change, mut calls) = (false, false, false);
    for at in body.clone() {
        match &code.ops[at] {
            Op::Call(call) if call.kind.verb == Verb::Choose => (calls, may_change) = (true, true),
            Op::Call(call) if call.kind.verb == Verb::Compute => calls = true,
            Op::Call(_) => return false,
            Op::Fail(_) => may_leave = true,
            Op::Store(array, ..) => may_change |= live[code.bit(Cell::Array(*array))],
            op => overwritten(code, op, |cell| may_change |= live[code.bit(cell)]),
        }
        may_leave |= code.successors(at).any(|next| !body.contains(&next));
    }
    // A loop of arithmetic alone is left to run: it may overflow first, which is the better message.
    !may_change || (calls && !may_leave)
}
