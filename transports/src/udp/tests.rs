use super::stream::Stream;
use super::wire::{self, Admission};
use super::*;
use crate::LocalDirectory;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rendez_protocols::profile::Share;
use rendez_protocols::reliability::{Datagram, Parcel};

const PATIENCE: Duration = Duration::from_secs(20);

fn pair(profile: LinkProfile) -> [Udp; 2] {
    let job = LocalDirectory::job(2);
    [0, 1].map(|rank| Udp::open(job[rank].clone(), &profile).unwrap())
}

fn send(link: &mut Udp, to: u32, number: u64) {
    let sent = link.send(Route { peer: Rank(to), lane: 0 }, &Header::new([number]), Region::EMPTY, None);
    assert_eq!(sent, Ok(Sent::Done));
}

fn receive(link: &mut Udp) -> Result<u64, LinkError> {
    let start = Instant::now();
    loop {
        if let Some(Arrival::Packet { header, .. }) = link.poll(|_, _| true)? {
            return Ok(header.words[0]);
        }
        assert!(start.elapsed() < PATIENCE, "nothing arrived");
        link.sleep(PATIENCE)?;
    }
}

#[test]
fn the_share_that_the_profile_names_is_dropped_and_sent_again_while_the_sender_does_not_poll() {
    let [mut sender, mut receiver] = pair(LinkProfile { loss: Share(100_000), ..LinkProfile::default() });
    for number in 0..500 {
        send(&mut sender, 1, number);
        assert_eq!(receive(&mut receiver), Ok(number));
    }
    let Counts { transmitted, dropped, timeouts, .. } = sender.counts();
    assert!((7..=13).contains(&(100 * dropped / transmitted)), "{dropped} of {transmitted}");
    assert!(timeouts > 0);
}

#[test]
fn a_strangers_datagrams_are_discarded_and_a_peers_bad_header_is_an_error() {
    let [mut sender, mut receiver] = pair(LinkProfile::default());
    let (address, secret) = (sender.address_of(Rank(1)).unwrap(), sender.directory.secret());
    let sealed = |secret, from, to| {
        let stamp = Stamp { from: Rank(from), to: Rank(to), serial: 1000 };
        wire::seal(secret, stamp, Datagram { header: Header::new([9, 9]), parcel: None })
    };
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let strangers =
        [vec![], vec![7; 60_000], sealed(&[0; 16], 0, 1), sealed(&secret, 2, 1), sealed(&secret, 0, 0)];
    strangers.iter().for_each(|bytes| _ = socket.send_to(bytes, address).unwrap());
    send(&mut sender, 1, 5);
    assert_eq!((receive(&mut receiver), receiver.counts().discarded), (Ok(5), 5));
    socket.send_to(&sealed(&secret, 0, 1), address).unwrap();
    let error = receive(&mut receiver).unwrap_err();
    assert!(error.peer == Some(Rank(0)) && error.cause.contains("header"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exactly_the_datagrams_that_keep_the_assumptions_are_admitted(
        serials in vec(0..12u64, 0..40), overtaking_max in 0..4u8, duplicates: bool
    ) {
        let (mut admission, mut admitted) = (Admission::default(), Vec::new());
        for serial in serials {
            let overtakers = admitted.iter().filter(|&&other| other > serial).count();
            let is_allowed = overtakers <= overtaking_max.into() && (duplicates || !admitted.contains(&serial));
            let allowed = Unreliability { loses: true, duplicates, overtaking_max };
            prop_assert_eq!(admission.admits(serial, allowed), is_allowed);
            admitted.extend(is_allowed.then_some(serial));
        }
    }

    #[test]
    fn a_changed_or_cut_datagram_does_not_open(parcel in vec(any::<u8>(), 0..40), at in 0..64usize, flip in 1..=255u8) {
        let stamp = Stamp { from: Rank(3), to: Rank(4), serial: 5 };
        let mut bytes = wire::seal(&[1; 16], stamp, Datagram { header: Header::new([6]), parcel: Some(Parcel::of_bytes(&parcel)) });
        let (opened, datagram) = wire::open(&[1; 16], &bytes).unwrap();
        prop_assert_eq!((opened, datagram.parcel.unwrap().bytes().to_vec()), (stamp, parcel));
        let at = at % bytes.len();
        prop_assert!(wire::open(&[1; 16], &bytes[..at]).is_none());
        bytes[at] ^= flip;
        prop_assert!(wire::open(&[1; 16], &bytes).is_none());
    }

    #[test]
    fn any_bytes_in_a_stream_give_whole_packets_or_an_error(bytes in vec(prop_oneof![9 => Just(0), 1 => 0..9u8], 0..200)) {
        let (mut stream, mut payload) = (Stream::default(), Vec::new());
        stream.push_parcel(&Parcel::of_bytes(&[&[1], &bytes[..]].concat()));
        while let Ok(Some(lengths)) = stream.peek_packet() {
            let before = stream.len();
            let header = stream.pop_packet(lengths, &mut payload);
            prop_assert_eq!(before - stream.len(), 8 * (1 + header.used().len()) + payload.len());
        }
    }
}
