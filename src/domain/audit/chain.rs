//! The three keyed hashes that a trail is made of.

use std::fmt;
use std::str::FromStr;

use time::OffsetDateTime;
use uuid::Uuid;

use crate::infra::secrets::SecretKey;

pub(super) type Hash = [u8; 32];

/// Everything that an event says, as it is stored.
pub(super) struct Content<'a> {
    pub id: Uuid,
    pub at: OffsetDateTime,
    pub action: &'a str,
    pub origin: &'a str,
    pub actor: &'a str,
    pub detail: &'a str,
}

pub(super) struct Chain<'a> {
    pub key: &'a SecretKey,
    pub workspace: Uuid,
}

impl Chain<'_> {
    /// What a writer stores. It depends on no other row, so writers never wait for each other.
    pub fn content_mac(&self, content: &Content<'_>) -> Hash {
        let Content { id, at, action, origin, actor, detail } = content;
        let at = at.unix_timestamp_nanos().to_be_bytes();
        let [action, origin, actor, detail] = [action, origin, actor, detail].map(|text| text.as_bytes());
        self.key.sign("audit content", &[self.workspace.as_bytes(), id.as_bytes(), &at, action, origin, actor, detail])
    }

    /// A sealed event's hash. It builds on the head's MAC, not on the last event's hash, so that sealing on top of a
    /// forged head leaves a break for good.
    pub fn link(&self, head_mac: &[u8], content_mac: &[u8]) -> Hash {
        self.key.sign("audit link", &[head_mac, content_mac])
    }

    /// Says that the trail ends here. Only the latest is stored, so a trail that was cut short has none to show.
    pub fn head_mac(&self, head: &Head) -> Hash {
        self.key.sign("audit head", &[self.workspace.as_bytes(), &head.seq.to_be_bytes(), &head.hash])
    }
}

/// The newest event of a trail, written `SEQ:HASH`. The default is that of an empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Head {
    pub seq: i64,
    pub(super) hash: Hash,
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, hex::encode(self.hash))
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a head as audit-verify prints it: a number, a colon and 64 hex digits";
        let (seq, digits) = text.split_once(':').ok_or(EXPECTED)?;
        let mut hash = Hash::default();
        hex::decode_to_slice(digits, &mut hash).map_err(|_| EXPECTED)?;
        Ok(Self { seq: seq.parse().ok().filter(|seq| *seq > 0).ok_or(EXPECTED)?, hash })
    }
}
