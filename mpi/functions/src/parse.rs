//! Reads `functions.txt`. It is part of the source, so a fault in it is a panic that quotes the entry.

use crate::{Chapter, Function, Parameter, Passing, Recording, Support, When};

pub(crate) fn table(text: &'static str) -> Vec<Chapter> {
    let mut chapters = Vec::new();
    for entry in entries(text).filter(|entry| !entry.is_empty() && !entry.starts_with('#')) {
        if let Some(heading) = entry.strip_prefix("== ") {
            let (support, title) = match heading.split_once(": ") {
                Some(("refused", title)) => (Support::Refused, title),
                Some(("absent", title)) => (Support::Absent, title),
                _ => (Support::Implemented, heading),
            };
            chapters.push(Chapter { title, support, functions: Vec::new() });
        } else {
            let functions = functions(entry).unwrap_or_else(|| panic!("this entry is malformed:\n{entry}"));
            chapters.last_mut().expect("a heading comes first").functions.extend(functions);
        }
    }
    chapters
}

/// Each unindented line, with the indented ones that follow it.
fn entries(text: &'static str) -> impl Iterator<Item = &'static str> {
    let ends = text.match_indices('\n').map(|(at, _)| at).filter(|&at| !text[at + 1..].starts_with(' '));
    ends.scan(0, |start, end| Some(text[std::mem::replace(start, end)..end].trim()))
}

fn functions(entry: &'static str) -> Option<Vec<Function>> {
    let first_key = entry.find(": ").and_then(|colon| entry[..colon].rfind('\n'));
    let (head, keys) = entry.split_at(first_key.unwrap_or(entry.len()));
    let mut function = Function::default();
    let names = match head.split_once('(') {
        Some((names, list)) => {
            let list = list.strip_suffix(')')?;
            function.variadic = list.ends_with("...");
            let declarations = list.split(',').map(str::trim).filter(|it| !["void", "..."].contains(it));
            function.parameters = Some(declarations.map(parameter).collect::<Option<_>>()?);
            names
        }
        None => head,
    };
    let mut forms = None;
    for line in keys.trim().lines() {
        match line.trim().split_once(": ")? {
            ("core", expression) => function.core = Some(expand(expression, function.parameters.as_ref()?)),
            ("record", "unmodelled") => function.recording = Recording::Unmodelled,
            ("record", text) => function.recording = Recording::Macro(text.into()),
            ("returns", c_type) => function.returns = Some(c_type),
            ("when", "any time") => function.when = When::AnyTime,
            ("when", "thread-safe") => function.when = When::ThreadSafe,
            ("since", version) => function.since = Some(version.parse().ok()?),
            ("large", names) => function.large = names.split(' ').collect(),
            ("refusal", "fatal") => function.is_fatal = true,
            ("forms", names) => forms = Some(names.split_once(' ')?),
            _ => return None,
        }
    }
    match forms {
        Some((immediate, persistent)) => collective([names, immediate, persistent], &function),
        None => {
            let mut all: Vec<_> =
                names.split_whitespace().map(|name| Function { name, ..function.clone() }).collect();
            // The further names are those of MPI 1, which have no `_c` forms.
            all.iter_mut().skip(1).for_each(|old| old.large.clear());
            Some(all)
        }
    }
}

fn parameter(declaration: &'static str) -> Option<Parameter> {
    let (c_type, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
    let c_type = c_type.trim_end();
    let base = c_type.trim_start_matches("const ").trim_end_matches([' ', '*']);
    if let Some(name) = name.strip_prefix('_') {
        return Some(Parameter { name, c_type, passing: Passing::Ignored });
    }
    let passing = match (base, c_type.matches('*').count()) {
        (_, 0) | ("void", 1) => Passing::Value(base),
        ("void", 2) => return Some(Parameter { name, c_type: "void *", passing: Passing::Out(base) }),
        (_, 1) if base.trim_end_matches("_c").ends_with("_function") => Passing::Value(base),
        (_, 1) if c_type.starts_with("const ") => Passing::In(base),
        (_, 1) => Passing::Out(base),
        _ => return None,
    };
    Some(Parameter { name, c_type, passing })
}

/// Spells out the arguments that `..` stands for. A bare path is called with them.
fn expand(expression: &str, parameters: &[Parameter]) -> String {
    let used = parameters.iter().filter(|parameter| parameter.passing != Passing::Ignored);
    let arguments = used.map(|parameter| parameter.name).collect::<Vec<_>>().join(", ");
    match expression.contains('(') {
        true => expression.replace("..", &arguments),
        false => format!("{expression}({arguments})"),
    }
}

/// The blocking, immediate and persistent forms of a collective.
fn collective(
    [blocking, immediate, persistent]: [&'static str; 3],
    entry: &Function,
) -> Option<Vec<Function>> {
    let form = |name, added: &[&'static str], core_form: &str, recorded_form: &str| {
        let mut function = Function { name, ..entry.clone() };
        function.parameters.as_mut()?.extend(added.iter().copied().filter_map(parameter));
        function.core = Some(format!("{}, Form::{core_form})", entry.core.as_ref()?.strip_suffix(')')?));
        if let Recording::Macro(text) = &mut function.recording {
            *text = text.replacen('(', &format!("({recorded_form}, "), 1);
        }
        Some(function)
    };
    let (info, request) = ("MPI_Info info", "MPI_Request *request");
    Some(vec![
        form(blocking, &[], "Blocking", "BLOCKING")?,
        form(immediate, &[request], "Immediate(request)", "IMMEDIATE")?,
        Function {
            since: Some(4),
            ..form(persistent, &[info, request], "Persistent(info, request)", "PERSISTENT")?
        },
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collectives_entry_gives_its_three_forms() {
        let entry = "MPI_X(const int *_hint,\n    void **out, MPI_Comm comm)\n    forms: MPI_Ix MPI_X_init\n    \
                     core: x\n    record: LOG(1)";
        let [blocking, immediate, persistent] = &functions(entry).unwrap()[..] else { panic!() };
        assert_eq!(blocking.c_parameters().unwrap(), "const int *hint, void *out, MPI_Comm comm");
        assert_eq!(immediate.core.as_deref(), Some("x(out, comm, Form::Immediate(request))"));
        assert_eq!(immediate.recording, Recording::Macro("LOG(IMMEDIATE, 1)".into()));
        assert_eq!(
            (persistent.name, &persistent.recording),
            ("MPI_X_init", &Recording::Macro("LOG(PERSISTENT, 1)".into()))
        );
    }

    #[test]
    fn each_function_is_listed_once_and_has_a_core_only_if_it_is_implemented() {
        let mut names = std::collections::HashSet::new();
        for Chapter { support, functions, .. } in crate::chapters() {
            for function in functions {
                assert!(names.insert(function.name), "{function:?}");
                assert_eq!(function.core.is_some(), support == Support::Implemented, "{function:?}");
            }
        }
    }
}
