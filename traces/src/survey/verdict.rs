//! What the recorded run broke.

use super::{Pen, Survey};
use crate::{Origin, judge::judge};
use rendez_model::finding::Kind;
use rendez_model::{InputError, Property, Violation};

impl<P: Pen> Survey<P> {
    /// The violation of the trace that [`Survey::of`] has read, under a bound on bypasses.
    ///
    /// Rendez's own runs were judged as they went. Another library's is put to the monitor now, and if it
    /// did not finish, its last calls are examined for a deadlock.
    pub fn violation(&self, max_bypass: Option<u32>) -> Result<Option<Violation>, InputError> {
        let recorded = self.trace.ending().and_then(|ending| ending.violation.clone());
        let found = match self.trace.header().origin {
            Origin::Record | Origin::Otf2 => match self.hang(false).violation {
                None => judge(&self.trace, !self.is_partial())?,
                hang => hang,
            },
            _ => recorded.filter(|found| {
                found.property != Property::Bypass || max_bypass == self.trace.header().properties.max_bypass
            }),
        };
        Ok(found.or_else(|| self.bypass(max_bypass?)))
    }

    fn bypass(&self, allowed: u32) -> Option<Violation> {
        let ([receiver, sender], worst) = (self.worst_served, self.totals.worst_bypass);
        (worst > allowed)
            .then(|| Violation::new(Kind::Bypass { receiver, sender, times: worst.into(), allowed }))
    }
}
