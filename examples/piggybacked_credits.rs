//! Credits that return on other traffic, as a scheme of flow control.
//!
//! A sender may have `window` packets unhandled at its receiver. The receiver returns the credit for them in a word
//! that it adds to whatever it sends that way, and needs a packet of its own only if traffic is one-sided.
//!
//! The seeded bug saves that packet whenever another is waiting to leave, since that one could carry the credit:
//!
//! ```text
//! cargo run --example piggybacked_credits -- check examples/protocols/bursts.toml --set flow_control=piggyback-buggy
//! cargo run --example piggybacked_credits -- check examples/protocols/bursts.toml --set flow_control=piggyback
//! ```

use rendez::plugin::*;

/// Returns the credit for so many packets.
#[derive(Clone, Copy, Debug, Wire)]
pub struct Credit(u64);

/// One rank's state for one peer.
#[derive(Debug, Default, PartialEq, State)]
pub struct Piggyback<const BUGGY: bool> {
    /// The packets that this rank has sent, and for which it has not had the credit back.
    spent: u64,
    /// The peer's packets that this rank has handled, and for which it has not returned the credit.
    owed: u64,
    /// Whether a packet is waiting for credit.
    has_waiting: bool,
}

impl<const BUGGY: bool> Piggyback<BUGGY> {
    fn take_back(&mut self, credit: u64) -> Result<(), ProtocolError> {
        self.spent = self.spent.checked_sub(credit).ok_or(ProtocolError)?;
        Ok(())
    }
}

impl<const BUGGY: bool> FlowControl for Piggyback<BUGGY> {
    type Packet = Credit;

    fn may_send(&self, link: &LinkProfile) -> bool {
        self.spent < link.window.into()
    }

    fn on_held_back(&mut self, _: &LinkProfile) {
        self.has_waiting = true;
    }

    fn piggyback(&self, _: &LinkProfile) -> u64 {
        self.owed
    }

    fn on_transmitted(&mut self, _: &LinkProfile, returned: u64) {
        self.spent += 1;
        self.owed -= returned;
        self.has_waiting = false;
    }

    fn on_piggyback(&mut self, _: &LinkProfile, credit: u64) -> Result<(), ProtocolError> {
        self.take_back(credit)
    }

    fn on_handled(&mut self, _: &LinkProfile) {
        self.owed += 1;
    }

    fn due(&self, link: &LinkProfile) -> Option<Credit> {
        // The seeded bug: the waiting packet may itself wait for credit that the peer holds back for the same reason.
        let leaves_it_to_another = BUGGY && self.has_waiting;
        (self.owed > u64::from(link.window / 2) && !leaves_it_to_another).then_some(Credit(self.owed))
    }

    fn on_sent(&mut self, _: &LinkProfile, Credit(returned): Credit) {
        self.owed -= returned;
    }

    fn on_packet(&mut self, _: &LinkProfile, Credit(credit): Credit) -> Result<(), ProtocolError> {
        self.take_back(credit)
    }
}

impl<const BUGGY: bool> Layer for Piggyback<BUGGY> {
    fn accepts(link: &LinkProfile) -> Invariants {
        require(link.window > 0, "`window` is set")
    }

    fn check(&self, link: &LinkProfile) -> Invariants {
        require(self.spent <= link.window.into(), "this rank keeps within the window")?;
        require(self.owed <= link.window.into(), "the peer keeps within the window")
    }
}

/// `rendez`, with the scheme and with its buggy twin.
pub fn main() -> std::process::ExitCode {
    rendez::Command::new()
        .flow_control::<Piggyback<false>>("piggyback")
        .flow_control::<Piggyback<true>>("piggyback-buggy")
        .main()
}
