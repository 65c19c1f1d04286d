//! Asking the server, and explaining an answer that came from something in front of it.

use std::time::{Duration, Instant};

use reqwest::header::{self, HeaderMap};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value;
use time::OffsetDateTime;
use url::Url;

use super::Trouble::{self, Failure};
use super::quote;
use super::timing::CONNECTORS_WAIT;
use crate::infra::clock::Clock;
use crate::infra::outbound;

const MAX_BODY_BYTES: usize = 1 << 20;
/// Words in the challenge pages of Cloudflare, Anubis and their like.
const BOT_CHECKS: [&str; 5] = ["captcha", "challenge-platform", "just a moment", "not a bot", "checking your browser"];

pub struct Site {
    /// With no trailing slash.
    pub origin: String,
    /// The longest wait so far, and for which request.
    pub slowest: (Duration, String),
    client: Client,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: String,
    /// The body, or null if it is not JSON.
    pub json: Value,
    pub received_at: OffsetDateTime,
    headers: HeaderMap,
    method: Method,
    url: Url,
}

impl Site {
    pub fn new(url: &Url) -> reqwest::Result<Self> {
        let origin = url.origin().ascii_serialization();
        Ok(Self { origin, slowest: Default::default(), client: outbound::trusting_client()? })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(path)).timeout(CONNECTORS_WAIT)
    }

    pub async fn send(&mut self, request: RequestBuilder) -> Result<Answer, Trouble> {
        let request = request.build().map_err(|error| unanswered("The request", &error))?;
        let (method, url, started) = (request.method().clone(), request.url().clone(), Instant::now());
        let asked = format!("{method} {}", url.path());
        let exchange = async {
            let response = self.client.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok((status, headers, outbound::read_capped(response, MAX_BODY_BYTES).await?))
        };
        let exchanged = exchange.await;
        self.slowest = self.slowest.clone().max((started.elapsed(), asked.clone()));
        let (status, headers, body) = exchanged.map_err(|error| unanswered(&asked, &error))?;
        let body = body.ok_or_else(|| {
            Failure(format!(
                "{asked} got more than 1 MiB, which Belayer never sends. Make the proxy pass it to Belayer."
            ))
        })?;
        let body = String::from_utf8_lossy(&body).into_owned();
        let json = serde_json::from_str(&body).unwrap_or_default();
        Ok(Answer { status, body, json, received_at: Clock::default().now(), headers, method, url })
    }
}

fn unanswered(asked: &str, error: &reqwest::Error) -> Trouble {
    let cause = outbound::cause(error);
    let mend = if error.is_timeout() {
        "Connectors give up after 10 s. Check the firewall, the proxy and the database."
    } else if cause.contains("certificate") {
        "The proxy must send a current certificate for this name, from a public authority, with its whole chain."
    } else if cause.contains("corrupt message") {
        "This port does not speak TLS. Belayer serves plain http, and needs an https proxy in front."
    } else if error.is_dns() {
        "Check the name's spelling and its DNS record."
    } else {
        "Check that Belayer and its proxy are running, and that the port is open."
    };
    Failure(format!("{asked} failed: {}. {mend}", quote(&cause)))
}

impl Answer {
    /// All of its lines as one list (RFC 9110 §5.3); empty if it is absent.
    pub fn header(&self, name: impl header::AsHeaderName) -> String {
        let lines = self.headers.get_all(name).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.collect::<Vec<_>>().join(", ")
    }

    /// Whether it is an OAuth error with this status and one of these codes.
    pub fn refuses(&self, status: StatusCode, codes: &[&str]) -> bool {
        self.status == status && codes.iter().any(|code| self.json["error"] == *code)
    }

    /// The likely cause of an answer that a healthy Belayer does not give.
    pub fn unexpected(&self) -> Trouble {
        let (status, path) = (self.status.as_u16(), self.url.path());
        let cause = if self.body.starts_with("Belayer does not answer as") {
            let (host, origin) =
                (self.body.split('"').nth(1).unwrap_or_default(), self.url.origin().ascii_serialization());
            if host.split(':').next() == self.url.host_str() {
                format!(
                    "Belayer does not know this name. Set BELAYER_PUBLIC_URL={origin}, or add it to BELAYER_EXTRA_ORIGINS."
                )
            } else {
                format!("The proxy rewrites Host to {}. Make it pass the Host header unchanged.", quote(host))
            }
        } else if self.is_bot_check() {
            "A bot challenge is in front, and connectors cannot solve one. Turn it off for this host.".into()
        } else if self.is_login_wall() {
            "A login wall is in front, and connectors cannot pass one. Exempt /mcp, /oauth/ and /.well-known/ from it."
                .into()
        } else if let Some(target) = self.redirect() {
            format!(
                "It redirects to {}, and connectors lose their token or body on a redirect. Use the final address, or remove the redirect.",
                quote(target.as_str())
            )
        } else if let (429 | 503, Some(said)) = (status, self.json["error_description"].as_str()) {
            format!("The server says {} See /readyz and Belayer's log.", quote(said))
        } else if status >= 500 {
            "The proxy may not be reaching Belayer. Check that Belayer is running, and that the proxy dials BELAYER_LISTEN.".into()
        } else if path.starts_with("/.well-known/") {
            "The proxy blocks /.well-known/ or serves it itself. Pass /.well-known/oauth-* to Belayer.".into()
        } else {
            format!("That is not Belayer's answer. Make the proxy and any firewall pass {path} to Belayer unchanged.")
        };
        Failure(format!("{} {path} got {status}. {cause}", self.method))
    }

    fn redirect(&self) -> Option<Url> {
        let location = self.header(header::LOCATION);
        let mut target = self.url.join(&location).ok().filter(|_| self.status.is_redirection())?;
        target.set_query(None);
        Some(target)
    }

    pub fn is_bot_check(&self) -> bool {
        let page = self.body.to_lowercase();
        ["cf-mitigated", "x-amzn-waf-action", "x-vercel-mitigated"]
            .into_iter()
            .any(|name| self.headers.contains_key(name))
            || BOT_CHECKS.iter().any(|words| page.contains(words))
    }

    pub fn is_login_wall(&self) -> bool {
        let is_sign_in = |target: Url| {
            let target = target.as_str().to_lowercase().replace(['-', '_'], "");
            target.split(['/', '.']).any(|word| ["login", "signin", "auth", "oauth2", "sso"].contains(&word))
        };
        let is_ours = self.json["error_description"].is_string();
        (self.status == StatusCode::UNAUTHORIZED && !is_ours)
            || self.redirect().is_some_and(is_sign_in)
            || self.body.to_lowercase().replace(['"', '\''], "").contains("type=password")
    }
}
