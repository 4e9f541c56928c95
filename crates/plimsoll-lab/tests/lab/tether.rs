//! Whatever way an owner ends, it leaves nothing behind. The owner is this binary, run again.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use plimsoll_lab::{ControlPlane, ScratchDir, Tethered};
use rustix::process::{Pid, Signal, getpgid, kill_process_group};

use crate::wait::{LIMIT, eventually};

const OWNS: &str = "PLIMSOLL_TEST_OWNER";

/// Starts things that are never dropped, names a file of theirs, and ends with its input.
#[tokio::test]
#[ignore = "not a test: the other tests here run it as their child"]
async fn owner() {
    let Ok(owns) = std::env::var(OWNS) else { return };
    let file = if owns == "control plane" {
        ControlPlane::shared().await.unwrap().kubeconfig().to_owned()
    } else {
        let dir = Box::leak(Box::new(ScratchDir::new().unwrap()));
        std::fs::write(dir.path().join("file"), "").unwrap();
        std::mem::forget(Tethered::spawn(&mut process_with_a_child()).unwrap());
        dir.path().join("file")
    };
    println!("\nowns {}", file.display());
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn process_with_a_child() -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", "sleep 300 & echo started; sleep 300"]);
    command
}

fn start_owner(owns: &str) -> (Tethered, PathBuf) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", "tether::owner"]).env(OWNS, owns);
    let mut owner = Tethered::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())).unwrap();
    let mut lines = BufReader::new(owner.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let file = lines.find_map(|line| line.strip_prefix("owns ").map(PathBuf::from)).unwrap();
    assert!(file.exists());
    (owner, file)
}

/// A pipe ends once every process that inherited it has.
async fn assert_ends(mut output: impl Read + Send + 'static) {
    let reader = std::thread::spawn(move || output.read_to_end(&mut Vec::new()));
    eventually("every process has ended", async || reader.is_finished()).await;
}

async fn assert_nothing_is_left(mut owner: Tethered, file: PathBuf) {
    assert_ends(owner.stdout.take().unwrap()).await;
    eventually("the folder is gone", async || !file.parent().unwrap().exists()).await;
}

#[tokio::test]
async fn an_owner_that_exits_without_dropping() {
    let (mut owner, file) = start_owner("process");
    drop(owner.stdin.take());
    assert!(owner.exited(LIMIT).await.unwrap().success());
    assert_nothing_is_left(owner, file).await;
}

#[tokio::test]
async fn an_owner_whose_whole_group_is_signalled_as_by_a_terminal() {
    let (owner, file) = start_owner("process");
    let group = getpgid(Some(Pid::from_child(&owner))).unwrap();
    kill_process_group(group, Signal::KILL).unwrap();
    assert_nothing_is_left(owner, file).await;
}

#[tokio::test]
async fn the_killed_owner_of_a_control_plane() {
    let (mut owner, kubeconfig) = start_owner("control plane");
    let config = kube::config::Kubeconfig::read_from(&kubeconfig).unwrap();
    let server = config.clusters[0].cluster.clone().unwrap().server.unwrap();
    let address = server.strip_prefix("https://").unwrap();
    TcpStream::connect(address).unwrap();

    owner.kill().unwrap();
    // The folder is held until all of the control plane's processes have ended.
    assert_nothing_is_left(owner, kubeconfig).await;
    eventually("the port is closed", async || TcpStream::connect(address).is_err()).await;
}

#[tokio::test]
async fn dropping_ends_the_descendants_too() {
    let mut child = Tethered::spawn(process_with_a_child().stdout(Stdio::piped())).unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    drop(child);
    assert_ends(output).await;
}

#[tokio::test]
async fn signals_reach_the_program_itself() {
    let mut child = Tethered::spawn(Command::new("sleep").arg("300")).unwrap();
    assert!(child.exited(std::time::Duration::ZERO).await.is_err());
    child.terminate().unwrap();
    assert_eq!(child.exited(LIMIT).await.unwrap().signal(), Some(Signal::TERM.as_raw()));
}
