//! What all the engines of a job share, and never change.

use crate::matching::{Policy, PolicyFactory, builtin_policy};
use crate::profile::{Buffering, Distance, Profile};
use rendez_model::Rank;
use std::sync::Arc;

/// A job's profile, size and placement.
#[derive(Clone)]
pub struct Setup {
    profile: Profile,
    /// By distance, the size below which a standard send needs nothing but credit to go at once.
    pub(crate) at_once_below: [u64; 3],
    ranks: u32,
    hosts: Option<Vec<u32>>,
    spans_hosts: bool,
    shares_hosts: bool,
    policy: Option<PolicyFactory>,
    link_faults_max: Option<u8>,
    /// Whether the stored form of a plug-in's state is compared with the state after each handler.
    pub(crate) audits: bool,
}

/// The size below which [`Engine::send_at_once`](crate::Engine::send_at_once) applies. Such a send is eager whatever
/// its communicator, waits for no acknowledgement, and is copied by a link that has one lane and holds nothing back.
fn at_once_below(profile: &Profile, via: Distance) -> u64 {
    let link = profile.link(via);
    let plain = profile.buffering == Buffering::Eager
        && (profile.singleton_buffering || via != Distance::Own)
        && !link.has_plug_ins()
        && (link.rails, link.promote_after, link.window, link.connect_handshake) == (1, 0, 0, false);
    if plain { link.eager_below().min(profile.lent_from(link)).min(link.acknowledged_from()) } else { 0 }
}

impl Setup {
    /// A job of so many ranks, placed by the profile's `ranks_per_host`.
    pub fn new(profile: Profile, ranks: u32) -> Setup {
        let profile = profile.in_force();
        let per_host = if profile.ranks_per_host == 0 { ranks } else { profile.ranks_per_host.min(ranks) };
        let (spans_hosts, shares_hosts) = (ranks > per_host, per_host > 1);
        let at_once_below = Distance::ALL.map(|via| at_once_below(&profile, via));
        Setup {
            profile,
            at_once_below,
            ranks,
            hosts: None,
            spans_hosts,
            shares_hosts,
            policy: None,
            link_faults_max: None,
            audits: true,
        }
    }

    /// Places each rank on the host with that number instead. Panics unless there is one for each rank.
    pub fn with_hosts(self, hosts: Vec<u32>) -> Setup {
        assert_eq!(hosts.len(), self.ranks as usize, "each rank has a host");
        let distinct = hosts.iter().collect::<std::collections::BTreeSet<_>>().len();
        Setup { spans_hosts: distinct > 1, shares_hosts: distinct < hosts.len(), hosts: Some(hosts), ..self }
    }

    /// Gives each rank a matching policy from this function, in place of the profile's. An engine panics if
    /// it picks a sender who is not waiting, unless it is [`guarded`](crate::guarded).
    pub fn with_policy(self, policy: impl Fn() -> Box<dyn Policy> + Send + Sync + 'static) -> Setup {
        Setup { policy: Some(Arc::new(policy)), ..self }
    }

    /// Spares the plug-ins the test that nothing is left out of their stored states, for a driver that is timed
    /// and stores none.
    pub fn without_audits(self) -> Setup {
        Setup { audits: false, ..self }
    }

    /// Whether a link of the job has a protocol that is not the built-in one. Nothing may then be assumed of the
    /// engine, and a driver takes its steps within [`contain`](crate::plugin::contain).
    pub fn has_plug_ins(&self) -> bool {
        Distance::ALL.into_iter().any(|via| self.has(via) && self.profile.link(via).has_plug_ins())
    }

    /// The profile.
    #[inline]
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// How many ranks there are.
    #[inline]
    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// How far apart two ranks are.
    pub fn distance(&self, a: Rank, b: Rank) -> Distance {
        match &self.hosts {
            Some(hosts) if a != b && hosts[a.index()] == hosts[b.index()] => Distance::Local,
            Some(_) if a != b => Distance::Remote,
            _ => self.profile.distance(a, b),
        }
    }

    /// The ranks of each host, in order.
    pub fn ranks_by_host(&self) -> Vec<Vec<Rank>> {
        let mut hosts = std::collections::BTreeMap::<u32, Vec<Rank>>::new();
        for rank in (0..self.ranks).map(Rank) {
            let host = match &self.hosts {
                Some(hosts) => hosts[rank.index()],
                None => rank.0.checked_div(self.profile.ranks_per_host).unwrap_or(0),
            };
            hosts.entry(host).or_default().push(rank);
        }
        hosts.into_values().collect()
    }

    /// Whether some two ranks are this far apart.
    pub fn has(&self, distance: Distance) -> bool {
        match distance {
            Distance::Own => true,
            Distance::Local => self.shares_hosts,
            Distance::Remote => self.spans_hosts,
        }
    }

    /// The links between its ranks that lose, duplicate or reorder.
    pub fn lossy_links(&self) -> impl Iterator<Item = Distance> {
        Distance::ALL.into_iter().filter(|&via| self.has(via) && self.profile.link(via).is_lossy())
    }

    /// Has a search give each such link only so many faults: losses, arrivals out of turn, and early timeouts.
    pub fn with_link_faults_max(self, faults: u8) -> Setup {
        Setup { link_faults_max: Some(faults), ..self }
    }

    /// That limit, if there is one.
    pub fn link_faults_max(&self) -> Option<u8> {
        self.link_faults_max
    }

    /// Whether it has any such link.
    pub fn is_lossy(&self) -> bool {
        self.lossy_links().next().is_some()
    }

    /// Whether the policy is the user's own, and not the profile's.
    pub fn has_own_policy(&self) -> bool {
        self.policy.is_some()
    }

    /// A rank's matching policy, as it is at the start.
    pub fn policy(&self) -> Box<dyn Policy> {
        self.policy.as_ref().map_or_else(|| builtin_policy(self.profile.matching), |make| make())
    }
}

impl std::fmt::Debug for Setup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ranks on {}", self.ranks, self.profile.name)
    }
}
