//! What a protocol does wrong is a finding with a counterexample, under every command.

use super::own_protocol::{Packet, Pull};
use super::scenario;
use rendez::plugin::*;
use rendez::{Case, Figures, Property, Report, Verdict, VerifyOptions};

const PANICS: u8 = 0;
const BREAKS_INVARIANT: u8 = 1;
const MISPLACES_BYTES: u8 = 2;
const NEVER_ANSWERS: u8 = 3;
const COMPLETES_TWICE: u8 = 4;
const READS_AFTER_COMPLETION: u8 = 5;
const SENDS_FOR_EVER: u8 = 6;
const OVERFILLS_PACKET: u8 = 7;
const SENDS_MISFIT: u8 = 8;
const WRITES_TO_SEND: u8 = 9;
const HANGS_IF_PIPELINE_IS_LONG: u8 = 10;
const COUNTS_SENDS_AND_HANGS: u8 = 11;

/// The tutorial's protocol, with one fault.
#[derive(Debug, Default, PartialEq, State)]
struct Faulty<const FAULT: u8> {
    pull: Pull,
    last_send: Option<SendRequest>,
    sends: u64,
}

impl<const FAULT: u8> Transfer for Faulty<FAULT> {
    type Packet = Packet;

    fn start_send(&mut self, send: &SendRequest, cx: &mut impl TransferContext<Packet>) -> Started {
        self.last_send = Some(*send);
        self.sends += u64::from(FAULT == COUNTS_SENDS_AND_HANGS);
        self.pull.start_send(send, cx)
    }

    fn on_match(&mut self, matched: Matched, cx: &mut impl TransferContext<Packet>) {
        match FAULT {
            PANICS => panic!("not written yet"),
            NEVER_ANSWERS => {}
            COUNTS_SENDS_AND_HANGS if matched.into.len > 4 * cx.link().fragment_size => {}
            HANGS_IF_PIPELINE_IS_LONG if cx.link().pipeline > 2 => {}
            SENDS_FOR_EVER => loop {
                cx.send_control(Packet::Done { send: 0 });
            },
            SENDS_MISFIT => cx.send_control(Packet::Done { send: 7 }),
            _ => self.pull.on_match(matched, cx),
        }
    }

    fn on_packet(
        &mut self,
        packet: Packet,
        len: u64,
        cx: &mut impl TransferContext<Packet>,
    ) -> Result<(), ProtocolError> {
        let packet = match (FAULT, packet) {
            (MISPLACES_BYTES, Packet::Pull { send, recv, len, .. }) => {
                Packet::Pull { send, recv, offset: 0, len }
            }
            (OVERFILLS_PACKET, Packet::Pull { send, recv, .. }) => {
                Packet::Pull { send, recv, offset: 0, len: 200 }
            }
            _ => packet,
        };
        self.pull.on_packet(packet, len, cx)?;
        match (FAULT, packet, self.last_send) {
            (COMPLETES_TWICE, Packet::Done { .. }, Some(send)) => cx.complete(Completion::sent(send.owner)),
            (READS_AFTER_COMPLETION, Packet::Done { .. }, Some(send)) => {
                cx.send_payload(packet, send.data.part(0, 8))
            }
            (WRITES_TO_SEND, Packet::Data { .. }, Some(send)) => cx.place(send.data.part(0, 8)),
            _ => {}
        }
        Ok(())
    }
}

impl<const FAULT: u8> Layer for Faulty<FAULT> {
    fn check(&self, _: &LinkProfile) -> Invariants {
        require(FAULT != BREAKS_INVARIANT || self.last_send.is_none(), "nothing is ever sent")
    }
}

/// Two ranks exchange a long message.
fn exchange() -> Case {
    let text = "profile = { extends = 'native', eager_limit = 100, fragment_size = 64 }\n[[process]]\n\
        ranks = '0..2'\nprogram = 'sendrecv(to=1 - rank, from=1 - rank, size=200)'";
    Case::from_text("exchange.toml", text).unwrap()
}

#[track_caller]
fn assert_says(report: Report, property: Property, words: &str) {
    report.assert_violates(property);
    assert!(
        matches!(&report.verdict, Verdict::Violated { message, .. } if message.contains(words)),
        "{report}"
    );
}

#[track_caller]
fn assert_found<const FAULT: u8>(name: &'static str, property: Property, words: &str) {
    register_transfer::<Faulty<FAULT>>(name).unwrap();
    let case = exchange().set("transfer", name);
    for report in [case.check(), case.sim(), case.run()] {
        assert_says(report.unwrap(), property, words);
    }
}

#[test]
fn a_panic_or_a_broken_invariant_is_a_violation_that_names_its_handler() {
    assert_found::<PANICS>(
        "panics",
        Property::Invariant,
        "`panics` panics in `on_match` at tests/it/plugins/",
    );
    let words = "breaks its invariant \"nothing is ever sent\" in `start_send`: Faulty {";
    assert_found::<BREAKS_INVARIANT>("breaks", Property::Invariant, words);
}

#[test]
fn wrong_bytes_a_hang_and_a_packet_that_fits_nothing_break_mpi_s_own_rules() {
    assert_found::<MISPLACES_BYTES>("misplaces", Property::Integrity, "");
    assert_found::<NEVER_ANSWERS>("silent", Property::Deadlock, "");
    assert_found::<SENDS_MISFIT>("misfit", Property::Integrity, "DONE from rank");
}

#[test]
fn a_protocol_reaches_only_the_memory_that_it_has_been_lent() {
    assert_found::<COMPLETES_TWICE>("twice", Property::Invariant, "already complete");
    assert_found::<READS_AFTER_COMPLETION>("stale", Property::Invariant, "reads 8 bytes at offset 0");
    assert_found::<WRITES_TO_SEND>("scribbles", Property::Invariant, "writes 8 bytes at offset 0");
    assert_found::<OVERFILLS_PACKET>("overfills", Property::Invariant, "sends 200 bytes in one packet");
}

#[test]
fn verify_keeps_the_counts_of_a_users_protocol_and_its_scenario_names_that() {
    register_transfer::<Faulty<HANGS_IF_PIPELINE_IS_LONG>>("deep").unwrap();
    let options = VerifyOptions { outstanding: 1, only: vec!["transfers".into()], ..Default::default() };
    let case = Case::of_profile("native").unwrap().set("transfer", "deep");
    case.clone().set("pipeline", 2).verify_with(&options).unwrap().assert_ok();
    let report = case.set("pipeline", 3).verify_with(&options).unwrap();
    report.assert_violates(Property::Deadlock);
    let Figures::Verify { scenario: Some(scenario), .. } = &report.figures else { panic!("{report}") };
    let again = Case::from_text("found.toml", scenario).unwrap().check().unwrap();
    assert!(again.to_string().contains("protocols  transfer=deep\n"), "{again}");
}

#[test]
fn a_search_that_never_ends_hides_no_shallow_fault_from_verify() {
    register_transfer::<Faulty<COUNTS_SENDS_AND_HANGS>>("counts").unwrap();
    let mut options =
        VerifyOptions { outstanding: 1, only: vec!["calls".into(), "sizes".into()], ..Default::default() };
    options.search.threads = 1;
    let report = Case::of_profile("native").unwrap().set("transfer", "counts").verify_with(&options).unwrap();
    report.assert_violates(Property::Deadlock);
    assert!(report.to_string().contains("found by   sizes"), "{report}");
}

#[test]
fn a_handler_that_sends_without_end_is_stopped() {
    register_transfer::<Faulty<SENDS_FOR_EVER>>("endless").unwrap();
    assert_says(exchange().set("transfer", "endless").sim().unwrap(), Property::Invariant, "without end");
}

#[derive(Clone, Copy, Debug, Wire)]
struct Hello([u64; 5]);

/// Flow control that greets its peer once it has sent a packet, and whose stored form leaves that out unless `STORES`.
#[derive(Debug, Default, PartialEq)]
struct Greeter<const STORES: bool, const WORD: u64> {
    has_sent: bool,
}

impl<const STORES: bool, const WORD: u64> State for Greeter<STORES, WORD> {
    fn encode(&self, out: &mut Writer) {
        out.put(&(STORES && self.has_sent));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.has_sent = from.get();
    }
}

impl<const STORES: bool, const WORD: u64> Layer for Greeter<STORES, WORD> {}

impl<const STORES: bool, const WORD: u64> FlowControl for Greeter<STORES, WORD> {
    type Packet = Hello;

    fn may_send(&self, _: &LinkProfile) -> bool {
        true
    }

    fn on_transmitted(&mut self, _: &LinkProfile, _: u64) {
        self.has_sent = true;
    }

    fn due(&self, _: &LinkProfile) -> Option<Hello> {
        self.has_sent.then_some(Hello([WORD; 5]))
    }

    fn on_sent(&mut self, _: &LinkProfile, _: Hello) {}

    fn on_packet(&mut self, _: &LinkProfile, _: Hello) -> Result<(), ProtocolError> {
        Ok(())
    }
}

fn check_under<F: FlowControl>(name: &'static str) -> Report {
    register_flow_control::<F>(name).unwrap();
    scenario("bursts").set("flow_control", name).check().unwrap()
}

#[test]
fn a_value_left_out_of_the_stored_state_is_caught() {
    let words = "Greeter { has_sent: true } is restored as Greeter { has_sent: false }";
    assert_says(check_under::<Greeter<false, 0>>("forgets"), Property::Invariant, words);
}

#[test]
fn a_packet_that_is_due_for_ever_or_is_too_long_is_caught() {
    assert_says(check_under::<Greeter<true, 0>>("insists"), Property::Invariant, "always has a packet due");
    assert_says(
        check_under::<Greeter<true, { u64::MAX }>>("long"),
        Property::Invariant,
        "does not fit in the 38 bytes",
    );
}
