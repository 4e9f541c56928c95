//! Locations, VM sizes and quota.

use serde_json::{Value, json};

use super::json::Json;
use super::wire::{Result, refuse};

const ZONES: &[&str] = &["1", "2", "3"];
const LOCATIONS: [(&str, &[&str]); 10] = [
    ("eastus", ZONES),
    ("eastus2", ZONES),
    ("westus2", ZONES),
    ("westeurope", ZONES),
    ("northeurope", ZONES),
    ("chinanorth3", ZONES),
    ("usgovvirginia", ZONES),
    ("westus", &[]),
    ("westcentralus", &[]),
    ("northcentralus", &[]),
];

pub(super) const ACCELERATED: &str = "AcceleratedNetworkingEnabled";
pub(super) const AT_HOST: &str = "EncryptionAtHostSupported";
pub(super) const EPHEMERAL: &str = "EphemeralOSDiskSupported";
pub(super) const PREMIUM: &str = "PremiumIO";
pub(super) const ULTRA: &str = "UltraSSDAvailable";
pub(super) const UNTRUSTED: &str = "TrustedLaunchDisabled";
pub(super) const CONFIDENTIAL: &str = "ConfidentialComputingType";
const ARM: &str = "Arm64";

const GENERAL: &[&str] = &[ACCELERATED, AT_HOST, EPHEMERAL, PREMIUM, ULTRA];
const SIZES: [(&str, u32, u32, &[&str]); 9] = [
    ("Standard_D2s_v3", 2, 8, GENERAL),
    ("Standard_D4s_v3", 4, 16, GENERAL),
    ("Standard_B1s", 1, 1, &[AT_HOST, PREMIUM]),
    ("Standard_B2s", 2, 4, &[AT_HOST, PREMIUM]),
    ("Standard_B2s_v2", 2, 8, &[AT_HOST, PREMIUM]),
    ("Standard_D1_v2", 1, 4, &[UNTRUSTED]),
    ("Standard_D2_v2", 2, 7, &[ACCELERATED, UNTRUSTED]),
    ("Standard_D2ps_v5", 2, 8, &[ACCELERATED, AT_HOST, PREMIUM, UNTRUSTED, ARM]),
    ("Standard_DC2as_v5", 2, 8, &[AT_HOST, PREMIUM, CONFIDENTIAL]),
];

pub(super) fn dns_suffix(location: &str) -> &'static str {
    match location {
        "chinanorth3" => "cloudapp.chinacloudapi.cn",
        "usgovvirginia" => "cloudapp.usgovcloudapi.net",
        _ => "cloudapp.azure.com",
    }
}

pub(super) struct Size {
    pub name: String,
    pub vcpus: u32,
    memory_gib: u32,
    features: &'static [&'static str],
    /// The zones in which the subscription may not use it.
    pub restricted: Vec<String>,
}

impl Size {
    pub(super) fn general(name: &str, vcpus: u32, memory_gib: u32) -> Self {
        Self { name: name.into(), vcpus, memory_gib, features: GENERAL, restricted: Vec::new() }
    }

    pub(super) fn has(&self, feature: &str) -> bool {
        self.features.contains(&feature)
    }

    fn show(&self, location: &str, zones: &[&str]) -> Value {
        let capability = |name: &str, value: &str| json!({"name": name, "value": value});
        let mut capabilities = vec![
            capability("vCPUs", &self.vcpus.to_string()),
            capability("MemoryGB", &self.memory_gib.to_string()),
            capability("CpuArchitectureType", if self.has(ARM) { ARM } else { "x64" }),
        ];
        for flag in [ACCELERATED, AT_HOST, EPHEMERAL, PREMIUM] {
            capabilities.push(capability(flag, if self.has(flag) { "True" } else { "False" }));
        }
        capabilities.extend(self.has(UNTRUSTED).then(|| capability(UNTRUSTED, "True")));
        capabilities.extend(self.has(CONFIDENTIAL).then(|| capability(CONFIDENTIAL, "SNP")));
        // Azure writes this one `Name` with a capital.
        let details = (self.has(ULTRA) && !zones.is_empty())
            .then(|| json!({"Name": zones, "capabilities": [capability(ULTRA, "True")]}));
        let restrictions = (!self.restricted.is_empty() && !zones.is_empty()).then(|| {
            json!({
                "type": "Zone", "values": [location], "reasonCode": "NotAvailableForSubscription",
                "restrictionInfo": {"locations": [location], "zones": self.restricted},
            })
        });
        json!({
            "resourceType": "virtualMachines", "name": self.name, "tier": "Standard",
            "size": self.name.trim_start_matches("Standard_"), "family": "standardFamily",
            "locations": [location], "capabilities": capabilities,
            "locationInfo": [
                {"location": location, "zones": zones, "zoneDetails": Vec::from_iter(details)},
            ],
            "restrictions": Vec::from_iter(restrictions),
        })
    }
}

pub(super) struct Catalog {
    pub sizes: Vec<Size>,
    /// For the VMs of one subscription together.
    pub core_quota: Option<u32>,
}

impl Catalog {
    pub(super) fn seeded() -> Self {
        let sizes = SIZES.map(|(name, vcpus, memory, features)| Size {
            features,
            ..Size::general(name, vcpus, memory)
        });
        Self { sizes: sizes.into(), core_quota: None }
    }

    /// Nothing for a location that does not exist.
    pub(super) fn zones(&self, location: &str) -> Option<&'static [&'static str]> {
        LOCATIONS.iter().find(|(name, _)| *name == location).map(|(_, zones)| *zones)
    }

    pub(super) fn size_of(&self, machine: &Value) -> Result<&Size> {
        let name = machine.text("properties.hardwareProfile.vmSize");
        match self.sizes.iter().find(|size| size.name.eq_ignore_ascii_case(name)) {
            Some(size) => Ok(size),
            None => refuse!(
                400,
                InvalidParameter,
                "The value {name} provided for the VM size is not valid."
            ),
        }
    }

    /// The SKUs of one location, or of all if `wanted` is empty.
    pub(super) fn list(&self, wanted: &str) -> Vec<Value> {
        let mut skus = Vec::new();
        for (location, zones) in LOCATIONS {
            if !wanted.is_empty() && !wanted.eq_ignore_ascii_case(location) {
                continue;
            }
            skus.extend(self.sizes.iter().map(|size| size.show(location, zones)));
            skus.extend(["Classic", "Aligned"].map(|name| {
                json!({
                    "resourceType": "availabilitySets", "name": name, "locations": [location],
                    "locationInfo": [{"location": location, "zones": [], "zoneDetails": []}],
                    "capabilities": [{"name": "MaximumPlatformFaultDomainCount", "value": "3"}],
                    "restrictions": [],
                })
            }));
        }
        skus
    }
}
