//! Judges a spec: its own faults, and the changes that its mutability table forbids.

use std::{collections::HashSet, fmt::Display, net::IpAddr};

use ipnet::IpNet;
use kube::ResourceExt;
use plimsoll_core::mutability::Table;
use serde::Serialize;

use crate::Review;

/// Cluster API's topology controller sets this on the dry runs by which it finds differences.
const TOPOLOGY_DRY_RUN: &str = "topology.cluster.x-k8s.io/dry-run";
const MAX_REFUSALS: usize = 20;
const MAX_QUOTED_CHARS: usize = 80;

impl<K: Serialize> Review<K> {
    /// What `check` finds in the new object and not in the old, and the changes that `table`
    /// forbids.
    pub fn judge(&self, check: impl Fn(&K, &mut Findings), table: Option<Table>) -> Vec<String> {
        let faults = |object| {
            let mut findings = Findings::default();
            check(object, &mut findings);
            findings.0
        };
        let mut refusals = faults(&self.new);
        if let Some(old) = &self.old {
            // A fault that is already stored must not block other changes, the controller's included.
            let stored: HashSet<_> = faults(old).into_iter().collect();
            refusals.retain(|refusal| !stored.contains(refusal));
            refusals.extend(table.into_iter().flat_map(|table| changes(table, old, &self.new)));
        }
        if refusals.len() > MAX_REFUSALS {
            let rest = refusals.split_off(MAX_REFUSALS);
            refusals.push(format!("and {} more", rest.len()));
        }
        refusals
    }
}

impl<K: ResourceExt> Review<K> {
    /// `table`, unless this is a dry run by which a ClusterClass finds out what would differ.
    pub fn unless_topology_dry_run(&self, table: Table) -> Option<Table> {
        let exempt = self.dry_run && self.new.annotations().contains_key(TOPOLOGY_DRY_RUN);
        (!exempt).then_some(table)
    }
}

fn changes<K: Serialize>(table: Table, old: &K, new: &K) -> Vec<String> {
    match (serde_json::to_value(old), serde_json::to_value(new)) {
        (Ok(old), Ok(new)) => table.refusals(&old, &new).iter().map(ToString::to_string).collect(),
        (Err(error), _) | (_, Err(error)) => vec![format!("spec: cannot be compared: {error}")],
    }
}

/// The faults of one object, each under the path of its field.
#[derive(Default)]
pub struct Findings(Vec<String>);

impl Findings {
    /// Records a fault.
    pub fn refuse(&mut self, field: &str, reason: impl Display) {
        self.0.push(format!("{field}: {reason}"));
    }

    /// Quotes the value with control characters escaped, since refusals end up on terminals.
    pub fn refuse_value(&mut self, field: &str, value: &str, fault: impl Display) {
        let shown: String = value.chars().take(MAX_QUOTED_CHARS).collect();
        let cut = if shown.len() < value.len() { "..." } else { "" };
        self.refuse(field, format_args!("{shown:?}{cut} {fault}"));
    }

    /// Parses an IP address, or refuses it.
    pub fn address(&mut self, field: &str, text: &str) -> Option<IpAddr> {
        text.parse().inspect_err(|_| self.refuse_value(field, text, "is not an IP address")).ok()
    }

    /// The same, where an empty text means none.
    pub fn optional_address(&mut self, field: &str, text: &Option<String>) -> Option<IpAddr> {
        self.address(field, text.as_deref().filter(|text| !text.is_empty())?)
    }

    /// Parses a CIDR, or refuses it.
    pub fn cidr(&mut self, field: &str, text: &str) -> Option<IpNet> {
        let cidr = parse_cidr(text);
        if cidr.is_none() {
            self.refuse_value(field, text, "is not a CIDR, such as 10.6.0.0/24");
        }
        cidr
    }

    /// Parses either, or refuses it. An address is a range of one.
    pub fn address_or_cidr(&mut self, field: &str, text: &str) -> Option<IpNet> {
        let range = text.parse::<IpAddr>().ok().map(IpNet::from).or_else(|| parse_cidr(text));
        if range.is_none() {
            self.refuse_value(field, text, "is neither an IP address nor a CIDR");
        }
        range
    }
}

/// The items of the list at `field`, each with its own path.
pub fn each<'a, T>(
    field: &str,
    items: &'a [T],
) -> impl Iterator<Item = (String, &'a T)> + use<'a, T> {
    let field = field.to_owned();
    items.iter().enumerate().map(move |(index, item)| (format!("{field}[{index}]"), item))
}

/// Stricter than `IpNet`'s own parser, which takes leading zeros that clouds refuse.
fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let length = length.parse().ok().filter(|number: &u8| number.to_string() == length)?;
    IpNet::new(address.parse().ok()?, length).ok()
}
