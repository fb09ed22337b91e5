//! Which address a rank listens on.

use super::TcpOptions;
use std::net::{IpAddr, Ipv4Addr};

/// Interfaces with these names usually lead only to containers and guests on the same host.
const INTERNAL: [&str; 6] = ["docker", "virbr", "br-", "cni", "podman", "lxcbr"];

/// Loopback for a job on one host; otherwise the interface that was named, or the likeliest one.
pub(crate) fn listening(spans_hosts: bool, options: &TcpOptions) -> Result<IpAddr, String> {
    if !spans_hosts {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    let all = if_addrs::get_if_addrs().map_err(|error| format!("cannot list the interfaces: {error}"))?;
    let usable: Vec<_> = all
        .iter()
        .filter(|interface| !(interface.ip().is_ipv6() && interface.is_link_local()))
        .map(|interface| Candidate { name: &interface.name, ip: interface.ip(), up: interface.is_oper_up() })
        .collect();
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    choose(&usable, options.interface.as_deref(), default_route(&routes))
}

struct Candidate<'a> {
    name: &'a str,
    ip: IpAddr,
    up: bool,
}

fn default_route(table: &str) -> Option<&str> {
    table.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        fields.next().filter(|_| fields.next() == Some("00000000"))
    })
}

fn choose(all: &[Candidate<'_>], named: Option<&str>, routed: Option<&str>) -> Result<IpAddr, String> {
    let allowed = |it: &&Candidate<'_>| match named {
        Some(name) => it.name == name || name.parse() == Ok(it.ip),
        None => !it.ip.is_loopback(),
    };
    let internal = |name: &str| INTERNAL.iter().any(|prefix| name.starts_with(prefix));
    let demerits =
        |it: &&Candidate<'_>| (!it.up, internal(it.name), Some(it.name) != routed, it.ip.is_ipv6());
    all.iter().filter(allowed).min_by_key(demerits).map(|it| it.ip).ok_or_else(|| {
        let have = all.iter().map(|it| format!("{} ({})", it.name, it.ip)).collect::<Vec<_>>().join(", ");
        match named {
            Some(name) => format!("this host has no interface `{name}`; it has {have}"),
            None => format!("the job spans hosts, but this one has only {have}"),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> Vec<Candidate<'static>> {
        [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("ib0", "10.1.0.7"), ("eth0", "192.0.2.7")]
            .map(|(name, ip)| Candidate { name, ip: ip.parse().unwrap(), up: true })
            .into()
    }

    #[test]
    fn one_host_uses_loopback_whatever_is_named() {
        let options = TcpOptions { interface: Some("eth0".into()) };
        assert!(listening(false, &options).unwrap().is_loopback());
    }

    #[test]
    fn the_default_route_is_preferred_and_container_bridges_are_not() {
        let table = "Iface\tDestination\tGateway\nib0\t0000010A\t00000000\neth0\t00000000\t010200C0\n";
        assert_eq!(choose(&host(), None, default_route(table)).unwrap().to_string(), "192.0.2.7");
        assert_eq!(choose(&host(), None, None).unwrap().to_string(), "10.1.0.7");
    }

    #[test]
    fn an_interface_is_named_or_given_by_address() {
        for name in ["ib0", "10.1.0.7"] {
            assert_eq!(choose(&host(), Some(name), Some("eth0")).unwrap().to_string(), "10.1.0.7");
        }
        let error = choose(&host()[..1], Some("eth9"), None).unwrap_err();
        assert_eq!(error, "this host has no interface `eth9`; it has lo (127.0.0.1)");
        let error = choose(&host()[..1], None, None).unwrap_err();
        assert_eq!(error, "the job spans hosts, but this one has only lo (127.0.0.1)");
    }
}
