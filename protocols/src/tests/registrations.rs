//! How long memory stays registered.

use super::fixture::area_address;
use super::job::{Move, TestJob};
use rendez_model::{Area, Rank};

/// Rank 0 runs this, and rank 1 receives so many messages by puts.
fn sending(cache: u32, program: &str, messages: u32) -> TestJob {
    let receiver = format!("repeat {messages} {{ recv(from=0) }}");
    TestJob::new(&format!("rendezvous=put registration_cache={cache}"), &[program, &receiver])
}

/// What rank 0 has done since the last asking: `+` registers, `-` deregisters, and `.` completes a request.
fn done(job: &mut TestJob) -> String {
    let sign = |line: String| match line.strip_prefix("0: ")? {
        line if line.starts_with("register") => Some('+'),
        line if line.starts_with("deregister") => Some('-'),
        line => line.ends_with("completes").then_some('.'),
    };
    job.world.log.drain(..).filter_map(sign).collect()
}

fn all_done(mut job: TestJob) -> String {
    job.run(|_, moves| moves[0]).unwrap();
    done(&mut job)
}

#[test]
fn sends_from_one_buffer_share_a_registration_only_through_the_cache() {
    let program = "for i in 0..3 { r[i] = isend(to=1, size=40, buffer=1) }; waitall(r); unmap(1)";
    assert_eq!(all_done(sending(0, program, 3)), "+++-.-.-.");
    assert_eq!(all_done(sending(1, program, 3)), "+...-");
}

#[test]
fn only_idle_registrations_count_against_the_cache() {
    let program = "for i in 0..3 { r[i] = isend(to=1, size=40, buffer=i) }; waitall(r)";
    assert_eq!(all_done(sending(1, program, 3)), "+++.-.-.");
}

#[test]
fn the_engines_own_buffers_are_never_cached() {
    assert_eq!(all_done(sending(4, "repeat 2 { bsend(to=1, size=40) }", 2)), ".+.+--");
}

#[test]
fn an_unmap_ends_the_registrations_that_it_touches_once_they_are_idle() {
    let start = area_address(Area(1));
    let unmap = |job: &mut TestJob, addresses| {
        job.world.rank = Rank(0);
        job.processes[0].engine.unmapped(addresses, &mut job.world);
        done(job)
    };
    let program = "send(to=1, size=40, buffer=1)";
    for touching in [start - 1..start + 1, start + 39..start + 41, start + 5..start + 6] {
        let mut idle = sending(1, program, 1);
        idle.play(|_| true);
        assert_eq!(done(&mut idle), "+.");
        assert_eq!(unmap(&mut idle, 0..start) + &unmap(&mut idle, start + 40..u64::MAX), "");
        assert_eq!(unmap(&mut idle, touching), "-");
    }
    let mut busy = sending(1, "repeat 2 { send(to=1, size=40, buffer=1) }", 2);
    busy.make(Move::Advance(Rank(0))).unwrap();
    assert_eq!(unmap(&mut busy, start..start + 40), "+");
    assert_eq!(all_done(busy), "-.+.");
    let mut shared = sending(1, "for i in 0..2 { r[i] = isend(to=1, size=40, buffer=1) }; waitall(r)", 2);
    shared.play(|chosen| *chosen == Move::Advance(Rank(0)));
    assert_eq!(unmap(&mut shared, start..start + 40), "+");
    assert_eq!(all_done(shared), ".-.", "the last user ends it");
}

#[test]
fn each_link_has_a_cache_of_its_own() {
    let sender = "repeat 2 { send(to=1, size=40, buffer=1); send(to=2, size=40, buffer=1) }; unmap(1)";
    let receiver = "repeat 2 { recv(from=0) }";
    let job =
        TestJob::new("rendezvous=put registration_cache=1 ranks_per_host=2", &[sender, receiver, receiver]);
    assert_eq!(all_done(job), "+.+...--");
}

#[test]
fn a_receive_never_uses_a_registration_that_was_made_for_reading() {
    let first = "repeat 2 { send(to=1, size=40, buffer=1); recv(from=1, size=40, buffer=1) }";
    let second = "repeat 2 { recv(from=0); send(to=0, size=40) }";
    assert_eq!(all_done(TestJob::new("rendezvous=put registration_cache=4", &[first, second])), "+.-+...");
}

#[test]
fn cached_registrations_keep_within_the_limit_in_bytes() {
    let sends = |sizes: &[(u32, u32)]| {
        let send = |(buffer, size): &(u32, u32)| format!("send(to=1, size={size}, buffer={buffer});");
        let programs =
            [sizes.iter().map(send).collect(), format!("repeat {} {{ recv(from=0) }}", sizes.len())];
        let settings = "rendezvous=put registration_cache=9 registration_cache_bytes=100";
        all_done(TestJob::new(settings, &[&programs[0], &programs[1]]))
    };
    assert_eq!(sends(&[(1, 50), (2, 50), (1, 50), (3, 90), (1, 50)]), "+.+..--+.-+.");
    assert_eq!(sends(&[(1, 50), (2, 101), (1, 50)]), "+.+-..", "what cannot fit evicts nothing else");
}
