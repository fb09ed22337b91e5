//! The calls of an imported SimGrid trace that may stand for something else in its program.

use crate::{Record, Trace};
use rendez_model::{Call, Event, FastMap, InputError, Operation, Rank, SendCall, Site, Source, Tag};
use std::collections::BTreeSet;

/// What a violation among a SimGrid trace's calls could owe to the format, and not to the program.
#[derive(Debug, Default)]
pub struct SimgridAmbiguity {
    /// Whether some wildcard could match either of two senders. The trace does not say which it did, though the
    /// rank's later calls may depend on that.
    pub racing_wildcard: bool,
    /// The sites of collectives, each of which may have been on a communicator of only some ranks.
    pub collectives: BTreeSet<Site>,
    /// Whether there is a wildcard, which may be `MPI_PROC_NULL`, or a `sendRecv`, which has lost its tags.
    pub inexact_envelope: bool,
}

impl SimgridAmbiguity {
    /// Reads the whole trace.
    pub fn of(trace: &Trace) -> Result<SimgridAmbiguity, InputError> {
        let mut found = SimgridAmbiguity::default();
        // By receiver and tag, where `None` is any tag: the first sender, and whether there is another.
        let mut senders = FastMap::<(Rank, Option<Tag>), (Rank, bool)>::default();
        let mut wildcards = BTreeSet::new();
        trace.each(|rank, entry| match &entry.record {
            Record::Collective(_, site) => _ = found.collectives.insert(*site),
            Record::Event(Event::Called(call, _)) => {
                found.inexact_envelope |= matches!(call, Call::SendRecv(..));
                for operation in call.operations() {
                    match operation {
                        Operation::Send(SendCall { to: Some(to), tag, .. }) => {
                            for tag in [Some(tag), None] {
                                let (first, several) = senders.entry((to, tag)).or_insert((rank, false));
                                *several |= *first != rank;
                            }
                        }
                        Operation::Recv(recv) if recv.pattern.from == Source::Any => {
                            wildcards.insert((rank, recv.pattern.tag));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        })?;
        found.inexact_envelope |= !wildcards.is_empty();
        found.racing_wildcard =
            wildcards.iter().any(|key| senders.get(key).is_some_and(|&(_, several)| several));
        Ok(found)
    }
}
