//! Keeps a user's matching policy to its contract.

use super::{Policy, Waiting};
use rendez_model::{Envelope, InputError, Pattern, Rank, Reader, State, Writer};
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
