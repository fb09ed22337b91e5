//! `rendez merge`: the results of several shards, as one call without `--shard` would have given them; and those of
//! several whole commands, as one suite.

mod shares;

use super::destination;
use super::figures::Row;
use super::matrix::{self, Point};
use super::output::Highlight;
use super::results::{Entry, Judgement, Results, Status, Style, fact};
use clap::Args;
use indexmap::IndexMap;
use rendez::checker::sim::Shard;
use rendez::{Coverage, Finding, InputError, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::BufReader;
use std::{fs::File, path::Path, path::PathBuf, time::Duration};

/// The most cases or shards that a line may claim there are, since each missing one is reported.
const COUNT_MAX: u64 = 10_000_000;

/// The fields that say what was tried, on which the shards of one case must agree.
const SUBJECT: [&str; 9] =
    ["file", "command", "share_of", "ranks", "matrix", "params", "profile", "profile_changes", "properties"];

#[derive(Args)]
pub struct Merge {
    /// What each shard, or each command, printed with --json
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Print one JSON object a line, one for each case
    #[arg(long)]
    pub json: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "OUT")]
    pub junit: Option<PathBuf>,
}

/// Which part of the whole a result is. It lets a merge tell that another is missing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ShardLabel {
    /// The shard, from 1.
    pub number: u64,
    of: u64,
    /// The case, from 1.
    case: u64,
    cases: u64,
    /// Whether every shard has some of this case's seeds or runs, rather than one having all.
    #[serde(rename = "seeds")]
    pub divides_case: bool,
    /// A checksum of what the whole command tries, so that the shards of another are refused.
    #[serde(default)]
    batch: u32,
}

impl ShardLabel {
    pub fn new(shard: Shard, case: u64, cases: u64, divides_case: bool, batch: u32) -> ShardLabel {
        ShardLabel { number: shard.number(), of: shard.count(), case, cases, divides_case, batch }
    }

    fn whole(self) -> (u64, u64, bool, u32) {
        (self.of, self.cases, self.divides_case, self.batch)
    }
}

/// "2/3".
impl std::fmt::Display for ShardLabel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}

/// A line of `--json`, with its fields in their order.
type Object = IndexMap<String, Value>;

fn field<'a, T: Deserialize<'a>>(object: &'a Object, key: &str) -> Option<T> {
    T::deserialize(object.get(key)?).ok()
}

/// `None` for an error.
fn verdict(object: &Object) -> Option<Verdict> {
    serde_json::from_value(json!(object)).ok()
}

/// Each case's results, by shard.
#[derive(Default)]
struct ShardResults {
    first: Option<ShardLabel>,
    cases: BTreeMap<u64, BTreeMap<u64, Object>>,
    /// The results of commands that had no `--shard`.
    undivided: Vec<Object>,
}

impl ShardResults {
    fn read(&mut self, path: &Path) -> Result<(), InputError> {
        let refuse =
            |why: &dyn std::fmt::Display| InputError::new(format!("cannot merge {}: {why}", path.display()));
        let file = File::open(path).map_err(|error| refuse(&error))?;
        for object in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
            self.add(object.map_err(|error| refuse(&error))?).map_err(|why| refuse(&why))?;
        }
        Ok(())
    }

    fn add(&mut self, mut object: Object) -> Result<(), &'static str> {
        if !object.contains_key("shard") {
            let is_result = ["file", "verdict"].iter().all(|&key| object.contains_key(key));
            return is_result.then(|| self.undivided.push(object)).ok_or("it was not made with --json");
        }
        let sound = |part: &ShardLabel| {
            (1..=part.of).contains(&part.number)
                && (1..=part.cases).contains(&part.case)
                && part.of.max(part.cases) <= COUNT_MAX
        };
        let part = field(&object, "shard").filter(sound).ok_or("it was not made with --shard and --json")?;
        object.shift_remove("shard");
        let shards = self.cases.entry(part.case).or_default();
        let differs = |other: &Object| {
            SUBJECT.iter().any(|&key| other.get(key).zip(object.get(key)).is_some_and(|(a, b)| a != b))
        };
        if self.first.get_or_insert(part).whole() != part.whole()
            || shards.values().next().is_some_and(differs)
        {
            return Err("it comes from another command line than the results before it");
        }
        shards.insert(part.number, object).map_or(Ok(()), |_| Err("its shard has been given already"))
    }
}

pub fn main(args: &Merge) -> Result<Status, InputError> {
    destination::ensure_distinct(args.junit.as_deref(), &args.files)?;
    let mut read = ShardResults::default();
    args.files.iter().try_for_each(|path| read.read(path))?;
    let ShardResults { first, mut cases, undivided } = read;
    let given = || cases.values().flat_map(BTreeMap::values).chain(&undivided);
    if given().next().is_none() {
        return Err(InputError::new("there are no results to merge"));
    }
    let command = given().find_map(|object| field::<String>(object, "command"));
    let is_table =
        given().all(|object| field(object, "command") == Some("sim") && object.contains_key("matrix"));
    let mut results = Results::new(Style::asked(args.json, true, is_table), args.junit.as_deref())?;
    let labels =
        first.into_iter().flat_map(|whole| (1..=whole.cases).map(move |case| ShardLabel { case, ..whole }));
    let divided = labels.map(|label| merged(label, cases.remove(&label.case).unwrap_or_default()));
    for object in divided.chain(undivided) {
        results.add(entry(&object), &object)?;
    }
    results.finish(&command.unwrap_or_default())
}

/// One case's result: an error, or else the earliest violation, or else whatever leaves it open.
fn merged(part: ShardLabel, mut shards: BTreeMap<u64, Object>) -> Object {
    let owner = (part.case - 1) % part.of + 1;
    let mut due = if part.divides_case { 1..=part.of } else { owner..=owner };
    let missing = due.find(|shard| !shards.contains_key(shard));
    let runs = |object: &Object| field::<u64>(object, "runs").unwrap_or(0);
    // A shard stops at its first failure, so its count of runs gives that run's place in the whole sweep.
    let place = |shard: u64, object: &Object| {
        runs(object).saturating_sub(1).saturating_mul(part.of).saturating_add(shard)
    };
    let precedence = |&(&shard, object): &(&u64, &Object)| match verdict(object) {
        None => (0, shard),
        Some(Verdict::Violated { .. }) => (1, place(shard, object)),
        Some(Verdict::Incomplete { .. }) => (2, shard),
        Some(Verdict::Holds | Verdict::Passed) => (3, shard),
    };
    let shard = shards.iter().min_by_key(precedence).map_or(owner, |(&shard, _)| shard);
    let absent = || Object::from([("file".into(), json!(format!("case {} of {}", part.case, part.cases)))]);
    let mut object = shards.remove(&shard).unwrap_or_else(absent);
    let is = |word: &str| field::<&str>(&object, "verdict") == Some(word);
    let (violated, refused) = (is("violated"), is("error"));
    let is_search = object.shift_remove("share_of").is_some();
    if part.divides_case && !refused {
        let others: Vec<&Object> = shards.values().collect();
        shares::unite_findings(&mut object, &others);
        if is_search {
            shares::unite_searches(&mut object, &others, missing.is_none());
        }
    }
    if part.divides_case && !refused && !is_search {
        let made = shards.values().map(runs).fold(runs(&object), u64::saturating_add);
        object.insert("runs".into(), json!(if violated { place(shard, &object) } else { made }));
    }
    if let Some(missing) = missing.filter(|_| !violated && !refused) {
        object.insert("verdict".into(), json!("incomplete"));
        object
            .insert("message".into(), json!(format!("there is no result from shard {missing}/{}", part.of)));
    }
    object
}

fn entry(object: &Object) -> Entry {
    let file: String = field(object, "file").unwrap_or_default();
    let point: Point = field(object, "matrix").unwrap_or_default();
    let name = matrix::name(&file, &point);
    let (judgement, text, highlight) = match verdict(object) {
        Some(verdict) => {
            let [findings, warnings] =
                ["findings", "warnings"].map(|key| field::<Vec<Finding>>(object, key).unwrap_or_default());
            let judgement = Judgement::of(&verdict, &findings, &warnings, field(object, "expected"));
            let repeat = field(object, "repeat");
            let told = [("violated", &findings), ("warning", &warnings)].into_iter();
            let told =
                told.flat_map(|(word, list)| list.iter().map(move |finding| finding.text(word, repeat)));
            let coverage =
                field::<Coverage>(object, "coverage").filter(|_| judgement.status == Status::Incomplete);
            // The first finding starts with the verdict, so the headline would only say that again.
            let needs_headline = findings.is_empty() || judgement.expectation.is_some();
            let headline = needs_headline.then(|| format!("{}\n", judgement.headline));
            let paragraphs: Vec<String> =
                headline.into_iter().chain(told).chain(coverage.map(|it| it.to_string())).collect();
            let facts = ["trace", "repeat"]
                .map(|key| field(object, key).map_or(String::new(), |value| fact(key, value)));
            let text = format!("{name}\n{}{}", paragraphs.join("\n"), facts.concat());
            // The headline starts with the verdict, unless it starts with what was expected.
            let highlight = judgement.expectation.is_none().then(|| Highlight::at(name.len() + 1, &verdict));
            (judgement, text, highlight)
        }
        None => {
            let message = field(object, "message").unwrap_or("a result has no verdict");
            (Judgement::error(message.lines().next().unwrap_or_default()), message.into(), None)
        }
    };
    let row =
        Row { point, figures: serde_json::from_value(json!(object)).ok(), repeat: field(object, "repeat") };
    Entry {
        file,
        name,
        judgement,
        text,
        highlight,
        reached: field(object, "reached"),
        row,
        elapsed: Duration::ZERO,
    }
}
