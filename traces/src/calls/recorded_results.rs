//! Takes the timing out of a trace's calls, so that they get their recorded results in any run.

use super::MATCHES_NOTHING;
use crate::{Analysis, Position, Record, Trace};
use rendez_model::{
    Call, Event, Execution, FastMap, InputError, Mode, Operation, Rank, RecvCall, Reply, Request, SendCall,
};
use std::collections::BTreeSet;

/// Rewrites the calls whose results would depend on timing even if every wildcard named its recorded message.
#[derive(Debug, Default)]
pub struct RecordedResults {
    /// The operations that were cancelled, by rank and by the position after the call that started them.
    cancelled: BTreeSet<(Rank, Position)>,
    /// Whether the overtaking hint may have given a receive a later, shorter message than it will now take.
    overtaking: bool,
}

/// A call that starts an operation which is complete at once.
pub(super) fn waiting_for_nobody(request: Request, blocking: bool) -> Call<'static> {
    let null_send = Operation::Send(SendCall { request, ..SendCall::default() });
    if blocking { Call::Block(null_send) } else { Call::Start(null_send) }
}

impl RecordedResults {
    /// Reads the trace again, if its `analysis` saw a cancel.
    pub fn of(trace: &Trace, analysis: &Analysis) -> Result<RecordedResults, InputError> {
        let mut results =
            RecordedResults { overtaking: analysis.saw_overtaking_hint(), ..Default::default() };
        for rank in (0..trace.header().ranks).map(Rank).filter(|&rank| analysis.saw_cancel(rank)) {
            let (mut cursor, mut started) = (trace.cursor(rank), FastMap::default());
            while let Some(entry) = cursor.read()? {
                match entry.record {
                    Record::Event(Event::Called(call, _)) => {
                        started.extend(call.operations().map(|it| (it.request(), cursor.position())));
                    }
                    Record::Event(Event::Returned(Reply::Done(done))) => {
                        let cancelled = done.iter().filter(|done| done.status.cancelled);
                        results
                            .cancelled
                            .extend(cancelled.filter_map(|done| Some((rank, *started.get(&done.request)?))));
                    }
                    _ => {}
                }
            }
        }
        Ok(results)
    }

    /// Rewrites the call that ends at `position` in a rank's records. False if it is to be left out.
    #[inline]
    pub(super) fn rewrite(&self, rank: Rank, position: Position, call: &mut Call<'_>) -> bool {
        let cancelled = || self.cancelled.contains(&(rank, position));
        match call {
            Call::Start(Operation::Send(send)) if cancelled() => send.to = None,
            Call::Start(Operation::Recv(recv)) if cancelled() => recv.pattern = MATCHES_NOTHING,
            Call::Start(Operation::Send(send)) | Call::Block(Operation::Send(send))
                if send.mode == Mode::Ready =>
            {
                send.mode = Mode::Standard;
            }
            Call::Start(Operation::Recv(RecvCall { room, .. }) | Operation::RecvClaimed { room, .. })
            | Call::Block(Operation::Recv(RecvCall { room, .. }) | Operation::RecvClaimed { room, .. })
            | Call::SendRecv(_, RecvCall { room, .. })
                if self.overtaking =>
            {
                *room = RecvCall::ENOUGH;
            }
            // A search lets a rank leave a collective sooner than any schedule does, so this waits for nobody.
            Call::Collective(collective) if collective.execution == Execution::OneStep => {
                *call = waiting_for_nobody(collective.request, collective.blocking);
            }
            Call::Block(Operation::Detach(request)) => *call = waiting_for_nobody(*request, true),
            // When attached space comes free, and which rank takes a signal, are matters of timing.
            Call::Attach(_) | Call::AttachAnew { .. } | Call::Await(_) => return false,
            _ => {}
        }
        true
    }
}
