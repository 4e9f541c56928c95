//! OpenShift's controller managers, other than Azure's.

use super::{
    CLOUD_CONF, CONFIG_ARG, CONFIG_DIR, CONFIG_ENV, HOST, LOOPBACK, NAME_ARG, NAME_ENV, PROGRAM,
    TRUSTED_CA, VARIANT,
};
use crate::operands::{
    access::{Account, Grant, READ, Scope, allow},
    policies::{Check, Policy},
    variant::{Gated, Program, Serving, Source, Toleration, Var, Variant, mounted, unmounted},
};

pub(super) const AWS: Variant = Variant {
    prefix: "aws",
    manager: Program {
        image: "cloudControllerManagerAWS",
        binary: "/bin/aws-cloud-controller-manager",
        args: &["--cloud-provider=aws", CONFIG_ARG, "-v=2"],
        env: &[CONFIG_ENV],
        volumes: &[HOST, TRUSTED_CA, mounted("config-accm", CLOUD_CONF, CONFIG_DIR)],
        ..PROGRAM
    },
    policies: &[Policy {
        name: "openshift-cloud-controller-manager-cloud-provider-aws",
        binding: None,
        check: Check::FixedAnnotation("service.beta.kubernetes.io/aws-load-balancer-type"),
    }],
    ..VARIANT
};

pub(super) const GCP: Variant = Variant {
    prefix: "gcp",
    manager: Program {
        image: "cloudControllerManagerGCP",
        binary: "/bin/gcp-cloud-controller-manager",
        args: &[
            "--cloud-provider=gce",
            CONFIG_ARG,
            NAME_ARG,
            LOOPBACK,
            "--v=3",
            "--controllers=*,-nodeipam",
            "--concurrent-service-syncs=10",
        ],
        env: &[
            CONFIG_ENV,
            NAME_ENV,
            ("GOOGLE_APPLICATION_CREDENTIALS", Var::Text("/etc/cloud-sa/service_account.json")),
        ],
        volumes: &[
            HOST,
            TRUSTED_CA,
            mounted("config-gccm", CLOUD_CONF, CONFIG_DIR),
            mounted(
                "cloud-sa-volume",
                Source::Secret("gcp-ccm-cloud-credentials", &[]),
                "/etc/cloud-sa",
            ),
        ],
        memory: "128Mi",
        ..PROGRAM
    },
    grants: &[Grant {
        scope: Scope::Cluster,
        role: "gcp-cloud-controller-manager",
        rules: Some(&[
            allow("", &["events"], &["create", "patch", "update"]),
            allow("", &["services/status"], &["patch", "update"]),
        ]),
        binding: "gcp-cloud-controller-manager:cloud-provider",
        account: Account::KubeSystem("cloud-provider"),
    }],
    policies: &[Policy {
        name: "network-tier-annotation-validation-policy",
        binding: Some("network-tier-annotation-binding"),
        check: Check::AnnotationValue {
            key: "cloud.google.com/network-tier",
            pattern: "Standard|Premium",
            meaning: "Standard or Premium",
        },
    }],
    ..VARIANT
};

pub(super) const OPENSTACK: Variant = Variant {
    prefix: "openstack",
    manager: Program {
        image: "cloudControllerManagerOpenStack",
        binary: "/usr/bin/openstack-cloud-controller-manager",
        args: &["--cloud-provider=openstack", CONFIG_ARG, NAME_ARG, LOOPBACK, "--v=1"],
        env: &[("CLOUD_CONFIG", Var::Text("/etc/openstack/config/cloud.conf")), NAME_ENV],
        volumes: &[
            HOST,
            TRUSTED_CA,
            mounted("cloud-config", CLOUD_CONF, "/etc/openstack/config"),
            mounted(
                "secret-occm",
                Source::Secret("openstack-cloud-credentials", &[("clouds.yaml", "clouds.yaml")]),
                "/etc/openstack/secret",
            ),
        ],
        ..PROGRAM
    },
    takes_feature_gates: true,
    tolerations: &[Toleration::Any("CriticalAddonsOnly")],
    ..VARIANT
};

const VSPHERE_SECRET: &str = "vsphere-cloud-credentials";
const VSPHERE_ROLE: &str = "vsphere-cloud-controller-manager";
const VSPHERE_OWN_ROLE: Grant = Grant {
    scope: Scope::Operands,
    role: VSPHERE_ROLE,
    rules: Some(&[allow("", &["secrets"], READ)]),
    binding: "vsphere-cloud-controller-manager:vsphere-cloud-controller-manager",
    account: Account::KubeSystem(VSPHERE_ROLE),
};
const VSPHERE_BASE_ROLE: Grant = Grant {
    role: "cloud-controller-manager",
    rules: None,
    binding: "vsphere-cloud-controller-manager:cloud-controller-manager",
    ..VSPHERE_OWN_ROLE
};

pub(super) const VSPHERE: Variant = Variant {
    prefix: "vsphere",
    manager: Program {
        image: "cloudControllerManagerVSphere",
        binary: "/bin/vsphere-cloud-controller-manager",
        args: &[
            "--cloud-provider=vsphere",
            CONFIG_ARG,
            NAME_ARG,
            LOOPBACK,
            "--v=3",
            "--controllers=*",
        ],
        env: &[
            CONFIG_ENV,
            NAME_ENV,
            ("VSPHERE_SECRET_NAMESPACE", Var::Namespace),
            ("VSPHERE_SECRET_NAME", Var::Text(VSPHERE_SECRET)),
            ("ENABLE_ALPHA_DUAL_STACK", Var::Text("true")),
        ],
        volumes: &[
            HOST,
            TRUSTED_CA,
            mounted("config-vccm", CLOUD_CONF, CONFIG_DIR),
            unmounted("secret-vccm", Source::OptionalSecret(VSPHERE_SECRET)),
        ],
        memory: "128Mi",
        ..PROGRAM
    },
    takes_feature_gates: true,
    gated: Some(Gated {
        gate: "VSphereMixedNodeEnv",
        arg: "--node-labels=$(ADDITIONAL_NODE_LABELS)",
        env: ("ADDITIONAL_NODE_LABELS", Var::Text("node.openshift.io/platform-type=vsphere")),
    }),
    grants: &[
        VSPHERE_OWN_ROLE,
        Grant {
            scope: Scope::Cluster,
            rules: Some(&[
                allow("", &["nodes"], &["update"]),
                allow("", &["nodes/status"], &["patch"]),
            ]),
            ..VSPHERE_OWN_ROLE
        },
        VSPHERE_BASE_ROLE,
        Grant { scope: Scope::Cluster, ..VSPHERE_BASE_ROLE },
    ],
    ..VARIANT
};

const NUTANIX_ROLE: Grant = Grant {
    scope: Scope::Operands,
    role: "nutanix-cloud-controller-manager",
    rules: Some(&[allow("", &["secrets", "configmaps"], READ)]),
    binding: "nutanix-cloud-controller-manager:nutanix-cloud-controller-manager",
    account: Account::KubeSystem("cloud-provider-nutanix"),
};

pub(super) const NUTANIX: Variant = Variant {
    prefix: "nutanix",
    manager: Program {
        image: "cloudControllerManagerNutanix",
        binary: "/bin/nutanix-cloud-controller-manager",
        args: &[
            "--cloud-provider=nutanix",
            "--cloud-config=/etc/cloud/nutanix_config.json",
            NAME_ARG,
            "--v=3",
            "--controllers=*",
        ],
        env: &[
            NAME_ENV,
            ("NUTANIX_SECRET_NAMESPACE", Var::Namespace),
            ("NUTANIX_SECRET_NAME", Var::Text("nutanix-credentials")),
            ("POD_NAMESPACE", Var::Field("metadata.namespace")),
        ],
        volumes: &[
            HOST,
            TRUSTED_CA,
            mounted(
                "nutanix-config",
                Source::CloudConfig(&[("cloud.conf", "nutanix_config.json")]),
                "/etc/cloud",
            ),
        ],
        memory: "128Mi",
        ..PROGRAM
    },
    grants: &[
        NUTANIX_ROLE,
        Grant {
            scope: Scope::Cluster,
            rules: Some(&[allow("", &["nodes"], &["get", "list", "watch", "patch"])]),
            ..NUTANIX_ROLE
        },
    ],
    ..VARIANT
};

const VPC_CONFIG_ENV: (&str, Var) = ("VPCCTL_CLOUD_CONFIG", Var::Text("/etc/ibm/cloud.conf"));

pub(super) const IBM_CLOUD: Variant = Variant {
    prefix: "ibm",
    manager: Program {
        image: "cloudControllerManagerIBM",
        binary: "/bin/ibm-cloud-controller-manager",
        args: &[
            "--cloud-provider=ibm",
            "--cloud-config=/etc/ibm/cloud.conf",
            "--v=2",
            "--profiling=false",
        ],
        env: &[VPC_CONFIG_ENV, ("VPCCTL_PUBLIC_ENDPOINT", Var::Text("false"))],
        volumes: &[
            HOST,
            TRUSTED_CA,
            mounted("cloud-conf", Source::CloudConfig(&[]), "/etc/ibm"),
            mounted(
                "ibm-cloud-credentials",
                Source::Secret("ibm-cloud-credentials", &[]),
                "/etc/vpc",
            ),
        ],
        injector: None,
        cpu: "75m",
        memory: "60Mi",
    },
    serving: Serving::Loopback,
    grace_seconds: Some(90),
    ..VARIANT
};

pub(super) const POWER_VS: Variant = Variant {
    prefix: "powervs",
    manager: Program {
        image: "cloudControllerManagerPowerVS",
        env: &[VPC_CONFIG_ENV, ("ENABLE_VPC_PUBLIC_ENDPOINT", Var::Text("true"))],
        ..IBM_CLOUD.manager
    },
    serving: Serving::NodeAddress,
    ..IBM_CLOUD
};
