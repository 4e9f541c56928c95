//! From a module's name and channel to the release that a Kyma may have. All of it is pure.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use plimsoll_core::Failure;

use crate::api::names::{is_on, label, label_of};
use crate::api::{ModuleReleaseMeta, ModuleTemplate, Requirement, Selector};

pub(super) const DEFAULT_CHANNEL: &str = "regular";
pub(super) const NOT_ALLOWED: &str = "ModuleNotAllowed";

/// The control plane's modules, as one Kyma sees them.
pub(super) struct Catalog<'a> {
    pub kyma: &'a ObjectMeta,
    /// By name.
    pub metas: BTreeMap<String, Arc<ModuleReleaseMeta>>,
    /// By name: those that a ModuleReleaseMeta refers to.
    pub templates: BTreeMap<String, Arc<ModuleTemplate>>,
    /// The modules that only chosen Kymas may have.
    pub restricted: &'a [String],
}

/// One version of a module.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Release {
    pub module: String,
    pub component: String,
    pub version: String,
    /// A mandatory module has none.
    pub channel: Option<String>,
    pub template: Arc<ModuleTemplate>,
}

/// The names of the templates that a ModuleReleaseMeta refers to.
pub(super) fn template_names(meta: &ModuleReleaseMeta) -> impl Iterator<Item = String> {
    let versions = meta.spec.channels.iter().flatten().map(|it| &it.version);
    versions
        .chain(meta.spec.mandatory.iter().map(|it| &it.version))
        .map(|it| template_name(meta, it))
}

fn template_name(meta: &ModuleReleaseMeta, version: &str) -> String {
    format!("{}-{version}", meta.name_any())
}

impl Catalog<'_> {
    /// What a channel offers to this Kyma.
    pub(super) fn release(&self, module: &str, channel: &str) -> Result<Release, Failure> {
        let refuse = |reason, message: String| Err(Failure::permanent(reason, message));
        if channel == "none" {
            return refuse("UnknownChannel", "the channel none is reserved".into());
        }
        let Some(meta) = self.metas.get(module) else {
            return refuse(UNKNOWN_MODULE, "there is no ModuleReleaseMeta of that name".into());
        };
        if meta.spec.mandatory.is_some() {
            return Err(not_allowed("it is mandatory, so it is installed without being listed"));
        }
        self.check_restriction(meta)?;
        let channels = meta.spec.channels.as_deref().unwrap_or_default();
        let Some(assigned) = channels.iter().find(|it| it.channel == channel) else {
            return refuse("UnknownChannel", format!("it has no release in the channel {channel}"));
        };
        let release = self.version(meta, &assigned.version)?;
        self.check_audience(&release.template)?;
        Ok(Release { channel: Some(channel.into()), ..release })
    }

    /// The release of each module that every Kyma must have.
    pub(super) fn mandatory(&self) -> impl Iterator<Item = (&str, Result<Release, Failure>)> {
        let standing = self.metas.iter().filter(|(_, it)| it.metadata.deletion_timestamp.is_none());
        standing.filter_map(|(name, meta)| {
            Some((name.as_str(), self.version(meta, &meta.spec.mandatory.as_ref()?.version)))
        })
    }

    pub(super) fn is_mandatory(&self, module: &str) -> bool {
        self.metas.get(module).is_some_and(|meta| meta.spec.mandatory.is_some())
    }

    /// Each module that this Kyma could enable, with only the channels and templates that work.
    pub(super) fn offered(&self) -> (Vec<ModuleReleaseMeta>, Vec<Arc<ModuleTemplate>>) {
        let (mut metas, mut templates) = (Vec::new(), BTreeMap::new());
        for (name, meta) in &self.metas {
            let mut channels = meta.spec.channels.clone().unwrap_or_default();
            channels.retain(|it| {
                let template = self.release(name, &it.channel).map(|release| release.template);
                template.map(|it| templates.insert(it.name_any(), it)).is_ok()
            });
            if !channels.is_empty() {
                let mut meta = ModuleReleaseMeta::clone(meta);
                meta.spec.channels = Some(channels);
                metas.push(meta);
            }
        }
        (metas, templates.into_values().collect())
    }

    fn version(&self, meta: &ModuleReleaseMeta, version: &str) -> Result<Release, Failure> {
        let incomplete = |message: String| Failure::permanent("IncompleteRelease", message);
        let name = template_name(meta, version);
        let template = (self.templates.get(&name).cloned())
            .ok_or_else(|| incomplete(format!("the ModuleTemplate {name} does not exist")))?;
        let component = (meta.spec.ocm_component_name.clone())
            .ok_or_else(|| incomplete("its ModuleReleaseMeta has no ocmComponentName".into()))?;
        let (module, version) = (meta.name_any(), version.into());
        Ok(Release { module, component, version, channel: None, template })
    }

    fn check_restriction(&self, meta: &ModuleReleaseMeta) -> Result<(), Failure> {
        match (self.restricted.contains(&meta.name_any()), &meta.spec.kyma_selector) {
            (false, None) => Ok(()),
            (true, Some(selector)) if selects(selector, self.kyma) => Ok(()),
            (true, _) => Err(not_allowed("it is restricted to other Kymas")),
            (false, Some(_)) => Err(not_allowed(
                "it has a kymaSelector, but is not among --restricted-default-modules",
            )),
        }
    }

    fn check_audience(&self, template: &ModuleTemplate) -> Result<(), Failure> {
        let name = template.name_any();
        if template.spec.mandatory == Some(true) {
            return Err(not_allowed(format!("the ModuleTemplate {name} is marked as mandatory")));
        }
        for (label, audience) in [(label::INTERNAL, "internal"), (label::BETA, "beta")] {
            if is_on(label_of(&template.metadata, label)) && !is_on(label_of(self.kyma, label)) {
                let problem = format!("{name} is {audience}, and the Kyma lacks the label {label}");
                return Err(not_allowed(problem));
            }
        }
        Ok(())
    }
}

pub(super) const UNKNOWN_MODULE: &str = "UnknownModule";

fn not_allowed(problem: impl AsRef<str>) -> Failure {
    Failure::permanent(NOT_ALLOWED, problem)
}

/// An empty selector chooses nobody, and so does an operator that we do not know.
fn selects(selector: &Selector, kyma: &ObjectMeta) -> bool {
    let meets = |Requirement { key, operator, values }: &Requirement| {
        let value = label_of(kyma, key);
        let listed = value.is_some_and(|value| values.iter().any(|it| it == value));
        match operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    };
    *selector != Selector::default()
        && selector.match_labels.iter().all(|(key, value)| label_of(kyma, key) == Some(value))
        && selector.match_expressions.iter().all(meets)
}

/// A pre-release counts as its release, so that a channel can go from 1.0.0 to 1.0.0-fix.
pub(super) fn is_downgrade(installed: &str, wanted: &str) -> bool {
    let numbers = |text: &str| {
        let version = semver::Version::parse(text.trim_start_matches('v')).ok()?;
        Some((version.major, version.minor, version.patch))
    };
    numbers(wanted).zip(numbers(installed)).is_some_and(|(wanted, installed)| wanted < installed)
}
