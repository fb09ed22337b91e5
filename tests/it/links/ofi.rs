//! The libfabric link, on software providers over loopback.
#![allow(unsafe_code)]

use super::{assert_conforms, outcomes, patient};
use crate::support::{Ran, Scratch, command};
use rendez_model::Rank;
use rendez_protocols::link::{Arrival, Header, Link, LinkError, Offer, Route, Sent};
use rendez_transports::ofi::{Ofi, OfiOptions};
use rendez_transports::{Device, Directory, LocalDirectory, Region, Transport, conformance};
use std::sync::Arc;
use std::time::{Duration, Instant};

const PROVIDER: &str = "RENDEZ_OFI_PROVIDER";
const PROVIDERS: [&str; 2] = ["tcp;ofi_rxm", "net"];

fn on(provider: &str) -> OfiOptions {
    OfiOptions { provider: Some(provider.into()), ..OfiOptions::default() }
}

/// [`PROVIDERS`], or the one that the environment names.
fn providers() -> Vec<String> {
    std::env::var(PROVIDER).map_or(PROVIDERS.map(String::from).into(), |named| vec![named])
}

fn open(directory: Arc<dyn Directory>, options: &OfiOptions) -> Result<Ofi, LinkError> {
    // SAFETY: The kit drives the link, or else a test whose memory is never freed.
    unsafe { Ofi::open(directory, options) }
}

fn pair(options: [&OfiOptions; 2]) -> [Ofi; 2] {
    let directories = LocalDirectory::job(2);
    [0, 1].map(|rank| open(directories[rank].clone(), options[rank]).unwrap())
}

/// Memory that is never freed.
fn memory(bytes: Vec<u8>) -> Region {
    // SAFETY: The bytes are leaked, and each test gives them to one link at a time.
    unsafe { Region::new(bytes.as_ptr(), bytes.leak().len()) }
}

fn send(link: &mut Ofi, label: u64, payload: Region) -> Result<Sent, LinkError> {
    link.send(Route { peer: Rank(1), lane: 0 }, &Header::new([1 << 7, label]), payload, None)
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn rendez_on(provider: &str, arguments: &str) -> Ran {
    command().args(arguments.split(' ')).env(PROVIDER, provider).output().unwrap().into()
}

#[test]
#[ignore = "system tier: needs libfabric1"]
fn it_conforms_on_each_provider() {
    for provider in providers() {
        let options = conformance::Options { programs: 4, ..patient() };
        let link = on(&provider);
        let report = conformance::check_with(move |directory| open(directory, &link), options);
        println!("on {provider}:");
        assert_conforms(&report, &["put"]);
    }
}

/// As on Slingshot, tags have 48 bits, so receives name their sender by address; and a receive is in one piece, so
/// the provider truncates.
#[test]
#[ignore = "system tier: needs libfabric1"]
fn it_matches_with_narrow_tags_and_receives_in_one_piece() {
    for only in ["offers", "landing", "races", "get"] {
        let link = OfiOptions { tag_bits_max: 48, scatters: false, ..on("sockets") };
        let options = conformance::Options { only: Some(only), ..patient() };
        assert_conforms(&conformance::check_with(move |directory| open(directory, &link), options), &[]);
    }
}

#[test]
#[ignore = "system tier: needs libfabric1"]
fn a_first_message_is_matched_and_lands_in_its_buffer_though_neither_rank_calls_again() {
    for provider in providers() {
        let ([mut sender, mut receiver], buffer) = (pair([&on(&provider); 2]), memory(vec![0; 50_000]));
        receiver.offer_into(Offer { id: 3, from: Some(Rank(0)), label: 9, ignore: 0 }, buffer);
        assert_eq!(send(&mut sender, 9, memory(vec![7; 40_000])), Ok(Sent::Done));
        // SAFETY: The byte is in the buffer, and is read as a device's write would be.
        wait_until(|| unsafe { buffer.as_ptr().add(39_999).read_volatile() } == 7);
        assert!(!receiver.withdraw(3));
        let arrival = receiver.poll(|_, _| true).unwrap();
        assert!(matches!(arrival, Some(Arrival::Packet { len: 40_000, offer: Some(3), .. })), "{arrival:?}");
        receiver.read(buffer.part(0, 40_000));
        assert!(buffer.with_bytes(|bytes| bytes == [vec![7; 40_000], vec![0; 10_000]].concat()));
        assert_eq!(receiver.copied_bytes(), 0);
    }
}

#[test]
#[ignore = "system tier: needs libfabric1"]
fn offers_beyond_the_providers_queue_are_taken_in_their_order() {
    const OFFERS: u32 = 3000;
    for provider in providers() {
        let [mut sender, mut receiver] = pair([&on(&provider); 2]);
        let buffer = memory(vec![0; OFFERS as usize]);
        for id in 0..OFFERS {
            receiver.offer_into(
                Offer { id, from: None, label: (id / 2).into(), ignore: 0 },
                buffer.part(id as usize, 1),
            );
        }
        // The first message is for the last pair of offers, which the provider has no room for.
        let (mut labels, mut taken) = ((0..OFFERS).rev().map(|id| u64::from(id / 2)).peekable(), Vec::new());
        wait_until(|| {
            while labels.next_if(|&label| send(&mut sender, label, Region::EMPTY) == Ok(Sent::Done)).is_some()
            {
            }
            while let Some(Arrival::Packet { offer, .. }) = receiver.poll(|_, _| true).unwrap() {
                taken.push(offer);
            }
            sender.poll(|_, _| true).unwrap();
            taken.len() == OFFERS as usize
        });
        assert!(taken.into_iter().eq((0..OFFERS).rev().map(|id| Some(id ^ 1))));
    }
}

#[test]
#[ignore = "system tier: needs libfabric1"]
fn a_wrong_provider_or_domain_is_named() {
    let error = |options| open(LocalDirectory::job(1).remove(0), &options).err().unwrap().cause;
    assert!(error(on("absent")).starts_with("libfabric: no provider named `absent`"));
    assert!(
        error(OfiOptions { domain: Some("absent0".into()), ..on("net") }).contains("no domain `absent0`")
    );
    assert!(error(OfiOptions { tag_bits_max: 32, ..on("net") }).contains("net has 32 bits in a tag"));
    let [mut sender, _receiver] = pair([&on("net"), &on("tcp;ofi_rxm")]);
    let mixed = send(&mut sender, 0, Region::EMPTY).unwrap_err().cause;
    assert!(
        mixed.contains("rank 1: it uses tcp;ofi_rxm with") && mixed.contains("rank 0 uses net"),
        "{mixed}"
    );
    let [mut sender, _receiver] = pair([&on("net"), &OfiOptions { matches: false, ..on("net") }]);
    assert!(send(&mut sender, 0, Region::EMPTY).unwrap_err().cause.contains("no matching"));
    assert!(rendez_on("net", "doctor").exits(0).stdout.contains("provider net on lo; the provider matches"));
    let ran =
        rendez_on("absent", "run examples/scenarios/fanin.toml --profile native --transport ofi").exits(2);
    assert!(ran.stderr.contains("no provider named `absent`"), "{ran:?}");
}

#[test]
#[ignore = "system tier: needs libfabric1"]
fn the_compositor_and_c_programs_run_on_each_provider_alone_and_beside_shared_memory() {
    let scratch = Scratch::new();
    let [messages, wildcards] = ["messages", "wildcards"].map(|name| crate::mpi::build(&scratch, name));
    for provider in providers() {
        let compositor = "run examples/scenarios/compositor.toml --json --transport ofi --profile native";
        let report = rendez_on(&provider, &format!("{compositor} --set size=100KiB --set max_bypass=12"))
            .exits(0)
            .json();
        assert_eq!((&report["verdict"], &report["messages"]), (&"passed".into(), &12.into()));
        for (placement, program) in [("-n 3", &messages), ("-n 4 --set ranks_per_host=2", &wildcards)] {
            let ran = rendez_on(&provider, &format!("run --transport ofi {placement} -- {program}"));
            assert_eq!(ran.exits(0).stdout, "ok\n", "{provider}");
        }
    }
}

#[test]
#[ignore = "system tier: needs libfabric1"]
fn every_outcome_is_one_that_check_finds_and_a_wildcard_is_fair() {
    outcomes::assert_among_those_checked(Transport::Ofi, 12);
    outcomes::assert_wildcards_are_fair(Transport::Ofi);
}

#[test]
#[ignore = "system tier: needs libfabric1 and netpipe-mpich2"]
fn netpipe_passes() {
    crate::mpi::netpipe_passes("ofi");
}
