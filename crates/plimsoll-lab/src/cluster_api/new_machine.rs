//! Makes one machine from a template, as a MachineSet and a bootstrap provider would.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::contract::Contract;
use super::objects::Edit;
use super::{CONTROL_PLANE_LABEL, machine_resource};
use crate::control_plane::in_time;

const GROUP: &str = "infrastructure.cluster.x-k8s.io";

/// A recipe for a Machine, its infrastructure machine and its bootstrap Secret.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewMachine {
    cluster: String,
    template_kind: String,
    template_name: String,
    control_plane: bool,
    failure_domain: Option<String>,
    version: Option<String>,
    bootstrap_data: Option<Vec<u8>>,
}

impl NewMachine {
    /// A worker of `cluster`, from a template in the group `infrastructure.cluster.x-k8s.io`,
    /// with an empty cloud-config as its bootstrap data.
    pub fn from_template(cluster: &str, template_kind: &str, template_name: &str) -> Self {
        Self {
            cluster: cluster.into(),
            template_kind: template_kind.into(),
            template_name: template_name.into(),
            control_plane: false,
            failure_domain: None,
            version: None,
            bootstrap_data: Some("#cloud-config\n".into()),
        }
    }

    /// Makes it a control plane machine.
    pub fn control_plane(self) -> Self {
        Self { control_plane: true, ..self }
    }

    /// Asks for a failure domain.
    pub fn failure_domain(self, name: &str) -> Self {
        Self { failure_domain: Some(name.into()), ..self }
    }

    /// Asks for a Kubernetes version, such as `v1.33.1`.
    pub fn version(self, version: &str) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// With `None` there is no Secret and no `dataSecretName`, so the provider must wait.
    pub fn bootstrap_data(self, data: Option<&[u8]>) -> Self {
        Self { bootstrap_data: data.map(Vec::from), ..self }
    }

    /// Creates the infrastructure machine and the Machine as `name`, and the Secret as
    /// `<name>-bootstrap`.
    pub async fn create(&self, client: &Client, namespace: &str, name: &str) -> Result<()> {
        let created = self.create_objects(client, namespace, name).await;
        created.with_context(|| format!("cannot create the machine {namespace}/{name}"))
    }

    async fn create_objects(&self, client: &Client, namespace: &str, name: &str) -> Result<()> {
        let kind = self.template_kind.strip_suffix("Template");
        let kind =
            kind.with_context(|| format!("{} is not a template kind", self.template_kind))?;
        let api = |resource: &ApiResource| {
            Api::<DynamicObject>::namespaced_with(client.clone(), namespace, resource)
        };
        let (_, templates) = Contract::of(client, GROUP, &self.template_kind).await?;
        let (_, infra_machines) = Contract::of(client, GROUP, kind).await?;
        let template = in_time(api(&templates).get(&self.template_name)).await?;
        let params = PostParams::default();

        let infra = self.infra_machine(name, &infra_machines, &template)?;
        in_time(api(&infra_machines).create(&params, &infra)).await?;

        // The Secret comes before the Machine that names it, so its owner is added afterwards.
        let (secrets, secret_name) =
            (ApiResource::erase::<Secret>(&()), format!("{name}-bootstrap"));
        let mut machine = self.machine(name, kind);
        let mut secret = None;
        if let Some(data) = &self.bootstrap_data {
            let mut new = DynamicObject::new(&secret_name, &secrets);
            new.set_cluster_name(&self.cluster);
            new.set("type", "cluster.x-k8s.io/secret");
            new.set("data.format", BASE64_STANDARD.encode("cloud-config"));
            new.set("data.value", BASE64_STANDARD.encode(data));
            secret = Some(in_time(api(&secrets).create(&params, &new)).await?);
            machine.set("spec.bootstrap.dataSecretName", secret_name.as_str());
        }
        let machine = in_time(api(&machine_resource()).create(&params, &machine)).await?;
        if let Some(mut secret) = secret {
            secret.set_owner(&machine, true);
            in_time(api(&secrets).replace(&secret_name, &params, &secret)).await?;
        }
        Ok(())
    }

    fn infra_machine(
        &self,
        name: &str,
        resource: &ApiResource,
        template: &DynamicObject,
    ) -> Result<DynamicObject> {
        let mut infra = DynamicObject::new(name, resource);
        let metadata = |field| Value::clone(&template.get("spec.template.metadata")[field]);
        infra.metadata.labels = serde_json::from_value(metadata("labels"))?;
        infra.metadata.annotations = serde_json::from_value(metadata("annotations"))?;
        let origin = format!("{}.{GROUP}", self.template_kind);
        infra.annotations_mut().extend([
            ("cluster.x-k8s.io/cloned-from-name".into(), self.template_name.clone()),
            ("cluster.x-k8s.io/cloned-from-groupkind".into(), origin),
        ]);
        self.label(&mut infra);
        infra.data = json!({"spec": template.get("spec.template.spec")});
        Ok(infra)
    }

    fn machine(&self, name: &str, infra_kind: &str) -> DynamicObject {
        let mut machine = DynamicObject::new(name, &machine_resource()).data(json!({"spec": {
            "clusterName": self.cluster,
            "bootstrap": {},
            "infrastructureRef": {"apiGroup": GROUP, "kind": infra_kind, "name": name},
        }}));
        machine.set("spec.failureDomain", self.failure_domain.as_deref());
        machine.set("spec.version", self.version.as_deref());
        self.label(&mut machine);
        machine
    }

    fn label(&self, object: &mut DynamicObject) {
        object.set_cluster_name(&self.cluster);
        if self.control_plane {
            object.labels_mut().insert(CONTROL_PLANE_LABEL.into(), String::new());
        }
    }
}
