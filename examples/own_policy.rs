//! Plugs in a matching policy, and proves that it cures the starved servers: `cargo run --example own_policy`.

use rendez::model::{Reader, State, Writer};
use rendez::{Case, InputError, Policy, Property, Rank, Waiting};

/// Takes the waiting sender that was served longest ago.
#[derive(Default)]
struct LeastRecent {
    /// The senders served so far, the latest last.
    served: Vec<Rank>,
}

impl Policy for LeastRecent {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let recency = |sender: &Rank| self.served.iter().position(|served| served == sender);
        let sender = waiting.senders().into_iter().min_by_key(recency).expect("a sender is waiting");
        self.served.retain(|&served| served != sender);
        self.served.push(sender);
        sender
    }

    fn reads_arrival_order(&self) -> bool {
        false
    }
}

/// The checker stores all that a policy remembers. An order repeats, where timestamps never would.
impl State for LeastRecent {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.served);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.served = from.get();
    }
}

/// Checks the compositor without the policy and with it.
pub fn main() -> Result<(), InputError> {
    let compositor =
        Case::from_text("compositor.toml", include_str!("scenarios/compositor.toml"))?.set("frames", 3);
    compositor.check()?.assert_violates(Property::Bypass);
    let cured = compositor.policy(LeastRecent::default).check()?;
    println!("{cured}");
    cured.assert_ok();
    Ok(())
}
