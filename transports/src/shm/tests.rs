//! The link on real memory, with its ranks as threads.
#![allow(unsafe_code)]

use super::*;
use crate::LocalDirectory;

const LONG: Duration = Duration::from_secs(3600);

fn job(ranks: u32, options: Options) -> Vec<Shm> {
    // SAFETY: Each test keeps its memory for as long as the links use it.
    LocalDirectory::job(ranks)
        .into_iter()
        .map(|directory| unsafe { Shm::open(directory, options) }.unwrap())
        .collect()
}

fn pair(options: Options) -> [Shm; 2] {
    job(2, options).try_into().ok().unwrap()
}

fn route(peer: u32) -> Route {
    Route { peer: Rank(peer), lane: 0 }
}

fn source(bytes: &[u8]) -> Region {
    // SAFETY: Every test keeps its buffers until the link is done with them.
    unsafe { Region::new(bytes.as_ptr(), bytes.len()) }
}

fn target(bytes: &mut [u8]) -> Region {
    // SAFETY: As above.
    unsafe { Region::new(bytes.as_mut_ptr(), bytes.len()) }
}

fn pattern(seed: u64, len: usize) -> Vec<u8> {
    (0..len as u64).map(|at| ((at + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

fn header(number: u64) -> Header {
    let len = number as usize % Header::WORDS_MAX + 1;
    Header { words: std::array::from_fn(|at| if at < len { number + at as u64 } else { 0 }), len: len as u8 }
}

fn send(link: &mut Shm, peer: u32, number: u64, len: usize) -> Sent {
    link.send(route(peer), &header(number), source(&pattern(number, len)), None).unwrap()
}

/// The sender, number and length of the next packet, once its header and payload have been checked.
fn receive(link: &mut Shm) -> Option<(u32, u64, usize)> {
    let Arrival::Packet { from, header: seen, len, .. } = link.poll(|_, _| true).unwrap()? else { panic!() };
    let (number, mut bytes) = (seen.words[0], vec![0; len as usize]);
    link.read(target(&mut bytes));
    assert!(seen == header(number) && bytes == pattern(number, bytes.len()));
    Some((from.0, number, bytes.len()))
}

#[test]
fn a_stream_of_every_size_arrives_whole_and_in_order_while_both_sides_sleep() {
    for (rings, ring_bytes_max, membarrier) in [
        (Placement::Receiver, 512 << 10, true),
        (Placement::Sender, 8 << 10, false),
        (Placement::Receiver, 2 << 10, true),
    ] {
        let [mut a, mut b] = pair(Options { rings, ring_bytes_max, membarrier, ..Options::default() });
        let most = a.send_bytes_max();
        let sizes = || {
            (0..600).chain([most, 1, most - 1, most, 0]).chain((0..300).map(|n| n * n * n % most)).zip(0..)
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for (len, number) in sizes() {
                    while send(&mut a, 1, number, len) == Sent::Refused {
                        a.sleep(LONG).unwrap();
                        assert_eq!(receive(&mut a), None);
                    }
                }
            });
            for (len, number) in sizes() {
                let packet = std::iter::repeat_with(|| {
                    receive(&mut b).or_else(|| b.sleep(LONG).map(|()| None).unwrap())
                });
                assert_eq!({ packet }.find_map(|packet| packet), Some((0, number, len)));
            }
        });
    }
}

/// Sends a payload, and gives the lines that it took in the ring.
fn lines_taken(link: &mut Shm, payload: &[u8]) -> u32 {
    let position = |link: &mut Shm| connected(&mut link.outbound, Rank(1)).sender.next_position();
    let before = position(link);
    assert_eq!(link.send(route(1), &header(5), source(payload), None), Ok(Sent::Done));
    position(link).wrapping_sub(before)
}

/// Checks that the next payload has these bytes, both as it is read and as it is shown, whole and cut short.
fn expect_payload(link: &mut Shm, expected: &[u8]) {
    let Some(Arrival::Packet { header: seen, len, .. }) = link.poll(|_, _| true).unwrap() else { panic!() };
    assert_eq!((seen, len), (header(5), expected.len() as u64));
    for len in [expected.len(), expected.len() / 2 + 1] {
        let (mut read, mut shown) = (vec![0; len], Vec::new());
        link.read(target(&mut read));
        assert!(link.show_payload(len, &mut |offset, piece| {
            assert!(offset == shown.len() && offset.is_multiple_of(LINE));
            shown.extend_from_slice(piece);
        }));
        assert!(read == expected[..len] && shown == read);
    }
}

fn connected_pair() -> [Shm; 2] {
    let [mut a, mut b] = pair(Options::default());
    send(&mut a, 1, 0, 0);
    receive(&mut b);
    [a, b]
}

#[test]
fn a_payload_that_is_sent_again_takes_only_its_changed_lines() {
    let ([mut a, mut b], mut payload) = (connected_pair(), pattern(1, 10_000));
    let mut resend = |changes: &[usize]| {
        changes.iter().for_each(|&at| payload[at] ^= 1);
        let lines = lines_taken(&mut a, &payload);
        expect_payload(&mut b, &payload);
        lines
    };
    let whole = lines_for(6, 10_000);
    let changes: [&[usize]; 8] = [&[], &[], &[], &[9_999], &[0, 63], &[64], &[9_000], &[]];
    assert_eq!(changes.map(&mut resend), [whole, 1, 1, 2, 3, 4, whole, whole]);
    assert_eq!((0..20).map(|_| resend(&[])).last(), Some(1), "after a pause it gets a base again");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 12,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    /// The receiver lags, so bases are given up and asked for while records still name them.
    #[test]
    fn payloads_arrive_as_they_were_when_sent_whatever_happens_to_their_bases(
        steps in proptest::collection::vec((0..12usize, 0..16usize, 0..1usize << 15), 600),
    ) {
        let [mut a, mut b] = connected_pair();
        let mut payloads: Vec<_> = (0..12).map(|index| pattern(index, 32_768 - 2_001 * index as usize)).collect();
        let mut on_their_way = std::collections::VecDeque::<Vec<u8>>::new();
        for (index, action, at) in steps {
            let payload = &mut payloads[index];
            let at = at % payload.len();
            match action {
                0 => payload.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1)),
                1..=3 => payload[at] ^= 1,
                4 => connected(&mut a.outbound, Rank(1)).sender.adjust(|ring| ring.streaming(at % 2 == 0)),
                _ => {}
            }
            lines_taken(&mut a, payload);
            on_their_way.push_back(payload.clone());
            while on_their_way.len() > at % 8 {
                expect_payload(&mut b, &on_their_way.pop_front().unwrap());
            }
        }
    }
}

#[test]
fn non_temporal_stores_copy_every_length_from_any_address() {
    let ([mut a, mut b], bytes) = (connected_pair(), pattern(2, 2000));
    for len in 65..1500 {
        connected(&mut a.outbound, Rank(1)).sender.adjust(|ring| ring.streaming(true));
        lines_taken(&mut a, &bytes[len % 67..][..len]);
        expect_payload(&mut b, &bytes[len % 67..][..len]);
    }
}

#[test]
fn a_flood_is_refused_once_the_largest_ring_is_full() {
    let [mut a, mut b] = pair(Options::default());
    let accepted = (0..).take_while(|&number| send(&mut a, 1, number, 1000) == Sent::Done).count();
    assert!(b.segment_bytes() < 1 << 20 && accepted > 400);
    assert_eq!(std::iter::from_fn(|| receive(&mut b)).count(), accepted);
    assert_eq!(send(&mut a, 1, 0, 1000), Sent::Done);
    let too_long = vec![0; a.send_bytes_max() + 1];
    assert!(a.send(route(1), &header(0), source(&too_long), None).unwrap_err().cause.contains("is over"));
}

#[test]
fn a_ring_that_is_never_full_grows_only_as_far_as_its_records_call_for() {
    for (grows_when_busy, bytes) in
        [(true, 32 << 10..65 << 10), (false, 0..rustix::param::page_size() as u64 + 1)]
    {
        let [mut a, mut b] = pair(Options { grows_when_busy, ..Options::default() });
        for number in 0..10_000 {
            assert_eq!(send(&mut a, 1, number, 0), Sent::Done);
            assert_eq!(receive(&mut b), Some((0, number, 0)));
        }
        assert!(bytes.contains(&b.segment_bytes()), "{} bytes", b.segment_bytes());
    }
}

#[test]
fn memory_follows_the_peers_that_are_talked_to() {
    let mut links = job(200, Options::default());
    for (link, next) in links.iter_mut().zip(1..) {
        send(link, next % 200, 0, 8);
    }
    assert!(links.iter().all(|link| link.segment_bytes() == rustix::param::page_size() as u64));
}

#[test]
fn senders_are_served_in_turn_and_idle_ones_are_not_polled() {
    let mut links = job(41, Options::default());
    let (server, clients) = links.split_first_mut().unwrap();
    for client in &mut *clients {
        (0..3).for_each(|number| assert_eq!(send(client, 0, number, 8), Sent::Done));
    }
    let served: Vec<_> = std::iter::from_fn(|| receive(server)).map(|(from, ..)| from).collect();
    assert_eq!(served, (1..=40).cycle().take(120).collect::<Vec<_>>());
    (0..5000).for_each(|_| assert_eq!(receive(server), None));
    assert_eq!(server.inbox.watching(), 0);
    send(&mut clients[16], 0, 3, 8);
    assert_eq!((receive(server), server.inbox.watching()), (Some((17, 3, 8)), 1));
}

#[test]
fn a_declined_packet_stays_queued() {
    let [mut a, mut b] = pair(Options::default());
    send(&mut a, 1, 5, 100);
    assert_eq!(b.poll(|from, len| (from, len) != (Rank(0), 100)), Ok(None));
    assert_eq!(receive(&mut b), Some((0, 5, 100)));
}

#[test]
fn what_was_flushed_outlives_its_sender() {
    for rings in [Placement::Receiver, Placement::Sender] {
        let [mut a, mut b] = pair(Options { rings, ..Options::default() });
        send(&mut a, 1, 0, 8);
        assert_eq!(a.flushed(), rings == Placement::Receiver);
        assert_eq!(b.poll(|_, _| false), Ok(None));
        send(&mut a, 1, 1, 50_000);
        assert!(a.flushed());
        drop(a);
        assert_eq!([receive(&mut b), receive(&mut b)], [Some((0, 0, 8)), Some((0, 1, 50_000))]);
    }
}

#[test]
fn a_peer_that_has_gone_is_named() {
    let [mut a, b] = pair(Options::default());
    drop(b);
    let error = a.send(route(1), &header(0), Region::EMPTY, None).unwrap_err();
    assert!(error.peer == Some(Rank(1)) && error.cause.contains("it has gone"), "{error}");
}

#[test]
fn a_scribbled_segment_gives_errors_and_no_wild_access() {
    let (mut random, mut errors) = (1u64, 0);
    let mut draw = || {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (random >> 33) as usize
    };
    for _ in 0..1500 {
        let [mut a, mut b] = pair(Options { ring_bytes_max: 8 << 10, ..Options::default() });
        for (number, len) in [8, 100, 0, 2000, 8].into_iter().enumerate() {
            send(&mut a, 1, number as u64, len);
        }
        // The doorbell, the channel and the first words of the records.
        for _ in 0..4 {
            let byte = b.peers.own.mapping().range(draw() % 16 * LINE + draw() % 24, 1).unwrap();
            // SAFETY: The byte is mapped, and no other thread is running.
            unsafe { byte.write(draw() as u8) };
        }
        for _ in 0..10 {
            match b.poll(|_, _| true) {
                Ok(Some(Arrival::Packet { len, .. })) => b.read(target(&mut vec![0; len as usize])),
                Ok(_) => {}
                Err(_) => errors += 1,
            }
        }
    }
    assert!(errors > 100);
}

#[test]
fn gets_and_puts_reach_ordinary_memory_and_the_heap() {
    let [mut a, mut b] = pair(Options::default());
    let (mut ordinary, mut shared) = (vec![0; 100_001], SharedBuffer::new(100_001).unwrap());
    for memory in [&mut ordinary[..], &mut shared[..]] {
        let (bytes, mut back) = (pattern(1, 100_000), vec![0; 100_000]);
        let region = target(memory);
        let Some(key) = b.register(region) else {
            assert!(Support::probe().cma.is_err() && heap::holding(region).is_none());
            continue;
        };
        let remote = Remote { address: region.as_ptr() as u64 + 1, key };
        assert_eq!(a.put(route(1), source(&bytes), key, remote, Token(0)), Ok(Sent::Done));
        assert_eq!(a.get(route(1), target(&mut back), key, remote, Token(0)), Ok(Sent::Done));
        assert!(back == bytes && memory[1..] == bytes && memory[0] == 0);
        assert!(a.get(route(1), target(&mut back), key, Remote { address: 8, key }, Token(0)).is_err());
    }
}

#[test]
fn without_cma_only_the_heap_is_offered() {
    let [mut a, _] = pair(Options { cma: false, ..Options::default() });
    assert_eq!(a.register(source(&[0; 64])), None);
    assert!(a.register(source(&SharedBuffer::new(64).unwrap())).is_some());
}

#[test]
fn heap_buffers_are_zeroed_aligned_and_apart() {
    for _ in 0..3 {
        let mut buffers = [0, 1, 64, 65, 5000, 1 << 20, 7].map(|len| SharedBuffer::new(len).unwrap());
        for (buffer, mark) in buffers.iter_mut().zip(1..) {
            assert!(buffer.iter().all(|&byte| byte == 0) && buffer.as_ptr().addr() % LINE == 0);
            buffer.fill(mark);
        }
        for (buffer, mark) in buffers.into_iter().zip(1..) {
            assert!(buffer.iter().all(|&byte| byte == mark));
        }
    }
    assert_eq!(SharedBuffer::new(usize::MAX).unwrap_err().kind(), std::io::ErrorKind::OutOfMemory);
}

#[test]
fn a_segment_is_private_to_its_user_and_cannot_be_shrunk() {
    use std::os::unix::fs::PermissionsExt;
    let [a, _] = pair(Options::default());
    let path = format!("/proc/self/fd/{}", a.peers.own.mapping().locator().fd);
    let file = std::fs::OpenOptions::new().write(true).open(path).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(file.set_len(0).is_err());
}
