//! What stands before every page: the browser's cookie, the check against forged forms, and the security headers.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use percent_encoding::percent_decode_str;
use tower_sessions::cookie::Cookie;
use uuid::Uuid;

use super::PageError;
use super::fields::RawFields;
use super::visitors::WORKSPACE_COOKIE;
use crate::domain::Error;
use crate::domain::accounts::sign_up::SignUp;
use crate::infra::secrets::{Token, base64url, same};
use crate::infra::text;
use crate::web::arrival::Arrival;
use crate::web::{App, read_body};

pub(super) const SIGN_IN_COOKIE: &str = "belayer_sign_in";
const BROWSER_COOKIE: &str = "belayer_browser";
/// Carries a confirmation across the redirect after a form.
pub(super) const NOTICE_COOKIE: &str = "belayer_notice";
/// Room for the longest prompt, percent-encoded.
const MAX_FORM_BYTES: usize = 1536 << 10;
const MAX_USER_AGENT_CHARS: usize = 300;

/// A browser, signed in or not.
#[derive(Clone)]
pub struct Browser {
    /// Random, from a cookie. Forms and authorization requests are bound to it.
    pub id: Token,
    /// The value of a form's `csrf` field.
    pub csrf: String,
    /// What the last form achieved, to show once.
    pub notice: Option<String>,
    pub user_agent: String,
    /// Whether this server would let it make an account uninvited.
    pub may_sign_up: bool,
    /// The name of the single sign-on provider, if there is one.
    pub sso_name: Option<String>,
    /// False for a form that was made before the present sign-in.
    pub(super) speaks_for_sign_in: bool,
    /// Set by a page that shows another workspace than the last, so that its links stay in that one.
    moved_to: Arc<Mutex<Option<Uuid>>>,
    arrival: Arrival,
}

impl Deref for Browser {
    type Target = Arrival;

    fn deref(&self) -> &Arrival {
        &self.arrival
    }
}

impl<S: Sync> FromRequestParts<S> for Browser {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::FORBIDDEN)
    }
}

impl Browser {
    pub(super) fn move_to(&self, workspace: Uuid) {
        if let Ok(mut moved_to) = self.moved_to.lock() {
            *moved_to = Some(workspace);
        }
    }
}

pub(super) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let named = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name);
    named.last().map(|cookie| cookie.value().to_owned())
}

/// `value` must need no escaping.
pub(super) fn set_cookie(name: &str, value: &str) -> String {
    format!("{name}={value}; Path=/; Max-Age=31536000; HttpOnly; SameSite=Lax")
}

pub(super) fn stale_form() -> Error {
    Error::Forbidden("This form has expired or came from another site. Go back, reload the page and try again. Belayer needs cookies.".into())
}

pub(super) async fn guard(
    State(app): State<App>,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Result<Response, PageError> {
    let (mut parts, body) = request.into_parts();
    let known = cookie(&parts.headers, BROWSER_COOKIE).map(Token::from);
    let id = known.clone().unwrap_or_else(|| Token::generate("browser"));
    let proof = |sign_in: &str| base64url(app.key.sign("csrf", &[id.expose().as_bytes(), sign_in.as_bytes()]));
    let csrf = proof(&cookie(&parts.headers, SIGN_IN_COOKIE).unwrap_or_default());

    let (fields, speaks_for_sign_in) = if parts.method == Method::POST {
        let fields = RawFields(read_body(body, MAX_FORM_BYTES).await?);
        let presented = fields.get("csrf").unwrap_or_default();
        let current = same(&presented, &csrf);
        if !(current || same(&presented, proof(""))) || is_cross_origin(&app, &parts.headers) {
            return Err(stale_form().into());
        }
        (fields, current)
    } else {
        (RawFields(parts.uri.query().unwrap_or_default().to_owned().into()), true)
    };

    // A script's request in another tab must not use the notice up.
    let is_page =
        parts.method == Method::GET && parts.headers.get("sec-fetch-dest").is_none_or(|kind| kind == "document");
    let notice = cookie(&parts.headers, NOTICE_COOKIE).filter(|_| is_page);
    let notice = notice.map(|encoded| percent_decode_str(&encoded).decode_utf8_lossy().into_owned());
    let own_cookies = [
        known.is_none().then(|| set_cookie(BROWSER_COOKIE, id.expose())),
        notice.as_ref().map(|_| format!("{NOTICE_COOKIE}=; Path=/; Max-Age=0")),
    ];
    let https = arrival.origin.is_https();
    let user_agent = parts.headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok());
    let user_agent = text::label(user_agent.unwrap_or_default(), MAX_USER_AGENT_CHARS);
    parts.extensions.insert(fields);
    let moved_to = Arc::new(Mutex::new(None));
    let may_sign_up = app.settings.sign_up == SignUp::Open;
    parts.extensions.insert(Browser {
        id,
        csrf,
        notice,
        user_agent,
        sso_name: app.settings.sso.as_ref().map(|provider| provider.name.clone()),
        may_sign_up,
        speaks_for_sign_in,
        moved_to: moved_to.clone(),
        arrival,
    });
    let mut response = next.run(Request::from_parts(parts, Body::empty())).await;
    let moved_to = moved_to.lock().ok().and_then(|workspace| *workspace).filter(|_| is_page);
    let chosen = moved_to.map(|workspace| set_cookie(WORKSPACE_COOKIE, &workspace.to_string()));
    finish_cookies(response.headers_mut(), own_cookies.into_iter().chain([chosen]).flatten(), https);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn is_cross_origin(app: &App, headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    text(header::ORIGIN).is_some_and(|origin| {
        !app.origins().contains(origin) && origin.split_once("://").map(|(_, host)| host) != text(header::HOST)
    })
}

fn finish_cookies(headers: &mut HeaderMap, own_cookies: impl Iterator<Item = String>, https: bool) {
    let set = headers.get_all(header::SET_COOKIE).iter().filter_map(|line| line.to_str().ok()).map(str::to_owned);
    let lines: Vec<String> = set.chain(own_cookies).map(|line| if https { line + "; Secure" } else { line }).collect();
    headers.remove(header::SET_COOKIE);
    for line in lines.into_iter().flat_map(HeaderValue::try_from) {
        headers.append(header::SET_COOKIE, line);
    }
}
