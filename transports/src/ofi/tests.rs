//! What needs no provider. The tests that need one are in the root package's `tests/it/links/ofi.rs`.

use super::abi;
use super::peer::{Incoming, Path, Payload, Peer, WINDOW};
use super::provider::{Domain, pick};
use super::wire::{FRAME_BYTES_MAX, Frame, SEQUENCE_END, Stamp, TagLayout, only_label, tag_of_get};
use crate::Region;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rendez_model::{Comm, RANKS_MAX, Rank, Tag};
use rendez_protocols::link::{Header, Key, Offer, Remote};
use rendez_protocols::packet::{Head, Packet, Turn};

#[test]
fn a_missing_library_is_named_with_its_package() {
    let error = abi::load("libfabric.so.0.absent").err().unwrap();
    assert!(error.contains("libfabric.so.0.absent") && error.contains("libfabric1"), "{error}");
}

#[test]
#[ignore = "system tier: needs a C compiler and libfabric-dev"]
fn the_declared_layouts_are_those_of_the_installed_headers() {
    let mut facts = abi::layouts();
    facts.extend(abi::CONSTANTS.iter().map(|(name, value)| (name.to_string(), *value)));
    facts.push(("FI_VERSION(1, 9)".into(), abi::VERSION as usize));
    facts.push((format!("(sizeof(struct fi_cq_err_entry) <= {})", size_of::<abi::fi_cq_err_entry>()), 1));
    let headers = ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_tagged"];
    crate::foreign::assert_in_c(&headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat(), &facts);
    assert!(facts.len() > 150, "only {} facts were checked", facts.len());
}

#[test]
fn the_engines_usual_header_needs_no_frame() {
    let head = Head { comm: Comm(3), tag: Tag(9), overtaking: false, acknowledge: None, rendezvous: None };
    assert_eq!(Packet::Head(Turn::Now, head).encode(), only_label(3 << 32 | 9));
}

#[test]
fn a_narrow_tag_gives_up_the_rank_before_the_context() {
    let bits = |tag_bits, ranks| TagLayout::new(tag_bits, ranks).map(|it| (it.rank_bits, it.context_bits));
    assert_eq!(
        [bits(64, 2), bits(64, 32_768), bits(64, 32_769)],
        [Some((1, 30)), Some((15, 16)), Some((0, 31))]
    );
    assert_eq!([bits(60, 100), bits(48, 2), bits(32, 2)], [Some((7, 20)), Some((0, 15)), None]);
}

fn label() -> impl Strategy<Value = u64> {
    let half = || prop_oneof![0..3u64, Just(1 << 15), Just(1 << 29), Just(u32::MAX.into())];
    (half(), half()).prop_map(|(high, low)| high << 32 | low)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_tagged_receive_accepts_exactly_what_its_offer_does(
        tag_bits in 33..=64u32, sender in 0..3u32, from in prop::option::of(0..3u32),
        sent in label(), label in label(), ignore in label(),
    ) {
        let layout = TagLayout::new(tag_bits, 3).unwrap();
        let Some(tag) = layout.tag(Rank(sender), sent) else { return Ok(()) };
        prop_assert!(u128::from(tag) >> tag_bits == 0 && layout.label(tag) == sent);
        prop_assert!(tag & !layout.any_packet() == 0 && tag_of_get(0) & !layout.any_packet() != 0);
        let is_from = layout.is_directed() || from.is_none_or(|from| from == sender);
        let filter = layout.filter(&Offer { id: 0, from: from.map(Rank), label, ignore });
        let accepts = filter.is_some_and(|(wanted, ignored)| (wanted ^ tag) & !ignored == 0);
        prop_assert_eq!(accepts, is_from && (label ^ sent) & !ignore == 0);
    }
}

#[test]
fn a_frame_is_read_back_whole_or_not_at_all() {
    let stamp = Stamp { from: Rank(RANKS_MAX - 1), sequence: SEQUENCE_END - 1, is_split: true };
    let get = Frame::Get { number: 7, from: Remote { address: 8, key: Key(9) }, len: 10 };
    for frame in [
        Frame::Packet(Header::new([1, 2, 3, 4, 5, 6])),
        Frame::Credit(300),
        get,
        Frame::Leaving(5),
        Frame::MayLeave,
        Frame::Hello,
    ] {
        let mut bytes = [0; FRAME_BYTES_MAX];
        let len = frame.encode(stamp, &mut bytes);
        assert_eq!(Frame::decode(&bytes), Some((stamp, frame, len)));
        assert!((0..len).all(|short| Frame::decode(&bytes[..short]).is_none()));
    }
    assert!(Frame::decode(&[0xff; 100]).is_none() && Frame::decode(&[0; 100]).is_none());
}

fn whole(number: u64) -> Incoming {
    let payload = Payload { len: 0, bytes: Region::EMPTY, block: None, path: Path::Frame };
    Incoming { header: Some(Header::new([number])), payload: Some(payload) }
}

#[test]
fn full_windows_that_arrive_backwards_are_polled_in_order_across_the_wrap() {
    let (mut sender, mut receiver, mut polled) = (Peer::default(), Peer::default(), 0);
    for _ in 0..5 {
        let numbers: Vec<_> = std::iter::from_fn(|| sender.admit(0)).collect();
        for (place, &sequence) in numbers.iter().enumerate().rev() {
            assert!(receiver.next().is_none());
            receiver.on_arrival(sequence, whole(polled + place as u64)).unwrap();
        }
        while let Some((header, _)) = receiver.next() {
            assert_eq!(header.words[0], polled);
            polled += 1;
            sender.on_credit(receiver.take_next().1.unwrap_or(0)).unwrap();
        }
    }
    assert_eq!(polled, 5 * u64::from(WINDOW));
}

#[test]
fn a_peer_that_breaks_the_window_is_refused() {
    let mut peer = Peer::default();
    assert_eq!(peer.on_arrival(WINDOW, whole(0)), Err("sent a packet outside its window"));
    assert_eq!(peer.on_arrival(3, whole(0)).and(peer.on_arrival(3, whole(0))), Err("sent a packet twice"));
    assert!(peer.on_credit(1).is_err());
}

#[test]
fn the_best_provider_is_used_at_the_jobs_address_if_it_has_that() {
    let domain = |(provider, name, ip): (&str, &str, &str)| Domain {
        provider: provider.into(),
        name: name.into(),
        ip: ip.parse().ok(),
        ..Domain::default()
    };
    let all =
        [("cxi", "cxi0", ""), ("cxi", "cxi1", ""), ("tcp", "eth0", "192.0.2.7"), ("tcp", "lo", "127.0.0.1")]
            .map(domain);
    let loopback = "127.0.0.1".parse().ok();
    assert_eq!(
        [None, Some("cxi1"), Some("eth0")].map(|name| pick(&all, name, loopback)),
        [Ok(0), Ok(1), Ok(2)]
    );
    assert_eq!(pick(&all[2..], None, loopback), Ok(1));
    assert_eq!(
        pick(&all, Some("ib0"), None),
        Err("there is no domain `ib0`; there are cxi0, cxi1, eth0, lo".into())
    );
}
