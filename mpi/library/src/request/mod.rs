//! The program's requests. Each has the number under which the backend knows its operation.

mod concurrent;
mod exchange;
mod sent;

use crate::buffer::{Payload, Staged};
use crate::canonical::{self, FreeNumbers};
use crate::error::{Error, Result, from_callback};
use crate::freedoms::start_order::Matching;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::origin::{Origin, Unfreed};
use crate::plan::Plan;
use crate::threads::unlocked;
use rendez_model::finding::Need;
use rendez_model::{self as model, Quorum, REQUESTS_MAX, Request};
use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

/// The request of every blocking call, and that of the receive in `MPI_Sendrecv`.
pub(crate) const BLOCKING: [Request; 2] = [Request(0), Request(1)];

/// The request of every send that was over within its call. It is always finished.
pub(crate) const SENT: Request = Request(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    /// The program has no such request: the number is unused, or the library's own.
    #[default]
    Free,
    /// Persistent, and not started.
    Inactive,
    /// A matched probe's message.
    Claimed,
    /// The backend has it.
    Active,
    /// It stands for a receive and a send, and is over when both are.
    Paired,
    /// The backend has it, and the program has freed it.
    Released,
    /// A generalized request that the program has yet to complete.
    Outside,
    /// Over, and not yet given back by a wait or a test.
    Finished,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Send,
    /// A receive with room for so many bytes.
    Receive(u64),
    Collective,
    /// An access to a file, which has moved so many bytes. It ends with a collective, if only one of this rank alone.
    File {
        bytes: u64,
        is_collective: bool,
    },
}

impl Role {
    /// Whether the operation is one of several ranks, which none may free or cancel.
    pub fn is_collective(self) -> bool {
        matches!(self, Role::Collective | Role::File { is_collective: true, .. })
    }
}

pub(crate) enum Special {
    Persistent {
        start: Box<dyn Fn(Request) -> Result<()>>,
        /// `None` unless it sends to or receives from a real rank.
        matching: Option<Matching>,
        origin: Origin,
    },
    /// The receive and the send of a request that is [`State::Paired`].
    Exchange([Request; 2]),
    General {
        query: QueryFunction,
        free: FreeFunction,
        cancel: CancelFunction,
        state: Address,
        origin: Origin,
        /// Whether a wait has made a receive of it, which its completion has yet to send to.
        is_awaited: Cell<bool>,
    },
}

pub(crate) struct Slot {
    pub state: State,
    pub role: Role,
    pub comm: Option<Rc<Communicator>>,
    pub staged: Option<Box<Staged>>,
    /// An active collective's memory.
    pub plan: Option<Rc<Plan>>,
    pub special: Option<Rc<Special>>,
    maker: &'static &'static str,
    status: Status,
    error: Option<Error>,
}

struct Slots {
    all: Vec<Slot>,
    /// The free numbers of a real run, of which the latest is taken first.
    free: Vec<Request>,
    /// Under the checker, where no trace may be left of the order in which requests ended, the free numbers are here.
    free_in_order: FreeNumbers,
    is_checked: bool,
}

pub(crate) struct Requests {
    slots: RefCell<Slots>,
    /// Room for the list of one wait, in a real run.
    list: Cell<Vec<Request>>,
    pub sent: sent::Stamps,
}

#[inline(always)]
pub(crate) fn handle(request: Request) -> RequestId {
    RequestId(request.0)
}

/// The status of a receive with `room` bytes, and whether its message fitted.
#[inline(always)]
pub(crate) fn received(comm: &Communicator, ended: &model::Status, room: u64) -> (Status, Result<()>) {
    let (status, size) =
        (comm.status(ended.message.as_ref(), room), ended.message.map_or(0, |message| message.size));
    (status, if size <= room { Ok(()) } else { Err(truncated(status.source, size, room)) })
}

#[cold]
pub(crate) fn truncated(source: Peer, size: u64, room: u64) -> Error {
    error!(ERR_TRUNCATE, "{source}'s message of {size} bytes does not fit in {room}")
}

impl Slots {
    /// Takes a number when `free` has none.
    #[cold]
    fn reserve_slowly(&mut self) -> Result<Request> {
        if let Some(number) = self.free_in_order.take_lowest() {
            return Ok(Request(number));
        }
        let request = Request(self.all.len() as u32);
        ensure!(request.0 < REQUESTS_MAX, ERR_NO_MEM, "{REQUESTS_MAX} requests are already open");
        self.all.push(Slot::NEW);
        self.all[request.index()].reset();
        self.free_in_order.admit(request.0);
        Ok(request)
    }

    #[inline(always)]
    fn close(&mut self, request: Request) {
        if request == SENT {
            return;
        }
        let slot = &mut self.all[request.index()];
        if slot.special.is_some() | slot.staged.is_some() | slot.error.is_some() | self.is_checked {
            return self.close_slowly(request);
        }
        (slot.state, slot.comm) = (State::Free, None);
        self.free.push(request);
    }

    #[cold]
    fn close_slowly(&mut self, request: Request) {
        self.all[request.index()].reset();
        if self.is_checked { self.free_in_order.insert(request.0) } else { self.free.push(request) }
    }

    /// Fails if a finished request is listed twice. The checker itself sees the active ones.
    #[cold]
    fn refuse_repeats(&self, handles: &mut dyn Iterator<Item = RequestId>) -> Result<()> {
        let is_finished = |handle: &RequestId| matches!(self.find(*handle), Ok((_, State::Finished)));
        let mut numbers: Vec<u32> = handles.filter(is_finished).map(|handle| handle.0).collect();
        numbers.sort_unstable();
        ensure!(numbers.windows(2).all(|pair| pair[0] != pair[1]), ERR_REQUEST, "a request is listed twice");
        Ok(())
    }

    #[inline(always)]
    fn find(&self, handle: RequestId) -> Result<(Request, State)> {
        let request = sent::request_of(handle);
        match self.all.get(request.index()).map_or(State::Free, |slot| slot.state) {
            State::Free if handle == RequestId::NULL => Ok((Request::NULL, State::Inactive)),
            State::Free | State::Released => {
                Err(error!(ERR_REQUEST, "the handle is not that of a live request"))
            }
            state => Ok((request, state)),
        }
    }
}

impl Slot {
    const NEW: Slot = Slot {
        state: State::Free,
        role: Role::Send,
        comm: None,
        staged: None,
        plan: None,
        special: None,
        maker: &"",
        status: Status::EMPTY,
        error: None,
    };

    #[inline(never)]
    fn conclude_collective(&mut self, ended: &model::Status) {
        self.error = self.plan.take().and_then(|plan| plan.conclude(ended.message).err());
        self.status = Status::EMPTY;
        if let Role::File { bytes, .. } = self.role {
            self.status.bytes = bytes;
        }
    }

    /// Leaves every byte as it is in a new slot.
    #[allow(unsafe_code)]
    fn reset(&mut self) {
        // SAFETY: A new slot owns nothing.
        drop(unsafe { canonical::take(self, const { &Slot::NEW }) });
    }
}

impl Requests {
    pub const fn new() -> Requests {
        Requests {
            slots: RefCell::new(Slots {
                all: Vec::new(),
                free: Vec::new(),
                free_in_order: FreeNumbers::new(),
                is_checked: false,
            }),
            list: Cell::new(Vec::new()),
            sent: sent::Stamps::new(),
        }
    }

    /// Sets aside the numbers of [`BLOCKING`] and [`SENT`].
    pub fn define(&self) -> Result<()> {
        self.slots.borrow_mut().is_checked =
            !matches!(*LIBRARY.backend.borrow(), crate::backend::Slot::Live(_));
        (0..=SENT.0).try_for_each(|_| self.reserve().map(drop))?;
        self.slot(SENT).state = State::Finished;
        Ok(())
    }

    /// Takes a number, which the program cannot name until its slot says so.
    #[inline(always)]
    pub fn reserve(&self) -> Result<Request> {
        let mut slots = self.slots.borrow_mut();
        slots.free.pop().map_or_else(|| slots.reserve_slowly(), Ok)
    }

    /// Gives a number back.
    #[inline]
    pub fn close(&self, request: Request) {
        self.slots.borrow_mut().close(request);
    }

    /// Takes a number for an operation, unless `start` fails.
    #[inline(always)]
    pub fn start(&self, start: impl FnOnce(Request) -> Result<()>) -> Result<Request> {
        let request = self.reserve()?;
        start(request).inspect_err(|_| self.close(request)).map(|()| request)
    }

    /// Makes a request for the program, unless `start` fails.
    #[inline(always)]
    pub fn open(&self, out: Out<RequestId>, start: impl FnOnce(Request) -> Result<()>) -> Result<()> {
        out.check()?.set(handle(self.start(start)?))
    }

    /// Makes a persistent request for the program.
    pub fn open_persistent(
        &self,
        out: Out<RequestId>,
        comm: Rc<Communicator>,
        matching: Option<Matching>,
        start: impl Fn(Request) -> Result<()> + 'static,
    ) -> Result<()> {
        self.open(out, |request| {
            let special = Special::Persistent {
                start: Box::new(start),
                matching,
                origin: Origin::here(LIBRARY.call()),
            };
            self.set(request, State::Inactive, Role::Send, Some(comm)).special = Some(special.into());
            Ok(())
        })
    }

    #[inline(always)]
    pub fn slot(&self, request: Request) -> RefMut<'_, Slot> {
        RefMut::map(self.slots.borrow_mut(), |slots| &mut slots.all[request.index()])
    }

    #[inline(always)]
    pub fn set(
        &self,
        request: Request,
        state: State,
        role: Role,
        comm: Option<Rc<Communicator>>,
    ) -> RefMut<'_, Slot> {
        let mut slot = self.slot(request);
        (slot.state, slot.role, slot.comm, slot.maker) = (state, role, comm, LIBRARY.call.get());
        slot
    }

    /// Notes that the backend has started a send or a receive.
    #[inline(always)]
    pub fn activate(&self, request: Request, role: Role, comm: Rc<Communicator>, payload: Payload) {
        let mut slot = self.set(request, State::Active, role, Some(comm));
        if payload.staged.is_some() {
            slot.staged = payload.staged;
        }
    }

    /// Makes the request of a send to or a receive from `MPI_PROC_NULL`, which every test finds to be over.
    #[cold]
    pub fn finish_null(&self, request: Request, role: Role, comm: Rc<Communicator>) {
        drop(self.set(request, State::Active, role, Some(comm)));
        self.finish(request, &model::Status::default());
    }

    /// A handle's request. The null one counts as inactive.
    #[inline(always)]
    pub fn find(&self, handle: RequestId) -> Result<(Request, State)> {
        self.slots.borrow().find(handle)
    }

    /// Hears from the backend that an operation is over.
    #[inline(always)]
    pub fn finish(&self, request: Request, ended: &model::Status) {
        let mut slots = self.slots.borrow_mut();
        // `Request::COMPLETE` has no slot.
        let Some(slot) = slots.all.get_mut(request.index()) else { return };
        match (slot.role, &slot.comm) {
            (Role::Receive(room), Some(comm)) if !ended.cancelled => {
                let (status, fitted) = received(comm, ended, room);
                slot.staged.iter().for_each(|staged| staged.deliver(status.bytes));
                slot.status = status;
                if let Err(error) = fitted {
                    slot.error = Some(error);
                }
            }
            (Role::Collective | Role::File { .. }, _) => slot.conclude_collective(ended),
            _ => slot.status = Status { cancelled: ended.cancelled, ..Status::EMPTY },
        }
        if slot.state == State::Released { slots.close(request) } else { slot.state = State::Finished }
    }

    /// Waits for or tests the requests, of which those that are over become [`State::Finished`]. For
    /// [`Quorum::Any`], gives the place of the one that the engine has chosen, and otherwise 0.
    #[inline(always)]
    pub fn progress(
        &self,
        handles: &[impl RequestVariable],
        quorum: Quorum,
        blocking: bool,
    ) -> Result<usize> {
        let (mut list, mut active, mut finished, mut outside) = (self.list.take(), 0, 0, false);
        let slots = self.slots.borrow();
        for handle in handles {
            match slots.find(handle.get())? {
                (request, State::Active) => {
                    active += 1;
                    list.push(request);
                }
                (_, State::Claimed) => return Err(error!(ERR_REQUEST, "a message is not a request")),
                (_, State::Paired) => {
                    drop(slots);
                    let handles: Vec<_> = handles.iter().map(RequestVariable::get).collect();
                    return self.progress_with_pairs(&handles, quorum, blocking);
                }
                (_, state) => {
                    finished += u32::from(state == State::Finished);
                    outside |= state == State::Outside;
                    // The engine's choice among the requests needs each at its place.
                    if quorum != Quorum::All {
                        list.push(if state == State::Finished { Request::COMPLETE } else { Request::NULL });
                    }
                }
            }
        }
        let keeps_list = !slots.is_checked;
        if slots.is_checked && finished > 1 {
            slots.refuse_repeats(&mut handles.iter().map(RequestVariable::get))?;
        }
        drop(slots);
        if outside && crate::backend::is_shared() {
            return self.progress_with_general(
                handles.iter().map(RequestVariable::get).collect(),
                quorum,
                blocking,
            );
        }
        let hopeless = blocking && outside && (quorum == Quorum::All || active + finished == 0);
        if hopeless && crate::library::world().thread_level == ThreadLevel::Multiple {
            crate::agent::require_scheduling();
        }
        ensure!(!hopeless, ERR_REQUEST, "no thread can complete a generalized request during a wait");
        if quorum == Quorum::Any && finished > 1 {
            self.sent.keep_oldest(handles, &mut list);
        }
        let is_open = active > 0 || (quorum == Quorum::Any && finished > 1);
        let first_done =
            if is_open { with_backend!(|backend| backend.wait(&list, quorum, blocking)) } else { None };
        if keeps_list {
            list.clear();
            self.list.set(list);
        }
        Ok(first_done.filter(|_| quorum == Quorum::Any).unwrap_or(0))
    }

    /// Gives the program a finished request's status, after which the request is spent.
    #[inline(always)]
    pub fn deliver(
        &self,
        request: Request,
        handle: &impl RequestVariable,
        out: (StatusOut, usize),
    ) -> Result<()> {
        let mut slots = self.slots.borrow_mut();
        let slot = &slots.all[request.index()];
        if slot.special.is_some() | slot.error.is_some() {
            drop(slots);
            return self.deliver_slowly(request, handle, out);
        }
        out.0.put(out.1, &slot.status);
        slots.close(request);
        handle.set(RequestId::NULL);
        Ok(())
    }

    /// Delivers the first so many requests that need nothing but their statuses copied, and says how many.
    #[inline(always)]
    pub fn deliver_plain(&self, handles: &[impl RequestVariable], out: StatusOut) -> usize {
        let slots = &mut *self.slots.borrow_mut();
        for (index, handle) in handles.iter().enumerate() {
            let request = sent::request_of(handle.get());
            match slots.all.get(request.index()) {
                Some(Slot { state: State::Finished, special: None, error: None, status, .. }) => {
                    out.put(index, status)
                }
                _ => return index,
            }
            slots.close(request);
            handle.set(RequestId::NULL);
        }
        handles.len()
    }

    #[inline(never)]
    fn deliver_slowly(
        &self,
        request: Request,
        handle: &impl RequestVariable,
        out: (StatusOut, usize),
    ) -> Result<()> {
        let (status, queried) = self.status(request);
        out.0.put(out.1, &status);
        let mut slot = self.slot(request);
        let (error, comm, special) = (slot.error.take(), slot.comm.clone(), slot.special.clone());
        (slot.state, slot.staged) = (State::Inactive, None);
        drop(slot);
        let freed = if let Some(Special::Persistent { .. }) = special.as_deref() {
            Ok(())
        } else {
            self.free(request, handle)
        };
        error.map_or(freed.and(queried), Err).map_err(|error| error.on(comm))
    }

    /// A finished request's status, which for a generalized one is the program's to give.
    pub fn status(&self, request: Request) -> (Status, Result<()>) {
        let slot = self.slot(request);
        let (status, special) = (slot.status, slot.special.clone());
        drop(slot);
        let Some(Special::General { query: Some(query), state, .. }) = special.as_deref() else {
            return (status, Ok(()));
        };
        let (code, status) = unlocked(|| query(*state));
        (status, from_callback(code, "request's query"))
    }

    /// Completes a generalized request, which the program may already have freed.
    pub fn complete_general(&self, handle: RequestId) -> Result<()> {
        let request = Request(handle.0);
        let general = |slot: &&Slot| matches!(slot.special.as_deref(), Some(Special::General { .. }));
        let state = self.slots.borrow().all.get(request.index()).filter(general).map(|slot| slot.state);
        if state.is_some() && self.complete_awaited(request)? {
            return Ok(());
        }
        match state {
            Some(State::Outside) => self.slot(request).state = State::Finished,
            Some(State::Released) => self.free(request, &Cell::new(handle))?,
            _ => return Err(error!(ERR_REQUEST, "it is no generalized request that is under way")),
        }
        Ok(())
    }

    /// Ends a request that is not under way.
    pub fn free(&self, request: Request, handle: &impl RequestVariable) -> Result<()> {
        let special = self.slot(request).special.take();
        self.close(request);
        handle.set(RequestId::NULL);
        match special.as_deref() {
            Some(Special::General { free: Some(free), state, .. }) => {
                from_callback(unlocked(|| free(*state)), "request's free")
            }
            _ => Ok(()),
        }
    }

    /// What a wait for these requests is waiting for.
    pub fn describe(&self, list: &[Request]) -> Need {
        let slots = self.slots.borrow();
        let mut makers: Vec<&str> =
            list.iter().filter_map(|request| Some(*slots.all.get(request.index())?.maker)).collect();
        let count = makers.len();
        makers.sort_unstable();
        makers.dedup();
        Need::Requests { count, functions: makers.into_iter().map(String::from).collect() }
    }

    /// The requests that the program holds, apart from those under way, which the checker judges itself.
    pub fn unfreed(&self) -> Vec<Unfreed> {
        let slots = self.slots.borrow();
        let is_held = |slot: &&Slot| matches!(slot.state, State::Inactive | State::Outside | State::Finished);
        let origin = |slot: &Slot| match slot.special.as_deref() {
            Some(Special::Persistent { origin, .. } | Special::General { origin, .. }) => *origin,
            _ => Origin { function: slot.maker, stack: Default::default() },
        };
        slots
            .all
            .iter()
            .skip(SENT.index() + 1)
            .filter(is_held)
            .map(origin)
            .map(Unfreed::new::<RequestId>)
            .collect()
    }
}
