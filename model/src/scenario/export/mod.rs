//! A scenario as a C program for any MPI. Each operation of its code becomes a statement, over `runtime.h`.

mod statement;
mod values;

use super::builtins::Verb;
use super::code::{CallOp, Code, Op, Operand};
use super::{Group, Scenario};
use crate::source::InputError;
use crate::{Location, Mode, Properties, RecvCall, Site, Workload};
use indexmap::IndexSet;
use std::collections::BTreeSet;

/// A receive with no size has this much room if some send's size is worked out as the program runs.
const ROOM_BYTES: i64 = 16 << 20;
/// The space for buffered sends.
const ATTACHED_BYTES: i64 = 256 << 20;
/// The communicators of plain numbers are made at the start, so a `comm` that is worked out must be below this.
const CONTEXTS: i64 = 16;

impl Scenario {
    /// The text of a C program that makes the scenario's calls. It refuses `signal` and `await`.
    pub fn to_c(&self) -> Result<String, InputError> {
        let calls = || self.codes.iter().flat_map(|code| calls(code));
        if let Some((_, site)) =
            calls().find(|(call, _)| matches!(call.kind.verb, Verb::Signal | Verb::Await))
        {
            return Err(self.error(site, "this cannot be exported: MPI has no way to meet outside MPI"));
        }
        let arguments = |name: &'static str, wanted: fn(&CallOp) -> bool| {
            calls().filter(move |(call, _)| wanted(call)).filter_map(move |(call, _)| call.argument(name))
        };
        let sizes = arguments("size", |call| matches!(call.kind.verb, Verb::Send(_) | Verb::SendRecv));
        let room = sizes.map(|size| if let Operand::Constant(size) = size { size } else { ROOM_BYTES }).max();
        let contexts = arguments("comm", |call| !call.takes_communicator).flat_map(|comm| match comm {
            Operand::Constant(comm) => comm..=comm,
            Operand::Register(_) => 0..=CONTEXTS - 1,
        });
        let contexts: BTreeSet<i64> = contexts.filter(|&comm| comm > 0).chain([0]).collect();
        let contexts: Vec<String> = contexts.iter().map(i64::to_string).collect();
        let buffers = calls().any(|(call, _)| call.kind.verb == Verb::Send(Mode::Buffered));
        let ranks = self.ranks();
        let statements: IndexSet<Site> =
            self.codes.iter().flat_map(|code| code.sites.iter().copied()).collect();

        let mut text = format!(
            "/* Written by `rendez export`. Run it on {ranks} ranks; its one argument seeds `choose`. */\n\
             static const char scenario[] = {};\n\
             static const long long contexts[] = {{{}}};\n\
             {}\
             #define RANKS {ranks}\n\
             #define STATEMENTS {}\n\
             #define ATTACHED {} /* The space for buffered sends. */\n\
             #define ENOUGH {}\n\
             #ifndef ROOM /* The room of a receive that gives no size. */\n#define ROOM {}\n#endif\n\n{}",
            literal(self.title().unwrap_or(self.source.name())),
            contexts.join(", "),
            values::declarations(&self.codes),
            statements.len(),
            if buffers { ATTACHED_BYTES } else { 0 },
            RecvCall::ENOUGH,
            room.unwrap_or(0).max(0),
            include_str!("runtime.h"),
        );
        text += &self.description();
        for (number, code) in self.codes.iter().enumerate() {
            text += &self.function(number, code, &statements);
        }
        text += "\nint main(int count, char **arguments) {\n  start(&count, &arguments);\n";
        for (number, Group { ranks, .. }) in self.groups.iter().enumerate() {
            text += &format!("  if (rank >= {} && rank < {}) process_{number}();\n", ranks.start, ranks.end);
        }
        text += "  at(0, 0, 0, scenario);\n";
        Ok(text + "  stop();\n  return 0;\n}\n")
    }

    /// The function that gives a recording the scenario's file, title, properties and roles.
    fn description(&self) -> String {
        let Properties { max_bypass, starvation_free, deterministic } = self.properties;
        let note = |kind: &str, [first, second, third]: [i64; 3], text: &str| {
            format!("  note(NOTE_{kind}, {first}, {second}, {third}, {});\n", literal(text))
        };
        let mut notes = note("FILE", [0; 3], self.source.name());
        notes.extend(self.title().map(|title| note("TITLE", [0; 3], title)));
        notes += &note(
            "PROPERTIES",
            [max_bypass.map_or(-1, i64::from), starvation_free.into(), deterministic.into()],
            "",
        );
        notes.extend(self.groups.iter().filter_map(|Group { ranks, name }| {
            Some(note("ROLE", [ranks.start.into(), ranks.end.into(), 0], name.as_ref()?))
        }));
        format!("\nstatic void describe(void) {{\n{notes}}}\n")
    }

    fn function(&self, number: usize, code: &Code, statements: &IndexSet<Site>) -> String {
        let registers = code.registers.iter().skip(1).map(|&value| format!(", {}", statement::number(value)));
        let arrays =
            code.arrays.iter().map(|&blank| format!("{{{}, 0, 0, NULL}}, ", statement::number(blank)));
        let mut text = format!(
            "\nstatic void process_{number}(void) {{\n  num r[] = {{rank{}}};\n  \
             struct array a[] = {{{}{{0, 0, 0, NULL}}}};\n  (void)r, (void)a;\n",
            registers.collect::<String>(),
            arrays.collect::<String>(),
        );
        let targets = code.ops.iter().filter_map(|op| match *op {
            Op::Jump(label) | Op::JumpUnless(label, ..) => Some(label as usize),
            _ => None,
        });
        let targets: BTreeSet<usize> = targets.collect();
        for (at, (op, &site)) in code.ops.iter().zip(&code.sites).enumerate() {
            if targets.contains(&at) {
                text += &format!("at_{at}:\n");
            }
            if targets.contains(&at) || at == 0 || code.sites[at - 1] != site {
                let Location { line, column, text: source, .. } = self.locate(site);
                let statement = statements.get_index_of(&site).expect("every site is listed") + 1;
                text += &format!("  at({statement}, {line}, {column}, {});\n", literal(&source));
            }
            text.extend(statement::of(code, op).iter().map(|line| format!("  {line}\n")));
        }
        text + "}\n"
    }
}

fn calls(code: &Code) -> impl Iterator<Item = (&CallOp, Site)> {
    code.ops.iter().zip(&code.sites).filter_map(|(op, &site)| match op {
        Op::Call(call) => Some((&**call, site)),
        _ => None,
    })
}

/// A string literal in which nothing of a user's text can act: no quote, escape, trigraph or line end.
fn literal(text: &str) -> String {
    let shown = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(shown).collect::<String>())
}
