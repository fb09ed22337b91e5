//! Receiver-initiated rendezvous, as a transfer protocol.
//!
//! A receiver that posts its receive first *invites* the message, and the sender then streams it with no handshake.
//! A message that nobody has invited waits for an ordinary clear-to-send. Nothing is sent eagerly.
//!
//! The seeded bug overlooks that an invitation and the message that it is for can cross on the wire:
//!
//! ```text
//! cargo run --example receiver_initiated -- check examples/protocols/crossing.toml --set transfer=invited-buggy
//! cargo run --example receiver_initiated -- check examples/protocols/crossing.toml --set transfer=invited
//! ```
#![allow(missing_docs, reason = "the comment on each packet explains its fields")]

use rendez::plugin::*;

/// `send` and `recv` number a transfer at its sender and at its receiver.
#[derive(Clone, Copy, Debug, Wire)]
pub enum Packet {
    /// A receive is posted, and will take the first message that it accepts.
    Invite(Invitation),
    /// An uninvited message has been matched.
    Clear { send: TransferId, recv: TransferId, room: u64 },
    /// The payload belongs at `offset`.
    Data { recv: TransferId, offset: u64 },
    /// The message is matched, and all in place.
    Done { send: TransferId },
    /// The program cancels an invited receive.
    Retract { recv: TransferId },
    /// The invitation was still unused, and has been dropped.
    Retracted { recv: TransferId },
}

/// What a sender knows of a posted receive.
#[derive(Clone, Copy, Debug, PartialEq, State)]
pub struct Invitation {
    recv: TransferId,
    comm: Comm,
    /// `None` accepts any.
    tag: Option<Tag>,
    room: u64,
}

impl Invitation {
    fn accepts(&self, send: &SendRequest) -> bool {
        self.comm == send.comm && self.tag.is_none_or(|tag| tag == send.tag)
    }
}

/// A receive that has invited a message, or has been matched.
#[derive(Debug, PartialEq, State)]
struct Receive {
    owner: Owner,
    into: Span,
    /// `None` until the match, which may come after the bytes.
    matched: Option<Matched>,
    placed: u64,
}

/// One rank's state for one peer.
#[derive(Debug, Default, PartialEq, State)]
pub struct Invited<const BUGGY: bool> {
    sends: Slots<SendRequest>,
    /// The sends that have been neither invited nor cleared, oldest first.
    unanswered: Vec<TransferId>,
    /// The peer's invitations that no send has used.
    invitations: Vec<Invitation>,
    receives: Slots<Receive>,
}

impl<const BUGGY: bool> Invited<BUGGY> {
    /// Sends as much of a message as its receive has room for.
    fn stream(&mut self, id: TransferId, recv: TransferId, room: u64, cx: &mut impl TransferContext<Packet>) {
        self.unanswered.retain(|&other| other != id);
        let data = self.sends.get(id).expect("a send is open until it is done").data;
        for (offset, fragment) in data.part(0, data.len.min(room)).chunks(cx.link().fragment_size) {
            cx.send_payload(Packet::Data { recv, offset }, fragment);
        }
    }

    /// The receive that has invited a message for this owner, and has not been matched.
    fn invited_by(&self, owner: Owner) -> Option<TransferId> {
        let is_meant = |receive: &Receive| receive.owner == owner && receive.matched.is_none();
        self.receives.iter().find(|(_, receive)| is_meant(receive)).map(|(recv, _)| recv)
    }

    fn complete_if_full(&mut self, recv: TransferId, cx: &mut impl TransferContext<Packet>) {
        if let Some(&Receive { matched: Some(matched), placed, .. }) = self.receives.get(recv)
            && placed == matched.into.len
        {
            self.receives.remove(recv);
            cx.send_control(Packet::Done { send: matched.announcement.send });
            cx.complete(Completion::received(matched.owner, matched.envelope));
        }
    }
}

impl<const BUGGY: bool> Transfer for Invited<BUGGY> {
    type Packet = Packet;

    fn start_send(&mut self, send: &SendRequest, cx: &mut impl TransferContext<Packet>) -> Started {
        let id = self.sends.insert(*send);
        cx.announce(send, id);
        self.unanswered.push(id);
        if let Some(at) = self.invitations.iter().position(|invitation| invitation.accepts(send)) {
            let Invitation { recv, room, .. } = self.invitations.remove(at);
            self.stream(id, recv, room, cx);
        }
        Started::Transfer(id)
    }

    fn on_posted(&mut self, posted: Posted, cx: &mut impl TransferContext<Packet>) {
        // The sender cannot know of a wildcard that would take the message first, so such a receive invites nothing.
        if let Posted { owner, comm, tag, into, has_rival: false } = posted {
            let recv = self.receives.insert(Receive { owner, into, matched: None, placed: 0 });
            cx.send_control(Packet::Invite(Invitation { recv, comm, tag, room: into.len }));
        }
    }

    fn on_match(&mut self, matched: Matched, cx: &mut impl TransferContext<Packet>) {
        let Matched { owner, into, announcement, .. } = matched;
        let recv = self.invited_by(owner).unwrap_or_else(|| {
            let recv = self.receives.insert(Receive { owner, into, matched: None, placed: 0 });
            cx.send_control(Packet::Clear { send: announcement.send, recv, room: into.len });
            recv
        });
        self.receives.get_mut(recv).expect("it was found or added").matched = Some(matched);
        self.complete_if_full(recv, cx);
    }

    fn cancel_receive(&mut self, owner: Owner, cx: &mut impl TransferContext<Packet>) {
        match self.invited_by(owner) {
            // The message may be on its way, so the sender decides.
            Some(recv) => cx.send_control(Packet::Retract { recv }),
            None => cx.complete(Completion::cancelled(owner)),
        }
    }

    fn on_packet(
        &mut self,
        packet: Packet,
        payload_len: u64,
        cx: &mut impl TransferContext<Packet>,
    ) -> Result<(), ProtocolError> {
        match packet {
            Packet::Invite(invitation) => {
                // Packets arrive in order. So an unanswered send that the invitation accepts had not arrived when
                // the receive was posted, and the oldest of those is the one that the receive takes.
                let is_accepted =
                    |id: &TransferId| self.sends.get(*id).is_some_and(|it| invitation.accepts(it));
                match self.unanswered.iter().copied().find(is_accepted) {
                    // The seeded bug: the invitation is kept for the next send, although its message has left.
                    Some(id) if !BUGGY => self.stream(id, invitation.recv, invitation.room, cx),
                    _ => self.invitations.push(invitation),
                }
            }
            Packet::Clear { send, recv, room } => self.stream(send, recv, room, cx),
            Packet::Done { send } => {
                cx.complete(Completion::sent(self.sends.remove(send).ok_or(ProtocolError)?.owner));
            }
            Packet::Data { recv, offset } => {
                let receive = self.receives.get_mut(recv).ok_or(ProtocolError)?;
                cx.place(receive.into.part(offset, payload_len));
                receive.placed += payload_len;
                self.complete_if_full(recv, cx);
            }
            Packet::Retract { recv } => {
                if let Some(at) = self.invitations.iter().position(|invitation| invitation.recv == recv) {
                    self.invitations.remove(at);
                    cx.send_control(Packet::Retracted { recv });
                }
            }
            Packet::Retracted { recv } => {
                let receive = self.receives.remove(recv).ok_or(ProtocolError)?;
                cx.complete(Completion::cancelled(receive.owner));
            }
        }
        Ok(())
    }
}

impl<const BUGGY: bool> Layer for Invited<BUGGY> {
    fn accepts(link: &LinkProfile) -> Invariants {
        require(link.rails == 1 && link.promote_after == 0, "packets take one lane, and so stay in order")
    }

    fn check(&self, _: &LinkProfile) -> Invariants {
        let fits = |(_, receive): (_, &Receive)| receive.placed <= receive.into.len;
        require(self.receives.iter().all(fits), "a receive gets no more bytes than it has room for")
    }
}

/// `rendez`, with the protocol and with its buggy twin.
pub fn main() -> std::process::ExitCode {
    rendez::Command::new()
        .transfer::<Invited<false>>("invited")
        .transfer::<Invited<true>>("invited-buggy")
        .main()
}
