//! `rendez doctor`: which mechanisms this machine has, and which one each message size will use.

use super::output;
use rendez::model::MESSAGE_BYTES_MAX;
use rendez::model::units::format_size;
use rendez::protocols::profile::{LinkProfile, Rendezvous};
use rendez::transports::ofi::{self, OfiOptions};
use rendez::transports::shm::Support;
use rendez::transports::tcp::{self, TcpOptions};
use rendez::transports::verbs::{self, VerbsOptions};
use rendez::transports::{Transport, udp};
use rendez::{InputError, Profile};
use serde::Serialize;
use std::fmt;

#[derive(clap::Args)]
pub struct Args {
    /// The profile whose choices by size are shown
    #[arg(long, value_name = "NAME|FILE", default_value = "native")]
    profile: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    available: bool,
    /// What it is for, or why it is unavailable.
    detail: String,
}

/// How messages move from a size up to the next band's.
#[derive(Debug, PartialEq, Serialize)]
struct Band {
    from_bytes: u64,
    how: String,
}

#[derive(Serialize)]
struct Path {
    name: &'static str,
    bands: Vec<Band>,
}

#[derive(Serialize)]
struct Diagnosis {
    mechanisms: Vec<Finding>,
    profile: String,
    paths: Vec<Path>,
}

pub fn main(args: &Args) -> Result<(), InputError> {
    let support = Support::probe();
    let transports =
        [Transport::Shm, Transport::Tcp, Transport::Verbs, Transport::Ofi].map(|it| transport(it, &support));
    let diagnosis = Diagnosis::new(&Profile::load(&args.profile)?, &support, transports);
    let json = || serde_json::to_string(&diagnosis).expect("a diagnosis is plain data") + "\n";
    output::print(&if args.json { json() } else { diagnosis.to_string() })
}

/// What a transport would use here, or why it cannot run.
pub fn transport(transport: Transport, support: &Support) -> Result<String, String> {
    match transport {
        Transport::Shm => support.segments.clone().map(|()| "rings in memfd segments".into()),
        Transport::Tcp => tcp::probe(&TcpOptions::from_env())
            .map(|()| "sockets; loopback within one host".into())
            .map_err(|error| error.cause),
        Transport::Udp => {
            udp::probe().map(|()| "datagrams under a reliability layer".into()).map_err(|error| error.cause)
        }
        Transport::Ofi => {
            OfiOptions::from_env().and_then(|options| ofi::probe(&options)).map_err(|error| error.cause)
        }
        Transport::Verbs => (VerbsOptions::from_env().and_then(|options| verbs::probe(&options)))
            .map(|probe| probe.to_string())
            .map_err(|error| error.cause),
    }
}

impl Diagnosis {
    fn new(
        profile: &Profile,
        support: &Support,
        [shm, tcp, verbs, ofi]: [Result<String, String>; 4],
    ) -> Diagnosis {
        let (local, remote) = (&profile.local, &profile.remote);
        let direct = |works: &Result<(), String>, from, how| works.is_ok().then_some((from, how));
        let rendezvous = match remote.rendezvous {
            Rendezvous::Get | Rendezvous::Both => Rendezvous::Get,
            Rendezvous::Put | Rendezvous::Copy => Rendezvous::Copy,
        };
        let without_puts = LinkProfile { rendezvous, ..*remote };
        let measured_from = local.heap_bytes_min().max(rendez_transports::shm::MEASURED_CMA_BYTES_MIN as u64);
        let (cma_from, cma) = match measured_from < local.rdma_min {
            true => (measured_from, "CMA, while that measures faster than fragments"),
            false => (local.rdma_min, "CMA"),
        };
        let paths = [
            (&shm, "shared memory, ordinary buffers", bands(local, direct(&support.cma, cma_from, cma))),
            (
                &shm.clone().and(support.heap.clone().map(|()| String::new())),
                "shared memory, buffers in the shared heap",
                bands(local, Some((local.heap_bytes_min(), "loads and stores"))),
            ),
            (&tcp, "TCP", bands(remote, Some((remote.rdma_min, "the socket, in place")))),
            (&verbs, "verbs", bands(remote, Some((remote.rdma_min, "RDMA")))),
            (&ofi, "libfabric", bands(&without_puts, Some((remote.rdma_min, "a tagged receive")))),
        ];
        let paths = paths
            .into_iter()
            .filter(|path| path.0.is_ok())
            .map(|(_, name, bands)| Path { name, bands })
            .collect();
        let used = |works: &Result<(), String>, purpose: &str| works.clone().map(|()| purpose.to_string());
        let findings = [
            ("shared memory", shm),
            ("shared heap", used(&support.heap, "single copy by loads and stores")),
            ("CMA", used(&support.cma, "single copy by process_vm_readv and process_vm_writev")),
            ("membarrier", used(&support.membarrier, "a sender needs no fence")),
            ("TCP", tcp),
            ("verbs", verbs),
            ("libfabric", ofi),
        ];
        let finding = |(name, found): (_, Result<_, _>)| Finding {
            name,
            available: found.is_ok(),
            detail: found.unwrap_or_else(|why| why),
        };
        Diagnosis { mechanisms: findings.map(finding).into(), profile: profile.name.clone(), paths }
    }
}

/// A link's protocols by size. `direct` is the size from which it may get or put, and the means.
fn bands(link: &LinkProfile, direct: Option<(u64, &str)>) -> Vec<Band> {
    let long = link.eager_below();
    let copied = format!("rendezvous, copied in and out in fragments of {}", format_size(link.fragment_size));
    let mut bands = vec![
        Band { from_bytes: 0, how: "eager, copied in and out".into() },
        Band { from_bytes: long, how: copied },
    ];
    let who = match link.rendezvous {
        Rendezvous::Copy => None,
        Rendezvous::Get => Some("the receiver reads"),
        Rendezvous::Put => Some("the sender writes"),
        Rendezvous::Both => Some("each side copies half"),
    };
    if let Some((who, (from, means))) = who.zip(direct).filter(|(_, (from, _))| *from < MESSAGE_BYTES_MAX) {
        bands.push(Band { from_bytes: from.max(long).max(1), how: format!("rendezvous, {who} by {means}") });
    }
    // Of two bands that start together, the later one holds.
    bands.reverse();
    bands.dedup_by_key(|band| band.from_bytes);
    bands.reverse();
    bands
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { name, available, detail } in &self.mechanisms {
            writeln!(f, "{name:15}{:5}{detail}", if *available { "yes" } else { "no" })?;
        }
        for Path { name, bands } in &self.paths {
            writeln!(f, "\n{name}, under {}:", self.profile)?;
            for (index, band) in bands.iter().enumerate() {
                let sizes = match (band.from_bytes, bands.get(index + 1).map(|next| next.from_bytes)) {
                    (0, None) => "every size".into(),
                    (_, None) => "longer".into(),
                    (_, Some(next)) if next % 1024 == 0 => format!("below {}", format_size(next)),
                    (_, Some(next)) => format!("up to {}", format_size(next - 1)),
                };
                writeln!(f, "  {sizes:18}{}", band.how)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnose(cma: Result<(), String>) -> String {
        let support = Support { segments: Ok(()), cma, heap: Ok(()), membarrier: Ok(()) };
        let transports = [
            Ok("rings".into()),
            Err("no sockets".into()),
            Err("no device".into()),
            Err("no provider".into()),
        ];
        Diagnosis::new(&Profile::builtin("openmpi-5-sm").unwrap(), &support, transports).to_string()
    }

    #[test]
    fn where_cma_is_forbidden_it_says_why_and_long_messages_are_copied() {
        assert!(diagnose(Ok(())).contains("longer            rendezvous, the receiver reads by CMA"));
        insta::assert_snapshot!(diagnose(Err("a seccomp filter forbids it".into())), @"
        shared memory  yes  rings
        shared heap    yes  single copy by loads and stores
        CMA            no   a seccomp filter forbids it
        membarrier     yes  a sender needs no fence
        TCP            no   no sockets
        verbs          no   no device
        libfabric      no   no provider

        shared memory, ordinary buffers, under openmpi-5-sm:
          up to 4,016 B     eager, copied in and out
          longer            rendezvous, copied in and out in fragments of 32 KiB

        shared memory, buffers in the shared heap, under openmpi-5-sm:
          up to 4,016 B     eager, copied in and out
          longer            rendezvous, the receiver reads by loads and stores
        ");
    }

    #[test]
    fn a_link_that_sends_nothing_eagerly_has_no_eager_band() {
        let bands = bands(&LinkProfile::default(), None);
        assert!(bands.len() == 1 && bands[0].from_bytes == 0 && bands[0].how.starts_with("rendezvous"));
    }
}
