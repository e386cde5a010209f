//! Signs a SHA-256 digest, with a private key or through a command.
//!
//! No error here quotes a key's file or a command's arguments or output, since any of them may be secret.

mod command;
mod keys;

use std::ffi::OsString;
use std::fmt;
use std::sync::OnceLock;

use p256::ecdsa::signature::Signer as _;
use p256::ecdsa::signature::hazmat::PrehashSigner;

pub(crate) use self::keys::{PrivateKey, PublicKey};

/// What makes the signatures of one key.
pub struct Signer {
    /// The key that checks them.
    pub(crate) public: PublicKey,
    means: Means,
    /// Why signing failed. A link that is tried again must not ask again, since a token locks after a few wrong PINs.
    failure: OnceLock<String>,
}

enum Means {
    Key(PrivateKey),
    /// A program and its arguments.
    Command(Vec<OsString>),
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Signer").finish_non_exhaustive()
    }
}

impl Signer {
    pub(crate) fn with_key(key: PrivateKey) -> Self {
        Self { public: key.public(), means: Means::Key(key), failure: OnceLock::new() }
    }

    pub(crate) fn with_command(words: Vec<OsString>, public: PublicKey) -> Self {
        Self { public, means: Means::Command(words), failure: OnceLock::new() }
    }

    /// A signature that the public key has been seen to accept: 64 bytes for Ed25519, and DER for ECDSA. With a private
    /// key it depends only on the key and the digest, since ECDSA's nonce is that of RFC 6979.
    pub(crate) fn sign(&self, digest: &[u8; 32]) -> Result<Vec<u8>, String> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => self.try_to_sign(digest).map_err(|failure| self.failure.get_or_init(|| failure).clone()),
        }
    }

    fn try_to_sign(&self, digest: &[u8; 32]) -> Result<Vec<u8>, String> {
        let signature = match &self.means {
            Means::Key(PrivateKey::Ed25519(key)) => key.sign(digest).to_vec(),
            Means::Key(PrivateKey::P256(key)) => {
                let signature: p256::ecdsa::Signature = key.sign_prehash(digest).map_err(|error| error.to_string())?;
                signature.to_vec()
            }
            Means::Command(words) => command::run(words, digest)?,
        };
        self.public.accept(digest, &signature).ok_or_else(|| {
            format!("the {} bytes from the signer are not the public key's signature of the digest", signature.len())
        })
    }
}
