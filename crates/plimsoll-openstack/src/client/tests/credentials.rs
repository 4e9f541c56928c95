use plimsoll_client::Trust;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::*;
use crate::client::Service;
use crate::client::credentials::Endpoint;

pub(super) const SECRET: &str = "hunter2hunter2";
pub(super) const FILE: &str = "\
shared: &shared
  auth_url: https://keystone.example:5000/v3
  user_domain_name: Default
clouds:
  broken:
    auth: [1, .nan]
    verify: {}
  mine:
    auth:
      <<: *shared
      username: jürgen
      password: hunter2hunter2
      project_name: demo
    region_name: RegionOne
    networks: [{name: a, routes_externally: false}]
";
const USER: &str = "user_id: u, password: p";

fn parse(yaml: impl AsRef<[u8]>) -> Result<Credentials, Failure> {
    Credentials::parse(yaml.as_ref(), None, "mine", None)
}

fn file(auth: &str, outside: &str) -> String {
    format!("clouds:\n  mine: {{auth: {{auth_url: 'http://k', {auth}}}, {outside}}}")
}

fn request(yaml: &str) -> Value {
    let request = parse(yaml).unwrap().login.request.unwrap();
    serde_json::from_str::<Value>(request.expose_secret()).unwrap()["auth"].take()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{FILE}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let expected = parse(FILE).unwrap().fingerprint();
    for (name, variant) in [
        ("BOM", format!("\u{feff}{FILE}").into_bytes()),
        ("CRLF", FILE.replace('\n', "\r\n").into_bytes()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("markers", format!("---\n{FILE}...\n").into_bytes()),
        ("trailing separator", format!("{FILE}---\n").into_bytes()),
        ("Latin-1 comment", [b"# caf\xe9\n", FILE.as_bytes()].concat()),
        (
            "many clouds",
            (0..500)
                .fold(FILE.into(), |f: String, n| f + &format!("  c{n}: *shared\n"))
                .into_bytes(),
        ),
        ("no version", FILE.replace("/v3", "/").into_bytes()),
        ("dashes", FILE.replace('_', "-").into_bytes()),
        ("tenant", FILE.replace("project_name", "tenant_name").into_bytes()),
        ("outside auth", FILE.replace("      project_name", "    project_name").into_bytes()),
        ("repeated key", FILE.replace("    region", "    region_name: x\n    region").into_bytes()),
    ] {
        let read = parse(variant).unwrap_or_else(|failure| panic!("{name}: {failure:?}"));
        assert!(read.fingerprint() == expected, "{name}");
    }
}

#[test]
fn a_key_beside_a_merge_wins_wherever_it_stands() {
    for auth in ["<<: *a, password: own", "password: own, <<: *a"] {
        let yaml = format!("a: &a {{user_id: u, password: merged}}\n{}", file(auth, ""));
        assert_eq!(request(&yaml)["identity"]["password"]["user"]["password"], "own");
    }
}

#[test]
fn unquoted_values_stay_as_written() {
    for text in ["0123", "0x1F", "1e3", "1.10", "1_000", "no", "True", ".inf", "2024-01-01", "a#b"]
    {
        let auth = format!("username: {text}, password: {text}, domain_id: {text}");
        let expected = json!({"name": text, "password": text, "domain": {"id": text}});
        assert_eq!(request(&file(&auth, ""))["identity"]["password"]["user"], expected);
    }
    let yaml = FILE.replace("mine", "007");
    Credentials::parse(yaml.as_bytes(), None, "007", None).unwrap();
}

#[test]
fn domains_fall_back_in_order() {
    let (id, name) = (|id| json!({"id": id}), |name| json!({"name": name}));
    for (auth, outside, user, project) in [
        ("user_domain_name: U, project_domain_id: P, domain_id: D", "", name("U"), id("P")),
        ("user_domain_name: U, user_domain_id: I, domain_name: D", "", id("I"), name("D")),
        ("project_domain_name: P", "default_domain: default", id("default"), name("P")),
        ("user_domain_name: U", "user_domain_name: outside", name("U"), name("U")),
        ("project_domain_id: P, user_domain_name: ''", "domain_id: null", id("P"), id("P")),
    ] {
        let auth = format!("username: u, password: p, project_name: n, {auth}");
        let sent = request(&file(&auth, outside));
        assert_eq!(sent["identity"]["password"]["user"]["domain"], user, "{auth}");
        assert_eq!(sent["scope"], json!({"project": {"name": "n", "domain": project}}), "{auth}");
    }
}

#[test]
fn each_kind_of_login_is_recognised_with_or_without_its_type() {
    let by_id = json!({"id": "i", "secret": "s"});
    let by_name = json!({"name": "n", "secret": "s", "user": {"id": "u"}});
    let password = json!({"user": {"id": "u", "password": "p"}});
    let (app, app_type) = ("application_credential", "v3applicationcredential");
    for (auth, auth_type, method, proof) in [
        (USER.to_owned(), "v3password", "password", password),
        ("token: t".to_owned(), "token", "token", json!({"id": "t"})),
        (format!("{app}_id: i, {app}_secret: s"), app_type, app, by_id),
        (format!("{app}_name: n, {app}_secret: s, user_id: u"), app_type, app, by_name),
    ] {
        let mut expected = json!({"identity": {"methods": [method], method: proof}});
        if method != app {
            expected["scope"] = json!({"project": {"id": "1"}});
        }
        for outside in [String::new(), format!("auth_type: {auth_type}")] {
            assert_eq!(request(&file(&format!("{auth}, project_id: 1"), &outside)), expected);
        }
    }
    assert!(parse(file("token: t", "")).unwrap().login.request.is_none());
}

#[test]
fn the_region_is_the_callers_else_the_entrys_else_its_first() {
    let regions = "regions: [A, {name: B, values: {auth: {auth_url: 'http://{region_name}.k'}}}]";
    for (outside, wanted, region, keystone) in [
        (String::new(), None, None, "http://k/v3"),
        (regions.to_owned(), Some(""), Some("A"), "http://k/v3"),
        (format!("{regions}, region_name: B"), None, Some("B"), "http://b.k/v3"),
        (format!("{regions}, region_name: B"), Some("C"), Some("C"), "http://k/v3"),
    ] {
        let yaml = file(USER, &outside);
        let read = Credentials::parse(yaml.as_bytes(), None, "mine", wanted).unwrap();
        assert_eq!((read.region.as_deref(), read.keystone.as_str()), (region, keystone));
    }
}

#[test]
fn endpoints_and_verification_follow_the_entry() {
    let overridden = || Endpoint::Override("http://c".into());
    for (outside, volume, trust) in [
        ("", Endpoint::Interface("public"), Trust::System),
        ("interface: internal, verify: False", Endpoint::Interface("internal"), Trust::Anything),
        ("endpoint_type: adminURL, insecure: yes", Endpoint::Interface("admin"), Trust::Anything),
        ("volume_interface: admin, verify: 'true'", Endpoint::Interface("admin"), Trust::System),
        ("block_storage_endpoint_override: 'http://c'", overridden(), Trust::System),
        ("volumev3_endpoint_override: 'http://c', cacert: /none", overridden(), Trust::System),
    ] {
        let read = parse(file(USER, outside)).unwrap();
        assert_eq!((&read.endpoints[&Service::Volume], read.trust), (&volume, trust), "{outside}");
    }
}

#[test]
fn mistakes_are_named_and_never_quoted() {
    let latin1 = FILE.chars().map(|c| c as u8).collect::<Vec<_>>();
    let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        laughs += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(8));
    }
    let with_password = |password: &str| FILE.replace(SECRET, &password.replace('S', SECRET));
    let cases = [
        (String::new(), "it has none"),
        (
            FILE.replace("mine", "yours"),
            r#"no cloud named "mine" under `clouds`; it has "broken", "yours""#,
        ),
        (format!("clouds:\n  {SECRET}: x"), "it has none"),
        (SECRET.to_owned(), "wrong kind of value"),
        (with_password("S: x"), "at line 12, is not valid YAML"),
        (with_password("*S"), "at line 12, refers to an unknown anchor"),
        (with_password("[S]"), "at line 12, has the wrong kind of value"),
        (with_password("!S"), "quote a value that starts with"),
        (with_password("#S"), "has no password"),
        (FILE.replace("https://", &format!("https://u:{SECRET}@")), "needs auth_url to be"),
        (FILE.replace("https://", ""), "needs auth_url to be"),
        (FILE.replace("user_domain_name", "x"), "has no user_domain_name or user_domain_id"),
        (format!("a: b\n---\n{FILE}"), "second YAML document"),
        (format!("{FILE}#{}", "x".repeat(1 << 20)), "limit of 1 MiB"),
        (laughs, "too deeply nested or too repetitive"),
        (format!("a: {}", "[".repeat(100_000)), "at line 1"),
        ("clouds: {mine: }".to_owned(), "has no auth.auth_url"),
        (file(USER, "auth_type: v3oidcpassword"), "unsupported auth_type v3oidcpassword"),
        (file(USER, "auth_type: v3applicationcredential"), "no application_credential_secret"),
        (file(USER, "interface: private"), "public, internal or admin"),
        (file(USER, "verify: /etc/ca.pem"), "verify to be true or false"),
        (file(USER, "image_endpoint_override: glance"), "needs image_endpoint_override to be"),
    ];
    let cases = cases.into_iter().map(|(yaml, phrase)| (yaml.into_bytes(), phrase));
    for (yaml, phrase) in cases.chain([(latin1, "username in clouds.yaml is not UTF-8")]) {
        let why = permanent(parse(yaml), "InvalidCredentials");
        assert_says(&why, phrase);
        assert!(!why.message().contains(SECRET), "{why:?}");
        assert_eq!(why.delay(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn equal_credentials_share_a_session_until_it_is_idle() {
    let sessions = Sessions::new(None, CallMetrics::default());
    let get = |yaml: &str| Arc::downgrade(&sessions.get(&parse(yaml).unwrap()).unwrap());
    let first = get(FILE);
    assert!(first.ptr_eq(&get(&format!("# edited\n{FILE}"))));
    for other in [
        FILE.replace(SECRET, "other"),
        FILE.replace("RegionOne", "RegionTwo"),
        FILE.replace("5000", "5001"),
        format!("{FILE}    verify: false"),
        format!("{FILE}    interface: internal"),
    ] {
        assert!(!first.ptr_eq(&get(&other)), "{other}");
    }
    let ca = rcgen::generate_simple_self_signed(["ca.example".to_owned()]).unwrap().cert.pem();
    for (cacert, region) in [(None, Some("RegionTwo")), (Some(ca.as_bytes()), None)] {
        let other = Credentials::parse(FILE.as_bytes(), cacert, "mine", region).unwrap();
        assert!(!first.ptr_eq(&Arc::downgrade(&sessions.get(&other).unwrap())), "{region:?}");
    }

    let in_use = get(&file(USER, "")).upgrade().unwrap();
    tokio::time::advance(seconds(29 * 60)).await;
    get(&file("token: t", ""));
    assert_eq!(first.strong_count(), 1);
    tokio::time::advance(seconds(60)).await;
    assert!(Arc::downgrade(&in_use).ptr_eq(&get(&file(USER, ""))));
    assert_eq!(first.strong_count(), 0);
}
