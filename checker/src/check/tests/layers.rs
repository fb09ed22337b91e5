//! The imports within `check` run one way, between its folders and between its files.

use petgraph::{algo::toposort, graph::DiGraph};
use std::{fs, path::Path};

/// Each may import only from itself and from those before it.
const LAYERS: [&str; 8] =
    ["options", "report", "states", "reductions", "modular", "search", "explanation", "reliability"];

/// A source file, under a name such as `states::space`.
struct Module {
    layer: usize,
    name: String,
    /// Without comments, and with every path into `check` written from the root of the crate.
    code: String,
}

fn modules() -> Vec<Module> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/check");
    let mut modules = Vec::new();
    for (layer, folder) in LAYERS.into_iter().enumerate() {
        let mut add = |name: String, path: &Path, parent: &str| {
            let text = fs::read_to_string(path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            modules.push(Module { layer, name, code: code.replace("super::", parent) });
        };
        let Ok(files) = fs::read_dir(root.join(folder)) else {
            add(folder.into(), &root.join(format!("{folder}.rs")), "crate::check::");
            continue;
        };
        for path in files.map(|file| file.unwrap().path()).filter(|path| !path.ends_with("mod.rs")) {
            let name = format!("{folder}::{}", path.file_stem().unwrap().display());
            add(name, &path, &format!("crate::check::{folder}::"));
        }
    }
    modules
}

#[test]
fn imports_run_one_way() {
    let (modules, mut imports) = (modules(), DiGraph::<(), (), usize>::default());
    for (importer, module) in modules.iter().enumerate() {
        for path in module.code.split("crate::check::").skip(1) {
            let is_named = |other: &Module| {
                path.strip_prefix(&other.name).is_some_and(|rest| rest.starts_with([':', ';']))
            };
            let Some(imported) = modules.iter().position(is_named) else {
                panic!("{} must name the file that it imports from: {path:.40}", module.name)
            };
            assert!(
                modules[imported].layer <= module.layer,
                "{} imports {}",
                module.name,
                modules[imported].name
            );
            imports.extend_with_edges([(importer, imported)]);
        }
    }
    assert!(imports.edge_count() > modules.len());
    if let Err(cycle) = toposort(&imports, None) {
        panic!("{} is in a cycle of imports", modules[cycle.node_id().index()].name);
    }
}
