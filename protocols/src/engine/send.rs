//! Starting a send in its mode, and cancelling it.

use super::requests::Phase;
use super::{Engine, Fault};
use crate::link::{Header, Route, Sent};
use crate::matching::Owner;
use crate::packet::{Head, TransferId, Turn};
use crate::peer::outbox::TRANSFERS_MAX;
use crate::peer::transfer::Started;
pub(super) use crate::peer::transfer::{Early, SendRequest};
use crate::profile::{Buffering, CancelSend, Distance};
use crate::{Buffer, Choice, Sink, Span, Step};
use rendez_model::{Comm, Group, Mode, Rank, SendCall, Status, Tag};

impl<H> Engine<H> {
    #[inline(always)]
    pub(super) fn start_send(
        &mut self,
        call: &SendCall,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let &SendCall { request, mode, comm, tag, size, .. } = call;
        let Some(to) = call.to else {
            self.requests.complete(request, Status::default(), sink);
            return Ok(());
        };
        self.note_packet_to(to);
        let early = match (mode, self.setup.profile().buffering) {
            (Mode::Buffered, _) => return self.start_buffered(to, call, sink),
            (Mode::Standard | Mode::Ready, Buffering::All) => Early::Always,
            (Mode::Synchronous, _) | (_, Buffering::None) => Early::Never,
            (_, Buffering::Eager) => Early::IfEager,
            (_, Buffering::Any) => Early::IfReleased,
        };
        let data = Span::start_of(Buffer::User(request), size);
        self.send(
            &SendRequest { owner: Owner::Request(request), to, comm, tag, data, early, overtaking: false },
            sink,
        )
    }

    /// Makes a standard send that needs no record, if this is one: `transmit` gives its packet to the link,
    /// which must copy the payload or refuse it. `None` if it is not, or if the call is not valid.
    ///
    /// Every standard send starts here. A driver that has no use for events may do so itself, between calls,
    /// and spare the request. After anything but [`Sent::Done`], nothing has changed.
    #[inline(always)]
    pub fn send_at_once(
        &mut self,
        (to, comm, tag, size): (Rank, Comm, Tag, u64),
        transmit: impl FnOnce(Distance, Route, &Header) -> Sent,
    ) -> Option<Sent> {
        if to.0 >= self.setup.ranks() || comm > Comm::MAX {
            return None;
        }
        self.transmit_at_once((to, comm, tag, size), transmit)
    }

    /// The same for a send that is known to be valid, and may be a collective's.
    #[inline(always)]
    fn transmit_at_once(
        &mut self,
        (to, comm, tag, size): (Rank, Comm, Tag, u64),
        transmit: impl FnOnce(Distance, Route, &Header) -> Sent,
    ) -> Option<Sent> {
        if !self.overtaking.is_empty() {
            return None;
        }
        let peer = self.peer(to);
        let channel = &mut self.peers[peer].channel;
        let link = self.setup.profile().link(channel.via);
        let via = channel.via;
        if size >= self.setup.at_once_below[via as usize] {
            return None;
        }
        let head = Head { comm, tag, overtaking: false, acknowledge: None, rendezvous: None };
        channel.send_at_once(
            link,
            size,
            #[inline(always)]
            || transmit(via, Route { peer: to, lane: 0 }, &head.encode(Turn::Now)),
        )
    }

    /// Starts a send, whose `overtaking` it works out itself.
    #[inline(always)]
    pub(super) fn send(&mut self, send: &SendRequest, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        let &SendRequest { owner, to, comm, tag, data, early, .. } = send;
        sink.starts_send(|| self.describe_send(send));
        let tried = match early {
            Early::IfEager => self.transmit_at_once(
                (to, comm, tag, data.len),
                #[inline(always)]
                |via, to, header| sink.send(via, to, header, (data.len > 0).then_some(data), None),
            ),
            _ => None,
        };
        if tried != Some(Sent::Done) {
            return self.start_transfer(
                SendRequest { owner, to, comm, tag, data, early, overtaking: false },
                tried.is_some(),
                sink,
            );
        }
        sink.step(Step::Eager);
        self.finish(owner, Status::default(), sink);
        Ok(())
    }

    /// Hands any other send to the transfer layer, or one that its link has just `refused`.
    #[inline(never)]
    fn start_transfer(
        &mut self,
        mut send: SendRequest,
        refused: bool,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        send.early = self.early_for(send.to, send.comm, send.early);
        send.overtaking = self.overtakes(send.comm);
        let peer = self.peer(send.to);
        let started = self.with_peer_then(
            peer,
            sink,
            |transfer, cx| {
                if refused {
                    cx.on_refused();
                    cx.just_refused = true;
                }
                transfer.start_send(&send, cx)
            },
            |engine, started| {
                if let (Started::Transfer(id), Owner::Request(request)) = (started, send.owner) {
                    engine.requests.set(request, Phase::Sending(send.to, *id));
                }
            },
        );
        match started {
            Started::Complete => self.finish(send.owner, Status::default(), sink),
            Started::Transfer(_) => {}
            Started::TooMany => {
                return Err(Fault::usage(format!(
                    "over {TRANSFERS_MAX} sends to rank {} are unfinished",
                    send.to
                )));
            }
        }
        Ok(())
    }

    /// When a send on this communicator may complete, given what its mode and the profile allow.
    pub(super) fn early_for(&self, to: Rank, comm: Comm, early: Early) -> Early {
        let is_unbuffered = to == self.rank && early == Early::IfEager && self.buffers_nothing_in(comm);
        if is_unbuffered { Early::Never } else { early }
    }

    /// Whether the library buffers no standard send on this communicator, because it has only one member.
    fn buffers_nothing_in(&self, comm: Comm) -> bool {
        let size = self.matcher.communicators.members(comm).map_or(self.setup.ranks(), Group::len);
        !self.setup.profile().singleton_buffering && size == 1
    }

    pub(super) fn cancel_send(&mut self, to: Rank, id: TransferId, sink: &mut impl Sink<Held = H>) {
        let peer = self.peer(to);
        let attempts = self.peers[peer].transfer.may_cancel(id)
            && match self.setup.profile().cancel_send {
                CancelSend::Ignore => false,
                CancelSend::Attempt => true,
                CancelSend::Any => sink.choose(Choice::Cancel, 2) == 0,
            };
        if attempts {
            self.note_packet_to(to);
            self.with_peer(peer, sink, |transfer, cx| transfer.cancel(id, cx));
        }
    }
}
