//! AzureMachine.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::CustomResource;
use plimsoll_core::Failure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Condition, DataDisk, Image, OperationState, OsDisk, Quantity, Tags, is_unset, not_defaulted,
};

/// The virtual machine that a machine should have.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureMachine", status = "AzureMachineStatus")]
#[kube(doc = "The Azure side of a Cluster API Machine.")]
#[schemars(extend("required" = ["osDisk", "vmSize"]))]
pub(crate) struct AzureMachineSpec {
    /// Ties the machine to its Node. The controller sets it.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// The VM's size, such as `Standard_D2s_v3`.
    pub vm_size: String,
    /// The availability zone, if the Machine names none.
    pub failure_domain: String,
    /// The image to boot, from exactly one source. Defaults to Cluster API's community image.
    pub image: Option<Image>,
    /// The disk that it boots from.
    pub os_disk: OsDisk,
    /// Further disks, which are deleted with the machine.
    pub data_disks: Vec<DataDisk>,
    /// A line of `authorized_keys`, in base64. Defaults to a key whose private half nobody has.
    pub ssh_public_key: String,
    /// Tags for the VM, on top of the cluster's.
    pub additional_tags: Tags,
    /// Hardware features to turn on.
    pub additional_capabilities: Option<AdditionalCapabilities>,
    /// The VM's interfaces. Defaults to one, in the subnet of the machine's role.
    pub network_interfaces: Vec<NetworkInterface>,
    /// Whether it gets a public address of its own.
    #[serde(rename = "allocatePublicIP")]
    pub allocate_public_ip: bool,
    /// Whether it may pass on traffic for other addresses, as some CNI plugins need.
    #[serde(rename = "enableIPForwarding")]
    pub enable_ip_forwarding: bool,
    /// DNS servers for the first interface.
    pub dns_servers: Vec<String>,
    /// The kind of managed identity that the VM has.
    #[schemars(extend("default" = "None"))]
    pub identity: VmIdentity,
    /// For UserAssigned: the identities.
    pub user_assigned_identities: Vec<UserAssignedIdentity>,
    /// For SystemAssigned: the role that the identity is given.
    pub system_assigned_identity_role: Option<SystemAssignedRole>,
    /// Makes it a spot VM. `{}` takes the defaults.
    #[serde(rename = "spotVMOptions")]
    pub spot_vm_options: Option<SpotOptions>,
    /// Trusted launch, confidential computing and encryption at the host.
    pub security_profile: Option<SecurityProfile>,
    /// Defaults to boot diagnostics in storage that Azure manages.
    pub diagnostics: Option<Diagnostics>,
    /// Extensions to install.
    pub vm_extensions: Vec<VmExtension>,
    /// Forbids every extension on the VM.
    pub disable_extension_operations: Option<bool>,
    /// Set it to false for the extension that reports whether bootstrapping succeeded.
    #[serde(rename = "disableVMBootstrapExtension")]
    pub disable_vm_bootstrap_extension: Option<bool>,
    /// The id of a capacity reservation group to draw from.
    #[serde(rename = "capacityReservationGroupID")]
    pub capacity_reservation_group_id: String,
    /// The id of a Flexible scale set to join.
    #[serde(rename = "virtualMachineScaleSetID")]
    pub virtual_machine_scale_set_id: String,
    /// Deprecated: moved into `networkInterfaces`.
    pub subnet_name: String,
    /// Deprecated: moved into `networkInterfaces`.
    pub accelerated_networking: Option<bool>,
    /// Deprecated: moved into `systemAssignedIdentityRole`.
    pub role_assignment_name: String,
}

impl AzureMachineSpec {
    /// The text of `sshPublicKey`. Its base64 may be wrapped, as the `base64` command does.
    pub(crate) fn authorized_keys(&self) -> Option<String> {
        let encoded: String = self.ssh_public_key.split_whitespace().collect();
        let text = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    /// Fails unless everything that the VM is built from is there. A role's scope and definition
    /// may still be empty: they default to the cluster's subscription, which admission cannot see.
    pub(crate) fn require_defaults(&self) -> Result<(), Failure> {
        let role = self.system_assigned_identity_role.as_ref();
        let gaps = [
            ("spec.networkInterfaces", self.network_interfaces.is_empty()),
            ("spec.sshPublicKey", self.ssh_public_key.is_empty()),
            ("spec.dataDisks[].lun", self.data_disks.iter().any(|disk| disk.lun.is_none())),
            (
                "spec.systemAssignedIdentityRole.name",
                self.identity == VmIdentity::SystemAssigned
                    && role.is_none_or(|role| role.name.is_empty()),
            ),
        ];
        gaps.into_iter().find(|gap| gap.1).map_or(Ok(()), |gap| Err(not_defaulted(gap.0)))
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdditionalCapabilities {
    /// Whether Ultra disks can be attached. Defaults to true if a data disk is one.
    #[serde(rename = "ultraSSDEnabled")]
    pub ultra_ssd_enabled: Option<bool>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NetworkInterface {
    /// One of the cluster's subnets.
    pub subnet_name: String,
    /// How many private addresses it has. Defaults to 1.
    #[serde(rename = "privateIPConfigs")]
    pub private_ip_configs: i64,
    /// Defaults to true if the size supports it.
    pub accelerated_networking: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum VmIdentity {
    #[default]
    None,
    SystemAssigned,
    UserAssigned,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserAssignedIdentity {
    /// The identity's id, with or without `azure://` in front.
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SystemAssignedRole {
    /// The assignment's name, a UUID. Defaults to a random one.
    pub name: String,
    /// The role's id. Defaults to Contributor.
    #[serde(rename = "definitionID")]
    pub definition_id: String,
    /// The id of what the role covers. Defaults to the cluster's subscription.
    pub scope: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpotOptions {
    /// The most to pay, in US dollars an hour. Defaults to the regular price.
    pub max_price: Option<Quantity>,
    /// What eviction does. Defaults to Deallocate, or Delete with an ephemeral disk.
    pub eviction_policy: Option<EvictionPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum EvictionPolicy {
    Deallocate,
    Delete,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SecurityProfile {
    /// Whether the host encrypts the disks' caches and the temporary disk.
    pub encryption_at_host: Option<bool>,
    /// The kind of protected VM.
    pub security_type: Option<SecurityType>,
    /// Firmware features, which need a `securityType`.
    pub uefi_settings: Option<UefiSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum SecurityType {
    #[serde(rename = "ConfidentialVM")]
    ConfidentialVm,
    TrustedLaunch,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UefiSettings {
    /// Whether only signed code may boot.
    pub secure_boot_enabled: Option<bool>,
    /// Whether the VM has a virtual TPM.
    pub v_tpm_enabled: Option<bool>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Diagnostics {
    /// The console log and screenshot of the boot.
    pub boot: Option<BootDiagnostics>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BootDiagnostics {
    /// Where they are kept.
    #[serde_with(skip_apply)]
    pub storage_account_type: DiagnosticsStorage,
    /// For UserManaged: your storage account.
    pub user_managed: Option<UserManagedDiagnostics>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum DiagnosticsStorage {
    #[default]
    Managed,
    UserManaged,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserManagedDiagnostics {
    /// The account's blob endpoint.
    #[serde(rename = "storageAccountURI")]
    #[schemars(length(max = 1024), pattern("^https://"))]
    pub storage_account_uri: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "publisher", "version"]))]
pub(crate) struct VmExtension {
    /// The extension's name and type.
    pub name: String,
    /// Who publishes it.
    pub publisher: String,
    /// Its major and minor version.
    pub version: String,
    /// Its settings.
    pub settings: BTreeMap<String, String>,
    /// Settings that Azure encrypts, and never shows again.
    pub protected_settings: BTreeMap<String, String>,
}

/// How the machine is doing.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzureMachineStatus {
    /// What the controller last saw.
    pub conditions: Vec<Condition>,
    /// Whether it has been provisioned. This stays true; for health, read the Ready condition.
    pub ready: bool,
    /// The VM's name and addresses.
    pub addresses: Vec<Address>,
    /// The VM's provisioning state.
    pub vm_state: Option<String>,
    /// Set only when the VM is gone for good.
    pub failure_reason: Option<String>,
    /// The same, for people.
    pub failure_message: Option<String>,
    /// The Azure operations that are being waited for.
    pub long_running_operation_states: Vec<OperationState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Address {
    /// InternalDNS, InternalIP or ExternalIP.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name or address.
    pub address: String,
}
