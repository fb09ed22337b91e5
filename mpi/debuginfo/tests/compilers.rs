//! The frames of code that real compilers have built.

use object::{Object, ObjectSymbol};
use rendez_debuginfo::{DebugInfo, Frame};
use std::collections::BTreeSet;
use std::{fs, path::Path, process::Command};

const INLINING: &str = "void external(void);
static inline __attribute__((always_inline)) void inner(void) {
    external();
}
int outer(void) {
    inner();
    return 1;
}
";

/// Runs `script`, which builds `lib.so` from the source. The result has each distinct list of frames in that
/// library's exported functions, as "inner a.c:3 < outer a.c:6".
fn stacks(name: &str, source: &str, script: &str) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), source).unwrap();
    assert!(Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap().success());
    let library = folder.path().join("lib.so");
    let bytes = fs::read(&library).unwrap();
    let parsed = object::File::parse(&*bytes).unwrap();
    let addresses =
        parsed.dynamic_symbols().flat_map(|symbol| symbol.address()..symbol.address() + symbol.size());
    let show = |Frame { function, file, line }: &Frame| {
        format!("{} {}:{line}", function.as_deref().unwrap_or("?"), file.file_name().unwrap().display())
    };
    let mut info = DebugInfo::default();
    let stack = |address| info.frames(&library, address).iter().map(show).collect::<Vec<_>>().join(" < ");
    addresses.map(stack).filter(|stack| !stack.is_empty()).collect()
}

fn c_stacks(flags: &str, then: &str) -> BTreeSet<String> {
    stacks("a.c", INLINING, &format!("cc -fPIC {flags} -c a.c; cc -shared {flags} a.o -o lib.so; {then}"))
}

const STRIP: &str =
    "objcopy --only-keep-debug lib.so lib.debug; objcopy --strip-all --add-gnu-debuglink=lib.debug lib.so";

#[test]
#[ignore = "system tier: needs a C compiler and objcopy"]
fn an_inlined_call_has_both_frames_wherever_the_information_is_kept() {
    let moved = format!("{STRIP}; mkdir .debug; mv lib.debug .debug");
    let forms = [
        ("-g", ""),
        ("-gdwarf-4", ""),
        ("-g -gz", ""),
        ("-g -gsplit-dwarf", ""),
        ("-g", STRIP),
        ("-g", &moved),
    ];
    for (flags, then) in forms {
        let found = c_stacks(flags, then);
        assert!(found.contains("inner a.c:3 < outer a.c:6"), "{flags}, {then}: {found:?}");
    }
}

#[test]
#[ignore = "system tier: needs a C compiler and objcopy"]
fn missing_stale_and_damaged_information_gives_no_frames() {
    let stale = format!("{STRIP}; (echo; cat a.c) > b.c; cc -fPIC -g -shared b.c -o lib.debug");
    let damaged = "objcopy --update-section .debug_info=a.c --update-section .debug_line=a.c lib.so";
    for (flags, then) in [("", ""), ("-g", &*stale), ("-g", damaged)] {
        assert_eq!(c_stacks(flags, then), BTreeSet::new(), "{flags}, {then}");
    }
}

#[test]
#[ignore = "system tier: needs g++ and gfortran"]
fn functions_have_the_names_that_their_authors_gave_them() {
    let cpp = "namespace grid { int exchange(int n) { return n; } }";
    let found = stacks("a.cpp", cpp, "g++ -g -fPIC -shared a.cpp -o lib.so");
    assert_eq!(Vec::from_iter(found), ["grid::exchange(int) a.cpp:1"]);

    let fortran =
        "module grid; contains; subroutine exchange(); end subroutine; end module\nsubroutine solve(); end\n";
    let found = stacks("a.f90", fortran, "gfortran -g -fPIC -shared a.f90 -o lib.so");
    assert_eq!(Vec::from_iter(found), ["grid::exchange a.f90:1", "solve a.f90:2"]);
}

#[test]
fn a_file_that_is_no_object_has_no_frames() {
    for path in ["Cargo.toml", "src", "no such file"] {
        assert_eq!(DebugInfo::default().frames(Path::new(path), 0x1000), []);
    }
}

#[test]
#[ignore = "system tier: needs g++ and strip"]
fn without_debug_information_only_a_symbol_that_holds_the_address_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let source =
        "int solve(int n) { return n; } static int hidden() { return 1; } int last() { return hidden(); }";
    fs::write(folder.path().join("a.cpp"), source).unwrap();
    let script = "g++ -fPIC -shared a.cpp -o lib.so; strip lib.so -o stripped.so";
    assert!(Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap().success());
    let bytes = fs::read(folder.path().join("lib.so")).unwrap();
    let parsed = object::File::parse(&*bytes).unwrap();
    let mut info = DebugInfo::default();
    let mut name = |file, symbol| {
        info.function(&folder.path().join(file), parsed.symbol_by_name(symbol).unwrap().address() + 1)
    };
    assert_eq!(name("lib.so", "_ZL6hiddenv").as_deref(), Some("hidden()"));
    assert_eq!(name("stripped.so", "_Z5solvei").as_deref(), Some("solve(int)"));
    assert_eq!(name("stripped.so", "_ZL6hiddenv"), None);
}
