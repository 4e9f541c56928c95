//! The objects of the work. They are in v1beta1, which both providers serve.

use serde_json::{Value, json};

pub(crate) const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const PROVIDER: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const CORE: &str = "cluster.x-k8s.io/v1beta2";

/// `content` with a type, a namespace and a name.
pub(crate) fn object(kind: [&str; 2], namespace: &str, name: &str, mut content: Value) -> Value {
    content["apiVersion"] = kind[0].into();
    content["kind"] = kind[1].into();
    content["metadata"]["namespace"] = namespace.into();
    content["metadata"]["name"] = name.into();
    content
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(crate) fn secret(namespace: &str, name: &str, data: Value) -> Value {
    object(["v1", "Secret"], namespace, name, json!({ "stringData": data }))
}

/// What the OpenStack clusters of a namespace refer to.
pub(crate) fn openstack_secrets(namespace: &str, clouds_yaml: &str) -> [Value; 2] {
    let bootstrap = json!({"format": "cloud-config", "value": "#cloud-config\n"});
    [
        secret(namespace, "cloud", json!({ "clouds.yaml": clouds_yaml })),
        secret(namespace, "bootstrap", bootstrap),
    ]
}

/// What the Azure clusters of a namespace refer to.
pub(crate) fn azure_identity(
    namespace: &str,
    login: &plimsoll_lab::azure::Credentials,
) -> [Value; 2] {
    let spec = json!({
        "type": "ServicePrincipal",
        "tenantID": login.tenant_id,
        "clientID": login.client_id,
        "clientSecret": {"name": "cloud", "namespace": namespace},
        "allowedNamespaces": {"list": [namespace]},
    });
    [
        secret(namespace, "cloud", json!({"clientSecret": login.client_secret})),
        object([PROVIDER, "AzureClusterIdentity"], namespace, "cloud", json!({ "spec": spec })),
    ]
}

/// An object of Cluster API core, and the provider's object that it refers to.
#[derive(Clone)]
pub(crate) struct Pair {
    pub core: Value,
    pub provider: Value,
}

impl Pair {
    pub(crate) fn into_objects(self) -> [Value; 2] {
        [self.provider, self.core]
    }
}

/// What an OpenStack cluster has beyond a network, security groups and a tag.
#[derive(Clone, Copy)]
pub(crate) enum Extra {
    Nothing,
    LoadBalancer,
    Bastion,
}

/// One cluster's namespace and name.
#[derive(Clone)]
pub(crate) struct Site {
    pub namespace: String,
    pub name: String,
}

impl Site {
    pub(crate) fn openstack_cluster(&self, extra: Extra) -> Pair {
        let mut spec = json!({
            "identityRef": {"name": "cloud", "cloudName": "openstack"},
            "externalNetwork": {"filter": {"name": "public"}},
            "managedSubnets": [{"cidr": "10.20.0.0/24", "dnsNameservers": ["192.0.2.1"]}],
            "managedSecurityGroups": {},
            "tags": ["measured"],
        });
        match extra {
            Extra::Nothing => {}
            Extra::LoadBalancer => spec["apiServerLoadBalancer"] = json!({"enabled": true}),
            Extra::Bastion => spec["bastion"] = json!({"enabled": true, "spec": server()}),
        }
        self.pair("Cluster", json!({}), "OpenStackCluster", spec, &self.name)
    }

    pub(crate) fn azure_cluster(&self, subscription: &str) -> Pair {
        let spec = json!({
            "identityRef": {"kind": "AzureClusterIdentity", "name": "cloud"},
            "subscriptionID": subscription,
            "location": plimsoll_lab::azure::LOCATION,
        });
        self.pair("Cluster", json!({}), "AzureCluster", spec, &self.name)
    }

    pub(crate) fn workers(&self, count: usize) -> impl Iterator<Item = Pair> {
        (0..count).map(|number| self.machine(&format!("worker-{number}")))
    }

    pub(crate) fn control_plane_machine(&self) -> Pair {
        let mut pair = self.machine("control");
        for object in [&mut pair.core, &mut pair.provider] {
            object["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = "".into();
        }
        pair
    }

    fn machine(&self, suffix: &str) -> Pair {
        let spec = json!({"clusterName": self.name, "bootstrap": {"dataSecretName": "bootstrap"}});
        self.pair("Machine", spec, "OpenStackMachine", server(), &format!("{}-{suffix}", self.name))
    }

    fn pair(&self, core: &str, mut ours: Value, kind: &str, theirs: Value, name: &str) -> Pair {
        ours["infrastructureRef"] = json!({"apiGroup": INFRASTRUCTURE, "kind": kind, "name": name});
        let make = |kind, spec| {
            let metadata = json!({"labels": {"cluster.x-k8s.io/cluster-name": self.name}});
            object(kind, &self.namespace, name, json!({"metadata": metadata, "spec": spec}))
        };
        Pair { core: make([CORE, core], ours), provider: make([PROVIDER, kind], theirs) }
    }
}

fn server() -> Value {
    json!({"flavor": "m1.small", "image": {"filter": {"name": "ubuntu-2404"}}})
}

fn says_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

pub(crate) fn cluster_is_ready(cluster: &Value) -> bool {
    let has_no_bastion = cluster["spec"]["bastion"].is_null();
    says_ready(cluster)
        && (has_no_bastion || cluster["status"]["bastion"]["floatingIP"].is_string())
}

pub(crate) fn machine_is_ready(machine: &Value) -> bool {
    says_ready(machine) && machine["spec"]["providerID"].is_string()
}
