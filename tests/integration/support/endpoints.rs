//! The operator's files for two mounted endpoints, `home` and `shed`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Settings, json};

pub struct EndpointFiles(TempDir);

impl EndpointFiles {
    /// Neither is paired.
    pub fn new(workspace: &str, members: &[&str], gateway_url: &str) -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        let tools = json!({"name": "Home", "agent": "house", "tools": [
            {"name": "weather", "description": "The weather outside.", "kind": "read", "invoke": [{"tool": "weather"}]},
            {"name": "send_message", "description": "Sends a message.", "kind": "change", "send": true},
        ]});
        files.write("tools.json", &tools.to_string());
        let entry = |name: &str| {
            std::fs::create_dir(files.path(name)).unwrap();
            std::fs::set_permissions(files.path(name), PermissionsExt::from_mode(0o700)).unwrap();
            format!(
                "[endpoints.{name}]\ntools = \"tools.json\"\ndevice_dir = \"{name}\"\ngateway_url = \"{gateway_url}\"\n\
                 workspace = \"{workspace}\"\nmembers = {members:?}\n"
            )
        };
        files.write("endpoints.toml", &["home", "shed"].map(entry).concat());
        files
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o600)).unwrap();
    }

    pub fn mount(&self, settings: &mut Settings) {
        belayer::cli::endpoints::mount(&self.path("endpoints.toml"), &mut settings.domain, &mut settings.web).unwrap();
    }
}

/// For endpoints that are never paired, and so never dial it.
pub const UNUSED_GATEWAY: &str = "wss://gateway.invalid";
