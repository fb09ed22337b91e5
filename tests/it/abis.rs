//! Programs that were built for Open MPI or for the standard ABI, unchanged on the library and under the recorder.

use crate::support::conda_prefix;
use crate::support::{Ran, Scratch};

fn open_mpi_5(program: &str) -> String {
    format!("OMPI_CC=gcc OMPI_FC=gfortran {}/bin/{program}", conda_prefix("openmpi", "RENDEZ_TEST_OPENMPI5"))
}

fn mpich_5(program: &str) -> String {
    format!("MPICH_CC=gcc {}/bin/{program}", conda_prefix("mpich", "RENDEZ_TEST_MPICH5"))
}

/// The C compilers of the ABIs that are not MPICH's. In Open MPI 4, persistent collectives are an extension.
fn compilers() -> [String; 3] {
    ["mpicc.openmpi -DMPI_Bcast_init=MPIX_Bcast_init".into(), open_mpi_5("mpicc"), mpich_5("mpicc -mpi-abi")]
}

/// The line of source at a report's first note, and how many frames its stack has.
fn first_stack(ran: &Ran) -> (String, usize) {
    let note = &ran.json()["notes"][0];
    (note["at"]["text"].as_str().unwrap_or_default().into(), note["stack"].as_array().map_or(1, Vec::len))
}

const DEADLOCK: &str = "#include <mpi.h>
int main(void) {
    int rank;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Recv(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
";

#[test]
fn a_library_that_an_interpreter_loads_gets_the_abi_that_it_names_whatever_its_search_path() {
    let scratch = Scratch::new();
    scratch.write(
        "real.c",
        "char ompi_mpi_comm_world[512]; int MPI_Init(void) { return 9; } int MPI_Comm_size, MPI_Finalize;",
    );
    scratch.write(
        "module.c",
        "extern char ompi_mpi_comm_world[]; int MPI_Init(void *, void *), MPI_Comm_size(void *, int *), MPI_Finalize(void);
         int size(void) { int n = 0; return MPI_Init(0, 0) || MPI_Comm_size(ompi_mpi_comm_world, &n) || MPI_Finalize() ? 0 : n; }",
    );
    scratch.write(
        "interpreter.c",
        "#include <dlfcn.h>
         int main(void) { return ((int (*)(void))dlsym(dlopen(\"./module.so\", RTLD_NOW), \"size\"))() != 2; }",
    );
    for search_path in ["", "-Wl,--disable-new-dtags,-rpath,$PWD"] {
        let shared = "cc -shared -fPIC";
        scratch
            .shell(&format!(
                "{shared} real.c -o libmpi.so.40 && {shared} module.c -L. -l:libmpi.so.40 {search_path} -o module.so &&
                 cc interpreter.c -ldl {search_path}"
            ))
            .exits(0);
        scratch.rendez("run -n 2 -- ./a.out").exits(0);
        scratch.rendez("check -n 2 -- ./a.out").exits(0);
        scratch.rendez("run -n 2 -- env ./a.out").exits(0);
    }
}

#[test]
#[ignore = "system tier: needs Open MPI 4 and 5, and MPICH 5"]
fn c_programs_run_and_are_checked_in_each_abi() {
    for compiler in compilers() {
        let scratch = Scratch::new();
        scratch
            .write("deadlock.c", DEADLOCK)
            .shell(&format!("{compiler} -g deadlock.c -o deadlock"))
            .exits(0);
        let (line, frames) = first_stack(&scratch.rendez("check --json -n 2 -- ./deadlock").exits(1));
        assert!(line.starts_with("MPI_Send(&rank") && frames == 1, "{compiler}: {line}, {frames}");
        for name in ["messages", "collectives"] {
            scratch.shell(&format!("{compiler} -w \"$ROOT/tests/mpi/{name}.c\" -o {name}")).exits(0);
            assert_eq!(
                scratch.rendez(&format!("run -n 3 -- ./{name}")).exits(0).stdout,
                "ok\n",
                "{compiler}"
            );
        }
    }
}

/// The library says the name of each datatype and the meaning of each error class, so every ABI must print the same.
#[test]
#[ignore = "system tier: needs Open MPI 4 and 5, and MPICH 5"]
fn each_abis_constants_name_the_same_objects() {
    let defined = include_str!("../../mpi/include/mpi.h").lines().filter_map(|line| {
        let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
        let is_class = name.starts_with("MPI_ERR_") && name != "MPI_ERR_LASTCODE";
        let is_datatype = value.starts_with("((MPI_Datatype)") && !["MPI_LB", "MPI_UB"].contains(&name);
        (is_class || is_datatype && name != "MPI_DATATYPE_NULL").then_some((name, is_class))
    });
    for compiler in compilers() {
        let scratch = Scratch::new();
        let header =
            scratch.write("h.c", "#include <mpi.h>\n").shell(&format!("{compiler} -E -dD h.c")).exits(0);
        let words: Vec<_> = header.stdout.split_whitespace().collect();
        let calls: String = (defined.clone().filter(|(name, _)| words.contains(name)))
            .map(|(name, is_class)| {
                let function = if is_class { "MPI_Error_string" } else { "MPI_Type_get_name" };
                format!("{function}({name}, text, &len), printf(\"{name} %s\\n\", text);\n")
            })
            .collect();
        let start =
            "#include <mpi.h>\n#include <stdio.h>\nint main(void) { char text[999]; int len; MPI_Init(0, 0);";
        scratch.write("all.c", &format!("{start}\n{calls}return MPI_Finalize(); }}"));
        scratch.shell(&format!("{compiler} all.c -o theirs")).exits(0);
        scratch.rendez("cc all.c -o ours").exits(0);
        let [ours, theirs] =
            ["ours", "theirs"].map(|it| scratch.rendez(&format!("run -n 1 -- ./{it}")).exits(0).stdout);
        assert!(ours.lines().count() > 110, "{compiler}: {ours}");
        assert_eq!(ours, theirs, "{compiler}");
    }
}

#[test]
#[ignore = "system tier: needs Open MPI 4 and 5, and gfortran"]
fn fortran_passes_each_kind_of_argument_through_open_mpis_bindings() {
    for compiler in ["mpifort.openmpi".into(), open_mpi_5("mpifort")] {
        for binding in ["", "-DF08"] {
            let scratch = Scratch::new();
            scratch.shell(&format!("{compiler} {binding} \"$ROOT/tests/mpi/arguments.F90\"")).exits(0);
            assert_eq!(scratch.rendez("run -n 2 -- ./a.out").exits(0).stdout, "ok\n", "{compiler} {binding}");
        }
    }
}

#[test]
#[ignore = "system tier: needs Open MPI and g++"]
fn open_mpis_cxx_bindings_load_and_work() {
    let scratch = Scratch::new();
    let source = "#include <mpi.h>
        int main() {
            MPI::Init();
            int one = 1, sum = 0;
            MPI::COMM_WORLD.Allreduce(&one, &sum, 1, MPI::INT, MPI::SUM);
            MPI::Finalize();
            return sum != 3;
        }";
    scratch.write("sum.cc", source).shell("mpicxx.openmpi -w sum.cc").exits(0);
    scratch.rendez("check -n 3 -- ./a.out").exits(0);
}

#[test]
#[ignore = "system tier: needs netpipe-openmpi and python3-mpi4py"]
fn debians_builds_for_open_mpi_run_and_are_checked() {
    let scratch = Scratch::new();
    let ran = scratch.rendez("run -n 2 -- NPopenmpi -i -n 2 -u 300000").exits(0);
    assert!(
        ran.stderr.matches("Integrity check passed").count() > 20 && !ran.stderr.contains("failed"),
        "{ran:?}"
    );
    let script = concat!("/usr/bin/python3 ", env!("CARGO_MANIFEST_DIR"), "/tests/mpi/ring.py");
    scratch.rendez(&format!("check -n 2 -- {script}")).exits(0);
}

#[test]
#[ignore = "system tier: needs MPICH 5"]
fn the_recorder_needs_no_wrapper_for_the_standard_abi_or_for_mpichs() {
    let (scratch, prefix) = (Scratch::new(), conda_prefix("mpich", "RENDEZ_TEST_MPICH5"));
    // A launcher with no `mpicc` beside it, as in a package that has only a library's runtime. The shim need not be fast.
    scratch.write("deadlock.c", DEADLOCK).write("cc", "#!/bin/sh\nexec gcc \"$@\" -O0\n");
    scratch
        .shell(&format!("chmod +x cc && ln -s {prefix}/bin/mpiexec {prefix}/bin/hydra_pmi_proxy ."))
        .exits(0);
    let variables = format!("PATH=\"$PWD:$PATH\" XDG_CACHE_HOME=\"$PWD\" LD_LIBRARY_PATH={prefix}/lib");
    for compiler in ["mpicc -mpi-abi", "mpicc"] {
        scratch.shell(&format!("{} -g deadlock.c", mpich_5(compiler))).exits(0);
        scratch
            .shell(&format!("{variables} rendez record --max-time 60s --trace t -- mpiexec -n 2 ./a.out"))
            .exits(0);
        let ran = scratch.rendez("check t").exits(1);
        assert!(ran.stdout.contains("deadlock.c:6"), "{compiler}: {ran:?}");
    }
}

/// A symbol with no prefix would be the same for every ABI, and no program could link to it.
#[test]
fn the_library_exports_each_symbol_for_one_abi() {
    let scratch = Scratch::new();
    let listed =
        scratch.shell("rendez cc --install . && nm -D --defined-only lib/librendez_mpi.so").exits(0).stdout;
    assert!(listed.contains(" RENDEZ_OPENMPI_MPI_Send\n"));
    assert_eq!(listed.lines().find(|line| !line.contains(" RENDEZ_")), None);
}
