//! Keeps a user's matching policy to its contract.

use crate::{InputError, Policy, Rank, Waiting};
use rendez_model::{Envelope, Pattern, Reader, State, Writer};
use std::sync::{Arc, OnceLock};

/// Makes a policy for each engine.
pub(crate) type PolicyFactory = Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>;

/// The first mistake that any of a job's policies made.
#[derive(Clone, Default)]
pub(crate) struct Mistake(Arc<OnceLock<InputError>>);

impl Mistake {
    /// The same policies, but a wrong pick is noted here and replaced, so that the job ends in good order.
    pub fn guard(&self, make: PolicyFactory) -> PolicyFactory {
        let mistake = self.clone();
        Arc::new(move || Box::new(Guarded { policy: make(), mistake: mistake.clone() }))
    }

    /// An error if there was one: the job's result then means nothing.
    pub fn result(&self) -> Result<(), InputError> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }
}

struct Guarded {
    policy: Box<dyn Policy>,
    mistake: Mistake,
}

impl Policy for Guarded {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let sender = self.policy.pick(waiting);
        if waiting.first_from(sender) == Some(sender) {
            return sender;
        }
        self.mistake.0.get_or_init(|| {
            InputError::new(format!(
                "the matching policy picked rank {sender}, which has no message for the wildcard"
            ))
            .with_help("`Policy::pick` must return one of `Waiting::senders`")
        });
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

impl State for Guarded {
    fn encode(&self, out: &mut Writer) {
        self.policy.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.policy.decode(from);
    }
}
