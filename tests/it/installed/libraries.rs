//! The built-in profiles of today's libraries, against what `rendez probe` measures of those libraries.

use crate::support::{Scratch, conda_prefix};
use rendez::Profile;
use rendez::protocols::profile::Distance;

/// Probes a library, holds the profile to the result, and runs so many programs on it.
fn assert_describes(name: &str, variables: &str, launcher: &str, programs: u32) {
    let scratch = Scratch::new();
    let rendez = |arguments: &str| scratch.shell(&format!("{variables} rendez {arguments} -- {launcher}"));
    let probe = || {
        let found = rendez("probe -o probed.toml --scenarios 10 --json").exits(0).json();
        assert_eq!(found["contradictions"], serde_json::json!([]));
        Profile::load(scratch.path("probed.toml").to_str().unwrap()).unwrap()
    };
    let builtin = Profile::builtin(name).unwrap();
    // A probe promises only half of a queue whose room varies, and less if long messages take more of it. On a busy
    // machine a socket can seem full when it is not, and never the reverse, so a queue that seems short is measured again.
    let probed = std::iter::repeat_with(probe)
        .take(3)
        .find(|probed| builtin.local.queue_slots <= 4 * probed.local.queue_slots)
        .unwrap_or_else(|| panic!("{name}: no probe found a quarter of its queue_slots"));
    assert!(builtin.library_versions.contains(&probed.library_versions), "{}", probed.library_versions);
    let keys = ["matching", "buffering", "singleton_buffering", "completion", "cancel_send", "progress"];
    for key in keys.into_iter().chain([
        "local.rendezvous",
        "local.acknowledge_min",
        "local.connect_handshake",
        "local.credits",
    ]) {
        assert_eq!(builtin.get(key), probed.get(key), "{name}: {key}");
    }
    assert!(builtin.tag_max <= probed.tag_max, "{name}: tag_max is {}", probed.tag_max);
    for via in [Distance::Local, Distance::Own] {
        let (link, measured) = (builtin.link(via), probed.link(via));
        let limits =
            [link.eager_limit, link.higher_eager_limit].map(|limit| limit.saturating_sub(link.header_size));
        assert!(
            limits.contains(&measured.eager_limit),
            "{name}: {via}.eager_limit is {}",
            measured.eager_limit
        );
    }
    rendez(&format!("stress --profile probed.toml --programs {programs} --seed 3")).exits(0);
}

#[test]
#[ignore = "needs Open MPI 5"]
fn open_mpi_does_what_its_profiles_say() {
    let mpirun = format!(
        "'{}/bin/mpirun' --allow-run-as-root --mca pml ob1",
        conda_prefix("openmpi", "RENDEZ_TEST_OPENMPI5")
    );
    assert_describes("openmpi-5-sm", "OMPI_CC=gcc", &format!("{mpirun} --mca btl self,sm"), 20);
    assert_describes(
        "openmpi-5-tcp",
        "OMPI_CC=gcc",
        &format!("{mpirun} --mca btl self,tcp --mca btl_tcp_if_include lo"),
        20,
    );
}

#[test]
#[ignore = "needs MPICH 4 and 5"]
fn mpich_does_what_its_profile_says() {
    let prefix = conda_prefix("mpich", "RENDEZ_TEST_MPICH5");
    assert_describes("mpich-ucx", "UCX_TLS=self,sm", "mpirun.mpich", 20);
    // MPICH 5.0.2 on UCX crashes in the cancel of a synchronous send, which `stress` soon finds.
    assert_describes(
        "mpich-ucx",
        "UCX_TLS=self,sm MPICH_CC=gcc",
        &format!("env LD_LIBRARY_PATH='{prefix}/lib' '{prefix}/bin/mpirun'"),
        0,
    );
}

#[test]
#[ignore = "needs Intel MPI"]
fn intel_mpi_does_what_its_profile_says() {
    let prefix = std::env::var("RENDEZ_TEST_INTEL_MPI")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/target/intel").into());
    assert_describes(
        "intel-mpi",
        &format!("I_MPI_FABRICS=shm I_MPI_ROOT='{prefix}'"),
        &format!("'{prefix}/bin/mpiexec'"),
        20,
    );
}
