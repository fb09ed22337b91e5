use super::*;
use crate::installed::launch::{CallResult, Log};
use rendez_model::{scenario::Scenario, source::Source};

/// The result of a call that completed the send, or the empty receive, at an index.
fn done(call: usize, index: u32) -> CallResult {
    CallResult { call, index, ..CallResult::default() }
}

fn took(call: usize, index: u32, source: u32, tag: u32, value: i64) -> CallResult {
    CallResult { source: Some(source), tag, size: 8, value, ..done(call, index) }
}

/// Each rank is a program of `calls` calls, with their results.
fn verdict(ranks: &[(&str, usize, &[CallResult])]) -> Result<Outcome, Property> {
    let process = |(rank, (program, ..)): (usize, &(&str, _, _))| {
        format!("[[process]]\nranks = {rank}\nprogram = '{program}'\n")
    };
    let text: String = ranks.iter().enumerate().map(process).collect();
    let scenario = Scenario::parse(&Source::new("test", &text).unwrap(), &[]).unwrap();
    let logs = ranks.iter().map(|&(_, calls, results)| Log { calls, results: results.into() }).collect();
    judge(&scenario, &Run { logs, trouble: None }).map_err(|violation| violation.property)
}

const TWO_SENDS: (&str, usize, &[CallResult]) =
    ("g[0] = isend(to=0, value=1); g[1] = isend(to=0, value=2); waitall(g)", 3, &[]);

fn with_two_sends(receiver: (&str, usize, &[CallResult])) -> Result<Outcome, Property> {
    verdict(&[receiver, (TWO_SENDS.0, TWO_SENDS.1, &[done(2, 0), done(2, 1)])])
}

#[test]
fn messages_must_fill_receives_in_the_order_of_their_posting() {
    let program = "g[0] = irecv(from=any); g[1] = irecv(from=1); waitall(g)";
    let receiving =
        |first, second| with_two_sends((program, 3, &[took(2, 0, 1, 0, first), took(2, 1, 1, 0, second)]));
    assert_eq!(receiving(1, 2), Ok(vec![vec![Rank(1); 2], Vec::new()]));
    assert_eq!(receiving(2, 1), Err(Property::Ordering));
    assert_eq!(receiving(1, 1), Err(Property::Integrity));
}

#[test]
fn a_message_with_a_wrong_byte_or_a_source_that_does_not_exist_is_a_violation() {
    let first = took(0, 0, 1, 0, 1);
    for wrong in [CallResult { damaged_at: Some(9), ..first }, CallResult { source: Some(7), ..first }] {
        let verdict = with_two_sends(("repeat 2 { recv(from=any) }", 2, &[wrong, took(1, 0, 1, 0, 2)]));
        assert_eq!(verdict, Err(Property::Integrity));
    }
}

#[test]
fn a_wildcard_may_not_pass_up_a_message_for_one_that_was_sent_only_later() {
    // Rank 2 sends once rank 0 has rank 1's message, which the wildcard, posted first, should have taken.
    let receiver = "g[0] = irecv(from=any); recv(from=1); send(to=2); waitall(g)";
    let verdict = verdict(&[
        (receiver, 4, &[took(1, 0, 1, 0, 0), done(2, 0), took(3, 0, 2, 0, 0)]),
        ("send(to=0)", 1, &[done(0, 0)]),
        ("recv(from=0); send(to=0)", 2, &[took(0, 0, 0, 0, 0), done(1, 0)]),
    ]);
    assert_eq!(verdict, Err(Property::Ordering));
}

#[test]
fn a_synchronous_send_may_not_complete_before_what_leads_to_its_receive() {
    let sender = "g[0] = issend(to=1); testall(g); send(to=1, tag=1); waitall(g)";
    let receiver = ("recv(from=0, tag=1); recv(from=0)", 2, &[took(0, 0, 0, 1, 0), took(1, 0, 0, 0, 0)][..]);
    assert!(verdict(&[(sender, 4, &[done(2, 0), done(3, 0)]), receiver]).is_ok());
    assert_eq!(verdict(&[(sender, 4, &[done(1, 0), done(2, 0)]), receiver]), Err(Property::Ordering));
}
