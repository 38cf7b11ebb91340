//! What events and quality updates share: finding each row's service.

use eventloom_model::{BadInput, ServiceId};
use rustc_hash::FxHashMap;

use crate::records::{self, Columns, Expected, Fit, Interpreter, Record, has};
use crate::router::{NOT_REGISTERED, Route};
use crate::row::Flaw;
use crate::row_units::RowUnits;
use crate::spelling::{listed, shown};
use crate::window::Window;
use crate::{Format, IdTemplate, Router, Row};

/// A longer text is not taken for the id of a new device.
const LONGEST_ID: usize = 200;
const NAME_THE_SERVICE: &str =
    "name the service in a field `service`, or build its id from other fields with --service-id";

/// What rows mean: events or quality updates.
pub(crate) trait Meaning: Sync {
    type Item: Send;
    /// Where one service's fields are, in one layout.
    type Positions;

    /// Asked only of a header that can name a service.
    fn fit(&self, header: &[String]) -> Fit;
    /// `naming` holds the positions of the fields that name the service.
    fn locate(&self, record: &Record, route: &Route, naming: &[usize]) -> Result<Self::Positions, Flaw>;
    fn item(&self, record: &Record, route: &Route, positions: &Self::Positions) -> Result<Self::Item, Flaw>;
}

/// The first of `templates` whose fields exist names a row's service.
pub(crate) fn read<M: Meaning>(
    input: Window,
    format: Option<Format>,
    router: &Router,
    templates: &[&IdTemplate],
    meaning: &M,
    sink: impl FnMut(Row<M::Item>),
) -> Result<(), BadInput> {
    let fit = |header: &[String]| match choose(templates, header) {
        Ok(_) => meaning.fit(header),
        Err(cause) => Fit::Unfit(BadInput::new(format!("no header found: {cause}"), NAME_THE_SERVICE)),
    };
    let (columns, may_state_mark) = (Columns::Named(&fit), router.states_marks());
    let interpreter =
        || Rows { meaning, namer: Namer::new(router, templates), located: FxHashMap::default() };
    records::interpret(
        input,
        format,
        &Expected { columns, has_readings: true, may_state_mark },
        interpreter,
        sink,
    )
}

/// Whose fields a set of positions is for.
#[derive(PartialEq, Eq, Hash)]
enum Owner {
    Service(ServiceId),
    /// All services of a [`Route::shape`], so that a batch from a whole fleet is looked into once.
    Shape(u64),
}

/// Turns records into rows.
struct Rows<'a, M: Meaning> {
    meaning: &'a M,
    namer: Namer<'a>,
    /// Each with the layout that it was found in.
    located: FxHashMap<Owner, (u64, Result<M::Positions, Flaw>)>,
}

impl<M: Meaning> Rows<'_, M> {
    #[inline]
    fn item(&mut self, record: &Record, route: &Route) -> Result<M::Item, Flaw> {
        let Self { meaning, namer, located } = self;
        let shape = route.shape.filter(|_| !namer.may_state_units);
        let locate = || meaning.locate(record, route, &namer.positions);
        let known = located.entry(shape.map_or(Owner::Service(route.service), Owner::Shape));
        let known = known.or_insert_with(|| (record.layout, locate()));
        if known.0 != record.layout {
            *known = (record.layout, locate());
        }
        match &known.1 {
            Ok(positions) => meaning.item(record, route, positions),
            // The flaw names the service that it was found for.
            Err(_) if shape.is_some() => meaning.item(record, route, &locate()?),
            Err(flaw) => Err(flaw.clone()),
        }
    }
}

impl<M: Meaning> Interpreter for Rows<'_, M> {
    type Item = M::Item;

    #[inline]
    fn row(&mut self, record: &Record, flaw: Option<Flaw>) -> Row<M::Item> {
        let line = record.line;
        match flaw.map_or_else(|| self.namer.route(record), Err) {
            Err(flaw) => flaw.on_line(line),
            Ok(Err(complaint)) => unrouted(&self.namer.last_id, complaint, line),
            Ok(Ok(route)) => match self.item(record, route) {
                Ok(item) => Row::Routed { service: route.service, item, line },
                Err(flaw) => flaw.on_line(line),
            },
        }
    }

    fn depends_on_order(record: &Record) -> bool {
        RowUnits::may_be_stated(record)
    }
}

pub(crate) fn unrouted<T>(name: &str, complaint: &str, line: usize) -> Row<T> {
    let mut row = Flaw::unrouted(["`", &shown(name), "` ", complaint].concat()).on_line(line);
    if let Row::SetAside(row) = &mut row {
        row.unknown_id = (complaint == NOT_REGISTERED && name.len() <= LONGEST_ID).then(|| name.to_owned());
    }
    row
}

fn choose<'a>(templates: &[&'a IdTemplate], names: &[String]) -> Result<&'a IdTemplate, String> {
    templates.iter().copied().find(|template| template.fields().all(|field| has(names, field))).ok_or_else(
        || {
            let missing =
                templates.iter().filter_map(|template| template.fields().find(|field| !has(names, field)));
            let missing = listed(missing).replace("`, `", "` or `");
            format!("there is no field {missing} among [{}]", listed(names))
        },
    )
}

/// Builds each row's service id and looks it up.
struct Namer<'a> {
    router: &'a Router,
    templates: &'a [&'a IdTemplate],
    /// The template in use, and the layout for which it was chosen.
    chosen: Option<(u64, &'a IdTemplate)>,
    positions: Vec<usize>,
    /// In that layout.
    may_state_units: bool,
    id: String,
    last_id: String,
    last: Result<&'a Route, &'static str>,
}

impl<'a> Namer<'a> {
    fn new(router: &'a Router, templates: &'a [&'a IdTemplate]) -> Self {
        let (id, last_id) = Default::default();
        Self {
            router,
            templates,
            chosen: None,
            positions: Vec::new(),
            may_state_units: false,
            id,
            last_id,
            last: router.route(""),
        }
    }

    #[inline]
    fn route(&mut self, record: &Record) -> Result<Result<&'a Route, &'static str>, Flaw> {
        let template = match self.chosen {
            Some((layout, template)) if layout == record.layout => template,
            _ => self.choose(record)?,
        };
        self.id.clear();
        for ((before, field), at) in template.parts.iter().zip(&self.positions) {
            let text = record.text(*at)?;
            if text.is_empty() {
                return Err(Flaw::new(
                    "no service",
                    format!("field `{field}` is empty; it must name the service"),
                ));
            }
            [before, text]
                .into_iter()
                .filter(|part| !part.is_empty())
                .for_each(|part| self.id.push_str(part));
        }
        if !template.tail.is_empty() {
            self.id.push_str(&template.tail);
        }
        if self.id != self.last_id {
            self.last = self.router.route(&self.id);
            std::mem::swap(&mut self.id, &mut self.last_id);
        }
        Ok(self.last)
    }

    fn choose(&mut self, record: &Record) -> Result<&'a IdTemplate, Flaw> {
        let template = choose(self.templates, &record.names)
            .map_err(|cause| Flaw::new("no service", format!("{cause}; {NAME_THE_SERVICE}")))?;
        self.positions.clear();
        for field in template.fields() {
            self.positions.extend(record.position(field)?);
        }
        self.may_state_units = RowUnits::may_be_stated(record);
        self.chosen = Some((record.layout, template));
        Ok(template)
    }
}
