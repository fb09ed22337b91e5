//! What turns of progress take from each link.

use super::job::{Move, TestJob, profile};
use crate::link::{Arrival, Header};
use crate::profile::Distance;
use crate::{Progress, Setup};
use rendez_model::Rank;

/// Packets waiting on a link: their sender and length.
type Backlog = Vec<(Distance, u32, u64)>;

/// One turn, as a letter for each empty poll and the sender of each packet taken.
fn turn(progress: &mut Progress, backlog: &mut Backlog) -> String {
    let mut told = String::new();
    progress.begin();
    while let Some(link) = progress.link() {
        let next =
            backlog.iter().position(|&(via, from, len)| via == link && progress.wants(Rank(from), len));
        let packet = next.map(|position| backlog.remove(position));
        let arrival = packet.map(|(_, from, len)| Arrival::Packet {
            from: Rank(from),
            header: Header::new([0]),
            len,
            offer: None,
        });
        progress.polled(arrival.as_ref());
        told += &packet.map_or_else(|| format!("{link:?}")[..1].to_owned(), |packet| packet.1.to_string());
        assert!(told.len() < 50, "the turn ends");
    }
    told
}

fn turns(settings: &str, count: usize, mut backlog: Backlog) -> String {
    let mut progress = Progress::new(&Setup::new(profile(settings), 4));
    (0..count).map(|_| turn(&mut progress, &mut backlog)).collect::<Vec<_>>().join(" ")
}

fn local(packets: &[(u32, u64)]) -> Backlog {
    packets.iter().map(|&(from, len)| (Distance::Local, from, len)).collect()
}

#[test]
fn a_turn_drains_all_or_a_batch() {
    let backlog = local(&[(1, 0), (1, 0), (2, 0)]);
    assert_eq!(turns("", 2, backlog.clone()), "112L L");
    assert_eq!(turns("drain=2", 2, backlog), "11 2L");
}

#[test]
fn a_turn_takes_one_packet_from_each_peer_and_then_only_its_allowance() {
    let backlog = local(&[(1, 500), (1, 42), (1, 42), (1, 0), (2, 500), (2, 93), (2, 92)]);
    assert_eq!(turns("drain_per_peer=100", 2, backlog), "11122L 12L");
    let remote = vec![(Distance::Remote, 2, 500); 3];
    assert_eq!(turns("ranks_per_host=2 local.drain_per_peer=100", 1, remote), "L222R", "on that link only");
}

#[test]
fn only_the_links_that_the_job_has_are_polled_and_in_the_profiles_order() {
    assert_eq!(turns("ranks_per_host=2", 1, vec![]), "LR");
    assert_eq!(turns("ranks_per_host=2 poll_first=remote", 1, vec![]), "RL");
    assert_eq!(turns("ranks_per_host=1", 1, vec![]), "R");
    assert_eq!(turns("ranks_per_host=4", 1, vec![]), "L");
    let placed = |hosts: [u32; 3]| Setup::new(profile(""), 3).with_hosts(hosts.into());
    let polled = |hosts| turn(&mut Progress::new(&placed(hosts)), &mut vec![]);
    assert_eq!([[5, 5, 5], [5, 6, 5], [1, 2, 3]].map(polled), ["L", "LR", "R"]);
    let distances = [0, 1, 2].map(|rank| placed([5, 6, 5]).distance(Rank(0), Rank(rank)));
    assert_eq!(distances, [Distance::Own, Distance::Remote, Distance::Local]);
    let mut progress = Progress::new(&placed([0; 3]));
    progress.use_own();
    assert_eq!(turn(&mut progress, &mut vec![]), "LO");
}

#[test]
fn an_idle_link_is_polled_less_and_less_until_it_has_something() {
    let settings = "ranks_per_host=2 remote.backoff=3";
    assert_eq!(turns(settings, 11, vec![]), "LR L LR L L LR L L L LR L");
    let mut progress = Progress::new(&Setup::new(profile(settings), 4));
    let mut play = |backlog: &[_]| turn(&mut progress, &mut backlog.to_vec());
    let told = [play(&[]), play(&[]), play(&[(Distance::Remote, 2, 0)]), play(&[]), play(&[]), play(&[])];
    assert_eq!(told.join(" "), "LR L L2R LR L LR");
    progress.end_backoff();
    assert_eq!(turn(&mut progress, &mut vec![]), "LR");
}

#[test]
fn passing_over_idle_turns_equals_taking_them() {
    for (backoff, first, then) in
        (0..6).flat_map(|b| (0..9).flat_map(move |f| (0..20).map(move |t| (b, f, t))))
    {
        let setup = Setup::new(profile(&format!("ranks_per_host=2 remote.backoff={backoff}")), 4);
        let (mut taken, mut passed) = (Progress::new(&setup), Progress::new(&setup));
        let idle = |progress: &mut Progress, turns| {
            (0..turns).map(|_| turn(progress, &mut vec![])).collect::<String>()
        };
        for turns in [first, then] {
            let polls = idle(&mut taken, turns);
            assert_eq!(
                passed.idle_polls(turns),
                ['O', 'L', 'R'].map(|link| polls.matches(link).count() as u64)
            );
            passed.pass_idle(turns);
        }
        assert_eq!(idle(&mut passed, 12), idle(&mut taken, 12));
    }
}

#[test]
fn an_answer_ends_the_turn_on_its_link_unless_the_profile_drains_regardless() {
    let next = |settings: &str, via| {
        let mut progress = Progress::new(&Setup::new(profile(&format!("ranks_per_host=2 {settings}")), 4));
        progress.begin();
        progress.answered(via);
        progress.link()
    };
    assert_eq!(next("drain_when_ready=false", Distance::Local), Some(Distance::Remote));
    assert_eq!(next("drain_when_ready=false", Distance::Remote), Some(Distance::Local));
    assert_eq!(next("drain_when_ready=true", Distance::Local), Some(Distance::Local));
}

#[test]
fn a_call_is_answered_only_by_what_it_waits_for() {
    for (call, answered) in [
        ("recv(from=1)", true),
        ("probe(from=1)", true),
        ("recv(from=1, tag=1)", false),
        ("compute(1)", false),
    ] {
        let mut job = TestJob::new("", &[call, "send(to=0)"]);
        job.make(Move::Advance(Rank(0))).unwrap();
        job.make(Move::Advance(Rank(1))).unwrap();
        assert!(!job.processes[0].engine.answered(), "{call}");
        job.make(Move::Deliver(Rank(1), Rank(0), 0)).unwrap();
        assert_eq!(job.processes[0].engine.answered(), answered, "{call}");
    }
}

#[test]
fn a_link_to_oneself_joins_a_turn_only_after_the_others() {
    let mut progress = Progress::new(&Setup::new(profile(""), 4));
    progress.begin();
    progress.use_own();
    assert_eq!(progress.link(), Some(Distance::Local));
    let mut progress = Progress::new(&Setup::new(profile(""), 4));
    assert_eq!(turn(&mut progress, &mut vec![]), "L");
    progress.use_own();
    assert_eq!(progress.link(), Some(Distance::Own));
}

#[test]
fn only_a_link_that_is_polled_can_back_off() {
    let backs_off = |settings| Progress::new(&Setup::new(profile(settings), 4)).backs_off();
    assert_eq!(["", "local.backoff=1", "remote.backoff=1"].map(backs_off), [false, true, false]);
}
