//! When a standard send waits: the eager limit, what completes while the receiver is away, and flow control.

use super::ProbedProfile;
use super::pair::{PATIENTLY, Pair, SELF_COMM, Sends, first_stalling};
use crate::InputError;
use crate::installed::launch::Afterwards::{Away, Polling};
use crate::installed::launch::Runner;
use rendez_model::units::format_count;
use rendez_protocols::profile::{Distance, LinkProfile};

/// The longest message that is tried.
const SIZE_MAX: u64 = 8 << 20;
/// The most messages, and bytes, that are sent to fill a queue.
const FLOOD_MESSAGES_MAX: u64 = 20_000;
const FLOOD_BYTES_MAX: u64 = 64 << 20;
/// An eager limit under which `check` searches a job with no send buffered, and with every send.
const UNKNOWN_LIMIT: &str = "0 or 128GiB";

const ONE_SEND: Sends = Sends { count: 1, size: 0, comm: 0, blocks: true, receiver: Polling };

pub(super) fn measure(runner: &mut Runner, found: &mut ProbedProfile) -> Result<(), InputError> {
    found.measure("buffering", "eager", "Sends up to a limit complete before their receives start.");
    for distance in [Distance::Remote, Distance::Local] {
        let key = format!("{distance}.connect_handshake");
        match Pair::at(runner, distance).map(|mut pair| pair.first_send_completes()).transpose()? {
            Some(true) => {
                found.measure(&key, false, "The first message to a peer completed while it was away.")
            }
            Some(false) => found.measure(&key, true, "The first message to a peer waited while it was away."),
            None => found.assume(&key, true, "no two ranks were so far apart."),
        }
    }
    for distance in [Distance::Local, Distance::Remote, Distance::Own] {
        match Pair::at(runner, distance) {
            Some(mut pair) => link(&mut pair, found)?,
            None => {
                found.assume(
                    &format!("{distance}.eager_limit"),
                    UNKNOWN_LIMIT,
                    "no two ranks were so far apart.",
                );
                found.assume(&format!("{distance}.queue_slots"), 1, "no two ranks were so far apart.");
            }
        }
    }
    Ok(())
}

/// The shortest of such sends that waits, or `end` if none below that does.
fn first_waiting(pair: &mut Pair<'_>, sends: Sends, end: u64) -> Result<u64, InputError> {
    first_stalling(end, |size, patience| Ok(pair.sends_completed(Sends { size, ..sends }, patience)? == 1))
}

/// The same for both forms of send, the lower first. The second is searched for only if it differs.
fn limits_of_both_forms(pair: &mut Pair<'_>, sends: Sends, end: u64) -> Result<[u64; 2], InputError> {
    let blocking = first_waiting(pair, sends, end)?;
    let sends = Sends { blocks: false, ..sends };
    let agrees = (blocking == 0
        || pair.sends_completed(Sends { size: blocking - 1, ..sends }, PATIENTLY)? == 1)
        && (blocking == end || pair.sends_completed(Sends { size: blocking, ..sends }, PATIENTLY)? == 0);
    let other = if agrees { blocking } else { first_waiting(pair, sends, end)? };
    Ok([blocking.min(other), blocking.max(other)])
}

fn link(pair: &mut Pair<'_>, found: &mut ProbedProfile) -> Result<(), InputError> {
    let distance = pair.distance;
    let key = |name: &str| format!("{distance}.{name}");
    let [waits_from, all_wait_from] = limits_of_both_forms(pair, ONE_SEND, SIZE_MAX + 1)?;
    // A limit counts the header, and 0 is none; so a header of one byte lets a limit admit only empty messages.
    let header = u64::from(waits_from == 1 || all_wait_from == 1);
    let [lower, higher] =
        [waits_from, all_wait_from].map(|size| (size + header).saturating_sub(1) * u64::from(size > 0));
    found.measure(&key("header_size"), header, "The limit is measured as a payload.");
    match (lower, higher) {
        _ if all_wait_from > SIZE_MAX => found.assume(
            &key("eager_limit"),
            format!("{lower} or 128GiB"),
            "no size that was tried waited for its receive.",
        ),
        _ if waits_from == all_wait_from => {
            let note = format!("A send of {} bytes waits for its receive.", format_count(waits_from));
            found.measure(&key("eager_limit"), lower, &note)
        }
        _ => found.measure(
            &key("eager_limit"),
            format!("{lower} or {higher}"),
            "MPI_Send and MPI_Isend differ.",
        ),
    }
    if distance == Distance::Own {
        let buffers =
            waits_from == 0 || pair.sends_completed(Sends { comm: SELF_COMM, ..ONE_SEND }, PATIENTLY)? == 1;
        found.measure("singleton_buffering", buffers, "Whether an empty send completes on MPI_COMM_SELF.");
        // These would otherwise follow the link within a host.
        for (name, value) in [("acknowledge_min", "0"), ("queue_slots", "0"), ("connect_handshake", "false")]
        {
            found.measure(&key(name), value, "A rank is never away from itself.");
        }
    }
    let Some(eager) = waits_from.checked_sub(1) else { return Ok(()) };
    credits(pair, eager, found)?;
    if distance != Distance::Own {
        let [acknowledged_from, _] =
            limits_of_both_forms(pair, Sends { receiver: Away, ..ONE_SEND }, waits_from)?;
        let (value, note) = match acknowledged_from {
            size if size == waits_from => (0, "Every eager send completes while its receiver is away."),
            size => (size.max(1), "From this size, a send completes only once its receiver makes progress."),
        };
        found.measure(&key("acknowledge_min"), value, note);
        queue(pair, acknowledged_from.saturating_sub(1), found)?;
    }
    Ok(())
}

fn flood(size: u64) -> u64 {
    FLOOD_MESSAGES_MAX.min(FLOOD_BYTES_MAX / size.max(1))
}

/// How many eager bytes a receiver that makes progress accepts, with no receive.
fn credits(pair: &mut Pair<'_>, size: u64, found: &mut ProbedProfile) -> Result<(), InputError> {
    // A rank's sends to itself that are left over when it is told to go on are not waited for, and so are not counted.
    let (key, count) = (format!("{}.credits", pair.distance), flood(size).min(4000));
    match pair.sends_completed(Sends { count, size, ..ONE_SEND }, PATIENTLY)? {
        all if all == count => {
            let note =
                format!("No flow control: {} unmatched bytes were accepted.", format_count(count * size));
            found.measure(&key, 0, &note)
        }
        some => {
            let note = format!("Only {some} sends of {size} bytes completed with no receive.");
            found.measure(&key, (some * size).max(1), &note)
        }
    }
    Ok(())
}

/// How many messages of up to `size_max` bytes complete while the receiver is away.
fn queue(pair: &mut Pair<'_>, size_max: u64, found: &mut ProbedProfile) -> Result<(), InputError> {
    let mut sizes = vec![0, size_max.min(8), size_max / 4, size_max];
    sizes.sort_unstable();
    sizes.dedup();
    // Ranks that spin on one processor empty a queue slowly, so a flood is not much longer than it needs to be.
    let (mut counts, mut enough) = (Vec::new(), 200);
    for &size in &sizes {
        // A ring's room depends on where it starts, and a receiver may return slots only in batches. Each short trial
        // leaves it in another state. If the long ones differ, some state may be worse than any that was met.
        let mut stalls = Vec::new();
        for trial in 0..8 {
            let count = if trial % 2 == 0 { enough.min(flood(size)) } else { 3 + 4 * trial };
            let sends = Sends { count, size, blocks: trial % 4 == 0, receiver: Away, ..ONE_SEND };
            stalls
                .extend(Some(pair.sends_completed(sends, PATIENTLY)?).filter(|&completed| completed < count));
            if stalls.is_empty() && count == flood(size) {
                break;
            }
            enough = stalls.iter().max().map_or(5 * enough, |most| 2 * most + 8);
        }
        let [fewest, most] =
            [stalls.iter().min(), stalls.iter().max()].map(|it| it.map_or(flood(size), |&it| it));
        counts.push(if fewest == most { fewest } else { fewest.min(most / 2) }.max(1));
    }
    // A packet takes a slot, and one more for each `slot_size` bytes. The best fit promises no more than was seen.
    let fit = |slot_size: u64| {
        let link =
            LinkProfile { queue_slot_size: slot_size, descriptors: u32::MAX - 1, ..LinkProfile::default() };
        let trials = || sizes.iter().map(|&size| u64::from(link.descriptors_for(size))).zip(&counts);
        let slots = trials().map(|(each, count)| each * (count + 1) - 1).min().unwrap_or(1);
        (trials().map(|(each, count)| 1000 * (slots / each).max(1) / count).sum::<u64>(), slots, slot_size)
    };
    let (_, slots, slot_size) =
        (3..17).map(|bits| 1 << bits).chain([0]).map(fit).max_by_key(|it| it.0).unwrap_or_default();
    let seen: Vec<String> =
        sizes.iter().zip(&counts).map(|(size, count)| format!("{count} of {size} B")).collect();
    let note = format!("With the receiver away, a sender can rely on {}.", seen.join(", "));
    found.measure(&format!("{}.queue_slots", pair.distance), slots, &note);
    found.measure(&format!("{}.queue_slot_size", pair.distance), slot_size, "Fitted to those counts.");
    Ok(())
}
