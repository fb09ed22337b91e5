//! Checks of a link that does its own matching.

use super::fixture::{BYTES_MAX, Fixture, LABELLED, route};
use super::{Kit, NotPassed, ensure};
use rendez_model::Rank;
use rendez_protocols::link::{Arrival, Header, Link, Offer};

fn job_that_matches(kit: &Kit) -> Result<Fixture, NotPassed> {
    Some(Fixture::new(kit, 3)?).filter(|fixture| fixture.can.matches).ok_or(NotPassed::NotApplicable)
}

fn try_send(fixture: &mut Fixture, from: usize, label: u64, len: usize) -> Result<bool, NotPassed> {
    fixture.try_send_with(from, route(0, 0), Header::new([LABELLED, label]), len)
}

/// Sends a labelled packet to rank 0, and polls until it has arrived.
fn deliver(fixture: &mut Fixture, from: usize, label: u64, len: usize) -> Result<(), NotPassed> {
    fixture.until("a send to be accepted", |fixture| try_send(fixture, from, label, len))?;
    fixture.drain()
}

pub(super) fn offers(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = job_that_matches(kit)?;
    let offers =
        [(Some(2), 0x50, 0), (None, 0x60, 0), (None, 0x50, 0xF), (Some(1), 0x50, 0), (None, 0x50, 0)];
    for (id, (from, label, ignore)) in (0..).zip(offers) {
        fixture.links[0].offer(Offer { id, from: from.map(Rank), label, ignore });
    }
    ensure!(fixture.links[0].withdraw(4), "an offer that nothing had taken could not be withdrawn");
    for (from, label, taken) in
        [(1, 0x50, Some(2)), (1, 0x51, None), (1, 0x50, Some(3)), (1, 0x50, None), (2, 0x50, Some(0))]
    {
        deliver(&mut fixture, from, label, 1)?;
        ensure!(
            fixture.offer == taken,
            "label {label:#x} from rank {from} took offer {:?}, not {taken:?}",
            fixture.offer
        );
    }
    fixture.finish()
}

pub(super) fn landing(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = job_that_matches(kit)?;
    let offer = Offer { id: 0, from: None, label: 7, ignore: 0 };
    for len in [0, 1, 100, 5000, 40_000, BYTES_MAX].map(|len| fixture.longest(len)) {
        for room in [0, len / 2, len.saturating_sub(1), len, len + 1, 2 * len + 100_000] {
            fixture.offer_into(0, offer, room);
            deliver(&mut fixture, 1, offer.label, len)?;
            ensure!(fixture.offer == Some(0), "{len} bytes did not take an offer with room for {room}");
        }
        fixture.offer_into(0, offer, len);
        ensure!(fixture.links[0].withdraw(0), "an offer that nothing had taken could not be withdrawn");
        deliver(&mut fixture, 1, offer.label, len)?;
        ensure!(fixture.offer.is_none(), "a packet took an offer that had been withdrawn");
        fixture.ensure_untouched(0)?;
    }
    fixture.finish()
}

/// Offers, withdrawals and two peers' packets race, and rank 0 treats what it polls as the engine does.
pub(super) fn races(kit: &Kit) -> Result<(), NotPassed> {
    let mut fixture = job_that_matches(kit)?;
    // The offers that the engine would have posted, oldest first, and those of them that could not be withdrawn.
    let (mut open, mut refused) = (Vec::<Offer>::new(), Vec::<u32>::new());
    // The last context is too large for a narrow tag.
    let label = |fixture: &mut Fixture| {
        fixture.random.pick(&[0, 0, 0, 1 << 32, 1 << 61]) + fixture.random.below(3) as u64
    };
    // A packet arrives before its offer, and another like it just after it is polled.
    fixture.until("a send to be accepted", |fixture| try_send(fixture, 1, 0, 1))?;
    open.push(Offer { id: 0, from: None, label: 0, ignore: 0 });
    fixture.offer_into(0, open[0], 1);
    fixture.repeat("the first packet", |fixture| {
        poll_as_the_engine(fixture, &mut open, |fixture| try_send(fixture, 1, 0, 1).map(drop))?;
        Ok(open.is_empty())
    })?;
    for id in 1..3000 {
        match fixture.random.below(8) {
            0..=2 if open.len() < 40 => {
                let from = fixture.random.pick(&[None, Some(Rank(1)), Some(Rank(2))]);
                let ignore = fixture.random.pick(&[0, u32::MAX.into()]);
                let offer = Offer { id, from, label: label(&mut fixture), ignore };
                let room = fixture.random.size(100_000);
                fixture.offer_into(0, offer, room);
                open.push(offer);
            }
            3 if !open.is_empty() => {
                let place = fixture.random.below(open.len());
                let id = open[place].id;
                if fixture.links[0].withdraw(id) {
                    ensure!(!refused.contains(&id), "offer {id} was withdrawn, though a packet had taken it");
                    open.remove(place);
                    fixture.ensure_untouched(id)?;
                } else {
                    refused.push(id);
                }
            }
            4 | 5 => {
                let (from, label) = (1 + fixture.random.below(2), label(&mut fixture));
                let len = fixture.random.size(fixture.longest(100_000));
                try_send(&mut fixture, from, label, len)?;
            }
            _ => poll_as_the_engine(&mut fixture, &mut open, |_| Ok(()))?,
        }
    }
    fixture.repeat("the last packets", |fixture| {
        poll_as_the_engine(fixture, &mut open, |_| Ok(()))?;
        Ok(fixture.in_flight(1, 0) + fixture.in_flight(2, 0) == 0)
    })?;
    for Offer { id, .. } in open {
        let is_free = !refused.contains(&id) && fixture.links[0].withdraw(id);
        ensure!(is_free, "offer {id} could not be withdrawn, but no packet took it");
    }
    fixture.finish()
}

/// Polls every rank once. A packet belongs to the oldest open offer that fits it. If it reached the link too early to
/// take that one, the engine withdraws the offer and makes the match itself. `meanwhile` comes between the poll and that.
fn poll_as_the_engine(
    fixture: &mut Fixture,
    open: &mut Vec<Offer>,
    meanwhile: impl FnOnce(&mut Fixture) -> Result<(), NotPassed>,
) -> Result<(), NotPassed> {
    [1, 2].into_iter().try_for_each(|at| fixture.poll(at, |_, _| true).map(drop))?;
    let Some(Arrival::Packet { from, header, offer: took, .. }) = fixture.poll(0, |_, _| true)? else {
        return Ok(());
    };
    let label = header.words[1];
    let fits = |it: &Offer| it.label | it.ignore == label | it.ignore && it.from.unwrap_or(from) == from;
    let oldest = open.iter().position(fits).map(|place| open.remove(place).id);
    meanwhile(fixture)?;
    let is_right = took == oldest || took.is_none() && oldest.is_some_and(|id| fixture.links[0].withdraw(id));
    ensure!(
        is_right,
        "label {label:#x} from rank {from} took offer {took:?}, but {oldest:?} is the oldest that fits"
    );
    Ok(())
}
