//! Writes the exported functions from the table in `rendez-functions`, and names the library as MPICH's ABI does.

use rendez_functions::{Chapter, Function, Passing, Support, When};

/// The Rust name of a C type. Each ABI defines MPI's own types under their C names.
fn rust_type(c_type: &str) -> &str {
    match c_type {
        "int" => "i32",
        "char" => "u8",
        "double" => "f64",
        "void" => "VoidPointer",
        other => other,
    }
}

/// One use of `export!`, whose body converts the arguments and calls the core. Messages leave out the name's `suffix`.
fn export(chapter: &Chapter, function: &Function, suffix: &str) -> String {
    let Function { name, when, .. } = function;
    let Some(core) = &function.core else {
        // C's calling convention lets a function ignore its arguments.
        let (title, is_fatal) = (chapter.title, function.is_fatal);
        return format!("export!({name}() -> i32 {{ refuse::<Abi>(&{name:?}, {title:?}, {is_fatal}) }});\n");
    };
    let (mut parameters, mut conversions, mut comm) = (String::new(), String::new(), None);
    for parameter in function.parameters.iter().flatten() {
        let name = parameter.name;
        let borrow = format!("let {name} = &{name};");
        let (declared, conversion) = match parameter.passing {
            Passing::Ignored => ("Ignored".into(), String::new()),
            Passing::Value(c_type) => {
                (rust_type(c_type).into(), format!("let {name} = Abi::decode({name})?;"))
            }
            Passing::In(c_type) => (format!("ConstPointer<Abi, {}>", rust_type(c_type)), borrow),
            Passing::Out(c_type) => (format!("MutPointer<Abi, {}>", rust_type(c_type)), borrow),
        };
        parameters += &format!("{name}: {declared}, ");
        conversions += &conversion;
        if parameter.passing == Passing::Value("MPI_Comm") {
            comm.get_or_insert(format!("Abi::decode({name}).ok()"));
        }
    }
    let comm = comm.as_deref().unwrap_or("None");
    let check = if *when == When::Running { " where crate::threads::begin_call" } else { "" };
    match function.returns {
        Some(c_type) => format!("export!({name}({parameters}) -> {} {{ {core} }});\n", rust_type(c_type)),
        None => format!(
            "export!({name}{suffix}({parameters}) -> i32 {{\n    enter::<Abi>(&{name:?}, When::{when:?}, move || {comm}, \
             #[inline(always)] move || {{\n        {conversions}\n        {core}\n    }})\n}}{check});\n"
        ),
    }
}

fn main() {
    let mut code = String::new();
    for chapter in rendez_functions::chapters().iter().filter(|chapter| chapter.support != Support::Absent) {
        for function in &chapter.functions {
            code += &export(chapter, function, "");
            code.extend(function.with_large_counts().map(|large| export(chapter, &large, "_c")));
        }
    }
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    std::fs::write(folder.join("exports.rs"), code).expect("OUT_DIR can be written");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi.so.12");
    println!("cargo::rerun-if-changed=build.rs");
}
