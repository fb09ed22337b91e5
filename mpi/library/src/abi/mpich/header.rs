//! Writes `mpi.h` and the manual's lists from this ABI's constants and the table of functions, and checks that
//! the files are up to date.

use super::constants::{CONSTANTS, DATATYPES, ERROR_CLASSES, OPS};
use crate::interface::MPI_VERSION;
use rendez_functions::{Function, Support, chapters};
use std::path::Path;

/// Replaces what a file has between two marks. It fails if that changes it, unless asked to update it.
fn keep_current(file: &str, [start, end]: [&str; 2], text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file);
    let old = std::fs::read_to_string(&path).expect("the file is in the repository");
    let (before, rest) = old.split_once(start).expect("the file has its first mark");
    let (_, after) = rest.split_once(end).expect("the file has its second mark");
    let new = format!("{before}{start}\n{text}{end}{after}");
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(path, new).expect("the file can be written");
    } else {
        assert!(new == old, "{file} is out of date: run `INSTA_UPDATE=always cargo test -p rendez-mpi`");
    }
}

fn define(name: &str, c_type: &str, value: i32) -> String {
    match c_type {
        "int" if value < 0 => format!("#define {name} ({value})\n"),
        "int" => format!("#define {name} {value}\n"),
        _ => format!("#define {name} (({c_type}){value:#010x})\n"),
    }
}

fn prototype(function: &Function, suffix: &str) -> String {
    let (returns, parameters) = (function.returns.unwrap_or("int"), function.c_parameters());
    format!(
        "RENDEZ_CALL({returns}, {}{suffix}, ({}))\n",
        function.name,
        parameters.as_deref().unwrap_or("RENDEZ_ANY")
    )
}

#[test]
fn the_header_declares_what_the_library_defines() {
    let [version, subversion] = MPI_VERSION;
    let mut text = format!("#define MPI_VERSION {version}\n#define MPI_SUBVERSION {subversion}\n");
    text.extend(CONSTANTS.iter().map(|&(c_type, name, value)| define(&format!("MPI_{name}"), c_type, value)));
    text.extend(ERROR_CLASSES.iter().map(|&(class, value)| define(&class.to_string(), "int", value)));
    text.extend(DATATYPES.iter().map(|&(basic, value)| define(basic.describe().name, "MPI_Datatype", value)));
    text.extend(OPS.iter().map(|&(op, value)| define(op.name(), "MPI_Op", value)));
    text += "\n/* A handle is the same number in C, in Fortran and as an `int`. */\n";
    for kind in ["Comm", "Group", "Type", "Op", "Info", "Errhandler", "Request", "Message", "Win", "Session"]
    {
        for conversion in ["c2f", "f2c", "toint", "fromint"] {
            text.extend(
                ["MPI", "PMPI"]
                    .map(|prefix| format!("#define {prefix}_{kind}_{conversion}(handle) ((int)(handle))\n")),
            );
        }
    }
    for chapter in chapters() {
        text += &match chapter.support {
            Support::Implemented => format!("\n/* {} */\n", chapter.title),
            Support::Refused => format!("\n/* Not supported: {} */\n", chapter.title),
            Support::Absent => continue,
        };
        for function in &chapter.functions {
            text += &prototype(function, "");
            text.extend(function.with_large_counts().map(|large| prototype(&large, "_c")));
        }
    }
    keep_current(
        "mpi/include/mpi.h",
        ["/* Generated from the library's code. */", "/* End of the generated part. */"],
        &text,
    );
}

#[test]
fn the_manual_lists_what_the_library_defines() {
    let table = |heading: &str, support: Support| {
        let mut text = format!("| {heading} | functions, without `MPI_` |\n|---|---|\n");
        for chapter in chapters().iter().filter(|chapter| chapter.support == support) {
            let names: Vec<_> =
                chapter.functions.iter().map(|it| format!("`{}`", &it.name["MPI_".len()..])).collect();
            text += &format!("| {} | {} |\n", chapter.title, names.join(" "));
        }
        text
    };
    keep_current(
        "docs/mpi.md",
        ["<!-- Generated from the library's code. -->", "<!-- End of the generated part. -->"],
        &[table("supported", Support::Implemented), table("not supported", Support::Refused)].join("\n"),
    );
}
