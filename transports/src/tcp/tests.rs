//! What is particular to TCP. The conformance kit covers the link's contract.
#![allow(unsafe_code)]

use super::handshake::{Credentials, Handshake, HandshakeStep};
use super::*;
use crate::LocalDirectory;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

fn job<const N: usize>() -> [Tcp; N] {
    let directories = LocalDirectory::job(N as u32);
    std::array::from_fn(|rank| {
        // SAFETY: The tests' memory is never freed.
        unsafe { Tcp::open(directories[rank].clone(), TcpOptions::default()) }.unwrap()
    })
}

fn to(rank: u32) -> Route {
    Route { peer: Rank(rank), lane: 0 }
}

/// Memory that is never freed.
fn memory(len: usize, fill: u8) -> Region {
    // SAFETY: The bytes are leaked, and each test gives them to one link at a time.
    unsafe { Region::new(vec![fill; len].leak().as_mut_ptr(), len) }
}

fn address(link: &Tcp) -> SocketAddr {
    let published = link.directory.lookup(link.directory.rank(), "tcp").unwrap();
    str::from_utf8(&published).unwrap().parse().unwrap()
}

fn next(link: &mut Tcp) -> Result<Arrival, LinkError> {
    let start = Instant::now();
    loop {
        if let Some(arrival) = link.poll(|_, _| true)? {
            return Ok(arrival);
        }
        assert!(start.elapsed() < Duration::from_secs(30), "nothing arrived");
        link.sleep(Duration::from_secs(1))?;
    }
}

fn send(link: &mut Tcp, rank: u32, word: u64) {
    assert_eq!(link.send(to(rank), &Header::new([word]), Region::EMPTY, None), Ok(Sent::Done));
}

fn expect(link: &mut Tcp, word: u64) {
    assert!(matches!(next(link), Ok(Arrival::Packet { header, .. }) if header == Header::new([word])));
}

/// Connects to a link of this test as its rank 1, with the given secret.
fn dial(link: &Tcp, secret: [u8; 16]) -> io::Result<TcpStream> {
    let mut handshake = Handshake::dialed(TcpStream::connect(address(link))?, Rank(0));
    let me = Credentials { rank: Rank(1), ranks: 2, secret };
    while !matches!(handshake.advance(&me)?, HandshakeStep::Accepted(_)) {}
    handshake.socket.set_nodelay(true)?;
    Ok(handshake.socket)
}

fn encoded(frame: Frame, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    frame.encode(&mut out);
    [&out, bytes].concat()
}

#[test]
fn ranks_that_connect_at_once_share_one_connection() {
    for _ in 0..20 {
        let [mut a, mut b] = job();
        send(&mut a, 1, 7);
        send(&mut b, 0, 8);
        expect(&mut a, 8);
        expect(&mut b, 7);
        assert_eq!(a.peers[0].socket().local_addr().unwrap(), b.peers[0].socket().peer_addr().unwrap());
    }
}

#[test]
fn what_was_accepted_arrives_though_the_sender_never_calls_again() {
    let [mut a, mut b] = job();
    for round in [1, 1000] {
        (0..round).for_each(|word| send(&mut a, 1, word));
        (0..round).for_each(|word| expect(&mut b, word));
    }
    let (from, into) = (memory(32 << 20, 5), memory(32 << 20, 0));
    let remote = Remote { address: into.as_ptr() as u64, key: b.register(into).unwrap() };
    assert_eq!(a.put(to(1), from, Key(0), remote, Token(1)), Ok(Sent::Later));
    send(&mut a, 1, 9);
    expect(&mut b, 9);
    assert!(into.with_bytes(|bytes| bytes.iter().all(|byte| *byte == 5)));
}

#[test]
fn a_lone_send_is_written_before_the_call_returns() {
    let [mut a, mut b] = job();
    send(&mut a, 1, 0);
    expect(&mut b, 0);
    for word in 1..100 {
        assert_eq!(a.poll(|_, _| true), Ok(None));
        send(&mut a, 1, word);
        assert!(a.flushed());
    }
}

#[test]
fn a_flood_is_refused_once_the_buffers_are_full() {
    let [mut a, _b] = job();
    let payload = memory(4096, 1);
    let accepted =
        (0..100_000).take_while(|_| a.send(to(1), &Header::new([0]), payload, None) == Ok(Sent::Done));
    assert!(accepted.count() < 100_000);
    assert!(a.peers[0].connection.outbox().copied() < 300 << 10);
}

#[test]
fn stray_connections_do_not_harm_the_job() {
    let [mut a, mut b] = job();
    let connect = || TcpStream::connect(address(&a)).unwrap();
    let mut silent: Vec<_> = (0..background::CALLERS_MAX + 20).map(|_| connect()).collect();
    let packet = encoded(Frame::Packet { header: Header::new([666]), len: 64 }, &[1; 64]);
    for bytes in [&b"GET / HTTP/1.0\r\n\r\n"[..], &[0; 48], &[0xff; 5000], &packet, &[]] {
        connect().write_all(bytes).unwrap();
    }
    assert!(dial(&a, [0; 16]).is_err(), "a wrong secret is turned away");
    assert_eq!(silent[0].read_to_end(&mut Vec::new()).unwrap(), 16, "the oldest is dropped after the nonce");
    assert_eq!(a.poll(|_, _| true), Ok(None));
    send(&mut b, 0, 1);
    expect(&mut a, 1);
}

#[test]
fn a_listener_that_lacks_the_secret_is_sent_nothing() {
    let [mut a, b] = job();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    b.directory.publish("tcp", listener.local_addr().unwrap().to_string().as_bytes()).unwrap();
    send(&mut a, 1, 1);
    let (mut socket, _) = listener.accept().unwrap();
    socket.write_all(&[0; 32]).unwrap();
    assert!(next(&mut a).unwrap_err().cause.ends_with("does not know the job's secret"));
    assert_eq!(socket.read_to_end(&mut Vec::new()).unwrap(), 48, "only the hello");
}

#[test]
fn a_stream_that_comes_byte_by_byte_is_put_together() {
    let [mut a, _b] = job();
    let mut socket = dial(&a, a.directory.secret()).unwrap();
    let into = memory(40, 0);
    let place = Remote { address: into.as_ptr() as u64 + 3, key: a.register(into).unwrap() };
    let header = Header::new([1, 2, 3]);
    let stream = [
        encoded(Frame::Put { into: place, len: 30 }, &[9; 30]),
        encoded(Frame::Packet { header, len: 5 }, b"hello"),
    ];
    for byte in stream.concat() {
        assert_eq!(a.poll(|_, _| true), Ok(None));
        socket.write_all(&[byte]).unwrap();
    }
    assert_eq!(next(&mut a), Ok(Arrival::Packet { from: Rank(1), header, len: 5, offer: None }));
    assert_eq!(a.peers[0].payload(), b"hello");
    assert_eq!(into.with_bytes(<[u8]>::to_vec), [&[0; 3][..], &[9; 30], &[0; 7]].concat());
}

#[test]
fn every_length_and_handle_from_the_wire_is_checked() {
    let whole = memory(300, 0);
    let start = whole.as_ptr() as u64 + 100;
    let put =
        |address, key, len| encoded(Frame::Put { into: Remote { address, key: Key(key) }, len }, &[1; 101]);
    let get = |address, key, len| encoded(Frame::Get { from: Remote { address, key: Key(key) }, len }, &[]);
    let streams = [
        vec![9; 8],
        vec![1, 7, 0, 0, 0, 0, 0, 0],
        encoded(Frame::Packet { header: Header::new([0]), len: PAYLOAD_BYTES_MAX + 1 }, &[]),
        put(start, 2, 1),
        put(start, 1, 101),
        put(start - 1, 1, 1),
        put(u64::MAX, 1, 2),
        get(start + 100, 1, 1),
        encoded(Frame::Answer { len: 8 }, &[1; 8]),
        put(start, 1, 1)[..20].to_vec(),
    ];
    let causes = streams.map(|stream| {
        let [mut a, _b] = job();
        assert_eq!(a.register(whole.part(100, 100)), Some(Key(1)));
        dial(&a, a.directory.secret()).unwrap().write_all(&stream).unwrap();
        next(&mut a).unwrap_err().cause
    });
    assert_eq!(whole.with_bytes(<[u8]>::to_vec), [0; 300]);
    insta::assert_snapshot!(causes.join("\n"), @r"
    rank 1 sent a malformed frame (kind 9, 9 words)
    rank 1 sent a malformed frame (kind 1, 7 words)
    rank 1 sent a frame of 262145 bytes, where the limit is 262144
    rank 1 named memory that is not registered
    rank 1 named 101 bytes that are not all inside a registration of 100
    rank 1 named 1 bytes that are not all inside a registration of 100
    rank 1 named 2 bytes that are not all inside a registration of 100
    rank 1 named 1 bytes that are not all inside a registration of 100
    rank 1 sent 8 bytes that no get asked for
    lost rank 1: the connection was closed
    ");
}

#[test]
fn a_peer_that_goes_in_mid_transfer_is_named() {
    let [mut a, mut b] = job();
    send(&mut b, 0, 1);
    expect(&mut a, 1);
    let into = memory(32 << 20, 0);
    let remote = Remote { address: into.as_ptr() as u64, key: b.register(into).unwrap() };
    assert_eq!(a.put(to(1), memory(32 << 20, 1), Key(0), remote, Token(1)), Ok(Sent::Later));
    drop(b);
    let error = next(&mut a).unwrap_err();
    assert!(error.peer == Some(Rank(1)) && error.cause.starts_with("lost rank 1: "), "{error}");
}

#[test]
fn a_peer_that_leaves_after_the_end_is_no_error() {
    let [mut a, mut b] = job();
    send(&mut b, 0, 1);
    expect(&mut a, 1);
    b.closing();
    drop(b);
    for _ in 0..5 {
        a.sleep(Duration::from_millis(2)).unwrap();
        assert_eq!(a.poll(|_, _| true), Ok(None));
    }
    assert!(a.peers[0].left);
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_stream_causes_a_panic_or_a_write_outside_its_registration(
        frames in prop::collection::vec((1..6u8, 0..4u8, 0..80u64, 0..200u64, 0..3u64), 1..8),
    ) {
        let [mut a, _b] = job();
        let whole = memory(192, 0);
        a.register(whole.part(64, 64));
        let words = frames.iter().flat_map(|&(kind, count, len, offset, key)| {
            [u64::from(kind) | u64::from(count) << 8 | len << 16, whole.as_ptr() as u64 + offset, key]
        });
        let stream: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let mut socket = dial(&a, a.directory.secret()).unwrap();
        socket.write_all(&stream).unwrap();
        drop(socket);
        while a.poll(|_, _| true).is_ok() && !a.peers.iter().any(|peer| peer.left) {}
        prop_assert!(whole.with_bytes(|bytes| bytes[..64] == [0; 64] && bytes[128..] == [0; 64]));
    }
}
