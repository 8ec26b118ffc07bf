//! Runs the typical workload with churn, dying brokers, misbehaving clients, bursts and pauses, and checks every reply.
//!
//! `cargo bench --bench soak -- --seconds 1200`. It fails on a wrong reply, on a healthy broker that is dropped,
//! and on memory or descriptors that grow.

mod mischief;
#[path = "../common/process.rs"]
mod process;

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use waypost::test_support::code::request;
use waypost::test_support::{
    BlockingConnection, Burst, Failure, Fleet, Generator, Habits, Head, Pace, RouteVerifier, Workload,
};

use self::process::Process;

const RATE: u32 = 5000;
const WINDOWS: u32 = 20;

/// One group of each cluster dies and returns. The others must never be missing from a route.
const MORTAL_GROUPS: [usize; 4] = [1, 6, 11, 12];
const LIFE_AND_DEATH: Duration = Duration::from_millis(700);

/// Each with its number of senders. One comes in each window.
const BURSTS: [(Burst, usize); 5] = [
    (Burst::Registrations, 40),
    (Burst::Polling, 40),
    (Burst::Handshakes, 2000),
    (Burst::Inflations, 2),
    (Burst::Headers, 4),
];

/// Longer than the lease of the broker in [`keep_short_lease`], than `frameTimeoutSeconds`, and than a poll may take.
const PAUSE: Duration = Duration::from_secs(8);

/// Growth from the run's second quarter to its last that counts as a leak.
const LEAKED_MEGABYTES: f64 = 10.0;
const LEAKED_DESCRIPTORS: f64 = 20.0;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value = "1200", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

struct Window {
    correct: u64,
    megabytes: f64,
    descriptors: f64,
}

fn main() -> Result<(), Failure> {
    let duration = Duration::from_secs(Arguments::parse().seconds);
    rlimit::increase_nofile_limit(u64::MAX)?;
    let server = Process::start(|port, _| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_waypost"));
        command.args(["-DbindAddress=127.0.0.1", &format!("-DlistenPort={port}"), "-DframeTimeoutSeconds=5"]);
        Ok(command)
    })?;
    let mut fleet = Fleet::new(Workload::TYPICAL, server.address);
    fleet.is_lifelike = true;
    (0..fleet.workload.groups).try_for_each(|group| fleet.join(group))?;

    let end = Instant::now() + duration;
    let (windows, deaths, misdeeds) = thread::scope(|scope| {
        let lessee = scope.spawn(|| keep_short_lease(&server, end));
        let overload = scope.spawn(|| overload(&server, duration / WINDOWS, end));
        let reaper = scope.spawn(|| kill_and_revive(&fleet, end));
        let pest = scope.spawn(|| mischief::misbehave(server.address, end));
        let windows = fleet.with_churn(|| look_up(&server, duration / WINDOWS));
        lessee.join().expect("no panic")?;
        println!(
            "{} bursts were answered in full, each followed by a pause",
            overload.join().expect("no panic")?
        );
        Ok::<_, Failure>((windows?, reaper.join().expect("no panic")?, pest.join().expect("no panic")?))
    })?;

    let correct: u64 = windows.iter().map(|window| window.correct).sum();
    println!(
        "{correct} look-ups, all correct; {deaths} groups died and returned; {misdeeds} clients misbehaved"
    );
    check_flat("MB resident", &windows, |window| window.megabytes, LEAKED_MEGABYTES)?;
    check_flat("descriptors", &windows, |window| window.descriptors, LEAKED_DESCRIPTORS)?;
    if server.log()?.contains("lease expired") {
        return Err("a healthy broker expired".into());
    }
    println!("no lease expired");
    (0..fleet.workload.groups).try_for_each(|group| fleet.join(group))?;
    check_every_route(&server)
}

fn look_up(server: &Process, window: Duration) -> Result<Vec<Window>, Failure> {
    let mut generator =
        Generator::connect(server.address, 64, Habits::default(), RouteVerifier::new(Workload::TYPICAL))?;
    generator.verifier.allows_resized = true;
    generator.verifier.flapping_groups = MORTAL_GROUPS.to_vec();
    generator.spins = false;
    let run = |number| {
        let tally = generator.run(Pace::Open { per_second: RATE }, window, |_| {})?;
        if tally.wrong + tally.refused > 0 {
            return Err(format!("{} wrong replies and {} errors", tally.wrong, tally.refused).into());
        }
        let (megabytes, descriptors) = (server.resident_megabytes()?, server.descriptors()? as f64);
        eprintln!(
            "window {number} of {WINDOWS}: {} correct, {megabytes:.1} MB, {descriptors} descriptors",
            tally.correct()
        );
        Ok(Window { correct: tally.correct(), megabytes, descriptors })
    };
    (1..=WINDOWS).map(run).collect()
}

/// Comes early in a window, so that memory is read once the burst is over. Short windows therefore get none.
fn overload(server: &Process, window: Duration, end: Instant) -> Result<usize, Failure> {
    let mut count = 0;
    for &(burst, senders) in
        BURSTS.iter().cycle().take_while(|_| window > 2 * PAUSE && Instant::now() + PAUSE < end)
    {
        let start = Instant::now();
        let outcome = burst.run(&Fleet::new(Workload::TYPICAL, server.address), senders)?;
        if !burst.was_borne(&outcome) || outcome.refused > 0 && burst != Burst::Inflations {
            return Err(format!("{burst:?}: {outcome:?}").into());
        }
        server.pause(PAUSE)?;
        count += 1;
        thread::sleep(window.saturating_sub(start.elapsed()));
    }
    Ok(count)
}

/// A broker with a lease of five seconds. The server closes its connection if that expires.
fn keep_short_lease(server: &Process, end: Instant) -> Result<(), Failure> {
    let names = ["clusterName", "brokerName", "brokerAddr"].map(|field| (field, "short-lease"));
    let fields = [&names[..], &[("brokerId", "0"), ("heartbeatTimeoutMillis", "5000")]].concat();
    let frame = |code| BlockingConnection::frame(Head::request(code, 0, &fields), &[]);
    let mut connection = BlockingConnection::open(server.address)?;
    connection.call(&frame(request::REGISTER_BROKER))?;
    while Instant::now() < end {
        connection.call(&frame(request::BROKER_HEARTBEAT))?;
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

fn kill_and_revive(fleet: &Fleet, end: Instant) -> Result<usize, Failure> {
    let mut deaths = 0;
    for &group in MORTAL_GROUPS.iter().cycle().take_while(|_| Instant::now() < end) {
        fleet.kill(group);
        // Every other group returns at once, so that its new connections race the close of the old ones.
        thread::sleep(LIFE_AND_DEATH * (deaths as u32 % 2));
        fleet.join(group)?;
        thread::sleep(LIFE_AND_DEATH);
        if !fleet.names_on_server()?.contains(&Workload::group(group).broker_name) {
            return Err("a group that had returned was removed".into());
        }
        deaths += 1;
    }
    Ok(deaths)
}

fn check_flat(what: &str, windows: &[Window], figure: fn(&Window) -> f64, leak: f64) -> Result<(), Failure> {
    let means: Vec<f64> = windows
        .chunks(windows.len() / 4)
        .map(|part| part.iter().map(figure).sum::<f64>() / part.len() as f64)
        .collect();
    println!("{what}, mean of each quarter: {means:.1?}");
    if means[3] - means[1] > leak { Err(format!("{what} grew").into()) } else { Ok(()) }
}

/// With every group back, no route may lack one.
fn check_every_route(server: &Process) -> Result<(), Failure> {
    let (mut connection, mut verifier) =
        (BlockingConnection::open(server.address)?, RouteVerifier::new(Workload::TYPICAL));
    verifier.allows_resized = true;
    for topic in 0..verifier.topic_count() {
        if !verifier.is_route_of(topic, &connection.route(&Workload::topic_name(topic))?.unwrap_or_default())
        {
            return Err(format!("topic {topic} has a wrong route at the end").into());
        }
    }
    Ok(())
}
