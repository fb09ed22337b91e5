//! The sends and receives that an application has open.
#![allow(unsafe_code)]

use super::{BLOCKING, CallError};
use crate::Region;
use rendez_model::finding::{Need, Wait};
use rendez_model::{
    Comm, Done, Envelope, MESSAGE_BYTES_MAX, Mode, Operation, Pattern, Quorum, REQUESTS_MAX, Rank, RecvCall,
    Request, SendCall, Source, Status, Tag,
};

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

    /// The same task, in a form that tells the compiler that it is a receive.
    #[inline(always)]
    pub fn as_receive(&self) -> Task {
        Task { mode: None, ..*self }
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

#[derive(Clone, Copy, Debug)]
struct Slot {
    task: Task,
    /// The depth of the scope that must complete it, or 0 if it is free.
    scope: u32,
}

/// The requests of all scopes.
#[derive(Debug, Default)]
pub(super) struct Requests {
    /// By request, from the first after [`BLOCKING`].
    slots: Vec<Slot>,
    free: Vec<Request>,
    /// How many scopes are live.
    pub depth: u32,
    /// Room for the list of one wait.
    pub list: Vec<Request>,
}

const FIRST: u32 = BLOCKING.0 + 1;

impl Requests {
    /// Gives a task a request, unless there are too many.
    #[inline(always)]
    pub fn open(&mut self, task: Task, scope: u32) -> Option<Request> {
        if let Some(request) = self.free.pop() {
            self.slots[(request.0 - FIRST) as usize] = Slot { task, scope };
            return Some(request);
        }
        let request = Some(self.slots.len() as u32 + FIRST).filter(|&next| next < REQUESTS_MAX)?;
        self.slots.push(Slot { task, scope });
        Some(Request(request))
    }

    fn task(&self, request: Request) -> Task {
        self.slots[(request.0 - FIRST) as usize].task
    }

    /// Shows each of these completed requests with its task, and frees their numbers.
    #[inline(always)]
    pub fn close(&mut self, completed: &[Done], mut each: impl FnMut(&Done, &Task)) {
        let slots = &mut self.slots[..];
        for done in completed {
            let slot = &mut slots[(done.request.0 - FIRST) as usize];
            each(done, &slot.task);
            slot.scope = 0;
        }
        if completed.len() + self.free.len() == self.slots.len() {
            // Numbers start again from the lowest, which keeps the engine's tables dense.
            self.slots.clear();
            self.free.clear();
        } else {
            self.free.extend(completed.iter().map(|done| done.request));
        }
    }

    /// The open requests of a scope.
    #[inline]
    pub fn of_scope(&self, scope: u32) -> impl Iterator<Item = Request> {
        (FIRST..)
            .zip(&self.slots)
            .filter(move |(_, slot)| slot.scope == scope)
            .map(|(number, _)| Request(number))
    }

    /// What a wait for these requests is waiting for.
    pub fn describe(&self, list: &[Request]) -> Wait {
        const SHOWN: usize = 4;
        let needs =
            list.iter().take(SHOWN).filter_map(|&request| Need::of(&self.task(request).operation(request)));
        // Some of those listed may be complete, so any of them may be the one that is lacking.
        Wait { quorum: Quorum::Some, other_requests: list.len().saturating_sub(SHOWN), ..Wait::of(needs) }
    }
}
