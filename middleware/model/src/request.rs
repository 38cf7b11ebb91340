//! A request: what to detect, and how good the answer must be.

use crate::{
    Bound, Duration, EngineKind, Feature, Metrics, Name, Notification, Overload, Pattern, Priority,
    Selection, Signal,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub name: Name,
    pub each: Option<Each>,
    pub pattern: Pattern,
    pub bounds: Vec<Bound>,
    /// All zero without `prefer`, and then all metrics weigh the same.
    pub weights: Metrics<f64>,
    pub strategy: Strategy,
    pub engine: EngineKind,
    /// Without it, each signal is read from one service.
    pub combine: Option<Combine>,
    /// `improve by 10%`: leave a plan that is within its bounds for one that costs this share less.
    pub margin: Option<f64>,
    /// How long a live server keeps an instant open for members that have not yet passed it.
    pub wait: Option<Duration>,
    pub priority: Priority,
    /// The overload policy. Without one nothing is shed, and little is deferred.
    pub overload: Option<Overload>,
    /// When an alarm ends. If set, each instance's run of matches is one alarm.
    pub clear: Option<Clear>,
    pub notification: Notification,
    /// As its author wrote it. To change any other field, start from [`Self::unwritten`].
    pub written: Option<Name>,
}

/// What ends an alarm.
#[derive(Clone, Debug, PartialEq)]
pub enum Clear {
    /// This much time with no match.
    After(Duration),
    /// A match of this pattern, in which the `for each` variable stands for the same feature.
    When(Pattern),
}

/// `for each $variable ...`
#[derive(Clone, Debug, PartialEq)]
pub struct Each {
    /// Without its `$`.
    pub variable: Name,
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Incremental,
    Local,
    Global,
    Never,
}

/// Which equivalent services a signal is the median of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// All that are live.
    Median,
    /// One, three or five, whichever is best within the bounds.
    Auto,
}

impl Request {
    pub fn new(name: &str, pattern: Pattern) -> Self {
        Self {
            // As its text will be read back, wherever the name came from.
            name: crate::composed(name).into(),
            each: None,
            pattern,
            bounds: Vec::new(),
            weights: Metrics::default(),
            strategy: Strategy::default(),
            engine: EngineKind::default(),
            combine: None,
            margin: None,
            wait: None,
            priority: Priority::default(),
            overload: None,
            clear: None,
            notification: Notification::default(),
            written: None,
        }
    }

    /// A copy whose fields may be changed. A query keeps its text, as the request language has no words for one.
    pub fn unwritten(&self) -> Self {
        Self { written: self.written.clone().filter(|_| self.pattern.query().is_some()), ..self.clone() }
    }

    /// A copy that gives the same matches, and raises no alarms.
    pub fn without_alarms(&self) -> Self {
        Self { clear: None, notification: Notification::default(), ..self.unwritten() }
    }

    /// Whether the two differ at most in how they are written.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        let meaning = |request: &Self| {
            let bounds =
                request.bounds.iter().map(|bound| Bound::new(bound.metric, bound.limit, bound.strict));
            Self { bounds: bounds.collect(), ..request.unwritten() }
        };
        meaning(self) == meaning(other)
    }

    /// The main pattern, and then that of `clear when`.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let clearing = if let Some(Clear::When(pattern)) = &self.clear { Some(pattern) } else { None };
        std::iter::once(&self.pattern).chain(clearing)
    }

    /// The signals of its [patterns](Self::patterns).
    pub fn signals(&self) -> impl Iterator<Item = &Signal> {
        self.patterns().flat_map(Pattern::signals)
    }

    /// Whether it reads a service or a request by its name.
    pub fn names_a_stream(&self) -> bool {
        self.signals().any(|signal| matches!(signal.feature, Feature::Stream(_)))
    }

    /// The SPARQL patterns that choose its features, each with the variable that names them.
    pub fn sparql_selections(&self) -> Vec<(Name, Name)> {
        let mut found = Vec::new();
        if let Some(each) = &self.each {
            found.extend(each.selection.matching.clone().map(|text| (each.variable.clone(), text)));
        }
        for signal in self.signals() {
            if let Feature::Among(selection) = &signal.feature {
                found.extend(selection.matching.clone().map(|text| ("feature".into(), text)));
            }
        }
        found
    }
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Incremental, Self::Local, Self::Global, Self::Never];

    pub fn name(self) -> &'static str {
        match self {
            Self::Incremental => "incremental",
            Self::Local => "local",
            Self::Global => "global",
            Self::Never => "never",
        }
    }
}

impl Combine {
    pub const ALL: [Self; 2] = [Self::Median, Self::Auto];

    pub fn name(self) -> &'static str {
        match self {
            Self::Median => "median",
            Self::Auto => "auto",
        }
    }
}
