//! vSphere: YAML or legacy INI in, YAML out, with the topology taken from Infrastructure.

mod legacy;
mod schema;

use std::collections::BTreeMap;
use std::net::IpAddr;

use plimsoll_core::Failure;
use serde_json::{Map, Value, json};

use self::schema::{Kind, Shape};
use super::{invalid, yaml};
use crate::facts::{Facts, VSphereSpec};

type Settings = Map<String, Value>;

/// The address that OVN-Kubernetes gives to every node.
const OVN_MASQUERADE_ADDRESS: &str = "fd69::2/128";

pub(super) fn transform(source: &str, facts: &Facts) -> Result<String, Failure> {
    let mut config = read(source)?;
    if let Some(spec) = &facts.vsphere_spec {
        set_vcenters(&mut config, spec);
        set_networks(&mut config, spec, facts)?;
        if spec.failure_domains.len() > 1 {
            set(&mut config, "labels", "zone", "openshift-zone");
            set(&mut config, "labels", "region", "openshift-region");
        }
    }
    remove_unset(&mut config);
    config.entry("global").or_insert_with(|| json!({}));
    yaml::write(&Value::Object(config))
}

pub(super) fn read(source: &str) -> Result<Settings, Failure> {
    let mut lines = source.lines().map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';'])) {
        None => Err(invalid("is empty")),
        Some(line) if line.starts_with('[') => legacy::read(source),
        Some(_) => match yaml::read(source, Shape::File)? {
            Value::Object(config) if !config.is_empty() => Ok(config),
            _ => Err(invalid("is empty")),
        },
    }
}

fn set(config: &mut Settings, section: &str, key: &str, value: impl Into<Value>) {
    if let Value::Object(settings) = config.entry(section).or_insert_with(|| json!({})) {
        settings.insert(key.to_owned(), value.into());
    }
}

fn set_vcenters(config: &mut Settings, spec: &VSphereSpec) {
    let mut wanted: BTreeMap<&str, (Option<u16>, Vec<&str>)> = BTreeMap::new();
    for vcenter in &spec.vcenters {
        let datacenters = vcenter.datacenters.iter().map(String::as_str).collect();
        wanted.insert(&vcenter.server, (vcenter.port, datacenters));
    }
    for domain in &spec.failure_domains {
        let (_, datacenters) = wanted.entry(&domain.server).or_default();
        if !datacenters.contains(&domain.topology.datacenter.as_str()) {
            datacenters.push(&domain.topology.datacenter);
        }
    }
    // A spec that names no vCenter is no reason to leave the operand without one.
    if wanted.is_empty() {
        return;
    }

    let previous = config.remove("vcenter").unwrap_or_default();
    for (server, (port, datacenters)) in wanted {
        let mut vcenter = previous[server].as_object().cloned().unwrap_or_default();
        vcenter.retain(|key, _| Kind::of(key).is_none());
        vcenter.insert("server".into(), server.into());
        vcenter.insert("port".into(), port.into());
        vcenter.insert("datacenters".into(), datacenters.into());
        set(config, "vcenter", server, vcenter);
    }
}

fn set_networks(config: &mut Settings, spec: &VSphereSpec, facts: &Facts) -> Result<(), Failure> {
    let family = |cidr: &String| if cidr.contains(':') { "ipv6" } else { "ipv4" };
    let families: Vec<_> = facts.service_networks.iter().map(family).collect();
    // Addresses that are on a node's interfaces without being the node's own.
    let mut shared = Vec::new();
    if families.contains(&"ipv6") {
        set(config, "global", "ipFamily", families);
        let status = &facts.vsphere_status;
        for address in status.api_server_internal_ips.iter().chain(&status.ingress_ips) {
            shared.push(host_cidr(address)?);
        }
        shared.push(OVN_MASQUERADE_ADDRESS.into());
    }

    let networks = &spec.node_networking;
    for (side, capitalized, network) in
        [("internal", "Internal", &networks.internal), ("external", "External", &networks.external)]
    {
        let excluded = [network.exclude_network_subnet_cidr.as_slice(), &shared].concat();
        for (key, value) in [
            (format!("{side}VmNetworkName"), network.network.clone()),
            (format!("{side}NetworkSubnetCidr"), network.network_subnet_cidr.join(",")),
            (format!("exclude{capitalized}NetworkSubnetCidr"), excluded.join(",")),
        ] {
            set(config, "nodes", &key, value);
        }
    }
    Ok(())
}

fn host_cidr(address: &str) -> Result<String, Failure> {
    match address.parse() {
        Ok(IpAddr::V4(_)) => Ok(format!("{address}/32")),
        Ok(IpAddr::V6(_)) => Ok(format!("{address}/128")),
        Err(_) => Err(Failure::permanent(
            "InvalidInfrastructure",
            format!("{address:?} in Infrastructure's vSphere status is not an IP address"),
        )),
    }
}

/// Leaves out the known settings and sections that say nothing.
fn remove_unset(config: &mut Settings) {
    let unset = [Value::Null, json!(""), json!(false), json!(0), json!([])];
    let tidy = |settings: &mut Settings| {
        settings.retain(|key, value| Kind::of(key).is_none() || !unset.contains(value));
    };
    config.retain(|name, section| {
        let (Some((_, shape)), Value::Object(section)) = (schema::section(name), section) else {
            return true;
        };
        match shape {
            Shape::VCenters => section.values_mut().filter_map(Value::as_object_mut).for_each(tidy),
            _ => tidy(section),
        }
        !section.is_empty()
    });
}
