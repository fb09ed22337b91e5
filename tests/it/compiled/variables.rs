//! Buffers against the bounds and the types of their variables.

use super::{built, expect, result};
use crate::support::Scratch;

const SOURCE: &str = "tests/it/compiled/variables.c";

/// The messages of a case's warnings about variables. It must hold.
fn warnings(scratch: &Scratch, case: &str) -> Vec<String> {
    let report = scratch.rendez(&format!("check --json -n 2 -- ./variables {case}")).json();
    assert_eq!(result(&report), "holds", "{report:#}");
    let all =
        report["warnings"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap().to_owned());
    all.filter(|message| message.contains("is given")).collect()
}

#[test]
fn a_count_that_overruns_its_variable_is_found() {
    expect(
        &built(SOURCE),
        &[
            (
                "-n 1 -- ./variables long_local",
                "usage",
                "4 bytes past the end of `local`, which has 20 bytes",
            ),
            ("-n 1 -- ./variables long_global", "usage", "4 bytes past the end of `global`"),
            ("-n 1 -- ./variables long_static", "usage", "1 byte past the end of `kept`"),
            (
                "-n 1 -- ./variables long_variable_array",
                "usage",
                "8 bytes past the end of `row`, which has 24",
            ),
            ("-n 1 -- ./variables long_structs", "usage", "40 bytes past the end of `pair`"),
            ("-n 1 -- ./variables long_column", "usage", "16 bytes past the end of `grid`"),
            ("-n 2 -- ./variables short_scatter", "holds", ""),
            ("-n 3 -- ./variables short_scatter", "usage", "4 bytes past the end of `shares`"),
        ],
    );
}

#[test]
fn a_datatype_that_is_not_the_variables_type_is_found() {
    expect(
        &built(SOURCE),
        &[
            ("-n 2 -- ./variables int_for_double", "usage", "MPI_INT for `values`, which holds `double`"),
            ("-n 2 -- ./variables int_for_long", "usage", "MPI_INT for `total`, which holds `long"),
            ("-n 2 -- ./variables float_for_global", "usage", "MPI_FLOAT for `global`, which holds `int`"),
            ("-n 2 -- ./variables wrong_member", "usage", "MPI_INT for `one`, which holds `long"),
            ("-n 2 -- ./variables short_extent", "usage", "MPI_INT for `padded`, which holds `double`"),
            ("-n 2 -- ./variables address_of_pointer", "usage", "MPI_INT for `cells`, which holds `pointer`"),
        ],
    );
}

#[test]
fn a_difference_that_may_be_meant_is_a_warning() {
    let scratch = built(SOURCE);
    assert!(warnings(&scratch, "int_for_heap")[0].contains("MPI_INT for `cells`, which points to `double`"));
    assert!(warnings(&scratch, "struct_as_ints")[0].contains("MPI_INT for `one`"));
}

#[test]
fn right_buffers_raise_nothing_however_the_program_is_built() {
    let scratch = built(SOURCE);
    for flags in ["-g", "-g -O1", "-g -O2", "-gdwarf-4 -Os"] {
        scratch.rendez(&format!("cc {flags} variables.c -o variables")).exits(0);
        assert_eq!(warnings(&scratch, "right"), [""; 0], "{flags}");
        expect(&scratch, &[("-n 1 -- ./variables int_for_double", "usage", "`values`")]);
    }
}
