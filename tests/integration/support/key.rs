//! Someone's key for signing JWTs.

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use uuid::Uuid;

use super::{Value, json};

pub struct Key {
    pub header: Header,
    pub private: EncodingKey,
}

impl Key {
    pub fn new() -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self::of(Algorithm::ES256, EncodingKey::from_ec_der(&pair.serialize_der()))
    }

    pub fn rsa() -> Self {
        /// What PKCS #8 puts before the PKCS #1 key that the signer takes.
        const WRAPPING_BYTES: usize = 26;
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        Self::of(Algorithm::RS256, EncodingKey::from_rsa_der(&pair.serialize_der()[WRAPPING_BYTES..]))
    }

    pub fn of(algorithm: Algorithm, private: EncodingKey) -> Self {
        let mut header = Header::new(algorithm);
        header.kid = Some(Uuid::new_v4().to_string());
        Self { header, private }
    }

    pub fn published(&self) -> Value {
        let mut key = Jwk::from_encoding_key(&self.private, self.header.alg).unwrap();
        key.common.key_id.clone_from(&self.header.kid);
        json!({"keys": [{"kty": "odd"}, key]})
    }

    pub fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(&self.header, claims, &self.private).unwrap()
    }
}
