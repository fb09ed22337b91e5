//! The receiver's side of the built-in protocols: asking for fragments or puts, and making gets.
//!
//! The `on_` functions return `None` for a packet or a completion that fits no receive.

use super::{Completion, Cx, Matched, Memory};
use crate::link::{Key, Remote, Sent};
use crate::matching::Owner;
use crate::packet::{Access, TransferId, TransferPacket};
use crate::peer::layer::{Invariants, debug_assert_holds, require};
use crate::peer::outbox::{Accepted, Piece};
use crate::profile::{Acknowledge, LinkProfile, Rendezvous};
use crate::{Rights, Span, Step};
use rendez_model::{Envelope, Slots};
use serde::{Deserialize, Serialize};

/// A matched message whose bytes are not all here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incoming {
    pub owner: Owner,
    envelope: Envelope,
    /// The sender's transfer.
    send: TransferId,
    into: Span,
    missing: u64,
    /// `None` if the bytes come in fragments.
    rdma: Option<Rdma>,
}

/// The gets and puts of a receive. It gets the bytes below `split`, and asks for puts of the rest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Rdma {
    key: Key,
    /// The start of the message at the sender, if that may be read.
    from: Option<Remote>,
    split: u64,
    gets: Pipeline,
    puts: Pipeline,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Pipeline {
    next: u64,
    in_flight: u32,
}

impl Pipeline {
    /// The next piece below `end`, if there is room for it.
    #[inline]
    fn next_piece(&mut self, id: TransferId, end: u64, link: &LinkProfile) -> Option<Piece> {
        let piece = Piece { id, offset: self.next, len: link.rdma_size.min(end - self.next) };
        (piece.len > 0 && self.in_flight < link.rdma_pipeline).then(|| {
            (self.next, self.in_flight) = (self.next + piece.len, self.in_flight + 1);
            piece
        })
    }

    #[inline]
    fn check(&self, end: u64, link: &LinkProfile) -> Invariants {
        require(self.next <= end, "gets and puts stay within their halves of a message")?;
        require(
            self.in_flight <= link.rdma_pipeline,
            "no more gets or puts are in flight than the pipeline holds",
        )?;
        require(
            self.next == end || self.in_flight == link.rdma_pipeline,
            "a get or a put waits only for a full pipeline",
        )
    }
}

/// The two halves of a message meet on a cache line's boundary, if its buffer starts on one.
const SPLIT_ALIGN: u64 = 64;

impl Rdma {
    /// Registers a receive's buffer, if the sender's offer allows gets or puts.
    fn plan(access: Access, into: Span, cx: &mut impl Cx) -> Option<Rdma> {
        let (from, split) = match (access, cx.link().rendezvous) {
            (Access::Copy, _) => return None,
            (Access::Put, _) => (None, 0),
            (Access::Get(from), Rendezvous::Both) => {
                (Some(from), (into.len / 2).next_multiple_of(SPLIT_ALIGN).min(into.len))
            }
            (Access::Get(from), _) => (Some(from), into.len),
        };
        let key = cx.register(into, Rights::Write)?;
        let (gets, puts) = (Pipeline { next: 0, in_flight: 0 }, Pipeline { next: split, in_flight: 0 });
        Some(Rdma { key, from, split, gets, puts })
    }
}

impl Incoming {
    #[inline]
    fn memory(&self, piece: Piece) -> Memory {
        Memory { span: self.into.part(piece.offset, piece.len), key: self.rdma.map(|rdma| rdma.key) }
    }

    /// Counts the bytes of a get, and after the last one tells the sender that its memory is no longer read.
    fn finish_get(&mut self, len: u64, cx: &mut impl Cx) -> Option<()> {
        let rdma = self.rdma.as_mut()?;
        rdma.gets.in_flight = rdma.gets.in_flight.checked_sub(1)?;
        // Only a peer that overstated its puts could take this below zero, and then only its own message is harmed.
        self.missing = self.missing.saturating_sub(len);
        if rdma.gets.in_flight == 0 && rdma.gets.next == rdma.split {
            cx.send_control(TransferPacket::Taken { send: self.send, len: rdma.split });
        }
        Some(())
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.missing == 0 && self.rdma.is_none_or(|rdma| rdma.gets.in_flight == 0)
    }

    /// Asks for a put or makes a get. False if neither pipeline has both room and a piece.
    #[inline]
    fn start_rdma(&mut self, id: TransferId, cx: &mut impl Cx) -> bool {
        let Some(rdma) = &mut self.rdma else { return false };
        // Puts are asked for first, so that the sender copies while this rank does.
        if let Some(Piece { offset, len, .. }) = rdma.puts.next_piece(id, self.into.len, cx.link()) {
            let into = Remote { address: cx.address(self.into.part(offset, len)), key: rdma.key };
            cx.send_control(TransferPacket::Put { send: self.send, recv: id, offset, len, into });
        } else if let Some(start) = rdma.from
            && let Some(piece) = rdma.gets.next_piece(id, rdma.split, cx.link())
        {
            cx.step(Step::Get);
            let from = Remote { address: start.address.wrapping_add(piece.offset), key: start.key };
            if cx.get(piece, self.memory(piece), from) == Sent::Done {
                self.finish_get(piece.len, cx).expect(COUNTS_GETS);
            }
        } else {
            return false;
        }
        true
    }

    #[inline]
    pub fn check(&self, link: &LinkProfile) -> Invariants {
        require(!self.is_over(), "a receive that is over is closed")?;
        require(
            self.missing <= self.into.len && self.into.len <= self.envelope.size,
            "a receive expects no more than its message, and no more than its buffer holds",
        )?;
        let Some(rdma) = &self.rdma else { return Ok(()) };
        require(self.into.len == self.envelope.size, "a truncated message is copied")?;
        rdma.gets.check(rdma.split, link)?;
        rdma.puts.check(self.into.len, link)
    }
}

/// The unfinished receives from one peer.
#[derive(Debug, Default, PartialEq)]
pub struct Receives(pub Slots<Incoming>);

const OPEN: &str = "the receive is still open";
const COUNTS_GETS: &str = "a receive counts its gets";

impl Receives {
    /// Answers the announcement of a matched message.
    pub fn start(&mut self, matched: Matched, cx: &mut impl Cx) {
        let Matched { owner, envelope, announcement, into, placed } = matched;
        // A truncated message is copied, since only an ACK can say where to stop.
        let whole = into.len == envelope.size && placed == 0 && into.len > 0;
        let rdma = if whole { Rdma::plan(announcement.access, into, cx) } else { None };
        let (send, missing) = (announcement.send, into.len - placed);
        let recv = self.0.insert(Incoming { owner, envelope, send, into, missing, rdma });
        if rdma.is_none() {
            cx.send_control(TransferPacket::Ack { send, recv, end: into.len });
        }
        self.advance(recv, cx);
    }

    pub fn memory(&self, piece: Piece) -> Option<Memory> {
        Some(self.0.get(piece.id)?.memory(piece))
    }

    pub fn on_fragment(&mut self, Piece { id, offset, len }: Piece, cx: &mut impl Cx) -> Option<()> {
        let fits =
            |receive: &&mut Incoming| receive.rdma.is_none() && len > 0 && offset + len <= receive.into.len;
        let receive = self.0.get_mut(id).filter(fits)?;
        receive.missing = receive.missing.checked_sub(len)?;
        cx.place(receive.into.part(offset, len));
        if cx.link().acknowledge == Acknowledge::Fragment {
            cx.step(Step::FragmentAck);
            cx.send_control(TransferPacket::FragmentAck { send: receive.send });
        }
        self.advance(id, cx);
        Some(())
    }

    pub fn on_placed(&mut self, id: TransferId, len: u64, cx: &mut impl Cx) -> Option<()> {
        let receive = self.0.get_mut(id)?;
        let puts = &mut receive.rdma.as_mut()?.puts;
        puts.in_flight = puts.in_flight.checked_sub(1)?;
        receive.missing = receive.missing.checked_sub(len)?;
        self.advance(id, cx);
        Some(())
    }

    pub fn on_accepted(&mut self, get: Accepted, sent: Sent, cx: &mut impl Cx) {
        if sent == Sent::Done {
            self.on_finished(get, cx).expect(COUNTS_GETS);
        }
    }

    pub fn on_finished(&mut self, Accepted { id, len, .. }: Accepted, cx: &mut impl Cx) -> Option<()> {
        self.0.get_mut(id)?.finish_get(len, cx)?;
        self.advance(id, cx);
        Some(())
    }

    /// Ends each transition of a receive: starts the puts and gets that may now go, and closes the receive if it
    /// is over.
    fn advance(&mut self, id: TransferId, cx: &mut impl Cx) {
        let receive = self.0.get_mut(id).expect(OPEN);
        while !receive.is_over() {
            if !receive.start_rdma(id, cx) {
                return debug_assert_holds(|| receive.check(cx.link()));
            }
        }
        let Incoming { owner, envelope, rdma, .. } = self.0.remove(id).expect(OPEN);
        if let Some(rdma) = rdma {
            cx.deregister(rdma.key);
        }
        cx.complete(Completion::received(owner, envelope));
    }
}
