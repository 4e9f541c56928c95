//! The operands' ServiceAccounts, roles and bindings.

use serde_json::{Value, json};

use super::{
    DEFAULT_NAMESPACE, KUBE_SYSTEM, Kind, Operand,
    variant::{MANAGER, NODE_MANAGER, Variant},
};
use crate::facts::Distribution;

/// A role, bound to one ServiceAccount.
pub(super) struct Grant {
    pub(super) scope: Scope,
    pub(super) role: &'static str,
    /// `None` for a role that is defined elsewhere.
    pub(super) rules: Option<&'static [Rule]>,
    pub(super) binding: &'static str,
    pub(super) account: Account,
}

pub(super) enum Scope {
    Cluster,
    KubeSystem,
    /// The operands' namespace.
    Operands,
}

pub(super) enum Account {
    /// One that the pods run as.
    Operand(&'static str),
    /// One that a controller manager makes for a single controller.
    KubeSystem(&'static str),
}

pub(super) struct Rule {
    group: &'static str,
    resources: Words,
    /// Empty for all.
    names: Words,
    verbs: Words,
}

type Words = &'static [&'static str];

pub(super) const fn allow(group: &'static str, resources: Words, verbs: Words) -> Rule {
    Rule { group, resources, names: &[], verbs }
}

/// The right to hold Leases that exist.
pub(super) const fn lease(names: Words) -> Rule {
    Rule { names, verbs: &["get", "list", "update"], ..CREATE_LEASES }
}

pub(super) const READ: Words = &["get", "list", "watch"];
pub(super) const CREATE_LEASES: Rule = allow("coordination.k8s.io", &["leases"], &["create"]);

const ELECTION: &[Rule] = &[lease(&[MANAGER]), CREATE_LEASES];
const WRITE_EVENTS: Rule = allow("", &["events"], &["create", "patch", "update"]);
const REVIEW_TOKENS: Rule = allow("authentication.k8s.io", &["tokenreviews"], &["create"]);
const REVIEW_ACCESS: Rule = allow("authorization.k8s.io", &["subjectaccessreviews"], &["create"]);

/// The prefix keeps these roles apart from those of OpenShift's installer and of a Helm chart.
const BASE_ROLE: &str = "plimsoll:cloud-controller-manager";
const AS_MANAGER: Account = Account::Operand(MANAGER);

const AUTHENTICATION_READER: Grant = Grant {
    scope: Scope::KubeSystem,
    role: "extension-apiserver-authentication-reader",
    rules: None,
    binding: "plimsoll:cloud-controller-manager:authentication-reader",
    account: AS_MANAGER,
};

/// What OpenShift's installer grants, but only in the default namespace.
const OPENSHIFT_BASE: &[Grant] = &[
    Grant::own(Scope::Operands, MANAGER, ELECTION, AS_MANAGER),
    Grant::own(
        Scope::KubeSystem,
        BASE_ROLE,
        &[
            allow("", &["serviceaccounts"], &["create", "get"]),
            allow("", &["serviceaccounts/token"], &["create"]),
        ],
        AS_MANAGER,
    ),
    Grant::own(
        Scope::Cluster,
        BASE_ROLE,
        &[allow("", &["nodes", "services"], READ), WRITE_EVENTS, REVIEW_TOKENS, REVIEW_ACCESS],
        AS_MANAGER,
    ),
    AUTHENTICATION_READER,
];

/// What the node, route and service controllers need. Unlike the community's own manifests, it
/// gives no access to Secrets or to other accounts' tokens.
const PLAIN_BASE: &[Grant] = &[
    Grant::own(Scope::KubeSystem, BASE_ROLE, ELECTION, AS_MANAGER),
    Grant::own(
        Scope::Cluster,
        BASE_ROLE,
        &[
            allow("", &["nodes"], &["get", "list", "watch", "patch", "update", "delete"]),
            allow("", &["services"], &["get", "list", "watch", "patch", "update"]),
            allow("", &["nodes/status", "services/status"], &["patch", "update"]),
            WRITE_EVENTS,
            REVIEW_TOKENS,
            REVIEW_ACCESS,
        ],
        AS_MANAGER,
    ),
    AUTHENTICATION_READER,
];

const NODE_MANAGER_BASE: Grant = Grant::own(
    Scope::Cluster,
    "plimsoll:cloud-node-manager",
    &[
        allow("", &["nodes"], &["get", "list", "watch", "patch", "update"]),
        allow("", &["nodes/status"], &["patch"]),
        WRITE_EVENTS,
    ],
    Account::Operand(NODE_MANAGER),
);

pub(super) fn objects(
    variant: &Variant,
    distribution: Distribution,
    namespace: &str,
) -> Vec<Operand> {
    let base = match distribution {
        Distribution::OpenShift if namespace == DEFAULT_NAMESPACE => None,
        Distribution::OpenShift => Some(OPENSHIFT_BASE),
        Distribution::Plain => Some(PLAIN_BASE),
    };
    let account = |name| Operand::new(Kind::ServiceAccount, Some(namespace), name, json!({}));
    let mut objects = Vec::new();
    if let Some(base) = base {
        objects.push(account(MANAGER));
        objects.extend(base.iter().flat_map(|grant| grant.objects(namespace)));
        if variant.node_manager.is_some() {
            objects.push(account(NODE_MANAGER));
            objects.extend(NODE_MANAGER_BASE.objects(namespace));
        }
    }
    objects.extend(variant.grants.iter().flat_map(|grant| grant.objects(namespace)));
    objects
}

impl Grant {
    /// A role and a binding of the same name.
    pub(super) const fn own(
        scope: Scope,
        name: &'static str,
        rules: &'static [Rule],
        account: Account,
    ) -> Self {
        Self { scope, role: name, rules: Some(rules), binding: name, account }
    }

    fn objects(&self, operands: &str) -> Vec<Operand> {
        let (role_kind, binding_kind, namespace) = match self.scope {
            Scope::Cluster => (Kind::ClusterRole, Kind::ClusterRoleBinding, None),
            Scope::KubeSystem => (Kind::Role, Kind::RoleBinding, Some(KUBE_SYSTEM)),
            Scope::Operands => (Kind::Role, Kind::RoleBinding, Some(operands)),
        };
        let (account, home) = match self.account {
            Account::Operand(name) => (name, operands),
            Account::KubeSystem(name) => (name, KUBE_SYSTEM),
        };
        let role = self.rules.map(|rules| {
            let rules: Vec<_> = rules.iter().map(Rule::to_json).collect();
            Operand::new(role_kind, namespace, self.role, json!({ "rules": rules }))
        });
        let role_type = role_kind.resource();
        let binding = json!({
            "roleRef": { "apiGroup": role_type.group, "kind": role_type.kind, "name": self.role },
            "subjects": [{ "kind": "ServiceAccount", "name": account, "namespace": home }],
        });
        let binding = Operand::new(binding_kind, namespace, self.binding, binding);
        role.into_iter().chain([binding]).collect()
    }
}

impl Rule {
    fn to_json(&self) -> Value {
        let mut rule =
            json!({ "apiGroups": [self.group], "resources": self.resources, "verbs": self.verbs });
        if !self.names.is_empty() {
            rule["resourceNames"] = json!(self.names);
        }
        rule
    }
}
