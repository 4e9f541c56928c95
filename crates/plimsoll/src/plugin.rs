//! The names under which the program can be started, and `plimsoll install-plugin`.

use std::{
    ffi::OsString,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};

use crate::{INJECTOR, completion::FOR_KUBECTL, output};

/// kubectl runs the program of this name for `kubectl plimsoll`.
const PLUGIN: &str = "kubectl-plimsoll";
/// And this one to complete its arguments.
const COMPLETER: &str = "kubectl_complete-plimsoll";

/// What the user typed to start the program, and the arguments that this stands for.
pub(crate) fn invocation(mut arguments: Vec<OsString>) -> (&'static str, Vec<OsString>) {
    let is_called = |name| arguments.first().is_some_and(|it| Path::new(it).ends_with(name));
    let (typed, implied): (_, &[&str]) = if is_called(INJECTOR) {
        // Pods that the predecessor made start the injector as a program of its own.
        ("plimsoll", &[INJECTOR])
    } else if is_called(COMPLETER) {
        ("plimsoll", &[FOR_KUBECTL, "--"])
    } else if is_called(PLUGIN) {
        let first = arguments.get(1).map(|it| it.to_string_lossy());
        ("kubectl plimsoll", if implies_status(first.as_deref()) { &["status"] } else { &[] })
    } else {
        ("plimsoll", &[])
    };
    let start = arguments.len().min(1);
    arguments.splice(start..start, implied.iter().map(OsString::from));
    (typed, arguments)
}

/// Whether `kubectl plimsoll` with this first argument means `kubectl plimsoll status`.
pub(crate) fn implies_status(first: Option<&str>) -> bool {
    first.is_none_or(|it| {
        (it.starts_with('-') || it.contains('/'))
            && !["-h", "--help", "-V", "--version"].contains(&it)
    })
}

#[derive(clap::Args)]
pub(crate) struct InstallPlugin {
    /// A folder on PATH to put the two links in [default: the one that holds plimsoll]
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl InstallPlugin {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let program = std::env::current_exe().context("cannot find the running program")?;
        let dir = self.dir.as_deref().or(program.parent()).unwrap_or(Path::new("."));
        for name in [PLUGIN, COMPLETER] {
            let link = dir.join(name);
            place(&program, &link).with_context(|| format!("cannot link {}", link.display()))?;
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        let real = fs::canonicalize(dir).ok();
        let is_found = std::env::split_paths(&path).any(|it| fs::canonicalize(it).ok() == real);
        let next = if is_found { "Try" } else { "Add that folder to PATH, and try" };
        let dir = output::printable(&dir.to_string_lossy());
        output::print(&format!(
            "Linked {PLUGIN} and its completion in {dir}\n{next}: kubectl plimsoll -A\n"
        ))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Replaces only a link to a program called as ours is, such as one that has since moved.
fn place(program: &Path, link: &Path) -> Result<()> {
    let advise =
        |error| anyhow::anyhow!("{error}; choose a folder that you may write to with --dir");
    match fs::read_link(link) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) if error.kind() != ErrorKind::InvalidInput => return Err(advise(error)),
        target => {
            let is_ours = target.is_ok_and(|it| it.file_name() == program.file_name());
            ensure!(is_ours, "it exists, and is not ours; remove it, or choose another --dir");
            fs::remove_file(link).map_err(advise)?;
        }
    }
    std::os::unix::fs::symlink(program, link).map_err(advise)
}
