//! The bodies that Slack's and Microsoft Teams' incoming webhooks take.

use serde_json::{Value, json};

use super::digest::Digest;

/// Slack reads `<…>` as a mention or a link even where `mrkdwn` is off.
pub(super) fn slack(digest: &Digest) -> Value {
    let text = format!("{}\n{}", digest.title, digest.body());
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

/// An Adaptive Card. Teams reads Markdown in a `TextBlock` and in facts, but not in a `TextRun`.
pub(super) fn teams(digest: &Digest) -> Value {
    let block = |text: &str, weight: &str, spacing: &str| json!({"type": "RichTextBlock", "spacing": spacing, "inlines": [{"type": "TextRun", "text": text, "weight": weight}]});
    let lines = digest.paragraphs.iter().flat_map(|lines| lines.iter().enumerate());
    let lines = lines.map(|(at, line)| block(line, "default", if at == 0 { "default" } else { "none" }));
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": Value::from_iter([block(&digest.title, "bolder", "default")].into_iter().chain(lines)),
        "actions": [{"type": "Action.OpenUrl", "title": "Open in Eventloom", "url": digest.link}],
    });
    let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
    json!({"type": "message", "attachments": [attachment]})
}
