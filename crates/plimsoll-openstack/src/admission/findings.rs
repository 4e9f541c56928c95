//! Collects the faults of one object, and checks the kinds of value that recur in specs.

use std::{fmt::Display, net::IpAddr};

use ipnet::IpNet;

use crate::api::{SubnetParam, non_empty};

/// Nova and Neutron agree on this.
const MAX_TAGS: usize = 50;
const MAX_NOVA_TAG_CHARS: usize = 60;
const MAX_NEUTRON_TAG_CHARS: usize = 255;
const MAX_QUOTED_CHARS: usize = 80;

#[derive(Default)]
pub(super) struct Findings(Vec<String>);

impl Findings {
    pub(super) fn into_refusals(self) -> Vec<String> {
        self.0
    }

    pub(super) fn refuse(&mut self, field: &str, reason: impl Display) {
        self.0.push(format!("{field}: {reason}"));
    }

    /// Quotes the value with control characters escaped, since refusals end up on terminals.
    pub(super) fn refuse_value(&mut self, field: &str, value: &str, fault: impl Display) {
        let shown: String = value.chars().take(MAX_QUOTED_CHARS).collect();
        let cut = if shown.len() < value.len() { "..." } else { "" };
        self.refuse(field, format_args!("{shown:?}{cut} {fault}"));
    }

    pub(super) fn address(&mut self, field: &str, text: &str) -> Option<IpAddr> {
        text.parse().inspect_err(|_| self.refuse_value(field, text, "is not an IP address")).ok()
    }

    pub(super) fn optional_address(
        &mut self,
        field: &str,
        text: &Option<String>,
    ) -> Option<IpAddr> {
        self.address(field, non_empty(text)?)
    }

    pub(super) fn cidr(&mut self, field: &str, text: &str) -> Option<IpNet> {
        let cidr = parse_cidr(text);
        if cidr.is_none() {
            self.refuse_value(field, text, "is not a CIDR, such as 10.6.0.0/24");
        }
        cidr
    }

    pub(super) fn address_or_cidr(&mut self, field: &str, text: &str) -> Option<IpNet> {
        let range = text.parse::<IpAddr>().ok().map(IpNet::from).or_else(|| parse_cidr(text));
        if range.is_none() {
            self.refuse_value(field, text, "is neither an IP address nor a CIDR");
        }
        range
    }

    pub(super) fn subnet_param(&mut self, field: &str, subnet: &SubnetParam) {
        let Some(filter) = &subnet.filter else { return };
        if let Some(cidr) = non_empty(&filter.cidr) {
            self.cidr(&format!("{field}.filter.cidr"), cidr);
        }
        self.optional_address(&format!("{field}.filter.gatewayIP"), &filter.gateway_ip);
    }

    /// Tags that reach servers. What Nova takes, Neutron takes too.
    pub(super) fn server_tags(&mut self, field: &str, tags: &[String]) {
        self.tags(field, tags, "Nova", MAX_NOVA_TAG_CHARS);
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

    pub(super) fn port_tags(&mut self, field: &str, tags: &[String]) {
        self.tags(field, tags, "Neutron", MAX_NEUTRON_TAG_CHARS);
    }

    fn tags(&mut self, field: &str, tags: &[String], service: &str, max_chars: usize) {
        if tags.len() > MAX_TAGS {
            self.refuse(field, format_args!("has {} tags; {service} takes {MAX_TAGS}", tags.len()));
        }
        for (field, tag) in each(field, tags) {
            if tag.chars().count() > max_chars {
                let fault = format_args!("is over {service}'s limit of {max_chars} characters");
                self.refuse_value(&field, tag, fault);
            }
        }
    }
}

/// The items of the list at `field`, each with its own path.
pub(super) fn each<'a, T>(
    field: &str,
    items: &'a [T],
) -> impl Iterator<Item = (String, &'a T)> + use<'a, T> {
    let field = field.to_owned();
    items.iter().enumerate().map(move |(index, item)| (format!("{field}[{index}]"), item))
}

/// Stricter than `IpNet`'s own parser, which takes leading zeros that Neutron refuses.
fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let length = length.parse().ok().filter(|number: &u8| number.to_string() == length)?;
    IpNet::new(address.parse().ok()?, length).ok()
}
