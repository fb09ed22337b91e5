//! How the two ends of a new connection prove the job's secret to each other, without revealing it.
//!
//! The acceptor sends a nonce. The dialer sends its rank, a nonce of its own, and a proof; the acceptor
//! sends a proof. A proof is SipHash-2-4, keyed by the secret, of the role, both ranks and both nonces.

use super::socket;
use crate::Region;
use rendez_model::Rank;
use siphasher::sip128::SipHasher;
use std::io::{self, IoSlice};
use std::net::TcpStream;

type Block = [u8; 16];

/// The first bytes of a hello. They change with the stream's format.
const MAGIC: &[u8; 12] = b"rendez-tcp-1";

/// Who this end is.
#[derive(Clone, Copy)]
pub(super) struct Credentials {
    pub(super) rank: Rank,
    pub(super) ranks: u32,
    pub(super) secret: Block,
}

impl Credentials {
    fn proof(&self, role: &[u8], dialer: Rank, acceptor: Rank, nonces: [Block; 2]) -> Block {
        let text = [role, &dialer.0.to_le_bytes(), &acceptor.0.to_le_bytes(), nonces.as_flattened()].concat();
        SipHasher::new_with_key(&self.secret).hash(&text).as_bytes()
    }
}

#[derive(Clone, Copy)]
enum Awaiting {
    Nonce {
        peer: Rank,
    },
    Proof {
        peer: Rank,
        expected: Block,
    },
    Hello {
        nonce: Block,
    },
    /// The end of the connection: it is the loser of two that were dialed at once.
    End,
}

/// A connection that cannot be used yet.
pub(super) struct Handshake {
    pub(super) socket: TcpStream,
    awaiting: Awaiting,
    heard: [Block; 3],
    count: usize,
}

/// How far a handshake has come.
pub(super) enum HandshakeStep {
    Unfinished,
    /// The dialer is this rank of the job. It waits to be [confirmed](Handshake::confirm) with the proof.
    Caller(Rank, Block),
    /// The acceptor is the rank that was dialed, and has taken the connection.
    Accepted(Rank),
}

impl Handshake {
    fn new(socket: TcpStream, awaiting: Awaiting) -> Handshake {
        Handshake { socket, awaiting, heard: [[0; 16]; 3], count: 0 }
    }

    pub(super) fn dialed(socket: TcpStream, peer: Rank) -> Handshake {
        Handshake::new(socket, Awaiting::Nonce { peer })
    }

    pub(super) fn accepted(socket: TcpStream) -> io::Result<Handshake> {
        let nonce = nonce()?;
        let handshake = Handshake::new(socket, Awaiting::Hello { nonce });
        handshake.write(&nonce)?;
        Ok(handshake)
    }

    pub(super) fn confirm(&self, proof: &Block) -> io::Result<()> {
        self.write(proof)
    }

    /// Reads no more than the next message, so that what follows the handshake stays in the socket.
    pub(super) fn advance(&mut self, me: &Credentials) -> io::Result<HandshakeStep> {
        let size = if matches!(self.awaiting, Awaiting::Hello { .. }) { 48 } else { 16 };
        let room = &mut self.heard.as_flattened_mut()[self.count..size];
        self.count += socket::read(&self.socket, Region::EMPTY, room)?.unwrap_or(0);
        if self.count < size {
            return Ok(HandshakeStep::Unfinished);
        }
        self.count = 0;
        let [first, second, third] = self.heard;
        match std::mem::replace(&mut self.awaiting, Awaiting::End) {
            Awaiting::Nonce { peer } => {
                let nonces = [first, nonce()?];
                let proof = me.proof(b"dial", me.rank, peer, nonces);
                self.write(&[&MAGIC[..], &me.rank.0.to_le_bytes(), &nonces[1], &proof].concat())?;
                self.awaiting = Awaiting::Proof { peer, expected: me.proof(b"take", me.rank, peer, nonces) };
                Ok(HandshakeStep::Unfinished)
            }
            Awaiting::Proof { peer, expected } if same(first, expected) => Ok(HandshakeStep::Accepted(peer)),
            Awaiting::Hello { nonce } => {
                let peer = Rank(u32::from_le_bytes([first[12], first[13], first[14], first[15]]));
                let proof = |role| me.proof(role, peer, me.rank, [nonce, second]);
                let known = first.starts_with(MAGIC) && peer.0 < me.ranks && peer != me.rank;
                if known && same(third, proof(b"dial")) {
                    Ok(HandshakeStep::Caller(peer, proof(b"take")))
                } else {
                    Err(unproved())
                }
            }
            Awaiting::Proof { .. } | Awaiting::End => Err(unproved()),
        }
    }

    /// A new socket always has room for one message.
    fn write(&self, message: &[u8]) -> io::Result<()> {
        let whole = socket::write(&self.socket, &[IoSlice::new(message)])? == message.len();
        if whole { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }
}

fn nonce() -> io::Result<Block> {
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(nonce)
}

/// Compares in a time that does not depend on where they differ.
fn same(a: Block, b: Block) -> bool {
    u128::from_ne_bytes(a) ^ u128::from_ne_bytes(b) == 0
}

fn unproved() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "what listens there does not know the job's secret")
}
