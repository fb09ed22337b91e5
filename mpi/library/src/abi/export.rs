//! Exports a function under its `MPI_` and `PMPI_` names, and describes it for the header and the manual.

use super::{CommId, SUCCESS};
use crate::error::{self, Result};
use crate::library::{LIBRARY, Phase};

/// Defines C functions. Each body gives a `Result<()>`, whose error goes to the error handler of the first
/// communicator among the arguments. `anytime` allows a call outside `MPI_Init` and `MPI_Finalize`.
macro_rules! calls {
    ($($(#[$when:ident])? fn $($name:ident)|+ ($($arguments:tt)*) $body:block)*) => {
        $(calls!(@names [$($when)?] [$($name)+] ($($arguments)*) $body);)*

        #[cfg(test)]
        pub(crate) fn declarations() -> Vec<crate::abi::Declaration> {
            [$(calls!(@declare_all [$($name)+] ($($arguments)*))),*].concat()
        }
    };
    (@names $when:tt [$($name:ident)+] $arguments:tt $body:block) => {
        $(calls!(@define $when $name $arguments $body);)+
    };
    (@define [$($when:ident)?] $name:ident ($($argument:ident: $kind:ty),* $(,)?) $body:block) => {
        #[allow(unsafe_code, clippy::too_many_arguments)]
        const _: () = {
            #[inline(never)]
            extern "C" fn body($($argument: $kind),*) -> i32 {
                let comm = None$(.or(crate::abi::Argument::communicator(&$argument)))*;
                crate::abi::enter(&stringify!($name), stringify!($($when)?) == "anytime", comm, #[inline(always)] || $body)
            }
            export!($name($($argument: $kind),*) -> i32 { body($($argument),*) });
        };
    };
    (@declare_all [$($name:ident)+] $arguments:tt) => {
        vec![$(calls!(@declare $name $arguments)),+]
    };
    (@declare $name:ident ($($argument:ident: $kind:ty),* $(,)?)) => {
        crate::abi::Declaration {
            name: stringify!($name),
            arguments: vec![$((<$kind as crate::abi::Argument>::in_c(), stringify!($argument))),*],
        }
    };
}

/// Exports one function under both of its names. A tool may replace the first and call the second.
macro_rules! export {
    ($name:ident $arguments:tt -> $result:ty $body:block) => {
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(export_name = stringify!($name))]
            extern "C" fn standard $arguments -> $result $body
            #[unsafe(export_name = concat!("P", stringify!($name)))]
            extern "C" fn profiling $arguments -> $result $body
        };
    };
}

/// A type that C passes.
pub(crate) trait Argument {
    /// How C writes it.
    #[cfg(test)]
    fn in_c() -> String;

    /// The communicator that it names, if it is one.
    #[inline(always)]
    fn communicator(&self) -> Option<CommId> {
        None
    }
}

/// A function's name, and the C type and the name of each argument.
#[cfg(test)]
#[derive(Clone)]
pub(crate) struct Declaration {
    pub name: &'static str,
    pub arguments: Vec<(String, &'static str)>,
}

/// The way into every call.
#[inline(always)]
pub(crate) fn enter(
    name: &'static &'static str,
    anytime: bool,
    comm: Option<CommId>,
    body: impl FnOnce() -> Result<()>,
) -> i32 {
    LIBRARY.call.set(name);
    let allowed = anytime || LIBRARY.phase.get() == Phase::Running;
    match if allowed { body() } else { Err(error::out_of_phase()) } {
        Ok(()) => SUCCESS,
        Err(error) => error::raise(name, comm, error),
    }
}
