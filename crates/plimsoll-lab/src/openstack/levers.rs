//! What an administrator, or bad luck, can do to a cloud behind its users' backs.

use anyhow::{bail, ensure};

use super::store::{Kind, uuid};
use super::{Simulator, glance, nova, octavia};

impl Simulator {
    /// Adds a public image and returns its id. Names need not be unique.
    pub fn add_image(&self, name: &str, tags: &[&str]) -> String {
        glance::add_image(&mut self.shared.cloud(), name, tags)
    }

    /// Removes every image of this name.
    pub fn remove_image(&self, name: &str) -> anyhow::Result<()> {
        self.remove_named(Kind::Image, name)
    }

    /// Adds a public flavor and returns its id.
    pub fn add_flavor(&self, name: &str, vcpus: u32, ram_mib: u32, disk_gib: u32) -> String {
        nova::add_flavor(&mut self.shared.cloud(), &uuid(), name, vcpus, ram_mib, disk_gib)
    }

    /// Removes a flavor. Its servers keep running.
    pub fn remove_flavor(&self, name: &str) -> anyhow::Result<()> {
        self.remove_named(Kind::Flavor, name)
    }

    /// Adds an availability zone, for servers and volumes.
    pub fn add_zone(&self, name: &str) {
        let zones = &mut self.shared.cloud().zones;
        if !zones.iter().any(|zone| zone == name) {
            zones.push(name.into());
        }
    }

    /// Adds a project, with a user and a cloud in [`Self::clouds_yaml`] of the same name.
    /// Returns the project's id.
    pub fn add_project(&self, name: &str) -> anyhow::Result<String> {
        self.shared.cloud().identity.add_project(name)
    }

    /// Changes a user's password and revokes the user's tokens.
    pub fn set_password(&self, user: &str, password: &str) -> anyhow::Result<()> {
        self.shared.cloud().identity.set_password(user, password)
    }

    /// Puts a server in a state such as `ERROR`, `SHUTOFF` or `ACTIVE`, where it stays.
    /// Nova shows `fault` only in `ERROR`.
    pub fn set_server_status(
        &self,
        id: &str,
        status: &str,
        fault: Option<&str>,
    ) -> anyhow::Result<()> {
        let mut cloud = self.shared.cloud();
        ensure!(cloud.store.get(Kind::Server, id).is_some(), "there is no server {id:?}");
        nova::set_status(&mut cloud, id, status, fault);
        Ok(())
    }

    /// While on, new servers end in `ERROR` with "No valid host" and never get their ports.
    pub fn fail_new_servers(&self, on: bool) {
        self.shared.cloud().troubles.no_valid_host = on;
    }

    /// While on, new pool members stay `PENDING_CREATE`, though their load balancer is `ACTIVE`
    /// again. Turning it off lets them finish.
    pub fn hold_new_members(&self, on: bool) {
        octavia::hold_members(&mut self.shared.cloud(), on);
    }

    /// While on, load balancers old and new are in `ERROR`. Turning it off repairs them.
    pub fn fail_load_balancers(&self, on: bool) {
        octavia::fail_load_balancers(&mut self.shared.cloud(), on);
    }

    fn remove_named(&self, kind: Kind, name: &str) -> anyhow::Result<()> {
        let store = &mut self.shared.cloud().store;
        if store.with(kind, "name", name).next().is_none() {
            bail!("no {kind:?} is named {name:?}");
        }
        store.remove_with(kind, "name", name);
        Ok(())
    }
}
