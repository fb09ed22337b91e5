//! All of the link's state, which the rank and the progress thread use in turn, and what each completion does to it.

mod gets;
mod leaving;
mod matching;
mod receiving;
mod sending;

use super::abi::Address;
use super::endpoint::{Endpoint, Received, Unsuccessful};
use super::offers::{OfferId, Offers};
use super::peer::{Payload, Peer, Source};
use super::wire::{FRAME_BYTES_MAX, Frame, TagLayout};
use super::{OfiOptions, Setup, unavailable};
use crate::Directory;
use crate::runtime::{Block, Pool};
use crate::tcp::Registry;
use matching::CatchAll;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Abilities, Arrival, Key, LinkError, Token};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The directory's key for this link's addresses.
const KEY: &str = "ofi";
/// How many receives are kept posted for frames.
const FRAME_RECEIVES: usize = 16;
/// How many gets may be under way.
const GETS_MAX: usize = 32;
/// An operation fails when its peer leaves, which the peer may do a moment before this rank hears that the job is
/// over. So a failed operation is reported only after this long.
const GRACE: Duration = Duration::from_millis(500);
/// How long the link waits for the provider to finish with memory that must be given back.
const PROVIDER_PATIENCE: Duration = Duration::from_secs(60);

/// What an operation is for.
#[derive(Debug)]
enum Purpose {
    Send(Rank, Source),
    /// A receive for the next frame.
    Frame(Block),
    /// The receive for any tagged message that no offer takes.
    CatchAll(Block),
    /// An offer's receive: into this block, or else into the offer's buffer.
    Offer(OfferId, Option<Block>),
    /// The receive for the bytes of a get.
    Get {
        peer: Rank,
        token: Token,
        len: usize,
    },
}

pub(super) struct State {
    /// First, so that the provider stops before any memory is freed.
    endpoint: Endpoint<Purpose>,
    directory: Arc<dyn Directory>,
    rank: Rank,
    ranks: u32,
    /// What must be alike on all ranks, in words. It starts each rank's entry in the directory.
    settings: String,
    layout: TagLayout,
    payload_bytes: usize,
    pub abilities: Abilities,
    pool: Pool,
    peers: FastMap<Rank, Peer>,
    /// The peers that have a backlog.
    backlogged: Vec<Rank>,
    /// How many messages, answers apart, are in a backlog or at the provider.
    unsent: usize,
    /// The peers that have incoming packets, in the order in which they will be served.
    turns: VecDeque<Rank>,
    /// The peers that are waiting to leave, each with the number that follows its last packet's.
    leaving: Vec<(Rank, u32)>,
    finished: VecDeque<Arrival>,
    /// The payload of the last packet that was polled.
    current: Option<Payload>,
    frame_receives: usize,
    offers: Offers,
    catch_all: CatchAll,
    registry: Registry,
    /// How many sends are using each registration that has any.
    serving: FastMap<Key, usize>,
    gets: usize,
    next_get: u32,
    polls_since_progress: u32,
    /// How many operations have ended.
    pub completions: u64,
    /// The first failure, and from when it is reported.
    failure: Option<(LinkError, Instant)>,
    /// Set whenever the rank makes progress, and cleared by the progress thread.
    pub is_attended: bool,
}

fn broken(peer: Rank) -> impl Fn(String) -> LinkError {
    move |why| LinkError { peer: Some(peer), cause: format!("libfabric cannot reach rank {peer}: {why}") }
}

fn misbehaved(peer: Rank, what: &str) -> LinkError {
    LinkError { peer: Some(peer), cause: format!("rank {peer} {what}") }
}

impl State {
    pub fn open(directory: Arc<dyn Directory>, options: &OfiOptions) -> Result<State, LinkError> {
        let (rank, ranks, payload_bytes) =
            (directory.rank(), directory.ranks(), options.payload_bytes as usize);
        let Setup { info, domain, layout } = Setup::choose(options, ranks, directory.spans_hosts())?;
        let tags =
            format!("{}-bit tags{}", domain.tag_bits, if options.matches { "" } else { ", no matching" });
        let settings = format!("{} with {tags} and {payload_bytes}-byte packets", domain.provider);
        let abilities = Abilities {
            send_bytes_max: payload_bytes as u64,
            rdma_bytes_max: domain.message_bytes_max.min(1 << 30) as u64,
            in_place: true,
            get: true,
            matches: options.matches,
            ..Abilities::default()
        };
        let provider = domain.provider.clone();
        let failed = |why| unavailable(format!("provider {provider}: {why}"));
        let overflow_bytes = options.scatters.then_some(payload_bytes);
        let endpoint = Endpoint::open(info, domain, ranks, overflow_bytes).map_err(failed)?;
        directory.publish(KEY, &[settings.as_bytes(), b"\n", &endpoint.name().map_err(failed)?].concat())?;
        let mut state = State {
            endpoint,
            directory,
            rank,
            ranks,
            settings,
            layout,
            payload_bytes,
            abilities,
            pool: Pool::default(),
            peers: FastMap::default(),
            backlogged: Vec::new(),
            unsent: 0,
            turns: VecDeque::new(),
            leaving: Vec::new(),
            finished: VecDeque::new(),
            current: None,
            frame_receives: 0,
            offers: Offers::default(),
            catch_all: CatchAll::default(),
            registry: Registry::default(),
            serving: FastMap::default(),
            gets: 0,
            next_get: 0,
            polls_since_progress: 0,
            completions: 0,
            failure: None,
            is_attended: false,
        };
        state.post_frame_receives()?;
        Ok(state)
    }

    fn frame_bytes(&self) -> usize {
        FRAME_BYTES_MAX + self.payload_bytes
    }

    /// A peer's address, which is looked up on first use.
    #[inline]
    fn address(&mut self, rank: Rank) -> Result<Address, LinkError> {
        match self.peers.get(&rank).and_then(|peer| peer.address) {
            Some(address) => Ok(address),
            None => self.look_up(rank),
        }
    }

    #[cold]
    fn look_up(&mut self, rank: Rank) -> Result<Address, LinkError> {
        self.ensure_peer(rank)?;
        let entry = self.directory.lookup(rank, KEY)?;
        let mut parts = entry.splitn(2, |&byte| byte == b'\n');
        let (settings, name) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if settings != self.settings.as_bytes() {
            let (theirs, ours) = (String::from_utf8_lossy(settings), &self.settings);
            return Err(broken(rank)(format!("it uses {theirs}, but rank {} uses {ours}", self.rank)));
        }
        let address = self.endpoint.insert(name).map_err(broken(rank))?;
        self.peers.entry(rank).or_default().address = Some(address);
        if self.layout.is_directed() {
            self.send_unnumbered(rank, Frame::Hello)?;
        }
        Ok(address)
    }

    #[inline]
    fn ensure_peer(&self, rank: Rank) -> Result<(), LinkError> {
        let is_peer = rank != self.rank && rank.0 < self.ranks;
        if is_peer { Ok(()) } else { Err(misbehaved(rank, "is not a peer on this link")) }
    }

    /// Keeps the first failure for [`Self::health`], which reports it after a delay.
    fn fail(&mut self, error: LinkError, delay: Duration) {
        self.failure.get_or_insert((error, Instant::now() + delay));
    }

    /// Keeps the failure of a step whose caller cannot return one.
    fn note(&mut self, result: Result<(), LinkError>) {
        if let Err(error) = result {
            self.fail(error, Duration::ZERO);
        }
    }

    #[inline]
    pub fn health(&self) -> Result<(), LinkError> {
        match &self.failure {
            Some((error, from)) if Instant::now() >= *from => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Whether every message that was accepted has left.
    pub fn is_flushed(&self) -> bool {
        self.unsent == 0
    }

    /// Whether bytes are on the move, which a provider with manual progress needs calls for.
    pub fn is_busy(&self) -> bool {
        self.unsent > 0 || self.gets > 0
    }

    /// Lets the provider work, takes in what it has finished, and gives it what was waiting.
    pub fn progress(&mut self) {
        let result = self.try_progress();
        self.note(result);
    }

    fn try_progress(&mut self) -> Result<(), LinkError> {
        (self.polls_since_progress, self.is_attended) = (0, true);
        self.post_tagged_receives()?;
        self.endpoint.look_again();
        while let Some((purpose, result)) = self.endpoint.next_completion().map_err(unavailable)? {
            self.completions += 1;
            self.on_completion(purpose, result)?;
        }
        self.post_frame_receives()?;
        self.answer_those_leaving()?;
        self.post_tagged_receives()?;
        self.send_backlogs()
    }

    fn on_completion(
        &mut self,
        purpose: Purpose,
        result: Result<Received, Unsuccessful>,
    ) -> Result<(), LinkError> {
        match purpose {
            Purpose::Send(peer, source) => {
                if let (Err(why), false) = (result, matches!(source, Source::Answer(_))) {
                    self.on_failed(Some(peer), "a send", why);
                }
                self.on_sent(peer, source);
                Ok(())
            }
            Purpose::Frame(block) => self.on_frame(block, result),
            Purpose::CatchAll(block) => self.on_catch_all(block, result),
            Purpose::Offer(id, block) => self.on_offer(id, block, result),
            Purpose::Get { peer, token, len } => self.on_got(peer, token, len, result),
        }
    }

    #[cold]
    fn on_failed(&mut self, peer: Option<Rank>, operation: &str, why: Unsuccessful) {
        let why = match why {
            Unsuccessful::Cancelled => format!("the provider cancelled {operation}"),
            Unsuccessful::Failed(why) => format!("{operation} failed: {why}"),
        };
        self.fail(if let Some(peer) = peer { broken(peer)(why) } else { unavailable(why) }, GRACE);
    }

    /// Makes progress until `is_done`, or until the link fails. False if the time is up first.
    fn progress_until(&mut self, patience: Duration, is_done: impl Fn(&State) -> bool) -> bool {
        let start = Instant::now();
        while start.elapsed() < patience {
            self.progress();
            if is_done(self) || self.failure.is_some() {
                return true;
            }
            std::thread::yield_now();
        }
        false
    }

    /// Waits for the provider to finish with some memory, which takes at most a round trip to a peer's link.
    fn wait_for(&mut self, what: &str, is_done: impl Fn(&State) -> bool) {
        if !self.progress_until(PROVIDER_PATIENCE, is_done) {
            self.fail(unavailable(format!("{what} took over {PROVIDER_PATIENCE:?}")), Duration::ZERO);
        }
    }
}
