//! Proving who we are: once with the shared token, and from then on with the device's own.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::SinkExt;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Failure;
use super::identity::{Identity, Pairing, SCOPES, save_token};
use super::socket::{self, Address, Frame, Rejection, Reply, Socket};
use crate::infra::text;

const PROTOCOL: u8 = 4;
/// The Gateway issues no device token to its other backend client, `gateway-client`.
const CLIENT: &str = "cli";
const MODE: &str = "backend";
const ROLE: &str = "operator";
const CONNECT_LIMIT: Duration = Duration::from_secs(9);
const PAIR_LIMIT: Duration = Duration::from_secs(30);

/// Trades the shared token, which is never stored, for a device token.
pub async fn pair(url: &str, device_dir: &Path, shared_token: &str, display_name: &str) -> anyhow::Result<()> {
    let shared_token = text::trim(shared_token);
    ensure!(!shared_token.is_empty(), "set OPENCLAW_GATEWAY_TOKEN to the Gateway's shared token");
    let address = Address::parse(url)?;
    // The key is saved first, so that the device which gets approved is the one that comes back.
    let identity = Identity::load(device_dir)?.map_or_else(|| Identity::create(device_dir), Ok)?;
    let name = text::label(display_name, 64);
    let greeting = greet(&address, &identity, ("token", shared_token), Some(&*name).filter(|name| !name.is_empty()));
    let (_, reply) = timeout(PAIR_LIMIT, greeting).await.map_err(|_| Failure::SlowToConnect)??;
    let hello = reply.map_err(|rejection| pairing_advice(&rejection))?;
    let token = hello["auth"]["deviceToken"].as_str().context("the Gateway let us in, but issued no device token")?;
    let granted = hello["auth"]["scopes"].as_array().map_or(&[][..], Vec::as_slice);
    ensure!(
        granted.len() == SCOPES.len() && SCOPES.iter().all(|scope| granted.contains(&json!(scope))),
        "the Gateway granted {} in place of {}; run `openclaw devices remove {}` there and pair again",
        hello["auth"]["scopes"],
        SCOPES.join(" and "),
        identity.id()
    );
    save_token(device_dir, token)
}

fn pairing_advice(rejection: &Rejection) -> anyhow::Error {
    match rejection.detail("code") {
        "PAIRING_REQUIRED" => anyhow!(
            "the Gateway is waiting for approval. On its machine run `openclaw devices approve {}`, then pair again",
            text::label(rejection.detail("requestId"), 80)
        ),
        "AUTH_TOKEN_MISMATCH" | "AUTH_PASSWORD_MISMATCH" => {
            anyhow!("the Gateway refused the shared token; check OPENCLAW_GATEWAY_TOKEN")
        }
        _ => Failure::Refused(rejection.message()).into(),
    }
}

/// Reads the files afresh, so that pairing again needs no restart.
pub async fn connect(address: &Address, device_dir: &Path) -> Result<Socket, Failure> {
    let pairing = Pairing::load(device_dir).inspect_err(|error| tracing::error!("{error:#}"));
    let Pairing { identity, token } = pairing.ok().flatten().ok_or(Failure::Unpaired)?;
    let greeting = greet(address, &identity, ("deviceToken", token.expose_secret()), None);
    let (socket, reply) = timeout(CONNECT_LIMIT, greeting).await.map_err(|_| Failure::SlowToConnect)??;
    let hello = reply.map_err(|rejection| match (rejection.code(), rejection.detail("code")) {
        ("NOT_PAIRED", _)
        | (_, "PAIRING_REQUIRED" | "AUTH_DEVICE_TOKEN_MISMATCH" | "AUTH_TOKEN_MISMATCH" | "AUTH_SCOPE_MISMATCH") => {
            Failure::Unpaired
        }
        ("UNAVAILABLE", _) => Failure::Down(rejection.message()),
        _ => Failure::Refused(rejection.message()),
    })?;
    if let Some(renewed) = hello["auth"]["deviceToken"].as_str().filter(|renewed| *renewed != token.expose_secret())
        && let Err(error) = save_token(device_dir, renewed)
    {
        tracing::error!("The Gateway renewed the device token: {error:#}");
    }
    Ok(socket)
}

async fn greet(
    address: &Address,
    identity: &Identity,
    (token_kind, token): (&str, &str),
    display_name: Option<&str>,
) -> Result<(Socket, Reply), Failure> {
    let closed = || Failure::Down("it closed the connection".into());
    let mut socket = address.dial().await?;
    let challenge = first(&mut socket, |frame| {
        (frame.event.as_deref() == Some("connect.challenge")).then(|| frame.payload().unwrap_or_default())
    });
    let challenge = challenge.await.ok_or_else(closed)?;
    let (Some(nonce), Some(signed_at)) = (challenge["nonce"].as_str(), challenge["ts"].as_u64()) else {
        return Err(Failure::Down(format!("it does not speak protocol {PROTOCOL}")));
    };
    let (id, scopes, platform) = (identity.id(), SCOPES.join(","), &identity.platform);
    // The last field, the device's family, is empty.
    let claim = format!("v3|{id}|{CLIENT}|{MODE}|{ROLE}|{scopes}|{signed_at}|{token}|{nonce}|{platform}|");
    let mut params = json!({
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "client": { "id": CLIENT, "mode": MODE, "version": env!("CARGO_PKG_VERSION"), "platform": platform },
        "role": ROLE,
        "scopes": SCOPES,
        "auth": { token_kind: token },
        "device": {
            "id": id,
            "publicKey": identity.public_key(),
            "signature": identity.sign(&claim),
            "signedAt": signed_at,
            "nonce": nonce,
        },
    });
    if let Some(name) = display_name {
        params["client"]["displayName"] = Value::from(name);
    }
    socket.send(socket::request("connect", "connect", &params)).await.map_err(|_| closed())?;
    let reply = first(&mut socket, |frame| (frame.id.as_deref() == Some("connect")).then(|| frame.reply()));
    let reply = reply.await.ok_or_else(closed)??;
    Ok((socket, reply))
}

async fn first<T>(socket: &mut Socket, pick: impl Fn(&Frame) -> Option<T>) -> Option<T> {
    loop {
        let text = socket::receive(socket).await?;
        if let Some(found) = serde_json::from_str::<Frame>(&text).ok().and_then(|frame| pick(&frame)) {
            return Some(found);
        }
    }
}
