//! Cases at which the product once failed.

use clap::Parser;

use super::campaign;
use super::options::Options;

fn replay(case: &str) {
    let options = Options::parse_from(["", "--replay", case]);
    campaign(&options, |entry| entry.name == options.replay[0].scenario);
}

#[test]
fn a_list_that_lacks_what_was_just_made_brings_no_second() {
    replay("openstack create stale-list cloud POST volumes/demo-0-root #1");
}

#[test]
fn a_conflict_is_no_proof_that_an_object_has_been_deleted() {
    replay("openstack delete answer-409 kube DELETE openstackservers/demo-0 #1");
}

#[test]
fn a_secret_is_soon_released_after_a_conflict_that_no_change_explains() {
    replay("azure-their-group delete answer-409 kube PATCH secrets/cluster-identity #1");
}

#[test]
fn an_identity_is_soon_released_after_a_refusal() {
    replay(
        "azure-their-group delete answer-503 kube PATCH azureclusteridentities/cluster-identity #1",
    );
}

#[test]
fn an_identity_is_released_by_a_process_that_never_saw_its_cluster() {
    replay("azure-their-group delete kill-after kube PATCH azureclusters/demo #1");
}

#[test]
fn an_upgrade_prunes_though_a_move_has_dropped_the_inventory() {
    replay("modules change wipe-status runtime PATCH deployments/manager #1");
}

#[test]
fn a_deletion_removes_the_module_though_a_move_has_dropped_the_inventory() {
    replay("modules delete wipe-status runtime DELETE widgets/default #1");
}
