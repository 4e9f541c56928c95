//! The stage of an infrastructure provider.

use std::ops::Deref;
use std::sync::Arc;

use kube::api::DynamicObject;
use serde_json::Value;

use crate::campaign::api::Api;
use crate::campaign::case::Phase;
use crate::campaign::run::Stage;
use crate::campaign::saboteur::Saboteur;
use crate::campaign::state::Thing;
use crate::campaign::tap;
use crate::harness::world::{Builder, World};
use crate::harness::{Kind, Operator, Provider, Version};

pub(in crate::campaign) trait Tapped: Provider {
    /// The kinds that the operator writes to, or that show what it wrote, besides its own.
    const OTHER_KINDS: &'static [Kind];

    /// A world whose cloud does all at once.
    fn builder() -> Builder<Self>;

    /// Leads the operator's cloud calls through a tap.
    async fn tap(world: &World<Self>, saboteur: &Arc<Saboteur>);

    async fn things(&self) -> Vec<Thing>;
}

pub(in crate::campaign) struct Site<P: Provider> {
    world: World<P>,
    /// Those whose status the operator writes.
    kinds: Vec<Kind>,
    /// Other projects' kinds that it makes or serves.
    served: &'static [Kind],
}

impl<P: Provider> Deref for Site<P> {
    type Target = World<P>;

    fn deref(&self) -> &World<P> {
        &self.world
    }
}

impl<P: Tapped> Site<P> {
    /// `more` are kinds with conditions, besides the provider's usual ones.
    pub(super) async fn new(builder: Builder<P>, more: &[Kind], saboteur: &Arc<Saboteur>) -> Self {
        let builder = more.iter().copied().fold(builder, Builder::following);
        let world = builder.without_operator().await;
        let (home, account) = (format!("{}-system", P::PREFIX), format!("{}-manager", P::PREFIX));
        let direct = world.control_plane.service_account_kubeconfig(&home, &account).await;
        let tapped = tap::kubeconfig(Api::Kubernetes, &direct.unwrap(), saboteur).await;
        world.operator.set_flag("--kubeconfig", tapped.display());
        P::tap(&world, saboteur).await;
        Self { world, kinds: [P::KINDS, more].concat(), served: &[] }
    }

    pub(super) fn serving(self, served: &'static [Kind]) -> Self {
        Self { served, ..self }
    }
}

impl<P: Tapped> Stage for Site<P> {
    fn operator(&self) -> &Operator {
        &self.operator
    }

    async fn is_settled(&self, phase: Phase) -> bool {
        self.witness.assert_no_violation();
        if phase == Phase::Delete {
            return self.list(Kind::Cluster).await.is_empty();
        }
        for &kind in &self.kinds {
            if !self.list(kind).await.iter().all(Version::is_settled) {
                return false;
            }
        }
        true
    }

    async fn things(&self) -> Vec<Thing> {
        let mut things = self.cloud.things().await;
        for kind in self.kinds.iter().chain(self.served).chain(P::OTHER_KINDS) {
            let api = kind.api(&self.client, &self.name);
            things.extend(Thing::listed(&format!("{kind:?}"), &api, "").await);
        }
        for server in things.iter_mut().filter(|thing| thing.kind == "OpenStackServer") {
            // Only a server's creation needs these, so they are not looked up again after a move.
            for id in ["flavorID", "imageID", "serverGroupID"] {
                server.body.pointer_mut(&format!("/status/resolved/{id}")).map(Value::take);
            }
            // Its own status has a floating IP only once Nova has next been read.
            let addresses =
                server.body.pointer_mut("/status/addresses").and_then(Value::as_array_mut);
            addresses.into_iter().for_each(|all| all.retain(|it| it["type"] != "ExternalIP"));
        }
        // The garbage collector may take half a minute over a Secret whose owner has gone.
        let ids: Vec<Value> = things.iter().map(|thing| thing.id.as_str().into()).collect();
        things.retain(|thing| {
            let owner = &thing.body["metadata"]["ownerReferences"][0]["uid"];
            thing.kind != "Secret" || owner.is_null() || ids.contains(owner)
        });
        things
    }

    fn reported(&self) -> Vec<kube::Api<DynamicObject>> {
        self.kinds
            .iter()
            .chain(self.served)
            .map(|kind| kind.api(&self.client, &self.name))
            .collect()
    }
}
