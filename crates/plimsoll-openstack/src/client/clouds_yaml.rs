//! Picks one entry out of a clouds.yaml.
//!
//! Only the settings that we use are given a type, so nothing else in the file can be wrong but
//! its syntax. They are all read as text, which keeps a password such as `0123` as it was written.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use plimsoll_core::Failure;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

use super::{invalid, listed};

/// The most that a Secret can hold.
const SIZE_LIMIT: usize = 1 << 20;

const SETTINGS: &[&str] = &[
    "application_credential_id",
    "application_credential_name",
    "application_credential_secret",
    "auth_plugin",
    "auth_token",
    "auth_type",
    "auth_url",
    "cacert",
    "cert",
    "default_domain",
    "default_domain_id",
    "default_domain_name",
    "domain_id",
    "domain_name",
    "insecure",
    "password",
    "profile",
    "project_domain_id",
    "project_domain_name",
    "project_id",
    "project_name",
    "region_name",
    "tenant_id",
    "tenant_name",
    "token",
    "trust_id",
    "user_domain_id",
    "user_domain_name",
    "user_id",
    "user_name",
    "username",
    "verify",
];

/// The endings of settings that may begin with a service's type.
const SERVICE_SETTINGS: &[&str] = &["endpoint_override", "endpoint_type", "interface"];

/// The settings of one cloud, from inside and outside its `auth`.
#[derive(Default)]
pub(super) struct Entry {
    settings: BTreeMap<String, String>,
    regions: Vec<Region>,
}

impl Entry {
    pub(super) fn read(clouds_yaml: &[u8], cloud: &str) -> Result<Self, Failure> {
        if clouds_yaml.len() > SIZE_LIMIT {
            return Err(invalid("clouds.yaml is larger than the limit of 1 MiB"));
        }
        let (text, _, _) = encoding_rs::UTF_8.decode(clouds_yaml);
        let options = serde_saphyr::options! {
            // A snippet would quote the neighbouring lines, passwords included.
            with_snippet: false,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            null_as_string: true,
            // Aliases can make a small file large. Many clouds sharing one anchor are no sign of it.
            budget: serde_saphyr::budget! {
                max_total_scalar_bytes: 4 * SIZE_LIMIT,
                enforce_alias_anchor_ratio: false,
            },
        };
        let mut search = Search { cloud, found: None, others: BTreeSet::new() };
        let read = serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
            Level::File(&mut search).deserialize(yaml)
        });
        match read {
            // Templates leave a `---` at the end, and gophercloud stops reading there.
            Err(Error::MultipleDocuments { .. }) if search.found.is_some() => {}
            read => read.map_err(|error| unreadable(&error))?,
        }

        let Some(entry) = search.found else {
            let others = listed(search.others.iter().map(String::as_str));
            return Err(invalid(format!(
                "clouds.yaml has no cloud named {cloud:?} under `clouds`; it has {others}"
            )));
        };
        // Bytes that are not text do no harm in a comment, but would spoil a password.
        let spoilt = |value: &str| value.contains(char::REPLACEMENT_CHARACTER);
        match entry.settings.iter().find(|(_, value)| spoilt(value)) {
            Some((key, _)) => Err(invalid(format!("{key} in clouds.yaml is not UTF-8 text"))),
            None => Ok(entry),
        }
    }

    /// The first of `keys` that has a value.
    pub(super) fn get(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.settings.get(*key)).map(String::as_str)
    }

    /// Settles on a region, and applies the `values` that `regions` gives for it.
    pub(super) fn choose_region(&mut self, wanted: Option<&str>) -> Option<String> {
        let name = wanted
            .filter(|name| !name.is_empty())
            .or_else(|| self.get(&["region_name"]))
            .or_else(|| self.regions.first().map(|region| region.name.as_str()))?
            .to_owned();
        let region = self.regions.drain(..).find(|region| region.name == name);
        self.settings.extend(region.and_then(|region| region.values).unwrap_or_default().settings);
        Some(name)
    }
}

/// The parser's own messages can quote the file, so only the line and the kind of error are used.
fn unreadable(error: &Error) -> Failure {
    let problem = match error {
        Error::AliasError { error, .. } => return unreadable(error),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => "is too deeply nested or too repetitive",
        Error::MultipleDocuments { .. } => "starts a second YAML document, which is not read",
        Error::UnknownAnchor { .. } => {
            "refers to an unknown anchor (quote a value that starts with *)"
        }
        Error::TaggedScalarCannotDeserializeIntoString { .. } => {
            "has a YAML tag where text belongs (quote a value that starts with !)"
        }
        Error::ExternalMessage { .. } => {
            "is not valid YAML (indent with spaces, and quote values that hold punctuation)"
        }
        _ => "has the wrong kind of value (`clouds`, each cloud and `auth` are maps of settings)",
    };
    invalid(match error.location() {
        Some(at) => format!("clouds.yaml, at line {}, {problem}", at.line()),
        None => format!("clouds.yaml {problem}"),
    })
}

struct Search<'a> {
    cloud: &'a str,
    found: Option<Entry>,
    others: BTreeSet<String>,
}

/// The two maps above an entry.
enum Level<'s, 'a> {
    File(&'s mut Search<'a>),
    Clouds(&'s mut Search<'a>),
}

/// Tells another cloud from a stray line, whose "key" might be part of a password.
#[derive(Deserialize)]
#[serde(untagged)]
enum Neighbour {
    Cloud {},
    Stray(IgnoredAny),
}

impl<'de> DeserializeSeed<'de> for Level<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &mut self {
                Self::File(search) if key == "clouds" => {
                    map.next_value_seed(Level::Clouds(search))?;
                }
                Self::File(_) => _ = map.next_value::<IgnoredAny>()?,
                Self::Clouds(search) if key == search.cloud => {
                    search.found = Some(map.next_value::<Option<Entry>>()?.unwrap_or_default());
                }
                Self::Clouds(search) => {
                    if let Neighbour::Cloud {} = map.next_value()? {
                        search.others.insert(key);
                    }
                }
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_map(EntryVisitor)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entry, A::Error> {
        let mut entry = Entry::default();
        let mut auth = None::<Entry>;
        while let Some(key) = map.next_key::<String>()? {
            let key = key.replace('-', "_");
            if key == "auth" {
                auth = map.next_value()?;
            } else if key == "regions" {
                entry.regions = map.next_value::<Option<_>>()?.unwrap_or_default();
            } else if SETTINGS.contains(&key.as_str())
                || SERVICE_SETTINGS.iter().any(|ending| key.ends_with(ending))
            {
                let value = map.next_value::<Option<String>>()?.filter(|value| !value.is_empty());
                entry.settings.extend(value.map(|value| (key, value)));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        entry.settings.extend(auth.unwrap_or_default().settings);
        Ok(entry)
    }
}

/// An item of `regions`: a name, or a name with settings that hold only there.
#[derive(Deserialize)]
#[serde(remote = "Self")]
struct Region {
    name: String,
    values: Option<Entry>,
}

impl<'de> Deserialize<'de> for Region {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(RegionVisitor)
    }
}

struct RegionVisitor;

impl<'de> Visitor<'de> for RegionVisitor {
    type Value = Region;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a region")
    }

    fn visit_str<E>(self, name: &str) -> Result<Region, E> {
        Ok(Region { name: name.to_owned(), values: None })
    }

    fn visit_u64<E: de::Error>(self, name: u64) -> Result<Region, E> {
        self.visit_str(&name.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Region, A::Error> {
        Region::deserialize(de::value::MapAccessDeserializer::new(map))
    }
}
