//! What real connectors send, and what each must get back.

mod authorizing;
mod calling;
mod clients;
mod origins;
mod registering;
mod replay;

use crate::support::*;

const READ: &str = "mcp:read";
const BOTH: &str = "mcp:read mcp:operate";

/// The assistant's usual authorization URL, with these parameters replaced or left out.
fn asking(assistant: &Assistant, changes: &[(&str, Option<&str>)]) -> String {
    let usual = assistant.authorize_url();
    let (path, query) = usual.split_once('?').unwrap();
    let mut pairs: Vec<(String, String)> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    pairs.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    pairs.extend(changes.iter().filter_map(|(name, value)| Some((name.to_string(), (*value)?.to_owned()))));
    format!("{path}?{}", encode(&pairs))
}

/// Presses Allow on a consent page, leaving every choice as it is offered.
async fn allow(person: &Person, page: &Reply) -> Reply {
    person.submit(page.form("/oauth/consent").set("decision", "allow")).await
}

/// Takes the assistant through the owner's consent, and returns the token endpoint's reply.
async fn connect(app: &App, assistant: &mut Assistant, changes: &[(&str, Option<&str>)]) -> Value {
    let back = allow(app.owner(), &app.owner().visit(&asking(assistant, changes)).await).await;
    let granted = assistant.exchange(&code_in(&back)).await;
    assistant.keep(&granted);
    granted.json()
}

#[track_caller]
fn code_in(back: &Reply) -> String {
    let Some(code) = back.is(303).redirect_parameter("code") else { panic!("no code in {}", back.header("location")) };
    code
}

async fn register(node: &Node, metadata: &Value) -> Reply {
    node.post("/oauth/register").json(metadata).fetch().await
}

/// A parameter of a reply's `WWW-Authenticate: Bearer` challenge.
#[track_caller]
fn challenge<'a>(reply: &'a Reply, name: &str) -> Option<&'a str> {
    let header = reply.header("www-authenticate");
    assert!(header.starts_with("Bearer "), "no bearer challenge: {reply:?}");
    header.split_once(&format!(" {name}=\""))?.1.split('"').next()
}
