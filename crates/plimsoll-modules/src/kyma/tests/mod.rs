mod dialect;
mod maintenance;
mod releases;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn labelled(labels: Value) -> kube::api::ObjectMeta {
    read(json!({"name": "prod", "namespace": "kcp-system", "uid": "1", "labels": labels}))
}
