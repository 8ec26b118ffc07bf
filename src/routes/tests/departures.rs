use std::time::Duration;

use super::sim::*;
use crate::routes::*;

const TOPICS: &[&str] = &["orders", "payments"];

#[test]
fn a_lease_ends_after_its_timeout_unless_renewed() {
    let hasty =
        member("b", 0, TOPICS).with(|member| member.broker.heartbeat_timeout = Some(Duration::from_secs(10)));
    let mut sim = Sim::with(&[&member("a", 0, TOPICS), &hasty]);
    sim.advance(10);
    assert_eq!(sim.route("orders").unwrap().broker_datas.len(), 2);
    sim.advance(1);
    assert_eq!(sim.show("orders"), "0=a0 (4 queues, perm 6)");

    assert!(sim.registry.leases().renew("main", "a0", sim.now).is_some());
    sim.advance(120);
    assert!(sim.route("orders").is_some());
    sim.advance(1);
    assert_eq!(sim.show("orders"), "none");
    assert_eq!(sim.registry.leases().renew("main", "a0", sim.now), None);
}

#[test]
fn the_lease_of_a_replaced_address_expires_without_harm_to_its_successor() {
    let mut sim = Sim::with(&[&member("a", 0, TOPICS)]);
    sim.advance(100);
    sim.register(&member("a", 0, TOPICS).with(|member| member.broker.address = "moved".into())).unwrap();
    sim.advance(100);
    assert!(sim.registry.leases().get("main", "a0").is_none());
    assert_eq!(sim.show("orders"), "0=moved (4 queues, perm 6)");
}

#[test]
fn an_old_connection_cannot_remove_a_broker_that_moved_on() {
    let old = member("a", 0, TOPICS);
    let mut sim = Sim::with(&[&old, &old.clone().with(|member| member.connection = 1)]);
    let late = Origin { closed: true, ..sim.origin(&old) };
    sim.registry.register(&old.broker, old.body.clone(), None, late, &sim.settings).unwrap();
    sim.disconnect(&old);
    assert_eq!(sim.show("orders"), "0=a0 (4 queues, perm 6)");
}

#[test]
fn an_old_connection_cannot_take_the_id_of_a_broker_at_a_new_address() {
    let old = member("a", 0, TOPICS);
    let moved = old.clone().with(|member| (member.connection, member.broker.address) = (1, "moved".into()));
    let mut sim = Sim::with(&[&old, &moved]);
    let late = Origin { closed: true, ..sim.origin(&old) };
    sim.registry.register(&old.broker, old.body.clone(), None, late, &sim.settings).unwrap();
    sim.disconnect(&old);
    assert_eq!(sim.show("orders"), "0=moved (4 queues, perm 6)");
}

#[test]
fn a_late_goodbye_cannot_remove_a_broker_that_is_back() {
    let old = member("a", 0, TOPICS);
    let mut sim = Sim::with(&[&old, &old.clone().with(|member| member.connection += 1)]);
    sim.registry.unregister_from(Origin { closed: true, ..sim.origin(&old) }, "main", "a", "a0");
    assert_eq!(sim.show("orders"), "0=a0 (4 queues, perm 6)");
    sim.registry.unregister_from(sim.origin(&old), "main", "a", "a0");
    assert_eq!(sim.show("orders"), "none");
}

#[test]
fn a_group_that_returns_does_not_bring_back_what_it_lost() {
    let before = member("a", 0, &["lost", "orders"]).mapped("orders");
    let mut sim = Sim::with(&[&before]);
    sim.disconnect(&before);
    sim.register(&member("a", 0, TOPICS)).unwrap();
    assert_eq!(sim.topics(TopicFilter::All), TOPICS);
    assert!(sim.route("orders").unwrap().topic_queue_mapping_by_broker.is_empty());
}

#[test]
fn losing_the_master_makes_only_an_acting_group_read_only() {
    let (acting, plain) = (member("a", 0, TOPICS).acting(), member("b", 0, TOPICS));
    let mut sim = Sim::with(&[&acting, &member("a", 1, TOPICS).acting(), &plain, &member("b", 1, TOPICS)]);
    sim.disconnect(&acting);
    sim.registry.unregister("main", "b", "b0");
    assert_eq!(sim.show("orders"), "1=a1 (4 queues, perm 4); 1=b1 (4 queues, perm 6)");
    sim.register(&acting).unwrap();
    assert_eq!(sim.show("orders"), "0=a0 1=a1 (4 queues, perm 6); 1=b1 (4 queues, perm 6)");
}

#[test]
fn a_deleted_topic_returns_with_its_mapping_at_the_next_registration() {
    let far = member("b", 0, TOPICS).with(|member| member.broker.cluster = "other".into());
    let near = member("a", 0, TOPICS).mapped("orders");
    let mut sim = Sim::with(&[&near, &far]);
    let before = sim.route("orders");
    sim.registry.delete_topic("orders", Some("main"));
    assert_eq!(sim.show("orders"), "0=b0 (4 queues, perm 6)");
    assert!(sim.route("orders").unwrap().topic_queue_mapping_by_broker.is_empty());
    sim.register(&near).unwrap();
    assert_eq!(sim.route("orders"), before);
}

#[test]
fn a_dead_masters_late_goodbye_makes_its_acting_group_read_only_again() {
    let mut sim = Sim::with(&[&member("a", 1, TOPICS).acting()]);
    sim.registry.edit_perm("a", PermEdit::AddWrite);
    sim.registry.unregister("main", "a", "a0");
    assert_eq!(sim.show("orders"), "1=a1 (4 queues, perm 4)");
}
