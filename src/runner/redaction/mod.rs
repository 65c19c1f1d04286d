//! Masks private keys and well-known tokens before they leave the device. Every runtime passes what it reads
//! through a [`Masker`] or [`mask`], and what it means to write through [`check_write`] and [`diff`].
//!
//! A secret follows a lead that is not secret, such as `ghp_`. Leads pass at once, so text waits only when it
//! comes straight after one. Line breaks are never masked.

mod formats;
mod keys;
mod leads;
#[cfg(test)]
mod tests;
mod writes;

use formats::{Body, Class, Verdict};
use keys::Keys;
use leads::Leads;
pub use writes::{check_write, diff};

use crate::wire::MASK_OPENING;

pub fn mask(text: &str) -> String {
    Masker::default().advance(text, true)
}

fn marker(name: &str) -> String {
    format!("{MASK_OPENING}: {name}]")
}

/// Masks one stream of text, in time linear in its length.
#[derive(Default)]
pub struct Masker {
    leads: Leads,
    keys: Keys,
    step: Step,
    held: String,
}

#[derive(Default, Clone, Copy)]
enum Step {
    #[default]
    Searching,
    /// A lead has just ended.
    Judging(Body),
    /// The mask is out, and the token may go on.
    Skipping(Class),
}

impl Masker {
    /// Returns what can be shown now.
    pub fn push(&mut self, text: &str) -> String {
        self.advance(text, false)
    }

    /// Returns what was still held back.
    pub fn finish(mut self) -> String {
        self.advance("", true)
    }

    fn advance(&mut self, text: &str, last: bool) -> String {
        let text = std::mem::take(&mut self.held) + text;
        let (mut rest, mut shown) = (text.as_str(), String::with_capacity(text.len()));
        while !rest.is_empty() {
            let used;
            (used, self.step) = match self.step {
                Step::Searching => {
                    let found = self.leads.find(rest);
                    let (end, next) =
                        found.map_or((rest.len(), Step::Searching), |(end, body)| (end, Step::Judging(body)));
                    self.keys.push(&rest[..end], &mut shown);
                    (end, next)
                }
                Step::Judging(body) => match self.judge(body, rest, last, &mut shown) {
                    Some(judged) => judged,
                    None => break,
                },
                Step::Skipping(class) => match class.run(rest) {
                    all if all == rest.len() => (all, self.step),
                    some => (some, Step::Searching),
                },
            };
            rest = &rest[used..];
        }
        self.held = rest.into();
        if last {
            self.keys.flush(&mut shown);
        }
        shown
    }

    /// How much of `text` is masked, and what comes next. `None` if that depends on text still to come.
    fn judge(&mut self, body: Body, text: &str, last: bool, shown: &mut String) -> Option<(usize, Step)> {
        let (name, verdict, next) = match body {
            Body::Token { name, class, shortest } => {
                (name, formats::token(text, class, shortest, last), Step::Skipping(class))
            }
            Body::UrlPassword => ("password", formats::url_password(text, last), Step::Searching),
            Body::KeyBegins => {
                self.keys.begin(shown);
                return Some((0, Step::Searching));
            }
            Body::KeyEnds => {
                self.keys.end(shown);
                return Some((0, Step::Searching));
            }
        };
        match verdict {
            Verdict::Undecided => None,
            Verdict::Harmless => Some((0, Step::Searching)),
            Verdict::Secret(length) => {
                self.keys.push(&marker(name), shown);
                self.leads.restart();
                Some((length, next))
            }
        }
    }
}
