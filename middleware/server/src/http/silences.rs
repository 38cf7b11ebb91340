//! Starting, listing and ending silences.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use eventloom_model::{BadInput, Duration, Name, Timestamp};
use eventloom_runtime::Node;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::alarms::author;
use super::{Problem, blocking, deleted, times};
use crate::caller::Caller;
use crate::definitions::document;
use crate::durability::silences::StoredSilence;
use crate::durability::stored::SILENCES;
use crate::health::KINDS;
use crate::wire::Time;
use crate::worker::Driver;
use crate::{Stream, Unstored};

const MOST_SILENCES: usize = 1_000;
const LONGEST_COMMENT: usize = 1_000;
/// How long a silence stays listed after its end, while there is room.
const SHOWN_AFTER: Duration = Duration::seconds(7 * 86_400);
const ALL: &str = "*";
const FORM: &str =
    r#"send JSON such as {"request": "thaw", "key": "north", "for": "2h", "comment": "defrost"}"#;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct NewSilence {
    /// A request's name, a kind of health alarm, or `*` for all. Without it, `key` is silenced in all requests.
    request: Option<String>,
    /// Only this instance.
    key: Option<String>,
    /// When the silence starts: by default now.
    from: Option<String>,
    /// A duration, in place of `until`.
    r#for: Option<String>,
    until: Option<String>,
    comment: Option<String>,
    /// The person who starts the silence. The token's name is always recorded too.
    by: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Silence)]
pub(super) struct ShownSilence {
    id: String,
    /// The silenced request, or `*` for all.
    request: String,
    #[schema(required)]
    key: Option<String>,
    from: Time,
    until: Time,
    /// `pending`, `active` or `expired`
    state: &'static str,
    comment: String,
    by: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SilenceList {
    /// The latest to end first.
    silences: Vec<ShownSilence>,
}

fn stored(driver: &Driver) -> BTreeMap<String, StoredSilence> {
    driver
        .kept(SILENCES)
        .into_iter()
        .filter_map(|(id, json)| Some((id, serde_json::from_value(json).ok()?)))
        .collect()
}

/// The stream that a token must cover.
fn stream(silence: &StoredSilence) -> String {
    match silence.request.as_deref() {
        Some(kind) if KINDS.contains(&kind) => Stream::Health.to_string(),
        request => Stream::of_alarms(request.unwrap_or(ALL)).to_string(),
    }
}

fn shown(id: String, silence: StoredSilence, now: Timestamp) -> ShownSilence {
    let (from, until) = (Timestamp(silence.from.unwrap_or(silence.created)), Timestamp(silence.until));
    ShownSilence {
        id,
        request: silence.request.as_deref().unwrap_or(ALL).to_owned(),
        key: silence.key.as_deref().map(str::to_owned),
        from: from.min(until).into(),
        until: until.into(),
        state: if until <= now {
            "expired"
        } else if silence.from > Some(now.0) {
            "pending"
        } else {
            "active"
        },
        comment: silence.comment,
        by: silence.by,
    }
}

fn store(driver: &Driver, changes: &[(&str, Option<&StoredSilence>)]) -> Result<(), Unstored> {
    driver.commit(|core, _| {
        for (id, silence) in changes {
            core.keep(SILENCES, id, silence.map(|silence| json!(silence)).as_ref());
            core.node_mut().set_silence((*id).into(), silence.map(StoredSilence::silence));
        }
    })
}

/// Refuses a silence that would cover nothing, since its author would assume that the alarm was silenced.
fn require_target(node: &Node, StoredSilence { request, key, .. }: &StoredSilence) -> Result<(), BadInput> {
    let has_key = |name: &str| key.is_none() || node.status().instance(name, key).is_some();
    let cause = match (request.as_deref(), key) {
        (Some(kind), _) if KINDS.contains(&kind) => return Ok(()),
        (Some(name), _) if node.request(name).is_none() => format!("there is no request \"{name}\""),
        (Some(name), Some(key)) if !has_key(name) => {
            format!("the request \"{name}\" has no instance \"{key}\"")
        }
        (None, Some(key))
            if !node.requests().any(|one| has_key(&one.name)) && node.catalog().find(key).is_none() =>
        {
            format!("no request has an instance \"{key}\"")
        }
        _ => return Ok(()),
    };
    Err(BadInput::new(cause, "give `request` and `key` as an alarm shows them"))
}

/// List the silences, with those that ended in the last week
#[utoipa::path(get, path = "/api/v1/silences", responses((status = 200, body = SilenceList)))]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
) -> Result<Json<SilenceList>, Problem> {
    blocking(move || {
        let (now, mut all) = (driver.clock().now(), Vec::from_iter(stored(&driver)));
        all.retain(|(_, one)| caller.may_use(&stream(one)) && Timestamp(one.until) + SHOWN_AFTER > now);
        all.sort_by_key(|(_, one)| std::cmp::Reverse(one.until));
        Ok(Json(SilenceList { silences: all.into_iter().map(|(id, one)| shown(id, one, now)).collect() }))
    })
    .await
}

/// Silence alarms for a time
#[utoipa::path(post, path = "/api/v1/silences", request_body = NewSilence, responses((status = 201, body = ShownSilence)))]
pub(super) async fn start(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    body: Bytes,
) -> Result<(StatusCode, Json<ShownSilence>), Problem> {
    let new: NewSilence = serde_json::from_value(document(&body)?)
        .map_err(|error| BadInput::new(format!("in the silence: {error}"), FORM))?;
    let (now, comment) = (driver.clock().now(), new.comment.unwrap_or_default());
    let from = new.from.map(|from| times::time("from", &from, now)).transpose()?.filter(|from| *from > now);
    let until = times::end(new.r#for.as_deref(), new.until.as_deref(), from.unwrap_or(now))?;
    let until = until.ok_or_else(|| BadInput::new("a silence needs an end, in `for` or `until`", FORM))?;
    if new.request.is_none() && new.key.is_none() {
        return Err(BadInput::new(
            "a silence needs `request` or `key`",
            r#"to silence all alarms, send "request": "*""#,
        )
        .into());
    }
    if comment.len() > LONGEST_COMMENT {
        return Err(
            BadInput::new(format!("`comment` is longer than {LONGEST_COMMENT} bytes"), "shorten it").into()
        );
    }
    let named = |name: &str| Name::from(eventloom_model::composed(name));
    let silence = StoredSilence {
        request: new.request.as_deref().filter(|request| *request != ALL).map(named),
        key: new.key.as_deref().map(named),
        created: now.0,
        from: from.map(|from| from.0),
        until: until.0,
        comment,
        by: author(&caller, new.by)?,
    };
    // A silence of all requests covers the health alarms too.
    let streams = [Some(stream(&silence)), silence.request.is_none().then(|| Stream::Health.to_string())];
    if let Some(stream) = streams.into_iter().flatten().find(|stream| !caller.may_use(stream)) {
        return Err(Problem::beyond_token(&stream));
    }
    blocking(move || {
        require_target(driver.core().node(), &silence)?;
        let (id, all) = (format!("{:016x}", crate::random()), stored(&driver));
        let margin = if all.len() < MOST_SILENCES { SHOWN_AFTER } else { Duration::ZERO };
        let old =
            all.iter().filter(|(_, one)| Timestamp(one.until) + margin <= now).map(|(id, _)| (&**id, None));
        let changes: Vec<_> = old.chain([(&*id, Some(&silence))]).collect();
        if all.len() >= MOST_SILENCES && changes.len() == 1 {
            return Err(BadInput::new(
                format!("there are {MOST_SILENCES} silences already"),
                "end some, or silence a whole request",
            )
            .into());
        }
        store(&driver, &changes)?;
        Ok((StatusCode::CREATED, Json(shown(id.clone(), silence.clone(), now))))
    })
    .await
}

/// End a silence now
#[utoipa::path(delete, path = "/api/v1/silences/{id}", params(("id" = String, Path)), responses((status = 204)))]
pub(super) async fn end(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    blocking(move || {
        let found = stored(&driver).remove(&id).filter(|one| caller.may_use(&stream(one)));
        let ended = found.map(|one| StoredSilence { until: one.until.min(driver.clock().now().0), ..one });
        ended.iter().try_for_each(|ended| store(&driver, &[(&id, Some(ended))]))?;
        deleted(ended.is_some(), "silence", &id)
    })
    .await
}
