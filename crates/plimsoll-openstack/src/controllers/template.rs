//! OpenStackMachineTemplate: what its machines will offer, for an autoscaler that has none yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Resource;
use kube::api::ObjectMeta;
use plimsoll_core::{Condition, Failure, Outcome, Part, Verdict, Wait};
use plimsoll_kube::{Context, Gate, Inputs, Reconciler, Stopped, conditions};

use super::Shared;
use super::access::Access;
use super::parts::{CAPACITY, CREDENTIALS, NODE_INFO, OWNER};
use crate::api::{
    IdentityRef, NodeInfo, OpenStackCluster, OpenStackMachineSpec, OpenStackMachineTemplate,
    OpenStackMachineTemplateStatus, non_empty,
};
use crate::cloud::{Flavor, Image, Reader};
use crate::resources::lookup::{BootImage, FlavorChoice, Lookup, Reference};

const FIELD: &str = "spec.template.spec";

pub(super) struct Templates(pub Arc<Shared>);

impl Reconciler for Templates {
    type Object = OpenStackMachineTemplate;
    type Scratch = ();

    const FINALIZER: Option<&'static str> = None;
    const PARTS: &'static [Part] = &[OWNER, CREDENTIALS, CAPACITY, NODE_INFO];

    /// One that no Cluster owns may be a ClusterClass's, with placeholders for values.
    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        match self.0.core.cluster_of(inputs, meta) {
            Ok(None) => Gate::NotOurs,
            _ => self.0.core.gate(inputs, meta),
        }
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let template = Arc::clone(&cx.object);
        let spec = &template.spec.template.spec;
        let identity = self.identity(cx);
        let identity = cx.require(OWNER, identity)?;
        cx.pass.report(OWNER, Outcome::Done);
        let access = Access::open(&self.0, cx, &identity, true).await?;
        let cloud = &access.cloud.reader;

        let flavor = flavor(cloud, spec).await;
        cx.pass.report(CAPACITY, flavor.map(|it| cx.status.capacity = capacity(&it, spec)));
        let param = self.0.image(&cx.inputs, template.meta(), FIELD, &spec.image).await;
        let param = cx.require(NODE_INFO, param)?;
        let image = BootImage { field: format!("{FIELD}.image"), param: &param }.find(cloud).await;
        cx.pass.report(NODE_INFO, image.map(|it| cx.status.node_info = node_info(&it)));
        Ok(())
    }

    fn provisioned(template: &OpenStackMachineTemplate) -> bool {
        template.status.as_ref().is_some_and(|status| !status.capacity.is_empty())
    }

    fn conditions(status: &OpenStackMachineTemplateStatus) -> Vec<Condition> {
        conditions::read(&status.conditions)
    }

    fn render(status: &mut OpenStackMachineTemplateStatus, verdict: &Verdict) {
        status.conditions = conditions::write(&verdict.conditions);
    }
}

impl Templates {
    fn identity(&self, cx: &Context<Self>) -> Result<IdentityRef, Outcome> {
        if let Some(own) = &cx.object.spec.template.spec.identity_ref {
            return Ok(own.clone());
        }
        let cluster = self.0.core.cluster_of(&cx.inputs, cx.object.meta())?;
        let key = cluster.and_then(|it| it.infrastructure(&OpenStackCluster::kind(&())));
        let cluster = key.map(|key| self.0.clusters.get(&cx.inputs, &key)).transpose()?.flatten();
        let message = "waiting for the OpenStackCluster whose credentials it uses";
        let wait = || Wait::watched("WaitingForClusterInfrastructure", message).into();
        cluster.map(|it| it.spec.identity_ref.clone()).ok_or_else(wait)
    }
}

/// With its sizes, which the list of flavors leaves out.
async fn flavor(cloud: &Reader, spec: &OpenStackMachineSpec) -> Result<Arc<Flavor>, Failure> {
    let field = format!("{FIELD}.flavor");
    let name = spec.flavor.filter.as_ref().and_then(|filter| non_empty(&filter.name));
    let choice = FlavorChoice { field: field.clone(), id: non_empty(&spec.flavor.id), name };
    let listed = choice.find(cloud).await?;
    Reference::<Flavor>::of(field, Some(&listed.id), None).find(cloud).await
}

fn capacity(flavor: &Flavor, spec: &OpenStackMachineSpec) -> BTreeMap<String, Quantity> {
    let disk = spec.root_volume.as_ref().map_or(flavor.disk, |volume| volume.size_gib.into());
    let memory =
        if flavor.ram % 1024 == 0 { (flavor.ram / 1024, "Gi") } else { (flavor.ram, "Mi") };
    let all = [
        ("cpu", (flavor.vcpus, "")),
        ("memory", memory),
        ("ephemeral-storage", (flavor.ephemeral, "Gi")),
        ("storage", (disk, "Gi")),
    ];
    let present = all.into_iter().filter(|(_, (amount, _))| *amount > 0);
    present
        .map(|(name, (amount, unit))| (name.into(), Quantity(format!("{amount}{unit}"))))
        .collect()
}

fn node_info(image: &Image) -> Option<NodeInfo> {
    let architecture = match image.architecture.as_str() {
        "x86_64" => Some("amd64"),
        "aarch64" => Some("arm64"),
        same @ ("ppc64le" | "s390x") => Some(same),
        _ => None,
    };
    let operating_system = Some(image.os_type.clone()).filter(|it| !it.is_empty());
    let info = NodeInfo { operating_system, architecture: architecture.map(String::from) };
    (info != NodeInfo::default()).then_some(info)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::RootVolume;

    #[test]
    fn capacity_has_no_zeros_and_a_root_volume_stands_for_the_disk() {
        let flavor = Flavor { vcpus: 2, ram: 1536, ephemeral: 5, ..Flavor::default() };
        let mut spec = OpenStackMachineSpec::default();
        let expected = json!({"cpu": "2", "memory": "1536Mi", "ephemeral-storage": "5Gi"});
        assert_eq!(json!(capacity(&flavor, &spec)), expected);
        spec.root_volume = Some(RootVolume { size_gib: 30, ..RootVolume::default() });
        assert_eq!(capacity(&Flavor { disk: 20, ..flavor }, &spec)["storage"].0, "30Gi");
    }

    #[test]
    fn node_info_is_in_kubernetes_words() {
        let image =
            Image { architecture: "aarch64".into(), os_type: "linux".into(), ..Image::default() };
        let expected = json!({"operatingSystem": "linux", "architecture": "arm64"});
        assert_eq!(json!(node_info(&image)), expected);
        assert_eq!(node_info(&Image { architecture: "mips".into(), ..Image::default() }), None);
    }
}
