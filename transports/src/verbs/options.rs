//! How a verbs link is set up, and what this host offers it.

use super::context::memlock_limit;
use super::port::Port;
use crate::tcp::TcpOptions;
use rendez_protocols::link::{Header, LinkError};
use rendez_protocols::profile::LinkProfile;
use std::fmt;
use std::str::FromStr;

const PAYLOAD_BYTES_MAX: u32 = 1 << 20;

/// How a [`Verbs`](super::Verbs) link is set up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerbsOptions {
    /// The device. The default is the first with an active port, InfiniBand before RoCE.
    pub device: Option<String>,
    /// The port, from 1. The default is the first that is active.
    pub port: Option<u8>,
    /// The GID. The default is 0 on InfiniBand, and on RoCE the most widely routable.
    pub gid_index: Option<u8>,
    /// The longest payload of a packet, at most 1 MiB. It must be the same on every rank.
    pub payload_bytes: u32,
    /// How many receive descriptors all peers share. The default is what fills 8 MiB, or 2 MiB where
    /// under 64 MiB may be locked, within 32 to 512.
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
            payload_bytes: 16 << 10,
            descriptors: None,
            not_ready_retries: 7,
            control,
        }
    }
}

impl VerbsOptions {
    /// The defaults, changed by `RENDEZ_VERBS_DEVICE`, `RENDEZ_VERBS_PORT`, `RENDEZ_VERBS_GID_INDEX`,
    /// `RENDEZ_VERBS_DESCRIPTORS` and [`TcpOptions::from_env`].
    pub fn from_env() -> Result<VerbsOptions, LinkError> {
        Ok(VerbsOptions {
            device: variable("RENDEZ_VERBS_DEVICE")?,
            port: variable("RENDEZ_VERBS_PORT")?,
            gid_index: variable("RENDEZ_VERBS_GID_INDEX")?,
            descriptors: variable("RENDEZ_VERBS_DESCRIPTORS")?,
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
        match self.payload_bytes {
            1..=PAYLOAD_BYTES_MAX => Ok(()),
            bytes => Err(format!("a packet holds 1 to {PAYLOAD_BYTES_MAX} bytes, not {bytes}")),
        }
    }

    /// The size of a send buffer or a descriptor: a header and a payload, in whole cache lines.
    pub(super) fn slot_bytes(&self) -> usize {
        (8 * Header::WORDS_MAX + self.payload_bytes as usize).next_multiple_of(64)
    }

    pub(super) fn descriptor_count(&self) -> u16 {
        let bytes = if memlock_limit().is_some_and(|limit| limit < 64 << 20) { 2 << 20 } else { 8 << 20 };
        self.descriptors.unwrap_or((bytes / self.payload_bytes).clamp(32, 512) as u16)
    }
}

fn variable<T: FromStr<Err: fmt::Display>>(name: &str) -> Result<Option<T>, LinkError> {
    let value = std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    let parsed = (!value.is_empty()).then(|| value.parse()).transpose();
    parsed.map_err(|error| LinkError { peer: None, cause: format!("{name}={value}: {error}") })
}

/// What a verbs link would use on this host. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The port.
    pub port: Port,
    /// How many bytes a process may register, unless that is unlimited.
    pub memlock_bytes: Option<u64>,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.memlock_bytes {
            Some(bytes) => write!(f, "{}; locked memory is limited to {} KiB", self.port, bytes >> 10),
            None => write!(f, "{}; locked memory is unlimited", self.port),
        }
    }
}

/// Finds what a verbs link would use on this host, or says what is missing. It sends nothing.
pub fn probe(options: &VerbsOptions) -> Result<Probe, LinkError> {
    let (_, port) = Port::choose(options).map_err(super::unavailable)?;
    Ok(Probe { port, memlock_bytes: memlock_limit() })
}
