//! The demo, from its first line to what it leaves behind.

use std::{env, fs, path::Path, process::Command};

use plimsoll_lab::{ControlPlane, ScratchDir};
use rustix::process::{Pid, Signal, kill_process};

use crate::program::{Running, plimsoll, succeeds};

/// A demo whose temporary files are all under `tmp`.
async fn demo(line: &str, tmp: &Path) -> Command {
    // Installs the control plane's programs if need be, where the demo then finds them.
    ControlPlane::shared().await.unwrap();
    let mut command = plimsoll(line);
    for name in ["KUBEBUILDER_ASSETS", "PATH", "HOME", "XDG_CACHE_HOME"] {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    command.env("TMPDIR", tmp);
    command
}

/// The id, folder and arguments of each process that works in, or names, something inside `dir`.
fn processes_in(dir: &Path) -> Vec<String> {
    let describe = |process: fs::DirEntry| {
        let id: i32 = process.file_name().to_str()?.parse().ok()?;
        let folder = fs::read_link(process.path().join("cwd")).ok()?;
        let arguments = fs::read_to_string(process.path().join("cmdline")).ok()?;
        Some(format!("{id} {} {}", folder.display(), arguments.replace('\0', " ")))
    };
    let inside = format!("{}/", dir.display());
    let all = fs::read_dir("/proc").unwrap().flatten().filter_map(describe);
    all.filter(|process| process.contains(&inside)).collect()
}

fn assert_nothing_is_left(tmp: &Path) {
    assert_eq!(processes_in(tmp), [""; 0]);
    let files: Vec<_> = fs::read_dir(tmp).unwrap().collect();
    assert!(files.is_empty(), "{files:?}");
}

#[tokio::test]
async fn the_tour_goes_as_described_and_leaves_nothing() {
    let tmp = ScratchDir::new().unwrap();
    let out = succeeds(&mut demo("demo --exit", tmp.path()).await).await;
    let mut rest = out.as_str();
    for words in [
        "Everything is ready.",
        "Degraded, readiness unknown",
        "credentials: ",
        "m1.meduim",
        "Degraded, still ready",
        "Everything is ready again.",
        "still reports v1.34.0.",
        "Only now does it report v1.35.0.",
        "Retrying",
        "Degraded never changed",
        "The module is ready.",
        "not valid YAML at line",
        "The pod of 1.0.0 was left running.",
        "Nothing of the module is left.",
        "Both clusters are ready.",
        "VNetReady                   True     -",
        "That cluster is not ready, and says why.",
        "It recovered by itself.",
        "it was never written to.",
        "holds nothing that it did not hold before",
        "The tour went as described.",
    ] {
        rest = rest.split_once(words).unwrap_or_else(|| panic!("no {words:?} in:\n{out}")).1;
    }
    assert!(!out.contains('\x1b'), "{out}");
    assert_nothing_is_left(tmp.path());
}

#[tokio::test]
async fn it_stays_up_as_it_says_until_ctrl_c() {
    let scratch = ScratchDir::new().unwrap();
    let tmp = scratch.path().join("a user's folder");
    fs::create_dir(&tmp).unwrap();
    let running = Running::start(&mut demo("demo", &tmp).await);
    running.until("out", "Press Ctrl-C").await;
    assert!(processes_in(&tmp).iter().any(|process| process.contains("kube-apiserver")));

    let out = running.read("out");
    let pasted: Vec<_> =
        out.lines().filter(|it| it.starts_with("  cd ") || it.starts_with("  export ")).collect();
    let shell = |line: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &format!("{}\n{line}", pasted.join("\n"))]);
        shell.env_clear().env("HOME", scratch.path()).env("PATH", "/nonexistent");
        shell
    };
    let tree = succeeds(&mut shell("test -s clouds.yaml; plimsoll status --wait")).await;
    assert!(tree.contains("OpenStackMachine/worker-1"), "{tree}");
    if ControlPlane::shared().await.unwrap().kubectl().is_some() {
        let table = succeeds(&mut shell("kubectl get cluster-api")).await;
        assert!(table.contains("Provisioned"), "{table}");
    }

    kill_process(Pid::from_child(&running.child), Signal::INT).unwrap();
    let ended = running.end().await;
    assert!(ended.status.success() && ended.err.is_empty(), "{ended:?}");
    assert_nothing_is_left(&tmp);
}

#[tokio::test]
async fn a_tour_that_goes_wrong_says_so_and_fails() {
    let tmp = ScratchDir::new().unwrap();
    let running = Running::start(&mut demo("demo --exit", tmp.path()).await);
    running.until("out", "OpenStackCluster/demo: ").await;
    let processes = processes_in(tmp.path());
    let operator = processes.iter().find(|it| it.contains("--controllers=openstack")).unwrap();
    let id = operator.split_whitespace().next().unwrap().parse().unwrap();
    kill_process(Pid::from_raw(id).unwrap(), Signal::KILL).unwrap();

    let ended = running.end().await;
    assert!(ended.status.code() == Some(1) && !ended.out.contains("as described"), "{ended:?}");
    assert!(ended.out.contains("Cluster/demo in default"), "{ended:?}");
    assert!(ended.err.contains("The end of the operator's log:\n  "), "{ended:?}");
    assert!(ended.err.contains("error: the operator has ended"), "{ended:?}");
    assert_nothing_is_left(tmp.path());
}
