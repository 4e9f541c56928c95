//! Where each of Azure's clouds is reached.

use std::path::PathBuf;

use plimsoll_core::{Failure, Impact};
use url::Url;

use super::reason;

const PUBLIC: &str = "AzurePublicCloud";

/// Each cloud's name, and its hosts: the resource manager, the authority and the tokens' audience.
const CLOUDS: [(&str, [&str; 3]); 3] = [
    (PUBLIC, ["management.azure.com", "login.microsoftonline.com", "management.core.windows.net"]),
    (
        "AzureChinaCloud",
        [
            "management.chinacloudapi.cn",
            "login.chinacloudapi.cn",
            "management.core.chinacloudapi.cn",
        ],
    ),
    (
        "AzureUSGovernmentCloud",
        [
            "management.usgovcloudapi.net",
            "login.microsoftonline.us",
            "management.core.usgovcloudapi.net",
        ],
    ),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cloud {
    pub resource_manager: Url,
    pub authority: Url,
    pub audience: String,
}

/// What the manager's own flags and environment say. No object can change these, so no user can
/// lead a secret or a token elsewhere.
#[derive(Clone, Debug, Default)]
pub(crate) struct Endpoints {
    pub resource_manager: Option<Url>,
    pub authority: Option<Url>,
    /// Stands in for the instance metadata service.
    pub managed_identity: Option<Url>,
    /// Holds the manager's service account token, for workload identity.
    pub token_file: PathBuf,
}

impl Endpoints {
    /// The cloud that `azureEnvironment` names; the public one if that is empty.
    pub(crate) fn cloud(&self, name: &str) -> Result<Cloud, Failure> {
        let name = if name.is_empty() { PUBLIC } else { name };
        let Some((_, hosts)) = CLOUDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            let known = CLOUDS.map(|(name, _)| name).join(", ");
            let message = format!("azureEnvironment {name:?} is not one of {known}");
            return Err(
                Failure::permanent(reason::INVALID_SPEC, message).with_impact(Impact::Unseen)
            );
        };
        let [resource_manager, authority, audience] = hosts.map(|host| format!("https://{host}/"));
        let or_own = |flag: &Option<Url>, own: String| flag.clone().map_or_else(|| own.parse(), Ok);
        Ok(Cloud {
            resource_manager: or_own(&self.resource_manager, resource_manager)?,
            authority: or_own(&self.authority, authority)?,
            audience,
        })
    }
}
