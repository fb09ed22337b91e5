//! The values that a scenario's messages carry. If they are few, a message holds only its value's index, which leaves
//! room for a stamp even in one byte. `runtime.h` has the layout.

use super::{calls, statement};
use crate::scenario::builtins::{Field, Verb};
use crate::scenario::code::{Code, Operand};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The most values that get an index. Two bits of a byte are then left for its stamp.
const INDEXED_MAX: usize = 64;

/// The register that holds `rank`.
const RANK: Operand = Operand::Register(0);

/// The C declarations of `values` and `VALUE_CODES`.
pub(super) fn declarations(codes: &[Arc<Code>]) -> String {
    let indexed = observable(codes).unwrap_or_default();
    // A power of two keeps the index in the lowest bits, so a short message can cut the stamp off anywhere.
    let count = if indexed.is_empty() { 0 } else { indexed.len().next_power_of_two() };
    let padded = indexed.into_iter().chain(std::iter::repeat(0)).take(count.max(1));
    let values: Vec<String> = padded.map(statement::number).collect();
    format!(
        "static const long long values[] = {{{}}};\n\
         #define VALUE_CODES {count} /* 0 if the messages' values are not all among those. */\n",
        values.join(", ")
    )
}

/// Every value that a program can read from a message, if they are known and few.
fn observable(codes: &[Arc<Code>]) -> Option<BTreeSet<i64>> {
    let mut parts = codes.iter().flat_map(|code| code.statuses.iter().flatten());
    if !parts.any(|part| part.field == Field::Value) {
        return Some([0].into());
    }
    let mut values = BTreeSet::new();
    for code in codes {
        let sends = calls(code).filter(|(call, _)| matches!(call.kind.verb, Verb::Send(_) | Verb::SendRecv));
        for value in sends.filter_map(|(call, _)| call.argument("value")) {
            match value {
                Operand::Constant(value) => _ = values.insert(value),
                RANK if code.ranks as usize <= INDEXED_MAX => values.extend(0..i64::from(code.ranks)),
                Operand::Register(_) => return None,
            }
        }
    }
    (values.len() <= INDEXED_MAX).then_some(values)
}
