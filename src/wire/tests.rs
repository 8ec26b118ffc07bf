use std::collections::BTreeMap;
use std::io::Write;

use flate2::write::ZlibEncoder;
use proptest::prelude::*;

use super::registration::{BodyDigest, QueueConfig, RegistrationBody, checksum};
use super::*;

const LIMIT: usize = 1 << 20;
const JAVA_LOOKUP: &str = r#"{"code":105,"extFields":{"topic":"T"},"flag":0,"language":"JAVA","opaque":1,"serializeTypeCurrentRPC":"JSON","version":479}"#;

fn header_of(stream: &[u8]) -> Header<'_> {
    Header::decode(&frame::split(stream, LIMIT).unwrap().unwrap()).unwrap()
}

fn scanned(text: &[u8]) -> Option<Header<'_>> {
    let mut header = Header::default();
    json_header::scan(text, &mut header).map(|()| header)
}

#[test]
fn the_header_of_a_route_is_that_of_any_other_reply_but_for_its_code() {
    let [success, other] = [0, 7].map(|code| {
        let mut out = Vec::new();
        Head::response(code, -12_345).write(HeaderForm::Json, 9, &mut out);
        String::from_utf8(out).unwrap()
    });
    assert_eq!(success, other.replace("\"code\":7", "\"code\":0"));
}

#[test]
fn both_header_forms_give_the_same_request() {
    let binary =
        hex::decode("000000250100002100690001DF0000000100000000000000000000000C0005746F7069630000000154");
    assert_eq!(header_of(&binary.unwrap()), json_header::parse(JAVA_LOOKUP.as_bytes()).unwrap());
}

#[test]
fn the_headers_of_java_go_and_cpp_take_the_fast_path() {
    let go = r#"{"code":105,"language":"GO","version":317,"opaque":-7,"flag":0,"remark":"","extFields":{"topic":"T"}}"#;
    let cpp = "{\"code\":105,\"extFields\":{\"AccessKey\":\"\",\"topic\":\"T\"},\"flag\":0,\"language\":\"CPP\",\"opaque\":2,\"remark\":\"\",\"version\":333}\n";
    for text in [JAVA_LOOKUP, go, cpp].map(str::as_bytes) {
        assert_eq!(scanned(text), Some(json_header::parse(text).unwrap()));
    }
}

#[test]
fn a_loose_json_header_is_read_as_java_reads_it() {
    let text = br#" { "new": [1], "code": "105", "remark": null, "extFields": {"a": 1, "b": true, "c": null, "d": "\n"} } "#;
    let header = json_header::parse(text).unwrap();
    let values = ["a", "b", "c", "d"].map(|name| header.fields.get(name).map(|value| &**value));
    assert_eq!((header.code, values), (105, [Some("1"), Some("true"), None, Some("\n")]));
}

#[test]
fn a_bad_prefix_is_refused_before_the_frame_arrives() {
    let refusal = |prefix: &str| frame::split(&hex::decode(prefix).unwrap(), 100).unwrap_err();
    assert_eq!(refusal("00000061"), FrameError::TooLong { size: 101, limit: 100 });
    assert_eq!(refusal("ffffffff"), FrameError::BadLength(-1));
    assert_eq!(refusal("00000003"), FrameError::BadLength(3));
    assert_eq!(refusal("0000001002000000"), FrameError::UnknownForm(2));
    assert_eq!(refusal("000000100000000d"), FrameError::HeaderOverrun(13));
}

#[test]
fn only_the_legacy_form_has_bare_keys() {
    let value =
        (BTreeMap::from([(-1i64, 1i64 << 53), (2, 3)]), BTreeMap::from([("", 1), ("\n", 2), ("7", 3)]));
    let [legacy, standard] = JsonForm::BOTH.map(|form| String::from_utf8(form.encode(&value)).unwrap());
    assert_eq!(legacy, r#"[{-1:9007199254740992,2:3},{"":1,"\n":2,"7":3}]"#);
    assert_eq!(standard, r#"[{"-1":"9007199254740992","2":3},{"":1,"\n":2,"7":3}]"#);
}

#[test]
fn bare_keys_are_quoted_outside_strings_only() {
    let read: BTreeMap<i32, String> = json::parse(br#"{0:"{1:\"2:", -3 :"4:"}"#).unwrap();
    assert_eq!(read, BTreeMap::from([(0, "{1:\"2:".to_owned()), (-3, "4:".to_owned())]));
}

#[test]
fn the_checksum_drops_the_sign_bit() {
    assert_eq!(checksum(b"123456789"), 1_274_296_614);
}

#[test]
fn a_topic_is_filed_under_its_name_with_java_defaults() {
    let body = br#"{"topicConfigSerializeWrapper":{"topicConfigTable":{"key":{"topicName":"T","attributes":{"$ref":"$"}}}}}"#;
    let topics = RegistrationBody::decode(body, version::OWN, LIMIT).unwrap().topics;
    assert_eq!(topics.iter().collect::<Vec<_>>(), [("T", QueueConfig::read_write(16))]);
}

#[test]
fn a_compressed_body_cannot_claim_or_inflate_more_than_it_may() {
    let refusal = |content: &[u8]| {
        let mut zlib = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        zlib.write_all(content).unwrap();
        RegistrationBody::decode(&zlib.finish().unwrap(), version::OWN, 1000).unwrap_err().to_string()
    };
    assert!(refusal(&[0; 1001]).starts_with("it inflates beyond 1000 bytes: maxInflatedBytes"));
    assert_eq!(refusal(b"\x7f\xff\xff\xff{}"), "it ends within the data version");
    assert_eq!(refusal(b"\0\0\0\x02{}\x7f\xff\xff\xff"), "it ends within the topics");
}

#[test]
fn the_digest_ignores_only_the_fresh_timestamp() {
    let digest = |real: i64, fresh: i64, version| {
        let stamp = |at| format!(r#"{{"counter":0,"stateVersion":0,"timestamp":{at}}}"#);
        let body = format!(r#"{{"dataVersion":{},"mappingDataVersion":{}}}"#, stamp(real), stamp(fresh));
        BodyDigest::of(body.as_bytes(), version)
    };
    assert_eq!(digest(1700, 1701, 479), digest(1700, 1702, 479));
    assert_ne!(digest(1700, 1701, 479), digest(1701, 1701, 479));
    assert_ne!(digest(1700, 1701, 479), digest(1700, 1701, 0));
}

proptest! {
    #[test]
    fn a_written_frame_reads_back(
        binary: bool, code: i16, opaque: i32, remark in "(?s).+", value in "(?s).+", body: Vec<u8>,
    ) {
        let form = if binary { HeaderForm::Binary } else { HeaderForm::Json };
        let fields = [("name", value.as_str())];
        let mut stream = Vec::new();
        let head = Head { remark: Some(&remark), ..Head::request(code.into(), opaque, &fields) };
        head.write_frame(form, &mut stream, |out| out.extend(&body));

        prop_assert_eq!(frame::split(&stream[..stream.len() - 1], LIMIT), Ok(None));
        let frame = frame::split(&stream, LIMIT).unwrap().unwrap();
        prop_assert_eq!((frame.size(), frame.body), (stream.len(), &body[..]));
        let header = header_of(&stream);
        prop_assert_eq!((header.code, header.opaque), (code.into(), opaque));
        prop_assert_eq!(header.remark.as_deref(), Some(remark.as_str()));
        prop_assert_eq!(header.fields.require("name").unwrap(), &value);
    }

    #[test]
    fn the_fast_path_agrees_with_serde_on_damaged_headers(
        at in 0..JAVA_LOOKUP.len(), cut in 0..3usize, insert in r#"[-0-9"\\{},: a\n]{0,3}|"flag":2,"#,
    ) {
        let mut text = JAVA_LOOKUP.to_owned();
        text.replace_range(at..(at + cut).min(text.len()), &insert);
        if let Some(scanned) = scanned(text.as_bytes()) {
            prop_assert_eq!(Ok(scanned), json_header::parse(text.as_bytes()));
        }
    }
}
