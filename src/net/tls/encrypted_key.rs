//! Encrypted PKCS#8: PBES2, which OpenSSL writes by default, and the two PKCS#12 schemes that Java 8 needs.
//! RocketMQ's own guide prescribes `PBE-SHA1-RC4-128`.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use pkcs8::der::Decode;
use pkcs8::{EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef};
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use rc4::{KeyInit, Rc4, StreamCipher};
use rustls::pki_types::PrivateKeyDer;

const RC4_128: ObjectIdentifier = pkcs12::PKCS_12_PBE_WITH_SHAAND128_BIT_RC4;
const TRIPLE_DES: ObjectIdentifier = pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC;

const UNSUPPORTED: &str =
    "it is damaged, or encrypted in an unsupported way; convert it with `openssl pkcs8 -topk8 -v2 aes256`";

pub(super) fn decrypt(der: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, &'static str> {
    let info = EncryptedPrivateKeyInfo::from_der(der).map_err(|_| UNSUPPORTED)?;
    let plain = if [RC4_128, TRIPLE_DES].contains(&info.encryption_algorithm.oid) {
        decrypt_pkcs12(&info, password)
    } else {
        let info = EncryptedPrivateKeyInfoRef::from_der(der).ok();
        let info = info.filter(|info| info.encryption_algorithm.pbes2().is_some());
        info.ok_or(UNSUPPORTED)?.decrypt(password).ok().map(|plain| plain.as_bytes().to_vec())
    };
    // None of the schemes is authenticated: a wrong password gives noise.
    let plain = plain.filter(|plain| PrivateKeyInfoRef::from_der(plain).is_ok());
    Ok(PrivateKeyDer::Pkcs8(plain.ok_or("keyPassword does not decrypt it")?.into()))
}

/// RFC 7292, appendices B and C.
fn decrypt_pkcs12(info: &EncryptedPrivateKeyInfo, password: &str) -> Option<Vec<u8>> {
    let Pkcs12PbeParams { salt, iterations } =
        info.encryption_algorithm.parameters.as_ref()?.decode_as().ok()?;
    let derive = |purpose, length| {
        derive_key_utf8::<sha1::Sha1>(password, salt.as_bytes(), purpose, iterations, length).ok()
    };
    let mut data = info.encrypted_data.as_bytes().to_vec();
    if info.encryption_algorithm.oid == RC4_128 {
        Rc4::new_from_slice(&derive(Pkcs12KeyType::EncryptionKey, 16)?).ok()?.apply_keystream(&mut data);
        return Some(data);
    }
    let (key, iv) = (derive(Pkcs12KeyType::EncryptionKey, 24)?, derive(Pkcs12KeyType::Iv, 8)?);
    let cipher = cbc::Decryptor::<des::TdesEde3>::new_from_slices(&key, &iv).ok()?;
    cipher.decrypt_padded::<Pkcs7>(&mut data).ok().map(Vec::from)
}
