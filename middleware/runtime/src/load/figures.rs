//! The load figures for the node, a stream and a request.

use std::collections::BTreeSet;

use eventloom_model::ServiceId;

use super::{LoadMonitor, Rates, Sampler};
use crate::clearing::owner;
use crate::context::Context;
use crate::instances::Instance;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Readings a second that arrived in the last slide, processed or not.
    pub input_rate: f64,
    /// Readings a second that the node was handed.
    pub processed_rate: f64,
    /// The processing time of one reading. None before the first sample.
    pub seconds_each: Option<f64>,
    /// Readings that wait in the driver.
    pub backlog: u64,
}

impl Load {
    /// Readings a second, if the node did nothing else.
    pub fn capacity(&self) -> Option<f64> {
        self.seconds_each.filter(|seconds| *seconds > 0.0).map(f64::recip)
    }

    /// The share of the node's time that this input needs. Above 1, the node cannot keep up.
    pub fn utilisation(&self) -> f64 {
        self.input_rate * self.seconds_each.unwrap_or(0.0)
    }

    fn new(rates: Rates, nanos: Option<f64>, backlog: u64) -> Self {
        let seconds_each = nanos.map(|nanos| nanos / 1e9);
        Self { input_rate: rates.input, processed_rate: rates.processed, seconds_each, backlog }
    }
}

impl Sampler {
    /// A stream's load, counting intake time only. A stream with no sample is assumed to be like the rest.
    fn intake_of(&self, service: ServiceId) -> Load {
        let stream = self.streams.get(service.index());
        let nanos = stream.and_then(|stream| stream.intake.published).or(self.intake.published);
        let (rates, backlog) = stream.map(|stream| (stream.rates, stream.backlog)).unwrap_or_default();
        Load::new(rates, nanos.map(|nanos| nanos + self.driver.published.unwrap_or(0.0)), backlog)
    }

    /// A request's evaluation time, in seconds per reading of its sources.
    fn evaluation_of(&self, request: &str) -> f64 {
        self.requests.get(request).and_then(|evaluation| evaluation.average.published).unwrap_or(0.0) / 1e9
    }
}

impl LoadMonitor {
    pub fn total_load(&self) -> Load {
        let Some(monitor) = &self.sampler else { return Load::default() };
        Load::new(monitor.rates, monitor.total.published, monitor.backlog)
    }

    /// A stream's load. Its processing time includes the evaluation of the requests that read it.
    pub fn stream_load(&self, cx: &Context, service: ServiceId) -> Load {
        let Some(monitor) = &self.sampler else { return Load::default() };
        let readers = cx.usage.readers(service).iter();
        let names = readers.map(|id| &*cx.instances[*id].request);
        let requests: BTreeSet<&str> = names.map(|name| owner(name).unwrap_or(name)).collect();
        let evaluation: f64 = requests.into_iter().map(|request| monitor.evaluation_of(request)).sum();
        let load = monitor.intake_of(service);
        Load { seconds_each: load.seconds_each.map(|intake| intake + evaluation), ..load }
    }

    /// A request's load: the sum over its sources. Its processing time is their intake and its own evaluation.
    pub fn request_load(&self, cx: &Context, request: &str) -> Option<Load> {
        cx.request(request).map(|_| self.request_load_over(request, &request_sources(cx, request)))
    }

    pub fn request_load_over(&self, request: &str, streams: &[ServiceId]) -> Load {
        let Some(monitor) = &self.sampler else { return Load::default() };
        let (mut load, mut busy) = (Load::default(), 0.0);
        for stream in streams.iter().map(|service| monitor.intake_of(*service)) {
            load.input_rate += stream.input_rate;
            load.processed_rate += stream.processed_rate;
            load.backlog += stream.backlog;
            load.seconds_each = load.seconds_each.or(stream.seconds_each);
            busy += stream.utilisation();
        }
        let intake = |idle| if load.input_rate > 0.0 { busy / load.input_rate } else { idle };
        let seconds_each = load.seconds_each.map(|idle| intake(idle) + monitor.evaluation_of(request));
        Load { seconds_each, ..load }
    }

    pub fn intake_load(&self, service: ServiceId) -> Load {
        self.sampler.as_ref().map(|monitor| monitor.intake_of(service)).unwrap_or_default()
    }

    /// An instance's evaluation time, in seconds per second.
    pub fn evaluation_work(&self, instance: &Instance) -> f64 {
        let Some(monitor) = &self.sampler else { return 0.0 };
        let rate: f64 =
            instance.last_epoch().sources.iter().map(|id| monitor.intake_of(*id).input_rate).sum();
        rate * monitor.evaluation_of(owner(&instance.request).unwrap_or(&instance.request))
    }

    /// How many slides have ended. The figures are renewed with each.
    pub fn load_slides(&self) -> u64 {
        self.sampler.as_ref().map_or(0, |monitor| monitor.slides)
    }

    /// How often the node's processing time has moved by more than the deviation threshold.
    pub fn load_updates(&self) -> u64 {
        self.sampler.as_ref().map_or(0, |monitor| monitor.updates)
    }
}

/// The services whose readings its present plans take, those of `clear when` too. Sorted.
fn request_sources(cx: &Context, request: &str) -> Vec<ServiceId> {
    let plans = cx.instances_serving(request).map(|id| cx.instances[id].last_epoch());
    let mut sources: Vec<ServiceId> = plans.flat_map(|epoch| &epoch.sources).copied().collect();
    sources.sort_unstable();
    sources.dedup();
    sources
}

/// The requests whose present plans take a service's readings, for `clear when` too.
pub(super) fn requests_reading(cx: &Context, service: ServiceId) -> BTreeSet<&str> {
    let readers = cx.usage.readers(service).iter().map(|id| &cx.instances[*id]);
    let present = readers.filter(|instance| instance.last_epoch().sources.contains(&service));
    present.map(|instance| owner(&instance.request).unwrap_or(&instance.request)).collect()
}
