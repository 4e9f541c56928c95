//! How the cluster's facts, the flags and the images change the operands.

use std::{fs, path::Path, process::Command};

use plimsoll_core::Failure;

use super::*;
use crate::{facts::ProxySettings, operands::DEFAULT_NAMESPACE};

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, Failure>) -> String {
    match result {
        Err(Failure::Permanent(why)) => why.message().into(),
        other => panic!("not a permanent failure: {other:?}"),
    }
}

#[test]
fn the_namespace_moves_everything() {
    for facts in variants() {
        let operands = render(&facts, &in_namespace("ccm"), &images()).unwrap();
        for operand in &operands {
            assert!(matches!(operand.namespace(), None | Some("ccm" | "kube-system")));
            let body = operand.object.data.to_string();
            // The names of some policies begin with it.
            let body = body.replace(&format!("{DEFAULT_NAMESPACE}-cloud-provider"), "");
            assert!(!body.contains(DEFAULT_NAMESPACE), "{body}");
        }
    }
}

#[test]
fn only_several_replicas_get_a_disruption_budget() {
    for (distribution, single_replica, wanted, replicas) in [
        (OpenShift, false, None, 2),
        (OpenShift, true, None, 1),
        (Plain, false, None, 1),
        (Plain, false, Some(3), 3),
    ] {
        let facts = Facts { single_replica, ..facts(Platform::OpenStack, distribution) };
        let settings = Settings { replicas: wanted, ..Settings::default() };
        let operands = render(&facts, &settings, &images()).unwrap();
        let deployment = find(&operands, Kind::Deployment).unwrap();
        assert_eq!(deployment.object.data["spec"]["replicas"], replicas);
        assert_eq!(find(&operands, Kind::PodDisruptionBudget).is_some(), replicas > 1);
    }
}

#[test]
fn proxy_values_reach_containers_as_text() {
    let url = "http://me:pa$$w$(NODE_NAME)$@proxy:3128";
    let proxy = ProxySettings { https_proxy: url.into(), ..ProxySettings::default() };
    let operands = operands(&Facts { proxy, ..facts(AZURE, OpenShift) });
    for kind in [Kind::Deployment, Kind::DaemonSet] {
        let pod = pod(&operands, kind);
        let mut env = environment(&pod["containers"][0]);
        env.retain(|(name, _)| name.ends_with("_PROXY"));
        assert_eq!(env, [("HTTPS_PROXY".into(), url.into())]);
        assert_eq!(environment(&pod["initContainers"][0]), []);
    }
}

#[test]
fn tls_1_3_has_no_cipher_flag() {
    let mut facts = facts(Platform::Aws, OpenShift);
    facts.tls.min_version = "VersionTLS13".into();
    let operands = operands(&facts);
    assert_eq!(flag(manager(&operands), "tls-min-version").unwrap(), "VersionTLS13");
    assert_eq!(flag(manager(&operands), "tls-cipher-suites"), None);
}

#[test]
fn feature_gates_reach_the_managers_that_know_them() {
    let gates = ["CloudControllerManagerWebhook", "VSphereMixedNodeEnv", "SomethingElse"];
    for platform in Platform::ALL {
        let feature_gates = gates.map(String::from).into();
        let operands = operands(&Facts { feature_gates, ..facts(platform, OpenShift) });
        assert_eq!(
            flag(manager(&operands), "feature-gates").as_deref(),
            matches!(platform, Platform::OpenStack | Platform::VSphere)
                .then_some("CloudControllerManagerWebhook=true"),
        );
        assert_eq!(
            flag(manager(&operands), "node-labels").as_deref(),
            (platform == Platform::VSphere).then_some("node.openshift.io/platform-type=vsphere"),
        );
    }
}

/// Runs the container's command, with `printf` in the manager's place.
#[test]
fn users_text_arrives_whole_through_the_kubelet_and_the_shell() {
    let text = "a b; echo \"$HOME\" `id` $(CLOUD_CONFIG) $$ '*\n";
    let settings = Settings {
        command: ["printf", r"%s\0", text].map(String::from).into(),
        extra_args: vec![text.into()],
        ..Settings::default()
    };
    for distribution in [OpenShift, Plain] {
        let mut facts = facts(Platform::OpenStack, distribution);
        facts.infrastructure_name = text.into();
        let argv = argv(manager(&render(&facts, &settings, &images()).unwrap()));
        let output = Command::new(&argv[0]).args(&argv[1..]).output().unwrap();
        let output = String::from_utf8(output.stdout).unwrap();
        let words: Vec<_> = output.split_terminator('\0').collect();
        assert_eq!((words.first(), words.last()), (Some(&text), Some(&text)));
        assert!(words.contains(&format!("--cluster-name={text}").as_str()), "{words:?}");
    }
}

#[test]
fn the_nodes_apiserver_address_is_exported_to_the_manager() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("apiserver-url.env"), "KUBERNETES_SERVICE_HOST='api-int'\n").unwrap();
    let argv = argv(manager(&operands(&facts(Platform::Aws, OpenShift))));
    let output = Command::new(&argv[0])
        .args([&argv[1], &argv[2].replace("/etc/kubernetes", ".")])
        .args(["printenv", "KUBERNETES_SERVICE_HOST"])
        .current_dir(&dir)
        .output();
    assert_eq!(output.unwrap().stdout, b"api-int\n");
}

#[test]
fn unusable_facts_and_settings_are_refused_with_their_cause() {
    let refused = |facts, settings| refusal(render(&facts, &settings, &images()));
    let aws = || facts(Platform::Aws, OpenShift);
    for namespace in ["", "Upper", "-a", "a' || true || '", &"a".repeat(64)] {
        assert!(refused(aws(), in_namespace(namespace)).contains("name for a namespace"));
    }
    assert!(refused(aws(), in_namespace("kube-system")).contains("kube-system"));
    let none = Settings { replicas: Some(0), ..Settings::default() };
    assert!(refused(aws(), none).contains("replica"));
    for platform in [Platform::Aws, Platform::AzureStackHub] {
        assert!(refused(facts(platform, Plain), Settings::default()).contains("must be OpenStack"));
    }
    let nameless = Facts::new(Platform::Gcp, OpenShift);
    assert!(refused(nameless, Settings::default()).contains("infrastructureName"));
}

#[test]
fn only_the_images_that_are_needed_are_checked() {
    let aws = |json: &str| {
        let images = Images::parse(json.as_bytes())?;
        render(&facts(Platform::Aws, OpenShift), &Settings::default(), &images)
    };
    let saved_on_windows = "\u{feff}{\r\n\"cloudControllerManagerAWS\": \"r:5000/a@sha256:0f\",\
                            \"cloudControllerManagerGCP\": 7}\r\n";
    assert_eq!(manager(&aws(saved_on_windows).unwrap())["image"], "r:5000/a@sha256:0f");

    assert!(refusal(aws("{}")).contains("cloudControllerManagerAWS"));
    for value in [json!(""), json!(null), json!(7), json!("a b"), json!("a\n")] {
        let json = json!({ "cloudControllerManagerAWS": value }).to_string();
        assert!(refusal(aws(&json)).contains("cloudControllerManagerAWS"));
    }
    assert!(refusal(aws("{\n\"a\": }")).contains("line 2"));
    assert!(refusal(aws("[]")).contains("not a JSON object"));
    assert!(refusal(aws(&" ".repeat(Images::MAX_BYTES + 1))).contains("64 KiB"));

    let lone = Images::from_flags(AZURE, "ccm:1", None);
    let result = render(&facts(AZURE, Plain), &Settings::default(), &lone);
    assert!(refusal(result).contains("cloudNodeManagerAzure"));
}

#[test]
fn upstreams_images_serve_every_platform() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared/upstream/openshift/samples/images.json");
    let Ok(json) = fs::read(&path) else {
        return eprintln!("skipped: {} is absent", path.display());
    };
    let images = Images::parse(&json).unwrap();
    for facts in variants() {
        let operands = render(&facts, &Settings::default(), &images).unwrap();
        let name = find(&operands, Kind::Deployment).unwrap().name();
        assert!(manager(&operands)["image"].as_str().unwrap().ends_with(name));
    }
}

#[test]
fn pods_must_stay_ready_for_a_twelfth_of_the_failure_window() {
    for (window, expected) in [(11, None), (12, Some(1)), (120, Some(10)), (86_400, Some(60))] {
        let settings =
            Settings::default().with_failure_window(std::time::Duration::from_secs(window));
        let operands = render(&facts(AZURE, OpenShift), &settings, &images()).unwrap();
        for kind in [Kind::Deployment, Kind::DaemonSet] {
            let spec = &find(&operands, kind).unwrap().object.data["spec"];
            assert_eq!(spec["minReadySeconds"].as_u64(), expected, "{kind:?} at {window} s");
        }
    }
}
