//! What each platform gets, spelled out apart from the descriptions that produce it.

use std::collections::BTreeSet;

use super::*;
use crate::operands::{DEFAULT_NAMESPACE, LABEL};

/// Lists of words, in any order.
struct Expected {
    name: &'static str,
    label: &'static str,
    image: &'static str,
    /// The program and its flags, without those of every platform.
    run: &'static str,
    env: &'static str,
    /// `path=source`, without those of every platform.
    files: &'static str,
    requests: &'static str,
    /// `Kind/name`, without the Deployment.
    others: &'static str,
}

const COMMON_FLAGS: &str = "--use-service-account-credentials=true --configure-cloud-routes=false
    --leader-elect=true --leader-elect-lease-duration=137s --leader-elect-renew-deadline=107s
    --leader-elect-retry-period=26s --tls-min-version=VersionTLS12 --tls-cipher-suites=A,B
    --leader-elect-resource-namespace=openshift-cloud-controller-manager";
const COMMON_FILES: &str = "/etc/kubernetes=node
    /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem=ccm-trusted-ca:ca-bundle.crt";

fn expected(platform: Platform) -> Expected {
    match platform {
        Platform::Aws => Expected {
            name: "aws-cloud-controller-manager",
            label: "AWS",
            image: "AWS",
            run: "/bin/aws-cloud-controller-manager --cloud-provider=aws -v=2 --secure-port=0
                --cloud-config=/etc/kubernetes-cloud-config/cloud.conf",
            env: "CLOUD_CONFIG=/etc/kubernetes-cloud-config/cloud.conf",
            files: "/etc/kubernetes-cloud-config/cloud.conf=cloud-conf:cloud.conf",
            requests: "200m 50Mi",
            others: "PodDisruptionBudget/aws-cloud-controller-manager
                ValidatingAdmissionPolicy/openshift-cloud-controller-manager-cloud-provider-aws
                ValidatingAdmissionPolicyBinding/openshift-cloud-controller-manager-cloud-provider-aws",
        },
        Platform::Azure(_) => Expected {
            name: "azure-cloud-controller-manager",
            label: "Azure",
            image: "Azure",
            run: "/bin/azure-cloud-controller-manager --cloud-provider=azure --v=3 --secure-port=0
                --cloud-config=/etc/kubernetes-cloud-config/cloud.conf --cluster-name=prod-x7k2
                --bind-address=127.0.0.1 --controllers=*,-cloud-node --concurrent-service-syncs=10",
            env: "CLOUD_CONFIG=/etc/kubernetes-cloud-config/cloud.conf
                OCP_INFRASTRUCTURE_NAME=prod-x7k2",
            files: "/etc/kubernetes-cloud-config=scratch
                /etc/azure/credentials=secret:azure-cloud-credentials
                /var/run/secrets/openshift/serviceaccount/token=token:openshift",
            requests: "200m 50Mi",
            others: "PodDisruptionBudget/azure-cloud-controller-manager
                DaemonSet/azure-cloud-node-manager
                Role/azure-cloud-provider RoleBinding/azure-cloud-provider:azure-cloud-provider
                ClusterRole/azure-cloud-controller-manager
                ClusterRoleBinding/cloud-controller-manager:azure-cloud-controller-manager
                ValidatingAdmissionPolicy/openshift-cloud-controller-manager-cloud-provider-azure-node-admission
                ValidatingAdmissionPolicyBinding/openshift-cloud-controller-manager-cloud-provider-azure-node-admission
                ValidatingAdmissionPolicy/azure-load-balancer-tcp-idle-timeout-annotation-validation-policy
                ValidatingAdmissionPolicyBinding/azure-load-balancer-tcp-idle-timeout-validation-annotation-binding",
        },
        Platform::AzureStackHub => Expected {
            run: "/bin/azure-cloud-controller-manager --cloud-provider=azure --v=6 --secure-port=0
                --cloud-config=/etc/cloud-config/cloud.conf --cluster-name=prod-x7k2
                --bind-address=127.0.0.1 --controllers=*,-cloud-node",
            env: "CLOUD_CONFIG=/etc/cloud-config/cloud.conf OCP_INFRASTRUCTURE_NAME=prod-x7k2
                AZURE_ENVIRONMENT_FILEPATH=/etc/cloud-config-original/endpoints.conf",
            files: "/etc/cloud-config=scratch
                /etc/cloud-config-original/cloud.conf=cloud-conf:cloud.conf
                /etc/cloud-config-original/endpoints.conf=cloud-conf:endpoints",
            others: "PodDisruptionBudget/azure-cloud-controller-manager
                DaemonSet/azure-cloud-node-manager
                Role/azure-cloud-provider RoleBinding/azure-cloud-provider:azure-cloud-provider",
            ..expected(AZURE)
        },
        Platform::Gcp => Expected {
            name: "gcp-cloud-controller-manager",
            label: "GCP",
            image: "GCP",
            run: "/bin/gcp-cloud-controller-manager --cloud-provider=gce --v=3 --secure-port=0
                --cloud-config=/etc/kubernetes-cloud-config/cloud.conf --cluster-name=prod-x7k2
                --bind-address=127.0.0.1 --controllers=*,-nodeipam --concurrent-service-syncs=10",
            env: "CLOUD_CONFIG=/etc/kubernetes-cloud-config/cloud.conf
                OCP_INFRASTRUCTURE_NAME=prod-x7k2
                GOOGLE_APPLICATION_CREDENTIALS=/etc/cloud-sa/service_account.json",
            files: "/etc/kubernetes-cloud-config/cloud.conf=cloud-conf:cloud.conf
                /etc/cloud-sa=secret:gcp-ccm-cloud-credentials",
            requests: "200m 128Mi",
            others: "PodDisruptionBudget/gcp-cloud-controller-manager
                ClusterRole/gcp-cloud-controller-manager
                ClusterRoleBinding/gcp-cloud-controller-manager:cloud-provider
                ValidatingAdmissionPolicy/network-tier-annotation-validation-policy
                ValidatingAdmissionPolicyBinding/network-tier-annotation-binding",
        },
        Platform::IbmCloud => Expected {
            name: "ibm-cloud-controller-manager",
            label: "IBMCloud",
            image: "IBM",
            run: "/bin/ibm-cloud-controller-manager --cloud-provider=ibm --v=2 --profiling=false
                --cloud-config=/etc/ibm/cloud.conf --bind-address=127.0.0.1",
            env: "VPCCTL_CLOUD_CONFIG=/etc/ibm/cloud.conf VPCCTL_PUBLIC_ENDPOINT=false",
            files: "/etc/ibm=cloud-conf /etc/vpc=secret:ibm-cloud-credentials",
            requests: "75m 60Mi",
            others: "PodDisruptionBudget/ibmcloud-cloud-controller-manager",
        },
        Platform::PowerVs => Expected {
            name: "powervs-cloud-controller-manager",
            label: "PowerVS",
            image: "PowerVS",
            run: "/bin/ibm-cloud-controller-manager --cloud-provider=ibm --v=2 --profiling=false
                --cloud-config=/etc/ibm/cloud.conf",
            env: "VPCCTL_CLOUD_CONFIG=/etc/ibm/cloud.conf ENABLE_VPC_PUBLIC_ENDPOINT=true",
            others: "PodDisruptionBudget/powervs-cloud-controller-manager
                Service/powervs-cloud-controller-manager",
            ..expected(Platform::IbmCloud)
        },
        Platform::Nutanix => Expected {
            name: "nutanix-cloud-controller-manager",
            label: "Nutanix",
            image: "Nutanix",
            run: "/bin/nutanix-cloud-controller-manager --cloud-provider=nutanix --v=3
                --cloud-config=/etc/cloud/nutanix_config.json --cluster-name=prod-x7k2
                --controllers=* --secure-port=0",
            env: "OCP_INFRASTRUCTURE_NAME=prod-x7k2 POD_NAMESPACE=<metadata.namespace>
                NUTANIX_SECRET_NAME=nutanix-credentials
                NUTANIX_SECRET_NAMESPACE=openshift-cloud-controller-manager",
            files: "/etc/cloud/nutanix_config.json=cloud-conf:cloud.conf",
            requests: "200m 128Mi",
            others: "PodDisruptionBudget/nutanix-cloud-controller-manager
                Role/nutanix-cloud-controller-manager ClusterRole/nutanix-cloud-controller-manager
                RoleBinding/nutanix-cloud-controller-manager:nutanix-cloud-controller-manager
                ClusterRoleBinding/nutanix-cloud-controller-manager:nutanix-cloud-controller-manager",
        },
        Platform::OpenStack => Expected {
            name: "openstack-cloud-controller-manager",
            label: "OpenStack",
            image: "OpenStack",
            run: "/usr/bin/openstack-cloud-controller-manager --cloud-provider=openstack --v=1
                --cloud-config=/etc/openstack/config/cloud.conf --cluster-name=prod-x7k2
                --bind-address=127.0.0.1 --secure-port=0",
            env: "CLOUD_CONFIG=/etc/openstack/config/cloud.conf OCP_INFRASTRUCTURE_NAME=prod-x7k2",
            files: "/etc/openstack/config/cloud.conf=cloud-conf:cloud.conf
                /etc/openstack/secret/clouds.yaml=secret:openstack-cloud-credentials:clouds.yaml",
            requests: "200m 50Mi",
            others: "PodDisruptionBudget/openstack-cloud-controller-manager",
        },
        Platform::VSphere => Expected {
            name: "vsphere-cloud-controller-manager",
            label: "VSphere",
            image: "VSphere",
            run: "/bin/vsphere-cloud-controller-manager --cloud-provider=vsphere --v=3
                --cloud-config=/etc/kubernetes-cloud-config/cloud.conf --cluster-name=prod-x7k2
                --bind-address=127.0.0.1 --controllers=* --secure-port=0",
            env: "CLOUD_CONFIG=/etc/kubernetes-cloud-config/cloud.conf
                OCP_INFRASTRUCTURE_NAME=prod-x7k2 ENABLE_ALPHA_DUAL_STACK=true
                VSPHERE_SECRET_NAME=vsphere-cloud-credentials
                VSPHERE_SECRET_NAMESPACE=openshift-cloud-controller-manager",
            files: "/etc/kubernetes-cloud-config/cloud.conf=cloud-conf:cloud.conf",
            requests: "200m 128Mi",
            others: "PodDisruptionBudget/vsphere-cloud-controller-manager
                Role/vsphere-cloud-controller-manager ClusterRole/vsphere-cloud-controller-manager
                RoleBinding/vsphere-cloud-controller-manager:vsphere-cloud-controller-manager
                ClusterRoleBinding/vsphere-cloud-controller-manager:vsphere-cloud-controller-manager
                RoleBinding/vsphere-cloud-controller-manager:cloud-controller-manager
                ClusterRoleBinding/vsphere-cloud-controller-manager:cloud-controller-manager",
        },
    }
}

#[track_caller]
fn assert_words(actual: impl IntoIterator<Item = String>, expected: &[&str]) {
    let mut actual: Vec<_> = actual.into_iter().collect();
    let mut expected: Vec<_> = expected.iter().flat_map(|text| text.split_whitespace()).collect();
    actual.sort();
    expected.sort_unstable();
    assert_eq!(actual, expected);
}

/// What the pod's first container, or init container, finds at each path.
fn files(pod: &Value, containers: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut files = Vec::new();
    for mount in list(&pod[containers][0]["volumeMounts"]) {
        let dir = text(&mount["mountPath"]);
        let volume = list(&pod["volumes"]).iter().find(|v| v["name"] == mount["name"]).unwrap();
        let (kind, source) =
            volume.as_object().unwrap().iter().find(|(k, _)| *k != "name").unwrap();
        let origin = match kind.as_str() {
            "hostPath" => "node".into(),
            "emptyDir" => "scratch".into(),
            "configMap" => text(&source["name"]),
            "secret" => format!("secret:{}", text(&source["secretName"])),
            _ => {
                let token = &source["sources"][0]["serviceAccountToken"];
                files.push(format!(
                    "{dir}/{}=token:{}",
                    text(&token["path"]),
                    text(&token["audience"])
                ));
                continue;
            }
        };
        let file =
            |item: &Value| format!("{dir}/{}={origin}:{}", text(&item["path"]), text(&item["key"]));
        match list(&source["items"]) {
            [] => files.push(format!("{dir}={origin}")),
            items => files.extend(items.iter().map(file)),
        }
    }
    files
}

fn tolerations(pod: &Value) -> impl Iterator<Item = String> {
    list(&pod["tolerations"]).iter().map(|toleration| {
        let part = |field: &str| toleration[field].as_str().unwrap_or("*");
        let seconds = toleration["tolerationSeconds"].as_u64().map(|s| format!(":{s}"));
        format!("{}:{}{}", part("key"), part("effect"), seconds.unwrap_or_default())
    })
}

const STARTUP_TAINTS: &str = "node.cloudprovider.kubernetes.io/uninitialized:NoSchedule
    node.kubernetes.io/not-ready:NoSchedule";
const OUTAGE_TAINTS: &str =
    "node.kubernetes.io/unreachable:NoExecute:120 node.kubernetes.io/not-ready:NoExecute:120";

#[test]
fn each_openshift_platform_gets_its_own_manager() {
    for platform in Platform::ALL {
        println!("{platform:?}");
        let expected = expected(platform);
        let mut facts = facts(platform, OpenShift);
        facts.tls.ciphers = vec!["A".into(), "B".into()];
        let operands = operands(&facts);
        assert_words(
            operands.iter().map(|operand| format!("{:?}/{}", operand.kind, operand.name())),
            &[&format!("Deployment/{}", expected.name), expected.others],
        );

        let deployment = find(&operands, Kind::Deployment).unwrap();
        let spec = &deployment.object.data["spec"];
        let labels = json!({
            "k8s-app": expected.name,
            "infrastructure.openshift.io/cloud-controller-manager": expected.label,
        });
        assert_eq!(deployment.namespace(), Some(DEFAULT_NAMESPACE));
        assert_eq!(spec["selector"], json!({ "matchLabels": labels }));
        assert_eq!(spec["replicas"], 2);
        assert_eq!(spec["strategy"]["type"], "Recreate");

        let (pod, container) = (pod(&operands, Kind::Deployment), manager(&operands));
        assert_eq!(pod["nodeSelector"], json!({ "node-role.kubernetes.io/master": "" }));
        assert_eq!(pod["serviceAccountName"], "cloud-controller-manager");
        assert_eq!(pod["hostNetwork"], true);
        assert_eq!(container["image"], expected.image);
        assert_words(argv(container).into_iter().skip(3), &[expected.run, COMMON_FLAGS]);
        let env = environment(container).into_iter().map(|(name, value)| format!("{name}={value}"));
        assert_words(env, &[expected.env]);
        assert_words(files(pod, "containers"), &[expected.files, COMMON_FILES]);
        let (cpu, memory) = expected.requests.split_once(' ').unwrap();
        assert_eq!(container["resources"], json!({ "requests": { "cpu": cpu, "memory": memory } }));
        let own =
            if platform == Platform::OpenStack { "CriticalAddonsOnly:*" } else { OUTAGE_TAINTS };
        let master = "node-role.kubernetes.io/master:NoSchedule";
        assert_words(tolerations(pod), &[master, STARTUP_TAINTS, own]);
    }
}

#[test]
fn a_probe_goes_where_the_manager_listens() {
    for facts in variants() {
        let operands = operands(&facts);
        let container = manager(&operands);
        let probe = container["livenessProbe"].get("httpGet");
        assert_eq!(probe.is_none(), flag(container, "secure-port").is_some(), "{facts:?}");
        if let Some(get) = probe {
            assert_eq!(get["host"].as_str(), flag(container, "bind-address").as_deref());
        }
    }
}

#[test]
fn azure_node_managers_run_everywhere_behind_the_injector() {
    let run = "/bin/azure-cloud-node-manager --node-name=<spec.nodeName> --wait-routes=false";
    let inject = "plimsoll azure-config-credentials-injector --creds-path=/etc/azure/credentials";
    let credentials = "/etc/azure/credentials=secret:azure-cloud-credentials";
    for (platform, flags, injector_flags, injector_files, env_file) in [
        (
            AZURE,
            "--enable-deprecated-beta-topology-labels",
            "--cloud-config-file-path=/etc/cloud-config/cloud.conf
             --output-file-path=/etc/merged-cloud-config/cloud.conf
             --disable-identity-extension-auth --enable-azure-workload-identity=true",
            "/etc/cloud-config=node /etc/merged-cloud-config=scratch",
            "/etc/host-kubernetes",
        ),
        (
            Platform::AzureStackHub,
            "--use-instance-metadata=false --cloud-config=/etc/cloud-config/cloud.conf --v=6",
            "--cloud-config-file-path=/tmp/cloud-config/cloud.conf
             --output-file-path=/tmp/merged-cloud-config/cloud.conf",
            "/tmp/cloud-config/cloud.conf=cloud-conf:cloud.conf /tmp/merged-cloud-config=scratch
             /tmp/cloud-config/endpoints.conf=cloud-conf:endpoints",
            "/etc/kubernetes",
        ),
    ] {
        let operands = operands(&facts(platform, OpenShift));
        assert_eq!(
            find(&operands, Kind::DaemonSet).unwrap().object.data["spec"]["selector"]["matchLabels"],
            json!({
                "k8s-app": "azure-cloud-node-manager",
                "infrastructure.openshift.io/cloud-node-manager": "Azure",
            })
        );
        let node = pod(&operands, Kind::DaemonSet);
        let words = argv(&node["containers"][0]);
        assert!(words[2].contains(&format!(". {env_file}/apiserver-url.env")));
        assert!(files(node, "containers").contains(&format!("{env_file}=node")));
        assert_words(words.into_iter().skip(3), &[run, flags]);
        assert_words(files(node, "initContainers"), &[injector_files, credentials]);
        let taints = "*:NoSchedule node-role.kubernetes.io/infra:NoExecute";
        assert_words(tolerations(node), &[taints, OUTAGE_TAINTS]);
        for pod in [node, pod(&operands, Kind::Deployment)] {
            assert_eq!(pod["initContainers"][0]["image"], "Operator");
            assert_words(argv(&pod["initContainers"][0]), &[inject, injector_flags]);
        }
    }
}

#[test]
fn the_community_managers_need_no_shell_and_nothing_of_the_node() {
    let settings = Settings { config_in_secret: true, ..Settings::default() };
    for (platform, program, own_files) in [
        (
            Platform::OpenStack,
            "/bin/openstack-cloud-controller-manager",
            "/etc/openstack/secret=secret:openstack-cloud-credentials",
        ),
        (
            AZURE,
            "cloud-controller-manager",
            "/var/run/secrets/azure/tokens/azure-identity-token=token:api://AzureADTokenExchange",
        ),
    ] {
        let images = Images::from_flags(platform, "ccm:1", Some("cnm:1"));
        let operands = render(&facts(platform, Plain), &settings, &images).unwrap();
        let (pod, container) = (pod(&operands, Kind::Deployment), manager(&operands));
        assert_eq!(container["image"], "ccm:1");
        assert_eq!(container["command"], json!([program]));
        assert_eq!(flag(container, "cloud-config").unwrap(), "/etc/config/cloud.conf");
        assert_eq!(flag(container, "cluster-name").unwrap(), "prod-x7k2");
        assert_eq!(flag(container, "use-service-account-credentials").unwrap(), "false");
        let common = "/etc/config=secret:cloud-conf
            /etc/ssl/certs/ca-certificates.crt=ccm-trusted-ca:ca-bundle.crt";
        assert_words(files(pod, "containers"), &[common, own_files]);
        assert_eq!(pod.get("initContainers"), None);
        assert_eq!(pod["nodeSelector"], json!({ "node-role.kubernetes.io/control-plane": "" }));
        let role = "node-role.kubernetes.io/control-plane:NoSchedule";
        assert_words(tolerations(pod), &[role, STARTUP_TAINTS, OUTAGE_TAINTS]);
        assert_eq!(find(&operands, Kind::DaemonSet).is_some(), platform == AZURE);
    }

    let operands = operands(&facts(AZURE, Plain));
    let node = pod(&operands, Kind::DaemonSet);
    let run = "cloud-node-manager --node-name=<spec.nodeName> --wait-routes=false --v=2";
    assert_words(argv(&node["containers"][0]), &[run]);
    assert_eq!(node.get("volumes"), None);
}

#[test]
fn operands_are_distinct_labelled_and_in_dependency_order() {
    for facts in variants() {
        let operands = render(&facts, &in_namespace("ccm"), &images()).unwrap();
        let ids: BTreeSet<_> = operands.iter().map(|o| (o.kind, o.namespace(), o.name())).collect();
        assert_eq!(ids.len(), operands.len());
        for operand in &operands {
            assert_eq!(operand.object.metadata.labels.as_ref().unwrap()[LABEL.0], LABEL.1);
        }
        let mut from_workloads = operands.iter().skip_while(|o| !o.kind.is_workload());
        assert!(from_workloads.all(|o| !o.kind.resource().group.starts_with("rbac")));
        assert_eq!(operands[0].kind, Kind::ServiceAccount);
    }
}
