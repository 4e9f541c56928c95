//! Processes and folders that cannot outlive their owner.
//!
//! `Drop` does not run on SIGKILL, on Ctrl-C or for a static. What the kernel does in every case
//! is close the owner's pipes, so each process and folder here has a watchdog: a shell that waits
//! for the end of a pipe and then cleans up.

use std::io::{self, PipeWriter};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

/// A child process that is killed, with its descendants, when this value is dropped or this
/// process ends in any way.
///
/// It dereferences to the real [`Child`], so `id`, `kill`, `try_wait` and the piped streams are
/// the program's own. It belongs to no async runtime.
#[derive(Debug)]
pub struct Tethered {
    child: Child,
    watchdog: Watchdog,
}

impl Tethered {
    /// Starts `command` in a new process group. It must not read from the terminal, and a Ctrl-C
    /// reaches it only by ending its owner.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // The watchdog comes first and leads the group: the child is never unguarded, and no pid
        // is remembered that could pass to another process.
        let watchdog = Watchdog::spawn("kill -s KILL 0", Path::new(""))?;
        let child = command.process_group(watchdog.pid().as_raw_pid()).spawn()?;
        Ok(Self { child, watchdog })
    }

    /// Sends SIGTERM, unless the process has ended. [`Child::kill`] sends SIGKILL.
    pub fn terminate(&mut self) -> io::Result<()> {
        if self.child.try_wait()?.is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        Ok(())
    }

    /// Waits up to `limit` for the process to end, without blocking the thread.
    pub async fn exited(&mut self, limit: Duration) -> io::Result<ExitStatus> {
        let started = std::time::Instant::now();
        while started.elapsed() < limit {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        self.child.try_wait()?.ok_or_else(|| {
            io::Error::new(io::ErrorKind::TimedOut, format!("still running after {limit:?}"))
        })
    }
}

impl Deref for Tethered {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Tethered {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(self.watchdog.pid(), Signal::KILL);
        let _ = self.child.kill(); // It may have left the group.
        let _ = self.child.wait();
    }
}

/// A private temporary folder that is removed when this value is dropped or this process ends in
/// any way.
#[derive(Debug)]
pub struct ScratchDir {
    dir: TempDir,
    watchdog: Watchdog,
}

impl ScratchDir {
    /// Makes the folder under the system's temporary folder.
    pub fn new() -> io::Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("plimsoll-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        // The second try is for a tethered process that wrote one last file as it was killed.
        let remove = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;
        let watchdog = Watchdog::spawn(remove, dir.path())?;
        Ok(Self { dir, watchdog })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// A standard input for a child that works in this folder. The watchdog waits for that child
    /// too, which could otherwise make the folder again after its removal.
    pub(crate) fn hold(&self) -> io::Result<Stdio> {
        self.watchdog.lifeline.try_clone().map(Stdio::from)
    }
}

/// A shell that runs its script once every copy of `lifeline` is closed. Dropping it disarms it.
#[derive(Debug)]
struct Watchdog {
    shell: Child,
    lifeline: PipeWriter,
}

impl Watchdog {
    fn spawn(script: &str, argument: &Path) -> io::Result<Self> {
        let (reader, lifeline) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), "plimsoll-tether"])
            .arg(argument)
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // Out of reach of signals sent to the owner's group.
            .spawn()?;
        Ok(Self { shell, lifeline })
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.shell)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
