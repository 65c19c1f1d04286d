//! From one JSON-RPC message to its answer, or to the tool call that will give it.

use std::borrow::Cow;

use axum::http::HeaderMap;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    Call, Catalogue, Progress, Refusal, Resumed, Server, ToolResult,
    fault::{Fault, quote},
    message::{Params, Request, is_object, object, string},
    reply::Reply,
    result::OPEN_URL_KEY,
    revision::Revision,
};

pub(super) enum Action<'a> {
    Answer(Bytes),
    Invoke(Invocation<'a>),
}

/// A checked `tools/call`.
pub(super) struct Invocation<'a> {
    name: Cow<'a, str>,
    arguments: Cow<'a, RawValue>,
    resumed: Option<Resumed>,
    pub progress_token: Option<&'a RawValue>,
    pub client: Client,
}

/// What decides the form of a tool's result.
#[derive(Clone, Copy)]
pub(super) struct Client {
    revision: Revision,
    can_elicit_url: bool,
}

impl Invocation<'_> {
    /// For a call that may outlive the request's handler.
    pub fn into_owned(self) -> Invocation<'static> {
        Invocation {
            name: self.name.into_owned().into(),
            arguments: Cow::Owned(self.arguments.into_owned()),
            resumed: self.resumed,
            progress_token: None,
            client: self.client,
        }
    }
}

impl<C: Catalogue> Server<C> {
    pub(super) fn dispatch<'a>(
        &self,
        caller: &C::Caller,
        headers: &HeaderMap,
        request: &Request<'a>,
    ) -> Result<Action<'a>, Fault> {
        let revision = Revision::of_request(headers, request)?;
        let listings = &self.listings;
        let result = match (&*request.method, revision.is_modern()) {
            ("tools/call", _) => return self.invocation(caller, revision, request).map(Action::Invoke),
            ("initialize", false) => listings.initialize(revision),
            ("ping", false) => Bytes::from_static(b"{}"),
            // Some clients ask whatever the capabilities say, and drop a server that refuses.
            ("prompts/list", false) => Bytes::from_static(br#"{"prompts":[]}"#),
            ("server/discover", true) => listings.discover.clone(),
            ("tools/list" | "resources/list" | "resources/templates/list", _) if has_cursor(&request.params) => {
                return Err(Fault::invalid_params("The cursor is not valid: this list has only one page."));
            }
            ("tools/list", _) => listings.tools(revision, |tool| self.catalogue.offers(caller, tool)),
            ("resources/list", _) => listings.resources.get(revision),
            ("resources/templates/list", _) => listings.templates.get(revision),
            ("resources/read", _) => self.read(caller, revision, &required("uri", request.params.uri)?)?,
            (method, _) => return Err(Fault::unknown_method(revision, method)),
        };
        Ok(Action::Answer(result))
    }

    fn read(&self, caller: &C::Caller, revision: Revision, uri: &str) -> Result<Bytes, Fault> {
        if let Some(listed) = self.listings.contents.get(uri) {
            return Ok(listed.get(revision));
        }
        let contents = self.catalogue.read(caller, uri).ok_or_else(|| Fault::unknown_resource(revision, uri))?;
        Ok(self.listings.unlisted(revision, uri, contents))
    }

    fn invocation<'a>(
        &self,
        caller: &C::Caller,
        revision: Revision,
        request: &Request<'a>,
    ) -> Result<Invocation<'a>, Fault> {
        let name = required("name", request.params.name)?;
        if !self.listings.has_tool(&name) || !self.catalogue.offers(caller, &name) {
            return Err(Fault::invalid_params(format!("There is no tool {}.", quote(&name))));
        }
        let modern = revision.is_modern();
        Ok(Invocation {
            name,
            arguments: Cow::Borrowed(request.params.arguments.unwrap_or_else(no_arguments)),
            resumed: if modern { resumed(&request.params)? } else { None },
            progress_token: request.meta.progress_token(),
            client: Client { revision, can_elicit_url: modern && declares_url_elicitation(request.meta.capabilities) },
        })
    }

    pub(super) async fn invoke(
        &self,
        caller: &C::Caller,
        invocation: Invocation<'_>,
        progress: Progress,
    ) -> Result<ToolResult, Refusal> {
        let Invocation { name, arguments, resumed, client: Client { can_elicit_url, .. }, .. } = invocation;
        self.catalogue
            .call(caller, Call { name: &name, arguments: &arguments, progress, can_elicit_url, resumed })
            .await
    }

    pub(super) fn tool_reply(&self, id: Option<&RawValue>, client: Client, result: ToolResult) -> Reply {
        let server_info = client.revision.is_modern().then_some(&self.listings.server_info);
        Reply::result(id, result.into_json(server_info, client.can_elicit_url))
    }
}

fn required<'a>(name: &str, value: Option<&'a RawValue>) -> Result<Cow<'a, str>, Fault> {
    string(value).ok_or_else(|| Fault::invalid_params(format!("`params.{name}` must be a string.")))
}

fn no_arguments<'a>() -> &'a RawValue {
    serde_json::from_str("{}").expect("an empty object is JSON")
}

/// Some clients send an empty string for the first page.
fn has_cursor(params: &Params) -> bool {
    params.cursor.is_some_and(|cursor| cursor.get() != r#""""#)
}

fn declares_url_elicitation(capabilities: Option<&RawValue>) -> bool {
    #[derive(Default, Deserialize)]
    struct Capabilities<'a> {
        #[serde(borrow)]
        elicitation: Option<Elicitation<'a>>,
    }
    #[derive(Deserialize)]
    struct Elicitation<'a> {
        #[serde(borrow)]
        url: Option<&'a RawValue>,
    }
    let capabilities: Capabilities = object("clientCapabilities", capabilities).unwrap_or_default();
    capabilities.elicitation.and_then(|elicitation| elicitation.url).is_some_and(is_object)
}

/// A retry that carries the state but no answer still counts as one, so that the tool does not start over.
fn resumed(params: &Params) -> Result<Option<Resumed>, Fault> {
    let responses: Map<String, Value> =
        object("params.inputResponses", params.input_responses).map_err(Fault::invalid_params)?;
    if !responses.values().all(Value::is_object) {
        return Err(Fault::invalid_params("Each of `params.inputResponses` must be an object."));
    }
    if params.request_state.is_none() {
        return Ok(None);
    }
    let state = required("requestState", params.request_state)?.into_owned();
    let accepted = responses.get(OPEN_URL_KEY).is_some_and(|response| response["action"] == "accept");
    Ok(Some(Resumed { state, accepted }))
}
