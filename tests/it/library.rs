//! The examples of the library's front door, each of which asserts its own result.

#[path = "../../examples/in_a_test.rs"]
mod in_a_test;
#[path = "../../examples/own_link.rs"]
mod own_link;
#[path = "../../examples/own_policy.rs"]
mod own_policy;

use rendez::model::{Reader, Scenario, State, Writer, source::Source};
use rendez::{Case, Policy, Property, Rank, Waiting};

#[test]
fn a_policy_of_ones_own_cures_the_starved_servers() {
    own_policy::main().unwrap();
}

/// Always picks rank 7.
struct Stubborn;

impl Policy for Stubborn {
    fn pick(&mut self, _: &mut dyn Waiting) -> Rank {
        Rank(7)
    }
}

impl State for Stubborn {
    fn encode(&self, _: &mut Writer) {}
    fn decode(&mut self, _: &mut Reader<'_>) {}
}

#[test]
fn a_policy_that_picks_a_sender_who_is_not_waiting_is_an_error() {
    let text = "process = [{ranks = 0, program = 'probe(from=1); recv(from=any)'}, {ranks = 1, program = 'send(to=0)'}]";
    let case = Case::from_text("a.toml", text).unwrap().policy(|| Stubborn);
    for result in [case.check(), case.sim(), case.run()] {
        assert!(result.unwrap_err().message().contains("the matching policy picked rank 7"));
    }
}

#[test]
fn a_link_of_ones_own_that_reorders_is_caught() {
    own_link::main().unwrap();
}

#[test]
fn a_workload_that_is_not_a_file_takes_settings_and_is_checked() {
    let source = Source::new("a.toml", include_str!("../../examples/scenarios/fanin.toml")).unwrap();
    let case = Case::of_workload("mine", Scenario::parse(&source, &[]).unwrap()).unwrap();
    case.check().unwrap().assert_ok();
    case.set("deterministic", true).check().unwrap().assert_violates(Property::Race);
}
