//! Checks of what a [`Device`] adds to a link: flushing, sleeping and ending.

use super::erased::AnyLink;
use super::fixture::{Fixture, route};
use super::packets::fill;
use super::{Kit, NotPassed, ensure};
use crate::{Device, Region};
use rendez_protocols::link::{Arrival, Header, Link, LinkError, Sent};
use std::time::{Duration, Instant};

pub(super) fn flushed(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    for (count, most) in [(1, 8), (40, 8), (10, 200_000)] {
        (0..count).try_for_each(|_| fixture.send(0, route(1, 0), fixture.longest(most)))?;
        fixture.until("the sender to be flushed", |fixture| Ok(fixture.links[0].flushed()))?;
        fixture.repeat("packets whose sender is flushed", |fixture| {
            fixture.poll(1, |_, _| true)?;
            Ok(fixture.in_flight(0, 1) == 0)
        })?;
    }
    fixture.finish()
}

/// Polls, tries `done`, and sleeps, as a rank does. Each sleep may last the whole time limit, so a missed
/// wake-up fails the check.
fn sleep_until(
    link: &mut AnyLink,
    patience: Duration,
    what: &str,
    mut done: impl FnMut(&mut AnyLink, Option<Arrival>) -> Result<bool, LinkError>,
) -> Result<(), NotPassed> {
    let start = Instant::now();
    loop {
        let arrival = link.poll(|_, _| true)?;
        if done(link, arrival)? {
            return Ok(());
        }
        if arrival.is_none() {
            link.sleep(patience)?;
        }
        ensure!(start.elapsed() < patience, "a rank slept or waited for {patience:?} for {what}");
    }
}

fn send_or_sleep(link: &mut AnyLink, to: usize, patience: Duration) -> Result<(), NotPassed> {
    let send = |link: &mut AnyLink| {
        Ok(link.send(route(to, 0), &Header::new([0]), Region::EMPTY, None)? != Sent::Refused)
    };
    if send(link)? { Ok(()) } else { sleep_until(link, patience, "room to send", |link, _| send(link)) }
}

fn receive_or_sleep(link: &mut AnyLink, patience: Duration) -> Result<(), NotPassed> {
    sleep_until(link, patience, "a packet", |_, arrival| Ok(matches!(arrival, Some(Arrival::Packet { .. }))))
}

pub(super) fn sleep(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    let patience = fixture.patience;
    fixture.links[0].sleep(Duration::from_millis(1))?;
    // Each answer comes a little later than the last, to meet the sleeper at each point of falling asleep.
    let ping_pong = |link: &mut AnyLink, me: usize| {
        (0..80).try_for_each(|turn| {
            std::thread::sleep(Duration::from_micros(turn as u64 * 5));
            if turn % 2 == me {
                send_or_sleep(link, 1 - me, patience)
            } else {
                receive_or_sleep(link, patience)
            }
        })?;
        if link.flushed() {
            Ok(())
        } else {
            sleep_until(link, patience, "a flush", |link, _| Ok(link.flushed()))
        }
    };
    together(&mut fixture.links, |link| ping_pong(link, 0), |link| ping_pong(link, 1))?;
    let len = fixture.longest(60_000);
    if fill(&mut fixture, len)? {
        let waiting = fixture.in_flight(0, 1) + 1;
        let sender = |link: &mut AnyLink| {
            send_or_sleep(link, 1, patience)?;
            if link.flushed() {
                Ok(())
            } else {
                sleep_until(link, patience, "a flush", |link, _| Ok(link.flushed()))
            }
        };
        together(&mut fixture.links, sender, |link| {
            std::thread::sleep(Duration::from_millis(5));
            (0..waiting).try_for_each(|_| receive_or_sleep(link, patience))
        })?;
    }
    fixture.links.iter_mut().for_each(AnyLink::closing);
    Ok(())
}

/// Runs two ranks at once.
fn together(
    links: &mut [AnyLink],
    first: impl FnOnce(&mut AnyLink) -> Result<(), NotPassed> + Send,
    second: impl FnOnce(&mut AnyLink) -> Result<(), NotPassed>,
) -> Result<(), NotPassed> {
    let [a, b] = links else { unreachable!("the job has two ranks") };
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(|| first(a)), second(b));
        first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(second)
    })
}

pub(super) fn teardown(kit: &Kit) -> Result<(), NotPassed> {
    for talks in [false, true, true] {
        let mut fixture = Fixture::new(kit, 3)?;
        if talks {
            [(0, 1), (1, 2), (2, 0), (1, 0)]
                .into_iter()
                .try_for_each(|(from, to)| fixture.send(from, route(to, 0), 1))?;
        }
        fixture.drain()?;
        fixture
            .until("every link to be flushed", |fixture| Ok(fixture.links.iter().all(AnyLink::flushed)))?;
        // Ranks learn that the job is over one by one, so the others go on polling.
        while !fixture.links.is_empty() {
            let leaver = fixture.random.below(fixture.links.len());
            fixture.links.remove(leaver).closing();
            for link in &mut fixture.links {
                link.sleep(Duration::from_millis(2))?;
                ensure!(link.poll(|_, _| true)?.is_none(), "something arrived when a peer left");
            }
        }
    }
    Ok(())
}

pub(super) fn abandonment(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    fixture.send(1, route(0, 0), 1)?;
    fixture.drain()?;
    for _ in 0..100 {
        fixture.try_send(1, route(0, 0), fixture.longest(100_000))?;
    }
    fixture.links.pop();
    // The survivor may get some of the packets, and may report an error. Only a wrong packet is a failure.
    for _ in 0..120 {
        match fixture.links[0].poll(|_, _| true) {
            Ok(arrival) => fixture.take(0, arrival)?,
            Err(error) => {
                ensure!(error.peer.is_some_and(|peer| peer.index() == 1), "`{error}` does not name rank 1");
                break;
            }
        }
    }
    Ok(())
}
