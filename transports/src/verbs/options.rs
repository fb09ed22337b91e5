//! How a verbs link is set up, and what this host offers it.

use super::budget::memlock_limit;
use super::context::{Context, ForkSafety};
use super::port::Port;
use crate::settings::{number, variable};
use crate::tcp::TcpOptions;
use rendez_protocols::link::{Header, LinkError};
use rendez_protocols::profile::LinkProfile;
use std::fmt;

const PAYLOAD_BYTES_MAX: u32 = 1 << 20;
const SERVICE_LEVEL_MAX: u8 = 15;

/// How a [`Verbs`](super::Verbs) link is set up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerbsOptions {
    /// The device. The default is the first that can carry the link, InfiniBand before RoCE.
    pub device: Option<String>,
    /// The port, from 1. The default is the first that is active.
    pub port: Option<u8>,
    /// The GID. The default is 0 on InfiniBand, and on RoCE the most widely routable.
    pub gid_index: Option<u8>,
    /// The InfiniBand partition, with or without its membership bit. The default is the first of which the
    /// port is a full member.
    pub partition: Option<u16>,
    /// The InfiniBand service level, or the Ethernet priority: 0 to 15.
    pub service_level: u8,
    /// The traffic class, which on RoCE v2 is the IP header's DSCP and ECN bits.
    pub traffic_class: u8,
    /// The longest payload of a packet, at most 1 MiB. It must be the same on every rank.
    pub payload_bytes: u32,
    /// How many receive descriptors all peers share. By default they grow with the connections.
    pub descriptors: Option<u16>,
    /// How often a send is repeated when the receiver has no descriptor free; 7 or more is for ever.
    pub not_ready_retries: u8,
    /// The TCP link over which connections are set up.
    pub control: TcpOptions,
}

impl Default for VerbsOptions {
    fn default() -> Self {
        let control = TcpOptions::default();
        VerbsOptions {
            device: None,
            port: None,
            gid_index: None,
            partition: None,
            service_level: 0,
            traffic_class: 0,
            payload_bytes: 16 << 10,
            descriptors: None,
            not_ready_retries: 7,
            control,
        }
    }
}

impl VerbsOptions {
    /// The defaults, changed by the `RENDEZ_VERBS_` variables and by [`TcpOptions::from_env`].
    pub fn from_env() -> Result<VerbsOptions, LinkError> {
        Ok(VerbsOptions {
            device: variable("RENDEZ_VERBS_DEVICE"),
            port: number("RENDEZ_VERBS_PORT", u8::MAX)?,
            gid_index: number("RENDEZ_VERBS_GID_INDEX", u8::MAX)?,
            partition: number("RENDEZ_VERBS_PKEY", u16::MAX)?,
            service_level: number("RENDEZ_VERBS_SERVICE_LEVEL", SERVICE_LEVEL_MAX)?.unwrap_or(0),
            traffic_class: number("RENDEZ_VERBS_TRAFFIC_CLASS", u8::MAX)?.unwrap_or(0),
            descriptors: number("RENDEZ_VERBS_DESCRIPTORS", u16::MAX)?,
            control: TcpOptions::from_env(),
            ..VerbsOptions::default()
        })
    }

    /// The same options with packets that hold whatever a profile sends eagerly, as far as they can.
    pub fn fitted_to(self, link: &LinkProfile) -> VerbsOptions {
        let eager = link.eager_limit.saturating_sub(link.header_size).min(PAYLOAD_BYTES_MAX.into());
        VerbsOptions { payload_bytes: self.payload_bytes.max(eager as u32), ..self }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        if self.service_level > SERVICE_LEVEL_MAX {
            return Err(format!("a service level is 0 to {SERVICE_LEVEL_MAX}, not {}", self.service_level));
        }
        match self.payload_bytes {
            1..=PAYLOAD_BYTES_MAX => Ok(()),
            bytes => Err(format!("a packet holds 1 to {PAYLOAD_BYTES_MAX} bytes, not {bytes}")),
        }
    }

    /// The size of a send buffer or a descriptor: a header and a payload, in whole cache pairs.
    pub(super) fn slot_bytes(&self) -> usize {
        (8 * Header::WORDS_MAX + self.payload_bytes as usize).next_multiple_of(64)
    }
}

/// What a verbs link would use on this host. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The port.
    pub port: Port,
    /// How many bytes a process may register, unless that is unlimited.
    pub memlock_bytes: Option<u64>,
    /// What keeps registered memory right when a rank forks.
    pub fork_safety: ForkSafety,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.memlock_bytes {
            Some(bytes) => write!(f, "{}; locked memory is limited to {} KiB", self.port, bytes >> 10),
            None => write!(f, "{}; locked memory is unlimited", self.port),
        }?;
        match self.fork_safety {
            ForkSafety::Copied => Ok(()),
            ForkSafety::Withheld => write!(f, "; registrations are not cached, so that forking is safe"),
            ForkSafety::Unsafe => write!(f, "; forking is not safe"),
        }
    }
}

/// Finds what a verbs link would use on this host, or says what is missing. It sends nothing.
pub fn probe(options: &VerbsOptions) -> Result<Probe, LinkError> {
    let (context, port) = Context::choose(options).map_err(super::unavailable)?;
    Ok(Probe { port, memlock_bytes: memlock_limit(), fork_safety: context.fork_safety })
}
