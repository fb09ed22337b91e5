//! Reads ahead to learn how a request ended.

use crate::{Cursor, Position, Record};
use rendez_model::{Event, FastMap, InputError, Operation, Reply, Request, Status};
use std::collections::BTreeMap;

/// It remembers the receives that it passes, so that many pending at once cost one reading.
#[derive(Debug, Default)]
pub(crate) struct Lookahead {
    ahead: Option<Cursor>,
    /// The position after each receive's call, and what the engine has matched it with.
    open: FastMap<Request, (Position, Option<Status>)>,
    ended: BTreeMap<(Position, Request), Status>,
}

impl Lookahead {
    /// The status of a request that is open where `from` is, or `None` if the trace does not have it.
    pub fn status(&mut self, from: &Cursor, request: Request) -> Result<Option<Status>, InputError> {
        let asked = (from.position(), request);
        while self
            .ended
            .first_entry()
            .filter(|first| first.key().0 < asked.0)
            .map(|first| first.remove())
            .is_some()
        {}
        if let Some(status) = self.ended.remove(&asked) {
            return Ok(Some(status));
        }
        let ahead = match &mut self.ahead {
            Some(ahead) if self.open.get(&request).is_some_and(|open| open.0 == asked.0) => ahead,
            stale => {
                self.open.clear();
                self.open.insert(request, (asked.0, None));
                stale.insert(from.clone())
            }
        };
        while let Some(entry) = ahead.read()? {
            match entry.record {
                Record::Event(Event::Called(call, _)) => {
                    for receive in
                        call.operations().filter(|operation| matches!(operation, Operation::Recv(_)))
                    {
                        self.open.entry(receive.request()).or_insert((ahead.position(), None));
                    }
                }
                Record::Event(Event::Matched(request, message)) => {
                    let status = Status { message: Some(message), ..Status::default() };
                    self.open.entry(request).and_modify(|open| open.1 = Some(status));
                }
                Record::Event(Event::Returned(Reply::Done(done))) => {
                    for done in done.iter() {
                        if let Some((started, _)) = self.open.remove(&done.request) {
                            self.ended.insert((started, done.request), done.status);
                        }
                    }
                    if let Some(status) = self.ended.remove(&asked) {
                        return Ok(Some(status));
                    }
                }
                _ => {}
            }
        }
        Ok(self.open.get(&request).and_then(|open| open.1))
    }

    /// The reply to the call that `from` has just read.
    pub fn reply(from: &Cursor) -> Result<Option<Reply<'static>>, InputError> {
        let mut ahead = from.clone();
        while let Some(entry) = ahead.read()? {
            match entry.record {
                Record::Event(Event::Returned(reply)) => return Ok(Some(reply)),
                Record::Event(Event::Called(..)) => break,
                _ => {}
            }
        }
        Ok(None)
    }
}
