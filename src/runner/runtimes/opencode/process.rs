//! Starting OpenCode privately, and starting it again when it dies.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use super::api::Api;
use super::door::{self, Door};
use super::{Agent, Message, START_PATIENCE, State, gate, relay};
use crate::runner::platform::ProcessTree;

const INSTALL: &str = "Install it with `npm install -g @opencode/cli`, or set BELAYER_OPENCODE_BIN";
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_GREETING_BYTES: u64 = 64 << 10;
/// All that it inherits. A proxy would see its calls to us, and anything else could be a provider's key.
const INHERITED: [&str; 5] = ["PATH", "LANG", "TZ", "SYSTEMROOT", "COMSPEC"];
const SWITCHED_OFF: [&str; 5] = ["AUTOUPDATE", "MODELS_FETCH", "PROJECT_CONFIG", "CLAUDE_CODE", "FREE_MODELS"];

pub struct Launch {
    program: PathBuf,
    home: PathBuf,
    door: Door,
    config: Value,
}

impl Launch {
    pub fn new(program: &str, home: PathBuf, door: Door) -> anyhow::Result<Self> {
        let program = PathBuf::from(Some(program.trim()).filter(|program| !program.is_empty()).unwrap_or("opencode"));
        let program = if program.components().count() > 1 { std::path::absolute(program)? } else { program };
        let model =
            json!({"name": "m", "tool_call": true, "limit": {"context": relay::NOMINAL_CONTEXT, "output": 4096}});
        let options = json!({"baseURL": format!("{}/v1", door.address), "apiKey": door.key, "timeout": false});
        let config = json!({
            "autoupdate": false, "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
            "enabled_providers": ["belayer"], "model": "belayer/m", "small_model": "belayer/m",
            "provider": {"belayer": {"npm": "@ai-sdk/openai-compatible", "name": "belayer", "options": options, "models": {"m": model}}},
            // Its shell is the gate, which does the asking.
            "permission": {"*": "deny", "question": "allow", "shell": "allow"},
            "shell": std::env::current_exe().context("Cannot find this program's own path")?,
        });
        Ok(Self { program, home, door, config })
    }

    fn command(&self, directory: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(arguments).current_dir(directory).env_clear().envs(inherited);
        command.envs(["HOME", "USERPROFILE", "TMPDIR", "TEMP"].map(|name| (name, &self.home)));
        command.envs(SWITCHED_OFF.map(|feature| (format!("OPENCODE_DISABLE_{feature}"), "1")));
        command.env("OPENCODE_CONFIG_CONTENT", self.config.to_string());
        command.env(gate::ADDRESS_VARIABLE, &self.door.address).env(gate::KEY_VARIABLE, &self.door.key);
        command
    }

    async fn check_version(&self, directory: &str) -> anyhow::Result<()> {
        let started = ProcessTree::spawn(self.command(directory, &["--version"]));
        let (mut tree, output) = started.map_err(|error| {
            anyhow::anyhow!("Cannot start OpenCode as {}: {error}. {INSTALL}", self.program.display())
        })?;
        let mut said = String::new();
        output.take(MAX_GREETING_BYTES).read_to_string(&mut said).await.ok();
        tree.wait().await?;
        let mut words = said.split_whitespace().map(|word| word.trim_start_matches('v'));
        let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
        let version = version
            .with_context(|| format!("{} does not say that it is OpenCode. {INSTALL}", self.program.display()))?;
        ensure!(version.starts_with("2."), "This is OpenCode {version}, and Belayer needs version 2. {INSTALL}");
        Ok(())
    }

    async fn start(&self, directory: &str) -> anyhow::Result<(ProcessTree, Api, impl Stream<Item = Value> + use<>)> {
        self.check_version(directory).await?;
        let password = door::random_key();
        let mut command = self.command(directory, &["serve", "--hostname", "127.0.0.1", "--port", "0"]);
        command.env("OPENCODE_SERVER_PASSWORD", &password);
        let (tree, output) = ProcessTree::spawn(command).context("Cannot start OpenCode")?;
        let (mut lines, mut last) = (BufReader::new(output.take(MAX_GREETING_BYTES)).lines(), String::new());
        let address = loop {
            let Some(line) = lines.next_line().await? else { bail!("OpenCode ended as it started. It said: {last}") };
            match line.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")) {
                Some(address) => break address.to_owned(),
                None => last = line,
            }
        };
        // Its output can quote the conversation, so it is not logged.
        let mut output = lines.into_inner().into_inner().into_inner();
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });

        let api = Api::new(&address, &password)?;
        // A saved "always" would let it act without asking.
        for saved in api.get("permission/saved").await?.as_array().into_iter().flatten() {
            api.delete(&format!("permission/saved/{}", saved["id"].as_str().unwrap_or_default())).await?;
        }
        let events = api.events().await.context("Cannot follow OpenCode's events")?;
        Ok((tree, api, events))
    }
}

/// Runs until the runner ends, which also ends OpenCode.
pub async fn supervise(agent: Arc<Agent>, launch: Launch) {
    let (directory, mut pause) = (agent.facts.borrow().directory.clone(), Duration::ZERO);
    loop {
        let began = Instant::now();
        let started = timeout(START_PATIENCE, launch.start(&directory)).await.context("OpenCode did not start in time");
        match started.flatten() {
            Ok((tree, api, events)) => {
                tracing::info!("OpenCode is ready");
                agent.enter(State::Up(api));
                follow(&agent, tree, events).await;
                tracing::warn!("OpenCode stopped; starting it again");
                if began.elapsed() > LONGEST_PAUSE {
                    pause = Duration::ZERO;
                }
            }
            Err(error) => {
                let problem = format!("{error:#}.");
                if agent.facts.borrow().problem.as_ref() != Some(&problem) {
                    tracing::error!("{}", problem.replace(char::is_control, " "));
                }
                agent.enter(State::Down(problem));
            }
        }
        sleep(pause).await;
        pause = (pause * 2).clamp(Duration::from_millis(500), LONGEST_PAUSE);
    }
}

/// Events cannot be replayed, so a broken stream counts as a crash.
async fn follow(agent: &Agent, mut tree: ProcessTree, events: impl Stream<Item = Value>) {
    let delivered = events.for_each(async |event| {
        let data = &event["data"];
        if let Some(session) = data["sessionID"].as_str().or(data["form"]["sessionID"].as_str()).map(str::to_owned) {
            agent.deliver(&session, Message::Event(event));
        }
    });
    tokio::select! {
        () = delivered => {}
        _ = tree.wait() => {}
    }
    agent.enter(State::Starting);
    agent.end_all_turns("OpenCode stopped unexpectedly, and is being started again. Send the prompt again to go on.");
    tree.kill().await;
}
