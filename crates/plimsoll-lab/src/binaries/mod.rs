//! Finds the control plane's programs, and installs them when they are missing.

mod cache;
mod conda;
mod releases;

use std::env;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::cache::Cache;
use self::releases::Releases;

/// The minor version of Kubernetes that is installed.
const KUBERNETES: &str = "1.34";

#[derive(Debug)]
pub(crate) struct Binaries {
    pub(crate) etcd: PathBuf,
    pub(crate) apiserver: PathBuf,
    pub(crate) controller_manager: Option<PathBuf>,
    pub(crate) kubectl: Option<PathBuf>,
}

impl Binaries {
    /// Looks in `KUBEBUILDER_ASSETS`, `PATH` and our cache, and fills the cache if need be.
    pub(crate) async fn find_or_install() -> Result<Self> {
        let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let dirs: Vec<_> = assets.into_iter().chain(path.iter().cloned()).collect();
        if let Some(found) = Self::find(&dirs) {
            return Ok(found);
        }

        let bin = install(&path).await.context(
            "cannot install etcd and kube-apiserver; \
             to use your own, set KUBEBUILDER_ASSETS to the folder that holds them",
        )?;
        // The install is a matched set, so it now goes before any stray program.
        Self::find(std::slice::from_ref(&bin)).with_context(|| {
            let install = bin.parent().unwrap_or(&bin).display();
            format!("etcd or kube-apiserver is missing from {install}; remove that folder")
        })
    }

    fn find(dirs: &[PathBuf]) -> Option<Self> {
        Some(Self {
            etcd: find_program(dirs, "etcd")?,
            apiserver: find_program(dirs, "kube-apiserver")?,
            controller_manager: find_program(dirs, "kube-controller-manager"),
            kubectl: find_program(dirs, "kubectl"),
        })
    }
}

/// Returns the cache's `bin` folder, filled.
async fn install(path: &[PathBuf]) -> Result<PathBuf> {
    let cache = Cache::for_user(&format!("kubernetes-{KUBERNETES}"))?;
    let installer = conda::INSTALLERS.iter().find_map(|name| find_program(path, name));
    let prefix = cache.get_or_fill(|prefix| async move {
        show(&format!("Installing Kubernetes {KUBERNETES} and etcd into {}", prefix.display()));
        match installer {
            Some(installer) => conda::install(&installer, &prefix).await,
            None => Releases::official()?.install(&prefix).await,
        }
    });
    Ok(prefix.await?.join("bin"))
}

/// Reports progress. Unlike `eprintln!`, this is not hidden by the test harness.
fn show(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn find_program(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    // An empty entry would mean the current folder.
    let dirs = dirs.iter().filter(|dir| !dir.as_os_str().is_empty());
    std::path::absolute(dirs.map(|dir| dir.join(name)).find(|file| is_executable(file))?).ok()
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_comes_from_the_first_folder_where_it_is_executable() {
        let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let dirs = [first.path().to_owned(), second.path().to_owned()];
        let put = |dir: &Path, name: &str, mode: u32| {
            std::fs::write(dir.join(name), "").unwrap();
            std::fs::set_permissions(dir.join(name), PermissionsExt::from_mode(mode)).unwrap();
        };
        put(&dirs[0], "etcd", 0o755);
        put(&dirs[1], "etcd", 0o755);
        put(&dirs[0], "kube-apiserver", 0o644);
        assert!(Binaries::find(&dirs).is_none());

        put(&dirs[1], "kube-apiserver", 0o755);
        let found = Binaries::find(&dirs).unwrap();
        assert_eq!(found.etcd, dirs[0].join("etcd"));
        assert_eq!(found.apiserver, dirs[1].join("kube-apiserver"));
        assert_eq!(found.controller_manager, None);
    }
}
