//! A recording's collectives as the model's.
//!
//! A [`RecordedCollective`] has only what its rank gives. What the rank takes is in the other members' records.

use crate::{Origin, Record, RecordedCollective, Trace};
use rendez_model::{Blocks, Collective, CollectiveKind, Comm, FastMap, InputError, Rank, Signature};

/// The lengths that a member cannot tell from its own record.
#[derive(Debug, Default)]
pub(crate) struct TakenBlocks {
    /// By rank, and by how many collectives that rank had called before. There is no entry where each block is as
    /// long as the first that the rank gives.
    by_call: FastMap<(Rank, u64), Blocks>,
}

/// The calls of one collective that have been read so far, by place, each with its key in [`TakenBlocks`].
type Meeting = FastMap<u32, ((Rank, u64), RecordedCollective)>;

/// Whether each member's record has the length of the blocks that it takes. OTF2's lengths are only estimates.
fn is_self_contained(trace: &Trace, kind: CollectiveKind) -> bool {
    kind == CollectiveKind::Barrier
        || !(kind.gathers() || kind.scatters() || trace.header().origin == Origin::Otf2)
}

impl TakenBlocks {
    /// Reads the whole trace. Its memory grows with the collectives whose members give different lengths.
    pub fn of(trace: &Trace) -> Result<TakenBlocks, InputError> {
        let mut taken = TakenBlocks::default();
        let mut calls_made = vec![0; trace.header().ranks as usize];
        let mut entered = FastMap::<(Rank, Comm), u64>::default();
        let mut meetings = FastMap::<(Comm, u64), Meeting>::default();
        trace.each(|rank, entry| {
            let Record::Collective(call, _) = &entry.record else { return };
            let (members, number) = (trace.group(call.comm), post_increment(&mut calls_made[rank.index()]));
            let key = (call.comm, post_increment(entered.entry((rank, call.comm)).or_default()));
            let Some(place) = members.place_of(rank).filter(|_| !is_self_contained(trace, call.shape)) else {
                return;
            };
            let meeting = meetings.entry(key).or_default();
            meeting.insert(place, ((rank, number), (**call).clone()));
            if meeting.len() == members.len() as usize {
                taken.add(meeting, members.len());
                meetings.remove(&key);
            }
        })?;
        meetings.iter().for_each(|(&(comm, _), meeting)| taken.add(meeting, trace.group(comm).len()));
        Ok(taken)
    }

    fn add(&mut self, meeting: &Meeting, count: u32) {
        let lengths = || meeting.values().map(|(_, call)| call.size_for(0));
        let longest = lengths().max().unwrap_or(0);
        if meeting.values().all(|(_, call)| call.sizes.len() <= 1) && lengths().all(|len| len == longest) {
            return;
        }
        for (&place, (key, call)) in meeting {
            // The record of a member that never came is missing, and the taker's own stands in for it.
            let given_by = |source| meeting.get(&source).map_or(call, |(_, call)| call).size_for(place);
            let blocks = match call.shape {
                CollectiveKind::Scatter => Blocks::equal(1, given_by(call.root)),
                CollectiveKind::Gather if call.root != place => continue,
                kind if kind.gathers() => untyped((0..count).map(given_by)),
                _ => Blocks::equal(1, longest),
            };
            self.by_call.insert(*key, blocks);
        }
    }
}

fn post_increment(count: &mut u64) -> u64 {
    std::mem::replace(count, *count + 1)
}

fn untyped(lengths: impl Iterator<Item = u64>) -> Blocks {
    let mut blocks = Blocks::default();
    lengths.for_each(|len| blocks.push(1, len, Signature::default()));
    blocks
}

/// The collective that a rank called after `number` others. `table` is called only if its own record is not enough.
pub(super) fn with_blocks<'a>(
    trace: &Trace,
    call: &RecordedCollective,
    (rank, number): (Rank, u64),
    table: impl FnOnce() -> Result<&'a TakenBlocks, InputError>,
) -> Result<Collective, InputError> {
    let mut collective = call.without_blocks(trace, rank)?.with_equal_blocks(call.size_for(0));
    if is_self_contained(trace, call.shape) {
        return Ok(collective);
    }
    if call.shape.scatters() && call.sizes.len() > 1 {
        collective.inputs = untyped(collective.peers.clone().map(|place| call.size_for(place)));
    }
    if let Some(taken) = table()?.by_call.get(&(rank, number)) {
        if !call.shape.gathers() && !call.shape.scatters() {
            collective.inputs = taken.clone();
        }
        collective.outputs = taken.clone();
    }
    Ok(collective)
}

/// The same collective on whole 64-bit words, which are what a workload's blocks are filled with and reduced as.
pub(super) fn in_whole_words(collective: Collective) -> Collective {
    let round_up = |len: u64| len.next_multiple_of(8);
    let (inputs, outputs) =
        (collective.inputs.with_lengths(round_up), collective.outputs.with_lengths(round_up));
    let share = collective.share.map(|start| start / 8 * 8);
    Collective { inputs, outputs, share, item_len: 8, ..collective }
}
