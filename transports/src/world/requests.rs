//! The sends and receives that an application has open.
#![allow(unsafe_code)]

use super::{BLOCKING, CallError};
use crate::Region;
use rendez_model::{
    Comm, Envelope, MESSAGE_BYTES_MAX, Mode, Operation, Pattern, REQUESTS_MAX, Rank, RecvCall, Request,
    SendCall, Source, Status, Tag,
};
use std::fmt;

/// A send or a receive. Its maker keeps the memory borrowed until the engine has completed it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Task {
    pub memory: Region,
    /// `None` for a receive.
    pub mode: Option<Mode>,
    peer: Option<Rank>,
    tag: Option<Tag>,
}

impl Task {
    #[inline]
    pub fn send(mode: Mode, to: Rank, tag: Tag, bytes: &[u8]) -> Task {
        // SAFETY: The bytes stay borrowed until the send is complete, and the engine only reads them.
        let memory = unsafe { Region::new(bytes.as_ptr(), bytes.len()) };
        Task { memory, mode: Some(mode), peer: Some(to), tag: Some(tag) }
    }

    #[inline]
    pub fn recv(from: Option<Rank>, tag: Option<Tag>, buffer: &mut [u8]) -> Task {
        // SAFETY: The buffer stays borrowed, exclusively, until the receive is complete.
        let memory = unsafe { Region::new(buffer.as_mut_ptr(), buffer.len()) };
        Task { memory, mode: None, peer: from, tag }
    }

    #[inline(always)]
    pub fn checked(self, ranks: u32) -> Result<Task, CallError> {
        match (self.peer, self.tag, self.memory.len() as u64) {
            (Some(peer), ..) if peer.0 >= ranks => Err(CallError::Rank(peer)),
            (_, Some(tag), _) if tag > Tag::MAX => Err(CallError::Tag(tag)),
            (.., len) if len > MESSAGE_BYTES_MAX => Err(CallError::Length(len)),
            _ => Ok(self),
        }
    }

    #[inline(always)]
    pub fn operation(&self, request: Request) -> Operation {
        let (comm, len, area) = (Comm(0), self.memory.len() as u64, None);
        match self.mode {
            Some(mode) => {
                let tag = self.tag.unwrap_or_default();
                Operation::Send(SendCall {
                    request,
                    mode,
                    to: self.peer,
                    comm,
                    tag,
                    size: len,
                    value: 0,
                    area,
                })
            }
            None => {
                let pattern =
                    Pattern { from: self.peer.map_or(Source::Any, Source::Rank), comm, tag: self.tag };
                Operation::Recv(RecvCall { request, pattern, room: len, area })
            }
        }
    }

    /// The message that it received, if it was a receive.
    #[inline]
    pub fn outcome(&self, status: &Status) -> Result<Option<Envelope>, CallError> {
        let room = self.memory.len() as u64;
        match status.message {
            Some(message) if message.size > room => Err(CallError::Truncated { message, room }),
            message => Ok(message),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer.map_or("any rank".into(), |peer| format!("rank {peer}"));
        let tag = self.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
        match self.mode {
            Some(_) => write!(f, "{peer} to receive its {} bytes with {tag}", self.memory.len()),
            None => write!(f, "a message from {peer} with {tag}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    task: Task,
    /// The depth of the scope that must complete it.
    scope: u32,
    /// Where it is in `Requests::open`.
    place: u32,
}

/// The requests of all scopes.
#[derive(Debug, Default)]
pub(super) struct Requests {
    /// By request, from the first after [`BLOCKING`].
    slots: Vec<Slot>,
    open: Vec<Request>,
    free: Vec<Request>,
    /// How many scopes are live.
    pub depth: u32,
    /// Room for the list of one wait.
    pub list: Vec<Request>,
}

const FIRST: u32 = BLOCKING.0 + 1;

impl Requests {
    #[inline]
    pub fn open(&mut self, task: Task, scope: u32) -> Result<Request, CallError> {
        let slot = Slot { task, scope, place: self.open.len() as u32 };
        let request = match self.free.pop() {
            Some(request) => {
                *self.slot(request) = slot;
                request
            }
            None if self.slots.len() as u32 + FIRST >= REQUESTS_MAX => return Err(CallError::Requests),
            None => {
                self.slots.push(slot);
                Request(self.slots.len() as u32 - 1 + FIRST)
            }
        };
        self.open.push(request);
        Ok(request)
    }

    #[inline]
    fn slot(&mut self, request: Request) -> &mut Slot {
        &mut self.slots[(request.0 - FIRST) as usize]
    }

    #[inline]
    pub fn task(&self, request: Request) -> Task {
        self.slots[(request.0 - FIRST) as usize].task
    }

    /// Frees a completed request's number.
    #[inline]
    pub fn close(&mut self, request: Request) {
        let place = self.slot(request).place;
        self.open.swap_remove(place as usize);
        if let Some(&moved) = self.open.get(place as usize) {
            self.slot(moved).place = place;
        }
        if self.open.is_empty() {
            // Numbers start again from the lowest, which keeps the engine's tables dense.
            self.slots.clear();
            self.free.clear();
        } else {
            self.free.push(request);
        }
    }

    /// The open requests of a scope.
    #[inline]
    pub fn of_scope(&self, scope: u32) -> impl Iterator<Item = Request> {
        self.open
            .iter()
            .copied()
            .filter(move |request| self.slots[(request.0 - FIRST) as usize].scope == scope)
    }

    /// What a wait for these requests is waiting for.
    pub fn describe(&self, list: &[Request]) -> String {
        const SHOWN: usize = 4;
        let mut tasks: Vec<_> =
            list.iter().take(SHOWN).map(|&request| self.task(request).to_string()).collect();
        tasks.extend((list.len() > SHOWN).then(|| format!("{} more", list.len() - SHOWN)));
        format!("waits for {}{}", if list.len() > 1 { "some of these: " } else { "" }, tasks.join("; "))
    }
}
