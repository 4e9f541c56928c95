//! How the operator is installed and started.

use std::time::Duration;

use futures::future::try_join;
use k8s_openapi::api::rbac::v1::PolicyRule;
use plimsoll_kube::{Error, Install, LeaseTiming, Operator, Runtime, drive, rule};
use serde_json::{Value, json};

use crate::api::names::{CONTROL_NAMESPACE, GROUP};
use crate::fleet::Fleet;
use crate::manifest::Manifests;
use crate::{Options, api, kyma};

/// Passes mostly wait for other clusters, so many can be under way.
const MANIFESTS_AT_ONCE: usize = 50;
const READ: [&str; 3] = ["get", "list", "watch"];

/// The operator, under the names of Kyma's lifecycle-manager.
pub fn operator(options: Options) -> Result<Operator, Error> {
    let mut install = Install::new(CONTROL_NAMESPACE, "klm-", "893110f7.kyma-project.io");
    (install.timing, install.singleton) = (LeaseTiming::seconds(180, 120, 3), true);
    let (allowed, args) = (options.setup.allowed.clone(), options.setup.to_args());
    if allowed.allow_cluster_targets.iter().any(String::is_empty) {
        return Err(Error::new("--allow-cluster-targets needs the name of each namespace"));
    }
    let mut operator = Operator::new("modules", install, |runtime| start(runtime, options))
        .with_lazy_crds(api::required(), api::crds)
        .with_companions([shared_namespace()])
        .with_deployment(move |deployment| adapt(deployment, &args))
        .with_rules_in(CONTROL_NAMESPACE, rights());
    for namespace in allowed.allow_cluster_targets.iter().filter(|it| *it != CONTROL_NAMESPACE) {
        operator = operator.with_rules_in(namespace, [rule("", &["secrets"], &READ)]);
    }
    // A module may hold objects of any kind, and roles that grant anything.
    Ok(if allowed.allow_local_target { operator.with_rule("*", &["*"], &["*"]) } else { operator })
}

/// Other programs of the control plane run here too, so it sets no Pod Security profile for them.
fn shared_namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": CONTROL_NAMESPACE}})
}

fn rights() -> [PolicyRule; 7] {
    let finalized = ["kymas", "manifests", "modulereleasemetas", "watchers"];
    [
        rule(GROUP, &finalized, &["get", "list", "watch", "patch"]),
        rule(GROUP, &["kymas/status", "manifests/status"], &["patch"]),
        // Some apiservers ask this of whoever makes a Kyma the owner of a Manifest.
        rule(GROUP, &["kymas/finalizers"], &["update"]),
        rule(GROUP, &["manifests"], &["create", "delete"]),
        rule(GROUP, &["moduletemplates"], &["list", "watch"]),
        rule("", &["secrets"], &READ),
        rule("events.k8s.io", &["events"], &["create"]),
    ]
}

/// Keeps the predecessor's ports and policy file, which scrapers and charts already use.
fn adapt(deployment: &mut Value, setup: &[String]) {
    let usual = [
        "--health-addr=:8081",
        "--diagnostics-address=:8080",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ];
    let pod = &mut deployment["spec"]["template"]["spec"];
    let policy = json!({"name": "klm-maintenance-config", "optional": true});
    pod["volumes"] = json!([{"name": "maintenance-policy", "configMap": policy}]);
    let manager = &mut pod["containers"][0];
    if let Value::Array(args) = &mut manager["args"] {
        args.extend(usual.into_iter().chain(setup.iter().map(String::as_str)).map(Value::from));
    }
    manager["ports"] = json!([{"name": "healthz", "containerPort": 8081}, {"name": "metrics", "containerPort": 8080}]);
    manager["volumeMounts"] = json!([{"name": "maintenance-policy", "mountPath": "/etc/maintenance-policy", "readOnly": true}]);
}

async fn start(mut runtime: Runtime, options: Options) -> Result<(), Error> {
    options.idle.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    runtime.settings.namespace.get_or_insert_with(|| CONTROL_NAMESPACE.into());
    let fleet = Fleet::new(&runtime, &options)?;
    let resyncing = |period: Option<Duration>| {
        let mut runtime = runtime.clone();
        runtime.settings.sync_period = period.unwrap_or(runtime.settings.sync_period);
        runtime
    };
    let manifests = async {
        let runtime = resyncing(options.manifest_requeue_success_interval);
        let at_once =
            options.max_concurrent_manifest_reconciles.map_or(MANIFESTS_AT_ONCE, usize::from);
        // What is not listed yet would pass for absent.
        if runtime.shutdown.run_until_cancelled(fleet.filled()).await.is_some() {
            drive(&runtime, &fleet.manifests, Manifests::new(&runtime, fleet.clone()), at_once)
                .await;
        }
        Ok(())
    };
    let kymas = async {
        let runtime = resyncing(options.kyma_requeue_success_interval);
        kyma::run(&runtime, options.kyma.clone(), fleet.clone()).await
    };
    tokio::select! {
        ended = try_join(manifests, kymas) => ended.map(drop),
        error = fleet.watch() => Err(error),
    }
}
