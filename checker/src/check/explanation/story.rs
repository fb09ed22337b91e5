//! The *story* of a run: the choices in it that MPI leaves open, such as which sender a wildcard matched or which send
//! was buffered, each worded for the program's author.

use super::replay::Played;
use rendez_model::{Call, Event, FastMap, Note, Operation, Quorum, Rank, Reply, Request, Site, Source};
use rendez_protocols::{Choice, Input};

/// The most lines in a story; earlier ones are summed up.
const LINES_MAX: usize = 12;

/// An operation that has not completed.
#[derive(Clone, Copy, Debug)]
struct Open {
    operation: Operation,
    site: Site,
}

#[derive(Debug, Default)]
pub(crate) struct Story {
    notes: Vec<Note>,
    open: FastMap<(Rank, Request), Open>,
    /// Each rank's last call.
    calls: FastMap<Rank, (Call<'static>, Site)>,
}

impl Story {
    pub fn add(&mut self, &Played { rank, summary, events, asked }: &Played<'_>) {
        if let Some(Input::Release(request)) = summary.input
            && let Some(open) = self.open.get(&(rank, request))
        {
            let text = match open.operation {
                Operation::Send(send) if !send.comm.is_collective() => "had its send buffered",
                _ => "left a collective without waiting for the others",
            };
            self.note(rank, Some(open.site), text.into());
        }
        let returning = self.calls.get(&rank).map(|(_, site)| *site);
        events.iter().for_each(|event| self.event(rank, event));
        let calling = self.calls.get(&rank).map(|(_, site)| *site);
        for asked in asked {
            let (site, text) = match (asked.what, asked.answer) {
                (Some(Choice::Overlook), 1..) => (returning, "overlooked something that was there"),
                (Some(Choice::Cancel), 1..) => (calling, "had its cancel ignored"),
                (Some(Choice::LinkFull), 1..) => (calling, "found its link full"),
                (Some(Choice::LateCompletion), 1..) => (calling, "had a buffer kept by its link until later"),
                (Some(Choice::Registration), 1..) => (calling, "failed to register memory"),
                _ => continue,
            };
            self.note(rank, site, text.into());
        }
    }

    fn event(&mut self, rank: Rank, event: &Event<'_>) {
        match event {
            Event::Called(call, site) => {
                let operations = match *call {
                    Call::Start(operation) | Call::Block(operation) => vec![operation],
                    Call::SendRecv(send, recv) => vec![Operation::Send(send), Operation::Recv(recv)],
                    _ => Vec::new(),
                };
                for operation in operations {
                    self.open.insert((rank, operation.request()), Open { operation, site: *site });
                }
                self.calls.insert(rank, (call.clone().into_owned(), *site));
            }
            Event::Matched(request, message) => {
                if let Some(&Open { operation: Operation::Recv(recv), site }) =
                    self.open.get(&(rank, *request))
                    && recv.pattern.from == Source::Any
                {
                    self.note(
                        rank,
                        Some(site),
                        format!("matched a wildcard with rank {}'s message", message.source),
                    );
                }
            }
            Event::Completed(request, status, _) => {
                if let Some(open) = self.open.remove(&(rank, *request)).filter(|_| status.cancelled) {
                    self.note(rank, Some(open.site), "had this operation cancelled".into());
                }
            }
            Event::Returned(reply) => {
                if let Some((call, site)) = self.calls.get(&rank)
                    && let Some(text) = describe_reply(call, reply)
                {
                    self.note(rank, Some(*site), text);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, rank: Rank, site: Option<Site>, text: String) {
        self.notes.push(Note { rank, site, text });
    }

    /// Says of each standard send that is still open, and that its rank waits for, that it was not buffered.
    pub fn blame_buffering(&mut self, stuck: impl Fn(Rank) -> bool) {
        let awaited = |rank: Rank, request: &Request| match self.calls.get(&rank) {
            Some((Call::Wait { requests, .. }, _)) => requests.contains(request),
            Some((Call::Block(operation), _)) => operation.request() == *request,
            Some((Call::SendRecv(send, _), _)) => send.request == *request,
            _ => false,
        };
        let unbuffered = |(&(rank, request), open): (&(Rank, Request), &Open)| match open.operation {
            Operation::Send(send)
                if send.mode == Default::default() && stuck(rank) && awaited(rank, &request) =>
            {
                Some((rank, open.site, send.comm.is_collective()))
            }
            _ => None,
        };
        let sends: std::collections::BTreeSet<_> = self.open.iter().filter_map(unbuffered).collect();
        for (rank, site, collective) in sends {
            let text = match collective {
                true => "entered a collective that waits for every member",
                false => "made a send that was not buffered",
            };
            self.note(rank, Some(site), text.into());
        }
    }

    /// The lines since the last call of this, with repeats folded.
    pub fn take(&mut self) -> Vec<Note> {
        let fold = |same: &[Note]| match same.len() {
            1 => same[0].clone(),
            times => Note { text: format!("{} ({times} times)", same[0].text), ..same[0].clone() },
        };
        let mut notes: Vec<Note> =
            std::mem::take(&mut self.notes).chunk_by(|a, b| a == b).map(fold).collect();
        if let Some(cut @ 1..) = notes.len().checked_sub(LINES_MAX) {
            notes.drain(..cut);
            notes[0].text += &format!(", after {cut} earlier choices that are not shown");
        }
        notes
    }
}

/// What is worth telling about a reply.
fn describe_reply(call: &Call<'_>, reply: &Reply<'_>) -> Option<String> {
    match (call, reply) {
        (Call::Choose(count @ 2..), Reply::Chosen(number)) => {
            Some(format!("chose alternative {} of {count}", number + 1))
        }
        (Call::Probe(probe), Reply::Found(Some(message))) if probe.pattern.from == Source::Any => {
            Some(format!("probed and found rank {}'s message", message.source))
        }
        (Call::Probe(_), Reply::NotYet) => Some("probed and found nothing".into()),
        (Call::Wait { .. }, Reply::NotYet) => Some("tested and found nothing complete".into()),
        (Call::Wait { requests, quorum: Quorum::Any | Quorum::Some, .. }, Reply::Done(done))
            if requests.len() > 1 && !done.is_empty() =>
        {
            let one = |done: &rendez_model::Done| match done.status.message {
                Some(message) => format!("request {} (rank {}'s message)", done.index, message.source),
                None => format!("request {}", done.index),
            };
            Some(format!("was given {}", done.iter().map(one).collect::<Vec<_>>().join(" and ")))
        }
        _ => None,
    }
}
