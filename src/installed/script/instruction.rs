//! A script's actions as calls of the functions in `c/operations.h`, for the interpreter or for a C file.

use super::loops::Line;
use super::{Call, Form, Script};

/// What the interpreter can do, in the order of its `enum function`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::installed) enum Function {
    Send,
    Recv,
    Collective,
    Complete,
    Test,
    Pause,
    Attach,
    Detach,
    Select,
    TestUntilNext,
    Time,
    Finalize,
}

#[derive(Clone, Copy, Debug)]
struct Argument {
    value: i64,
    /// The constant that stands for it in C, in lower case.
    name: Option<&'static str>,
}

fn number(value: impl TryInto<i64>) -> Argument {
    Argument { value: value.try_into().unwrap_or(i64::MAX), name: None }
}

fn named(name: &'static str, value: i64) -> Argument {
    Argument { value, name: Some(name) }
}

fn form(form: Form) -> Argument {
    match form {
        Form::Blocking => named("blocking", -1),
        Form::Cancelling => named("cancelling", -2),
        Form::Started(group) => number(group),
    }
}

fn wildcard(value: Option<u32>) -> Argument {
    value.map_or(named("any", -1), number)
}

/// One call of a function.
#[derive(Clone, Debug)]
pub(in crate::installed) struct Instruction {
    function: Function,
    arguments: Vec<Argument>,
}

impl Instruction {
    pub fn new(function: Function, numbers: &[u64]) -> Instruction {
        Instruction { function, arguments: numbers.iter().map(|&it| number(it)).collect() }
    }

    /// `value` is what a send or a collective carries.
    pub fn of(call: Call, value: i64) -> Instruction {
        let (function, arguments) = match call {
            Call::Send(it, how) => {
                let (mode, [to, tag, comm]) =
                    (named(it.mode.name(), it.mode as i64), [it.to, it.tag, it.comm].map(number));
                (Function::Send, vec![mode, form(how), to, tag, number(it.size), number(value), comm])
            }
            Call::Recv(it, how) => {
                let (probe, [from, tag]) =
                    (named(it.probe.name(), it.probe as i64), [it.from, it.tag].map(wildcard));
                (Function::Recv, vec![probe, form(how), from, tag, number(it.room), number(it.comm)])
            }
            Call::Collective(it, how) => {
                let (kind, op) =
                    (named(it.kind.name(), it.kind as i64), named(it.reduction.name(), it.reduction as i64));
                let [root, comm] = [it.root, it.comm].map(number);
                (Function::Collective, vec![kind, form(how), root, op, number(it.size), number(value), comm])
            }
            Call::Complete(group, how) => {
                (Function::Complete, vec![named(how.name(), how as i64), number(group)])
            }
            Call::Test(group) => (Function::Test, vec![number(group)]),
            Call::Pause(microseconds) => (Function::Pause, vec![number(microseconds)]),
        };
        Instruction { function, arguments }
    }

    /// As the interpreter reads it.
    pub fn words(&self) -> [i64; 8] {
        let mut words = [self.function as i64, 0, 0, 0, 0, 0, 0, 0];
        words[1..].iter_mut().zip(&self.arguments).for_each(|(word, argument)| *word = argument.value);
        words
    }

    /// As a statement of C.
    pub(super) fn line(&self) -> Line {
        let texts = self.arguments.iter().map(|it| it.name.map_or(Line::HOLE.into(), str::to_uppercase));
        let name = format!("{:?}", self.function).to_lowercase();
        let numbers = self.arguments.iter().filter(|it| it.name.is_none()).map(|it| it.value).collect();
        Line { template: format!("do_{name}({});", texts.collect::<Vec<_>>().join(", ")), numbers }
    }
}

impl Script {
    /// Each rank's instructions.
    pub fn instructions(&self) -> Vec<Vec<Instruction>> {
        let attached = self.attached_bytes();
        let attach =
            |&bytes: &u64| Vec::from_iter((bytes > 0).then(|| Instruction::new(Function::Attach, &[bytes])));
        let mut ranks: Vec<_> = attached.iter().map(attach).collect();
        for (action, value) in self.actions.iter().zip(self.values()) {
            ranks[action.rank as usize].push(Instruction::of(action.call, value));
        }
        for (instructions, _) in ranks.iter_mut().zip(attached).filter(|&(_, bytes)| bytes > 0) {
            instructions.push(Instruction::new(Function::Detach, &[]));
        }
        ranks
    }
}
