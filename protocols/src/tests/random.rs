//! Correct programs end cleanly under every protocol, whatever the order of moves.

use super::job::{Move, TestJob};
use crate::plugin::{Flow, Transfers, register_flow_control, register_transfer};
use crate::{Packet, Step};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeSet;

const SETTINGS: &[&str] = &[
    "",
    "matching=any buffering=any completion=any collectives=any cancel_send=any progress=any",
    "matching=any buffering=any in_place_min=8 rails=2 sequence_bits=1 rendezvous=both",
    "matching=fair completion=oldest credits=40 window=2 acknowledge=fragment",
    "matching=round-robin rails=3 sequence_bits=2 buffering=all faults.late_completion=true",
    "matching=lowest-rank promote_after=1 window=3 buffering=none",
    "rendezvous=get rdma_size=40 registration_cache=1 ranks_per_host=2 faults.failed_registration=1",
    "rendezvous=put rdma_size=40 ranks_per_host=1 window=2",
    "rendezvous=both rdma_size=48 registration_cache=3 ranks_per_host=2 credits=24",
    "ranks_per_host=2 remote.offload=true local.promote_after=2 progress=background",
    "acknowledge_min=8 eager_limit=24_or_80 in_place_min=16 register_time=1 registration_cache=1 faults.failed_registration=1",
    "bounded_links=true connect_handshake=true acknowledge_min=8 rails=2 credits=40",
    "buffering=any in_place_min=8 register_time=1 rendezvous=get",
];

const PROGRAMS: &[[&str; 3]] = &[
    [
        "for i in 0..4 { r[i] = irecv(from=any, tag=any) }; repeat 4 { m = recv(from=any, tag=any); assert m.value == m.size }; waitall(r)",
        "for i in 0..4 { r[i] = isend(to=0, tag=i % 2, size=8 + 30 * i, value=8 + 30 * i) }; waitall(r)",
        "bsend(to=0, size=70, value=70); bsend(to=0, value=8); ssend(to=0, value=8); send(to=0, size=0)",
    ],
    ["m = allreduce(value=rank + 1, size=40); assert m.value == 6; b = ibarrier(); m = bcast(root=2, value=rank, size=50)
      assert m.value == 2; barrier(comm=1); wait(b); sendrecv(to=(rank + 1) % 3, from=(rank + 2) % 3, size=60)"; 3],
    [
        "a = mprobe(from=any); r[0] = irecv(from=any); m = probe(from=any); r[1] = irecv(from=m.source); mrecv(a)
         r[2] = irecv(from=any); waitany(r); waitsome(r); waitall(r); s = isend(to=0, size=40, comm=2); recv(from=0, comm=2); wait(s)",
        "send(to=0, size=40, buffer=1); unmap(1); send(to=0, size=40, buffer=1); send(to=null); recv(from=null)",
        "r = isend(to=0, size=40, buffer=1); s = isend(to=0, size=40, buffer=2); waitall(r, s); send(to=null, buffer=1)",
    ],
    [
        "r = irecv(from=any, tag=1); cancel(r); m = wait(r); if m.cancelled { recv(from=any, tag=1) }
         x = irecv(from=2, tag=3); m = recv(from=2, tag=2); if m.value { cancel(x) }; wait(x); overtaking(allow=1); r = irecv(from=1, tag=4); overtaking(allow=0)
         for i in 0..3 { q[i] = irecv(from=any, tag=4) }; waitall(q); wait(r)",
        "send(to=0, tag=1); overtaking(allow=1); a = isend(to=0, tag=4); b = isend(to=0, tag=4, size=30); overtaking(allow=0)
         c = isend(to=0, tag=4); d = isend(to=0, tag=4); waitall(a, b, c, d)",
        "r = issend(to=0, tag=3); cancel(r); m = wait(r); send(to=0, tag=2, value=m.cancelled)",
    ],
];

fn rng(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

fn assert_bounded(job: &mut TestJob) {
    let link = job.world.setup.profile().local;
    for (process, host) in job.processes.iter_mut().zip(&job.world.hosts) {
        let mut held = 0;
        process.engine.held_mut(|bytes| held += bytes.len() as u64);
        assert_eq!(held, host.held_bytes, "the engine knows every pooled buffer");
        assert!(link.credits == 0 || held <= 3 * link.credits, "credits bound unexpected memory");
    }
    for frames in job.world.lanes.values() {
        let counted = frames.iter().filter(|frame| Packet::decode(&frame.header).unwrap().name() != "GRANT");
        assert!(
            link.window == 0 || counted.count() <= link.window as usize,
            "the window bounds packets in flight"
        );
    }
}

fn play(mut job: TestJob, seed: u8) -> TestJob {
    let (mut moves, mut choices) = (rng(seed), rng(!seed));
    job.world.choose = Box::new(move |_, count| choices.random_range(0..count));
    let ending = job.run(|job, open| {
        assert_bounded(job);
        // A third of the runs let programs race ahead of the network.
        let hasty = seed.is_multiple_of(3) && matches!(open[0], Move::Advance(_));
        open[if hasty { 0 } else { moves.random_range(0..open.len()) }]
    });
    assert_eq!(ending, Ok(()), "seed {seed}:\n{}", job.world.log.join("\n"));
    job
}

#[test]
fn correct_programs_end_cleanly_and_a_restored_engine_behaves_like_a_live_one() {
    let mut steps = BTreeSet::new();
    for settings in SETTINGS.iter().map(|settings| format!("{settings} faults.link_full=4")) {
        for (programs, seed) in PROGRAMS.iter().flat_map(|programs| (0..6).map(move |seed| (programs, seed)))
        {
            let live = play(TestJob::new(&settings, programs), seed);
            let restored = play(TestJob::new(&settings, programs).restoring(), seed);
            assert_eq!(live.world.log, restored.world.log, "{settings}, seed {seed}");
            steps.extend(live.world.steps);
        }
    }
    let missed: Vec<_> =
        Step::ALL.iter().filter(|step| !steps.contains(step)).map(|step| step.describe()).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn the_built_in_protocols_do_the_same_when_they_are_plugged_in() {
    register_transfer::<Transfers>("plugged").unwrap();
    register_flow_control::<Flow>("plugged").unwrap();
    for settings in SETTINGS.iter().filter(|settings| !settings.contains("offload")) {
        let plugged = format!("{settings} transfer=plugged flow_control=plugged");
        for (programs, seed) in PROGRAMS.iter().flat_map(|programs| (0..3).map(move |seed| (programs, seed)))
        {
            let built_in = play(TestJob::new(settings, programs), seed);
            let restored = play(TestJob::new(&plugged, programs).restoring(), seed);
            assert_eq!(built_in.world.log, restored.world.log, "{settings}, seed {seed}");
            play(TestJob::new(&format!("{plugged} faults.link_full=4"), programs), seed);
        }
    }
}

#[test]
fn collectives_give_the_right_values_at_every_size_of_job() {
    let program = "m = allreduce(value=rank, op=max); assert m.value == ranks - 1; barrier()
        m = allreduce(value=rank); assert 2 * m.value == ranks * (ranks - 1); m = bcast(root=ranks / 2, value=rank); assert m.value == ranks / 2";
    for ranks in 1..=9 {
        play(TestJob::new("", &vec![program; ranks]), ranks as u8);
    }
}
