//! Keeps a user's matching policy to its contract.

use super::{Policy, Waiting};
use rendez_model::{Comm, Envelope, InputError, Pattern, Rank, Reader, State, Writer};
use std::sync::Arc;

/// Makes a policy for each engine.
pub type PolicyFactory = Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>;

/// The same policies, for [`Setup::with_policy`](crate::Setup::with_policy), but a pick of a sender who is not
/// waiting goes to `mistaken`. It is then replaced so that the job can end in good order, though its result
/// means nothing.
pub fn guarded(
    make: PolicyFactory,
    mistaken: impl Fn(InputError) + Clone + Send + Sync + 'static,
) -> impl Fn() -> Box<dyn Policy> + Send + Sync {
    move || Box::new(Guarded { policy: make(), mistaken: mistaken.clone() })
}

struct Guarded<F> {
    policy: Box<dyn Policy>,
    mistaken: F,
}

impl<F: Fn(InputError) + Send> Policy for Guarded<F> {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let sender = self.policy.pick(waiting);
        if waiting.first_from(sender) == Some(sender) {
            return sender;
        }
        let message =
            format!("the matching policy picked rank {sender}, which has no message for the wildcard");
        (self.mistaken)(
            InputError::new(message).with_help("`Policy::pick` must return one of `Waiting::senders`"),
        );
        waiting.next_from(Rank(0))
    }

    fn taken(&mut self, message: &Envelope, waits: &mut dyn FnMut(Pattern) -> bool) {
        self.policy.taken(message, waits);
    }

    fn on_barrier(&mut self, comm: Comm, place: u32, members: u32) {
        self.policy.on_barrier(comm, place, members);
    }

    fn on_free(&mut self, comm: Comm) {
        self.policy.on_free(comm);
    }

    fn reads_arrival_order(&self) -> bool {
        self.policy.reads_arrival_order()
    }

    fn defers(&self) -> bool {
        self.policy.defers()
    }
}

impl<F> State for Guarded<F> {
    fn encode(&self, out: &mut Writer) {
        self.policy.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.policy.decode(from);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matching::builtin_policy;
    use crate::profile::Matching;
    use rendez_model::{Comm, Source};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    /// Ranks 2 and 4 wait, yet this one is said to have come first.
    struct Oldest(u32);

    impl Waiting for Oldest {
        fn pattern(&self) -> Pattern {
            Pattern { from: Source::Any, comm: Comm(0), tag: None }
        }

        fn oldest(&mut self) -> Rank {
            Rank(self.0)
        }

        fn first_from(&mut self, lowest: Rank) -> Option<Rank> {
            [Rank(2), Rank(4)].into_iter().find(|&sender| sender >= lowest)
        }

        fn choose(&mut self, _: u32) -> u32 {
            0
        }
    }

    fn guard(matching: Matching) -> (Box<dyn Policy>, Arc<AtomicU32>) {
        let mistakes = Arc::new(AtomicU32::new(0));
        let count = Arc::clone(&mistakes);
        let make =
            guarded(Arc::new(move || builtin_policy(matching)), move |_| _ = count.fetch_add(1, Relaxed));
        (make(), mistakes)
    }

    #[test]
    fn only_a_sender_who_is_not_waiting_is_reported_and_replaced() {
        let (mut policy, mistakes) = guard(Matching::Arrival);
        let picks = [4, 3].map(|oldest| (policy.pick(&mut Oldest(oldest)), mistakes.load(Relaxed)));
        assert_eq!(picks, [(Rank(4), 0), (Rank(2), 1)]);
    }

    #[test]
    fn the_policy_keeps_its_traits_and_its_memory() {
        let traits = |(policy, _): (Box<dyn Policy>, _)| (policy.reads_arrival_order(), policy.defers());
        assert_eq!([Matching::Arrival, Matching::Any].map(guard).map(traits), [(true, false), (false, true)]);
        let ([mut used, mut copy], mut out) = ([Matching::Fair; 2].map(|it| guard(it).0), Writer::default());
        let source = used.pick(&mut Oldest(2));
        used.taken(&Envelope { source, ..Envelope::default() }, &mut |_| true);
        used.encode(&mut out);
        copy.decode(&mut Reader::new(out.bytes()));
        assert_eq!((source, copy.pick(&mut Oldest(2))), (Rank(2), Rank(4)));
    }
}
