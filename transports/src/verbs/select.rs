//! Chooses the device, the port, the GID and the partition. It only reads descriptions, and calls no library.

use super::VerbsOptions;
use super::port::{Address, PartitionKey, Port};
use std::net::Ipv6Addr;

/// What a device says of itself.
#[derive(Clone, Debug)]
pub(super) struct DeviceInfo {
    pub name: String,
    pub protocol: Protocol,
    pub has_shared_receive_queues: bool,
    /// From port 1 up.
    pub ports: Vec<PortInfo>,
}

/// The transport protocol that a device speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    /// InfiniBand's, which RoCE shares.
    InfiniBand,
    /// iWARP, whose queue pairs only the RDMA connection manager can join.
    IWarp,
    /// One with no reliable connections, as on EFA and usNIC.
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct PortInfo {
    pub is_active: bool,
    pub is_ethernet: bool,
    pub needs_gid: bool,
    pub lid: u16,
    pub mtu: u8,
    pub message_bytes_max: u32,
    pub gids: Vec<Gid>,
    /// The P_Key table, by index.
    pub partitions: Vec<PartitionKey>,
}

/// An entry of a port's GID table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gid {
    pub index: u8,
    pub bytes: [u8; 16],
    pub is_roce_v2: bool,
}

/// The best port that the options allow, or why each was passed over. A full member of its partition comes
/// before a limited one, then InfiniBand before RoCE, and then the first listed.
pub(super) fn choose(devices: &[Result<DeviceInfo, String>], options: &VerbsOptions) -> Result<Port, String> {
    let (mut usable, mut reasons) = (Vec::new(), Vec::new());
    for device in devices {
        let ports = device.as_ref().map_err(String::clone).and_then(|device| ports_of(device, options));
        for port in ports.unwrap_or_else(|why| vec![Err(why)]) {
            match port {
                Ok(port) => usable.push(port),
                Err(why) => reasons.push(why),
            }
        }
    }
    let demerits = |port: &Port| (!port.address.partition.is_full_member(), port.address.is_ethernet);
    usable.into_iter().min_by_key(demerits).ok_or_else(|| match &reasons[..] {
        [] => "this host has no RDMA device, or lacks its provider (Debian: ibverbs-providers)".into(),
        _ => format!("no RDMA port can be used: {}", reasons.join("; ")),
    })
}

/// Each of a device's ports that the options name, unless the whole device is of no use.
fn ports_of(device: &DeviceInfo, options: &VerbsOptions) -> Result<Vec<Result<Port, String>>, String> {
    let name = &device.name;
    if let Some(asked) = options.device.as_ref().filter(|asked| *asked != name) {
        return Err(format!("{name} is not `{asked}`"));
    }
    match device.protocol {
        Protocol::IWarp => {
            return Err(format!("{name} is an iWARP device, and only InfiniBand and RoCE are supported"));
        }
        Protocol::Other => return Err(format!("{name} has no reliable connections")),
        Protocol::InfiniBand if !device.has_shared_receive_queues => {
            return Err(format!("{name} has no shared receive queues"));
        }
        Protocol::InfiniBand => {}
    }
    let named =
        (1..=u8::MAX).zip(&device.ports).filter(|(number, _)| options.port.is_none_or(|it| it == *number));
    let examined = |(number, port)| {
        examine(name, number, port, options).map_err(|why| format!("{name} port {number} {why}"))
    };
    let ports: Vec<_> = named.map(examined).collect();
    if ports.is_empty() {
        Err(format!("{name} has no port {}", options.port.unwrap_or(1)))
    } else {
        Ok(ports)
    }
}

fn examine(device: &str, number: u8, port: &PortInfo, options: &VerbsOptions) -> Result<Port, String> {
    if !port.is_active {
        return Err("is not active".into());
    }
    let gid = choose_gid(&port.gids, options.gid_index)?;
    let (partition_index, partition) = choose_partition(&port.partitions, options.partition)?;
    let &PortInfo { is_ethernet, needs_gid, lid, mtu, message_bytes_max, .. } = port;
    Ok(Port {
        device: device.into(),
        number,
        gid_index: gid.index,
        partition_index,
        service_level: options.service_level,
        traffic_class: options.traffic_class,
        message_bytes_max,
        is_roce_v2: gid.is_roce_v2,
        address: Address { gid: gid.bytes, lid, mtu, partition, is_ethernet, needs_gid },
    })
}

/// The best GID is one that routers carry: RoCE v2, not link-local, IPv4 for choice.
fn choose_gid(gids: &[Gid], asked: Option<u8>) -> Result<Gid, String> {
    let demerits = |gid: &&Gid| {
        let ip = Ipv6Addr::from(gid.bytes);
        let v4 = ip.to_ipv4_mapped();
        (!gid.is_roce_v2, v4.map_or(ip.is_unicast_link_local(), |v4| v4.is_link_local()), v4.is_none())
    };
    let best = gids.iter().filter(|gid| asked.is_none_or(|index| index == gid.index)).min_by_key(demerits);
    best.copied()
        .ok_or_else(|| asked.map_or("has no GID".into(), |index| format!("has no GID at index {index}")))
}

/// The first partition of which the port is a full member, or else the first of which it is a limited one.
/// On a partitioned fabric, index 0 is often a limited membership that reaches only the subnet manager.
fn choose_partition(table: &[PartitionKey], asked: Option<u16>) -> Result<(u16, PartitionKey), String> {
    let is_allowed = |key: PartitionKey| {
        key.partition() != 0 && asked.is_none_or(|asked| PartitionKey(asked).partition() == key.partition())
    };
    let allowed = (0..=u16::MAX).zip(table.iter().copied()).filter(|(_, key)| is_allowed(*key));
    allowed.min_by_key(|(_, key)| !key.is_full_member()).ok_or_else(|| {
        asked.map_or("is in no partition".into(), |asked| format!("is not in partition {asked:#06x}"))
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    fn gid(index: u8, text: &str, is_roce_v2: bool) -> Gid {
        Gid { index, bytes: text.parse::<Ipv6Addr>().unwrap().octets(), is_roce_v2 }
    }

    pub(in crate::verbs) fn device(name: &str, is_ethernet: bool, address: &str, keys: &[u16]) -> DeviceInfo {
        let port = PortInfo {
            is_active: true,
            is_ethernet,
            needs_gid: false,
            lid: 4,
            mtu: 5,
            message_bytes_max: 1 << 30,
            gids: vec![gid(3, address, is_ethernet)],
            partitions: keys.iter().copied().map(PartitionKey).collect(),
        };
        DeviceInfo {
            name: name.into(),
            protocol: Protocol::InfiniBand,
            has_shared_receive_queues: true,
            ports: vec![port],
        }
    }

    fn roce(name: &str) -> DeviceInfo {
        device(name, true, "::ffff:192.0.2.1", &[0xffff])
    }

    fn chosen(devices: &[DeviceInfo], options: VerbsOptions) -> Result<Port, String> {
        choose(&devices.iter().cloned().map(Ok).collect::<Vec<_>>(), &options)
    }

    #[test]
    fn devices_that_cannot_carry_the_link_are_passed_over_with_their_reasons() {
        let mut down = roce("mlx5_0");
        down.ports[0].is_active = false;
        let mut devices = vec![
            DeviceInfo { protocol: Protocol::Other, ..device("efa_0", false, "fe80::1", &[0xffff]) },
            DeviceInfo { protocol: Protocol::IWarp, ..roce("cxgb4_0") },
            DeviceInfo { has_shared_receive_queues: false, ..roce("irdma0") },
            down,
        ];
        assert_eq!(
            chosen(&devices, VerbsOptions::default()).unwrap_err(),
            "no RDMA port can be used: efa_0 has no reliable connections; \
             cxgb4_0 is an iWARP device, and only InfiniBand and RoCE are supported; \
             irdma0 has no shared receive queues; mlx5_0 port 1 is not active"
        );
        devices.push(roce("mlx5_1"));
        assert_eq!(chosen(&devices, VerbsOptions::default()).unwrap().device, "mlx5_1");
        let named = VerbsOptions { device: Some("irdma0".into()), ..VerbsOptions::default() };
        assert!(chosen(&devices, named).unwrap_err().contains("irdma0 has no shared receive queues"));
    }

    #[test]
    fn infiniband_comes_before_roce_unless_it_is_only_a_limited_member() {
        let best = |key| chosen(&[roce("a"), device("b", false, "fe80::1", &[key])], VerbsOptions::default());
        assert_eq!([0xffff, 0x7fff].map(|key| best(key).unwrap().device), ["b", "a"]);
    }

    #[test]
    fn the_first_full_membership_is_chosen_unless_a_partition_is_named() {
        let index = |table: &[u16], asked| {
            let table: Vec<_> = table.iter().copied().map(PartitionKey).collect();
            choose_partition(&table, asked).map(|(index, _)| index)
        };
        let table = [0x7fff, 0x8000, 0, 0x0005, 0x8002, 0x8005];
        assert_eq!(
            [None, Some(5), Some(0x8005), Some(0x7fff)].map(|asked| index(&table, asked)),
            [4, 5, 5, 0].map(Ok)
        );
        assert_eq!(index(&table[1..4], None), Ok(2));
        assert_eq!(index(&table, Some(9)).unwrap_err(), "is not in partition 0x0009");
        assert_eq!(index(&table[1..3], None).unwrap_err(), "is in no partition");
    }

    #[test]
    fn a_routable_roce_v2_gid_is_preferred() {
        let worst_first = [
            gid(0, "::ffff:192.0.2.1", false),
            gid(1, "fe80::1", true),
            gid(2, "2001:db8::1", true),
            gid(3, "::ffff:192.0.2.1", true),
        ];
        for last in 0..4 {
            assert_eq!(choose_gid(&worst_first[..=last], None).unwrap().index, last as u8);
        }
        assert_eq!(choose_gid(&worst_first, Some(1)).unwrap().index, 1);
    }
}
