//! Links broken on purpose: shared memory with one fault each.

use rendez_model::Rank;
use rendez_protocols::link::{Abilities, Arrival, Header, Key, Link, LinkError, Remote, Route, Sent, Token};
use rendez_transports::conformance::{self, CheckResults, Options};
use rendez_transports::shm::Shm;
use rendez_transports::{Device, Region};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Absent,
    Drop,
    Duplicate,
    Reorder,
    Corrupt,
    CorruptHeader,
    ShortGet,
    IgnoreDeclining,
    Oversleep,
    Panic,
}

struct Broken {
    link: Shm,
    fault: Fault,
    chances: u32,
    /// A packet that is to come out later, and the one that came out last.
    held: Option<(Arrival, Vec<u8>)>,
    current: Vec<u8>,
}

impl Broken {
    /// The fault strikes at every seventh chance.
    fn strikes(&mut self, fault: Fault) -> bool {
        self.chances += u32::from(fault == self.fault);
        fault == self.fault && self.chances.is_multiple_of(7)
    }

    #[allow(unsafe_code)]
    fn take(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<(Arrival, Vec<u8>)>, LinkError> {
        let ignores = self.fault == Fault::IgnoreDeclining;
        let Some(arrival @ Arrival::Packet { len, .. }) =
            self.link.poll(|from, len| ignores || wanted(from, len))?
        else {
            return Ok(None);
        };
        let mut payload = vec![0; len as usize];
        // SAFETY: The link uses the vector only during the call.
        self.link.read(unsafe { Region::new(payload.as_mut_ptr(), payload.len()) });
        Ok(Some((arrival, payload)))
    }
}

impl Link<Region> for Broken {
    fn abilities(&self) -> Abilities {
        Abilities { get: self.fault == Fault::ShortGet, put: false, ..self.link.abilities() }
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        assert!(!self.strikes(Fault::Panic), "a seeded panic");
        if self.strikes(Fault::Drop) {
            return Ok(Sent::Done);
        }
        let mut header = *header;
        header.words[usize::from(header.len) - 1] ^= u64::from(self.strikes(Fault::CorruptHeader)) << 63;
        self.link.send(to, &header, payload, lend)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        let mut packet = self.held.take();
        if packet.is_none() {
            packet = self.take(&wanted)?;
            if packet.is_some() && self.strikes(Fault::Duplicate) {
                self.held.clone_from(&packet);
            }
            if packet.is_some()
                && self.strikes(Fault::Reorder)
                && let Some(next) = self.take(&wanted)?
            {
                self.held = packet.replace(next);
            }
        }
        let Some((arrival, mut payload)) = packet else { return Ok(None) };
        let middle = payload.len() / 2;
        if let Some(byte) = payload.get_mut(middle) {
            *byte ^= u8::from(self.strikes(Fault::Corrupt));
        }
        self.current = payload;
        Ok(Some(arrival))
    }

    fn read(&mut self, into: Region) {
        into.fill_from(&self.current[..into.len()]);
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        self.link.register(memory)
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        key: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        let len = into.len() - usize::from(self.strikes(Fault::ShortGet));
        self.link.get(to, into.part(0, len), key, from, token)
    }
}

impl Device for Broken {
    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        if self.fault == Fault::Oversleep {
            std::thread::sleep(at_most);
            return Ok(());
        }
        self.link.sleep(at_most)
    }

    fn flushed(&self) -> bool {
        self.link.flushed()
    }

    fn closing(&mut self) {
        self.link.closing();
    }
}

fn check(fault: Fault, options: Options) -> CheckResults {
    let open = move |directory| {
        let link = super::open_shm(directory, Default::default())?;
        Ok(Broken { link, fault, chances: 0, held: None, current: Vec::new() })
    };
    conformance::check_with(open, options)
}

#[track_caller]
fn assert_fails(fault: Fault, check_name: &'static str, says: &str) {
    // These two faults show only as a wait, which a loaded machine cannot shorten.
    let waits = matches!(fault, Fault::Drop | Fault::Oversleep);
    let patience = Duration::from_millis(if waits { 500 } else { 60_000 });
    let report = check(fault, Options { patience, only: Some(check_name), ..Options::default() });
    assert!(!report.passed() && report.to_string().contains(says), "\n{report}");
}

#[test]
fn without_a_fault_it_passes() {
    super::assert_conforms(
        &check(Fault::Absent, Options { programs: 4, ..super::patient() }),
        &["offers", "landing", "races", "get", "put"],
    );
}

#[test]
fn a_link_that_drops_fails() {
    assert_fails(Fault::Drop, "sizes", "1 packets have not arrived");
}

#[test]
fn a_link_that_duplicates_fails() {
    assert_fails(Fault::Duplicate, "sizes", "arrived when");
}

#[test]
fn a_link_that_reorders_fails() {
    assert_fails(Fault::Reorder, "order", "arrived when");
}

#[test]
fn a_link_that_corrupts_fails() {
    assert_fails(Fault::Corrupt, "sizes", ": byte ");
    assert_fails(Fault::CorruptHeader, "sizes", "has the header");
}

#[test]
fn the_monitor_alone_also_catches_corruption() {
    assert_fails(Fault::Corrupt, "programs", "integrity");
}

#[test]
fn a_get_that_stops_short_fails() {
    if rendez_transports::shm::Support::probe().cma.is_ok() {
        assert_fails(Fault::ShortGet, "get", "the destination");
    }
}

#[test]
fn a_link_that_delivers_what_was_declined_fails() {
    assert_fails(Fault::IgnoreDeclining, "declining", "that it declined");
}

#[test]
fn a_link_that_nothing_wakes_fails() {
    assert_fails(Fault::Oversleep, "sleep", "slept or waited");
}

#[test]
fn a_panic_or_a_hang_is_reported_and_the_kit_goes_on() {
    assert_fails(Fault::Panic, "flood", "it panicked: a seeded panic");
    let hang = |_| -> Result<Shm, LinkError> {
        loop {
            std::thread::park();
        }
    };
    let report =
        conformance::check_with(hang, Options { time_limit: Duration::from_millis(5), ..Options::default() });
    assert_eq!(report.failures().count(), report.checks.len());
    assert!(report.to_string().contains("it was still running after 5ms"));
}
