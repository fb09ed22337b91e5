//! Checks of sending and polling.

use super::fixture::{BYTES_MAX, Fixture, route};
use super::{Kit, NotPassed, ensure};
use rendez_protocols::link::Link;
use std::collections::BTreeSet;
use std::time::Instant;

pub(super) fn abilities(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    let can = fixture.can;
    ensure!(can.send_bytes_max > 0, "a packet can carry no bytes");
    ensure!(can.rdma_bytes_max > 0 || !(can.get || can.put), "a get or a put can move no bytes");
    fixture.send(0, route(1, 0), 1)?;
    fixture.drain()?;
    for link in &fixture.links {
        ensure!(link.abilities() == can, "they were {can:?}, and then {:?}", link.abilities());
    }
    fixture.finish()
}

/// Every small size, and those round each power of two and round `limit`. Buffers of a round size hold a
/// header too, so the sizes a few words below count as edges.
pub(super) fn edges(limit: usize) -> BTreeSet<usize> {
    let limits = (7..=limit.max(1).ilog2()).map(|bits| 1 << bits).chain([limit]);
    let round = |limit: usize| {
        let words = if limit <= 1 << 16 { 8 } else { 0 };
        (0..=words).flat_map(move |word| (0..3).map(move |byte| (limit + 1).saturating_sub(8 * word + byte)))
    };
    (0..=130).chain(limits.flat_map(round)).filter(|size| *size <= limit).collect()
}

pub(super) fn sizes(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    let sizes = edges(fixture.longest(BYTES_MAX));
    // Growing one at a time, and then shrinking back to back over a link that has seen nothing yet.
    for &size in &sizes {
        fixture.send(0, route(1, 0), size)?;
        fixture.drain()?;
    }
    sizes.iter().rev().try_for_each(|&size| fixture.send(1, route(0, 0), size))?;
    fixture.finish()
}

pub(super) fn order(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    for _ in 0..60 {
        let (from, most) = (fixture.random.below(2), fixture.random.pick(&[64, 4 << 10, 128 << 10]));
        for _ in 0..fixture.random.size(100) {
            let (lane, len) =
                (fixture.random.pick(&[0, 0, 1, 2, u8::MAX]), fixture.random.size(fixture.longest(most)));
            fixture.send(from, route(1 - from, lane), len)?;
        }
        (0..fixture.random.size(50)).try_for_each(|_| fixture.poll_all())?;
    }
    fixture.finish()
}

/// Sends from rank 0 to rank 1, which does not poll, until the link is full. A link need never be: the
/// engine's credits bound what it is given. Returns whether it was.
pub(super) fn fill(fixture: &mut Fixture, len: usize) -> Result<bool, NotPassed> {
    let mut refusals = 0;
    for _ in 0..(16 << 20) / len.max(4 << 10) {
        if !fixture.try_send(0, route(1, 0), len)? {
            fixture.poll(0, |_, _| true)?;
            refusals += 1;
        }
        if refusals == 20 {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn back_pressure(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 3)?;
    for len in [8, fixture.longest(3000), fixture.longest(100_000)] {
        fill(&mut fixture, len)?;
        fixture.repeat("room to another peer", |fixture| {
            fixture.poll(0, |_, _| true)?;
            fixture.try_send(0, route(2, 0), len)
        })?;
        fixture.send(0, route(1, 0), len)?;
        fixture.drain()?;
    }
    fixture.finish()
}

pub(super) fn flood(kit: &Kit) -> Result<(), NotPassed> {
    const RANKS: usize = 6;
    let mut fixture = Fixture::new(kit, RANKS as u32)?;
    for round in 0..120 {
        for (from, to) in
            (0..RANKS * RANKS).map(|pair| (pair / RANKS, pair % RANKS)).filter(|(from, to)| from != to)
        {
            let len = fixture.random.size(fixture.longest(if round % 8 == 0 { 32 << 10 } else { 1 << 10 }));
            fixture.send(from, route(to, 0), len)?;
        }
    }
    fixture.finish()
}

pub(super) fn declining(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 3)?;
    for from in [1, 2, 1] {
        fixture.until("a send to be accepted", |fixture| {
            fixture.drain()?;
            fixture.try_send(from, route(0, 0), 1)
        })?;
        let other = 3 - from;
        let pump = |fixture: &mut Fixture| {
            [1, 2].into_iter().try_for_each(|at| fixture.poll(at, |_, _| true).map(drop))
        };
        fixture.repeat("another peer's send to be accepted", |fixture| {
            pump(fixture).and_then(|()| fixture.try_send(other, route(0, 0), 0))
        })?;
        (0..20)
            .try_for_each(|_| pump(&mut fixture).and_then(|()| fixture.poll(0, |_, _| false).map(drop)))?;
        fixture.repeat("the one packet that is wanted", |fixture| {
            pump(fixture)?;
            fixture.poll(0, |sender, len| sender.index() == other && len == 0)?;
            Ok(fixture.in_flight(other, 0) == 0)
        })?;
    }
    fixture.finish()
}

pub(super) fn fairness(kit: &Kit) -> Result<(), NotPassed> {
    for (loud, quiet) in [(1, 2), (2, 1)] {
        let mut fixture = Fixture::new(kit, 3)?;
        let (start, mut polls, mut sent) = (Instant::now(), 0, false);
        while !sent || fixture.in_flight(quiet, 0) > 0 {
            ensure!(start.elapsed() < fixture.patience, "rank {quiet} was not heard in {polls} polls");
            while fixture.in_flight(loud, 0) < 16 && fixture.try_send(loud, route(0, 0), 1)? {}
            polls += 1;
            sent = sent || (polls > 100 && fixture.try_send(quiet, route(0, 0), 1)?);
            fixture.poll_all()?;
        }
        fixture.finish()?;
    }
    Ok(())
}
