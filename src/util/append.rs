//! The copy that builds a route, as quick in the static build as with glibc.

use std::hint::black_box;

const BLOCK_BYTES: usize = 32;

/// As `extend_from_slice`, but without musl's `memcpy`, which takes twice as long for a few hundred bytes.
#[inline(always)]
pub fn append(bytes: &[u8], out: &mut Vec<u8>) {
    if cfg!(target_env = "musl") { append_in_blocks(bytes, out) } else { out.extend_from_slice(bytes) }
}

#[inline]
fn append_in_blocks(bytes: &[u8], out: &mut Vec<u8>) {
    let Some(last) = bytes.last_chunk::<BLOCK_BYTES>() else {
        return bytes.iter().for_each(|&byte| out.push(byte));
    };
    // A zero that the compiler cannot see makes it write a vector loop instead of the call.
    let (last_start, zero) = (out.len() + bytes.len() - BLOCK_BYTES, black_box(0));
    out.extend(bytes.as_chunks::<BLOCK_BYTES>().0.as_flattened().iter().map(|byte| byte ^ zero));
    out.truncate(last_start);
    out.extend_from_slice(last);
}

#[cfg(test)]
#[test]
fn every_length_is_appended_whole() {
    let bytes = Vec::from_iter(0..200);
    for end in 3..bytes.len() {
        let mut out = bytes[..3].to_vec();
        append_in_blocks(&bytes[3..end], &mut out);
        assert_eq!(out, bytes[..end]);
    }
}
