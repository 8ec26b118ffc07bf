use super::sim::*;
use crate::routes::*;
use crate::wire::registration::QueueConfig;

const TOPICS: &[&str] = &["orders", "rmq_sys_SYNC_BROKER_MEMBER_a"];

fn zoned(name: &str, id: i64, zone: &str) -> Member {
    member(name, id, TOPICS).with(|member| {
        member.broker.zone = Some(zone.into());
        member.body.filter_servers = vec![format!("{name}-filter")];
    })
}

#[test]
fn groups_stand_in_name_order_whoever_came_first() {
    let mut sim = Sim::with(&["c", "a", "b"].map(|name| member(name, 0, TOPICS)).each_ref());
    let names: Vec<_> =
        sim.route("orders").unwrap().queue_datas.into_iter().map(|entry| entry.broker_name).collect();
    assert_eq!(names, ["a", "b", "c"]);
}

#[test]
fn a_slave_acts_as_master_only_where_all_allow_it() {
    let mut sim = Sim::with(&[&member("a", 2, TOPICS).acting(), &member("a", 3, TOPICS).acting()]);
    assert_eq!(sim.show("orders"), "2=a2 3=a3 (4 queues, perm 4)");
    sim.settings.support_acting_master = true;
    assert_eq!(sim.show("orders"), "0=a2 3=a3 (4 queues, perm 4)");
    assert_eq!(sim.show(TOPICS[1]), "2=a2 3=a3 (4 queues, perm 4)");
    sim.registry.edit_perm("a", PermEdit::AddWrite);
    assert_eq!(sim.show("orders"), "2=a2 3=a3 (4 queues, perm 6)");
}

#[test]
fn a_zone_keeps_its_own_groups_and_those_that_show_no_master() {
    let mut sim =
        Sim::with(&[&zoned("a", 0, "East"), &zoned("b", 0, "west"), &zoned("c", 1, "west").acting()]);
    let east = sim.ask(RouteQuery { zone: Some("EAST"), ..sim.query("orders") }).unwrap();
    assert_eq!(brief(&east), "0=a0 (4 queues, perm 6); 1=c1 (4 queues, perm 4)");
    assert_eq!(east.filter_server_table.keys().collect::<Vec<_>>(), ["a0", "c1"]);

    sim.settings.support_acting_master = true;
    assert_eq!(brief(&sim.ask(RouteQuery { zone: Some("north"), ..sim.query("orders") }).unwrap()), "");
}

#[test]
fn unit_lists_go_by_the_system_flag() {
    let flagged = |flag: i32| {
        member(&flag.to_string(), 0, &[&format!("flag-{flag}"), &format!("flag-{flag}")])
            .queues(QueueConfig { sys_flag: flag, ..QueueConfig::read_write(1) })
    };
    let mut sim = Sim::with(&[0, 1, 2, 3].map(flagged).each_ref());
    assert_eq!(sim.topics(TopicFilter::Unit), ["flag-1", "flag-3"]);
    assert_eq!(sim.topics(TopicFilter::WithUnitSubscription), ["flag-2", "flag-3"]);
    assert_eq!(sim.topics(TopicFilter::WithUnitSubscriptionOnly), ["flag-2"]);
}
