//! `plimsoll status` for a user who may read only the Azure kinds.

use serde_json::json;

use super::harness::{Role, World};
use crate::program::{fails, plimsoll, succeeds};

const READERS: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: stranger}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules:
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [azureclusters, azuremachines]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: reader}]
";

#[tokio::test]
async fn the_tree_needs_no_right_to_another_operators_kinds() {
    let world = World::builder().without_operator().await;
    world.try_apply_text(READERS).await.unwrap();
    world.cluster("demo", json!({})).await;
    world.machine("demo", "demo-0", Role::Worker, json!({})).await;
    let status_for = async |user: &str| {
        let kubeconfig = world.control_plane.service_account_kubeconfig(&world.name, user).await;
        let mut command = plimsoll(&format!("status -n {}", world.name));
        command.env("KUBECONFIG", kubeconfig.unwrap());
        command
    };
    let tree = succeeds(&mut status_for("reader").await).await;
    assert!(tree.contains("AzureCluster/demo") && tree.contains("AzureMachine/demo-0"), "{tree}");
    fails(&mut status_for("stranger").await, "is forbidden").await;
}
