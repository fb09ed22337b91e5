//! The noun phrases that findings and other reports share.

use crate::finding::CollectiveForm;
use crate::{Collective, Comm, Envelope, Pattern, Rank, Source};

/// "1 byte", "8 bytes".
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// " on communicator 2", or nothing for the default context.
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
pub(super) fn wanted(pattern: &Pattern) -> String {
    let source = match pattern.from {
        Source::Rank(rank) => format!("rank {rank}"),
        Source::Any => "any rank".into(),
        Source::Null => "no rank".into(),
    };
    let tag = pattern.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
    format!("a message from {source} with {tag}{}", context(pattern.comm))
}

/// "a barrier".
pub(super) fn collective(kind: Collective) -> String {
    match kind {
        Collective::Barrier => "a barrier".into(),
        Collective::Bcast { root, size } => format!("a broadcast of {size} bytes from rank {root}"),
        Collective::Allreduce { op, size } => format!("an allreduce ({op:?}) of {size} bytes").to_lowercase(),
    }
}

/// "a barrier", or "a barrier without blocking".
pub(super) fn collective_form(form: CollectiveForm) -> String {
    format!("{}{}", collective(form.collective), if form.blocking { "" } else { " without blocking" })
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
