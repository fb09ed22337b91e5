//! What a run sees of the files, and what is left of it afterwards.

use super::*;

fn check(script: &str) -> String {
    behaves_as_for_real(&Fixture::new(), script)
}

#[test]
fn a_checkpoint_and_its_backup_survive() {
    let printed = check("mv state state.bak; echo 101 > state; echo d >> input; cat state state.bak input");
    assert!(printed.starts_with("101\n100\na\nb\nc\nd\n"));
}

#[test]
fn files_are_copied_edited_linked_and_removed() {
    check(
        "set -e; cp input copy; sed -i s/b/B/ input; truncate -s 2 state; chmod 600 state.bak; ln input hard
        echo more >> hard; ln -s hard soft; cat soft; echo also >> twin1; cat twin2; rm twin1; echo new > link
        echo through > dangling; touch -d 2001-02-03 data/one empty; stat -c %y data/one empty; cp -a data copied
        umask 077; echo private > private; mkdir secret; dd if=input of=copy bs=1 seek=100000 status=none",
    );
}

#[test]
fn folders_are_renamed_removed_and_made_again() {
    check(
        "set -e; echo three > data/deep/three; rm data/one; mv data old; mkdir data; ls -A data old old/deep
        mv old/deep data/; echo changed >> data/deep/two; rm -r old; mv data/deep empty/; mv empty data; rmdir old || :
        ls -R folder_link/; tar cf all.tar data link; rm -rf data; mkdir out; tar xf all.tar -C out; rm all.tar",
    );
}

#[test]
fn random_commands_give_their_real_results() {
    const PATHS: [&str; 12] = [
        "state",
        "twin1",
        "twin2",
        "link",
        "data",
        "data/one",
        "data/deep",
        "data/deep/two",
        "empty",
        "empty/data",
        "folder_link/new",
        "new",
    ];
    const COMMANDS: [&str; 12] = [
        "mv -T A B",
        "mv -T A B",
        "mv A B",
        "ln A B",
        "ln -s A B",
        "rm A",
        "rmdir A",
        "mkdir A",
        "echo B >> A",
        "echo B > A",
        "cat A",
        "cd A && ls . .. ../data",
    ];
    for mut seed in 0..6u64 {
        let mut below = |count: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (seed >> 33) as usize % count
        };
        let mut command =
            || COMMANDS[below(12)].replace('A', PATHS[below(12)]).replace('B', PATHS[below(12)]);
        check(&(0..60).map(|_| format!("({}) || :\n", command())).collect::<String>());
    }
}

#[test]
fn a_large_folder_is_listed_whole_while_it_is_emptied() {
    let printed = check(
        "mkdir many; cd many; seq -f a_rather_long_name_%g 1500 | xargs touch; ls | wc -l; cd ..
        find many -name '*7' -delete; ls many | wc -l; rm -r many",
    );
    assert!(printed.starts_with("1500\n1350\n"));
}

#[test]
fn programs_run_in_and_from_folders_that_the_run_made() {
    let printed = check(
        r#"set -e; mkdir -p run/1; cp tool /bin/echo run/1; cd run/1; /bin/pwd; ./tool a; ../../tool b; ./echo c
        "$PWD/echo" d; "$PWD/tool" e; PATH=$PWD:$PATH; env tool f; (cd ..; cat ../state); ls; echo x > here
        printf '#!/bin/sh\ncd "$(dirname "$0")"; cat here' > script; chmod +x script; cd /; "$OLDPWD/script"
        cd "$OLDPWD/../.."; sed -i s/tool/changed/ tool; ./tool g; rm tool; ./tool h || echo gone"#,
    );
    assert!(printed.contains("tool a\ntool b\nc\nd\ntool e\ntool f\n100\n"));
}

#[test]
fn standard_streams_and_pipes_work_by_name() {
    let printed = Fixture::new().run(
        "echo a; echo b > /dev/stdout; echo c > /dev/stderr; echo d | cat /dev/stdin; echo e > /dev/null
        (echo f > /dev/stdout) > state; cat state; mkfifo pipe; exec 3<> pipe; echo g > pipe; head -n 1 pipe",
    );
    assert_eq!(printed, "a\nb\nc\nd\nf\ng\n");
}

#[test]
fn opening_a_named_pipe_waits_for_its_other_end() {
    assert_eq!(Fixture::new().run("mkfifo pipe; echo a > pipe & cat pipe"), "a\n");
}

#[test]
fn a_child_that_ends_interrupts_no_call() {
    let script = "for i in $(seq 200); do /bin/true & for j in 1 2 3 4 5 6 7 8 9; do test -f state || echo missing; done; done";
    assert_eq!(Fixture::new().run(script), "");
}

#[test]
fn permissions_are_those_of_the_real_files() {
    let fixture = Fixture::new();
    fixture.run_for_real("chmod 444 state; chmod 555 data");
    behaves_as_for_real(
        &fixture,
        "echo x > state; touch data/new; rm -f data/one; chmod 755 data; touch data/later; mkdir -m 0 closed
        touch closed/x; ls closed; chmod 700 closed; chmod 0 input; cat input; chmod 644 input",
    );
}

#[test]
fn rarer_calls_give_their_real_results() {
    let fixture = Fixture::new();
    compile_calls(&fixture, "");
    assert!(behaves_as_for_real(&fixture, "./calls files").contains("a\nX\nc\n"));
}

#[test]
fn ranks_share_a_world_and_runs_do_not() {
    let mut fixture = Fixture::new();
    let shared = format!("/dev/shm/rendez-world-test-{}", std::process::id());
    fixture.run(&format!("echo 1 > state; echo 2 > {shared}"));
    assert_eq!(fixture.run(&format!("cat state {shared}")), "1\n2\n");
    assert!(!Path::new(&shared).exists());
    fixture.world = World::new(&[]).unwrap();
    assert_eq!(fixture.run(&format!("cat state; test -e {shared} || echo absent")), "100\nabsent\n");
}

#[test]
fn random_bytes_follow_from_the_seed() {
    let fixture = Fixture::new();
    let read = |seed| {
        let script =
            "od -An -N16 -x /dev/urandom; od -An -N16 -x < /dev/random; cat /dev/urandom | od -An -N16 -x";
        let mut running = start(&fixture.world, &fixture.shell(script), seed);
        running.wait();
        running.printed()
    };
    assert_eq!(read(1), read(1));
    assert!(read(1).lines().zip(read(2).lines()).filter(|(one, other)| one != other).count() == 3);
}

#[test]
fn the_virtual_pid_names_the_process_itself() {
    assert_eq!(Fixture::new().run(&format!("cat /proc/{VIRTUAL_PID}/comm")), "cat\n");
}

#[test]
fn keeping_saves_what_was_written_and_lists_what_was_removed() {
    let (fixture, kept) = (Fixture::new(), Fixture::new());
    fixture.run("echo d >> input; : <> state; rm twin1; mv data old; mkdir out; echo r > out/r; ln -s r out/s; echo o > ../o");
    kept.run_for_real("rm -r *; echo earlier > earlier; ln -s /nonexistent out");
    fixture.world.keep(&kept.folder).unwrap();
    let listing =
        kept.run_for_real("find * ! -type d ! -path '_outside/*' | sort; cat input out/s _removed.txt");
    let files = "_removed.txt\nearlier\ninput\nold/deep/two\nold/one\nout/r\nout/s\n";
    assert_eq!(listing, format!("{files}a\nb\nc\nd\nr\ndata\ntwin1\n"));
    let outside = fixture.folder.parent().unwrap().strip_prefix("/").unwrap().join("o");
    assert_eq!(fs::read_to_string(kept.folder.join("_outside").join(outside)).unwrap(), "o\n");
}

#[test]
fn allowing_files_writes_the_real_ones() {
    for allowed in [&[Escape::Files][..], &Escape::ALL] {
        let fixture = Fixture::allowing(allowed);
        assert_eq!(fixture.run("echo 5 > state; ./tool x"), "tool x\n");
        assert_eq!(fixture.run_for_real("cat state"), "5\n");
    }
}

#[test]
#[ignore = "needs a static C library"]
fn a_static_program_is_contained() {
    let fixture = Fixture::new();
    compile_calls(&fixture, "-static");
    behaves_as_for_real(&fixture, "./calls files");
}

#[test]
#[ignore = "needs Python"]
fn python_is_contained() {
    check(
        r#"echo 'value = 7' > module.py; /usr/bin/python3 -c '
import module, multiprocessing, os, shutil, sqlite3, subprocess, tempfile
shutil.copytree("data", "copy"); shutil.rmtree("data"); os.replace("state", "state.bak")
with tempfile.TemporaryDirectory() as folder: subprocess.run("echo x > y; ls", shell=True, cwd=folder)
with sqlite3.connect("db") as db: db.execute("create table t (x)")
with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(abs, [-module.value]))
' && rm -rf __pycache__"#,
    );
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_is_compiled_and_run_in_a_world() {
    check(
        "cat > io.f90 <<END
open(10, file='state'); read(10, *) n; rewind(10); write(10, *) n + 1; close(10)
open(11, file='input'); close(11, status='delete')
open(12, status='scratch'); write(12, *) n; rewind(12); read(12, *) m
open(13, file='direct', access='direct', recl=4); write(13, rec=3) m; print *, m
end
END
        gfortran io.f90 -o io && ./io && rm io",
    );
}
