//! A function of the table as a Fortran procedure, which turns its arguments into C's and then goes on as C's does.
//!
//! Fortran passes every argument by reference, then a variable for the error code, and then each string's length.

use crate::{call, declared, export, refusal, rust_type};
use rendez_functions::{Chapter, Function, Parameter, Passing};

/// The functions of MPI 1 that take an `INTEGER` where C has an address.
const WITH_INTEGER_ADDRESSES: [&str; 10] = [
    "MPI_Address",
    "MPI_Attr_get",
    "MPI_Attr_put",
    "MPI_Keyval_create",
    "MPI_Type_extent",
    "MPI_Type_hindexed",
    "MPI_Type_hvector",
    "MPI_Type_lb",
    "MPI_Type_struct",
    "MPI_Type_ub",
];

/// How a procedure takes an argument.
struct Argument {
    declared: String,
    /// The expression that makes it C's argument, unless it is that already.
    converted: Option<String>,
}

fn argument(function: &Function, &Parameter { name, passing, .. }: &Parameter) -> Argument {
    let has_integers = WITH_INTEGER_ADDRESSES.contains(&function.name);
    let address = if has_integers { "i32" } else { "i64" };
    let is_about_attributes =
        ["attr", "keyval"].iter().any(|word| function.name.to_lowercase().contains(word));
    let has_requests = function.parameters.iter().flatten().any(|it| it.name == "requests");
    let taken_as = |declared: String| Argument { declared, converted: None };
    let by_reference =
        |kind: &str| Argument { declared: format!("&{kind}"), converted: Some(format!("*{name}")) };
    let through = |helper: &str| Argument {
        declared: declared(passing),
        converted: Some(format!("arguments::{helper}({name})")),
    };
    let characters = |part: &str| Argument {
        declared: "*mut u8".into(),
        converted: Some(format!("arguments::Characters::{part}({name}, {name}_length)")),
    };
    let written_as = |kind: &str| taken_as(declared(Passing::Out("ITEM")).replace("ITEM", kind));
    match passing {
        Passing::Value(kind @ ("MPI_Copy_function" | "MPI_Delete_function")) => {
            taken_as(format!("procedures::{kind}<{address}>"))
        }
        Passing::Value(kind) if kind.starts_with("MPI_Grequest_") => taken_as(format!("procedures::{kind}")),
        Passing::Value(kind) if kind.contains("_function") => taken_as(declared(passing)),
        Passing::Value("void") if is_about_attributes => by_reference(address),
        Passing::Value("void") => through("buffer"),
        Passing::Value("MPI_Aint") => by_reference(address),
        Passing::Value(kind) => by_reference(rust_type(kind)),
        Passing::In("char") => characters("trimmed"),
        Passing::Out("char") => characters("whole"),
        Passing::In("MPI_Status") | Passing::Out("MPI_Status") => through("statuses"),
        Passing::In(_) | Passing::Out(_) if name.ends_with("weights") => through("weights"),
        Passing::In("MPI_Aint") if has_integers => taken_as(declared(Passing::In("int"))),
        Passing::Out("MPI_Aint") if has_integers => written_as("arguments::Truncated"),
        Passing::Out("void") if is_about_attributes => written_as(address),
        Passing::Out("void") if name == "buffer" => written_as("arguments::Discarded"),
        Passing::Out("int") if has_requests && ["index", "indices"].contains(&name) => {
            written_as("arguments::Index")
        }
        Passing::Out("int") if ["buflen", "pset_len"].contains(&name) => written_as("arguments::Length"),
        Passing::Ignored | Passing::In(_) | Passing::Out(_) => taken_as(declared(passing)),
    }
}

/// One use of `export!` or of `refused!`. A refusal ends the job, as it cannot tell which argument takes the error code.
pub(crate) fn procedure(chapter: &Chapter, function: &Function) -> String {
    let Some(core) = &function.core else { return refusal(function.name, chapter.title, true) };
    if function.name == "MPI_Register_datarep" {
        return refusal(function.name, "data representations of the program's own in Fortran", true);
    }
    let (mut parameters, mut lengths, mut body) = (String::new(), String::new(), String::new());
    for parameter in function.parameters.iter().flatten().filter(|it| !["argc", "argv"].contains(&it.name)) {
        let (name, Argument { declared, converted }) = (parameter.name, argument(function, parameter));
        parameters += &format!("{name}: {declared}, ");
        body.extend(converted.map(|converted| format!("let {name} = {converted}; ")));
        if matches!(parameter.passing, Passing::In("char") | Passing::Out("char")) {
            lengths += &format!("{name}_length: i32, ");
        }
    }
    let call = call(function, &core.replace("Language::C", "Language::Fortran"));
    if function.returns.is_some() || function.variadic {
        let result = function.returns.map_or("i32", rust_type);
        return export(function, function.name, &parameters, result, &(body + &call));
    }
    parameters += &format!("ierror: Option<&mut i32>, {lengths}");
    body += &format!("let returned = {call};\n    if let Some(ierror) = ierror {{ *ierror = returned; }}");
    export(function, function.name, &parameters, "()", &body)
}
