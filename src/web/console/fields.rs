//! What a request to a page carries: a POST's form or a GET's query, and an id in the path.

use axum::body::Bytes;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use url::form_urlencoded;
use uuid::Uuid;

use super::{PageError, no_such_page};
use crate::domain::Error;
use crate::infra::text;

#[derive(Clone, Default)]
pub struct RawFields(pub(super) Bytes);

impl RawFields {
    pub(super) fn of(parts: &Parts) -> Self {
        parts.extensions.get().cloned().unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub fn pairs(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(&self.0)
    }
}

impl<S: Sync> FromRequestParts<S> for RawFields {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self::of(parts))
    }
}

/// An empty field reads as `None`, and a repeated one as a `Vec`.
pub struct Fields<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Fields<T> {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, PageError> {
        let raw = RawFields::of(parts);
        let parsed = serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(&raw.0));
        let invalid = |error: serde_path_to_error::Error<_>| {
            Error::Invalid(format!(
                "The form or link is not right ({}). Go back and try again.",
                text::label(&error.to_string(), 200)
            ))
        };
        Ok(Self(parsed.map_err(invalid)?))
    }
}

/// A malformed id is "not found", like a foreign one.
pub struct Id(pub Uuid);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, PageError> {
        let Path(id) = Path::from_request_parts(parts, state).await.map_err(|_| no_such_page())?;
        Ok(Self(id))
    }
}
