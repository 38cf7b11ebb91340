//! One service's description.

use eventloom_language::parse_pattern;
use eventloom_model::{
    BadInput, Constants, DateOrder, DecimalMark, Metric, Metrics, Name, Offer, Pattern, Service,
};

use super::node::{Content, Node};
use super::{Notes, formulas, property};
use crate::spelling::shown;
use crate::time::{self, Zone};
use crate::{IdTemplate, number};

/// The keys that hold for the whole service, and are columns in CSV too.
pub(super) const OF_SERVICE: [&str; 12] = [
    "id",
    "pattern",
    "period",
    "silent_after",
    "time",
    "time_format",
    "zone",
    "date_order",
    "decimal_mark",
    "reference",
    "quality_stream",
    "constants",
];
const OF_FEATURE: [&str; 4] = ["feature", "class", "location", "same_as"];

/// A description that has only `id` and `constants` adds those to a service that is already described.
pub(super) fn amendment(node: &Node) -> Result<Option<(Name, Constants)>, BadInput> {
    let member = |key: &str| node.members().iter().find(|member| member.key.eq_ignore_ascii_case(key));
    match (member("id"), member("constants"), node.members().len()) {
        (Some(id), Some(constants), 2) => Ok(Some((id.name()?, formulas::constants(constants)?))),
        _ => Ok(None),
    }
}

pub(super) fn service(node: &Node, notes: &mut Notes) -> Result<Service, BadInput> {
    let stated = node.members().iter().find(|member| member.key.eq_ignore_ascii_case("decimal_mark"));
    let stated = stated.filter(|member| !matches!(member.content, Content::Null));
    let decimal_mark = stated.map(|member| member.choice(DecimalMark::named)).transpose()?;
    let settled = decimal_mark.map(|mark| node.clone().settled(mark));
    let node = settled.as_ref().unwrap_or(node);
    let told = notes.warnings.len();
    let entries = node.entries(&[&OF_SERVICE[..], &["observes", "qos"], &OF_FEATURE].concat(), notes)?;
    // A missing key is most often a misspelled one, and an error drops the warnings.
    let slips: String =
        notes.warnings[told..].iter().take(3).map(|(_, warning)| format!(" ({warning})")).collect();
    let bad = |cause: String, remedy: &str| BadInput::new(cause, remedy).on_line(node.line);
    let id = (entries.read("id", Node::name)?).ok_or_else(|| {
        bad(format!("a service has no `id`{slips}"), "give it the id by which its events name it")
    })?;
    let one_offer = "give `observes` for a sensor, or `pattern` for a service that sends matches";
    let offer = match (entries.get("observes"), entries.get("pattern")) {
        (Some(observes), None) => {
            let feature = entries.read("feature", Node::name)?.unwrap_or_else(|| id.clone());
            property::note_feature(&feature, &entries, notes)?;
            Offer::Readings(property::observed(observes, &feature, notes)?)
        }
        (None, Some(text)) => {
            for unused in OF_FEATURE.into_iter().filter_map(|key| entries.get(key)) {
                notes.warn(unused.line, format!("`{}` is ignored for a service with a pattern", unused.key));
            }
            Offer::Matches(pattern(text)?)
        }
        (Some(_), Some(_)) => {
            return Err(bad(
                format!("service `{}` has both `observes` and `pattern`", shown(&id)),
                one_offer,
            ));
        }
        (None, None) => {
            return Err(bad(
                format!("service `{}` has neither `observes` nor `pattern`{slips}", shown(&id)),
                one_offer,
            ));
        }
    };
    let service = Service {
        id,
        offer,
        period: entries.read("period", Node::duration)?,
        silent_after: entries.read("silent_after", Node::duration)?,
        declared: entries.read("qos", |qos| declared(qos, notes))?.unwrap_or_default(),
        time_field: entries.read("time", time_field)?,
        time_format: entries.read("time_format", time_format)?,
        zone: entries.read("zone", zone)?,
        date_order: entries.read("date_order", |node| node.choice(DateOrder::named))?,
        decimal_mark,
        reference: entries.read("reference", Node::flag)?.unwrap_or_default(),
        quality_stream: entries.read("quality_stream", address)?,
        constants: entries.read("constants", formulas::constants)?.unwrap_or_default(),
    };
    match service.check() {
        Ok(()) => Ok(service),
        Err(fault) => Err(bad(format!("service `{}`: {}", shown(&service.id), fault.cause), &fault.remedy)),
    }
}

fn pattern(node: &Node) -> Result<Pattern, BadInput> {
    parse_pattern(node.scalar()?.0)
        .map_err(|bad| BadInput { cause: format!("in `pattern`: {}", bad.cause), ..bad }.on_line(node.line))
}

fn declared(qos: &Node, notes: &mut Notes) -> Result<Metrics<Option<f64>>, BadInput> {
    let entries = qos.entries(&Metric::ALL.map(Metric::field), notes)?;
    let mut figures = Metrics::default();
    for metric in Metric::ALL {
        figures[metric] = entries.read(metric.field(), |node| {
            let (text, notation) = node.scalar()?;
            number::figure(metric, text, notation).map_err(|complaint| node.refused(&complaint))
        })?;
    }
    Ok(figures)
}

/// A list of fields stands for the template that joins them with spaces.
fn time_field(node: &Node) -> Result<Name, BadInput> {
    let name = match &node.content {
        Content::List(fields) => {
            let fields = fields.iter().map(Node::name).collect::<Result<Vec<_>, _>>()?;
            IdTemplate::joining(fields.iter().map(|field| &**field)).into()
        }
        _ => node.name()?,
    };
    IdTemplate::named("time", &name).map_err(|bad| bad.on_line(node.line))?;
    Ok(name)
}

fn time_format(node: &Node) -> Result<Name, BadInput> {
    let format = node.name()?;
    time::check_format(&format).map_err(|bad| bad.on_line(node.line))?;
    Ok(format)
}

fn zone(node: &Node) -> Result<Name, BadInput> {
    let name = node.name()?;
    if matches!(Zone::new(&name), Zone::Unknown) {
        let remedy = "give an IANA name such as Europe/Copenhagen, which needs the system's tzdata, or an offset such as +01:00";
        return Err(node.bad("is not a known time zone", remedy));
    }
    Ok(name)
}

/// No message repeats the address, because it may hold a secret.
fn address(node: &Node) -> Result<Name, BadInput> {
    let bad =
        |cause: &str, remedy| BadInput::new(format!("`quality_stream` {cause}"), remedy).on_line(node.line);
    let not_a_url = || bad("is not a URL", "write it like mqtt://broker.example/quality");
    let url = node.exact_name().map_err(|_| not_a_url())?;
    let (_, rest) = url.split_once("://").ok_or_else(not_a_url)?;
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = |text: &str| text.ends_with(']') || text.bytes().all(|byte| byte.is_ascii_digit());
    let in_authority = match authority.rsplit_once('@') {
        Some((user, _)) => user.contains(':'),
        // A password with a slash in it ends the authority early.
        None => rest.contains('@') && authority.rsplit_once(':').is_some_and(|(_, port)| !is_port(port)),
    };
    let mut parameters = rest.split(['?', '&', ';']).skip(1).filter_map(|pair| pair.split_once('='));
    let is_secret =
        |name: &str| ["password", "passwd", "pwd"].iter().any(|word| name.eq_ignore_ascii_case(word));
    if in_authority || parameters.any(|(name, _)| is_secret(name)) {
        return Err(bad(
            "holds a password",
            "remove it: anyone who can list the services can read this address",
        ));
    }
    if authority.is_empty() || url.contains(' ') || !eventloom_model::is_iri(url) {
        return Err(not_a_url());
    }
    Ok(url.into())
}
