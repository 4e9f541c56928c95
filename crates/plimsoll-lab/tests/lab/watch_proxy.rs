use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::WatchEvent;
use kube::{Api, ResourceExt};
use plimsoll_lab::ControlPlane;
use tokio::time::timeout;

use crate::control_plane::client_from;
use crate::wait::LIMIT;

#[tokio::test]
async fn delays_watch_events_and_nothing_else() {
    let plane = ControlPlane::shared().await.unwrap();
    let namespace = plane.create_namespace("proxy").await.unwrap();
    let proxy = plane.watch_proxy(plane.kubeconfig()).await.unwrap();
    let api = Api::<Secret>::namespaced(client_from(proxy.kubeconfig()).await, &namespace);
    let create = async |name: &str| {
        let mut secret = Secret::default();
        secret.metadata.name = Some(name.into());
        api.create(&Default::default(), &secret).await.unwrap();
    };
    let version = api.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut watch = api.watch(&Default::default(), &version).await.unwrap().boxed();
    let mut next_added = async |limit| {
        let added = watch.by_ref().filter_map(async |event| match event {
            Ok(WatchEvent::Added(secret)) => Some(secret.name_any()),
            Ok(WatchEvent::Error(status)) => panic!("{status}"),
            _ => None,
        });
        timeout(limit, std::pin::pin!(added).next()).await
    };

    let (delay, started) = (Duration::from_secs(2), Instant::now());
    proxy.set_delay(delay);
    create("first").await;
    create("second").await;
    assert_eq!(next_added(LIMIT).await.unwrap().unwrap(), "first");
    assert!(started.elapsed() >= delay);
    assert_eq!(next_added(LIMIT).await.unwrap().unwrap(), "second");

    proxy.set_delay(Duration::from_secs(3600));
    create("third").await;
    assert_eq!(api.list(&Default::default()).await.unwrap().items.len(), 3);
    assert!(next_added(Duration::from_millis(500)).await.is_err(), "the event came early");

    drop(proxy);
    assert_eq!(next_added(LIMIT).await.unwrap(), None, "the watch ends with the proxy");
}
