//! The page in real browsers. Each starts once, and runs all of `checks.js` on pages in a frame.

use super::{MARKUP, RECORDED_RING, STORED_COLLECTIVES, draw, traces};
use crate::support::Scratch;
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

const CHECKS: &str = include_str!("checks.js");
/// A browser that says nothing for so long has hung.
const PATIENCE: Duration = Duration::from_secs(300);

/// Lets one file script another, prints the console, and keeps Firefox off the network.
const FIREFOX_PREFERENCES: &str = r#"
user_pref("security.fileuri.strict_origin_policy", false);
user_pref("devtools.console.stdout.content", true);
user_pref("network.dns.disabled", true);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("browser.aboutwelcome.enabled", false);
user_pref("browser.preonboarding.enabled", false);
"#;

#[test]
#[ignore = "system tier: needs Chromium and Firefox"]
fn the_page_leads_to_the_fault_in_chromium_and_firefox() {
    let names = ["sm", "tcp", "loop", "ack", "waitany", "next", "ring", "wide", "pong", "credits"];
    let scratch = traces(&names);
    let (cut, stored) = (format!("'{RECORDED_RING}' --to 790ms"), format!("'{STORED_COLLECTIVES}'"));
    let others = [("compared", "sm tcp"), ("unlike", "ring loop"), ("cut", &cut), ("stored", &stored)];
    for (name, arguments) in names.map(|name| (name, name)).into_iter().chain(others) {
        draw(&scratch, arguments, &format!("{name}.html"));
    }
    let markup = serde_json::to_string(MARKUP).unwrap();
    scratch.write("checks.js", &format!("const MARKUP = {markup};\n{CHECKS}"));
    scratch.write("checks.html", "<!doctype html><meta charset=utf-8><body><script src=checks.js></script>");

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]);
    chromium.args(["--allow-file-access-from-files", "--enable-logging=stderr", "--window-size=1500,1100"]);
    // Chromium's sandbox refuses root.
    chromium.args((scratch.path("checks.html").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", scratch.path("chromium").display()));

    let mut firefox = Command::new("firefox-esr");
    std::fs::create_dir(scratch.path("firefox")).unwrap();
    scratch.write("firefox/user.js", FIREFOX_PREFERENCES);
    firefox.args(["--headless", "--no-remote", "--profile"]).arg(scratch.path("firefox"));

    std::thread::scope(|scope| {
        for browser in [chromium, firefox] {
            scope.spawn(|| check(&scratch, browser));
        }
    });
}

/// Opens the checks in a browser, and reads their results from its console.
fn check(scratch: &Scratch, mut browser: Command) {
    let name = browser.get_program().to_owned();
    let (output, input) = std::io::pipe().unwrap();
    browser.arg(scratch.path("checks.html")).env("HOME", scratch.path("")).env("TMPDIR", scratch.path(""));
    browser.process_group(0).stdout(input.try_clone().unwrap()).stderr(input);
    let mut child = browser.spawn().expect("the browser is installed");
    drop(browser);
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(output).lines().map_while(Result::ok).any(|line| sender.send(line).is_err())
    });
    let said = std::iter::from_fn(|| lines.recv_timeout(PATIENCE).ok());
    let said: Vec<String> = said.take_while(|line| !line.contains("CHECKS OVER")).collect();
    _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait().unwrap();
    let (passed, rest): (Vec<String>, Vec<String>) =
        said.into_iter().partition(|line| line.contains("CHECK PASSED"));
    assert_eq!(passed.len(), CHECKS.matches("\ncheck(").count(), "{name:?} said:\n{}", rest.join("\n"));
}
