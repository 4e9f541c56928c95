//! What must hold on every registry: the lab's, and a real one if `PLIMSOLL_TEST_REGISTRY` is set.

use plimsoll_lab::registry::{self as lab, Auth, Component, PASSWORD, RealRegistry, digest, tar};

use super::*;

async fn every_form_of_layer_gives_the_same_objects(registry: &Publisher, access: &Access) {
    let yaml = TWO_OBJECTS.as_bytes();
    let archive = tar(&[("._a.yaml", b"\0\x05"), ("a.yaml", yaml), ("b.yaml", b"{")]).unwrap();
    let (head, tail) = yaml.split_at(yaml.len() / 2);
    let forms = [
        ("oci-ref", yaml.to_vec()),
        ("oci-ref", gzip(yaml)),
        ("oci-ref", [zstd(head), zstd(tail)].concat()),
        ("oci-dir", gzip(&archive)),
        ("oci-dir", zstd(&archive)),
        ("oci-dir", archive),
    ];
    for (kind, content) in forms {
        let objects = pull(access, &push(registry, kind, &content).await).await.unwrap();
        assert_eq!(names(&objects), ["first", "second"]);
    }
}

async fn a_published_component_leads_to_its_objects(registry: &Publisher, access: &Access) {
    for (version, in_tar) in [("1.2.3", true), ("2.0.0-rc.1+7", false)] {
        let mut component = Component::new(COMPONENT, version, TWO_OBJECTS);
        component.in_tar = in_tar;
        component.images = vec!["mirror.example/greeter:1".into()];
        let digest = registry.publish(&component).await.unwrap();
        let found = pulls().descriptor(access, COMPONENT, version).await.unwrap();
        assert_eq!((&found.layer.digest, &found.images), (&digest, &component.images));
        assert_eq!(found.layer.repo, registry.host());
        assert_eq!(names(&pull(access, &found.layer).await.unwrap()), ["first", "second"]);
    }
    let unknown = pulls().descriptor(access, COMPONENT, "9.9.9").await;
    assert_permanent(unknown, "NotInRegistry", "greeter:9.9.9");
}

async fn bad_layers_are_named(registry: &Publisher, access: &Access) {
    let beyond = vec![b' '; (LAYER_LIMIT_MIB << 20) + 1];
    let cut_archive = &tar(&[("a.yaml", TWO_OBJECTS.as_bytes())]).unwrap()[..570];
    let cases: [(_, &[u8], _, _); 8] = [
        ("oci-ref", b"a: 1\nb: [\n", "InvalidLayer", "not valid YAML at line"),
        ("oci-ref", &beyond, "LayerTooLarge", "it is larger than the limit of 16 MiB"),
        ("oci-dir", &gzip(&beyond), "LayerTooLarge", "unpacked, it is larger"),
        ("oci-ref", &gzip(TWO_OBJECTS.as_bytes())[..30], "InvalidLayer", "cannot be decompressed"),
        ("oci-dir", TWO_OBJECTS.as_bytes(), "InvalidLayer", "not a whole tar archive"),
        ("oci-dir", cut_archive, "InvalidLayer", "not a whole tar archive"),
        ("oci-dir", &tar(&[]).unwrap(), "InvalidLayer", "holds no file"),
        ("helm-chart", b"x", "InvalidSource", "\"helm-chart\" is neither oci-ref nor oci-dir"),
    ];
    for (kind, content, reason, words) in cases {
        assert_permanent(pull(access, &push(registry, kind, content).await).await, reason, words);
    }
    let missing =
        Layer { digest: digest(b"never pushed"), ..push(registry, "oci-ref", b"x").await };
    assert_permanent(pull(access, &missing).await, "NotInRegistry", &missing.digest);
}

async fn the_right_password_is_needed_and_works_at_once(registry: &Publisher) {
    let layer = push(registry, "oci-ref", TWO_OBJECTS.as_bytes()).await;
    let pulls = pulls();
    let anonymous = pulls.objects(&Access::default(), &layer).await;
    assert_permanent(anonymous, "RegistryAccessDenied", "wants credentials");
    let wrong = pulls.objects(&login(registry, "hunter2"), &layer).await;
    assert!(!format!("{wrong:?}").contains("hunter2"));
    assert_permanent(wrong, "RegistryAccessDenied", "refused the credentials");
    assert!(pulls.objects(&login(registry, PASSWORD), &layer).await.is_ok());
}

async fn conforms(registry: &Publisher, auth: Auth) {
    let access = if auth == Auth::Anonymous {
        Access::anonymous(Some(&registry.url()), "").unwrap()
    } else {
        the_right_password_is_needed_and_works_at_once(registry).await;
        login(registry, PASSWORD)
    };
    every_form_of_layer_gives_the_same_objects(registry, &access).await;
    a_published_component_leads_to_its_objects(registry, &access).await;
    bad_layers_are_named(registry, &access).await;
}

async fn the_real_one_conforms(auth: Auth) {
    match RealRegistry::start(auth).await.unwrap() {
        Some(registry) => conforms(&registry, auth).await,
        None => eprintln!("skipped: PLIMSOLL_TEST_REGISTRY is not set"),
    }
}

#[tokio::test]
async fn lab_registry_without_credentials() {
    conforms(&lab::Registry::start(Auth::Anonymous).await.unwrap(), Auth::Anonymous).await;
}

#[tokio::test]
async fn lab_registry_with_a_password() {
    conforms(&lab::Registry::start(Auth::Basic).await.unwrap(), Auth::Basic).await;
}

#[tokio::test]
async fn lab_registry_with_tokens() {
    conforms(&lab::Registry::start(Auth::Token).await.unwrap(), Auth::Token).await;
}

#[tokio::test]
async fn real_registry_without_credentials() {
    the_real_one_conforms(Auth::Anonymous).await;
}

#[tokio::test]
async fn real_registry_with_a_password() {
    the_real_one_conforms(Auth::Basic).await;
}
