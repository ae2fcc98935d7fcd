//! The name under which the user's crate depends on `kernels`.
//!
//! `proc-macro-crate` does this job, but its TOML parser is a tenth of a clean build.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use toml_span::Value;

const PACKAGE: &str = "kernels";

/// `kernels` names itself with `extern crate self`, so the plain name serves it and its examples.
pub fn crate_name() -> String {
    let renamed = || {
        let path = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?).join("Cargo.toml");
        name_in(&std::fs::read_to_string(&path).ok()?, || {
            let mut cargo = Command::new(env::var_os("CARGO")?);
            cargo.args(["locate-project", "--workspace", "--message-format=plain"]);
            cargo.arg("--manifest-path").arg(&path);
            let root = String::from_utf8(cargo.output().ok()?.stdout).ok()?;
            std::fs::read_to_string(root.trim()).ok()
        })
    };
    // The parser lacks TOML's dates, which a manifest may have among its metadata.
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
fn name_in(manifest: &str, workspace: impl FnOnce() -> Option<String>) -> Option<String> {
    let manifest = toml_span::parse(manifest).ok()?;
    let targets = entries(manifest.pointer("/target")).map(|(_, target)| target);
    let tables = [&manifest].into_iter().chain(targets).flat_map(|section| {
        ["/dependencies", "/dev-dependencies"].map(|table| section.pointer(table))
    });
    let dependencies: Vec<_> = tables.flat_map(entries).collect();
    let is_ours = |(name, fields): (&str, &Value)| {
        fields.pointer("/package").and_then(Value::as_str).unwrap_or(name) == PACKAGE
    };
    let own =
        dependencies.iter().rfind(|&&dependency| is_ours(dependency)).map(|it| it.0.to_owned());
    let inherited = || {
        dependencies.iter().find(|(_, fields)| fields.has_key("workspace"))?;
        let root = workspace()?;
        let root = toml_span::parse(&root).ok()?;
        let mut shared = entries(root.pointer("/workspace/dependencies")).filter(|&it| is_ours(it));
        let (name, _) = shared.find(|(name, _)| dependencies.iter().any(|it| it.0 == *name))?;
        Some(name.to_owned())
    };
    Some(own.or_else(inherited)?.replace('-', "_"))
}

fn entries<'t, 'de>(
    table: Option<&'t Value<'de>>,
) -> impl Iterator<Item = (&'t str, &'t Value<'de>)> {
    table.and_then(Value::as_table).into_iter().flatten().map(|(key, value)| (&*key.name, value))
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
        assert_eq!(name_in(manifest, || Some(root.into())).as_deref(), name, "{manifest}");
    }
}
