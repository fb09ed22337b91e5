//! How a libfabric link is set up.

use crate::runtime::may_offload;
use crate::settings::{number, variable};
use crate::tcp::TcpOptions;
use rendez_protocols::Profile;
use rendez_protocols::link::LinkError;

/// The most that [`OfiOptions::payload_bytes`] can be.
pub(super) const PAYLOAD_BYTES_MAX: u32 = 1 << 20;

/// How an [`Ofi`](super::Ofi) link is set up. All but `domain` and `interface` must be alike on every rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OfiOptions {
    /// The provider, such as `efa`, `cxi` or `tcp;ofi_rxm`. The default is the first that libfabric offers.
    pub provider: Option<String>,
    /// The provider's domain, which is usually a network card. The default is the one at `interface`'s address, or
    /// else the first.
    pub domain: Option<String>,
    /// The interface for a provider that has IP addresses, chosen as for TCP.
    pub interface: TcpOptions,
    /// The longest payload of a packet, at most 1 MiB.
    pub payload_bytes: u32,
    /// Whether the provider matches messages with receives. If not, the engine does.
    pub matches: bool,
    /// Uses no more of a tag's bits than these, as on a provider with narrower tags.
    pub tag_bits_max: u32,
    /// Whether a receive may be in two pieces, where the provider allows that. The second takes the end of a message
    /// that is too long, since some providers break the connection over one.
    pub scatters: bool,
}

impl Default for OfiOptions {
    fn default() -> Self {
        OfiOptions {
            provider: None,
            domain: None,
            interface: TcpOptions::default(),
            payload_bytes: 64 << 10,
            matches: true,
            tag_bits_max: u64::BITS,
            scatters: true,
        }
    }
}

impl OfiOptions {
    /// The defaults, changed by the `RENDEZ_OFI_` variables and by [`TcpOptions::from_env`].
    pub fn from_env() -> Result<OfiOptions, LinkError> {
        Ok(OfiOptions {
            provider: variable("RENDEZ_OFI_PROVIDER"),
            domain: variable("RENDEZ_OFI_DOMAIN"),
            interface: TcpOptions::from_env(),
            matches: number("RENDEZ_OFI_MATCHING", 1u8)? != Some(0),
            ..OfiOptions::default()
        })
    }

    /// The same options with packets that hold whatever a profile sends eagerly, as far as they can, and with
    /// matching left to the engine if the profile's protocols need that.
    pub fn fitted_to(self, profile: &Profile) -> OfiOptions {
        let eager = profile.remote.eager_limit.saturating_sub(profile.remote.header_size);
        let payload_bytes = self.payload_bytes.max(eager.min(PAYLOAD_BYTES_MAX.into()) as u32);
        OfiOptions { payload_bytes, matches: self.matches && may_offload(profile), ..self }
    }
}
