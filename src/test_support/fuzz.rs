//! The checks of the fuzz targets. They live here so that `cargo test` replays every seed and every finding.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, process};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use rustls::pki_types::UnixTime;
use rustls::server::danger::ClientCertVerifier;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{Decode, Reader, SliceReader};

pub use super::model::check as engine;
use crate::config::{EngineKind, Settings};
#[cfg(feature = "controller")]
pub use crate::controller::fuzz as controller;
use crate::kv::{Entry, KvStore, Ledger};
use crate::net;
use crate::routes::{Broker, Origin, Registry, RouteQuery};
pub use crate::server::fuzz::{peers, watches};
use crate::wire::body::Route;
use crate::wire::registration::{BodyDigest, RegistrationBody};
use crate::wire::{
    Frame, FrameError, Head, Header, HeaderForm, JsonForm, LookupHeader, frame, json, json_header, version,
};

const LIMIT: usize = 4096;

/// A stream gives the same frames in pieces as at once, and they account for every byte up to the rest.
///
/// The first four bytes are the sizes of the pieces.
pub fn frames(input: &[u8]) {
    let Some((sizes, stream)) = input.split_first_chunk::<4>() else { return };
    let whole = split_all(stream, [stream.len()].into_iter());
    assert_eq!(split_all(stream, sizes.iter().map(|&size| usize::from(size) + 1).cycle()), whole);

    let mut rebuilt = Vec::new();
    for frame in whole.0 {
        rebuilt.extend((frame.size() as u32 - 4).to_be_bytes());
        rebuilt.extend(((frame.form as u32) << 24 | frame.header.len() as u32).to_be_bytes());
        rebuilt.extend([frame.header, frame.body].concat());
        let _ = Header::decode(&frame);
    }
    let rest = stream.strip_prefix(&rebuilt[..]).expect("the frames are the start of the stream");
    let _ = Header::peek(rest);
    assert_eq!(frame::split(rest, LIMIT), whole.1.map_or(Ok(None), Err));
}

fn split_all(stream: &[u8], pieces: impl Iterator<Item = usize>) -> (Vec<Frame<'_>>, Option<FrameError>) {
    let (mut frames, mut used, mut arrived) = (Vec::new(), 0, 0);
    for piece in pieces {
        arrived = stream.len().min(arrived + piece);
        loop {
            match frame::split(&stream[used..arrived], LIMIT) {
                Ok(Some(frame)) => {
                    used += frame.size();
                    frames.push(frame);
                }
                Ok(None) => break,
                Err(error) => return (frames, Some(error)),
            }
        }
        if arrived == stream.len() {
            break;
        }
    }
    (frames, None)
}

/// The fast path agrees with serde, and a header of either form survives being written and read again.
pub fn headers(input: &[u8]) {
    let frame = |form| Frame { form, header: input, body: &[] };
    assert_eq!(Header::decode(&frame(HeaderForm::Json)), json_header::parse(input));
    for form in [HeaderForm::Json, HeaderForm::Binary] {
        let (decoded, mut scanned) = (Header::decode(&frame(form)), LookupHeader::default());
        if scanned.scan(&frame(form)).is_some() {
            assert_eq!(Ok(scanned), decoded.as_ref().map(Header::to_lookup));
        }
        let Ok(header) = decoded else { continue };
        let Header { code, version, opaque, flag, ref remark, ref fields } = header;
        // Stray bytes grow threefold when they are replaced, which can outgrow a binary name's length.
        if input.len() > usize::from(u16::MAX) / 3 {
            continue;
        }
        let fields: Vec<_> = fields.iter().collect();
        let remark = remark.as_ref().map(|text| text as &dyn std::fmt::Display);
        let mut written = Vec::new();
        Head { code, version, opaque, flag, remark, fields: Some(&fields) }.write(form, 0, &mut written);
        let frame = frame::split(&written, usize::MAX).expect("a written frame is valid").expect("and whole");
        let read = Header::decode(&frame).expect("a written header is valid");
        assert_eq!(format!("{read:?}"), format!("{header:?}"));
    }
}

/// A body that decodes can be registered, and its routes read back in both forms.
///
/// The first byte chooses the sender's release, and whether to compress the rest: a fuzzer cannot guess zlib.
pub fn registrations(input: &[u8]) {
    let Some((&choice, content)) = input.split_first() else { return };
    let version = [version::OWN, 407, 0][usize::from(choice / 2) % 3];
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::none());
    let body = if choice % 2 == 0 {
        content.to_vec()
    } else {
        zlib.write_all(content).and_then(|()| zlib.finish()).expect("a Vec takes it")
    };
    let decode = |body| RegistrationBody::decode(body, version, 16 * LIMIT).ok();
    // A space in front changes nothing but that serde has to read it all.
    let spaced = [b" ", content].concat();
    assert!(!body.starts_with(b"{") || decode(&body) == decode(&spaced), "the fast path differs from serde");
    let Some(decoded) = decode(&body) else { return };

    let settings = Settings::default();
    let origin = Origin::default();
    let mut engines = [Registry::with_shard_bits(1), Registry::new(EngineKind::RwLock)];
    let routes = engines.each_mut().map(|registry| {
        let digest = Some(BodyDigest::of(&body, version));
        registry.register(&Broker::default(), decoded.clone(), digest, origin, &settings).ok()?;
        registry.publish();
        let (reader, mut routes) = (registry.reader(), Vec::new());
        for (topic, _) in decoded.topics.iter() {
            let [legacy, standard] = JsonForm::BOTH.map(|form| {
                let mut route = Vec::new();
                assert!(reader.view().write_route(&RouteQuery::new(topic, form, &settings), &mut route));
                json::parse::<Route>(&route).expect("a route reads back")
            });
            assert_eq!(legacy, standard);
            routes.push(standard);
        }
        Some(routes)
    });
    assert_eq!(routes[0], routes[1]);
}

/// A KV store that opens can take a peer's entries, and has the same values after a restart.
///
/// The input is three lines: the KV file, the file of its times, and a peer's page of entries.
pub fn entries(input: &[u8]) {
    let [table, times, page] = input.splitn(3, |&byte| byte == b'\n').collect::<Vec<_>>()[..] else { return };
    let folder = env::temp_dir().join(format!("waypost-fuzz-{}", process::id()));
    let path = folder.join("kvConfig.json");
    fs::create_dir_all(&folder).unwrap();
    fs::write(path.with_extension("times.json"), times).and_then(|()| fs::write(&path, table)).unwrap();
    if let Ok(store) = KvStore::open(&path, usize::MAX) {
        let theirs = json::parse::<Vec<Entry>>(page).unwrap_or_default();
        store.adopt(theirs).expect("the entries are stored");
        let reopened = KvStore::open(&path, usize::MAX).expect("its own files open");
        assert_eq!(**reopened.table(), **store.table());
        assert_eq!(store.adopt(store.page(0).0), Ok(Default::default()), "its own entries are news to it");
    }
    fs::remove_dir_all(folder).unwrap();
}

/// A client is trusted only if the CA of `tests/fixtures/tls` has signed what its certificate says.
///
/// The input is a certificate in DER, and then another as the intermediate.
pub fn certificates(input: &[u8]) {
    const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tls");
    static VERIFIER: LazyLock<Box<dyn ClientCertVerifier>> =
        LazyLock::new(|| Box::new(net::client_verifier(&Path::new(FIXTURES).join("ca.pem")).unwrap()));
    // `renewed` is signed too, but only for servers, and `expired-v1` is signed but over.
    static GENUINE: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
        ["ca", "client", "client-v1", "server"].map(|name| {
            pem::parse(fs::read(format!("{FIXTURES}/{name}.pem")).unwrap()).unwrap().into_contents()
        })
    });
    let in_2040 = UnixTime::since_unix_epoch(Duration::from_secs(70 * 365 * 24 * 3600));
    let first = SliceReader::new(input).and_then(|mut reader| reader.tlv_bytes());
    let (leaf, intermediate) = input.split_at(first.map_or(input.len(), <[u8]>::len));
    let is_trusted = VERIFIER.verify_client_cert(&leaf.into(), &[intermediate.into()], in_2040).is_ok();

    let signed_part = |der| CertificateInner::<Raw>::from_der(der).unwrap().tbs_certificate().clone();
    if is_trusted {
        assert!(
            GENUINE.iter().any(|genuine| signed_part(genuine) == signed_part(leaf)),
            "a forgery is trusted"
        );
    } else {
        assert!(!GENUINE.iter().any(|genuine| genuine == input), "a genuine certificate is refused");
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn every_seed_and_finding_passes() {
        let checks = [
            ("frames", super::frames as fn(&[u8])),
            ("headers", super::headers),
            ("registrations", super::registrations),
            ("engine", super::engine),
            ("peers", super::peers),
            ("watches", super::watches),
            ("entries", super::entries),
            ("certificates", super::certificates),
            #[cfg(feature = "controller")]
            ("controller", super::controller),
        ];
        for (target, check) in checks {
            let seeds =
                fs::read_dir(format!("{}/fuzz/corpus/{target}/seeds", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let count = seeds.map(|seed| check(&fs::read(seed.unwrap().path()).unwrap())).count();
            assert!(count > 0, "{target} has no seeds");
        }
    }
}
