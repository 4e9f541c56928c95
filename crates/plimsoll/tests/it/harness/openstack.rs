//! OpenStack as a world's provider.

use plimsoll_lab::openstack::{Options, Simulator};
use serde_json::{Value, json};

use super::cloud::{Names, secrets_in};
use super::witness::Dialect;
use super::{Builder, Cloud, Kind, Namespace, Object, Provider, Target, World};

/// The Secret that holds the world's clouds.yaml.
pub(crate) const CREDENTIALS: &str = "cloud-config";

pub(crate) struct Facts {
    names: Names,
    ca_pem: Option<String>,
}

impl Default for Target {
    fn default() -> Self {
        Self::Simulated(Options::default())
    }
}

impl Provider for Cloud {
    type Target = Target;
    type Facts = Facts;

    const NAME: &'static str = "openstack";
    const PREFIX: &'static str = "capo";
    const KINDS: &'static [Kind] =
        &[Kind::OpenStackCluster, Kind::OpenStackMachine, Kind::OpenStackServer];
    const DIALECT: Dialect = super::dialect::judge;

    async fn open(target: Target) -> Self {
        Self::open(target).await
    }

    fn is_real(&self) -> bool {
        self.is_real()
    }

    fn facts(&self) -> Facts {
        Facts { names: self.names.clone(), ca_pem: self.ca_pem.clone() }
    }

    async fn furnish(&self, namespace: &Namespace) {
        namespace.set_credentials(CREDENTIALS, &self.clouds_yaml()).await;
    }

    /// A managed subnet, managed groups and a floating IP.
    fn usual_cluster(facts: &Facts) -> Value {
        json!({
            "identityRef": identity(facts),
            "externalNetwork": {"filter": {"name": facts.names.external_network}},
            "managedSubnets": [{"cidr": "10.6.0.0/24"}],
            "managedSecurityGroups": {},
        })
    }

    /// A flavor and an image. Fits a bastion too.
    fn usual_machine(facts: &Facts) -> Value {
        json!({
            "flavor": {"filter": {"name": facts.names.flavor}},
            "image": {"filter": {"name": facts.names.image}},
        })
    }
}

fn identity(facts: &Facts) -> Value {
    json!({"name": CREDENTIALS, "cloudName": facts.names.cloud})
}

impl Builder {
    pub(crate) fn is_on_a_real_cloud(&self) -> bool {
        matches!(self.target, Target::Real(_))
    }

    /// Changes the simulator's usual options.
    pub(crate) fn simulator(self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::default();
        change(&mut options);
        self.on(Target::Simulated(options))
    }

    /// Uses the control plane on which v1beta1 is the stored version.
    pub(crate) fn stored_as_v1beta1(mut self) -> Self {
        self.installation.manifests_flag = Some("--openstack-storage-version=v1beta1");
        self
    }
}

impl World {
    pub(crate) fn simulator(&self) -> &Simulator {
        self.cloud.simulator()
    }
}

impl Namespace {
    /// Writes a credentials Secret. From now on its passwords must not leak either.
    pub(crate) async fn set_credentials(&self, secret: &str, clouds_yaml: &str) -> Object {
        self.witness.add_secrets(secrets_in(clouds_yaml));
        let data = json!({"clouds.yaml": clouds_yaml, "cacert": self.facts.ca_pem});
        self.apply(Kind::Secret, secret, json!({"stringData": data})).await
    }

    /// The `identityRef` that leads to the world's project.
    pub(crate) fn identity(&self) -> Value {
        identity(&self.facts)
    }
}
