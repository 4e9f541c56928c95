//! One `plimsoll run`, over all its restarts.

use std::fs::{self, File};
use std::process::{Command, ExitStatus, Stdio};

use parking_lot::Mutex;
use plimsoll_lab::{ScratchDir, Tethered, free_port};
use rustix::process::{Pid, Signal, kill_process};

use super::wait::{PATIENCE, eventually};

const LOG_TAIL: usize = 150;

/// The program, with none of this machine's kubeconfigs or proxies. `PLIMSOLL_TEST_PROGRAM` names
/// another build of it, such as a release.
pub(crate) fn plimsoll() -> Command {
    let other = std::env::var_os("PLIMSOLL_TEST_PROGRAM");
    let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_plimsoll").into()));
    command.env_clear().env("HOME", "/nonexistent").stdin(Stdio::null());
    command
}

pub(crate) struct Operator {
    controllers: &'static str,
    flags: Mutex<Vec<String>>,
    metrics_port: u16,
    process: Mutex<Option<Tethered>>,
    dir: ScratchDir,
    /// How many of the refusals in the log were not about its rights.
    excused: Mutex<usize>,
}

impl Operator {
    pub(crate) fn of(controllers: &'static str, flags: Vec<String>) -> Self {
        let (metrics_port, dir) = (free_port().unwrap(), ScratchDir::new().unwrap());
        Self {
            controllers,
            flags: flags.into(),
            metrics_port,
            process: Mutex::default(),
            excused: Mutex::default(),
            dir,
        }
    }

    pub(super) fn flags(&self) -> Vec<String> {
        self.flags.lock().clone()
    }

    /// Another replica with the same flags, not started.
    pub(crate) fn twin(&self) -> Self {
        Self::of(self.controllers, self.flags())
    }

    /// Takes effect at the next start.
    pub(crate) fn set_flag(&self, name: &str, value: impl std::fmt::Display) {
        let mut flags = self.flags.lock();
        flags.retain(|flag| flag.split('=').next() != Some(name));
        flags.push(format!("{name}={value}"));
    }

    /// Returns once the process is ready, which may be before its caches are full.
    pub(crate) async fn start(&self) {
        self.start_with(&[]).await;
    }

    /// The same, with these environment variables.
    pub(crate) async fn start_with(&self, variables: &[(&str, &str)]) {
        assert!(self.process.lock().is_none(), "the operator is running already");
        let earlier = self.log().len();
        let log = File::options().create(true).append(true).open(self.dir.path().join("log"));
        let mut command = plimsoll();
        command
            .args(["run", "--controllers", self.controllers, "--v=3", "--health-addr=0"])
            .args(["--webhook-host=127.0.0.1", "--webhook-port=0", "--insecure-diagnostics"])
            .arg(format!("--diagnostics-address=127.0.0.1:{}", self.metrics_port))
            .args(self.flags.lock().clone())
            .envs(variables.iter().copied())
            .stderr(log.unwrap());
        *self.process.lock() = Some(Tethered::spawn(&mut command).unwrap());
        eventually("the operator to be ready", async || {
            assert!(!self.has_died(), "the operator ended:\n{}", self.log());
            self.log()[earlier..].contains(" ready version=")
        })
        .await;
    }

    /// Sends SIGKILL, and waits for the end.
    pub(crate) fn kill(&self) {
        self.process.lock().take();
    }

    /// Does nothing unless it runs.
    pub(super) fn signal(&self, signal: Signal) {
        if let Some(process) = &*self.process.lock() {
            kill_process(Pid::from_child(process), signal).unwrap();
        }
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub(crate) async fn stop(&self) {
        let mut process = self.process.lock().take().expect("the operator is not running");
        process.terminate().unwrap();
        let status = process.exited(PATIENCE).await.unwrap();
        assert!(status.success(), "the operator ended with {status}");
    }

    /// The running process's.
    pub(crate) fn process_id(&self) -> u32 {
        self.process.lock().as_ref().expect("the operator is not running").id()
    }

    /// Waits for it to end by itself.
    pub(crate) async fn exited(&self) -> ExitStatus {
        let mut process = self.process.lock().take().expect("the operator is not running");
        process.exited(PATIENCE).await.unwrap()
    }

    /// The most resident memory that it has had. Only Linux says.
    pub(crate) fn peak_mib(&self) -> u64 {
        let id = self.process_id();
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).expect("it has ended");
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub(crate) async fn restart(&self) {
        self.stop().await;
        self.start().await;
    }

    fn refusals(&self) -> usize {
        self.log().matches("is forbidden: User").count()
    }

    pub(crate) fn lacks_a_right(&self) -> bool {
        self.refusals() > *self.excused.lock()
    }

    /// An apiserver that is starting refuses everyone, until it has read the roles.
    pub(crate) fn excuse_refusals_so_far(&self) {
        *self.excused.lock() = self.refusals();
    }

    /// Whether it ended without being asked to.
    pub(crate) fn has_died(&self) -> bool {
        self.process.lock().as_mut().is_some_and(|it| it.try_wait().unwrap().is_some())
    }

    pub(crate) fn log(&self) -> String {
        let bytes = fs::read(self.dir.path().join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// As much of the log as a failed test shows.
    pub(crate) fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n")
    }

    pub(crate) fn metrics_address(&self) -> String {
        format!("127.0.0.1:{}", self.metrics_port)
    }

    /// The running process's `/metrics`.
    pub(crate) async fn metrics(&self) -> String {
        let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let reply = http.get(format!("http://{}/metrics", self.metrics_address())).send();
        reply.await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }

    /// The sum of the series called `name` whose line passes `filter`.
    pub(crate) async fn metric(&self, name: &str, filter: impl Fn(&str) -> bool) -> u64 {
        let metrics = self.metrics().await;
        let is_named = |line: &&str| line.split(['{', ' ']).next() == Some(name);
        let series = metrics.lines().filter(is_named).filter(|line| filter(line));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// The running process's calls to any cloud, by its own count.
    pub(crate) async fn cloud_calls(&self) -> u64 {
        self.metric(&self.requests(), |_| true).await
    }

    /// Those of the calls that are neither a read nor a login.
    pub(crate) async fn cloud_writes(&self) -> u64 {
        let others = ["\"GET\"", "\"keystone\"", "\"token\""];
        self.metric(&self.requests(), |line| !others.iter().any(|it| line.contains(it))).await
    }

    fn requests(&self) -> String {
        format!("plimsoll_{}_requests_total", self.controllers)
    }
}
