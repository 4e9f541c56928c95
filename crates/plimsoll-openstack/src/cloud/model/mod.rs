//! The fields that we read of each kind. Clouds differ in which they send as null or leave out,
//! so all but the id may be either.

mod compute;
mod load_balancer;
mod network;

use serde::{Deserialize, Deserializer};

pub(crate) use self::{compute::*, load_balancer::*, network::*};

/// Leads the word that says whose a resource is.
pub(crate) const MARK_PREFIX: &str = "plimsoll:";
/// The metadata key that holds the mark of a server or volume.
pub(crate) const MARK_KEY: &str = "plimsoll";

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// The mark is a description's last word, after any text of the user's.
fn mark_in(description: &str) -> Option<&str> {
    description.rsplit(' ').next().filter(|word| word.starts_with(MARK_PREFIX))
}

/// Declares a struct with an id and with fields that may be null or missing.
macro_rules! model {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        pub(crate) struct $name {
            pub id: String,
            $(
                $(#[$attribute])*
                #[serde(default, deserialize_with = "super::or_default")]
                pub $field: $type,
            )*
        }
    };
}

macro_rules! tagged {
    ($($name:ident),*) => {$(
        impl crate::cloud::Tagged for $name {
            fn tags(&self) -> &[String] {
                &self.tags
            }

            fn tags_mut(&mut self) -> &mut Vec<String> {
                &mut self.tags
            }
        }
    )*};
}

/// The two accessors that nearly every [`Item`](super::Item) has alike.
macro_rules! id_and_name {
    ($name:ident) => {
        fn id(&self) -> &str {
            &self.id
        }

        fn name(&self) -> &str {
            &self.$name
        }
    };
}

/// The accessors of an item that is marked in its description.
macro_rules! described {
    () => {
        fn mark(&self) -> Option<&str> {
            super::mark_in(&self.description)
        }

        fn seniority(&self) -> (bool, &str) {
            (false, &self.created_at)
        }
    };
}

use {described, id_and_name, model, tagged};
