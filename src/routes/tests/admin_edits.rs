//! Drains, and deleted topics that come back.

use super::sim::{Sim, member};
use crate::routes::{Event, PermEdit};
use crate::wire::registration::QueueConfig;
use crate::wire::state::Drain;

fn has_event(sim: &mut Sim, event: &Event) -> bool {
    sim.registry.take_events().contains(event)
}

#[test]
fn a_plain_drain_is_undone_by_the_next_change_and_says_so() {
    let (a, undone) =
        (member("a", 0, &["t", "u"]), Event::DrainUndone { name: "a".into(), only_topic: None });
    let mut sim = Sim::with(&[&a]);
    sim.registry.edit_perm("a", PermEdit::WipeWrite);
    sim.register(&a).unwrap();
    assert_eq!(sim.registry.drains().list()["a"], Drain::Wiped);
    assert!(!has_event(&mut sim, &undone));

    sim.register(&a.version(2)).unwrap();
    assert_eq!(sim.show("t"), "0=a0 (4 queues, perm 6)");
    assert!(has_event(&mut sim, &undone));
    assert!(sim.registry.drains().list().is_empty());
}

/// `mqadmin updateTopic` makes a broker send that topic alone, and its next full body has the same data version.
#[test]
fn a_plain_drain_stays_listed_while_only_one_topic_has_escaped_it() {
    let mut sim = Sim::with(&[&member("a", 0, &["t", "u"])]);
    sim.registry.edit_perm("a", PermEdit::WipeWrite);
    sim.register(&member("a", 0, &["new"]).version(2)).unwrap();
    sim.register(&member("a", 0, &["t", "u", "new"]).version(2)).unwrap();
    assert_eq!([sim.show("t"), sim.show("new")], ["0=a0 (4 queues, perm 4)", "0=a0 (4 queues, perm 6)"]);
    assert_eq!(sim.registry.drains().list().get("a"), Some(&Drain::Wiped));
    assert!(has_event(&mut sim, &Event::DrainUndone { name: "a".into(), only_topic: Some("new".into()) }));
}

#[test]
fn a_held_drain_lasts_through_new_topics_and_reconnects() {
    let (a, b) = (member("a", 0, &["t", "u"]), member("b", 0, &["t", "u"]));
    let mut sim = Sim::with(&[&a, &b]);
    sim.registry.drains().hold("a");
    sim.registry.edit_perm("a", PermEdit::WipeWrite);
    sim.register(&member("a", 0, &["new"]).version(2)).unwrap();
    assert_eq!(sim.show("new"), "0=a0 (4 queues, perm 4)");
    sim.disconnect(&a);
    sim.register(&a).unwrap();
    assert_eq!(sim.show("t"), "0=a0 (4 queues, perm 4); 0=b0 (4 queues, perm 6)");

    sim.registry.edit_perm("a", PermEdit::AddWrite);
    sim.register(&a.version(3)).unwrap();
    assert_eq!(sim.show("t"), "0=a0 (4 queues, perm 6); 0=b0 (4 queues, perm 6)");
}

#[test]
fn an_undrain_gives_each_topic_the_permission_that_was_registered() {
    for (perm, is_held) in [(4, false), (4, true), (2, false), (7, true), (0, false)] {
        let a = member("a", 0, &["t", "u"]);
        let single = member("a", 0, &["u"]).queues(QueueConfig::new(4, 4, perm, 0)).version(2);
        let mut sim = Sim::with(&[&a]);
        if is_held {
            sim.registry.drains().hold("a");
        }
        sim.register(&single).unwrap();
        for edit in [PermEdit::WipeWrite, PermEdit::AddWrite, PermEdit::WipeWrite, PermEdit::Restore] {
            sim.registry.edit_perm("a", edit);
        }
        assert_eq!(
            [sim.show("t"), sim.show("u")],
            [6, perm].map(|perm| format!("0=a0 (4 queues, perm {perm})"))
        );
        assert!(sim.registry.drains().list().is_empty());
    }
}

#[test]
fn an_undrain_leaves_a_slave_that_stands_in_read_only() {
    let (master, slave) = (member("a", 0, &["t", "u"]).acting(), member("a", 1, &["t", "u"]).acting());
    let mut sim = Sim::with(&[&master, &slave]);
    sim.registry.edit_perm("a", PermEdit::WipeWrite);
    sim.disconnect(&master);
    sim.registry.edit_perm("a", PermEdit::Restore);
    assert_eq!(sim.show("t"), "1=a1 (4 queues, perm 4)");
    sim.register(&master).unwrap();
    assert_eq!(sim.show("t"), "0=a0 1=a1 (4 queues, perm 6)");
}

#[test]
fn only_the_cluster_that_lost_a_topic_can_bring_it_back() {
    let a = member("a", 0, &["t", "u"]);
    let elsewhere = member("b", 0, &["t", "u"]).with(|b| b.broker.cluster = "other".into());
    let mut sim = Sim::with(&[&a, &elsewhere]);
    sim.registry.delete_topic("t", Some("main"));
    sim.registry.take_events();
    sim.register(&elsewhere).unwrap();
    assert_eq!(sim.registry.take_events(), []);
    sim.register(&a).unwrap();
    sim.register(&a).unwrap();
    assert_eq!(sim.registry.take_events(), [Event::TopicReturned { topic: "t".into(), name: "a".into() }]);
}
