//! The OpenAPI document: the handlers' own annotations, and what they all share.

use std::sync::{Arc, LazyLock};

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::access::Access;
use crate::demo::Demo;
use crate::wire::schemas;

#[derive(OpenApi)]
#[openapi(components(schemas(schemas::Problem)))]
struct Shared;

static OF_SERVER: LazyLock<Value> = LazyLock::new(|| describe(false));
static OF_DEMO: LazyLock<Value> = LazyLock::new(|| describe(true));

/// The full document, including the routes that only a demo has.
pub fn whole() -> &'static Value {
    &OF_DEMO
}

fn describe(is_demo: bool) -> Value {
    let routes = OpenApiRouter::with_openapi(Shared::openapi()).merge(super::documented(is_demo));
    let mut document = json!(routes.into_openapi());
    document["info"] = json!({"title": "Eventloom", "version": env!("CARGO_PKG_VERSION")});
    // A status extends it with `allOf`, which a closed schema would not allow.
    document["components"]["schemas"]["Subscription"]
        .as_object_mut()
        .and_then(|schema| schema.remove("additionalProperties"));
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    for (route, mut methods) in std::mem::take(document["paths"].as_object_mut().expect("there are routes")) {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            complete(operation, method, &route);
        }
        // OpenAPI has no way to say that a parameter may hold slashes.
        document["paths"][route.replace('*', "")] = methods;
    }
    document
}

/// Describe every route
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, body = Object)))]
pub(super) async fn document(State(demo): State<Option<Arc<Demo>>>) -> Json<&'static Value> {
    Json(if demo.is_some() { &OF_DEMO } else { &OF_SERVER })
}

fn complete(operation: &mut Value, method: &str, route: &str) {
    // Handlers of different modules share names such as `list`.
    let words = route.trim_start_matches("/api/v1").split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    operation["operationId"] = [&[method], &words[..]].concat().join("_").into();
    operation["tags"] = json!([words.first().filter(|_| route.starts_with("/api/")).unwrap_or(&"server")]);
    for parameter in operation.get_mut("parameters").and_then(Value::as_array_mut).into_iter().flatten() {
        parameter["name"] = parameter["name"].as_str().map(|name| name.trim_start_matches('*')).into();
    }
    let access = Access::of(&method.to_uppercase(), route);
    if let Access::Screened(role) | Access::Whole(role) = access {
        operation["security"] = json!([{"token": [role.name()]}]);
        operation["x-limited-tokens"] = matches!(access, Access::Screened(_)).into();
    }
    operation["responses"]["default"] = json!({
        "description": "A refusal or a failure",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    for (_, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        if response["description"].is_null() {
            response["description"] = "".into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::whole;
    use crate::http::access::ROUTES;

    #[test]
    fn every_route_that_has_a_role_exists() {
        for (method, route, _) in ROUTES {
            assert!(
                whole()["paths"][route.replace('*', "")][method.to_lowercase()].is_object(),
                "{method} {route}"
            );
        }
    }
}
