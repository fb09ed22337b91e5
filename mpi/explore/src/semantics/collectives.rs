//! Collectives, each as one step. A member leaves when all have entered, or sooner if the search lets it.

use super::Context;
use super::causality::Stamp;
use super::context::{Buffering, key_of};
use super::state::{Completion, Job, Progress};
use crate::ranks::{Entry, Payload};
use rendez_model::finding::Need;
use rendez_model::monitor::{Agreement, Attendance, Unstored};
use rendez_model::{Call, Collective, CollectiveCall, CollectiveKind, Comm, Group, Rank, Request, Violation};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Names the collectives that their members must all call in one order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SeriesKey {
    comm: Comm,
    series: u32,
    members: Group,
}

/// A member that has entered a collective.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub entry: Arc<Entry>,
    pub stamp: Stamp,
    pub has_left: bool,
}

/// One collective that some members have yet to enter.
#[derive(Clone, Debug)]
pub(super) struct Instance {
    /// By place.
    pub members: BTreeMap<u32, Member>,
}

/// The instances of one series, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Open {
    /// The number of the first.
    first: u64,
    pub instances: VecDeque<Arc<Instance>>,
}

pub(super) type Series = BTreeMap<SeriesKey, Open>;

/// Which collective a request is in.
#[derive(Clone, Debug)]
pub(super) struct Membership {
    series: SeriesKey,
    number: u64,
    place: u32,
}

pub(crate) fn collective_call(entry: &Entry) -> &CollectiveCall {
    let Some(Call::Collective(call)) = entry.call() else { unreachable!("a member has called a collective") };
    call
}

/// The payload of each block that the member at `place` takes. `source` gives the call of the member at a place.
pub(crate) fn blocks_taken<'a>(
    collective: &Collective,
    place: u32,
    source: impl Fn(usize, u32) -> &'a Entry,
) -> Vec<Payload> {
    let payload = |(index, (edge, nth)): (usize, (rendez_model::Edge, usize))| {
        let source = source(index, edge.peer);
        let block = collective_call(source).collective.given_to(edge.peer, place).nth(nth);
        source.payloads[block.expect("the members have been found to agree") as usize].clone()
    };
    collective.taken_with_ordinals(place).enumerate().map(payload).collect()
}

/// The places of the members that the one at `place` must wait for on any MPI.
fn sources(collective: &Collective, place: u32) -> impl Iterator<Item = u32> {
    let peers = if collective.kind == CollectiveKind::Barrier { collective.peers.clone() } else { 0..0 };
    peers.chain(collective.taken(place).map(|edge| edge.peer))
}

impl Instance {
    fn collective(&self, place: u32) -> &Collective {
        &collective_call(&self.members[&place].entry).collective
    }

    /// Has the monitor judge the members that have entered. It is `None` if they cannot go on.
    fn judge(&self, context: &mut Context) -> Option<Agreement> {
        let mut agreement = Agreement::lenient();
        let mut sites = context.shared.sites();
        let verdict = self.members.iter().try_for_each(|(&place, member)| {
            let (call, site) =
                (collective_call(&member.entry).clone(), Unstored(Some(sites.site(member.entry.at))));
            agreement.record(call.collective.members.rank_at(place), Attendance::Enter { call, site })
        });
        drop(sites);
        for (violation, is_warning) in agreement.take_passable() {
            context.raise_or_warn(key_of(&violation), is_warning, |_| violation);
        }
        verdict
            .map_err(|violation| context.raise_fatal(key_of(&violation), |_| violation))
            .ok()
            .map(|()| agreement)
    }

    /// What the member at `place` knows once it leaves.
    fn stamp_of(&self, place: u32, ranks: usize) -> Stamp {
        let mut stamp = Stamp::default();
        stamp.join(sources(self.collective(place), place).map(|source| &self.members[&source].stamp), ranks);
        stamp
    }

    fn completion_of(&self, place: u32, stamp: Option<Stamp>) -> Completion {
        let payloads = blocks_taken(self.collective(place), place, |_, source| &self.members[&source].entry);
        Completion { payloads, stamp, ..Completion::default() }
    }
}

impl Job {
    fn instance(&self, membership: &Membership) -> &Arc<Instance> {
        let open = &self.collectives[&membership.series];
        &open.instances[(membership.number - open.first) as usize]
    }

    pub(super) fn join_collective(&mut self, rank: Rank, call: &CollectiveCall, context: &mut Context) {
        let Collective { comm, series, members, .. } = &*call.collective;
        let (series, state) =
            (SeriesKey { comm: *comm, series: *series, members: members.clone() }, self.rank(rank));
        let place = members.place_of(rank).expect("a rank is a member of its own collective");
        let member = Member { entry: state.entry().clone(), stamp: state.clock.clone(), has_left: false };
        let open = self.collectives.entry(series.clone()).or_default();
        let index = open.instances.partition_point(|instance| instance.members.contains_key(&place));
        if index == open.instances.len() {
            open.instances.push_back(Arc::new(Instance { members: BTreeMap::new() }));
        }
        let (number, instance) = (open.first + index as u64, Arc::make_mut(&mut open.instances[index]));
        instance.members.insert(place, member);
        if instance.members.len() < members.len() as usize {
            if self.is_eager || context.buffering == Buffering::All {
                self.ready.extend(instance.members.keys().map(|&place| members.rank_at(place)));
            }
            return self.open(rank, call.request, Progress::Joined(Membership { series, number, place }));
        }
        // Members enter a series in order, so the instance that all have entered is its first.
        let instance = open.instances.pop_front().expect("it was just entered");
        open.first += 1;
        if open.instances.is_empty() {
            self.collectives.remove(&series);
        }
        self.open(rank, call.request, Progress::Joined(Membership { series, number, place }));
        self.end_collective(&instance, members, context);
    }

    fn end_collective(&mut self, instance: &Instance, members: &Group, context: &mut Context) {
        if instance.judge(context).is_none() {
            return self.is_broken = true;
        }
        let (keeps_clocks, ranks, mut from_all) = (self.keeps_clocks(context), self.ranks.len(), None);
        let entries: Vec<&Entry> = instance.members.values().map(|member| &*member.entry).collect();
        for (&place, member) in instance.members.iter().filter(|(_, member)| !member.has_left) {
            let call = collective_call(&member.entry);
            let stamp = keeps_clocks.then(|| {
                let needs_all = call.collective.neighbours.is_none()
                    && sources(&call.collective, place).count() == entries.len();
                match needs_all {
                    true => from_all.get_or_insert_with(|| instance.stamp_of(place, ranks)).clone(),
                    false => instance.stamp_of(place, ranks),
                }
            });
            let payloads = blocks_taken(&call.collective, place, |_, source| entries[source as usize]);
            self.complete(
                members.rank_at(place),
                call.request,
                Completion { payloads, stamp, ..Completion::default() },
                context,
            );
        }
    }

    /// Whether all the members have entered that this one needs.
    pub(super) fn has_sources(&self, membership: &Membership) -> bool {
        let instance = self.instance(membership);
        sources(instance.collective(membership.place), membership.place)
            .all(|source| instance.members.contains_key(&source))
    }

    /// Whether this member cannot leave before `other` has entered, which it has not.
    pub(super) fn needs_member(&self, membership: &Membership, other: Rank) -> bool {
        let instance = self.instance(membership);
        let absent =
            membership.series.members.place_of(other).filter(|place| !instance.members.contains_key(place));
        absent.is_some_and(|absent| {
            sources(instance.collective(membership.place), membership.place).any(|source| source == absent)
        })
    }

    /// What a member would know if it left now.
    pub(super) fn stamp_on_leaving(&self, membership: &Membership) -> Stamp {
        self.instance(membership).stamp_of(membership.place, self.ranks.len())
    }

    /// Has a member leave before all have entered.
    pub(super) fn leave_early(
        &mut self,
        rank: Rank,
        request: Request,
        membership: &Membership,
        context: &mut Context,
    ) {
        if self.instance(membership).judge(context).is_none() {
            return self.is_broken = true;
        }
        let stamp = self.keeps_clocks(context).then(|| self.stamp_on_leaving(membership));
        let completion = self.instance(membership).completion_of(membership.place, stamp);
        let open =
            self.collectives.get_mut(&membership.series).expect("a series lasts while a rank is in it");
        let instance = Arc::make_mut(&mut open.instances[(membership.number - open.first) as usize]);
        instance.members.entry(membership.place).and_modify(|member| member.has_left = true);
        self.complete(rank, request, completion, context);
    }

    /// Judges the collectives that not all members have entered. The result is false if some disagree.
    pub(super) fn judge_open_collectives(&self, context: &mut Context) -> bool {
        self.collectives
            .values()
            .flat_map(|open| &open.instances)
            .all(|instance| instance.judge(context).is_some())
    }

    /// The violation of each collective that a rank has finished without entering.
    pub(super) fn never_joined(&self, context: &mut Context) -> Vec<Violation> {
        let firsts = self.collectives.values().filter_map(|open| open.instances.front());
        firsts.filter_map(|instance| instance.judge(context)?.check_joined(|_| true).err()).collect()
    }

    /// What a member waits for.
    pub(super) fn absent_members(&self, membership: &Membership) -> Need {
        let (instance, members) = (self.instance(membership), &membership.series.members);
        let absent = (0..members.len()).filter(|place| !instance.members.contains_key(place));
        let mut absent: Vec<Rank> = absent.map(|place| members.rank_at(place)).collect();
        absent.sort_unstable();
        Need::Members {
            absent,
            collective: collective_call(&instance.members[&membership.place].entry).collective.clone(),
        }
    }
}
