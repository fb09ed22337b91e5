//! SimGrid's traces and OTF2 archives.

use super::{ROOT, recording::shell};
use crate::support::Scratch;

pub const SIMGRID: &str = "0 init\n1 init\n\
    0 compute 1e6\n0 irecv -333 -444 7 1\n0 isend 1 5 7 1\n0 wait -333 0 -444\n0 wait 0 1 5\n\
    1 ISsend 0 5 7 1\n1 recv 0 5 7 1\n1 test 1 0 5\n1 waitall 1\n\
    0 gatherv 1 1 2 0 1 1\n1 gatherv 2 0 0 0 1 1\n0 bcast 9 1 0\n1 bcast 9 1 0\n\
    0 send 1 0 1000 0\n1 send 0 0 1000 0\n0 recv 1 0 1000 0\n1 recv 0 0 1000 0\n0 finalize\n1 finalize\n";

#[test]
fn a_simgrid_trace_replays_and_is_checked_with_its_sizes() {
    let scratch = Scratch::new();
    scratch.write("all.ti", &SIMGRID.replace('\n', "\r\n")).rendez("import all.ti -o t").exits(0);
    let replayed = scratch.rendez("replay t --outcomes --json").exits(0).json();
    assert!(replayed["caveats"].to_string().contains("test ×1"), "{replayed}");
    // A thousand doubles are over one library's eager limit, and under the other's.
    scratch.rendez("check all.ti --profile openmpi-5-sm --expect deadlock").exits(0);
    scratch.rendez("check all.ti --profile openmpi-5-tcp").exits(0);
    scratch.write("bad.ti", "0 init\n0 send 4 0 1\n");
    assert_eq!(
        scratch.rendez("replay bad.ti").exits(2).stderr,
        "error: bad.ti:2: there is no rank 4 among 1\n"
    );
}

#[test]
#[ignore = "system tier: needs SimGrid"]
fn a_trace_that_simgrid_wrote_is_imported() {
    let scratch = Scratch::new();
    let platform = "<?xml version='1.0'?><!DOCTYPE platform SYSTEM 'https://simgrid.org/simgrid.dtd'><platform version='4.1'>\
                    <cluster id='c' prefix='n' suffix='' radical='0-3' speed='1Gf' bw='1GBps' lat='1us'/></platform>";
    shell(
        scratch.write("p.xml", platform),
        &format!("smpicc '{ROOT}/examples/programs/compositor.c' -o app"),
    );
    shell(&scratch, "smpirun -np 3 -platform p.xml -trace-ti --cfg=tracing/filename:app.ti ./app 5");
    assert_eq!(scratch.rendez("replay app.ti --json").exits(0).json()["messages"], 10);
}

#[test]
#[ignore = "system tier: needs the OTF2 library and its headers"]
fn an_otf2_archive_is_imported_with_its_communicators_and_requests() {
    let scratch = Scratch::new();
    shell(
        &scratch,
        &format!(
            "cc '{ROOT}/tests/recording/archive.c' -o write -lotf2 && ./write whole && ./write open open"
        ),
    );
    let replayed = scratch.rendez("replay whole/traces.otf2 --outcomes --json").exits(0).json();
    assert_eq!(
        (replayed["messages"].clone(), replayed["matches"].to_string()),
        (4.into(), "[[1,1],[0,0]]".into())
    );
    let found = scratch.rendez("check whole/traces.otf2 --json").exits(1).json();
    assert!(
        found["property"] == "deadlock" && found["caveats"].to_string().contains("OTF2 keeps no wildcards"),
        "{found}"
    );
    assert!(scratch.rendez("replay open/traces.otf2").exits(2).stderr.contains("its sender is not known"));
    shell(&scratch, "truncate -s 40 whole/traces/7.evt && echo text > text.otf2");
    for damaged in ["whole/traces.otf2", "text.otf2", "absent.otf2"] {
        assert!(
            scratch.rendez(&format!("report {damaged}")).exits(2).stderr.starts_with("error: cannot import")
        );
    }
}
