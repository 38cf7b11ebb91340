//! `eventloom compose`: the best plan for a request, explained.

use std::io::{self, Write};
use std::sync::Arc;

use clap::ValueEnum;
use eventloom_export::{Export, Target};
use eventloom_model::{BadInput, Name, Observed, Request};
use eventloom_planner::{
    Brief, Catalog, Choices, Explanation, Found, Method, Options, Plan, Reason, Refusal,
};
use eventloom_server::{stopwatch, wall_clock, wire};
use serde_json::json;

use crate::failure::Failure;
use crate::inputs::InputFiles;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: InputFiles,
    /// The search method. `auto` is exact within a budget, and genetic beyond it
    #[arg(long, value_name = "MODE", value_enum, default_value_t = Search::Auto)]
    search: Search,
    /// The genetic search's seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print one JSON object for each plan
    #[arg(long)]
    json: bool,
    /// Print each plan as CES RDF, in Turtle
    #[arg(long, conflicts_with = "json")]
    rdf: bool,
    /// Print each plan as a query for another engine, or say what that engine cannot express
    #[arg(long, value_enum, value_name = "LANGUAGE", conflicts_with_all = ["json", "rdf"])]
    export: Option<Language>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    #[value(alias = "rsp-ql")]
    Rspql,
    #[value(alias = "c-sparql")]
    Csparql,
    Cqels,
    #[value(alias = "flink-sql")]
    Flink,
}

#[derive(Clone, Copy, ValueEnum)]
enum Search {
    Auto,
    Genetic,
    Exact,
}

struct Composed {
    plan: Plan,
    found: Found,
    micros: u64,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let inputs = arguments.inputs.read()?;
    let (mut catalog, started) = (Catalog::default(), stopwatch());
    catalog.describe(&inputs.descriptions);
    let hierarchy_micros = stopwatch() - started;
    inputs
        .selections
        .into_iter()
        .for_each(|(variable, pattern, features)| catalog.select(variable, pattern, features));
    let method = match arguments.search {
        Search::Auto => Method::Auto,
        Search::Genetic => Method::Genetic,
        Search::Exact => Method::Exact,
    };
    let options = Options { method, seed: arguments.seed, budget: None };
    let (mut out, mut refusals, mut exported) = (io::stdout().lock(), Vec::new(), Vec::new());
    for request in &inputs.requests {
        let instances = catalog.instances(request);
        let mut outcomes: Vec<_> = (instances.into_iter())
            .map(|(key, feature)| (key, compose(&catalog, request, feature.as_ref(), &options)))
            .collect();
        if outcomes.is_empty() {
            outcomes.push((None, Err(vec![Reason::no_instances(&catalog, request)])));
        }
        for (key, outcome) in outcomes {
            match outcome {
                Ok(composed) if arguments.export.is_some() => exported.push((request, key, composed.plan)),
                Ok(composed) => {
                    let text =
                        present(arguments, &catalog, request, key.as_deref(), &composed, hierarchy_micros);
                    writeln!(out, "{text}")?;
                }
                Err(reasons) => {
                    let refusal = Refusal { request: request.name.clone(), key, reasons };
                    if arguments.json {
                        writeln!(out, "{}", wire::refusal(&refusal))?;
                    }
                    refusals.push(refusal);
                }
            }
        }
    }
    if !refusals.is_empty() {
        return Err(Failure::NoPlan(refusals));
    }
    if let Some(language) = arguments.export {
        let text =
            export(language, &catalog, &exported).map_err(|error| match &arguments.inputs.request[..] {
                [only] => error.in_file(only.display()),
                _ => error,
            })?;
        write!(out, "{text}")?;
    }
    Ok(())
}

fn export(
    language: Language,
    catalog: &Catalog,
    plans: &[(&Request, Option<Name>, Plan)],
) -> Result<String, BadInput> {
    let service = |id| (id, catalog.entry(id).service.as_deref().expect("no request runs here"));
    let signal_of = |observed: &Observed| catalog.signal_of(observed);
    let exports = plans.iter().map(|(request, key, plan)| Export {
        request,
        key: key.as_deref(),
        pattern: &plan.brief.pattern,
        circuit: &plan.circuit,
        services: plan.circuit.sources().into_iter().map(service).collect(),
        signal_of: &signal_of,
        node: eventloom_semantic::node_text,
    });
    let target = match language {
        Language::Rspql => Target::RspQl,
        Language::Csparql => Target::CSparql,
        Language::Cqels => Target::Cqels,
        Language::Flink => Target::Flink,
    };
    target.write(&exports.collect::<Vec<_>>())
}

fn compose(
    catalog: &Catalog,
    request: &Request,
    feature: Option<&Name>,
    options: &Options,
) -> Result<Composed, Vec<Reason>> {
    let started = stopwatch();
    let brief = Arc::new(Brief::new(catalog, request, feature, 0).map_err(|reason| vec![reason])?);
    let choices = Choices::new(catalog, &brief, &[]);
    let found =
        choices.search(options).map_err(|shortfall| Reason::all_for(catalog, &choices, &shortfall))?;
    Ok(Composed { plan: choices.plan(&found, catalog), found, micros: stopwatch() - started })
}

fn present(
    arguments: &Arguments,
    catalog: &Catalog,
    request: &Request,
    key: Option<&str>,
    Composed { plan, found, micros }: &Composed,
    hierarchy_micros: u64,
) -> String {
    if arguments.rdf {
        let name_of = |id| catalog.entry(id).id.clone();
        let (pattern, quality) = (&plan.brief.pattern, plan.quality(catalog));
        return eventloom_semantic::write_plan(request, key, pattern, &plan.circuit, name_of, &quality);
    }
    let (explanation, search) =
        (Explanation::new(catalog, plan), if found.genetic { "genetic" } else { "exact" });
    if !arguments.json {
        let at = key.map(|key| format!(" at {key}")).unwrap_or_default();
        let rank = if found.proven { "proven optimal" } else { "the best found" };
        let millis = *micros as f64 / 1e3;
        return format!(
            "plan for {}{at}: {rank}, by the {search} search, in {millis:.2} ms\n\n{explanation}",
            request.name
        );
    }
    let form = json!({
        "request": request.name,
        "key": key,
        "feasible": true,
        "optimal": found.proven,
        "members": explanation.members.iter().map(|member| &member.id).collect::<Vec<_>>(),
        "qos": wire::quality(&explanation.figures),
        "utility": explanation.utility,
        "search": search,
        "micros": micros,
        "hierarchy_micros": hierarchy_micros,
        "explanation": wire::explanation(&explanation, wall_clock()),
    });
    form.to_string()
}
