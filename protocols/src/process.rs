//! A program joined to its engine.

use crate::{Engine, Fault, Sink};
use rendez_model::{Program, Stop};

/// One rank: its program, and the engine that answers the program's calls.
pub struct Process<P, H> {
    /// The program.
    pub program: P,
    /// The engine.
    pub engine: Engine<H>,
}

/// Why a rank cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The program stopped itself.
    Stop(Stop),
    /// The engine refused its call.
    Fault(Fault),
}

impl<P: Program, H> Process<P, H> {
    /// Returns from the current call, which must be [ready](Engine::ready), and makes the next one.
    #[inline]
    pub fn advance(&mut self, sink: &mut impl Sink<Held = H>) -> Result<(), Halt> {
        // The call is read where the program left it: copying what has just been written stalls the processor.
        let next = if self.engine.has_results() {
            let reply = self.engine.reply_with_results(&mut self.program, sink);
            self.program.resume(&reply)
        } else {
            self.program.resume(&self.engine.reply(sink))
        };
        match next {
            Ok((ref call, site)) => self.engine.call(call, site, sink).map_err(Halt::Fault),
            Err(stop) => Err(Halt::Stop(stop)),
        }
    }
}
