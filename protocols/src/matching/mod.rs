//! Matching: the posted and unexpected queues, and which receive may take which message.

mod communicators;
mod guard;
mod policy;
mod queue;
mod unexpected;

pub use guard::{PolicyFactory, guarded};
pub(crate) use policy::builtin_policy;
pub use policy::{Policy, Waiting};
pub(crate) use queue::Handle;
pub use queue::SCAN_MAX;

use crate::packet::Announcement;
use communicators::Communicators;
use queue::{Keyed, Queue};
use rendez_model::{Comm, Envelope, Pattern, Rank, Reader, Request, Source, State, Writer};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use unexpected::Unexpected;

/// Whom a send or a receive reports to when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Owner {
    /// The program.
    Request(Request),
    /// The collective with this number.
    Collective(u32),
    /// The copy with this number of a buffered send's message.
    Buffered(u32),
}

/// A posted receive.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Receive {
    pub owner: Owner,
    pub pattern: Pattern,
    pub into: crate::Span,
    pub overtaking: bool,
}

/// A message that has arrived.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Message<H> {
    pub envelope: Envelope,
    pub overtaking: bool,
    pub rendezvous: Option<Announcement>,
    /// How many of its bytes came with it.
    pub carried: u64,
    /// Those bytes. `None` if there are none, or while they are still in the packet being handled.
    pub held: Option<H>,
}

impl Keyed<1> for Receive {
    #[inline]
    fn keys(&self) -> [Pattern; 1] {
        [self.pattern]
    }
}

impl<H> Keyed<4> for Message<H> {
    fn keys(&self) -> [Pattern; 4] {
        patterns_for(&self.envelope)
    }
}

/// The four patterns that accept a message.
#[inline]
fn patterns_for(&Envelope { source, comm, tag, .. }: &Envelope) -> [Pattern; 4] {
    let (named, any) = (Source::Rank(source), Source::Any);
    [(named, Some(tag)), (named, None), (any, Some(tag)), (any, None)].map(|(from, tag)| Pattern {
        from,
        comm,
        tag,
    })
}

#[inline(always)]
pub(crate) fn accepts(pattern: &Pattern, message: &Envelope) -> bool {
    pattern.comm == message.comm
        && pattern.tag.is_none_or(|tag| tag == message.tag)
        && (pattern.from == Source::Any || pattern.from == Source::Rank(message.source))
}

/// Whether some message is accepted by both patterns.
pub(crate) fn overlap(a: &Pattern, b: &Pattern) -> bool {
    a.comm == b.comm
        && a.tag.zip(b.tag).is_none_or(|(a, b)| a == b)
        && (a.from == b.from || a.from == Source::Any || b.from == Source::Any)
}

/// A receive or a probe that looks among the waiting messages.
#[derive(Clone, Copy)]
pub(crate) struct Seeker {
    pub pattern: Pattern,
    pub overtaking: bool,
    /// Its place if it is a posted receive. Anything else comes after all of those.
    pub posted: Option<Handle>,
    /// As [`Waiting::has_waited`].
    pub has_waited: bool,
}

/// The messages from one sender that a seeker may take, each with its position among those that fit.
type Takeable = SmallVec<[(u32, Handle); 2]>;

/// Up to so many posted receives, deferred matches are found by trying each.
const FEW_RECEIVES: usize = 16;

const POLICY_IS_IN: &str = "the policy is out only while it picks";

pub(crate) struct Matcher<H> {
    pub posted: Queue<Receive, 1>,
    pub unexpected: Unexpected<H>,
    pub communicators: Communicators,
    policy: Option<Box<dyn Policy>>,
    pub defers: bool,
    /// False only if no waiting message or posted receive is under the overtaking hint.
    pub hinted: bool,
}

impl<H> Matcher<H> {
    pub fn new(policy: Box<dyn Policy>) -> Self {
        let defers = policy.defers();
        Matcher {
            posted: Queue::default(),
            unexpected: Unexpected::default(),
            communicators: Communicators::default(),
            policy: Some(policy),
            defers,
            hinted: false,
        }
    }

    pub fn policy(&mut self) -> &mut dyn Policy {
        self.policy.as_deref_mut().expect(POLICY_IS_IN)
    }

    /// Whether matches in this context are left to the driver. A collective's never are: they are all forced.
    #[inline]
    pub fn defers_in(&self, comm: Comm) -> bool {
        self.defers && comm <= Comm::MAX
    }

    /// Whether it can matter which of two senders' messages arrives first.
    pub fn heeds_arrival_order(&self) -> bool {
        self.policy.as_ref().expect(POLICY_IS_IN).reads_arrival_order()
            || self.posted.iter().any(|(_, receive)| receive.pattern.from == Source::Any)
    }

    /// The oldest posted receive that accepts a message.
    #[inline(always)]
    pub fn receive_for(&mut self, message: &Envelope) -> Option<Handle> {
        self.posted.find(|| patterns_for(message), |receive| accepts(&receive.pattern, message))
    }

    /// The same, if it is the oldest of all.
    #[inline(always)]
    pub fn first_receive_for(&self, message: &Envelope) -> Option<Handle> {
        let (handle, receive) = self.posted.first()?;
        accepts(&receive.pattern, message).then_some(handle)
    }

    #[inline(always)]
    pub fn wait(&mut self, message: Message<H>) {
        self.hinted |= message.overtaking;
        self.unexpected.push(message);
    }

    /// Removes a waiting message.
    #[inline]
    pub fn take(&mut self, handle: Handle) -> Message<H> {
        let message = self.unexpected.remove(handle);
        let policy = self.policy.as_mut().expect(POLICY_IS_IN);
        let source = self.communicators.rank_within(message.envelope.comm, message.envelope.source);
        policy.taken(&Envelope { source, ..message.envelope }, &mut |mut pattern| {
            if let Source::Rank(sender) = &mut pattern.from {
                *sender = self.communicators.rank_in_job(pattern.comm, *sender);
            }
            self.unexpected.has(&pattern)
        });
        message
    }

    /// Whether [`Matcher::pick`] would find a message.
    #[inline(always)]
    pub fn has_message(&mut self, seeker: &Seeker) -> bool {
        if !self.defers_in(seeker.pattern.comm) {
            return self.unexpected.has(&seeker.pattern);
        }
        self.has_deferred(*seeker)
    }

    #[inline(never)]
    fn has_deferred(&mut self, seeker: Seeker) -> bool {
        self.settle();
        self.sender_from(&seeker, Rank(0)).is_some()
    }

    /// The message that a new receive or a probe gets, given that there is one. A policy that picks a
    /// sender who is not waiting is an error, which names that sender.
    #[inline]
    pub fn pick(&mut self, seeker: &Seeker, choose: &mut dyn FnMut(u32) -> u32) -> Result<Handle, Rank> {
        let sender = match seeker.pattern.from {
            Source::Rank(sender) => sender,
            _ => self.ask_policy(seeker, choose),
        };
        if !self.defers_in(seeker.pattern.comm) {
            let pattern = Pattern { from: Source::Rank(sender), ..seeker.pattern };
            return self.unexpected.oldest(&pattern).ok_or(sender);
        }
        match self.takeable(seeker, sender).as_slice() {
            [] => Err(sender),
            several => Ok(several[choose(several.len() as u32) as usize].1),
        }
    }

    fn ask_policy(&mut self, seeker: &Seeker, choose: &mut dyn FnMut(u32) -> u32) -> Rank {
        // The policy steps out of the matcher while it looks at it.
        let mut policy = self.policy.take().expect(POLICY_IS_IN);
        let ordered = policy.reads_arrival_order();
        let sender = policy.pick(&mut Senders { matcher: self, seeker, choose, ordered });
        self.policy = Some(policy);
        self.communicators.rank_in_job(seeker.pattern.comm, sender)
    }

    /// Prepares for the searches that take `&self`.
    pub fn settle(&mut self) {
        self.posted.settle();
        self.unexpected.settle_sources();
    }

    /// The lowest sender, from `lowest` up, with a message that the seeker may take.
    fn sender_from(&self, seeker: &Seeker, mut lowest: Rank) -> Option<Rank> {
        let pattern = &seeker.pattern;
        loop {
            let sender = match pattern.from {
                Source::Rank(sender) => Some(sender).filter(|&sender| sender >= lowest),
                _ => self.unexpected.sender_from(pattern, lowest),
            }?;
            // Where matching is not deferred, no posted receive accepts a waiting message.
            if !self.defers || !self.takeable(seeker, sender).is_empty() {
                return Some(sender);
            }
            lowest = Rank(sender.0 + 1);
        }
    }

    /// What MPI's two non-overtaking rules let a seeker take from a sender now.
    pub fn takeable(&self, seeker: &Seeker, sender: Rank) -> Takeable {
        let pattern = Pattern { from: Source::Rank(sender), ..seeker.pattern };
        let fits = |message: &Message<H>| accepts(&pattern, &message.envelope);
        if !self.hinted && !seeker.overtaking {
            let first = self.unexpected.oldest_settled(&pattern);
            let free =
                first.filter(|&first| !self.owed_elsewhere(seeker, &self.unexpected.get(first).envelope));
            return free.map(|first| (0, first)).into_iter().collect();
        }
        let mut takeable = Takeable::new();
        let mut behind_ordered = false;
        for (nth, (handle, message)) in (0..).zip(self.unexpected.iter().filter(|(_, message)| fits(message)))
        {
            let exempt = seeker.overtaking || message.overtaking;
            if exempt || !(behind_ordered || self.owed_elsewhere(seeker, &message.envelope)) {
                takeable.push((nth, handle));
            }
            behind_ordered |= !message.overtaking;
        }
        takeable
    }

    /// Whether a receive that was posted before the seeker, and not under the hint, accepts a message.
    fn owed_elsewhere(&self, seeker: &Seeker, message: &Envelope) -> bool {
        let fits = |receive: &Receive| accepts(&receive.pattern, message);
        match self.posted.find_settled(|| patterns_for(message), fits) {
            Some(first) if self.posted.get(first).overtaking => {
                let mut earlier = self.posted.iter().take_while(|&(handle, _)| Some(handle) != seeker.posted);
                earlier.any(|(_, receive)| fits(receive) && !receive.overtaking)
            }
            first => first.is_some() && first != seeker.posted,
        }
    }

    pub fn seeker(&self, posted: Handle) -> Seeker {
        let Receive { pattern, overtaking, .. } = *self.posted.get(posted);
        Seeker { pattern, overtaking, posted: Some(posted), has_waited: false }
    }

    /// Calls `found` with each deferred match that is legal now, until it returns false. Senders are tried
    /// from `start` up, and then from rank 0.
    pub fn legal_matches(&mut self, start: Rank, mut found: impl FnMut(Request, Rank, u32) -> bool) {
        if !self.defers || self.unexpected.len() == 0 {
            return;
        }
        self.settle();
        if self.posted.len() > self.unexpected.len().max(FEW_RECEIVES) && !self.hinted {
            return self.matches_by_message(found);
        }
        for (handle, receive) in self.posted.iter() {
            let Owner::Request(request) = receive.owner else { continue };
            let seeker = self.seeker(handle);
            let from = |lowest| {
                let next = |last: &Rank| self.sender_from(&seeker, Rank(last.0 + 1));
                std::iter::successors(self.sender_from(&seeker, lowest), next)
            };
            for sender in from(start).chain(from(Rank(0)).take_while(|&sender| sender < start)) {
                if !self.takeable(&seeker, sender).iter().all(|&(nth, _)| found(request, sender, nth)) {
                    return;
                }
            }
        }
    }

    /// The same matches, found from the messages' side and in the order of their arrival. Without the hint, only
    /// the first receive that accepts a message can take it.
    fn matches_by_message(&self, mut found: impl FnMut(Request, Rank, u32) -> bool) {
        for (handle, Message { envelope, .. }) in self.unexpected.iter() {
            let fits = |receive: &Receive| accepts(&receive.pattern, envelope);
            if let Some(first) = self.posted.find_settled(|| patterns_for(envelope), fits)
                && let Owner::Request(request) = self.posted.get(first).owner
                && self.takeable(&self.seeker(first), envelope.source)[..] == [(0, handle)]
                && !found(request, envelope.source, 0)
            {
                return;
            }
        }
    }
}

impl<H: Serialize + DeserializeOwned> State for Matcher<H> {
    fn encode(&self, out: &mut Writer) {
        out.each(self.posted.iter().map(|(_, receive)| receive));
        let messages = self.unexpected.iter().map(|(_, message)| message);
        let policy = self.policy.as_ref().expect(POLICY_IS_IN);
        if policy.reads_arrival_order() {
            out.each(messages);
        } else {
            let mut messages: SmallVec<[_; 32]> = messages.collect();
            messages.sort_by_key(|message| (message.envelope.source, message.envelope.comm));
            out.by_sender(|out| out.each(messages));
        }
        policy.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.posted.clear();
        self.unexpected.clear();
        self.hinted = false;
        for receive in from.each::<Receive>() {
            self.hinted |= receive.overtaking;
            self.posted.push(receive);
        }
        from.each().for_each(|message| self.wait(message));
        self.policy.as_mut().expect(POLICY_IS_IN).decode(from);
    }
}

/// A policy's view of the matcher, in which senders have their ranks in the communicator.
struct Senders<'a, H> {
    matcher: &'a mut Matcher<H>,
    seeker: &'a Seeker,
    choose: &'a mut dyn FnMut(u32) -> u32,
    ordered: bool,
}

impl<H> Waiting for Senders<'_, H> {
    fn pattern(&self) -> Pattern {
        self.seeker.pattern
    }

    #[inline(always)]
    fn oldest(&mut self) -> Rank {
        assert!(self.ordered, "a policy that calls `oldest` says so in `reads_arrival_order`");
        let oldest = self.matcher.unexpected.oldest(&self.seeker.pattern);
        let Envelope { source, comm, .. } =
            self.matcher.unexpected.get(oldest.expect("a sender is waiting")).envelope;
        self.matcher.communicators.rank_within(comm, source)
    }

    fn first_from(&mut self, lowest: Rank) -> Option<Rank> {
        self.matcher.unexpected.settle_sources();
        let (matcher, comm) = (&*self.matcher, self.seeker.pattern.comm);
        let sender_from = |lowest| matcher.sender_from(self.seeker, lowest);
        let Some(members) = matcher.communicators.members(comm) else { return sender_from(lowest) };
        let within = |sender| matcher.communicators.rank_within(comm, sender);
        if members.is_ascending()
            && lowest.0 < members.len()
            && let Some(first) = sender_from(members.rank_at(lowest.0)).map(within)
            && first.0 < members.len()
        {
            return Some(first);
        }
        let senders = std::iter::successors(sender_from(Rank(0)), |last| sender_from(Rank(last.0 + 1)));
        senders.map(within).filter(|&sender| sender >= lowest).min()
    }

    fn choose(&mut self, count: u32) -> u32 {
        (self.choose)(count)
    }

    fn has_waited(&self) -> bool {
        self.seeker.has_waited
    }
}
