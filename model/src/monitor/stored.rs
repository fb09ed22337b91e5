//! A monitor's stored form. It has no order across senders, no absolute ordinal and no site.

use super::records::{Awaited, Message, Phase, Posted, RequestRecord};
use super::{Monitor, Unstored};
use crate::{Reader, Request, State, Writer};
use smallvec::SmallVec;

impl Monitor {
    /// The senders whose unmatched messages have been [consulted](crate::Consulted::take) since the last call. Whether
    /// any message is under the overtaking hint is known without consulting its sender.
    pub fn take_consulted(&mut self) -> u128 {
        self.unmatched.consulted.take()
    }

    /// A message with its ordinal counted back from the next, which keeps the number small.
    fn relative(&self, message: &Message) -> Message {
        Message {
            ordinal: self.next_announced(message.envelope.source).wrapping_sub(message.ordinal),
            ..*message
        }
    }

    fn encode_messages<'a>(&self, messages: impl Iterator<Item = &'a Message>, out: &mut Writer) {
        let mut messages: SmallVec<[&Message; 32]> = messages.collect();
        messages.sort_by_key(|message| message.envelope.source);
        out.each(messages.iter().map(|message| self.relative(message)));
    }
}

/// Undoes [`Monitor::relative`] for counters that are 0.
fn absolute(message: Message) -> Message {
    Message { ordinal: message.ordinal.wrapping_neg(), ..message }
}

impl State for Monitor {
    fn encode(&self, out: &mut Writer) {
        let open =
            (0..).map(Request).zip(&self.requests).filter(|(_, open)| !matches!(open.phase, Phase::Free));
        out.each(open.map(|(request, &(mut open))| {
            match &mut open.phase {
                Phase::Sending { to, ordinal, .. } => {
                    *ordinal = self.next_ordinal(*to).wrapping_sub(*ordinal)
                }
                Phase::Claimed(message) | Phase::Receiving(message) => *message = self.relative(message),
                _ => {}
            }
            (request, open)
        }));
        out.each(self.posted.iter().map(|(_, posted)| posted));
        out.by_sender(|out| self.encode_messages(self.unmatched.iter().map(|(_, message)| message), out));
        self.encode_messages(self.revoked.iter(), out);
        out.each(&self.overtaking);
        out.put(&self.in_call.then_some(self.awaited));
        if self.in_call {
            out.each(&self.listed);
        }
        if let Some(fairness) = &self.fairness {
            fairness.encode(out);
        }
        if let Some(sources) = &self.sources {
            out.each(sources);
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.peers.clear();
        self.requests.clear();
        for (request, mut open) in from.each::<(Request, RequestRecord)>() {
            match &mut open.phase {
                Phase::Sending { ordinal, .. } => *ordinal = ordinal.wrapping_neg(),
                Phase::Claimed(message) | Phase::Receiving(message) => *message = absolute(*message),
                _ => {}
            }
            *self.record_mut(request) = open;
        }
        self.posted.clear();
        for posted in from.each::<Posted>() {
            self.record_mut(posted.request).phase = Phase::Posted(self.posted.push(posted));
        }
        self.unmatched.clear();
        self.exempt = 0;
        from.each().for_each(|message| self.enqueue(absolute(message)));
        self.revoked.clear();
        self.revoked.extend(from.each().map(absolute));
        self.overtaking.clear();
        self.overtaking.extend(from.each::<crate::Comm>());
        let awaited: Option<Awaited> = from.get();
        (self.in_call, self.awaited, self.site) =
            (awaited.is_some(), awaited.unwrap_or(Awaited::Nothing), Unstored(None));
        self.listed.clear();
        if self.in_call {
            self.listed.extend(from.each::<Request>());
        }
        if let Some(fairness) = &mut self.fairness {
            fairness.decode(from);
        }
        if let Some(sources) = &mut self.sources {
            sources.clear();
            sources.extend(from.each::<Option<crate::Rank>>());
        }
    }
}
