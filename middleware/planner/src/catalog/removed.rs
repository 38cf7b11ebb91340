//! Planning as if some removed services were still there.

use eventloom_model::{Descriptions, ServiceId};

use super::Catalog;
use crate::names::Names;

impl Catalog {
    /// For the plans that rested on them before a restart. `registered` is what was last described.
    pub fn with_removed<T>(
        &mut self,
        removed: &[ServiceId],
        registered: &Descriptions,
        plan: impl FnOnce(&Self) -> T,
    ) -> T {
        let mut all = registered.clone();
        all.services.extend(removed.iter().filter_map(|id| self.entry(*id).service.as_deref().cloned()));
        let names = std::mem::replace(&mut self.names, Names::new(&all));
        let (ids, local_ids) = (self.ids.clone(), self.local_ids.clone());
        for &id in removed {
            self.ids.entry(self.entries[id.index()].id.clone()).or_insert(id);
            self.index_service(id);
        }
        let planned = plan(self);
        (self.names, self.ids, self.local_ids) = (names, ids, local_ids);
        self.providers.retain(|_, providers| {
            providers.retain(|provider| !removed.contains(&provider.service));
            !providers.is_empty()
        });
        planned
    }
}
