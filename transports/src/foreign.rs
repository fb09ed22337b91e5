//! Declares the binary interface of a C library that is loaded at run time, in a form that a test can compare
//! with the library's header.

/// `whole` structures are made here; of a `prefix`, which the library makes, only the start is declared.
macro_rules! structures {
    ($($extent:ident $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(super) struct $name { $(pub(super) $field: $type,)* }

            impl Default for $name {
                #[inline]
                fn default() -> Self {
                    // SAFETY: Every field is an integer, a set of flags, a raw pointer or an optional function pointer.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        /// C expressions, and the values that these declarations give them.
        #[cfg(test)]
        pub(super) fn layouts() -> Vec<(String, usize)> {
            let mut facts = Vec::new();
            $(
                let name = stringify!($name);
                if stringify!($extent) == "whole" {
                    facts.push((format!("sizeof(struct {name})"), size_of::<$name>()));
                }
                $(if let field = stringify!($field).trim_start_matches("r#") && !field.starts_with('_') {
                    facts.push((format!("offsetof(struct {name}, {field})"), std::mem::offset_of!($name, $field)));
                    facts.push((format!("sizeof(((struct {name} *)0)->{field})"), size_of::<$type>()));
                })*
            )*
            facts
        }
    };
}

macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub(super) const $name: $type = $value;)*)*

        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, usize)] = &[$($((stringify!($name), $name as usize),)*)*];
    };
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The library's functions.
        pub(super) struct Api {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            #[allow(dead_code, reason = "it keeps the functions loaded")]
            library: libloading::Library,
        }

        impl Api {
            pub(super) fn load(file: &str) -> Result<Api, libloading::Error> {
                // SAFETY: The library's initialisers have no preconditions, each type is that of the
                // function's declaration in the header, and the library lives as long as the pointers.
                unsafe {
                    let library = libloading::Library::new(file)?;
                    Ok(Api { $($name: *library.get(stringify!($name))?,)* library })
                }
            }
        }
    };
}

pub(crate) use {constants, functions, structures};

/// Why a library or a symbol could not be loaded, in the dynamic linker's words.
pub(crate) fn reason(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// Has the C compiler confirm that each expression has its value, after the text of `preamble`.
#[cfg(test)]
pub(crate) fn assert_in_c(preamble: &str, facts: &[(String, usize)]) {
    use std::io::Write;
    use std::process::{Command, Stdio};

    let mut source = format!("#include <stddef.h>\n{preamble}\n");
    for (expression, value) in facts {
        source += &format!("_Static_assert({expression} == {value}u, \"{expression} is not {value}\");\n");
    }
    let mut compiler =
        Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
