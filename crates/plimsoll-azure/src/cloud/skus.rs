//! What a location offers: VM sizes, their abilities and their zones.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_client::{Freshness, Index, Items};
use plimsoll_core::Failure;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Reader;
use crate::client::{Id, RECHECK, kind, reason};

const SIZES: &str = "virtualmachines";

/// The capabilities that anything here reads. A location's whole list is several megabytes.
const KEPT: [&str; 9] = [
    "vCPUs",
    "MemoryGB",
    "CpuArchitectureType",
    "AcceleratedNetworkingEnabled",
    "EphemeralOSDiskSupported",
    "EncryptionAtHostSupported",
    "TrustedLaunchDisabled",
    "ConfidentialComputingType",
    "MaximumPlatformFaultDomainCount",
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Sku {
    /// Its type and name, in lower case.
    key: String,
    capabilities: Vec<(&'static str, Box<str>)>,
    /// Those in which this subscription may use it.
    zones: Vec<String>,
    ultra_zones: Vec<String>,
    /// Whether it takes Ultra disks outside any zone.
    ultra: bool,
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(list: &Value) -> impl Iterator<Item = String> {
    each(list).filter_map(Value::as_str).map(String::from)
}

fn capability<'a>(holder: &'a Value, name: &str) -> Option<&'a str> {
    each(&holder["capabilities"]).find(|it| it["name"] == name)?["value"].as_str()
}

impl Sku {
    pub(crate) fn of(sku: &Value) -> Self {
        let text = |key: &str| sku[key].as_str().unwrap_or_default().to_lowercase();
        let has_ultra = |it: &Value| {
            capability(it, "UltraSSDAvailable").is_some_and(|it| it.eq_ignore_ascii_case("true"))
        };
        let mut zones: Vec<_> =
            each(&sku["locationInfo"]).flat_map(|it| words(&it["zones"])).collect();
        for restriction in each(&sku["restrictions"]) {
            let barred: Vec<_> = words(&restriction["restrictionInfo"]["zones"]).collect();
            zones.retain(|zone| restriction["type"] != "Location" && !barred.contains(zone));
        }
        let details = each(&sku["locationInfo"])
            .flat_map(|it| each(&it["zoneDetails"]))
            .filter(|it| has_ultra(it));
        Self {
            key: format!("{}/{}", text("resourceType"), text("name")),
            capabilities: KEPT
                .into_iter()
                .filter_map(|name| Some((name, capability(sku, name)?.into())))
                .collect(),
            zones,
            // Azure spells this key both ways.
            ultra_zones: details
                .flat_map(|it| words(&it["name"]).chain(words(&it["Name"])))
                .collect(),
            ultra: has_ultra(sku),
        }
    }

    pub(crate) fn capability(&self, name: &str) -> Option<&str> {
        self.capabilities.iter().find(|(kept, _)| *kept == name).map(|(_, value)| &**value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.capability(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        self.capability(name)?.parse().ok()
    }

    pub(crate) fn is_arm(&self) -> bool {
        self.capability("CpuArchitectureType").is_some_and(|it| it.eq_ignore_ascii_case("arm64"))
    }

    pub(crate) fn takes_ultra_disks(&self, zone: Option<&str>) -> bool {
        zone.map_or(self.ultra, |zone| self.ultra_zones.iter().any(|it| it == zone))
    }
}

impl<'de> Deserialize<'de> for Sku {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&Value::deserialize(deserializer)?))
    }
}

impl Index<Self> for Sku {
    fn id(sku: &Self) -> &str {
        &sku.key
    }
}

impl Reader {
    /// The zones in which the subscription may run a VM of some size, in order.
    pub(crate) async fn zones(
        &self,
        subscription: &str,
        location: &str,
    ) -> Result<Vec<String>, Failure> {
        let all = self.skus(subscription, location, self.freshness(&kind::SKU), Items::all).await?;
        let sizes = all.iter().filter(|sku| sku.key.starts_with(SIZES));
        Ok(sizes.flat_map(|sku| &sku.zones).collect::<BTreeSet<_>>().into_iter().cloned().collect())
    }

    pub(crate) async fn size(
        &self,
        subscription: &str,
        location: &str,
        name: &str,
    ) -> Result<Arc<Sku>, Failure> {
        self.sku(subscription, location, &format!("{SIZES}/{}", name.to_lowercase()))
            .await?
            .ok_or_else(|| {
                let message = format!("VM size {name:?} is not offered in {location}");
                Failure::permanent(reason::INVALID_SPEC, message).again_in(RECHECK)
            })
    }

    /// How many fault domains an availability set can have. Every location has at least two.
    pub(crate) async fn fault_domains(
        &self,
        subscription: &str,
        location: &str,
    ) -> Result<u32, Failure> {
        let aligned = self.sku(subscription, location, "availabilitysets/aligned").await?;
        Ok(aligned
            .and_then(|it| it.capability("MaximumPlatformFaultDomainCount")?.parse().ok())
            .unwrap_or(2))
    }

    async fn sku(
        &self,
        subscription: &str,
        location: &str,
        key: &str,
    ) -> Result<Option<Arc<Sku>>, Failure> {
        for fresh in [self.freshness(&kind::SKU), self.after_a_miss(&kind::SKU)] {
            if let Some(sku) =
                self.skus(subscription, location, fresh, |all| all.matching(&[key])).await?.pop()
            {
                return Ok(Some(sku));
            }
        }
        Ok(None)
    }

    async fn skus(
        &self,
        subscription: &str,
        location: &str,
        fresh: Freshness,
        select: impl Fn(&Items<Sku, Sku>) -> Vec<Arc<Sku>>,
    ) -> Result<Vec<Arc<Sku>>, Failure> {
        // "West Europe" is another name of westeurope. Nothing is left that could end the quotes.
        let location: String =
            location.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        let subscription = Id::subscription(subscription);
        let shelf = self
            .inventory
            .skus
            .lock()
            .get_or(format!("{}/{location}", subscription.key()), Arc::default);
        let load = async {
            let filter = format!("location eq '{location}'");
            let listed =
                self.session.list(&subscription, &kind::SKU, &[("$filter", &filter)]).await;
            listed.map_err(|failure| {
                failure.context(format!("cannot list the VM sizes of {location}"))
            })
        };
        self.select(&shelf, fresh, select, load).await
    }
}
