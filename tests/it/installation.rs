//! What travels in the binary, the release archive and the wheel, used away from the repository.

use crate::support::{Ran, Scratch, rendez};
use rendez::Profile;
use serde_json::Value;
use std::process::Command;

#[test]
fn examples_are_listed_printed_and_written() {
    let listing = rendez("example").exits(0).stdout;
    assert!(listing.starts_with("scenarios/compositor.toml"), "{listing}");
    let folder = Scratch::new();
    let written = folder.rendez("example -o all").exits(0).stdout;
    for path in written.lines().map(|path| path.strip_prefix("all/").unwrap()) {
        assert!(
            listing.lines().any(|line| line.strip_prefix(path).is_some_and(|gist| gist.trim().len() > 9)),
            "{path}"
        );
    }
    for name in ["next-round", "next-round.toml", "examples/scenarios/next-round"] {
        let printed = folder.rendez(&format!("example {name}")).exits(0).stdout;
        assert_eq!(printed, include_str!("../../examples/scenarios/next-round.toml"));
    }
    assert!(folder.rendez("example compositer").exits(2).stderr.contains("did you mean `compositor`?"));
}

#[test]
fn an_example_never_replaces_the_users_changes() {
    let folder = Scratch::new();
    folder.rendez("example fanin -o .").exits(0);
    folder.rendez("example fanin -o .").exits(0);
    folder.write("fanin.toml", "mine").rendez("example fanin -o .").exits(2);
    assert_eq!(std::fs::read_to_string(folder.path("fanin.toml")).unwrap(), "mine");
}

#[test]
fn a_profile_shows_each_figure_with_its_source() {
    let shown = rendez("profiles openmpi-1.3-sm").exits(0).stdout;
    assert!(shown.contains("btl_sm_component.c") && shown.contains("scans from rank 0"), "{shown}");
    assert_eq!(rendez("profiles").exits(0).stdout.lines().count(), Profile::BUILTINS.len());
}

/// Judges by the keywords that the schemas use.
fn is_valid(value: &Value, schema: &Value) -> bool {
    let kind = match value {
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        _ => "number",
    };
    let list = |keyword: &str| schema[keyword].as_array();
    let member = |(key, value): (&String, &Value)| {
        is_valid(value, schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]))
    };
    *schema != false
        && schema.get("type").is_none_or(|wanted| wanted.to_string().contains(kind))
        && list("enum").is_none_or(|values| values.contains(value))
        && list("anyOf").is_none_or(|schemas| schemas.iter().any(|schema| is_valid(value, schema)))
        && list("required")
            .is_none_or(|keys| keys.iter().all(|key| value.get(key.as_str().unwrap()).is_some()))
        && value.as_object().is_none_or(|table| table.iter().all(member))
        && value.as_array().is_none_or(|items| items.iter().all(|item| is_valid(item, &schema["items"])))
}

#[test]
fn the_schemas_accept_the_real_files_and_describe_every_key() {
    let schema =
        |kind| serde_json::from_str::<Value>(&rendez(&format!("schema {kind}")).exits(0).stdout).unwrap();
    let (scenario, profile) = (schema("scenario"), schema("profile"));
    let accepts = |schema, text: &str| is_valid(&toml::from_str(text).unwrap(), schema);
    let folder = Scratch::new();
    for path in folder.rendez("example -o .").exits(0).stdout.lines().filter(|path| path.ends_with(".toml")) {
        let text = std::fs::read_to_string(folder.path(path)).unwrap();
        assert!(accepts(&scenario, &text), "{path}");
        assert!(!accepts(&scenario, &text.replace("program =", "programme =")), "{path}");
    }
    for (name, text) in Profile::BUILTINS {
        assert!(
            accepts(&profile, text) && accepts(&profile, &Profile::builtin(name).unwrap().to_toml()),
            "{name}"
        );
    }
    for wrong in ["matching = 'fare'", "remote.matching = 'fair'", "faults.rails = 2"] {
        assert!(!accepts(&profile, wrong), "{wrong}");
    }
    let inner = &scenario["properties"];
    for table in [&profile, &scenario, &inner["process"]["items"], &inner["properties"]] {
        for (key, schema) in table["properties"].as_object().unwrap() {
            assert!(schema["description"].is_string(), "no table of the manual has `{key}`");
        }
    }
}

#[test]
fn the_release_archive_works_on_its_own() {
    let folder = Scratch::new();
    let script = r#"
        set -e
        tar -xzf "$("$1/.ci/release" --binary "$2" .)"
        cd rendez-*/
        test -s share/man/man1/rendez-check.1 -a -s share/zsh/site-functions/_rendez -a -s LICENSE-MIT
        test "$(ls bin)" = rendez
        grep -q -- --artifacts share/bash-completion/completions/rendez
        export PATH="$PWD/bin:/usr/bin:/bin" HOME="$PWD" XDG_CACHE_HOME="$PWD/cache"
        rendez sim share/rendez/examples/scenarios/compositor.toml --set frames=100 --expect bypass
        cc -Iinclude share/rendez/examples/programs/compositor.c -Llib -lmpi -o by-hand
        rendez cc share/rendez/examples/programs/compositor.c -o compositor
        rendez run -n 3 -- ./by-hand 2
        rendez run -n 3 -- ./compositor 2
    "#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh", env!("CARGO_MANIFEST_DIR"), env!("CARGO_BIN_EXE_rendez")]);
    Ran::from(shell.current_dir(folder.path("")).output().unwrap()).exits(0);
}

/// Stands in for Cargo, and tells maturin that it has built the command that is under test.
const CARGO_WITH_NOTHING_TO_BUILD: &str = r#"#!/usr/bin/python3
import json, os, subprocess, sys
cargo = os.environ["REAL_CARGO"]
if sys.argv[1] not in ("build", "rustc"):
    os.execv(cargo, [cargo] + sys.argv[1:])
packages = json.loads(subprocess.check_output([cargo, "metadata", "--format-version=1", "--no-deps"]))["packages"]
package = next(package for package in packages if package["name"] == "rendez")
print(json.dumps({
    "reason": "compiler-artifact", "package_id": package["id"], "manifest_path": package["manifest_path"],
    "target": next(target for target in package["targets"] if target["kind"] == ["bin"]),
    "profile": {"opt_level": "0", "debuginfo": 0, "debug_assertions": True, "overflow_checks": True, "test": False},
    "features": [], "filenames": [os.environ["BUILT"]], "executable": os.environ["BUILT"], "fresh": True,
}))
"#;

#[test]
#[ignore = "system tier: needs maturin, venv and mpi4py's wheel"]
fn the_wheel_checks_a_script_in_a_fresh_virtual_environment() {
    let folder = Scratch::new();
    let script = format!(
        r#"set -e
        here=$PWD
        chmod +x cargo && cp "$(command -v rendez)" .
        (cd "$ROOT" && REAL_CARGO='{}' BUILT="$here/rendez" CARGO="$here/cargo" \
            target/python/bin/maturin build --target-dir "$here/target" --compression-method stored --out "$here" >&2)
        /usr/bin/python3 -m venv --without-pip venv
        /usr/bin/python3 -m pip --python venv/bin/python install --quiet --no-index rendez-*-py3-none-manylinux*.whl
        cp -r "$ROOT"/target/python/mpi4py venv/lib/python3*/site-packages
        export PATH="$here/venv/bin" XDG_CACHE_HOME="$here/cache"
        rendez example chapters -o . >&2
        rendez check -n 3 --expect assertion -- python chapters.py >&2
        rendez cc --install venv
        python -c 'from mpi4py import MPI; print(MPI.Get_library_version().split()[0])'
        "#,
        env!("CARGO")
    );
    assert_eq!(folder.write("cargo", CARGO_WITH_NOTHING_TO_BUILD).shell(&script).exits(0).stdout, "Rendez\n");
}
