//! The flags that only this operator takes.

use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use plimsoll_kube::manager::parse_namespace;
use plimsoll_kube::{Error, Key};

use crate::controller::CLOUD_CONF;
use crate::facts::{AzureCloud, Distribution, Facts, Platform};
use crate::operands::{self, ConfigKind, Images, Settings};

const PLAIN_NAMESPACE: &str = "cloud-controller-manager";
/// The release when no flag gives one.
pub(crate) const UNKNOWN_RELEASE: &str = "unknown";

/// How the cloud-controller operator runs. With `--platform` it needs nothing of OpenShift.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Cloud controller")]
#[group(id = "cloud-controller")]
pub struct Options {
    /// The version to report once it has rolled out [default: unknown, or --ccm-image's tag]
    #[arg(long, env = "RELEASE_VERSION", value_name = "VERSION")]
    release_version: Option<String>,

    /// OpenShift's list of images [default: /etc/cloud-controller-manager-config/images.json]
    #[arg(long, value_name = "FILE", conflicts_with = "platform")]
    pub(crate) images_json: Option<PathBuf>,

    /// Plimsoll's own image, which injects Azure's credentials [default: images.json's
    /// cloudControllerManagerOperator, or for manifests --image]
    #[arg(long, value_name = "IMAGE", conflicts_with = "platform", value_parser = NonEmpty::new())]
    pub(crate) injector_image: Option<String>,

    /// The roots that go into the merged CA bundle [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub(crate) system_trust_bundle: Option<PathBuf>,

    /// Where the operands run [default: openshift-cloud-controller-manager, or with --platform
    /// cloud-controller-manager]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    operand_namespace: Option<String>,

    /// The cloud of a cluster that is not OpenShift
    #[arg(long, ignore_case = true, requires_all = ["cluster_name", "cloud_config", "ccm_image"])]
    platform: Option<PlainPlatform>,

    /// With --platform, the cluster's name in its cloud
    #[arg(long, value_name = "NAME", requires = "platform", value_parser = NonEmpty::new())]
    cluster_name: Option<String>,

    /// With --platform, where the cloud config is: secret/[NAMESPACE/]NAME or
    /// configmap/[NAMESPACE/]NAME [default namespace: the operands']
    #[arg(long, value_name = "KIND/NAME", requires = "platform", value_parser = ConfigName::parse)]
    cloud_config: Option<ConfigName>,

    /// The key that holds it [default: cloud.conf]
    #[arg(long, value_name = "KEY", requires = "platform", value_parser = NonEmpty::new())]
    cloud_config_key: Option<String>,

    /// With --platform, the cloud controller manager's image
    #[arg(long, value_name = "IMAGE", requires = "platform")]
    ccm_image: Option<String>,

    /// With --platform azure, the cloud node manager's image
    #[arg(long, value_name = "IMAGE", requires = "platform", required_if_eq("platform", "azure"))]
    node_manager_image: Option<String>,

    /// How many cloud controller managers run [default: 2, or 1 with --platform]
    #[arg(long, value_name = "N")]
    ccm_replicas: Option<NonZeroU16>,

    /// The cloud controller manager's program, if its image has another; one flag for each word
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    ccm_command: Vec<String>,

    /// The same for the cloud node manager
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    node_manager_command: Vec<String>,

    /// A further argument for the cloud controller manager; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    ccm_arg: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum PlainPlatform {
    Openstack,
    Azure,
}

#[derive(Clone, Debug)]
struct ConfigName {
    kind: ConfigKind,
    namespace: Option<String>,
    name: String,
}

impl ConfigName {
    fn parse(text: &str) -> Result<Self, String> {
        let expected = "expected secret/[NAMESPACE/]NAME or configmap/[NAMESPACE/]NAME";
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, None, name),
            [kind, namespace, name] if !namespace.is_empty() => {
                (kind, Some(parse_namespace(namespace)?), name)
            }
            _ => return Err(expected.into()),
        };
        let kind = match kind.to_lowercase().as_str() {
            "secret" | "secrets" => ConfigKind::Secret,
            "configmap" | "configmaps" | "cm" => ConfigKind::ConfigMap,
            _ => return Err(expected.into()),
        };
        if !name.split('.').all(|label| !label.is_empty() && parse_namespace(label).is_ok()) {
            return Err(format!("{name:?} is not a valid name"));
        }
        Ok(Self { kind, namespace, name: name.into() })
    }
}

impl fmt::Display for ConfigName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        write!(f, "{}/{namespace}{}", format!("{:?}", self.kind).to_lowercase(), self.name)
    }
}

/// What the flags say of a cluster that is not OpenShift.
pub(crate) struct Plain {
    pub(crate) facts: Facts,
    pub(crate) images: Images,
    pub(crate) source_kind: ConfigKind,
    pub(crate) source: Key,
    pub(crate) source_key: String,
}

impl Options {
    pub(crate) fn distribution(&self) -> Distribution {
        self.platform.map_or(Distribution::OpenShift, |_| Distribution::Plain)
    }

    pub(crate) fn release(&self) -> &str {
        let image =
            self.ccm_image.as_deref().and_then(|it| it.split('@').next()?.rsplit('/').next());
        let tag = image.and_then(|name| Some(name.split_once(':')?.1));
        given(&self.release_version).or(tag).unwrap_or(UNKNOWN_RELEASE)
    }

    /// `namespace` is the manager's `--namespace`, which means what it meant to the predecessor.
    pub(crate) fn settings(&self, namespace: Option<&str>) -> Settings {
        let usual = self.platform.map_or(operands::DEFAULT_NAMESPACE, |_| PLAIN_NAMESPACE);
        Settings {
            namespace: given(&self.operand_namespace).or(namespace).unwrap_or(usual).into(),
            config_in_secret: self
                .cloud_config
                .as_ref()
                .is_some_and(|it| it.kind == ConfigKind::Secret),
            replicas: self.ccm_replicas.map(u16::from),
            command: self.ccm_command.clone(),
            node_manager_command: self.node_manager_command.clone(),
            extra_args: self.ccm_arg.clone(),
            ..Settings::default()
        }
    }

    /// `None` on OpenShift. Flags that could never work are refused here rather than in status.
    pub(crate) fn plain(&self, settings: &Settings) -> Result<Option<Plain>, Error> {
        let (Some(platform), Some(name), Some(config), Some(image)) =
            (self.platform, &self.cluster_name, &self.cloud_config, &self.ccm_image)
        else {
            return Ok(None);
        };
        let platform = match platform {
            PlainPlatform::Azure => Platform::Azure(AzureCloud::Public),
            _ if self.node_manager_image.is_some() || !self.node_manager_command.is_empty() => {
                return Err(Error::new("only --platform azure has a node manager"));
            }
            PlainPlatform::Openstack => Platform::OpenStack,
        };
        let source =
            Key::new(config.namespace.as_ref().unwrap_or(&settings.namespace), &config.name);
        if source == Key::new(&settings.namespace, CLOUD_CONF) {
            return Err(Error::new(format!(
                "--cloud-config cannot be {source}, where the operator keeps its own copy"
            )));
        }
        let facts = Facts {
            infrastructure_name: name.clone(),
            ..Facts::new(platform, Distribution::Plain)
        };
        let images = Images::from_flags(platform, image, self.node_manager_image.as_deref());
        operands::render(&facts, settings, &images).map_err(|it| Error::new(it.why().message()))?;
        let source_key =
            self.cloud_config_key.as_deref().unwrap_or(crate::cloud_config::KEY).into();
        Ok(Some(Plain { facts, images, source_kind: config.kind, source, source_key }))
    }

    /// The flags that were given, for a `run` elsewhere.
    pub(crate) fn to_args(&self) -> Vec<String> {
        fn flag<T: fmt::Display>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
            values.into_iter().map(|value| format!("--{name}={value}")).collect()
        }
        let platform = self.platform.and_then(|it| it.to_possible_value());
        [
            flag("release-version", given(&self.release_version)),
            flag("images-json", self.images_json.iter().map(|path| path.display())),
            flag("injector-image", &self.injector_image),
            flag("system-trust-bundle", self.system_trust_bundle.iter().map(|path| path.display())),
            flag("operand-namespace", given(&self.operand_namespace)),
            flag("platform", platform.iter().map(|value| value.get_name())),
            flag("cluster-name", &self.cluster_name),
            flag("cloud-config", &self.cloud_config),
            flag("cloud-config-key", &self.cloud_config_key),
            flag("ccm-image", &self.ccm_image),
            flag("node-manager-image", &self.node_manager_image),
            flag("ccm-replicas", self.ccm_replicas),
            flag("ccm-command", &self.ccm_command),
            flag("node-manager-command", &self.node_manager_command),
            flag("ccm-arg", &self.ccm_arg),
        ]
        .concat()
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    const OPENSTACK: &str = "--platform=OpenStack --cluster-name=a --ccm-image=host:5000/ccm:v1";

    fn command() -> Command {
        Options::augment_args(Command::new("run").no_binary_name(true))
    }

    fn parse(line: &str) -> Result<Options, clap::Error> {
        Options::from_arg_matches(&command().try_get_matches_from(line.split_whitespace())?)
    }

    #[test]
    fn every_flag_is_passed_on() {
        let plain = "--release-version=1 --system-trust-bundle=roots --operand-namespace=n \
            --platform=azure --cluster-name=a --cloud-config=secret/b/c --cloud-config-key=k \
            --ccm-image=i --node-manager-image=j --ccm-replicas=3 --ccm-command=x \
            --node-manager-command=y --ccm-arg=--v=4";
        for line in [plain, "--release-version=1 --images-json=f --injector-image=i"] {
            assert_eq!(parse(line).unwrap().to_args(), line.split_whitespace().collect::<Vec<_>>());
        }
        assert_eq!(command().get_arguments().count(), plain.split_whitespace().count() + 2);
    }

    #[test]
    fn the_release_defaults_to_the_images_tag() {
        let options =
            parse(&format!("{OPENSTACK} --cloud-config=cm/a --release-version=")).unwrap();
        assert_eq!(options.release(), "v1");
        assert_eq!(Options::default().release(), "unknown");
    }

    #[test]
    fn flags_that_cannot_work_are_refused() {
        let refusal = |flags: &str| match parse(&format!("{OPENSTACK} {flags}")) {
            Ok(options) => options.plain(&options.settings(None)).err().unwrap().to_string(),
            Err(usage) => usage.to_string(),
        };
        for (flags, cause) in [
            ("", "--cloud-config"),
            ("--cloud-config=pod/a", "expected secret/"),
            ("--cloud-config=secret/a?b", "not a valid name"),
            ("--cloud-config=secret/cloud-conf", "its own copy"),
            ("--cloud-config=secret/a --node-manager-image=i", "only --platform azure"),
        ] {
            assert!(refusal(flags).contains(cause), "{}", refusal(flags));
        }
    }
}
