//! Writes `mpi.h` and the manual's table of calls from the code, and checks that the files are up to date.

use super::{CONSTANTS, Declaration, ERROR_CLASSES};
use crate::calls::{UNSUPPORTED, chapters};
use crate::datatype::BASICS;
use crate::objects::PREDEFINED_OPS;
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

fn handle(name: &str, kind: &str, value: i32) -> String {
    format!("#define {name} (({kind}){value:#010x})\n")
}

fn prototype(Declaration { name, arguments }: &Declaration) -> String {
    let spelt =
        |(kind, name): &(String, &str)| format!("{kind} {}", name.trim_start_matches('_')).replace("* ", "*");
    let list: Vec<_> = arguments.iter().map(spelt).collect();
    format!("RENDEZ_CALL({name}, ({}))\n", if list.is_empty() { "void".into() } else { list.join(", ") })
}

#[test]
fn the_header_declares_what_the_library_defines() {
    let constant = |&(kind, name, value): &(&str, &str, i32)| match kind {
        "int" if value < 0 => format!("#define MPI_{name} ({value})\n"),
        "int" => format!("#define MPI_{name} {value}\n"),
        _ => handle(&format!("MPI_{name}"), kind, value),
    };
    let mut text: String = CONSTANTS.iter().map(constant).collect();
    text.extend(ERROR_CLASSES.iter().map(|&(value, name, _)| constant(&("int", name, value))));
    text.extend(BASICS.iter().map(|basic| handle(basic.name, "MPI_Datatype", basic.handle)));
    text.extend(PREDEFINED_OPS.iter().map(|&(_, name, value)| handle(name, "MPI_Op", value)));
    for (heading, calls) in chapters() {
        text += &format!("\n/* {heading} */\n");
        text.extend(calls.iter().map(prototype));
    }
    for (what, names) in UNSUPPORTED {
        text += &format!("\n/* Not supported: {what} */\n");
        text.extend(names.iter().map(|name| format!("RENDEZ_CALL({name}, (RENDEZ_ANY))\n")));
    }
    keep_current(
        "mpi/include/mpi.h",
        ["/* Generated from the library's code. */", "/* End of the generated part. */"],
        &text,
    );
}

#[test]
fn the_manual_lists_what_the_library_defines() {
    let cell =
        |names: &[&str]| names.iter().map(|name| format!("`{}`", &name[4..])).collect::<Vec<_>>().join(" ");
    let mut text = String::from("| supported | functions, without `MPI_` |\n|---|---|\n");
    for (heading, calls) in chapters() {
        text +=
            &format!("| {heading} | {} |\n", cell(&calls.iter().map(|call| call.name).collect::<Vec<_>>()));
    }
    text += "\n| not supported | functions, without `MPI_` |\n|---|---|\n";
    text.extend(UNSUPPORTED.iter().map(|(what, names)| format!("| {what} | {} |\n", cell(names))));
    keep_current(
        "docs/mpi.md",
        ["<!-- Generated from the library's code. -->", "<!-- End of the generated part. -->"],
        &text,
    );
}
