//! Checks of what a [`Device`] adds to a link: flushing, sleeping and ending.

use super::erased::AnyLink;
use super::packets::fill;
use super::rig::{Rig, route};
use super::{Kit, Stop, ensure};
use crate::{Device, Region};
use rendez_protocols::link::{Arrival, Header, Link, LinkError, Sent};
use std::time::{Duration, Instant};

pub(super) fn flushed(kit: &Kit) -> Result<(), Stop> {
    let mut rig = Rig::new(kit, 2)?;
    for (count, most) in [(1, 8), (40, 8), (10, 200_000)] {
        (0..count).try_for_each(|_| rig.send(0, route(1, 0), rig.longest(most)))?;
        rig.until("the sender to be flushed", |rig| Ok(rig.links[0].flushed()))?;
        rig.repeat("packets whose sender is flushed", |rig| {
            rig.poll(1, |_, _| true)?;
            Ok(rig.in_flight(0, 1) == 0)
        })?;
    }
    rig.finish()
}

/// Polls, tries `done`, and sleeps, as a rank does. Its sleeps are so long that one which nothing ends
/// exhausts its patience.
fn doze(
    link: &mut AnyLink,
    patience: Duration,
    what: &str,
    mut done: impl FnMut(&mut AnyLink, Option<Arrival>) -> Result<bool, LinkError>,
) -> Result<(), Stop> {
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

fn send_dozing(link: &mut AnyLink, to: usize, patience: Duration) -> Result<(), Stop> {
    let send = |link: &mut AnyLink| {
        Ok(link.send(route(to, 0), &Header::new([0]), Region::EMPTY, None)? != Sent::Refused)
    };
    if send(link)? { Ok(()) } else { doze(link, patience, "room to send", |link, _| send(link)) }
}

fn receive_dozing(link: &mut AnyLink, patience: Duration) -> Result<(), Stop> {
    doze(link, patience, "a packet", |_, arrival| Ok(matches!(arrival, Some(Arrival::Packet { .. }))))
}

pub(super) fn sleep(kit: &Kit) -> Result<(), Stop> {
    let mut rig = Rig::new(kit, 2)?;
    let patience = rig.patience;
    rig.links[0].sleep(Duration::from_millis(1))?;
    // Each answer comes a little later than the last, to meet the sleeper at each point of falling asleep.
    let rally = |link: &mut AnyLink, me: usize| {
        (0..80).try_for_each(|turn| {
            std::thread::sleep(Duration::from_micros(turn as u64 * 5));
            if turn % 2 == me { send_dozing(link, 1 - me, patience) } else { receive_dozing(link, patience) }
        })?;
        if link.flushed() { Ok(()) } else { doze(link, patience, "a flush", |link, _| Ok(link.flushed())) }
    };
    together(&mut rig.links, |link| rally(link, 0), |link| rally(link, 1))?;
    let len = rig.longest(60_000);
    if fill(&mut rig, len)? {
        let waiting = rig.in_flight(0, 1) + 1;
        let sender = |link: &mut AnyLink| {
            send_dozing(link, 1, patience)?;
            if link.flushed() {
                Ok(())
            } else {
                doze(link, patience, "a flush", |link, _| Ok(link.flushed()))
            }
        };
        together(&mut rig.links, sender, |link| {
            std::thread::sleep(Duration::from_millis(5));
            (0..waiting).try_for_each(|_| receive_dozing(link, patience))
        })?;
    }
    rig.links.iter_mut().for_each(AnyLink::closing);
    Ok(())
}

/// Runs two ranks at once.
fn together(
    links: &mut [AnyLink],
    first: impl FnOnce(&mut AnyLink) -> Result<(), Stop> + Send,
    second: impl FnOnce(&mut AnyLink) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let [a, b] = links else { unreachable!("the job has two ranks") };
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(|| first(a)), second(b));
        first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(second)
    })
}

pub(super) fn teardown(kit: &Kit) -> Result<(), Stop> {
    for talks in [false, true, true] {
        let mut rig = Rig::new(kit, 3)?;
        if talks {
            [(0, 1), (1, 2), (2, 0), (1, 0)]
                .into_iter()
                .try_for_each(|(from, to)| rig.send(from, route(to, 0), 1))?;
        }
        rig.drain()?;
        rig.until("every link to be flushed", |rig| Ok(rig.links.iter().all(AnyLink::flushed)))?;
        // Word that the job is over reaches the ranks one by one, so the others poll on, unaware.
        while !rig.links.is_empty() {
            let leaver = rig.dice.below(rig.links.len());
            rig.links.remove(leaver).closing();
            for link in &mut rig.links {
                link.sleep(Duration::from_millis(2))?;
                ensure!(link.poll(|_, _| true)?.is_none(), "something arrived when a peer left");
            }
        }
    }
    Ok(())
}

pub(super) fn abandonment(kit: &Kit) -> Result<(), Stop> {
    let mut rig = Rig::new(kit, 2)?;
    rig.send(1, route(0, 0), 1)?;
    rig.drain()?;
    for _ in 0..100 {
        rig.try_send(1, route(0, 0), rig.longest(100_000))?;
    }
    rig.links.pop();
    // The survivor may get some of the packets, and may report an error. Only a wrong packet is a failure.
    for _ in 0..120 {
        match rig.links[0].poll(|_, _| true) {
            Ok(arrival) => rig.take(0, arrival)?,
            Err(error) => {
                ensure!(error.peer.is_some_and(|peer| peer.index() == 1), "`{error}` does not name rank 1");
                break;
            }
        }
    }
    Ok(())
}
