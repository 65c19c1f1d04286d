//! The agent's Markdown as HTML that can load nothing and run nothing.

use askama::filters::Safe;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, html};
use url::Url;

use super::terminal;
use crate::infra::text;

/// Deeper structure is shown as its text.
const MAX_NESTING: usize = 16;

pub fn render(markdown: &str) -> Safe<String> {
    let source = terminal::plain(markdown);
    // The end of each open tag, or `None` for one that was left out.
    let mut open = Vec::new();
    let parser = Parser::new_ext(&source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = parser.filter_map(|event| match event {
        Event::Start(tag) => {
            let tag = harmless(tag).filter(|_| open.len() < MAX_NESTING);
            open.push(tag.as_ref().map(Tag::to_end));
            tag.map(Event::Start)
        }
        Event::End(_) => open.pop().flatten().map(Event::End),
        // Again, since a character reference can name a hidden character.
        Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
            Some(Event::Text(text::reveal(&words).into()))
        }
        Event::SoftBreak | Event::HardBreak => Some(Event::HardBreak),
        Event::Code(_) | Event::Rule => Some(event),
        _ => None,
    });
    let mut rendered = String::new();
    html::push_html(&mut rendered, events);
    Safe(rendered)
}

/// `None` keeps only what is inside the tag.
fn harmless(tag: Tag<'_>) -> Option<Tag<'_>> {
    Some(match tag {
        Tag::Link { link_type, dest_url, id, .. } => {
            let scheme = if link_type == LinkType::Email { "mailto:" } else { "" };
            let url = Url::parse(&format!("{scheme}{dest_url}")).ok()?;
            matches!(url.scheme(), "http" | "https" | "mailto").then_some(())?;
            // The title shows where it really leads.
            Tag::Link {
                link_type: LinkType::Inline,
                dest_url: url.to_string().into(),
                title: url.to_string().into(),
                id,
            }
        }
        Tag::HtmlBlock | Tag::CodeBlock(_) => Tag::CodeBlock(CodeBlockKind::Indented),
        Tag::Heading { .. } => Tag::Heading { level: HeadingLevel::H2, id: None, classes: vec![], attrs: vec![] },
        // Alignment would be an inline style, which the content policy forbids.
        Tag::Table(columns) => Tag::Table(vec![Alignment::None; columns.len()]),
        Tag::Paragraph | Tag::BlockQuote(_) | Tag::List(_) | Tag::Item => tag,
        Tag::TableHead | Tag::TableRow | Tag::TableCell | Tag::Emphasis | Tag::Strong | Tag::Strikethrough => tag,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_images_and_other_links_become_text() {
        for (markdown, shown) in [
            ("a <b onclick=x>b</b>", "a &lt;b onclick=x&gt;b&lt;/b&gt;"),
            ("![chart](https://example.com/c.png)", "chart"),
            ("[a](JavaScript:alert(1)) [b](java&#9;script:x) [c](data:text/html,x)", "a b c"),
            ("[a](/sign-out) [b](//example.com) <file:///etc>", "a b file:///etc"),
            ("a&#x202e;b `c\u{202e}`", "a⟨U+202E⟩b <code>c⟨U+202E⟩</code>"),
            ("[a](HTTPS://example.com 'b')", r#"<a href="https://example.com/" title="https://example.com/">a</a>"#),
            ("<a@example.com>", r#"<a href="mailto:a@example.com" title="mailto:a@example.com">a@example.com</a>"#),
        ] {
            assert_eq!(render(markdown).0, format!("<p>{shown}</p>\n"));
        }
        assert_eq!(render("<script>x</script>").0, "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>\n");
    }

    #[test]
    fn nesting_is_limited_and_its_text_kept() {
        let rendered = render(&format!("{} deep", ">".repeat(10_000))).0;
        assert_eq!(rendered.matches("<blockquote>").count(), MAX_NESTING);
        assert!(rendered.contains("deep"));
    }
}
