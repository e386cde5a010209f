//! Ed25519 and ECDSA P-256 keys, in the files that imgtool and OpenSSL write.

use memchr::memmem;
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use p256::pkcs8::der::pem;
use p256::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePublicKey};

/// A key that signs.
pub(crate) enum PrivateKey {
    Ed25519(Box<ed25519_dalek::SigningKey>),
    P256(p256::ecdsa::SigningKey),
}

/// A key that checks signatures.
pub(crate) enum PublicKey {
    Ed25519(ed25519_dalek::VerifyingKey),
    P256(p256::ecdsa::VerifyingKey),
}

impl PrivateKey {
    /// Reads PKCS #8 or SEC 1, as PEM or DER. An error completes a sentence about the file.
    pub(crate) fn parse(file: &[u8]) -> Result<Self, &'static str> {
        let der = der_of(file)?;
        if let Ok(key) = ed25519_dalek::SigningKey::from_pkcs8_der(&der) {
            return Ok(Self::Ed25519(key.into()));
        }
        match p256::SecretKey::from_pkcs8_der(&der).ok().or_else(|| p256::SecretKey::from_sec1_der(&der).ok()) {
            Some(key) => Ok(Self::P256(key.into())),
            None if PublicKey::from_der(&der).is_some() => Err("is a public key, which cannot sign"),
            None => Err("is not an Ed25519 or ECDSA P-256 private key"),
        }
    }

    pub(super) fn public(&self) -> PublicKey {
        match self {
            Self::Ed25519(key) => PublicKey::Ed25519(key.verifying_key()),
            Self::P256(key) => PublicKey::P256(*key.verifying_key()),
        }
    }
}

impl PublicKey {
    /// Reads a `SubjectPublicKeyInfo`, as PEM or DER. An error completes a sentence about the file.
    pub(crate) fn parse(file: &[u8]) -> Result<Self, &'static str> {
        Self::from_der(&der_of(file)?).ok_or("is not an Ed25519 or ECDSA P-256 public key")
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let ed25519 = ed25519_dalek::VerifyingKey::from_public_key_der(der).ok().map(Self::Ed25519);
        ed25519.or_else(|| p256::ecdsa::VerifyingKey::from_public_key_der(der).ok().map(Self::P256))
    }

    /// Its `SubjectPublicKeyInfo`, with an uncompressed point for P-256, however its file spelt it.
    pub(crate) fn to_der(&self) -> Vec<u8> {
        let document = match self {
            Self::Ed25519(key) => key.to_public_key_der(),
            Self::P256(key) => key.to_public_key_der(),
        };
        document.expect("a valid key has an encoding").into_vec()
    }

    /// The signature in its usual encoding, if it is this key's. PKCS #11 gives ECDSA's two numbers without DER.
    pub(super) fn accept(&self, digest: &[u8], signature: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Ed25519(key) => {
                key.verify_strict(digest, &signature.try_into().ok()?).ok().map(|()| signature.to_vec())
            }
            Self::P256(key) => {
                let readings = [p256::ecdsa::Signature::from_der, p256::ecdsa::Signature::from_slice];
                let mut readings = readings.into_iter().filter_map(|read| read(signature).ok());
                Some(readings.find(|own| key.verify_prehash(digest, own).is_ok())?.to_der().as_bytes().to_vec())
            }
        }
    }
}

/// The contents of a file's PEM block for a key, or the file itself if it has no block.
fn der_of(file: &[u8]) -> Result<Vec<u8>, &'static str> {
    if memmem::find(file, b"-----BEGIN ").is_none() {
        return Ok(file.to_vec());
    }
    // Other blocks may come first, as the curve's name does from `openssl ecparam`.
    let text = String::from_utf8_lossy(file);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<_> =
        lines.skip_while(|line| !(line.starts_with("-----BEGIN ") && line.ends_with(" KEY-----"))).collect();
    let end = lines.iter().position(|line| line.starts_with("-----END ")).ok_or("holds no whole key")?;
    if lines[0].contains("ENCRYPTED") || lines[1].starts_with("Proc-Type:") {
        return Err("is encrypted, and a link asks for no password");
    }
    pem::decode_vec(lines[..=end].join("\n").as_bytes()).map(|block| block.1).map_err(|_| "is damaged")
}
