//! Checks what describes a server: a machine, its template, the bastion and OpenStackServer.

use super::findings::{Findings, OpenStackChecks, each};
use crate::api::{
    BlockDevice, OpenStackMachine, OpenStackMachineSpec, OpenStackMachineTemplate, OpenStackServer,
    Port, ValueSpec, non_empty,
};

pub(super) fn check(machine: &OpenStackMachine, findings: &mut Findings) {
    check_spec("spec", &machine.spec, findings);
}

pub(super) fn check_template(template: &OpenStackMachineTemplate, findings: &mut Findings) {
    let spec = &template.spec.template.spec;
    check_spec("spec.template.spec", spec, findings);
    if non_empty(&spec.provider_id).is_some() {
        findings.refuse(
            "spec.template.spec.providerID",
            "names one server, so a template cannot have it",
        );
    }
}

pub(super) fn check_spec(at: &str, spec: &OpenStackMachineSpec, findings: &mut Findings) {
    findings.server_tags(&format!("{at}.tags"), &spec.tags);
    check_ports(at, &spec.ports, findings);
    if spec.root_volume.is_some() {
        check_disks_beside_root(at, &spec.additional_block_devices, findings);
    }
}

pub(super) fn check_server(server: &OpenStackServer, findings: &mut Findings) {
    let spec = &server.spec;
    findings.server_tags("spec.tags", &spec.tags);
    check_ports("spec", &spec.ports, findings);
    if spec.root_volume.is_some() {
        check_disks_beside_root("spec", &spec.additional_block_devices, findings);
    }
}

fn check_ports(at: &str, ports: &[Port], findings: &mut Findings) {
    for (at, port) in each(&format!("{at}.ports"), ports) {
        findings.port_tags(&format!("{at}.tags"), &port.tags);
        if port.port_security() == Some(false) && !port.security_groups.is_empty() {
            findings.refuse(
                &format!("{at}.securityGroups"),
                "cannot be used while port security is off",
            );
        }
        for (at, ip) in each(&format!("{at}.fixedIPs"), &port.fixed_ips) {
            findings.optional_address(&format!("{at}.ipAddress"), &ip.ip_address);
            if let Some(subnet) = &ip.subnet {
                findings.subnet_param(&format!("{at}.subnet"), subnet);
            }
        }
        for (at, extra) in each(&format!("{at}.valueSpecs"), &port.options.value_specs) {
            if ValueSpec::RESERVED.contains(&extra.key.as_str()) {
                findings.refuse_value(&format!("{at}.key"), &extra.key, "cannot be set this way");
            }
        }
        let pairs = &port.options.allowed_address_pairs;
        for (at, pair) in each(&format!("{at}.allowedAddressPairs"), pairs) {
            findings.address_or_cidr(&format!("{at}.ipAddress"), &pair.ip_address);
        }
    }
}

fn check_disks_beside_root(at: &str, disks: &[BlockDevice], findings: &mut Findings) {
    for (at, disk) in each(&format!("{at}.additionalBlockDevices"), disks) {
        if disk.name == "root" {
            findings.refuse_value(&format!("{at}.name"), &disk.name, "is taken by rootVolume");
        }
    }
}
