//! Image references, read and written as container runtimes normalise them.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

const DOCKER_HUB: &str = "docker.io";

static HOST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let label = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
    Regex::new(&format!(r"^({label}(\.{label})*|\[[a-fA-F0-9:]+\])(:[0-9]+)?$")).ok()
});
static REST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
    let digest = "sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}";
    Regex::new(&format!("^((?:{part}/)*)({part}(?::{tag})?)((?:@(?:{digest}))?)$")).ok()
});

#[derive(Debug)]
pub(super) struct Image<'a> {
    host: &'a str,
    /// Empty, or ends in a slash.
    folder: &'a str,
    /// The last part of the path with the tag, which is what two copies of an image share.
    pub name: &'a str,
    /// Empty, or starts with `@`.
    digest: &'a str,
}

impl<'a> Image<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let is_host = |first: &str| {
            first == "localhost" || first.contains(|c: char| ".:".contains(c) || c.is_uppercase())
        };
        let (host, rest) = match text.split_once('/').filter(|(first, _)| is_host(first)) {
            Some(("index.docker.io", rest)) => (DOCKER_HUB, rest),
            Some(split) => split,
            None => (DOCKER_HUB, text),
        };
        let (_, [folder, name, digest]) = REST.as_ref()?.captures(rest)?.extract();
        let folder = if host == DOCKER_HUB && folder.is_empty() { "library/" } else { folder };
        HOST.as_ref()?.is_match(host).then_some(Self { host, folder, name, digest })
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, folder, name, digest } = self;
        write!(f, "{host}/{folder}{name}{digest}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_normalised() {
        let pinned = format!("localhost:5000/a/b/app:1.0@sha256:{}", "0".repeat(64));
        for (text, name, whole) in [
            ("app", "app", "docker.io/library/app"),
            ("team/app:1", "app:1", "docker.io/team/app:1"),
            ("index.docker.io/app:1", "app:1", "docker.io/library/app:1"),
            ("example.com/app:v1_RC", "app:v1_RC", "example.com/app:v1_RC"),
            (&pinned, "app:1.0", &pinned),
        ] {
            let image = Image::parse(text).unwrap();
            assert_eq!((image.name, &*image.to_string()), (name, whole));
        }
    }

    #[test]
    fn other_text_is_not_a_reference() {
        for text in
            ["", "App:1", "--image=a.b/app:1", "https://a.b/app:1", "a.b/app:1 ", "app@sha256:0"]
        {
            assert!(Image::parse(text).is_none(), "{text}");
        }
    }
}
