//! Which links a job uses.

use crate::launch::Control;
use crate::ofi::{Ofi, OfiOptions};
use crate::shm::{self, Shm};
use crate::tcp::{self, Tcp, TcpOptions};
use crate::udp::Udp;
use crate::verbs::{Verbs, VerbsOptions};
use crate::{Device, Directory, Region};
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use rendez_protocols::profile::RingsAt;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, net::IpAddr, str::FromStr};

/// What carries a job's packets. Ranks that share a host always use shared memory; on one machine, asking
/// for a network makes every rank a host of its own, unless the profile has `ranks_per_host`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Shared memory, and TCP if there are several hosts.
    #[default]
    Shm,
    /// TCP between hosts.
    Tcp,
    /// Verbs between hosts.
    Verbs,
    /// UDP between hosts, under the profile's reliability layer.
    Udp,
    /// libfabric between hosts.
    Ofi,
}

impl Transport {
    /// Every transport.
    pub const ALL: [Transport; 5] =
        [Transport::Shm, Transport::Tcp, Transport::Verbs, Transport::Ofi, Transport::Udp];
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Transport {
    type Err = String;

    fn from_str(name: &str) -> Result<Transport, String> {
        let known = Transport::ALL.into_iter().find(|transport| transport.to_string() == name);
        known.ok_or_else(|| format!("there is no transport `{name}`; there are shm, tcp, verbs, ofi and udp"))
    }
}

/// A job's links. TCP, verbs and libfabric take their options from each rank's environment, since hosts may differ.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Links {
    /// Which ones.
    pub transport: Transport,
    /// How shared memory is set up.
    pub shm: shm::Options,
}

/// The address at which other hosts reach this one.
pub(crate) fn public_address() -> Result<IpAddr, String> {
    tcp::listening(true, &TcpOptions::from_env())
}

/// Opens the links that a rank needs: within its host, and between hosts.
#[allow(unsafe_code)]
pub(crate) fn open(control: &Arc<Control>) -> Result<(Option<Shm>, Option<Network>), LinkError> {
    let (Links { transport, shm }, hosts) = (&control.assignment.links, &control.assignment.hosts);
    let on_this_host = hosts.iter().filter(|&&host| host == hosts[control.rank().index()]).count();
    if *transport != Transport::Udp && hosts.len() > 1 && control.assignment.profile.remote.is_lossy() {
        let cause = format!(
            "{transport} cannot lose, duplicate or reorder as the profile asks: use `--transport udp`"
        );
        return Err(LinkError { peer: None, cause });
    }
    // The engine asks from `heap_min` up, and the link decides on ordinary memory below `rdma_min`.
    let cma_bytes_min = shm.cma_bytes_min.max(control.assignment.profile.local.rdma_min as usize);
    let alone = !control.is_oversubscribed();
    let options = shm::Options {
        membarrier: shm.membarrier && alone,
        grows_when_busy: shm.grows_when_busy && alone,
        adapts: shm.adapts && alone,
        cma_bytes_min,
        rings: match control.assignment.profile.shared_memory.rings_at {
            RingsAt::Sender => shm::Placement::Sender,
            RingsAt::Receiver => shm.rings,
        },
        ..*shm
    };
    // SAFETY: Only the runtime drives these links.
    let local = (on_this_host > 1).then(|| unsafe { Shm::open(control.clone(), options) });
    let remote = (on_this_host < hosts.len()).then(|| match transport {
        Transport::Verbs => {
            let options = VerbsOptions::from_env()?.fitted_to(&control.assignment.profile.remote);
            // SAFETY: As above.
            unsafe { Verbs::open(control.clone(), options) }.map(|link| Network::Verbs(link.into()))
        }
        Transport::Ofi => {
            let options = OfiOptions::from_env()?.fitted_to(&control.assignment.profile);
            // SAFETY: As above.
            unsafe { Ofi::open(control.clone(), &options) }.map(|link| Network::Ofi(link.into()))
        }
        Transport::Udp => Udp::open(control.clone(), &control.assignment.profile.remote)
            .map(|link| Network::Udp(link.into())),
        // SAFETY: As above.
        _ => unsafe { Tcp::open(control.clone(), TcpOptions::from_env()) }
            .map(|link| Network::Tcp(link.into())),
    });
    Ok((local.transpose()?, remote.transpose()?))
}

/// The link between hosts. A branch costs nothing beside a network, and saves a copy of the engine.
pub(crate) enum Network {
    Tcp(Box<Tcp>),
    Verbs(Box<Verbs>),
    Ofi(Box<Ofi>),
    Udp(Box<Udp>),
}

macro_rules! forward {
    ($(fn $name:ident(self: $receiver:ty $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)*) => {$(
        #[inline(never)]
        fn $name(self: $receiver $(, $argument: $kind)*) $(-> $result)? {
            match self {
                Network::Tcp(link) => link.$name($($argument),*),
                Network::Verbs(link) => link.$name($($argument),*),
                Network::Ofi(link) => link.$name($($argument),*),
                Network::Udp(link) => link.$name($($argument),*),
            }
        }
    )*};
}

type Answer = Result<Sent, LinkError>;

impl Link<Region> for Network {
    forward! {
        fn abilities(self: &Self) -> Abilities;
        fn send(self: &mut Self, to: Route, header: &Header, payload: Region, lend: Option<Token>) -> Answer;
        fn poll(self: &mut Self, wanted: impl Fn(rendez_model::Rank, u64) -> bool)
            -> Result<Option<Arrival>, LinkError>;
        fn read(self: &mut Self, into: Region);
        fn register(self: &mut Self, memory: Region) -> Option<Key>;
        fn deregister(self: &mut Self, key: Key);
        fn get(self: &mut Self, to: Route, into: Region, key: Key, from: Remote, token: Token) -> Answer;
        fn put(self: &mut Self, to: Route, from: Region, key: Key, into: Remote, token: Token) -> Answer;
        fn offer(self: &mut Self, offer: Offer);
        fn withdraw(self: &mut Self, id: u32) -> bool;
    }
}

impl Device for Network {
    forward! {
        fn offer_into(self: &mut Self, offer: Offer, buffer: Region);
        fn sleep(self: &mut Self, at_most: Duration) -> Result<(), LinkError>;
        fn flushed(self: &Self) -> bool;
        fn closing(self: &mut Self);
        fn pinned_bytes_max(self: &Self) -> u64;
    }
}
