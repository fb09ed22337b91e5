//! The phrases that violations are made of.

use super::Monitor;
use super::queue::Key;
use super::records::Message;
use crate::{Collective, Comm, Envelope, Note, Property, Rank, Request, Site, Tag, Violation};

impl Violation {
    #[cold]
    pub(super) fn told(property: Property, summary: String) -> Violation {
        Violation { property, summary, notes: Vec::new() }
    }

    #[cold]
    pub(super) fn noting(mut self, rank: Rank, site: Option<Site>, text: String) -> Violation {
        self.notes.push(Note { rank, site, text });
        self
    }

    /// Adds the sender's side: "sent *which* (tag 0, 8 bytes)".
    #[cold]
    pub(super) fn sent(self, message: &Message, which: &str) -> Violation {
        let text = format!("sent {which} ({})", details(&message.envelope));
        self.noting(message.envelope.source, message.site.0, text)
    }
}

impl Monitor {
    /// A violation whose summary has this rank as its subject.
    #[cold]
    pub(super) fn blame(&self, property: Property, site: Option<Site>, deed: &str, note: &str) -> Violation {
        Violation::told(property, format!("rank {} {deed}", self.rank)).noting(self.rank, site, note.into())
    }

    /// A violation of `integrity` that concerns one request.
    #[cold]
    pub(super) fn corrupt(&self, request: Request, deed: &str) -> Violation {
        self.blame(Property::Integrity, self.origin(request), deed, "started the operation")
    }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Nothing for the default context.
pub fn context(comm: Comm) -> String {
    if comm == Comm(0) { String::new() } else { format!(" on communicator {comm}") }
}

/// "tag 0, 8 bytes".
pub fn details(envelope: &Envelope) -> String {
    format!("tag {}{}, {}", envelope.tag, context(envelope.comm), count(envelope.size, "byte"))
}

/// "a message from rank 1 (tag 0, 8 bytes)".
pub(super) fn message(envelope: &Envelope) -> String {
    format!("a message from rank {} ({})", envelope.source, details(envelope))
}

/// "a message from any rank with tag 0".
pub(super) fn wanted(key: Key) -> String {
    let source =
        if key.source == Key::ANY_SOURCE { "any rank".into() } else { format!("rank {}", key.source) };
    let tag = match key.tag {
        Key::ANY_TAG => "any tag".into(),
        Tag(tag) => format!("tag {tag}"),
    };
    format!("a message from {source} with {tag}{}", context(key.comm))
}

/// "a barrier".
pub(super) fn collective(kind: Collective) -> String {
    match kind {
        Collective::Barrier => "a barrier".into(),
        Collective::Bcast { root, size } => format!("a broadcast of {size} bytes from rank {root}"),
        Collective::Allreduce { op, size } => format!("an allreduce ({op:?}) of {size} bytes").to_lowercase(),
    }
}

/// "rank 3" or "ranks 0, 2-7, 9", from ranks in ascending order. Long lists are cut short.
pub fn ranks(ranks: &[Rank]) -> String {
    const SPANS_MAX: usize = 6;
    let mut spans: Vec<String> = (ranks.chunk_by(|a, b| a.0 + 1 == b.0).take(SPANS_MAX + 1))
        .map(|span| match span {
            [first, .., last] => format!("{first}-{last}"),
            _ => span[0].to_string(),
        })
        .collect();
    if let Some(excess) = spans.get_mut(SPANS_MAX) {
        *excess = format!("... ({} in all)", ranks.len());
    }
    format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, spans.join(", "))
}
