use std::path::Path;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use plimsoll_lab::ControlPlane;

use crate::wait::eventually;

pub(crate) async fn client_from(kubeconfig: &Path) -> Client {
    let file = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

#[tokio::test]
async fn applies_a_crd_and_its_object_in_one_go() {
    let plane = ControlPlane::shared().await.unwrap();
    let namespace = plane.create_namespace("apply").await.unwrap();
    let yaml = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: buoys.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Buoy, plural: buoys}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
{apiVersion: example.com/v1, kind: Buoy, metadata: {name: red}}
";
    plane.apply_in(&namespace, yaml).await.unwrap();
    let path = format!("/apis/example.com/v1/namespaces/{namespace}/buoys/red");
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    let client = client_from(plane.kubeconfig()).await;
    assert!(client.request_text(request).await.unwrap().contains(r#""kind":"Buoy""#));

    let misspelt = "{apiVersion: example.com/v1, kind: Buoy, metadata: {name: red}, colour: red}";
    let error = plane.apply_in(&namespace, misspelt).await.unwrap_err();
    assert_eq!(error.to_string(), r#"cannot apply Buoy "red""#);
    assert!(error.downcast_ref::<kube::Error>().unwrap().to_string().contains("colour"));
}

#[tokio::test]
async fn a_service_account_has_only_its_own_rights_and_is_audited() {
    let plane = ControlPlane::shared().await.unwrap();
    let namespace = plane.create_namespace("rights").await.unwrap();
    let yaml = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: pilot}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pilot}
rules: [{apiGroups: [''], resources: [configmaps], verbs: [list, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: pilot}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pilot}
subjects: [{kind: ServiceAccount, name: pilot}]
";
    plane.apply_in(&namespace, yaml).await.unwrap();
    let kubeconfig = plane.service_account_kubeconfig(&namespace, "pilot").await.unwrap();
    let client = client_from(&kubeconfig).await;
    let maps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    eventually("the role is in force", async || maps.list(&Default::default()).await.is_ok()).await;

    let mut map = ConfigMap::default();
    map.metadata.name = Some("chart".into());
    maps.create(&Default::default(), &map).await.unwrap();
    let secrets = Api::<Secret>::namespaced(client, &namespace);
    let refused = secrets.delete("key", &Default::default()).await.unwrap_err();
    assert!(matches!(refused, kube::Error::Api(status) if status.is_forbidden()));

    let user = format!("system:serviceaccount:{namespace}:pilot");
    let writes = || {
        let entries = plane.audit().unwrap().into_iter();
        let ours = entries.filter(|entry| entry.user == user && entry.is_write());
        let mut lines: Vec<_> =
            ours.map(|e| format!("{} {}/{} {}", e.verb, e.resource, e.name, e.code)).collect();
        lines.sort();
        lines
    };
    eventually("both writes are logged", async || writes().len() >= 2).await;
    assert_eq!(writes(), ["create configmaps/chart 201", "delete secrets/key 403"]);

    let error = plane.service_account_kubeconfig(&namespace, "nobody").await.unwrap_err();
    assert!(error.to_string().ends_with(&format!("{namespace}/nobody")), "{error}");
}

#[tokio::test]
async fn a_deleted_namespace_goes() {
    let plane = ControlPlane::shared().await.unwrap();
    if !plane.has_controller_manager() {
        return eprintln!("skipped: kube-controller-manager was not found");
    }
    let name = plane.create_namespace("doomed").await.unwrap();
    let namespaces = Api::<Namespace>::all(plane.client().unwrap());
    namespaces.delete(&name, &Default::default()).await.unwrap();
    eventually("it is gone", async || namespaces.get_opt(&name).await.unwrap().is_none()).await;
}
