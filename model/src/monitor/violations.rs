//! Shorthands with which the monitor's rules build their violations.

use super::Monitor;
use super::records::Message;
use crate::finding::{Fact, Integrity, Kind, WhichMessage};
use crate::{Request, Site, Violation};

impl Violation {
    /// Adds a note on the sender of a message.
    #[cold]
    pub(super) fn note_sender(self, message: &Message, which: WhichMessage) -> Violation {
        self.note(message.envelope.source, message.site.0, Fact::Sent { message: message.envelope, which })
    }
}

impl Monitor {
    /// A violation whose first note is about this rank's call at `site`.
    #[cold]
    pub(super) fn violation(&self, kind: Kind, site: Option<Site>, fact: Fact) -> Violation {
        Violation::new(kind).note(self.rank, site, fact)
    }

    /// A violation of `integrity` that concerns one request.
    #[cold]
    pub(super) fn request_fault(&self, request: Request, fault: Integrity) -> Violation {
        self.violation(Kind::Integrity(self.rank, fault), self.start_site(request), Fact::StartedOperation)
    }
}
