//! An object as the apiserver sent it, whether or not our types can read it.

use std::any::TypeId;
use std::fmt::{self, Debug};
use std::sync::Arc;

use kube::Resource;
use kube::api::{DynamicObject, ObjectMeta};
use plimsoll_core::Condition;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::lean::Lean;

/// What a cache can hold: a [`Kind`], or an object of a kind that is named at run time.
pub trait Cached:
    Resource + Clone + Debug + PartialEq + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Cached for K where
    K: Resource + Clone + Debug + PartialEq + DeserializeOwned + Send + Sync + 'static
{
}

/// A kind that its type names.
pub trait Kind: Cached + Resource<DynamicType = ()> {}

impl<K: Cached + Resource<DynamicType = ()>> Kind for K {}

/// An object's namespace, which is empty if its kind has none, and its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The namespace.
    pub namespace: String,
    /// The name.
    pub name: String,
}

impl Key {
    /// The object called `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The object that has this metadata.
    pub fn of(meta: &ObjectMeta) -> Self {
        Self::beside(meta, meta.name.as_deref().unwrap_or_default())
    }

    /// The object called `name` in the same namespace as `meta`.
    pub fn beside(meta: &ObjectMeta, name: &str) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or_default(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.namespace, self.name)
    }
}

/// Like kube's `DeserializeGuard`, but it names the bad field, and keeps the status so that the
/// problem can be reported there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored<K> {
    Readable(Arc<K>),
    Unreadable(Arc<Unreadable>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unreadable {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub status: Value,
    #[serde(skip)]
    pub problem: String,
}

impl Unreadable {
    pub(crate) fn conditions(&self) -> Vec<Condition> {
        Vec::deserialize(&self.status["conditions"]).unwrap_or_default()
    }
}

impl<K: Cached> Stored<K> {
    /// An untyped object is one that we apply, and its owners show whether it has drifted.
    pub(super) fn keeps_managed_fields() -> bool {
        TypeId::of::<K>() == TypeId::of::<DynamicObject>()
    }

    pub(super) fn decode(mut object: Value) -> serde_json::Result<Self> {
        // This one is often larger than all the rest.
        let annotations = object.get_mut("metadata").and_then(|meta| meta.get_mut("annotations"));
        if let Some(Value::Object(annotations)) = annotations {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        match serde_path_to_error::deserialize(&object) {
            Ok(typed) => Ok(Self::Readable(Arc::new(typed))),
            Err(error) => {
                let rest = Unreadable::deserialize(&object)?;
                Ok(Self::Unreadable(Arc::new(Unreadable { problem: error.to_string(), ..rest })))
            }
        }
    }

    pub(crate) fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Readable(object) => object.meta(),
            Self::Unreadable(object) => &object.metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Readable(object) => Arc::make_mut(object).meta_mut(),
            Self::Unreadable(object) => &mut Arc::make_mut(object).metadata,
        }
    }

    /// Resource versions of one kind are ordered; zero stands for one that is not a number.
    pub(crate) fn version(&self) -> u128 {
        self.meta().resource_version.as_deref().and_then(|it| it.parse().ok()).unwrap_or_default()
    }

    /// Whether only what our types leave out has changed since `older`.
    pub(crate) fn means_the_same_as(&self, older: &Self) -> bool {
        let mut rewound = self.clone();
        rewound.meta_mut().resource_version.clone_from(&older.meta().resource_version);
        rewound == *older
    }
}

impl<'de, K: Cached> Deserialize<'de> for Stored<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = match Self::keeps_managed_fields() {
            true => Value::deserialize(deserializer)?,
            false => Lean::deserialize(deserializer)?.0,
        };
        Self::decode(object).map_err(D::Error::custom)
    }
}
