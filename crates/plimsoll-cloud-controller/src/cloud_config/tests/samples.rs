//! The samples of OpenShift's operator, read where they lie.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::*;

#[test]
fn every_sample_gives_its_expected_output() {
    let samples =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream/openshift/samples");
    let Ok(files) = fs::read_dir(samples.join("cloud-config")) else {
        return eprintln!("skipped: {} is absent", samples.display());
    };
    let mut unread: BTreeSet<_> = files.map(|file| file.unwrap().file_name()).collect();
    let mut read = |name: &str| {
        unread.remove(std::ffi::OsStr::new(name));
        fs::read_to_string(samples.join("cloud-config").join(name)).unwrap()
    };

    let aws = openshift(Platform::Aws);
    let gated =
        Facts { feature_gates: ["AWSServiceLBNetworkSecurityGroup".into()].into(), ..aws.clone() };
    let openstack = openshift(Platform::OpenStack);
    for (name, facts) in [
        ("aws-minimal", &aws),
        ("aws-dual-stack", &aws),
        ("aws-overrides", &aws),
        ("aws-nlb-gate-on", &gated),
        ("openstack-legacy", &openstack),
    ] {
        let output = transform(&read(&format!("{name}.in.ini")), facts).unwrap();
        assert_eq!(output, read(&format!("{name}.out.ini")), "{name}");
    }
    assert_refused(&read("openstack-rejected.in.ini"), &openstack, "secret-namespace");

    // Upstream also writes some unset fields, as null, 0 or false.
    let mut expected: serde_json::Map<_, _> =
        serde_json::from_str(&read("azure.out.json")).unwrap();
    expected.retain(|_, value| ![Value::Null, json!(0), json!(false)].contains(value));
    assert_eq!(data(&read("azure.in.json"), &openshift(AZURE)), json!(expected));

    let yaml = |text: String| serde_saphyr::from_str::<Value>(&text).unwrap();
    let infrastructure = samples.join("objects/infrastructure-vsphere-zonal.yaml");
    let spec =
        yaml(fs::read_to_string(infrastructure).unwrap())["spec"]["platformSpec"]["vsphere"].take();
    let no_spec = openshift(Platform::VSphere);
    let zonal = Facts { vsphere_spec: serde_json::from_value(spec).unwrap(), ..no_spec.clone() };
    for (input, facts, output) in [
        ("vsphere-legacy.in.ini", &no_spec, "vsphere-legacy.no-spec.out.yaml"),
        ("vsphere-legacy.in.ini", &zonal, "vsphere-legacy.zonal.out.yaml"),
        ("vsphere-stale-vcenters.in.yaml", &zonal, "vsphere-legacy.zonal.out.yaml"),
    ] {
        assert_eq!(data(&read(input), facts), yaml(read(output)), "{input}");
    }

    assert!(unread.is_empty(), "samples without a test: {unread:?}");
}
