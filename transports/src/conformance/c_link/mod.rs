//! A link that is written in C, as the table of functions in `rendez_link.h`, behind [`Device`].
#![allow(unsafe_code)]

mod abi;
mod job;

use crate::foreign::reason;
use crate::{Device, Directory, Region};
use abi::*;
use job::Job;
use rendez_model::Rank;
use rendez_protocols::Rights;
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// The text of `rendez_link.h`, which declares and documents the table.
pub const C_HEADER: &str = include_str!("rendez_link.h");

const REQUIRED: &str = "`CLibrary::load` has seen this entry";

/// The table of a shared library, which stays loaded: a link that hung may have left a thread in it.
#[derive(Clone, Copy)]
pub struct CLibrary(rendez_link);

impl CLibrary {
    /// Loads a shared library, or says what is wrong with it or with its table.
    ///
    /// # Safety
    /// The library's code runs in this process. Its `rendez_link` must be as the header declares it, and its
    /// functions must use no memory but what the header allows.
    pub unsafe fn load(path: &Path) -> Result<CLibrary, String> {
        // A name with no slash would be looked for among the system's libraries.
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        // SAFETY: The caller's promise. Only the version is read until that is known to be this one.
        let table = unsafe {
            let flags = libloading::os::unix::RTLD_NOW;
            let library = libloading::os::unix::Library::open(Some(&path), flags);
            let library = std::mem::ManuallyDrop::new(library.map_err(|error| reason(&error))?);
            let table = *library.get::<*const rendez_link>("rendez_link").map_err(
                |_| "it exports no `rendez_link`; `rendez conform --header` prints that table's declaration",
            )?;
            match table.cast::<u32>().read() {
                RENDEZ_LINK_VERSION => *table,
                other => return Err(format!("its table has version {other}, not {RENDEZ_LINK_VERSION}")),
            }
        };
        let registers = table.get.or(table.put).is_some() || table.register_memory.is_some();
        let needs = [
            ("open", table.open.is_some(), "every link needs"),
            ("close", table.close.is_some(), "every link needs"),
            ("send", table.send.is_some(), "every link needs"),
            ("poll", table.poll.is_some(), "every link needs"),
            ("read", table.read.is_some(), "every link needs"),
            ("register_memory", table.register_memory.is_some() || !registers, "gets and puts need"),
            ("deregister_memory", table.deregister_memory.is_some() || !registers, "registrations need"),
            ("withdraw", table.withdraw.is_some() || table.offer.is_none(), "`offer` needs"),
        ];
        match needs.into_iter().find(|(_, is_met, _)| !is_met) {
            Some((entry, _, who)) => Err(format!("its table has no `{entry}`, which {who}")),
            None => Ok(CLibrary(table)),
        }
    }

    /// Opens one rank's end of the link.
    ///
    /// # Safety
    /// The link trusts its caller, as the conformance kit deserves: see [`Device`].
    pub unsafe fn open(&self, directory: Arc<dyn Directory>) -> Result<CLink, LinkError> {
        let (table, job, mut limits) = (self.0, Job::new(directory), rendez_limits::default());
        // SAFETY: The job lasts until the link is closed.
        let handle = unsafe { table.open.expect(REQUIRED)(job.as_ptr(), &mut limits) };
        if handle.is_null() { Err(job.failure("open")) } else { Ok(CLink { table, handle, job, limits }) }
    }
}

/// One rank's end of a link in C.
pub struct CLink {
    table: rendez_link,
    handle: *mut c_void,
    job: Arc<Job>,
    limits: rendez_limits,
}

// SAFETY: The header lets any thread call a link, one at a time.
unsafe impl Send for CLink {}

/// Calls an entry of a link's table, unless it is null.
macro_rules! call {
    ($link:ident.$entry:ident($($argument:expr),*)) => {
        // SAFETY: The link is open, and each argument lasts for as long as the header says.
        $link.table.$entry.map(|entry| unsafe { entry($link.handle, $($argument),*) })
    };
}

/// A `rendez_wanted`, followed by what its function needs.
#[repr(C)]
struct Wanted<'a> {
    shown: rendez_wanted,
    accepts: &'a dyn Fn(Rank, u64) -> bool,
}

unsafe extern "C" fn accepts(wanted: *const rendez_wanted, from: u32, len: u64) -> c_int {
    // SAFETY: The link passes what its `poll` was given, during that call.
    (unsafe { &*wanted.cast::<Wanted<'_>>() }.accepts)(Rank(from), len).into()
}

fn mistake(cause: String) -> LinkError {
    LinkError { peer: None, cause }
}

impl CLink {
    /// The error for a result that is not one of a function's successes.
    fn error(&self, function: &str, result: Option<c_int>) -> LinkError {
        match result {
            Some(RENDEZ_FAILED) => self.job.failure(function),
            Some(other) => mistake(format!("`{function}` returned {other}, which is not one of its results")),
            None => mistake(format!("the table has no `{function}`")),
        }
    }

    fn sent(&self, function: &str, result: Option<c_int>) -> Result<Sent, LinkError> {
        match result {
            Some(RENDEZ_DONE) => Ok(Sent::Done),
            Some(RENDEZ_LATER) => Ok(Sent::Later),
            Some(RENDEZ_REFUSED) => Ok(Sent::Refused),
            _ => Err(self.error(function, result)),
        }
    }
}

fn transfer(to: Route, local: Region, key: Key, remote: Remote, token: Token) -> rendez_transfer {
    rendez_transfer {
        peer: to.peer.0,
        lane: to.lane.into(),
        local: local.as_ptr(),
        local_key: key.0,
        remote: remote.address,
        remote_key: remote.key.0,
        len: local.len() as u64,
        token: token.0,
    }
}

fn packet(arrival: &rendez_arrival) -> Result<Arrival, LinkError> {
    let (words, mut header) = (arrival.header.len as usize, Header::default());
    if !(1..=Header::WORDS_MAX).contains(&words) {
        return Err(mistake(format!(
            "`poll` returned a header of {words} words, not 1 to {}",
            Header::WORDS_MAX
        )));
    }
    header.words[..words].copy_from_slice(&arrival.header.words[..words]);
    header.len = words as u8;
    let offer = Some(arrival.offer).filter(|&id| id != RENDEZ_NONE);
    Ok(Arrival::Packet { from: Rank(arrival.peer), header, len: arrival.len, offer })
}

impl Link<Region> for CLink {
    fn abilities(&self) -> Abilities {
        Abilities {
            send_bytes_max: self.limits.send_bytes_max,
            rdma_bytes_max: self.limits.rdma_bytes_max,
            in_place: self.limits.in_place != 0,
            get: self.table.get.is_some(),
            put: self.table.put.is_some(),
            pins: self.limits.pins != 0,
            matches: self.table.offer.is_some(),
        }
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let header = rendez_header { words: header.words, len: header.len.into() };
        let token = lend.as_ref().map_or(std::ptr::null(), |token| &raw const token.0);
        self.sent(
            "send",
            call!(self.send(to.peer.0, to.lane.into(), &header, payload.as_ptr(), payload.len(), token)),
        )
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        let wanted = Wanted { shown: rendez_wanted { accepts: Some(accepts) }, accepts: &wanted };
        let mut arrival = rendez_arrival { offer: RENDEZ_NONE, ..Default::default() };
        match call!(self.poll((&raw const wanted).cast(), &mut arrival)) {
            Some(RENDEZ_NOTHING) => Ok(None),
            Some(RENDEZ_PACKET) => packet(&arrival).map(Some),
            Some(RENDEZ_FINISHED) => {
                Ok(Some(Arrival::Finished { peer: Rank(arrival.peer), token: Token(arrival.token) }))
            }
            result => Err(self.error("poll", result)),
        }
    }

    fn read(&mut self, into: Region) {
        call!(self.read(into.as_ptr(), into.len()));
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        let (is_writable, mut key) = (memory.rights() == Rights::Write, 0);
        let result = call!(self.register_memory(memory.as_ptr(), memory.len(), is_writable.into(), &mut key));
        (result? > 0).then_some(Key(key))
    }

    fn deregister(&mut self, key: Key) {
        call!(self.deregister_memory(key.0));
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        key: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.sent("get", call!(self.get(&transfer(to, into, key, from, token))))
    }

    fn put(
        &mut self,
        to: Route,
        from: Region,
        key: Key,
        into: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.sent("put", call!(self.put(&transfer(to, from, key, into, token))))
    }

    fn offer(&mut self, offer: Offer) {
        self.offer_into(offer, Region::EMPTY);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        call!(self.withdraw(id)) != Some(0)
    }
}

impl Device for CLink {
    fn offer_into(&mut self, Offer { id, from, label, ignore }: Offer, buffer: Region) {
        let (from, room) = (from.map_or(RENDEZ_NONE, |from| from.0), buffer.len() as u64);
        call!(self.offer(&rendez_offer { id, from, label, ignore, buffer: buffer.as_ptr(), room }));
    }

    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        match call!(self.sleep(at_most.as_nanos().try_into().unwrap_or(u64::MAX))) {
            None => std::thread::yield_now(),
            Some(0) => {}
            result => return Err(self.error("sleep", result)),
        }
        Ok(())
    }

    fn flushed(&self) -> bool {
        call!(self.flushed()) != Some(0)
    }

    fn closing(&mut self) {
        call!(self.closing());
    }
}

impl Drop for CLink {
    fn drop(&mut self) {
        call!(self.close());
    }
}
