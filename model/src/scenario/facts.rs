//! What can be said of a program without running it, for the checker's reductions.

use super::builtins::{self, CallKind, Field, Verb};
use super::code::{CallOp, Cell, Code, Op, Operand, RANK};
use super::{liveness, value::ANY};
use crate::Rank;
use fixedbitset::FixedBitSet;
use std::collections::BTreeSet;

/// What a process's code may do. Each fact errs only towards "may": what is not listed cannot happen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The calls that it may make, each once.
    pub calls: Vec<CallKind>,
    /// Whether it reads `rank`.
    pub reads_rank: bool,
    /// Whether it reads the `source` of a status.
    pub reads_source: bool,
    /// The ranks that it gives as constants for `to`, `from` or `root`.
    pub named_ranks: BTreeSet<Rank>,
    /// Whether some `to`, `from` or `root` is not a constant, and so may be any rank.
    pub computes_ranks: bool,
    /// Whether a receive or a probe may have `from=any`.
    pub any_source: bool,
    /// Whether a receive or a probe may have `tag=any`.
    pub any_tag: bool,
}

impl Facts {
    /// Whether it may make a call with this verb, blocking or not.
    pub fn may(&self, verb: Verb) -> bool {
        self.calls.iter().any(|call| call.verb == verb)
    }

    pub(super) fn of(code: &Code) -> Facts {
        let parts = || code.statuses.iter().flatten();
        let mut facts =
            Facts { reads_source: parts().any(|part| part.field == Field::Source), ..Facts::default() };
        let wild = Wildcards::of(code);
        for op in reachable(code).ones().map(|at| &code.ops[at]) {
            liveness::read(op, |cell| facts.reads_rank |= cell == Cell::Register(RANK));
            if let Op::Call(call) = op {
                facts.note(call, code.ranks, &wild);
            }
        }
        facts
    }

    fn note(&mut self, call: &CallOp, ranks: u32, wild: &Wildcards) {
        if !self.calls.contains(&call.kind) {
            self.calls.push(call.kind);
        }
        let sends = matches!(call.kind.verb, Verb::Send(_) | Verb::SendRecv);
        for (&(name, _), &argument) in builtins::parameters(call.kind.verb).iter().zip(&call.arguments) {
            self.any_source |= name == "from" && wild.may_be(argument);
            self.any_tag |= name == if sends { "recv_tag" } else { "tag" } && wild.may_be(argument);
            match argument {
                _ if !matches!(name, "to" | "from" | "root") => {}
                Operand::Register(_) => self.computes_ranks = true,
                Operand::Constant(rank) => {
                    self.named_ranks.extend(u32::try_from(rank).ok().filter(|&rank| rank < ranks).map(Rank));
                }
            }
        }
    }
}

fn reachable(code: &Code) -> FixedBitSet {
    let mut seen = FixedBitSet::with_capacity(code.ops.len());
    let mut pending = vec![0];
    while let Some(at) = pending.pop() {
        if !seen.put(at) {
            pending.extend(code.successors(at));
        }
    }
    seen
}

/// The cells that may ever hold `any`. Arithmetic never yields it, so it spreads only by copying.
struct Wildcards(FixedBitSet);

impl Wildcards {
    fn of(code: &Code) -> Wildcards {
        let mut wild = Wildcards(FixedBitSet::with_capacity(code.cells()));
        let blanks = code.registers.iter().chain(&code.arrays);
        wild.0.extend(blanks.enumerate().filter(|&(_, &blank)| blank == ANY).map(|(bit, _)| bit));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for op in &code.ops {
                let cell = match *op {
                    Op::Move(to, value) if wild.may_be(value) => Cell::Register(to),
                    Op::Store(array, _, value) if wild.may_be(value) => Cell::Array(array),
                    Op::Load(to, array, _) if wild.0[code.bit(Cell::Array(array))] => Cell::Register(to),
                    _ => continue,
                };
                changed |= !wild.0.put(code.bit(cell));
            }
        }
        wild
    }

    fn may_be(&self, operand: Operand) -> bool {
        match operand {
            Operand::Register(register) => self.0[register.into()],
            Operand::Constant(value) => value == ANY,
        }
    }
}
