use plimsoll_lab::openstack::Service::{LoadBalancer, Network};
use serde_json::{Value, json};

use super::{ABSENT, conform, id, singular, with};

const BALANCERS: &str = "/v2.0/lbaas/loadbalancers";
const LISTENERS: &str = "/v2.0/lbaas/listeners";
const POOLS: &str = "/v2.0/lbaas/pools";

#[tokio::test]
async fn a_load_balancer_changes_one_step_at_a_time() {
    conform(async |cloud| {
        let fault = || json!({"faultcode": "Client", "faultstring": "*", "debuginfo": null});
        let (_, subnet) = cloud.subnet("10.6.0.0/24").await;
        let name = &cloud.unique;
        let base = json!({"name": name, "vip_subnet_id": id(&subnet), "tags": [name]});
        cloud.get(LoadBalancer, &format!("{BALANCERS}/{ABSENT}")).await.is(404, fault());
        cloud.get(LoadBalancer, &format!("{BALANCERS}?colour=red")).await.is(400, fault());
        for changes in [json!({"vip_subnet_id": ABSENT}), json!({"provider": "ovn"}), json!({"colour": 1})] {
            cloud.post(LoadBalancer, BALANCERS, with(&base, changes)).await.is(400, fault());
        }

        let flavors = json!({"flavors": [{"id": "*", "name": "small", "enabled": true}]});
        cloud.get(LoadBalancer, "/v2.0/lbaas/flavors").await.is(200, flavors);

        let pending = json!({"provisioning_status": "PENDING_CREATE"});
        let balancer = cloud.post(LoadBalancer, BALANCERS, base).await;
        let balancer = balancer.is(201, json!({"loadbalancer": pending}))["loadbalancer"].clone();
        let path = format!("{BALANCERS}/{}", id(&balancer));
        let listener = json!({"loadbalancer_id": id(&balancer), "protocol": "TCP", "protocol_port": 6443});
        cloud.post(LoadBalancer, LISTENERS, listener.clone()).await.is(409, fault());
        let active = json!({"provisioning_status": "ACTIVE", "operating_status": "OFFLINE"});
        let settled = async || cloud.until(LoadBalancer, &path, json!({"loadbalancer": active})).await;
        settled().await;
        let vip = format!("/v2.0/ports/{}", balancer["vip_port_id"].as_str().unwrap());
        let port = json!({"device_owner": "Octavia", "fixed_ips": [{"ip_address": balancer["vip_address"]}]});
        cloud.get(Network, &vip).await.is(200, json!({"port": port}));

        // Each child starts out pending, and cannot be made twice.
        let add = async |collection: &str, given: Value| {
            let key = singular(collection);
            let made = cloud.post(LoadBalancer, collection, given.clone()).await;
            let made = made.is(201, json!({&key: pending}));
            settled().await;
            cloud.post(LoadBalancer, collection, given).await.is(409, fault());
            id(&made[&key]).to_owned()
        };
        let listener = add(LISTENERS, listener).await;
        let pool = json!({"listener_id": listener, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
        let pool = add(POOLS, pool).await;
        let monitor = json!({"pool_id": pool, "type": "TCP", "delay": 10, "timeout": 5, "max_retries": 5});
        let monitor = add("/v2.0/lbaas/healthmonitors", monitor).await;
        let members = format!("{POOLS}/{pool}/members");
        let member = add(&members, json!({"address": "10.6.0.9", "protocol_port": 6443})).await;

        let linked = json!({"pools": [{
            "listeners": [{"id": listener}], "members": [{"id": member}], "healthmonitor_id": monitor,
        }]});
        let query = format!("{POOLS}?loadbalancer_id={}", id(&balancer));
        cloud.get(LoadBalancer, &query).await.is(200, linked);
        let found = json!({"loadbalancers": [{"pools": [{"id": pool}]}], "loadbalancers_links": []});
        cloud.get(LoadBalancer, &format!("{BALANCERS}?tags={name}")).await.is(200, found);
        let page = json!({"members": [{"provisioning_status": "ACTIVE"}], "members_links": [{"rel": "next"}]});
        cloud.get(LoadBalancer, &format!("{members}?limit=1")).await.is(200, page);

        // Others may share the project, and remove a pool while it is being listed.
        let inventory = async || cloud.probe.inventory().await;
        let held = match inventory().await {
            Ok(held) => held,
            Err(_) => inventory().await.unwrap(),
        };
        for (kind, id) in [("subnet", id(&subnet)), ("member", &member), ("health-monitor", &monitor)] {
            cloud.check(held.iter().any(|it| it.kind == kind && it.id == id), format!("no {kind}"));
        }
        let foreign = held.iter().find(|it| it.name == "public" || it.name == "default");
        cloud.check(foreign.is_none(), format!("the inventory has {foreign:?}"));

        let listener = format!("{LISTENERS}/{listener}");
        let other_family = json!({"listener": {"allowed_cidrs": ["2001:db8::/32"]}});
        cloud.put(LoadBalancer, &listener, other_family).await.is(400, fault());
        let restricted = json!({"listener": {"allowed_cidrs": ["192.0.2.0/24"]}});
        let updating = json!({"listener": {"provisioning_status": "PENDING_UPDATE"}});
        cloud.put(LoadBalancer, &listener, restricted.clone()).await.is(200, updating);
        settled().await;
        cloud.get(LoadBalancer, &listener).await.is(200, restricted);
        cloud.delete(LoadBalancer, &format!("{members}/{member}")).await.is(204, Value::Null);
        settled().await;
        cloud.get(LoadBalancer, &members).await.is(200, json!({"members": []}));

        cloud.delete(LoadBalancer, &path).await.is(400, fault());
        cloud.delete(LoadBalancer, &format!("{path}?cascade=true")).await.is(204, Value::Null);
        cloud.until_gone(LoadBalancer, &path).await;
        cloud.get(LoadBalancer, &listener).await.is(404, fault());
        cloud.get(Network, &vip).await.refused(404, "PortNotFound");
    })
    .await;
}
