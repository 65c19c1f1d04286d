use crate::domain::{OAuthCode, Result};

/// The parameters of an OAuth request.
#[derive(Debug, Default)]
pub struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn from_form(form: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(form).into_owned().collect())
    }

    /// Every value of `name`, exactly as sent.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as absent (RFC 6749 §3.1). A repeat is refused only if it disagrees.
    pub fn get(&self, name: &str) -> Result<Option<&str>> {
        let mut values = self.all(name).map(str::trim).filter(|value| !value.is_empty());
        let first = values.next();
        if values.any(|value| Some(value) != first) {
            return Err(OAuthCode::InvalidRequest.because(format!("{name} was sent twice with different values.")));
        }
        if first.is_some_and(|value| value.contains('\0')) {
            return Err(OAuthCode::InvalidRequest.because(format!("{name} contains a NUL byte.")));
        }
        Ok(first)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name)?.ok_or_else(|| OAuthCode::InvalidRequest.because(format!("{name} is missing.")))
    }
}
