//! The secrets that are recognised: a lead, as a pattern that ends in ASCII, and the shape of what follows it.

/// What `\b` stands for in a lead. A word also starts after `\n` in JSON, `%3D` in a URL, or a colour code.
pub const WORD_START: &str = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-Fa-f]{2}|\[[0-9;]*[mK])";
const MAX_PASSWORD_BYTES: usize = 4 << 10;

const PLAIN: Class = Class(b"");
const DASHED: Class = Class(b"_-");
const DOTTED: Class = Class(b"_-.");
pub const BASE64: Class = Class(b"+/=");
const BEARER: Class = Class(b"_-.~+/=");
const PASSWORD: Class = Class(b"_-.~+/=!@#$%^&*?:,|");

pub const FORMATS: &[(&str, Body)] = &[
    (
        r"BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)? ?-|BEGIN OpenVPN Static key V1-|Private-Lines: [0-9]+[\s\\]",
        Body::KeyBegins,
    ),
    (r"END [A-Z0-9 ]*PRIVATE KEY|END OpenVPN Static key|Private-MAC:", Body::KeyEnds),
    (r#"client-key-data"?: *"?|(PrivateKey|PresharedKey) *= *"#, token_of("private key", BASE64, 40)),
    (r"AGE-SECRET-KEY-1", token_of("private key", PLAIN, 40)),
    (r#":(//|\\/\\/)[^\s/:"'<>\[]*:"#, Body::UrlPassword),
    (r"(?i); ?(password|pwd)=", token_of("password", PASSWORD, 1)),
    (r#"(?i)authorization["']?: *["']?(bearer|basic|token) +"#, token_of("credential", BEARER, 12)),
    // A JWT's header says only how it is signed.
    (r"\beyJ[\w-]{8,}\.", token_of("JWT", DOTTED, 16)),
    (r"blr_[a-z]+_", token_of("Belayer token", DASHED, 20)),
    (r"\b(AKIA|ASIA)", token_of("AWS key id", PLAIN, 16)),
    (
        r#"(?i)(secret_?access_?key|aws_secret_key|aws_session_token|"SessionToken)[\\"' \t]*[=:][\\"' \t]*"#,
        token_of("AWS secret", BASE64, 30),
    ),
    (r"(AccountKey|SharedAccessKey)=", token_of("Azure key", BASE64, 30)),
    (r"\bgh[pousr]_|github_pat_", token_of("GitHub token", DOTTED, 20)),
    (r"\bgl(pat|dt|rt|cbt|ptt|ft|ffct|imt|agent|oas|soat)-|GR1348941", token_of("GitLab token", DOTTED, 20)),
    (r"\b(xox[abeoprs]|xapp)-", token_of("Slack token", DASHED, 16)),
    (r"hooks\.slack\.com/(services|workflows|triggers)/", token_of("Slack webhook", BASE64, 20)),
    // OpenAI, Anthropic and OpenRouter. Longer than the names of SSH's `sk-` key types.
    (r"\bsk-", token_of("API key", DASHED, 32)),
    (r"\b(xai-|gsk_|hf_)", token_of("API key", PLAIN, 30)),
    (r"\b(AIza|GOCSPX-)", token_of("Google key", DASHED, 24)),
    (r"\bya29\.", token_of("Google token", DOTTED, 20)),
    (r"\b([sr]k_(live|test)|whsec)_", token_of("Stripe key", PLAIN, 16)),
    (r"\bnpm_", token_of("npm token", PLAIN, 30)),
    (r#":_(authToken|auth|password)="?"#, token_of("npm token", BEARER, 12)),
    (r"\bpypi-AgE", token_of("PyPI token", DASHED, 30)),
    (r"\bdckr_pat_", token_of("Docker token", DASHED, 20)),
    (r"\bdo[opr]_v1_", token_of("DigitalOcean token", PLAIN, 30)),
    (r"\bhv[sb]\.", token_of("Vault token", DASHED, 24)),
    (r"\bSG\.[\w-]{22}\.", token_of("SendGrid key", DASHED, 30)),
    (r"\btskey-", token_of("Tailscale key", DASHED, 20)),
];

#[derive(Clone, Copy)]
pub enum Body {
    /// A run of at least `shortest` characters.
    Token {
        name: &'static str,
        class: Class,
        shortest: usize,
    },
    UrlPassword,
    KeyBegins,
    KeyEnds,
}

const fn token_of(name: &'static str, class: Class, shortest: usize) -> Body {
    Body::Token { name, class, shortest }
}

/// ASCII letters, digits and these signs.
#[derive(Clone, Copy)]
pub struct Class(pub &'static [u8]);

impl Class {
    /// How many bytes at the start of `text` belong.
    pub fn run(self, text: &str) -> usize {
        text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || self.0.contains(byte)).count()
    }
}

pub enum Verdict {
    /// This many bytes.
    Secret(usize),
    Harmless,
    Undecided,
}

pub fn token(text: &str, class: Class, shortest: usize, last: bool) -> Verdict {
    match class.run(text) {
        run if run >= shortest => Verdict::Secret(run),
        run if run == text.len() && !last => Verdict::Undecided,
        _ => Verdict::Harmless,
    }
}

/// `text` follows `scheme://name:`. People leave `@` and `/` unescaped, so the password ends at the host's own `@`.
pub fn url_password(text: &str, last: bool) -> Verdict {
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port = (1..=5).contains(&(text.len() - after_digits.len()))
        && ["/", ",", ".."].iter().any(|next| after_digits.starts_with(next));
    if is_port || ["${", "$(", "{{"].iter().any(|placeholder| text.starts_with(placeholder)) {
        return Verdict::Harmless;
    }
    let mut length = None;
    let ended = text.bytes().enumerate().any(|(at, byte)| {
        let ends = match byte {
            b'/' => length.is_some() || text.as_bytes()[..at].ends_with(b":/"),
            _ => byte <= b' ' || byte == b'"' || at >= MAX_PASSWORD_BYTES,
        };
        if byte == b'@' && !ends {
            length = Some(at);
        }
        ends
    });
    match length {
        _ if !ended && !last => Verdict::Undecided,
        Some(length @ 1..) => Verdict::Secret(length),
        _ => Verdict::Harmless,
    }
}
