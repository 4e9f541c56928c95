//! What `azure.json` says.

use azure_core::credentials::Secret;
use serde_json::{Value, json};

use crate::api::{
    AzureClusterSpec, CloudProviderConfigOverrides, Quantity, RateLimitConfig, non_empty,
};
use crate::cloud::pruned;

pub(super) enum Login {
    /// As the cluster's own identity, which has a secret only if it is proved with one.
    Cluster { client: String, secret: Option<Secret> },
    /// As the VM's, with its client id if it is user-assigned.
    Managed(Option<String>),
}

pub(super) fn of(
    cluster: &AzureClusterSpec,
    tenant: &str,
    subscription: &str,
    login: &Login,
    has_pools: bool,
) -> Value {
    let network = &cluster.network_spec;
    let subnet = network.node_subnets().next().cloned().unwrap_or_default();
    let mut config = json!({
        "cloud": non_empty(&cluster.azure_environment).unwrap_or("AzurePublicCloud"),
        "tenantId": tenant,
        "subscriptionId": subscription,
        "resourceGroup": cluster.resource_group,
        "location": cluster.location,
        "extendedLocationType": cluster.extended_location.as_ref().map(|it| &it.kind),
        "extendedLocationName": cluster.extended_location.as_ref().map(|it| &it.name),
        "vnetName": network.vnet.name,
        "vnetResourceGroup": network.vnet.resource_group,
        "subnetName": subnet.name,
        "securityGroupName": subnet.security_group.name,
        "securityGroupResourceGroup": network.vnet.resource_group,
        "routeTableName": subnet.route_table.name,
        "loadBalancerName": network.node_outbound_lb.as_ref().map_or("", |it| &it.name),
        "loadBalancerSku": "Standard",
        "maximumLoadBalancerRuleCount": 250,
        "vmType": "vmss",
        "enableVmssFlexNodes": has_pools.then_some(true),
        "useInstanceMetadata": true,
        "useManagedIdentityExtension": matches!(login, Login::Managed(_)),
    });
    match login {
        Login::Cluster { client, secret } => {
            extend(&mut config, json!({"aadClientId": client, "aadClientSecret": secret}))
        }
        Login::Managed(client) => config["userAssignedIdentityID"] = json!(client),
    }
    if let Some(overrides) = &cluster.cloud_provider_config_overrides {
        apply(&mut config, overrides);
    }
    pruned(config)
}

fn extend(config: &mut Value, more: Value) {
    if let (Value::Object(config), Value::Object(more)) = (config, more) {
        config.extend(more);
    }
}

/// Null for zero, which the cloud provider takes for "unset". Whole numbers are written as such, as
/// Go does, so that CAPZ's Secrets compare equal.
fn number(quantity: Option<&Quantity>) -> Value {
    let value = quantity.and_then(Quantity::to_f64).filter(|it| *it != 0.0);
    value.and_then(|it| it.to_string().parse().ok()).unwrap_or_default()
}

fn count(count: i64) -> Option<i64> {
    Some(count).filter(|it| *it != 0)
}

fn apply(config: &mut Value, overrides: &CloudProviderConfigOverrides) {
    let limit = |it: &RateLimitConfig| {
        json!({
            "cloudProviderRateLimit": it.enabled.then_some(true),
            "cloudProviderRateLimitQPS": number(it.qps.as_ref()),
            "cloudProviderRateLimitBucket": count(it.bucket),
            "cloudProviderRateLimitQPSWrite": number(it.qps_write.as_ref()),
            "cloudProviderRateLimitBucketWrite": count(it.bucket_write),
        })
    };
    for rate in &overrides.rate_limits {
        match rate.name.as_str() {
            "defaultRateLimit" => extend(config, limit(&rate.config)),
            name => config[name] = limit(&rate.config),
        }
    }
    let backoff = &overrides.back_offs;
    extend(
        config,
        json!({
            "cloudProviderBackoff": backoff.enabled.then_some(true),
            "cloudProviderBackoffRetries": count(backoff.retries),
            "cloudProviderBackoffDuration": count(backoff.duration),
            "cloudProviderBackoffExponent": number(backoff.exponent.as_ref()),
            "cloudProviderBackoffJitter": number(backoff.jitter.as_ref()),
        }),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_reach_the_file_as_numbers() {
        let cluster = json!({"cloudProviderConfigOverrides": {
            "rateLimits": [
                {"name": "defaultRateLimit", "config": {"cloudProviderRateLimit": true, "cloudProviderRateLimitQPS": "1200m"}},
                {"name": "diskRateLimit", "config": {"cloudProviderRateLimitQPSWrite": 3, "cloudProviderRateLimitBucket": 4}},
            ],
            "backOffs": {"cloudProviderBackoff": true, "cloudProviderBackoffExponent": "1.5"},
        }});
        let config =
            of(&serde_json::from_value(cluster).unwrap(), "t", "s", &Login::Managed(None), false);
        assert_eq!(
            (&config["cloudProviderRateLimit"], &config["cloudProviderRateLimitQPS"]),
            (&json!(true), &json!(1.2))
        );
        assert_eq!(
            config["diskRateLimit"],
            json!({"cloudProviderRateLimitQPSWrite": 3, "cloudProviderRateLimitBucket": 4})
        );
        assert_eq!(config["cloudProviderBackoffExponent"], 1.5);
        for absent in [
            "cloudProviderBackoffJitter",
            "enableVmssFlexNodes",
            "aadClientId",
            "userAssignedIdentityID",
        ] {
            assert_eq!(config.get(absent), None);
        }
    }
}
