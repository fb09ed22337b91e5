//! The thread that joins queue pairs and watches for lost peers and device errors.
//!
//! It talks to its peers' connectors over a TCP link of its own, which proves the job's secret and whose
//! end shows at once that a peer has died. Each side sends `END` when it makes its queue pair, and `JOINED`
//! once it has the other's; on `JOINED` the line is open. It makes no difference who starts, or if both do.

use super::abi::*;
use super::adapter::Adapter;
use super::line::{End, Line};
use super::port::Address;
use crate::Region;
use crate::tcp::Tcp;
use crate::wake::Bell;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Arrival, Header, Link, LinkError, Route, Sent};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

const END: u64 = 1;
const JOINED: u64 = 2;

/// What a rank's own thread and its connector leave for each other.
#[derive(Default)]
pub(super) struct Desk {
    pub(super) lines: FastMap<Rank, Arc<Line>>,
    /// New lines, whose peers have not been told of them.
    to_announce: Vec<Arc<Line>>,
    pub(super) dismissed: bool,
    pub(super) failure: Option<LinkError>,
}

pub(super) struct Shared {
    desk: Mutex<Desk>,
    pub(super) adapter: Arc<Adapter>,
    /// Whether the desk has a failure. The desk's lock orders it.
    pub(super) failed: AtomicBool,
    pub(super) rank_bell: Bell,
    pub(super) connector_bell: Arc<Bell>,
}

impl Shared {
    pub(super) fn new(adapter: Arc<Adapter>, control: &Tcp) -> std::io::Result<Shared> {
        let (desk, failed) = Default::default();
        Ok(Shared { desk, adapter, failed, rank_bell: Bell::new()?, connector_bell: control.bell() })
    }

    pub(super) fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().expect("neither thread panics while it holds the desk")
    }

    /// The line to a peer, which is made and announced if it is new.
    pub(super) fn line(&self, peer: Rank) -> Result<Arc<Line>, LinkError> {
        let mut desk = self.desk();
        if let Some(line) = desk.lines.get(&peer) {
            return Ok(line.clone());
        }
        let line = Arc::new(Line::new(&self.adapter, peer).map_err(unconnected(peer))?);
        desk.lines.insert(peer, line.clone());
        desk.to_announce.push(line.clone());
        self.connector_bell.ring();
        Ok(line)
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
            self.shared.desk().failure = Some(failure);
            self.shared.failed.store(true, Relaxed);
            self.shared.rank_bell.ring();
        }
        self.control
    }

    fn serve(&mut self) -> Result<(), LinkError> {
        while !self.shared.desk().dismissed {
            self.announce()?;
            while let Some(Arrival::Packet { from, header, .. }) = self.control.poll(|_, _| true)? {
                self.hear(from, &header)?;
            }
            while let Some(event) = self.shared.adapter.context.next_event() {
                self.judge(event)?;
            }
            self.control.sleep_or(Some(self.shared.adapter.context.events()), Duration::MAX)?;
        }
        Ok(())
    }

    fn announce(&mut self) -> Result<(), LinkError> {
        let lines = std::mem::take(&mut self.shared.desk().to_announce);
        lines.iter().try_for_each(|line| self.tell(line.peer, &encode(&line.end)))
    }

    fn tell(&mut self, peer: Rank, header: &Header) -> Result<(), LinkError> {
        match self.control.send(Route { peer, lane: 0 }, header, Region::EMPTY, None)? {
            Sent::Refused => Err(unconnected(peer)("it has stopped reading".into())),
            _ => Ok(()),
        }
    }

    fn hear(&mut self, peer: Rank, header: &Header) -> Result<(), LinkError> {
        let line = self.shared.line(peer)?;
        if header.used() == [JOINED] {
            return line.open().map_err(unconnected(peer)).inspect(|()| self.shared.rank_bell.ring());
        }
        let other = decode(header).ok_or_else(|| "it sent a malformed address".to_string());
        other.and_then(|other| line.join(&other, self.not_ready_retries)).map_err(unconnected(peer))?;
        self.announce()?;
        self.tell(peer, &Header::new([JOINED]))
    }

    fn judge(&self, event: ibv_async_event) -> Result<(), LinkError> {
        let adapter = &self.shared.adapter;
        let name = adapter.context.api.event_name(event.event_type);
        let what = format!("{} reports: {name}", adapter.port.device);
        match event.event_type {
            IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                let peer =
                    self.shared.desk().lines.values().find(|it| it.is(event.element)).map(|it| it.peer);
                let whose =
                    peer.map(|peer| format!(", on the connection to rank {peer}")).unwrap_or_default();
                Err(LinkError { peer, cause: what + &whose })
            }
            IBV_EVENT_PORT_ERR if event.port() != i32::from(adapter.port.number) => Ok(()),
            IBV_EVENT_PORT_ERR | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR | IBV_EVENT_DEVICE_FATAL => {
                Err(LinkError { peer: None, cause: what })
            }
            _ => Ok(()),
        }
    }
}

fn encode(end: &End) -> Header {
    let Address { gid, lid, mtu, ethernet, needs_gid } = end.address;
    let ([lid_low, lid_high], gid) = (lid.to_le_bytes(), u128::from_le_bytes(gid));
    let port =
        u64::from_le_bytes([lid_low, lid_high, mtu, ethernet.into(), needs_gid.into(), end.reads, 0, 0]);
    Header::new([END, end.number.into(), end.first_packet.into(), port, gid as u64, (gid >> 64) as u64])
}

fn decode(header: &Header) -> Option<End> {
    let &[END, number @ ..0x100_0000, first_packet @ ..0x100_0000, port, gid_low, gid_high] = header.used()
    else {
        return None;
    };
    let [lid_low, lid_high, mtu @ 1..=5, ethernet, needs_gid, reads @ 1..=255, 0, 0] = port.to_le_bytes()
    else {
        return None;
    };
    let gid = (u128::from(gid_high) << 64 | u128::from(gid_low)).to_le_bytes();
    let lid = u16::from_le_bytes([lid_low, lid_high]);
    let address = Address { gid, lid, mtu, ethernet: ethernet != 0, needs_gid: needs_gid != 0 };
    Some(End { address, number: number as u32, first_packet: first_packet as u32, reads })
}
