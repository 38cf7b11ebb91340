//! The SPARQL 1.1 Protocol.

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use eventloom_connectors::decode_text;
use eventloom_model::BadInput;
use eventloom_semantic::{QueryError, ServiceFigures};

use super::access::Access;
use super::{Api, Problem, header, services};
use crate::caller::{Caller, Role};
use crate::wall_clock;

enum Operation {
    Query(String),
    Update(String),
}

#[utoipa::path(get, path = "/sparql")]
pub(super) async fn by_get(
    State(api): State<Api>,
    RawQuery(form): RawQuery,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    match from_form(form.unwrap_or_default().as_bytes())? {
        Operation::Update(_) => Err(BadInput::new("an update cannot be sent with GET", "POST it").into()),
        query => perform(api, query, headers).await,
    }
}

#[utoipa::path(post, path = "/sparql", request_body = String)]
pub(super) async fn by_post(
    State(api): State<Api>,
    caller: Caller,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    let media_type =
        header(&headers, CONTENT_TYPE).split(';').next().unwrap_or_default().trim().to_lowercase();
    let operation = match media_type.as_str() {
        "application/sparql-query" => Operation::Query(decode_text(&body)?.into_owned()),
        "application/sparql-update" => Operation::Update(decode_text(&body)?.into_owned()),
        "application/x-www-form-urlencoded" => from_form(&body)?,
        _ => {
            let remedy = "send application/sparql-query, application/sparql-update, or a form";
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("\"{media_type}\" is not SPARQL"),
                remedy,
            ));
        }
    };
    if matches!(operation, Operation::Update(_)) {
        Access::Whole(Role::Admin).admit(&caller)?;
    }
    perform(api, operation, headers).await
}

fn from_form(form: &[u8]) -> Result<Operation, BadInput> {
    let mut operations = form_urlencoded::parse(form).filter_map(|(name, text)| match &*name {
        "query" => Some(Operation::Query(text.into_owned())),
        "update" => Some(Operation::Update(text.into_owned())),
        _ => None,
    });
    operations.next().filter(|_| operations.next().is_none()).ok_or_else(|| {
        let remedy =
            "give one, or POST the text itself as application/sparql-query or application/sparql-update";
        BadInput::new("the call must have exactly one `query` or `update` parameter", remedy)
    })
}

async fn perform(api: Api, operation: Operation, headers: HeaderMap) -> Result<Response, Problem> {
    api.call(move |driver| {
        let query = match operation {
            Operation::Query(query) => query,
            Operation::Update(update) => {
                return Ok(
                    services::changes(&driver.write(|registry| registry.update(&update))?).into_response()
                );
            }
        };
        let mut live = Vec::new();
        if driver.registry.needs_live(&query) {
            let node = &driver.core().node;
            live.extend(node.catalog().services().map(|(id, service)| ServiceFigures {
                id: service.id.clone(),
                status: node.condition(id),
                figures: node.catalog().entry(id).figures,
            }));
        }
        let accept = Some(header(&headers, ACCEPT)).filter(|accept| !accept.is_empty());
        match driver.registry.query(&query, accept, &live, wall_clock()) {
            Ok(answer) => Ok(([(CONTENT_TYPE, answer.media_type)], answer.body).into_response()),
            Err(QueryError::Invalid(error)) => Err(error.into()),
            Err(QueryError::NotAcceptable(error)) => {
                Err(Problem::of_input(StatusCode::NOT_ACCEPTABLE, error))
            }
            Err(QueryError::TooCostly(error)) => {
                Err(Problem::of_input(StatusCode::UNPROCESSABLE_ENTITY, error))
            }
        }
    })
    .await
}
