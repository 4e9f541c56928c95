//! The manager's ServiceAccount and its rights, and the role of those who read its metrics.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::{CERTIFICATES, callers};
use crate::{Install, Operator, operator::rule};

/// A watch of one name counts as a request for that name.
const FOLLOW: [&str; 3] = ["get", "list", "watch"];

pub(super) fn objects(operator: &Operator, manages_certificate: bool) -> Vec<Value> {
    let install = &operator.install;
    let (mut cluster_rules, mut local_rules) =
        (operator.rules.clone(), operator.local_rules.clone());
    cluster_rules.extend([
        rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
        rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
    ]);
    if manages_certificate && !operator.webhooks.is_empty() {
        // In the role that the predecessor's manifests replace, so that going back revokes them.
        cluster_rules.extend(callers(operator).into_iter().map(|caller| {
            named(&caller.resource.group, &caller.resource.plural, caller.name, &["patch"])
        }));
        let secret = named("", "secrets", install.name(CERTIFICATES), &["create", "patch"]);
        local_rules.entry(install.namespace.clone()).or_default().push(secret);
    }
    // A Lease's name depends on the flags that scope an instance.
    let lease_rules = [rule("coordination.k8s.io", &["leases"], &["create", "get", "update"])];

    let mut objects = vec![json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": install.metadata("manager"),
    })];
    objects.extend(grant(install, None, "manager-role", &cluster_rules));
    objects.extend(grant(install, Some(&install.namespace), "leader-election-role", &lease_rules));
    for (namespace, rules) in &local_rules {
        objects.extend(grant(install, Some(namespace), "manager-role", rules));
    }
    objects.push(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": { "name": install.name("metrics-reader") },
        "rules": [{ "nonResourceURLs": ["/metrics"], "verbs": ["get"] }],
    }));
    objects
}

/// The right to follow one object, and to change it with `writes`.
fn named(group: &str, resource: &str, name: String, writes: &[&str]) -> PolicyRule {
    let verbs = [&FOLLOW[..], writes].concat();
    PolicyRule { resource_names: Some(vec![name]), ..rule(group, &[resource], &verbs) }
}

/// A role in a namespace or in the cluster, and its binding to the manager's ServiceAccount.
fn grant(
    install: &Install,
    namespace: Option<&str>,
    suffix: &str,
    rules: &[PolicyRule],
) -> [Value; 2] {
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let metadata = |suffix: &str| match namespace {
        Some(namespace) => json!({ "name": install.name(suffix), "namespace": namespace }),
        None => json!({ "name": install.name(suffix) }),
    };
    let group = "rbac.authorization.k8s.io";
    let role = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": kind,
        "metadata": metadata(suffix),
        "rules": rules,
    });
    let binding = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": format!("{kind}Binding"),
        "metadata": metadata(&format!("{suffix}binding")),
        "roleRef": { "apiGroup": group, "kind": kind, "name": install.name(suffix) },
        "subjects": [{
            "kind": "ServiceAccount",
            "name": install.name("manager"),
            "namespace": install.namespace,
        }],
    });
    [role, binding]
}
