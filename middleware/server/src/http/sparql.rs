//! The SPARQL 1.1 Protocol.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use eventloom_semantic::Dataset;
use eventloom_text::{Charset, form_fields};

use super::access::Access;
use super::turns::Turns;
use super::{Problem, header, mime, services};
use crate::caller::{Caller, Role};
use crate::control::Control;
use crate::wall_clock;
use crate::worker::Driver;

const QUERY: [&str; 3] = ["query", "default-graph-uri", "named-graph-uri"];
const UPDATE: [&str; 3] = ["update", "using-graph-uri", "using-named-graph-uri"];

type Parameters = Vec<(String, String)>;

/// Run a SPARQL query, or with no parameters describe the endpoint
#[utoipa::path(get, path = "/sparql", tag = "registry",
    params(
        ("query" = Option<String>, Query),
        ("default-graph-uri" = Option<Vec<String>>, Query),
        ("named-graph-uri" = Option<Vec<String>>, Query),
    ),
    responses((status = 200, description = "The answer, in the form that `Accept` chooses")))]
pub(super) async fn by_get(
    State(driver): State<Arc<Driver>>,
    State(control): State<Arc<Control>>,
    State(turns): State<Turns>,
    caller: Caller,
    call: Parts,
) -> Result<Response, Problem> {
    let parameters = parameters(&call.uri)?;
    if parameters.is_empty() {
        let endpoint = turns.address(&call, "/sparql");
        return turns
            .read(caller, &call, move |reader, accept| Ok(reader.service_description(&endpoint, accept)?))
            .await;
    }
    if parameters.iter().any(|(name, _)| name == "update") {
        return Err(BadInput::new("an update cannot be sent with GET", "POST it").into());
    }
    perform(driver, control, turns, caller, call, parameters).await
}

/// Run a SPARQL query or update
#[utoipa::path(post, path = "/sparql", tag = "registry",
    params(
        ("default-graph-uri" = Option<Vec<String>>, Query),
        ("named-graph-uri" = Option<Vec<String>>, Query),
        ("using-graph-uri" = Option<Vec<String>>, Query),
        ("using-named-graph-uri" = Option<Vec<String>>, Query),
    ),
    request_body(content(
        (String = "application/sparql-query"),
        (String = "application/sparql-update"),
        (String = "application/x-www-form-urlencoded"),
    )),
    responses((status = 200, description = "The answer, or the services that the update changed")))]
pub(super) async fn by_post(
    State(driver): State<Arc<Driver>>,
    State(control): State<Arc<Control>>,
    State(turns): State<Turns>,
    caller: Caller,
    call: Parts,
    body: Bytes,
) -> Result<Response, Problem> {
    let (mut parameters, media_type) = (parameters(&call.uri)?, header(&call.headers, CONTENT_TYPE));
    let charset = mime::charset(media_type)?;
    match &*mime::essence(media_type) {
        "application/sparql-query" => parameters.push(("query".into(), charset.decode(&body)?.into())),
        "application/sparql-update" => parameters.push(("update".into(), charset.decode(&body)?.into())),
        "application/x-www-form-urlencoded" => parameters.extend(form_fields(&body, charset)?),
        other => {
            let remedy = "send application/sparql-query, application/sparql-update, or a form";
            let detail = format!("\"{other}\" is not SPARQL");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail, remedy));
        }
    }
    perform(driver, control, turns, caller, call, parameters).await
}

pub(super) fn parameters(uri: &Uri) -> Result<Parameters, Problem> {
    Ok(form_fields(uri.query().unwrap_or_default().as_bytes(), Charset::UTF_8)?)
}

/// Other parameters are ignored, as clients add their own, such as `format`.
async fn perform(
    driver: Arc<Driver>,
    control: Arc<Control>,
    turns: Turns,
    caller: Caller,
    call: Parts,
    parameters: Parameters,
) -> Result<Response, Problem> {
    let values = |wanted: &str| -> Vec<String> {
        parameters.iter().filter(|(name, _)| name == wanted).map(|(_, value)| value.clone()).collect()
    };
    // A form sends its empty fields too.
    let graphs = |name| values(name).into_iter().filter(|graph| !graph.is_empty()).collect::<Vec<_>>();
    let is_update = parameters.iter().any(|(name, _)| name == "update");
    let (own, other) = if is_update { (UPDATE, QUERY) } else { (QUERY, UPDATE) };
    let (Ok([text]), true) = (<[String; 1]>::try_from(values(own[0])), values(other[0]).is_empty()) else {
        let remedy =
            "give one, or POST the text itself as application/sparql-query or application/sparql-update";
        return Err(BadInput::new("the call must have exactly one `query` or `update`", remedy).into());
    };
    if let Some(at) = (1..3).find(|&at| !graphs(other[at]).is_empty()) {
        let cause = format!("`{}` does not go with `{}`", other[at], own[0]);
        return Err(BadInput::new(cause, format!("use `{}`", own[at])).into());
    }
    let dataset = Dataset { default: graphs(own[1]), named: graphs(own[2]) };
    if is_update {
        Access::Whole(Role::Admin).admit(&caller)?;
        let written = turns.write(move || Ok(control.write(|draft| draft.update_using(&text, &dataset))?));
        return Ok(services::changes(&written.await?).into_response());
    }
    turns
        .read(caller.clone(), &call, move |reader, accept| {
            let figures = |only: Option<&str>| super::live_figures::of(&driver, &caller, only);
            Ok(reader.query(&text, &dataset, accept, (&figures, wall_clock()))?)
        })
        .await
}
