//! Finds where a run of a trace's calls first takes another message than the recorded run did.

use crate::calls::NOTHING;
use crate::format::operations;
use crate::{Calls, Fidelity, Recital};
use rendez_model::{
    Call, Envelope, Event, FastMap, Note, Operation, Pattern, Program, Rank, Reply, Request, Site, Source,
    Workload,
};

/// Follows a run whose wildcards are free. The same calls with their matches forced say what was recorded.
pub struct Rematch {
    forced: Calls,
    ranks: Vec<Follower>,
    /// The first wildcard that took another message. From there on, the program might have made other calls.
    pub first: Option<Note>,
}

#[derive(Default)]
struct Follower {
    /// Made at the first wildcard, and moved on only at each.
    recital: Option<Box<Recital>>,
    behind: u64,
    /// What each open wildcard matched before. A probe is under [`Request::NULL`].
    recorded: FastMap<Request, (Pattern, Site)>,
}

/// The request and the pattern of a call's receive or probe.
fn sought(call: &Call<'_>) -> Option<(Request, Pattern)> {
    match (call, operations(call).next()) {
        (Call::Probe(probe), _) => Some((Request::NULL, probe.pattern)),
        (_, Some(Operation::Recv(recv))) => Some((recv.request, recv.pattern)),
        _ => None,
    }
}

impl Rematch {
    /// For a run of these calls.
    pub fn new(calls: &Calls) -> Rematch {
        let ranks = (0..calls.ranks()).map(|_| Follower::default()).collect();
        Rematch { forced: Calls { fidelity: Fidelity::Forced, ..calls.clone() }, ranks, first: None }
    }

    /// Takes a rank's next event.
    pub fn event(&mut self, rank: Rank, event: &Event<'_>) {
        match event {
            _ if self.first.is_some() => {}
            Event::Called(call, _) => self.called(rank, call),
            Event::Matched(request, message) => self.took(rank, *request, message),
            Event::Returned(Reply::Found(Some(message))) => self.took(rank, Request::NULL, message),
            _ => {}
        }
    }

    fn called(&mut self, rank: Rank, call: &Call<'_>) {
        let follower = &mut self.ranks[rank.index()];
        let Some((request, pattern)) = sought(call) else { return follower.behind += 1 };
        follower.recorded.remove(&request);
        if pattern.from != Source::Any && pattern.tag.is_some() {
            return follower.behind += 1;
        }
        let recital = follower.recital.get_or_insert_with(|| Box::new(self.forced.program(rank)));
        // The run itself has read these records, and has reported any damage in them.
        (0..std::mem::take(&mut follower.behind)).for_each(|_| _ = recital.resume(&Reply::None));
        let forced = recital.resume(&Reply::None).ok();
        follower.recorded.extend(forced.and_then(|(call, site)| Some((request, (sought(&call)?.1, site)))));
    }

    fn took(&mut self, rank: Rank, request: Request, message: &Envelope) {
        let Some((recorded, site)) = self.ranks[rank.index()].recorded.remove(&request) else { return };
        let text = match (recorded.from, recorded.tag) {
            _ if recorded == NOTHING => {
                "takes a message, where the recorded run's receive was cancelled".into()
            }
            (Source::Rank(source), _) if source != message.source => {
                format!(
                    "takes rank {}'s message, where the recorded run took rank {source}'s",
                    message.source
                )
            }
            (_, Some(tag)) if tag != message.tag => {
                format!("takes a message with tag {}, where the recorded run took tag {tag}", message.tag)
            }
            _ => return,
        };
        self.first = Some(Note { rank, site: Some(site), text });
    }
}
