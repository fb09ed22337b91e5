//! Tests of the language through its public interface.

mod collectives;
mod errors;
mod files;
mod random;
mod running;
mod stored;

use super::{Override, Scenario, Vm};
use crate::source::Source;
use crate::*;

fn parse(text: &str, overrides: &[Override]) -> Result<Scenario, InputError> {
    Scenario::parse(&Source::new("s.toml", text)?, overrides)
}

/// A job of four ranks that all run this program, whose first line is the file's sixth.
fn job(program: &str) -> Result<Scenario, InputError> {
    parse(&format!("[params]\nzero = 0\n[[process]]\nranks = '0..4'\nprogram = '''\n{program}\n'''\n"), &[])
}

fn encoded(vm: &Vm) -> Vec<u8> {
    let mut out = Writer::default();
    vm.encode(&mut out);
    out.bytes().to_vec()
}

/// Rank 1 of a [`job`]. It goes through its stored form at every step, as under the checker.
struct Driver {
    scenario: Scenario,
    vm: Vm,
}

impl Driver {
    fn new(program: &str) -> Driver {
        let scenario = job(program).unwrap_or_else(|error| panic!("{error}"));
        Driver { vm: scenario.program(Rank(1)), scenario }
    }

    fn resume(&mut self, reply: Reply<'_>) -> Result<Call<'static>, Stop> {
        let bytes = encoded(&self.vm);
        self.vm = self.scenario.program(Rank(1));
        self.vm.decode(&mut Reader::new(&bytes));
        self.vm.resume(&reply).map(|(call, _)| call.into_owned())
    }

    #[track_caller]
    fn step(&mut self, reply: Reply<'_>) -> Call<'static> {
        self.resume(reply).unwrap()
    }

    /// Takes steps that have no reply, and gives the last call.
    #[track_caller]
    fn skip(&mut self, steps: usize) -> Call<'static> {
        (0..steps).map(|_| self.step(Reply::None)).last().unwrap()
    }
}

fn envelope(source: u32) -> Option<Envelope> {
    Some(Envelope {
        source: Rank(source),
        comm: Comm(0),
        tag: Tag(source + 10),
        size: u64::from(source) + 20,
    })
}

/// Completes each (index, request, source) with a tag, a size and a value of 10, 20 and 30 more than the source.
fn done(entries: &[(u32, u32, u32)]) -> Reply<'static> {
    let done = |&(index, request, source): &(u32, u32, u32)| {
        let status = Status { message: envelope(source), value: i64::from(source) + 30, cancelled: false };
        Done { index, request: Request(request), status }
    };
    Reply::Done(entries.iter().map(done).collect())
}
