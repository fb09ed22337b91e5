//! What one search lets the ranks do, and the searches that together make a verification.

use super::limits::{
    Scaled, boundary_sizes, link_mut, longest_size, registered_sizes, scale_down, shortest_rendezvous,
};
use super::report::{Options, SEARCH_NAMES};
use rendez_model::Rank;
use rendez_protocols::profile::{Distance, Profile};
use std::collections::BTreeSet;

bitflags::bitflags! {
    /// What the ranks may do, beyond starting standard sends and receives that name their source and tag.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Freedoms: u16 {
        /// Synchronous and buffered sends.
        const MODES = 1;
        /// A second tag, and `MPI_ANY_TAG`.
        const TAGS = 1 << 1;
        /// `MPI_ANY_SOURCE`.
        const ANY_SOURCE = 1 << 2;
        /// Probes and matched probes.
        const PROBES = 1 << 3;
        /// The cancel of a send or of a receive.
        const CANCELS = 1 << 4;
        /// Setting and clearing the overtaking hint.
        const HINT = 1 << 5;
        /// Each kind of wait and test, and probes that block. Otherwise each request is collected as it completes.
        const WAITS = 1 << 6;
        /// Sends and receives that block, ready sends, `sendrecv`, `detach` and `MPI_PROC_NULL`.
        const OTHER_CALLS = 1 << 7;
        /// Using memory again, and unmapping it. Otherwise each buffer is new, and is unmapped after its use.
        const BUFFERS = 1 << 8;
        /// A link refuses an order at any time.
        const REFUSALS = 1 << 9;
        /// The matching queues already hold entries of another rank's.
        const LONG_QUEUES = 1 << 10;
        /// A second communicator.
        const COMMUNICATORS = 1 << 11;
        /// A registration fails at any time.
        const FAILED_REGISTRATIONS = 1 << 12;
    }
}

impl Freedoms {
    const WORDS: [(Freedoms, &str); 13] = [
        (Freedoms::MODES, "modes"),
        (Freedoms::TAGS, "tags"),
        (Freedoms::COMMUNICATORS, "communicators"),
        (Freedoms::ANY_SOURCE, "any source"),
        (Freedoms::PROBES, "probes"),
        (Freedoms::CANCELS, "cancels"),
        (Freedoms::HINT, "overtaking"),
        (Freedoms::WAITS, "waits"),
        (Freedoms::OTHER_CALLS, "other calls"),
        (Freedoms::BUFFERS, "reused buffers"),
        (Freedoms::REFUSALS, "refusals"),
        (Freedoms::FAILED_REGISTRATIONS, "failed registrations"),
        (Freedoms::LONG_QUEUES, "long queues"),
    ];

    pub fn words(self) -> Vec<&'static str> {
        Freedoms::WORDS.into_iter().filter(|&(flag, _)| self.contains(flag)).map(|(_, word)| word).collect()
    }
}

/// A direction in which messages may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Direction {
    pub from: Rank,
    pub to: Rank,
    /// Whether its messages are beyond [`Scope::outstanding`]. All such directions together have one at a time.
    pub is_extra: bool,
}

/// One search.
#[derive(Clone, Debug)]
pub(super) struct Scope {
    pub name: &'static str,
    /// The link between the pair; `None` if no two ranks are singled out.
    pub link: Option<Distance>,
    /// How it differs from the other searches of this name and link.
    pub variant: Option<&'static str>,
    /// As it is searched: scaled, with its placement, and with the faults that one step may meet.
    pub profile: Profile,
    pub scaled: Vec<Scaled>,
    pub ranks: u32,
    pub directions: Vec<Direction>,
    /// The most messages that are outstanding in the job.
    pub outstanding: u32,
    /// The most receives at one rank; or, if no pair is singled out, in the job.
    pub receives: u32,
    pub sizes: BTreeSet<u64>,
    pub freedoms: Freedoms,
}

/// More faults than any step can meet. They are renewed after each step.
pub(super) const FAULTS_UNLIMITED: u32 = 1 << 20;

/// In a search with the rest of the world, the pair lies between two ranks that stand for it.
pub(super) const REST_BELOW: Rank = Rank(0);
pub(super) const RECEIVER: Rank = Rank(1);
const SENDER: Rank = Rank(2);
const REST_ABOVE: Rank = Rank(3);

fn direction(from: Rank, to: Rank) -> Direction {
    Direction { from, to, is_extra: false }
}

impl Scope {
    pub fn allows(&self, freedoms: Freedoms) -> bool {
        self.freedoms.contains(freedoms)
    }

    /// Whether some link of the search caches registrations.
    pub fn caches_registrations(&self) -> bool {
        self.links().any(|via| self.profile.link(via).registration_cache > 0)
    }

    /// Each two ranks that have traffic, the lower first.
    pub fn connected_ranks(&self) -> BTreeSet<(Rank, Rank)> {
        let pairs = self.directions.iter().map(|it| (it.from.min(it.to), it.from.max(it.to)));
        pairs.chain(self.allows(Freedoms::LONG_QUEUES).then_some((REST_BELOW, RECEIVER))).collect()
    }

    fn links(&self) -> impl Iterator<Item = Distance> {
        self.directions.iter().map(|direction| self.profile.distance(direction.from, direction.to))
    }

    /// A search of one rank that sends to another, or to itself, and has no freedom yet.
    fn pair(profile: &Profile, via: Distance, options: &Options) -> Scope {
        let mut profile = profile.clone();
        profile.ranks_per_host = u32::from(via == Distance::Remote);
        // A real run moves the buffers of the shared heap by this limit, which is never the higher.
        let (from, to) = (profile.local.rdma_min, profile.local.heap_bytes_min());
        profile.local.rdma_min = to;
        let mut scaled = Vec::from_iter((from != to).then_some(Scaled {
            link: Distance::Local,
            key: "rdma_min",
            from,
            to,
        }));
        for via in Distance::ALL {
            let link = link_mut(&mut profile, via);
            // A link that may refuse at any time does all that a queue of any length could.
            (link.descriptors, link.queue_slots, link.higher_eager_limit) = (0, 0, 0);
            if options.scale_limits {
                scaled.extend(scale_down(link, via));
            }
        }
        let directions = vec![direction(Rank(0), Rank(u32::from(via != Distance::Own)))];
        // A rank that is both ends has twice the requests, and far more ways to number them.
        let outstanding =
            if via == Distance::Own { one_fewer(options.outstanding) } else { options.outstanding };
        let mut sizes = boundary_sizes(profile.link(via));
        sizes.extend(&options.sizes);
        Scope {
            name: "",
            link: Some(via),
            variant: None,
            profile,
            scaled,
            ranks: 2,
            directions,
            outstanding,
            receives: outstanding,
            sizes,
            freedoms: Freedoms::empty(),
        }
    }

    fn named(&self, name: &'static str, freedoms: Freedoms) -> Scope {
        let mut scope = Scope { name, freedoms, ..self.clone() };
        let count = |fault| if freedoms.contains(fault) { FAULTS_UNLIMITED } else { 0 };
        scope.profile.faults.link_full = count(Freedoms::REFUSALS);
        scope.profile.faults.failed_registration = count(Freedoms::FAILED_REGISTRATIONS);
        scope
    }

    fn bounded(self, outstanding: u32, receives: u32) -> Scope {
        Scope { outstanding, receives, ..self }
    }

    fn sized(self, sizes: impl IntoIterator<Item = u64>) -> Scope {
        Scope { sizes: sizes.into_iter().collect(), ..self }
    }

    /// The same pair, with one of its outstanding messages going the other way.
    fn both_ways(mut self) -> Scope {
        let Direction { from, to, .. } = self.directions[0];
        self.directions.push(Direction { from: to, to: from, is_extra: self.outstanding > 1 });
        self.outstanding = one_fewer(self.outstanding);
        self
    }

    /// The same pair between two more ranks, which stand for the rest of the world and have these directions. One of the
    /// two shares the receiver's host, and the other does not.
    fn beside_rest(mut self, rest: &[(Rank, Rank)]) -> Scope {
        self.profile.ranks_per_host = if self.link == Some(Distance::Remote) { 2 } else { 3 };
        self.ranks = 4;
        self.directions = vec![direction(SENDER, RECEIVER)];
        self.directions.extend(rest.iter().map(|&(from, to)| Direction { from, to, is_extra: true }));
        self
    }
}

fn one_fewer(count: u32) -> u32 {
    (count - 1).max(1)
}

/// The searches of a pair on one link. `docs/verify.md` has them as a table.
fn pair_scopes(profile: &Profile, via: Distance, options: &Options) -> Vec<Scope> {
    use Freedoms as F;
    let pair = Scope::pair(profile, via, options);
    let (link, most) = (pair.profile.link(via), pair.outstanding);
    let (fewer, rendezvous, longest) = (one_fewer(most), shortest_rendezvous(link), longest_size(link));
    let sizes = |pair: &Scope| {
        pair.named("sizes", F::MODES | F::CANCELS | F::REFUSALS | F::FAILED_REGISTRATIONS)
            .bounded(fewer, fewer)
    };
    let calls = |pair: &Scope| {
        let freedoms = F::MODES | F::OTHER_CALLS | F::ANY_SOURCE | F::PROBES | F::CANCELS | F::REFUSALS;
        pair.named("calls", freedoms).sized([1, rendezvous]).bounded(fewer, fewer)
    };
    let exchange = |pair: &Scope| {
        pair.named("exchange", F::empty()).sized([1, longest]).bounded(most, fewer).both_ways()
    };
    let mut scopes = vec![
        calls(&pair),
        sizes(&pair),
        pair.named("size-pairs", F::empty()).bounded(most, fewer),
        pair.named("transfers", F::REFUSALS).sized([longest]),
        pair.named("order", F::REFUSALS).sized([1]).bounded(most + 1, 1),
        pair.named("modes", F::MODES | F::REFUSALS).sized([1, rendezvous]).bounded(most, fewer),
        pair.named("matching", F::TAGS | F::ANY_SOURCE | F::PROBES).sized([1]),
        pair.named("cancels", F::CANCELS | F::PROBES).sized([1, rendezvous]).bounded(most, fewer),
        pair.named("overtaking", F::HINT | F::COMMUNICATORS).sized([1]).bounded(most, fewer),
    ];
    let registered = registered_sizes(link);
    if link.registration_cache > 0 && !registered.is_empty() {
        scopes.push(
            pair.named("buffers", F::BUFFERS | F::FAILED_REGISTRATIONS)
                .sized(registered)
                .bounded(fewer, fewer),
        );
    }
    if via == Distance::Local {
        scopes.push(pair.named("waits", F::WAITS | F::PROBES).sized([rendezvous]));
    }
    if via != Distance::Own {
        let senders = [(REST_BELOW, RECEIVER), (REST_ABOVE, RECEIVER)];
        // The rest's messages take the other link too, and must not be eager there either.
        let never_eager =
            [shortest_rendezvous(&pair.profile.local).max(shortest_rendezvous(&pair.profile.remote))];
        let refused = |name, freedoms| pair.named(name, F::REFUSALS | freedoms).sized(never_eager);
        scopes.extend([
            exchange(&pair),
            pair.named("rest-order", F::ANY_SOURCE).sized([1]).bounded(most, fewer).beside_rest(&senders),
            refused("rest-sends", F::ANY_SOURCE).bounded(fewer, most).beside_rest(&senders),
            refused("rest-receives", F::empty()).bounded(fewer, fewer).beside_rest(&[(SENDER, REST_ABOVE)]),
            pair.named("long-queues", F::TAGS | F::ANY_SOURCE | F::LONG_QUEUES).sized([1]).beside_rest(&[]),
        ]);
    }

    let variant =
        |name, profile: &Profile| Scope { variant: Some(name), ..Scope::pair(profile, via, options) };
    if via != Distance::Own && link.connect_handshake && !profile.bounded_links {
        scopes.push(exchange(&variant("its handshake", &Profile { bounded_links: true, ..profile.clone() })));
    }
    if let limit @ 1.. = profile.link(via).higher_eager_limit {
        let mut higher = profile.clone();
        link_mut(&mut higher, via).eager_limit = limit;
        scopes.push(sizes(&variant("the higher eager limit", &higher)));
    }
    if via == Distance::Own && !profile.singleton_buffering {
        scopes.push(Scope { ranks: 1, ..calls(&variant("a job of one rank", profile)) });
    }
    scopes
}

/// The search of so many ranks that all send to each other, placed as the profile says.
fn direct_scope(profile: &Profile, ranks: u32, options: &Options) -> Scope {
    let pair = Scope::pair(profile, profile.distance(Rank(0), Rank(1)), options);
    let mut scope = pair.named("all-pairs", Freedoms::ANY_SOURCE | Freedoms::REFUSALS);
    let others =
        |from| (0..ranks).filter(move |&to| to != from).map(move |to| direction(Rank(from), Rank(to)));
    (scope.link, scope.ranks, scope.directions) = (None, ranks, (0..ranks).flat_map(others).collect());
    (scope.receives, scope.profile.ranks_per_host) = (one_fewer(scope.outstanding), profile.ranks_per_host);
    scope.sizes = scope.links().flat_map(|via| [1, shortest_rendezvous(scope.profile.link(via))]).collect();
    scope.sizes.extend(&options.sizes);
    scope
}

/// Every search of a verification.
pub(super) fn plan(profile: &Profile, options: &Options) -> Vec<Scope> {
    let mut scopes = match options.ranks {
        Some(ranks) => vec![direct_scope(profile, ranks, options)],
        None => [Distance::Local, Distance::Remote, Distance::Own]
            .into_iter()
            .flat_map(|via| pair_scopes(profile, via, options))
            .collect(),
    };
    scopes.retain(|scope| options.only.is_empty() || options.only.iter().any(|name| name == scope.name));
    scopes.sort_by_key(|scope| SEARCH_NAMES.iter().position(|&name| name == scope.name));
    for scope in &mut scopes {
        let links: Vec<Distance> = scope.links().collect();
        scope.scaled.retain(|scaled| links.contains(&scaled.link));
    }
    scopes
}
