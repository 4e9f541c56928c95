//! Fills the project `lab` with resources that were listed on a real cloud.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Simulator;
use super::store::{Doc, Kind, Store, overlay};

/// Parents come before their children.
const COLLECTIONS: [(&str, Kind); 12] = [
    ("networks", Kind::Network),
    ("subnets", Kind::Subnet),
    ("routers", Kind::Router),
    ("ports", Kind::Port),
    ("floatingips", Kind::FloatingIp),
    ("security_groups", Kind::SecurityGroup),
    ("servers", Kind::Server),
    ("loadbalancers", Kind::LoadBalancer),
    ("listeners", Kind::Listener),
    ("pools", Kind::Pool),
    ("healthmonitors", Kind::Monitor),
    ("members", Kind::Member),
];

impl Simulator {
    /// Adds the resources of `recording`, which maps names such as `ports` to the lists that the
    /// APIs gave. They keep their ids, and so does the external network that a router names.
    pub fn load(&self, recording: &Value) -> Result<()> {
        let cloud = &mut *self.shared.cloud();
        let (project, store) = (cloud.identity.first_project().to_owned(), &mut cloud.store);
        if let Some(router) = recording.items("routers").first() {
            rename_external_network(store, &router["external_gateway_info"])?;
        }
        for (collection, kind) in COLLECTIONS {
            for doc in recording.items(collection) {
                let owner = json!({"project_id": project, "tenant_id": project});
                let mut doc = overlay(overlay(doc.clone(), notes(store, kind, doc)), owner.clone());
                for rule in doc.items("security_group_rules") {
                    store.insert(Kind::Rule, overlay(rule.clone(), owner.clone()));
                }
                doc.unset("security_group_rules");
                store.insert(kind, doc);
            }
        }
        Ok(())
    }
}

fn rename_external_network(store: &mut Store, gateway: &Value) -> Result<()> {
    let (network, subnet) =
        (&gateway["network_id"], &gateway["external_fixed_ips"][0]["subnet_id"]);
    for (kind, changes) in [
        (Kind::Network, json!({"id": network})),
        (Kind::Subnet, json!({"id": subnet, "network_id": network})),
    ] {
        let id = store.ids_with(kind, "name", "public").pop().unwrap_or_default();
        let doc = store.remove(kind, &id).context("the external network is gone")?;
        store.insert(kind, overlay(doc, changes));
    }
    Ok(())
}

/// The links that the simulator would have noted, had it made the resource itself.
fn notes(store: &Store, kind: Kind, doc: &Value) -> Value {
    let in_pool = |pool: Option<&Value>| {
        pool.map_or(json!({}), |pool| json!({"_pool": pool["id"], "_balancer": pool["_balancer"]}))
    };
    match kind {
        Kind::Server => {
            let name = doc["flavor"].text("original_name");
            let flavor = store.with(Kind::Flavor, "name", name).next();
            json!({"_flavor": flavor, "_ports": store.ids_with(Kind::Port, "device_id", doc.id())})
        }
        Kind::LoadBalancer => json!({"_balancer": doc["id"], "_owns_port": true}),
        Kind::Listener | Kind::Pool => json!({"_balancer": doc["loadbalancers"][0]["id"]}),
        Kind::Monitor => in_pool(store.get(Kind::Pool, doc["pools"][0].id())),
        Kind::Member => {
            let lists_it =
                |pool: &&Value| pool.items("members").iter().any(|it| it["id"] == doc["id"]);
            in_pool(store.all(Kind::Pool).find(lists_it))
        }
        _ => json!({}),
    }
}
