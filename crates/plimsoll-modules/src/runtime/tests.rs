//! Clusters that answer as no sound apiserver does.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use plimsoll_kube::Inputs;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::Remote;
use super::connection::Connection;
use super::watches::MOST_WATCHED;
use crate::api::Id;

/// A cluster that passes its probe, and answers 404 for each path that `serve` has nothing for.
async fn cluster(serve: fn(&str) -> Option<Value>) -> Remote {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let (mut head, mut reader) = (String::new(), BufReader::new(&mut socket));
            while reader.read_line(&mut head).await.is_ok_and(|length| length > 2) {}
            let path = head.split([' ', '?']).nth(1).unwrap_or_default();
            let body = if path == "/api" { Some(json!({"versions": ["v1"]})) } else { serve(path) };
            let (code, body) = body.map_or((404, "no route".into()), |it| (200, it.to_string()));
            let head =
                format!("HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-length: {}", body.len());
            let _ = socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await;
        }
    });
    let client = kube::Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
    Remote::new(Arc::new(Connection::new(client)), &Inputs::default())
}

#[tokio::test]
async fn a_gateways_404_is_not_absence() {
    let widget = Id::new("example.com/v1", "Widget", "a", "b");
    let gateway = cluster(|_| None).await;
    assert!(gateway.fetch(&widget).await.is_err());
    assert!(gateway.fetch(&Id::new("v1", "ConfigMap", "a", "b")).await.is_err());
    let sound = cluster(|path| (path == "/apis").then(|| json!({"kind": "APIGroupList"}))).await;
    assert_eq!(sound.fetch(&widget).await, Ok(None));
}

#[tokio::test]
async fn those_who_ask_for_a_kind_together_share_one_answer_and_only_a_find_is_kept() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let remote = cluster(|path| {
        CALLS.fetch_add(usize::from(path == "/api/v1"), Ordering::Relaxed);
        let kind = json!({"name": "configmaps", "kind": "ConfigMap", "namespaced": true});
        Some(json!({"groupVersion": "v1", "resources": [kind]}))
    })
    .await;
    let (found, absent) = (("ConfigMap", Some(true)), ("Widget", None));
    for ((kind, expected), calls) in [(found, 1), (found, 1), (absent, 2), (absent, 3)] {
        let kind = Id::new("v1", kind, "", "");
        let answers = futures::future::join_all((0..20).map(|_| remote.is_namespaced(&kind))).await;
        assert_eq!((answers, CALLS.load(Ordering::Relaxed)), (vec![Ok(expected); 20], calls));
    }
}

#[tokio::test]
async fn a_watch_on_too_many_objects_is_given_up() {
    let crowded = cluster(|path| {
        let kind = json!({"name": "configmaps", "kind": "ConfigMap", "namespaced": true});
        if path == "/api/v1" {
            return Some(json!({"groupVersion": "v1", "resources": [kind]}));
        }
        let item = |number: usize| json!({"metadata": {"name": format!("a{number}")}});
        let items: Vec<_> = (0..MOST_WATCHED * 2).map(item).collect();
        Some(json!({"metadata": {"resourceVersion": "1", "continue": "more"}, "items": items}))
    })
    .await;
    let failure = crowded.ours(&Id::new("v1", "ConfigMap", "", "")).await.unwrap_err();
    assert!(failure.why().message().contains("more than 5000"), "{failure:?}");
}

#[tokio::test]
async fn a_list_that_never_ends_is_given_up() {
    static PAGES: AtomicUsize = AtomicUsize::new(0);
    let endless = cluster(|path| {
        let kind = json!({"name": "configmaps", "kind": "ConfigMap", "namespaced": true});
        if path == "/api/v1" {
            return Some(json!({"groupVersion": "v1", "resources": [kind]}));
        }
        PAGES.fetch_add(1, Ordering::Relaxed);
        Some(json!({"metadata": {"resourceVersion": "1", "continue": "more"}, "items": []}))
    })
    .await;
    let two_minutes_pass = async {
        while PAGES.load(Ordering::Relaxed) < 10 {
            tokio::task::yield_now().await;
        }
        tokio::time::pause();
        tokio::time::advance(Duration::from_mins(2)).await;
        tokio::time::resume();
    };
    let kind = Id::new("v1", "ConfigMap", "", "");
    let (listed, ()) = tokio::join!(endless.ours(&kind), two_minutes_pass);
    assert!(listed.unwrap_err().why().message().contains("did not end within 120s"));
}
