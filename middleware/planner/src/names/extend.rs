//! Taking in more names without grouping them all again, where that gives what [`Names::new`] would.

use std::collections::BTreeSet;

use eventloom_model::{Descriptions, FeatureFacts, Name, Vocabulary, is_iri, local_name};

use super::{Names, Synonyms};

/// All that an addition can have changed. Both are by their chosen names.
#[derive(Debug, Default)]
pub struct Scope {
    /// Those that are new, or have gained a source or a fact.
    pub(crate) features: BTreeSet<Name>,
    /// The properties and classes that are new.
    pub(crate) terms: BTreeSet<Name>,
}

impl Synonyms {
    /// Its chosen name, and whether it is new. None if it could join groups, split one, or come first in its own.
    fn admit(&mut self, name: &Name, is_observed: bool) -> Option<(Name, bool)> {
        let (chosen, is_new) = match self.get(name) {
            Some(chosen) if chosen == name => (name.clone(), false),
            Some(chosen) if !is_iri(name) && self.observed.contains(chosen) => (chosen.clone(), false),
            Some(_) => return None,
            None => {
                let ending = local_name(name);
                if is_iri(ending) || self.chosen.contains_key(ending) || self.shared.contains_key(ending) {
                    return None;
                }
                self.chosen.extend([(name.clone(), name.clone()), (ending.into(), name.clone())]);
                (name.clone(), true)
            }
        };
        self.observed.extend(is_observed.then(|| chosen.clone()));
        Some((chosen, is_new))
    }
}

impl Names {
    /// None if a known name might come to mean something else. The names must then be made anew.
    pub fn extend(&mut self, added: &Descriptions) -> Option<Scope> {
        let Vocabulary { features, same, equivalent, subclasses } = &added.vocabulary;
        if [same, equivalent, subclasses].iter().any(|pairs| !pairs.is_empty()) {
            return None;
        }
        let mut scope = Scope::default();
        for observed in added.services.iter().flat_map(|service| service.observed()) {
            self.admit_feature(&observed.feature, true, &mut scope)?;
            self.admit_term(&observed.property, true, &mut scope)?;
        }
        for (name, facts) in features {
            self.admit_facts(name, facts, &mut scope)?;
        }
        Some(scope)
    }

    fn admit_feature(&mut self, name: &Name, is_observed: bool, scope: &mut Scope) -> Option<Name> {
        let (chosen, _) = self.features.admit(name, is_observed)?;
        self.facts.entry(chosen.clone()).or_default();
        scope.features.insert(chosen.clone());
        Some(chosen)
    }

    fn admit_term(&mut self, name: &Name, is_observed: bool, scope: &mut Scope) -> Option<()> {
        let (chosen, is_new) = self.terms.admit(name, is_observed)?;
        scope.terms.extend(is_new.then_some(chosen));
        Some(())
    }

    fn admit_facts(&mut self, name: &Name, facts: &FeatureFacts, scope: &mut Scope) -> Option<()> {
        let chosen = self.admit_feature(name, false, scope)?;
        facts.classes.iter().try_for_each(|class| self.admit_term(class, false, scope))?;
        let classes: Vec<Name> = facts.classes.iter().flat_map(|class| self.with_wider(class)).collect();
        let ours = self.facts.get_mut(&chosen)?;
        ours.classes.extend(classes);
        let Some(place) = facts.place else { return Some(()) };
        match self.places.twin(place) {
            Some((known, feature)) => (*known == place && feature == name).then_some(()),
            None if ours.place.is_some() => None,
            None => {
                ours.place = Some(place);
                self.places.insert(place, name.clone());
                Some(())
            }
        }
    }
}
