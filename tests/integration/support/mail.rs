//! An SMTP server on loopback that keeps what it is sent.

use std::sync::{Arc, Mutex};

use base64::Engine;
use belayer::infra::mail::Mailer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::eventually;

#[derive(Debug)]
pub struct Mail {
    pub to: String,
    /// As sent, with folded lines joined.
    pub headers: String,
    pub body: String,
}

impl Mail {
    fn parse(to: String, data: &str) -> Self {
        let (headers, body) = data.split_once("\r\n\r\n").unwrap();
        let mut mail = Self { to, headers: headers.replace("\r\n ", " "), body: String::new() };
        let body = match mail.header("Content-Transfer-Encoding") {
            "quoted-printable" => quoted_printable::decode(body, quoted_printable::ParseMode::Robust).unwrap(),
            "base64" => base64::engine::general_purpose::STANDARD.decode(body.replace("\r\n", "")).unwrap(),
            _ => body.into(),
        };
        mail.body = String::from_utf8(body).unwrap().replace("\r\n", "\n");
        mail
    }

    /// Empty if absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    /// The first link in the body.
    pub fn link(&self) -> &str {
        self.body.split_whitespace().find(|word| word.starts_with("http")).expect("a link")
    }
}

#[derive(Clone)]
pub struct Inbox {
    /// For `BELAYER_SMTP_URL`.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    unread: Vec<Mail>,
    refusal: Option<&'static str>,
    refused: usize,
}

impl Inbox {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let inbox = Self { url: format!("smtp://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let server = inbox.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(server.clone().converse(socket));
            }
        });
        inbox
    }

    pub fn mailer(&self) -> Mailer {
        Mailer::new(&self.url, "Belayer <belayer@example.com>").unwrap()
    }

    /// Waits for the oldest unread mail to this address.
    pub async fn next_for(&self, to: &str) -> Mail {
        let position = || self.state.lock().unwrap().unread.iter().position(|mail| mail.to == to);
        eventually(&format!("mail for {to}"), async || position().is_some()).await;
        let position = position().unwrap();
        self.state.lock().unwrap().unread.remove(position)
    }

    pub fn unread(&self) -> usize {
        self.state.lock().unwrap().unread.len()
    }

    /// Gives each recipient this reply, such as "451 Later", until it is `None` again.
    pub fn refuse_with(&self, refusal: Option<&'static str>) {
        self.state.lock().unwrap().refusal = refusal;
    }

    pub fn refused(&self) -> usize {
        self.state.lock().unwrap().refused
    }

    async fn converse(self, mut socket: TcpStream) -> Option<()> {
        let (reader, mut writer) = socket.split();
        let (mut lines, mut to, mut reply) = (BufReader::new(reader).lines(), String::new(), "220 Ready");
        loop {
            writer.write_all(format!("{reply}\r\n").as_bytes()).await.ok()?;
            let line = lines.next_line().await.ok()??;
            reply = if line == "QUIT" { "221 Bye" } else { "250 OK" };
            if let Some(address) = line.strip_prefix("RCPT TO:") {
                to = address.trim_matches(['<', '>']).into();
                let mut state = self.state.lock().unwrap();
                state.refused += usize::from(state.refusal.is_some());
                reply = state.refusal.unwrap_or(reply);
            } else if line == "DATA" {
                writer.write_all(b"354 Go on\r\n").await.ok()?;
                let mut data = String::new();
                while let Some(line) = lines.next_line().await.ok()?.filter(|line| line != ".") {
                    data += &format!("{}\r\n", line.strip_prefix('.').unwrap_or(&line));
                }
                self.state.lock().unwrap().unread.push(Mail::parse(to.clone(), &data));
            }
        }
    }
}
