//! The data of the page.

use super::{RECORDED_RING, STORED_COLLECTIVES, draw, traces};
use crate::support::Scratch;
use serde_json::{Value, json};

/// The data of the one run on the page that `report` draws with these arguments.
fn run(scratch: &Scratch, arguments: &str) -> Value {
    let page = draw(scratch, arguments, "page.html");
    let data = page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0;
    serde_json::from_str::<Value>(data).unwrap()[0].take()
}

/// The rows of a table, whose columns hold differences.
fn rows(run: &Value, table: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    for (name, column) in run[table].as_object().unwrap() {
        let (column, mut last) = (column.as_array().unwrap(), 0);
        rows.resize(column.len(), json!({}));
        for (row, difference) in rows.iter_mut().zip(column) {
            last += difference.as_i64().unwrap_or(0);
            row[name] = if difference.is_null() { Value::Null } else { last.into() };
        }
    }
    rows
}

/// The place of the site that something has.
fn place<'a>(run: &'a Value, of: &Value) -> &'a Value {
    &run["sites"][of["site"].to_string()]
}

fn unreturned(run: &Value) -> Vec<Value> {
    rows(run, "calls").into_iter().filter(|call| call["end_ns"].is_null()).collect()
}

#[test]
fn the_sender_that_starves_has_the_longest_wait() {
    let run = run(&traces(&["loop"]), "loop");
    let [served, starved] = &run["service"].as_array().unwrap()[..] else { panic!("{}", run["service"]) };
    let first = rows(&run, "messages").into_iter().find(|message| message["from"] == 2).unwrap();
    let waited = run["span"][1].as_u64().unwrap() - first["arrived_ns"].as_u64().unwrap();
    assert_eq!(
        ["messages", "unreceived", "longest_wait_ns", "longest_is_unended"].map(|key| starved[key].clone()),
        [json!(0), json!(2), json!(waited), json!(true)]
    );
    assert!(served["longest_wait_ns"].as_u64().unwrap() < waited);
}

#[test]
fn ranks_that_the_protocols_keep_waiting_are_stuck_in_calls_without_end() {
    let run = run(&traces(&["ack"]), "ack");
    assert_eq!(run["finding"]["stuck"], json!([0, 1]));
    let calls: Vec<&Value> = unreturned(&run).iter().map(|call| &place(&run, call)["text"]).collect();
    assert_eq!(calls, ["ssend(to=1)", "await(0)"]);
}

#[test]
fn a_window_has_no_call_without_end_that_the_whole_run_lacks() {
    let (scratch, ring) = (Scratch::new(), format!("'{RECORDED_RING}'"));
    let (whole, part) = (run(&scratch, &ring), run(&scratch, &format!("{ring} --to 790ms")));
    let mut started = unreturned(&whole);
    assert_eq!(started.len(), 64);
    started.retain(|call| call["start_ns"].as_u64() <= Some(790_000_000));
    assert!(started.len() < 64);
    assert_eq!(unreturned(&part), started);
    assert_eq!([&part["span"][1], &part["cut"]], [&json!(790_000_000), &json!([false, true])]);
}

#[test]
fn the_messages_inside_a_collective_have_no_tag_of_the_program() {
    let scratch = Scratch::new();
    let messages = rows(&run(&scratch, &format!("'{STORED_COLLECTIVES}'")), "messages");
    let own = messages.iter().filter(|message| !message["tag"].is_null()).count();
    assert!(own < messages.len());
    assert_eq!(
        scratch.rendez(&format!("report '{STORED_COLLECTIVES}' --json")).json()["totals"]["messages"],
        own
    );
}

#[test]
fn a_first_breach_is_set_beside_the_worst_and_has_its_own_time() {
    let run = run(&traces(&["sm"]), "sm");
    let finding = &run["finding"];
    assert!(finding["summary"].as_str().unwrap().contains("3 times in a row"), "{finding}");
    assert!(finding["remark"].as_str().unwrap().ends_with("rank 0 passed rank 3 over 40 times in a row."));
    let by_then = |message: &&Value| message["received_ns"].as_u64() <= finding["at_ns"].as_u64();
    // The first receive is matched before rank 2's message arrives, and so does not pass it over.
    assert_eq!(rows(&run, "messages").iter().filter(by_then).count(), 4);
    let worst = run["service"].as_array().unwrap().iter().map(|served| served["worst_bypass"].clone());
    assert_eq!(worst.collect::<Value>(), json!([0, 20, 40]));
}

#[test]
fn each_message_has_its_receive_and_each_call_its_stack() {
    let run = run(&traces(&["next"]), "next");
    assert_eq!(place(&run, &run["finding"]["notes"][0])["text"], "assert(theirs == round);");
    let (messages, receives) = (rows(&run, "messages"), rows(&run, "receives"));
    let mut takers: Vec<_> =
        messages.iter().map(|it| (it["from"].as_u64(), it["receive"].as_u64())).collect();
    takers.sort();
    assert_eq!(takers, [(Some(1), Some(0)), (Some(1), Some(1)), (Some(2), None)]);
    assert!(receives.iter().all(|receive| receive["from"].is_null() && place(&run, receive)["line"] == 21));
    let frame = &place(&run, &messages[0])["stack"][0];
    assert_eq!([&frame["function"], &frame["line"]], [&json!("main"), &json!(17)]);
}

#[test]
fn the_steps_of_a_timed_run_are_at_the_times_of_their_calls_packets_and_datagrams() {
    let run = run(&traces(&["lossy"]), "lossy");
    let times = |start: &str| {
        let tells = |line: &Value| line["text"].as_str().unwrap().starts_with(start);
        let steps = run["steps"].as_array().unwrap().iter();
        let steps = steps.filter(|step| step["lines"].as_array().unwrap().iter().any(tells));
        sorted(steps.map(|step| [&step["rank"], &step["at_ns"]]))
    };
    let (calls, packets) = (rows(&run, "calls"), rows(&run, "packets"));
    assert_eq!(times("calls"), sorted(calls.iter().map(|call| [&call["rank"], &call["start_ns"]])));
    assert_eq!(times("←"), sorted(packets.iter().map(|packet| [&packet["to"], &packet["at_ns"]])));
    let mut timeouts = rows(&run, "datagrams");
    timeouts.retain(|datagram| datagram["header"].is_null());
    assert!(!timeouts.is_empty());
    assert_eq!(
        times("timed out"),
        sorted(timeouts.iter().map(|timeout| [&timeout["to"], &timeout["at_ns"]]))
    );
}

fn sorted<'a>(pairs: impl Iterator<Item = [&'a Value; 2]>) -> Vec<[Option<u64>; 2]> {
    let mut pairs: Vec<_> = pairs.map(|pair| pair.map(Value::as_u64)).collect();
    pairs.sort();
    pairs
}
