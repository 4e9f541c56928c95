//! A machine's disks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_unset;

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["osType"]))]
pub(crate) struct OsDisk {
    /// Linux or Windows.
    #[schemars(extend("default" = "Linux"))]
    pub os_type: String,
    /// Up to 2048. Defaults to the image's size.
    #[serde(rename = "diskSizeGB")]
    pub disk_size_gb: Option<i32>,
    /// The disk's storage and encryption.
    pub managed_disk: Option<ManagedDisk>,
    /// Makes the disk ephemeral: it then lives on the VM's host.
    pub diff_disk_settings: Option<DiffDiskSettings>,
    /// How the host caches it.
    #[schemars(extend("default" = "None"))]
    pub caching_type: Caching,
}

impl OsDisk {
    pub(crate) fn is_windows(&self) -> bool {
        self.os_type == "Windows"
    }

    /// How a confidential VM's disk is encrypted.
    pub(crate) fn security_encryption(&self) -> Option<SecurityEncryption> {
        self.managed_disk.as_ref()?.security_profile.as_ref()?.security_encryption_type
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["diskSizeGB", "nameSuffix"]))]
pub(crate) struct DataDisk {
    /// The disk is called `<vm>_<nameSuffix>`.
    pub name_suffix: String,
    /// From 4 to 32767.
    #[serde(rename = "diskSizeGB")]
    pub disk_size_gb: i32,
    /// The disk's storage and encryption.
    pub managed_disk: Option<ManagedDisk>,
    /// Its slot, from 0 to 63. Defaults to the lowest that is free.
    pub lun: Option<i32>,
    /// How the host caches it. Defaults to ReadWrite, or None for an Ultra disk.
    pub caching_type: Option<Caching>,
}

impl DataDisk {
    pub(crate) fn is_ultra(&self) -> bool {
        self.managed_disk.as_ref().is_some_and(ManagedDisk::is_ultra)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Caching {
    #[default]
    None,
    ReadOnly,
    ReadWrite,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedDisk {
    /// The kind of storage, such as `Premium_LRS`.
    pub storage_account_type: String,
    /// Encrypts the disk with your own key.
    pub disk_encryption_set: Option<DiskEncryptionSet>,
    /// Encryption for a confidential VM.
    pub security_profile: Option<DiskSecurityProfile>,
}

impl ManagedDisk {
    pub(crate) fn is_ultra(&self) -> bool {
        self.storage_account_type == "UltraSSD_LRS"
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DiskEncryptionSet {
    /// The encryption set's id.
    pub id: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DiskSecurityProfile {
    /// Whether only the guest state is encrypted, or the disk as well.
    pub security_encryption_type: Option<SecurityEncryption>,
    /// Your own key, for DiskWithVMGuestState.
    pub disk_encryption_set: Option<DiskEncryptionSet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum SecurityEncryption {
    #[serde(rename = "VMGuestStateOnly")]
    VmGuestStateOnly,
    #[serde(rename = "DiskWithVMGuestState")]
    DiskWithVmGuestState,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["option"]))]
pub(crate) struct DiffDiskSettings {
    /// Always Local.
    #[schemars(extend("enum" = ["Local"]))]
    pub option: String,
    /// Which of the host's disks holds it.
    #[schemars(extend("enum" = ["CacheDisk", "NvmeDisk", "ResourceDisk"]))]
    pub placement: String,
}
