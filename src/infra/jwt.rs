//! Checking a JWT against someone's published keys (RFC 7519 §7.2). Only asymmetric algorithms count.

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use time::{Duration, OffsetDateTime};

pub const ALGORITHMS: [&str; 9] = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_KEYS: usize = 32;

/// The signing keys of a JWK set.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Keys(Vec<Jwk>);

pub struct Expected<'a> {
    pub issuer: &'a str,
    /// The token must name one of these.
    pub audiences: &'a [&'a str],
    pub now: OffsetDateTime,
    /// How far the issuer's clock may be off.
    pub leeway: Duration,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Newer keys might mend this.
    #[error("none of the issuer's keys signed it")]
    UnknownKey,
    #[error("{0}")]
    Invalid(&'static str),
}

impl Keys {
    /// Drops what cannot check a signature, so that one odd key does not spoil the set.
    pub fn from_set(set: &Value) -> Self {
        let keys = set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok());
        let signs = |key: &Jwk| {
            use AlgorithmParameters::{EllipticCurve, OctetKeyPair, RSA};
            key.common.public_key_use != Some(PublicKeyUse::Encryption)
                && matches!(key.algorithm, RSA(_) | EllipticCurve(_) | OctetKeyPair(_))
        };
        Self(keys.filter(signs).take(MAX_KEYS).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the claims.
    pub fn verify(&self, token: &str, expected: &Expected) -> Result<Value, Fault> {
        let header = jsonwebtoken::decode_header(token).ok().filter(|_| token.len() <= MAX_TOKEN_BYTES);
        let header = header.ok_or(Fault::Invalid("it is not a signed JWT"))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Fault::Invalid("it is not signed with a private key"));
        }
        // The library would read the system's clock, and let a missing claim pass.
        let mut signature_only = Validation::new(header.alg);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        signature_only.required_spec_claims.clear();
        let named = |key: &&Jwk| header.kid.is_none() || key.common.key_id.is_none() || key.common.key_id == header.kid;
        let mut keys = self.0.iter().filter(named).filter_map(|key| DecodingKey::from_jwk(key).ok());
        let signed = keys.find_map(|key| jsonwebtoken::decode::<Value>(token, &key, &signature_only).ok());
        let claims = signed.ok_or(Fault::UnknownKey)?.claims;
        expected.check(&claims).map_err(Fault::Invalid)?;
        Ok(claims)
    }
}

impl Expected<'_> {
    fn check(&self, claims: &Value) -> Result<(), &'static str> {
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        if claims["iss"] != self.issuer {
            Err("it names another issuer (iss)")
        } else if !audiences.iter().any(|named| self.audiences.iter().any(|ours| named == ours)) {
            Err("it is meant for another audience (aud)")
        } else if moment(&claims["exp"]).ok_or("it has no expiry (exp)")? <= self.now - self.leeway {
            Err("it has expired")
        } else if moment(&claims["nbf"]).is_some_and(|start| start > self.now + self.leeway) {
            Err("it is not valid yet (nbf)")
        } else {
            Ok(())
        }
    }
}

/// A claim that is a time.
pub fn moment(claim: &Value) -> Option<OffsetDateTime> {
    OffsetDateTime::from_unix_timestamp(claim.as_f64()? as i64).ok()
}
