//! Scenarios on real links, judged by the monitor.

use crate::support::{job, layouts, native};
use rendez_model::{Property, Rank, Reader, Scenario, State, Writer, source::Source};
use rendez_protocols::link::{Abilities, Arrival, Header, Key, Link, LinkError, Remote, Route, Sent, Token};
use rendez_protocols::profile::Rendezvous;
use rendez_protocols::{Policy, Waiting};
use rendez_transports::shm::{self, Shm};
use rendez_transports::{Device, Job, JobError, Region, RunOptions, RunReport, Transport, Verdict, Watcher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const OPTIONS: RunOptions = RunOptions { outcome: true, service: false, seed: 0 };

fn parse(text: &str) -> Scenario {
    Scenario::parse(&Source::new("test.toml", text).unwrap(), &[]).unwrap()
}

/// A scenario in which every rank has this program.
fn everyone(ranks: u32, program: &str) -> Scenario {
    parse(&format!("[[process]]\nranks = \"0..{ranks}\"\nprogram = '''\n{program}'''"))
}

fn run(job: &Job, scenario: &Scenario) -> RunReport {
    job.run_workload_in_threads(scenario, OPTIONS, &mut ()).unwrap()
}

fn told(report: RunReport) -> String {
    let Verdict::Violated(violation) = report.verdict else { return format!("{:?}", report.verdict) };
    let notes = violation.notes.iter().map(|note| format!("\n{note}"));
    format!("{}: {}{}", violation.property, violation.kind, notes.collect::<String>())
}

const EVERY_CALL: &str = "
    right = (rank + 1) % ranks; left = (rank + ranks - 1) % ranks
    size = 0
    while size < 2MiB {
      r = irecv(from=left, tag=1)
      ssend(to=right, tag=1, size=size, value=size % 200)
      m = wait(r)
      assert m.size == size && m.value == size % 200
      bsend(to=right, tag=2, size=size)
      s = isend(to=rank, tag=3, size=size)
      m = mprobe(from=any, tag=2)
      mrecv(m)
      recv(from=rank, tag=3)
      wait(s)
      size = size * 3 + 1
    }
    r = irecv(from=any, tag=9); cancel(r); m = wait(r); assert m.cancelled
    send(to=null); recv(from=null)
    m = bcast(root=1, value=rank + 40, size=100001); assert m.value == 41
    m = allreduce(value=rank, size=70KiB); assert m.value == ranks * (ranks - 1) / 2
    barrier()";

#[test]
fn every_kind_of_call_passes_under_every_profile_on_every_layout() {
    let scenario = everyone(3, EVERY_CALL);
    for job in
        ["native", "portable", "openmpi-1.3-sm", "openmpi-5-sm", "mpich-ucx"].into_iter().flat_map(layouts)
    {
        let report = run(&job, &scenario);
        assert_eq!((&report.verdict, report.messages), (&Verdict::Passed, 3 * 3 * 14), "{job:?}");
        assert_eq!(report.outcome.unwrap()[1][..3], [Rank(0), Rank(0), Rank(1)]);
    }
}

#[test]
fn every_rendezvous_protocol_moves_the_compositors_frames_on_every_layout() {
    let scenario = parse(include_str!("../../../examples/scenarios/compositor.toml"));
    for (mut job, rendezvous) in
        Rendezvous::ALL.into_iter().flat_map(|r| layouts("native").map(|job| (job, r)))
    {
        for link in [&mut job.profile.local, &mut job.profile.remote] {
            (link.rendezvous, link.rdma_min, link.rdma_size, link.rails) = (rendezvous, 0, 5000, 2);
        }
        let report = run(&job, &scenario);
        assert_eq!((&report.verdict, report.messages), (&Verdict::Passed, 12), "{job:?}");
    }
}

#[derive(Default)]
struct WorstBypass(u32);

impl Watcher for WorstBypass {
    fn bypassed(&mut self, _: Rank, _: Rank, in_a_row: u32) {
        self.0 = self.0.max(in_a_row);
    }
}

#[test]
fn real_processes_go_on_after_a_bypass() {
    let scenario = parse(
        "[[process]]\nranks = '0..3'\nprogram = '''
        if rank == 0 { repeat 2 { recv(from=any, tag=1) }; repeat 10 { recv(from=any) } }
        if rank > 0 { repeat 5 { send(to=0) }; send(to=0, tag=1) }'''
        [properties]\nmax_bypass = 2\nstarvation_free = true",
    );
    let mut worst = WorstBypass::default();
    let report = job("openmpi-1.3-sm", Transport::Shm).run_workload(&scenario, OPTIONS, &mut worst).unwrap();
    assert!(
        matches!(&report.verdict, Verdict::Violated(violation) if violation.property == Property::Bypass)
    );
    assert_eq!(report.outcome.unwrap()[0][2..], [[Rank(1); 5], [Rank(2); 5]].concat());
    assert_eq!((worst.0, report.vacuous), (5, vec![Property::Starvation]));
}

struct Picking(fn(&mut dyn Waiting) -> Rank);

impl State for Picking {
    fn encode(&self, _: &mut Writer) {}

    fn decode(&mut self, _: &mut Reader<'_>) {}
}

impl Policy for Picking {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        self.0(waiting)
    }
}

#[test]
fn a_policy_of_ones_own_picks_the_senders() {
    let highest = || Picking(|waiting| (0..4).map(|from| waiting.next_from(Rank(from))).max().unwrap());
    let job = Job { policy: Some(Arc::new(move || Box::new(highest()))), ..native() };
    let program = "if rank > 0 { send(to=0); send(to=0, tag=1) }
        if rank == 0 { repeat 3 { recv(from=any, tag=1) }; repeat 3 { recv(from=any) } }";
    assert_eq!(run(&job, &everyone(4, program)).outcome.unwrap()[0][3..], [3, 2, 1].map(Rank));
}

#[test]
fn a_policy_that_picks_a_sender_who_is_not_waiting_fails_the_job_of_processes_or_threads() {
    let job = Job { policy: Some(Arc::new(|| Box::new(Picking(|_| Rank(7))))), ..native() };
    let scenario = everyone(2, "if rank == 0 { probe(from=1); recv(from=any) } else { send(to=0) }");
    let processes = job.run_workload(&scenario, OPTIONS, &mut ());
    for result in [processes, job.run_workload_in_threads(&scenario, OPTIONS, &mut ())] {
        let error = result.unwrap_err().to_string();
        assert!(error.starts_with("rank 0: the matching policy picked rank 7"), "{error}");
    }
}

#[test]
fn head_to_head_deadlocks_one_byte_above_the_eager_limit() {
    let job = job("openmpi-1.3-sm", Transport::Shm);
    let at =
        |size| told(run(&job, &everyone(2, &format!("send(to=1 - rank, size={size}); recv(from=1 - rank)"))));
    assert_eq!(at(4024), "Passed");
    insta::assert_snapshot!(at(4025), @"
    deadlock: ranks 0 and 1 wait for each other
    rank 0 waits for rank 1 to receive its message (tag 0, 4025 bytes)
    rank 1 waits for rank 0 to receive its message (tag 0, 4025 bytes)
    ");
}

#[test]
fn a_polling_loop_that_nothing_can_end_is_a_deadlock() {
    let program = "r = irecv(from=1 - rank); m = test(r); while !m.found { compute(1us); m = test(r) }";
    insta::assert_snapshot!(told(run(&native(), &everyone(2, program))), @"
    deadlock: ranks 0 and 1 wait for each other
    rank 0 polls for a message from rank 1 with tag 0
    rank 1 polls for a message from rank 0 with tag 0
    ");
}

#[test]
fn a_polling_loop_that_gives_up_is_not() {
    let program =
        "if rank == 0 { repeat 300 { iprobe(from=1); compute(2ms) }; send(to=1) } else { recv(from=0) }";
    assert_eq!(told(run(&native(), &everyone(2, program))), "Passed");
}

#[test]
fn a_rank_that_waits_outside_mpi_makes_no_progress() {
    let program = "
        if rank == 0 { r = irecv(from=1); await(3); wait(r) }
        if rank == 1 { SEND(to=0); signal(3) }";
    for job in layouts("native").iter().take(2) {
        assert_eq!(told(run(job, &everyone(2, &program.replace("SEND", "send")))), "Passed");
        let deadlock = told(run(job, &everyone(2, &program.replace("SEND", "ssend"))));
        assert!(
            deadlock.starts_with("deadlock") && deadlock.contains("rank 0 waits outside MPI for signal 3")
        );
    }
}

#[test]
fn each_way_of_going_wrong_has_its_verdict() {
    let verdict = |program| told(run(&native(), &everyone(2, program))).lines().next().unwrap().to_owned();
    let programs = [
        "if rank == 0 { send(to=1) }",
        "if rank == 0 { send(to=1, size=100) } else { recv(from=0, size=99) }",
        "assert rank == 0",
        "if rank == 0 { barrier() } else { await(0) }",
    ];
    insta::assert_snapshot!(programs.map(verdict).join("\n"), @"
    leak: rank 1 finished with 1 message that it never received
    truncation: rank 1 received 100 bytes from rank 0 into room for 99 bytes
    assertion: rank 1: `rank == 0` is false: rank is 1
    deadlock: ranks 0-1 wait for ever
    ");
    for mistake in ["x = 1 / rank", "send(to=0, size=128GiB * (1 - rank)); recv(from=0)"] {
        let error = native().run_workload_in_threads(&everyone(2, mistake), OPTIONS, &mut ());
        assert!(matches!(error, Err(JobError::Program { rank: Rank(0), .. })), "{error:?}");
    }
}

#[test]
fn an_endless_run_is_stopped_and_ready_sends_are_counted_as_unchecked() {
    let job = Job { max_time: Some(Duration::from_millis(100)), ..native() };
    assert_eq!(run(&job, &everyone(2, "loop { barrier() }")).verdict, Verdict::Incomplete);
    let ready = everyone(2, "r = irecv(from=1 - rank); barrier(); rsend(to=1 - rank); wait(r)");
    let report = run(&native(), &ready);
    assert_eq!((report.verdict, report.unchecked_ready_sends), (Verdict::Passed, 2));
}

/// Shared memory that claims to pin two buffers at most, counts registrations, and may damage what it sends.
struct Tampered<'a> {
    link: Shm,
    pinned: u32,
    registrations: &'a AtomicU32,
    tamper: fn(&mut Vec<u8>),
}

impl Link<Region> for Tampered<'_> {
    fn abilities(&self) -> Abilities {
        Abilities { pins: true, ..self.link.abilities() }
    }

    #[allow(unsafe_code)]
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let mut bytes = payload.with_bytes(<[u8]>::to_vec);
        (self.tamper)(&mut bytes);
        // SAFETY: Without a token the link is done with the bytes when it returns.
        self.link.send(to, header, unsafe { Region::new(bytes.as_ptr(), bytes.len()) }, None)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.link.poll(wanted)
    }

    fn read(&mut self, into: Region) {
        self.link.read(into);
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        if self.pinned == 2 {
            return None;
        }
        self.pinned += 1;
        self.registrations.fetch_add(1, Relaxed);
        self.link.register(memory)
    }

    fn deregister(&mut self, _: Key) {
        self.pinned -= 1;
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        key: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.link.get(to, into, key, from, token)
    }
}

impl Device for Tampered<'_> {}

/// The verdict, and how many registrations were made.
fn tampered(program: &str, tamper: fn(&mut Vec<u8>)) -> (String, u32) {
    let (mut job, registrations) = (native(), AtomicU32::new(0));
    (job.profile.local.registration_cache, job.profile.local.rendezvous) = (8, Rendezvous::Get);
    let open = |directory| {
        Ok(Tampered {
            // SAFETY: The wrapper passes on the runtime's regions, or its own for the length of a call.
            #[allow(unsafe_code)]
            link: unsafe { Shm::open(directory, shm::Options::default()) }?,
            pinned: 0,
            registrations: &registrations,
            tamper,
        })
    };
    (told(job.run_workload_on(open, &everyone(2, program), OPTIONS).unwrap()), registrations.into_inner())
}

#[test]
fn one_wrong_bit_in_a_payload_is_found() {
    let program = "if rank == 0 { send(to=1, size=3000) } else { recv(from=0) }";
    let (told, _) = tampered(program, |bytes| bytes[2999] ^= 4);
    assert!(told.starts_with("integrity: rank 1 received") && told.contains("byte 2999"), "{told}");
}

#[test]
fn a_registration_is_reused_until_its_memory_is_unmapped() {
    let program =
        "repeat 5 { if rank == 0 { send(to=1, size=1MiB, buffer=0); THEN } else { recv(from=0, buffer=0) } }";
    assert_eq!(tampered(&program.replace("THEN", ""), |_| ()), ("Passed".into(), 2));
    assert_eq!(tampered(&program.replace("THEN", "unmap(0)"), |_| ()), ("Passed".into(), 6));
}

#[test]
fn a_cache_that_holds_all_the_lockable_memory_makes_room() {
    let program = "for b in 0..3 { repeat 3 { if rank == 0 { send(to=1, size=1MiB, buffer=b) } else { recv(from=0, buffer=0) } } }";
    assert_eq!(tampered(program, |_| ()), ("Passed".into(), 3 + 1));
}
