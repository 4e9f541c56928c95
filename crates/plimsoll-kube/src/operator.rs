//! The description of an operator: enough to install it and to run it.

use std::collections::BTreeMap;

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::{
    api::rbac::v1::PolicyRule,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};

use crate::{Error, Runtime, Webhook};

type Start = Box<dyn FnOnce(Runtime) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// One operator, as its crate describes it.
pub struct Operator {
    /// Its name in `--controllers`, logs and metrics.
    pub name: String,
    pub install: Install,
    /// The kinds that it defines. It does not start until the cluster serves them.
    pub crds: Vec<CustomResourceDefinition>,
    /// The cluster-wide rights that its own work needs, without those of the manager.
    pub rules: Vec<PolicyRule>,
    pub webhooks: Vec<Webhook>,
    start: Start,
}

impl Operator {
    /// An operator with no CRDs, rights or webhooks yet.
    ///
    /// `start` is called once this process leads. Its future runs until [`Runtime::shutdown`] is
    /// cancelled, finishes the work in hand and returns. The future is dropped the moment that
    /// leadership is lost, so no task that writes may outlive it.
    pub fn new<F>(
        name: impl Into<String>,
        install: Install,
        start: impl FnOnce(Runtime) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self {
            name: name.into(),
            install,
            crds: Vec::new(),
            rules: Vec::new(),
            webhooks: Vec::new(),
            start: Box::new(|runtime| start(runtime).boxed()),
        }
    }

    #[must_use]
    pub fn with_crds(mut self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Self {
        self.crds.extend(crds);
        self
    }

    /// Adds the right to use `verbs` on `resources` of the API group `group`.
    #[must_use]
    pub fn with_rule(mut self, group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        self.rules.push(rule(group, resources, verbs));
        self
    }

    #[must_use]
    pub fn with_webhooks(mut self, webhooks: impl IntoIterator<Item = Webhook>) -> Self {
        self.webhooks.extend(webhooks);
        self
    }

    /// Runs the controllers alone, with no election and no servers.
    pub fn start(self, runtime: Runtime) -> BoxFuture<'static, Result<(), Error>> {
        (self.start)(runtime)
    }
}

pub(crate) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(resources.iter().map(ToString::to_string).collect()),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

/// The names under which an operator is installed. They are its predecessor's, so that the two
/// contend for one Lease and never act at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Install {
    /// Such as `capo-system`.
    pub namespace: String,
    /// What the installed objects' names start with, such as `capo-`.
    pub prefix: String,
    /// Such as `controller-leader-election-capo`.
    pub lease: String,
    /// Put on every installed object.
    pub labels: BTreeMap<String, String>,
}

impl Install {
    pub fn new(namespace: &str, prefix: &str, lease: &str) -> Self {
        Self {
            namespace: namespace.into(),
            prefix: prefix.into(),
            lease: lease.into(),
            labels: BTreeMap::new(),
        }
    }

    #[must_use]
    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }
}
