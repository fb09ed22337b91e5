//! Rebuilds a rank's calls and replies, by running its program in the scenario with the results that it logged.

use crate::installed::launch::{CallResult, Log};
use rendez_model::{
    Call, Comm, Contents, Done, Envelope, FastMap, Operation, Pattern, Program, Rank, Reply, Request,
    SendCall, Site, Status, Stop, Tag,
};

/// A call, and its reply unless it never returned.
pub(super) struct Entry {
    pub call: Call<'static>,
    pub site: Site,
    pub reply: Option<Reply<'static>>,
    /// For each request of the reply, its operation's position and what its buffer held.
    pub completions: Vec<(usize, Contents)>,
    /// The position of the operation that it starts.
    pub starts: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Send(SendCall),
    /// A receive, or a matched probe with its receive.
    Receive(Pattern),
    /// A probe that leaves its message in the queue.
    Probe(Pattern),
    Collective,
    Detach,
}

/// Something that a rank started.
pub(super) struct Started {
    pub role: Role,
    pub request: Request,
    /// The position of the entry that started it; and of the one that started its receive, after a matched probe.
    pub entry: usize,
    pub last_start: usize,
    /// How it ended, as far as that is known.
    pub status: Status,
    pub is_complete: bool,
}

#[derive(Default)]
pub(super) struct History {
    pub entries: Vec<Entry>,
    pub operations: Vec<Started>,
    /// The operation that has each request.
    open: FastMap<Request, usize>,
}

fn envelope(result: &CallResult, comm: Comm) -> Option<Envelope> {
    result.source.map(|source| Envelope {
        source: Rank(source),
        comm,
        tag: Tag(result.tag),
        size: result.size,
    })
}

impl History {
    /// It fails if the library gave a result with which the program cannot go on, such as a source that does not exist.
    pub fn of(mut program: impl Program, log: &Log) -> Result<History, Stop> {
        let (mut history, mut results) = (History::default(), &log.results[..]);
        let mut reply = Some(Reply::None);
        while let Some(given) = reply {
            let (call, site) = program.resume(&given)?;
            let (call, position) = (call.into_owned(), history.entries.len());
            let own;
            (own, results) =
                results.split_at(results.iter().take_while(|result| result.call == position).count());
            let starts = history.start(&call);
            let mut entry = Entry { call, site, reply: None, completions: Vec::new(), starts };
            if position < log.calls && entry.call != Call::Finish {
                entry.reply = Some(history.reply(&mut entry, own));
            }
            reply = entry.reply.clone();
            history.entries.push(entry);
        }
        Ok(history)
    }

    fn start(&mut self, call: &Call<'_>) -> Option<usize> {
        let entry = self.entries.len();
        let (role, request) = match (call, call.operations().next()) {
            (_, Some(Operation::Send(send))) => (Role::Send(send), send.request),
            (_, Some(Operation::Recv(recv))) => (Role::Receive(recv.pattern), recv.request),
            (_, Some(Operation::Detach(request))) => (Role::Detach, request),
            (_, Some(Operation::RecvClaimed { request, .. })) => {
                self.operations[self.open[&request]].last_start = entry;
                return None;
            }
            (Call::Collective(call), _) => (Role::Collective, call.request),
            (Call::Probe(probe), _) => match probe.claim {
                Some(request) => (Role::Receive(probe.pattern), request),
                None => (Role::Probe(probe.pattern), Request::NULL),
            },
            _ => return None,
        };
        self.open.insert(request, self.operations.len());
        let status = Status::default();
        self.operations.push(Started { role, request, entry, last_start: entry, status, is_complete: false });
        Some(self.operations.len() - 1)
    }

    fn reply(&mut self, entry: &mut Entry, results: &[CallResult]) -> Reply<'static> {
        let listed = match &entry.call {
            Call::Block(operation) => vec![operation.request()],
            Call::Collective(call) if call.blocking => vec![call.request],
            Call::Wait { requests, blocking: false, .. }
                if results.is_empty() && requests.iter().any(|&request| request != Request::NULL) =>
            {
                return Reply::NotYet;
            }
            Call::Wait { requests, .. } => requests.to_vec(),
            Call::Probe(probe) => {
                let message = results.first().and_then(|result| envelope(result, probe.pattern.comm));
                self.operations.last_mut().expect("the probe has been started").status.message = message;
                return Reply::Found(message);
            }
            _ => return Reply::None,
        };
        let mut results = results.to_vec();
        results.sort_by_key(|result| result.index);
        let mut done = Vec::new();
        for result in results {
            let Some(&request) = listed.get(result.index as usize).filter(|&&it| it != Request::NULL) else {
                continue;
            };
            let position = self.open[&request];
            let operation = &mut self.operations[position];
            let message = if let Role::Receive(pattern) = operation.role {
                envelope(&result, pattern.comm)
            } else {
                None
            };
            let status = Status { message, value: result.value, cancelled: result.cancelled };
            let contents = match result.damaged_at {
                Some(offset) => Contents::Damaged { offset },
                None if result.size == 0 && !matches!(operation.role, Role::Collective) => {
                    Contents::Untouched
                }
                None => Contents::Intact { identity: None, value: result.value, len: result.size },
            };
            // A matched probe has already said which message it is. The monitor compares the two.
            operation.status = Status { message: operation.status.message.or(message), ..status };
            operation.is_complete = true;
            entry.completions.push((position, contents));
            done.push(Done { index: result.index, request, status });
        }
        Reply::Done(done.into())
    }
}
