//! Buffered sends, as in MPI's model implementation: the message is copied into the attached space, and an ordinary
//! send of the copy holds that space until it ends.

use super::requests::Phase;
use super::send::{Early, SendRequest};
use super::{Engine, Fault};
use crate::matching::Owner;
use crate::profile::Buffering;
use crate::{Buffer, Sink, Span, Step};
use rendez_model::{Rank, Reader, Request, SendCall, Slots, State, Status, Writer};
use serde::{Deserialize, Serialize};

/// The attached space, and the messages in it.
#[derive(Default)]
pub(super) struct BufferedSends {
    space: Space,
    /// By the number in [`Owner::Buffered`].
    copies: Slots<MessageCopy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Space {
    /// `None` if there is no limit.
    limit: Option<u64>,
    /// What each message takes beyond its own size.
    overhead: u32,
    used: u64,
    /// How many copies are in it.
    messages: u32,
    /// The request of the detach that waits for it to be empty.
    detaching: Option<Request>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct MessageCopy {
    len: u64,
    /// How much of the attached space it holds; `None` once it has been moved out of that.
    charge: Option<u64>,
}

impl BufferedSends {
    pub fn is_unused(&self) -> bool {
        self.space == Space::default() && self.copies.is_empty()
    }

    pub fn set_limit(&mut self, bytes: u64) {
        self.space.limit = Some(bytes);
    }

    /// Replaces the attached space. Earlier messages hold none of the new one.
    pub fn attach(&mut self, bytes: u64, overhead: u32) {
        self.vacate();
        self.space = Space { limit: Some(bytes), overhead, ..Space::default() };
    }

    /// Moves every copy out of the attached space, as a library with memory of its own may.
    fn vacate(&mut self) {
        self.copies.values_mut().for_each(|copy| copy.charge = None);
        (self.space.used, self.space.messages) = (0, 0);
    }
}

impl State for BufferedSends {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.space);
        self.copies.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.space = from.get();
        self.copies.decode(from);
    }
}

impl<H> Engine<H> {
    /// Fails unless a buffered send of `size` bytes would fit in the attached space now.
    pub fn check_attached_space(&self, size: u64) -> Result<(), Fault> {
        let Space { limit: Some(limit), used, overhead, .. } = self.buffered.space else { return Ok(()) };
        if size + u64::from(overhead) <= limit.saturating_sub(used) {
            return Ok(());
        }
        let more = if overhead == 0 { String::new() } else { format!(", and {overhead} of overhead,") };
        Err(Fault::usage(format!(
            "a buffered send of {size} bytes{more} does not fit: {used} of the {limit} attached are in use"
        )))
    }

    #[inline(never)]
    pub(super) fn start_buffered(
        &mut self,
        to: Rank,
        call: &SendCall,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let &SendCall { request, comm, tag, size, .. } = call;
        self.check_attached_space(size)?;
        let BufferedSends { space, copies } = &mut self.buffered;
        let charge = size + u64::from(space.overhead);
        (space.used, space.messages) = (space.used + charge, space.messages + 1);
        let id = copies.insert(MessageCopy { len: size, charge: Some(charge) });
        let data = Span::start_of(Buffer::Attached(id), size);
        sink.step(Step::Staged);
        if size > 0 {
            sink.allocate(data.buffer, size);
            sink.copy(Span::start_of(Buffer::User(request), size), data);
        }
        self.requests.complete(request, Status::default(), sink);
        self.send(
            &SendRequest {
                owner: Owner::Buffered(id),
                to,
                comm,
                tag,
                data,
                early: Early::IfEager,
                overtaking: false,
            },
            sink,
        )
    }

    /// The send of a copy has ended.
    #[inline(never)]
    pub(super) fn buffered_send_ended(&mut self, id: u32, sink: &mut impl Sink<Held = H>) {
        let BufferedSends { space, copies } = &mut self.buffered;
        let copy = copies.remove(id).expect("a copy lasts until its send has ended");
        if copy.len > 0 {
            sink.free(Buffer::Attached(id));
        }
        let Some(charge) = copy.charge else { return };
        (space.used, space.messages) = (space.used - charge, space.messages - 1);
        if space.messages == 0 && space.detaching.is_some() {
            self.end_detach(sink);
        }
    }

    pub(super) fn start_detach(
        &mut self,
        request: Request,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        self.requests.start(request)?;
        if self.buffered.space.detaching.replace(request).is_some() {
            return Err(Fault::usage("the attached space is already being detached"));
        }
        self.requests.set(request, Phase::Detaching);
        if self.buffered.space.messages == 0 || self.setup.profile().buffering == Buffering::All {
            self.end_detach(sink);
        }
        Ok(())
    }

    /// Completes the detach, whether or not its messages have left. No space is attached afterwards.
    pub(super) fn end_detach(&mut self, sink: &mut impl Sink<Held = H>) {
        let request = self.buffered.space.detaching.take().expect("a detach is under way");
        self.buffered.vacate();
        self.buffered.space.limit = self.buffered.space.limit.and(Some(0));
        self.requests.complete(request, Status::default(), sink);
    }
}
