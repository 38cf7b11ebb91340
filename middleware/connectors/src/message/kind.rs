//! Detects a message's format, by its media type or else by its content.

use eventloom_model::BadInput;
use eventloom_text::Charset;

use super::ngsi;
use crate::Format;
use crate::tree::{Content, Node, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// CSV, or JSON of no standard shape.
    Rows(Format),
    Xml,
    Form,
    SenMl,
    CloudEvents,
    Ngsi,
    LineProtocol,
    /// With its media type.
    Rdf(&'static str),
}

const RDF: [&str; 7] = [
    "text/turtle",
    "text/n3",
    "application/x-turtle",
    "application/n-triples",
    "application/rdf+xml",
    "application/trig",
    "application/n-quads",
];
const JSON_LD: &str = "application/ld+json";
const SENML_KEYS: [&str; 15] =
    ["bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"];

fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Whether the body is the whole CloudEvent, so that any `ce-` headers only repeat it.
pub(super) fn is_structured_event(media_type: &str) -> bool {
    essence(media_type).starts_with("application/cloudevents")
}

/// The charset that the media type or an XML declaration gives, or else that of the format.
pub(super) fn charset(media_type: &str, bytes: &[u8]) -> Result<Charset, BadInput> {
    if let Some(declared) = Charset::of_media_type(media_type)? {
        return Ok(declared);
    }
    let head = eventloom_text::head(bytes);
    let declaration = head.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>"));
    let label =
        declaration.and_then(|(inside, _)| inside.split_once("encoding")?.1.split(['"', '\'']).nth(1));
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    match label.filter(|label| !label.to_ascii_lowercase().starts_with("utf")) {
        Some(label) => Charset::named(label),
        None if Kind::by_syntax(&essence(media_type), &head) == Kind::Rows(Format::Csv) => {
            Ok(Charset::DETECTED)
        }
        None => Ok(Charset::UTF_8),
    }
}

/// Whether it is one line such as `station=mast&temperature=11.5`.
fn is_form(text: &str) -> bool {
    let is_key = |key: &str| !key.is_empty() && !key.contains([' ', ',', ';', '\t', '"']);
    let mut pairs = text.trim_end().split('&').filter(|pair| !pair.is_empty());
    // A second `=` shows pairs that are separated in some other way.
    text.contains('=')
        && !text.trim_end().contains(['\n', '\r'])
        && pairs.all(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            is_key(key) && !value.trim_end_matches('=').contains('=')
        })
}

impl Kind {
    /// Detects a message's format. `is_named` says that a mapping or an envelope gives the service.
    pub(super) fn of(media_type: &str, text: &str, is_named: bool) -> Self {
        let (essence, text) = (essence(media_type), text.trim_start());
        let kind = Self::by_syntax(&essence, text);
        if kind != Self::Rows(Format::Json) {
            return kind;
        }
        // MQTT has no media types, and NGSI has none of its own.
        let first = json::outline(text, |keys| keys.contains(&"specversion") || !keys.contains(&"service"));
        let standard = first.and_then(|first| Self::of_object(&first, text.starts_with('['), is_named));
        standard.unwrap_or(if essence == JSON_LD { Self::Rdf(JSON_LD) } else { kind })
    }

    /// Of JSON that is already parsed.
    pub(super) fn of_data(media_type: &str, data: &Node) -> Self {
        let is_list = matches!(data.content, Content::List(_));
        let is_flat = |first: &Node| first.members().iter().all(|member| member.value().is_some());
        let first = data.items().first();
        match first.and_then(|first| Self::of_object(first, is_list, true)) {
            _ if media_type.contains("senml") => Self::SenMl,
            Some(Self::SenMl) => Self::SenMl,
            // The event names the service of key-values.
            Some(Self::Ngsi) if !first.is_some_and(is_flat) => Self::Ngsi,
            _ => Self::Rows(Format::Json),
        }
    }

    /// All JSON that its media type does not name is taken for rows.
    fn by_syntax(essence: &str, text: &str) -> Self {
        if let Some(rdf) = RDF.into_iter().find(|rdf| *rdf == essence) {
            return Self::Rdf(rdf);
        }
        let (format, text) = (Format::from_media_type(essence), text.trim_start());
        let starts = |openings: &[&str]| openings.iter().any(|opening| text.starts_with(opening));
        match essence {
            _ if format == Some(Format::Csv) => Self::Rows(Format::Csv),
            super::LINE_PROTOCOL => Self::LineProtocol,
            "application/senml+json" | "application/sensml+json" => Self::SenMl,
            "application/cloudevents+json" | "application/cloudevents-batch+json" => Self::CloudEvents,
            _ if text.starts_with('{') || (text.starts_with('[') && !json::is_bracketed_text(text)) => {
                Self::Rows(Format::Json)
            }
            _ if essence.ends_with("/xml") || essence.ends_with("+xml") => Self::Xml,
            _ if starts(&["@prefix", "@base", "PREFIX ", "<http", "<urn:"]) => Self::Rdf(RDF[0]),
            _ if text.starts_with('<') => Self::Xml,
            // `curl --data` calls everything a form, so the media type proves nothing.
            _ if is_form(text) => Self::Form,
            _ => Self::Rows(format.unwrap_or_else(|| Format::sniff(text))),
        }
    }

    fn of_object(object: &Node, is_in_list: bool, is_named: bool) -> Option<Self> {
        let has = |keys: &[&str]| keys.iter().any(|key| object.member(key).is_some());
        let is_senml = || {
            let has_only_senml = object.members().iter().all(|member| SENML_KEYS.contains(&&*member.key));
            has(&["bn"])
                || (has(&["n"]) && has(&["v", "vs", "vb"]))
                || (has_only_senml
                    && has(&["n", "u", "bu", "bt"])
                    && has(&["v", "vs", "vb", "vd", "s", "bt"]))
        };
        if has(&["specversion"]) {
            Some(Self::CloudEvents)
        } else if has(&["service"]) {
            None
        } else if ngsi::is_document(object, is_named) {
            Some(Self::Ngsi)
        } else if has(&["@context", "@graph"]) {
            Some(Self::Rdf(JSON_LD))
        } else {
            (is_in_list && is_senml()).then_some(Self::SenMl)
        }
    }
}
