//! Who this bridge is to the Gateway: its key in `device.json` and its token in `token.json`.

use std::path::Path;

use anyhow::Context;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use data_encoding::BASE64;
use secrecy::SecretString;
use serde_json::{Map, Value, json};

use crate::bridge::device;
use crate::infra::{secrets, text};

/// Enough to call tools, ask and send; never `operator.admin`.
pub const SCOPES: [&str; 2] = ["operator.read", "operator.write"];
const KEY_FILE: &str = "device.json";
const TOKEN_FILE: &str = "token.json";
/// The Gateway pins the platform at pairing. mcp-bridge stores none, and always claims this one.
const UNSTATED_PLATFORM: &str = "macos";

pub struct Identity {
    key: Ed25519KeyPair,
    pub platform: String,
}

impl Identity {
    pub fn load(dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = dir.join(KEY_FILE);
        let Some(fields) = read(&path)? else { return Ok(None) };
        let key = fields.get("privateKeyPem").and_then(Value::as_str).and_then(private_key).with_context(|| {
            format!("{}: \"privateKeyPem\" is not an Ed25519 key; delete the file and pair again", path.display())
        })?;
        let platform = fields.get("platform").and_then(Value::as_str).unwrap_or(UNSTATED_PLATFORM).to_owned();
        Ok(Some(Self { key, platform }))
    }

    pub fn create(dir: &Path) -> anyhow::Result<Self> {
        let identity = Self { key: Ed25519KeyPair::generate()?, platform: std::env::consts::OS.into() };
        let fields = json!({
            "deviceId": identity.id(),
            "publicKeyPem": pem("PUBLIC KEY", identity.key.public_key().as_der()?.as_ref()),
            "privateKeyPem": pem("PRIVATE KEY", identity.key.to_pkcs8v1()?.as_ref()),
            "platform": identity.platform,
        });
        device::write(dir, KEY_FILE, &fields)?;
        Ok(identity)
    }

    pub fn id(&self) -> String {
        hex::encode(secrets::sha256(self.key.public_key()))
    }

    pub fn public_key(&self) -> String {
        secrets::base64url(self.key.public_key())
    }

    pub fn sign(&self, claim: &str) -> String {
        secrets::base64url(self.key.sign(claim.as_bytes()))
    }
}

pub struct Pairing {
    pub identity: Identity,
    pub token: SecretString,
}

impl Pairing {
    /// `None` until the Gateway has issued a token.
    pub fn load(dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = dir.join(TOKEN_FILE);
        let Some(fields) = read(&path)? else { return Ok(None) };
        let token = fields.get("token").and_then(Value::as_str).map(text::trim).filter(|token| !token.is_empty());
        let token = token.with_context(|| format!("{} has no \"token\"; run `belayer bridge pair`", path.display()))?;
        let identity = Identity::load(dir)?
            .with_context(|| format!("{} is missing; run `belayer bridge pair`", dir.join(KEY_FILE).display()))?;
        Ok(Some(Self { identity, token: token.into() }))
    }
}

pub fn save_token(dir: &Path, token: &str) -> anyhow::Result<()> {
    device::write(dir, TOKEN_FILE, &json!({ "token": token, "scopes": SCOPES }))
}

fn read(path: &Path) -> anyhow::Result<Option<Map<String, Value>>> {
    let Some(file) = device::read(path)? else { return Ok(None) };
    if file.is_exposed {
        tracing::warn!("{}", device::exposure(path));
    }
    Ok(Some(file.content))
}

fn private_key(pem: &str) -> Option<Ed25519KeyPair> {
    let body: String = pem.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
    Ed25519KeyPair::from_pkcs8(&BASE64.decode(body.as_bytes()).ok()?).ok()
}

/// Either half of an Ed25519 key fits on one of RFC 7468's 64-character lines.
fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64.encode(der))
}
