//! Trading a code for the provider's word on who someone is.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use oauth2::basic::{BasicErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType};
use oauth2::{
    AccessToken, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet, EndpointSet,
    ExtraTokenFields, HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl, RequestTokenError,
    StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AuthMethod, Provider};
use crate::domain::accounts::Email;
use crate::domain::{Core, Result};
use crate::infra::issuer::{Fault, Metadata};
use crate::infra::{outbound, text};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 64 << 10;
/// OpenID Connect Core §2.
const MAX_SUBJECT_BYTES: usize = 255;

#[derive(Debug, Serialize, Deserialize)]
pub struct IdToken {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;

type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

pub fn client(provider: &Provider, metadata: &Metadata, redirect_uri: String) -> Result<Client> {
    let endpoint = |name| metadata.endpoint(name).map_err(|cause| provider.unavailable(cause));
    let methods = metadata.document["token_endpoint_auth_methods_supported"].as_array();
    // Basic is the default of RFC 8414 §2.
    let takes_basic = methods.is_none_or(|methods| methods.iter().any(|method| method == AuthMethod::Basic.as_str()));
    let by_basic = provider.auth_method.map_or(takes_basic, |method| method == AuthMethod::Basic);
    let client = oauth2::Client::new(ClientId::new(provider.client_id.clone()))
        .set_auth_uri(AuthUrl::from_url(endpoint("authorization_endpoint")?))
        .set_token_uri(TokenUrl::from_url(endpoint("token_endpoint")?))
        .set_redirect_uri(RedirectUrl::new(redirect_uri).expect("an origin and a path make a URL"))
        .set_auth_type(if by_basic { AuthType::BasicAuth } else { AuthType::RequestBody });
    Ok(match &provider.client_secret {
        Some(secret) => client.set_client_secret(ClientSecret::new(secret.expose_secret().into())),
        None => client,
    })
}

pub async fn trade(
    core: &Core,
    provider: &Provider,
    client: &Client,
    code: String,
    verifier: PkceCodeVerifier,
) -> Result<Tokens> {
    let http = core.http.clone();
    let send = move |request| send(http.clone(), request);
    let request = client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
    request.request_async(&send).await.map_err(|error| match error {
        RequestTokenError::ServerResponse(reply) => {
            provider.refusal(quoted(reply.error().as_ref(), reply.error_description().map(String::as_str)))
        }
        RequestTokenError::Request(cause) => provider.unavailable(cause),
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => provider.unavailable("it sent no tokens"),
    })
}

async fn send(http: reqwest::Client, request: HttpRequest) -> io::Result<HttpResponse> {
    let failed = |error| io::Error::other(outbound::cause(&error));
    let request = reqwest::RequestBuilder::from_parts(http, request.try_into().map_err(failed)?);
    let response = request.timeout(TIMEOUT).send().await.map_err(failed)?;
    let status = response.status();
    if status.is_server_error() {
        return Err(io::Error::other(format!("it answered {status}")));
    }
    let body = outbound::read_capped(response, MAX_REPLY_BYTES).await.map_err(failed)?;
    let too_large = || io::Error::other(format!("its reply is larger than {} KiB", MAX_REPLY_BYTES >> 10));
    let mut reply = HttpResponse::new(body.ok_or_else(too_large)?);
    *reply.status_mut() = status;
    Ok(reply)
}

/// An OAuth error in the provider's own words.
pub fn quoted(error: &str, description: Option<&str>) -> String {
    let words = description.map_or_else(|| error.to_owned(), |description| format!("{error}: {description}"));
    format!("it answered “{}”", text::label(&words, 200))
}

/// Someone whom a checked ID token names.
pub struct Vouched {
    pub subject: String,
    claims: Value,
    access_token: AccessToken,
    metadata: Arc<Metadata>,
}

impl Vouched {
    /// OpenID Connect Core §3.1.3.7.
    pub async fn check(
        core: &Core,
        provider: &Provider,
        metadata: Arc<Metadata>,
        tokens: &Tokens,
        nonce: &str,
    ) -> Result<Self> {
        let invalid = |cause: &str| provider.refusal(format_args!("its ID token was refused, because {cause}"));
        let token = tokens.extra_fields().id_token.as_deref();
        let token = token.ok_or_else(|| provider.refusal("it sent no ID token. The client needs the openid scope"))?;
        let claims = match provider.issuer.verify(&core.http, token, &[&provider.client_id], core.now()).await {
            Ok(claims) => claims,
            Err(Fault::Unreachable(cause)) => return Err(provider.unavailable(cause)),
            Err(Fault::Token(fault)) => return Err(invalid(&fault.to_string())),
        };
        if claims["nonce"] != nonce {
            return Err(invalid("it belongs to another sign-in (nonce)"));
        }
        if claims["azp"].as_str().is_some_and(|party| party != provider.client_id) {
            return Err(invalid("it was issued to another client (azp)"));
        }
        let usable = |subject: &&str| (1..=MAX_SUBJECT_BYTES).contains(&subject.len()) && !subject.contains('\0');
        let subject = claims["sub"].as_str().filter(usable).ok_or_else(|| invalid("it has no usable subject (sub)"))?;
        Ok(Self { subject: subject.into(), claims, access_token: tokens.access_token().clone(), metadata })
    }

    pub async fn verified_email(&self, core: &Core, provider: &Provider) -> Result<Option<Email>> {
        self.email(core, provider, false).await
    }

    /// Also from a provider that never says whether an address is verified, such as Microsoft Entra ID.
    pub async fn undisputed_email(&self, core: &Core, provider: &Provider) -> Result<Option<Email>> {
        self.email(core, provider, true).await
    }

    /// Many providers give the address only at userinfo (OpenID Connect Core §5.4).
    async fn email(&self, core: &Core, provider: &Provider, silence_counts: bool) -> Result<Option<Email>> {
        let silence_counts = silence_counts && self.claims["email_verified"].is_null();
        let (in_token, userinfo) = (email_in(&self.claims, false), self.metadata.endpoint("userinfo_endpoint"));
        let (None, Ok(userinfo)) = (&in_token, userinfo) else { return Ok(email_in(&self.claims, silence_counts)) };
        let claims = outbound::fetch_json(core.http.get(userinfo).bearer_auth(self.access_token.secret())).await;
        let claims =
            claims.map_err(|cause| provider.unavailable(format_args!("its userinfo cannot be read: {cause}")))?;
        // §5.3.2.
        if claims["sub"] != self.subject {
            return Err(provider.refusal("its userinfo is about someone else (sub)"));
        }
        Ok(email_in(&claims, silence_counts))
    }
}

fn email_in(claims: &Value, silence_counts: bool) -> Option<Email> {
    // Some providers send the flag as a string.
    let flag = &claims["email_verified"];
    let verified = *flag == true || *flag == "true" || (silence_counts && flag.is_null());
    Email::parse(claims["email"].as_str().filter(|_| verified)?).ok()
}
