//! Checks of registration, gets and puts.

use super::erased::AnyLink;
use super::fixture::{BYTES_MAX, Fixture, GUARD, Memory, compare, route};
use super::{Kit, NotPassed};
use rendez_protocols::Rights;
use rendez_protocols::link::{Link, Remote, Sent, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Get,
    Put,
}

pub(super) fn get(kit: &Kit) -> Result<(), NotPassed> {
    transfers(kit, Direction::Get)
}

pub(super) fn put(kit: &Kit) -> Result<(), NotPassed> {
    transfers(kit, Direction::Put)
}

fn transfers(kit: &Kit, direction: Direction) -> Result<(), NotPassed> {
    let mut fixture = Fixture::new(kit, 2)?;
    if !if direction == Direction::Get { fixture.can.get } else { fixture.can.put } {
        return Err(NotPassed::NotApplicable);
    }
    let most = fixture.can.rdma_bytes_max.clamp(1, BYTES_MAX as u64 - 4096) as usize;
    let many: Vec<_> = (0..300).map(|_| fixture.random.size(most.min(4096)).max(1)).collect();
    let powers = (0..=most.ilog2().min(18)).step_by(3).map(|bits| 1usize << bits);
    let edges: Vec<_> =
        powers.flat_map(|size| [size - 1, size, size + 1]).filter(|size| (1..=most).contains(size)).collect();
    let mut tested = false;
    for (origin, sizes) in [(0, &edges[..]), (1, &[most]), (0, &many), (1, &edges)] {
        tested |= batch(&mut fixture, direction, origin, sizes)?;
    }
    fixture.finish().and(if tested { Ok(()) } else { Err(NotPassed::NotApplicable) })
}

/// Moves ranges of these sizes, all at once, between two newly registered buffers. Returns false if the
/// link would not register them, which it need not.
fn batch(
    fixture: &mut Fixture,
    direction: Direction,
    origin: usize,
    sizes: &[usize],
) -> Result<bool, NotPassed> {
    let (target, total) = (1 - origin, sizes.iter().sum::<usize>() + 8 * sizes.len() + 8);
    let (source, mut expected) = (fixture.random_bytes(total), vec![GUARD; total]);
    fixture.kept.extend([Memory::new(expected.clone()), Memory::new(source.clone())]);
    let first = fixture.kept.len() - 2;
    let (into, from) =
        (fixture.kept[first].region(), fixture.kept[first + 1].region().limited_to(Rights::Read));
    let (near, far) = if direction == Direction::Get { (into, from) } else { (from, into) };
    let (Some(key), Some(far_key)) =
        (fixture.links[origin].register(near), fixture.links[target].register(far))
    else {
        return Ok(false);
    };
    let (mut tokens, mut at) = (Vec::<Token>::new(), 0);
    for &len in sizes {
        let (from_at, into_at, token) =
            (at + fixture.random.below(8), at + 1 + fixture.random.below(7), fixture.token());
        expected[into_at..][..len].copy_from_slice(&source[from_at..][..len]);
        let (near_at, far_at) =
            if direction == Direction::Get { (into_at, from_at) } else { (from_at, into_at) };
        let remote = Remote { address: (far.as_ptr().expose_provenance() + far_at) as u64, key: far_key };
        let order = if direction == Direction::Get { AnyLink::get } else { AnyLink::put };
        fixture.until("a refused order to be accepted", |fixture| {
            let sent = order(
                &mut fixture.links[origin],
                route(target, 0),
                near.part(near_at, len),
                key,
                remote,
                token,
            )?;
            if sent == Sent::Later {
                fixture.await_token(token, origin, target);
            }
            Ok(sent != Sent::Refused)
        })?;
        tokens.push(token);
        at += len + 8;
    }
    fixture.until("the orders to finish", |fixture| {
        Ok(tokens.iter().all(|token| fixture.is_finished(*token)))
    })?;
    if direction == Direction::Put {
        fixture.send(origin, route(target, 0), 0)?;
        fixture.until("the packet behind the puts", |fixture| Ok(fixture.in_flight(origin, target) == 0))?;
    }
    compare(fixture.kept[first].bytes(), &expected, || format!("the destination of {} orders", sizes.len()))?;
    compare(fixture.kept[first + 1].bytes(), &source, || "the source".into())?;
    fixture.links[origin].deregister(key);
    fixture.links[target].deregister(far_key);
    Ok(true)
}
