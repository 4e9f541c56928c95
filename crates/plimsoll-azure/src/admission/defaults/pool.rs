//! The defaults of an AzureMachinePool: those of a machine.

use super::machine;
use crate::api::AzureMachinePoolSpec;

pub(in crate::admission) fn fill(
    spec: &mut AzureMachinePoolSpec,
    stored: Option<&AzureMachinePoolSpec>,
) {
    let (mut filled, stored) = (spec.as_machine(), stored.map(AzureMachinePoolSpec::as_machine));
    machine::fill(&mut filled, stored.as_ref());
    spec.provider_id = filled.provider_id;
    spec.system_assigned_identity_role = filled.system_assigned_identity_role;
    spec.role_assignment_name = filled.role_assignment_name;

    let template = &mut spec.template;
    template.ssh_public_key = filled.ssh_public_key;
    template.diagnostics = filled.diagnostics;
    template.spot_vm_options = filled.spot_vm_options;
    template.network_interfaces = filled.network_interfaces;
    template.subnet_name = filled.subnet_name;
    template.accelerated_networking = filled.accelerated_networking;
    // CAPZ leaves the caching of a pool's disks to Azure.
    for (disk, filled) in template.data_disks.iter_mut().zip(filled.data_disks) {
        disk.lun = filled.lun;
        if disk.is_ultra() {
            disk.caching_type = filled.caching_type;
        }
    }
}
