//! A script as a scenario, and as a C file that stands alone.
//!
//! The scenario makes the same calls as `c/operations.h`, one for one, which is how the judge reads a rank's results.

use super::loops::{self, Line};
use super::{Call, Collective, CollectiveKind, Completion, Form, Group, Mode, Probe, Recv, Script, Send};
use rendez_model::finding::{CollectiveFlaw, Integrity, Kind, Order};
use rendez_model::source::{InputError, Source};
use rendez_model::{Violation, scenario::Scenario};
use std::collections::BTreeMap;

/// How the scenario of a failure starts.
pub const STRESS_SCENARIO_MARK: &str = "# Written by `rendez stress`";
/// How its C file starts.
pub const REPRODUCER_MARK: &str = "/* Written by `rendez stress`";

/// A call in the scenario language, with its named arguments.
struct Statement {
    name: String,
    arguments: Vec<String>,
    numbers: Vec<i64>,
}

impl Statement {
    fn new(name: &str) -> Statement {
        Statement { name: name.into(), arguments: Vec::new(), numbers: Vec::new() }
    }

    fn word(mut self, argument: &str) -> Statement {
        self.arguments.push(argument.into());
        self
    }

    fn number(mut self, name: &str, value: i64) -> Statement {
        self.numbers.push(value);
        self.word(&format!("{name}={}", Line::HOLE))
    }

    fn wildcard(self, name: &str, value: Option<u32>) -> Statement {
        match value {
            Some(value) => self.number(name, value.into()),
            None => self.word(&format!("{name}=any")),
        }
    }

    fn comm(self, comm: u32) -> Statement {
        if comm == 0 { self } else { self.word(&format!("comm={comm}")) }
    }

    fn text(&self) -> String {
        format!("{}({})", self.name, self.arguments.join(", "))
    }

    /// It in a form. `sizes` has how many requests each group holds so far.
    fn line(self, form: Form, sizes: &mut BTreeMap<Group, i64>) -> Line {
        let (call, numbers) = (self.text(), self.numbers);
        match form {
            Form::Blocking => Line { template: call, numbers },
            Form::Cancelling => Line {
                template: format!("r = i{call}; cancel(r); c = wait(r); if c.cancelled {{ {call} }}"),
                numbers: numbers.repeat(2),
            },
            Form::Started(group) => {
                let size = sizes.entry(group).or_default();
                *size += 1;
                Line {
                    template: format!("g{group}[{}] = i{call}", Line::HOLE),
                    numbers: [vec![*size - 1], numbers].concat(),
                }
            }
        }
    }
}

fn send(send: Send, value: i64) -> Statement {
    let name = match send.mode {
        Mode::Standard => "send",
        Mode::Synchronous => "ssend",
        Mode::Buffered => "bsend",
    };
    let call = Statement::new(name).number("to", send.to.into()).number("tag", send.tag.into());
    call.number("size", send.size as i64).number("value", value).comm(send.comm)
}

/// The probe, if there is one, and the receive.
fn receive(recv: Recv) -> (Option<Line>, Statement) {
    let seeking =
        |name| Statement::new(name).wildcard("from", recv.from).wildcard("tag", recv.tag).comm(recv.comm);
    let probe = seeking(recv.probe.name());
    let template = match recv.probe {
        Probe::None => return (None, seeking("recv").number("size", recv.room as i64)),
        Probe::Blocking | Probe::Matched => format!("m = {}", probe.text()),
        Probe::Polling | Probe::MatchedPolling => until("m.found", &probe.text()),
    };
    let receive = match recv.probe {
        Probe::Matched | Probe::MatchedPolling => Statement::new("mrecv").word("m"),
        _ => Statement::new("recv").word("from=m.source").word("tag=m.tag").comm(recv.comm),
    };
    (Some(Line { template, numbers: probe.numbers }), receive.number("size", recv.room as i64))
}

fn collective(Collective { kind, comm, root, reduction, size }: Collective, value: i64) -> Statement {
    use CollectiveKind::{Allreduce, Barrier, Bcast, Gather, Reduce, ReduceScatter, Scan, Scatter};
    let mut call = Statement::new(kind.name());
    if matches!(kind, Bcast | Reduce | Gather | Scatter) {
        call = call.number("root", root.into());
    }
    if matches!(kind, Reduce | Allreduce | Scan | ReduceScatter) {
        call = call.word(&format!("op={}", reduction.name()));
    }
    if kind != Barrier {
        call = call.number("value", value).number("size", size as i64);
    }
    call.comm(comm)
}

fn until(condition: &str, call: &str) -> String {
    format!("loop {{ m = {call}; if {condition} {{ break }} }}")
}

fn completion(group: Group, how: Completion, size: i64) -> String {
    let call = format!("{}(g{group})", how.name());
    match how {
        Completion::Waitall => call,
        Completion::Waitany => format!("repeat {size} {{ {call} }}"),
        Completion::Testall => until("m.found", &call),
        Completion::Testany => format!("repeat {size} {{ {} }}", until("m.found", &call)),
        Completion::Waitsome | Completion::Testsome => until("m.count < 0", &call),
        Completion::Cancel => format!("for j in 0..{size} {{ cancel(g{group}[j]) }}; waitall(g{group})"),
    }
}

fn fixed(template: String) -> Line {
    Line { template, numbers: Vec::new() }
}

impl Script {
    /// The text of its scenario.
    pub fn scenario(&self) -> String {
        let (values, attached) = (self.values(), self.attached_bytes());
        let mut text = format!("{STRESS_SCENARIO_MARK}.\n");
        for (rank, &attached) in (0..).zip(&attached) {
            let mut lines = Vec::from_iter((attached > 0).then(|| fixed(format!("attach({attached})"))));
            let mut sizes = BTreeMap::new();
            for (action, &value) in self.actions.iter().zip(&values).filter(|(action, _)| action.rank == rank)
            {
                let line = match action.call {
                    Call::Send(it, form) => send(it, value).line(form, &mut sizes),
                    Call::Recv(it, form) => {
                        let (probe, receive) = receive(it);
                        lines.extend(probe);
                        receive.line(form, &mut sizes)
                    }
                    Call::Collective(it, form) => collective(it, value).line(form, &mut sizes),
                    Call::Complete(group, how) => fixed(completion(group, how, sizes[&group])),
                    Call::Test(group) => fixed(format!("testall(g{group})")),
                    Call::Pause(microseconds) => fixed(format!("compute({microseconds}us)")),
                };
                lines.push(line);
            }
            lines.extend((attached > 0).then(|| fixed("detach()".into())));
            let program = loops::write(&lines, "", |turns| format!("for i in 0..{turns}"));
            text += &format!("\n[[process]]\nranks = {rank}\nprogram = \"\"\"\n{program}\"\"\"\n");
        }
        text
    }

    /// Its scenario, compiled.
    pub fn job(&self) -> Result<Scenario, InputError> {
        Scenario::parse(&Source::new("stress.toml", self.scenario())?, &[])
    }

    /// A C program that makes the script's calls, and exits with 1 if it meets a violation like this one.
    pub fn reproducer(&self, violation: &Violation) -> String {
        let ranks = self.ranks;
        let mut text = format!(
            "{REPRODUCER_MARK}. The calls are in `program`, at the end. They are correct under every MPI.\n \
             * Start it on {ranks} ranks. Its one argument is how many times to repeat them, by default 100.\n \
             * What Rendez saw: {}. */\n\n#define RANKS {ranks}\n\n{}\n{}\n\
             /* do_send(mode, group, to, tag, size, value, comm)\n \
             * do_recv(probe, group, from, tag, room, comm)\n \
             * do_collective(kind, group, root, reduction, size, value, comm)\n \
             * expect(first receive, last receive, comm, source, tag, size, value) */\n\
             static void program(void) {{\n",
            violation.summary().replace("*/", "* /").replace("/*", "/ *"),
            include_str!("../c/operations.h"),
            include_str!("../c/reproducer.h"),
        );
        let write = |lines: &[Line]| {
            loops::write(lines, "    ", |turns| format!("for (num i = 0; i < {turns}; i++)"))
        };
        for (rank, instructions) in (0..).zip(self.instructions()) {
            let calls: Vec<Line> = instructions.iter().map(|instruction| instruction.line()).collect();
            let expectations = self.expectations(rank, violation);
            text += &format!("  if (rank == {rank}) {{\n{}{}  }}\n", write(&calls), write(&expectations));
        }
        text + "}\n"
    }

    /// What a rank checks at its end: the message of each receive, and whatever else the violation is about.
    fn expectations(&self, rank: u32, violation: &Violation) -> Vec<Line> {
        let own = || self.actions.iter().enumerate().filter(|(_, action)| action.rank == rank);
        let receives: Vec<usize> =
            own().filter(|(_, it)| matches!(it.call, Call::Recv(..))).map(|it| it.0).collect();
        let (mut lines, values) = (Vec::new(), self.values());
        for found in self.matches().into_iter().flatten() {
            let ends = [0, found.receives.len() - 1].map(|end| receives.binary_search(&found.receives[end]));
            let [Ok(first), Ok(last)] = ends else { continue };
            for position in found.sends {
                let (from, Call::Send(send, _)) = (self.actions[position].rank, self.actions[position].call)
                else {
                    continue;
                };
                let numbers =
                    [first as u64, last as u64, send.comm.into(), from.into(), send.tag.into(), send.size];
                let numbers = numbers.into_iter().map(|it| it as i64).chain([values[position]]).collect();
                lines.push(Line { template: format!("expect({});", [Line::HOLE; 7].join(", ")), numbers });
            }
        }
        let has_one_test = own().filter(|(_, action)| matches!(action.call, Call::Test(_))).count() == 1;
        match &*violation.kind {
            _ if violation.kind.rank().is_none_or(|at| at.0 != rank) => {}
            Kind::Integrity(
                _,
                Integrity::WrongResult { flaw: CollectiveFlaw::Value { expected, .. }, .. },
            ) => {
                lines.push(fixed(format!("expect_collective_result({expected}LL);")));
            }
            Kind::Ordering(_, Order::SynchronousSendEarly { .. } | Order::LeftCollectiveEarly(_))
                if has_one_test =>
            {
                lines.push(fixed("expect_test_to_fail();".into()));
            }
            _ => {}
        }
        lines
    }
}
