//! The order in which a checked rank combines the operands of a reduction.
//!
//! MPI takes every operation to be associative, and most to commute. There are three orders here, which for three
//! operands that commute are the three ways to pair two of them.

use super::{are_explored, observe};
use crate::buffer::{Space, copy};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::plan::Plan;
use rendez_control::{Freedom, Variant};
use rendez_transports::{CollectiveMemory, Region};

/// The operands of one member's result.
struct Operands<'a, F> {
    plan: &'a Plan,
    count: usize,
    get: F,
    commutes: bool,
}

/// So many operands, each `stride` after the last.
#[derive(Clone, Copy)]
struct Selection {
    first: usize,
    stride: usize,
    count: usize,
}

impl Selection {
    /// The left and the right subtree. Where the operation allows it, the two interleave and change places.
    fn split(self, commutes: bool) -> [Selection; 2] {
        let Selection { first, stride, count } = self;
        let (fewer, more) = (count / 2, count.div_ceil(2));
        if commutes {
            let odd = Selection { first: first + stride, stride: 2 * stride, count: fewer };
            [odd, Selection { first, stride: 2 * stride, count: more }]
        } else {
            [
                Selection { count: more, ..self },
                Selection { first: first + more * stride, stride, count: fewer },
            ]
        }
    }
}

impl<F: Fn(usize) -> Region> Operands<'_, F> {
    fn space(&self) -> Result<Space> {
        Space::new((self.get)(0).len() as u64)
    }

    /// Their reduction, in the order that a variant stands for.
    fn combine(&self, order: Variant) -> Result<Space> {
        let mut total = self.space()?;
        match order {
            Variant::Usual => {
                copy((self.get)(self.count - 1), total.region());
                (0..self.count - 1)
                    .rev()
                    .for_each(|index| self.plan.reduce((self.get)(index), total.region()));
            }
            Variant::First => {
                let levels = (0..self.count.ilog2()).map(|_| self.space()).collect::<Result<Vec<_>>>()?;
                self.combine_tree(
                    Selection { first: 0, stride: 1, count: self.count },
                    total.region(),
                    &levels,
                );
            }
            Variant::Second => {
                let mut next = self.space()?;
                copy((self.get)(0), total.region());
                for index in 1..self.count {
                    copy((self.get)(index), next.region());
                    self.plan.reduce(total.region(), next.region());
                    std::mem::swap(&mut total, &mut next);
                }
            }
        }
        Ok(total)
    }

    /// `levels` has room for one left subtree's result at each depth.
    fn combine_tree(&self, selection: Selection, total: Region, levels: &[Space]) {
        if selection.count == 1 {
            return copy((self.get)(selection.first), total);
        }
        let [left, right] = selection.split(self.commutes);
        self.combine_tree(right, total, levels);
        if left.count == 1 {
            return self.plan.reduce((self.get)(left.first), total);
        }
        self.combine_tree(left, levels[0].region(), &levels[1..]);
        self.plan.reduce(levels[0].region(), total);
    }
}

/// Puts the reduction of `count` operands, or the member's share of it, in the plan's output. There is at least one,
/// and each is aligned for any C type.
pub(crate) fn reduce(plan: &Plan, count: usize, operand: impl Fn(usize) -> Region) -> Result<()> {
    let reducer = plan.spec.reducer.as_ref().expect("a reduction has an operation");
    let operands = Operands { plan, count, get: operand, commutes: reducer.op.commutes() };
    let output = plan.output(0);
    let share = |total: &Space| total.region().part(plan.spec.share.unwrap_or(0) as usize, output.len());
    let mut total = None;
    if count > 1 && !reducer.is_exact() && are_explored() {
        if !LIBRARY.has_observed_reduction_order.get() {
            let usual = operands.combine(Variant::Usual)?;
            let differs = |order| -> Result<bool> {
                let other = operands.combine(order)?;
                Ok(share(&usual).with_bytes(|usual| share(&other).with_bytes(|other| usual != other)))
            };
            LIBRARY.has_observed_reduction_order.set(differs(Variant::First)? || differs(Variant::Second)?);
            total = Some(usual);
        }
        if LIBRARY.has_observed_reduction_order.get() {
            total = Some(operands.combine(observe(Freedom::ReductionOrder))?);
        }
    }
    copy(share(&total.map_or_else(|| operands.combine(Variant::Usual), Ok)?), output);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tree in brackets, and how many left subtrees' results are held at once.
    fn tree(selection: Selection, commutes: bool) -> (String, u32) {
        if selection.count == 1 {
            return (selection.first.to_string(), 0);
        }
        let halves = selection.split(commutes);
        let [(left, left_levels), (right, right_levels)] = halves.map(|half| tree(half, commutes));
        (format!("({left} {right})"), right_levels.max(left_levels + u32::from(halves[0].count > 1)))
    }

    #[test]
    fn a_tree_has_each_operand_once_and_keeps_their_order_unless_they_commute() {
        let whole = |count| Selection { first: 0, stride: 1, count };
        assert_eq!(tree(whole(3), true).0, "(1 (2 0))");
        assert_eq!(tree(whole(4), false).0, "((0 1) (2 3))");
        for (count, commutes) in (1..70).flat_map(|count| [(count, false), (count, true)]) {
            let (text, levels) = tree(whole(count), commutes);
            let mut leaves: Vec<usize> =
                text.split(['(', ')', ' ']).filter_map(|it| it.parse().ok()).collect();
            if commutes {
                leaves.sort_unstable();
            }
            assert_eq!(leaves, (0..count).collect::<Vec<_>>());
            assert!(levels <= count.ilog2(), "{count}");
        }
    }
}
