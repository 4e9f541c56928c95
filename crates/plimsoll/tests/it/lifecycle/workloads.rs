//! What cloud-provider-openstack and Cinder CSI make for a cluster's workloads, as they mark it.

use plimsoll_lab::openstack::Service::{LoadBalancer, Network, Volume};
use serde_json::{Value, json};

use super::fixtures::id;
use crate::harness::{Cloud, eventually};

impl Cloud {
    /// The load balancer of the Service `default/<service>`, with a floating IP and a security
    /// group. `sharers` are the clusters whose Services use it too.
    pub(crate) async fn service_balancer(
        &self,
        (cluster, service): (&str, &str),
        subnet: &str,
        sharers: &[&str],
    ) -> Value {
        let name = |cluster: &str| format!("kube_service_{cluster}_default_{service}");
        let about = format!("external service default/{service} from cluster {cluster}");
        let balancer = json!({"loadbalancer": {
            "name": name(cluster),
            "description": format!("Kubernetes {about}"),
            "tags": sharers.iter().copied().chain([cluster]).map(name).collect::<Vec<_>>(),
            "vip_subnet_id": subnet,
        }});
        let balancer = self.create(LoadBalancer, "/v2.0/lbaas/loadbalancers", balancer).await;
        self.until_active(&balancer).await;
        let address = json!({
            "description": format!("Floating IP for Kubernetes {about}"),
            "floating_network_id": id(&self.external_network().await),
            "port_id": balancer["vip_port_id"],
        });
        self.create(Network, "/v2.0/floatingips", json!({ "floatingip": address })).await;
        let group = json!({
            "name": format!("lb-sg-{}-default-{service}", id(&balancer)),
            "description":
                format!("Security Group for default/{service} Service LoadBalancer in cluster {cluster}"),
        });
        self.make("security_group", group).await;
        balancer
    }

    pub(crate) async fn add_member(&self, balancer: &Value, address: &str) {
        let pool = json!({"loadbalancer_id": id(balancer), "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
        let pool = self.create(LoadBalancer, "/v2.0/lbaas/pools", json!({ "pool": pool })).await;
        self.until_active(balancer).await;
        let member = json!({"member": {"address": address, "protocol_port": 30080}});
        self.create(LoadBalancer, &format!("/v2.0/lbaas/pools/{}/members", id(&pool)), member)
            .await;
        self.until_active(balancer).await;
    }

    async fn until_active(&self, balancer: &Value) {
        eventually("the Service's load balancer", async || {
            self.octavia("loadbalancers", id(balancer)).await["provisioning_status"] == "ACTIVE"
        })
        .await;
    }

    pub(crate) async fn persistent_volume(&self, cluster: &str, name: &str) -> Value {
        let volume = json!({"volume": {
            "name": name,
            "size": 1,
            "description": "Created by OpenStack Cinder CSI driver",
            "metadata": {"cinder.csi.openstack.org/cluster": cluster},
        }});
        let volume = self.create(Volume, "/volumes", volume).await;
        let path = format!("/volumes/{}", id(&volume));
        eventually("the volume", async || self.show(Volume, &path).await["status"] == "available")
            .await;
        volume
    }
}
