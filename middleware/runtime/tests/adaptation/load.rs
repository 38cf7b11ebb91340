//! The load monitor, on a stopwatch that moves only when the test says so.

use std::cell::Cell;
use std::num::NonZeroU32;

use eventloom_language::parse_requests;
use eventloom_model::{
    Descriptions, Duration, Observed, Offer, Reading, Service, ServiceId, Timestamp, Value,
};
use eventloom_runtime::{Node, Pace, Sampling, Settings};

const BUSY: ServiceId = ServiceId(0);
const CALM: ServiceId = ServiceId(1);

thread_local! {
    static NANOS: Cell<u64> = const { Cell::new(0) };
    /// How far the stopwatch moves each time that it is read, and how often it has been.
    static TICK: Cell<u64> = const { Cell::new(0) };
    static READ: Cell<u64> = const { Cell::new(0) };
}

fn stopwatch() -> u64 {
    READ.set(READ.get() + 1);
    NANOS.replace(NANOS.get() + TICK.get())
}

fn node(sampling: Sampling) -> Node {
    let sensor = |road| Service::new(road, Offer::Readings(vec![Observed::new("speed", road)]));
    let mut node =
        Node::new(Settings { sampling: Some(sampling), ..Settings::new(Pace::Live) }, Timestamp(0));
    let services = vec![sensor("busy"), sensor("calm")];
    node.handle_descriptions(Timestamp(0), &Descriptions { services, ..Descriptions::default() });
    let text =
        "detect one: speed@busy > 1 wait 0s\ndetect both: all(speed@busy < 1, speed@calm < 1) within 1s";
    parse_requests(text).unwrap().into_iter().for_each(|request| node.submit(Timestamp(0), request).unwrap());
    node
}

fn every(step: u32) -> Sampling {
    Sampling { step: NonZeroU32::new(step).unwrap(), ..Sampling::new(stopwatch) }
}

/// One second, with 1,000 readings from `busy` and 100 from `calm`, on each of which the driver spends `micros`.
fn second(node: &mut Node, micros: u64) {
    let begins = node.now();
    for now in (0..1_000).map(|millis| begins + Duration(millis)) {
        for service in [BUSY].into_iter().chain((now.0 % 10 == 0).then_some(CALM)) {
            node.handle_reading(now, service, Reading::at(now, [Value::number(5.0)]));
            let timer = node.time_reading();
            NANOS.set(NANOS.get() + micros * 1_000);
            node.handle_timer(timer);
        }
        node.handle_time(now);
        while node.poll_output().is_some() {}
    }
    node.handle_time(begins + Duration::seconds(1));
}

fn micros(seconds: Option<f64>) -> f64 {
    (seconds.unwrap() * 1e7).round() / 10.0
}

#[test]
fn the_default_step_is_cochrans() {
    assert_eq!(Sampling::new(stopwatch).step.get(), 100_000 / 383);
    assert_eq!(
        [1_000, 10, 0].map(|population| Sampling::cochran_step(population).get()),
        [1_000 / 278, 1, 1]
    );
}

#[test]
fn rates_and_backlog_are_known_for_each_stream_and_request() {
    let mut node = node(every(261));
    assert_eq!(node.accounts().load().capacity(), None);
    second(&mut node, 500);
    let rates = [
        node.accounts().load(),
        node.accounts().stream_load(CALM),
        node.accounts().request_load("one").unwrap(),
    ]
    .map(|load| load.input_rate);
    assert_eq!(rates, [1_100.0, 100.0, 1_000.0]);
    assert_eq!(node.accounts().load().capacity().map(f64::round), Some(2_000.0));
    assert!(READ.get() < 50, "the stopwatch was read {} times", READ.get());

    node.handle_arrivals(node.now(), BUSY, 5_900);
    node.handle_arrivals(node.now(), CALM, 100);
    [(BUSY, 9_000), (CALM, 7), (BUSY, 4_900)]
        .into_iter()
        .for_each(|(id, count)| node.handle_backlog(id, count));
    second(&mut node, 500);
    let both = node.accounts().request_load("both").unwrap();
    assert_eq!((both.input_rate, both.processed_rate, both.backlog), (6_000.0, 1_100.0, 4_907));
    assert_eq!((node.accounts().load().utilisation().round(), node.accounts().load().backlog), (3.0, 4_907));
    assert_eq!(node.accounts().request_load("neither"), None);

    node.handle_time(Timestamp(60_000));
    assert_eq!(
        (node.accounts().load().input_rate, micros(node.accounts().load().seconds_each)),
        (0.0, 500.0)
    );
}

#[test]
fn the_time_is_the_mean_of_the_scope_and_moves_only_beyond_the_threshold() {
    let mut node = node(Sampling { scope: Duration::seconds(2), deviation: 0.3, ..every(50) });
    let published = [100, 140, 110, 200, 200, 300, 300].map(|spent| {
        second(&mut node, spent);
        micros(node.accounts().load().seconds_each)
    });
    assert_eq!(published, [100.0, 100.0, 100.0, 155.0, 155.0, 250.0, 250.0]);
    assert_eq!((node.accounts().load_updates(), node.accounts().load_slides()), (3, 7));
}

#[test]
fn evaluation_is_charged_to_the_request_that_is_evaluated() {
    // Whatever is timed now takes 1 µs: a sample's intake, the driver's work on it, and `one`'s evaluation.
    TICK.set(1_000);
    let mut node = node(Sampling { deviation: 0.0, ..every(7) });
    (0..3).for_each(|_| second(&mut node, 0));
    let of = |request| micros(node.accounts().request_load(request).unwrap().seconds_each);
    assert!((of("one") - of("both") - 1.0).abs() < 0.2, "{} and {}", of("one"), of("both"));
    let (busy, calm) = (
        micros(node.accounts().stream_load(BUSY).seconds_each),
        micros(node.accounts().stream_load(CALM).seconds_each),
    );
    assert!((busy - 3.0).abs() < 0.2 && calm == 2.0, "{busy} and {calm}");
}
