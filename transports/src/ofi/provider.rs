//! Asks libfabric for a provider that can carry the link, and chooses one of its domains.
#![allow(unsafe_code)]

use super::OfiOptions;
use super::abi::*;
use std::ffi::{CStr, CString, c_char};
use std::net::IpAddr;
use std::ptr::{null, null_mut};

/// What the link needs to know of a provider's domain.
#[derive(Clone, Debug, Default)]
pub(super) struct Domain {
    pub provider: String,
    pub name: String,
    /// Its address, if that is an IP address.
    pub ip: Option<IpAddr>,
    pub tag_bits: u32,
    /// The longest message that can be sent with no completion.
    pub inject_bytes_max: usize,
    pub message_bytes_max: usize,
    /// How many receives can be posted at once.
    pub receives_max: usize,
    /// In how many pieces a receive's buffer can be.
    pub pieces_max: usize,
}

/// A list of `fi_info`, which is freed when this is dropped.
pub(super) struct Info {
    pub api: &'static Api,
    pub first: *mut fi_info,
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: libfabric made the list, and nothing else frees it.
        unsafe { (self.api.fi_freeinfo)(self.first) }
    }
}

impl Info {
    /// A copy of one entry, or a blank one for null.
    ///
    /// # Safety
    /// The entry is null, or is in a list that is alive.
    unsafe fn copy(api: &'static Api, entry: *const fi_info) -> Result<Info, String> {
        // SAFETY: The caller's promise.
        let first = unsafe { (api.fi_dupinfo)(entry) };
        if first.is_null() { Err("out of memory".into()) } else { Ok(Info { api, first }) }
    }
}

/// The domain that the options ask for. With `directed`, its receives can name their sender.
pub(super) fn choose(
    options: &OfiOptions,
    spans_hosts: bool,
    directed: bool,
) -> Result<(Info, Domain), String> {
    let (api, mut first) = (api()?, null_mut());
    // A provider leaves out its loopback domain if it is asked to reach other hosts.
    let reach = FI_LOCAL_COMM | if spans_hosts { FI_REMOTE_COMM } else { 0 };
    let hints = hints(api, options, reach | if directed { FI_DIRECTED_RECV } else { 0 })?;
    // SAFETY: The hints are a valid entry, and `first` can be written.
    match -unsafe { (api.fi_getinfo)(VERSION, null(), null(), 0, hints.first, &mut first) } {
        0 => {}
        FI_ENODATA => {
            let which = options.provider.as_ref().map_or(String::new(), |name| format!(" named `{name}`"));
            let also = if directed { ", and receives that name their sender" } else { "" };
            return Err(format!(
                "no provider{which} has reliable, ordered, tagged messages with 4 bytes of completion data{also}; \
                 `fi_info -t FI_EP_RDM -c FI_TAGGED` lists those that may"
            ));
        }
        error => return Err(format!("fi_getinfo failed: {}", api.error_text(error))),
    }
    let list = Info { api, first };
    // SAFETY: Each entry of the list is valid, and points to the next or to null.
    let entries: Vec<_> =
        unsafe { std::iter::successors(list.first.as_ref(), |it| it.next.as_ref()).collect() };
    // SAFETY: libfabric filled in every entry.
    let domains: Vec<_> = entries.iter().map(|entry| unsafe { describe(entry) }).collect();
    let ip = crate::tcp::listening(spans_hosts, &options.interface);
    let index = pick(&domains, options.domain.as_deref(), ip.ok())?;
    let mut domain = domains[index].clone();
    domain.tag_bits = domain.tag_bits.min(options.tag_bits_max);
    // SAFETY: The list is alive.
    Ok((unsafe { Info::copy(api, entries[index]) }?, domain))
}

/// What the link asks for, and the modes that it can work in.
fn hints(api: &'static Api, options: &OfiOptions, capabilities: u64) -> Result<Info, String> {
    let name = options.provider.as_deref().map(CString::new).transpose();
    let name = name.map_err(|_| "a provider's name holds no NUL")?;
    // SAFETY: A blank entry has all its attributes, zeroed. It frees the provider's name, so it gets a copy.
    unsafe {
        let hints = Info::copy(api, null())?;
        let info = &mut *hints.first;
        info.caps = FI_MSG | FI_TAGGED | capabilities;
        info.mode = FI_CONTEXT | FI_CONTEXT2;
        (*info.ep_attr).r#type = FI_EP_RDM;
        (*info.tx_attr).msg_order = FI_ORDER_SAS;
        (*info.rx_attr).msg_order = FI_ORDER_SAS;
        let domain = &mut *info.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.data_progress = FI_PROGRESS_MANUAL;
        domain.resource_mgmt = FI_RM_ENABLED;
        domain.cq_data_size = size_of::<u32>();
        // The link registers no memory, so it meets every rule about registrations but `FI_MR_LOCAL`. Without that
        // one the provider registers what it needs, and keeps its own cache.
        domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        (*info.fabric_attr).prov_name = name.map_or(null_mut(), |name| libc::strdup(name.as_ptr()));
        Ok(hints)
    }
}

/// # Safety
/// The entry came from `fi_getinfo`.
unsafe fn describe(info: &fi_info) -> Domain {
    // SAFETY: Such an entry has all its attributes. Its names are strings or null, and its address is null or of the
    // format that it states.
    unsafe {
        let text =
            |name: *mut c_char| name.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy().into());
        let is_ip = matches!(info.addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6);
        let address = Some(info.src_addr).filter(|address| is_ip && !address.is_null());
        let ip = address.and_then(|address| match (*address.cast::<libc::sa_family_t>()).into() {
            libc::AF_INET => {
                Some((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => Some((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
            _ => None,
        });
        // A provider clears the top bits that it keeps for itself.
        let tag_format = Some((*info.ep_attr).mem_tag_format).filter(|&format| format != 0);
        Domain {
            provider: text((*info.fabric_attr).prov_name).unwrap_or_default(),
            name: text((*info.domain_attr).name).unwrap_or_default(),
            ip,
            tag_bits: u64::BITS - tag_format.map_or(0, u64::leading_zeros),
            inject_bytes_max: (*info.tx_attr).inject_size,
            message_bytes_max: (*info.ep_attr).max_msg_size,
            receives_max: (*info.rx_attr).size,
            pieces_max: (*info.rx_attr).iov_limit,
        }
    }
}

/// libfabric lists its best provider first. Among that one's domains, or those with the name that is asked for, the
/// one at `ip` is preferred.
pub(super) fn pick(domains: &[Domain], named: Option<&str>, ip: Option<IpAddr>) -> Result<usize, String> {
    let allowed = || domains.iter().enumerate().filter(|(_, it)| named.is_none_or(|name| it.name == name));
    let Some((first, best)) = allowed().next() else {
        let mut names: Vec<_> = domains.iter().map(|it| it.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        return Err(format!("there is no domain `{}`; there are {}", named.unwrap_or(""), names.join(", ")));
    };
    let at_ip = allowed().find(|(_, it)| it.provider == best.provider && it.ip.is_some() && it.ip == ip);
    Ok(at_ip.map_or(first, |(index, _)| index))
}
