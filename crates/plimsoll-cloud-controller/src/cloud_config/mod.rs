//! Turns the user's cloud config into the one that the cloud controller manager reads.
//!
//! Nothing here does I/O. These files hold passwords, so no message quotes them.

mod aws;
pub(crate) mod azure;
mod ini;
mod openstack;
#[cfg(test)]
mod tests;
mod vsphere;
mod yaml;

use std::collections::BTreeMap;
use std::fmt::Display;

use plimsoll_core::Failure;

use self::ini::Ini;
use crate::facts::{Distribution, Facts, Platform};

/// The key under which the operands find their config.
pub(crate) const KEY: &str = "cloud.conf";

/// The key that describes an Azure Stack Hub's services.
const ENDPOINTS: &str = "endpoints";

/// Stands in for a missing source where Infrastructure alone describes the vCenters.
pub(crate) const EMPTY_VSPHERE_CONFIG: &str = "global: {}\nvcenter: {}\n";

const SIZE_LIMIT: usize = 256 << 10;

/// The data of the synced ConfigMap: the source's, with the config transformed and under [`KEY`].
///
/// A [`KEY`] in the source wins over `named_key`. With neither, the config is empty.
pub(crate) fn synced_data(
    mut source: BTreeMap<String, String>,
    named_key: &str,
    facts: &Facts,
) -> Result<BTreeMap<String, String>, Failure> {
    let config = match source.remove(KEY).or_else(|| source.remove(named_key)) {
        Some(config) => config,
        None if named_key.is_empty() => String::new(),
        None => {
            let keys: Vec<_> = source.keys().collect();
            let message = format!("the key {named_key:?} is missing; the keys are {keys:?}");
            return Err(Failure::permanent("CloudConfigMissing", message));
        }
    };
    let config = transform(&config, facts)?;
    if facts.platform == Platform::AzureStackHub && !source.contains_key(ENDPOINTS) {
        let message = format!("the key {ENDPOINTS:?} is missing, which Azure Stack Hub needs");
        return Err(Failure::permanent("CloudConfigMissing", message));
    }
    source.insert(KEY.into(), config);
    Ok(source)
}

/// Checks a config, and on OpenShift adapts it to the cluster.
pub(crate) fn transform(source: &str, facts: &Facts) -> Result<String, Failure> {
    use Distribution::{OpenShift, Plain};
    use Platform::*;

    let source = checked(source)?;
    let unchanged = || source.to_owned();
    match (facts.platform, facts.distribution) {
        (Gcp | IbmCloud | Nutanix | PowerVs, _) => Ok(unchanged()),
        (Aws, OpenShift) => aws::transform(source, facts),
        (Azure(cloud), OpenShift) => azure::transform(source, cloud),
        (AzureStackHub, OpenShift) => azure::transform_stack_hub(source),
        (OpenStack, OpenShift) => openstack::transform(source),
        (VSphere, OpenShift) => vsphere::transform(source, facts),
        (Aws, Plain) => Ini::parse(source).map(|_| unchanged()),
        (OpenStack, Plain) => openstack::check(source).map(|()| unchanged()),
        (Azure(_) | AzureStackHub, Plain) => azure::check(source).map(|()| unchanged()),
        (VSphere, Plain) => vsphere::read(source).map(|_| unchanged()),
    }
}

/// The text, if it is within the limit, less the byte-order mark that its readers would refuse.
fn checked(source: &str) -> Result<&str, Failure> {
    if source.len() > SIZE_LIMIT {
        return Err(invalid(format!("is larger than the limit of {} KiB", SIZE_LIMIT >> 10)));
    }
    // gcfg would read such a file as one line, and so as nothing if it starts with a comment.
    if !source.contains('\n') && source.trim_end().contains('\r') {
        return Err(invalid("ends its lines with CR alone; save it with LF or CRLF"));
    }
    Ok(source.trim_start_matches('\u{feff}'))
}

fn invalid(problem: impl Display) -> Failure {
    Failure::permanent("InvalidCloudConfig", format!("the cloud config {problem}"))
}

fn invalid_at(line: impl Display, problem: impl Display) -> Failure {
    invalid(format_args!("is invalid at line {line}: {problem}"))
}
