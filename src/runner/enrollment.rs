//! Trades a one-time token for this device's identity.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::Method;
use uuid::Uuid;

use super::server::{Server, read_body, read_problem, root_cause};
use super::state::{Identity, StateDir};
use super::{RuntimeKind, facts};
use crate::wire::{ENROLL_PATH, EnrollRequest, Enrolled};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 16 << 10;

/// An earlier enrollment in `state_dir` is replaced only once the server has accepted the token.
pub async fn enroll(server: &str, token: &str, name: Option<String>, state_dir: &Path) -> anyhow::Result<Uuid> {
    let server = Server::new(server, None)?;
    let token = token.trim();
    ensure!(!token.is_empty(), "The token is empty. Copy one from the server's Devices page");
    let state = StateDir::lock(state_dir).await?;
    state.check_writable()?;

    let request = EnrollRequest {
        token: token.into(),
        name: name.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()),
        facts: facts::gather(&facts::default_workdir(), &state.path, RuntimeKind::Native).await,
    };
    let Enrolled { machine_id, credential } = exchange(&server, &request).await?;
    state.replace_identity(&Identity { server: server.address, machine_id, credential, epoch: 0 })?;
    Ok(machine_id)
}

/// The device that `state_dir` is enrolled as, if any. Works while a runner holds the directory.
pub fn enrolled_id(state_dir: &Path) -> anyhow::Result<Option<Uuid>> {
    Ok(Identity::load(state_dir)?.map(|identity| identity.machine_id))
}

async fn exchange(server: &Server, request: &EnrollRequest) -> anyhow::Result<Enrolled> {
    let address = &server.address;
    let response = server.request(Method::POST, ENROLL_PATH).timeout(TIMEOUT).json(request).send().await;
    let response = response.map_err(|error| {
        anyhow!("Cannot reach {address} ({}). Check the address and that the server is running", root_cause(error))
    })?;
    let status = response.status();
    let stranger = || format!("{address} did not answer as a Belayer server does ({status}). Check the address");
    ensure!(!status.is_redirection(), "{address} redirects elsewhere. Give the server's final address");
    if !status.is_success() {
        bail!(read_problem(response).await.map_or_else(stranger, |problem| problem.message));
    }
    let body = read_body(response, MAX_REPLY_BYTES).await.with_context(stranger)?;
    serde_json::from_slice(&body).ok().with_context(stranger)
}
