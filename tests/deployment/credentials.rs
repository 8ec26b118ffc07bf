//! `credentialsFile`.

use crate::common::*;
use crate::process::{Home, Serving, WAYPOST, run};

const KEYS: &str =
    "\u{feff}# key secret role\r\nfleet\thush#1 broker\r\n\u{feff}ops  hush#2  Admin # on call\r\n";

fn serve(home: &Home, flags: &[&str]) -> Serving {
    home.write("keys", KEYS);
    home.serve(home.waypost().arg("-DcredentialsFile=keys").args(flags))
}

#[test]
fn a_request_passes_with_a_key_of_its_role_or_from_its_list() {
    let home = Home::new();
    let server = serve(&home, &["-DadminAllowList=127.0.0.2"]);
    let (mut client, small, large) =
        (server.connect(), Broker::master("a", ["orders"]), Broker::master("b", 0..5000));
    let (broker, admin) = (("fleet", "hush#1"), ("ops", "hush#2"));
    for (request, right, other) in [
        (small.registration(), broker, admin),
        (large.registration(), broker, admin),
        (small.request(904), broker, admin),
        (Request::put_kv("ns", "k", "v"), admin, broker),
        (Request::put_kv("ns", "k", &"v".repeat(200_000)), admin, broker),
        (Request::new(22106), admin, broker),
    ] {
        let signed = request.clone().signed(right.0, right.1);
        let (other_field, other_body) = (signed.clone().field("key", "x"), signed.clone().body("{}"));
        let keys = [(right.0, other.1), other, (right.1, right.0)]
            .map(|(key, secret)| request.clone().signed(key, secret));
        for wrong in [request, other_field, other_body].into_iter().chain(keys) {
            client.call(wrong).assert_refused(16, "no key of that role");
        }
        client.call(signed).assert_success();
    }
    assert_eq!(client.groups_of("4999"), ["b"]);
    let mut listed = connect_from([127, 0, 0, 2], server.address);
    let shown = listed.call(Request::new(319)).assert_success().body;
    listed.call(small.request(904)).assert_refused(16, "brokerAllowList");
    let shown = String::from_utf8([shown, listed.call(Request::new(22106)).body].concat()).unwrap();
    server.stop();
    assert!(!(shown + &home.read("stderr")).contains("hush"));
}

#[test]
fn a_zone_may_be_added_after_signing_except_to_a_registration() {
    let home = Home::new();
    let server = serve(&home, &[]);
    let zoned = |request: Request| request.field("__ZONE_NAME", "east").field("__ZONE_MODE", true);
    let (mut client, put) = (server.connect(), Request::put_kv("ns", "k", "v"));
    client.call(zoned(put.clone().signed("ops", "hush#2"))).assert_success();
    client.call(zoned(put.clone()).signed("ops", "hush#2")).assert_success();
    client.call(zoned(put.signed("ops", "guessed"))).assert_refused(16, "no key");
    let registration = Broker::master("a", ["orders"]).registration();
    client.call(zoned(registration.clone().signed("fleet", "hush#1"))).assert_refused(16, "no key");
    client.call(zoned(registration).signed("fleet", "hush#1")).assert_success();
}

#[test]
fn keys_rotate_without_a_restart_and_a_bad_file_keeps_the_last() {
    let home = Home::new();
    let server = serve(&home, &[]);
    let passes = |secret| server.connect().call(Request::new(319).signed("ops", secret)).code() == 0;
    home.write("keys", "ops hush#2 admin\nops hush#3 admin");
    eventually("both secrets pass", || passes("hush#3") && passes("hush#2"));
    home.write("keys", "ops hush#3 admin");
    eventually("the old one is refused", || !passes("hush#2"));
    home.write("keys", "ops admin hush#4");
    home.await_log("line 1: the role must be broker or admin");
    assert!(passes("hush#3") && !home.read("stderr").contains("hush"));
}

#[test]
fn before_they_are_enforced_an_operator_sees_who_lacks_them() {
    let (home, shell) = (Home::new(), Home::new());
    let server = serve(&home, &["-DenforceCredentials=false"]);
    server
        .connect()
        .call(Broker::master("a", ["orders"]).registration().signed("fleet", "old"))
        .assert_success();
    home.await_log("enforceCredentials would refuse request 103");
    assert_eq!(run(shell.command(WAYPOST).args(["clients", "-n", &server.address.to_string()])), 0);
    assert!(
        shell.read("stdout").contains(r#"not signed with the secret of the key "fleet""#),
        "{}",
        shell.read("stdout")
    );
}

#[test]
fn our_commands_sign_with_a_file_or_the_environment() {
    let (home, shell) = (Home::new(), Home::new());
    let (server, file) = (serve(&home, &[]), format!("--credentials={}", home.path("keys").display()));
    let command = |name| {
        let mut command = shell.command(WAYPOST);
        command.args([name, "-n", &server.address.to_string()]);
        command
    };
    assert_eq!(run(&mut command("clients")), 2);
    assert!(shell.read("stdout").contains("code 16"));
    assert_eq!(run(command("clients").arg(&file)), 0);
    assert_eq!(
        run(command("clients").envs([("WAYPOST_ACCESS_KEY", "ops"), ("WAYPOST_SECRET_KEY", "hush#2\n")])),
        0
    );
    assert_eq!(run(command("bench").args([&*file, "--topics=100", "--seconds=1", "--rate=10"])), 0);
}
