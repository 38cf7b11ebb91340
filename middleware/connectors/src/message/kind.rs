//! Telling a message's format, by its media type or else by its content.

use crate::Format;
use crate::tree::Node;
use crate::tree::json::first_object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind<'a> {
    /// CSV, or JSON of no standard shape.
    Rows(Option<Format>),
    Xml,
    SenMl,
    CloudEvents,
    Ngsi,
    /// With its media type.
    Rdf(&'a str),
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

impl Kind<'_> {
    pub(super) fn of(media_type: &str, text: &str) -> Self {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        if let Some(rdf) = RDF.into_iter().find(|rdf| *rdf == essence) {
            return Self::Rdf(rdf);
        }
        let (format, text) = (Format::from_media_type(&essence), text.trim_start());
        match essence.as_str() {
            _ if format == Some(Format::Csv) => Self::Rows(format),
            "application/senml+json" | "application/sensml+json" => Self::SenMl,
            "application/cloudevents+json" | "application/cloudevents-batch+json" => Self::CloudEvents,
            _ if text.starts_with(['{', '[']) => Self::of_json(text).unwrap_or(match essence.as_str() {
                JSON_LD => Self::Rdf(JSON_LD),
                _ => Self::Rows(format),
            }),
            _ if essence.ends_with("/xml") || essence.ends_with("+xml") => Self::Xml,
            _ if ["@prefix", "@base", "PREFIX ", "<http", "<urn:"]
                .iter()
                .any(|start| text.starts_with(start)) =>
            {
                Self::Rdf(RDF[0])
            }
            _ if text.starts_with('<') => Self::Xml,
            _ => Self::Rows(format),
        }
    }

    /// Of JSON that is already parsed.
    pub(super) fn of_data(media_type: &str, data: &Node) -> Self {
        match data.text_of("type") {
            _ if media_type.contains("senml") => Self::SenMl,
            Some("Notification") => Self::Ngsi,
            _ => Self::Rows(Some(Format::Json)),
        }
    }

    /// MQTT has no media types, and NGSI-LD has none of its own.
    fn of_json(text: &str) -> Option<Self> {
        let members = first_object(text);
        let get = |key: &str| members.iter().find(|(name, _)| name == key).map(|(_, value)| value.get());
        let has = |keys: &[&str]| keys.iter().any(|key| get(key).is_some());
        let is_property = |text: &str| {
            text.starts_with(['{', '['])
                && first_object(text)
                    .iter()
                    .any(|(key, value)| key == "type" && value.get() == "\"Property\"")
        };
        let is_entity =
            || has(&["id"]) && has(&["type"]) && members.iter().any(|(_, value)| is_property(value.get()));
        match () {
            _ if has(&["specversion"]) => Some(Self::CloudEvents),
            _ if has(&["service"]) => None,
            _ if (get("type") == Some("\"Notification\"") && has(&["data"])) || is_entity() => {
                Some(Self::Ngsi)
            }
            _ if has(&["@context", "@graph"]) => Some(Self::Rdf(JSON_LD)),
            _ if text.starts_with('[') && (has(&["bn"]) || (has(&["n"]) && has(&["v", "vs", "vb"]))) => {
                Some(Self::SenMl)
            }
            _ => None,
        }
    }
}
