//! The steps that a profile leaves to the driver: matching late, completing early, and timeouts.

use super::requests::Phase;
use super::{Engine, Fault, Timer};
use crate::Sink;
use crate::profile::{Buffering, Collectives};
use rendez_model::{Rank, Request, Source};
use serde::{Deserialize, Serialize};

/// A step that is legal now, and that the engine takes only when told to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Input {
    /// A posted receive takes a waiting message. This is progress, as handling a packet is.
    Match {
        /// The receive.
        request: Request,
        /// The sender.
        source: Rank,
        /// Which of its messages that fit; 0 except under the overtaking hint.
        nth: u32,
    },
    /// A send or a detach completes by being buffered, or a collective without synchronising. Nothing can rely on this.
    Release(Request),
    /// A timer that is running runs out.
    Timeout(Timer),
}

impl Input {
    /// Whether it is progress, which happens only while the rank polls.
    #[inline]
    pub fn is_progress(self) -> bool {
        !matches!(self, Input::Release(_))
    }
}

impl<H> Engine<H> {
    /// Appends up to `limit` legal inputs, matches first; senders are tried from rank `from` up, wrapping.
    ///
    /// A request can be released only while the program waits for it or tests it, because until then the
    /// program cannot tell.
    pub fn inputs(&mut self, inputs: &mut Vec<Input>, limit: usize, from: Rank) {
        let end = inputs.len().saturating_add(limit);
        self.matches(inputs, limit, from);
        self.releases(inputs, end - inputs.len());
        if self.has_plug_ins {
            inputs.extend(self.timers().map(|(timer, _)| Input::Timeout(timer)).take(end - inputs.len()));
        }
    }

    /// Whether [`matches`](Engine::matches) may find any.
    #[inline]
    pub fn may_match(&self) -> bool {
        self.matcher.posted.len() > 0 && self.matcher.unexpected.len() > 0
    }

    /// The first part of [`inputs`](Engine::inputs).
    pub fn matches(&mut self, inputs: &mut Vec<Input>, limit: usize, from: Rank) {
        let end = inputs.len().saturating_add(limit);
        self.matcher.legal_matches(from, |request, source, nth| {
            inputs.push(Input::Match { request, source, nth });
            inputs.len() < end
        });
        inputs.truncate(end);
    }

    /// The second part. It visits every request that the current call lists.
    pub fn releases(&mut self, inputs: &mut Vec<Input>, limit: usize) {
        let (end, profile) = (inputs.len().saturating_add(limit), self.setup.profile());
        if profile.buffering == Buffering::Any || profile.collectives == Collectives::Any {
            for position in 0..self.requests.watched().len() {
                let request = self.requests.watched()[position];
                if inputs.len() == end {
                    return;
                } else if self.releasable(request) {
                    inputs.push(Input::Release(request));
                }
            }
        }
    }

    /// Whether a legal input is a match that has no rival, because its receive names the sender.
    pub fn is_forced(&self, input: Input) -> bool {
        matches!(input, Input::Match { request, .. } if matches!(self.requests.phase(request),
            Phase::Posted(posted) if self.matcher.posted.get(posted).pattern.from != Source::Any))
    }

    fn releasable(&mut self, request: Request) -> bool {
        match self.requests.phase(request) {
            Phase::Sending(to, id) => {
                let peer = self.peer(to);
                self.peers[peer].transfer.may_release(id)
            }
            Phase::Detaching => self.setup.profile().buffering == Buffering::Any,
            phase => phase == Phase::Collective { needs_result: false, needs_barrier: true },
        }
    }

    /// Takes a step that [`inputs`](Engine::inputs) lists. Panics on any other.
    pub fn apply(&mut self, input: Input, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        const LEGAL: &str = "a driver applies only legal inputs";
        match input {
            Input::Timeout(timer) => self.on_timer(timer, sink),
            Input::Match { request, source, nth } => {
                let Phase::Posted(posted) = self.requests.phase(request) else { panic!("{LEGAL}") };
                self.matcher.settle();
                let takeable = self.matcher.takeable(&self.matcher.seeker(posted), source);
                let &(_, message) = takeable.iter().find(|(position, _)| *position == nth).expect(LEGAL);
                let (receive, message) = (self.matcher.posted.remove(posted), self.matcher.take(message));
                self.matched(&receive, message, sink);
            }
            Input::Release(request) => {
                assert!(self.releasable(request), "{LEGAL}");
                match self.requests.phase(request) {
                    Phase::Sending(to, id) => {
                        let peer = self.peer(to);
                        self.with_peer(peer, sink, |transfer, cx| transfer.release(id, cx));
                    }
                    Phase::Detaching => self.end_detach(sink),
                    _ => self.release_collective(request, None, sink),
                }
            }
        }
        self.after_step(sink)
    }
}
