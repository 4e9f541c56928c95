//! AWS: OpenShift's load balancer defaults.

use plimsoll_core::Failure;

use super::ini::{Entry, Ini, Section};
use crate::facts::Facts;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    List,
    Flag,
    Port,
}

const PROBE_MODE: &str = "ClusterServiceLoadBalancerHealthProbeMode";
const SECURITY_GROUP_MODE: &str = "NLBSecurityGroupMode";

/// The provider's settings, in the order in which OpenShift's operator writes them.
const GLOBAL: &[(&str, Kind)] = &[
    ("Zone", Kind::Text),
    ("Region", Kind::Text),
    ("VPC", Kind::Text),
    ("SubnetID", Kind::Text),
    ("RouteTableID", Kind::Text),
    ("RoleARN", Kind::Text),
    ("SourceARN", Kind::Text),
    ("KubernetesClusterTag", Kind::Text),
    ("KubernetesClusterID", Kind::Text),
    ("DisableSecurityGroupIngress", Kind::Flag),
    ("ElbSecurityGroup", Kind::Text),
    ("NodeIPFamilies", Kind::List),
    (PROBE_MODE, Kind::Text),
    ("ClusterServiceSharedLoadBalancerHealthProbePort", Kind::Port),
    ("ClusterServiceSharedLoadBalancerHealthProbePath", Kind::Text),
    ("SupportedTopologyInstanceTypePattern", Kind::Text),
    (SECURITY_GROUP_MODE, Kind::Text),
];

const SERVICE_OVERRIDE: &[(&str, Kind)] = &[
    ("Service", Kind::Text),
    ("Region", Kind::Text),
    ("URL", Kind::Text),
    ("SigningRegion", Kind::Text),
    ("SigningMethod", Kind::Text),
    ("SigningName", Kind::Text),
];

pub(super) fn transform(source: &str, facts: &Facts) -> Result<String, Failure> {
    let mut config = Ini::parse(source)?;
    let global = config.section("Global");
    global.set_default(PROBE_MODE, "Shared");
    if facts.has_gate("AWSServiceLBNetworkSecurityGroup") {
        global.set(SECURITY_GROUP_MODE, "Managed");
    }
    normalize(global, "Global", GLOBAL)?;
    for section in &mut config.sections {
        if section.name.eq_ignore_ascii_case("ServiceOverride") {
            normalize(section, "ServiceOverride", SERVICE_OVERRIDE)?;
        }
    }
    config.sections.sort_by(|a, b| (&a.name, &a.subsection).cmp(&(&b.name, &b.subsection)));
    Ok(config.to_string())
}

/// Checks the known settings and puts them first, in their usual spelling.
fn normalize(section: &mut Section, name: &str, known: &[(&str, Kind)]) -> Result<(), Failure> {
    let mut entries = Vec::new();
    for &(key, kind) in known {
        let mut values = match kind {
            Kind::Flag => vec![false.to_string()],
            Kind::Port => vec![0.to_string()],
            Kind::Text | Kind::List => Vec::new(),
        };
        for entry in section.remove(key) {
            match kind {
                Kind::Text => values = vec![entry.text(key)?.to_owned()],
                Kind::Flag => values = vec![entry.flag(key)?.to_string()],
                Kind::Port => values = vec![entry.number(key)?.to_string()],
                Kind::List if entry.value.is_none() => values.clear(),
                Kind::List => values.extend(entry.value),
            }
        }
        let values = values.iter().filter(|value| !value.is_empty());
        entries.extend(values.map(|value| Entry::new(key, value)));
    }
    section.entries.splice(..0, entries);
    name.clone_into(&mut section.name);
    Ok(())
}
