mod fuzz;
mod samples;
mod vsphere;

use serde_json::{Value, json};

use super::*;
use crate::facts::AzureCloud;

const AZURE: Platform = Platform::Azure(AzureCloud::Public);
const LEGACY_GLOBAL: &str =
    "[Global]\nsecret-name = openstack-credentials\nsecret-namespace = kube-system\n";

fn openshift(platform: Platform) -> Facts {
    Facts::new(platform, Distribution::OpenShift)
}

/// The transformed text, without the padding that lines its values up.
fn unpadded(source: &str, facts: &Facts) -> String {
    let unpad = |line: &str| match line.split_once('=') {
        Some((key, value)) => format!("{}={}\n", key.trim_end(), value.trim_start()),
        None => format!("{line}\n"),
    };
    transform(source, facts).unwrap().lines().map(unpad).collect()
}

fn data(source: &str, facts: &Facts) -> Value {
    serde_saphyr::from_str(&transform(source, facts).unwrap()).unwrap()
}

#[track_caller]
fn assert_refused(source: &str, facts: &Facts, cause: &str) {
    let Err(Failure::Permanent(why)) = transform(source, facts) else {
        panic!("{source:?} was not refused for good");
    };
    assert!(why.message().contains(cause), "{source:?}: {}", why.message());
    assert!(!why.message().contains("hunter2"), "{}", why.message());
}

#[test]
fn the_config_is_taken_from_the_right_key_and_other_keys_are_copied() {
    let sync = |source: Value, key| {
        synced_data(serde_json::from_value(source).unwrap(), key, &openshift(Platform::Gcp))
            .map(|data| json!(data))
    };
    assert_eq!(sync(json!({"c": "1", "ca": "2"}), "c"), Ok(json!({KEY: "1", "ca": "2"})));
    assert_eq!(sync(json!({"c": "1", KEY: "2"}), "c"), Ok(json!({"c": "1", KEY: "2"})));
    assert_eq!(sync(json!({"c": "1"}), ""), Ok(json!({"c": "1", KEY: ""})));
    let Err(Failure::Permanent(why)) = sync(json!({"conf": "1"}), "config") else { panic!() };
    assert_eq!(why.message(), r#"the key "config" is missing; the keys are ["conf"]"#);
}

#[test]
fn every_platform_has_the_size_limit_and_refuses_cr_line_endings() {
    for platform in Platform::ALL {
        assert_refused(&" ".repeat(SIZE_LIMIT + 1), &openshift(platform), "256 KiB");
        assert_refused("# note\r[Global]\r", &openshift(platform), "CR alone");
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_output() {
    for (platform, source) in [
        (Platform::Aws, "; note\n\n[Global]\nZone = a\n"),
        (Platform::OpenStack, LEGACY_GLOBAL),
        (Platform::VSphere, "; note\n[VirtualCenter \"a\"]\nport = 1\n"),
        (Platform::VSphere, "# note\nglobal:\n  user: a\n"),
        (AZURE, "{\n}\n"),
    ] {
        let windows = format!("\u{feff}{}", source.replace('\n', "\r\n"));
        let facts = openshift(platform);
        assert_eq!(transform(&windows, &facts).unwrap(), transform(source, &facts).unwrap());
    }
}

#[test]
fn community_configs_pass_unharmed_on_plain_kubernetes() {
    let plain = |platform| Facts::new(platform, Distribution::Plain);
    for (platform, source) in [
        (Platform::OpenStack, "# ours\n[Global]\nusername=a\npassword=\"p#1\"\n[BlockStorage]\n"),
        (Platform::OpenStack, "[Global]\nuse-clouds=true\nclouds-file=/etc/c.yaml\ncloud=mine\n"),
        (AZURE, "{\n  \"cloud\": \"AzureChinaCloud\",\n  \"aadClientSecret\": \"s\"\n}\n"),
        (AZURE, "cloud: AzurePublicCloud\nuseInstanceMetadata: true\n"),
    ] {
        assert_eq!(transform(&format!("\u{feff}{source}"), &plain(platform)).unwrap(), source);
    }
    assert_refused("[Global]\npassword=\"hunter2\n", &plain(Platform::OpenStack), "line 2:");
    assert_refused("{\n\"aadClientSecret\": hunter2}", &plain(AZURE), "line 2:");
    assert_refused("# nothing\n", &plain(Platform::OpenStack), "is empty");
    assert_refused("hunter2", &plain(AZURE), "JSON object");
}

#[test]
fn aws_keeps_what_it_does_not_know_and_the_users_choices() {
    let source = "[Extra]\na=1\n[GLOBAL]\nnew=\"x;y\"\nnew\nzone=a\nZONE=b\nvpc=\n\
        disablesecuritygroupingress\nnodeipfamilies=ipv4\nnodeipfamilies\nnodeipfamilies=ipv6\n\
        clusterserviceloadbalancerhealthprobemode=ServiceNodePort\n";
    assert_eq!(
        unpadded(source, &openshift(Platform::Aws)),
        "[Extra]\na=1\n\n[Global]\nZone=b\nDisableSecurityGroupIngress=true\nNodeIPFamilies=ipv6\n\
         ClusterServiceLoadBalancerHealthProbeMode=ServiceNodePort\n\
         ClusterServiceSharedLoadBalancerHealthProbePort=0\nnew=\"x;y\"\nnew\n"
    );
}

#[test]
fn aws_takes_an_empty_config_but_no_wrong_type() {
    let aws = openshift(Platform::Aws);
    assert_eq!(transform("", &aws).unwrap(), transform("[Global]", &aws).unwrap());
    assert_refused("[Global]\nDisableSecurityGroupIngress=hunter2", &aws, "line 2: Disable");
    assert_refused("[Global]\n\nZone", &aws, "line 3: Zone has no value");
}

#[test]
fn openstack_keeps_repeated_keys_and_the_users_choices() {
    let source = format!(
        "{LEGACY_GLOBAL}CLOUD=old\nregion=\" r#1\"\n[blockstorage]\na=b\n\
         [loadbalancer]\nMax-Shared-LB=3\nUSE-OCTAVIA=true\n\
         [Networking]\npublic-network-name=a\npublic-network-name=b\n"
    );
    assert_eq!(
        unpadded(&source, &openshift(Platform::OpenStack)),
        "[Global]\ncloud=openstack\nregion=\" r#1\"\nuse-clouds=true\n\
         clouds-file=/etc/openstack/secret/clouds.yaml\n\n\
         [loadbalancer]\nMax-Shared-LB=3\nmanage-security-groups=true\n\n\
         [Networking]\npublic-network-name=a\npublic-network-name=b\n"
    );
}

#[test]
fn openstack_on_openshift_takes_only_the_installers_credentials() {
    let facts = openshift(Platform::OpenStack);
    assert_eq!(transform("", &facts).unwrap(), transform(LEGACY_GLOBAL, &facts).unwrap());
    assert_refused("\n[global]\npassword=hunter2", &facts, "line 2: on OpenShift");
    assert_refused(&format!("{LEGACY_GLOBAL}secret-name=hunter2"), &facts, "line 4:");
    assert_refused(&format!("{LEGACY_GLOBAL}kubeconfig-path=hunter2"), &facts, "must be unset");
}

#[test]
fn azure_matches_keys_in_any_case_and_keeps_unknown_ones() {
    let source = r#"{"CLOUD": "azurechinacloud", "vmtype": "vmss", "new": {"a": [null, "\u0085"]},
        "ClusterServiceLoadBalancerHealthProbeMode": "servicenodeport"}"#;
    let facts = openshift(Platform::Azure(AzureCloud::China));
    assert_eq!(
        transform(source, &facts).unwrap(),
        r#"{"cloud":"AzureChinaCloud","clusterServiceLoadBalancerHealthProbeMode":"shared","new":{"a":[null,"\u0085"]},"vmtype":"vmss"}"#
    );
}

#[test]
fn stack_hub_only_defaults_the_vm_type() {
    assert_eq!(
        data(r#"{"cloud": "AzureStackCloud", "vmType": ""}"#, &openshift(Platform::AzureStackHub)),
        json!({"cloud": "AzureStackCloud", "vmType": "standard"})
    );
}

#[test]
fn azure_refuses_what_the_provider_would() {
    for (source, cause) in [
        (" \n", "is empty"),
        ("\"hunter2\"", "JSON object"),
        ("{\n\"a\": \"hunter2\",\n}", "line 3: it is not JSON (trailing comma)"),
        (r#"{"cloud": "hunter2"}"#, "AzurePublicCloud"),
        (r#"{"useInstanceMetadata": "hunter2"}"#, "useInstanceMetadata must be true or false"),
        (r#"{"putVMSSVMBatchSize": 1.5}"#, "whole number"),
        (&"[".repeat(100_000), "line 1:"),
    ] {
        assert_refused(source, &openshift(AZURE), cause);
    }
}
