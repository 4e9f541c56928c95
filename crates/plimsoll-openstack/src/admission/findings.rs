//! Checks the kinds of value that recur in OpenStack's specs.

pub(super) use plimsoll_kube::findings::{Findings, each};

use crate::api::{SubnetParam, non_empty};

/// Nova and Neutron agree on this.
const MAX_TAGS: usize = 50;
const MAX_NOVA_TAG_CHARS: usize = 60;
const MAX_NEUTRON_TAG_CHARS: usize = 255;

pub(super) trait OpenStackChecks {
    fn subnet_param(&mut self, field: &str, subnet: &SubnetParam);
    /// Tags that reach servers. What Nova takes, Neutron takes too.
    fn server_tags(&mut self, field: &str, tags: &[String]);
    fn port_tags(&mut self, field: &str, tags: &[String]);
}

impl OpenStackChecks for Findings {
    fn subnet_param(&mut self, field: &str, subnet: &SubnetParam) {
        let Some(filter) = &subnet.filter else { return };
        if let Some(cidr) = non_empty(&filter.cidr) {
            self.cidr(&format!("{field}.filter.cidr"), cidr);
        }
        self.optional_address(&format!("{field}.filter.gatewayIP"), &filter.gateway_ip);
    }

    fn server_tags(&mut self, field: &str, tags: &[String]) {
        check_tags(self, field, tags, "Nova", MAX_NOVA_TAG_CHARS);
        for (field, tag) in each(field, tags) {
            if tag.is_empty() || tag.contains(['/', ',']) {
                self.refuse_value(
                    &field,
                    tag,
                    "is empty or has a slash or comma; Nova refuses that",
                );
            }
        }
    }

    fn port_tags(&mut self, field: &str, tags: &[String]) {
        check_tags(self, field, tags, "Neutron", MAX_NEUTRON_TAG_CHARS);
    }
}

fn check_tags(
    findings: &mut Findings,
    field: &str,
    tags: &[String],
    service: &str,
    max_chars: usize,
) {
    if tags.len() > MAX_TAGS {
        findings.refuse(field, format_args!("has {} tags; {service} takes {MAX_TAGS}", tags.len()));
    }
    for (field, tag) in each(field, tags) {
        if tag.chars().count() > max_chars {
            let fault = format_args!("is over {service}'s limit of {max_chars} characters");
            findings.refuse_value(&field, tag, fault);
        }
    }
}
