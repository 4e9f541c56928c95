//! Azure and Azure Stack Hub.

use plimsoll_core::Failure;
use serde_json::{Map, Value};

use super::{checked, invalid, invalid_at, yaml};
use crate::facts::AzureCloud;

/// Common settings with which the provider does not start if they have another type.
const FLAGS: &[&str] = &[
    "cloudProviderBackoff",
    "cloudProviderRateLimit",
    "disableAPICallCache",
    "disableAvailabilitySetNodes",
    "disableAzureStackCloud",
    "disableOutboundSNAT",
    "enableMigrateToIPBasedBackendPoolAPI",
    "enableVmssFlexNodes",
    "excludeMasterFromStandardLB",
    "useFederatedWorkloadIdentityExtension",
    "useInstanceMetadata",
    "useManagedIdentityExtension",
];
const COUNTS: &[&str] = &[
    "cloudProviderBackoffDuration",
    "cloudProviderBackoffRetries",
    "cloudProviderRateLimitBucket",
    "cloudProviderRateLimitBucketWrite",
    "clusterServiceSharedLoadBalancerHealthProbePort",
    "maximumLoadBalancerRuleCount",
    "putVMSSVMBatchSize",
];

/// An azure.json. The provider matches its keys in any letter case.
pub(crate) struct Config(Map<String, Value>);

impl Config {
    pub(crate) fn parse(text: &str) -> Result<Self, Failure> {
        let text = checked(text)?;
        if text.trim().is_empty() {
            return Err(invalid("is empty"));
        }
        // Without a type to match, serde_json's errors are about syntax and quote nothing.
        Self::new(serde_json::from_str(text).map_err(|error| {
            let described = error.to_string();
            let problem = described.split(" at line ").next().unwrap_or_default();
            invalid_at(error.line(), format!("it is not JSON ({problem})"))
        })?)
    }

    fn new(document: Value) -> Result<Self, Failure> {
        let Value::Object(settings) = document else {
            return Err(invalid("must be a JSON object"));
        };
        let config = Self(settings);
        config.require(&["cloud", "vmType"], Value::is_string, "a string")?;
        config.require(FLAGS, Value::is_boolean, "true or false, without quotes")?;
        let is_whole = |value: &Value| value.as_f64().is_some_and(|number| number.fract() == 0.0);
        config.require(COUNTS, is_whole, "a whole number, without quotes")?;
        Ok(config)
    }

    fn require(&self, keys: &[&str], fits: fn(&Value) -> bool, kind: &str) -> Result<(), Failure> {
        match keys.iter().find(|key| self.get(key).is_some_and(|value| !fits(value))) {
            Some(key) => Err(invalid(format!("is invalid: {key} must be {kind}"))),
            None => Ok(()),
        }
    }

    /// A null counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        let mut settings = self.0.iter();
        let found =
            settings.rfind(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_null());
        found.map(|(_, value)| value)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.retain(|name, _| !name.eq_ignore_ascii_case(key));
        self.0.insert(key.to_owned(), value.into());
    }

    /// The provider reads JSON with a YAML parser, so what that would refuse or fold is escaped.
    pub(crate) fn into_json(self) -> String {
        let mut json = String::new();
        for c in Value::Object(self.0).to_string().chars() {
            match c {
                '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                    json.push_str(&format!("\\u{:04x}", u32::from(c)));
                }
                _ => json.push(c),
            }
        }
        json
    }

    fn default_vm_type(&mut self) {
        if self.text("vmType").is_none() {
            self.set("vmType", "standard");
        }
    }
}

pub(super) fn transform(source: &str, cloud: AzureCloud) -> Result<String, Failure> {
    let mut config = Config::parse(source)?;
    let name = cloud.name();
    if config.text("cloud").is_some_and(|named| !named.eq_ignore_ascii_case(name)) {
        return Err(invalid(format!("sets cloud to something other than the cluster's {name}")));
    }
    config.set("cloud", name);
    config.default_vm_type();
    config.set("clusterServiceLoadBalancerHealthProbeMode", "shared");
    Ok(config.into_json())
}

pub(super) fn transform_stack_hub(source: &str) -> Result<String, Failure> {
    let mut config = Config::parse(source)?;
    config.default_vm_type();
    Ok(config.into_json())
}

/// Checks a community config, which may also be written as YAML.
pub(super) fn check(source: &str) -> Result<(), Failure> {
    let source = source.trim_end();
    if source.is_empty() || source.trim_start().starts_with('{') {
        Config::parse(source).map(drop)
    } else {
        Config::new(yaml::read(source, std::marker::PhantomData)?).map(drop)
    }
}
