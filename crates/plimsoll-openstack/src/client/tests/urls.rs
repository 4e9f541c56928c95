use serde_json::{Value, json};

use super::*;
use crate::client::Service::{self, Compute, Image, LoadBalancer, Network, Volume};
use crate::client::catalog::Catalog;
use crate::client::paging::Pages;
use crate::client::service::Root;

#[test]
fn catalog_urls_lead_to_the_versioned_root() {
    for (service, listed, expected) in [
        (Compute, "", "/v2.1/x"),
        (Compute, "/v2.1/", "/v2.1/x"),
        (Compute, "/compute/v2.1/p1", "/compute/v2.1/p1/x"),
        (Compute, "/v2/%(tenant_id)s", "/v2.1/p1/x"),
        (Network, "/", "/v2.0/x"),
        (Network, "/networking//v2.0", "/networking/v2.0/x"),
        (Network, "/v1/vpc", "/v1/vpc/v2.0/x"),
        (Image, "/image", "/image/v2/x"),
        (Image, "/v2/", "/v2/x"),
        (Volume, "/volume", "/volume/v3/p1/x"),
        (Volume, "/v3", "/v3/x"),
        (Volume, "/v3/p1/", "/v3/p1/x"),
        (Volume, "/v2/p1", "/v3/p1/x"),
        (LoadBalancer, "/load-balancer", "/load-balancer/v2.0/x"),
        (LoadBalancer, "/v2", "/v2/x"),
    ] {
        let root = Root::of(service, &format!("https://h:1{listed}"), "p1").unwrap();
        assert_eq!(root.url(&["x"], &[]).as_str(), format!("https://h:1{expected}"));
    }
    let nova = Root::of(Compute, "http://h/v2.1/p1", "p1").unwrap();
    assert_eq!(nova.version_document().as_str(), "http://h/v2.1/");
}

#[test]
fn users_text_stays_one_segment_or_one_value() {
    let root = Root::of(Network, "http://h", "p1").unwrap();
    for (text, segment) in [
        ("", "%20"),
        (".", "%252E"),
        ("..", "%252E%252E"),
        (".\n.", ".%0A."),
        ("%2e%2e", "%252e%252e"),
        ("../a\\b", "..%252Fa%5Cb"),
        ("a b+c?d#é&=", "a%20b%2Bc%3Fd%23%C3%A9%26%3D"),
    ] {
        let url = root.url(&["ports", text, "tags"], &[("name", text)]);
        assert_eq!(url.path(), format!("/v2.0/ports/{segment}/tags"));
        assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("name".into(), text.into())]);
    }
}

fn resolve(settings: &str, listings: &[[&str; 3]]) -> Result<(String, Vec<String>), Failure> {
    let yaml = format!("clouds: {{c: {{auth_url: 'http://k', token: t, {settings}}}}}");
    let credentials = Credentials::parse(yaml.as_bytes(), None, "c", None).unwrap();
    let catalog = listings.iter().map(|[kind, region, interface]| {
        let url = format!("http://{kind}.{interface}/{region}");
        json!({"type": kind, "endpoints": [{"interface": interface, "region": region, "url": url}]})
    });
    let catalog: Catalog = serde_json::from_value(catalog.collect()).unwrap();
    let (region, roots) = catalog.resolve(&credentials, "p1")?;
    Ok((region, roots.values().map(|root| root.as_str().to_owned()).collect()))
}

#[test]
fn endpoints_are_chosen_by_region_interface_and_best_type() {
    let catalog = [
        ["compute", "", "public"],
        ["compute", "a", "public"],
        ["compute", "b", "internal"],
        ["compute", "b", "public"],
        ["image", "", "public"],
        ["volumev2", "b", "public"],
        ["volumev3", "b", "public"],
    ];
    let settings = "region_name: b, network_endpoint_override: 'http://own'";
    assert_eq!(
        resolve(settings, &catalog).unwrap().1,
        [
            "http://compute.public/b/v2.1",
            "http://own/v2.0",
            "http://image.public/v2",
            "http://volumev3.public/b/v3"
        ]
    );
    for kind in Service::Volume.types() {
        let (region, roots) =
            resolve("", &[[kind, "a", "public"], ["dns", "z", "public"]]).unwrap();
        assert_eq!((region.as_str(), roots), ("a", vec![format!("http://{kind}.public/a/v3")]));
    }
}

#[test]
fn a_catalog_that_does_not_fit_says_what_it_has() {
    let catalog = [["compute", "a", "public"], ["compute", "b", "internal"]];
    for (settings, phrase) in [
        ("", r#"has the regions "a", "b"; set region_name"#),
        ("region_name: c", r#"no region "c"; it has "a", "b""#),
        ("region_name: c, image_endpoint_override: 'http://own'", r#"no region "c""#),
        ("region_name: b", r#"interface that clouds.yaml asks for; it has "internal""#),
    ] {
        assert_says(&permanent(resolve(settings, &catalog), "EndpointNotFound"), phrase);
    }
}

#[test]
fn only_the_marker_and_limit_of_a_next_link_are_used() {
    let href = "http://elsewhere/v2/things?name=other&limit=2&marker=a%26b";
    for page in [
        json!({"things": [1], "next": "/v2/things?marker=a%26b&limit=2"}),
        json!({"things_links": [{"rel": "previous", "href": "?marker=z"}, {"rel": "next", "href": href}], "things": [1]}),
    ] {
        let mut pages = Pages::<u8>::new(Network, "things");
        assert!(pages.add(page.to_string().as_bytes()).unwrap());
        let query = pages.query(&[("name", "ours"), ("limit", "9")]);
        assert_eq!(query, [("name", "ours"), ("limit", "2"), ("marker", "a&b")]);
        assert!(!pages.add(br#"{"things": [2], "things_links": [], "next": null}"#).unwrap());
        assert_eq!(pages.into_items(), [1, 2]);
    }
}

#[test]
fn a_list_that_cannot_be_read_whole_is_a_failure() {
    let read = |page: &dyn Fn(usize) -> Value| {
        let mut pages = Pages::<u8>::new(Image, "things");
        let results = (0..2000).map(|n| pages.add(page(n).to_string().as_bytes()));
        transient(results.collect::<Result<Vec<_>, _>>(), "CloudUnavailable")
    };
    let marked = |marker: usize| json!({"things": [], "next": format!("?marker={marker}")});
    assert_says(&read(&|n| marked(n % 3)), "already read");
    assert_says(&read(&marked), "limit of 1000 pages");
    assert_says(&read(&|_| json!({"things": [], "next": "?page=2"})), "no marker");
    assert_says(&read(&|_| json!({"others": []})), "has a missing field `things`");
    assert_eq!(
        read(&|_| json!({"things": ["private"]})).message(),
        "the reply from Glance has something else in place of u8"
    );
}
