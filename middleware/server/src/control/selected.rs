//! The features that requests select by SPARQL.

use eventloom_model::{BadInput, Name};
use eventloom_runtime::Node;
use eventloom_semantic::Registry;

/// What SPARQL selections have chosen: each one's variable, its text and its features.
pub(crate) struct Selected(Vec<(Name, Name, Vec<Name>)>);

impl Selected {
    /// Runs the selections, each a variable and a text.
    pub fn of(registry: &Registry, selections: Vec<(Name, Name)>) -> Result<Self, BadInput> {
        let features = |(variable, text): (Name, Name)| {
            registry.select_features(&variable, &text).map(|features| (variable, text, features))
        };
        selections.into_iter().map(features).collect::<Result<_, _>>().map(Self)
    }

    pub fn hand_to(self, node: &mut Node) {
        self.0
            .into_iter()
            .for_each(|(variable, text, features)| node.handle_selection(variable, text, features));
    }
}
