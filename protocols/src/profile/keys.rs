//! The keys that users write: one table for reading, setting, suggesting, checking and writing.

use super::value::{Bandwidth, Choice, Count, EagerLimit, Kind, Percentage, Protocol, Size, Text, Time};
use super::*;
use rendez_model::{RANKS_MAX, source::InputError};
use std::fmt::Write;

/// One field of a `T`, by its name in a file.
struct Key<T> {
    name: &'static str,
    get: fn(&T) -> String,
    set: fn(&mut T, &str) -> Result<(), InputError>,
    choices: fn() -> Vec<String>,
}

macro_rules! keys {
    ($($name:literal => $($($field:ident).+),+: $kind:expr,)*) => {
        &[$(Key {
            name: $name,
            get: |from| $kind.write(($(Clone::clone(&from.$($field).+)),+)),
            set: |into, text| $kind.read(text).map(|value| ($(into.$($field).+),+) = value),
            choices: || $kind.names(),
        },)*]
    };
}

const FLAG: Choice<bool> = Choice(&[false, true]);
const COUNT: Count<u32> = Count(0..=1 << 30);
const POSITIVE: Count<u32> = Count(1..=1 << 30);

const LIBRARY: &[Key<Profile>] = keys! {
    "library_versions" => library_versions: Text,
    "matching" => matching: Choice(&Matching::ALL),
    "buffering" => buffering: Choice(&Buffering::ALL),
    "singleton_buffering" => singleton_buffering: FLAG,
    "tag_max" => tag_max: Count(32_767..=rendez_model::Tag::MAX.0),
    "bounded_links" => bounded_links: FLAG,
    "completion" => completion: Choice(&Completion::ALL),
    "cancel_send" => cancel_send: Choice(&CancelSend::ALL),
    "collectives" => collectives: Choice(&Collectives::ALL),
    "progress" => progress: Choice(&ProgressMode::ALL),
    "always_poll" => always_poll: FLAG,
    "drain_when_ready" => drain_when_ready: FLAG,
    "poll_first" => poll_first: Choice(&[Distance::Local, Distance::Remote]),
    "ranks_per_host" => ranks_per_host: Count(0..=RANKS_MAX),
    "call_time" => call_ns: Time,
    "wake_time" => wake_ns: Time,
    "jitter_percent" => jitter_percent: Count(0..=1000),
    "while_waiting" => waiting: Choice(&WhileWaiting::ALL),
    "event_poll_time" => event_poll_ns: Time,
    "cores_per_host" => processors.cores: Count(0..=RANKS_MAX),
    "sockets_per_host" => processors.sockets: Count(1..=RANKS_MAX),
    "time_slice" => processors.slice_ns: Time,
    "switch_time" => processors.switch_ns: Time,
    "daemon_core" => processors.daemon: Choice(&DaemonCore::ALL),
    "shm_pool" => shared_memory.pool: Choice(&Pool::ALL),
    "shm_connect" => shared_memory.connect: Choice(&Connect::ALL),
    "shm_rings_at" => shared_memory.rings_at: Choice(&RingsAt::ALL),
    "shm_padding" => shared_memory.padding: Size(1),
    "shm_ring_size" => shared_memory.ring_size: Size(1),
    "shm_control_blocks" => shared_memory.control_blocks: Count(0..=16),
    "shm_control_size" => shared_memory.control_size: Size(1),
    "shm_allocate_time" => shared_memory.allocate_ns: Time,
    "shm_lock_time" => shared_memory.lock_ns: Time,
    "shm_page_time" => shared_memory.page_ns: Time,
    "shm_map_time" => shared_memory.map_ns: Time,
    "shm_far_write_time" => shared_memory.far_write_ns: Time,
    "shm_far_read_time" => shared_memory.far_read_ns: Time,
};

const LINK: &[Key<LinkProfile>] = keys! {
    "transfer" => transfer: Protocol(LayerKind::Transfer),
    "flow_control" => flow_control: Protocol(LayerKind::FlowControl),
    "reliability" => reliability: Protocol(LayerKind::Reliability),
    "eager_limit" => eager_limit, higher_eager_limit: EagerLimit,
    "header_size" => header_size: Size(0),
    "first_fragment" => first_fragment: Size(0),
    "fragment_size" => fragment_size: Size(1),
    "rendezvous" => rendezvous: Choice(&Rendezvous::ALL),
    "rdma_min" => rdma_min: Size(0),
    "heap_min" => heap_min: Size(0),
    "rdma_size" => rdma_size: Size(1),
    "acknowledge" => acknowledge: Choice(&Acknowledge::ALL),
    "acknowledge_min" => acknowledge_min: Size(0),
    "pipeline" => pipeline: POSITIVE,
    "rdma_pipeline" => rdma_pipeline: POSITIVE,
    "in_place_min" => in_place_min: Size(0),
    "registration_cache" => registration_cache: COUNT,
    "registration_cache_bytes" => registration_cache_bytes: Size(0),
    "credits" => credits: Size(0),
    "window" => window: COUNT,
    "descriptors" => descriptors: COUNT,
    "queue_slots" => queue_slots: COUNT,
    "queue_slot_size" => queue_slot_size: Size(0),
    "connect_handshake" => connect_handshake: FLAG,
    "rails" => rails: Count(1..=u8::MAX),
    "sequence_bits" => sequence_bits: Count(1..=16),
    "promote_after" => promote_after: COUNT,
    "offload" => offload: FLAG,
    "loss" => loss: Percentage,
    "duplication" => duplication: Percentage,
    "reordering" => reordering: Percentage,
    "drain" => drain: COUNT,
    "drain_per_peer" => drain_per_peer: Size(0),
    "backoff" => backoff: COUNT,
    "latency" => latency_ns: Time,
    "overhead" => overhead_ns: Time,
    "bandwidth" => wire_byte_ps: Bandwidth,
    "copy_bandwidth" => copy_byte_ps: Bandwidth,
    "rdma_overhead" => rdma_ns: Time,
    "rdma_bandwidth" => rdma_byte_ps: Bandwidth,
    "poll_time" => poll_ns: Time,
    "register_time" => register_ns: Time,
    "register_page_time" => register_page_ns: Time,
    "retry_time" => retry_ns: Time,
};

const FAULTS: &[Key<Faults>] = keys! {
    "link_full" => link_full: COUNT,
    "late_completion" => late_completion: FLAG,
    "failed_registration" => failed_registration: COUNT,
    "deschedule_every" => deschedule_every_ns: Time,
    "deschedule_time" => deschedule_ns: Time,
    "timer_every" => timer_every_ns: Time,
    "timer_time" => timer_ns: Time,
};

fn find<T>(keys: &'static [Key<T>], name: &str) -> Option<&'static Key<T>> {
    keys.iter().find(|key| key.name == name)
}

fn names<T>(keys: &'static [Key<T>]) -> impl Iterator<Item = &'static str> {
    keys.iter().map(|key| key.name)
}

/// What a key's full name refers to.
enum Target {
    Library(&'static Key<Profile>),
    /// `None` is every link.
    Link(Option<Distance>, &'static Key<LinkProfile>),
    Faults(&'static Key<Faults>),
}

fn target(key: &str) -> Option<Target> {
    match key.split_once('.') {
        None => (find(LIBRARY, key).map(Target::Library))
            .or_else(|| Some(Target::Link(None, find(LINK, key)?)))
            .or_else(|| find(FAULTS, key).map(Target::Faults)),
        Some(("faults", name)) => find(FAULTS, name).map(Target::Faults),
        Some((link, name)) => {
            let distance = Distance::ALL.into_iter().find(|distance| distance.to_string() == link)?;
            Some(Target::Link(Some(distance), find(LINK, name)?))
        }
    }
}

fn unknown(key: &str) -> InputError {
    let error = InputError::new(format!("unknown profile key `{key}`"));
    match key.split_once('.') {
        None => error.suggest(key, Profile::keys().chain(Profile::TABLES).chain(["extends", "name"])),
        Some((section, _)) if !Profile::TABLES.contains(&section) => error.suggest(section, Profile::TABLES),
        Some((_, name)) if target(name).is_some() => {
            error.with_help(format!("`{name}` belongs at the top level"))
        }
        Some(("faults", name)) => error.suggest(name, names(FAULTS)),
        Some((_, name)) => error.suggest(name, names(LINK)),
    }
}

/// Keys whose values do not go together.
pub(super) struct Conflict {
    pub keys: &'static [&'static str],
    pub message: String,
}

impl Profile {
    /// The tables of a file, in the order in which they are applied.
    pub const TABLES: [&str; 4] = ["local", "remote", "own", "faults"];

    /// Every key that [`Profile::set`] takes without a prefix.
    pub fn keys() -> impl Iterator<Item = &'static str> {
        names(LIBRARY).chain(names(LINK)).chain(names(FAULTS))
    }

    /// Whether [`Profile::set`] takes this key.
    pub fn has_key(key: &str) -> bool {
        target(key).is_some()
    }

    /// The values that a key takes, if it takes one of a few names.
    pub fn choices(key: &str) -> Vec<String> {
        match target(key) {
            Some(Target::Library(key)) => (key.choices)(),
            Some(Target::Link(_, key)) => (key.choices)(),
            Some(Target::Faults(key)) => (key.choices)(),
            None => Vec::new(),
        }
    }

    /// A key's value, as [`Profile::set`] takes it. A link's key needs its prefix.
    pub fn get(&self, key: &str) -> Option<String> {
        Some(match target(key)? {
            Target::Library(key) => (key.get)(self),
            Target::Link(distance, key) => (key.get)(self.link(distance?)),
            Target::Faults(key) => (key.get)(&self.faults),
        })
    }

    /// Sets one key, written as in a file without quotes: `set("local.eager_limit", "8 KiB")`.
    ///
    /// A link's key with no prefix sets every link. `own` follows `local` wherever the two were equal.
    /// Call [`Profile::validate`] after the last change, since some values exclude others.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), InputError> {
        let value = value.trim();
        let done = match target(key).ok_or_else(|| unknown(key))? {
            Target::Library(key) => (key.set)(self, value),
            Target::Faults(key) => (key.set)(&mut self.faults, value),
            Target::Link(distance, key) => {
                let follows = (key.get)(&self.own) == (key.get)(&self.local);
                let links = match distance {
                    None => vec![&mut self.own, &mut self.local, &mut self.remote],
                    Some(Distance::Local) if follows => vec![&mut self.own, &mut self.local],
                    Some(Distance::Local) => vec![&mut self.local],
                    Some(Distance::Remote) => vec![&mut self.remote],
                    Some(Distance::Own) => vec![&mut self.own],
                };
                links.into_iter().try_for_each(|link| (key.set)(link, value))
            }
        };
        done.map_err(|error| error.about(&format!("`{key}`")))
    }

    /// Checks that every value is in range and that they go together. The engine relies on this.
    pub fn validate(&self) -> Result<(), InputError> {
        let mut scratch = self.clone();
        for (section, entries) in self.sections() {
            for (key, value) in entries {
                scratch.set(format!("{section}.{key}").trim_start_matches('.'), &value)?;
            }
        }
        self.conflict().map_or(Ok(()), |conflict| Err(InputError::new(conflict.message)))
    }

    /// The first set of values that do not go together.
    pub(super) fn conflict(&self) -> Option<Conflict> {
        let Faults { timer_every_ns, timer_ns, .. } = self.faults;
        if timer_every_ns > 0 && timer_ns >= timer_every_ns {
            let message = "`timer_time` must be shorter than `timer_every`, or no work is ever done".into();
            return Some(Conflict { keys: &["timer_every", "timer_time"], message });
        }
        if self.processors.slice_ns == 0 {
            let message = "`time_slice` must be longer than 0, or no work is ever done".into();
            return Some(Conflict { keys: &["time_slice"], message });
        }
        if (self.processors.cores, self.processors.daemon) == (1, DaemonCore::Own) {
            let message = "`daemon_core = own` needs a `cores_per_host` that leaves the ranks a core".into();
            return Some(Conflict { keys: &["cores_per_host", "daemon_core"], message });
        }
        [Distance::Local, Distance::Remote, Distance::Own].into_iter().find_map(|distance| {
            let link = self.link(distance);
            let refusal = link.plug_ins().chain(link.reliability.registered()).find_map(
                |Registered { kind, name, accepts, .. }| {
                    let keys: &[&str] = &["transfer", "flow_control", "reliability"];
                    Some((keys, format!("the {kind} `{name}` requires that {}", accepts(link).err()?)))
                },
            );
            let conflict = self.link_conflict(distance).map(|(keys, problem)| (keys, problem.into()));
            let (keys, problem) = conflict.or(refusal)?;
            Some(Conflict { keys, message: format!("on the {distance} link, {problem}") })
        })
    }

    fn link_conflict(&self, distance: Distance) -> Option<(&'static [&'static str], &'static str)> {
        let link = self.link(distance);
        let rules: [(bool, &[&str], &str); 8] = [
            (link.window == 1, &["window"], "`window` must be 0 for none, or at least 2"),
            (
                u32::from(link.rails) > 1 << link.sequence_bits,
                &["rails", "sequence_bits"],
                "`sequence_bits` must give at least as many numbers as there are `rails`",
            ),
            (
                link.rails > 1 && link.promote_after > 0,
                &["rails", "promote_after"],
                "several `rails` need `promote_after = 0`",
            ),
            (
                link.offload && distance != Distance::Remote,
                &["offload"],
                "`offload` is not possible: set `remote.offload`",
            ),
            (
                link.offload
                    && [self.own, self.local, self.remote]
                        .iter()
                        .any(|it| it.transfer != Selected::default()),
                &["offload", "transfer"],
                "`offload` needs the built-in `transfer` on every link",
            ),
            (link.offload && link.rails > 1, &["offload", "rails"], "`offload` needs `rails = 1`"),
            (
                link.offload && link.promote_after > 0,
                &["offload", "promote_after"],
                "`offload` needs `promote_after = 0`",
            ),
            (
                link.offload && self.matching == Matching::Any,
                &["offload", "matching"],
                "`offload` needs a `matching` other than `any`",
            ),
        ];
        rules.into_iter().find_map(|(broken, keys, problem)| broken.then_some((keys, problem)))
    }

    /// Every key and its value, by table; the top level's name is empty.
    fn sections(&self) -> [(&'static str, Vec<(&'static str, String)>); 5] {
        fn entries<T>(keys: &[Key<T>], from: &T) -> Vec<(&'static str, String)> {
            keys.iter().map(|key| (key.name, (key.get)(from))).collect()
        }
        let local = entries(LINK, &self.local);
        let own = entries(LINK, &self.own).into_iter().filter(|entry| !local.contains(entry)).collect();
        [
            ("", entries(LIBRARY, self)),
            ("local", local),
            ("remote", entries(LINK, &self.remote)),
            ("own", own),
            ("faults", entries(FAULTS, &self.faults)),
        ]
    }

    /// The text of a file that loads as this profile.
    pub fn to_toml(&self) -> String {
        let mut text = format!("name = {}\n", toml::Value::from(self.name.as_str()));
        for (section, entries) in self.sections() {
            if !section.is_empty() {
                let _ = writeln!(text, "\n[{section}]");
            }
            for (key, value) in entries {
                let bare = value.parse::<u64>().is_ok() || value.parse::<bool>().is_ok();
                let value = if bare { value } else { toml::Value::from(value).to_string() };
                let _ = writeln!(text, "{key} = {value}");
            }
        }
        text
    }
}
