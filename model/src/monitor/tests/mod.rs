//! Event sequences that keep each rule, and sequences that break it.

mod bypass;
mod collectives;
mod completion;
mod deadlock;
mod order;
mod robustness;
mod usage;
mod wait_state;

use super::*;
use crate::*;

const ANY: u32 = u32::MAX;

/// The envelope of an 8-byte message in the default context.
fn from(source: u32, tag: u32) -> Envelope {
    Envelope { source: Rank(source), comm: Comm(0), tag: Tag(tag), size: 8 }
}

fn pattern(source: u32, tag: u32) -> Pattern {
    let from = if source == ANY { Source::Any } else { Source::Rank(Rank(source)) };
    Pattern { from, comm: Comm(0), tag: (tag != ANY).then_some(Tag(tag)) }
}

const NULL: Pattern = Pattern { from: Source::Null, comm: Comm(0), tag: None };

fn send_to(to: u32, tag: u32, value: i64) -> SendCall {
    SendCall { to: Some(Rank(to)), tag: Tag(tag), size: 8, value, ..SendCall::default() }
}

fn receive(request: u32, pattern: Pattern) -> RecvCall {
    RecvCall { request: Request(request), pattern, room: 8, area: None }
}

fn intact(source: u32, ordinal: u32, value: i64) -> Contents {
    Contents::Intact { identity: Some(Identity { source: Rank(source), ordinal }), value, len: 8 }
}

fn got(message: Envelope, value: i64) -> Status {
    Status { message: Some(message), value, cancelled: false }
}

const EMPTY: Status = Status { message: None, value: 0, cancelled: false };
const CANCELLED: Status = Status { cancelled: true, ..EMPTY };

fn bytes(state: &impl State) -> Vec<u8> {
    let mut out = Writer::default();
    state.encode(&mut out);
    out.bytes().to_vec()
}

/// A job's stored form, decoded over another job so that nothing survives by being left alone.
fn restored(job: &JobMonitor, mut over: JobMonitor) -> JobMonitor {
    for (from, into) in job.monitors.iter().zip(&mut over.monitors) {
        into.decode(&mut Reader::new(&bytes(from)));
    }
    over.agreement.decode(&mut Reader::new(&bytes(&job.agreement)));
    over
}

/// A violation as "property: summary", then "rank@site text" for each note.
fn render(violation: &Violation) -> String {
    let note = |note: &Note| {
        format!("\n{}{} {}", note.rank, note.site.map_or(String::new(), |site| format!("@{site}")), note.fact)
    };
    let notes: String = violation.notes.iter().map(note).collect();
    format!("{}: {}{notes}", violation.property, violation.kind)
}

impl ServiceSink for Vec<String> {
    fn bypassed(&mut self, victim: Rank, run: u32) {
        self.push(format!("bypass {victim} x{run}"));
    }

    fn served(&mut self, message: &Envelope, run: u32) {
        self.push(format!("serve {} after {run}", message.source));
    }
}

/// A job under test. Each rank's calls have sites 1, 2, 3 and so on.
///
/// Every event also goes to a twin job that is stored and restored after each one. The two must always
/// have the same stored form and the same verdict.
#[derive(Clone)]
struct Play {
    live: JobMonitor,
    stored: JobMonitor,
    calls: Vec<u32>,
    service: Vec<String>,
    violations: Vec<Violation>,
}

impl Play {
    fn new(ranks: u32) -> Play {
        Play::tracking(ranks, Tracking { outcomes: true, ..Tracking::default() })
    }

    fn tracking(ranks: u32, tracking: Tracking) -> Play {
        let (live, calls) = (JobMonitor::new(ranks, tracking), vec![0; ranks as usize]);
        Play { stored: live.clone(), live, calls, service: Vec::new(), violations: Vec::new() }
    }

    #[track_caller]
    fn event(&mut self, rank: u32, mut event: Event<'_>) -> &mut Play {
        if self.violations.iter().any(|violation| violation.property != Property::Bypass) {
            return self;
        }
        let here = rank as usize;
        let live = self.live.observe(Rank(rank), &event, &mut self.service).err();
        if let Event::Completed(_, _, Contents::Intact { identity: Some(identity), .. }) = &mut event {
            let announced = |job: &JobMonitor| job.monitors[here].next_announced(identity.source);
            identity.ordinal =
                identity.ordinal.wrapping_sub(announced(&self.live)).wrapping_add(announced(&self.stored));
        }
        let older = self.stored.clone();
        let stored = self.stored.observe(Rank(rank), &event, &mut ()).err();
        assert_eq!(
            live.as_ref().map(Violation::summary),
            stored.as_ref().map(Violation::summary),
            "{event:?}"
        );
        self.stored = restored(&self.stored, older);
        assert_eq!(form(&self.live), form(&self.stored), "{event:?}");
        self.violations.extend(live);
        self
    }

    fn call(&mut self, rank: u32, call: Call<'_>) -> &mut Play {
        self.calls[rank as usize] += 1;
        self.event(rank, Event::Called(call, Site(self.calls[rank as usize])))
    }

    fn reply(&mut self, rank: u32, reply: Reply<'_>) -> &mut Play {
        self.event(rank, Event::Returned(reply))
    }

    /// A call that returns at once, with no result.
    fn local(&mut self, rank: u32, call: Call<'_>) -> &mut Play {
        self.call(rank, call).reply(rank, Reply::None)
    }

    fn start(&mut self, rank: u32, send: SendCall) -> &mut Play {
        self.local(rank, Call::Start(Operation::Send(send)))
    }

    /// A blocking send that completes at once.
    fn send(&mut self, rank: u32, send: SendCall) -> &mut Play {
        self.call(rank, Call::Block(Operation::Send(send))).end(rank, 0, EMPTY).done(rank, &[(0, 0, EMPTY)])
    }

    /// Completes a request with its buffer untouched.
    fn end(&mut self, rank: u32, request: u32, status: Status) -> &mut Play {
        self.event(rank, Event::Completed(Request(request), status, Contents::Untouched))
    }

    fn wait(&mut self, rank: u32, requests: &[u32], quorum: Quorum, blocking: bool) -> &mut Play {
        self.call(
            rank,
            Call::Wait { requests: requests.iter().copied().map(Request).collect(), quorum, blocking },
        )
    }

    /// Returns (index, request, status) entries.
    fn done(&mut self, rank: u32, entries: &[(u32, u32, Status)]) -> &mut Play {
        let done =
            entries.iter().map(|&(index, request, status)| Done { index, request: Request(request), status });
        self.reply(rank, Reply::Done(done.collect()))
    }

    fn collect(&mut self, rank: u32, request: u32, status: Status) -> &mut Play {
        self.wait(rank, &[request], Quorum::All, true).done(rank, &[(0, request, status)])
    }

    fn hint(&mut self, rank: u32, allow: bool) -> &mut Play {
        self.local(rank, Call::Overtaking { comm: Comm(0), allow })
    }

    // Rank 0 does the receiving.

    fn post(&mut self, request: u32, source: u32, tag: u32) -> &mut Play {
        self.local(0, Call::Start(Operation::Recv(receive(request, pattern(source, tag)))))
    }

    fn probe(&mut self, pattern: Pattern, blocking: bool, claim: Option<u32>) -> &mut Play {
        self.call(0, Call::Probe(ProbeCall { pattern, blocking, claim: claim.map(Request) }))
    }

    fn found(&mut self, message: Envelope) -> &mut Play {
        self.reply(0, Reply::Found(Some(message)))
    }

    /// A whole matched probe.
    fn claim(&mut self, request: u32, pattern: Pattern, message: Envelope) -> &mut Play {
        self.probe(pattern, true, Some(request)).pair(request, message).found(message)
    }

    fn receive_claimed(&mut self, request: u32, room: u64) -> &mut Play {
        self.local(0, Call::Start(Operation::RecvClaimed { request: Request(request), room }))
    }

    fn pair(&mut self, request: u32, message: Envelope) -> &mut Play {
        self.event(0, Event::Matched(Request(request), message))
    }

    fn fill(&mut self, request: u32, message: Envelope, contents: Contents) -> &mut Play {
        self.event(0, Event::Completed(Request(request), got(message, 0), contents))
    }

    /// Matches and completes a receive with a message whose value is 0.
    fn deliver(&mut self, request: u32, message: Envelope, ordinal: u32) -> &mut Play {
        self.pair(request, message).fill(request, message, intact(message.source.0, ordinal, 0))
    }

    /// A whole receive of a message whose value is 0.
    fn recv(&mut self, source: u32, tag: u32, message: Envelope, ordinal: u32) -> &mut Play {
        self.post(0, source, tag).deliver(0, message, ordinal).collect(0, 0, got(message, 0))
    }

    fn conclude(&mut self) -> &mut Play {
        if self.violations.iter().all(|violation| violation.property == Property::Bypass) {
            self.violations.extend(self.live.conclude().err());
        }
        self
    }

    #[track_caller]
    fn keeps(&mut self) -> &mut Play {
        assert_eq!(self.violations, []);
        self
    }

    /// There must be exactly one violation, and its telling must hold this text.
    #[track_caller]
    fn breaks(&self, text: &str) {
        let all: Vec<String> = self.violations.iter().map(render).collect();
        assert!(matches!(&all[..], [one] if one.contains(text)), "wanted {text:?} in {all:#?}");
    }
}

fn form(job: &JobMonitor) -> Vec<Vec<u8>> {
    job.monitors.iter().map(bytes).chain([bytes(&job.agreement)]).collect()
}
