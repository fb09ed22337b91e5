//! Adds up the JSON of the shards that divided one case. Each function changes the result that has the verdict.

use super::{Object, field, verdict};
use rendez::model::Outcome;
use rendez::{Coverage, Finding, Verdict};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn list<'a>(object: &'a Object, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Sets a list. One that is empty is not added, since a report leaves some of those out.
fn set_list(whole: &mut Object, key: &str, items: Vec<Value>) {
    if !items.is_empty() || whole.contains_key(key) {
        whole.insert(key.into(), items.into());
    }
}

/// Keeps the items of a list that every shard has.
fn intersect(whole: &mut Object, others: &[&Object], key: &str) {
    let is_everywhere = |item: &&Value| others.iter().all(|other| list(other, key).contains(item));
    set_list(whole, key, list(whole, key).iter().filter(is_everywhere).cloned().collect());
}

/// Adds the items of a list that only other shards have.
fn unite(whole: &mut Object, others: &[&Object], key: &str) {
    let mut items = list(whole, key).to_vec();
    for item in others.iter().flat_map(|other| list(other, key)) {
        if !items.contains(item) {
            items.push(item.clone());
        }
    }
    set_list(whole, key, items);
}

fn unite_list_of_findings(whole: &mut Object, others: &[&Object], key: &str) {
    let findings = |object: &Object| field::<Vec<Finding>>(object, key).unwrap_or_default();
    let mut known = findings(whole);
    Finding::unite(&mut known, others.iter().flat_map(|other| findings(other)).collect());
    whole.insert(key.into(), json!(known));
}

/// What the shards of a sweep or of a search found besides their verdicts, and what they left open.
pub fn unite_findings(whole: &mut Object, others: &[&Object]) {
    unite_list_of_findings(whole, others, "warnings");
    unite_list_of_findings(whole, others, "suppressed");
    intersect(whole, others, "vacuous");
    intersect(whole, others, "unused_suppressions");
    unite(whole, others, "assumes");
}

/// The violations and the figures of a program's search. A sweep has neither, as it ends at its first failure.
pub fn unite_searches(whole: &mut Object, others: &[&Object], has_every_shard: bool) {
    // A shard that a launcher started says `passed` of a share in which nothing is broken.
    if verdict(whole) == Some(Verdict::Passed) {
        whole.insert("verdict".into(), json!("holds"));
    }
    unite_list_of_findings(whole, others, "findings");
    intersect(whole, others, "unreached");
    unite(whole, others, "reached");
    unite(whole, others, "caveats");
    let own = whole.clone();
    let shards = || std::iter::once(&own).chain(others.iter().copied());
    for key in ["states", "transitions"] {
        let sum = shards().filter_map(|shard| field(shard, key)).fold(0, u64::saturating_add);
        whole.insert(key.into(), json!(sum));
    }
    if shards().any(|shard| shard.contains_key("outcomes")) {
        let outcomes = shards().filter_map(|shard| field::<Vec<Outcome>>(shard, "outcomes")).flatten();
        whole.insert("outcomes".into(), json!(outcomes.collect::<BTreeSet<_>>()));
        let is_complete = shards().all(|shard| field(shard, "outcomes_complete") == Some(true));
        whole.insert("outcomes_complete".into(), json!(is_complete && has_every_shard));
    }
    if let Some(mut coverage) = united_coverage(shards()) {
        coverage.departures = coverage.departures.filter(|_| has_every_shard);
        whole.insert("coverage".into(), json!(coverage));
    }
}

/// A shard that holds has covered its share with any number of departures, so the bound is the least of the others'.
fn united_coverage<'a>(shards: impl Iterator<Item = &'a Object> + Clone) -> Option<Coverage> {
    let coverage = |shard: &Object| field::<Coverage>(shard, "coverage");
    let mut parts = shards.clone().filter_map(coverage);
    let mut whole = parts.next()?;
    parts.for_each(|part| whole.unite(part));
    let open = shards.filter(|shard| !matches!(verdict(shard), Some(Verdict::Holds | Verdict::Passed)));
    if let Some(least) = open.map(|shard| coverage(shard)?.departures).min() {
        whole.departures = least;
    }
    Some(whole)
}
