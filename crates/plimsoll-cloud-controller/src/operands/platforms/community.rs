//! The managers of kubernetes/cloud-provider-openstack and kubernetes-sigs/cloud-provider-azure.
//!
//! Their images have no shell, and every controller acts as the pod's own ServiceAccount.

use super::{PROGRAM, VARIANT, azure, openshift};
use crate::operands::{
    access::{Account, Grant, Scope, allow},
    variant::{MANAGER, Program, Serving, Source, Var, Variant, Volume, mounted},
};

const CONFIG_ARG: &str = "--cloud-config=/etc/config/cloud.conf";
const NAME_ARG: &str = "--cluster-name=$(CLUSTER_NAME)";
const ENV: &[(&str, Var)] = &[("CLUSTER_NAME", Var::ClusterName)];

/// Every key is mounted, since a config may name its neighbours, such as a CA file.
const CONFIG: Volume = mounted("cloud-config", Source::CloudConfig(&[]), "/etc/config");

/// The first place where Go looks for roots.
const TRUSTED_CA: Volume =
    mounted("trusted-ca", Source::TrustedCa("ca-certificates.crt"), "/etc/ssl/certs");

pub(super) const OPENSTACK: Variant = Variant {
    prefix: "openstack",
    manager: Program {
        image: openshift::OPENSTACK.manager.image,
        binary: "/bin/openstack-cloud-controller-manager",
        args: &["--cloud-provider=openstack", CONFIG_ARG, NAME_ARG, "--v=1"],
        env: ENV,
        volumes: &[
            CONFIG,
            TRUSTED_CA,
            // For a config that keeps its credentials in a `clouds.yaml`.
            mounted(
                "credentials",
                Source::OptionalSecret("openstack-cloud-credentials"),
                "/etc/openstack/secret",
            ),
        ],
        ..PROGRAM
    },
    serving: Serving::Loopback,
    ..VARIANT
};

/// The programs are found on the image's `PATH`, as in the project's Helm chart.
pub(super) const AZURE: Variant = Variant {
    prefix: "azure",
    manager: Program {
        image: azure::AZURE.manager.image,
        binary: "cloud-controller-manager",
        args: &[azure::PROVIDER_ARG, CONFIG_ARG, NAME_ARG, "--v=2", azure::CONTROLLERS_ARG],
        env: ENV,
        volumes: &[
            CONFIG,
            TRUSTED_CA,
            mounted(
                "azure-identity-token",
                Source::Token {
                    audience: "api://AzureADTokenExchange",
                    file: "azure-identity-token",
                },
                "/var/run/secrets/azure/tokens",
            ),
        ],
        injector: None,
        cpu: "100m",
        memory: "128Mi",
    },
    serving: Serving::Loopback,
    // It learns everything from the instance metadata, so no credentials go to the workers.
    node_manager: Some(Program {
        binary: "cloud-node-manager",
        args: &[azure::NODE_NAME_ARG, "--wait-routes=false", "--v=2"],
        volumes: &[],
        injector: None,
        ..azure::NODE_MANAGER
    }),
    grants: &[
        Grant {
            scope: Scope::Cluster,
            rules: Some(&[azure::READ_ENDPOINT_SLICES, allow("", &["namespaces"], &["get"])]),
            ..AZURE_LOCK
        },
        AZURE_LOCK,
    ],
    ..VARIANT
};

const AZURE_LOCK: Grant = Grant::own(
    Scope::KubeSystem,
    "plimsoll:azure-cloud-controller-manager",
    &[azure::RESOURCE_LOCK],
    Account::Operand(MANAGER),
);
