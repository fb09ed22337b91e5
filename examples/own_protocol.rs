//! The tutorial's transfer protocol, in which the receiver pulls a long message one fragment at a time.
//! Try `cargo run --example own_protocol -- check examples/protocols/sizes.toml --set transfer=pull`.
#![allow(missing_docs, reason = "the comment on each packet explains its fields")]

use rendez::plugin::*;

/// `send` and `recv` number a transfer at its sender and at its receiver.
#[derive(Clone, Copy, Debug, Wire)]
pub enum Packet {
    /// Send me `len` bytes from `offset`.
    Pull { send: TransferId, recv: TransferId, offset: u64, len: u64 },
    /// Here they are, as the payload.
    Data { recv: TransferId },
    /// I have all that I want.
    Done { send: TransferId },
}

/// All that one rank keeps about one peer.
#[derive(Debug, Default, PartialEq, State)]
pub struct Pull {
    sends: Slots<SendRequest>,
    receives: Slots<Receive>,
}

#[derive(Debug, PartialEq, State)]
struct Receive {
    matched: Matched,
    placed: u64,
}

impl Transfer for Pull {
    type Packet = Packet;

    fn start_send(&mut self, send: &SendRequest, cx: &mut impl TransferContext<Packet>) -> Started {
        if cx.may_send_eager(send) {
            cx.send_eager(send);
            return Started::Complete;
        }
        let id = self.sends.insert(*send);
        cx.announce(send, id);
        Started::Transfer(id)
    }

    fn on_match(&mut self, matched: Matched, cx: &mut impl TransferContext<Packet>) {
        let recv = self.receives.insert(Receive { matched, placed: 0 });
        self.pull_next(recv, cx);
    }

    fn on_packet(
        &mut self,
        packet: Packet,
        payload_len: u64,
        cx: &mut impl TransferContext<Packet>,
    ) -> Result<(), ProtocolError> {
        match packet {
            Packet::Pull { send, recv, offset, len } => {
                let send = self.sends.get(send).ok_or(ProtocolError)?;
                cx.send_payload(Packet::Data { recv }, send.data.part(offset, len));
            }
            Packet::Data { recv } => {
                let receive = self.receives.get_mut(recv).ok_or(ProtocolError)?;
                cx.place(receive.matched.into.part(receive.placed, payload_len));
                receive.placed += payload_len;
                self.pull_next(recv, cx);
            }
            Packet::Done { send } => {
                let send = self.sends.remove(send).ok_or(ProtocolError)?;
                cx.complete(Completion::sent(send.owner));
            }
        }
        Ok(())
    }
}

impl Pull {
    /// Asks for the next fragment of a message, or ends its receive.
    fn pull_next(&mut self, recv: TransferId, cx: &mut impl TransferContext<Packet>) {
        let &Receive { matched, placed } = self.receives.get(recv).expect("the receive is open");
        let send = matched.announcement.send;
        let len = cx.link().fragment_size.min(matched.into.len - placed);
        if len > 0 {
            cx.send_control(Packet::Pull { send, recv, offset: placed, len });
        } else {
            self.receives.remove(recv);
            cx.send_control(Packet::Done { send });
            cx.complete(Completion::received(matched.owner, matched.envelope));
        }
    }
}

impl Layer for Pull {
    fn check(&self, _: &LinkProfile) -> Invariants {
        let mut receives = self.receives.iter();
        require(receives.all(|(_, it)| it.placed < it.matched.into.len), "a full receive is closed")
    }
}

fn main() -> std::process::ExitCode {
    rendez::Command::new().transfer::<Pull>("pull").main()
}
