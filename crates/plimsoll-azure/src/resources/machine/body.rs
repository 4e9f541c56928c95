//! The request that creates a VM.

use aws_lc_rs::rand;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plimsoll_core::Failure;
use serde_json::{Map, Value, json};

use super::{Boot, Site, image, invalid};
use crate::api::{
    DataDisk, DiagnosticsStorage, DiskEncryptionSet, ManagedDisk, Quantity, SecurityType,
    VmIdentity, names, non_empty,
};
use crate::client::{Id, kind};
use crate::cloud::{Sku, pruned};

const USER: &str = "capi";
/// Azure's limit on custom data, before it is encoded.
const BOOTSTRAP_LIMIT: usize = 65_535;

/// What only the creation of a VM needs.
pub(crate) struct Order<'a> {
    pub size: &'a Sku,
    pub zone: Option<&'a str>,
    pub availability_set: Option<&'a str>,
    pub boot: Boot<'a>,
    pub bootstrap_data: &'a [u8],
}

fn reference(id: &str) -> Value {
    non_empty(id).map_or(Value::Null, |id| json!({"id": id}))
}

impl Site<'_> {
    /// It holds the bootstrap data, and for Windows a password.
    pub(crate) fn vm_body(&self, order: &Order<'_>) -> Result<Value, Failure> {
        self.check_size(order)?;
        let spec = self.spec;
        let (image, plan) = image::reference(&order.boot.image_of(spec)?)?;
        let interfaces = self
            .interface_ids()
            .zip(0..)
            .map(|(id, at)| json!({"id": id, "properties": {"primary": at == 0}}));
        let ultra = spec.additional_capabilities.as_ref().and_then(|it| it.ultra_ssd_enabled);
        let ultra = ultra.or(spec.data_disks.iter().any(DataDisk::is_ultra).then_some(true));
        let spot = spec.spot_vm_options.as_ref();
        let boot_diagnostics = spec.diagnostics.as_ref().and_then(|it| it.boot.as_ref()).map(|boot| {
            let own = boot.user_managed.as_ref().filter(|_| boot.storage_account_type == DiagnosticsStorage::UserManaged);
            let enabled = boot.storage_account_type != DiagnosticsStorage::Disabled;
            json!({"bootDiagnostics": {"enabled": enabled, "storageUri": own.map(|it| &it.storage_account_uri)}})
        });
        let set =
            order.availability_set.map(|name| self.group().child(&kind::AVAILABILITY_SET, name));
        let properties = json!({
            "hardwareProfile": {"vmSize": spec.vm_size},
            "storageProfile": {"imageReference": image, "osDisk": self.os_disk(), "dataDisks": self.data_disks()},
            "osProfile": self.os_profile(order.bootstrap_data)?,
            "networkProfile": {"networkInterfaces": interfaces.collect::<Vec<_>>()},
            // The spec spells it as Azure does.
            "securityProfile": spec.security_profile,
            "diagnosticsProfile": boot_diagnostics,
            "additionalCapabilities": ultra.map(|it| json!({"ultraSSDEnabled": it})),
            "availabilitySet": set.map(|id| json!({"id": id})),
            "virtualMachineScaleSet": reference(&spec.virtual_machine_scale_set_id),
            "capacityReservation": non_empty(&spec.capacity_reservation_group_id).map(|id| json!({"capacityReservationGroup": reference(id)})),
            "priority": spot.map(|_| "Spot"),
            "evictionPolicy": spot.and_then(|it| it.eviction_policy),
            "billingProfile": spot.and_then(|it| it.max_price.as_ref()).and_then(Quantity::to_f64).map(|it| json!({"maxPrice": it})),
        });
        Ok(pruned(json!({
            "location": self.cluster.location,
            "extendedLocation": self.cluster.extended_location,
            "zones": order.zone.map(|zone| [zone]),
            "plan": plan,
            "identity": self.identity(),
            "properties": properties,
        })))
    }

    /// Refuses what Azure would, before anything has been made for the machine.
    fn check_size(&self, order: &Order<'_>) -> Result<(), Failure> {
        let (spec, size) = (self.spec, order.size);
        let security = spec.security_profile.clone().unwrap_or_default();
        let below = |name, least| size.number(name).is_some_and(|it| it < least);
        let is_confidential = security.security_type == Some(SecurityType::ConfidentialVm)
            || spec.os_disk.security_encryption().is_some();
        let lacks = [
            ("the 2 vCPUs that a node needs", below("vCPUs", 2.0)),
            ("the 2 GB of memory that a node needs", below("MemoryGB", 2.0)),
            (
                "ephemeral OS disks",
                spec.os_disk.diff_disk_settings.is_some() && !size.has("EphemeralOSDiskSupported"),
            ),
            (
                "Ultra disks in this zone",
                spec.data_disks.iter().any(DataDisk::is_ultra)
                    && !size.takes_ultra_disks(order.zone),
            ),
            (
                "encryption at host",
                security.encryption_at_host == Some(true) && !size.has("EncryptionAtHostSupported"),
            ),
            (
                "trusted launch",
                security.security_type == Some(SecurityType::TrustedLaunch)
                    && size.has("TrustedLaunchDisabled"),
            ),
            (
                "confidential computing",
                is_confidential && size.capability("ConfidentialComputingType").is_none(),
            ),
        ];
        let lacks: Vec<_> =
            lacks.into_iter().filter(|(_, lacks)| *lacks).map(|(what, _)| what).collect();
        if !lacks.is_empty() {
            return Err(invalid(format!(
                "VM size {} lacks {}",
                spec.vm_size,
                lacks.join(", and ")
            )));
        }
        let uefi = security.uefi_settings.unwrap_or_default();
        if security.security_type.is_none()
            && [uefi.secure_boot_enabled, uefi.v_tpm_enabled].contains(&Some(true))
        {
            return Err(invalid("spec.securityProfile.uefiSettings needs a securityType"));
        }
        Ok(())
    }

    fn identity(&self) -> Value {
        match self.spec.identity {
            VmIdentity::None => Value::Null,
            VmIdentity::SystemAssigned => json!({"type": "SystemAssigned"}),
            VmIdentity::UserAssigned => {
                let each = self.user_identities().map(|id| (id.to_string(), json!({})));
                json!({"type": "UserAssigned", "userAssignedIdentities": each.collect::<Map<_, _>>()})
            }
        }
    }

    pub(crate) fn user_identities(&self) -> impl Iterator<Item = Id> {
        self.spec
            .user_assigned_identities
            .iter()
            .map(|it| Id::scope(it.provider_id.trim_start_matches("azure://")))
    }

    fn os_disk(&self) -> Value {
        let disk = &self.spec.os_disk;
        json!({
            "name": names::os_disk(self.vm.name()),
            "osType": if disk.is_windows() { "Windows" } else { "Linux" },
            "createOption": "FromImage",
            "diskSizeGB": disk.disk_size_gb,
            "caching": disk.caching_type,
            "diffDiskSettings": disk.diff_disk_settings,
            "managedDisk": disk.managed_disk.as_ref().map(managed_disk),
        })
    }

    fn data_disks(&self) -> Vec<Value> {
        let describe = |disk: &DataDisk| {
            json!({
                "name": names::data_disk(self.vm.name(), &disk.name_suffix),
                "createOption": "Empty",
                "diskSizeGB": disk.disk_size_gb,
                "lun": disk.lun,
                "caching": disk.caching_type,
                "managedDisk": disk.managed_disk.as_ref().map(managed_disk),
            })
        };
        self.spec.data_disks.iter().map(describe).collect()
    }

    fn os_profile(&self, bootstrap_data: &[u8]) -> Result<Value, Failure> {
        if bootstrap_data.len() > BOOTSTRAP_LIMIT {
            return Err(invalid(format!(
                "the bootstrap data is larger than Azure's limit of {BOOTSTRAP_LIMIT} bytes"
            )));
        }
        let mut profile = json!({
            "computerName": self.vm.name(),
            "adminUsername": USER,
            "customData": STANDARD.encode(bootstrap_data),
            "allowExtensionOperations": self.spec.disable_extension_operations != Some(true),
        });
        if self.spec.os_disk.is_windows() {
            // Azure demands one, with every class of character. Nobody ever learns it.
            let mut random = [0; 48];
            rand::fill(&mut random)?;
            profile["adminPassword"] = format!("aA1!{}", STANDARD.encode(random)).into();
            profile["windowsConfiguration"] = json!({"enableAutomaticUpdates": false});
        } else {
            let keys = self
                .spec
                .authorized_keys()
                .ok_or_else(|| invalid("spec.sshPublicKey is not base64"))?;
            let key =
                json!({"path": format!("/home/{USER}/.ssh/authorized_keys"), "keyData": keys});
            profile["linuxConfiguration"] =
                json!({"disablePasswordAuthentication": true, "ssh": {"publicKeys": [key]}});
        }
        Ok(profile)
    }
}

fn managed_disk(disk: &ManagedDisk) -> Value {
    let set = |set: &Option<DiskEncryptionSet>| set.as_ref().map(|it| reference(&it.id));
    let security = disk.security_profile.as_ref().map(|it| {
        json!({"securityEncryptionType": it.security_encryption_type, "diskEncryptionSet": set(&it.disk_encryption_set)})
    });
    json!({
        "storageAccountType": non_empty(&disk.storage_account_type),
        "diskEncryptionSet": set(&disk.disk_encryption_set),
        "securityProfile": security,
    })
}
