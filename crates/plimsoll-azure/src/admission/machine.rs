//! What makes an AzureMachine's spec impossible.

use plimsoll_kube::Findings;
use plimsoll_kube::findings::each;
use ssh_key::AuthorizedKeys;

use super::text;
use crate::api::{
    AzureMachine, AzureMachineSpec, AzureMachineTemplate, Caching, DiagnosticsStorage, Image,
    ManagedDisk, OsDisk, SecurityEncryption, SecurityType, VmIdentity,
};

const STORAGE: [&str; 7] = [
    "Standard_LRS",
    "StandardSSD_LRS",
    "StandardSSD_ZRS",
    "Premium_LRS",
    "Premium_ZRS",
    "PremiumV2_LRS",
    "UltraSSD_LRS",
];
/// Of interfaces, data disks, identities and extensions. No size takes more disks.
const MOST_ITEMS: usize = 64;

pub(super) fn check(machine: &AzureMachine, findings: &mut Findings) {
    check_spec("spec", "spec", &machine.spec, findings);
}

pub(super) fn check_template(template: &AzureMachineTemplate, findings: &mut Findings) {
    let (at, spec) = ("spec.template.spec", &template.spec.template.spec);
    check_spec(at, at, spec, findings);
    let role = spec.system_assigned_identity_role.as_ref();
    for (field, is_set) in [
        ("providerID", !spec.provider_id.is_empty()),
        ("roleAssignmentName", !spec.role_assignment_name.is_empty()),
        ("systemAssignedIdentityRole.name", role.is_some_and(|role| !role.name.is_empty())),
    ] {
        if is_set {
            findings.refuse(&format!("{at}.{field}"), "cannot be shared by a template's machines");
        }
    }
}

/// A pool has its identity and its tags at `outer`, and the rest at `at`.
pub(super) fn check_spec(outer: &str, at: &str, spec: &AzureMachineSpec, findings: &mut Findings) {
    let lists = [
        (at, "dataDisks", spec.data_disks.len()),
        (at, "networkInterfaces", spec.network_interfaces.len()),
        (outer, "userAssignedIdentities", spec.user_assigned_identities.len()),
        (at, "vmExtensions", spec.vm_extensions.len()),
    ];
    let fits =
        |(at, list, count)| text::at_most(findings, &format!("{at}.{list}"), count, MOST_ITEMS);
    if !lists.into_iter().all(fits) {
        return;
    }
    spec.image.iter().for_each(|image| check_image(&format!("{at}.image"), image, findings));
    check_os_disk(&format!("{at}.osDisk"), &spec.os_disk, findings);
    check_data_disks(&format!("{at}.dataDisks"), spec, findings);
    check_confidential(&format!("{at}.securityProfile"), spec, findings);
    check_identity(outer, spec, findings);
    check_network(at, spec, findings);
    text::tags(findings, &format!("{outer}.additionalTags"), &spec.additional_tags);

    let keys = spec.authorized_keys().unwrap_or_default();
    if !AuthorizedKeys::new(&keys).any(|entry| entry.is_ok()) {
        // Not quoted, in case it is the private key.
        findings.refuse(&format!("{at}.sshPublicKey"), "is not the base64 of an SSH public key");
    }
    if let Some(boot) = spec.diagnostics.as_ref().and_then(|it| it.boot.as_ref())
        && boot.user_managed.is_some()
            != (boot.storage_account_type == DiagnosticsStorage::UserManaged)
    {
        let field = format!("{at}.diagnostics.boot.userManaged");
        findings.refuse(&field, "goes with the storageAccountType UserManaged, and only with it");
    }
    for (field, id, kind) in [
        ("capacityReservationGroupID", &spec.capacity_reservation_group_id, ""),
        (
            "virtualMachineScaleSetID",
            &spec.virtual_machine_scale_set_id,
            "Microsoft.Compute/virtualMachineScaleSets",
        ),
    ] {
        if !id.is_empty() {
            text::resource_id(findings, &format!("{at}.{field}"), id, kind);
        }
    }
    let extensions = format!("{at}.vmExtensions");
    if spec.disable_extension_operations == Some(true) && !spec.vm_extensions.is_empty() {
        findings.refuse(&extensions, "cannot be set beside disableExtensionOperations");
    }
    let names = || each(&extensions, &spec.vm_extensions).map(|(at, it)| (at + ".name", &it.name));
    names().for_each(|(field, name)| text::name(findings, &field, name));
    text::unique(findings, names());
}

fn check_image(at: &str, image: &Image, findings: &mut Findings) {
    let sources = [
        !image.id.is_empty(),
        image.marketplace.is_some(),
        image.compute_gallery.is_some(),
        image.shared_gallery.is_some(),
    ];
    if sources.iter().filter(|is_set| **is_set).count() != 1 {
        findings
            .refuse(at, "needs exactly one of id, marketplace, computeGallery and sharedGallery");
    }
    if let Some(gallery) = &image.compute_gallery
        && gallery.subscription_id.is_empty() != gallery.resource_group.is_empty()
    {
        let reason = "needs both subscriptionID and resourceGroup, or neither";
        findings.refuse(&format!("{at}.computeGallery"), reason);
    }
}

fn check_storage(at: &str, disk: &ManagedDisk, findings: &mut Findings) {
    let field = format!("{at}.managedDisk.storageAccountType");
    text::one_of(findings, &field, &disk.storage_account_type, &STORAGE);
}

fn check_os_disk(at: &str, disk: &OsDisk, findings: &mut Findings) {
    text::one_of(findings, &format!("{at}.osType"), &disk.os_type, &["Linux", "Windows"]);
    if let Some(size) = disk.disk_size_gb {
        text::within(findings, &format!("{at}.diskSizeGB"), size, 1..=2048);
    }
    let Some(managed) = &disk.managed_disk else { return };
    check_storage(at, managed, findings);
    let mut refuse = |field, reason| findings.refuse(&format!("{at}.managedDisk.{field}"), reason);
    if managed.is_ultra() {
        refuse("storageAccountType", "an Ultra disk cannot be booted from");
    }
    if managed.disk_encryption_set.is_some() && disk.diff_disk_settings.is_some() {
        refuse("diskEncryptionSet", "cannot be set for an ephemeral disk");
    }
    if managed.security_profile.as_ref().is_some_and(|it| it.disk_encryption_set.is_some())
        && disk.security_encryption() != Some(SecurityEncryption::DiskWithVmGuestState)
    {
        refuse("securityProfile.diskEncryptionSet", "needs the type DiskWithVMGuestState");
    }
}

fn check_data_disks(list: &str, spec: &AzureMachineSpec, findings: &mut Findings) {
    let disks = || each(list, &spec.data_disks);
    for (at, disk) in disks() {
        text::name(findings, &format!("{at}.nameSuffix"), &disk.name_suffix);
        text::within(findings, &format!("{at}.diskSizeGB"), disk.disk_size_gb, 4..=32767);
        text::within(findings, &format!("{at}.lun"), disk.lun.unwrap_or_default(), 0..=63);
        disk.managed_disk.iter().for_each(|managed| check_storage(&at, managed, findings));
        if disk.is_ultra() && disk.caching_type != Some(Caching::None) {
            findings.refuse(&format!("{at}.cachingType"), "must be None for an Ultra disk");
        }
    }
    let suffixes = disks().map(|(at, it)| (at + ".nameSuffix", it.name_suffix.as_str()));
    text::unique(findings, [(String::new(), "OSDisk")].into_iter().chain(suffixes));
    text::unique(findings, disks().filter_map(|(at, it)| Some((at + ".lun", it.lun?.to_string()))));
}

fn check_confidential(at: &str, spec: &AzureMachineSpec, findings: &mut Findings) {
    let Some(encryption) = spec.os_disk.security_encryption() else { return };
    let profile = spec.security_profile.clone().unwrap_or_default();
    let uefi = profile.uefi_settings.unwrap_or_default();
    let whole_disk = encryption == SecurityEncryption::DiskWithVmGuestState;
    for (field, value, is_wrong) in [
        (
            "securityType",
            "ConfidentialVM",
            profile.security_type != Some(SecurityType::ConfidentialVm),
        ),
        ("uefiSettings.vTpmEnabled", "true", uefi.v_tpm_enabled != Some(true)),
        (
            "uefiSettings.secureBootEnabled",
            "true",
            whole_disk && uefi.secure_boot_enabled != Some(true),
        ),
        ("encryptionAtHost", "false", whole_disk && profile.encryption_at_host == Some(true)),
    ] {
        if is_wrong {
            let reason = format_args!("must be {value} for the OS disk's securityEncryptionType");
            findings.refuse(&format!("{at}.{field}"), reason);
        }
    }
}

fn check_identity(at: &str, spec: &AzureMachineSpec, findings: &mut Findings) {
    let list = format!("{at}.userAssignedIdentities");
    if spec.user_assigned_identities.is_empty() == (spec.identity == VmIdentity::UserAssigned) {
        findings.refuse(&list, "goes with the identity UserAssigned, and only with it");
    }
    for (at, identity) in each(&list, &spec.user_assigned_identities) {
        text::resource_id(findings, &format!("{at}.providerID"), &identity.provider_id, "");
    }
    let (field, role) =
        (format!("{at}.systemAssignedIdentityRole"), &spec.system_assigned_identity_role);
    let (name, old_name) =
        (role.as_ref().map_or("", |role| &role.name), &spec.role_assignment_name);
    if spec.identity != VmIdentity::SystemAssigned && (role.is_some() || !old_name.is_empty()) {
        findings.refuse(&field, "needs the identity SystemAssigned");
    }
    if !name.is_empty() && !old_name.is_empty() {
        findings.refuse(&format!("{field}.name"), "cannot be set beside roleAssignmentName");
    }
    if !name.is_empty() && uuid::Uuid::try_parse(name).is_err() {
        findings.refuse_value(&format!("{field}.name"), name, "is not a UUID");
    }
}

fn check_network(at: &str, spec: &AzureMachineSpec, findings: &mut Findings) {
    let list = format!("{at}.networkInterfaces");
    let deprecated = !spec.subnet_name.is_empty() || spec.accelerated_networking.is_some();
    if deprecated && !spec.network_interfaces.is_empty() {
        findings.refuse(&list, "cannot be set beside subnetName or acceleratedNetworking");
    }
    for (at, interface) in each(&list, &spec.network_interfaces) {
        let field = format!("{at}.privateIPConfigs");
        text::within(findings, &field, interface.private_ip_configs, 1..=256);
    }
    for (field, server) in each(&format!("{at}.dnsServers"), &spec.dns_servers) {
        if server != "AzureProvidedDNS" {
            findings.address(&field, server);
        }
    }
}
