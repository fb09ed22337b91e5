//! Equal encodings must have equal successors, or the search would merge states that differ.

use super::*;
use crate::check::replay::Replay;
use crate::check::space::{Space, Successors, changed};
use crate::check::trial::Parts;
use crate::node::{Extent, Origin};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rendez_model::{Rank, Reader, State, Writer};
use rendez_protocols::Engine;

fn bytes(state: &impl State) -> Vec<u8> {
    let mut out = Writer::default();
    state.encode(&mut out);
    out.bytes().to_vec()
}

/// A live rank counts ordinals from its start and a stored one from its present, so they are left out.
fn without_ordinals(mut from: Reader<'_>, rank: Rank, setup: &Arc<Setup>) -> Vec<u8> {
    let mut engine = Engine::<Extent>::new(rank, Arc::clone(setup));
    engine.decode(&mut from);
    engine.held_mut(|extent| {
        if let Origin::Message { identity, .. } = &mut extent.origin {
            identity.ordinal = 0;
        }
    });
    bytes(&engine)
}

/// Takes a random run twice over: from stored states, and on live ranks that are never decoded. The memo is
/// shared between runs, so a step worked out after one history is compared after another.
fn walk(space: &mut Space<'_, Scenario>, seed: u64) {
    let mut live = Replay::new(space.workload, space.setup, space.options);
    let (mut dice, mut next) = (ChaCha8Rng::seed_from_u64(seed), Successors::default());
    let mut fields = vec![0; space.fields()];
    for _ in 0..150 {
        space.expand(&fields, &mut next);
        assert!(
            next.failure.is_none() && live.violation.is_none(),
            "{:?} {:?}",
            next.failure,
            live.violation
        );
        let Some(pick) = (dice.next_u32() as usize).checked_rem(next.transitions.len()) else { return };
        let (transition, rank) = (&next.transitions[pick], next.transitions[pick].rank);
        live.play(&space.name(&fields, transition)).unwrap();
        fields = changed(&fields, next.changes(transition));
        let (pools, process) = (&space.locals[rank.index()].pools, &live.ranks[rank.index()].node.process);
        let mut stored = pools.states.read(fields[1 + rank.index()]);
        assert_eq!(pools.programs.get(stored.get::<Parts>().program), bytes(&process.program));
        let engine = without_ordinals(Reader::new(&bytes(&process.engine)), rank, space.setup);
        assert_eq!(without_ordinals(stored, rank, space.setup), engine, "seed {seed}");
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
        let case = Case::of(&[server, client, client]).on(profile).set(settings);
        let (setup, options) = (case.setup(), Options::default());
        let mut space = Space::new(&case.scenario, &setup, &options);
        (0..30).for_each(|seed| walk(&mut space, seed));
        assert!(space.locals[0].facts.len() > 50, "{profile} {settings}");
    }
}
