//! What each rank does; `crowd.c` does the same through MPI.
#![allow(unsafe_code)]

use rendez_model::{Rank, Tag};
use rendez_transports::{CallError, World};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

fn neighbours(world: &World) -> [Rank; 2] {
    [1, world.ranks() - 1].map(|step| Rank((world.rank().0 + step) % world.ranks()))
}

pub fn token(world: &World) -> Result<f64, CallError> {
    let ([next, previous], mut count) = (neighbours(world), [0; 4]);
    if world.rank() != Rank(0) {
        world.recv(previous, Tag(0), &mut count)?;
    }
    world.send(next, Tag(0), &(u32::from_le_bytes(count) + 1).to_le_bytes())?;
    if world.rank() == Rank(0) {
        world.recv(previous, Tag(0), &mut count)?;
        assert_eq!(u32::from_le_bytes(count), world.ranks());
    }
    Ok(0.0)
}

/// Nanoseconds for every rank to exchange with both of its neighbours on a ring.
pub fn halo(world: &World, bytes: usize, rounds: i32) -> Result<f64, CallError> {
    let peers = neighbours(world);
    let (mut out, mut into, mut start) = (vec![0; 2 * bytes], vec![0; 2 * bytes], Instant::now());
    for round in -rounds / 10..rounds {
        if round == 0 {
            world.barrier();
            start = Instant::now();
        }
        let stamp = |rank: Rank| (round + rank.0 as i32) as u8;
        out.fill(stamp(world.rank()));
        world.scope(|scope| {
            for (side, slot) in into.chunks_mut(bytes).enumerate() {
                scope.recv(peers[side], Tag(1 - side as u32), slot)?;
            }
            for (side, slot) in out.chunks(bytes).enumerate() {
                scope.send(peers[side], Tag(side as u32), slot)?;
            }
            Ok(())
        })?;
        for (slot, peer) in into.chunks(bytes).zip(peers) {
            assert_eq!([slot[0], slot[bytes - 1]], [stamp(peer); 2]);
        }
    }
    world.barrier();
    Ok(start.elapsed().as_nanos() as f64 / f64::from(rounds))
}

fn ping_pong(world: &World, rounds: u64) -> Result<(), CallError> {
    let (peer, mut got) = (Rank(1 - world.rank().0), [0; 8]);
    for count in 0..2 * rounds {
        if count % 2 == world.rank().0.into() {
            world.send(peer, Tag(0), &count.to_le_bytes())?;
        } else {
            world.recv(peer, Tag(0), &mut got)?;
            assert_eq!(got, count.to_le_bytes());
        }
    }
    Ok(())
}

/// The median ratio of a ping-pong's time with SIGPROF at 1 kHz to its time without.
pub fn profiled(world: &World, rounds: u64, pairs: usize) -> Result<f64, CallError> {
    slowdown(world, pairs, || ping_pong(world, rounds))
}

/// The same for a loop that does not communicate.
pub fn plain(world: &World, rounds: u64, pairs: usize) -> Result<f64, CallError> {
    let step = |x: u64, _| black_box(x.wrapping_mul(x) | 1);
    slowdown(world, pairs, || Ok(_ = (0..rounds * 100).fold(3, step)))
}

fn slowdown(world: &World, pairs: usize, work: impl Fn() -> Result<(), CallError>) -> Result<f64, CallError> {
    let profiler = Profiler::new();
    let time = |period_ns| {
        profiler.fire_every(period_ns);
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64())
    };
    let mut ratios = Vec::new();
    for _ in 0..pairs {
        world.barrier();
        let calm = time(0)?;
        ratios.push(time(1_000_000)? / calm);
    }
    profiler.fire_every(0);
    assert!(TICKS.load(Ordering::Relaxed) > pairs as u64, "the timer fired");
    Ok(crate::median(ratios))
}

static TICKS: AtomicU64 = AtomicU64::new(0);

/// Sends SIGPROF by the wall clock, since `ITIMER_PROF` is no faster than the kernel's tick.
struct Profiler(libc::timer_t);

impl Profiler {
    fn new() -> Profiler {
        extern "C" fn tick(_: libc::c_int) {
            TICKS.fetch_add(1, Ordering::Relaxed);
        }
        // SAFETY: The structures are plain data that outlive the calls, and the handler only adds to an atomic.
        unsafe {
            let (mut action, mut event, mut timer): (libc::sigaction, libc::sigevent, _) = std::mem::zeroed();
            action.sa_sigaction = tick as *const () as libc::sighandler_t;
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGPROF);
            assert_eq!(libc::sigaction(libc::SIGPROF, &action, std::ptr::null_mut()), 0);
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            Profiler(timer)
        }
    }

    /// A period of 0 stops it.
    fn fire_every(&self, period_ns: libc::c_long) {
        let period = libc::timespec { tv_sec: 0, tv_nsec: period_ns };
        let setting = libc::itimerspec { it_interval: period, it_value: period };
        // SAFETY: The timer is live, and the setting outlives the call.
        assert_eq!(unsafe { libc::timer_settime(self.0, 0, &setting, std::ptr::null_mut()) }, 0);
    }
}
