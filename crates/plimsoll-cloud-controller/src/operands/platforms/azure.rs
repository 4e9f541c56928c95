//! OpenShift's controller and node managers for Azure and Azure Stack Hub.

use super::{
    CLOUD_CONF, CONFIG_ARG, CONFIG_DIR, CONFIG_ENV, HOST, LOOPBACK, NAME_ARG, NAME_ENV, PROGRAM,
    TRUSTED_CA, VARIANT,
};
use crate::operands::{
    access::{Account, CREATE_LEASES, Grant, READ, Rule, Scope, allow, lease},
    policies::{Check, Policy},
    variant::{Injector, MANAGER, Program, Source, Var, Variant, Volume, mounted, unmounted},
};

pub(super) const PROVIDER_ARG: &str = "--cloud-provider=azure";
/// The node manager does that controller's work.
pub(super) const CONTROLLERS_ARG: &str = "--controllers=*,-cloud-node";
pub(super) const NODE_NAME_ARG: &str = "--node-name=$(NODE_NAME)";
pub(super) const NODE_NAME_ENV: (&str, Var) = ("NODE_NAME", Var::Field("spec.nodeName"));
pub(super) const RESOURCE_LOCK: Rule = lease(&["aks-managed-resource-locker"]);
pub(super) const READ_ENDPOINT_SLICES: Rule = allow("discovery.k8s.io", &["endpointslices"], READ);

const CREDENTIALS: Source = Source::Secret("azure-cloud-credentials", &[]);
const CREDENTIALS_DIR: &str = "/etc/azure/credentials";

const TOKEN: Volume = mounted(
    "bound-sa-token",
    Source::Token { audience: "openshift", file: "token" },
    "/var/run/secrets/openshift/serviceaccount",
);

const INJECTOR: Injector = Injector {
    input: ("config-accm", "/etc/cloud-config"),
    output: ("merged-cloud-config", "/etc/merged-cloud-config"),
    credentials: ("cloud-sa-volume", CREDENTIALS_DIR),
    flags: &["--disable-identity-extension-auth", "--enable-azure-workload-identity=true"],
};

const LOCK_GRANT: Grant = Grant {
    scope: Scope::KubeSystem,
    role: "azure-cloud-provider",
    rules: Some(&[RESOURCE_LOCK, CREATE_LEASES]),
    binding: "azure-cloud-provider:azure-cloud-provider",
    account: Account::KubeSystem("azure-cloud-provider"),
};

pub(super) const NODE_MANAGER: Program = Program {
    image: "cloudNodeManagerAzure",
    binary: "/bin/azure-cloud-node-manager",
    args: &[NODE_NAME_ARG, "--wait-routes=false", "--enable-deprecated-beta-topology-labels"],
    env: &[NODE_NAME_ENV],
    volumes: &[
        mounted("merged-cloud-config", Source::Scratch, "/etc/kubernetes"),
        // The merged config has taken the usual place.
        Volume { path: Some("/etc/host-kubernetes"), ..HOST },
        TRUSTED_CA,
        TOKEN,
        unmounted("cloud-sa-volume", CREDENTIALS),
    ],
    injector: Some(Injector { input: (HOST.name, "/etc/cloud-config"), ..INJECTOR }),
    cpu: "50m",
    memory: "50Mi",
};

pub(super) const AZURE: Variant = Variant {
    prefix: "azure",
    manager: Program {
        image: "cloudControllerManagerAzure",
        binary: "/bin/azure-cloud-controller-manager",
        args: &[
            PROVIDER_ARG,
            CONFIG_ARG,
            NAME_ARG,
            LOOPBACK,
            "--v=3",
            CONTROLLERS_ARG,
            "--concurrent-service-syncs=10",
        ],
        env: &[CONFIG_ENV, NAME_ENV],
        volumes: &[
            HOST,
            TRUSTED_CA,
            TOKEN,
            mounted("merged-cloud-config", Source::Scratch, CONFIG_DIR),
            mounted("cloud-sa-volume", CREDENTIALS, CREDENTIALS_DIR),
            unmounted("config-accm", CLOUD_CONF),
        ],
        injector: Some(INJECTOR),
        ..PROGRAM
    },
    node_manager: Some(NODE_MANAGER),
    grants: &[
        LOCK_GRANT,
        Grant {
            scope: Scope::Cluster,
            role: "azure-cloud-controller-manager",
            rules: Some(&[READ_ENDPOINT_SLICES]),
            binding: "cloud-controller-manager:azure-cloud-controller-manager",
            account: Account::Operand(MANAGER),
        },
    ],
    policies: &[
        Policy {
            name: "openshift-cloud-controller-manager-cloud-provider-azure-node-admission",
            binding: None,
            check: Check::OwnNodeOnly,
        },
        Policy {
            name: "azure-load-balancer-tcp-idle-timeout-annotation-validation-policy",
            binding: Some("azure-load-balancer-tcp-idle-timeout-validation-annotation-binding"),
            check: Check::AnnotationValue {
                key: "service.beta.kubernetes.io/azure-load-balancer-tcp-idle-timeout",
                pattern: "0*([4-9]|[1-9][0-9]|100)",
                meaning: "a whole number from 4 to 100",
            },
        },
    ],
    ..VARIANT
};

const HUB_CONFIG_ENV: (&str, Var) = ("CLOUD_CONFIG", Var::Text("/etc/cloud-config/cloud.conf"));
const HUB_ENDPOINTS_ENV: (&str, Var) =
    ("AZURE_ENVIRONMENT_FILEPATH", Var::Text("/etc/cloud-config-original/endpoints.conf"));

const HUB_VOLUMES: &[Volume] = &[
    HOST,
    TRUSTED_CA,
    mounted(
        "config-accm",
        Source::CloudConfig(&[("cloud.conf", "cloud.conf"), ("endpoints", "endpoints.conf")]),
        "/etc/cloud-config-original",
    ),
    mounted("cloud-config", Source::Scratch, "/etc/cloud-config"),
    unmounted("cloud-sa-volume", CREDENTIALS),
];

const HUB_INJECTOR: Injector = Injector {
    input: ("config-accm", "/tmp/cloud-config"),
    output: ("cloud-config", "/tmp/merged-cloud-config"),
    flags: &[],
    ..INJECTOR
};

pub(super) const STACK_HUB: Variant = Variant {
    manager: Program {
        args: &[PROVIDER_ARG, CONFIG_ARG, NAME_ARG, LOOPBACK, "--v=6", CONTROLLERS_ARG],
        env: &[HUB_CONFIG_ENV, NAME_ENV, HUB_ENDPOINTS_ENV],
        volumes: HUB_VOLUMES,
        injector: Some(HUB_INJECTOR),
        ..AZURE.manager
    },
    node_manager: Some(Program {
        args: &[
            NODE_NAME_ARG,
            "--wait-routes=false",
            "--use-instance-metadata=false",
            CONFIG_ARG,
            "--v=6",
        ],
        env: &[NODE_NAME_ENV, HUB_ENDPOINTS_ENV, HUB_CONFIG_ENV],
        volumes: HUB_VOLUMES,
        injector: Some(HUB_INJECTOR),
        ..NODE_MANAGER
    }),
    grants: &[LOCK_GRANT],
    policies: &[],
    ..AZURE
};
