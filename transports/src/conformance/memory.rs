//! Checks of registration, gets and puts.

use super::erased::AnyLink;
use super::rig::{BYTES_MAX, GUARD, Memory, Rig, compare, route};
use super::{Kit, Stop};
use rendez_protocols::Rights;
use rendez_protocols::link::{Link, Remote, Sent, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Get,
    Put,
}

pub(super) fn get(kit: &Kit) -> Result<(), Stop> {
    transfers(kit, Way::Get)
}

pub(super) fn put(kit: &Kit) -> Result<(), Stop> {
    transfers(kit, Way::Put)
}

fn transfers(kit: &Kit, way: Way) -> Result<(), Stop> {
    let mut rig = Rig::new(kit, 2)?;
    if !if way == Way::Get { rig.can.get } else { rig.can.put } {
        return Err(Stop::NotApplicable);
    }
    let most = rig.can.rdma_bytes_max.clamp(1, BYTES_MAX as u64 - 4096) as usize;
    let many: Vec<_> = (0..300).map(|_| rig.dice.size(most.min(4096)).max(1)).collect();
    let powers = (0..=most.ilog2().min(18)).step_by(3).map(|bits| 1usize << bits);
    let edges: Vec<_> =
        powers.flat_map(|size| [size - 1, size, size + 1]).filter(|size| (1..=most).contains(size)).collect();
    let mut tested = false;
    for (origin, sizes) in [(0, &edges[..]), (1, &[most]), (0, &many), (1, &edges)] {
        tested |= batch(&mut rig, way, origin, sizes)?;
    }
    rig.finish().and(if tested { Ok(()) } else { Err(Stop::NotApplicable) })
}

/// Moves ranges of these sizes, all at once, between two newly registered buffers. Returns false if the
/// link would not register them, which it need not.
fn batch(rig: &mut Rig, way: Way, origin: usize, sizes: &[usize]) -> Result<bool, Stop> {
    let (target, total) = (1 - origin, sizes.iter().sum::<usize>() + 8 * sizes.len() + 8);
    let (source, mut expected) = (rig.random_bytes(total), vec![GUARD; total]);
    rig.kept.extend([Memory::new(expected.clone()), Memory::new(source.clone())]);
    let first = rig.kept.len() - 2;
    let (into, from) = (rig.kept[first].region(), rig.kept[first + 1].region().limited_to(Rights::Read));
    let (near, far) = if way == Way::Get { (into, from) } else { (from, into) };
    let (Some(key), Some(far_key)) = (rig.links[origin].register(near), rig.links[target].register(far))
    else {
        return Ok(false);
    };
    let (mut tokens, mut at) = (Vec::<Token>::new(), 0);
    for &len in sizes {
        let (from_at, into_at, token) = (at + rig.dice.below(8), at + 1 + rig.dice.below(7), rig.token());
        expected[into_at..][..len].copy_from_slice(&source[from_at..][..len]);
        let (near_at, far_at) = if way == Way::Get { (into_at, from_at) } else { (from_at, into_at) };
        let remote = Remote { address: (far.as_ptr().expose_provenance() + far_at) as u64, key: far_key };
        let order = if way == Way::Get { AnyLink::get } else { AnyLink::put };
        rig.until("a refused order to be accepted", |rig| {
            let sent =
                order(&mut rig.links[origin], route(target, 0), near.part(near_at, len), key, remote, token)?;
            if sent == Sent::Later {
                rig.await_token(token, origin, target);
            }
            Ok(sent != Sent::Refused)
        })?;
        tokens.push(token);
        at += len + 8;
    }
    rig.until("the orders to finish", |rig| Ok(tokens.iter().all(|token| rig.is_finished(*token))))?;
    if way == Way::Put {
        rig.send(origin, route(target, 0), 0)?;
        rig.until("the packet behind the puts", |rig| Ok(rig.in_flight(origin, target) == 0))?;
    }
    compare(rig.kept[first].bytes(), &expected, || format!("the destination of {} orders", sizes.len()))?;
    compare(rig.kept[first + 1].bytes(), &source, || "the source".into())?;
    rig.links[origin].deregister(key);
    rig.links[target].deregister(far_key);
    Ok(true)
}
