//! The one list of MPI's functions, which is `functions.txt`. That file explains its own format.
//!
//! Three things are made from it: the library's exported symbols (`mpi/library/build`), the prototypes in
//! `mpi.h` with the manual's lists (`mpi/library/src/abi/mpich/header.rs`), and the recorder's wrappers
//! (`mpi/recorder/src/wrappers.rs`).

mod parse;

/// Functions that are listed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chapter {
    /// Its heading, or what is not supported.
    pub title: &'static str,
    /// What the library does with its functions.
    pub support: Support,
    /// In the table's order.
    pub functions: Vec<Function>,
}

/// What the library does with a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It carries it out.
    Implemented,
    /// It exports it so that programs load, and a call fails.
    Refused,
    /// It has no such symbol. Only the recorder knows of the function.
    Absent,
}

/// When a function may be called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    /// Between `MPI_Init` and `MPI_Finalize`, by one thread at a time.
    #[default]
    Running,
    /// Before and after those too.
    AnyTime,
    /// At any time and by any thread, whatever the other threads are doing.
    ThreadSafe,
}

/// What the recorder logs of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Recording {
    /// Nothing: the call neither communicates nor waits.
    #[default]
    None,
    /// Only its name and its times, since the model lacks it.
    Unmodelled,
    /// What this use of one of the shim's C macros logs.
    Macro(String),
}

/// One of MPI's C functions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// With its `MPI_`.
    pub name: &'static str,
    /// Its C type, if it does not return an error code.
    pub returns: Option<&'static str>,
    /// `None` if the table does not give them.
    pub parameters: Option<Vec<Parameter>>,
    /// Whether C's `...` follows the parameters.
    pub variadic: bool,
    /// When it may be called.
    pub when: When,
    /// The Rust expression over the library's core that carries it out.
    pub core: Option<String>,
    /// What the recorder logs.
    pub recording: Recording,
    /// The major version of MPI that added it, if that is after 3.
    pub since: Option<u32>,
    /// The parameters that are `MPI_Count`s in its `_c` form, if the table names them.
    pub large: Vec<&'static str>,
    /// Whether its refusal ends the job, whatever the error handler is.
    pub is_fatal: bool,
}

/// A parameter of a C function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// Its type as C declares it.
    pub c_type: &'static str,
    /// What it is to the library.
    pub passing: Passing,
}

/// How an argument reaches the library. Each type is a C name with no `*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// The library does not look at it.
    Ignored,
    /// A number, a handle or a callback. `void` stands for an untyped pointer.
    Value(&'static str),
    /// A pointer to values that are only read.
    In(&'static str),
    /// A pointer to values that are written, and may be read.
    Out(&'static str),
}

impl Function {
    /// The function with the parameters of its `_c` form, which MPI 4 gives to each that takes a count of items or the
    /// size of a buffer.
    pub fn with_large_counts(&self) -> Option<Function> {
        let parameters = self.parameters.as_ref()?;
        if !self.large.is_empty() {
            let widen = |it: &Parameter| if self.large.contains(&it.name) { it.as_count() } else { *it };
            let large = Function {
                parameters: Some(parameters.iter().map(widen).collect()),
                core: self.core.as_ref().map(|core| core.replace("Width::Int", "Width::Large")),
                ..self.clone()
            };
            return Some(large);
        }
        let takes_data =
            parameters.iter().any(|it| it.c_type.contains("MPI_Datatype") || it.name == "buffer");
        let gives_datatype = parameters.iter().any(|it| it.passing == Passing::Out("MPI_Datatype"));
        let widened: Vec<_> = parameters.iter().map(Parameter::widened).collect();
        (takes_data && !gives_datatype && widened != *parameters)
            .then(|| Function { parameters: Some(widened), ..self.clone() })
    }

    /// What C writes between the parentheses of its prototype, if the table gives that.
    pub fn c_parameters(&self) -> Option<String> {
        let declare = |it: &Parameter| format!("{} {}", it.c_type, it.name).replace("* ", "*");
        let mut list: Vec<_> = self.parameters.as_ref()?.iter().map(declare).collect();
        list.extend(self.variadic.then(|| "...".into()));
        Some(if list.is_empty() { "void".into() } else { list.join(", ") })
    }
}

impl Parameter {
    /// What it is in a function's `_c` form.
    fn widened(&self) -> Parameter {
        let is_count = self.name.contains("count") || self.name.ends_with("size") || self.name == "position";
        match self.passing {
            Passing::Value("int") | Passing::In("int") | Passing::Out("int") if is_count => self.as_count(),
            Passing::In("int") if self.name.ends_with("displs") => {
                Parameter { c_type: "const MPI_Aint *", passing: Passing::In("MPI_Aint"), ..*self }
            }
            _ => *self,
        }
    }

    /// The same parameter, with `MPI_Count`s for its numbers.
    fn as_count(&self) -> Parameter {
        let (c_type, passing) = match self.passing {
            Passing::Ignored => ("MPI_Count", Passing::Ignored),
            Passing::Value(_) => ("MPI_Count", Passing::Value("MPI_Count")),
            Passing::In(_) => ("const MPI_Count *", Passing::In("MPI_Count")),
            Passing::Out(_) => ("MPI_Count *", Passing::Out("MPI_Count")),
        };
        Parameter { name: self.name, c_type, passing }
    }
}

/// The whole table.
pub fn chapters() -> Vec<Chapter> {
    parse::table(include_str!("../functions.txt"))
}
