//! One description for each platform and distribution, and the parts that several share.

mod azure;
mod community;
mod openshift;

use super::variant::{BRIEF_OUTAGES, Program, Serving, Source, Var, Variant, Volume, mounted};
use crate::facts::{Distribution, Platform};

pub(super) fn variant(platform: Platform, distribution: Distribution) -> Option<&'static Variant> {
    use Distribution::{OpenShift, Plain};
    Some(match (distribution, platform) {
        (OpenShift, Platform::Aws) => &openshift::AWS,
        (OpenShift, Platform::Azure(_)) => &azure::AZURE,
        (OpenShift, Platform::AzureStackHub) => &azure::STACK_HUB,
        (OpenShift, Platform::Gcp) => &openshift::GCP,
        (OpenShift, Platform::IbmCloud) => &openshift::IBM_CLOUD,
        (OpenShift, Platform::Nutanix) => &openshift::NUTANIX,
        (OpenShift, Platform::OpenStack) => &openshift::OPENSTACK,
        (OpenShift, Platform::PowerVs) => &openshift::POWER_VS,
        (OpenShift, Platform::VSphere) => &openshift::VSPHERE,
        (Plain, Platform::Azure(_)) => &community::AZURE,
        (Plain, Platform::OpenStack) => &community::OPENSTACK,
        (Plain, _) => return None,
    })
}

const VARIANT: Variant = Variant {
    prefix: "",
    manager: PROGRAM,
    serving: Serving::Nowhere,
    takes_feature_gates: false,
    gated: None,
    tolerations: BRIEF_OUTAGES,
    grace_seconds: None,
    node_manager: None,
    grants: &[],
    policies: &[],
};

const PROGRAM: Program = Program {
    image: "",
    binary: "",
    args: &[],
    env: &[],
    volumes: &[],
    injector: None,
    cpu: "200m",
    memory: "50Mi",
};

const CONFIG_ARG: &str = "--cloud-config=$(CLOUD_CONFIG)";
const CONFIG_DIR: &str = "/etc/kubernetes-cloud-config";
const CONFIG_ENV: (&str, Var) =
    ("CLOUD_CONFIG", Var::Text("/etc/kubernetes-cloud-config/cloud.conf"));
const CLOUD_CONF: Source = Source::CloudConfig(&[("cloud.conf", "cloud.conf")]);

const NAME_ARG: &str = "--cluster-name=$(OCP_INFRASTRUCTURE_NAME)";
const NAME_ENV: (&str, Var) = ("OCP_INFRASTRUCTURE_NAME", Var::ClusterName);

const LOOPBACK: &str = "--bind-address=127.0.0.1";

const HOST: Volume = mounted("host-etc-kube", Source::Host, "/etc/kubernetes");
const TRUSTED_CA: Volume = mounted(
    "trusted-ca",
    Source::TrustedCa("tls-ca-bundle.pem"),
    "/etc/pki/ca-trust/extracted/pem",
);
