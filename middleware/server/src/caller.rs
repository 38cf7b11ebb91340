//! Who is calling, and what they may do.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use eventloom_model::{BadInput, offered_request};
use eventloom_runtime::IN_PLACE_OF;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use utoipa::ToSchema;

use crate::config::Secret;
use crate::wildcard;

const SHORTEST_TOKEN: usize = 16;
/// The prefixes of stream names, other than `notices` and `health`.
const FAMILIES: [&str; 3] = ["services/", "requests/", "alarms/"];
/// Replaces a name that the caller may not see.
const HIDDEN: &str = "(hidden)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads.
    Viewer,
    /// Posts readings and quality updates, and reads nothing.
    Ingest,
    /// Does both, and manages services and requests.
    Operator,
    Admin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    role: Role,
    /// Only its digest is kept, so that every comparison is of equal lengths.
    #[serde(deserialize_with = "fingerprint")]
    secret: Digest,
    #[serde(default, deserialize_with = "streams")]
    streams: Option<Arc<[String]>>,
}

/// The caller's identity and permissions. A handler takes it as an argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Caller {
    /// The token's name. None on a server that has no tokens.
    pub name: Option<Arc<str>>,
    pub role: Role,
    streams: Option<Arc<[String]>>,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Ingest => "ingest",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self == Self::Operator && other != Self::Admin)
    }
}

impl Caller {
    /// The caller on a server that has no tokens.
    pub fn local() -> Self {
        Self { name: None, role: Role::Admin, streams: None }
    }

    /// Finds the caller by the presented token. Takes constant time, whichever token matches and however closely.
    pub fn identify(tokens: &BTreeMap<String, Token>, presented: &str) -> Option<Self> {
        let (presented, mut found) = (digest(&SHA256, presented.as_bytes()), None);
        for (name, token) in tokens {
            if verify_slices_are_equal(presented.as_ref(), token.secret.as_ref()).is_ok() {
                found = Some((name, token));
            }
        }
        let (name, token) = found?;
        Some(Self { name: Some(name.as_str().into()), role: token.role, streams: token.streams.clone() })
    }

    /// The patterns of the streams that it is limited to.
    pub fn streams(&self) -> Option<Arc<[String]>> {
        self.streams.clone()
    }

    pub fn is_limited(&self) -> bool {
        self.streams.is_some()
    }

    /// Whether the caller may use a stream: `services/ID`, `requests/NAME`, `alarms/NAME` or `notices`.
    pub fn may_use(&self, stream: &str) -> bool {
        self.streams.as_ref().is_none_or(|streams| wildcard::is_among(stream, streams))
    }

    /// Whether the caller may use the service with this full id.
    pub fn may_use_service(&self, id: &str) -> bool {
        !self.is_limited() || self.may_use(&format!("services/{id}"))
    }

    /// Whether the caller may see a plan's member, which is a service or a reused request.
    pub fn may_see_member(&self, id: &str) -> bool {
        match offered_request(id) {
            Some((name, _)) => self.may_use_request(&name),
            None => self.may_use_service(id),
        }
    }

    pub fn may_use_request(&self, name: &str) -> bool {
        !self.is_limited() || self.may_use(&format!("requests/{name}"))
    }

    /// An entry of a stream as this caller may see it. None for a notice about another stream.
    pub fn screen<'a>(&self, stream: &str, entry: &'a str) -> Option<Cow<'a, str>> {
        if !self.is_limited() {
            return Some(entry.into());
        }
        let mut entry: Value = serde_json::from_str(entry).ok()?;
        if stream == "notices" && !self.may_hear(&entry) {
            return None;
        }
        self.redact(&mut entry);
        if stream == "notices" && matches!(entry["type"].as_str(), Some("no_instance" | "clearing")) {
            // The detail is free text, and may name any service.
            entry["detail"] = HIDDEN.into();
        }
        if stream == "notices" && !self.may_use("services/*") {
            hide_comparison(&mut entry);
        }
        Some(entry.to_string().into())
    }

    fn may_hear(&self, notice: &Value) -> bool {
        let subject = notice["subject"].as_str().unwrap_or_default();
        match (notice["request"].as_str(), notice["type"].as_str().unwrap_or_default()) {
            (Some(request), _) => self.may_use_request(request),
            (None, "gap" | "no_instance" | "clearing") => self.may_use_request(subject),
            (
                None,
                "down" | "fault" | "up" | "quality_stream" | "disagreement" | "calibration" | "useless",
            ) => self.may_use_service(subject),
            (None, _) => false,
        }
    }

    /// Redacts the services that the caller may not see from a match, a plan change or a request's status.
    pub fn redact(&self, document: &mut Value) {
        let is_shown = |item: &Value| {
            let id = item.as_str().or(item["service"].as_str()).or(item["id"].as_str());
            id.is_some_and(|id| self.may_see_member(id))
        };
        match document {
            _ if !self.is_limited() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    match (name.as_str(), &mut *value) {
                        ("values", _) => continue,
                        (
                            "members" | "before" | "critical" | "stand_ins" | "services" | "evidence"
                            | "combines",
                            Value::Array(items),
                        ) => items.retain(is_shown),
                        ("detail", Value::String(detail)) => self.redact_dead(detail),
                        _ => {}
                    }
                    self.redact(value);
                }
            }
            _ => {}
        }
    }

    /// Redacts a request's detail, which lists its failed, outvoted or uncalibrated members.
    pub fn redact_dead(&self, detail: &mut String) {
        if let Some((start, dead)) = detail.split_once(IN_PLACE_OF) {
            let shown = dead.split(", ").map(|id| if self.may_see_member(id) { id } else { HIDDEN });
            *detail = format!("{start}{IN_PLACE_OF}{}", shown.collect::<Vec<_>>().join(", "));
        }
    }
}

/// Removes what a notice says about the services that its subject was compared with.
fn hide_comparison(notice: &mut Value) {
    let detail = notice["detail"].as_str().unwrap_or_default();
    notice["detail"] = match (notice["type"].as_str(), detail.split_once(" is outvoted by ")) {
        (Some("fault"), Some((field, _))) => format!("{field} is outvoted").into(),
        (Some("disagreement" | "calibration" | "useless"), _) => HIDDEN.into(),
        _ => return,
    };
}

/// Refuses two tokens with the same secret, since the caller's role would be ambiguous.
pub(crate) fn check(tokens: &BTreeMap<String, Token>) -> Result<(), BadInput> {
    let mut seen = BTreeMap::new();
    for (name, token) in tokens {
        if let Some(other) = seen.insert(token.secret.as_ref(), name) {
            let cause = format!("the tokens \"{other}\" and \"{name}\" have the same secret");
            return Err(BadInput::new(cause, "give each token its own secret"));
        }
    }
    Ok(())
}

fn fingerprint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
    let secret = Secret::deserialize(deserializer)?;
    match secret.expose().trim() {
        text if text.len() >= SHORTEST_TOKEN && text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(digest(&SHA256, text.as_bytes()))
        }
        _ => Err(de::Error::custom(format!(
            "a token needs {SHORTEST_TOKEN} or more ASCII characters and no spaces; make one with `openssl rand -hex 32`"
        ))),
    }
}

fn streams<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<[String]>>, D::Error> {
    let is_stream = |pattern: &String| {
        let named = FAMILIES.iter().find_map(|family| pattern.strip_prefix(family));
        ["notices", "health"].contains(&&**pattern) || named.is_some_and(wildcard::is_valid)
    };
    let patterns = Vec::<String>::deserialize(deserializer)?;
    if !patterns.is_empty() && patterns.iter().all(is_stream) {
        Ok(Some(patterns.into()))
    } else {
        Err(de::Error::custom(
            "this is not a list of streams; write services/ID, requests/NAME, alarms/NAME, health or notices, \
         where a name may end in *",
        ))
    }
}
