//! The endpoint: one HTTP request in, one response out.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, StreamExt, future::join_all, stream::BoxStream};
use serde_json::value::RawValue;

use super::{
    Catalogue, Description, Progress, Refusal, ToolResult,
    dispatch::{Action, Client, Invocation},
    fault::Fault,
    listings::Listings,
    message::{Message, Payload},
    origin,
    progress::{Beginning, Reporting, Step},
    reply::{Reply, event_stream},
    revision::Revision,
    transport::{Accepts, read_body},
};

/// The address at which a request arrived.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// Its origin counts as ours.
    pub resource_metadata_url: &'a str,
    /// Named in the 401 challenge, unless empty.
    pub scope: &'a str,
    /// Browser origins to allow besides ours, loopback and the known connectors'.
    pub allowed_origins: &'a [String],
}

pub struct Server<C> {
    pub(super) catalogue: C,
    pub(super) listings: Listings,
}

/// One authenticated POST.
struct Exchange<'a, C: Catalogue> {
    server: &'a Arc<Server<C>>,
    site: Site<'a>,
    headers: &'a HeaderMap,
    caller: C::Caller,
    accepts: Accepts,
}

impl<C: Catalogue> Server<C> {
    pub fn new(description: Description, catalogue: C) -> Arc<Self> {
        Arc::new(Self { catalogue, listings: Listings::new(&description) })
    }

    pub fn catalogue(&self) -> &C {
        &self.catalogue
    }

    /// Answers every HTTP method. Checking `Host` is left to the caller, who knows the server's names.
    pub async fn handle(self: &Arc<Self>, site: Site<'_>, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        let page = parts.headers.get(header::ORIGIN);
        if let Some(Err(fault)) = page.map(|page| origin::check(page, site)) {
            return Reply::error(None, &fault).send(Accepts::Json);
        }
        let mut response = self.respond(site, &parts, body).await;
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store, no-transform"));
        if let Some(page) = page {
            origin::share_with(page.clone(), response.headers_mut());
        }
        response
    }

    async fn respond(self: &Arc<Self>, site: Site<'_>, parts: &Parts, body: Body) -> Response {
        let headers = &parts.headers;
        if parts.method == Method::OPTIONS {
            return origin::preflight(headers);
        }
        let caller = match self.catalogue.authenticate(parts).await {
            Ok(caller) => caller,
            Err(refusal) => return refusal.to_response(site),
        };
        if parts.method != Method::POST {
            let fault =
                Fault::http(StatusCode::METHOD_NOT_ALLOWED, "Use POST: there is no stream to open or session to end.");
            return ([(header::ALLOW, "POST, OPTIONS")], Reply::error(None, &fault).send(Accepts::Json))
                .into_response();
        }
        let mut exchange = Exchange { server: self, site, headers, caller, accepts: Accepts::Json };
        exchange.accepts = match Accepts::of(headers) {
            Ok(accepts) => accepts,
            Err(fault) => return exchange.fail(None, &fault),
        };
        let body = match read_body(headers, body).await {
            Ok(body) => body,
            Err(fault) => return exchange.fail(None, &fault),
        };
        match Payload::parse(&body) {
            Ok(Payload::Single(text)) => exchange.single(Message::parse(text)).await,
            Ok(Payload::Batch(messages)) => exchange.batch(&messages).await,
            Err(fault) => exchange.fail(None, &fault),
        }
    }
}

impl<C: Catalogue> Exchange<'_, C> {
    async fn single(self, Message { id, request }: Message<'_>) -> Response {
        let action = request.and_then(|request| match request {
            Some(request) => self.server.dispatch(&self.caller, self.headers, &request).map(Some),
            None => Revision::of_headers(self.headers).map(|_| None),
        });
        match action {
            Err(fault) => self.fail(id, &fault),
            Ok(None) => StatusCode::ACCEPTED.into_response(),
            Ok(Some(Action::Answer(result))) => Reply::result(id, result).send(self.accepts),
            Ok(Some(Action::Invoke(invocation))) => self.call(id, invocation).await,
        }
    }

    async fn call(self, id: Option<&RawValue>, invocation: Invocation<'_>) -> Response {
        let Self { server, site, caller, accepts, .. } = self;
        let client = invocation.client;
        let outcome = match invocation.progress_token.filter(|_| accepts != Accepts::Json) {
            None => server.invoke(&caller, invocation, Progress::default()).await,
            Some(token) => {
                let (owner, invocation) = (Arc::clone(server), invocation.into_owned());
                let call = |progress| async move { owner.invoke(&caller, invocation, progress).await }.boxed();
                match Reporting::start(token, call).begin(Result::is_err).await {
                    Beginning::Done(outcome) => outcome,
                    Beginning::Streaming(steps) => return stream(Arc::clone(server), site, id, client, steps),
                }
            }
        };
        match outcome {
            Ok(result) => server.tool_reply(id, client, result).send(accepts),
            Err(refusal) if refusal.is_challenge() => {
                refusal.mark(site, server.tool_reply(id, client, refusal.to_result(site)).send(Accepts::Json))
            }
            Err(refusal) => refusal.to_response(site),
        }
    }

    async fn batch(self, messages: &[&RawValue]) -> Response {
        if let Err(fault) = Revision::check_batch(self.headers) {
            return self.fail(None, &fault);
        }
        let answers = join_all(messages.iter().map(|message| self.batch_member(Message::parse(message.get())))).await;
        let (replies, refusals): (Vec<_>, Vec<_>) = answers.into_iter().flatten().unzip();
        // A status speaks for the whole batch, and a client that retries on it must not repeat what did run.
        if let Some(refusal) = refusals.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default().first() {
            return refusal.to_response(self.site);
        }
        match Reply::batch(replies.into_iter()) {
            Some(reply) => reply.send(self.accepts),
            None => StatusCode::ACCEPTED.into_response(),
        }
    }

    async fn batch_member(&self, Message { id, request }: Message<'_>) -> Option<(Reply, Option<Refusal>)> {
        let action = request.transpose()?.and_then(|request| match &*request.method {
            "initialize" => Err(Fault::invalid_request("`initialize` must not be part of a batch.")),
            _ => self.server.dispatch(&self.caller, self.headers, &request),
        });
        Some(match action {
            Err(fault) => (self.error(id, &fault), None),
            Ok(Action::Answer(result)) => (Reply::result(id, result), None),
            Ok(Action::Invoke(invocation)) => {
                let client = invocation.client;
                let (result, refusal) = match self.server.invoke(&self.caller, invocation, Progress::default()).await {
                    Ok(result) => (result, None),
                    Err(refusal) => (refusal.to_result(self.site), Some(refusal)),
                };
                (self.server.tool_reply(id, client, result), refusal)
            }
        })
    }

    fn fail(&self, id: Option<&RawValue>, fault: &Fault) -> Response {
        self.error(id, fault).send(self.accepts)
    }

    fn error(&self, id: Option<&RawValue>, fault: &Fault) -> Reply {
        if !fault.is_routine() {
            self.server.catalogue.refused(&self.caller, &fault.message);
        }
        Reply::error(id, fault)
    }
}

fn stream<C: Catalogue>(
    server: Arc<Server<C>>,
    site: Site,
    id: Option<&RawValue>,
    client: Client,
    steps: BoxStream<'static, Step<Result<ToolResult, Refusal>>>,
) -> Response {
    let id = id.map(RawValue::to_owned);
    let (metadata_url, scope) = (site.resource_metadata_url.to_owned(), site.scope.to_owned());
    event_stream(steps.map(move |step| match step {
        Step::Report(event) => event,
        Step::Done(outcome) => {
            let site = Site { resource_metadata_url: &metadata_url, scope: &scope, allowed_origins: &[] };
            let result = outcome.unwrap_or_else(|refusal| refusal.to_result(site));
            server.tool_reply(id.as_deref(), client, result).into_event()
        }
    }))
}
