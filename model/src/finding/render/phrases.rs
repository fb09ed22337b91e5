//! The noun phrases that findings and other reports share.

use crate::finding::{BlockForm, CollectiveForm};
use crate::{Collective, CollectiveKind, Comm, Envelope, Location, Pattern, Rank, Reduction, Source};

/// "1 byte", "8 bytes".
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// " on communicator 2", or nothing for the default context.
pub fn context(comm: Comm) -> String {
    if comm == Comm(0) { String::new() } else { format!(" on communicator {comm}") }
}

/// "`MPI_Send` at ring.c:12", or "`MPI_Send` in ring+0x11a9" where the line is not known.
pub fn call_at(function: &str, at: &Location) -> String {
    format!("{function} {} {}", if at.line == 0 { "in" } else { "at" }, at.file_and_line())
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

/// "a barrier", or for a compiled program "MPI_Reduce with root 0 and MPI_SUM".
pub(super) fn collective(collective: &Collective) -> String {
    let root = collective.root.map(|root| collective.members.rank_at(root));
    if let Some(names) = &collective.names {
        let arguments: Vec<String> =
            root.map(|root| format!("root {root}")).into_iter().chain(names.op.clone()).collect();
        let with = if arguments.is_empty() { "" } else { " with " };
        return format!("{}{with}{}", names.function, arguments.join(" and "));
    }
    let op = match collective.op {
        Some(Reduction::Sum) => " (sum)",
        Some(Reduction::Min) => " (min)",
        Some(Reduction::Max) => " (max)",
        Some(Reduction::Other { .. }) | None => "",
    };
    let size = match collective.inputs.len(0) {
        len @ 1.. if collective.inputs.are_equal() => format!(" of {}", count(len, "byte")),
        _ => String::new(),
    };
    let direction = if matches!(collective.kind, CollectiveKind::Bcast | CollectiveKind::Scatter) {
        "from"
    } else {
        "to"
    };
    let root = root.map_or(String::new(), |root| format!(" {direction} rank {root}"));
    format!("{}{op}{size}{root}", collective_kind(collective.kind))
}

/// "a barrier", "an allreduce".
pub(super) fn collective_kind(kind: CollectiveKind) -> String {
    let noun = kind.noun();
    format!("{} {noun}", if noun.starts_with(['a', 'e']) { "an" } else { "a" })
}

/// As [`collective`], and then its communicator. A compiled program does not know that by its number.
pub(super) fn collective_on(call: &Collective) -> String {
    collective(call) + &if call.names.is_some() { String::new() } else { context(call.comm) }
}

/// Nothing for a call that blocks.
pub(super) fn blocking(form: &CollectiveForm) -> &'static str {
    if form.blocking { "" } else { " without blocking" }
}

/// "3 MPI_INT", or "12 bytes" where the types are not known.
pub(super) fn block(form: &BlockForm) -> String {
    if form.types.is_empty() && form.len > 0 { count(form.len, "byte") } else { form.types.to_string() }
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
