//! Instances' timelines in storage: a stream for each request, to which every new point and change is appended once.

use std::io;
use std::sync::Arc;

use eventloom_model::{Name, Timestamp};
use eventloom_planner::{Branch, Catalog};
use eventloom_runtime::{Node, PlanTree, Stage, State, Timeline, Turn};
use eventloom_storage::Change;
use serde::{Deserialize, Serialize};

use super::recovery::visit_entries;
use super::stored::{self, StoredQuality, StoredTurn};
use crate::worker::LocalStore;

/// What has been added to one instance's timeline. Its names are part of the stored format.
#[derive(Serialize, Deserialize)]
struct Addition {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Name>,
    /// Each with its time, its plan, its state and its quality.
    points: Vec<(i64, u32, String, StoredQuality)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changes: Vec<StoredChange>,
}

#[derive(Serialize, Deserialize)]
struct StoredChange {
    plan: u32,
    members: Vec<Name>,
    turn: StoredTurn,
    old: Option<Vec<StoredBranch>>,
    new: Vec<StoredBranch>,
}

/// Its text, its services and the number of its operands, which come before it. A flat list has no limit of depth.
type StoredBranch = (String, Vec<Name>, usize);

/// The name of a request's timeline stream. It is not a [`Stream`](crate::Stream), since nobody reads it by cursor.
pub(crate) fn timeline_stream(request: &str) -> String {
    format!("timeline/{request}")
}

/// The change that stores what has been `added` to an instance's timeline.
pub(crate) fn append(node: &Node, request: &str, key: Option<Name>, added: Timeline) -> Change {
    let point = |stage: &Stage| {
        (stage.time.0, stage.plan, stage.state.name().to_owned(), stored::quality(&stage.quality))
    };
    let change = |Turn { change, old, new }| StoredChange {
        plan: change.number,
        members: change.members.clone(),
        turn: StoredTurn::of(change),
        old: old.map(|old| flat(&old, node.catalog())),
        new: flat(&new, node.catalog()),
    };
    let (points, changes) =
        (added.stages.iter().map(point).collect(), added.turns.into_iter().map(change).collect());
    let text = stored::text(&Addition { key, points, changes });
    Change::Append { stream: timeline_stream(request), time: node.now(), text }
}

/// Restores the instances' timelines to a node that has just been recovered.
pub(crate) fn restore_timelines(storage: &dyn LocalStore, node: &mut Node) -> io::Result<()> {
    let requests: Vec<_> = node.requests().map(|request| request.name.clone()).collect();
    for request in requests {
        let stream = timeline_stream(&request);
        let after = storage.last(&stream).saturating_sub(node.status().timeline_capacity(&request) as u64);
        visit_entries(storage, &stream, after, |text| {
            let Addition { key, points, changes } = stored::parse(&stream, text)?;
            let turn = |StoredChange { plan, members, turn, old, new }| {
                let change = turn.change(&request, &key, plan, members)?;
                Some(Turn { change, old: old.and_then(nested), new: nested(new)? })
            };
            let turns = changes.into_iter().filter_map(turn).collect();
            node.checkpointer().restore_timeline(
                &request,
                &key,
                points.into_iter().filter_map(stage).collect(),
                turns,
            );
            Ok(())
        })?;
    }
    Ok(())
}

fn stage((time, plan, state, quality): (i64, u32, String, StoredQuality)) -> Option<Stage> {
    let state = [State::Ok, State::Degraded, State::Blind].into_iter().find(|one| one.name() == state)?;
    Some(Stage { time: Timestamp(time), plan, state, quality: stored::quality_of(quality) })
}

fn flat(tree: &PlanTree, catalog: &Catalog) -> Vec<StoredBranch> {
    fn add(branch: &Branch, out: &mut Vec<StoredBranch>) {
        branch.operands.iter().for_each(|operand| add(operand, out));
        out.push((branch.text.clone(), branch.services.clone(), branch.operands.len()));
    }
    let mut out = Vec::new();
    add(&tree.branch(catalog), &mut out);
    out
}

fn nested(flat: Vec<StoredBranch>) -> Option<PlanTree> {
    let mut done = Vec::new();
    for (text, services, operands) in flat {
        let operands = done.split_off(done.len().checked_sub(operands)?);
        done.push(Branch { text, services, operands });
    }
    done.pop().map(|root| PlanTree::Restored(Arc::new(root)))
}
