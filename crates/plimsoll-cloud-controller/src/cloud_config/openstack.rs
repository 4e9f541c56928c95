//! OpenStack: from the installer's in-tree config to one that logs in with a mounted clouds.yaml.

use plimsoll_core::Failure;

use super::ini::{Ini, Section};
use super::{invalid, invalid_at};

/// The installer's values. Any other points at credentials that the operand is not given.
const LEGACY_SETTINGS: [(&str, &str); 3] = [
    ("secret-name", "openstack-credentials"),
    ("secret-namespace", "kube-system"),
    ("kubeconfig-path", ""),
];

pub(super) fn transform(source: &str) -> Result<String, Failure> {
    let mut config = Ini::parse(source)?;
    config.sections.retain(|section| !section.is("BlockStorage"));
    if let Some(global) = config.sections.iter_mut().find(|section| section.is("Global")) {
        remove_legacy_settings(global)?;
    }

    let global = config.section("Global");
    global.set("use-clouds", "true");
    global.set("clouds-file", "/etc/openstack/secret/clouds.yaml");
    global.set("cloud", "openstack");

    let load_balancer = config.section("LoadBalancer");
    load_balancer.remove("use-octavia");
    load_balancer.set_default("max-shared-lb", "1");
    load_balancer.set_default("manage-security-groups", "true");
    Ok(config.to_string())
}

/// Checks a community config, which alone says how to log in.
pub(super) fn check(source: &str) -> Result<(), Failure> {
    if Ini::parse(source)?.sections.is_empty() { Err(invalid("is empty")) } else { Ok(()) }
}

fn remove_legacy_settings(global: &mut Section) -> Result<(), Failure> {
    for (key, expected) in LEGACY_SETTINGS {
        let entry = global.remove(key).pop();
        let line = entry.as_ref().map_or(global.line, |entry| entry.line);
        if entry.and_then(|entry| entry.value).unwrap_or_default() != expected {
            let rule = if expected.is_empty() { "unset" } else { expected };
            return Err(invalid_at(line, format!("on OpenShift, [Global] {key} must be {rule}")));
        }
    }
    Ok(())
}
