//! Clusters and machines from creation to deletion. Each scenario runs against the simulator and,
//! if `PLIMSOLL_TEST_CLOUDS` names a clouds.yaml, against a real cloud. Every edit that a test
//! makes is planned first, and the plan is held against the writes that follow.

mod changes;
mod cost;
mod features;
mod fixtures;
mod machines;
mod mutable;
mod networks;
mod plans;
mod templates;
mod workloads;

use crate::harness::{Builder, World};

/// Every world here starts from this.
fn builder() -> Builder {
    World::builder().planning()
}

macro_rules! on_both_clouds {
    ($($module:ident::$scenario:ident),* $(,)?) => {
        mod simulated {$(
            #[tokio::test]
            async fn $scenario() {
                super::$module::$scenario(crate::lifecycle::builder()).await;
            }
        )*}

        mod real_cloud {$(
            #[tokio::test]
            async fn $scenario() {
                if let Some(cloud) = crate::harness::Target::real() {
                    super::$module::$scenario(crate::lifecycle::builder().on(cloud)).await;
                }
            }
        )*}
    };
}

pub(crate) mod sharing;

on_both_clouds![
    templates::upstreams_template_with_a_load_balancer,
    templates::upstreams_template_without_a_load_balancer,
    templates::our_template_with_a_load_balancer,
    templates::our_template_without_a_load_balancer,
    networks::the_users_network_is_used_and_never_written,
    networks::the_users_router_and_floating_ip_outlive_the_cluster,
    networks::a_load_balancer_takes_the_address_that_it_is_given,
    changes::rules_dns_servers_and_zones_follow_the_spec,
    changes::a_bastion_comes_changes_and_goes,
    changes::tags_reach_everything_and_spare_foreign_ones,
    machines::a_machine_gets_all_that_it_asks_for,
    machines::a_server_needs_no_cluster,
    features::one_cluster_carries_every_option_of_its_load_balancer_and_machines,
    features::a_virtual_ip_is_shared_by_the_control_plane,
    features::an_administrator_binds_ports_and_chooses_the_routers_address,
    cost::a_plain_cluster_takes_few_calls,
    cost::a_settled_cluster_causes_no_write,
];
