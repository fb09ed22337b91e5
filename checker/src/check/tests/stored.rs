//! Equal encodings must have equal successors, or the search would merge states that differ.

use super::*;
use crate::check::options::Options;
use crate::check::reductions::symmetry::Canonicalizer;
use crate::check::states::live_job::LiveJob;
use crate::check::states::live_rank::LiveRank;
use crate::check::states::space::{StateSpace, Successors};
use crate::check::states::system::System;
use crate::check::states::tables::Tables;
use crate::check::states::vector::{Component, same_state};
use crate::node::Origin;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rendez_model::{Rank, Reader, State, Writer};

fn bytes(state: &impl State) -> Vec<u8> {
    let mut out = Writer::default();
    state.encode(&mut out);
    out.bytes().to_vec()
}

/// A live rank counts ordinals from its start and a stored one from its present, so they are left out.
fn without_ordinals(live_rank: &mut LiveRank<'_>) -> Vec<u8> {
    let engine = &mut live_rank.node.process.engine;
    engine.held_mut(|extent| {
        if let Origin::Message { identity, .. } = &mut extent.origin {
            identity.ordinal = 0;
        }
    });
    bytes(engine)
}

/// Takes a random run twice over: from stored states, and on live ranks that are never decoded. The memo is
/// shared between runs, so a step worked out after one history is compared after another.
fn walk(space: &mut StateSpace<'_>, seed: u64) {
    let mut live = LiveJob::new(space.system);
    let (mut random, mut next) = (ChaCha8Rng::seed_from_u64(seed), Successors::default());
    let mut fields = vec![0; space.tables.fields()];
    for _ in 0..150 {
        space.expand(&fields, space.system.ranks(), &mut next);
        assert!(
            next.failures.is_empty() && live.violation.is_none(),
            "{:?} {:?}",
            next.failures,
            live.violation
        );
        let Some(pick) = (random.next_u32() as usize).checked_rem(next.transitions.len()) else { return };
        let (transition, rank) = (&next.transitions[pick], next.transitions[pick].rank);
        live.play(&space.name(&fields, transition), |_| {}).unwrap();
        next.apply(transition, &mut fields);
        let (rank_table, process) = (space.tables.rank_table(rank), &live.ranks[rank.index()].node.process);
        assert_eq!(rank_table.programs.bytes(Component::Program.of(&fields, rank)), bytes(&process.program));
        let (mut stored, mut copy) = (space.system.live_rank(rank), space.system.live_rank(rank));
        stored.decode(&mut rank_table.cores.read(Component::Core.of(&fields, rank)));
        copy.node.process.engine.decode(&mut Reader::new(&bytes(&process.engine)));
        assert_eq!(without_ordinals(&mut stored), without_ordinals(&mut copy), "seed {seed}");
    }
}

#[test]
fn a_decoded_rank_steps_as_the_live_one_does() {
    let server = "loop { a = irecv(from=any, tag=any); m = probe(from=any); recv(from=any); wait(a); allreduce(value=2) }";
    let client = "loop { r = isend(to=0, size=70KiB, value=rank); sendrecv(to=3 - rank, from=3 - rank); \
                  c = irecv(from=0); cancel(c); wait(c); wait(r); allreduce(value=rank) }";
    let variants = [
        ("portable", ""),
        ("openmpi-1.3-sm", "link_full=2 late_completion=true"),
        ("openmpi-5-sm", "promote_after=2 failed_registration=1 completion=oldest"),
        ("openmpi-5-tcp", "rails=2 sequence_bits=3 matching=fair"),
        ("openmpi-1.3-openib", "ranks_per_host=1 descriptors=2 registration_cache=1"),
        ("mpich-ucx", "ranks_per_host=2 remote.offload=true"),
        ("native", "credits=100 window=2 acknowledge=fragment"),
    ];
    for (profile, settings) in variants {
        Case::of(&[server, client, client]).on(profile).set(settings).inside(|mut search| {
            (0..30).for_each(|seed| walk(&mut search.expander.space, seed));
            assert!(
                search.expander.space.tables.rank_table(Rank(0)).cores.len() > 50,
                "{profile} {settings}"
            );
        });
    }
}

/// Symmetry rests on this, so it is tested on the engine itself and not only through verdicts.
#[test]
fn exchanging_ranks_commutes_with_every_step() {
    let server = "loop { a = irecv(from=any, tag=any); m = probe(from=any); recv(from=m.source); n = wait(a); \
                  r = isend(to=n.source, size=70KiB); bsend(to=m.source); wait(r) }";
    let client = "loop { r = isend(to=0, size=70KiB); sendrecv(to=rank, from=rank); \
                  c = irecv(from=0); cancel(c); wait(c); wait(r); recv(from=0) }";
    let variants = [
        ("portable", ""),
        ("openmpi-1.3-sm", "matching=arrival late_completion=true completion=oldest"),
        ("openmpi-5-sm", "matching=arrival promote_after=2 failed_registration=1"),
        ("openmpi-5-tcp", "matching=arrival rails=2 sequence_bits=3"),
        ("openmpi-1.3-openib", "matching=arrival ranks_per_host=1 registration_cache=1 descriptors=0"),
        ("mpich-ucx", "ranks_per_host=1 remote.offload=true"),
        ("native", "matching=arrival credits=100 window=2 acknowledge=fragment"),
    ];
    for (profile, settings) in variants {
        let case = Case::serving(server, 3, client).on(profile).set(settings);
        let (setup, options) = (case.setup(), Options::default());
        let system = System::new(&case.scenario, &setup, &options);
        let tables = Tables::new(system, 1);
        assert!(tables.symmetry.any(), "{profile} {settings}");
        let mut space = StateSpace::new(system, &tables);
        space.executor.store_starts();
        (0..4).for_each(|seed| walk_renamed(&mut space, seed));
    }
}

/// Along a random run, compares the successors of each state, renamed, with those of the renamed state.
fn walk_renamed(space: &mut StateSpace<'_>, seed: u64) {
    let (mut random, mut canonicalizer) = (ChaCha8Rng::seed_from_u64(seed), Canonicalizer::default());
    let names = [[0, 2, 3, 1], [0, 2, 1, 3]][seed as usize % 2].map(Rank);
    let successors = |space: &mut StateSpace<'_>, fields: &[u32]| -> Vec<Vec<u32>> {
        let mut next = Successors::default();
        space.expand(fields, space.system.ranks(), &mut next);
        let after = |transition| {
            let mut fields = fields.to_vec();
            next.apply(transition, &mut fields);
            fields
        };
        next.transitions.iter().map(after).collect()
    };
    let mut fields = vec![0; space.tables.fields()];
    for _ in 0..100 {
        let mut next = successors(space, &fields);
        let Some(pick) = (random.next_u32() as usize).checked_rem(next.len()) else { return };
        canonicalizer.rename(space, &mut fields, &names);
        let expected = successors(space, &std::mem::replace(&mut fields, next[pick].clone()));
        assert_eq!(next.len(), expected.len());
        for state in &mut next {
            canonicalizer.rename(space, state, &names);
            assert!(expected.iter().any(|other| same_state(state, other)), "seed {seed}");
        }
    }
}
