//! What a library does where MPI leaves it a choice: wildcards, `MPI_Waitany`, cancels and progress.

use super::ProbedProfile;
use super::comparison::{Observed, allows, observe};
use super::pair::{PATIENTLY, Pair, WAIT, first_stalling, instructions};
use crate::installed::launch::Afterwards::{Away, Polling};
use crate::installed::launch::{HANG_PATIENCE, Runner};
use crate::installed::script::{Call, Completion, Dice, Form, Mode, QueuedMessages, Send};
use crate::{InputError, Profile};
use rendez_protocols::profile::{Distance, Matching};

/// Longer than any eager limit that a library is likely to have.
const LONG_BYTES: u64 = 4 << 20;

pub(super) fn measure(
    runner: &mut Runner,
    dice: &mut Dice,
    found: &mut ProbedProfile,
) -> Result<(), InputError> {
    matching(runner, dice, found)?;
    found.assume(
        "collectives",
        "any",
        "a library changes its algorithms with the size and the number of ranks.",
    );
    let (mut progress, mut cancels, mut completions) = (Vec::new(), Vec::new(), Vec::new());
    for distance in [Distance::Local, Distance::Remote] {
        let Some(mut pair) = Pair::at(runner, distance) else { continue };
        progress.push(completes_while_receiver_is_away(&mut pair)?);
        cancels
            .extend([cancels_send(&mut pair, Mode::Synchronous)?, cancels_send(&mut pair, Mode::Standard)?]);
        completions
            .extend([first_of_waitany(&mut pair, [2, 1, 0])?, first_of_waitany(&mut pair, [1, 2, 0])?]);
        rendezvous(&mut pair, found)?;
    }
    found.measure("own.rendezvous", "copy", "A rank is never away from itself.");
    match progress.iter().filter(|&&it| it).count() {
        0 => found.measure(
            "progress",
            "calls",
            "A posted receive did not answer a synchronous send from outside MPI.",
        ),
        all if all == progress.len() => {
            found.measure("progress", "background", "A posted receive answered from outside MPI.")
        }
        _ => found.assume("progress", "any", "the links differ."),
    }
    match cancels.contains(&true) {
        false => found.measure("cancel_send", "ignore", "No cancel of an unmatched send succeeded."),
        true => found.assume("cancel_send", "any", "some cancels of sends succeeded, and others may not."),
    }
    if completions.iter().all(|&index| index == 0) {
        found.measure("completion", "first", "MPI_Waitany returned the first complete request of its list.");
    } else if completions.chunks(2).all(|indices| indices == [2, 1]) {
        found.measure("completion", "oldest", "MPI_Waitany returned the request that had completed first.");
    } else {
        found.assume("completion", "any", "MPI_Waitany followed no known rule.");
    }
    Ok(())
}

/// Keeps the policies under which the engine serves waiting messages in the orders that the library did.
fn matching(runner: &mut Runner, dice: &mut Dice, found: &mut ProbedProfile) -> Result<(), InputError> {
    let ranks = runner.ranks().min(4);
    if ranks < 3 {
        found.assume("matching", "any", "a wildcard has a choice only on three ranks or more.");
        return Ok(());
    }
    let mut policies = vec![Matching::Arrival, Matching::LowestRank, Matching::RoundRobin, Matching::Fair];
    let base = Profile::builtin("native")?;
    for trial in 0..12 {
        let mut senders: Vec<(u32, u32)> =
            (1..ranks).rev().map(|rank| (rank, dice.below(1 + trial % 2) as u32)).collect();
        let mut tags: Vec<u32> = senders.iter().flat_map(|&(_, tag)| [tag; 2]).collect();
        if trial > 0 {
            dice.shuffle(&mut senders);
            dice.shuffle(&mut tags);
        }
        let script = QueuedMessages { senders, each: 2, tags }.script(ranks);
        let seen = observe(runner, &script, HANG_PATIENCE, found)?;
        if matches!(seen, Observed::Faulty) {
            continue;
        }
        let mut kept = Vec::new();
        for matching in policies {
            kept.extend(
                (allows(&Profile { matching, ..base.clone() }, &script)?.has(&seen)).then_some(matching),
            );
        }
        policies = kept;
    }
    match policies[..] {
        [policy] => found.measure(
            "matching",
            policy,
            "Only this policy serves waiting messages as the library did, in 12 trials.",
        ),
        [] => found.assume(
            "matching",
            "any",
            "the order in which wildcards took waiting messages fits no policy.",
        ),
        _ => found.assume("matching", "any", "several policies fit."),
    }
    Ok(())
}

fn completes_while_receiver_is_away(pair: &mut Pair<'_>) -> Result<bool, InputError> {
    let send = Send { mode: Mode::Synchronous, ..Send::plain(1, 0, 8) };
    pair.settle([Polling; 2])?;
    pair.run([&[], &instructions([Call::Recv(send.receive(0), Form::Started(0))])], [Polling, Away])?;
    let sending = instructions([Call::Send(send, Form::Blocking)]);
    Ok(pair.attempt(0, &sending, [&[], &instructions([WAIT])], PATIENTLY)?.is_none())
}

/// How much of a message that waits for its receive can arrive without the sender's help.
fn rendezvous(pair: &mut Pair<'_>, found: &mut ProbedProfile) -> Result<(), InputError> {
    let [protocol, first] = ["rendezvous", "first_fragment"].map(|key| format!("{}.{key}", pair.distance));
    let eager_below = found.profile()?.link(pair.distance).eager_below().min(LONG_BYTES);
    let mut arrives = |size, patience| {
        let send = Send { mode: Mode::Synchronous, ..Send::plain(1, 0, size) };
        pair.settle([Polling; 2])?;
        pair.run([&instructions([Call::Send(send, Form::Started(0))]), &[]], [Away, Polling])?;
        let receiving = instructions([Call::Recv(send.receive(0), Form::Blocking)]);
        Ok(pair.attempt(1, &receiving, [&instructions([WAIT]), &[]], patience)?.is_none())
    };
    if arrives(LONG_BYTES, 4 * PATIENTLY)? {
        found.measure(&protocol, "get", "A long message arrived while its sender was away.");
    } else {
        found.measure(&protocol, "copy", "A long message did not arrive while its sender was away.");
        let bytes = first_stalling(eager_below, arrives)?.saturating_sub(1);
        found.measure(
            &first,
            bytes,
            "The longest synchronous message, of those within the eager limit, that did.",
        );
    }
    Ok(())
}

/// Whether the cancel of a send succeeds while its receiver makes progress and has posted nothing.
fn cancels_send(pair: &mut Pair<'_>, mode: Mode) -> Result<bool, InputError> {
    let send = Send { mode, ..Send::plain(1, 0, 8) };
    pair.settle([Polling; 2])?;
    // The message is sent again if the cancel succeeds, so there is one to receive in either case.
    let receiving = instructions([Call::Pause(50_000), Call::Recv(send.receive(0), Form::Blocking)]);
    let logs = pair.run([&instructions([Call::Send(send, Form::Cancelling)]), &receiving], [Polling; 2])?;
    Ok(logs[0].results.iter().any(|result| result.cancelled))
}

/// The index that `MPI_Waitany` gives of three receives that completed in this order.
fn first_of_waitany(pair: &mut Pair<'_>, order: [u32; 3]) -> Result<u32, InputError> {
    let send = |tag| Send::plain(1, 10 + tag, 8);
    pair.settle([Polling; 2])?;
    pair.run(
        [&[], &instructions((0..3).map(|tag| Call::Recv(send(tag).receive(0), Form::Started(0))))],
        [Polling; 2],
    )?;
    let sending = instructions(order.into_iter().chain([3]).map(|tag| Call::Send(send(tag), Form::Blocking)));
    let receiving = instructions([
        Call::Recv(send(3).receive(0), Form::Blocking),
        Call::Complete(0, Completion::Waitany),
    ]);
    Ok(pair.run([&sending, &receiving], [Polling; 2])?[1].results.get(1).map_or(0, |result| result.index))
}
