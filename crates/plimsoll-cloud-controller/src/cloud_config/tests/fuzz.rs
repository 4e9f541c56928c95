//! Each platform's cloud config, damaged at random.

use plimsoll_lab::fuzz::{Format, Fuzzer, SECRET};

use super::*;

/// `settles` says that the output is itself a config, which a second pass leaves as it is.
fn fuzz(platform: Platform, format: Format, seed: &str, settles: bool) {
    let read = |source: &[u8]| {
        let (source, facts) = (String::from_utf8_lossy(source), openshift(platform));
        let community = transform(&source, &Facts::new(platform, Distribution::Plain));
        assert!(community.is_ok() || !format!("{community:?}").contains(SECRET), "{community:?}");
        let output = transform(&source, &facts).map_err(|it| it.why().message().to_owned())?;
        if settles {
            assert_eq!(transform(&output, &facts).as_ref(), Ok(&output));
        } else {
            assert_eq!(Ini::parse(&output).unwrap().to_string(), output);
        }
        Ok(output)
    };
    Fuzzer::new(format, [seed.replace("SECRET", SECRET)]).run(1000, read).unwrap();
}

#[test]
fn fuzz_aws_configs() {
    let seed = "; ours\n[Global]\nZone = a\nRoleARN = \"SECRET\"\nNodeIPFamilies = ipv4\n\n\
                [ServiceOverride \"1\"]\nService = ec2\nRegion = b\nURL = https://ec2.example\n";
    fuzz(Platform::Aws, Format::Lines, seed, true);
}

#[test]
fn fuzz_openstack_configs() {
    let rest =
        "password = SECRET # ours\n[LoadBalancer]\nuse-octavia\n[BlockStorage]\na = \"b\\\"\"\n";
    fuzz(Platform::OpenStack, Format::Lines, &format!("{LEGACY_GLOBAL}{rest}"), false);
}

#[test]
fn fuzz_azure_configs() {
    let seed = json!({
        "cloud": "AzurePublicCloud", "aadClientSecret": "SECRET", "useInstanceMetadata": true,
        "cloudProviderBackoffRetries": 6, "tags": {"a": ["b"]}, "vmType": "",
    });
    fuzz(AZURE, Format::Json, &format!("{seed:#}"), true);
}

#[test]
fn fuzz_vsphere_configs_in_ini() {
    let seed = "[Global]\nport = 443\ninsecure-flag\npassword = SECRET\nip-family = ipv6, ipv4\n\
                [VirtualCenter \"vc\"]\ndatacenters = \"a, b\"\n[Labels]\nzone = z\n";
    fuzz(Platform::VSphere, Format::Lines, seed, true);
}

#[test]
fn fuzz_vsphere_configs_in_yaml() {
    let seed = "global:\n  port: 443\n  insecureFlag: true\n  password: SECRET\nvcenter:\n  vc:\n    \
                server: vc\n    datacenters:\n    - a\nlabels:\n  zone: z\nnew: [1, '2']\n";
    fuzz(Platform::VSphere, Format::Yaml, seed, true);
}
