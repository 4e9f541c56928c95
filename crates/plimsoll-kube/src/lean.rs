//! Reading an object's JSON without its `managedFields`, which are most of the work of parsing it.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// An object without `metadata.managedFields`.
pub(crate) struct Lean(pub Value);

impl<'de> Deserialize<'de> for Lean {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Level::Object.deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy)]
enum Level {
    Object,
    Metadata,
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    /// The apiserver also has fragments converted, whose metadata may be null.
    fn visit_unit<E: serde::de::Error>(self) -> Result<Value, E> {
        match self {
            Self::Metadata => Ok(Value::Null),
            Self::Object => Err(E::invalid_type(serde::de::Unexpected::Unit, &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(name) = members.next_key::<String>()? {
            let value = match (self, name.as_str()) {
                (Self::Object, "metadata") => members.next_value_seed(Self::Metadata)?,
                (Self::Metadata, "managedFields") => {
                    members.next_value::<IgnoredAny>()?;
                    continue;
                }
                _ => members.next_value()?,
            };
            kept.insert(name, value);
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lean(object: &Value) -> Option<Value> {
        serde_json::from_str(&object.to_string()).ok().map(|Lean(object)| object)
    }

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out() {
        let inner = json!({"metadata": {"managedFields": [1]}});
        let mut object = json!({"metadata": {"name": "a"}, "managedFields": 2, "spec": inner});
        let expected = object.clone();
        object["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:spec": {}}}]);
        assert_eq!(lean(&object), Some(expected));
    }

    #[test]
    fn a_fragment_is_read_and_what_is_no_object_is_refused() {
        for fragment in [json!({}), json!({"metadata": null})] {
            assert_eq!(lean(&fragment), Some(fragment));
        }
        for other in [json!(null), json!([]), json!("a")] {
            assert_eq!(lean(&other), None);
        }
    }
}
