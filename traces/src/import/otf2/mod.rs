//! OTF2 archives, as Score-P and EZTrace write them. They have matches and no wildcards.

mod library;

use super::ImportedTrace;
use crate::{Header, Origin, Record, RecordedCollective};
use library::{Archive, Definitions, Group, Message, Otf2Event};
use rendez_model::{
    Call, CollectiveKind, Comm, Done, Envelope, Event, FastMap, InputError, MESSAGE_BYTES_MAX, Mode,
    Operation, Pattern, Quorum, RANKS_MAX, Rank, RecvCall, Reply, Request, SendCall, Slots, Source, Status,
    Tag,
};
use std::path::Path;

/// The kinds of group: the job's locations by rank, and a rank alone.
const LOCATIONS: u8 = 4;
const SELF: u8 = 6;

/// A call whose name starts with one of these, after `mpi_`, is local if it leaves no event.
const LOCAL_CALL_PREFIXES: [&str; 23] = [
    "init",
    "comm_",
    "type_",
    "group_",
    "cart",
    "dims_",
    "graph",
    "op_",
    "info_",
    "get_",
    "wtime",
    "wtick",
    "pack",
    "unpack",
    "alloc",
    "free",
    "wait",
    "test",
    "send",
    "recv",
    "isend",
    "irecv",
    "request_free",
];

pub(super) fn import(anchor: &Path) -> Result<ImportedTrace, InputError> {
    let refused = |why: String| InputError::new(format!("cannot import {}: {why}", anchor.display()));
    anchor.metadata().map_err(|error| refused(error.to_string()))?;
    let archive = Archive::open(anchor).map_err(refused)?;
    let definitions = archive.definitions().map_err(refused)?;
    let world = definitions.groups.values().find(|group| group.kind == LOCATIONS).map(|group| &group.members);
    let world = world.filter(|world| (1..=RANKS_MAX as usize).contains(&world.len()));
    let world = world.ok_or_else(|| refused("it has no MPI ranks".into()))?;
    archive.select(world).map_err(refused)?;
    let mut imported = start(anchor, &definitions, world.len() as u32)?;
    for (rank, &location) in (0..).map(Rank).zip(world) {
        let converted = archive
            .events(location)
            .and_then(|events| convert(&mut imported, &definitions, world.len(), rank, &events));
        converted.map_err(|why| refused(format!("at rank {rank}, {why}")))?;
    }
    Ok(imported)
}

fn start(anchor: &Path, definitions: &Definitions, ranks: u32) -> Result<ImportedTrace, InputError> {
    let header =
        Header { carrier: "OTF2".into(), ..Header::new(Origin::Otf2, anchor.display().to_string(), ranks) };
    let mut imported = ImportedTrace::new(&header)?;
    for (&comm, group) in &definitions.communicators {
        let Some(Group { members, .. }) = definitions.groups.get(group) else { continue };
        if !members.is_empty() && members.iter().all(|&member| member < ranks.into()) {
            imported.out.members(Comm(comm), members.iter().map(|&member| Rank(member as u32)).collect());
        }
    }
    Ok(imported)
}

/// One rank's events on their way into the trace.
struct Converter<'a> {
    imported: &'a mut ImportedTrace,
    definitions: &'a Definitions,
    ranks: usize,
    rank: Rank,
    /// By the place of each event that starts a request, the event that ends it.
    endings: FastMap<usize, Otf2Event>,
    numbers: Slots<()>,
    open: FastMap<u64, Request>,
}

fn convert(
    imported: &mut ImportedTrace,
    definitions: &Definitions,
    ranks: usize,
    rank: Rank,
    events: &[(u64, Otf2Event)],
) -> Result<(), String> {
    use Otf2Event::*;
    let (mut started, mut endings) = (FastMap::default(), FastMap::default());
    for (at, &(_, event)) in events.iter().enumerate() {
        match event {
            Isend(_, id) | IrecvRequest(id) => _ = started.insert(id, at),
            IsendComplete(id) | Irecv(_, id) | Cancelled(id) => {
                endings.extend(started.remove(&id).map(|start| (start, event)))
            }
            _ => {}
        }
    }
    let (numbers, open) = Default::default();
    let mut converter = Converter { imported, definitions, ranks, rank, endings, numbers, open };
    // The outermost call of MPI's that is in progress, where it began, and how many regions are open in it.
    let mut inside: Option<(&str, usize, u32)> = None;
    for (at, &(_, event)) in events.iter().enumerate() {
        match (event, &mut inside) {
            (Enter(region), None) => {
                let name = definitions.regions.get(&region).and_then(|name| definitions.strings.get(name));
                inside =
                    name.filter(|name| name.to_lowercase().starts_with("mpi_")).map(|name| (&**name, at, 0));
            }
            (Enter(_), Some((.., depth))) => *depth += 1,
            (Leave, Some((.., depth @ 1..))) => *depth -= 1,
            (Leave, &mut Some((name, from, _))) => {
                inside = None;
                if !converter.region(name, from, &events[from..=at])? {
                    return Ok(());
                }
            }
            (Leave, None) | (_, Some(_)) => {}
            (_, None) => _ = converter.region("a call outside any region", at, &events[at..=at])?,
        }
    }
    // A measurement may end inside `MPI_Finalize`, or just before it. An archive is written only by a job that ends.
    let last = events.last().map_or(0, |&(tick, _)| tick);
    converter.region("MPI_Finalize", 0, &[(last, Leave)]).map(drop)
}

impl Converter<'_> {
    /// Converts one call, whose first event is at `first`, and says whether the program goes on.
    fn region(&mut self, name: &str, first: usize, events: &[(u64, Otf2Event)]) -> Result<bool, String> {
        use Otf2Event::*;
        let lower = name.to_lowercase();
        let verb = lower.strip_prefix("mpi_").unwrap_or(&lower);
        let ns = [events[0].0, events[events.len() - 1].0].map(|tick| self.ns(tick));
        if verb.starts_with("finalize") {
            let site = self.imported.site(name);
            self.imported.out.event(self.rank, ns[0], &Event::Called(Call::Finish, site));
            return Ok(false);
        }
        let (mut send, mut recv, mut done, mut has_events) = (None, None, Vec::new(), false);
        for (at, &(_, event)) in (first..).zip(events) {
            has_events |= !matches!(event, Enter(_) | Leave);
            match (event, self.endings.remove(&at)) {
                (_, Some(Cancelled(_))) | (Enter(_) | Leave | Cancelled(_), _) => {}
                (Send(message), _) => send = Some(self.send(verb, message)?),
                (Recv(message), _) => recv = Some((self.receive(message)?, self.envelope(message)?)),
                (Isend(message, id), Some(_)) => {
                    let send = self.send(verb, message)?;
                    self.start(name, ns[0], id, Operation::Send(send));
                }
                (IrecvRequest(id), Some(Irecv(message, _))) => {
                    let recv = self.receive(message)?;
                    self.start(name, ns[0], id, Operation::Recv(recv));
                }
                // The program freed the request, so it waits for nobody.
                (Isend(message, _), None) => {
                    send = Some(SendCall { mode: Mode::Buffered, ..self.send(verb, message)? })
                }
                (IrecvRequest(_), _) => {
                    return Err(
                        "a receive that does not block is never seen to end, so its sender is not known; \
                                EZTrace 2.0 leaves that out, and `rendez record` does not"
                            .into(),
                    );
                }
                (IsendComplete(id), _) => done.extend(self.open.remove(&id).map(|request| (request, None))),
                (Irecv(message, id), _) => {
                    done.extend(self.open.remove(&id).zip(Some(Some(self.envelope(message)?))))
                }
                (Collective { op, comm, root, sent, received }, _) => {
                    self.collective(name, ns, op, comm, root, [sent, received])?
                }
            }
        }
        if !done.is_empty() {
            let requests = done.iter().map(|&(request, _)| request).collect();
            // An archive does not have the other requests of a waitany, so that is kept as a test of these.
            let blocking = matches!(verb, "wait" | "waitall");
            self.complete(name, ns, Call::Wait { requests, quorum: Quorum::All, blocking }, &done);
        }
        match (send, recv) {
            (Some(send), Some((recv, message))) => {
                self.complete(
                    name,
                    ns,
                    Call::SendRecv(send, recv),
                    &[(send.request, None), (recv.request, Some(message))],
                );
            }
            (Some(send), None) => {
                self.complete(name, ns, Call::Block(Operation::Send(send)), &[(send.request, None)])
            }
            (None, Some((recv, message))) => {
                self.complete(name, ns, Call::Block(Operation::Recv(recv)), &[(recv.request, Some(message))]);
            }
            (None, None) if has_events || LOCAL_CALL_PREFIXES.iter().any(|start| verb.starts_with(start)) => {
            }
            (None, None) => self.imported.unmodelled(name),
        }
        Ok(true)
    }

    fn ns(&self, tick: u64) -> u64 {
        let ticks = u128::from(tick.saturating_sub(self.definitions.first_tick));
        (ticks * 1_000_000_000 / u128::from(self.definitions.ticks_per_second.max(1))) as u64
    }

    fn group(&self, comm: u32) -> Result<&Group, String> {
        let group =
            self.definitions.communicators.get(&comm).and_then(|group| self.definitions.groups.get(group));
        group
            .filter(|_| Comm(comm) < Comm::STORED_COLLECTIVES)
            .ok_or_else(|| format!("communicator {comm} is not defined as one group"))
    }

    /// Its `source` is the peer, whichever way it goes.
    fn envelope(&self, Message { peer, comm, tag, size }: Message) -> Result<Envelope, String> {
        let world = match self.group(comm)? {
            Group { kind: SELF, .. } => Some(self.rank.0.into()),
            Group { global: true, .. } | Group { kind: LOCATIONS, .. } => Some(peer.into()),
            Group { members, .. } => members.get(peer as usize).copied(),
        };
        let source =
            world.filter(|&rank| rank < self.ranks as u64 && tag <= Tag::MAX.0 && size <= MESSAGE_BYTES_MAX);
        let source = source.ok_or_else(|| {
            format!("no message can have peer {}, tag {} and {size} bytes", peer as i32, tag as i32)
        })?;
        Ok(Envelope { source: Rank(source as u32), comm: Comm(comm), tag: Tag(tag), size })
    }

    fn send(&mut self, verb: &str, message: Message) -> Result<SendCall, String> {
        let Envelope { source, comm, tag, size } = self.envelope(message)?;
        let mode = match verb.trim_start_matches('i') {
            verb if verb.starts_with("ssend") => Mode::Synchronous,
            verb if verb.starts_with("bsend") => Mode::Buffered,
            _ => Mode::Standard,
        };
        Ok(SendCall {
            request: Request(self.numbers.insert(())),
            mode,
            to: Some(source),
            comm,
            tag,
            size,
            ..SendCall::default()
        })
    }

    fn receive(&mut self, message: Message) -> Result<RecvCall, String> {
        let Envelope { source, comm, tag, .. } = self.envelope(message)?;
        let pattern = Pattern { from: Source::Rank(source), comm, tag: Some(tag) };
        Ok(RecvCall {
            request: Request(self.numbers.insert(())),
            pattern,
            room: RecvCall::ENOUGH,
            area: None,
        })
    }

    fn start(&mut self, name: &str, at_ns: u64, id: u64, operation: Operation) {
        self.open.insert(id, operation.request());
        let site = self.imported.site(name);
        self.imported.out.event(self.rank, at_ns, &Event::Called(Call::Start(operation), site));
        self.imported.out.event(self.rank, at_ns, &Event::Returned(Reply::None));
    }

    fn complete(&mut self, name: &str, ns: [u64; 2], call: Call<'_>, ended: &[(Request, Option<Envelope>)]) {
        let done = (0..).zip(ended).map(|(index, &(request, message))| {
            self.numbers.remove(request.0);
            Done { index, request, status: Status { message, ..Status::default() } }
        });
        let (reply, site) = (Reply::Done(done.collect()), self.imported.site(name));
        self.imported.out.event(self.rank, ns[0], &Event::Called(call, site));
        self.imported.out.event(self.rank, ns[1], &Event::Returned(reply));
    }

    /// OTF2 gives the bytes that a rank sends and receives in all, to and from every member.
    fn collective(
        &mut self,
        name: &str,
        ns: [u64; 2],
        op: u8,
        comm: u32,
        root: u32,
        [sent, received]: [u64; 2],
    ) -> Result<(), String> {
        let group = self.group(comm)?;
        let count = group.members.len() as u64;
        let (shape, size) = match op {
            _ if group.kind == SELF || count == 0 => return Ok(()),
            0 => (CollectiveKind::Barrier, 0),
            1 => (CollectiveKind::Bcast, received.max(sent / count)),
            2 | 3 => (CollectiveKind::Gather, sent),
            4 | 5 => (CollectiveKind::Scatter, sent / count),
            6 | 7 => (CollectiveKind::Allgather, sent / count),
            8..=10 | 13 | 16 => (CollectiveKind::Alltoall, sent / count),
            11 => (CollectiveKind::Allreduce, sent / count),
            12 => (CollectiveKind::Reduce, sent),
            14 | 15 => (CollectiveKind::Scan, sent.saturating_add(received) / (count + 1)),
            // The making and freeing of communicators and windows.
            _ => return Ok(()),
        };
        let root = match shape {
            CollectiveKind::Bcast
            | CollectiveKind::Gather
            | CollectiveKind::Scatter
            | CollectiveKind::Reduce
                if group.global =>
            {
                group.members.iter().position(|&member| member == u64::from(root)).unwrap_or(0) as u32
            }
            CollectiveKind::Bcast
            | CollectiveKind::Gather
            | CollectiveKind::Scatter
            | CollectiveKind::Reduce => root,
            _ => 0,
        };
        let call = RecordedCollective {
            shape,
            comm: Comm(comm),
            root,
            sizes: vec![size.min(MESSAGE_BYTES_MAX)],
            request: None,
        };
        let site = self.imported.site(name);
        self.imported.out.record(self.rank, ns[0], &Record::Collective(Box::new(call), site));
        self.imported.out.event(self.rank, ns[1], &Event::Returned(Reply::None));
        Ok(())
    }
}
