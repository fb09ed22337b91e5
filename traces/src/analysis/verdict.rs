//! What the recorded run broke.

use super::{Analysis, Bypass, Timeline};
use crate::{Origin, judge::judge};
use rendez_model::finding::{Fact, Kind, WhichMessage};
use rendez_model::{InputError, Property, Violation};

impl<P: Timeline> Analysis<P> {
    /// The violation of the trace that [`Analysis::of`] has read, under a bound on bypasses.
    ///
    /// Rendez's own runs were judged as they went. Another library's is put to the monitor now, and if it
    /// did not finish, its last calls are examined for a deadlock.
    pub fn violation(&self, max_bypass: Option<u32>) -> Result<Option<Violation>, InputError> {
        let recorded = self.trace.ending().and_then(|ending| ending.violation.clone());
        let found = match self.trace.header().origin {
            Origin::Record | Origin::Otf2 => match judge(&self.trace, !self.is_partial())? {
                // A fault of the library comes first, as it may be why the program then failed or hung.
                Some(fault) if matches!(fault.property, Property::Ordering | Property::Integrity) => {
                    Some(fault)
                }
                judged => recorded.or_else(|| self.hang(false).violation).or(judged),
            },
            _ => recorded.filter(|found| {
                found.property != Property::Bypass || max_bypass == self.trace.header().properties.max_bypass
            }),
        };
        Ok(found.or_else(|| self.bypass(max_bypass?)))
    }

    fn bypass(&self, allowed: u32) -> Option<Violation> {
        let Bypass { waiting, site, served } =
            self.worst_bypass.filter(|_| self.totals.worst_bypass > allowed)?;
        let (receiver, sender, times) = (waiting.to, waiting.message.source, self.totals.worst_bypass.into());
        let sent = Fact::Sent { message: waiting.message, which: WhichMessage::Bypassed };
        let violation = Violation::new(Kind::Bypass { receiver, sender, times, allowed });
        Some(violation.note(receiver, site, Fact::ServedInstead(served)).note(
            sender,
            Some(waiting.site),
            sent,
        ))
    }
}
