//! The defaults of an AzureMachinePool: those of a machine.

use super::machine;
use crate::api::{AzureMachinePoolSpec, AzureMachineSpec};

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
    // CAPZ gives a pool's disks no defaults, and adding them now would replace its instances.
    let has_disks_built = |it: &AzureMachineSpec| {
        it.require_defaults().is_ok() && it.data_disks == template.data_disks
    };
    if !stored.as_ref().is_some_and(has_disks_built) {
        template.data_disks = filled.data_disks;
    }
}
