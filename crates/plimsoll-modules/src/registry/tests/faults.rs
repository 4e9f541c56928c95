//! Faults that only the lab's registry can be made to have, and what pulls cost.

use futures::future::join_all;
use plimsoll_lab::registry::{self as lab, Auth, Fault, PASSWORD};

use super::*;
use crate::registry::access::Place;

async fn stocked(auth: Auth) -> (lab::Registry, Access, Layer) {
    let registry = lab::Registry::start(auth).await.unwrap();
    let layer = push(&registry, "oci-ref", TWO_OBJECTS.as_bytes()).await;
    let access = login(&registry, PASSWORD);
    (registry, access, layer)
}

#[tokio::test]
async fn a_hundred_askers_share_one_pull_and_one_parse() {
    let (registry, access, layer) = stocked(Auth::Token).await;
    let pulls = pulls();
    let all = join_all((0..100).map(|_| pulls.objects(&access, &layer))).await;
    let later = pulls.objects(&access, &layer).await.unwrap();
    assert!(all.into_iter().all(|objects| Arc::ptr_eq(&objects.unwrap(), &later)));
    assert_eq!(registry.reads(), 3, "a challenge, a token and one download");
}

#[tokio::test]
async fn wrong_bytes_are_refused_once_for_all_and_looked_at_again_later() {
    let (registry, access, layer) = stocked(Auth::Anonymous).await;
    registry.set_fault(Some(Fault::WrongBytes));
    let pulls = pulls();
    for result in join_all((0..100).map(|_| pulls.objects(&access, &layer))).await {
        assert!(result.as_ref().unwrap_err().why().delay().is_some_and(|it| it <= RECHECK));
        assert_permanent(result, "DigestMismatch", "has another digest");
    }
    assert_eq!(registry.downloads(&layer.digest), 1);

    registry.set_fault(None);
    skip(RECHECK).await;
    assert!(pulls.objects(&access, &layer).await.is_ok());
}

async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn weak_spot_9_outages_and_broken_downloads_are_transient_and_leave_nothing_behind() {
    let (registry, access, layer) = stocked(Auth::Token).await;
    let pulls = pulls();
    for (fault, words) in [
        (Fault::BrokenDownload, "broke off"),
        (Fault::Status(503), "answered 503"),
        (Fault::Status(429), "answered 429"),
        (Fault::NoTokens, "gave out no token"),
    ] {
        registry.set_fault(Some(fault));
        let result = pulls.objects(&access, &layer).await;
        let told = matches!(&result, Err(Failure::Transient(why)) if why.message().contains(words));
        assert!(told, "{fault:?}: {result:?}");
        skip(Duration::from_secs(1)).await;
    }
    registry.set_fault(None);
    assert_eq!(names(&pulls.objects(&access, &layer).await.unwrap()), ["first", "second"]);
}

#[tokio::test]
async fn bad_content_is_not_pulled_again() {
    let (registry, access, _) = stocked(Auth::Anonymous).await;
    let (layer, pulls) = (push(&registry, "oci-ref", b"a: [").await, pulls());
    for _ in 0..2 {
        assert_permanent(pulls.objects(&access, &layer).await, "InvalidLayer", "YAML");
        skip(RECHECK).await;
    }
    assert_eq!(registry.downloads(&layer.digest), 1);
}

#[tokio::test]
async fn credentials_go_to_their_own_registry_alone() {
    let ((_home, access, _), (other, _, layer)) =
        (stocked(Auth::Basic).await, stocked(Auth::Basic).await);
    assert_permanent(pull(&access, &layer).await, "RegistryAccessDenied", "wants credentials");
    assert!(!other.saw_credentials());
}

#[test]
fn credentials_go_in_the_clear_only_if_their_secret_says_so() {
    for (home, repo, expected) in [
        ("r.example", "r.example/team", (false, true)),
        ("r.example", "http://r.example", (true, false)),
        ("https://R.example/", "r.example:5000", (false, false)),
        ("http://r.example", "r.example", (true, true)),
        ("localhost:5000", "localhost:5000", (true, true)),
        ("https://localhost:5000", "localhost:5000", (false, true)),
    ] {
        let config = format!(r#"{{"auths": {{"{home}": {{"username": "u", "password": "p"}}}}}}"#);
        let access = Access::from_docker_config(config.as_bytes(), "").unwrap();
        let (plain, auth) = access.to(&Place::parse(repo).unwrap());
        assert_eq!((plain, auth.is_some()), expected, "{home} and {repo}");
    }
}

#[test]
fn a_docker_config_names_one_registry_and_is_never_quoted() {
    let read = |config: &str| Access::from_docker_config(config.as_bytes(), "/modules/")?.repo();
    let saved_on_windows = "\u{feff}{\"auths\": {\"https://r.example/team/\": {}}}\r\n";
    assert_eq!(read(saved_on_windows).unwrap(), "r.example/team/modules");
    for (config, words) in [
        (r#"{"auths": {"a": {}, "b": {}}}"#, "names 2 registries"),
        (r#"{"auths": {"a": "hunter2"}}"#, "invalid at line 1"),
        (r#"{"auths": {"a": {"password": "hunter2",}}}"#, "not JSON (trailing comma)"),
        (r#"{"auths": {"a": {"auth": "hunter2"}}}"#, "not USER:PASSWORD"),
        (r#"{"auths": {"u:hunter2@a": {}}}"#, "HOST[:PORT]"),
    ] {
        assert!(!format!("{:?}", read(config)).contains("hunter2"));
        assert_permanent(read(config), "InvalidRegistryConfig", words);
    }
}

#[tokio::test]
async fn text_that_would_change_the_url_sends_nothing() {
    let (registry, access, layer) = stocked(Auth::Anonymous).await;
    for bad in [
        Layer { name: "../other".into(), ..layer.clone() },
        Layer { name: "a?b".into(), ..layer.clone() },
        Layer { digest: "1.0.0".into(), ..layer.clone() },
        Layer { repo: format!("{}#x", layer.repo), ..layer.clone() },
    ] {
        assert_permanent(pull(&access, &bad).await, "InvalidSource", "");
    }
    assert_eq!(registry.reads(), 0);
}

#[tokio::test]
async fn a_full_cache_drops_what_went_unused_the_longest() {
    let shelf = Shelf::new(250_000, |_: &u8| 100_000);
    for key in [1, 2, 1, 3] {
        shelf.get(&key, 0, async { Ok(key) }).await.unwrap();
    }
    assert_eq!([1, 2, 3].map(|key| shelf.peek(&key)), [Some(1), None, Some(3)]);
}
