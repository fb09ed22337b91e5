//! What a real run has going on besides the call that the program is in: collectives, buffered sends, and
//! requests that the program has freed.

use super::Data;
use super::live::{Live, waits};
use crate::buffer::Payload;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::plan::{Plan, Transfer};
use crate::request::{BLOCKING, Role, State};
use rendez_model::finding::{Need, Wait};
use rendez_model::{FastMap, Mode, Pattern, Quorum, RecvCall, Request, SendCall, Source, Status};
use rendez_transports::Region;
use smallvec::SmallVec;

/// The unfinished sends and receives of a round, each with its place in the round.
type Parts = SmallVec<[(Request, usize); 4]>;

struct Running {
    request: Request,
    plan: Plan,
    parts: Parts,
}

#[derive(Default)]
pub(super) struct Background {
    /// The collectives that do not block.
    running: Vec<Running>,
    /// Freed receives whose data must be unpacked before the program can learn that it has come.
    watched: Vec<Request>,
    /// The other freed requests, which are looked at only when there are `sweep_at` of them.
    released: Vec<Request>,
    sweep_at: usize,
    /// The copy of each buffered send, the space that they take, and how much there is.
    buffered: FastMap<Request, Payload>,
    used: u64,
    pub attached: u64,
}

impl Background {
    /// Whether a call may wait for its own requests alone.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.running.is_empty() & self.watched.is_empty()
    }
}

/// Hears that a request is over.
type Listener<'a> = &'a mut dyn FnMut(Request, &Status);

fn part_ended(plan: &mut Plan, (request, place): (Request, usize), ended: &Status) {
    if let Some(message) = ended.message {
        plan.received(Some(message.source), message.size, plan.transfers()[place].bytes.len() as u64);
    }
    LIBRARY.requests.close(request);
}

/// The attached space that a message takes, by MPI's own reckoning.
fn charge(size: u64) -> u64 {
    size + u64::from(LIBRARY.bsend_overhead.get())
}

impl Live {
    /// Starts a collective's rounds until one has to be waited for. False if it has ended instead. If it `blocks`,
    /// it waits here for a round's last receive when that is all that is left of the round.
    #[inline]
    fn start_round(&mut self, plan: &mut Plan, parts: &mut Parts, blocks: bool) -> bool {
        let (comm, tag) = (plan.spec.context, plan.spec.tag);
        while parts.is_empty() {
            let Some(len) = plan.round().map(<[_]>::len) else { return false };
            for place in 0..len {
                let Transfer { sends, peer, bytes, .. } = plan.transfers()[place];
                let (request, size) = (BLOCKING[0], bytes.len() as u64);
                let send = SendCall { request, to: Some(peer), comm, tag, size, ..SendCall::default() };
                let pattern = Pattern { from: Source::Rank(peer), comm, tag: Some(tag) };
                let receive = RecvCall { request, pattern, room: size, area: None };
                if sends && self.send_part(peer, comm, tag, bytes) {
                    continue;
                }
                if !sends && blocks && place + 1 == len && parts.is_empty() {
                    plan.received(Some(peer), self.receive_part(peer, comm, tag, bytes), size);
                    break;
                }
                // A round that fails halfway cannot be taken back.
                let request =
                    LIBRARY.requests.reserve().unwrap_or_else(|error| super::abort(1, &error.message));
                if sends {
                    self.start_send(&SendCall { request, ..send }, bytes);
                } else {
                    self.start_receive(&RecvCall { request, ..receive }, bytes);
                }
                parts.push((request, place));
            }
        }
        true
    }

    pub fn run_collective(&mut self, plan: &mut Plan) {
        let mut parts = Parts::new();
        while self.start_round(plan, &mut parts, self.background.is_idle()) {
            let list: SmallVec<[Request; 4]> = parts.iter().map(|part| part.0).collect();
            if self.background.is_idle() {
                let ended = |at: usize, _, status: &Status| part_ended(plan, parts[at], status);
                self.collect((&list, Quorum::All, true), || waits(None), ended);
            } else {
                self.wait_among(&list, &|| waits(None), &mut |request, status| {
                    let part =
                        parts.iter().find(|part| part.0 == request).expect("it waits only for its parts");
                    part_ended(plan, *part, status);
                });
            }
            parts.clear();
        }
    }

    pub(super) fn start_collective(&mut self, request: Request, plan: Plan) {
        self.background.running.push(Running { request, plan, parts: Parts::new() });
        self.continue_collectives();
    }

    fn continue_collectives(&mut self) {
        let mut running = std::mem::take(&mut self.background.running);
        let over = |job: &mut Running| {
            job.parts.is_empty() && !self.start_round(&mut job.plan, &mut job.parts, false)
        };
        for job in running.extract_if(.., over) {
            LIBRARY.requests.finish_collective(job.request, job.plan.outcome());
        }
        self.background.running = running;
    }

    #[inline(never)]
    fn collect_some(
        &mut self,
        list: &[Request],
        blocking: bool,
        waiting: &dyn Fn() -> Wait,
    ) -> FastMap<Request, Status> {
        let mut ended = FastMap::default();
        if !list.is_empty() {
            self.collect((list, Quorum::Some, blocking), waiting, |_, request, status| {
                ended.insert(request, *status);
            });
        }
        ended
    }

    /// Waits for or tests the caller's requests together with the background's, and moves that on.
    pub(super) fn advance(
        &mut self,
        own: &[Request],
        blocking: bool,
        waiting: &dyn Fn() -> Wait,
        hear: Listener<'_>,
    ) {
        let parts = self.background.running.iter().flat_map(|job| job.parts.iter().map(|part| part.0));
        let list: Vec<_> = own.iter().chain(&self.background.watched).copied().chain(parts).collect();
        let ended = self.collect_some(&list, blocking, waiting);
        if ended.is_empty() {
            return;
        }
        own.iter()
            .filter_map(|request| ended.get_key_value(request))
            .for_each(|(&request, status)| hear(request, status));
        finish_among(&mut self.background.watched, &ended);
        for Running { plan, parts, .. } in &mut self.background.running {
            parts.retain(|part| {
                ended.get(&part.0).inspect(|status| part_ended(plan, *part, status)).is_none()
            });
        }
        self.continue_collectives();
    }

    /// Waits for all of these requests of the engine's, whatever else is going on.
    pub(super) fn wait_among(
        &mut self,
        requests: &[Request],
        waiting: &dyn Fn() -> Wait,
        hear: Listener<'_>,
    ) {
        let mut left = SmallVec::<[Request; 4]>::from_slice(requests);
        while !left.is_empty() && !self.background.is_idle() {
            self.advance(&left.clone(), true, waiting, &mut |request, status| {
                left.retain(|other| *other != request);
                hear(request, status);
            });
        }
        if !left.is_empty() {
            self.collect((&left, Quorum::All, true), waiting, |_, request, status| hear(request, status));
        }
    }

    /// A wait or a test of the program's, whose requests may be collectives.
    pub(super) fn wait_busily(
        &mut self,
        requests: &[Request],
        quorum: Quorum,
        blocking: bool,
        waiting: &dyn Fn() -> Wait,
    ) {
        let table = &LIBRARY.requests;
        let active = |request: &Request| table.slot(*request).state == State::Active;
        loop {
            let messages =
                requests.iter().copied().filter(|&request| table.slot(request).role != Role::Collective);
            let own: Vec<_> = messages.filter(active).collect();
            self.advance(&own, blocking, waiting, &mut |request, status| table.finish(request, status));
            let lacking =
                if quorum == Quorum::All { requests.iter().any(active) } else { requests.iter().all(active) };
            if !(blocking && lacking) {
                return;
            }
        }
    }

    /// Takes over a request that the program has freed.
    pub(super) fn adopt(&mut self, request: Request) {
        let slot = LIBRARY.requests.slot(request);
        let unpacks = slot.role != Role::Send && slot.staged.is_some();
        drop(slot);
        if unpacks { &mut self.background.watched } else { &mut self.background.released }.push(request);
        if self.background.released.len() > self.background.sweep_at {
            let mut released = std::mem::take(&mut self.background.released);
            let ended = self.collect_some(&released, false, &Wait::default);
            finish_among(&mut released, &ended);
            (self.background.sweep_at, self.background.released) = (2 * released.len() + 16, released);
        }
    }

    /// Sends a copy of the message, and completes the program's request as if it had no receiver.
    #[inline(never)]
    pub(super) fn start_buffered(&mut self, send: SendCall, data: Data<'_>) -> Result<()> {
        let (send, needed) = (SendCall { mode: Mode::Standard, ..send }, charge(send.size));
        if send.to.is_some() {
            /// Copies are looked at when there are so many, even if there is room for more.
            const SWEEP_EVERY: usize = 1024;
            let background = &self.background;
            if background.used + needed > background.attached
                || background.buffered.len() % SWEEP_EVERY == SWEEP_EVERY - 1
            {
                // The first look takes only the sends that were already over, and the second polls for more.
                self.flush_buffered(false);
                self.flush_buffered(false);
            }
            let Background { used, attached, .. } = self.background;
            ensure!(
                used + needed <= attached,
                ERR_BUFFER,
                "it needs {needed} bytes, and {used} of the {attached} attached are in use"
            );
            let (copy, request) = (Payload::copy_of(data.typed)?, LIBRARY.requests.reserve()?);
            self.start_send(&SendCall { request, ..send }, copy.bytes);
            self.background.buffered.insert(request, copy);
            self.background.used += needed;
        }
        self.start_send(&SendCall { to: None, ..send }, Region::EMPTY);
        Ok(())
    }

    /// Frees the copies that have been sent, and if it is `blocking`, waits until all have.
    pub(super) fn flush_buffered(&mut self, blocking: bool) {
        let mut over: Vec<_> = self.background.buffered.keys().copied().collect();
        if blocking {
            self.wait_among(&over, &|| waits(Some(Need::BufferedSends)), &mut |_, _| {});
        } else {
            over = self.collect_some(&over, false, &Wait::default).into_keys().collect();
        }
        for request in over {
            self.background.used -=
                self.background.buffered.remove(&request).map_or(0, |copy| charge(copy.bytes.len() as u64));
            LIBRARY.requests.close(request);
        }
    }
}

/// Finishes those of the program's requests that have ended, and takes them off their list.
fn finish_among(requests: &mut Vec<Request>, ended: &FastMap<Request, Status>) {
    requests.retain(|request| {
        ended.get(request).inspect(|status| LIBRARY.requests.finish(*request, status)).is_none()
    });
}
