//! The thread that joins queue pairs and watches for lost peers and device errors.
//!
//! It talks to its peers' connectors over a TCP link of its own, which proves the job's secret and whose
//! end shows at once that a peer has died. Each side sends `ADDRESS` when it makes its queue pair, and `JOINED`
//! once it has the other's; on `JOINED` the queue pair is open. It makes no difference who starts, or if both do.

use super::abi::*;
use super::adapter::Adapter;
use super::port::{Address, PartitionKey};
use super::queue_pair::{JoinError, OUTAGE_MAX, PairAddress, QueuePair};
use crate::Region;
use crate::tcp::Tcp;
use crate::wake::Waker;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Arrival, Header, Link, LinkError, Route, Sent};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const ADDRESS: u64 = 1;
const JOINED: u64 = 2;

/// What a rank's own thread and its connector leave for each other.
#[derive(Default)]
pub(super) struct Connections {
    pub(super) pairs: FastMap<Rank, Arc<QueuePair>>,
    /// New queue pairs, whose peers have not been told of them.
    to_announce: Vec<Arc<QueuePair>>,
    pub(super) stopping: bool,
    pub(super) failure: Option<LinkError>,
}

pub(super) struct Shared {
    connections: Mutex<Connections>,
    pub(super) adapter: Arc<Adapter>,
    /// Whether the connections have a failure. Their lock orders it.
    pub(super) failed: AtomicBool,
    pub(super) rank_waker: Waker,
    pub(super) connector_waker: Arc<Waker>,
}

impl Shared {
    pub(super) fn new(adapter: Arc<Adapter>, control: &Tcp) -> std::io::Result<Shared> {
        let (connections, failed) = Default::default();
        Ok(Shared {
            connections,
            adapter,
            failed,
            rank_waker: Waker::new()?,
            connector_waker: control.waker(),
        })
    }

    pub(super) fn connections(&self) -> MutexGuard<'_, Connections> {
        self.connections.lock().expect("neither thread panics while it holds the connections")
    }

    /// The queue pair to a peer, which is made and announced if it is new.
    pub(super) fn pair(&self, peer: Rank) -> Result<Arc<QueuePair>, LinkError> {
        let mut connections = self.connections();
        if let Some(pair) = connections.pairs.get(&peer) {
            return Ok(pair.clone());
        }
        let pair = Arc::new(QueuePair::new(&self.adapter, peer).map_err(unconnected(peer))?);
        connections.pairs.insert(peer, pair.clone());
        connections.to_announce.push(pair.clone());
        self.connector_waker.wake();
        Ok(pair)
    }
}

fn unconnected(peer: Rank) -> impl Fn(String) -> LinkError {
    move |why| LinkError { peer: Some(peer), cause: format!("no verbs connection to rank {peer}: {why}") }
}

pub(super) struct Connector {
    pub(super) shared: Arc<Shared>,
    pub(super) control: Tcp,
    pub(super) not_ready_retries: u8,
}

impl Connector {
    /// Returns the TCP link still open, so that peers see this rank go only when it really does.
    pub(super) fn run(mut self) -> Tcp {
        if let Err(failure) = self.serve() {
            self.shared.connections().failure = Some(failure);
            self.shared.failed.store(true, Relaxed);
            self.shared.rank_waker.wake();
        }
        self.control
    }

    fn serve(&mut self) -> Result<(), LinkError> {
        while !self.shared.connections().stopping {
            self.announce()?;
            while let Some(Arrival::Packet { from, header, .. }) = self.control.poll(|_, _| true)? {
                self.handle_message(from, &header)?;
            }
            while let Some(event) = self.shared.adapter.context.next_event() {
                self.handle_event(event)?;
            }
            self.control.sleep_or(Some(self.shared.adapter.context.events()), Duration::MAX)?;
        }
        Ok(())
    }

    fn announce(&mut self) -> Result<(), LinkError> {
        let pairs = std::mem::take(&mut self.shared.connections().to_announce);
        pairs.iter().try_for_each(|pair| self.send(pair.peer, &encode(&pair.end)))
    }

    fn send(&mut self, peer: Rank, header: &Header) -> Result<(), LinkError> {
        match self.control.send(Route { peer, lane: 0 }, header, Region::EMPTY, None)? {
            Sent::Refused => Err(unconnected(peer)("it has stopped reading".into())),
            _ => Ok(()),
        }
    }

    fn handle_message(&mut self, peer: Rank, header: &Header) -> Result<(), LinkError> {
        let pair = self.shared.pair(peer)?;
        if header.used() == [JOINED] {
            return pair.open().map_err(unconnected(peer)).inspect(|()| self.shared.rank_waker.wake());
        }
        let other = decode(header).ok_or_else(|| "it sent a malformed address".to_string());
        other.and_then(|other| self.join(&pair, &other)).map_err(unconnected(peer))?;
        self.announce()?;
        self.send(peer, &Header::new([JOINED]))
    }

    /// Joins a queue pair to its peer's, waiting for a port that is down.
    fn join(&self, pair: &QueuePair, other: &PairAddress) -> Result<(), String> {
        let start = Instant::now();
        loop {
            match pair.join(other, self.not_ready_retries) {
                Ok(()) => return Ok(()),
                Err(JoinError::Unreachable(_))
                    if start.elapsed() < OUTAGE_MAX && !self.shared.connections().stopping =>
                {
                    std::thread::sleep(Duration::from_millis(100));
                }
                Err(JoinError::Unreachable(why) | JoinError::Fatal(why)) => return Err(why),
            }
        }
    }

    /// Ends the link on an asynchronous event from which the device does not recover.
    fn handle_event(&self, event: ibv_async_event) -> Result<(), LinkError> {
        let adapter = &self.shared.adapter;
        let name = adapter.context.api.event_name(event.event_type);
        let what = format!("{} reports: {name}", adapter.port.device);
        match event.event_type {
            IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                let peer = self
                    .shared
                    .connections()
                    .pairs
                    .values()
                    .find(|it| it.is(event.element))
                    .map(|it| it.peer);
                let whose =
                    peer.map(|peer| format!(", on the connection to rank {peer}")).unwrap_or_default();
                Err(LinkError { peer, cause: what + &whose })
            }
            IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR | IBV_EVENT_DEVICE_FATAL => {
                Err(LinkError { peer: None, cause: what })
            }
            // A port that goes down is among these. If it stays down, the device fails the packets that it retries.
            _ => Ok(()),
        }
    }
}

fn encode(end: &PairAddress) -> Header {
    let Address { gid, lid, mtu, partition, is_ethernet, needs_gid } = end.address;
    let ([lid_low, lid_high], [key_low, key_high]) = (lid.to_le_bytes(), partition.0.to_le_bytes());
    let port = [lid_low, lid_high, key_low, key_high, mtu, is_ethernet.into(), needs_gid.into(), end.reads];
    let (port, gid) = (u64::from_le_bytes(port), u128::from_le_bytes(gid));
    Header::new([ADDRESS, end.number.into(), end.first_packet.into(), port, gid as u64, (gid >> 64) as u64])
}

fn decode(header: &Header) -> Option<PairAddress> {
    let &[ADDRESS, number @ ..0x100_0000, first_packet @ ..0x100_0000, port, gid_low, gid_high] =
        header.used()
    else {
        return None;
    };
    let [lid_low, lid_high, key_low, key_high, mtu @ 1..=5, is_ethernet, needs_gid, reads @ 1..=255] =
        port.to_le_bytes()
    else {
        return None;
    };
    let address = Address {
        gid: (u128::from(gid_high) << 64 | u128::from(gid_low)).to_le_bytes(),
        lid: u16::from_le_bytes([lid_low, lid_high]),
        mtu,
        partition: PartitionKey(u16::from_le_bytes([key_low, key_high])),
        is_ethernet: is_ethernet != 0,
        needs_gid: needs_gid != 0,
    };
    Some(PairAddress { address, number: number as u32, first_packet: first_packet as u32, reads })
}
