//! Load balancers. The cloud controller and the machines add children of their own, which stay.

use serde_json::{Value, json};

use super::{Site, Topic, link, list, set, unless_empty};
use crate::api::{FrontendIp, LoadBalancer};
use crate::client::{Id, kind};
use crate::cloud::{Found, Node, merge_children, pruned};

const API_RULE: &str = "LBRuleHTTPS";
const API_PROBE: &str = "HTTPSProbe";
const OUTBOUND_RULE: &str = "OutboundNATAllProtocols";

/// Every load balancer that the spec asks for, with the value of its role tag.
pub(crate) fn wanted(site: &Site) -> Vec<(LoadBalancer, &'static str)> {
    let network = site.network();
    let all = [
        (network.api_server_lb.clone(), "apiserver"),
        (network.internal_api_twin(), "apiserver-internal"),
        (network.node_outbound_lb.clone(), "nodeOutbound"),
        (network.control_plane_outbound_lb.clone(), "controlPlaneOutbound"),
    ];
    all.into_iter().filter_map(|(balancer, role)| Some((balancer?, role))).collect()
}

/// The address or subnet that a frontend stands on.
pub(crate) fn footing(site: &Site, frontend: &FrontendIp) -> Option<Id> {
    match &frontend.public_ip {
        Some(address) => Some(site.id(&kind::PUBLIC_IP, &address.name)),
        None => Some(site.id(&kind::SUBNET, &site.network().control_plane_subnet()?.name)),
    }
}

pub(crate) fn node<'a>(site: &'a Site, balancer: &LoadBalancer, role: &str) -> Node<'a> {
    let id = site.id(&kind::LOAD_BALANCER, &balancer.name);
    let lists = children(site, &id, balancer, role.starts_with("apiserver"));
    let mut body = pruned(site.at_edge(json!({})));
    body["sku"] = json!({"name": LoadBalancer::STANDARD});
    let our_frontends = site.record.names(Topic::Frontends(&balancer.name));
    let update = move |found: &mut Value| {
        for (list, wanted, earlier) in &lists {
            let mut wanted = wanted.clone();
            if *list == "outboundRules" {
                wanted.iter_mut().for_each(|rule| keep_tuning(rule, found, &our_frontends));
            }
            merge_children(found, list, &wanted, earlier);
        }
    };
    update(&mut body);
    Node::wanted(id, move || Ok(body.clone())).tagged(site.tags().role(role)).updating(
        move |found| {
            update(found);
            Ok(())
        },
    )
}

/// The frontends of a load balancer that no spec has asked for, such as the cloud controller's.
pub(crate) fn frontends_of_others(site: &Site, found: &Found) -> Vec<String> {
    let ours = site.record.names(Topic::Frontends(found.id.name()));
    let names = found
        .list("/properties/frontendIPConfigurations")
        .iter()
        .filter_map(|it| it["name"].as_str());
    names.filter(|name| !is_among(name, &ours)).map(String::from).collect()
}

fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|it| it.eq_ignore_ascii_case(name))
}

/// CAPZ never updates the outbound rule, so people give it more ports and addresses by hand.
fn keep_tuning(wanted: &mut Value, balancer: &Value, our_frontends: &[String]) {
    let rules = list(balancer, "outboundRules");
    let Some(found) = rules.iter().find(|it| it["name"] == OUTBOUND_RULE) else { return };
    for name in ["allocatedOutboundPorts", "enableTcpReset"] {
        if let Some(value) = found["properties"].get(name) {
            set(wanted, name, value.clone());
        }
    }
    let is_theirs = |it: &Value| {
        it["id"]
            .as_str()
            .and_then(|id| id.rsplit('/').next())
            .is_some_and(|name| !is_among(name, our_frontends))
    };
    let mut frontends = list(wanted, "frontendIPConfigurations");
    frontends.extend(list(found, "frontendIPConfigurations").into_iter().filter(is_theirs));
    set(wanted, "frontendIPConfigurations", frontends.into());
}

/// Each list's name, the children that are wanted in it, and those that may once have been.
fn children(
    site: &Site,
    id: &Id,
    balancer: &LoadBalancer,
    serves_api: bool,
) -> Vec<(&'static str, Vec<Value>, Vec<String>)> {
    let own = |list: &str, name: &str| json!({"id": format!("{id}/{list}/{name}")});
    let pool = own("backendAddressPools", &balancer.backend_pool.name);
    let fronts: Vec<_> =
        balancer.frontends().map(|it| own("frontendIPConfigurations", &it.name)).collect();
    let outbound = (!balancer.is_internal() && !fronts.is_empty()).then(|| {
        let properties = json!({
            "protocol": "All",
            "idleTimeoutInMinutes": balancer.idle_timeout_in_minutes,
            "frontendIPConfigurations": fronts,
            "backendAddressPool": pool,
        });
        child(OUTBOUND_RULE, properties)
    });
    let frontends = balancer.frontends().map(|it| frontend(site, balancer, it)).collect();
    let mut lists = vec![
        (
            "frontendIPConfigurations",
            frontends,
            site.record.names(Topic::Frontends(&balancer.name)),
        ),
        ("backendAddressPools", vec![json!({"name": balancer.backend_pool.name})], Vec::new()),
        ("outboundRules", Vec::from_iter(outbound), vec![OUTBOUND_RULE.into()]),
    ];
    if serves_api {
        let rule = |name: &str, front: i32, back: i32| {
            let properties = json!({
                "protocol": "Tcp",
                "frontendPort": front,
                "backendPort": back,
                "frontendIPConfiguration": fronts.first(),
                "backendAddressPool": pool,
                "probe": own("probes", API_PROBE),
                "idleTimeoutInMinutes": balancer.idle_timeout_in_minutes,
                "loadDistribution": "Default",
                "enableFloatingIP": false,
                "disableOutboundSnat": true,
            });
            child(name, properties)
        };
        let ports = site.network().additional_api_server_lb_ports.iter();
        let mut rules = vec![rule(API_RULE, site.frontend_port(), site.api_port.into())];
        rules.extend(ports.map(|it| rule(&it.name, it.port, it.port)));
        let probe = json!({
            "protocol": "Https",
            "port": site.api_port,
            "requestPath": "/readyz",
            "intervalInSeconds": 15,
            "probeThreshold": 1,
        });
        lists.push(("loadBalancingRules", rules, site.record.names(Topic::Ports)));
        lists.push(("probes", vec![child(API_PROBE, probe)], Vec::new()));
    }
    lists
}

fn frontend(site: &Site, balancer: &LoadBalancer, frontend: &FrontendIp) -> Value {
    let footing = footing(site, frontend).as_ref().map(link);
    if frontend.public_ip.is_some() {
        return child(&frontend.name, json!({"publicIPAddress": footing}));
    }
    pruned(json!({
        "name": frontend.name,
        "zones": unless_empty(&balancer.availability_zones),
        "properties": {
            "subnet": footing,
            "privateIPAddress": frontend.private_ip,
            "privateIPAllocationMethod": "Static",
        },
    }))
}

fn child(name: &str, properties: Value) -> Value {
    pruned(json!({"name": name, "properties": properties}))
}
