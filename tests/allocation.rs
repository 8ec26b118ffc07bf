//! Look-ups allocate nothing. The counter is the whole process's, so this binary has one test.

mod common;

use std::alloc::System;
use std::io::Read;

use common::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const BINARY_LOOKUP: &str =
    "000000250100002100690001DF0000000100000000000000000000000C0005746F7069630000000154";

#[test]
fn look_ups_allocate_nothing() {
    let server = TestServer::start(&[("orderMessageEnable", "true"), ("supportActingMaster", "true")]);
    let mut client = server.join(&Broker::master("a", ["T"]));
    let orphan = Broker::master("b", ["T"]).slave(1).registration().field("enableActingMaster", true);
    client.call(orphan).assert_success();
    client.call(Request::put_kv("ORDER_TOPIC_CONFIG", "T", "a:4;b:4")).assert_success();

    let zoned = Request::route("T").field("__ZONE_MODE", true).field("__ZONE_NAME", "east");
    let signed = zoned.field("AccessKey", "key").field("Signature", "a/b+c=").field("ReqT", 0);
    let requests =
        [Request::route("T"), Request::route("T").with("version", 317), Request::route("unknown"), signed];
    let mut frames = requests.map(|request| request.frame()).to_vec();
    frames.push(hex::decode(BINARY_LOOKUP).unwrap());

    for (frame, depth) in frames.iter().flat_map(|frame| [(frame, 1), (frame, 40)]) {
        client.send_bytes(frame);
        let (batch, mut replies) = (frame.repeat(depth), client.receive_frame().repeat(depth));
        let expected = replies.clone();
        let mut allocations_in_a_run = || {
            let region = Region::new(ALLOCATOR);
            for _ in 0..100 {
                client.send_bytes(&batch);
                client.stream.read_exact(&mut replies).unwrap();
            }
            region.change().allocations + region.change().reallocations
        };
        // A timer of another thread may allocate during one run, but a look-up that did would spoil them all.
        assert_eq!((0..5).map(|_| allocations_in_a_run()).min(), Some(0), "at depth {depth}");
        assert_eq!(replies, expected);
    }
}
