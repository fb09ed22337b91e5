//! Shows that the job can come to rest only by ending well.
//!
//! In a state at rest no rank has a reliable step, except in a loop of polls that find nothing. A *candidate* is a
//! local state that might be part of one, with the states of its pairs that would leave it at rest. A pair's state is
//! struck out if no candidate at one of its ends has it, and a candidate if it has no tuple left, until
//! nothing changes. This is arc consistency: it keeps every part of each real state at rest.

use super::diagram::Set;
use super::invariant::{CASES_MAX, End, Invariant, history_variable};
use super::parts::LocalState;
use super::result::GaveUp;
use crate::check::states::acyclic::component_roots;
use crate::check::states::rank_set::RankSet;
use crate::check::states::space::{Successors, Transition};
use crate::check::states::vector::{Component, field, set_field};
use petgraph::graph::{DiGraph, NodeIndex};
use rendez_model::{FastMap, Rank};
use std::collections::BTreeMap;
use std::rc::Rc;

struct Candidate {
    rank: Rank,
    state: u32,
    tuples: Set,
    /// By end, the states of that pair that leave it at rest. They are all empty once it is struck out.
    pair_states: Vec<Vec<u32>>,
}

/// The candidates that have one state of a pair.
#[derive(Clone, Default)]
struct Support {
    is_struck_out: bool,
    /// By end, how many still have it.
    counts: [u32; 2],
    /// All that ever had it.
    candidates: Vec<usize>,
}

/// For each end of a rank, some states of that pair, by the contents of the channel.
type ByContents = Vec<BTreeMap<u32, Vec<u32>>>;

/// The contents of one channel.
#[derive(Clone, Copy)]
struct Given {
    channel: u32,
    contents: u32,
}

struct Rest<'i, 'a> {
    invariant: &'i mut Invariant<'a>,
    candidates: Vec<Candidate>,
    /// By pair and state.
    supports: Vec<Vec<Support>>,
    /// The candidates that have lost a state of a pair since they were last narrowed.
    stale: Vec<usize>,
    next: Successors<'a>,
}

/// Judges an inductive invariant. `pause` is called now and then.
pub(super) fn judge(
    invariant: &mut Invariant<'_>,
    pause: &mut dyn FnMut(&Invariant<'_>) -> Result<(), GaveUp>,
) -> Result<(), GaveUp> {
    let supports = invariant.pairs.iter().map(|pair| vec![Support::default(); pair.states.len()]).collect();
    // A rank with few states strikes out much at little cost.
    let mut ranks = Vec::from_iter(invariant.space.system.ranks());
    ranks.sort_by_key(|rank| invariant.ranks[rank.index()].states.len());
    let mut rest =
        Rest { invariant, candidates: Vec::new(), supports, stale: Vec::new(), next: Default::default() };
    for rank in ranks {
        let (loops, mut by_set) = (rest.polling_loops(rank)?, FastMap::default());
        for state in 0..loops.len() as u32 {
            rest.consider(rank, state, &loops, &mut by_set);
            pause(rest.invariant)?;
        }
        rest.strike_out_unsupported(rank);
        while let Some(candidate) = rest.stale.pop() {
            rest.narrow(candidate);
            pause(rest.invariant)?;
        }
    }
    let Rest { invariant, candidates, .. } = rest;
    let mut left = candidates.iter().filter(|candidate| candidate.tuples != Set::EMPTY);
    left.try_for_each(|candidate| ends_well(invariant, candidate))
}

impl Rest<'_, '_> {
    /// For each of a rank's states, the first state of its component in the graph of silent steps. Every cycle of the
    /// job lies within those, since any other step makes a history longer. Gives up on a cycle that is not mere polling.
    fn polling_loops(&mut self, rank: Rank) -> Result<Vec<NodeIndex>, GaveUp> {
        let (own, space) = (&self.invariant.ranks[rank.index()], &self.invariant.space);
        let mut graph = DiGraph::<(), ()>::default();
        own.states.iter().for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(own.silent_steps.iter().map(|step| (step.from, step.to)));
        let roots = component_roots(&graph, &|()| true, space.system.budget);
        let has_finished = |state| {
            let core = self.invariant.local(rank, state)[Component::Core as usize];
            space.tables.rank_table(rank).cores.get(core).status.finished
        };
        let mut cyclic =
            own.silent_steps.iter().filter(|it| roots[it.from as usize] == roots[it.to as usize]);
        if cyclic.any(|step| step.makes_progress || has_finished(step.from)) {
            return Err(GaveUp::MayCycle);
        }
        Ok(roots)
    }

    /// Whether a local state, with each of these tuples, has a reliable step that leaves its polling loop. The contents of
    /// at most one channel are given, and the step must be possible whatever the others hold.
    fn must_move(
        &mut self,
        rank: Rank,
        state: u32,
        tuples: Set,
        loops: &[NodeIndex],
        given: Option<Given>,
    ) -> bool {
        let Rest { invariant, next, .. } = self;
        let tables = invariant.space.tables;
        let give = |invariant: &mut Invariant<'_>, is_given: bool| {
            if let Some(Given { channel, contents }) = given {
                set_field(
                    &mut invariant.fields,
                    tables.channel_field(channel),
                    if is_given { contents } else { 0 },
                );
            }
        };
        let is_certain = |transition: &Transition<'_>| {
            transition.effect.outputs.iter().all(|output| {
                given.is_some_and(|given| given.channel == output.channel)
                    || !tables.traffic.channels.get(output.channel).config.may_refuse()
            })
        };
        give(invariant, true);
        let cases = invariant.cases(rank, state, tuples, |invariant| {
            invariant.space.expand(&invariant.fields, [rank].into_iter(), next);
            next.all().fold(0, |peers, transition| peers | transition.effect.consulted)
        });
        let must_move = cases.is_ok()
            && cases.into_iter().flatten().all(|case| {
                invariant.load(rank, case.local);
                let Invariant { space, parts, fields, ranks, steps, .. } = &mut **invariant;
                space.expand(fields, [rank].into_iter(), next);
                *steps += 1;
                let mut leaves = |transition: &Transition<'_>| {
                    let mut local: LocalState = case.local;
                    for change in
                        next.changes(transition).iter().filter(|it| it.value != field(fields, it.field))
                    {
                        if change.field >= tables.channel_field(0) {
                            return true;
                        }
                        local[Component::at(change.field).1 as usize] = change.value;
                    }
                    let common = parts.divide(&mut space.executor, rank, local).common;
                    let to = ranks[rank.index()].states.get_index_of(&common);
                    to.is_some_and(|to| loops[to] != loops[state as usize])
                };
                next.transitions.iter().any(|it| !it.optional && is_certain(it) && leaves(it))
            });
        give(invariant, false);
        must_move
    }

    /// The states of a rank's pairs that have a history in a set of its tuples, and are not struck out.
    fn pair_states(&mut self, rank: Rank, tuples: Set) -> ByContents {
        let (histories, Invariant { ranks, pairs, .. }) =
            (self.invariant.histories(rank, tuples), &*self.invariant);
        let by_contents = |(end, histories): (&End, Vec<u32>)| {
            let (pair, mut states) = (&pairs[end.pair], BTreeMap::<_, Vec<_>>::new());
            for &state in histories.into_iter().flat_map(|history| &pair.known(end.end, history).states) {
                if !self.supports[end.pair][state as usize].is_struck_out {
                    states.entry(pair.states[state as usize].contents).or_default().push(state);
                }
            }
            states
        };
        ranks[rank.index()].ends.iter().zip(histories).map(by_contents).collect()
    }

    /// Those of a set of a rank's tuples whose history at the `nth` end is that of one of these states of the pair.
    fn having(&mut self, rank: Rank, tuples: Set, nth: usize, states: &[u32]) -> Set {
        let Invariant { diagrams, ranks, pairs, .. } = &mut *self.invariant;
        let end = &ranks[rank.index()].ends[nth];
        let left = states.iter().filter(|&&state| !self.supports[end.pair][state as usize].is_struck_out);
        let mut left = Vec::from_iter(left.map(|&it| pairs[end.pair].states[it as usize].histories[end.end]));
        left.sort_unstable();
        diagrams.filter(tuples, history_variable(nth), |history| left.binary_search(&history).is_ok())
    }

    /// Makes a local state a candidate, unless it must move. `by_set` is the memo of [`Rest::pair_states`].
    fn consider(
        &mut self,
        rank: Rank,
        state: u32,
        loops: &[NodeIndex],
        by_set: &mut FastMap<Set, Rc<ByContents>>,
    ) {
        let tuples = self.invariant.ranks[rank.index()].states[state as usize].reached;
        if self.must_move(rank, state, tuples, loops, None) {
            return;
        }
        let ends = Rc::clone(by_set.entry(tuples).or_insert_with(|| Rc::new(self.pair_states(rank, tuples))));
        // A channel that cannot be empty is the most likely to make the rank move.
        let mut order = Vec::from_iter(ends.iter().enumerate());
        order.sort_by_key(|(_, by_contents)| by_contents.contains_key(&0));
        let mut pair_states = vec![Vec::new(); ends.len()];
        for (nth, by_contents) in order {
            let (channel, mut kept) = (self.invariant.ranks[rank.index()].ends[nth].pair as u32, Vec::new());
            for (&contents, states) in by_contents {
                // Only the parts that occur with these contents are tried.
                let has_parts = self.invariant.space.tables.has_parts;
                let tuples = if has_parts { self.having(rank, tuples, nth, states) } else { tuples };
                if !self.must_move(rank, state, tuples, loops, Some(Given { channel, contents })) {
                    kept.extend(states);
                }
            }
            if kept.is_empty() {
                return;
            }
            pair_states[nth] = kept;
        }
        let number = self.candidates.len();
        for (end, states) in self.invariant.ranks[rank.index()].ends.iter().zip(&pair_states) {
            for &state in states {
                let support = &mut self.supports[end.pair][state as usize];
                support.counts[end.end] += 1;
                support.candidates.push(number);
            }
        }
        self.candidates.push(Candidate { rank, state, tuples, pair_states });
        self.stale.push(number);
    }

    /// Strikes out the states of a rank's pairs that none of its candidates has.
    fn strike_out_unsupported(&mut self, rank: Rank) {
        for end in &self.invariant.ranks[rank.index()].ends {
            let unsupported = self.supports[end.pair].iter_mut().filter(|it| it.counts[end.end] == 0);
            unsupported.for_each(|support| support.strike_out(&mut self.stale));
        }
    }

    /// Keeps of a candidate only the tuples for which each pair has a state left, and the states that those tuples use.
    fn narrow(&mut self, candidate: usize) {
        let Candidate { rank, mut tuples, ref mut pair_states, .. } = self.candidates[candidate];
        if tuples == Set::EMPTY {
            return;
        }
        let mut pair_states = std::mem::take(pair_states);
        for (nth, states) in pair_states.iter().enumerate() {
            tuples = self.having(rank, tuples, nth, states);
        }
        let (histories, Invariant { ranks, pairs, .. }) =
            (self.invariant.histories(rank, tuples), &*self.invariant);
        for ((end, states), values) in ranks[rank.index()].ends.iter().zip(&mut pair_states).zip(histories) {
            states.retain(|&state| {
                let support = &mut self.supports[end.pair][state as usize];
                let history = pairs[end.pair].states[state as usize].histories[end.end];
                let is_kept = !support.is_struck_out && values.binary_search(&history).is_ok();
                support.counts[end.end] -= u32::from(!is_kept);
                if support.counts[end.end] == 0 {
                    support.strike_out(&mut self.stale);
                }
                is_kept
            });
        }
        self.candidates[candidate] = Candidate { tuples, pair_states, ..self.candidates[candidate] };
    }
}

impl Support {
    fn strike_out(&mut self, stale: &mut Vec<usize>) {
        self.is_struck_out = true;
        stale.append(&mut self.candidates);
    }
}

/// Checks that a candidate has finished and leaves nothing over.
fn ends_well(invariant: &mut Invariant<'_>, candidate: &Candidate) -> Result<(), GaveUp> {
    let &Candidate { rank, state, tuples, .. } = candidate;
    invariant.load(rank, invariant.local(rank, state));
    if !invariant.space.status(&invariant.fields, rank).finished {
        return Err(GaveUp::MayDeadlock);
    }
    invariant.cases(rank, state, tuples, |_| RankSet::MAX)?.into_iter().try_for_each(|case| {
        invariant.load(rank, case.local);
        concludes(invariant, candidate)
    })
}

/// Judges the end of the loaded state's rank, with the notices that each of a candidate's pairs may still hold.
fn concludes(invariant: &mut Invariant<'_>, candidate: &Candidate) -> Result<(), GaveUp> {
    let (Invariant { space, fields, ranks, pairs, .. }, rank) = (invariant, candidate.rank);
    let mut ways = vec![fields.clone()];
    for (end, states) in ranks[rank.index()].ends.iter().zip(&candidate.pair_states) {
        let mut contents =
            Vec::from_iter(states.iter().map(|&it| pairs[end.pair].states[it as usize].contents));
        contents.sort_unstable();
        contents.dedup();
        if ways.len() * contents.len() > CASES_MAX {
            return Err(GaveUp::Unsupported);
        }
        let with = |fields: &Vec<u32>, contents: u32| {
            let mut fields = fields.clone();
            set_field(&mut fields, space.tables.channel_field(end.pair as u32), contents);
            fields
        };
        ways = ways.iter().flat_map(|fields| contents.iter().map(|&it| with(fields, it))).collect();
    }
    for fields in ways {
        space.add_new_channels(&fields);
        let monitor = space.informed_monitor(&fields, rank);
        monitor.and_then(|monitor| monitor.conclude()).map_err(|_| GaveUp::MayFail)?;
    }
    Ok(())
}
