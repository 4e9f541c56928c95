//! The CRDs on a real apiserver, with no webhook.

use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use plimsoll_lab::ControlPlane;
use tokio::sync::OnceCell;

use super::*;
use crate::api::OpenStackCluster;

/// A namespace of its own, on a control plane that has our CRDs.
struct Namespace {
    plane: &'static ControlPlane,
    name: String,
}

impl Namespace {
    async fn new() -> Self {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await.unwrap();
        let install = async || {
            for crd in crds(Default::default()) {
                plane.apply(&json!(crd).to_string()).await.unwrap();
            }
        };
        INSTALLED.get_or_init(install).await;
        Self { plane, name: plane.create_namespace("api").await.unwrap() }
    }

    async fn apply(&self, object: &Value) -> Result<(), String> {
        let applied = self.plane.apply_in(&self.name, &object.to_string()).await;
        applied.map_err(|error| format!("{error:#}"))
    }

    fn clusters(&self) -> Api<DynamicObject> {
        let resource = ApiResource::erase::<OpenStackCluster>(&());
        Api::namespaced_with(self.plane.client().unwrap(), &self.name, &resource)
    }
}

#[tokio::test]
async fn schema_rules_refuse_what_they_should_and_no_more() {
    let namespace = Namespace::new().await;
    // The kind, a patch that is refused, the refusal, and a further patch that mends it.
    let cases = [
        (
            CLUSTER,
            "enableExternalNetwork: false",
            "spec.apiServer.enableFloatingIP",
            "apiServer: {enableFloatingIP: false}",
        ),
        (
            CLUSTER_TEMPLATE,
            "enableExternalNetwork: false, apiServer: {enableFloatingIP: false},
             bastion: {enabled: false, floatingIP: 192.0.2.1}",
            "spec.template.spec.bastion.floatingIP",
            "bastion: {floatingIP: null}",
        ),
        (CLUSTER, "bastion: {}", "an enabled bastion needs spec", "bastion: {enabled: false}"),
        (CLUSTER, "managedNetwork: {}", "mtu or enablePortSecurity", "managedNetwork: {mtu: 1400}"),
        (
            CLUSTER,
            "managedRouter: {}",
            "externalIPs is needed",
            "managedRouter: {externalIPs: [{subnet: {filter: {name: a}}}]}",
        ),
        (CLUSTER, "router: {}", "spec.router", "router: {filter: {name: a}}"),
        (MACHINE, "flavor: {filter: {name: a}}", "spec.flavor", "flavor: {id: null}"),
        (
            MACHINE,
            "rootVolume: {sizeGiB: 1, availabilityZone: {}}",
            "name is needed",
            "rootVolume: {availabilityZone: {name: a}}",
        ),
        (
            MACHINE,
            "rootVolume: {sizeGiB: 1, availabilityZone: {from: Machine, name: a}}",
            "name is needed",
            "rootVolume: {availabilityZone: {name: null}}",
        ),
        (
            MACHINE,
            "schedulerHintAdditionalProperties: [{name: a, value: {type: Bool}}]",
            "bool is needed",
            "schedulerHintAdditionalProperties: [{name: a, value: {type: Bool, bool: true}}]",
        ),
        (
            MACHINE,
            "schedulerHintAdditionalProperties: [{name: a, value: {type: Number}}]",
            "number is needed",
            "schedulerHintAdditionalProperties: [{name: a, value: {type: Number, number: 1}}]",
        ),
        (
            MACHINE,
            "schedulerHintAdditionalProperties: [{name: a, value: {type: String}}]",
            "string is needed",
            "schedulerHintAdditionalProperties: [{name: a, value: {type: String, string: a}}]",
        ),
        (SERVER, "flavor: null", "flavor or flavorID", "flavorID: a"),
    ];
    for (number, (kind, patch, refusal, mend)) in cases.into_iter().enumerate() {
        let named = |mut object: Value| {
            object["metadata"]["name"] = json!(format!("case-{number}"));
            object
        };
        let error = namespace.apply(&named(sample(kind, &[patch]))).await.expect_err(patch);
        assert!(error.contains(refusal), "{patch}: {error}");
        namespace.apply(&named(sample(kind, &[patch, mend]))).await.expect(mend);
    }
}

#[tokio::test]
async fn the_region_is_pinned_except_in_templates() {
    let namespace = Namespace::new().await;
    for kind in [CLUSTER, MACHINE, SERVER, CLUSTER_TEMPLATE, MACHINE_TEMPLATE] {
        let first = "identityRef: {name: a, cloudName: a, region: one}";
        namespace.apply(&sample(kind, &[first])).await.unwrap();
        namespace.apply(&sample(kind, &[first, "identityRef: {name: b}"])).await.unwrap();
        for change in ["identityRef: {region: two}", "identityRef: {region: null}"] {
            let applied = namespace.apply(&sample(kind, &[first, change])).await;
            if kind.ends_with("Template") {
                applied.unwrap();
            } else {
                assert!(applied.unwrap_err().contains("spec.identityRef.region"), "{kind}");
            }
        }
    }
}

#[tokio::test]
async fn defaults_are_filled_in_and_nulls_dropped() {
    let namespace = Namespace::new().await;
    let patch = "managedSecurityGroups: {}, apiServer: {managedLoadBalancer: {}},
                 router: {id: null, filter: {name: a}}";
    let object = serde_json::from_value(sample(CLUSTER, &[patch])).unwrap();
    let stored = namespace.clusters().create(&Default::default(), &object).await.unwrap();
    let filled = "identityRef: {type: Secret}, router: {filter: {name: a}},
                  managedSecurityGroups: {allowAllInClusterTraffic: false},
                  apiServer: {managedLoadBalancer: {enabled: true}}";
    assert_eq!(stored.data["spec"], sample(CLUSTER, &[filled])["spec"]);
}

#[tokio::test]
async fn status_takes_unnamed_resources_and_a_private_load_balancer() {
    let namespace = Namespace::new().await;
    namespace.apply(&sample(CLUSTER, &[])).await.unwrap();
    let status = yaml(
        "{network: {id: a, name: '', subnets: [{id: a, cidr: 10.6.0.0/24}]},
          router: {id: a}, externalNetwork: {id: a},
          apiServerManagedLoadBalancer: {id: a, internalIP: 10.6.0.9, operatingStatus: ONLINE}}",
    );
    let patch = Patch::Merge(json!({ "status": status }));
    let stored = namespace.clusters().patch_status("a", &PatchParams::default(), &patch).await;
    assert_eq!(stored.unwrap().data["status"], status);
}

#[tokio::test]
async fn upstream_templates_apply() {
    let Some(objects) = upstream_objects() else { return };
    let namespace = Namespace::new().await;
    for (number, mut object) in objects.into_iter().enumerate() {
        object["metadata"]["name"] = json!(format!("object-{number}"));
        namespace.apply(&object).await.unwrap();
    }
}
