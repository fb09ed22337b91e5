//! What ranks and their supervisor tell each other, outside the links.

use super::system::MemoryDomain;
use crate::Links;
use rendez_model::finding::Wait;
use rendez_model::{Property, Rank, Site, Stop};
use rendez_protocols::link::Abilities;
use rendez_protocols::{Footprint, Profile};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};
use std::time::SystemTime;

/// Changes whenever these messages do, since ranks on other hosts may run another build.
pub(crate) const VERSION: &str = concat!("rendez ", env!("CARGO_PKG_VERSION"));

/// The variable that gives a rank its connection to the supervisor.
pub(crate) const CONTROL_FD: &str = "RENDEZ_CONTROL_FD";

const FRAME_BYTES_MAX: usize = 1 << 28;

/// A rank's place in its job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub rank: Rank,
    pub secret: [u8; 16],
    pub launched: SystemTime,
    /// The profile, before it is narrowed to the links.
    pub profile: Profile,
    pub links: Links,
    /// Each rank's host, as the engine sees it.
    pub hosts: Vec<u32>,
    /// Whether the ranks really are on several machines.
    pub spans_hosts: bool,
    /// How many ranks share this rank's machine.
    pub neighbours: u32,
    /// How many processors they share, if not all of the machine's.
    pub processors: Option<u32>,
    /// The processor to stay on.
    pub bind_to: Option<usize>,
}

/// The abilities of the links within and between hosts, where there are such links.
pub(crate) type LinkAbilities = [Option<Abilities>; 2];

/// From the supervisor to a rank.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToRank {
    Assignment(Box<Assignment>),
    /// Every rank has opened its links, and this is what all of them can do.
    Go(LinkAbilities),
    /// The answer to [`ToSupervisor::Lookup`].
    Entry(Option<Vec<u8>>),
    /// The answer to [`ToSupervisor::Await`].
    Granted,
    /// Repeat the last [`ToSupervisor::Idle`], if it is still true.
    Confirm,
    /// Every rank has finished and no packet is in flight.
    Close,
}

/// From a rank to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToSupervisor<'a> {
    /// The first message, which [`ToRank::Assignment`] answers once every rank has sent it.
    Joined(Option<MemoryDomain>),
    Publish(&'a str, &'a [u8]),
    Opened(LinkAbilities),
    Lookup(Rank, &'a str),
    Signal(u32),
    Await(u32),
    /// More of its log, in whole records.
    Log(&'a [u8]),
    Idle(Idle),
    /// What its code returned.
    Result(&'a [u8]),
    Failed(Failure),
    /// The wait status of its process, from the parent of a rank that is not the supervisor's child.
    Exited(i32),
    /// Its program ends the job with this status.
    Aborted(i32),
    /// Precedes each [`ToSupervisor::Idle`] of a rank that has finished, so the last is its final one.
    Footprint(Footprint),
}

/// A rank that will do nothing more unless a packet or a grant reaches it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Idle {
    /// Grows with every arrival and every wait, so that equal reports mean that nothing happened between.
    pub activity: u64,
    /// How many packets it has sent to each rank that it has sent any.
    pub sent: Vec<(Rank, u64)>,
    /// How many packets it has handled.
    pub handled: u64,
    /// How many grants it has been given.
    pub granted: u64,
    /// Whether it takes packets. One that waits outside MPI does not.
    pub polls: bool,
    /// Whether a link has refused or not yet finished one of its orders.
    pub stalled: bool,
    /// What it waits for; `None` once it has finished.
    pub waiting: Option<Wait>,
}

/// Why a rank cannot go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// A link or the system failed.
    Environment(String),
    /// The engine found a property broken.
    Fault(Property, Option<Site>, String),
    /// The program stopped.
    Stop(Stop),
    /// The supervisor has ended the job.
    Ended,
}

/// Writes one message, with its length in front.
pub(crate) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = frame.len() - 4;
    if len > FRAME_BYTES_MAX {
        return Err(io::Error::other(format!("a message of {len} bytes is over {FRAME_BYTES_MAX}")));
    }
    frame[..4].copy_from_slice(&(len as u32).to_le_bytes());
    to.write_all(&frame)
}

/// Waits for one message.
pub(crate) fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut prefix = [0; 4];
    from.read_exact(&mut prefix)?;
    let mut frame = vec![0; length(prefix)?];
    from.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}

/// Takes the first message off `bytes`, if all of it is there.
pub(crate) fn split<'a>(bytes: &mut &'a [u8]) -> io::Result<Option<ToSupervisor<'a>>> {
    let Some((prefix, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let Some((frame, rest)) = rest.split_at_checked(length(*prefix)?) else { return Ok(None) };
    *bytes = rest;
    postcard::from_bytes(frame).map(Some).map_err(io::Error::other)
}

fn length(prefix: [u8; 4]) -> io::Result<usize> {
    let len = u32::from_le_bytes(prefix) as usize;
    if len > FRAME_BYTES_MAX { Err(io::Error::other("a message is too long")) } else { Ok(len) }
}
