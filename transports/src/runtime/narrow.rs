//! Fits a profile to what the links can do.

use crate::Device;
use crate::launch::wire::Failure;
use rendez_protocols::Profile;
use rendez_protocols::link::Abilities;
use rendez_protocols::profile::{Distance, LinkProfile, Rendezvous};

/// The profile on links with these abilities, in the order of [`Distance::ALL`]. It changes how bytes move,
/// and never which sends are buffered: that decides whether a program deadlocks.
pub(super) fn narrow(profile: &Profile, links: [Option<Abilities>; 3]) -> Result<Profile, Failure> {
    let mut profile = profile.clone();
    profile.local.rdma_min = profile.local.heap_bytes_min();
    let wanted = [&mut profile.own, &mut profile.local, &mut profile.remote];
    for ((via, link), can) in Distance::ALL.into_iter().zip(wanted).zip(links) {
        let Some(can) = can else { continue };
        let (eager, most) = (link.eager_limit.saturating_sub(link.header_size), can.send_bytes_max);
        if eager > most {
            let cure = format!("lower {via}.eager_limit to {} or less", most + link.header_size);
            let cause =
                format!("the profile sends {eager} bytes eagerly, but the link's packets hold {most}");
            return Err(Failure::Environment(format!("{cause}: {cure}")));
        }
        fit(link, can);
    }
    profile.remote.offload =
        links[Distance::Remote as usize].is_some_and(|can| can.matches) && may_offload(&profile);
    if profile.has_plug_ins() {
        // A user's protocol may need something that these links lack.
        profile.validate().map_err(|error| Failure::Environment(format!("on these links: {error}")))?;
    }
    Ok(profile)
}

/// Whether a profile's protocols let the link between hosts do the matching. One that can then does.
pub(crate) fn may_offload(profile: &Profile) -> bool {
    Profile { remote: LinkProfile { offload: true, ..profile.remote }, ..profile.clone() }.validate().is_ok()
}

fn fit(link: &mut LinkProfile, can: Abilities) {
    link.first_fragment = link.first_fragment.min(can.send_bytes_max);
    link.fragment_size = link.fragment_size.min(can.send_bytes_max).max(1);
    link.rdma_size = link.rdma_size.min(can.rdma_bytes_max).max(1);
    link.rendezvous = match (link.rendezvous, can.get, can.put) {
        (wanted, true, true) => wanted,
        (Rendezvous::Get | Rendezvous::Both, true, _) => Rendezvous::Get,
        (Rendezvous::Put | Rendezvous::Both, _, true) => Rendezvous::Put,
        _ => Rendezvous::Copy,
    };
    if !can.in_place {
        link.in_place_min = 0;
    }
    if !can.pins {
        (link.registration_cache, link.register_ns, link.register_page_ns) = (0, 0, 0);
    }
}

/// Keeps a link's registration cache within what this host lets it pin.
pub(super) fn limit_cache(link: &mut LinkProfile, device: Option<&impl Device>) {
    let host_max = device.map_or(u64::MAX, Device::pinned_bytes_max).max(1);
    if link.registration_cache_bytes == 0 || link.registration_cache_bytes > host_max {
        link.registration_cache_bytes = host_max;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(can: Abilities, local: LinkProfile) -> Result<LinkProfile, Failure> {
        narrow(&Profile { local, ..Profile::default() }, [None, Some(can), None]).map(|profile| profile.local)
    }

    #[test]
    fn a_protocol_that_the_link_lacks_falls_back_to_what_it_has() {
        let can = Abilities { send_bytes_max: 100, rdma_bytes_max: 1000, get: true, ..Abilities::default() };
        let narrowed = |rendezvous| on(can, LinkProfile { rendezvous, ..LinkProfile::default() }).unwrap();
        assert_eq!(narrowed(Rendezvous::Both).rendezvous, Rendezvous::Get);
        let link = narrowed(Rendezvous::Put);
        assert_eq!((link.rendezvous, link.fragment_size, link.rdma_size), (Rendezvous::Copy, 100, 1000));
    }

    #[test]
    fn an_eager_limit_is_never_lowered_silently() {
        let can = Abilities { send_bytes_max: 100, ..Abilities::default() };
        let eager =
            |eager_limit| on(can, LinkProfile { eager_limit, header_size: 8, ..LinkProfile::default() });
        assert_eq!(eager(108).unwrap().eager_limit, 108);
        assert!(
            matches!(eager(109), Err(Failure::Environment(why)) if why.contains("local.eager_limit to 108"))
        );
    }
}
