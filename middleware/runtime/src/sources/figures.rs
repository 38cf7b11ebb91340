//! An optional figure for each metric. Nothing is allocated until one is set.

use eventloom_model::{Figure, Metric, Metrics};

#[derive(Default)]
pub(super) struct Figures(Option<Box<Metrics<Option<Figure>>>>);

impl Figures {
    #[inline]
    pub fn get(&self, metric: Metric) -> Option<Figure> {
        self.0.as_ref()?[metric]
    }

    pub fn set(&mut self, metric: Metric, figure: Option<Figure>) {
        if figure.is_some() || self.0.is_some() {
            self.0.get_or_insert_default()[metric] = figure;
        }
    }

    pub fn all(&self) -> Metrics<Option<Figure>> {
        self.0.as_deref().copied().unwrap_or_default()
    }
}

impl From<Metrics<Option<Figure>>> for Figures {
    fn from(all: Metrics<Option<Figure>>) -> Self {
        Self(all.0.iter().any(Option::is_some).then(|| all.into()))
    }
}
