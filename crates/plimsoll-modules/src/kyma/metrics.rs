//! The predecessor's metrics, which dashboards and alerts already read.

use kube::ResourceExt;
use plimsoll_core::{Outcome, Pass};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::dialect::{CATALOG, CRDS, PULL_SECRET, RUNTIME, TWIN};
use crate::api::names::{annotation_of, label_of};
use crate::api::{Kyma, ModuleStatus, State};
use crate::fleet::Requeues;

/// A module can also be the last, which a Kyma or a mandatory module cannot.
const STATES: [State; 6] = [
    State::Ready,
    State::Processing,
    State::Error,
    State::Deleting,
    State::Warning,
    State::Unmanaged,
];

type Labels = Vec<(&'static str, String)>;
type States = Family<Labels, Gauge>;

#[derive(Default)]
pub(super) struct Metrics {
    kymas: States,
    modules: States,
    mandatory: States,
    requeues: Requeues,
    pub mandatory_count: Gauge,
    pub policy_read: Gauge,
}

/// The series of one Kyma or module. They go when this does, so none outlives its object.
pub(super) struct Shown {
    family: States,
    labels: Labels,
}

impl Metrics {
    pub(super) fn register(registry: &plimsoll_kube::Metrics) -> Self {
        let it = Self { requeues: Requeues::of(registry), ..Self::default() };
        let name = |name| format!("lifecycle_mgr_{name}");
        let states =
            [("kyma", &it.kymas), ("module", &it.modules), ("mandatory_module", &it.mandatory)];
        for (of, family) in states {
            let help = format!("1 for the current state of each {}", of.replace('_', " "));
            registry.register(format!("lifecycle_mgr_{of}_state"), help, family.clone());
        }
        let help = "The number of mandatory modules";
        registry.register(name("mandatory_modules"), help, it.mandatory_count.clone());
        let help = "1 if the maintenance policy can be read";
        registry.register(
            name("maintenance_window_config_read_success"),
            help,
            it.policy_read.clone(),
        );
        it
    }

    /// Replaces `shown` with what is stored of a Kyma, and with its mandatory modules.
    pub(super) fn show(&self, shown: &mut Vec<Shown>, kyma: &Kyma, mandatory: &[ModuleStatus]) {
        let Some(status) = &kyma.status else { return };
        let domain = annotation_of(&kyma.metadata, "skr-domain").unwrap_or_default();
        let instance = label_of(&kyma.metadata, "kyma-project.io/instance-id").unwrap_or_default();
        let own = [
            ("kyma_name", kyma.name_any()),
            ("shoot", domain.split('.').next().unwrap_or_default().into()),
            ("instance_id", instance.into()),
        ];
        let of = |module: &ModuleStatus, rest: &[_]| {
            [&[("module_name", module.name.clone())], rest].concat()
        };

        let mut series = vec![(&self.kymas, own.to_vec(), status.state, &STATES[..5])];
        series.extend(
            status.modules.iter().map(|it| (&self.modules, of(it, &own), it.state, &STATES[..])),
        );
        series.extend(
            mandatory.iter().map(|it| (&self.mandatory, of(it, &own[..1]), it.state, &STATES[..5])),
        );
        // A series that stays is never removed, lest a scrape should miss it.
        shown.retain(|old| series.iter().any(|(_, labels, ..)| *labels == old.labels));
        for (family, labels, current, states) in series {
            for state in states {
                family.get_or_create(&with_state(&labels, *state)).set((*state == current).into());
            }
            if shown.iter().all(|old| old.labels != labels) {
                shown.push(Shown { family: family.clone(), labels });
            }
        }
    }

    pub(super) fn count_failures(&self, pass: &Pass) {
        for (part, _) in pass.steps().iter().filter(|(_, it)| matches!(it, Outcome::Failed(_))) {
            let reason = match *part {
                RUNTIME => "sync_context_retrieval",
                CRDS => "crds_sync",
                PULL_SECRET => "image_pull_secret_sync",
                CATALOG => "module_catalog_sync",
                TWIN => "status_sync_to_remote",
                _ => "manifest_reconciliation",
            };
            self.requeues.count(reason, true);
        }
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        for state in STATES {
            self.family.remove(&with_state(&self.labels, state));
        }
    }
}

fn with_state(labels: &Labels, state: State) -> Labels {
    [labels.as_slice(), &[("state", format!("{state:?}"))]].concat()
}
