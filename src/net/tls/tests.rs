//! Handshakes in memory, between our two sides, with files that OpenSSL made.

use std::sync::Arc;

use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, ClientConnection, Connection, Error, ProtocolVersion};

use super::*;
use crate::config::{Config, Settings};
use crate::test_support::captured_log::{assert_lines, logged};

const FILES: &str =
    "tls.test.mode.enable=false tls.server.certPath=@server.pem tls.server.keyPath=@server.key";
const MUTUAL: &str = "tls.server.mode=enforcing tls.server.need.client.auth=require tls.server.authClient=true \
                      tls.server.trustCertPath=@ca.pem";
const PROTOCOLS: [&str; 2] = ["tls.protocols=TLSv1.2", "tls.protocols=TLSv1.3"];

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/tls/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// `key=value` words, in which `@name` is a fixture.
fn settings(words: &[&str]) -> Settings {
    let mut config = Config::default();
    config.set("tls.config.file", "/dev/null").unwrap();
    for (key, value) in words.join(" ").split_whitespace().map(|word| word.split_once('=').unwrap()) {
        config.set(key, &value.strip_prefix('@').map_or(value.to_owned(), fixture)).unwrap();
    }
    config.settings().clone()
}

fn server(words: &[&str]) -> TlsAcceptor {
    TlsAcceptor::new(&settings(words)).unwrap()
}

fn client(words: &str) -> Arc<ClientConfig> {
    client_tls(&settings(&["tls.enable=true tls.test.mode.enable=false", words])).unwrap().unwrap()
}

fn client_with(name: &str) -> Arc<ClientConfig> {
    client(&format!("tls.client.certPath=@{name}.pem tls.client.keyPath=@{name}.key"))
}

/// The client's end of a finished handshake, or the error of the side that gave up.
fn handshake(server: &TlsAcceptor, client: Arc<ClientConfig>) -> Result<Connection, Error> {
    let mut client = Connection::from(ClientConnection::new(client, "elsewhere".try_into().unwrap())?);
    let mut hello = Vec::new();
    client.write_tls(&mut hello).unwrap();
    let configs = server.current().unwrap();
    assert!(configs.choose(&hello[..hello.len() - 1]).is_none());
    let mut server = Connection::from(rustls::ServerConnection::new(configs.choose(&hello).unwrap())?);
    server.read_tls(&mut &hello[..]).unwrap();
    server.process_new_packets()?;
    while client.wants_write() || server.wants_write() {
        transfer(&mut client, &mut server)?;
        transfer(&mut server, &mut client)?;
    }
    assert!(!client.is_handshaking() && !server.is_handshaking());
    Ok(client)
}

fn transfer(from: &mut Connection, to: &mut Connection) -> Result<(), Error> {
    let mut bytes = Vec::new();
    from.write_tls(&mut bytes).unwrap();
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        to.read_tls(&mut rest).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}

#[test]
fn the_group_that_a_client_offers_first_is_taken_at_once() {
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519};
    for kx_groups in
        [vec![X25519, SECP384R1], vec![SECP256R1, SECP384R1], vec![SECP384R1, X25519], vec![SECP384R1]]
    {
        let first = kx_groups[0].name();
        let provider = rustls::crypto::CryptoProvider { kx_groups, ..suites::default_provider() };
        let builder =
            ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        let verifier = Arc::new(verifier::CertificateVerifier::load(None, true).unwrap());
        let config =
            builder.unwrap().dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
        let client = handshake(&server(&[]), config.into()).unwrap();
        assert_eq!(client.negotiated_key_exchange_group().unwrap().name(), first);
        assert_eq!(client.handshake_kind(), Some(rustls::HandshakeKind::Full));
    }
}

#[test]
fn a_stock_server_needs_no_files() {
    let (server, log) = logged(|| server(&[]));
    assert_eq!(server.mode(), TlsMode::Permissive);
    handshake(&server, client("")).unwrap();
    assert_lines(&log, &[]);
    assert!(client_tls(&settings(&[])).unwrap().is_none());
}

#[test]
fn keys_are_read_in_every_usual_form() {
    for form in ["aes", "rc4", "3des", "pkcs1"] {
        let key = format!("tls.server.keyPath=@server-{form}.key tls.server.keyPassword=123456");
        handshake(&server(&[FILES, &key]), client("")).unwrap();
    }
}

#[test]
fn unusable_settings_are_named() {
    let cases = [
        ("tls.server.keyPath=", "tls.server.keyPath must be set when tls.test.mode.enable is false"),
        ("tls.server.certPath=@absent.pem", "absent.pem: No such file"),
        ("tls.server.certPath=@server.key", "no PEM certificate"),
        ("tls.server.keyPath=@server.pem", "no PEM private key"),
        ("tls.server.keyPath=@client-v1.key", "not the key of the first certificate"),
        ("tls.server.keyPath=@server-aes.key", "keyPassword is not set"),
        ("tls.server.keyPath=@server-aes.key tls.server.keyPassword=x", "keyPassword does not decrypt"),
        ("tls.server.keyPath=@server-rc4.key tls.server.keyPassword=x", "keyPassword does not decrypt"),
        ("tls.server.keyPath=@server-3des.key tls.server.keyPassword=x", "keyPassword does not decrypt"),
        ("tls.server.keyPath=@server-md5.key tls.server.keyPassword=123456", "openssl pkcs8 -topk8"),
        ("tls.server.need.client.auth=optional tls.server.authClient=true", "trustCertPath must be set"),
        ("tls.protocols=TLSv1.1", "no cipher suite"),
        ("tls.ciphers=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "no cipher suite"),
    ];
    for (words, expected) in cases {
        let message = TlsAcceptor::new(&settings(&[FILES, words])).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn only_trusted_clients_pass() {
    for protocol in PROTOCOLS {
        let server = server(&[FILES, MUTUAL, protocol]);
        handshake(&server, client_with("client")).unwrap();
        handshake(&server, client_with("client-v1")).unwrap();
        assert_eq!(handshake(&server, client("")).unwrap_err(), Error::NoCertificatesPresented);
        // The forged ones name our CA as their issuer; "renewed" is for servers only.
        for name in ["forged", "forged-v1", "expired-v1", "self-signed", "renewed"] {
            let error = handshake(&server, client_with(name)).unwrap_err();
            assert!(matches!(error, Error::InvalidCertificate(_)), "{name}: {error}");
        }
    }
}

#[test]
fn a_certificate_is_useless_without_its_key() {
    let identity = |name| client_with(name).client_auth_cert_resolver.resolve(&[], &[]).unwrap();
    let stolen = CertifiedKey::new(identity("client").cert.clone(), identity("forged").key.clone());
    let mut thief = ClientConfig::clone(&client(""));
    thief.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(stolen));
    for protocol in PROTOCOLS {
        let error = handshake(&server(&[FILES, MUTUAL, protocol]), Arc::new(thief.clone())).unwrap_err();
        assert_eq!(error, CertificateError::BadSignature.into());
    }
}

#[test]
fn a_certificate_in_the_trust_file_passes() {
    let server = server(&[FILES, MUTUAL, "tls.server.trustCertPath=@self-signed.pem"]);
    handshake(&server, client_with("self-signed")).unwrap();
    handshake(&server, client_with("client")).unwrap_err();
}

#[test]
fn optional_admits_no_certificate_but_not_a_bad_one() {
    let server = server(&[FILES, MUTUAL, "tls.server.need.client.auth=OPTIONAL"]);
    handshake(&server, client("")).unwrap();
    handshake(&server, client_with("forged")).unwrap_err();
}

#[test]
fn false_protection_stops_the_start_with_both_ways_out() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "tls.server.mode=enforcing").unwrap();
    let only_in_file = format!("tls.server.mode=permissive tls.config.file={}", file.path().display());
    for (words, ways_out) in [
        ("tls.server.need.client.auth=required", ["require to", "none to"]),
        ("tls.server.authClient=false", ["authClient=true", "auth=none"]),
        ("tls.server.need.client.auth=", ["auth=require", "authClient=false"]),
        ("tls.server.mode=permissive", ["mode=enforcing", "auth=optional"]),
        ("tls.server.mode=enforce", ["enforcing to", "permissive to"]),
        ("tls.test.mode.enable=true", ["set it to false", "remove the tls.server paths"]),
        (&*only_in_file, ["-D or -c", "remove it"]),
    ] {
        let message = TlsAcceptor::new(&settings(&[FILES, MUTUAL, words])).err().unwrap().to_string();
        assert!(ways_out.iter().all(|way| message.contains(way)), "{words}: {message}");
    }
    assert!(TlsAcceptor::new(&settings(&["tls.server.certPath=@server.pem"])).is_err());
    assert!(client_tls(&settings(&["tls.enable=true tls.client.authServer=true"])).is_err());
    assert_eq!(server(&[FILES, MUTUAL, "tls.server.mode=ENFORCING"]).mode(), TlsMode::Enforcing);
    server(&[FILES, MUTUAL, "tls.server.mode=permissive tls.server.need.client.auth=optional"]);
}

#[test]
fn a_stock_server_has_an_rsa_key_if_its_ciphers_need_one() {
    let narrowed = "tls.protocols=TLSv1.2 tls.ciphers=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";
    let with_tls13 = "tls.ciphers=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_AES_128_GCM_SHA256";
    for words in [narrowed, with_tls13] {
        handshake(&server(&[words]), client(narrowed)).unwrap();
    }
}

#[test]
fn clients_of_a_p521_authority_pass_as_in_java_and_a_refusal_is_in_words() {
    for protocol in PROTOCOLS {
        let server = server(&[FILES, MUTUAL, protocol, "tls.server.trustCertPath=@p521-ca.pem"]);
        let attempt = |name: &str| {
            let identity = format!("tls.client.certPath=@p521-{name}.pem tls.client.keyPath=@p521.key");
            handshake(&server, client(&identity)).map(drop).map_err(|error| explain(&error))
        };
        for name in ["sha256", "sha512", "ca-true"] {
            assert_eq!(attempt(name), Ok(()), "{name}");
        }
        for (name, words) in [
            ("sha1", "signed with SHA-1"),
            ("ca-true-sha1", "signed with SHA-1"),
            ("ca-true-server", "extendedKeyUsage"),
            ("ca-true-forged", "nor signed by one in it"),
        ] {
            assert!(attempt(name).unwrap_err().contains(words), "{name}: {:?}", attempt(name));
        }
    }
}

#[test]
fn ca_true_is_no_way_round_the_name_constraints_of_an_authority() {
    let server = server(&[FILES, MUTUAL, "tls.server.trustCertPath=@narrow-ca.pem"]);
    let outside = client("tls.client.certPath=@p521-ca-true-outside.pem tls.client.keyPath=@p521.key");
    assert_eq!(handshake(&server, outside).unwrap_err(), CertificateError::UnknownIssuer.into());
}

#[test]
fn a_client_checks_the_chain_of_a_server_but_not_its_name() {
    let checking = || client("tls.client.authServer=true tls.client.trustCertPath=@ca.pem");
    handshake(&server(&[FILES]), checking()).unwrap();
    handshake(
        &server(&[FILES, "tls.server.certPath=@renewed.pem tls.server.keyPath=@renewed.key"]),
        checking(),
    )
    .unwrap();
    assert_eq!(handshake(&server(&[]), checking()).unwrap_err(), CertificateError::UnknownIssuer.into());
}

#[test]
fn ciphers_go_by_their_java_or_openssl_names() {
    let cases = [
        ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", 0xc02f, ProtocolVersion::TLSv1_2),
        ("RC4-MD5,ECDHE-RSA-CHACHA20-POLY1305", 0xcca8, ProtocolVersion::TLSv1_2),
        ("TLS_AES_128_GCM_SHA256", 0x1301, ProtocolVersion::TLSv1_3),
    ];
    for (names, number, version) in cases {
        let connection = handshake(&server(&[FILES, &format!("tls.ciphers={names}")]), client("")).unwrap();
        assert_eq!(u16::from(connection.negotiated_cipher_suite().unwrap().suite()), number);
        assert_eq!(connection.protocol_version(), Some(version));
    }
}

#[test]
fn a_reload_waits_for_a_matching_pair() {
    let directory = tempfile::tempdir().unwrap();
    let (chain, key) = (directory.path().join("tls.crt"), directory.path().join("tls.key"));
    let install = |name, path| fs::copy(fixture(name), path).unwrap();
    install("server.pem", &chain);
    install("server.key", &key);
    let mut settings = settings(&[FILES]);
    settings.tls_server_cert_path = Some(chain.clone());
    settings.tls_server_key_path = Some(key.clone());
    let server = TlsAcceptor::new(&settings).unwrap();
    let assert_after_reload = |name, lines: &[&str]| {
        assert_lines(&logged(|| server.reload_if_changed()).1, lines);
        let expected = pem::parse(fs::read(fixture(name)).unwrap()).unwrap();
        assert_eq!(
            *handshake(&server, client("")).unwrap().peer_certificates().unwrap()[0],
            *expected.contents()
        );
    };
    assert_after_reload("server.pem", &[]);
    install("renewed.pem", &chain);
    assert_after_reload("server.pem", &["the previous ones stay in use"]);
    assert_after_reload("server.pem", &[]);
    install("renewed.key", &key);
    assert_after_reload("renewed.pem", &["reloaded"]);
}
