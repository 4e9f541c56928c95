//! The controller manager's Deployment with its budget and Service, and the node manager.

use std::collections::BTreeMap;

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::{
    KUBE_SYSTEM, Kind, Operand,
    pod::{self, Inputs, Launch, literal},
    variant::{
        BRIEF_OUTAGES, MANAGER, NODE_MANAGER, NOT_READY, Program, Serving, Toleration, Variant,
    },
};
use crate::facts::{Distribution, Platform};

const MANAGER_LABEL: &str = "infrastructure.openshift.io/cloud-controller-manager";
const NODE_MANAGER_LABEL: &str = "infrastructure.openshift.io/cloud-node-manager";
const MANAGER_PORT: u16 = 10258;
const NODE_MANAGER_PORT: u16 = 10263;
const LOOPBACK: &str = "127.0.0.1";

/// A manager exits on a gate that it does not know, so only these are passed on.
const CLOUD_GATES: [&str; 3] = [
    "CloudControllerManagerWatchBasedRoutesReconciliation",
    "CloudControllerManagerWebhook",
    "ControllerManagerReleaseLeaderElectionLockOnExit",
];

type Labels<'a> = BTreeMap<&'a str, &'a str>;

pub(super) fn objects(variant: &Variant, inputs: &Inputs) -> Result<Vec<Operand>, Failure> {
    let Inputs { facts, settings, .. } = inputs;
    let replicas = settings.replicas.unwrap_or(match facts.distribution {
        Distribution::OpenShift if !facts.single_replica => 2,
        _ => 1,
    });
    let mut objects = vec![deployment(variant, replicas, inputs)?];
    if let Some(program) = &variant.node_manager {
        objects.push(daemon_set(&variant.node_manager_name(), program, inputs)?);
    }

    let namespace = Some(settings.namespace.as_str());
    let platform = facts.platform.type_name();
    let name = companion_name(facts.platform);
    // A budget for a lone pod would block every drain of its node.
    if replicas > 1 {
        let spec = json!({
            "minAvailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": { "matchLabels": { MANAGER_LABEL: platform } },
        });
        let body = json!({ "spec": spec });
        objects.push(Operand::new(Kind::PodDisruptionBudget, namespace, &name, body));
    }
    if variant.serving == Serving::NodeAddress {
        let spec = json!({
            "type": "ClusterIP",
            "selector": { MANAGER_LABEL: platform },
            "ports": [{ "name": "https", "port": MANAGER_PORT, "protocol": "TCP" }],
        });
        let service = Operand::new(Kind::Service, namespace, &name, json!({ "spec": spec }));
        objects.push(service.labelled([("k8s-app", name.as_str())]));
    }
    Ok(objects)
}

/// The name of the budget and of the Service, which on IBM Cloud is not the Deployment's.
pub(super) fn companion_name(platform: Platform) -> String {
    format!("{}-{MANAGER}", platform.type_name().to_lowercase())
}

fn deployment(variant: &Variant, replicas: u16, inputs: &Inputs) -> Result<Operand, Failure> {
    let Inputs { facts, settings, .. } = inputs;
    let name = variant.manager_name();
    let labels = Labels::from([("k8s-app", &*name), (MANAGER_LABEL, facts.platform.type_name())]);
    let gated = variant.gated.as_ref().filter(|gated| facts.has_gate(gated.gate));

    let mut args = manager_args(variant, inputs);
    args.extend(gated.map(|gated| gated.arg.to_owned()));
    args.extend(settings.extra_args.iter().map(|arg| literal(arg)));
    let launch = Launch {
        name: MANAGER,
        port: MANAGER_PORT,
        command: &settings.command,
        args,
        env: gated.map(|gated| &gated.env),
    };
    let mut pod = pod::spec(&variant.manager, launch, inputs)?;
    add_probes(&mut pod["containers"][0], variant.serving, facts.distribution);

    let role = match facts.distribution {
        Distribution::OpenShift => "node-role.kubernetes.io/master",
        Distribution::Plain => "node-role.kubernetes.io/control-plane",
    };
    // No node is initialised or ready until a manager has run.
    let taints = [role, "node.cloudprovider.kubernetes.io/uninitialized", NOT_READY];
    pod["tolerations"] = tolerations(&taints.map(Toleration::NoSchedule), variant.tolerations);
    pod["nodeSelector"] = json!({ role: "" });
    pod["priorityClassName"] = json!("system-cluster-critical");
    pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([
        { "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": labels } }
    ]);
    if let Some(seconds) = variant.grace_seconds {
        pod["terminationGracePeriodSeconds"] = json!(seconds);
    }

    let mut spec = workload_spec(&labels, pod, inputs);
    spec["replicas"] = json!(replicas);
    spec["strategy"] = json!({ "type": "Recreate" });
    let body = json!({ "spec": spec });
    Ok(Operand::new(Kind::Deployment, Some(&settings.namespace), &name, body).labelled(labels))
}

fn manager_args(variant: &Variant, Inputs { facts, settings, .. }: &Inputs) -> Vec<String> {
    let mut args = Vec::new();
    let mut flag = |name: &str, value: &str| {
        if !value.is_empty() {
            args.push(format!("--{name}={}", literal(value)));
        }
    };
    flag("configure-cloud-routes", "false");
    flag("leader-elect", "true");
    match facts.distribution {
        Distribution::OpenShift => {
            flag("use-service-account-credentials", "true");
            flag("leader-elect-resource-namespace", &settings.namespace);
            // Long enough to outlast a restart of the apiserver.
            flag("leader-elect-lease-duration", "137s");
            flag("leader-elect-renew-deadline", "107s");
            flag("leader-elect-retry-period", "26s");
        }
        Distribution::Plain => {
            flag("use-service-account-credentials", "false");
            // A manager that was installed by hand has its Lease here, so the two never both act.
            flag("leader-elect-resource-namespace", KUBE_SYSTEM);
        }
    }
    if variant.takes_feature_gates {
        let enabled = CLOUD_GATES.iter().filter(|gate| facts.has_gate(gate));
        let enabled: Vec<_> = enabled.map(|gate| format!("{gate}=true")).collect();
        flag("feature-gates", &enabled.join(","));
    }
    flag("tls-min-version", &facts.tls.min_version);
    // Go offers no choice of ciphers in TLS 1.3.
    if facts.tls.min_version != "VersionTLS13" {
        flag("tls-cipher-suites", &facts.tls.ciphers.join(","));
    }
    match variant.serving {
        Serving::Nowhere => flag("secure-port", "0"),
        Serving::Loopback => flag("bind-address", LOOPBACK),
        Serving::NodeAddress => {}
    }
    args
}

fn add_probes(container: &mut Value, serving: Serving, distribution: Distribution) {
    let mut get = json!({ "path": "/healthz", "port": MANAGER_PORT, "scheme": "HTTPS" });
    match serving {
        Serving::Nowhere => return,
        Serving::Loopback => get["host"] = json!(LOOPBACK),
        Serving::NodeAddress => {}
    }
    container["livenessProbe"] =
        json!({ "httpGet": get, "initialDelaySeconds": 300, "timeoutSeconds": 160 });
    if distribution == Distribution::Plain {
        container["readinessProbe"] = json!({ "httpGet": get, "timeoutSeconds": 5 });
    }
}

fn daemon_set(name: &str, program: &Program, inputs: &Inputs) -> Result<Operand, Failure> {
    let Inputs { facts, settings, .. } = inputs;
    let labels =
        Labels::from([("k8s-app", name), (NODE_MANAGER_LABEL, facts.platform.type_name())]);
    let launch = Launch {
        name: NODE_MANAGER,
        port: NODE_MANAGER_PORT,
        command: &settings.node_manager_command,
        args: Vec::new(),
        env: None,
    };
    let mut pod = pod::spec(program, launch, inputs)?;
    let evicting = match facts.distribution {
        Distribution::OpenShift => Toleration::NoExecute("node-role.kubernetes.io/infra"),
        Distribution::Plain => Toleration::EveryNoExecute,
    };
    pod["tolerations"] = tolerations(&[Toleration::EveryNoSchedule, evicting], BRIEF_OUTAGES);
    pod["nodeSelector"] = json!({ "kubernetes.io/os": "linux" });
    pod["priorityClassName"] = json!("system-node-critical");

    let mut spec = workload_spec(&labels, pod, inputs);
    spec["template"]["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/daemonset-pod"] =
        json!("true");
    spec["updateStrategy"] =
        json!({ "type": "RollingUpdate", "rollingUpdate": { "maxUnavailable": "10%" } });
    Ok(Operand::new(Kind::DaemonSet, Some(&settings.namespace), name, json!({ "spec": spec }))
        .labelled(labels)
        .labelled([("component", name), ("kubernetes.io/cluster-service", "true")]))
}

fn workload_spec(labels: &Labels, pod: Value, Inputs { facts, settings, .. }: &Inputs) -> Value {
    let mut metadata = json!({ "labels": labels });
    if facts.distribution == Distribution::OpenShift {
        metadata["annotations"]["target.workload.openshift.io/management"] =
            json!(r#"{"effect": "PreferredDuringScheduling"}"#);
    }
    let mut spec = json!({
        "selector": { "matchLabels": labels },
        "template": { "metadata": metadata, "spec": pod },
    });
    if settings.min_ready_seconds > 0 {
        spec["minReadySeconds"] = json!(settings.min_ready_seconds);
    }
    spec
}

fn tolerations(first: &[Toleration], rest: &[Toleration]) -> Value {
    let to_json = |toleration: &Toleration| {
        let mut json = match toleration {
            Toleration::Any(key) => json!({ "key": key }),
            Toleration::NoSchedule(key) => json!({ "key": key, "effect": "NoSchedule" }),
            Toleration::EveryNoSchedule => json!({ "effect": "NoSchedule" }),
            Toleration::NoExecute(key) => json!({ "key": key, "effect": "NoExecute" }),
            Toleration::EveryNoExecute => json!({ "effect": "NoExecute" }),
            Toleration::Briefly(key) => {
                json!({ "key": key, "effect": "NoExecute", "tolerationSeconds": 120 })
            }
        };
        json["operator"] = json!("Exists");
        json
    };
    first.iter().chain(rest).map(to_json).collect()
}
