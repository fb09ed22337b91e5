//! The machine that runs one rank's code.

mod call;
mod collective;
mod communicator;
mod memory;
mod reply;

use super::code::{Code, Failure, Label, Op, Operand};
use super::{STEPS_MAX, Verb, value};
use crate::{
    Call, Chosen, Program, Rank, Reader, Reply, Request, Site, State, Stop, StopKind, Variable, Writer, units,
};
use memory::Memory;
use std::sync::Arc;

/// One rank's program, running. Its stored form holds only what the program can still read.
#[derive(Clone, Debug)]
pub struct Vm {
    code: Arc<Code>,
    /// The next operation.
    at: Label,
    /// Operations since the last call other than `compute` or `choose`. It only guards a run against
    /// hanging and is not stored: a search sees such a loop as a cycle.
    steps: u32,
    memory: Memory,
}

/// A [`Stop`] without its site. It is boxed to keep the results of the fast path small.
struct Trap(Box<(StopKind, String)>);

type Ran<T> = Result<T, Trap>;

impl Trap {
    #[cold]
    fn new(kind: StopKind, message: impl Into<String>) -> Trap {
        Trap(Box::new((kind, message.into())))
    }

    #[cold]
    fn error(message: impl Into<String>) -> Trap {
        Trap::new(StopKind::Error, message)
    }

    #[cold]
    fn at(self, site: Site) -> Stop {
        let (kind, message) = *self.0;
        Stop { kind, site, reason: message.into() }
    }
}

impl Vm {
    pub(super) fn new(code: Arc<Code>, rank: Rank) -> Vm {
        Vm { memory: Memory::new(&code, rank), code, at: 0, steps: 0 }
    }

    /// Runs code that makes no call, and reads its result.
    pub(super) fn evaluate(code: Code, result: Operand) -> Result<i64, Stop> {
        let mut vm = Vm::new(Arc::new(code), Rank(0));
        vm.resume(&Reply::None)?;
        Ok(vm.memory.get(result))
    }
}

impl Vm {
    /// Runs to the next call or to the end.
    #[inline(never)]
    fn reach_call(&mut self, reply: &Reply<'_>) -> Ran<()> {
        // As locals they stay in registers.
        let mut place = (self.at, self.steps);
        let ran = run(&self.code, &mut place.0, &mut place.1, &mut self.memory, reply);
        (self.at, self.steps) = place;
        if let Some(state) = &mut self.memory.collectives
            && !state.results.is_empty()
        {
            state.results.clear();
        }
        ran
    }
}

impl Program for Vm {
    // The caller then has the call's fields in registers.
    #[inline(always)]
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        let ran = self.reach_call(reply);
        let Vm { code, at, steps, memory } = self;
        let site = code.sites[*at as usize];
        ran.map_err(|trap| trap.at(site))?;
        let Op::Call(op) = &code.ops[*at as usize] else { return Ok((Call::Finish, site)) };
        *at += 1;
        if !matches!(op.kind.verb, Verb::Compute | Verb::Choose) {
            *steps = 0;
        }
        match memory.call(code, op) {
            Ok(call) => Ok((call, site)),
            Err(trap) => Err(trap.at(site)),
        }
    }

    fn set_results(&mut self, request: Request, values: &[i64]) {
        self.memory.collectives.get_or_insert_default().results.insert(request, values.into());
    }

    fn variables(&self) -> Vec<Variable> {
        self.memory.variables(&self.code)
    }

    fn describe_choice(&self, index: u32, count: u32) -> Chosen {
        let first = if let Op::Chosen(_, start) = self.code.ops[self.at as usize] {
            self.memory.get(start)
        } else {
            0
        };
        let variable = self.code.chosen.iter().find(|(at, _)| *at == self.at).map(|(_, name)| name.clone());
        let [value, last] = [index, count - 1].map(|offset| first.saturating_add(offset.into()));
        Chosen::Number { variable, value, first, last }
    }

    fn prefetch(&self, depth: u32) {
        self.memory.prefetch(depth);
    }
}

/// Moves `at` on to the next call, the end, or the operation that fails.
#[inline(always)]
fn run(code: &Code, at: &mut Label, steps: &mut u32, memory: &mut Memory, reply: &Reply<'_>) -> Ran<()> {
    loop {
        // It cannot wrap: it is checked at each jump back.
        *steps += 1;
        let mut next = *at + 1;
        match code.ops[*at as usize] {
            Op::Call(_) | Op::Finish => return Ok(()),
            Op::Move(to, from) => memory.set(to, memory.get(from)),
            Op::Binary(to, operator, a, b) => {
                let (a, b) = (memory.get(a), memory.get(b));
                memory.set(to, operator.apply(a, b).ok_or_else(move || Trap::error(operator.failure(a, b)))?);
            }
            Op::Load(to, array, index) => memory.set(to, memory.load(code, array, memory.get(index))?),
            Op::Store(array, index, value) => {
                memory.store(code, array, memory.get(index), memory.get(value))?
            }
            // Only a loop jumps back, so the error points at one.
            Op::Jump(label) if label <= *at && *steps > STEPS_MAX => return Err(endless()),
            Op::Jump(label) => next = label,
            Op::JumpUnless(label, operator, a, b) => {
                if operator.apply(memory.get(a), memory.get(b)) == Some(0) {
                    next = label;
                }
            }
            Op::Retire(ref places) => memory.retire(code, places, reply)?,
            Op::Unclaim(register) => memory.unclaim(register, reply),
            Op::Chosen(to, start) => {
                let offset = if let Reply::Chosen(offset) = *reply { offset } else { 0 };
                memory.set(to, memory.get(start).saturating_add(offset.into()));
            }
            Op::Take(ref take) => memory.take(code, take, reply)?,
            Op::EndSplit(to, ref split) => {
                let communicator = memory.end_split(code, split, reply)?;
                memory.set(to, communicator);
            }
            Op::Query(to, query, communicator) => {
                memory.set(to, memory.query(query, memory.get(communicator))?)
            }
            Op::Fail(ref failure) => return Err(explain(failure, memory)),
        }
        *at = next;
    }
}

#[cold]
fn endless() -> Trap {
    let limit = units::format_count(STEPS_MAX.into());
    Trap::error(format!("this loop never communicates: it ran past the limit of {limit} steps"))
}

#[cold]
fn explain(Failure { kind, message, values }: &Failure, memory: &Memory) -> Trap {
    let shown = values.iter().map(|(name, operand)| (name, value::show(memory.get(*operand))));
    let shown: Vec<_> = shown
        .filter(|(name, value)| *name != value)
        .map(|(name, value)| format!("{name} is {value}"))
        .collect();
    Trap::new(
        *kind,
        if shown.is_empty() { message.clone() } else { format!("{message}: {}", shown.join(", ")) },
    )
}

impl State for Vm {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.at);
        self.memory.encode(&self.code, self.at as usize, out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        (self.at, self.steps) = (from.get(), 0);
        self.memory.decode(&self.code, self.at as usize, from);
    }
}
