//! Where a workspace's model calls go: to its own endpoint if it has one, and else to the operator's.

use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use uuid::Uuid;

use super::{Endpoint, Failure, own};
use crate::domain::{Core, Error, Result};

pub(super) struct Provider {
    pub endpoint: Endpoint,
    pub is_own: bool,
}

impl Provider {
    pub async fn of(core: &Core, workspace: Uuid) -> Result<Self> {
        match (own::endpoint(core, workspace).await?, &core.settings.model) {
            (Some(endpoint), _) => Ok(Self { endpoint, is_own: true }),
            (None, Some(endpoint)) => Ok(Self { endpoint: endpoint.clone(), is_own: false }),
            (None, None) => Err(Error::Conflict("No model is set. An admin can add one in Settings → Model.".into())),
        }
    }

    pub fn post(&self, core: &Core) -> Result<RequestBuilder, Failure> {
        let url = format!("{}/chat/completions", self.endpoint.url.as_str().trim_end_matches('/'));
        let call = match self.is_own {
            true => core.guarded.request(Method::POST, &url).map_err(|cause| self.unreachable(cause))?,
            false => core.http.post(url),
        };
        Ok(match &self.endpoint.key {
            Some(key) => call.bearer_auth(key.expose_secret()),
            None => call,
        })
    }

    /// What is wrong with the operator's address is for the operator's log alone.
    pub fn unreachable(&self, cause: &str) -> Failure {
        tracing::warn!(cause, own = self.is_own, "cannot reach the model provider");
        let advice = match self.is_own {
            true => format!("An admin should check its URL in Settings → Model: {cause}."),
            false => "The operator should check BELAYER_MODEL_URL.".into(),
        };
        Failure::Unreachable { advice }
    }

    pub fn rejected(&self, status: u16) -> Failure {
        let advice = match (self.is_own, status) {
            (false, _) => "The operator should check the model's URL, name and key.",
            (true, 401 | 403) => "An admin should check its key in Settings → Model.",
            (true, 300..=399) => "An admin should put the URL that it redirects to in Settings → Model.",
            (true, _) => "An admin should check its URL, name and key in Settings → Model.",
        };
        Failure::Rejected { status, advice }
    }
}
