//! Writes the shim's `wrappers.h` from the table of MPI's functions.
//!
//! A wrapper's body is one of the shim's macros. Beside the function's parameters it may use `FUNCTION`, which is
//! the name to log, and `PASS_ON`, which calls the MPI library's own function with the same arguments.

use rendez_functions::{Function, Recording};

pub(crate) fn source() -> String {
    rendez_functions::chapters().iter().flat_map(|chapter| &chapter.functions).filter_map(wrapper).collect()
}

fn wrapper(function: &Function) -> Option<String> {
    let name = function.name.strip_prefix("MPI_").expect("the table has MPI's names");
    let (body, fortran) = match &function.recording {
        Recording::None => return None,
        Recording::Unmodelled => ("UNMODELLED", String::new()),
        Recording::Macro(body) => (body.as_str(), format!("FORTRAN({})\n", name.to_lowercase())),
    };
    let parameters = function.c_parameters().unwrap_or("WORDS".into());
    let pass_on = match &function.parameters {
        Some(list) => {
            format!("REAL({name})({})", list.iter().map(|it| it.name).collect::<Vec<_>>().join(", "))
        }
        None => format!("(int)FORWARD(\"PMPI_{name}\")"),
    };
    let wrapper = format!(
        "#define FUNCTION \"MPI_{name}\"\n#define PASS_ON {pass_on}\n\
         {fortran}DEFINE({name}, {parameters}) {{ {body}; }}\n#undef FUNCTION\n#undef PASS_ON\n"
    );
    Some(match function.since {
        Some(version) => format!("#if MPI_VERSION >= {version}\n{wrapper}#endif\n"),
        None => wrapper,
    })
}
