//! The files in `static/`, which are part of the program.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, RawQuery};
use axum::http::header;
use axum::response::IntoResponse;
use rust_embed::Embed;

use super::{PageResult, no_such_page};
use crate::web::routes::Routes;

#[derive(Embed)]
#[folder = "static/"]
struct Files;

pub fn routes() -> Routes {
    Routes::default()
        .get("/static/{*file}", serve)
        .get("/favicon.ico", async || serve(Ok(Path("icon.svg".into())), RawQuery(None)).await)
}

/// An address that changes with the file, so that browsers can keep it for ever.
pub fn url(name: &str) -> String {
    format!("/static/{name}?{}", Files::get(name).map(|file| version(&file)).unwrap_or_default())
}

fn version(file: &rust_embed::EmbeddedFile) -> String {
    hex::encode(&file.metadata.sha256_hash()[..6])
}

async fn serve(name: Result<Path<String>, PathRejection>, RawQuery(asked_for): RawQuery) -> PageResult {
    let file = name.ok().and_then(|name| Files::get(&name)).ok_or_else(no_such_page)?;
    let keep = if asked_for == Some(version(&file)) { "public, max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(header::CONTENT_TYPE, file.metadata.mimetype()), (header::CACHE_CONTROL, keep)], file.data.clone())
        .into_response())
}
