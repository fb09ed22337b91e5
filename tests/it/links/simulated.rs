//! The simulator's link, carrying real bytes.

use rendez_checker::sim::{Addressed, Carry, SimulatedLink};
use rendez_model::{FastMap, Rank};
use rendez_protocols::Profile;
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use rendez_protocols::profile::LinkProfile;
use rendez_transports::conformance::{self, CheckResults};
use rendez_transports::{Device, Directory, Region};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy)]
struct Bytes(Region);

impl Carry for Bytes {
    type Load = Vec<u8>;

    fn size(self) -> u64 {
        self.0.len() as u64
    }

    fn load(self) -> Vec<u8> {
        self.0.with_bytes(<[u8]>::to_vec)
    }

    fn fill(self, load: &Vec<u8>) {
        self.0.fill_from(&load[..self.0.len()]);
    }
}

impl Addressed for Bytes {
    fn at(self, address: u64, len: u64) -> Option<Bytes> {
        let offset = address.checked_sub(self.0.as_ptr() as u64)?;
        (offset + len <= self.size()).then(|| Bytes(self.0.part(offset as usize, len as usize)))
    }
}

struct Simulated(SimulatedLink<Bytes>);

impl Link<Region> for Simulated {
    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        self.0.send(to, header, Bytes(payload), lend)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.0.poll(wanted)
    }

    fn read(&mut self, into: Region) {
        self.0.read(Bytes(into));
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        self.0.register(Bytes(memory))
    }

    fn deregister(&mut self, key: Key) {
        self.0.deregister(key);
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        key: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.0.get(to, Bytes(into), key, from, token)
    }

    fn put(
        &mut self,
        to: Route,
        from: Region,
        key: Key,
        into: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.0.put(to, Bytes(from), key, into, token)
    }

    fn offer(&mut self, offer: Offer) {
        self.0.offer(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        self.0.withdraw(id)
    }
}

impl Device for Simulated {}

fn check(costs: LinkProfile) -> CheckResults {
    // The first rank of a job to open makes the ends of all; the job's secret tells jobs apart.
    let jobs = Mutex::new(FastMap::<[u8; 16], Vec<_>>::default());
    conformance::check(move |directory: Arc<dyn Directory>| {
        let connect = || SimulatedLink::connect(costs, directory.ranks(), 1).into_iter().map(Some).collect();
        let end = jobs.lock().unwrap().entry(directory.secret()).or_insert_with(connect)
            [directory.rank().index()]
        .take();
        Ok(Simulated(end.expect("each rank opens once")))
    })
}

#[test]
fn the_simulated_link_conforms() {
    super::assert_conforms(
        &check(Profile::builtin("native").unwrap().remote),
        &["offers", "landing", "races"],
    );
}

#[test]
fn it_conforms_when_it_runs_out_of_descriptors_and_when_it_matches() {
    let costs = Profile::builtin("openmpi-1.3-openib").unwrap().remote;
    super::assert_conforms(&check(LinkProfile { descriptors: 4, ..costs }), &["offers", "landing", "races"]);
    super::assert_conforms(&check(LinkProfile { offload: true, ..costs }), &[]);
}
