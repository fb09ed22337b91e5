//! Which device, port and GID to use, and how one port reaches another.

use super::VerbsOptions;
use super::abi::*;
use super::context::Context;
use std::fmt;
use std::net::Ipv6Addr;

/// An active port, with the GID that is used on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The device's name, such as `mlx5_0`.
    pub device: String,
    /// The port's number, from 1.
    pub number: u8,
    /// The GID's place in the port's table.
    pub gid_index: u8,
    /// The longest message.
    pub message_bytes_max: u32,
    pub(super) address: Address,
}

/// What a peer needs to know of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) gid: [u8; 16],
    pub(super) lid: u16,
    /// As verbs numbers it: 1 is 256 bytes, 5 is 4096.
    pub(super) mtu: u8,
    pub(super) ethernet: bool,
    /// Whether it is an InfiniBand port that is reached only by GID, as a virtual function's may be.
    pub(super) needs_gid: bool,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { gid, lid, mtu, ethernet, .. } = self.address;
        write!(f, "{} port {}, ", self.device, self.number)?;
        if ethernet { write!(f, "RoCE") } else { write!(f, "InfiniBand, LID {lid}") }?;
        write!(f, ", GID {} ({}), MTU {}", self.gid_index, Ipv6Addr::from(gid), 128 << mtu)
    }
}

impl Port {
    /// The first active port that the options allow, InfiniBand before RoCE.
    pub(super) fn choose(options: &VerbsOptions) -> Result<(Context, Port), String> {
        let (mut usable, mut unusable) = (Vec::new(), Vec::new());
        for context in Context::open_all()? {
            match context.and_then(|context| Ok((Port::best_of(&context, options)?, context))) {
                Ok((port, context)) => usable.push((context, port)),
                Err(why) => unusable.push(why),
            }
        }
        usable.into_iter().min_by_key(|(_, port)| port.address.ethernet).ok_or_else(|| match &unusable[..] {
            [] => "this host has no RDMA device, or lacks its provider (Debian: ibverbs-providers)".into(),
            _ => format!("no RDMA port can be used: {}", unusable.join("; ")),
        })
    }

    fn best_of(context: &Context, options: &VerbsOptions) -> Result<Port, String> {
        if let Some(asked) = options.device.as_ref().filter(|asked| **asked != context.name) {
            return Err(format!("{} is not `{asked}`", context.name));
        }
        let numbers =
            (1..=context.limits.phys_port_cnt).filter(|n| options.port.is_none_or(|asked| asked == *n));
        let ports = numbers.map(|number| Port::examine(context, number, options.gid_index));
        let best = ports.min_by_key(|port| port.as_ref().map_or(2, |port| u8::from(port.address.ethernet)));
        best.unwrap_or_else(|| Err(format!("{} has no port {}", context.name, options.port.unwrap_or(1))))
    }

    fn examine(context: &Context, number: u8, gid_index: Option<u8>) -> Result<Port, String> {
        let (device, port) = (context.name.clone(), context.port(number)?);
        if port.state != IBV_PORT_ACTIVE {
            return Err(format!("{device} port {number} is not active"));
        }
        let ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
        let last = if ethernet { (port.gid_tbl_len - 1).clamp(0, 255) as u8 } else { 0 };
        let indexes = gid_index.map_or(0..=last, |index| index..=index);
        let is_v2 = |index| {
            let kind = format!("/sys/class/infiniband/{device}/ports/{number}/gid_attrs/types/{index}");
            std::fs::read_to_string(kind).is_ok_and(|kind| kind.contains("v2"))
        };
        let gids = indexes.filter_map(|index| Some((index, context.gid(number, index)?)));
        let Some((gid_index, gid)) = gids.min_by_key(|(index, gid)| demerits(*gid, is_v2(*index))) else {
            let which = gid_index.map(|index| format!(" at index {index}")).unwrap_or_default();
            return Err(format!("{device} port {number} has no GID{which}"));
        };
        let needs_gid = port.flags & IBV_QPF_GRH_REQUIRED != 0;
        let address = Address { gid, lid: port.lid, mtu: port.active_mtu as u8, ethernet, needs_gid };
        Ok(Port { device, number, gid_index, message_bytes_max: port.max_msg_sz, address })
    }

    /// The way to a peer: by LID within an InfiniBand subnet, and otherwise by GID.
    pub(super) fn route(&self, to: &Address) -> Result<ibv_ah_attr, String> {
        let from = &self.address;
        if from.ethernet != to.ethernet {
            return Err("one end uses InfiniBand and the other RoCE".into());
        }
        let mut route = ibv_ah_attr { dlid: to.lid, port_num: self.number, ..Default::default() };
        if from.ethernet || from.needs_gid || to.needs_gid || from.gid[..8] != to.gid[..8] {
            let halves = to.gid.as_chunks().0;
            route.is_global = 1;
            route.grh.dgid = [halves[0], halves[1]].map(u64::from_ne_bytes);
            route.grh.sgid_index = self.gid_index;
            route.grh.hop_limit = 64;
        }
        Ok(route)
    }
}

/// The best GID is one that routers carry: RoCE v2, not link-local, IPv4 for choice.
fn demerits(gid: [u8; 16], is_v2: bool) -> (bool, bool, bool) {
    let ip = Ipv6Addr::from(gid);
    let v4 = ip.to_ipv4_mapped();
    (!is_v2, v4.map_or(ip.is_unicast_link_local(), |v4| v4.is_link_local()), v4.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(gid: &str, lid: u16, ethernet: bool) -> Port {
        let gid = gid.parse::<Ipv6Addr>().unwrap().octets();
        let address = Address { gid, lid, mtu: 5, ethernet, needs_gid: false };
        Port { device: "hca0".into(), number: 2, gid_index: 3, message_bytes_max: 1 << 30, address }
    }

    #[test]
    fn infiniband_goes_by_lid_within_a_subnet() {
        let here = port("fe80::1", 4, false);
        let route = here.route(&port("fe80::2", 9, false).address).unwrap();
        assert_eq!((route.is_global, route.dlid, route.port_num), (0, 9, 2));
        assert_eq!(here.route(&port("fec0::2", 9, false).address).unwrap().is_global, 1);
        assert_eq!(here.route(&Address { needs_gid: true, ..here.address }).unwrap().is_global, 1);
        assert_eq!(here.to_string(), "hca0 port 2, InfiniBand, LID 4, GID 3 (fe80::1), MTU 4096");
    }

    #[test]
    fn roce_goes_by_gid_and_never_to_infiniband() {
        let (here, there) = (port("::ffff:192.0.2.1", 0, true), port("::ffff:192.0.2.2", 0, true));
        let route = here.route(&there.address).unwrap();
        assert_eq!((route.is_global, route.grh.sgid_index), (1, 3));
        assert_eq!(route.grh.dgid.map(u64::to_ne_bytes).concat(), there.address.gid);
        assert!(here.route(&port("fe80::2", 9, false).address).is_err());
    }

    #[test]
    fn a_routable_roce_v2_gid_is_preferred() {
        let best_first = [
            ("::ffff:192.0.2.1", true),
            ("2001:db8::1", true),
            ("fe80::1", true),
            ("::ffff:192.0.2.1", false),
        ];
        assert!(
            best_first
                .map(|(gid, v2)| demerits(port(gid, 0, true).address.gid, v2))
                .is_sorted_by(|a, b| a < b)
        );
    }
}
