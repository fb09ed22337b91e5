//! Finds the loops that can neither end nor communicate.
//!
//! The limit on steps stops such a loop in a run. A search counts no steps, so if the loop calls `compute` it
//! would be followed as a harmless cycle; making it a failure gives every command the same error.

use super::Verb;
use super::code::{Cell, Code, Failure, Op};
use super::liveness::overwritten;
use crate::StopKind;
use std::{collections::BTreeSet, ops::RangeInclusive};

/// Replaces the jump that closes each such loop with a failure.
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
