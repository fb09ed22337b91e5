//! Jobs on machines that are not kind to them.
#![allow(unsafe_code)]

use crate::support::{bytes, layouts, native, this_test, with_cma};
use crate::world::all_to_all;
use rendez_model::{Rank, Tag};
use rendez_transports::{Job, shm::Support};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// The most memory that this process has had, in KiB.
fn peak_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn a_flood_of_eager_messages_takes_bounded_memory() {
    const MESSAGES: usize = 20_000;
    for job in layouts("native").into_iter().take(2) {
        let growth = job.run(2, |world| {
            let (before, mut message) = (peak_kib(), [0; 4096]);
            for sent in 0..MESSAGES {
                if world.rank() == Rank(1) {
                    world.send(Rank(0), Tag(0), &[sent as u8; 4096]).unwrap();
                    continue;
                }
                // The receiver keeps draining the link, which is what lets unexpected messages pile up.
                (0..if sent == 0 { 50_000 } else { 3 }).for_each(|_| _ = world.try_probe(None, Tag(1)));
                world.recv(Rank(1), Tag(0), &mut message).unwrap();
                assert_eq!(message, [sent as u8; 4096]);
            }
            peak_kib() - before
        });
        let growth = growth.unwrap();
        assert!(growth.iter().all(|&kib| kib < 8 << 10), "80 MB of messages took {growth:?} KiB");
    }
}

/// Makes `process_vm_readv` and `process_vm_writev` fail in this thread, as containers' filters do.
fn forbid_cma() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let instruction = |code: u32, k, jt| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut filter = [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_process_vm_readv as u32, 2),
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_process_vm_writev as u32, 1),
        instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: The program outlives the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &program), 0);
    }
}

#[test]
fn where_cma_is_forbidden_long_messages_are_copied_and_the_reason_is_known() {
    if !Job::reports_here() {
        forbid_cma();
    }
    let results = with_cma(native()).run(2, |world| (all_to_all(world).unwrap(), Support::probe().cma));
    for (checked, cma) in results.unwrap() {
        assert_eq!(checked, 36);
        assert!(cma.as_ref().is_err_and(|why| why.contains("process_vm_readv")), "{cma:?}");
    }
}

#[test]
fn signals_that_interrupt_system_calls_change_no_result() {
    static TICKS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn tick(_: libc::c_int) {
        TICKS.fetch_add(1, Ordering::Relaxed);
    }
    if !Job::reports_here() {
        // SAFETY: The action is plain data, its handler only adds to an atomic, and the thread that is
        // signalled lives until the process exits.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = tick as *const () as libc::sighandler_t;
            libc::sigaction(libc::SIGPROF, &action, std::ptr::null_mut());
            let rank = libc::pthread_self();
            std::thread::spawn(move || {
                while libc::pthread_kill(rank, libc::SIGPROF) == 0 {
                    std::thread::sleep(Duration::from_micros(100));
                }
            });
        }
    }
    for job in layouts("native").map(with_cma) {
        let results = job.run(3, |world| (all_to_all(world).unwrap(), TICKS.load(Ordering::Relaxed) > 0));
        assert_eq!(results.unwrap(), [(54, true); 3]);
    }
}

#[test]
#[ignore = "system tier: needs 5 GiB of memory"]
fn a_message_above_two_gib_arrives_whole() {
    const LEN: usize = (2 << 30) + 12_345;
    let whole = with_cma(native()).run(2, |world| {
        // Its length is a prime, so no power of two by which a part might slip hides the slip.
        let tile = bytes(1, 1_000_003);
        let mut message = vec![0; LEN];
        if world.rank() == Rank(0) {
            message.chunks_mut(tile.len()).for_each(|part| part.copy_from_slice(&tile[..part.len()]));
            world.send(Rank(1), Tag(0), &message).unwrap();
        } else {
            assert_eq!(world.recv(None, None, &mut message).unwrap().size, LEN as u64);
        }
        message.chunks(tile.len()).all(|part| tile.starts_with(part))
    });
    assert_eq!(whole.unwrap(), [true; 2]);
}

#[test]
#[ignore = "system tier: needs root, for a mount namespace"]
fn a_full_dev_shm_does_not_matter() {
    let fill =
        r#"mount -t tmpfs -o size=4k tmpfs /dev/shm && head -c 4096 /dev/zero >/dev/shm/full && exec "$@""#;
    let (test, mut command) = (this_test(), Command::new("unshare"));
    command.args(["--mount", "sh", "-c", fill, "sh"]).arg(test.get_program()).args(test.get_args());
    let job = Job { command: Some(command), ..native() };
    let results =
        job.run(2, |world| (all_to_all(world).unwrap(), std::fs::write("/dev/shm/more", "x").is_err()));
    assert_eq!(results.unwrap(), [(36, true); 2]);
}

#[test]
fn the_death_of_a_rank_is_named_rather_than_its_peers_errors() {
    for job in layouts("native") {
        let error = job.run(3, |world| {
            all_to_all(world).unwrap();
            if world.rank() == Rank(2) {
                // SAFETY: It takes no pointer.
                unsafe { libc::raise(libc::SIGKILL) };
            }
            all_to_all(world).unwrap()
        });
        assert_eq!(error.unwrap_err().to_string(), "rank 2 was killed by signal 9 (SIGKILL)");
    }
}
