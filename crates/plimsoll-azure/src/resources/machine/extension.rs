//! A VM's extensions: the user's, and the one that reports on bootstrapping.

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::Site;
use crate::api::VmExtension;
use crate::client::{RECHECK, State, kind, reason};
use crate::cloud::{Found, Node, pruned};

/// Cluster API's bootstrap providers write this when they have succeeded.
const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";

impl VmExtension {
    /// As Azure spells them, with null for what is not set.
    pub(in crate::resources) fn properties(&self) -> Value {
        json!({
            "publisher": self.publisher,
            "type": self.name,
            "typeHandlerVersion": self.version,
            "settings": Some(&self.settings).filter(|it| !it.is_empty()),
            "protectedSettings": Some(&self.protected_settings).filter(|it| !it.is_empty()),
        })
    }
}

impl Site<'_> {
    /// Whether the bootstrap extension is asked for. It is published only in the public cloud.
    pub(crate) fn reports_bootstrap(&self) -> bool {
        self.spec.disable_vm_bootstrap_extension == Some(false)
            && self.spec.disable_extension_operations != Some(true)
            && ["", "AzurePublicCloud"].contains(&self.cluster.azure_environment.as_str())
    }

    /// It succeeds if the machine has bootstrapped within five minutes.
    pub(crate) fn bootstrap_extension(&self, is_arm: bool) -> VmExtension {
        let (system, version, command) = if self.spec.os_disk.is_windows() {
            let script = format!(
                "foreach ($try in 1..60) {{ if (Test-Path '{SENTINEL}') {{ exit 0 }}; Start-Sleep 5 }}; exit 1"
            );
            ("Windows", "1.0", format!("powershell.exe -Command \"{script}\""))
        } else {
            let wait =
                format!("for try in $(seq 60); do [ -f {SENTINEL} ] && exit 0; sleep 5; done");
            (
                "Linux",
                if is_arm { "1.1" } else { "1.0" },
                format!("{wait}; echo 'bootstrapping did not succeed: see the boot log'; exit 1"),
            )
        };
        VmExtension {
            name: format!("CAPZ.{system}.Bootstrapping"),
            publisher: "Microsoft.Azure.ContainerUpstream".into(),
            version: version.into(),
            protected_settings: [("commandToExecute".into(), command)].into(),
            ..VmExtension::default()
        }
    }

    /// Azure never shows protected settings, so they cannot be compared. Instead `revision` counts
    /// the edits of the extension, and is stored with it.
    pub(crate) fn extension(&self, extension: &VmExtension, revision: u64) -> Node<'_> {
        let revision = (revision > 0).then(|| revision.to_string());
        let mut properties = extension.properties();
        properties["forceUpdateTag"] = json!(revision);
        let body = pruned(json!({"location": self.cluster.location, "properties": properties}));
        let is_outdated = move |found: &Value| {
            revision.as_ref().is_some_and(|it| found["properties"]["forceUpdateTag"] != *it)
        };
        let (wanted, was_edited) = (body.clone(), is_outdated.clone());
        let update = move |found: &mut Value| {
            if is_outdated(found) || State::of(found) == State::Failed {
                found.clone_from(&wanted);
            }
            Ok(())
        };
        // A script that failed is not run again, unless it was edited or the fault was Azure's.
        let check = move |found: &Found| match &found.setback {
            _ if found.state() != State::Failed || was_edited(found) => Ok(()),
            Some(Failure::Transient(_)) => Ok(()),
            Some(failure) => Err(failure.clone()),
            None => Err(Failure::permanent(
                reason::PROVISIONING_FAILED,
                format!("{} has failed", found.id.label()),
            )
            .again_in(RECHECK)),
        };
        Node::wanted(self.vm.child(&kind::EXTENSION, &extension.name), move || Ok(body.clone()))
            .checking(check)
            .updating(update)
    }
}
