//! Builds the invariant: takes each rank's real steps from each of its local states, with whatever its pairs can
//! deliver, until nothing new is found.

use super::diagram::{Diagrams, MapName, Set};
use super::history::Traffic;
use super::pair::{Exchange, Pair, Widened};
use super::parts::{Divided, LocalState, Parts};
use super::result::{GaveUp, Proof};
use crate::check::report::Action;
use crate::check::states::channel::ADVANCE;
use crate::check::states::effect::{Effect, StepFlags};
use crate::check::states::executor::{BRANCHES_MAX, MonitorStep};
use crate::check::states::rank_set::{RankSet, set_of, singleton};
use crate::check::states::rank_table::LocalEdge;
use crate::check::states::space::{EnabledStep, StateSpace};
use crate::check::states::traffic::Delivery;
use crate::check::states::vector::Component;
use foldhash::fast::FixedState;
use indexmap::{IndexMap, IndexSet};
use rendez_model::{FastMap, Rank};
use rendez_protocols::{Polls, Step};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// The most cases into which one local state is divided. The search waits while that is done, so the proof gives up on more.
pub(super) const CASES_MAX: usize = 1 << 12;

/// The tuples with which a rank can be in one local state. Each has a history and a part for each [`End`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tuples {
    pub reached: Set,
    /// Those from which steps have yet to be taken.
    pending: Set,
}

/// The variable of the history at a rank's `nth` end.
pub(super) fn history_variable(nth: usize) -> u32 {
    2 * nth as u32
}

fn part_variable(nth: usize) -> u32 {
    history_variable(nth) + 1
}

/// A local state with the parts of some peers put in, and the tuples that have those parts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub local: LocalState,
    pub peers: RankSet,
    pub tuples: Set,
}

/// A rank's end of a pair.
pub(super) struct End {
    /// The number of the pair, which is that of its channel.
    pub pair: usize,
    pub end: usize,
    peer: Rank,
    /// By history: the sets with that history from which steps have been taken.
    readers: Vec<Vec<Set>>,
    exchanges: FastMap<Exchange, KnownExchange>,
}

struct KnownExchange {
    traffic: Traffic,
    /// The name of the exchange's effect on histories, and the [`RankInvariant::version`] that it is good for.
    name: Option<(MapName, u64)>,
}

/// A set of tuples from which steps have been taken.
#[derive(Default)]
struct ExpandedSet {
    /// The local states that had it.
    states: Vec<u32>,
    /// By end, the histories that occur.
    histories: Vec<Vec<u32>>,
    /// What can be delivered with any of those, and at which end, as of the [`RankInvariant::version`] in `version`.
    deliveries: Vec<(usize, Delivery)>,
    version: Option<u64>,
}

/// A step that changes no channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct SilentStep {
    pub from: u32,
    pub to: u32,
    /// Whether it does more than a poll that finds nothing.
    pub makes_progress: bool,
}

/// One rank's share of the invariant.
#[derive(Default)]
pub(super) struct RankInvariant {
    pub states: IndexMap<LocalState, Tuples, FixedState>,
    pub ends: Vec<End>,
    pub silent_steps: Vec<SilentStep>,
    /// By core and program, all the tuples of any monitor, if they are [pooled](Invariant::pools_tuples).
    pooled: FastMap<[u32; 2], Set>,
    /// The states that have pending tuples.
    queue: VecDeque<u32>,
    expanded: FastMap<Set, ExpandedSet>,
    /// It rises whenever a history from which steps have been taken is widened.
    version: u64,
    /// How many times one of its states has been expanded.
    turns: u64,
}

impl RankInvariant {
    fn end_of(&self, pair: usize) -> usize {
        self.ends.iter().position(|end| end.pair == pair).expect("a rank has an end of each of its pairs")
    }
}

pub(super) struct Invariant<'a> {
    pub space: StateSpace<'a>,
    pub diagrams: Diagrams<'a>,
    pub parts: Parts,
    pub ranks: Vec<RankInvariant>,
    /// By the number of their channel.
    pub pairs: Vec<Pair<'a>>,
    /// The ranks that have pending tuples. The one with the fewest turns goes first, so a rank with few states has
    /// shown all that it can do before a busy peer asks.
    agenda: BinaryHeap<Reverse<(u64, Rank)>>,
    /// A global state in which only one rank's fields mean anything, and every channel is empty.
    pub fields: Vec<u32>,
    /// The pairs that have been offered a move since their widened histories were last looked at.
    offered: IndexSet<usize, FixedState>,
    /// Whether local states that differ only in their monitors are given each other's tuples. A monitor that counts
    /// bypasses has many states for each core, and its counts matter to no peer.
    pools_tuples: bool,
    /// How many branches of steps have been taken.
    pub steps: u64,
}

impl<'a> Invariant<'a> {
    pub fn new(mut space: StateSpace<'a>, pools_tuples: bool) -> Self {
        space.executor.store_starts();
        let system = space.system;
        let mut invariant = Invariant {
            diagrams: Diagrams::new(system.budget),
            ranks: system.ranks().map(|_| RankInvariant::default()).collect(),
            parts: Parts::new(),
            pairs: Vec::new(),
            agenda: BinaryHeap::new(),
            fields: vec![0; space.tables.fields()],
            offered: IndexSet::default(),
            pools_tuples,
            steps: 0,
            space,
        };
        system.ranks().for_each(|rank| _ = invariant.reach(rank, None, LocalState::default(), Set::ZEROS));
        invariant
    }

    /// Expands one local state. Returns false if there is none left, and the invariant is inductive.
    pub fn grow(&mut self) -> Result<bool, GaveUp> {
        let Some(Reverse((_, rank))) = self.agenda.pop() else { return Ok(false) };
        self.space.system.budget.checkpoint();
        let own = &mut self.ranks[rank.index()];
        let state = own.queue.pop_front().expect("a rank is on the agenda while it has a queue");
        own.turns += 1;
        self.agenda.extend((!own.queue.is_empty()).then_some(Reverse((own.turns, rank))));
        if self.pools_tuples {
            self.reach(rank, None, self.local(rank, state), Set::EMPTY);
        }
        let set = std::mem::take(&mut self.ranks[rank.index()].states[state as usize].pending);
        for (end, step) in self.enabled_steps(rank, state, set) {
            let peer = end.map(|end| self.ranks[rank.index()].ends[end].peer);
            for case in self.cases(rank, state, set, |this| this.consulted_by(&step) | set_of(peer))? {
                self.take(state, case, end, &step)?;
            }
        }
        while let Some(pair) = self.offered.pop() {
            self.revisit(pair);
        }
        Ok(true)
    }

    /// What has been proved, once the invariant is inductive and has been judged.
    pub fn summary(&self) -> Proof {
        let local = self.ranks.iter().map(|rank| rank.states.len());
        let states = local.chain(self.pairs.iter().map(|pair| pair.states.len())).sum::<usize>() as u64;
        Proof { states, transitions: self.steps, coverage: self.space.coverage }
    }

    /// The local state with this number, which has no parts.
    pub fn local(&self, rank: Rank, state: u32) -> LocalState {
        *self.ranks[rank.index()].states.get_index(state as usize).expect("it was reached").0
    }

    /// Puts a local state into `fields`.
    pub fn load(&mut self, rank: Rank, local: LocalState) {
        self.fields[Component::Core.field(rank) as usize..][..local.len()].copy_from_slice(&local);
    }

    /// By end, the histories that occur in a set of a rank's tuples.
    pub fn histories(&mut self, rank: Rank, set: Set) -> Vec<Vec<u32>> {
        let variables = history_variable(self.ranks[rank.index()].ends.len());
        self.diagrams.values(set, variables).into_iter().step_by(2).collect()
    }

    /// Divides a set of a local state's tuples into cases, each with the part of every peer that it `needs`. That is
    /// asked of the loaded state, and the answer may change with each part that is put in.
    pub fn cases(
        &mut self,
        rank: Rank,
        state: u32,
        tuples: Set,
        mut needs: impl FnMut(&mut Self) -> RankSet,
    ) -> Result<SmallVec<[Case; 1]>, GaveUp> {
        let mut open = SmallVec::from_buf([Case { local: self.local(rank, state), peers: 0, tuples }]);
        if !self.space.tables.has_parts {
            return Ok(open);
        }
        let mut cases = SmallVec::new();
        while let Some(case) = open.pop() {
            self.load(rank, case.local);
            // The engine cannot be run without the message that a probe has found.
            let has_probed = self.space.status(&self.fields, rank).has_probed_message;
            let needed = if has_probed { RankSet::MAX } else { needs(self) };
            // A peer with no channel to the rank has no part.
            let peers = self.ranks[rank.index()].ends.iter().map(|end| end.peer).enumerate();
            let missing = peers.filter(|&(_, peer)| singleton(peer) & needed & !case.peers != 0);
            let Some((nth, peer)) = missing.min_by_key(|&(_, peer)| peer) else {
                cases.push(Case { peers: case.peers | needed, ..case });
                continue;
            };
            let variable = part_variable(nth);
            for part in self.diagrams.values(case.tuples, variable + 1).swap_remove(variable as usize) {
                open.push(Case {
                    local: self.parts.join(&mut self.space.executor, rank, case.local, part),
                    peers: case.peers | singleton(peer),
                    tuples: self.diagrams.select(case.tuples, variable, part),
                });
            }
            if open.len() + cases.len() > CASES_MAX {
                return Err(GaveUp::Unsupported);
            }
        }
        Ok(cases)
    }

    /// The steps of a local state, with any of a set of tuples. One that takes from a channel comes with the number of
    /// that end. The state is expanded again if a history in the set is widened later.
    fn enabled_steps(&mut self, rank: Rank, state: u32, set: Set) -> Vec<(Option<usize>, EnabledStep)> {
        if !self.ranks[rank.index()].expanded.contains_key(&set) {
            let (histories, own) = (self.histories(rank, set), &mut self.ranks[rank.index()]);
            for (end, histories) in own.ends.iter_mut().zip(&histories) {
                for &history in histories {
                    end.readers.resize_with(end.readers.len().max(history as usize + 1), Vec::new);
                    end.readers[history as usize].push(set);
                }
            }
            own.expanded.insert(set, ExpandedSet { histories, ..ExpandedSet::default() });
        }
        self.load(rank, self.local(rank, state));
        let RankInvariant { ends, expanded, version, .. } = &mut self.ranks[rank.index()];
        let expanded = expanded.get_mut(&set).expect("it has been added");
        expanded.states.push(state);
        if expanded.version.replace(*version) != Some(*version) {
            for (nth, (end, histories)) in ends.iter().zip(&expanded.histories).enumerate() {
                let known = histories.iter().map(|&history| self.pairs[end.pair].known(end.end, history));
                for delivery in known.flat_map(|known| &known.deliveries) {
                    if !expanded.deliveries.iter().any(|(_, other)| other.is_like(delivery)) {
                        expanded.deliveries.push((nth, *delivery));
                    }
                }
            }
        }
        let (status, mut local) = (self.space.status(&self.fields, rank), Vec::new());
        self.space.enabled_steps(&self.fields, rank, &mut local);
        let arrivals = expanded.deliveries.iter().filter(|(_, delivery)| delivery.is_enabled(status));
        let arrivals = arrivals.map(|&(nth, Delivery { action, stimulus, .. })| {
            (Some(nth), EnabledStep { rank, action, stimulus, optional: false, pop: None })
        });
        local.into_iter().map(|step| (None, step)).chain(arrivals).collect()
    }

    /// The branches of a step of the loaded state.
    fn edges(&mut self, step: &EnabledStep) -> &'a [LocalEdge] {
        let core_info = self.space.tables.core_info(&self.fields, step.rank);
        self.space.edges(&self.fields, step.rank, core_info, step.stimulus)
    }

    /// The peers whose parts a step of the loaded state depends on. A history depends on the part too, so they include
    /// those that it sends to.
    fn consulted_by(&mut self, step: &EnabledStep) -> RankSet {
        self.edges(step).iter().fold(0, |peers, edge| {
            let effect = self.space.judge(&self.fields, step.rank, edge).effect;
            peers | effect.consulted | set_of(effect.outputs.iter().map(|output| output.peer))
        })
    }

    /// Takes each branch of a step in one case of a local state, with those of its tuples that allow the branch.
    fn take(&mut self, state: u32, case: Case, end: Option<usize>, step: &EnabledStep) -> Result<(), GaveUp> {
        let &EnabledStep { rank, action, stimulus, .. } = step;
        self.load(rank, case.local);
        let (edges, polls) = (self.edges(step), self.space.status(&self.fields, rank).polls);
        if edges.len() > BRANCHES_MAX as usize {
            return Err(GaveUp::Unsupported);
        }
        for edge in edges {
            self.steps += 1;
            let MonitorStep { monitor, effect, .. } = self.space.judge(&self.fields, rank, edge);
            if effect.progress(action, polls) == Polls::No {
                continue;
            }
            let (mut after, mut is_silent) = (case.tuples, true);
            for (nth, exchange) in self.exchanges(step, end, edge.core, effect) {
                let traffic;
                (after, traffic) = self.exchange(rank, after, nth, exchange);
                is_silent &= traffic.is_empty();
            }
            if after == Set::EMPTY {
                continue;
            }
            self.admit(effect)?;
            let program =
                if stimulus == ADVANCE { edge.program } else { case.local[Component::Program as usize] };
            let local = [edge.core, program, monitor];
            let Divided { common, parts } = self.parts.divide(&mut self.space.executor, rank, local);
            assert!(
                set_of(parts.iter().map(|&(peer, _)| peer)) & !case.peers == 0,
                "a new part is consulted"
            );
            let ends = self.ranks[rank.index()].ends.iter().enumerate();
            for (nth, end) in ends.filter(|(_, end)| singleton(end.peer) & case.peers != 0) {
                let part = parts.iter().find(|(peer, _)| *peer == end.peer).map_or(0, |&(_, part)| part);
                after = self.diagrams.assign(after, part_variable(nth), part);
            }
            let to = self.reach(rank, Some(state), common, after);
            if is_silent && !(action == Action::Retry && local == case.local) {
                // The pick that leaves a loop under `AnySender` may be one that the real policy never makes.
                let picks = self.space.tables.has_parts && effect.steps >> Step::Wildcard as u32 & 1 == 1;
                let makes_progress =
                    effect.productive || picks || effect.flags.contains(StepFlags::BYPASSES_SENDER);
                self.ranks[rank.index()].silent_steps.push(SilentStep { from: state, to, makes_progress });
            }
        }
        Ok(())
    }

    /// Gives up unless a branch that can be taken is harmless, and within the proof's reach.
    fn admit(&mut self, effect: &Effect) -> Result<(), GaveUp> {
        // A monitor knows of the overtaking hint on any message without consulting its sender.
        let may_hint = self.space.tables.has_parts && effect.flags.contains(StepFlags::UNCOVERED_CALL);
        if effect.failure.is_some() {
            Err(GaveUp::MayFail)
        } else if !effect.shared_ops.is_empty() || !effect.ready_sends.is_empty() || may_hint {
            Err(GaveUp::Unsupported)
        } else {
            self.space.coverage.add(effect);
            Ok(())
        }
    }

    /// What a branch that leads to `core` does at each end. The end that it takes from comes first.
    fn exchanges(
        &mut self,
        &EnabledStep { rank, action, stimulus, .. }: &EnabledStep,
        end: Option<usize>,
        core: u32,
        effect: &Effect,
    ) -> SmallVec<[(usize, Exchange); 2]> {
        let taken = Exchange { input: Some((action, stimulus)), output: None, remembered: 0 };
        let mut exchanges: SmallVec<[_; 2]> = end.map(|nth| (nth, taken)).into_iter().collect();
        for &output in &effect.outputs {
            while self.pairs.len() <= output.channel as usize {
                self.add_pair();
            }
            let nth = self.ranks[rank.index()].end_of(output.channel as usize);
            match exchanges.first_mut() {
                Some((first, exchange)) if *first == nth => exchange.output = Some(output),
                _ => exchanges.push((nth, Exchange { input: None, output: Some(output), remembered: 0 })),
            }
        }
        for (nth, exchange) in &mut exchanges {
            let peer = self.ranks[rank.index()].ends[*nth].peer;
            exchange.remembered = self.parts.remembered(&mut self.space.executor, rank, core, peer);
        }
        exchanges
    }

    /// The tuples after an exchange at the rank's `nth` end, and the exchange's traffic.
    fn exchange(&mut self, rank: Rank, set: Set, nth: usize, exchange: Exchange) -> (Set, Traffic) {
        let Invariant { space, diagrams, ranks, pairs, offered, .. } = self;
        let RankInvariant { ends, version, .. } = &mut ranks[rank.index()];
        let (End { pair, end, exchanges, .. }, table) = (&mut ends[nth], &space.tables.traffic);
        let KnownExchange { traffic, name } = exchanges.entry(exchange).or_insert_with(|| {
            let stimulus = exchange.input.map(|(_, stimulus)| table.stimuli.value(stimulus));
            let output = exchange.output.map(|output| table.decode_output(output).1);
            KnownExchange { traffic: Traffic::of(stimulus, output), name: None }
        });
        name.take_if(|(_, named_in)| named_in != version);
        let (name, _) = *name.get_or_insert_with(|| (diagrams.new_name(), *version));
        let mut offer = |history| pairs[*pair].offer(space, (*end, history), exchange, *traffic);
        let after = diagrams.map(set, history_variable(nth), name, &mut offer);
        if !pairs[*pair].widened.is_empty() {
            offered.insert(*pair);
        }
        (after, *traffic)
    }

    /// Adds the pair of the next channel. Until now both of its ranks have had the empty history there.
    fn add_pair(&mut self) {
        let (pair, tables) = (self.pairs.len(), self.space.tables);
        let channel = tables.traffic.channels.get(pair as u32);
        self.pairs.push(Pair::new(channel, &mut self.space));
        for (end, rank) in channel.config.distinct_ends() {
            let RankInvariant { ends, expanded, .. } = &mut self.ranks[rank.index()];
            expanded.values_mut().for_each(|set| set.histories.push(vec![0]));
            let (peer, mut readers) =
                (channel.config.ends[1 - end], Vec::from_iter(expanded.keys().copied()));
            readers.sort_unstable();
            ends.push(End { pair, end, peer, readers: vec![readers], exchanges: FastMap::default() });
        }
    }

    /// Adds the tuples that a step `from` one local state leads to, and returns the number of their local state.
    fn reach(&mut self, rank: Rank, from: Option<u32>, local: LocalState, mut set: Set) -> u32 {
        if self.pools_tuples {
            let [core, program, _] = local;
            let pooled = self.ranks[rank.index()].pooled.entry([core, program]).or_default();
            set = self.diagrams.union(*pooled, set);
            *pooled = set;
        }
        let entry = self.ranks[rank.index()].states.entry(local);
        let (state, Tuples { reached, pending }) = (entry.index() as u32, entry.or_default());
        if *reached == *pending && *pending != Set::EMPTY {
            *reached = if self.pools_tuples { set } else { self.diagrams.union(*reached, set) };
            *pending = *reached;
            return state;
        }
        let new = self.diagrams.difference(set, *reached);
        *reached = self.diagrams.union(*reached, new);
        // Arrivals that change only parts are all taken before any later state is, which keeps the diagrams small.
        self.schedule(rank, state, new, from == Some(state));
        state
    }

    fn schedule(&mut self, rank: Rank, state: u32, set: Set, is_next: bool) {
        let RankInvariant { states, queue, turns, .. } = &mut self.ranks[rank.index()];
        let pending = &mut states[state as usize].pending;
        if *pending == Set::EMPTY && set != Set::EMPTY {
            self.agenda.extend(queue.is_empty().then_some(Reverse((*turns, rank))));
            if is_next { queue.push_front(state) } else { queue.push_back(state) }
        }
        *pending = self.diagrams.union(*pending, set);
    }

    /// Schedules again whatever was expanded with a history that the pair has since widened.
    fn revisit(&mut self, pair: usize) {
        let mut widened = std::mem::take(&mut self.pairs[pair].widened);
        widened.sort_unstable();
        widened.dedup();
        for Widened { end, history } in widened {
            let rank = self.pairs[pair].channel.config.ends[end];
            let own = &mut self.ranks[rank.index()];
            let nth = own.end_of(pair);
            let readers = own.ends[nth].readers.get(history as usize).cloned().unwrap_or_default();
            own.version += u64::from(!readers.is_empty());
            for set in readers {
                let selected = self.diagrams.select(set, history_variable(nth), history);
                let states =
                    &mut self.ranks[rank.index()].expanded.get_mut(&set).expect("it was expanded").states;
                // A state that is expanded again with the whole set is listed again then.
                let states = if selected == set { std::mem::take(states) } else { states.clone() };
                states.into_iter().for_each(|state| self.schedule(rank, state, selected, false));
            }
        }
    }
}
