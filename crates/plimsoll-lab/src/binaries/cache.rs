//! A folder that is filled once, by one process, and used only when complete.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::show;

/// Written last, so that an install that was broken off is never taken for a whole one.
const COMPLETE: &str = ".complete";
const LOCK_WAIT: Duration = Duration::from_secs(60 * 60);

pub(super) struct Cache {
    dir: PathBuf,
}

impl Cache {
    /// The folder `plimsoll/<name>` in the user's XDG cache.
    pub(super) fn for_user(name: &str) -> Result<Self> {
        let root = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|root| root.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .context("there is no cache folder: set XDG_CACHE_HOME or HOME")?;
        Ok(Self { dir: root.join("plimsoll").join(name) })
    }

    /// Returns the folder, after calling `fill` with its path, absent, if it is not complete.
    pub(super) async fn get_or_fill<F>(self, fill: impl FnOnce(PathBuf) -> F) -> Result<PathBuf>
    where
        F: Future<Output = Result<()>>,
    {
        let complete = self.dir.join(COMPLETE);
        if complete.exists() {
            return Ok(self.dir);
        }
        let describe = |verb: &str| format!("cannot {verb} {}", self.dir.display());
        let _lock = self.lock().await.with_context(|| describe("lock"))?;
        if !complete.exists() {
            if self.dir.exists() {
                fs::remove_dir_all(&self.dir).with_context(|| describe("clear"))?;
            }
            fill(self.dir.clone()).await?;
            File::create(complete).with_context(|| describe("write in"))?;
        }
        Ok(self.dir)
    }

    async fn lock(&self) -> Result<File> {
        if let Some(parent) = self.dir.parent() {
            fs::create_dir_all(parent)?;
        }
        let file = File::create(self.dir.with_added_extension("lock"))?;
        let started = Instant::now();
        let mut told = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => bail!(error),
            }
            if !std::mem::replace(&mut told, true) {
                show(&format!("Waiting for another install into {}", self.dir.display()));
            }
            ensure!(started.elapsed() < LOCK_WAIT, "another install has held it for an hour");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test]
    async fn installs_at_the_same_time_fill_it_once() {
        let root = tempfile::tempdir().unwrap();
        let fills = &AtomicU32::new(0);
        let install = || {
            Cache { dir: root.path().join("tools-1.2") }.get_or_fill(|dir| async move {
                fills.fetch_add(1, Ordering::SeqCst);
                tokio::time::sleep(Duration::from_millis(50)).await;
                Ok(fs::create_dir(dir)?)
            })
        };
        tokio::try_join!(install(), install(), install()).unwrap();
        assert_eq!(fills.load(Ordering::SeqCst), 1);
    }

    #[tokio::test]
    async fn an_install_that_was_broken_off_is_thrown_away() {
        let root = tempfile::tempdir().unwrap();
        let cache = || Cache { dir: root.path().join("tools") };
        let broken = cache().get_or_fill(|dir| async move {
            fs::create_dir_all(dir.join("half"))?;
            bail!("the disk is full")
        });
        assert_eq!(broken.await.unwrap_err().to_string(), "the disk is full");

        let whole =
            cache().get_or_fill(|dir| async move { Ok(fs::create_dir_all(dir.join("all"))?) });
        let dir = whole.await.unwrap();
        assert!(dir.join("all").exists() && !dir.join("half").exists());
    }
}
