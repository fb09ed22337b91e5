//! Programs in each of MPI's three Fortran bindings, as MPICH and Open MPI build them.

use super::{expect, result};
use crate::support::Scratch;

#[test]
#[ignore = "system tier: needs MPICH and gfortran"]
fn the_manuals_example_names_the_early_read_and_its_receive() {
    let scratch = Scratch::new();
    scratch.shell("mpif90.mpich -g \"$ROOT/examples/programs/early_read.f90\" -o app").exits(0);
    let report = scratch.rendez("check -n 2 --expect integrity -- ./app").exits(0).stdout;
    for line in ["early_read.f90:20: edge = edge + halo", "early_read.f90:17: call MPI_Irecv(halo"] {
        assert!(report.contains(line), "{report}");
    }
    expect(&scratch, &[("-n 2 -- ./app cured", "holds", "")]);
}

#[test]
#[ignore = "system tier: needs MPICH, Open MPI and gfortran"]
fn each_fortran_binding_is_checked_and_simulated() {
    let bindings = ["", "-DBINDING=mpi", "-DBINDING=mpi_f08 -DHAS_HANDLE_TYPES"];
    for (mpi, binding) in ["mpich", "openmpi"].into_iter().flat_map(|mpi| bindings.map(|it| (mpi, it))) {
        let scratch = Scratch::new();
        let source = "\"$ROOT/tests/it/compiled/bindings.F90\"";
        scratch
            .shell(&format!("mpif90.{mpi} -g -w -fallow-argument-mismatch {binding} {source} -o app"))
            .exits(0);
        expect(
            &scratch,
            &[
                ("-n 3 -- ./app", "holds", ""),
                ("-n 2 -- ./app overrun", "usage", "4 bytes past the end of `few`"),
                ("-n 2 -- ./app type", "usage", "MPI_INTEGER for `work`, which holds `real(kind=8)`"),
            ],
        );
        assert_eq!(result(&scratch.rendez("sim --json -n 3 -- ./app").json()), "passed");

        let report = scratch.rendez("check --json -n 2 -- ./app deadlock").exits(1).json();
        let note = &report["notes"][0];
        assert!(note["at"]["text"].as_str().unwrap().contains("call MPI_Ssend"), "{report:#}");
        assert!(note["stack"].as_array().is_none_or(|stack| stack.len() == 1), "{report:#}");
    }
}
