//! What registry writes and a `for each` cost the registry and the catalog among many sensors.
//!
//! `cargo bench -p eventloom-planner --bench registry -- [SENSORS] [memory]`

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use cpu_time::ThreadTime;
use eventloom_connectors::{Format, Router, read_services};
use eventloom_language::parse_requests;
use eventloom_model::{Delta, Descriptions, Patch, Request, ServiceChange, offer_id};
use eventloom_planner::{Brief, Catalog, Choices, Instance, Options, Plan, Reason, Schemas};
use eventloom_semantic::Registry;

/// How many services or features one call is given.
const SLICE: usize = 256;

/// The CPU time of each call, by what was called.
#[derive(Default)]
struct Times(BTreeMap<&'static str, Vec<Duration>>);

impl Times {
    fn of<T>(&mut self, what: &'static str, call: impl FnOnce() -> T) -> T {
        let start = ThreadTime::now();
        let result = black_box(call());
        self.0.entry(what).or_default().push(start.elapsed());
        result
    }

    fn print(&mut self, title: &str) {
        println!("{title}");
        for (what, times) in std::mem::take(&mut self.0) {
            let (total, worst) = (times.iter().sum::<Duration>(), times.iter().max().expect("it was called"));
            println!("  {what:<16}{:>7} calls, {total:>9.1?} in all, worst {worst:>8.1?}", times.len());
        }
    }
}

fn sensors(numbers: impl Iterator<Item = usize>, price: u32) -> Descriptions {
    let sensor = |n| {
        let place = format!("[{}, {}]", 50.0 + (n / 1_000) as f64 / 1e3, (n % 1_000) as f64 / 1e3);
        let feature = format!(r#""feature": "f{n}", "class": "Road", "location": {place}"#);
        let rest = format!(r#""observes": {{"v": {{"unit": "km/h"}}}}, "qos": {{"price": {price}}}"#);
        format!("{{\"id\": \"s{n}\", {feature}, {rest}}}\n")
    };
    let json: String = numbers.map(sensor).collect();
    read_services(json.as_bytes(), Some(Format::Json)).expect("they are valid").0
}

#[derive(Default)]
struct Bench {
    registry: Registry,
    catalog: Catalog,
    times: Times,
}

impl Bench {
    fn put(&mut self, numbers: impl Iterator<Item = usize>, price: u32) {
        let descriptions = sensors(numbers, price);
        self.write(|registry| _ = registry.put(&descriptions).expect("they fit"));
    }

    fn write(&mut self, write: impl FnOnce(&Registry)) {
        let before = self.registry.revision();
        self.times.of("registry write", || write(&self.registry));
        let delta = self.times.of("delta_since", || self.registry.delta_since(&before));
        self.apply(delta);
    }

    fn apply(&mut self, delta: Delta) {
        for slice in delta.into_slices(SLICE) {
            self.times.of("apply", || self.catalog.apply(&slice));
        }
    }

    /// Plans and offers every instance, and then withdraws them.
    fn run(&mut self, request: &Request) {
        let Self { catalog, times, .. } = self;
        let (mut after, mut offers) = (None, Vec::new());
        loop {
            let page = times.of("instance_page", || catalog.instance_page(request, after.as_ref(), SLICE));
            for (key, feature) in page.instances {
                let brief = times.of("brief", || Brief::new(catalog, request, feature.as_ref(), 1));
                let brief = Arc::new(brief.expect("its signals are observed"));
                let choices = times.of("choices", || Choices::new(catalog, &brief, &[]));
                times.of("search", || choices.search(&Options::default()).is_ok());
                times.of("candidates", || Choices::candidates(catalog, &brief));
                let name = offer_id(&request.name, key.as_deref()).into();
                offers.push(times.of("offer", || catalog.offer(name, &brief.pattern, 1, None)));
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        times.of("schema", || Schemas::new(catalog, |_| Some(request)).of_request(&request.name));
        for id in offers {
            times.of("withdraw", || catalog.withdraw(id));
        }
    }
}

/// On Linux, in bytes.
fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("it has that line");
    1_024 * line.trim_end_matches("kB").trim().parse::<usize>().expect("it is a number")
}

/// Prints the memory that each sensor takes, with one instance.
fn print_memory(count: usize) {
    let mut before = resident();
    let mut print = |what: &str| {
        println!("{what:<16}{:>6} bytes a sensor", (resident() - before) / count);
        before = resident();
    };
    let (registry, mut catalog, mut deltas) = (Registry::new(), Catalog::default(), Vec::new());
    for first in (0..count).step_by(SLICE) {
        let revision = registry.revision();
        registry.put(&sensors(first..count.min(first + SLICE), 1)).expect("they fit");
        deltas.push(registry.delta_since(&revision));
    }
    print("registry");
    deltas.iter().for_each(|delta| _ = catalog.apply(delta));
    print("catalog");
    let request = &parse_requests("detect own for each $f: avg(v@$f over 1m) > 5").expect("it is valid")[0];
    let brief =
        |(_, feature): Instance| Brief::new(&catalog, request, feature.as_ref(), 1).ok().map(Arc::new);
    let briefs: Vec<_> = catalog.instances(request).into_iter().filter_map(brief).collect();
    print("briefs");
    let plans: Vec<_> = briefs.iter().map(|brief| Plan::last_resort(&catalog, brief)).collect();
    print("plans");
    for (number, brief) in briefs.iter().enumerate() {
        catalog.offer(format!("request/own/{number}").into(), &brief.pattern, 1, None);
    }
    print("offers");
    black_box(plans);
}

fn main() {
    let sensors = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(100_000);
    if std::env::args().any(|argument| argument == "memory") {
        return print_memory(sensors);
    }
    let mut bench = Bench::default();
    bench.catalog.describe(&bench.registry.descriptions());
    bench.put(0..sensors, 1);
    bench.times.print("Adding all sensors");
    for number in (0..sensors).step_by(sensors.div_ceil(100)) {
        bench.put(number..number + 1, 2);
        bench.write(|registry| _ = registry.remove(&format!("s{number}")));
        bench.put(number..number + 1, 1);
    }
    bench.times.print("Editing, removing and adding one");

    let requests = "
        detect own for each $f: avg(v@$f over 1m) > 5
        detect shared for each $f: all(v@$f > 5, v@f0 > 2) within 20s
        detect near for each $f: all(v@$f > 5, v@nearest((50, 0), 5 km) > 2) within 20s
        detect misspelt for each $f: speed@$f > 5";
    let requests = parse_requests(requests).expect("they are valid");
    for request in &requests[..3] {
        bench.run(request);
        bench.times.print(&format!("The request `{}`", request.name));
    }
    let Bench { registry, catalog, times } = &mut bench;
    times.of("no_instances", || Reason::no_instances(catalog, &requests[3]));
    times.of("instances", || catalog.instances(&requests[0]));
    times.of("router", || Router::new(catalog.services()).with_synonyms(catalog.synonyms()));
    let all = times.of("descriptions", || registry.descriptions());
    times.of("describe", || catalog.describe(&all));
    bench.times.print("What looks at everything");

    let services = all.services.iter().map(|service| ServiceChange::Removed(service.id.clone())).collect();
    bench.apply(Delta::Partial(Patch { services, ..Patch::default() }));
    bench.times.print("Removing all sensors");
}
