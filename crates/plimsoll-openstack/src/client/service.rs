//! The services that we call, and the URLs of their resources.

use std::fmt;

use url::{Url, form_urlencoded};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Service {
    Compute,
    Network,
    Image,
    Volume,
    LoadBalancer,
}

impl Service {
    pub(super) const ALL: [Self; 5] =
        [Self::Compute, Self::Network, Self::Image, Self::Volume, Self::LoadBalancer];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Compute => "Nova",
            Self::Network => "Neutron",
            Self::Image => "Glance",
            Self::Volume => "Cinder",
            Self::LoadBalancer => "Octavia",
        }
    }

    /// Its types in a catalog, best first.
    pub(super) fn types(self) -> &'static [&'static str] {
        match self {
            Self::Compute => &["compute"],
            Self::Network => &["network"],
            Self::Image => &["image"],
            Self::Volume => &["block-storage", "volumev3", "block-store", "volumev2", "volume"],
            Self::LoadBalancer => &["load-balancer"],
        }
    }

    fn version(self) -> &'static str {
        match self {
            Self::Compute => "v2.1",
            Self::Network | Self::LoadBalancer => "v2.0",
            Self::Image => "v2",
            Self::Volume => "v3",
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The versioned root of an API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Root {
    /// Ends in the version, with no slash after it.
    versioned: Url,
    /// The segment between the version and the resources, in the APIs that have one.
    project: Option<String>,
}

impl Root {
    /// Keystone's v3 root. `None` if `auth_url` is not a plain HTTP or HTTPS URL.
    pub(super) fn identity(auth_url: &str) -> Option<Self> {
        let (url, mut segments) = split(auth_url)?;
        segments.pop_if(|last| is_version(last));
        Some(Self::new(url, segments, "v3", None))
    }

    /// A service's root, from a URL that may or may not end in a version and a project.
    pub(super) fn of(service: Service, url: &str, project_id: &str) -> Option<Self> {
        let own_project = escape(project_id);
        let url = ["%(project_id)s", "%(tenant_id)s", "$(project_id)s", "$(tenant_id)s"]
            .iter()
            .fold(url.to_owned(), |url, placeholder| url.replace(placeholder, &own_project));
        let (url, mut segments) = split(&url)?;
        let project = segments.pop_if(|last| *last == own_project);
        let version = segments.pop_if(|last| is_version(last));
        let project = match service {
            // Before Yoga, Cinder has no URLs without the project.
            Service::Volume if version.as_deref() != Some("v3") => Some(own_project),
            Service::Volume | Service::Compute => project,
            Service::Network | Service::Image | Service::LoadBalancer => None,
        };
        let version = match (service, version.as_deref()) {
            // Octavia has two names for its one version, and a gateway may route only one.
            (Service::LoadBalancer, Some("v2")) => "v2",
            _ => service.version(),
        };
        Some(Self::new(url, segments, version, project))
    }

    fn new(mut url: Url, mut prefix: Vec<String>, version: &str, project: Option<String>) -> Self {
        prefix.push(version.to_owned());
        url.set_path(&prefix.join("/"));
        Self { versioned: url, project }
    }

    pub(super) fn as_str(&self) -> &str {
        self.versioned.as_str()
    }

    /// Where the API describes its version. Without the slash, an older Nova redirects.
    pub(super) fn version_document(&self) -> Url {
        let mut url = self.versioned.clone();
        url.set_path(&format!("{}/", self.versioned.path()));
        url
    }

    pub(super) fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut segments = vec![self.versioned.path().to_owned()];
        segments.extend(self.project.clone());
        segments.extend(path.iter().map(|segment| escape(segment)));
        let mut url = self.versioned.clone();
        url.set_path(&segments.join("/"));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }
}

/// An endpoint and the segments of its path, which stay escaped.
fn split(endpoint: &str) -> Option<(Url, Vec<String>)> {
    let url = Url::parse(endpoint).ok()?;
    let plain = matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none();
    let segments = url.path_segments()?.filter(|s| !s.is_empty()).map(str::to_owned).collect();
    plain.then_some((url, segments))
}

fn is_version(segment: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    segment.strip_prefix('v').is_some_and(|version| version.split('.').all(is_number))
}

/// Escapes text so that it is one path segment, to us and to the server.
///
/// A WSGI server unescapes a path before routing it, and URL parsers resolve even escaped dots.
/// So slashes and dot segments are escaped twice, and an empty segment, which would name the whole
/// collection, becomes a space. No id looks like any of these, so the answer is an honest 404.
fn escape(text: &str) -> String {
    let text = match text {
        "" => " ".to_owned(),
        "." | ".." => text.replace('.', "%2E"),
        _ => text.replace('/', "%2F"),
    };
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
