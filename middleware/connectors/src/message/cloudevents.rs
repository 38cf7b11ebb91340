//! CloudEvents 1.0: the envelope gives a service, a time and an id, and the data are read like any message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::kind::Kind;
use super::payload::Payload;
use super::sample::time_of;
use super::{Envelope, MAX_NAME, Message, Sink};
use crate::row::Flaw;
use crate::spelling::shown;
use crate::tree::{Content, Node};

fn broken(reason: impl Into<String>) -> Flaw {
    Flaw::new("broken CloudEvent", reason)
}

pub(super) fn open(outer: &Envelope, attribute: impl Fn(&str) -> Option<String>) -> Result<Envelope, Flaw> {
    let needed = |name| attribute(name).ok_or_else(|| broken(format!("the event has no `{name}`; add it")));
    let (version, source, id) = (needed("specversion")?, needed("source")?, needed("id")?);
    if ["source", "id", "subject", "type"]
        .into_iter()
        .filter_map(&attribute)
        .any(|text| text.len() > MAX_NAME)
    {
        return Err(broken(format!("an attribute is longer than {MAX_NAME} bytes; shorten it")));
    }
    if !version.starts_with("1.") {
        return Err(broken(format!("version `{}` is unknown; send 1.0", shown(&version))));
    }
    let parse = |text: String| time_of("time", &text, None);
    let offered = ["source", "subject", "type"]
        .into_iter()
        .filter_map(|name| Some((format!("ce-{name}"), attribute(name)?)));
    Ok(Envelope {
        variables: outer.variables.iter().cloned().chain(offered).collect(),
        time: attribute("time").map(parse).transpose()?.or(outer.time),
        states_time: attribute("time").is_some(),
        id: Some(format!("{source}\n{id}")),
        service: attribute("subject").or(Some(source)),
    })
}

/// A header's value is percent-encoded.
pub(super) fn unescape(value: &str) -> String {
    percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()
}

/// One event in structured mode.
pub(super) fn read(event: &Node, outer: Payload, sink: Sink) -> Result<(), Flaw> {
    let envelope = open(outer.envelope(), |name| event.text_of(name).map(str::to_owned))?;
    let (payload, media_type) =
        (outer.within(&envelope), event.text_of("datacontenttype").unwrap_or_default());
    // Lines within the data mean nothing in the message.
    let mut relined = |row: crate::Row<_>| sink(row.on_line(event.line));
    let outcome = match (event.member("data"), event.text_of("data_base64")) {
        (_, Some(encoded)) => {
            let body = &STANDARD
                .decode(encoded)
                .map_err(|_| broken("`data_base64` is not Base64; encode it again"))?;
            let text = Message { body, media_type, ..Message::default() }.text();
            text.and_then(|text| payload.read(&text, media_type, &mut relined))
        }
        (Some(Node { content: Content::Text(text, _), .. }), _) => {
            payload.read(text, media_type, &mut relined)
        }
        (Some(data @ Node { content: Content::List(_) | Content::Map(_), .. }), _) => {
            payload.trees(std::slice::from_ref(data), Kind::of_data(media_type, data), sink);
            Ok(())
        }
        _ => return Err(broken("the event has no `data`; put the readings there")),
    };
    outcome.map_err(|bad| broken(format!("in its data: {}; {}", bad.cause, bad.remedy)))
}
