//! Requests, replies, and the forms in them.

use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;
use scraper::{Html, Selector};

use super::{Value, assert_has};

pub trait Fetch {
    /// Sends the request and reads the whole reply.
    async fn fetch(self) -> Reply;
    fn fields(self, fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self;
}

impl Fetch for RequestBuilder {
    async fn fetch(self) -> Reply {
        Reply::read(self.send().await.unwrap()).await
    }

    fn fields(self, fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").body(encode(fields))
    }
}

pub fn encode(fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

#[derive(Debug)]
pub struct Reply {
    pub url: url::Url,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub async fn read(mut response: reqwest::Response) -> Self {
        let (url, status, headers) = (response.url().clone(), response.status().as_u16(), response.headers().clone());
        // A page's stream stays open, so only its start is read.
        let is_endless = url.path().ends_with("/live") && status == 200;
        let body = match is_endless {
            true => String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap_or_default()).into_owned(),
            false => response.text().await.unwrap(),
        };
        Self { url, status, headers, body }
    }

    /// Asserts the status.
    #[track_caller]
    pub fn is(&self, status: u16) -> &Self {
        assert_eq!(self.status, status, "{}: {:.2000}", self.url, self.text());
        self
    }

    /// Asserts that a reader would see `part`.
    #[track_caller]
    pub fn says(&self, part: &str) -> &Self {
        assert_has(&self.text(), part);
        self
    }

    /// Empty if absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(json) = serde_json::from_str(&self.body) else {
            panic!("{}, not JSON: {:.2000}", self.status, self.body)
        };
        json
    }

    /// A parameter of the address that this redirects to.
    pub fn redirect_parameter(&self, name: &str) -> Option<String> {
        let location = self.url.join(self.header("location")).unwrap();
        location.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// A page's words, or any other body as it is.
    pub fn text(&self) -> String {
        if self.header("content-type").contains("html") { self.select("body").concat() } else { self.body.clone() }
    }

    /// The words of each element that matches a CSS selector.
    pub fn select(&self, css: &str) -> Vec<String> {
        let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
        Html::parse_document(&self.body).select(&selector(css)).map(|found| words(found.text().collect())).collect()
    }

    /// The first form whose action ends in `action`, filled in as a browser would show it.
    #[track_caller]
    pub fn form(&self, action: &str) -> Form {
        let page = Html::parse_document(&self.body);
        let Some(found) = page.select(&selector(&format!("form[action$='{action}']"))).next() else {
            panic!("no form for {action} at {} ({}): {}", self.url, self.status, self.text())
        };
        let mut form = Form { action: found.attr("action").unwrap().into(), fields: Vec::new(), offered: Vec::new() };
        for control in found.select(&selector("[name]")) {
            let (name, value) = (control.attr("name").unwrap().to_owned(), control.attr("value").unwrap_or_default());
            let (choices, initial) = match (control.value().name(), control.attr("type")) {
                ("button", _) | (_, Some("submit")) => (Some(vec![value]), None),
                (_, Some("radio" | "checkbox")) => (Some(vec![value]), control.attr("checked").map(|_| value.into())),
                ("select", _) => {
                    let values =
                        |css| control.select(&selector(css)).filter_map(|option| option.attr("value")).collect();
                    let (all, selected): (Vec<_>, Vec<_>) = (values("option"), values("option[selected]"));
                    let initial = selected.first().or(all.first()).map(|value| value.to_string());
                    (Some(all), initial)
                }
                ("textarea", _) => (None, Some(control.text().collect())),
                _ => (None, Some(value.into())),
            };
            form.fields.extend(initial.map(|value| (name.clone(), value)));
            match choices {
                Some(choices) => form.offered.extend(choices.iter().map(|one| (name.clone(), Some(one.to_string())))),
                None => form.offered.push((name, None)),
            }
        }
        form
    }
}

fn selector(css: &str) -> Selector {
    Selector::parse(css).unwrap()
}

#[derive(Debug, Clone)]
pub struct Form {
    pub action: String,
    pub fields: Vec<(String, String)>,
    /// Each control's name, with a value unless it takes any text.
    offered: Vec<(String, Option<String>)>,
}

impl Form {
    /// Types, chooses or presses something that the page offers.
    #[track_caller]
    pub fn set(self, name: &str, value: &str) -> Self {
        assert!(self.offers(name, value), "the form does not offer {name}={value}: {:?}", self.offered);
        self.force(name, value)
    }

    pub fn offers(&self, name: &str, value: &str) -> bool {
        self.offered.iter().any(|(key, choice)| key == name && choice.as_ref().is_none_or(|choice| choice == value))
    }

    /// Sets a field whether or not the page offers it.
    pub fn force(mut self, name: &str, value: &str) -> Self {
        self.fields.retain(|(key, _)| key != name);
        self.fields.push((name.into(), value.into()));
        self
    }

    pub fn get(&self, name: &str) -> &str {
        self.fields.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }
}
