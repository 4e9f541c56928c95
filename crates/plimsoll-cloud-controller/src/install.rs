//! How the cloud-controller operator is installed and started.

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::{Api, Client};
use plimsoll_kube::{Error, Install, LeaseTiming, Operator};
use serde_json::{Value, json};

use crate::api::{self, CLUSTER, ClusterOperator, GROUP, Infrastructure};
use crate::controller::{self, CLOUD_CONF, IMAGES_DIR, MANAGED, MANAGED_CONFIG, USERS};
use crate::facts::Distribution;
use crate::operands::{self, ConfigKind};
use crate::options::{Options, Plain};

const READ: &[&str] = &["get", "list", "watch"];
const WRITE: &[&str] = &["create", "patch", "delete"];

/// Long enough to ride out a restart of the apiserver.
const TIMING: LeaseTiming = LeaseTiming::seconds(137, 107, 26);
const SINGLE_NODE_TIMING: LeaseTiming = LeaseTiming::seconds(270, 240, 60);

/// The pod shares the node's ports.
const METRICS_PORT: u16 = 9258;
const HEALTH_PORT: u16 = 9259;

/// The operator's own namespace.
pub(crate) fn home(distribution: Distribution) -> &'static str {
    match distribution {
        Distribution::OpenShift => "openshift-cloud-controller-manager-operator",
        Distribution::Plain => "cccmo-system",
    }
}

/// The operator, under the Leases of OpenShift's cluster-cloud-controller-manager-operator.
pub fn operator(options: Options) -> Result<Operator, Error> {
    let (distribution, settings) = (options.distribution(), options.settings(None));
    let (plain, namespace) = (options.plain(&settings)?, settings.namespace.as_str());
    let mut install =
        Install::new(home(distribution), "cccmo-", "cluster-cloud-controller-manager-leader");
    install.further_leases.push("cluster-cloud-config-sync-leader".into());
    (install.timing, install.singleton) = (TIMING, true);

    let mut namespaces = vec![home(distribution), namespace];
    namespaces.dedup();
    namespaces.retain(|name| !matches!(*name, "default" | "kube-system"));
    let rights = operands::rights(distribution);
    let ours = [ClusterOperator::NAME];
    let args = options.to_args();
    let lacks_injector = plain.is_none() && options.injector_image.is_none();
    let edit = move |deployment: &mut Value| {
        // The release's own list names the predecessor's image, which has no `plimsoll`.
        let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
        let injector = image.filter(|_| lacks_injector).map(|it| format!("--injector-image={it}"));
        let flags: Vec<_> = args.iter().cloned().chain(injector).collect();
        place_on_host(deployment, distribution, &flags);
    };
    let operator =
        Operator::new("cloud-controller", install, |runtime| controller::run(runtime, options))
            .with_companions(namespaces.into_iter().map(|name| privileged(name, distribution)))
            .with_deployment(edit)
            .with_rule(GROUP, &["clusteroperators"], &[READ, &["create"]].concat())
            .with_rules_in("", [rule(GROUP, "clusteroperators/status", &ours, &["patch"])])
            // Where the events of an object without a namespace go.
            .with_rules_in("default", [rule("events.k8s.io", "events", &[], &["create"])])
            .with_rules_in("", rights.cluster)
            .with_rules_in(namespace, rights.namespaced)
            .with_rules_in(namespace, [reading(ConfigKind::ConfigMap), reading(ConfigKind::Secret)])
            .with_rules_in(namespace, [rule("", "configmaps", &[], WRITE)]);
    Ok(match plain {
        Some(plain) => on_plain_kubernetes(operator, &plain, namespace),
        None => on_openshift(operator),
    })
}

fn on_openshift(operator: Operator) -> Operator {
    let inputs =
        ["apiservers", "clusterversions", "featuregates", "infrastructures", "networks", "proxies"];
    operator
        .with_timing_from(single_node_timing)
        .with_rule(GROUP, &inputs, READ)
        .with_rules_in(USERS, [reading(ConfigKind::ConfigMap)])
        .with_rules_in(MANAGED, [reading(ConfigKind::ConfigMap)])
        .with_rules_in(MANAGED, [rule("", "configmaps", &[MANAGED_CONFIG], &["create", "patch"])])
}

fn on_plain_kubernetes(operator: Operator, plain: &Plain, namespace: &str) -> Operator {
    let elsewhere = (plain.source.namespace != namespace).then(|| reading(plain.source_kind));
    let operator = operator
        .with_companions([api::crd()])
        // Replacing an immutable copy is rehearsed, and RBAC sees no name in that request.
        .with_rules_in(namespace, [rule("", "secrets", &[], &["create"])])
        .with_rules_in(namespace, [rule("", "secrets", &[CLOUD_CONF], &["patch", "delete"])]);
    operator.with_rules_in(&plain.source.namespace, elsewhere)
}

async fn single_node_timing(client: Client) -> Option<LeaseTiming> {
    let infrastructure = Api::<Infrastructure>::all(client).get(CLUSTER).await.ok()?;
    infrastructure.is_single_replica().then_some(SINGLE_NODE_TIMING)
}

fn reading(kind: ConfigKind) -> PolicyRule {
    rule("", if kind == ConfigKind::Secret { "secrets" } else { "configmaps" }, &[], READ)
}

fn rule(group: &str, resource: &str, names: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        resource_names: (!names.is_empty()).then(|| owned(names)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}

/// A Namespace that admits pods on the node's network.
fn privileged(name: &str, distribution: Distribution) -> Value {
    let mut labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
    if distribution == Distribution::OpenShift {
        // Its pods start before OpenShift's own admission can answer.
        labels["openshift.io/run-level"] = "0".into();
    }
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// The operator has to run before any node is initialised, and before there is a pod network.
fn place_on_host(deployment: &mut Value, distribution: Distribution, flags: &[String]) {
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    let pod = &mut deployment["spec"]["template"]["spec"];
    let role = match distribution {
        Distribution::OpenShift => "node-role.kubernetes.io/master",
        Distribution::Plain => "node-role.kubernetes.io/control-plane",
    };
    let taints = [
        role,
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/network-unavailable",
    ];
    pod["tolerations"] =
        json!(taints.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})));
    pod["nodeSelector"] = json!({role: ""});
    pod["hostNetwork"] = true.into();
    pod["priorityClassName"] = "system-cluster-critical".into();

    let mut args = vec![
        format!("--health-addr=127.0.0.1:{HEALTH_PORT}"),
        format!("--diagnostics-address=:{METRICS_PORT}"),
    ];
    args.extend_from_slice(flags);
    if distribution == Distribution::OpenShift {
        args.push("--apiserver-env-file=/etc/kubernetes/apiserver-url.env".into());
        pod["volumes"] = json!([
            {"name": "images", "configMap": {"name": "cloud-controller-manager-images"}},
            {"name": "host", "hostPath": {"path": "/etc/kubernetes", "type": "Directory"}},
        ]);
        pod["containers"][0]["volumeMounts"] = json!([
            {"name": "images", "mountPath": IMAGES_DIR, "readOnly": true},
            {"name": "host", "mountPath": "/etc/kubernetes", "readOnly": true},
        ]);
    }
    let container = &mut pod["containers"][0];
    if let Some(usual) = container["args"].as_array_mut() {
        usual.extend(args.into_iter().map(Value::from));
    }
    container["ports"] = json!([
        {"name": "healthz", "containerPort": HEALTH_PORT},
        {"name": "metrics", "containerPort": METRICS_PORT},
    ]);
    for probe in ["livenessProbe", "readinessProbe"] {
        container[probe]["httpGet"]["host"] = "127.0.0.1".into();
    }
}
