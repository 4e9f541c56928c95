//! Address pairs, the one part of a template that its existing machines follow.

use std::sync::Arc;

use kube::Resource;
use plimsoll_kube::{Context, Key, Stopped};
use serde_json::{Value, json};

use super::Machines;
use crate::api::{OpenStackMachine, OpenStackMachineTemplate};
use crate::controllers::Shared;
use crate::controllers::access::is_taken_over;
use crate::controllers::annotations::{self, TEMPLATE_PAIRS};

const CLONED_FROM: &str = "cluster.x-k8s.io/cloned-from-name";
/// CAPO sends a template's pairs straight to Neutron, and notes here that it has.
const SENT_BY_PREDECESSOR: &str = "infrastructure.cluster.x-k8s.io/osmt-allowed-address-pairs";

/// Brings the machine's spec up to date with the template that it was cloned from, if that is left.
pub(super) async fn follow(shared: &Shared, cx: &mut Context<Machines>) -> Result<(), Stopped> {
    let machine = Arc::clone(&cx.object);
    let key =
        annotations::get(machine.meta(), CLONED_FROM).map(|it| Key::beside(machine.meta(), it));
    let template = key.and_then(|key| shared.templates.get(&cx.inputs, &key).ok().flatten());
    match template.and_then(|template| patch(&machine, &template)) {
        Some(patch) => cx.patch(patch).await,
        None => Ok(()),
    }
}

/// Each change to the template is passed on once, so an edit to one machine lasts until the next.
fn patch(machine: &OpenStackMachine, template: &OpenStackMachineTemplate) -> Option<Value> {
    let wanted = template.spec.template.spec.ports.iter();
    let wanted: Vec<_> = wanted.map(|port| &port.options.allowed_address_pairs).collect();
    let note = wanted.iter().any(|pairs| !pairs.is_empty()).then(|| json!(wanted).to_string());
    let noted = |key| annotations::get(machine.meta(), key);
    if noted(TEMPLATE_PAIRS) == note.as_deref() && noted(SENT_BY_PREDECESSOR).is_none() {
        return None;
    }
    let mut patch =
        json!({"metadata": {"annotations": {TEMPLATE_PAIRS: note, SENT_BY_PREDECESSOR: null}}});
    // CAPO 0.14 never passes pairs on, so what differs at a takeover is no change of the template.
    let is_new_to_us =
        is_taken_over::<Machines>(machine.meta()) && noted(annotations::PROJECT).is_none();
    if is_new_to_us && noted(SENT_BY_PREDECESSOR).is_none() {
        return Some(patch);
    }
    let mut ports = machine.spec.ports.clone();
    for (port, pairs) in ports.iter_mut().zip(wanted) {
        port.options.allowed_address_pairs.clone_from(pairs);
    }
    if ports != machine.spec.ports {
        patch["spec"] = json!({ "ports": ports });
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::tests::{MACHINE, MACHINE_TEMPLATE, sample};

    fn patch_of(own: &str, annotations: Value, templates: &str) -> Option<Value> {
        let ports = |pairs| format!("ports: [{{allowedAddressPairs: [{pairs}]}}]");
        let mut machine = sample(MACHINE, &[&ports(own)]);
        machine["metadata"]["annotations"] = annotations;
        let template = sample(MACHINE_TEMPLATE, &[&ports(templates)]);
        patch(&serde_json::from_value(machine).unwrap(), &serde_json::from_value(template).unwrap())
    }

    #[test]
    fn a_machines_own_pairs_last_until_its_template_changes() {
        let noted = json!({TEMPLATE_PAIRS: r#"[[{"ipAddress":"a"}]]"#});
        assert_eq!(patch_of("{ipAddress: own}", json!({}), ""), None);
        assert_eq!(patch_of("{ipAddress: own}", noted.clone(), "{ipAddress: a}"), None);
        assert_eq!(
            patch_of("{ipAddress: own}", noted, "").unwrap()["spec"],
            json!({"ports": [{}]})
        );
    }

    #[test]
    fn a_takeover_only_takes_note_of_the_templates_pairs() {
        let taken_over = json!({"plimsoll.infrastructure.cluster.x-k8s.io/taken-over": "true"});
        let patch = patch_of("{ipAddress: own}", taken_over, "{ipAddress: a}").unwrap();
        assert!(patch["metadata"]["annotations"][TEMPLATE_PAIRS].is_string());
        assert_eq!(patch.get("spec"), None);
    }

    #[test]
    fn what_capo_sent_to_neutron_reaches_the_spec() {
        let patch =
            patch_of("{ipAddress: old}", json!({SENT_BY_PREDECESSOR: "[null]"}), "").unwrap();
        assert_eq!(patch["spec"], json!({"ports": [{}]}));
        assert_eq!(patch["metadata"]["annotations"].get(SENT_BY_PREDECESSOR), Some(&Value::Null));
    }
}
