//! Plain-text mail, through the operator's SMTP server.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use url::Url;
use uuid::Uuid;

use super::text;

/// For the whole conversation with the server.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Letter {
    pub to: String,
    pub subject: String,
    pub body: String,
}

pub struct Unsent {
    pub cause: String,
    /// The letter or its recipient is refused, so trying again cannot help.
    pub for_good: bool,
}

pub fn is_deliverable(address: &str) -> bool {
    address.parse::<Address>().is_ok()
}

impl Mailer {
    /// No error quotes the URL, which may hold a password.
    pub fn new(smtp_url: &str, from: &str) -> anyhow::Result<Self> {
        let url = Url::parse(text::trim(smtp_url)).ok().filter(|url| matches!(url.scheme(), "smtp" | "smtps"));
        let url = url.context(
            "BELAYER_SMTP_URL is not an SMTP URL; write it like smtps://user:password@host, with the password percent-encoded",
        )?;
        let is_local = ["localhost", "127.0.0.1"].contains(&text::fold(url.host_str().unwrap_or_default()).as_str());
        ensure!(
            url.scheme() == "smtps" || url.query_pairs().count() > 0 || is_local,
            "BELAYER_SMTP_URL would send mail unencrypted; use smtps://, or add ?tls=required for STARTTLS"
        );
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).context("BELAYER_SMTP_URL")?;
        let from = text::trim(from)
            .parse()
            .map_err(|_| anyhow!("BELAYER_MAIL_FROM is not an address; write it like Belayer <belayer@example.com>"))?;
        Ok(Self { transport: transport.build(), from })
    }

    /// A repeat has the same `id`, by which a mailbox can drop it.
    pub async fn send(&self, id: Uuid, letter: Letter) -> Result<(), Unsent> {
        let message = self.compose(id, letter).map_err(|error| Unsent { cause: error.to_string(), for_good: true })?;
        match tokio::time::timeout(PATIENCE, self.transport.send(message)).await {
            Ok(Ok(_)) => Ok(()),
            // RFC 5321 §4.2.1: 55x is about the mail. Other refusals, as of a password, are the operator's to mend.
            Ok(Err(error)) => Err(Unsent {
                for_good: error.status().is_some_and(|code| code.to_string().starts_with("55")),
                cause: text::label(&error.to_string(), 300),
            }),
            Err(_) => Err(Unsent { cause: "the SMTP server did not answer in time".into(), for_good: false }),
        }
    }

    fn compose(&self, id: Uuid, letter: Letter) -> anyhow::Result<Message> {
        let message = Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, letter.to.parse()?))
            .subject(text::label(&letter.subject, 200))
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            // RFC 3834 §5: no out-of-office replies.
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN);
        Ok(message.body(letter.body)?)
    }
}

#[cfg(test)]
mod tests {
    use super::Mailer;

    #[test]
    fn a_mistaken_setting_is_named_and_its_password_is_not() {
        for (url, from, cause) in [
            ("me:hunter2@mail.example", "b@example.com", "not an SMTP URL"),
            ("smtps://me:hunter2/x@mail.example", "b@example.com", "percent-encoded"),
            ("smtp://me:hunter2@mail.example:587", "b@example.com", "unencrypted"),
            ("smtp://me:hunter2@mail.example?", "b@example.com", "unencrypted"),
            ("smtp://me:hunter2@mail.example?ssl=on", "b@example.com", "only `tls`"),
            ("smtp://localhost", "Belayer", "BELAYER_MAIL_FROM"),
        ] {
            let error = format!("{:#}", Mailer::new(url, from).err().expect(url));
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
        assert!(Mailer::new(" SMTPS://me:pass@mail.example\r\n", " Belayer <b@example.com> ").is_ok());
    }
}
