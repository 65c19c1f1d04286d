//! Plays a connector from its first probe to its disconnection, knowing only the MCP URL.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use belayer::infra::secrets::base64url;
use futures_util::future::join_all;
use rcgen::{KeyPair, SigningKey};
use reqwest::{Method, RequestBuilder};
use time::Duration;
use url::Url;
use uuid::Uuid;

use super::*;

const TOKEN_LIFETIME: Duration = Duration::minutes(15);
static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap());

#[derive(Default)]
pub struct Connector {
    /// Its client ID metadata document.
    pub document: Option<Value>,
    /// Its vendor answers 403 to servers that ask for the document.
    pub blocks_data_centres: bool,
    pub registration: Option<Value>,
    /// It connects once through each.
    pub redirects: &'static [&'static str],
    pub scope: Option<&'static str>,
    pub omits_state: bool,
    pub probes_with_get: bool,
    /// The web page from which it calls.
    pub page: Option<&'static str>,
    /// How many of its processes refresh at once, besides the first.
    pub racers: usize,
    pub refreshes_early_by: Duration,
}

impl Connector {
    /// By each way in that it has: its document out of reach, its document served, and registration.
    pub async fn replay(&self) {
        let internet = Internet::default();
        let reach = internet.reach();
        let app = App::with(move |settings| {
            (settings.domain.reach, settings.domain.access_token_ttl) = (reach.clone(), TOKEN_LIFETIME.unsigned_abs());
        })
        .await;
        let endpoints = self.discover(&app).await;
        let flow = |client| Flow { connector: self, app: &app, endpoints: &endpoints, client };
        if let Some(document) = &self.document {
            assert_eq!(endpoints["client_id_metadata_document_supported"], true);
            flow(document.clone()).through_each_redirect().await;
            let fetches = self.publish(&internet, document).await;
            flow(document.clone()).through_each_redirect().await;
            assert_ne!(fetches.load(Ordering::Relaxed), 0, "the document was never asked for");
        }
        if let Some(registration) = &self.registration {
            let request = app.post(endpoints["registration_endpoint"].str()).json(registration);
            let client = self.send(request).await.is(201).json();
            for member in ["redirect_uris", "token_endpoint_auth_method"] {
                assert_eq!(client[member], registration[member]);
            }
            flow(client).through_each_redirect().await;
        }
    }

    async fn send(&self, request: RequestBuilder) -> Reply {
        let Some(page) = self.page else { return request.fetch().await };
        let reply = request.header("origin", page).fetch().await;
        assert!([page, "*"].contains(&reply.header("access-control-allow-origin")), "a page cannot read {reply:?}");
        reply
    }

    /// The authorization server's metadata, with the `resource` to ask it for.
    async fn discover(&self, app: &App) -> Value {
        let probe = app.request(if self.probes_with_get { Method::GET } else { Method::POST }, "/mcp");
        let refused = self.send(probe.header("accept", "*/*")).await;
        let resource = self.send(app.get(challenge(refused.is(401), "resource_metadata").unwrap())).await.json();
        assert_eq!(resource["resource"], format!("{}/mcp", app.url));
        let issuer = resource["authorization_servers"][0].str();
        let mut endpoints =
            self.send(app.get(&format!("{issuer}/.well-known/oauth-authorization-server"))).await.json();
        assert_includes(&endpoints, json!({"issuer": issuer, "code_challenge_methods_supported": ["S256"]}));
        endpoints["resource"] = resource["resource"].clone();
        endpoints
    }

    /// Counts the requests for the document.
    async fn publish(&self, internet: &Internet, document: &Value) -> Arc<AtomicUsize> {
        let (url, fetches) = (Url::parse(document["client_id"].str()).unwrap(), Arc::<AtomicUsize>::default());
        let (document, counter, blocks) = (document.clone(), fetches.clone(), self.blocks_data_centres);
        let answer = async move || {
            counter.fetch_add(1, Ordering::Relaxed);
            if blocks { Err(StatusCode::FORBIDDEN) } else { Ok(axum::Json(document.clone())) }
        };
        // In the DER of a 2048-bit public key, the modulus follows nine bytes of framing.
        let keys = async || {
            let modulus = base64url(&KEY.public_key_raw()[9..265]);
            axum::Json(json!({"keys": [{"kty": "RSA", "kid": "current", "use": "sig", "n": modulus, "e": "AQAB"}]}))
        };
        let site = Router::new().route(url.path(), get(answer)).route("/oauth/jwks.json", get(keys));
        internet.serve(url.host_str().unwrap(), site).await;
        fetches
    }
}

struct Flow<'a> {
    connector: &'a Connector,
    app: &'a App,
    endpoints: &'a Value,
    /// Its document, or the reply to its registration.
    client: Value,
}

impl Flow<'_> {
    async fn through_each_redirect(&self) {
        for redirect in self.connector.redirects {
            let mut assistant = Assistant::known_as(self.app, self.client["client_id"].str());
            let code = self.authorize(&assistant, redirect).await;
            let fields = [("code", code.as_str()), ("redirect_uri", redirect), ("code_verifier", VERIFIER)];
            let granted = self.grant("authorization_code", &fields).await;
            assert_includes(&granted.is(200).json(), json!({"token_type": "Bearer", "scope": BOTH, "expires_in": 900}));
            assistant.keep(&granted);
            self.work(&assistant).await;
            for _ in 0..2 {
                self.refresh(&mut assistant).await;
                self.work(&assistant).await;
            }
            self.post("revocation_endpoint", &[("token", &assistant.refresh_token)]).await.is(200);
            assistant.attempt("whoami", json!({})).await.is(401);
        }
    }

    async fn authorize(&self, assistant: &Assistant, redirect: &str) -> String {
        let (owner, state) = (self.app.owner(), (!self.connector.omits_state).then_some("eyJuIjoxfQ=="));
        let resource = Some(self.endpoints["resource"].str());
        let changes = [
            ("redirect_uri", Some(redirect)),
            ("scope", self.connector.scope),
            ("state", state),
            ("resource", resource),
        ];
        let url =
            asking(assistant, &changes).replace("/oauth/authorize", self.endpoints["authorization_endpoint"].str());
        let page = owner.visit(&url).await;
        page.is(200).says(&format!("Connect {}?", self.client["client_name"].str()));
        let back = allow(owner, &page).await;
        assert_eq!(back.is(303).header("location").split('?').next(), Some(redirect));
        assert_eq!(back.redirect_parameter("state").as_deref(), state);
        assert_eq!(back.redirect_parameter("iss").unwrap(), self.endpoints["issuer"]);
        code_in(&back)
    }

    async fn work(&self, assistant: &Assistant) {
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "replay", "version": "1"}});
        let welcome = self.connector.send(assistant.rpc("initialize", hello)).await;
        assert_eq!(welcome.is(200).json()["result"]["protocolVersion"], "2025-06-18");
        let ready = assistant.post().json(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self.connector.send(ready).await.is(202);
        assert_includes(&assistant.call("whoami", json!({})).await, json!({"workspace": "Acme", "access": "operate"}));
    }

    async fn refresh(&self, assistant: &mut Assistant) {
        let early_by = self.connector.refreshes_early_by;
        self.app.pass(TOKEN_LIFETIME - early_by).await;
        let mut fields = vec![("refresh_token", assistant.refresh_token.as_str())];
        fields.extend(self.connector.scope.map(|scope| ("scope", scope)));
        let replies = join_all((0..=self.connector.racers).map(|_| self.grant("refresh_token", &fields))).await;
        assistant.attempt("whoami", json!({})).await.is(if early_by.is_zero() { 401 } else { 200 });
        for reply in &replies {
            assistant.keep(reply);
            assert_eq!(assistant.refresh_token, replies[0].json()["refresh_token"]);
            assistant.attempt("whoami", json!({})).await.is(200);
        }
    }

    async fn grant(&self, grant_type: &str, fields: &[(&str, &str)]) -> Reply {
        let always = [("grant_type", grant_type), ("resource", self.endpoints["resource"].str())];
        self.post("token_endpoint", &[&always, fields].concat()).await
    }

    /// Authenticates as the client's metadata says.
    async fn post(&self, endpoint: &str, fields: &[(&str, &str)]) -> Reply {
        let assertion;
        let mut fields = [fields, &[("client_id", self.client["client_id"].str())]].concat();
        match self.client["token_endpoint_auth_method"].str() {
            "client_secret_post" => fields.push(("client_secret", self.client["client_secret"].str())),
            "private_key_jwt" => {
                assertion = self.assertion();
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                fields.extend([("client_assertion_type", kind), ("client_assertion", &assertion)]);
            }
            method => assert_eq!(method, "none"),
        }
        self.connector.send(self.app.post(self.endpoints[endpoint].str()).fields(&fields)).await
    }

    fn assertion(&self) -> String {
        let (id, now) = (&self.client["client_id"], self.app.core.now().unix_timestamp());
        let claims = json!({
            "iss": id, "sub": id, "aud": self.endpoints["token_endpoint"], "jti": Uuid::new_v4(), "iat": now, "exp": now + 60,
        });
        let signed =
            [json!({"alg": "RS256", "kid": "current"}), claims].map(|part| base64url(part.to_string())).join(".");
        format!("{signed}.{}", base64url(KEY.sign(signed.as_bytes()).unwrap()))
    }
}
