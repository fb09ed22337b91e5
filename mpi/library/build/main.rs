//! Writes each ABI's exported functions from the table in `rendez-functions`, and names the library.

mod fortran;

use rendez_functions::{Chapter, Function, Parameter, Passing, Support, When};

/// The names of the handles in their functions of conversion, and their C types.
const HANDLES: [(&str, &str); 11] = [
    ("Comm", "Comm"),
    ("Group", "Group"),
    ("Type", "Datatype"),
    ("Op", "Op"),
    ("Info", "Info"),
    ("Errhandler", "Errhandler"),
    ("Request", "Request"),
    ("Message", "Message"),
    ("Win", "Win"),
    ("File", "File"),
    ("Session", "Session"),
];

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

/// The Rust type in which C passes an argument.
fn declared(passing: Passing) -> String {
    match passing {
        Passing::Ignored => "Ignored".into(),
        Passing::Value(c_type) => rust_type(c_type).into(),
        Passing::In(c_type) => format!("ConstPointer<Abi, {}>", rust_type(c_type)),
        Passing::Out(c_type) => format!("MutPointer<Abi, {}>", rust_type(c_type)),
    }
}

/// The expression that converts the arguments, calls the core, and gives what C's function returns.
fn call(function: &Function, core: &str) -> String {
    let Function { name, when, .. } = function;
    if function.returns.is_some() {
        return core.into();
    }
    let (mut conversions, mut comm) = (String::new(), None);
    for Parameter { name, passing, .. } in function.parameters.iter().flatten() {
        conversions += &match passing {
            Passing::Ignored => String::new(),
            Passing::Value(_) => format!("let {name} = Abi::decode({name})?; "),
            Passing::In(_) | Passing::Out(_) => format!("let {name} = &{name}; "),
        };
        if *passing == Passing::Value("MPI_Comm") {
            comm.get_or_insert(format!("Abi::decode({name}).ok()"));
        }
    }
    let comm = comm.as_deref().unwrap_or("None");
    format!(
        "enter::<Abi>(&{name:?}, When::{when:?}, move || {comm}, #[inline(always)] move || {{\n        \
         {conversions}\n        {core}\n    }})"
    )
}

/// One use of `export!`.
fn export(function: &Function, symbol: &str, parameters: &str, result: &str, body: &str) -> String {
    let is_checked = function.when == When::Running && function.returns.is_none();
    let check = if is_checked { " where crate::threads::begin_call" } else { "" };
    format!("export!({symbol}({parameters}) -> {result} {{\n    {body}\n}}{check});\n")
}

/// A function that fails and says what is not supported. C's calling convention lets it ignore its arguments.
fn refusal(symbol: &str, what: &str, is_fatal: bool) -> String {
    format!("refused!(is_fatal: {is_fatal}, {what:?} {{ {symbol} }});\n")
}

/// A function in C. Messages leave out the name's `suffix`.
fn in_c(chapter: &Chapter, function: &Function, suffix: &str) -> String {
    let symbol = format!("{}{suffix}", function.name);
    let Some(core) = &function.core else { return refusal(&symbol, chapter.title, function.is_fatal) };
    let declare = |it: &Parameter| format!("{}: {}, ", it.name, declared(it.passing));
    let parameters: String = function.parameters.iter().flatten().map(declare).collect();
    export(function, &symbol, &parameters, function.returns.map_or("i32", rust_type), &call(function, core))
}

/// The functions between each kind of handle and its number, whose names have these endings.
fn handle_conversions(to_number: &str, from_number: &str) -> String {
    let pair = |(name, c_type)| {
        format!(
            "export!(MPI_{name}_{to_number}(handle: MPI_{c_type},) -> i32 {{ handle.number() }});\n\
             export!(MPI_{name}_{from_number}(number: i32,) -> MPI_{c_type} {{ MPI_{c_type}::from_number(number) }});\n"
        )
    };
    HANDLES.map(pair).concat()
}

fn main() {
    let (mut ordinary, mut of_mpi_4, mut in_fortran) =
        (handle_conversions("c2f", "f2c"), handle_conversions("toint", "fromint"), String::new());
    for chapter in rendez_functions::chapters().iter().filter(|chapter| chapter.support != Support::Absent) {
        for function in &chapter.functions {
            let has_large_counts = function.name.ends_with("_c");
            *(if has_large_counts { &mut of_mpi_4 } else { &mut ordinary }) += &in_c(chapter, function, "");
            of_mpi_4.extend(function.with_large_counts().map(|large| in_c(chapter, &large, "_c")));
            let is_for_c_only = has_large_counts || function.name.starts_with("MPI_T_");
            in_fortran.extend((!is_for_c_only).then(|| fortran::procedure(chapter, function)));
        }
    }
    // Open MPI has no large counts.
    let all = ordinary.clone() + &of_mpi_4;
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    for (abi, code) in
        [("mpich", &all), ("standard", &all), ("open_mpi", &ordinary), ("fortran", &in_fortran)]
    {
        std::fs::write(folder.join(format!("{abi}.rs")), code).expect("OUT_DIR can be written");
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librendez_mpi.so");
    println!("cargo::rerun-if-changed=build");
}
