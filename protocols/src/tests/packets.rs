//! Headers survive the wire, and nothing else passes for one.

use crate::link::{Header, Key, Remote};
use crate::packet::{Access, Announcement, FlowPacket, Head, Packet, TransferPacket, Turn};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use rendez_model::{Comm, MESSAGE_BYTES_MAX, Tag};

#[test]
fn every_packet_comes_back_as_it_was_sent() {
    let (send, recv, len, offset) = (u32::MAX, 77, MESSAGE_BYTES_MAX, 5);
    let remote = Remote { address: u64::MAX, key: Key(1 << 63) };
    let mut packets = vec![
        Packet::Transfer(TransferPacket::Cancelled { send }),
        Packet::Transfer(TransferPacket::Ack { send, recv, end: len }),
        Packet::Transfer(TransferPacket::Fragment { recv, offset }),
        Packet::Transfer(TransferPacket::FragmentAck { send }),
        Packet::Transfer(TransferPacket::Put { send, recv, offset, len, into: remote }),
        Packet::Transfer(TransferPacket::Placed { recv, len }),
        Packet::Transfer(TransferPacket::Taken { send, len }),
        Packet::Flow(FlowPacket::Grant { bytes: 9, packets: 4 }),
        Packet::Promote,
        Packet::Flow(FlowPacket::Connect),
    ];
    for turn in [Turn::Now, Turn::Numbered(u16::MAX), Turn::Numbered(0), Turn::Promoted] {
        packets.push(Packet::Cancel(turn, send));
        let acknowledged = Head {
            comm: Comm::MAX,
            tag: Tag::MAX,
            overtaking: true,
            acknowledge: Some(send),
            rendezvous: None,
        };
        packets.push(Packet::Head(turn, acknowledged));
        for access in [None, Some(Access::Copy), Some(Access::Put), Some(Access::Get(remote))] {
            let rendezvous = access.map(|access| Announcement { send, size: len, access });
            let head = |overtaking, comm| {
                Packet::Head(turn, Head { comm, tag: Tag::MAX, overtaking, acknowledge: None, rendezvous })
            };
            packets.extend([head(true, Comm::MAX), head(false, Comm(u32::MAX))]);
        }
    }
    for packet in packets {
        let header = packet.encode();
        assert_eq!(Packet::decode(&header), Some(packet));
        let plain = match packet {
            Packet::Head(Turn::Now, head) if head.rendezvous.is_none() && head.acknowledge.is_none() => {
                Some(head)
            }
            _ => None,
        };
        assert_eq!(Head::plain(&header), plain);
        assert_eq!(header.used().len(), usize::from(header.len));
        assert_eq!(
            header.label().is_some(),
            matches!(packet, Packet::Head(_, head) if head.comm == Comm::MAX)
        );
        assert_eq!(Packet::decode(&Header { len: header.len - 1, ..header }), None);
    }
}

/// A header with few bits set is the likeliest to pass for a packet.
#[test]
fn any_words_are_refused_or_mean_one_packet() {
    let mut runner = TestRunner::deterministic();
    let word = (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift);
    let headers = (prop::array::uniform6(word), 0..8u8);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let (words, len) = headers.new_tree(&mut runner).unwrap().current();
        if let Some(packet) = Packet::decode(&Header { words, len }) {
            assert_eq!((Packet::decode(&packet.encode()), packet.encode().len), (Some(packet), len));
            accepted += 1;
        }
    }
    assert!(accepted > 2_000, "only {accepted} were packets");
}

#[test]
fn unknown_kinds_and_impossible_sizes_are_refused() {
    assert_eq!(Packet::decode(&Header::new([12])), None);
    assert_eq!(
        Packet::decode(
            &Packet::Transfer(TransferPacket::Placed { recv: 0, len: MESSAGE_BYTES_MAX + 1 }).encode()
        ),
        None
    );
}
