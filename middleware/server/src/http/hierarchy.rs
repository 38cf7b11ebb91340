//! The reuse hierarchy, a part at a time.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use eventloom_model::{BadInput, ServiceId, Shape};
use eventloom_planner::{Excerpt, Focus, Link, Stack};
use eventloom_runtime::Node;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::directory::ServiceKind;
use super::words::Words;
use super::{Problem, blocking};
use crate::wire::ServiceStatus;
use crate::worker::Driver;

const USUAL_NODES: usize = 60;
const MOST_NODES: usize = 500;
const HIGHEST_STACK: usize = 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// A node's id, a service's id, `request/NAME` or `request/NAME/KEY`.
    focus: Option<String>,
    /// Words that are all part of a signal, or of the id of a service or a request.
    q: Option<String>,
    /// The most nodes to show: by default 60, and at most 500.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Hierarchy {
    /// The number of nodes in the whole hierarchy.
    total: usize,
    /// Whether the limit left out some that belong here.
    truncated: bool,
    nodes: Vec<HierarchyNode>,
    edges: Vec<HierarchyEdge>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum NodeKind {
    Signal,
    Pattern,
}

/// A class of equivalents.
#[derive(Serialize, ToSchema)]
struct HierarchyNode {
    id: String,
    kind: NodeKind,
    text: String,
    /// Whether it is the focus, or matches the search.
    hit: bool,
    in_use: bool,
    /// At most 10 of its services, those in use first.
    services: Vec<Equivalent>,
    service_count: usize,
    /// How many neighbours it has below (`parts`) and above (`wholes`), whether they are shown or not.
    parts: usize,
    wholes: usize,
}

#[derive(Serialize, ToSchema)]
struct Equivalent {
    id: String,
    kind: ServiceKind,
    status: ServiceStatus,
    in_use: bool,
}

/// An edge: the `whole` node can be built from the `part` node.
#[derive(Serialize, ToSchema)]
struct HierarchyEdge {
    whole: String,
    part: String,
    /// Whether a running plan uses this edge.
    in_use: bool,
    /// False if a plan skips intermediate nodes with this edge.
    direct: bool,
}

/// Show what can be built from what: around a focus or a search, or else the running plans
#[utoipa::path(get, path = "/api/v1/hierarchy", params(Selection), responses((status = 200, body = Hierarchy)))]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    Query(wanted): Query<Selection>,
) -> Result<Json<Hierarchy>, Problem> {
    let words = Words::new(wanted.q.as_deref())?;
    if wanted.focus.is_some() && !words.is_empty() {
        return Err(BadInput::new("both `focus` and `q` are given", "leave one out").into());
    }
    blocking(move || {
        let (core, passes) = (driver.core(), |text: &str| words.are_in(text));
        let (node, catalog) = (core.node(), core.node().catalog());
        let focus = match wanted.focus.as_deref() {
            Some(name) => Focus::On(catalog.find(name).map_or(name, |id| &catalog.entry(id).id)),
            None if words.is_empty() => Focus::Plans,
            None => Focus::Search(&passes),
        };
        let limit = wanted.limit.unwrap_or(USUAL_NODES).min(MOST_NODES);
        let excerpt = Excerpt::new(catalog, &focus, limit, |id| node.status().users(id).next().is_some());
        Ok(Json(Hierarchy {
            total: excerpt.total,
            truncated: excerpt.truncated,
            nodes: excerpt.classes.into_iter().map(|stack| stacked(node, stack)).collect(),
            edges: excerpt.links.into_iter().map(edge).collect(),
        }))
    })
    .await
}

fn id(shape: Shape) -> String {
    format!("{:032x}", shape.0)
}

fn stacked(node: &Node, stack: Stack) -> HierarchyNode {
    let equivalent = |&(id, in_use): &(ServiceId, bool)| Equivalent {
        id: node.status().public_id(id),
        kind: ServiceKind::of(node.catalog().entry(id).service.as_deref()),
        status: ServiceStatus::of(node, id),
        in_use,
    };
    HierarchyNode {
        id: id(stack.shape),
        kind: if stack.is_signal { NodeKind::Signal } else { NodeKind::Pattern },
        text: stack.text,
        hit: stack.is_hit,
        in_use: stack.services.iter().any(|(_, in_use)| *in_use),
        services: stack.services.iter().take(HIGHEST_STACK).map(equivalent).collect(),
        service_count: stack.services.len(),
        parts: stack.parts,
        wholes: stack.wholes,
    }
}

fn edge(link: Link) -> HierarchyEdge {
    HierarchyEdge { whole: id(link.whole), part: id(link.part), in_use: link.in_use, direct: link.is_direct }
}
