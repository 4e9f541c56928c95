//! Brings the Manifests of one Kyma in line with its modules, and says how each is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::ResourceExt;
use plimsoll_core::{Failure, Impact, Outcome, Pass};
use plimsoll_kube::{Inputs, Key};
use serde_json::json;

use super::Kymas;
use super::dialect::{self, MANDATORY, MODULES};
use super::manifests::{self, Order};
use super::resolve::{
    Catalog, DEFAULT_CHANNEL, NOT_ALLOWED, Release, UNKNOWN_MODULE, is_downgrade,
};
use super::timing::{Delay, Rollouts};
use crate::api::names::{annotation, annotation_of, is_on, label, label_of};
use crate::api::{CustomResourcePolicy, Kyma, KymaSpec, Manifest, Module, ModuleStatus, State};
use crate::fleet::Fleet;

/// One pass over one Kyma's modules.
pub(super) struct Modules<'a> {
    pub kymas: &'a Kymas,
    pub kyma: &'a Kyma,
    pub inputs: &'a Inputs,
    pub catalog: &'a Catalog<'a>,
    pub rollouts: &'a Rollouts,
    /// The Kyma's Manifests, by module.
    pub installed: BTreeMap<String, Arc<Manifest>>,
}

/// How one module fared.
#[derive(Default)]
struct Report {
    entry: ModuleStatus,
    outcomes: Vec<Outcome>,
    again_in: Option<Duration>,
}

impl From<ModuleStatus> for Report {
    fn from(entry: ModuleStatus) -> Self {
        Self { outcomes: vec![dialect::outcome(&entry)], entry, again_in: None }
    }
}

/// The entry that a module had after the last pass.
pub(super) fn previous<'a>(kyma: &'a Kyma, module: &str) -> Option<&'a ModuleStatus> {
    kyma.status.as_ref()?.modules.iter().find(|entry| entry.name == module)
}

/// A Manifest that somebody merely labelled with the Kyma's name is not the Kyma's to remove.
fn is_ours(kyma: &Kyma, module: &str, manifest: &Manifest) -> bool {
    let owners = manifest.owner_references();
    is_recorded(kyma, module, manifest)
        || owners.iter().any(|it| Some(&it.uid) == kyma.metadata.uid.as_ref())
}

fn is_recorded(kyma: &Kyma, module: &str, manifest: &Manifest) -> bool {
    let recorded = previous(kyma, module).and_then(|it| it.manifest.as_ref()?.metadata.as_ref());
    recorded.is_some_and(|it| it.name == manifest.metadata.name)
}

/// One Manifest for each module. Found by its label, it survives a change of component name.
pub(super) fn by_module(kyma: &Kyma, all: &[Arc<Manifest>]) -> BTreeMap<String, Arc<Manifest>> {
    let mut found = BTreeMap::new();
    for manifest in all {
        if let Some(module) = label_of(&manifest.metadata, label::MODULE_NAME)
            && (is_recorded(kyma, module, manifest) || !found.contains_key(module))
        {
            found.insert(module.to_owned(), Arc::clone(manifest));
        }
    }
    found
}

pub(super) fn is_mandatory(manifest: &Manifest) -> bool {
    is_on(label_of(&manifest.metadata, label::MANDATORY_MODULE))
}

fn is_unmanaged(manifest: &Manifest) -> bool {
    is_on(annotation_of(&manifest.metadata, annotation::UNMANAGED))
}

impl Modules<'_> {
    /// Returns the entries of `status.modules`, by name.
    pub(super) async fn reconcile(&self, spec: &KymaSpec, pass: &mut Pass) -> Vec<ModuleStatus> {
        let listed: BTreeSet<_> = spec.modules.iter().map(|module| &module.name).collect();
        let dropped = self.installed.iter().filter(|(name, manifest)| {
            let mandatory = is_mandatory(manifest) || self.catalog.is_mandatory(name);
            !listed.contains(name) && !mandatory && is_ours(self.kyma, name, manifest)
        });
        let (mut reports, removals) = tokio::join!(
            join_all(spec.modules.iter().map(|module| self.keep(module, &spec.channel))),
            join_all(dropped.map(|(name, manifest)| self.remove(name, manifest))),
        );
        reports.extend(removals);
        reports.sort_by(|one, other| one.entry.name.cmp(&other.entry.name));

        for name in self.no_longer_mandatory().filter(|name| !listed.contains(name)) {
            let message = format!(
                "{name} (Warning): it is no longer mandatory; list it in the Kyma, or delete its Manifest"
            );
            let failure = Failure::permanent("NoLongerMandatory", message);
            pass.report(MANDATORY, failure.with_impact(Impact::Serving));
        }
        pass.report(MODULES, Outcome::Done);
        let record = |Report { entry, outcomes, again_in }| {
            outcomes.into_iter().for_each(|outcome| pass.report(MODULES, outcome));
            again_in.into_iter().for_each(|delay| pass.fresh_for(delay));
            entry
        };
        reports.into_iter().map(record).collect()
    }

    /// Modules that were installed as mandatory, and have channels now.
    fn no_longer_mandatory(&self) -> impl Iterator<Item = &String> {
        let is_stranded = |(name, manifest): &(&String, &Arc<Manifest>)| {
            is_mandatory(manifest)
                && manifest.metadata.deletion_timestamp.is_none()
                && self.catalog.metas.get(*name).is_some_and(|meta| meta.spec.mandatory.is_none())
        };
        self.installed.iter().filter(is_stranded).map(|(name, _)| name)
    }

    /// The runtime's users did not ask for these, so only their failures show in its status.
    pub(super) async fn install_mandatory(&self, pass: &mut Pass) {
        let install = async |(name, release): (&str, Result<Release, Failure>)| {
            let installed = async {
                let manifest = self.write(&release?, CustomResourcePolicy::CreateAndDelete).await?;
                // Its ModuleReleaseMeta may have been let go while this was being created.
                let key = Key::beside(&self.kyma.metadata, name);
                if self.kymas.metas.get(self.inputs, &key)?.is_none() {
                    self.kymas.fleet.manifests.delete(&manifest).await?;
                }
                Ok::<_, Failure>(dialect::outcome(&dialect::entry(name, &manifest)))
            };
            installed.await.unwrap_or_else(|failure| failure.context(name).into())
        };
        let mut installs = Vec::new();
        for module in self.catalog.mandatory() {
            installs.push(install(module));
        }
        let outcomes = join_all(installs).await;
        for failure in outcomes.into_iter().filter(|it| matches!(it, Outcome::Failed(_))) {
            pass.report(MANDATORY, failure);
        }
    }

    async fn keep(&self, module: &Module, default_channel: &str) -> Report {
        let (name, live) = (module.name.as_str(), self.installed.get(&module.name));
        let channels = [module.channel.as_deref().unwrap_or_default(), default_channel];
        let channel = channels.into_iter().find(|it| !it.is_empty()).unwrap_or(DEFAULT_CHANNEL);
        let mut entry = match live.filter(|_| !self.catalog.is_mandatory(name)) {
            Some(live) => self.entry(name, live),
            None => ModuleStatus {
                name: name.into(),
                state: State::Processing,
                message: Some("its Manifest is being created".into()),
                channel: Some(channel.into()),
                version: self.left_running(name).cloned(),
                ..ModuleStatus::default()
            },
        };
        let leaving = !module.managed || live.is_some_and(|live| is_unmanaged(live));
        if leaving && !self.catalog.is_mandatory(name) {
            return self.unmanage(entry, live).await;
        }
        let converged = self.converge(name, channel, module.custom_resource_policy).await;
        if let Err(failure) = self.restrain(module, &converged).await {
            return hindered(entry, failure.context("cannot update its Manifest"));
        }
        match converged {
            Ok(Ok(manifest)) => self.entry(name, &manifest).into(),
            Ok(Err(Delay { lasts, maintenance, explanation })) => {
                entry.maintenance = maintenance;
                entry.message.get_or_insert(explanation);
                Report { again_in: Some(lasts), ..entry.into() }
            }
            Err(failure) => hindered(entry, failure),
        }
    }

    /// What has to reach a Manifest even while its version stays: the policy that protects its
    /// resource, and whether it may still have the control plane's Secrets.
    async fn restrain(
        &self,
        module: &Module,
        converged: &Result<Result<Arc<Manifest>, Delay>, Failure>,
    ) -> Result<(), Failure> {
        let written = converged.as_ref().ok().and_then(|it| it.as_ref().ok());
        let live = written.or(self.installed.get(&module.name));
        let Some(live) = live.filter(|_| !self.catalog.is_mandatory(&module.name)) else {
            return Ok(());
        };
        let was_barred = annotation_of(&live.metadata, annotation::NOT_ALLOWED).is_some();
        let is_barred = match converged {
            Ok(_) => false,
            Err(failure) => was_barred || failure.why().reason() == NOT_ALLOWED,
        };
        let policy = module.custom_resource_policy;
        if (was_barred, live.spec.custom_resource_policy) == (is_barred, policy) {
            return Ok(());
        }
        let patch = json!({
            "metadata": {"annotations": {annotation::NOT_ALLOWED: is_barred.then_some("true")}},
            "spec": {"customResourcePolicy": policy},
        });
        self.kymas.fleet.manifests.patch(live, patch).await.map(drop)
    }

    /// The version that still runs of a module whose Manifest went when it was unmanaged.
    fn left_running(&self, module: &str) -> Option<&String> {
        let last = previous(self.kyma, module).filter(|it| it.manifest.is_none());
        last.filter(|_| !self.installed.contains_key(module))?.version.as_ref()
    }

    /// The Manifest as it now is, or why its upgrade has to wait.
    async fn converge(
        &self,
        module: &str,
        channel: &str,
        policy: CustomResourcePolicy,
    ) -> Result<Result<Arc<Manifest>, Delay>, Failure> {
        let live = self.installed.get(module);
        let release = self.catalog.release(module, channel).map_err(|failure| {
            let serves = live.is_some() && failure.why().reason() == UNKNOWN_MODULE;
            if serves { failure.with_impact(Impact::Serving) } else { failure }
        })?;
        let running =
            live.and_then(|live| live.spec.version.as_ref()).or(self.left_running(module));
        if let Some(version) = running.filter(|it| **it != release.version) {
            if is_downgrade(version, &release.version) {
                let lower = &release.version;
                let message = format!("it stays at {version}, as {channel} has only {lower}");
                let refusal = Failure::permanent("DowngradeRefused", message);
                return Err(refusal.with_impact(Impact::Serving));
            }
            if let Some(live) = live
                && let Some(delay) = self.delay(live, &release)?
            {
                return Ok(Err(delay));
            }
        }
        self.write(&release, policy).await.map(Ok)
    }

    async fn write(
        &self,
        release: &Release,
        policy: CustomResourcePolicy,
    ) -> Result<Arc<Manifest>, Failure> {
        let Kymas { fleet: Fleet { registry, manifests, .. }, options, .. } = self.kymas;
        let live = self.installed.get(&release.module);
        // A module that stays as it is needs nothing from the registry.
        let repo = registry.repo(self.inputs).await;
        let is_current = live.is_some_and(|live| {
            let moved = repo.is_ok_and(|repo| live.spec.install.source["repo"] != repo);
            live.spec.version.as_ref() == Some(&release.version) && !moved
        });
        let descriptor = match is_current {
            true => None,
            false => {
                Some(registry.descriptor(self.inputs, &release.component, &release.version).await?)
            }
        };
        let order =
            Order { kyma: self.kyma, release, policy, sync_namespace: &options.sync_namespace };
        let wanted = order.manifest(live.map(Arc::as_ref), descriptor.as_deref());
        let written = match live.map(|live| (live, manifests::patch(live, &wanted))) {
            Some((live, None)) => return Ok(Arc::clone(live)),
            Some((live, Some(patch))) => manifests.patch(live, patch).await,
            None => manifests.create(&wanted).await,
        };
        let name = wanted.name_any();
        let written =
            written.map_err(|it| it.context(format_args!("cannot write Manifest {name}")))?;
        // Names are cut short, so those of a Kyma with a very long name can collide.
        let differs = |key| label_of(&written.metadata, key) != label_of(&wanted.metadata, key);
        if [label::KYMA_NAME, label::MODULE_NAME].into_iter().any(differs) {
            let message = format!("the Manifest {name} belongs to another Kyma or module");
            return Err(Failure::permanent("NotOurs", message).again_in(Duration::from_mins(1)));
        }
        Ok(written)
    }

    async fn unmanage(&self, mut entry: ModuleStatus, live: Option<&Arc<Manifest>>) -> Report {
        let Some(live) = live else {
            let last = previous(self.kyma, &entry.name).cloned().unwrap_or_default();
            let ModuleStatus { version, ocm_component_name, fqdn, .. } = last;
            let (state, message) = (State::Unmanaged, None);
            return ModuleStatus { state, message, version, ocm_component_name, fqdn, ..entry }
                .into();
        };
        let mark = json!({"metadata": {"annotations": {annotation::UNMANAGED: "true"}}});
        if !is_unmanaged(live)
            && let Err(failure) = self.kymas.fleet.manifests.patch(live, mark).await
        {
            return hindered(entry, failure.context("cannot mark its Manifest as unmanaged"));
        }
        if entry.state != State::Error {
            entry.state = State::Processing;
            entry.message = Some("it is being handed over to the runtime's users".into());
        }
        entry.into()
    }

    async fn remove(&self, module: &str, live: &Arc<Manifest>) -> Report {
        let mut entry = self.entry(module, live);
        if live.metadata.deletion_timestamp.is_none() {
            if let Err(failure) = self.kymas.fleet.manifests.delete(live).await {
                return hindered(entry, failure.context("cannot delete its Manifest"));
            }
            (entry.state, entry.message) = (State::Deleting, Some("it is being removed".into()));
        } else if let Some(channel) = &entry.channel
            // A newer operator may be what ends the clean-up. None is needed, so none may fail it.
            && let Ok(Ok(newer)) = self.converge(module, channel, live.spec.custom_resource_policy).await
        {
            entry = self.entry(module, &newer);
        }
        entry.into()
    }

    fn entry(&self, module: &str, manifest: &Manifest) -> ModuleStatus {
        let mut entry = dialect::entry(module, manifest);
        let name = format!("{module}-{}", entry.version.as_deref().unwrap_or_default());
        match self.kymas.templates.get(self.inputs, &Key::beside(&self.kyma.metadata, &name)) {
            Ok(Some(template)) => dialect::add_template(&mut entry, &template),
            _ => entry.template = previous(self.kyma, module).and_then(|it| it.template.clone()),
        }
        entry
    }
}

/// What is installed stays, and stays in the entry, whatever stands in the way of a change.
fn hindered(entry: ModuleStatus, failure: Failure) -> Report {
    let (name, cause) = (entry.name.clone(), Some(failure.why().message().to_owned()));
    let mut report = Report::from(entry);
    if matches!(failure, Failure::Transient(_)) {
        report.outcomes.push(failure.context(name).into());
    } else if failure.why().impact() == Impact::Serving {
        if matches!(report.entry.state, State::Ready | State::Processing | State::Warning) {
            (report.entry.state, report.entry.message) = (State::Warning, cause);
        }
        report.outcomes.push(failure.context(format_args!("{name} (Warning)")).into());
    } else {
        (report.entry.state, report.entry.message) = (State::Error, cause);
        report.outcomes.retain(|outcome| matches!(outcome, Outcome::Failed(_)));
        report.outcomes.push(failure.context(name).into());
    }
    report
}
