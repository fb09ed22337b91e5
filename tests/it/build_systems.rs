//! Build systems take the folder of `rendez cc --install` for an installed MPI.

use crate::support::Scratch;
use crate::support::conda_prefix;

/// Sets `$MPI` to a folder whose name needs every kind of quoting, and installs into it.
const INSTALL: &str = r#"MPI="$PWD/it's \"an\" \$mpi,#1"; rendez cc --install "$MPI""#;

#[test]
fn the_wrappers_and_their_queries_build_a_program_wherever_they_are() {
    let folder = Scratch::new();
    folder.shell(&format!("{INSTALL}; ln -s \"$MPI\" mpi; cp \"$ROOT/tests/mpi/hello.c\" .")).exits(0);
    for build in [
        "mpi/bin/mpicc -c hello.c -Werror && mpi/bin/mpicc hello.o",
        "$(mpi/bin/mpicc -show hello.c)",
        "cc $(mpi/bin/mpicc --showme:compile) hello.c $(mpi/bin/mpicc --showme:link)",
        "MPICH_CXX='env cc' mpi/bin/mpicxx hello.c",
        "OMPI_CC=false mpi/bin/mpicc -cc=cc hello.c",
    ] {
        let ran = folder.shell(&format!("rm -f a.out; {build} && ./a.out")).exits(0);
        assert_eq!(ran.stdout, "1 ranks heard 0 in all\n", "{build}");
    }
    assert_eq!(
        folder.shell("mpi/bin/mpirun -np 2 a.out").exits(0).says("holds").stdout,
        "2 ranks heard 1 in all\n"
    );
}

#[test]
fn without_mpichs_modules_mpifort_says_what_it_needs() {
    let folder = Scratch::new();
    folder.shell("PATH=$(dirname \"$(command -v rendez)\") rendez cc --install mpi").exits(0);
    folder.shell("mpi/bin/mpif90 a.f90").exits(2).says("Fortran needs MPICH's modules");
}

#[test]
#[ignore = "system tier: needs pkg-config"]
fn pkg_config_finds_this_library_before_the_systems() {
    let build = "cc \"$ROOT/tests/mpi/hello.c\" $(pkg-config --cflags --libs mpi) && ./a.out && ldd a.out";
    let folder = Scratch::new();
    let script = format!("{INSTALL}; export PKG_CONFIG_PATH=\"$MPI/lib/pkgconfig\"; {build}");
    let ran = folder.shell(&script).exits(0);
    assert!(ran.stdout.starts_with("1 ranks") && ran.stdout.contains("/rendez/prefix-"), "{ran:?}");
}

const CONFIGURE: &str =
    r#"cmake -S "$ROOT/tests/project" -B build -DWITH_FORTRAN=ON -DMPI_HOME="$PWD/it's an mpi""#;

#[test]
#[ignore = "system tier: needs CMake, gfortran and MPICH's modules"]
fn ctest_checks_a_suite_that_knows_nothing_of_rendez() {
    let folder = Scratch::new();
    folder
        .shell(&format!("rendez cc --install \"it's an mpi\" && {CONFIGURE} && cmake --build build"))
        .exits(0);
    let printed = folder.shell("cd build && ctest").exits(8).stdout;
    for (test, result) in [
        ("prints", "Passed"),
        ("skips", "Skipped"),
        ("fails_on_purpose", "Passed"),
        ("unsafe", "Exception"),
        ("unsafe_but_prints", "Exception"),
        ("fortran", "Passed"),
    ] {
        let is_it = |line: &str| line.contains(&format!(": {test} .")) && line.contains(result);
        assert!(printed.lines().any(is_it), "{test}: {printed}");
    }
}

#[test]
#[ignore = "system tier: needs CMake, gfortran and Open MPI"]
fn cmake_does_not_take_the_systems_mpi_for_a_language_that_is_missing() {
    let install = "PATH=$(dirname \"$(command -v rendez)\") rendez cc --install \"it's an mpi\"";
    Scratch::new().shell(&format!("{install} && {CONFIGURE}")).exits(1).says("missing: MPI_Fortran_FOUND");
}

#[test]
#[ignore = "system tier: needs CMake and MPICH 5"]
fn cmake_links_this_library_though_another_is_in_its_prefix_path() {
    let script = format!(
        r#"rendez cc --install mpi && cmake -S "$ROOT/tests/project" -B build -DCMAKE_PREFIX_PATH='{}' \
            -DMPIEXEC_EXECUTABLE="$PWD/mpi/bin/mpiexec""#,
        conda_prefix("mpich", "RENDEZ_TEST_MPICH5")
    );
    let printed = Scratch::new().shell(&script).exits(0).stdout;
    assert!(printed.contains("/mpi/lib/libmpi_rendez.so"), "{printed}");
}
