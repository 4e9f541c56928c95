//! What the admission policies deny and admit, on a real apiserver.

use k8s_openapi::api::core::v1::{Node, Service, ServiceAccount};
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
};
use plimsoll_lab::ControlPlane;

use super::{
    apiserver::{apply, config_of, eventually},
    *,
};

const TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
const TIMEOUT: &str = "service.beta.kubernetes.io/azure-load-balancer-tcp-idle-timeout";
const TIER: &str = "cloud.google.com/network-tier";

/// An expression that fails to evaluate denies too, so a denial must bear our own message.
#[track_caller]
fn admitted<T>(result: kube::Result<T>, message: &str) -> bool {
    let Err(error) = result else { return true };
    assert!(error.to_string().contains(message), "{error}");
    false
}

struct Services(Api<Service>);

impl Services {
    async fn create(&self, name: &str, annotations: Value) -> kube::Result<Service> {
        let service = serde_json::from_value(json!({
            "metadata": { "name": name, "annotations": annotations },
            "spec": { "clusterIP": "None" },
        }));
        let params = PostParams { dry_run: name == "trial", ..PostParams::default() };
        self.0.create(&params, &service.unwrap()).await
    }

    async fn try_to_annotate(&self, name: &str, key: &str, value: Option<&str>) -> bool {
        let patch = Patch::Merge(json!({ "metadata": { "annotations": { key: value } } }));
        let result = self.0.patch(name, &PatchParams::default().dry_run(), &patch).await;
        admitted(result, &format!("denied request: the annotation {key}"))
    }
}

#[tokio::test]
async fn policies_deny_what_they_should_and_no_more() {
    let plane = ControlPlane::start().await.unwrap();
    let admin = plane.client().unwrap();
    let namespace = plane.create_namespace("ccm").await.unwrap();
    let services = Services(Api::namespaced(admin.clone(), &namespace));
    services.create("bare", json!(null)).await.unwrap();
    services.create("old", json!({ TYPE: "nlb", TIMEOUT: "1", TIER: "Gold" })).await.unwrap();
    for platform in [Platform::Aws, AZURE, Platform::Gcp] {
        let operands = render(&facts(platform, OpenShift), &in_namespace(&namespace), &images());
        for operand in operands.unwrap().iter().filter(|operand| !operand.kind.is_workload()) {
            apply(&admin, operand).await.unwrap();
        }
    }
    for key in [TYPE, TIMEOUT, TIER] {
        let denied = async || !services.try_to_annotate("bare", key, Some("x")).await;
        eventually(&format!("{key} is guarded"), denied).await;
    }

    annotations_are_guarded(&services).await;
    node_managers_keep_to_their_node(&plane, &namespace).await;
}

async fn annotations_are_guarded(services: &Services) {
    services.create("trial", json!(null)).await.unwrap();
    services.create("trial", json!({ TYPE: "nlb" })).await.unwrap();
    for name in ["bare", "old"] {
        assert!(services.try_to_annotate(name, "unrelated", Some("x")).await);
    }
    assert!(!services.try_to_annotate("bare", TYPE, Some("")).await);
    assert!(!services.try_to_annotate("old", TYPE, Some("external")).await);
    assert!(!services.try_to_annotate("old", TYPE, None).await);

    let values: [(_, &[_], &[_]); 2] = [
        (
            TIMEOUT,
            &["4", "10", "99", "100", "030"],
            &["", "0", "3", "101", "-5", "4.5", "30s", "30\n", "99999999999999999999"],
        ),
        (TIER, &["Standard", "Premium"], &["", "premium", "Standard2", "xPremium"]),
    ];
    for (key, good, bad) in values {
        assert!(services.try_to_annotate("old", key, None).await);
        for value in good.iter().chain(bad) {
            let created = services.create("trial", json!({ key: value })).await;
            let verdicts = [
                admitted(created, &format!("the annotation {key} must be")),
                services.try_to_annotate("bare", key, Some(value)).await,
                services.try_to_annotate("old", key, Some(value)).await,
            ];
            assert_eq!(verdicts, [good.contains(value); 3], "{key}: {value:?}");
        }
    }
}

async fn node_managers_keep_to_their_node(plane: &ControlPlane, namespace: &str) {
    let admin = plane.client().unwrap();
    for node in ["own", "other"] {
        let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": node } });
        plane.apply(&node.to_string()).await.unwrap();
    }
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": "node-manager" },
        "spec": {
            "nodeName": "own",
            "serviceAccountName": "cloud-node-manager",
            "containers": [{ "name": "main", "image": "any" }],
        },
    });
    plane.apply_in(namespace, &pod.to_string()).await.unwrap();

    // The token that a kubelet would ask for.
    let request = serde_json::from_value(json!({ "metadata": {}, "spec": {
        "audiences": [],
        "boundObjectRef": { "apiVersion": "v1", "kind": "Pod", "name": "node-manager" },
    } }));
    let reply = Api::<ServiceAccount>::namespaced(admin.clone(), namespace)
        .create_token_request("cloud-node-manager", &PostParams::default(), &request.unwrap())
        .await;
    let token = json!(reply.unwrap())["status"]["token"].as_str().unwrap().to_owned();
    let mut config = config_of(plane, namespace, "cloud-node-manager").await;
    let unbound = Client::try_from(config.clone()).unwrap();
    config.auth_info.token = Some(token.into());
    let bound = Client::try_from(config).unwrap();

    let may_change = async |client: &Client, node| {
        let nodes = Api::<Node>::all(client.clone());
        let params = PatchParams::default().dry_run();
        let patch = Patch::Merge(json!({ "metadata": { "labels": { "zone": "1" } } }));
        [nodes.patch(node, &params, &patch).await, nodes.patch_status(node, &params, &patch).await]
            .map(|result| admitted(result, "may change only the node"))
    };
    assert_eq!(may_change(&bound, "own").await, [true; 2]);
    assert_eq!(may_change(&bound, "other").await, [false; 2]);
    assert_eq!(may_change(&unbound, "own").await, [false; 2]);
    assert_eq!(may_change(&admin, "other").await, [true; 2]);
}
