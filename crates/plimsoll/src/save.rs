//! Writing a file that is never seen half written.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};

/// Replaces `path` in one step with what `fill` writes.
pub(crate) fn save(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write = || {
        // Through a link, to the file that it names.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        ensure!(path.metadata().map_or(true, |it| it.is_file()), "it is not a regular file");
        let folder = path.parent().filter(|it| it.is_dir()).context("its folder does not exist")?;
        let usual = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(usual).tempfile_in(folder)?;
        fill(&mut file)?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|why: anyhow::Error| {
        anyhow!("cannot write {}: {why:#}; choose another place", path.display())
    })
}
