//! Azure as a world's provider.

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_core::check::{Checker, Sighting};
use plimsoll_lab::azure::{Credentials, Options, SECRET_PREFIX, Simulator};
use serde_json::{Value, json};

use super::{Builder, Cloud, Kind, Namespace, Object, Role, Target, World, merged, schemas};
use crate::harness::Provider;
use crate::harness::is_by_another;
use crate::harness::witness::{Dialect, Judge};

/// The name of each namespace's AzureClusterIdentity, and of its Secret.
pub(crate) const IDENTITY: &str = "cluster-identity";
pub(crate) const KUBERNETES_VERSION: &str = "v1.33.1";
pub(crate) const SIZE: &str = "Standard_D2s_v3";

impl Provider for Cloud {
    type Target = Target;
    type Facts = Credentials;

    const NAME: &'static str = "azure";
    const PREFIX: &'static str = "capz";
    const KINDS: &'static [Kind] = &[Kind::AzureCluster, Kind::AzureMachine];
    const DIALECT: Dialect = judge;

    async fn open(target: Target) -> Self {
        Self::connect(target).await
    }

    fn is_real(&self) -> bool {
        self.simulator.is_none()
    }

    fn facts(&self) -> Credentials {
        self.credentials.clone()
    }

    fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--azure-resource-manager-endpoint={}", self.credentials.endpoint),
            format!("--azure-authority-host={}", self.credentials.authority_host),
        ];
        for (flag, file) in [("--ca-certs", "ca.pem"), ("--azure-federated-token-file", "token")] {
            let file = self.files().join(file);
            flags.extend(file.exists().then(|| format!("{flag}={}", file.display())));
        }
        let identities = self.simulator.as_ref().map(Simulator::managed_identity_url);
        flags.extend(identities.map(|url| format!("--azure-managed-identity-endpoint={url}")));
        flags
    }

    async fn furnish(&self, namespace: &Namespace) {
        namespace.witness.add_secrets([SECRET_PREFIX.into()]);
        namespace.set_secret(IDENTITY, &self.credentials.client_secret).await;
        namespace.identity(IDENTITY, json!({})).await;
    }

    /// Only what is required, so that all the rest is defaulted.
    fn usual_cluster(facts: &Credentials) -> Value {
        json!({
            "identityRef": {"kind": "AzureClusterIdentity", "name": IDENTITY},
            "location": facts.location,
            "subscriptionID": facts.subscription_id,
        })
    }

    fn usual_machine(_: &Credentials) -> Value {
        // Making a default key takes a debug build seconds. The private half of this one is gone.
        let key = "c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUc4ZHNTY2RSOVA2RXRXZFJvWnBxWURKNkpxOEdRUmx4M1FKTDhIYXYrNzM=";
        json!({"sshPublicKey": key, "vmSize": SIZE, "osDisk": {"osType": "Linux", "diskSizeGB": 128}})
    }

    fn core_machine(cluster: &str, role: Role) -> Value {
        let mut machine = json!({"spec": {"version": KUBERNETES_VERSION}});
        if role == Role::Worker {
            let labels = json!({"cluster.x-k8s.io/deployment-name": format!("{cluster}-md-0")});
            machine["metadata"] = json!({"labels": labels});
        }
        machine
    }

    fn judge(&self) {
        let mut refused = Vec::new();
        for call in self.sent.lock().iter() {
            let problem = schemas::check(&call.method, &call.path, &call.body).err();
            refused.extend(problem.map(|it| format!("{} {}: {it}", call.method, call.path)));
        }
        assert!(refused.is_empty(), "Microsoft's schemas refuse {}", refused.join("\n"));
    }
}

fn judge(kind: Kind, window: Duration) -> Judge {
    let optional: &[_] = match kind {
        Kind::AzureMachinePool => &[
            "azure.json",
            "replicas",
            "model",
            "bootstrap",
            "capacity",
            "AzureMachinePoolMachines",
        ],
        Kind::AzureMachinePoolMachine => &["bootstrap"],
        _ => &["bastion", "azure.json"],
    };
    let mut checker = optional.iter().copied().fold(Checker::new(window), Checker::with_optional);
    Box::new(move |version| {
        if is_by_another(version) {
            return Vec::new();
        }
        let proof = match kind {
            Kind::AzureCluster => "spec.controlPlaneEndpoint.host",
            _ => "spec.providerID",
        };
        let sighting = Sighting {
            at: Timestamp::now(),
            generation: version.at("metadata.generation").as_i64().unwrap(),
            deleting: !version.at("metadata.deletionTimestamp").is_null(),
            provisioned: version.at("status.ready") == true,
            ran_before: version.at(proof).as_str().is_some_and(|it| !it.is_empty()),
            conditions: version.conditions(),
        };
        checker.check(sighting).iter().map(ToString::to_string).collect()
    })
}

impl Builder {
    /// Changes the simulator's usual options.
    pub(crate) fn simulator(mut self, change: impl FnOnce(&mut Options)) -> Self {
        let Target::Simulated(options) = &mut self.target else { panic!("the cloud is real") };
        change(options);
        self
    }
}

impl World {
    pub(crate) fn simulator(&self) -> &Simulator {
        self.cloud.simulator()
    }
}

impl Namespace {
    /// Writes the key `clientSecret` of a Secret. From now on that text must not leak either.
    pub(crate) async fn set_secret(&self, name: &str, secret: &str) -> Object {
        self.witness.add_secrets(secret.lines().max_by_key(|line| line.len()).map(String::from));
        self.apply(Kind::Secret, name, json!({"stringData": {"clientSecret": secret}})).await
    }

    /// Applies a service principal that every namespace may use, with `changes` merged in. Its
    /// Secret has the same name, and is not made.
    pub(crate) async fn identity(&self, name: &str, changes: Value) -> Object {
        let usual = json!({
            "type": "ServicePrincipal",
            "tenantID": self.facts.tenant_id,
            "clientID": self.facts.client_id,
            "clientSecret": {"name": name, "namespace": self.name},
            "allowedNamespaces": {},
        });
        self.apply(Kind::AzureClusterIdentity, name, json!({"spec": merged(usual, changes)})).await
    }

    /// Makes an AzureMachineTemplate of the usual machine, which an existing Cluster owns.
    pub(crate) async fn machine_template(
        &self,
        cluster: &str,
        name: &str,
        changes: Value,
    ) -> Object {
        let spec = json!({"template": {"spec": self.machine_spec(changes)}});
        let template = self.apply(Kind::AzureMachineTemplate, name, json!({"spec": spec})).await;
        self.give_to(cluster, &template).await;
        template
    }

    /// Makes a Cluster the owner of a template, as a MachineDeployment or a control plane does.
    pub(crate) async fn give_to(&self, cluster: &str, template: &Object) {
        let owner = self.object(Kind::Cluster, cluster).get().await;
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": "Cluster",
            "name": cluster, "uid": owner.at("metadata.uid"),
        });
        template.patch(json!({"metadata": {"ownerReferences": [reference]}})).await;
    }
}
