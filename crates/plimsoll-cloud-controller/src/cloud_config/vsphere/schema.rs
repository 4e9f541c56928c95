//! The provider's settings and their types.
//!
//! YAML is read by these types, which keeps a password such as `1e3` or `no` as it was written.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    List,
    Flag,
    Number,
}

const SETTINGS: &[(&str, Kind)] = &[
    ("apiBinding", Kind::Text),
    ("apiDisable", Kind::Flag),
    ("caFile", Kind::Text),
    ("datacenters", Kind::List),
    ("excludeExternalNetworkSubnetCidr", Kind::Text),
    ("excludeInternalNetworkSubnetCidr", Kind::Text),
    ("externalNetworkSubnetCidr", Kind::Text),
    ("externalVmNetworkName", Kind::Text),
    ("insecureFlag", Kind::Flag),
    ("internalNetworkSubnetCidr", Kind::Text),
    ("internalVmNetworkName", Kind::Text),
    ("ipFamily", Kind::List),
    ("password", Kind::Text),
    ("port", Kind::Number),
    ("region", Kind::Text),
    ("secretName", Kind::Text),
    ("secretNamespace", Kind::Text),
    ("secretsDirectory", Kind::Text),
    ("server", Kind::Text),
    ("soapRoundtripCount", Kind::Number),
    ("thumbprint", Kind::Text),
    ("user", Kind::Text),
    ("zone", Kind::Text),
];

const SECTIONS: &[(&str, Shape)] = &[
    ("global", Shape::Settings),
    ("labels", Shape::Settings),
    ("nodes", Shape::Settings),
    ("vcenter", Shape::VCenters),
];

impl Kind {
    /// The type of the setting that is spelled exactly so.
    pub(super) fn of(key: &str) -> Option<Self> {
        SETTINGS.iter().find(|(name, _)| *name == key).map(|(_, kind)| *kind)
    }
}

/// The usual spelling of a setting that is given in any letter case.
pub(super) fn usual_spelling(key: &str) -> &str {
    find(SETTINGS, key).map_or(key, |(name, _)| name)
}

/// The section of this name in any letter case, with its usual spelling.
pub(super) fn section(name: &str) -> Option<(&'static str, Shape)> {
    find(SECTIONS, name)
}

fn find<T: Copy>(table: &[(&'static str, T)], key: &str) -> Option<(&'static str, T)> {
    table.iter().copied().find(|(name, _)| name.eq_ignore_ascii_case(key))
}

/// What belongs at one place in the file.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    File,
    VCenters,
    Settings,
    Setting(Kind),
    Unknown,
}

impl Shape {
    /// The usual spelling of a key of this map, and the shape of its value.
    fn child(self, key: &str) -> (&str, Self) {
        let known = match self {
            Self::File => section(key),
            Self::VCenters => Some((key, Self::Settings)),
            _ => find(SETTINGS, key).map(|(name, kind)| (name, Self::Setting(kind))),
        };
        known.unwrap_or((key, Self::Unknown))
    }
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Value, D::Error> {
        match self {
            Self::File => yaml.deserialize_map(self),
            Self::VCenters | Self::Settings => yaml.deserialize_any(self),
            Self::Setting(Kind::Text) => Option::<String>::deserialize(yaml).map(Value::from),
            Self::Setting(Kind::List) => Option::<Vec<String>>::deserialize(yaml).map(Value::from),
            Self::Setting(Kind::Flag) => Option::<bool>::deserialize(yaml).map(Value::from),
            Self::Setting(Kind::Number) => Option::<u16>::deserialize(yaml).map(Value::from),
            Self::Unknown => Value::deserialize(yaml),
        }
    }
}

impl<'de> Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Map::new().into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut yaml: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = yaml.next_key::<String>()? {
            let (name, shape) = self.child(&key);
            map.insert(name.to_owned(), yaml.next_value_seed(shape)?);
        }
        Ok(map.into())
    }
}
