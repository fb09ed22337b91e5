//! From a call's operands to a [`Call`], refusing what is out of range.

use super::{Ran, Trap, communicator::Communicator, memory::Memory};
use crate::scenario::COMPUTE_NS_MAX;
use crate::scenario::builtins::{NO_PROCESS, Verb};
use crate::scenario::code::{CallOp, Code, Place};
use crate::scenario::value::{self, ANY, NULL};
use crate::{
    Area, Call, MESSAGE_BYTES_MAX, Mode, Operation, Pattern, ProbeCall, RecvCall, Request, SendCall, Source,
    StopKind, Tag, units,
};
use std::borrow::Cow;

impl Memory {
    #[inline(always)]
    pub(super) fn call(&mut self, code: &Code, op: &CallOp) -> Ran<Call<'_>> {
        let blocking = op.kind.blocking;
        Ok(match op.kind.verb {
            Verb::Send(mode) => {
                let [to, tag, size, value, comm, buffer] = self.arguments(op);
                let send = send(mode, self.communicator(code, op, comm)?, [to, tag, size, value, buffer])?;
                start(op, Operation::Send(SendCall { request: self.request(op)?, ..send }))
            }
            Verb::Recv => {
                let [from, tag, room, comm, buffer] = self.arguments(op);
                let recv = recv(self.communicator(code, op, comm)?, "size", [from, tag, room, buffer])?;
                start(op, Operation::Recv(RecvCall { request: self.request(op)?, ..recv }))
            }
            Verb::RecvClaimed => start(op, self.recv_claimed(code, op)?),
            Verb::SendRecv => self.send_recv(code, op)?,
            Verb::Collective(_) | Verb::Split => self.collective(code, op)?,
            Verb::DefineCommunicator => self.define(self.get(op.arguments[0]))?,
            Verb::Probe | Verb::MatchedProbe => Call::Probe(self.probe(code, op)?),
            Verb::Wait(quorum) => {
                self.list_once_each(code, &op.requests)?;
                Call::Wait { requests: Cow::Borrowed(&self.listed), quorum, blocking }
            }
            Verb::Cancel => {
                self.list(code, &op.requests)?;
                let live = self.listed.pop().filter(|&request| request != Request::NULL);
                Call::Cancel(
                    live.ok_or_else(|| Trap::new(StopKind::Usage, "cancels a request that is null"))?,
                )
            }
            Verb::Overtaking => {
                let [context, allow] = self.arguments(op);
                Call::Overtaking { comm: self.communicator(code, op, context)?.comm, allow: allow != 0 }
            }
            Verb::Attach => Call::Attach(bounded("size", self.get(op.arguments[0]), i64::MAX as u64)?),
            Verb::Detach => Call::Block(Operation::Detach(self.request(op)?)),
            Verb::Unmap => Call::Unmap(area(self.get(op.arguments[0]))?),
            Verb::Choose => Call::Choose(choices(self.get(op.arguments[0]))?),
            Verb::Compute => Call::Compute(bounded("time", self.get(op.arguments[0]), COMPUTE_NS_MAX)?),
            Verb::Signal => Call::Signal(counter(self.get(op.arguments[0]))?),
            Verb::Await => Call::Await(counter(self.get(op.arguments[0]))?),
        })
    }

    #[inline(always)]
    fn arguments<const N: usize>(&self, op: &CallOp) -> [i64; N] {
        // `array::from_fn` is not inlined here, which costs a call for each argument.
        let mut values = [0; N];
        for (value, &operand) in values.iter_mut().zip(&op.arguments[..N]) {
            *value = self.get(operand);
        }
        values
    }

    /// The lowest free request, handed over as [`Memory::keep`] does.
    #[inline(always)]
    pub(super) fn request(&mut self, op: &CallOp) -> Ran<Request> {
        let request = self.open()?;
        Ok(self.keep(op, request))
    }

    /// Gives the program a request that outlives its call. Any other is closed at once: nothing can
    /// take its number before the call returns, and so the stored state need not mention it.
    #[inline(always)]
    fn keep(&mut self, op: &CallOp, request: Request) -> Request {
        match op.opened {
            Some(register) => self.set(register, request.0.into()),
            None => self.close(request),
        }
        request
    }

    fn recv_claimed(&mut self, code: &Code, op: &CallOp) -> Ran<Operation> {
        let [claim, room] = self.arguments(op);
        Ok(match claim {
            NULL => {
                let message =
                    "receives a message that the matched probe did not find, or that was received before";
                return Err(Trap::new(StopKind::Usage, message));
            }
            NO_PROCESS => Operation::Recv(RecvCall {
                request: self.request(op)?,
                ..recv(Communicator::world(code), "size", [NULL, 0, room, NULL])?
            }),
            _ => Operation::RecvClaimed {
                request: self.keep(op, Request(claim as u32)),
                room: size("size", room)?,
            },
        })
    }

    fn send_recv(&mut self, code: &Code, op: &CallOp) -> Ran<Call<'static>> {
        let [to, from, tag, recv_tag, size, room, value, comm] = self.arguments(op);
        let communicator = self.communicator(code, op, comm)?;
        let mut send = send(Mode::Standard, communicator, [to, tag, size, value, NULL])?;
        let mut recv = recv(communicator, "room", [from, recv_tag, room, NULL])?;
        (send.request, recv.request) = (self.open()?, self.request(op)?);
        self.close(send.request);
        Ok(Call::SendRecv(send, recv))
    }

    fn probe(&mut self, code: &Code, op: &CallOp) -> Ran<ProbeCall> {
        let [from, tag, comm] = self.arguments(op);
        let pattern = pattern(self.communicator(code, op, comm)?, from, tag)?;
        let claim = match op.opened {
            Some(register) if pattern.from == Source::Null => {
                self.set(register, NO_PROCESS);
                None
            }
            Some(_) => Some(self.request(op)?),
            None => None,
        };
        Ok(ProbeCall { pattern, blocking: op.kind.blocking, claim })
    }

    fn list_once_each(&mut self, code: &Code, places: &[Place]) -> Ran<()> {
        self.list(code, places)?;
        if places.len() > 1 {
            // A sorted copy goes on the end of the list itself, whose capacity is kept between calls.
            let len = self.listed.len();
            self.listed.extend_from_within(..);
            self.listed[len..].sort_unstable();
            if self.listed[len..].windows(2).any(|pair| pair[0] == pair[1] && pair[0] != Request::NULL) {
                return Err(Trap::new(StopKind::Usage, "lists the same request twice"));
            }
            self.listed.truncate(len);
        }
        Ok(())
    }
}

#[inline]
fn start(op: &CallOp, operation: Operation) -> Call<'static> {
    if op.kind.blocking { Call::Block(operation) } else { Call::Start(operation) }
}

#[inline(always)]
fn send(
    mode: Mode,
    communicator: Communicator<'_>,
    [to, label, bytes, value, buffer]: [i64; 5],
) -> Ran<SendCall> {
    let size = size("size", bytes)?;
    Ok(SendCall {
        request: Request::NULL,
        mode,
        to: unless(NULL, to, |to| communicator.job_rank("to", to))?,
        comm: communicator.comm,
        tag: tag(label)?,
        size,
        value: payload(value, size)?,
        area: unless(NULL, buffer, area)?,
    })
}

#[inline(always)]
fn recv(
    communicator: Communicator<'_>,
    room_name: &str,
    [from, tag, room, buffer]: [i64; 4],
) -> Ran<RecvCall> {
    let (pattern, room) = (pattern(communicator, from, tag)?, size(room_name, room)?);
    Ok(RecvCall { request: Request::NULL, pattern, room, area: unless(NULL, buffer, area)? })
}

#[inline(always)]
fn pattern(communicator: Communicator<'_>, from: i64, label: i64) -> Ran<Pattern> {
    let from = match from {
        ANY => Source::Any,
        NULL => Source::Null,
        _ => Source::Rank(communicator.job_rank("from", from)?),
    };
    Ok(Pattern { from, comm: communicator.comm, tag: unless(ANY, label, tag)? })
}

#[inline]
fn unless<T>(special: i64, value: i64, convert: impl FnOnce(i64) -> Ran<T>) -> Ran<Option<T>> {
    (value != special).then(|| convert(value)).transpose()
}

#[inline]
pub(super) fn bounded(name: &str, value: i64, max: u64) -> Ran<u64> {
    u64::try_from(value).ok().filter(|&value| value <= max).ok_or_else(|| out_of_range(name, value, max))
}

#[cold]
fn out_of_range(name: &str, value: i64, max: u64) -> Trap {
    refuse(name, value, &format!("it must be from 0 to {}", units::format_count(max)))
}

#[cold]
pub(super) fn refuse(name: &str, value: i64, rule: &str) -> Trap {
    Trap::error(format!("`{name}` is {}, but {rule}", value::show(value)))
}

#[inline]
fn tag(value: i64) -> Ran<Tag> {
    Ok(Tag(bounded("tag", value, Tag::MAX.0.into())? as u32))
}

#[inline]
pub(super) fn size(name: &str, value: i64) -> Ran<u64> {
    bounded(name, value, MESSAGE_BYTES_MAX)
}

fn area(value: i64) -> Ran<Area> {
    Ok(Area(bounded("buffer", value, u16::MAX.into())? as u16))
}

fn counter(value: i64) -> Ran<u32> {
    Ok(bounded("counter", value, u32::MAX.into())? as u32)
}

fn choices(count: i64) -> Ran<u32> {
    match u32::try_from(count) {
        _ if count < 1 => Err(Trap::error("there is nothing to choose: the range is empty")),
        Ok(count) => Ok(count),
        Err(_) => Err(Trap::error(format!(
            "the range has more than {} numbers",
            units::format_count(u32::MAX.into())
        ))),
    }
}

/// A value that a message of this size can carry.
#[inline]
pub(super) fn payload(value: i64, size: u64) -> Ran<i64> {
    match size {
        _ if !value::is_number(value) => Err(refuse("value", value, "a message carries a number")),
        0..8 if value >> (8 * size) != 0 => {
            let max = units::format_count((1 << (8 * size)) - 1);
            Err(refuse(
                "value",
                value,
                &format!("a message of {size} B holds only 0 to {max}; 8 B hold any value"),
            ))
        }
        _ => Ok(value),
    }
}
