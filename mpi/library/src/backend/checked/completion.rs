//! Waits and tests under the checker.
//!
//! Once every request of a test, or of a wait for any or some, is complete, no other rank can tell in which order the
//! program is given them. The checker then hands them all over, and the order is a *local choice*.

use super::link::{Need, Response, stop, the_agent};
use super::{Checked, Pending, collective};
use crate::library::LIBRARY;
use rendez_control::{Answer, Query};
use rendez_model::{Call, Done, ProbeCall, Quorum, Request, Status, StopKind};

/// What a request that is complete brings, until the program is given it.
pub(super) struct Withheld {
    status: Status,
    payloads: Vec<Vec<u8>>,
}

/// More requests than this have too many subsets to count. The checker then gives up on local choices.
const SUBSET_BITS_MAX: usize = 30;

impl Checked {
    fn payload_count(&self, done: &Done) -> usize {
        let has_none = |pending: &&Pending| pending.room.is_some() && done.status.message.is_none();
        self.pending.get(&done.request).filter(|pending| !has_none(pending)).map_or(0, Pending::payload_count)
    }

    /// Ends operations, and puts their bytes in their places.
    pub(super) fn deliver<'a>(&mut self, done: &[Done], payloads: &mut impl Iterator<Item = &'a [u8]>) {
        let mut reductions = Vec::new();
        for Done { request, status, .. } in done.iter().filter(|done| done.request != Request::COMPLETE) {
            self.buffers.remove(*request);
            self.cancelled.remove(request);
            match self.pending.remove(request).expect("only a pending request completes") {
                Pending { room: Some(room), .. } if status.message.is_some() => {
                    let bytes = payloads.next().expect("a message has a payload");
                    let fitting = bytes.len().min(room.len());
                    room.part(0, fitting).fill_from(&bytes[..fitting]);
                }
                Pending { plan: Some(plan), .. } => match collective::receive(&plan, payloads) {
                    Ok(operands) => reductions.extend(operands.map(|operands| (operands, plan))),
                    Err(error) => stop(StopKind::Incomplete, error.message.clone()),
                },
                _ => {}
            }
        }
        // A reduction may run the program's own code, which may pause the rank and so end the payloads' life.
        reductions.into_iter().for_each(|(operands, plan)| operands.reduce(&plan));
    }

    /// Ends the freed requests that the checker has said are over.
    pub(super) fn end_freed(&mut self, response: &mut Response) {
        self.deliver(&response.ended, &mut response.payloads);
        for Done { request, status, .. } in &response.ended {
            self.freed.remove(request);
            LIBRARY.requests.finish(*request, status);
        }
        if !self.link.launch.hears_of_freed {
            // Whatever the rank has just learnt may have told it that they are over.
            self.freed.keys().for_each(|request| self.buffers.remove(request));
        }
    }

    /// Makes a call that blocks until these operations are over, and gives the status of the last.
    pub(super) fn block_on(&mut self, query: &Query, payloads: &[&[u8]], requests: &[Request]) -> Status {
        let has_result =
            requests.iter().any(|it| self.pending[it].payload_count() > 0 || self.cancelled.contains_key(it));
        let need = if has_result || !self.freed.is_empty() { Need::Result } else { Need::Return };
        let done = match self.tell(query, payloads, need) {
            Some(Response { answer: Answer::Done(done), mut payloads, .. }) => {
                self.deliver(&done, &mut payloads);
                done
            }
            _ => {
                let done = |&request| Done { index: 0, request, status: Status::default() };
                let done: Vec<Done> = requests.iter().map(done).collect();
                self.deliver(&done, &mut std::iter::empty());
                done
            }
        };
        if let Query::Call { call: Call::Wait { .. }, .. } = query {
            done.iter().for_each(|done| LIBRARY.requests.finish(done.request, &done.status));
        }
        done.last().map(|done| done.status).unwrap_or_default()
    }

    /// Gives the program a request if the library has been withholding it.
    fn hand_over(&mut self, request: Request) {
        let Some(Withheld { status, payloads }) = self.withheld.remove(&request) else { return };
        self.deliver(&[Done { index: 0, request, status }], &mut payloads.iter().map(Vec::as_slice));
        LIBRARY.requests.finish(request, &status);
    }

    /// Waits for all of the requests.
    pub(super) fn wait_for_all(&mut self, requests: &[Request]) {
        self.begin_call();
        requests.iter().for_each(|&request| self.hand_over(request));
        let open: Vec<Request> =
            requests.iter().copied().filter(|it| self.pending.contains_key(it)).collect();
        if !open.is_empty() {
            let call = Call::Wait { requests: open.clone().into(), quorum: Quorum::All, blocking: true };
            self.block_on(&Query::call(call), &[], &open);
        }
    }

    /// Makes a test, or a wait for any or some requests. The result is the place of the first that it returns.
    pub(super) fn wait_with_choice(
        &mut self,
        requests: &[Request],
        quorum: Quorum,
        blocking: bool,
    ) -> Option<usize> {
        if !self.begin_poll(blocking, None) {
            return None;
        }
        let is_withheld = |request: &Request| self.withheld.contains_key(request);
        let is_open = |request: &Request| self.pending.contains_key(request) && !is_withheld(request);
        if requests.iter().any(is_open) || !requests.iter().any(is_withheld) {
            let listed = requests.iter().map(|it| if is_withheld(it) { Request::COMPLETE } else { *it });
            let call = Call::Wait { requests: listed.collect(), quorum, blocking };
            let mut response = self.ask(&Query::call(call));
            match response.answer {
                Answer::Done(done) => {
                    self.deliver(&done, &mut response.payloads);
                    for Done { index, request, status } in &done {
                        LIBRARY.requests.finish(*request, status);
                        self.hand_over(requests[*index as usize]);
                    }
                    return done.first().map(|done| done.index as usize);
                }
                Answer::AllComplete(done) => {
                    for done in done {
                        let payloads = response.payloads.by_ref().take(self.payload_count(&done));
                        let withheld =
                            Withheld { status: done.status, payloads: payloads.map(Vec::from).collect() };
                        self.withheld.insert(done.request, withheld);
                    }
                }
                _ => return self.poll_failed(),
            }
        }
        self.choose_locally(requests, quorum, blocking)
    }

    fn choose_locally(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) -> Option<usize> {
        let is_candidate = |request: &Request| {
            self.withheld.contains_key(request) || (quorum == Quorum::Any && *request == Request::COMPLETE)
        };
        let places: Vec<usize> =
            (0..requests.len()).filter(|&place| is_candidate(&requests[place])).collect();
        // A request that the program has seen to be complete is returned in any case, so the rest may all be left.
        let returns_one_anyway = requests.contains(&Request::COMPLETE);
        let results = match quorum {
            Quorum::All => 1,
            Quorum::Any => places.len() as u32,
            Quorum::Some => (1 << places.len().min(SUBSET_BITS_MAX)) - u32::from(!returns_one_anyway),
        };
        let count = results + u32::from(!blocking);
        let chosen = match count {
            1 => 0,
            _ => match self.ask(&Query::LocalChoice { count, polls: !blocking }).answer {
                Answer::Chosen(chosen) if chosen < results => chosen as usize,
                _ => return self.poll_failed(),
            },
        };
        // For a subset, the bits of the number are the requests that are left out.
        let is_given = |&(nth, _): &(usize, &usize)| match quorum {
            Quorum::All => true,
            Quorum::Any => nth == chosen,
            Quorum::Some => nth >= SUBSET_BITS_MAX || chosen >> nth & 1 == 0,
        };
        let given = || places.iter().enumerate().filter(is_given).map(|(_, &place)| place);
        given().for_each(|place| self.hand_over(requests[place]));
        given().next()
    }

    pub(super) fn poll_failed<T>(&mut self) -> Option<T> {
        the_agent().clock().poll_failed();
        None
    }

    /// Begins a call with several possible results. False if it is a poll that fails without a query.
    pub(super) fn begin_poll(&mut self, blocking: bool, probe: Option<ProbeCall>) -> bool {
        the_agent().clock().open_window();
        if blocking {
            self.link.stop_failing();
        }
        let fails = self.link.fails_poll(probe) || (!blocking && self.link.fails_threads_poll());
        !fails || self.poll_failed::<()>().is_some()
    }

    /// Begins any other call that communicates.
    pub(super) fn begin_call(&mut self) {
        the_agent().clock().close_window();
        self.link.stop_failing();
    }
}
