//! The port that is used, and how it reaches another.

use super::abi::ibv_ah_attr;
use std::fmt;
use std::net::Ipv6Addr;

/// An active port, with what is used on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The device's name, such as `mlx5_0`.
    pub device: String,
    /// The port's number, from 1.
    pub number: u8,
    /// The GID's place in the port's table.
    pub gid_index: u8,
    /// The P_Key's place in the port's table.
    pub partition_index: u16,
    /// The service level of its packets.
    pub service_level: u8,
    /// The traffic class of those that are addressed by GID.
    pub traffic_class: u8,
    /// The longest message.
    pub message_bytes_max: u32,
    pub(super) is_roce_v2: bool,
    pub(super) address: Address,
}

/// What a peer needs to know of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) gid: [u8; 16],
    pub(super) lid: u16,
    /// As verbs numbers it: 1 is 256 bytes, 5 is 4096.
    pub(super) mtu: u8,
    pub(super) partition: PartitionKey,
    pub(super) is_ethernet: bool,
    /// Whether it is an InfiniBand port that is reached only by GID, as a virtual function's may be.
    pub(super) needs_gid: bool,
}

/// A P_Key: a partition's number, and a top bit that is set for a full member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PartitionKey(pub u16);

impl PartitionKey {
    /// The partition. An empty entry of a table has 0.
    pub(super) fn partition(self) -> u16 {
        self.0 & 0x7fff
    }

    pub(super) fn is_full_member(self) -> bool {
        self.0 != self.partition()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { gid, lid, mtu, partition, is_ethernet, .. } = self.address;
        write!(f, "{} port {}, ", self.device, self.number)?;
        if is_ethernet {
            write!(f, "RoCE")?;
        } else {
            let limited = if partition.is_full_member() { "" } else { " (a limited member)" };
            write!(f, "InfiniBand, LID {lid}, P_Key {:#06x}{limited}", partition.0)?;
        }
        write!(f, ", GID {} ({}), MTU {}", self.gid_index, Ipv6Addr::from(gid), 128 << mtu)?;
        write!(f, ", service level {}, traffic class {}", self.service_level, self.traffic_class)
    }
}

impl Port {
    /// The way to a peer: by LID on InfiniBand, and by GID on RoCE and where a port requires it. The fabric
    /// would silently drop the packets to a peer that is refused here.
    pub(super) fn route(&self, to: &Address) -> Result<ibv_ah_attr, String> {
        let from = &self.address;
        let (here, there) = (from.partition.partition(), to.partition.partition());
        if from.is_ethernet != to.is_ethernet {
            return Err("one end uses InfiniBand and the other RoCE".into());
        }
        if !from.is_ethernet && from.gid[..8] != to.gid[..8] {
            return Err(
                "the two ports are in different InfiniBand subnets, and routers are not supported".into()
            );
        }
        if here != there {
            return Err(format!(
                "one end is in partition {here:#06x} and the other in {there:#06x}; name one in RENDEZ_VERBS_PKEY"
            ));
        }
        if !from.partition.is_full_member() && !to.partition.is_full_member() {
            return Err(format!("both ends are limited members of partition {here:#06x}, which cannot talk"));
        }
        let mut route =
            ibv_ah_attr { dlid: to.lid, sl: self.service_level, port_num: self.number, ..Default::default() };
        if from.is_ethernet || from.needs_gid || to.needs_gid {
            let halves = to.gid.as_chunks().0;
            route.is_global = 1;
            route.grh.dgid = [halves[0], halves[1]].map(u64::from_ne_bytes);
            route.grh.sgid_index = self.gid_index;
            route.grh.hop_limit = 64;
            route.grh.traffic_class = self.traffic_class;
        }
        Ok(route)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{VerbsOptions, select};
    use super::*;

    fn port(is_ethernet: bool, gid: &str, key: u16) -> Port {
        let options = VerbsOptions { service_level: 5, traffic_class: 106, ..VerbsOptions::default() };
        select::choose(&[Ok(select::tests::device("hca0", is_ethernet, gid, &[key]))], &options).unwrap()
    }

    #[test]
    fn infiniband_goes_by_lid_at_the_chosen_service_level() {
        let here = port(false, "fe80::1", 0xffff);
        let route = here.route(&Address { lid: 9, ..here.address }).unwrap();
        assert_eq!((route.is_global, route.dlid, route.sl, route.port_num), (0, 9, 5, 1));
        assert_eq!(here.route(&Address { needs_gid: true, ..here.address }).unwrap().is_global, 1);
        assert_eq!(
            here.to_string(),
            "hca0 port 1, InfiniBand, LID 4, P_Key 0xffff, GID 3 (fe80::1), MTU 4096, service level 5, traffic class 106"
        );
    }

    #[test]
    fn roce_goes_by_gid_in_the_chosen_traffic_class() {
        let (here, there) = (port(true, "2001:db8:1::1", 0xffff), port(true, "2001:db8:2::1", 0xffff));
        let route = here.route(&there.address).unwrap();
        assert_eq!((route.is_global, route.grh.sgid_index, route.grh.traffic_class), (1, 3, 106));
        assert_eq!(route.grh.dgid.map(u64::to_ne_bytes).concat(), there.address.gid);
    }

    #[test]
    fn a_peer_that_the_fabric_cannot_reach_is_refused_with_the_reason() {
        let here = port(false, "fe80::1", 0x0002);
        let why = |is_ethernet, gid, key| here.route(&port(is_ethernet, gid, key).address).err();
        assert_eq!(why(false, "fe80::2", 0x8002), None);
        assert!(why(true, "fe80::2", 0x8002).unwrap().contains("the other RoCE"));
        assert!(why(false, "fec0::2", 0x8002).unwrap().contains("different InfiniBand subnets"));
        assert!(why(false, "fe80::2", 0x8003).unwrap().contains("partition 0x0002 and the other in 0x0003"));
        assert!(why(false, "fe80::2", 0x0002).unwrap().contains("limited members"));
    }
}
