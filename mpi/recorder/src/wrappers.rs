//! Writes the shim's `wrappers.h` from the table of MPI's functions.
//!
//! A wrapper's body is one of the shim's macros. Beside the function's parameters it may use `FUNCTION`, which is
//! the name to log, and `PASS_ON`, which calls the MPI library's own function with the same arguments.

use rendez_functions::{Function, Recording};

pub(crate) fn source() -> String {
    let functions = rendez_functions::chapters().into_iter().flat_map(|chapter| chapter.functions);
    functions.filter_map(|function| wrappers(&function)).collect()
}

/// The prototypes of those profiling functions whose calls pass a test, which is given `PMPI_Name(`.
pub(crate) fn prototypes(is_called: impl Fn(&str) -> bool) -> String {
    let functions = rendez_functions::chapters().into_iter().flat_map(|chapter| chapter.functions);
    let prototype = |function: Function| {
        let (start, parameters) = (format!("P{}(", function.name), function.c_parameters()?);
        is_called(&start).then(|| format!("int {start}{parameters});\n"))
    };
    functions.filter_map(prototype).collect()
}

/// The wrappers of a function, of its Fortran bindings and of its form for large counts.
fn wrappers(function: &Function) -> Option<String> {
    let name = function.name.strip_prefix("MPI_").expect("the table has MPI's names");
    let (body, fortran) = match &function.recording {
        Recording::None => return None,
        Recording::Unmodelled => ("UNMODELLED", String::new()),
        Recording::Macro(body) => (body.as_str(), format!("FORTRAN({})\n", name.to_lowercase())),
    };
    let mut text = fortran + &wrapper(name, function, body);
    if let Some(large) = function.with_large_counts() {
        text += &format!("#if MPI_VERSION >= 4\n{}#endif\n", wrapper(&format!("{name}_c"), &large, body));
    }
    Some(match function.since {
        // Open MPI 5 claims version 3, and has most of version 4 but for large counts.
        Some(4) => format!("#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5\n{text}#endif\n"),
        Some(version) => format!("#if MPI_VERSION >= {version}\n{text}#endif\n"),
        None => text,
    })
}

fn wrapper(name: &str, function: &Function, body: &str) -> String {
    let parameters = function.c_parameters().unwrap_or("WORDS".into());
    let pass_on = match &function.parameters {
        Some(list) => {
            format!("REAL({name})({})", list.iter().map(|it| it.name).collect::<Vec<_>>().join(", "))
        }
        None => format!("(int)FORWARD(\"PMPI_{name}\")"),
    };
    format!(
        "#define FUNCTION \"MPI_{name}\"\n#define PASS_ON {pass_on}\n\
         DEFINE({name}, {parameters}) {{ {body}; }}\n#undef FUNCTION\n#undef PASS_ON\n"
    )
}
