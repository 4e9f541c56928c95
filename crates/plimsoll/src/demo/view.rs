//! The live status tree, and waiting for it to show something.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::time::timeout;

use super::{screen::Screen, stage::Stage};
use crate::{
    output::{self, printable},
    status::{
        render,
        source::{Changes, Source},
        tree::{Kind, Node, State},
    },
};

/// For any one wait. Each takes seconds, but the machine may be busy.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);

/// The trees at one moment.
#[derive(Default)]
pub(super) struct Scene(Vec<Node>);

impl Scene {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_all_ready(&self) -> bool {
        !self.is_empty() && self.0.iter().all(Node::is_all_ready)
    }

    pub(super) fn all(&self, kind: Kind) -> Vec<&Node> {
        let mut nodes: Vec<_> = self.0.iter().collect();
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(&node.children);
            next += 1;
        }
        nodes.retain(|node| node.kind == kind);
        nodes
    }

    /// By `KIND/NAME`. Clusters and servers are left out, as they echo these.
    fn states(&self) -> BTreeMap<String, State> {
        let kinds =
            [Kind::OpenStackCluster, Kind::OpenStackMachine, Kind::ClusterOperator, Kind::Kyma];
        let nodes = kinds.map(|kind| self.all(kind));
        let state = |node: &Node| {
            (printable(&format!("{}/{}", node.kind.name(), node.name)), node.health.state)
        };
        let azure = [Kind::AzureCluster, Kind::AzureMachine].map(|kind| self.all(kind));
        nodes.into_iter().chain(azure).flatten().map(state).collect()
    }
}

pub(super) struct View {
    changes: Changes,
    scene: Scene,
    /// The kind of the trees to show, if not all.
    only: Option<Kind>,
    /// The state that each object was last said to be in, where nothing can be redrawn.
    told: BTreeMap<String, State>,
}

impl View {
    pub(super) async fn open(stage: &Stage) -> Result<Self> {
        Ok(Self::of(&stage.status().await?, None))
    }

    pub(super) fn of(source: &Source, only: Option<Kind>) -> Self {
        Self { changes: source.follow(), scene: Scene::default(), only, told: BTreeMap::new() }
    }

    pub(super) async fn of_kind(stage: &Stage, kind: Kind) -> Result<Self> {
        Ok(Self::of(&stage.status().await?, Some(kind)))
    }

    /// Shows each change until `holds`, then the tree and the `claim`.
    pub(super) async fn until(
        &mut self,
        screen: &mut Screen,
        claim: &str,
        holds: impl Fn(&Scene) -> bool,
    ) -> Result<()> {
        let following = async {
            while !holds(&self.scene) {
                self.scene = Scene(self.changes.next().await?);
                self.scene.0.retain(|tree| self.only.is_none_or(|kind| kind == tree.kind));
                match output::is_terminal() {
                    true => screen.redraw(&self.scene.0)?,
                    false => self.tell_changes(screen)?,
                }
            }
            Ok(())
        };
        let seen = timeout(PATIENCE, following).await;
        seen.unwrap_or_else(|_| Err(anyhow!("that was not seen in {PATIENCE:?}")))
            .with_context(|| expected(claim))?;
        screen.keep(&self.scene.0)?;
        screen.confirm(claim)
    }

    fn tell_changes(&mut self, screen: &mut Screen) -> Result<()> {
        let states = self.scene.states();
        for (object, _) in self.told.extract_if(.., |object, _| !states.contains_key(object)) {
            screen.plain(&format!("{object}: gone"))?;
        }
        for (object, state) in states.into_iter().filter(|(_, it)| *it != State::Unexamined) {
            if self.told.insert(object.clone(), state) != Some(state) {
                screen.plain(&format!("{object}: {}", render::describe(state).0))?;
            }
        }
        Ok(())
    }
}

pub(super) fn expected(claim: &str) -> String {
    format!("the tour expected \"{}\"", claim.trim_end_matches('.'))
}
