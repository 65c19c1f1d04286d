//! `belayer doctor`, with the real server behind proxies that each have one fault.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderName, Request, Response};
use axum::response::IntoResponse;
use belayer::web::origins::Origins;
use reqwest::dns::Resolve;
use tokio::net::TcpListener;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Sound,
    DropsRequestHeader(&'static str),
    DropsResponseHeader(&'static str),
    SetsHost(&'static str),
    AddsHeader(&'static str, &'static str),
    Rewrites(&'static str, &'static str),
    /// Answers the paths that begin so itself, with this status, header and body.
    Answers(&'static str, u16, (&'static str, &'static str), &'static str),
    Delays(&'static str, Duration),
}

use Fault::*;

const HTML: (&str, &str) = ("content-type", "text/html");

/// A server whose public URL is a proxy's.
struct Proxied {
    app: App,
    url: String,
    fault: Arc<Mutex<Fault>>,
}

impl Proxied {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let app =
            App::before_setup(move |settings| settings.web.origins = Origins::new(address, None, &[]).unwrap()).await;
        let fault = Arc::new(Mutex::new(Sound));
        let (node, current) = (Node::clone(&app), fault.clone());
        let proxy = Router::new().fallback(move |request| forward(node.clone(), *current.lock().unwrap(), request));
        tokio::spawn(axum::serve(listener, proxy).into_future());
        Self { app, url: format!("http://{address}"), fault }
    }

    async fn examine(&self, fault: Fault) -> Exit {
        *self.fault.lock().unwrap() = fault;
        doctor(&format!("{}/mcp", self.url)).exit().await
    }

    /// Each row is a fault, the checks that fail on it, and what each of them says.
    async fn assert_named(&self, rows: &[(Fault, &str, &str)]) {
        for (fault, checks, cause) in rows {
            assert_fails(&self.examine(*fault).await, checks, cause);
        }
    }
}

async fn forward(node: Node, fault: Fault, request: Request<Body>) -> Response<Body> {
    let (mut parts, body) = request.into_parts();
    let (path, body) = (parts.uri.to_string(), to_bytes(body, usize::MAX).await.unwrap());
    match fault {
        Answers(under, status, (name, value), page) if path.starts_with(under) => {
            return Response::builder().status(status).header(name, value).body(page.into()).unwrap();
        }
        Delays(under, time) if path.starts_with(under) => tokio::time::sleep(time).await,
        DropsRequestHeader(name) => drop(parts.headers.remove(name)),
        SetsHost(host) => drop(parts.headers.insert("host", host.parse().unwrap())),
        _ => {}
    }
    let answer = node.request(parts.method, &path).headers(parts.headers).body(body).send().await.unwrap();
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    let mut body = answer.text().await.unwrap();
    headers.remove("content-length");
    headers.remove("date");
    match fault {
        DropsResponseHeader(name) => drop(headers.remove(name)),
        AddsHeader(name, value) => drop(headers.append(HeaderName::from_static(name), value.parse().unwrap())),
        Rewrites(old, new) => body = body.replace(old, new),
        _ => {}
    }
    (status, headers, body).into_response()
}

/// It gets no database.
fn doctor(url: &str) -> Program {
    Program::new(env!("CARGO_BIN_EXE_belayer"), &["doctor", url])
}

/// The name and text of each check with this mark.
fn marked<'a>(exit: &'a Exit, mark: &str) -> Vec<(&'a str, &'a str)> {
    exit.stdout.lines().filter_map(|line| line.strip_prefix(mark)?.trim_start().split_once(' ')).collect()
}

#[track_caller]
fn assert_fails(exit: &Exit, checks: &str, cause: &str) {
    let (failed, texts): (Vec<_>, Vec<_>) = marked(exit, "FAIL").into_iter().unzip();
    assert_eq!((exit.code, failed.join(" ").as_str()), (Some(1), checks), "{}", exit.stdout);
    texts.iter().for_each(|text| assert_has(text, cause));
    assert_eq!(exit.stderr.lines().count(), 1, "{exit:?}");
}

#[track_caller]
fn assert_only_warns(exit: &Exit, check: &str, cause: &str) {
    assert_eq!((exit.code, exit.stdout.lines().count()), (Some(0), 11), "{exit:?}");
    assert!(marked(exit, "warn").iter().any(|(name, text)| *name == check && text.contains(cause)), "{}", exit.stdout);
}

#[tokio::test]
async fn a_healthy_server_passes_however_its_address_is_typed() {
    let site = Proxied::start().await;
    let exit = site.examine(Sound).await;
    assert_only_warns(&exit, "address", "loopback");
    let passed: Vec<_> = marked(&exit, "ok").into_iter().map(|(name, _)| name).take(9).collect();
    assert_eq!(passed.join(" "), "connection challenge resource issuer registration consent token bearer clock");
    for typed in [format!(" {}/\r\n", site.url.to_uppercase()), site.url.replace("http://127.0.0.1", "localhost")] {
        assert_only_warns(&doctor(&typed).exit().await, "address", "loopback");
    }
    for harmless in [
        AddsHeader("referrer-policy", "no-referrer, strict-origin"),
        AddsHeader("content-security-policy", "form-action *"),
    ] {
        assert_only_warns(&site.examine(harmless).await, "address", "loopback");
    }
    assert_fails(&doctor(&format!("{}/sse", site.url)).exit().await, "address", &format!("is {}/mcp", site.url));
    for typed in ["", "ftp://localhost", "not a url"] {
        assert_has(&doctor(typed).fails().await, "expected an address such as");
    }
}

#[tokio::test]
async fn a_proxy_that_changes_headers_is_named() {
    let site = Proxied::start().await;
    site.assert_named(&[
        (DropsRequestHeader("authorization"), "token bearer", "strips Authorization"),
        (DropsResponseHeader("www-authenticate"), "challenge", "strips or replaces WWW-Authenticate"),
        (SetsHost("backend.example:8080"), "connection", "rewrites Host to \"backend.example:8080\""),
        (AddsHeader("content-security-policy", "img-src *; form-action 'self'"), "consent", "form-action"),
        (AddsHeader("referrer-policy", "no-referrer"), "consent", "no-referrer"),
        (AddsHeader("cross-origin-opener-policy", "same-origin"), "consent", "Cross-Origin-Opener-Policy"),
        (AddsHeader("date", "Sun, 06 Nov 1994 08:49:37 GMT"), "clock", "s behind this computer's"),
        (AddsHeader("date", "Fri, 01 Jan 2100 00:00:00 GMT"), "clock", "s ahead of this computer's"),
    ])
    .await;
    assert_only_warns(&site.examine(AddsHeader("date", "today")).await, "clock", "no readable Date");
}

#[tokio::test]
async fn whatever_answers_in_the_servers_place_is_named() {
    let site = Proxied::start().await;
    let basic = ("www-authenticate", "Basic realm=\"staff\"");
    site.assert_named(&[
        (Answers("/.well-known", 403, HTML, "Forbidden"), "resource issuer", "blocks /.well-known/"),
        (Answers("/.well-known", 200, HTML, "<h1>Home</h1>"), "resource issuer", "serves it itself"),
        (Answers("/oauth/register", 403, HTML, "Blocked"), "registration", "pass /oauth/register"),
        (Answers("/oauth/", 404, HTML, "Not found"), "registration consent token", "not Belayer's answer"),
        (Answers("/", 308, ("location", "/mcp/"), ""), "connection", &format!("redirects to \"{}/mcp/\"", site.url)),
        (Answers("/", 302, ("location", "/oauth2/sign_in?rd=/mcp"), ""), "connection", "login wall"),
        (Answers("/", 401, basic, ""), "connection", "login wall"),
        (Answers("/", 200, HTML, "<input TYPE='password'>"), "connection", "login wall"),
        (Answers("/", 403, ("cf-mitigated", "challenge"), ""), "connection", "bot challenge"),
        (Answers("/oauth/token", 503, HTML, "Solve this CAPTCHA"), "token", "bot challenge"),
        (Answers("/", 502, HTML, "Bad Gateway"), "connection", "may not be reaching Belayer"),
    ])
    .await;
    assert_only_warns(&site.examine(Answers("/oauth/authorize", 401, basic, "")).await, "consent", "A person can pass");
}

#[tokio::test]
async fn metadata_that_leads_elsewhere_is_named() {
    let site = Proxied::start().await;
    site.assert_named(&[
        (Rewrites("S256", "plain"), "issuer", "lacks S256"),
        (Rewrites("/mcp\"", "/api/mcp\""), "resource", "stop the proxy from rewriting"),
        (Rewrites("registration_endpoint", "other"), "issuer", "registration_endpoint is missing"),
        // What the server sends cannot add a line or drive the terminal.
        (Rewrites("\"issuer\":\"", "\"issuer\":\"\\u001b[2J\\nFAIL a "), "issuer", "issuer is \"[2J FAIL a http"),
    ])
    .await;
    let mend = format!("set BELAYER_PUBLIC_URL={}", site.app.url);
    assert_fails(&doctor(&site.app.url).exit().await, "challenge resource issuer", &mend);
}

#[tokio::test]
async fn a_connection_that_cannot_be_made_is_explained() {
    let app = App::before_setup(|_| {}).await;
    assert_fails(&doctor(&app.url.replace("http:", "https:")).exit().await, "connection", "does not speak TLS");

    let (internet, node) = (Internet::default(), Node::clone(&app));
    internet.serve("localhost", Router::new().fallback(move |request| forward(node.clone(), Sound, request))).await;
    let port = internet.resolve("localhost".parse().unwrap()).await.unwrap().next().unwrap().port();
    assert_fails(&doctor(&format!("https://localhost:{port}")).exit().await, "connection", "from a public authority");

    // Bound but not listening, so that no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    assert_fails(&doctor(&closed.local_addr().unwrap().to_string()).exit().await, "connection", "the port is open");
}

#[tokio::test]
async fn a_slow_answer_is_a_warning_and_none_is_a_failure() {
    let (slow, stuck) = (Proxied::start().await, Proxied::start().await);
    let (slow, stuck) = tokio::join!(
        slow.examine(Delays("/oauth/token", Duration::from_secs(3))),
        stuck.examine(Delays("/oauth/token", PATIENCE))
    );
    assert_only_warns(&slow, "speed", "give up after 10 s");
    assert_fails(&stuck, "token", "did not answer in time");
}
