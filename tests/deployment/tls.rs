//! TLS over sockets, with a plain rustls client.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, StreamOwned};

use crate::addresses::{PROXY_V1, PROXY_V2};
use crate::common::{Broker, Client, Request, TestServer, eventually, with_each_worker_count};
use crate::process::{Home, WAYPOST, run};

type TlsClient = Client<StreamOwned<ClientConnection, TcpStream>>;

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/tls/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn certificate(name: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_file(fixture(&format!("{name}.pem"))).unwrap()
}

/// Starts TLS on a connection, showing the certificate named `identity` if asked for one.
fn secure(plain: Client, identity: Option<&str>) -> TlsClient {
    #[allow(deprecated, reason = "it is the provider that the server is built with")]
    let builder = ClientConfig::builder().dangerous().with_custom_certificate_verifier(Arc::new(AnyServer));
    let config = match identity {
        Some(name) => {
            let key = PrivateKeyDer::from_pem_file(fixture(&format!("{name}.key"))).unwrap();
            builder.with_client_auth_cert(vec![certificate(name)], key).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    Client { stream: StreamOwned::new(session, plain.stream) }
}

fn is_served(Client { stream }: &mut Client<impl Read + Write>) -> bool {
    stream.write_all(&Request::route("absent").frame()).and_then(|()| stream.read_exact(&mut [0; 8])).is_ok()
}

#[test]
fn each_mode_takes_what_it_should_also_behind_a_proxy() {
    for (mode, plain, tls) in
        [("permissive", true, true), ("enforcing", false, true), ("disabled", true, false)]
    {
        let server = TestServer::start(&[("tls.server.mode", mode)]);
        for header in [b"", PROXY_V1, PROXY_V2] {
            let connect = || {
                let mut client = server.connect();
                client.send_bytes(header);
                client
            };
            assert_eq!(is_served(&mut connect()), plain, "{mode}");
            assert_eq!(is_served(&mut secure(connect(), None)), tls, "{mode}");
        }
    }
}

#[test]
fn large_requests_deep_pipelines_and_the_close_all_pass_through_tls() {
    with_each_worker_count(&[("serverSocketSndBufSize", "4096")], |server| {
        let mut broker = secure(server.connect(), None);
        let topics = (0..20_000).map(|index| format!("topic-{index}"));
        broker.call(Broker::master("a", topics).registration()).assert_success();
        assert_eq!(broker.call(Request::new(206)).json()["topicList"].as_array().unwrap().len(), 20_001);

        let requests = (0..300).flat_map(|opaque| Request::route("topic-7").with("opaque", opaque).frame());
        broker.send_bytes(&requests.collect::<Vec<_>>());
        (0..300).for_each(|opaque| assert_eq!(broker.receive().assert_success().opaque(), opaque));

        drop(broker);
        eventually("the broker has gone", || server.connect().groups_of("topic-7").is_empty());
    });
}

#[test]
fn the_files_of_rocketmqs_guide_admit_only_trusted_clients() {
    let home = Home::new();
    let properties = format!(
        "tls.test.mode.enable=false  \ntls.server.need.client.auth=require  \ntls.server.authClient=true\n\
         tls.server.keyPath={}\ntls.server.keyPassword=123456\ntls.server.certPath={}\ntls.server.trustCertPath={}\n",
        fixture("server-rc4.key"),
        fixture("server.pem"),
        fixture("ca.pem"),
    );
    home.write("tls.properties", &properties);
    let server =
        home.serve(home.waypost().args(["-Dtls.server.mode=enforcing", "-Dtls.config.file=tls.properties"]));
    assert!(is_served(&mut secure(server.connect(), Some("client"))));
    assert!(!is_served(&mut secure(server.connect(), Some("forged"))));
    assert!(!is_served(&mut secure(server.connect(), None)));
    assert!(!is_served(&mut server.connect()));
    home.await_log("TLS failed: the peer's certificate has a wrong signature");
}

#[test]
fn renewed_files_are_served_once_they_match_and_open_connections_stay() {
    let home = Home::new();
    let install = |name, place| fs::copy(fixture(name), home.path(place)).unwrap();
    install("server.pem", "tls.crt");
    install("server-aes.key", "tls.key");
    home.write(
        "namesrv.conf",
        "tls.test.mode.enable=false\ntls.server.certPath=tls.crt\ntls.server.keyPath=tls.key\n\
         tls.server.keyPassword=123456\n",
    );
    let server = home.serve(home.waypost().arg("-cnamesrv.conf"));
    let shown = |client: &mut TlsClient| {
        assert_eq!(client.call(Request::route("absent")).code(), 17);
        client.stream.conn.peer_certificates().unwrap()[0].clone()
    };
    let connect = || secure(server.connect(), None);
    let mut early = connect();
    assert_eq!(shown(&mut early), certificate("server"));

    install("renewed.pem", "tls.crt");
    home.await_log("it is not the key of the first certificate");
    assert_eq!(shown(&mut connect()), certificate("server"));

    install("renewed.key", "tls.key");
    eventually("the new certificate is served", || shown(&mut connect()) == certificate("renewed"));
    assert_eq!(shown(&mut early), certificate("server"));
}

#[test]
fn a_command_says_when_a_server_takes_only_tls_or_none() {
    for (mode, flags, cause) in [
        ("enforcing", "kv put ns k v", "failed: the connection"),
        ("enforcing", "topics", "it takes only TLS: add -Dtls.enable=true"),
        ("disabled", "topics -Dtls.enable=true -Dtls.config.file=/dev/null", "tls.server.mode=disabled"),
    ] {
        let (server, shell) = (TestServer::start(&[("tls.server.mode", mode)]), Home::new());
        let address = server.address().to_string();
        assert_ne!(run(shell.command(WAYPOST).args(flags.split(' ')).args(["-n", &address])), 0);
        let text = shell.read("stdout") + &shell.read("stderr");
        assert!(text.contains(cause), "{text}");
    }
}

/// Trusts as RocketMQ's clients do by default.
#[derive(Debug)]
struct AnyServer;

type Proof = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Proof {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Proof {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::RSA_PSS_SHA256]
    }
}
