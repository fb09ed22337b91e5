//! The things that a picture draws. The page's script reads their fields by these names.

use super::table::row;
use crate::CallKind;
use rendez_model::{Comm, Rank, Site, Tag};

/// The place of a text in [`Marks::words`](super::marks::Marks::words).
pub(super) type Words = usize;

row! {
    /// One call of a rank.
    struct CallMark {
        rank: Rank,
        start_ns: u64,
        /// None if it had not returned when the trace ended.
        end_ns: Option<u64>,
        site: Site,
        kind: CallKind,
    }
}

row! {
    /// One message.
    struct MessageMark {
        from: Rank,
        to: Rank,
        sent_ns: u64,
        arrived_ns: Option<u64>,
        /// When the receiver's program was given it.
        received_ns: Option<u64>,
        comm: Comm,
        /// None for a message inside a collective, which is not the program's own.
        tag: Option<Tag>,
        size: u64,
        site: Site,
        /// How many times in a row its sender had been passed over.
        bypassed: u32,
        /// The place in its table of the receive that took it. Until the marks are sorted, that receive's `order`.
        receive: Option<u64>,
    }
}

row! {
    /// One receive, or a probe that claims its message.
    struct ReceiveMark {
        /// Its number among all the run's receives, in the order of posting.
        order: u64,
        rank: Rank,
        posted_ns: u64,
        /// When it took a message or was cancelled. A recording shows that only when the program is told.
        until_ns: Option<u64>,
        site: Site,
        comm: Comm,
        /// None for any sender.
        from: Option<Rank>,
        /// None for any tag.
        tag: Option<Tag>,
    }
}

row! {
    /// A probe for any sender that found a message, and left it.
    struct ProbeMark {
        rank: Rank,
        at_ns: u64,
        site: Site,
        comm: Comm,
        /// None for any tag.
        tag: Option<Tag>,
        found: Rank,
    }
}

row! {
    /// A wait for any or some of several requests, or a choice of the program's own.
    struct PickMark {
        rank: Rank,
        at_ns: u64,
        site: Site,
        taken: Words,
        /// What else was ready to be taken, one to a line.
        others: Option<Words>,
    }
}

row! {
    /// One packet.
    struct PacketMark {
        from: Rank,
        to: Rank,
        sent_ns: u64,
        at_ns: u64,
        kind: Words,
        /// The payload's length.
        len: u64,
        /// When the message arrived, if this packet carries the envelope of one.
        arrived_ns: Option<u64>,
    }
}

row! {
    /// A datagram that reaches the end of a lossy link or is lost on its way there, or a timeout at that end.
    struct DatagramMark {
        from: Rank,
        to: Rank,
        sent_ns: u64,
        at_ns: u64,
        /// The [`LinkEvent::name`](rendez_model::LinkEvent::name).
        event: Words,
        /// As its reliability layer prints it; none for a timeout.
        header: Option<Words>,
    }
}
