//! The provider repositories, as the real clusterctl reads them.

use std::{env, fs, path::Path, process::Command};

use plimsoll_lab::ScratchDir;
use serde_json::{Value, json};

use super::{container, documents, of_kind, printed, skipped, templates::FLAVORS, texts};
use crate::program::{fails, plimsoll, succeeds};

const CLUSTERCTL: &str = "PLIMSOLL_TEST_CLUSTERCTL";
const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
/// Each is one way in which clusterctl or the kubelet could misread it.
const TEXT: &str = r"--ca-certs=/${HOME}/$$/$(A)/${B:=c}/\\/$";

pub(super) async fn write_repositories(dir: &Path, flags: &str) {
    let mut command = plimsoll("manifests --clusterctl");
    succeeds(command.arg(dir).args(flags.split_whitespace())).await;
}

pub(super) fn released(dir: &Path, provider: &str, file: &str) -> String {
    fs::read_to_string(dir.join(format!("infrastructure-{provider}/{VERSION}/{file}"))).unwrap()
}

#[tokio::test]
async fn the_real_clusterctl_generates_the_providers_and_their_clusters() {
    let Some(program) = env::var_os(CLUSTERCTL).filter(|it| !it.is_empty()) else {
        return skipped(&format!("{CLUSTERCTL} is not set"));
    };
    let home = ScratchDir::new().unwrap();
    let dir = home.path().join("my ${repositories} #1 100%");
    write_repositories(&dir, &format!("--controllers=openstack,azure -- {TEXT}")).await;
    let clusterctl = |line: String| {
        let mut command = Command::new(&program);
        command.args(line.split(' ')).arg("--config=clusterctl.yaml").current_dir(&dir);
        command.env_clear().env("HOME", home.path()).env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true");
        command
    };

    for (provider, flavors) in FLAVORS {
        let line = format!("generate provider -i {provider} --target-namespace elsewhere");
        let generated = documents(&succeeds(&mut clusterctl(line)).await);
        let plain = documents(&printed(&format!("--controllers={provider} -- {TEXT}")).await);
        assert_eq!(generated.len(), plain.len());
        let deployment = of_kind(&generated, "Deployment").next().unwrap();
        assert_eq!(deployment["metadata"]["namespace"], "elsewhere");
        assert_eq!(texts(&container(deployment)["args"]).last(), Some(&*TEXT.replace('$', "$$")));
        assert_eq!(with_dollars(&json!(generated)), with_dollars(&json!(plain)));

        for flavor in flavors {
            let line = format!(
                "generate cluster demo -i {provider}:{VERSION} --flavor={flavor} \
                 --target-namespace team --kubernetes-version v1.34.1 --worker-machine-count 3"
            );
            let template = super::templates::template(&dir, provider, flavor);
            let names = template.split("${").filter_map(|rest| Some(rest.split_once('}')?.0));
            let needed =
                names.filter(|it| it.starts_with(&provider.to_uppercase()) && !it.contains(':'));
            let mut command = clusterctl(line);
            let cluster = documents(&succeeds(command.envs(needed.map(|it| (it, "given")))).await);
            assert!(cluster.iter().all(|it| it["metadata"]["namespace"] == "team"));
            assert_eq!(with_dollars(&json!(cluster)), [""; 0]);
            let [workers, masters] = ["MachineDeployment", "KubeadmControlPlane"]
                .map(|kind| &of_kind(&cluster, kind).next().unwrap()["spec"]);
            assert_eq!((&workers["replicas"], &masters["version"]), (&json!(3), &json!("v1.34.1")));
        }
    }
}

fn with_dollars(value: &Value) -> Vec<String> {
    let mut found: Vec<_> = match value {
        Value::String(text) if text.contains('$') => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(with_dollars).collect(),
        Value::Object(fields) => fields.values().flat_map(with_dollars).collect(),
        _ => Vec::new(),
    };
    found.sort();
    found
}

#[tokio::test]
async fn the_repositories_keep_the_providers_contract() {
    let dir = ScratchDir::new().unwrap();
    for (provider, contract) in [("openstack", "v1beta2"), ("azure", "v1beta1")] {
        write_repositories(dir.path(), &format!("--controllers={provider}")).await;
        let read = |file| documents(&released(dir.path(), provider, file));
        let series = &read("metadata.yaml")[0]["releaseSeries"][0];
        assert!(VERSION.starts_with(&format!("v{}.{}.", series["major"], series["minor"])));
        assert_eq!(series["contract"], contract);

        let components = read("infrastructure-components.yaml");
        assert_eq!(of_kind(&components, "Namespace").count(), 1);
        assert_eq!(
            container(of_kind(&components, "Deployment").next().unwrap())["name"],
            "manager"
        );
        for labels in components.iter().map(|it| &it["metadata"]["labels"]) {
            assert_eq!(labels["cluster.x-k8s.io/provider"], format!("infrastructure-{provider}"));
        }
    }
    let config = fs::read_to_string(dir.path().join("clusterctl.yaml")).unwrap();
    assert!(config.contains("name: openstack") && config.contains("name: azure"), "{config}");
}

#[tokio::test]
async fn nothing_is_written_beside_the_users_own_config_or_for_another_operator() {
    let dir = ScratchDir::new().unwrap();
    let config = dir.path().join("clusterctl.yaml");
    fs::write(&config, "TOKEN: mine\n").unwrap();
    for (controllers, advice) in
        [("openstack", "not Plimsoll's to replace"), ("azure,modules", "modules is no Cluster API")]
    {
        let line = format!("manifests --controllers={controllers} --clusterctl");
        fails(plimsoll(&line).arg(dir.path()), advice).await;
    }
    assert_eq!(fs::read_to_string(config).unwrap(), "TOKEN: mine\n");
    assert!(!dir.path().join("infrastructure-azure").exists());
    assert!(!dir.path().join("infrastructure-openstack").exists());
}
