//! The libfabric link, for EFA, Slingshot, Omni-Path and whatever else has a provider: one reliable endpoint for all
//! peers, whose tagged interface matches messages with receives and puts them in the receives' own buffers.
//!
//! libfabric is loaded when the link is opened, so a program that uses this module starts without it.

mod abi;
mod background;
mod endpoint;
mod offers;
mod options;
mod peer;
mod provider;
mod state;
#[cfg(test)]
mod tests;
mod wire;

pub use options::OfiOptions;

use crate::{Device, Directory, LocalDirectory, Region};
use background::Background;
use options::PAYLOAD_BYTES_MAX;
use rendez_model::Rank;
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use state::State;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use wire::{FRAME_BYTES_MAX, TagLayout};

/// A sleep lasts an eighth of the time for which nothing has happened, within these limits. Not every provider has a
/// descriptor to wait on, and one that it has adds to the cost of every message.
const NAP_MIN: Duration = Duration::from_micros(20);
const NAP_MAX: Duration = Duration::from_millis(1);

/// One rank's end of the libfabric link.
pub struct Ofi {
    /// `None` once the job is over. A program's link is never dropped, and some providers leave files or hardware
    /// contexts behind an endpoint that is not closed.
    open: Option<Open>,
    abilities: Abilities,
    /// The count of completions at the last sleep, and since when it has been that.
    quiet: (u64, Instant),
    copied_bytes: u64,
}

struct Open {
    /// First, so that the thread has ended before the endpoint is closed.
    _background: Background,
    state: Arc<Mutex<State>>,
}

fn unavailable(why: impl std::fmt::Display) -> LinkError {
    LinkError { peer: None, cause: format!("libfabric: {why}") }
}

/// The provider and domain that a link uses, and the fields of its tags.
struct Setup {
    info: provider::Info,
    domain: provider::Domain,
    layout: TagLayout,
}

impl Setup {
    fn choose(options: &OfiOptions, ranks: u32, spans_hosts: bool) -> Result<Setup, LinkError> {
        let payload_bytes = options.payload_bytes;
        if !(1..=PAYLOAD_BYTES_MAX).contains(&payload_bytes) {
            return Err(unavailable(format!(
                "a packet holds 1 to {PAYLOAD_BYTES_MAX} bytes, not {payload_bytes}"
            )));
        }
        let (mut info, domain) = provider::choose(options, spans_hosts, false).map_err(unavailable)?;
        let lacks = |what| unavailable(format!("provider {} has {what}, which is too few", domain.provider));
        let layout = TagLayout::new(domain.tag_bits, ranks);
        let layout = layout.ok_or_else(|| lacks(format!("{} bits in a tag", domain.tag_bits)))?;
        if domain.message_bytes_max < FRAME_BYTES_MAX + payload_bytes as usize {
            return Err(lacks(format!("{} bytes in a message", domain.message_bytes_max)));
        }
        if layout.is_directed() {
            let same = OfiOptions { provider: Some(domain.provider.clone()), ..options.clone() };
            info = provider::choose(&same, spans_hosts, true).map_err(unavailable)?.0;
        }
        Ok(Setup { info, domain, layout })
    }
}

/// Says in one line what a link would use on this host, or what is missing. It sends nothing.
pub fn probe(options: &OfiOptions) -> Result<String, LinkError> {
    let Setup { info, domain, .. } = Setup::choose(options, 1, false)?;
    State::open(LocalDirectory::job(1).remove(0), options)?;
    let (version, matcher) = (info.api.version(), if options.matches { "provider" } else { "engine" });
    Ok(format!("version {version}, provider {} on {}; the {matcher} matches", domain.provider, domain.name))
}

impl Ofi {
    /// Opens an endpoint, and publishes its address.
    ///
    /// # Safety
    /// The link trusts its caller, as the runtime and the conformance kit deserve: see [`Device`].
    #[allow(unsafe_code)]
    pub unsafe fn open(directory: Arc<dyn Directory>, options: &OfiOptions) -> Result<Ofi, LinkError> {
        let state = State::open(directory, options)?;
        let (abilities, state) = (state.abilities, Arc::new(Mutex::new(state)));
        let background = Background::start(state.clone()).map_err(unavailable)?;
        let open = Some(Open { _background: background, state });
        Ok(Ofi { open, abilities, quiet: (0, Instant::now()), copied_bytes: 0 })
    }

    /// How many bytes [`Link::read`] has copied, because they had not landed where they were wanted.
    pub fn copied_bytes(&self) -> u64 {
        self.copied_bytes
    }

    #[inline]
    fn state(&self) -> MutexGuard<'_, State> {
        let open = self.open.as_ref().expect("a link gets no orders once its job is over");
        open.state.lock().expect("the progress thread does not panic")
    }
}

impl Link<Region> for Ofi {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        self.state().send(to.peer, header, payload, lend)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        if self.open.is_some() { self.state().poll(&wanted) } else { Ok(None) }
    }

    fn read(&mut self, into: Region) {
        if self.state().read(into) {
            self.copied_bytes += into.len() as u64;
        }
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        Some(self.state().register(memory))
    }

    fn deregister(&mut self, key: Key) {
        self.state().deregister(key);
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        _: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.state().get(to.peer, into, from, token)
    }

    fn offer(&mut self, offer: Offer) {
        self.offer_into(offer, Region::EMPTY);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        self.state().withdraw(id)
    }
}

impl Device for Ofi {
    fn offer_into(&mut self, offer: Offer, buffer: Region) {
        self.state().offer(offer, buffer);
    }

    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        if self.open.is_none() {
            return Ok(());
        }
        let mut state = self.state();
        state.progress_while_idle();
        state.health()?;
        let (completions, has_arrivals, is_busy) = (state.completions, state.has_arrivals(), state.is_busy());
        drop(state);
        if completions != self.quiet.0 {
            self.quiet = (completions, Instant::now());
        } else if !has_arrivals {
            let nap = if is_busy { NAP_MIN } else { (self.quiet.1.elapsed() / 8).clamp(NAP_MIN, NAP_MAX) };
            std::thread::sleep(nap.min(at_most));
        }
        Ok(())
    }

    fn flushed(&self) -> bool {
        self.open.is_none() || self.state().is_flushed()
    }

    fn closing(&mut self) {
        self.open = None;
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        if let Some(Ok(mut state)) = self.open.as_ref().map(|open| open.state.lock()) {
            state.leave();
        }
    }
}
