//! The operator's file of curated endpoints, `BELAYER_ENDPOINTS`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use toml::Spanned;

use crate::bridge::Endpoint;
use crate::domain::accounts::Email;
use crate::domain::endpoints::Mount;
use crate::infra::text::{self, fold, trim};
use crate::{domain, web};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_NAME_CHARS: usize = 64;
/// `/mcp/server-card` is a public document.
const RESERVED_NAME: &str = "server-card";
const DEFAULT_GATEWAY_URL: &str = "ws://127.0.0.1:18789";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    endpoints: BTreeMap<Spanned<String>, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    tools: String,
    device_dir: String,
    gateway_url: Option<String>,
    workspace: Spanned<String>,
    members: Vec<Spanned<String>>,
}

/// A byte offset in the file, and what is wrong there.
type Fault = (usize, String);

/// Loads every endpoint in the file: who may use it into `domain`, and its tools into `web`.
pub fn mount(path: &Path, domain: &mut domain::Settings, web: &mut web::Settings) -> anyhow::Result<()> {
    let unreadable = || format!("cannot read {} (BELAYER_ENDPOINTS) as UTF-8 text", path.display());
    let size = path.metadata().with_context(unreadable)?.len();
    ensure!(size <= MAX_FILE_BYTES, "{} is too large for an endpoints file: the limit is 1 MiB", path.display());
    let source = std::fs::read_to_string(path).with_context(unreadable)?;
    let located =
        |(offset, cause): Fault| anyhow!("{}, line {}: {cause}", path.display(), text::line_at(&source, offset));

    let file: File = toml::from_str(&source)
        .map_err(|error| located((error.span().unwrap_or_default().start, error.message().into())))?;
    for (key, entry) in &file.endpoints {
        let (mount, at) = (entry.mount(key).map_err(located)?, key.span().start);
        if web.endpoints.contains_key(&mount.name) {
            return Err(located((at, format!("two endpoints are called {}", mount.name))));
        }
        let endpoint =
            entry.load(path).map_err(|error| located((at, format!("endpoint {}: {error:#}", mount.name))))?;
        web.endpoints.insert(mount.name.clone(), endpoint);
        domain.endpoints.push(mount);
    }
    Ok(())
}

impl Entry {
    fn mount(&self, key: &Spanned<String>) -> Result<Mount, Fault> {
        let fault = |value: &Spanned<String>, cause: &str| {
            (value.span().start, format!("{:?} {cause}", text::shorten(value.get_ref(), 80)))
        };
        let name = fold(key.get_ref());
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            return Err(fault(
                key,
                &format!("cannot name an endpoint; use 1 to {MAX_NAME_CHARS} of a-z, 0-9, - and _"),
            ));
        }
        if name == RESERVED_NAME {
            return Err(fault(key, "is reserved for the server card; choose another name"));
        }
        let workspace = trim(self.workspace.get_ref())
            .parse()
            .map_err(|_| fault(&self.workspace, "is not a workspace's id; see `belayer admin list-workspaces`"))?;
        let address = |typed: &Spanned<String>| {
            Email::parse(typed.get_ref()).map_err(|_| fault(typed, "is not an email address"))
        };
        Ok(Mount { name, workspace, members: self.members.iter().map(address).collect::<Result<_, _>>()? })
    }

    /// Relative paths begin at the file's own folder.
    fn load(&self, file: &Path) -> anyhow::Result<Endpoint> {
        let beside = |typed: &str| file.parent().unwrap_or(file).join(trim(typed));
        let gateway_url = self.gateway_url.as_deref().map_or(DEFAULT_GATEWAY_URL, trim);
        Endpoint::load(&beside(&self.tools), &beside(&self.device_dir), gateway_url)
    }
}
