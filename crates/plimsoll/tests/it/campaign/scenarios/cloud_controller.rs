use std::sync::{Arc, LazyLock};

use kube::api::DynamicObject;
use serde_json::json;

use crate::campaign::api::Api;
use crate::campaign::case::Phase;
use crate::campaign::run::{Scenario, Stage};
use crate::campaign::saboteur::Saboteur;
use crate::campaign::state::{FOREIGN, Thing};
use crate::campaign::tap;
use crate::cloud_controller::harness::{Cluster, HOME, LONG, NAME, NS, is_settled, new_ca};
use crate::harness::Operator;

const MANAGER: &str = "aws-cloud-controller-manager";

/// OpenShift on AWS. A new cloud config restarts the manager, and then the platform needs none.
pub(super) struct Operands;

impl Scenario for Operands {
    type Stage = Cluster;

    const CHANGED: &[(&str, &str)] = &[("ConfigMap", "Zone")];

    async fn set(saboteur: &Arc<Saboteur>) -> Cluster {
        static ROOTS: LazyLock<String> = LazyLock::new(new_ca);
        let cluster = Cluster::openshift(LONG).await;
        cluster.write("roots.pem", &ROOTS);
        let direct = cluster.control().service_account_kubeconfig(HOME, "cccmo-manager").await;
        let tapped = tap::kubeconfig(Api::Kubernetes, &direct.unwrap(), saboteur).await;
        cluster.operator.set_flag("--kubeconfig", tapped.display());

        let labels = json!({FOREIGN: "", "app.kubernetes.io/managed-by": "another-operator"});
        let theirs = json!({"metadata": {"labels": labels}});
        cluster.objects.put("ConfigMap", NS, "cloud-conf-2", theirs.clone()).await;
        cluster.objects.put("PodDisruptionBudget", NS, &format!("{MANAGER}-2"), theirs).await;
        cluster
    }

    async fn play(cluster: &Cluster, phase: Phase) {
        match phase {
            Phase::Create => cluster.declare("AWS").await,
            Phase::Change => cluster.set_cloud_config("[Global]\nZone=a\n").await,
            Phase::Delete => {
                let patch = json!({"status": {"platformStatus": {"type": "None"}}});
                cluster.objects.patch("Infrastructure", "", "cluster", patch).await;
            }
        }
    }
}

impl Stage for Cluster {
    fn operator(&self) -> &Operator {
        &self.operator
    }

    async fn is_settled(&self, phase: Phase) -> bool {
        let generation = match phase {
            Phase::Create => Some(1),
            Phase::Change => Some(2),
            Phase::Delete => None,
        };
        // Any other generation would be a restart too few or too many.
        let manager = self.objects.find("Deployment", NS, MANAGER).await;
        manager.and_then(|it| it.at("status.observedGeneration").as_i64()) == generation
            && self
                .objects
                .find("ClusterOperator", "", NAME)
                .await
                .is_some_and(|it| is_settled(&it))
    }

    async fn things(&self) -> Vec<Thing> {
        let mut things = Vec::new();
        for (kind, namespace) in [
            ("ClusterOperator", ""),
            ("ConfigMap", "openshift-config-managed"),
            ("ConfigMap", NS),
            ("Deployment", NS),
            ("PodDisruptionBudget", NS),
            ("ValidatingAdmissionPolicy", ""),
            ("ValidatingAdmissionPolicyBinding", ""),
        ] {
            things.extend(Thing::listed(kind, &self.objects.api(kind, namespace), "").await);
        }
        things
    }

    fn reported(&self) -> Vec<kube::Api<DynamicObject>> {
        vec![self.objects.api("ClusterOperator", "")]
    }
}
