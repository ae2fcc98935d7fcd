//! The name under which the user's crate depends on `kernels`.
//!
//! `proc-macro-crate` does this job, but its TOML parser is a tenth of a clean build.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::manifest;

const PACKAGE: &str = "kernels";

/// `kernels` names itself with `extern crate self`, so the plain name serves it and its examples.
pub fn crate_name() -> String {
    let renamed = || {
        let path = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?).join("Cargo.toml");
        name_in(&std::fs::read_to_string(&path).ok()?, &|| {
            let mut cargo = Command::new(env::var_os("CARGO")?);
            cargo.args(["locate-project", "--workspace", "--message-format=plain"]);
            cargo.arg("--manifest-path").arg(&path);
            let root = String::from_utf8(cargo.output().ok()?.stdout).ok()?;
            std::fs::read_to_string(root.trim()).ok()
        })
    };
    // A build system other than Cargo may have no manifest.
    let given_to_rustc = || env::args_os().find_map(|argument| name_of_extern(argument.to_str()?));
    renamed().or_else(given_to_rustc).unwrap_or(PACKAGE.into())
}

/// From the argument of `--extern`.
fn name_of_extern(argument: &str) -> Option<String> {
    let (name, library) = argument.split_once('=')?;
    let file = Path::new(library).file_name()?.to_str()?;
    file.strip_prefix("lib")?.strip_prefix(PACKAGE)?.starts_with('-').then(|| name.into())
}

/// `workspace` gives the root's manifest, which is read only if a dependency may be renamed there.
fn name_in(manifest: &str, workspace: &dyn Fn() -> Option<String>) -> Option<String> {
    let own = dependencies(manifest, false)?;
    let is_ours = |it: &&Dependency| it.package == PACKAGE;
    if let Some(ours) = own.iter().rfind(is_ours) {
        return Some(ours.name.replace('-', "_"));
    }
    own.iter().find(|it| it.is_inherited)?;
    let root = workspace()?;
    let is_used = |shared: &&Dependency| own.iter().any(|it| it.name == shared.name);
    let shared = dependencies(&root, true)?;
    Some(shared.iter().find(|it| is_ours(it) && is_used(it))?.name.replace('-', "_"))
}

struct Dependency<'t> {
    /// Its target, if it has one, and the name of its table.
    section: [&'t str; 2],
    name: &'t str,
    package: &'t str,
    is_inherited: bool,
}

/// Those of the package or else of the workspace, in the order of their sections and then of their names.
fn dependencies(manifest: &str, of_workspace: bool) -> Option<Vec<Dependency<'_>>> {
    let mut list: Vec<Dependency> = Vec::new();
    for (keys, text) in manifest::entries(manifest)? {
        let (target, keys) = match (of_workspace, &keys[..]) {
            (false, ["target", target, keys @ ..]) => (*target, keys),
            (false, keys) | (true, ["workspace", keys @ ..]) => ("", keys),
            _ => continue,
        };
        let &[table @ ("dependencies" | "dev-dependencies"), name, ref field @ ..] = keys else {
            continue;
        };
        let section = [target, table];
        let known = list.binary_search_by(|it| (it.section, it.name).cmp(&(section, name)));
        let at = known.unwrap_or_else(|at| {
            list.insert(at, Dependency { section, name, package: name, is_inherited: false });
            at
        });
        match field {
            ["package"] => list[at].package = text,
            ["workspace"] => list[at].is_inherited = true,
            _ => {}
        }
    }
    Some(list)
}

#[test]
fn every_way_to_rename_it_is_found() {
    let root =
        "[workspace.dependencies]\nunused = { package = 'kernels' }\nshared.package = 'kernels'";
    for (manifest, name) in [
        ("[dependencies]\nkernels = '1'", Some("kernels")),
        ("\u{feff}[dev-dependencies.fast-loops]\r\npackage = \"kernels\"\r\n", Some("fast_loops")),
        (
            "[target.'cfg(unix)'.dependencies]\nk = {\n  package = 'kernels', # TOML 1.1\n}",
            Some("k"),
        ),
        ("[dependencies]\nlog.workspace = true\nshared.workspace = true", Some("shared")),
        ("[dependencies]\nkernels = { package = 'other' }", None),
    ] {
        assert_eq!(name_in(manifest, &|| Some(root.into())).as_deref(), name, "{manifest}");
    }
}
