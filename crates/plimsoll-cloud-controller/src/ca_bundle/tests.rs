use std::fs;
use std::path::Path;

use plimsoll_lab::fuzz::{Format, Fuzzer, SECRET};

use super::*;

fn certificate() -> String {
    rcgen::generate_simple_self_signed(["ca.test".into()]).unwrap().cert.pem()
}

fn refusal(cloud: Option<&str>, proxy: Option<&str>, system: &str) -> String {
    match merge(cloud, proxy, system) {
        Err(Failure::Permanent(why)) => why.message().to_owned(),
        other => panic!("not refused for good: {other:?}"),
    }
}

#[test]
fn parts_are_joined_in_order_and_an_equal_cloud_ca_is_not_repeated() {
    let [cloud, proxy, system] = [(); 3].map(|()| certificate());
    let merged = |cloud, proxy| merge(cloud, proxy, &system).unwrap();
    assert_eq!(merged(Some(&cloud), Some(&proxy)), format!("{cloud}\n{proxy}\n{system}"));
    assert_eq!(merged(Some(&proxy), Some(&proxy)), format!("{proxy}\n{system}"));
    assert_eq!(merged(Some(&cloud), None), format!("{cloud}\n{system}"));
    assert_eq!(merged(Some("\n"), None), system);
}

#[test]
fn what_go_reads_keeps_every_byte() {
    let [a, b, system] = [(); 3].map(|()| certificate());
    let disabled: String = a.lines().map(|line| format!("# {line}\n")).collect();
    for pem in [
        format!("{a}{b}\n"),
        format!("# Főtanúsítvány\n{a}\nsubject=b\n{b}the end"),
        format!("{disabled}{b}"),
        a.replace('\n', " \r\n"),
        a.trim_end().to_owned(),
    ] {
        assert_eq!(merge(None, Some(&pem), &system).unwrap(), format!("{pem}\n{system}"));
    }
}

#[test]
fn what_would_hide_a_certificate_from_go_is_repaired() {
    let [a, b] = [(); 2].map(|()| certificate());
    let clean = format!("{a}{b}");
    for pem in [
        format!("\u{feff}{a}\u{feff}{b}"),
        format!("{}{b}", a.trim_end()),
        clean.replace("-----BEGIN", "  -----BEGIN").replace("-----END", "\t-----END"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\u{a0}\n"),
    ] {
        assert_eq!(merge(None, None, &pem).unwrap(), clean, "{pem:?}");
    }
    let converted_twice = clean.replace('\n', "\r\r\n");
    assert_eq!(merge(None, None, &converted_twice).unwrap(), clean.replace('\n', "\r\n"));
}

#[test]
fn a_corrupt_part_is_named_with_its_line() {
    let good = certificate();
    let without_line = |n| {
        let lines = good.split_inclusive('\n').enumerate();
        lines.filter(|(index, _)| *index != n).map(|(_, line)| line).collect::<String>()
    };
    let last = good.lines().count();
    for (bad, line, cause) in [
        (without_line(2), 1, "damaged"),
        (without_line(last - 1), 1, "no END line"),
        (without_line(0), last - 1, "PEM block"),
        (good.replacen("MI", "M!", 1), 1, "damaged"),
        (format!("{BEGIN}\naHVudGVyMg==\n{END}\n"), 1, "damaged"),
        (rcgen::KeyPair::generate().unwrap().serialize_pem(), 1, "PEM block"),
    ] {
        for pem in [format!("{good}{bad}"), format!("{good}{bad}{good}")] {
            let message = refusal(None, Some(&pem), &good);
            let place = format!("the proxy's CA bundle is invalid at line {}:", last + line);
            assert!(message.starts_with(&place) && message.contains(cause), "{message}");
        }
    }
}

#[test]
fn every_bad_part_is_reported() {
    let message = refusal(Some("text"), Some(""), "");
    for part in ["cloud config's CA bundle", "proxy's CA bundle", "system trust bundle"] {
        assert!(message.contains(&format!("{part} holds no certificate")), "{message}");
    }
}

#[test]
fn the_bundle_must_fit_a_config_map() {
    let half = format!("{}{}", certificate(), "#".repeat(SIZE_LIMIT / 2));
    assert!(refusal(None, Some(&half), &half).starts_with("the merged CA bundle is larger"));
    assert!(refusal(None, None, &half.repeat(2)).starts_with("the system trust bundle is larger"));
}

#[test]
fn upstream_samples_merge_byte_for_byte() {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream/openshift/samples/ca");
    if !folder.exists() {
        return eprintln!("skipped: {} is absent", folder.display());
    }
    let [cloud, proxy, system, invalid] =
        ["additional_ca_ms", "additional_ca_amazon", "trust_bundle_valid", "trust_bundle_invalid"]
            .map(|name| fs::read_to_string(folder.join(format!("{name}.pem"))).unwrap());
    assert_eq!(
        merge(Some(&cloud), Some(&proxy), &system),
        Ok(format!("{cloud}\n{proxy}\n{system}"))
    );
    assert!(refusal(None, None, &invalid).contains("no certificate"));
}

#[test]
fn fuzz_ca_bundles() {
    let seed = format!("# {SECRET}\n{}\n{}", certificate(), certificate());
    let read = |pem: &[u8]| {
        let repaired = checked("it", &String::from_utf8_lossy(pem))?;
        assert_eq!(checked("it", &repaired).as_ref(), Ok(&repaired), "a repair is final");
        // Go finds a certificate only by a marker that starts its line.
        let lines = || repaired.lines().map(str::trim_end);
        let count = |marker| lines().filter(|line| *line == marker).count();
        assert!(count(BEGIN) > 0 && count(BEGIN) == count(END));
        assert_eq!(count(BEGIN), lines().filter(|line| line.trim() == BEGIN).count());
        Ok(repaired)
    };
    Fuzzer::new(Format::Lines, [seed]).run(1000, read).unwrap();
}
