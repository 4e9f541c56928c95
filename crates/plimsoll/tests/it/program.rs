//! Runs the built program.

use std::{
    fs::{self, File},
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use plimsoll_lab::{ScratchDir, Tethered};
use tokio::time::{sleep, timeout};

/// Enough for a whole demo on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// The program, with none of this machine's kubeconfigs or proxies.
pub(crate) fn plimsoll(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command.args(line.split_whitespace()).env_clear().env("HOME", "/nonexistent");
    command.stdin(Stdio::null());
    command
}

/// A running command whose output goes to files.
pub(crate) struct Running {
    pub(crate) child: Tethered,
    dir: ScratchDir,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let dir = ScratchDir::new().unwrap();
        let file = |name| File::create(dir.path().join(name)).unwrap();
        Self {
            child: Tethered::spawn(command.stdout(file("out")).stderr(file("err"))).unwrap(),
            dir,
        }
    }

    pub(crate) fn read(&self, stream: &str) -> String {
        fs::read_to_string(self.dir.path().join(stream)).unwrap()
    }

    pub(crate) async fn until(&self, stream: &str, text: &str) {
        let polling = async {
            while !self.read(stream).contains(text) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        let seen = timeout(PATIENCE, polling).await.is_ok();
        assert!(seen, "no {text:?} in:\n{}{}", self.read("out"), self.read("err"));
    }

    pub(crate) async fn end(mut self) -> Ended {
        let status = self.child.exited(PATIENCE).await.unwrap();
        Ended { status, out: self.read("out"), err: self.read("err") }
    }
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    pub(crate) out: String,
    pub(crate) err: String,
}

pub(crate) async fn succeeds(command: &mut Command) -> String {
    let ended = Running::start(command).end().await;
    assert!(ended.status.success(), "{ended:?}");
    ended.out
}

pub(crate) async fn fails(command: &mut Command, advice: &str) -> String {
    let ended = Running::start(command).end().await;
    assert!(ended.status.code() == Some(1) && ended.err.contains(advice), "{ended:?}");
    ended.err
}
