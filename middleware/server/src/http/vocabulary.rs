//! The names that a request can use, for an editor to complete.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use eventloom_model::{Feature, Name, written_term};
use eventloom_planner::TermKind;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::words::Words;
use super::{Problem, blocking};
use crate::caller::Caller;
use crate::worker::Driver;

const USUAL_TERMS: usize = 50;
const MOST_TERMS: usize = 1_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    #[param(inline)]
    kind: Kind,
    /// Only the names that contain this text.
    q: Option<String>,
    /// Only the features, or the classes of features, at which this property is observed.
    property: Option<String>,
    /// The most names to list: by default 50, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Property,
    Feature,
    Class,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Vocabulary {
    /// The number of matching names, before `limit` is applied.
    total: usize,
    /// Those that begin with `q` come first.
    terms: Vec<Term>,
}

#[derive(Serialize, ToSchema)]
struct Term {
    #[schema(value_type = String)]
    name: Name,
    /// The name as it is written in a request.
    text: String,
    /// The services that observe it or, for a class, its features.
    count: usize,
    #[schema(required)]
    unit: Option<String>,
}

/// List the properties, features or classes that the registered sensors observe
#[utoipa::path(get, path = "/api/v1/vocabulary", params(Selection), responses((status = 200, body = Vocabulary)))]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Query(wanted): Query<Selection>,
) -> Result<Json<Vocabulary>, Problem> {
    let (words, property) = (Words::new(wanted.q.as_deref())?, wanted.property.map(Name::from));
    let kind = match wanted.kind {
        Kind::Property => TermKind::Property,
        Kind::Feature => TermKind::Feature,
        Kind::Class => TermKind::Class,
    };
    blocking(move || {
        let core = driver.core();
        let catalog = core.node().catalog();
        let mut terms = eventloom_planner::Term::list(catalog, kind, property.as_ref(), |id| {
            caller.may_use_service(&catalog.entry(id).id)
        });
        drop(core);
        terms.retain(|term| words.are_in(&term.name));
        terms.sort_by_cached_key(|term| (!words.begin(&term.name), term.name.clone()));
        let shown = terms.iter().take(wanted.limit.unwrap_or(USUAL_TERMS).min(MOST_TERMS)).map(|term| Term {
            name: term.name.clone(),
            text: match kind {
                TermKind::Feature => Feature::Named(term.name.clone()).to_string(),
                TermKind::Property | TermKind::Class => written_term(&term.name),
            },
            count: term.count,
            unit: term.unit.as_ref().map(|unit| unit.code().to_owned()),
        });
        Ok(Json(Vocabulary { total: terms.len(), terms: shown.collect() }))
    })
    .await
}
