//! The examples of the library's front door, each of which asserts its own result.

#[path = "../../examples/in_a_test.rs"]
mod in_a_test;
#[path = "../../examples/own_link.rs"]
mod own_link;
#[path = "../../examples/own_policy.rs"]
mod own_policy;

#[test]
fn a_policy_of_ones_own_cures_the_starved_servers() {
    own_policy::main().unwrap();
}

#[test]
fn a_link_of_ones_own_that_reorders_is_caught() {
    own_link::main().unwrap();
}
