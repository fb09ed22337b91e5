//! Starting processes, and leaving none behind.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};

use super::*;
use crate::seccomp::{Action, Entry, compile};

/// Prints the pids of a child, an orphan, and an orphan in a session of its own.
const SCATTER: &str = "echo 1 > state; sleep 600 & echo $!; (sleep 600 & echo $!)
    (setsid sh -c 'echo $$; exec sleep 600 > /dev/null' &) | head -n 1; echo $$ ready; exec sleep 600";

fn is_running(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
}

#[test]
fn a_process_gets_its_variables_and_descriptors_and_tells_its_status() {
    let fixture = Fixture::new();
    let (output, (mut first, first_end), (mut second, second_end)) =
        (tempfile::tempfile().unwrap(), std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let mut command =
        fixture.shell("echo $WORD$HOME > /dev/fd/1000; cat > /dev/fd/1001; echo b > /dev/fd/1001; exit 3");
    command.env("WORD", "a").env_remove("HOME");
    let inherited = [(first_end.as_fd(), 1000), (second_end.as_fd(), 1001)];
    let spawn = Spawn { output: output.as_fd(), inherited: &inherited, virtual_pid: VIRTUAL_PID, seed: 0 };
    let mut running = Running { contained: fixture.world.spawn(&command, spawn).unwrap(), output };
    drop((first_end, second_end));
    let mut text = String::new();
    first.read_to_string(&mut text).and_then(|_| second.read_to_string(&mut text)).unwrap();
    assert_eq!((text.as_str(), running.wait().code()), ("a\nb\n", Some(3)));
    running.contained.kill();
    assert_eq!(running.wait().code(), Some(3));
    assert_eq!(fixture.start("kill -SEGV $$").wait().signal(), Some(libc::SIGSEGV));
}

#[test]
fn a_program_is_found_as_a_shell_finds_it() {
    let fixture = Fixture::new();
    fixture.run_for_real("echo 'echo plain' > plain; chmod +x plain");
    let command = |name: &str| {
        let mut command = Command::new(name);
        command.current_dir(&fixture.folder);
        command
    };
    for (name, expected) in
        [("./tool", "tool\n"), ("../work/tool", "tool\n"), ("./plain", "plain\n"), ("echo", "\n")]
    {
        let mut running = start(&fixture.world, &command(name), 0);
        running.wait();
        assert_eq!(running.printed(), expected);
    }
    let output = tempfile::tempfile().unwrap();
    let spawn = Spawn { output: output.as_fd(), inherited: &[], virtual_pid: VIRTUAL_PID, seed: 0 };
    let error = |name| fixture.world.spawn(&command(name), spawn).err().map(|error| error.kind());
    assert_eq!(["./absent", "absent", "/absent"].map(error), [Some(ErrorKind::NotFound); 3]);
    assert_eq!(error("./state"), Some(ErrorKind::PermissionDenied));
}

#[test]
fn addresses_repeat_wherever_the_system_permits() {
    let (fixture, script) = (Fixture::new(), "grep -e stack -e heap /proc/self/maps");
    let is_permitted = fixture.run_for_real("setarch -R true").is_empty();
    assert_eq!(fixture.run(script) == fixture.run(script), is_permitted);
}

#[test]
fn no_descendant_outlives_a_drop() {
    for allowed in [&[][..], &Escape::ALL] {
        let fixture = Fixture::allowing(allowed);
        let running = fixture.start(SCATTER);
        let processes = running.until("ready");
        assert_eq!(processes.split_whitespace().filter(|it| is_running(it)).count(), 4, "{processes}");
        drop(running);
        assert!(processes.split_whitespace().all(|it| !Path::new("/proc").join(it).exists()));
    }
}

#[test]
fn the_copies_go_with_the_world() {
    let fixture = Fixture::new();
    let running = fixture.start("mkdir -m 0 closed; exec 3> new; echo ready; exec sleep 600");
    running.until("ready");
    let copy = fs::read_link(format!("/proc/{}/fd/3", running.contained.id())).unwrap();
    assert!(copy.exists());
    drop((running, fixture));
    assert!(!copy.parent().unwrap().exists());
}

#[test]
fn a_removed_file_frees_its_space() {
    let fixture = Fixture::new();
    let running = fixture.start(
        "for i in $(seq 20); do echo $i > next; mv next last; done; exec 3< last; echo ready; exec sleep 600",
    );
    running.until("ready");
    let copy = fs::read_link(format!("/proc/{}/fd/3", running.contained.id())).unwrap();
    assert!(fs::read_dir(copy.parent().unwrap()).unwrap().count() <= 3);
}

/// The test runs itself again, as the checker that is killed.
#[test]
fn nothing_outlives_a_killed_checker() {
    if std::env::var_os("AS_CHECKER").is_some() {
        let (world, mut command) = (World::new(&[]).unwrap(), Command::new("sh"));
        let mut running = start(&world, command.args(["-c", SCATTER]), 0);
        println!("\nprocesses {}", running.until("ready").replace('\n', " "));
        running.wait();
    }
    let temporary = tempfile::tempdir().unwrap();
    let mut checker = Command::new(std::env::current_exe().unwrap());
    checker
        .args(["nothing_outlives_a_killed_checker", "--nocapture"])
        .current_dir(&temporary)
        .process_group(0);
    let mut checker =
        checker.env("AS_CHECKER", "").env("TMPDIR", temporary.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(checker.stdout.take().unwrap()).lines().map(Result::unwrap);
    let processes = lines.find_map(|line| line.strip_prefix("processes ").map(String::from)).unwrap();
    assert_eq!(processes.split_whitespace().filter(|it| is_running(it)).count(), 4);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 1);
    checker.kill().and_then(|()| checker.wait()).unwrap();
    eventually(|| (!processes.split_whitespace().any(is_running)).then_some(()));
    eventually(|| fs::read_dir(&temporary).unwrap().next().is_none().then_some(()));
}

#[test]
fn worlds_run_in_several_threads_with_many_ranks_each() {
    let job = |number: usize| {
        let fixture = Fixture::new();
        let ranks: Vec<_> =
            (0..20).map(|rank| fixture.start(&format!("echo {number} > out.{rank}"))).collect();
        ranks.into_iter().for_each(|mut rank| assert!(rank.wait().success()));
        assert_eq!(fixture.run("cat out.*"), format!("{number}\n").repeat(20));
    };
    std::thread::scope(|scope| (0..3).for_each(|number| _ = scope.spawn(move || job(number))));
}

/// Runs `test` in a thread whose `calls` fail, as do those of whatever it starts.
#[allow(unsafe_code, reason = "rustix has no seccomp")]
fn without(calls: &[libc::c_long], test: impl FnOnce() + Send) {
    let failing =
        |&number| Entry { number: number as u32, action: Action::Fail(libc::ENOSYS), exemptions: &[] };
    let mut filter = compile(calls.iter().map(failing).collect());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rustix::thread::set_no_new_privs(true).unwrap();
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            // SAFETY: The kernel only reads `program`.
            assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) }, 0);
            test();
        });
    });
}

#[test]
fn nothing_is_needed_that_a_container_forbids() {
    use libc::*;
    let forbidden = [
        SYS_clone3,
        SYS_kcmp,
        SYS_landlock_create_ruleset,
        SYS_mount,
        SYS_personality,
        SYS_pidfd_getfd,
        SYS_ptrace,
        SYS_unshare,
    ];
    without(&forbidden, || {
        let fixture = Fixture::new();
        compile_calls(&fixture, "");
        behaves_as_for_real(&fixture, "./calls files");
    });
}

#[test]
fn without_seccomp_nothing_runs_unless_all_is_allowed() {
    without(&[libc::SYS_seccomp], || {
        let (fixture, output) = (Fixture::new(), tempfile::tempfile().unwrap());
        let spawn = Spawn { output: output.as_fd(), inherited: &[], virtual_pid: VIRTUAL_PID, seed: 0 };
        let error = fixture.world.spawn(&fixture.shell("rm state"), spawn).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("--allow network,files,devices,ipc,signals"), "{error}");
        assert!(fixture.folder.join("state").exists());
        assert_eq!(Fixture::allowing(&Escape::ALL).run("cat state"), "100\n");
    });
}

#[test]
#[ignore = "runs the other tests again"]
fn all_this_works_without_root() {
    const NOBODY: u32 = 65534;
    let temporary = tempfile::tempdir().unwrap();
    let tests = temporary.path().join("tests");
    fs::copy(std::env::current_exe().unwrap(), &tests).unwrap();
    let mut command = Command::new(tests);
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&temporary, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.args(["--include-ignored", "--skip", "all_this_works_without_root"]).current_dir(&temporary);
    let output = command.env("TMPDIR", temporary.path()).env("PATH", "/usr/bin:/bin").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 1, "the scratch folder is gone at exit");
}
