//! Finding the resources that users bring, by id or by filter.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, NodeId, Resource, Want};

use super::{Graph, Move};
use crate::api::{Filter, ImageParam, Param, SubnetFilter, non_empty};
use crate::cloud::{Flavor, Image, Item, Network, OpenStack, Reader, Scope};

type Query = Vec<(&'static str, String)>;

/// Something that is only ever read.
pub(crate) trait Lookup: Send + Sync + Sized {
    type Found: Clone + Send + Sync + 'static;

    fn find(&self, cloud: &Reader) -> impl Future<Output = Result<Self::Found, Failure>> + Send;

    /// Adds it to a graph. It is never made in a deletion, so it may read its parents' handles.
    fn add_to<'a>(
        self,
        graph: &mut Graph<'a>,
        part: plimsoll_core::Part,
        parents: &[NodeId],
    ) -> Handle<Self::Found>
    where
        Self: 'a,
    {
        graph.add(part, Want::Borrowed, parents, Borrowed(self))
    }
}

struct Borrowed<L>(L);

impl<L: Lookup> Resource<OpenStack> for Borrowed<L> {
    type Found = L::Found;

    async fn observe(&self, cloud: &Reader) -> Result<Option<L::Found>, Failure> {
        self.0.find(cloud).await.map(Some)
    }

    fn converge(&self, _: Option<&L::Found>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, _: &L::Found) -> Move {
        Move::Settled
    }
}

/// A filter of the API, as the parameters of a list call.
pub(crate) trait ToQuery {
    fn to_query(&self) -> Query;
}

fn given<const N: usize>(pairs: [(&'static str, Option<String>); N]) -> Query {
    pairs
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.filter(|it| !it.is_empty())?)))
        .collect()
}

impl ToQuery for Filter {
    fn to_query(&self) -> Query {
        given([
            ("name", self.name.clone()),
            ("description", self.description.clone()),
            ("project_id", self.project_id.clone()),
            ("tags", Some(self.tags.join(","))),
            ("tags-any", Some(self.tags_any.join(","))),
            ("not-tags", Some(self.not_tags.join(","))),
            ("not-tags-any", Some(self.not_tags_any.join(","))),
        ])
    }
}

impl ToQuery for SubnetFilter {
    fn to_query(&self) -> Query {
        let own = given([
            ("cidr", self.cidr.clone()),
            ("gateway_ip", self.gateway_ip.clone()),
            ("ip_version", self.ip_version.filter(|it| *it != 0).map(|it| it.to_string())),
            ("ipv6_address_mode", self.ipv6_address_mode.clone()),
            ("ipv6_ra_mode", self.ipv6_ra_mode.clone()),
        ]);
        [self.common.to_query(), own].concat()
    }
}

/// A spec field that points at resources of kind `T`.
pub(crate) struct Reference<T> {
    field: String,
    scope: Scope,
    /// What the user asked for, in words.
    asked: String,
    kind: std::marker::PhantomData<fn() -> T>,
}

impl<T: Item> Reference<T> {
    pub(crate) fn new<F: ToQuery>(field: impl Into<String>, param: &Param<F>) -> Self {
        Self::of(field, non_empty(&param.id), param.filter.as_ref().map(F::to_query))
    }

    pub(crate) fn of(field: impl Into<String>, id: Option<&str>, query: Option<Query>) -> Self {
        let query = query.unwrap_or_default();
        let terms: Vec<_> = query.iter().map(|(key, value)| format!("{key} {value:?}")).collect();
        let (scope, asked) = match id {
            Some(id) => (Scope::Id(id.into()), format!("id {id:?}")),
            None => (Scope::Query(query), terms.join(" and ")),
        };
        Self { field: field.into(), scope, asked, kind: std::marker::PhantomData }
    }

    /// Keeps to what a filter once resolved to, so that a rename or a new namesake changes nothing.
    pub(crate) fn pinned_to(self, id: Option<&str>) -> Self {
        match (&self.scope, id) {
            (Scope::Query(_), Some(id)) => Self::of(self.field, Some(id), None),
            _ => self,
        }
    }

    /// Narrows a filter that does not itself mention `key`.
    pub(crate) fn within(mut self, key: &'static str, value: &str) -> Self {
        if let Scope::Query(query) = &mut self.scope
            && query.iter().all(|(given, _)| *given != key)
        {
            query.push((key, value.into()));
        }
        self
    }

    pub(crate) fn invalid(&self, problem: impl std::fmt::Display) -> Failure {
        Failure::permanent("DependencyFailed", format!("{}: {problem}", self.field))
    }

    /// The only one of `found`, if `check` has no objection to it.
    pub(super) fn only(
        &self,
        found: &[Arc<T>],
        check: impl Fn(&T) -> Option<String>,
    ) -> Result<Arc<T>, Failure> {
        let noun = T::COLLECTION.noun;
        match found {
            [] => Err(self.not_found()),
            [only] => {
                check(only).map_or(Ok(Arc::clone(only)), |problem| Err(self.invalid(problem)))
            }
            many => {
                Err(self.invalid(format!("{} {noun}s have {}; give an id", many.len(), self.asked)))
            }
        }
    }

    fn not_found(&self) -> Failure {
        self.invalid(format!("no {} has {}", T::COLLECTION.noun, self.asked))
    }

    /// Every match, of which there must be at least one.
    pub(crate) async fn several(&self, cloud: &Reader) -> Result<Vec<Arc<T>>, Failure> {
        let pick = |found: Vec<_>| if found.is_empty() { Err(self.not_found()) } else { Ok(found) };
        cloud.look_up(&self.scope, pick).await
    }

    /// The only match, if `check` has no objection to it.
    pub(crate) async fn one_that(
        &self,
        cloud: &Reader,
        check: impl Fn(&T) -> Option<String>,
    ) -> Result<Arc<T>, Failure> {
        cloud.look_up(&self.scope, |found| self.only(&found, &check)).await
    }
}

impl<T: Item> Lookup for Reference<T> {
    type Found = Arc<T>;

    async fn find(&self, cloud: &Reader) -> Result<Arc<T>, Failure> {
        self.one_that(cloud, |_| None).await
    }
}

/// The network that routers and floating IPs use: the one given, else the cloud's only one.
pub(crate) struct ExternalNetwork<'a> {
    pub field: &'a str,
    pub param: Option<&'a Param<Filter>>,
    pub recorded: Option<&'a str>,
}

impl Lookup for ExternalNetwork<'_> {
    type Found = Option<Arc<Network>>;

    async fn find(&self, cloud: &Reader) -> Result<Self::Found, Failure> {
        let any =
            Reference::<Network>::of(self.field, None, None).within("router:external", "true");
        if self.param.is_none() && self.recorded.is_none() {
            let pick = |found: Vec<_>| match found.len() {
                0 | 1 => Ok(found.into_iter().next()),
                count => {
                    Err(any.invalid(format!("needed, as the cloud has {count} external networks")))
                }
            };
            return cloud.look_up(&any.scope, pick).await;
        }
        let reference = self.param.map_or(any, |param| Reference::new(self.field, param));
        let internal =
            |it: &Network| (!it.external).then(|| format!("network {:?} is not external", it.name));
        reference.pinned_to(self.recorded).one_that(cloud, internal).await.map(Some)
    }
}

pub(crate) struct BootImage<'a> {
    pub field: String,
    pub param: &'a ImageParam,
}

impl Lookup for BootImage<'_> {
    type Found = Arc<Image>;

    async fn find(&self, cloud: &Reader) -> Result<Arc<Image>, Failure> {
        let query = self.param.filter.as_ref().map(|filter| {
            let tags = filter.tags.iter().map(|tag| ("tag", tag.clone()));
            // Glance takes whatever comes before the first colon for an operator.
            let literal = |name: &String| match name.contains(':') {
                true => format!("eq:{name}"),
                false => name.clone(),
            };
            given([("name", filter.name.as_ref().map(literal))]).into_iter().chain(tags).collect()
        });
        let unusable = |it: &Image| {
            (it.status != "active")
                .then(|| format!("image {:?} is {}, not active", it.name, it.status))
        };
        Reference::of(&self.field, non_empty(&self.param.id), query).one_that(cloud, unusable).await
    }
}

#[derive(PartialEq)]
pub(crate) struct FlavorChoice<'a> {
    pub field: String,
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl FlavorChoice<'_> {
    pub(crate) fn among(&self, flavors: &[Arc<Flavor>]) -> Result<Arc<Flavor>, Failure> {
        let (key, value) = self.id.map_or(("name", self.name.unwrap_or_default()), |id| ("id", id));
        let found =
            flavors.iter().find(|it| value == if self.id.is_some() { &it.id } else { &it.name });
        let reference = Reference::<Flavor>::of(&self.field, None, Some(vec![(key, value.into())]));
        found.cloned().ok_or_else(|| reference.not_found())
    }
}

impl Lookup for FlavorChoice<'_> {
    type Found = Arc<Flavor>;

    async fn find(&self, cloud: &Reader) -> Result<Arc<Flavor>, Failure> {
        cloud.look_up(&Scope::everything(), |flavors| self.among(&flavors)).await
    }
}

/// A name or id in a short list that may differ from user to user.
pub(crate) struct Listed<'a, T> {
    reference: Reference<T>,
    name: &'a str,
}

impl<'a, T: Item> Listed<'a, T> {
    pub(crate) fn new(field: String, name: &'a str) -> Self {
        Self { reference: Reference::of(field, None, Some(vec![("name", name.into())])), name }
    }
}

impl<T: Item> Lookup for Listed<'_, T> {
    type Found = ();

    async fn find(&self, cloud: &Reader) -> Result<(), Failure> {
        let pick = |all: Vec<Arc<T>>| {
            let found = all.iter().find(|item| [item.name(), item.id()].contains(&self.name));
            found.map(drop).ok_or_else(|| self.reference.not_found())
        };
        cloud.look_up(&cloud.user(), pick).await
    }
}

/// A Neutron extension that a field needs.
pub(crate) struct Extension {
    pub field: String,
    pub alias: &'static str,
}

impl Lookup for Extension {
    type Found = ();

    async fn find(&self, cloud: &Reader) -> Result<(), Failure> {
        cloud.need_extension(self.alias, &self.field).await
    }
}
