//! Requests and replies with JSON headers.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    pub header: Value,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(code: i32) -> Self {
        let header = json!({"code": code, "extFields": {}, "flag": 0, "language": "JAVA", "opaque": 0, "version": 515});
        Self { header, body: Vec::new() }
    }

    pub fn route(topic: &str) -> Self {
        Self::new(105).field("topic", topic)
    }

    pub fn put_kv(namespace: &str, key: &str, value: &str) -> Self {
        Self::new(100).field("namespace", namespace).field("key", key).field("value", value)
    }

    pub fn get_kv(namespace: &str, key: &str) -> Self {
        Self::new(101).field("namespace", namespace).field("key", key)
    }

    pub fn field(mut self, name: &str, value: impl ToString) -> Self {
        self.header["extFields"][name] = value.to_string().into();
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.header["extFields"].as_object_mut().unwrap().remove(name).unwrap();
        self
    }

    pub fn with(mut self, member: &str, value: i32) -> Self {
        self.header[member] = value.into();
        self
    }

    pub fn oneway(self) -> Self {
        self.with("flag", 2)
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// As `AclClientRPCHook` does. A JSON map keeps its names in order.
    pub fn signed(self, access_key: &str, secret: &str) -> Self {
        let request = self.field("AccessKey", access_key);
        let values = request.header["extFields"].as_object().unwrap().values();
        let content =
            [String::from_iter(values.filter_map(Value::as_str)).as_bytes(), &request.body].concat();
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
        request.field("Signature", BASE64_STANDARD.encode(hmac::sign(&key, &content)))
    }

    pub fn frame(&self) -> Vec<u8> {
        let header = self.header.to_string().into_bytes();
        let length = (4 + header.len() + self.body.len()) as u32;
        [&length.to_be_bytes()[..], &(header.len() as u32).to_be_bytes(), &header, &self.body].concat()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub header: Value,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn parse(frame: &[u8]) -> Self {
        assert_eq!(frame[4], 0, "the header should be JSON");
        let (header, body) =
            frame[8..].split_at(u32::from_be_bytes(frame[4..8].try_into().unwrap()) as usize);
        Self { header: serde_json::from_slice(header).unwrap(), body: body.to_vec() }
    }

    pub fn code(&self) -> i64 {
        self.header["code"].as_i64().unwrap()
    }

    pub fn opaque(&self) -> i64 {
        self.header["opaque"].as_i64().unwrap()
    }

    pub fn remark(&self) -> &str {
        self.header["remark"].as_str().unwrap_or_default()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.header["extFields"][name].as_str()
    }

    pub fn json(&self) -> Value {
        json_of(&self.body).expect("the body should be JSON")
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.code(), 0, "{}", self.header);
        self
    }

    #[track_caller]
    pub fn assert_refused(&self, code: i64, naming: &str) {
        assert!(self.code() == code && self.remark().contains(naming), "{}", self.header);
    }
}

/// Reads either JSON form. A bare key `0` becomes `"bare 0"`, so that the forms stay apart.
pub fn json_of(body: &[u8]) -> Option<Value> {
    let text = str::from_utf8(body).ok()?;
    let string_or_bare_key = regex_lite::Regex::new(r#""(?:[^"\\]|\\.)*"|(-?\d+):"#).unwrap();
    serde_json::from_str(text).ok().or_else(|| {
        let quoted =
            string_or_bare_key.replace_all(text, |found: &regex_lite::Captures| match found.get(1) {
                Some(key) => format!(r#""bare {}":"#, key.as_str()),
                None => found[0].to_owned(),
            });
        serde_json::from_str(&quoted).ok()
    })
}
