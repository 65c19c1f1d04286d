//! Each endpoint gets a request that Belayer refuses in a known way. The refusal shows what arrived.

use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde_json::json;

use super::Finding;
use super::Trouble::{self, Failure, Warning};
use super::site::{Answer, Site};

fn ping(site: &Site) -> RequestBuilder {
    let request = site.request(Method::POST, "/mcp").header(header::ACCEPT, "application/json, text/event-stream");
    request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}))
}

/// Belayer's 401 to a request with no token.
pub async fn knock(site: &mut Site) -> Result<Answer, Trouble> {
    let answer = site.send(ping(site)).await?;
    // A proxy may put its own error page under Belayer's headers.
    let challenged = answer.header(header::WWW_AUTHENTICATE).contains("resource_metadata=");
    let refused = answer.refuses(StatusCode::UNAUTHORIZED, &["unauthorized"]) && !answer.is_login_wall();
    if refused || (answer.status == StatusCode::UNAUTHORIZED && challenged) {
        Ok(answer)
    } else {
        Err(answer.unexpected())
    }
}

pub async fn registration(site: &mut Site) -> Finding {
    let answer = site.send(site.request(Method::POST, "/oauth/register").json(&json!({}))).await?;
    if !answer.refuses(StatusCode::BAD_REQUEST, &["invalid_redirect_uri", "invalid_client_metadata"]) {
        return Err(answer.unexpected());
    }
    Ok("Apps reach /oauth/register.".into())
}

/// With no client named, this is an error page, which has the same headers as the consent page.
pub async fn consent(site: &mut Site) -> Finding {
    let answer = site.send(site.request(Method::GET, "/oauth/authorize").header(header::ACCEPT, "text/html")).await?;
    if answer.status != StatusCode::BAD_REQUEST || !answer.body.contains("Belayer") {
        if answer.is_login_wall() || answer.is_bot_check() {
            return Err(Warning(
                "A login wall or bot challenge hides /oauth/authorize. A person can pass it, but check that page in a browser."
                    .into(),
            ));
        }
        return Err(answer.unexpected());
    }
    let added = |what: &str| Failure(format!("The proxy adds {what}. Remove that header from its settings."));
    let policy = answer.header(header::CONTENT_SECURITY_POLICY).to_lowercase();
    let limits_forms = |directive: &str| {
        let mut words = directive.split_whitespace();
        words.next() == Some("form-action") && !words.any(|source| source == "*")
    };
    if policy.split([';', ',']).any(limits_forms) {
        return Err(added("a Content-Security-Policy with form-action, so Allow cannot return to the app"));
    }
    // The last policy in the list wins.
    let referrer = answer.header(header::REFERRER_POLICY);
    if referrer.rsplit(',').next().is_some_and(|last| last.trim().eq_ignore_ascii_case("no-referrer")) {
        return Err(added(
            "Referrer-Policy: no-referrer, so browsers hide a form's origin and Belayer refuses the form",
        ));
    }
    if answer.header("cross-origin-opener-policy").contains("same-origin") {
        return Err(added("Cross-Origin-Opener-Policy, which cuts a sign-in pop-up off from its app"));
    }
    Ok("Browsers reach /oauth/authorize, and no header blocks the way back.".into())
}

/// Malformed Basic credentials are refused before the grant is looked at.
pub async fn token(site: &mut Site) -> Finding {
    let request = site.request(Method::POST, "/oauth/token").header(header::AUTHORIZATION, "Basic ZG9jdG9y");
    let request = request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body("grant_type=none");
    let answer = site.send(request).await?;
    if answer.refuses(StatusCode::UNAUTHORIZED, &["invalid_client"]) {
        Ok("Apps reach /oauth/token with their credentials.".into())
    } else if answer.refuses(StatusCode::BAD_REQUEST, &["unsupported_grant_type"]) {
        Err(stripped("/oauth/token, so apps with a secret get no token"))
    } else {
        Err(answer.unexpected())
    }
}

/// Belayer looks the token up, so this also shows that its database answers.
pub async fn bearer(site: &mut Site) -> Finding {
    let answer = site.send(ping(site).bearer_auth("doctor")).await?;
    let challenge = answer.header(header::WWW_AUTHENTICATE);
    if answer.status != StatusCode::UNAUTHORIZED {
        Err(answer.unexpected())
    } else if answer.json["error"] == "invalid_token" || challenge.contains("invalid_token") {
        Ok("Tokens reach /mcp, and the database answers.".into())
    } else {
        Err(stripped("/mcp, so connectors sign in and are then refused"))
    }
}

fn stripped(place: &str) -> Trouble {
    Failure(format!("The proxy strips Authorization on {place}. Make it pass that request header."))
}
