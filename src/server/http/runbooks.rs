//! `docs/runbooks.md` as a page. Each problem links to it, and the link must work where no other host is in reach.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

const MARKDOWN: &str = include_str!("../../../docs/runbooks.md");

const HEAD: &str = r#"<!doctype html><html lang="en"><meta charset="utf-8"><title>Runbooks - Waypost</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<link rel="stylesheet" href="status.css"><body class="prose"><a href=".">Status</a>"#;

pub fn page() -> String {
    let mut leaves_page = false;
    let events = Parser::new_ext(MARKDOWN, Options::ENABLE_TABLES).into_offset_iter().map(
        |(event, source)| match event {
            Event::Start(Tag::Heading { level, classes, attrs, .. }) => Event::Start(Tag::Heading {
                level,
                id: Some(anchor(&MARKDOWN[source]).into()),
                classes,
                attrs,
            }),
            // The server has no other page of the manual, so it only names them.
            Event::Start(Tag::Link { dest_url, .. }) if !dest_url.starts_with('#') => {
                leaves_page = true;
                Event::InlineHtml(format!(r#"<span title="docs/{dest_url}">"#).into())
            }
            Event::End(TagEnd::Link) if std::mem::take(&mut leaves_page) => {
                Event::InlineHtml("</span>".into())
            }
            event => event,
        },
    );
    let mut page = HEAD.to_owned();
    html::push_html(&mut page, events);
    page
}

/// As GitHub makes it, so that the file's links work in both places.
fn anchor(heading: &str) -> String {
    let words = heading.replace(|letter: char| !letter.is_alphanumeric() && !" -_".contains(letter), "");
    words.trim().to_lowercase().replace(' ', "-")
}
