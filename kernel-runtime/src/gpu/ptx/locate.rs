//! Decides which `ptxas` the environment asks for.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const CUDA_HOMES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];

/// `KERNELS_PTXAS` whether or not it exists, so that a mistake in it is an error; otherwise the
/// first program in a CUDA home or on `PATH`.
pub(super) fn locate(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    if let Some(path) = variable("KERNELS_PTXAS") {
        return Some(path.into());
    }
    let homes =
        CUDA_HOMES.into_iter().filter_map(variable).map(|home| Path::new(&home).join("bin"));
    let path = variable("PATH").unwrap_or_default();
    // An empty element would mean the working directory, which is no place to take a compiler from.
    let folders = std::env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty());
    let name = format!("ptxas{EXE_SUFFIX}");
    homes.chain(folders).map(|folder| folder.join(&name)).find(|path| is_program(path))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 {
            return false;
        }
        file.is_file()
    })
}

#[cfg(all(test, unix))]
mod tests {
    use std::collections::HashMap;
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_variable_beats_the_home_which_beats_the_path() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for (folder, mode) in [("my cuda/bin", 0o755), ("plain", 0o644), ("tools", 0o755)] {
            fs::create_dir_all(at(folder)).unwrap();
            let file = fs::File::create(at(folder).join("ptxas")).unwrap();
            file.set_permissions(fs::Permissions::from_mode(mode)).unwrap();
        }
        let mut environment = HashMap::from([
            ("KERNELS_PTXAS", at("absent").into()),
            ("CUDA_HOME", at("no toolkit").into()),
            ("CUDA_PATH", at("my cuda").into()),
            ("PATH", std::env::join_paths([at("plain"), at("tools")]).unwrap()),
        ]);
        for (winner, path) in [
            ("KERNELS_PTXAS", "absent"),
            ("CUDA_PATH", "my cuda/bin/ptxas"),
            ("PATH", "tools/ptxas"),
        ] {
            assert_eq!(locate(|name| environment.get(name).cloned()), Some(at(path)));
            environment.insert(winner, OsString::new());
        }
        assert_eq!(locate(|name| environment.get(name).cloned()), None);
    }
}
