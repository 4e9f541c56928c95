//! What clusters share and refer to: identities, floating IP pools, images and templates.

mod flags;
mod identities;
mod images;
mod pool_faults;
pub(crate) mod pools;
pub(crate) mod templates;

use plimsoll_lab::upstream;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::harness::{Kind, World};

on_both_clouds![
    identities::an_identity_serves_only_the_namespaces_that_it_selects,
    pools::machines_get_addresses_and_delete_gives_them_back,
    pools::retain_keeps_addresses_and_the_users_own_are_never_deleted,
    templates::a_template_tells_the_size_of_its_machines,
    templates::a_templates_address_pairs_reach_running_machines,
];

/// Installs another project's CRD: the real one if it lies beside the repository, else a stand-in.
async fn install(world: &World, kind: Kind, file: &str) {
    let resource = kind.resource();
    let stand_in = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", resource.plural, resource.group)},
        "spec": {
            "group": resource.group, "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [{
                "name": resource.version, "served": true, "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {
                    "type": "object", "x-kubernetes-preserve-unknown-fields": true,
                }},
            }],
        },
    });
    let crd = upstream::read(file).unwrap_or_else(|| stand_in.to_string());
    world.control_plane.apply(&crd).await.unwrap();
}

async fn install_ipam(world: &World) {
    for kind in [Kind::IPAddressClaim, Kind::IPAddress] {
        let file =
            format!("cluster-api/crds/ipam.cluster.x-k8s.io_{}.yaml", kind.resource().plural);
        install(world, kind, &file).await;
    }
}

/// Gives the usual control plane IPAM from now on.
pub(crate) async fn share_ipam(world: &World) {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    INSTALLED.get_or_init(|| install_ipam(world)).await;
}

async fn with_ipam(builder: crate::harness::Builder) -> World {
    let world = builder.following(Kind::OpenStackFloatingIPPool).start().await;
    share_ipam(&world).await;
    world
}
