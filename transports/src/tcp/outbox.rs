//! What has been accepted for a peer and is not yet in its socket.

use super::frame::Frame;
use super::socket;
use crate::Region;
use rendez_protocols::link::{Key, Token};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{Shutdown, TcpStream};

/// Orders are refused once this many copied bytes are waiting.
const BYTES_MAX: usize = 256 << 10;
/// Orders are refused once this many loans are waiting.
const LOANS_MAX: usize = 128;
/// The most separate ranges in one write.
const PARTS_MAX: usize = 33;

/// Who waits for a loan to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lender {
    /// The call in progress, which will [`Outbox::settle_call_loan`] it.
    Call,
    /// A send or a put.
    Order(Token),
    /// A peer's get from this registration.
    Get(Key),
}

/// Memory that is written from where it lies.
#[derive(Debug)]
struct Loan {
    /// The loan is written before `bytes[at]`.
    at: usize,
    rest: Region,
    lender: Lender,
}

/// Copied bytes and loans, in the order of the stream.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    /// How many of `bytes` have been written.
    sent: usize,
    loans: VecDeque<Loan>,
    /// Orders whose loans have ended.
    pub(super) finished: Vec<Token>,
    /// The write that failed. Nothing is written after it.
    pub(super) failure: Option<io::Error>,
    /// Whether the rank's own thread has tried to write since the background thread last looked.
    pub(super) written_by_rank: bool,
}

impl Outbox {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.loans.is_empty()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.copied() >= BYTES_MAX || self.loans.len() >= LOANS_MAX
    }

    /// How many copied bytes are waiting.
    #[inline]
    pub(super) fn copied(&self) -> usize {
        self.bytes.len() - self.sent
    }

    /// The registrations that unanswered gets read.
    pub(super) fn gets(&self) -> impl Iterator<Item = Key> {
        self.loans.iter().filter_map(|loan| if let Lender::Get(key) = loan.lender { Some(key) } else { None })
    }

    /// Queues a frame and a copy of its bytes.
    #[inline]
    pub(super) fn copy(&mut self, frame: &Frame, bytes: Region) {
        frame.encode(&mut self.bytes);
        bytes.with_bytes(|bytes| self.bytes.extend_from_slice(bytes));
    }

    /// Queues a frame whose bytes stay where they are.
    pub(super) fn lend(&mut self, frame: &Frame, bytes: Region, lender: Lender) {
        frame.encode(&mut self.bytes);
        self.loans.push_back(Loan { at: self.bytes.len(), rest: bytes, lender });
    }

    /// Settles what is left of the current call's loan: under the token, or else by a copy. Returns whether
    /// the memory is still in use.
    pub(super) fn settle_call_loan(&mut self, token: Option<Token>) -> bool {
        let Some(loan) = self.loans.pop_back_if(|loan| loan.lender == Lender::Call) else { return false };
        match token {
            Some(token) => self.loans.push_back(Loan { lender: Lender::Order(token), ..loan }),
            None => loan.rest.with_bytes(|rest| self.bytes.extend_from_slice(rest)),
        }
        token.is_some()
    }

    /// Writes until everything has gone or the socket is full.
    pub(super) fn flush(&mut self, socket: &TcpStream) {
        while !self.is_empty() && self.failure.is_none() {
            match self.write(socket) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => self.fail(socket, error),
            }
        }
        if self.failure.is_some() {
            self.bytes.clear();
            self.loans.clear();
            self.sent = 0;
        }
    }

    /// Ends the stream. The reader reports it, since only it can tell whether the peer said goodbye.
    pub(super) fn fail(&mut self, socket: &TcpStream, error: io::Error) {
        self.failure.get_or_insert(error);
        // It fails only if the connection is already gone.
        let _ = socket.shutdown(Shutdown::Both);
    }

    /// One system call. Returns whether it took all that it was given.
    fn write(&mut self, socket: &TcpStream) -> io::Result<bool> {
        let mut parts = [IoSlice::new(&[]); PARTS_MAX];
        let (mut count, mut from) = (0, self.sent);
        let mut loans = self.loans.iter();
        for loan in loans.by_ref().take(PARTS_MAX / 2) {
            parts[count] = IoSlice::new(&self.bytes[from..loan.at]);
            parts[count + 1] = socket::source(&loan.rest);
            (count, from) = (count + 2, loan.at);
        }
        parts[count] = IoSlice::new(&self.bytes[from..loans.next().map_or(self.bytes.len(), |loan| loan.at)]);
        let parts = &parts[..=count];
        let offered: usize = parts.iter().map(|part| part.len()).sum();
        let written = socket::write(socket, parts)?;
        self.advance(written);
        Ok(written == offered)
    }

    fn advance(&mut self, mut written: usize) {
        while let Some(loan) = self.loans.front_mut() {
            let before = written.min(loan.at - self.sent);
            let within = (written - before).min(loan.rest.len());
            self.sent += before;
            written -= before + within;
            loan.rest = loan.rest.part(within, loan.rest.len() - within);
            if self.sent < loan.at || !loan.rest.is_empty() {
                break;
            }
            if let Lender::Order(token) = loan.lender {
                self.finished.push(token);
            }
            self.loans.pop_front();
        }
        self.sent += written;
        if self.sent == self.bytes.len() || self.sent >= BYTES_MAX {
            self.bytes.drain(..self.sent);
            self.loans.iter_mut().for_each(|loan| loan.at -= self.sent);
            self.sent = 0;
        }
    }
}
