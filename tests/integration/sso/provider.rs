//! A provider that says whatever a test wants, as no real one would. `tests/e2e/sso.test.mjs` uses a real one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use belayer::domain::accounts::sso::Provider;
use belayer::infra::issuer::Issuer;
use belayer::infra::secrets::{base64url, sha256};
use uuid::Uuid;

use crate::support::*;

pub const CLIENT_ID: &str = "belayer";
pub const OIDC_PATH: &str = "/tenant/.well-known/openid-configuration";

#[derive(Clone)]
pub struct Idp {
    pub issuer: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// What each path serves.
    pub documents: HashMap<&'static str, Value>,
    pub is_down: bool,
    pub visits: Vec<String>,
    /// Whether the latest request for tokens had an `Authorization` header, and its form.
    pub token_request: (bool, String),
    key: Option<Key>,
    /// The PKCE challenge and the ID token of each code.
    codes: HashMap<String, (String, String)>,
}

impl Idp {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let idp = Self { issuer: format!("{origin}/tenant/"), state: Arc::default() };
        let metadata = json!({
            "issuer": idp.issuer,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "userinfo_endpoint": format!("{origin}/userinfo"),
            "jwks_uri": format!("{origin}/keys"),
            "authorization_response_iss_parameter_supported": true,
        });
        idp.state().documents.insert(OIDC_PATH, metadata);
        idp.rotate();
        let served = idp.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: String| {
            std::future::ready(served.state().answer(uri.path(), &headers, body))
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        idp
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Belayer's settings for it, with the issuer typed without its last slash.
    pub fn settings(&self) -> Provider {
        Provider {
            name: "Example ID".into(),
            issuer: Issuer::new(self.issuer.trim_end_matches('/'), None).unwrap(),
            client_id: CLIENT_ID.into(),
            client_secret: Some("secret".into()),
            auth_method: None,
            domains: vec![" @Example.com".parse().unwrap()],
        }
    }

    pub fn rotate(&self) {
        let (key, mut state) = (Key::new(), self.state());
        state.documents.insert("/keys", key.published());
        state.key = Some(key);
    }

    /// A sound token, but for `changes`.
    pub fn token(&self, changes: &Value) -> String {
        let mut claims = json!({"iss": self.issuer, "aud": CLIENT_ID, "exp": 4_000_000_000_u64, "sub": "someone"});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.state().key.as_ref().unwrap().sign(&claims)
    }

    /// Takes the browser that `sent` redirects here, and returns the path that it goes back to.
    pub fn vouch(&self, sent: &Reply, mut claims: Value) -> String {
        let asked = |name| sent.is(303).redirect_parameter(name).unwrap();
        claims.as_object_mut().unwrap().entry("nonce").or_insert(asked("nonce").into());
        let (code, token) = (Uuid::new_v4().to_string(), self.token(&claims));
        self.state().codes.insert(code.clone(), (asked("code_challenge"), token));
        format!("/sso/callback?{}", encode(&[("code", &code), ("state", &asked("state")), ("iss", &self.issuer)]))
    }
}

impl State {
    fn answer(&mut self, path: &str, headers: &HeaderMap, body: String) -> Response {
        self.visits.push(path.into());
        match self.documents.get(path) {
            _ if self.is_down => StatusCode::BAD_GATEWAY.into_response(),
            Some(document) => axum::Json(document).into_response(),
            None if path == "/token" => {
                let form: HashMap<_, _> = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
                self.token_request = (headers.contains_key("authorization"), body);
                let (challenge, token) = &self.codes[&form["code"]];
                if *challenge != base64url(sha256(&form["code_verifier"])) {
                    return (StatusCode::BAD_REQUEST, axum::Json(json!({"error": "invalid_grant"}))).into_response();
                }
                axum::Json(json!({"access_token": "opaque", "token_type": "Bearer", "id_token": token})).into_response()
            }
            None => StatusCode::NOT_FOUND.into_response(),
        }
    }
}
