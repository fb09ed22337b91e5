//! The interface for applications.

use crate::support::{bytes, layouts, native};
use rendez_model::{Rank, Tag};
use rendez_transports::{CallError, JobError, World};

const SIZES: [usize; 9] = [0, 1, 8, 57, 4041, 16_384, 16_385, 65_537, 1_500_001];

/// Every rank sends every size to every rank, itself included, from ordinary memory and from the heap.
pub fn all_to_all(world: &World) -> Result<usize, CallError> {
    let (me, ranks, mut checked) = (world.rank().index(), world.ranks() as usize, 0);
    for (size, shift) in SIZES.into_iter().flat_map(|size| (0..ranks).map(move |shift| (size, shift))) {
        let (to, from) = ((me + shift) % ranks, (me + ranks - shift) % ranks);
        let (plain, mut plain_in) = (bytes(me, size), vec![0; size]);
        let [mut heap, mut heap_in] = [size; 2].map(|size| world.buffer(size).unwrap());
        heap.copy_from_slice(&bytes(me + size, size));
        world.scope(|scope| {
            let sends =
                [scope.send(Rank(to as u32), Tag(1), &plain)?, scope.send(Rank(to as u32), Tag(2), &heap)?];
            scope.recv(Rank(from as u32), Tag(2), &mut plain_in)?;
            let message = world.recv(Rank(from as u32), Tag(1), &mut heap_in)?;
            assert_eq!((message.source.index(), message.size), (from, size as u64));
            scope.wait_all(sends)
        })?;
        assert!(*heap_in == bytes(from, size) && plain_in == bytes(from + size, size), "{size} bytes");
        checked += 2;
    }
    world.barrier();
    Ok(checked)
}

#[test]
fn every_size_reaches_every_rank_on_every_layout() {
    for job in layouts("native").into_iter().chain(layouts("portable")) {
        assert_eq!(job.run(3, |world| all_to_all(world).unwrap()).unwrap(), [54; 3]);
    }
}

#[test]
fn one_rank_needs_no_link() {
    assert_eq!(native().run(1, |world| all_to_all(world).unwrap()).unwrap(), [18]);
}

#[test]
fn a_wildcard_takes_senders_in_turn_whichever_link_they_are_on() {
    let [.., mixed] = layouts("native");
    let sources = mixed.run(4, |world| {
        if world.rank() != Rank(0) {
            (0..10).for_each(|_| world.send(Rank(0), Tag(0), b"frame").unwrap());
            world.send(Rank(0), Tag(1), &[]).unwrap();
            return Vec::new();
        }
        (0..3).for_each(|_| _ = world.recv(None, Tag(1), &mut []).unwrap());
        (0..30).map(|_| world.recv(None, Tag(0), &mut [0; 5]).unwrap().source.0).collect()
    });
    for mut round in sources.unwrap()[0].chunks(3).map(Vec::from) {
        round.sort();
        assert_eq!(round, [1, 2, 3]);
    }
}

#[test]
fn probes_and_tests_find_a_message_only_once_it_is_sent() {
    let seen = native().run(2, |world| {
        if world.rank() == Rank(1) {
            world.barrier();
            world.ssend(Rank(0), Tag(4), b"first").unwrap();
            world.send(Rank(0), Tag(5), b"second").unwrap();
            return None;
        }
        assert_eq!(world.try_probe(None, None), Ok(None));
        let mut buffer = [0; 8];
        let probed = world.scope(|scope| {
            let mut pending =
                scope.recv(None, Tag(4), &mut buffer)?.test().expect_err("nothing has been sent");
            world.barrier();
            while let Err(again) = pending.test() {
                pending = again;
            }
            world.probe(None, None)
        });
        assert_eq!(world.recv(None, None, &mut [0; 6]), probed);
        Some((buffer, probed.unwrap().size))
    });
    assert_eq!(seen.unwrap()[0], Some((*b"first\0\0\0", 6)));
}

#[test]
fn a_send_that_is_over_at_once_neither_starves_nor_is_starved_in_wait_any() {
    let order = native().run(1, |world| {
        let (me, mut buffers) = (world.rank(), [[0]; 3]);
        let [early, late, never] = &mut buffers;
        let order = world.scope(|scope| {
            let mut pending = vec![scope.recv(me, Tag(9), never)?, scope.recv(me, Tag(1), early)?];
            pending.extend([scope.send(me, Tag(1), &[1])?, scope.recv(me, Tag(2), late)?]);
            world.ssend(me, Tag(2), &[2])?;
            let mut next =
                || Ok::<_, CallError>(scope.wait_any(&mut pending)?.unwrap().buffer.first().copied());
            let order = [next()?, next()?, next()?];
            assert!(scope.send(me, Tag(9), &[9])?.test().is_ok_and(|sent| sent.unwrap().message.is_none()));
            Ok(order)
        });
        order.unwrap()
    });
    assert_eq!(order.unwrap(), [[Some(1), None, Some(2)]]);
}

#[test]
fn a_forgotten_request_is_complete_when_its_scope_ends() {
    let received = native().run(2, |world| {
        let (peer, out, mut into) = (Rank(1 - world.rank().0), bytes(3, 1 << 20), vec![0; 1 << 20]);
        let exchanged = world.scope(|scope| {
            let _forgotten = std::mem::ManuallyDrop::new(scope.recv(peer, Tag(0), &mut into)?);
            world.send(peer, Tag(0), &out)
        });
        exchanged.unwrap();
        into == out
    });
    assert_eq!(received.unwrap(), [true; 2]);
}

#[test]
fn bad_calls_are_errors_and_nothing_is_written_past_a_short_buffer() {
    let errors = native().run(2, |world| {
        let mut buffer = vec![0; 200_000];
        if world.rank() == Rank(1) {
            world.send(Rank(0), Tag(0), &[9; 200_000]).unwrap();
            return Vec::new();
        }
        let truncated = world.recv(None, None, &mut buffer[..100_000]).map(drop);
        assert_eq!(buffer, [[9; 100_000], [0; 100_000]].concat());
        // The receive that is left open is cancelled, not waited for.
        let no_rank =
            world.scope(|scope| scope.recv(None, None, &mut buffer).and(world.send(Rank(2), Tag(0), &[])));
        let no_tag = world.send(Rank(1), Tag(u32::MAX), &[]);
        [truncated, no_rank, no_tag].map(|result| result.unwrap_err().to_string()).into()
    });
    insta::assert_snapshot!(errors.unwrap()[0].join("\n"), @r"
    rank 1's message of 200000 bytes does not fit in 100000
    there is no rank 2
    tag 4294967295 is over the largest, 2147483647
    ");
}

#[test]
fn a_deadlock_is_told_instead_of_hanging() {
    for job in layouts("native") {
        let error = job.run(4, |world| match world.rank().0 {
            0 => world.send(Rank(2), Tag(7), &[0; 100_000]).unwrap(),
            1 => world.barrier(),
            2 => _ = world.recv(None, Tag(8), &mut []),
            _ => {}
        });
        let told = "deadlock: ranks 0-2 wait for ever
  rank 0 waits for rank 2 to receive its message (tag 7, 100000 bytes)
  rank 1 waits in a barrier
  rank 2 waits for a message from any rank with tag 8";
        assert_eq!(error.unwrap_err().to_string(), told);
    }
}

#[test]
fn a_slow_rank_is_not_a_deadlock() {
    let sizes = native().run(2, |world| match world.rank().0 {
        0 => world.recv(None, None, &mut [0; 4]).unwrap().size,
        _ => {
            std::thread::sleep(std::time::Duration::from_millis(700));
            world.send(Rank(0), Tag(0), b"late").map_or(0, |()| 4)
        }
    });
    assert_eq!(sizes.unwrap(), [4, 4]);
}

#[test]
fn a_panic_cannot_be_caught_past_an_open_request() {
    let error = native().run(1, |world| {
        let mut buffer = [0; 8];
        let unwinding = std::panic::AssertUnwindSafe(|| {
            world.scope::<()>(|scope| {
                scope.recv(None, None, &mut buffer).map(|_| std::panic::resume_unwind(Box::new(())))
            })
        });
        std::panic::catch_unwind(unwinding).is_err()
    });
    assert_eq!(error.unwrap_err().to_string(), "rank 0 exited with status 101");
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let mut job = native();
    assert_eq!(job.run(0, |_| ()).unwrap_err().to_string(), "one machine runs 1 to 4096 ranks, not 0");
    job.command = Some(std::process::Command::new("./no-such-program"));
    let error = job.run(2, |_| ()).unwrap_err().to_string();
    assert!(error.starts_with("cannot start ./no-such-program as rank 0: No such file"), "{error}");
    job.command = Some(std::process::Command::new("true"));
    assert!(matches!(job.run(2, |_| ()), Err(JobError::Unjoined)));
}
