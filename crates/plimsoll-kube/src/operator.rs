//! The description of an operator: enough to install it and to run it.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::{
    api::rbac::v1::PolicyRule,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};

use kube::{Client, api::ApiResource, core::GroupVersionKind};
use serde_json::Value;

use crate::{Error, Runtime, Webhook};

type Start = Box<dyn FnOnce(Runtime) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;
type ChooseTiming = Box<dyn Fn(Client) -> BoxFuture<'static, Option<LeaseTiming>> + Send + Sync>;
type Define = Box<dyn FnOnce() -> Vec<CustomResourceDefinition> + Send>;
type EditDeployment = Box<dyn Fn(&mut Value) + Send + Sync>;

/// One operator, as its crate describes it.
pub struct Operator {
    /// Its name in `--controllers`, logs and metrics.
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub install: Install,
    /// The kinds that it defines. Their schemas take megabytes, and running needs none of them.
    #[doc(hidden)]
    pub crds: LazyLock<Vec<CustomResourceDefinition>, Define>,
    /// It does not start until the cluster serves these.
    pub(crate) required: Vec<ApiResource>,
    /// The cluster-wide rights that its own work needs, without those of the manager.
    #[doc(hidden)]
    pub rules: Vec<PolicyRule>,
    #[doc(hidden)]
    pub webhooks: Vec<Webhook>,
    /// The rights that it needs in one namespace only, by namespace.
    pub(crate) local_rules: BTreeMap<String, Vec<PolicyRule>>,
    pub(crate) companions: Vec<Value>,
    pub(crate) traces: Option<Traces>,
    pub(crate) co_owned: Vec<&'static str>,
    pub(crate) gates: &'static [&'static str],
    pub(crate) edit_deployment: Option<EditDeployment>,
    pub(crate) choose_timing: Option<ChooseTiming>,
    start: Start,
}

/// See [`Operator::with_traces`].
pub(crate) struct Traces {
    pub secret_finalizer: &'static str,
    pub conditions: &'static [&'static str],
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
            crds: LazyLock::new(Box::new(Vec::new)),
            required: Vec::new(),
            rules: Vec::new(),
            webhooks: Vec::new(),
            local_rules: BTreeMap::new(),
            companions: Vec::new(),
            traces: None,
            co_owned: Vec::new(),
            gates: &[],
            edit_deployment: None,
            choose_timing: None,
            start: Box::new(|runtime| start(runtime).boxed()),
        }
    }

    /// Adds kinds that it defines. It does not start until the cluster serves them.
    #[must_use]
    pub fn with_crds(self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Self {
        let crds = Vec::from_iter(crds);
        let required: Vec<_> = crds.iter().filter_map(stored_kind).collect();
        self.with_lazy_crds(required, || crds)
    }

    /// Like [`with_crds`](Self::with_crds), but `define` is called only to install the operator.
    /// It does not start until the cluster serves `required`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_lazy_crds(
        mut self,
        required: impl IntoIterator<Item = ApiResource>,
        define: impl FnOnce() -> Vec<CustomResourceDefinition> + Send + 'static,
    ) -> Self {
        let earlier = self.crds;
        self.crds = LazyLock::new(Box::new(move || [earlier.to_vec(), define()].concat()));
        self.required.extend(required);
        self
    }

    /// Adds the right to use `verbs` on `resources` of the API group `group`.
    #[must_use]
    pub fn with_rule(mut self, group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        self.rules.push(rule(group, resources, verbs));
        self
    }

    /// Adds rights in one namespace, or in the whole cluster if `namespace` is empty.
    #[doc(hidden)]
    #[must_use]
    pub fn with_rules_in(
        mut self,
        namespace: &str,
        rules: impl IntoIterator<Item = PolicyRule>,
    ) -> Self {
        match namespace {
            "" => self.rules.extend(rules),
            _ => self.local_rules.entry(namespace.into()).or_default().extend(rules),
        }
        self
    }

    /// Adds objects that are installed with the operator, ahead of its rights. They may include
    /// its own Namespace.
    #[doc(hidden)]
    #[must_use]
    pub fn with_companions(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.companions.extend(objects);
        self
    }

    /// Names the feature gates that it reads. Any other draws a warning.
    #[must_use]
    pub fn with_gates(self, gates: &'static [&'static str]) -> Self {
        Self { gates, ..self }
    }

    /// Names what [`release`](crate::handover::release) removes: the finalizer that the operator
    /// puts on Secrets, and its condition types, beyond the summaries, that the predecessor lacks.
    #[doc(hidden)]
    #[must_use]
    pub fn with_traces(
        self,
        secret_finalizer: &'static str,
        conditions: &'static [&'static str],
    ) -> Self {
        Self { traces: Some(Traces { secret_finalizer, conditions }), ..self }
    }

    /// Names another project's CRD whose objects get one of the operator's as a second owner. The
    /// predecessor counts on their going with the first, so `release` removes the second.
    #[doc(hidden)]
    #[must_use]
    pub fn with_co_owned(mut self, crd: &'static str) -> Self {
        self.co_owned.push(crd);
        self
    }

    /// Lets the operator adjust the Deployment that runs it, whose first container is its own.
    #[must_use]
    pub fn with_deployment(self, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self { edit_deployment: Some(Box::new(edit)), ..self }
    }

    /// Lets the operator look at the cluster and replace [`Install::timing`]. It is not asked if
    /// a flag sets any part of the timing.
    #[doc(hidden)]
    #[must_use]
    pub fn with_timing_from<F>(self, choose: impl Fn(Client) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<LeaseTiming>> + Send + 'static,
    {
        Self { choose_timing: Some(Box::new(move |client| choose(client).boxed())), ..self }
    }

    /// Adds webhooks, which every replica serves whether it leads or not.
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

fn stored_kind(crd: &CustomResourceDefinition) -> Option<ApiResource> {
    let version = crd.spec.versions.iter().find(|version| version.storage)?;
    let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
    Some(ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural))
}

/// The right to use `verbs` on `resources` of the API group `group`.
#[doc(hidden)]
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(resources.iter().map(ToString::to_string).collect()),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

/// The names under which an operator is installed. One that replaces another takes that one's
/// names, so that the two contend for one Lease and never act at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Install {
    /// Such as `capo-system`.
    pub namespace: String,
    /// What the installed objects' names start with, such as `capo-`.
    pub prefix: String,
    /// Such as `controller-leader-election-capo`.
    pub lease: String,
    /// Held as well, where the predecessor was several programs.
    #[doc(hidden)]
    pub further_leases: Vec<String>,
    /// Used where no flag says otherwise.
    #[doc(hidden)]
    pub timing: LeaseTiming,
    /// A cluster has room for one instance. `--namespace` then does not choose among instances:
    /// it leaves the Lease's name alone, and reaches the operator only when that runs alone.
    #[doc(hidden)]
    pub singleton: bool,
    /// Put on every installed object.
    pub labels: BTreeMap<String, String>,
}

impl Install {
    /// Names the namespace, the prefix of every installed object, and the Lease.
    pub fn new(namespace: &str, prefix: &str, lease: &str) -> Self {
        Self {
            namespace: namespace.into(),
            prefix: prefix.into(),
            lease: lease.into(),
            further_leases: Vec::new(),
            timing: LeaseTiming::USUAL,
            singleton: false,
            labels: BTreeMap::new(),
        }
    }

    /// Adds a label to every installed object.
    #[must_use]
    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }
}

/// The pace of a leader election.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseTiming {
    /// How long others wait for a silent leader.
    pub lease_duration: Duration,
    /// How long a leader goes on without renewing.
    pub renew_deadline: Duration,
    /// The pause between tries to take or renew the Lease.
    pub retry_period: Duration,
}

impl LeaseTiming {
    pub(crate) const USUAL: Self = Self::seconds(15, 10, 2);

    #[doc(hidden)]
    pub const fn seconds(lease_duration: u64, renew_deadline: u64, retry_period: u64) -> Self {
        Self {
            lease_duration: Duration::from_secs(lease_duration),
            renew_deadline: Duration::from_secs(renew_deadline),
            retry_period: Duration::from_secs(retry_period),
        }
    }
}
