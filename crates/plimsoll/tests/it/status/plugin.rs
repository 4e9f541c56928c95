//! `kubectl plimsoll` with the real kubectl, and completions.

use std::{fs, process::Command};

use plimsoll_lab::ScratchDir;

use super::{plane, with_a_cluster};
use crate::program::{fails, plimsoll, succeeds};

#[tokio::test]
async fn kubectl_runs_it_and_completes_it() {
    let (plane, dir) = (plane().await, ScratchDir::new().unwrap());
    let Some(program) = plane.kubectl() else { return eprintln!("skipped: there is no kubectl") };
    for _twice in 0..2 {
        let said = succeeds(plimsoll("install-plugin --dir").arg(dir.path())).await;
        assert!(said.contains("Add that folder to PATH"), "{said}");
    }
    let kubectl = async |line: &str| {
        let mut kubectl = Command::new(program);
        kubectl.args(line.split(' ')).env_clear().env("PATH", dir.path()).env("HOME", dir.path());
        succeeds(kubectl.env("KUBECONFIG", plane.kubeconfig())).await
    };

    let (namespace, _) = with_a_cluster(plane).await;
    for words in ["status -n", "-n", "osc/prod --namespace"] {
        let tree = kubectl(&format!("plimsoll {words} {namespace}")).await;
        assert_eq!(tree, format!("OpenStackCluster/prod in {namespace}  Not yet examined\n"));
    }
    assert!(kubectl("plimsoll").await.starts_with("there are no clusters"));
    assert!(kubectl("plimsoll --help").await.contains("Usage: kubectl plimsoll <COMMAND>"));
    assert!(kubectl("plimsoll status -h").await.contains("Usage: kubectl plimsoll status "));

    for (words, due) in [
        ("sta", "status :4"),
        ("status --wa", "--watch --wait :4"),
        ("-A -o ", "tree json :4"),
        ("status ky", "kyma/ :6"),
        ("status --kubeconfig ", ":0"),
        ("sim a", "azure :4"),
    ] {
        let answer = kubectl(&format!("__complete plimsoll {words}")).await;
        let offers: Vec<_> = answer.lines().filter_map(|it| it.split('\t').next()).collect();
        assert_eq!(offers.join(" "), due, "{words}");
    }
}

#[tokio::test]
async fn another_program_of_the_plugins_name_is_spared() {
    let dir = ScratchDir::new().unwrap();
    let theirs = dir.path().join("kubectl-plimsoll");
    fs::write(&theirs, "theirs").unwrap();
    fails(plimsoll("install-plugin --dir").arg(dir.path()), "is not ours; remove it").await;
    assert_eq!(fs::read_to_string(theirs).unwrap(), "theirs");
}

#[tokio::test]
async fn bash_completes_commands_flags_and_values() {
    let dir = ScratchDir::new().unwrap();
    let script = dir.path().join("script");
    fs::write(&script, succeeds(&mut plimsoll("completion bash")).await).unwrap();
    let ask = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _plimsoll plimsoll "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[*]}""#;
    for (words, due) in [
        ("plimsoll comp", "completion"),
        ("plimsoll status --all", "--all-namespaces"),
        ("plimsoll run --controllers mod", "modules"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", ask]).arg(&script).args(words.split(' '));
        assert_eq!(succeeds(&mut bash).await.trim(), due);
    }
    for shell in ["zsh", "fish", "powershell"] {
        let script = succeeds(&mut plimsoll(&format!("completion {shell}"))).await;
        assert!(script.contains("all-namespaces"), "{shell}");
    }
}
