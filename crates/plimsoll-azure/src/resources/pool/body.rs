//! The request that creates a scale set: that of a VM, rearranged.

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::Pool;
use crate::api::{NetworkInterface, OrchestrationMode, VmExtension};
use crate::cloud::pruned;
use crate::resources::machine::Order;

/// A whole scale set as the spec has it, but for its capacity and tags. It holds the bootstrap
/// data, and for Windows a password.
pub(crate) struct Blueprint(pub(super) Value);

/// Takes a field out of an object.
pub(super) fn take(object: &mut Value, field: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
}

impl Pool<'_> {
    fn is_flexible(&self) -> bool {
        self.spec.orchestration_mode == OrchestrationMode::Flexible
    }

    /// A Flexible set's disks and interfaces are resources of their own, which could be left behind.
    fn delete_option(&self) -> Value {
        json!(self.is_flexible().then_some("Delete"))
    }

    /// The user's, and the one that reports on bootstrapping.
    pub(crate) fn extensions(&self, is_arm: bool) -> Vec<VmExtension> {
        let bootstrap =
            self.site.reports_bootstrap().then(|| self.site.bootstrap_extension(is_arm));
        self.site.spec.vm_extensions.iter().cloned().chain(bootstrap).collect()
    }

    pub(crate) fn blueprint(
        &self,
        order: &Order<'_>,
        zones: &[String],
    ) -> Result<Blueprint, Failure> {
        let mut set = self.site.vm_body(order)?;
        let mut profile = take(&mut set, "properties");
        take(&mut profile, "hardwareProfile");
        profile["osProfile"]["computerNamePrefix"] =
            take(&mut profile["osProfile"], "computerName");
        // Azure names each instance's disks itself.
        let name_by_azure = |disk: &mut Value| {
            take(disk, "name");
            disk["deleteOption"] = self.delete_option();
        };
        let storage = &mut profile["storageProfile"];
        name_by_azure(&mut storage["osDisk"]);
        storage["dataDisks"].as_array_mut().into_iter().flatten().for_each(name_by_azure);

        let is_accelerated = order.size.has("AcceleratedNetworkingEnabled");
        let interfaces = self.site.spec.network_interfaces.iter().enumerate();
        let interfaces = interfaces.map(|(index, it)| self.interface(index, it, is_accelerated));
        profile["networkProfile"] = json!({
            "networkApiVersion": self.is_flexible().then_some("2020-11-01"),
            "networkInterfaceConfigurations": interfaces.collect::<Result<Vec<_>, _>>()?,
        });
        let extensions = self.extensions(order.size.is_arm());
        let extensions =
            extensions.iter().map(|it| json!({"name": it.name, "properties": it.properties()}));
        profile["extensionProfile"] = json!({"extensions": extensions.collect::<Vec<_>>()});
        if let Some(minutes) = self.spec.template.terminate_notification_timeout {
            let notice = json!({"enable": true, "notBeforeTimeout": format!("PT{minutes}M")});
            profile["scheduledEventsProfile"] = json!({"terminateNotificationProfile": notice});
        }

        let is_uniform = !self.is_flexible();
        let capabilities = take(&mut profile, "additionalCapabilities");
        set["location"] = json!(self.spec.location);
        set["zones"] = json!(Some(zones).filter(|it| !it.is_empty()));
        set["sku"] = json!({"name": self.site.spec.vm_size, "tier": "Standard"});
        set["properties"] = json!({
            "orchestrationMode": self.spec.orchestration_mode,
            "singlePlacementGroup": false,
            // Only we replace instances, since only we have them drained first.
            "overprovision": is_uniform.then_some(false),
            "upgradePolicy": is_uniform.then(|| json!({"mode": "Manual"})),
            "platformFaultDomainCount": self.spec.platform_fault_domain_count.or((!is_uniform).then_some(1)),
            "zoneBalance": self.spec.zone_balance.filter(|_| zones.len() > 1),
            "additionalCapabilities": capabilities,
            "virtualMachineProfile": profile,
        });
        Ok(Blueprint(pruned(set)))
    }

    fn interface(
        &self,
        index: usize,
        interface: &NetworkInterface,
        is_accelerated: bool,
    ) -> Result<Value, Failure> {
        let subnet = self.site.subnet_of(interface)?;
        let address = |name: String, version: &str, is_primary: bool| {
            json!({"name": name, "properties": {
                "primary": is_primary,
                "privateIPAddressVersion": version,
                "subnet": {"id": self.site.subnet_id(subnet)},
                "loadBalancerBackendAddressPools": (is_primary && index == 0).then(|| self.site.pools(subnet)),
            }})
        };
        let ipv4 = (0..interface.private_ip_configs.clamp(1, 256))
            .map(|number| address(format!("ipConfig{number}"), "IPv4", number == 0));
        let has_ipv6 = self.site.cluster.network_spec.vnet.has_ipv6();
        let ipv6 = has_ipv6.then(|| address("ipConfigv6".into(), "IPv6", false));
        Ok(json!({"name": format!("{}-nic-{index}", self.id().name()), "properties": {
            "primary": index == 0,
            "enableIPForwarding": true,
            "enableAcceleratedNetworking": interface.accelerated_networking.unwrap_or(is_accelerated),
            "deleteOption": self.delete_option(),
            "ipConfigurations": ipv4.chain(ipv6).collect::<Vec<_>>(),
        }}))
    }
}
