//! Tokens and the install's secret key. Neither can be printed by accident.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Sha256::digest(bytes).to_vec()
}

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    a.as_ref().ct_eq(b.as_ref()).into()
}

/// 256 bits behind a prefix that says what they are for, such as `blr_at_`. Stored only as [`Token::hash`].
#[derive(Debug, Clone, serde::Deserialize)]
#[serde(from = "String")]
pub struct Token(SecretString);

impl Token {
    pub fn generate(kind: &str) -> Self {
        Self::from_bits(kind, random())
    }

    pub fn from_bits(kind: &str, bits: [u8; 32]) -> Self {
        Self(format!("blr_{kind}_{}", base64url(bits)).into())
    }

    pub fn hash(&self) -> Vec<u8> {
        sha256(self.expose())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl<T: AsRef<str>> From<T> for Token {
    fn from(presented: T) -> Self {
        Self(presented.as_ref().trim().into())
    }
}

#[derive(Clone)]
pub struct SecretKey(Hmac<Sha256>);

impl SecretKey {
    /// A keyed hash. `purpose` keeps one use's results from serving another.
    pub fn sign(&self, purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
        let mut mac = self.0.clone();
        for part in [purpose.as_bytes()].iter().chain(parts) {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }

    pub fn load_or_create(path: &Path) -> anyhow::Result<Self> {
        if !path.exists() {
            create_key_file(path).with_context(|| {
                format!("cannot write {}; set BELAYER_DATA_DIR to a writable folder", path.display())
            })?;
        }
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        text.parse().map_err(|cause| anyhow!("{}: {cause}", path.display()))
    }
}

/// Written aside and then linked into place, so that racing processes all end up with one whole key.
fn create_key_file(path: &Path) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let draft = path.with_extension(hex::encode(random::<8>()));
    let mut file = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    writeln!(file, "{}", hex::encode(random::<32>()))?;
    file.sync_all()?;
    let linked = std::fs::hard_link(&draft, path);
    std::fs::remove_file(&draft)?;
    match linked {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => std::fs::File::open(folder)?.sync_all(),
    }
}

impl FromStr for SecretKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "a secret key is 64 hex digits; make one with `openssl rand -hex 32`";
        let mut bytes = [0; 32];
        hex::decode_to_slice(super::text::trim(text), &mut bytes).map_err(|_| EXPECTED)?;
        Hmac::new_from_slice(&bytes).map(Self).map_err(|_| EXPECTED)
    }
}
