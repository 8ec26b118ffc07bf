//! The first bytes of a connection. One port takes frames, TLS, and a PROXY header before either.
//!
//! A frame's fifth byte is its header type, 0 or 1. Every signature in text has another byte there, so none
//! can start a frame, whatever `frameMaxLength` is. The two binary ones would announce over 200 MB.

use std::net::SocketAddr;

use ppp::{PartialResult, v1, v2};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preamble {
    /// Ask again when more has arrived.
    Incomplete,
    /// A PROXY header of `length` bytes. Any peer can write one, so `source` is for logs only.
    Proxy {
        length: usize,
        source: Option<SocketAddr>,
    },
    BadProxy,
    Tls,
    /// Another protocol, in words for the log.
    Foreign(&'static str),
    Frames,
}

const HTTP: &str = "an HTTP client";
const FOREIGN: &[(&[u8], &str)] = &[
    (b"PRI *", "a gRPC client"),
    (b"GET /", HTTP),
    (b"GET h", HTTP),
    (b"PUT /", HTTP),
    (b"POST ", HTTP),
    (b"HEAD ", HTTP),
    (b"DELET", HTTP),
    (b"OPTIO", HTTP),
    (b"PATCH", HTTP),
    (b"CONNE", HTTP),
    (b"TRACE", HTTP),
    (b"SSH-2", "an SSH client"),
];
const PROXY_V1: &[u8] = b"PROXY";
const PROXY_V1_BYTES_MAX: usize = 107;

impl Preamble {
    pub(crate) fn detect(input: &[u8]) -> Self {
        match input {
            // A handshake record of any version and length, holding a ClientHello.
            [0x16, 3, _, _, _, 1, ..] => Self::Tls,
            [0x16] | [0x16, 3, ..] if input.len() < 6 => Self::Incomplete,
            _ if input.starts_with(PROXY_V1) => proxy_v1(input),
            _ if input.starts_with(v2::PROTOCOL_PREFIX) => proxy_v2(input),
            _ if PROXY_V1.starts_with(input) || v2::PROTOCOL_PREFIX.starts_with(input) => Self::Incomplete,
            _ => foreign(input).unwrap_or(Self::Frames),
        }
    }
}

fn foreign(input: &[u8]) -> Option<Preamble> {
    FOREIGN.iter().find_map(|&(signature, name)| {
        if input.starts_with(signature) {
            return Some(Preamble::Foreign(name));
        }
        signature.starts_with(input).then_some(Preamble::Incomplete)
    })
}

fn proxy_v1(input: &[u8]) -> Preamble {
    let Some(newline) = input.iter().take(PROXY_V1_BYTES_MAX).position(|&byte| byte == b'\n') else {
        return if input.len() < PROXY_V1_BYTES_MAX { Preamble::Incomplete } else { Preamble::BadProxy };
    };
    let line = &input[..=newline];
    let source = match v1::Header::try_from(line).map(|header| header.addresses) {
        Ok(v1::Addresses::Tcp4(ends)) => Some((ends.source_address, ends.source_port).into()),
        Ok(v1::Addresses::Tcp6(ends)) => Some((ends.source_address, ends.source_port).into()),
        Ok(v1::Addresses::Unknown) => None,
        Err(_) => return Preamble::BadProxy,
    };
    Preamble::Proxy { length: line.len(), source }
}

fn proxy_v2(input: &[u8]) -> Preamble {
    let header = match v2::Header::try_from(input) {
        Ok(header) => header,
        Err(error) if error.is_incomplete() => return Preamble::Incomplete,
        Err(_) => return Preamble::BadProxy,
    };
    let source = match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => {
            Some((ends.source_address, ends.source_port).into())
        }
        (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => {
            Some((ends.source_address, ends.source_port).into())
        }
        _ => None,
    };
    Preamble::Proxy { length: header.len(), source }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn v2(rest: &[u8]) -> Vec<u8> {
        [b"\r\n\r\n\0\r\nQUIT\n", rest].concat()
    }

    #[test]
    fn a_proxy_header_is_incomplete_until_its_last_byte() {
        let cases = [
            (b"PROXY TCP4 192.0.2.1 192.0.2.2 5000 9876\r\n".to_vec(), Some("192.0.2.1:5000")),
            (b"PROXY TCP6 2001:db8::1 ::1 5000 9876\r\n".to_vec(), Some("[2001:db8::1]:5000")),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (
                v2(&[0x21, 0x11, 0, 16, 192, 0, 2, 1, 192, 0, 2, 2, 0, 80, 0, 81, 4, 0, 1, 0]),
                Some("192.0.2.1:80"),
            ),
            (v2(&[0x20, 0, 0, 0]), None),
        ];
        for (header, source) in cases {
            for length in 0..header.len() {
                assert_eq!(Preamble::detect(&header[..length]), Preamble::Incomplete);
            }
            let expected =
                Preamble::Proxy { length: header.len(), source: source.map(|s| s.parse().unwrap()) };
            assert_eq!(Preamble::detect(&header), expected);
            assert_eq!(Preamble::detect(&[&header[..], b"\0\0\xff\r\n"].concat()), expected);
        }
    }

    #[test]
    fn other_beginnings_are_named() {
        let cases: [(&[u8], _); 8] = [
            (b"\0", Preamble::Frames),
            (b"\x16\x03\x01\x02\x00\x01", Preamble::Tls),
            (b"GET / HTTP/1.1\r\n", Preamble::Foreign("an HTTP client")),
            (b"PRI * HTTP/2.0\r\n", Preamble::Foreign("a gRPC client")),
            (b"PROXY TCP4 nonsense\r\n", Preamble::BadProxy),
            (&[b"PROXY ", &[b'x'; 101][..]].concat(), Preamble::BadProxy),
            (&v2(&[0x31, 0x11, 0, 0]), Preamble::BadProxy),
            (&v2(&[0x21, 0x11, 0, 1, 0]), Preamble::BadProxy),
        ];
        for (input, expected) in cases {
            assert_eq!(Preamble::detect(input), expected, "{}", input.escape_ascii());
        }
    }

    #[test]
    fn a_length_that_spells_a_signature_is_still_a_frame() {
        let signatures =
            FOREIGN.iter().map(|(text, _)| *text).chain([PROXY_V1, b"\r\n\r\n", b"\x16\x03\x01\x02"]);
        for signature in signatures {
            for form in [0, 1] {
                assert_eq!(
                    Preamble::detect(&[&signature[..4], &[form, 0, 0, 21]].concat()),
                    Preamble::Frames
                );
            }
        }
    }

    proptest! {
        #[test]
        fn a_proxy_header_never_ends_beyond_the_input(
            start in prop_oneof![Just(b"PROXY UNKNOWN".to_vec()), Just(v2(&[0x21]))],
            rest in vec(prop_oneof![any::<u8>(), 0..0x32_u8, Just(0), Just(b'\r'), Just(b'\n')], 0..120),
        ) {
            let input = [start, rest].concat();
            match Preamble::detect(&input) {
                Preamble::Proxy { length, .. } => prop_assert!(length <= input.len()),
                other => prop_assert!(matches!(other, Preamble::Incomplete | Preamble::BadProxy)),
            }
        }
    }
}
