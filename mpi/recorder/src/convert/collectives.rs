//! A logged collective, in a trace's terms. Making and freeing a communicator are collectives too.

use super::calls::{BLOCKING, LoggedCall, Modelled, PERSISTENT};
use super::{Communicator, ContextSource, RankConverter};
use crate::log::{Raw, pair};
use crate::requests::{Active, LoggedCollective, Prepared};
use rendez_model::{
    Blocks, Call, Collective, CollectiveCall, CollectiveKind, CollectiveNames, Comm, Edge, Execution,
    MESSAGE_BYTES_MAX, Neighbours, Reply, Request,
};
use rendez_traces::{Record, RecordedCollective};
use std::borrow::Cow;
use std::sync::Arc;

/// The shim's shapes, by number. The four below follow them.
const KINDS: [CollectiveKind; 9] = {
    use CollectiveKind::*;
    [Barrier, Bcast, Reduce, Allreduce, Gather, Scatter, Allgather, Alltoall, Scan]
};
const NEIGHBOURS: usize = KINDS.len();
const NO_DATA: usize = NEIGHBOURS + 1;
const AMONG_NEW: usize = NO_DATA + 1;
const BY_NAME: usize = AMONG_NEW + 1;

/// A collective that may synchronise its members and need not, as an allreduce of nothing is.
fn without_data(comm: Comm) -> LoggedCollective {
    let shape = CollectiveKind::Allreduce;
    LoggedCollective::Whole(RecordedCollective { shape, comm, root: 0, sizes: Vec::new(), request: None })
}

/// The same, if it matches only calls of one function. A function's form for large counts is that function too.
fn of_function(communicator: &Communicator, function: &str) -> LoggedCollective {
    let names =
        CollectiveNames { function: function.trim_end_matches("_c").into(), ..CollectiveNames::default() };
    LoggedCollective::Neighbours(Arc::new(Collective {
        names: Some(Box::new(names)),
        ..Collective::new(CollectiveKind::Neighbours, communicator.comm, communicator.members.clone())
    }))
}

fn among_neighbours(communicator: &Communicator, entry: &Raw) -> Option<LoggedCollective> {
    let (destinations, sources) = entry.rest(2).as_chunks().0.split_at_checked(entry.field(1) as usize)?;
    let edges_and_blocks = |ends: &[[u64; 2]]| -> (Vec<Edge>, Blocks) {
        // `MPI_PROC_NULL` is negative.
        let real = || ends.iter().filter_map(|&[peer, size]| Some((u32::try_from(pair(peer).0).ok()?, size)));
        let edges = real().zip(0..).map(|((peer, _), block)| Edge { peer, block });
        (edges.collect(), real().map(|(_, size)| size).collect())
    };
    let ((destinations, inputs), (sources, outputs)) =
        (edges_and_blocks(destinations), edges_and_blocks(sources));
    let collective = Collective {
        inputs,
        outputs,
        neighbours: Some(Box::new(Neighbours { destinations, sources })),
        ..Collective::new(CollectiveKind::Neighbours, communicator.comm, communicator.members.clone())
    };
    collective.is_well_formed().then(|| LoggedCollective::Neighbours(collective.into()))
}

impl RankConverter<'_> {
    pub(super) fn collective(&mut self, call: LoggedCall<'_>) -> Modelled {
        let (form, shape) = call.form_and_detail();
        let handle = match (shape, call.made) {
            (AMONG_NEW, Some(made)) => made,
            // A rank that is not in the new group has no part in making it.
            (AMONG_NEW, None) => return call.exit.map(|_| None),
            _ => pair(call.entry.field(0)).0,
        };
        if shape == BY_NAME {
            self.conversion
                .caveats
                .insert("reads and writes of files are not recorded, so their conflicts are not found");
        }
        let communicator = self.communicators.get(&handle)?;
        let comm = communicator.comm;
        let mut collective = match shape {
            NO_DATA | AMONG_NEW => without_data(comm),
            _ if communicator.inter => return None,
            BY_NAME => of_function(communicator, self.conversion.sites.call(call.site)),
            NEIGHBOURS => among_neighbours(communicator, call.entry)?,
            _ => LoggedCollective::Whole(RecordedCollective {
                shape: *KINDS.get(shape)?,
                comm,
                root: Some(call.entry.field(1)).filter(|&root| root < communicator.peers.len() as u64)?
                    as u32,
                sizes: call.entry.rest(2).iter().map(|&size| size.min(MESSAGE_BYTES_MAX)).collect(),
                request: None,
            }),
        };
        if form == BLOCKING {
            return Some(Some(self.write_collective(call, collective, None)));
        }
        if form == PERSISTENT {
            let members = communicator.members.clone();
            let own_context = self.next_context(ContextSource::Persistent(comm), &members);
            match &mut collective {
                LoggedCollective::Whole(collective) => collective.comm = own_context,
                LoggedCollective::Neighbours(collective) => Arc::make_mut(collective).comm = own_context,
            }
            self.requests
                .persistent
                .extend(call.handle().map(|[handle, _]| (handle, Prepared::Collective(collective))));
            return Some(Some(self.write_collective(call, without_data(comm), None)));
        }
        let request = self.requests.number();
        call.handle().inspect(|&handle| self.requests.start(handle, Active::new(request, None)));
        Some(Some(self.write_collective(call, collective, Some(request))))
    }

    /// Writes the call of a collective, which blocks unless it has a request, and returns the reply that it gets.
    pub(super) fn write_collective(
        &mut self,
        call: LoggedCall<'_>,
        collective: LoggedCollective,
        request: Option<Request>,
    ) -> Reply<'static> {
        match collective {
            LoggedCollective::Whole(collective) => {
                let collective = Box::new(RecordedCollective { request, ..collective });
                self.write(call.entry.at_ns, &Record::Collective(collective, call.site));
                Reply::None
            }
            LoggedCollective::Neighbours(collective) => {
                let (blocking, request) =
                    (request.is_none(), request.unwrap_or_else(|| self.requests.number()));
                let joined =
                    CollectiveCall { request, blocking, value: 0, execution: Execution::OneStep, collective };
                self.called(call, Call::Collective(Cow::Owned(joined)));
                if blocking {
                    Reply::Done(vec![self.done(0, Active::new(request, None), &[])].into())
                } else {
                    Reply::None
                }
            }
        }
    }
}
