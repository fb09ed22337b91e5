//! What the UDP link keeps for one peer: its reliability layer, the streams above that, and the faults injected below.

use super::stream::Stream;
use super::wire::{self, Admission, Stamp};
use super::{Counts, failure};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use rendez_model::Rank;
use rendez_protocols::Deadline;
use rendez_protocols::link::LinkError;
use rendez_protocols::profile::LinkProfile;
use rendez_protocols::reliability::{Datagram, Endpoint, Output, Stimulus, Unreliability};
use rustix::io::Errno;
use std::net::{SocketAddr, UdpSocket};

/// With so many bytes that its rank has not polled, a peer's parcels are discarded, and its layer sends them again.
const INCOMING_BYTES_MAX: usize = 4 << 20;
/// A timer runs twice as long for each second time that it fires unanswered, up to so many doublings. A peer that has no
/// processor for a while is then not flooded.
const DOUBLINGS_MAX: u32 = 7;
/// How long a datagram that is to be overtaken waits for another.
const HOLD_NS: u64 = 100_000;
/// A peer that has not answered once in this time cannot be reached.
const FIRST_ANSWER_NS: u64 = 30_000_000_000;

/// What all the peers of one rank share.
pub(super) struct Port {
    pub rank: Rank,
    pub secret: [u8; 16],
    pub socket: std::sync::Arc<UdpSocket>,
    pub profile: LinkProfile,
    pub allowed: Unreliability,
    pub random: ChaCha8Rng,
    pub counts: Counts,
    pub scratch: Vec<u8>,
}

pub(super) struct Peer {
    rank: Rank,
    address: SocketAddr,
    layer: Endpoint,
    deadline: Deadline,
    /// How often the timer has fired since the peer was last heard.
    unanswered: u32,
    /// When the link first had to do with the peer, until the peer is heard.
    silent_since_ns: Option<u64>,
    /// What waits for the layer to have room.
    pub outgoing: Stream,
    /// What the layer has delivered and the rank has not polled.
    pub incoming: Stream,
    /// Whether it is in the link's queue of peers with something delivered.
    pub is_queued: bool,
    next_serial: u64,
    admission: Admission,
    /// A datagram that waits to be overtaken, and for how long.
    held: Option<Vec<u8>>,
    held_until: Deadline,
}

impl Peer {
    pub fn new(rank: Rank, address: SocketAddr, profile: &LinkProfile, now_ns: u64) -> Peer {
        Peer {
            rank,
            address,
            layer: Endpoint::new(profile, false),
            deadline: Deadline::default(),
            unanswered: 0,
            silent_since_ns: Some(now_ns),
            outgoing: Stream::default(),
            incoming: Stream::default(),
            is_queued: false,
            next_serial: 0,
            admission: Admission::default(),
            held: None,
            held_until: Deadline::default(),
        }
    }

    /// When [`Peer::on_time`] next has something to do.
    pub fn due_ns(&self) -> u64 {
        [self.deadline, self.held_until].into_iter().filter_map(Deadline::due_ns).min().unwrap_or(u64::MAX)
    }

    /// Gives the layer what waits for it, while it has room.
    pub fn fill_window(&mut self, port: &mut Port, now_ns: u64) -> Result<(), LinkError> {
        while self.outgoing.len() > 0 && self.layer.has_room(&port.profile) {
            let parcel = self.outgoing.pop_parcel(&mut port.scratch);
            self.step(Stimulus::Send(parcel), port, now_ns)?;
        }
        Ok(())
    }

    pub fn on_datagram(
        &mut self,
        serial: u64,
        datagram: Datagram,
        port: &mut Port,
        now_ns: u64,
    ) -> Result<(), LinkError> {
        (self.unanswered, self.silent_since_ns) = (0, None);
        let is_full = datagram.parcel.is_some() && self.incoming.len() >= INCOMING_BYTES_MAX;
        if is_full || !self.admission.admits(serial, port.allowed) {
            port.counts.discarded += 1;
            return Ok(());
        }
        self.step(Stimulus::Datagram(datagram), port, now_ns)?;
        self.fill_window(port, now_ns)
    }

    /// Does whatever is due.
    pub fn on_time(&mut self, port: &mut Port, now_ns: u64) -> Result<(), LinkError> {
        if self.held_until.expires(now_ns) {
            self.release_held(port)?;
        }
        if !self.deadline.expires(now_ns) {
            return Ok(());
        }
        if self.silent_since_ns.is_some_and(|since| now_ns - since > FIRST_ANSWER_NS) {
            let cause = format_args!("{} has not answered; a firewall may stop UDP", self.address);
            return Err(failure(self.rank, cause));
        }
        self.unanswered = self.unanswered.saturating_add(1);
        port.counts.timeouts += 1;
        self.step(Stimulus::Timeout, port, now_ns)?;
        self.fill_window(port, now_ns)
    }

    fn step(&mut self, stimulus: Stimulus, port: &mut Port, now_ns: u64) -> Result<(), LinkError> {
        let mut output = Output::default();
        self.layer.step(stimulus, &port.profile, &mut output).map_err(|fault| failure(self.rank, fault))?;
        let factor = 1 << (self.unanswered / 2).min(DOUBLINGS_MAX);
        self.deadline.update(now_ns, self.layer.timer_ns(&port.profile).map(|ns| ns.saturating_mul(factor)));
        output.delivered.iter().for_each(|parcel| self.incoming.push_parcel(parcel));
        output.datagrams.into_iter().try_for_each(|datagram| self.transmit(datagram, port, now_ns))
    }

    /// Sends a datagram, with the faults that the profile asks for.
    fn transmit(&mut self, datagram: Datagram, port: &mut Port, now_ns: u64) -> Result<(), LinkError> {
        let LinkProfile { loss, duplication, reordering, .. } = port.profile;
        let [is_lost, is_duplicated, is_held] =
            [loss, duplication, reordering].map(|share| share.includes(port.random.next_u64()));
        let stamp = Stamp { from: port.rank, to: self.rank, serial: self.next_serial };
        self.next_serial += 1;
        port.counts.transmitted += 1;
        if is_lost {
            port.counts.dropped += 1;
            return Ok(());
        }
        let bytes = wire::seal(&port.secret, stamp, datagram);
        if is_duplicated {
            self.write(&bytes, port)?;
        }
        if is_held && self.held.is_none() {
            self.held = Some(bytes);
            self.held_until.update(now_ns, Some(HOLD_NS));
            return Ok(());
        }
        self.write(&bytes, port)?;
        self.release_held(port)
    }

    fn release_held(&mut self, port: &Port) -> Result<(), LinkError> {
        self.held_until = Deadline::default();
        self.held.take().map_or(Ok(()), |bytes| self.write(&bytes, port))
    }

    /// A datagram for which the kernel has no room is lost like any other.
    fn write(&self, bytes: &[u8], port: &Port) -> Result<(), LinkError> {
        match rustix::net::sendto(&port.socket, bytes, rustix::net::SendFlags::empty(), &self.address) {
            Ok(_) | Err(Errno::AGAIN | Errno::NOBUFS | Errno::INTR) => Ok(()),
            Err(error) => Err(failure(self.rank, format_args!("cannot send to {}: {error}", self.address))),
        }
    }
}
