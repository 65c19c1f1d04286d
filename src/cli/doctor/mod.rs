//! `belayer doctor`: takes a connector's first steps, and names what would stop it.
//!
//! It needs no account and makes no client or connection. It dials only the origin that it was given.

mod address;
mod endpoints;
mod metadata;
mod site;
mod timing;

use anyhow::ensure;
use url::Url;

use self::site::Site;
use super::say;

#[derive(clap::Args)]
pub struct Doctor {
    /// The address that you give to assistants, such as https://belayer.example.com/mcp
    #[arg(value_parser = address::parse)]
    url: Url,
}

/// What was found to be right, or what is not and how to mend it.
type Finding = Result<String, Trouble>;

#[derive(Debug)]
enum Trouble {
    Warning(String),
    Failure(String),
}

impl Doctor {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut report = Report::default();
        examine(&self.url, &mut report).await?;
        let plural = if report.failures == 1 { "" } else { "s" };
        ensure!(report.failures == 0, "{} check{plural} failed; start with the first", report.failures);
        Ok(())
    }
}

async fn examine(url: &Url, report: &mut Report) -> anyhow::Result<()> {
    report.add("address", address::check(url, &address::resolve(url).await))?;
    let site = &mut Site::new(url)?;
    // Until Belayer itself answers, every other check would repeat this fault.
    let first = match endpoints::knock(site).await {
        Ok(first) => first,
        Err(trouble) => return report.add("connection", Err(trouble)),
    };
    report.add("connection", Ok(format!("Belayer answers at {}.", site.url("/mcp"))))?;
    report.add("challenge", metadata::challenge(site, &first))?;
    report.add("resource", metadata::resource(site).await)?;
    report.add("issuer", metadata::issuer(site).await)?;
    report.add("registration", endpoints::registration(site).await)?;
    report.add("consent", endpoints::consent(site).await)?;
    report.add("token", endpoints::token(site).await)?;
    report.add("bearer", endpoints::bearer(site).await)?;
    report.add("clock", timing::clock(&first))?;
    report.add("speed", timing::speed(site))
}

#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn add(&mut self, check: &str, finding: Finding) -> anyhow::Result<()> {
        self.failures += usize::from(matches!(finding, Err(Trouble::Failure(_))));
        let (mark, text) = match finding {
            Ok(text) => ("ok", text),
            Err(Trouble::Warning(text)) => ("warn", text),
            Err(Trouble::Failure(text)) => ("FAIL", text),
        };
        Ok(say(format_args!("{mark:<5} {check:<13} {text}"))?)
    }
}

/// What the other side sent, made fit for one line of a terminal.
fn quote(text: &str) -> String {
    format!("\"{}\"", crate::infra::text::label(text, 160))
}
