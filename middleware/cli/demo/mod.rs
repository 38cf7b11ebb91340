//! `eventloom demo`: a server with a generated city, narrated.

mod city;
mod scenario;
mod station;
mod truth;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use eventloom_connectors::Format;
use eventloom_model::{BadInput, Duration, Timestamp};
use eventloom_runtime::Output;
use eventloom_server::demo::Demo;
use eventloom_server::documents::{self, Kind};
use eventloom_server::{Config, Denied, LocalClient, Server, Watcher, wall_clock};
use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::{dashboard, narration, serve};
use city::City;
use scenario::Scenario;

const REQUESTS: [&str; 2] =
    [include_str!("../../../services/city.loom"), include_str!("../../../services/city.rq")];
/// How much of the city's simulated past is printed.
const TOLD_PAST: Duration = Duration::seconds(15);
/// The size of a burst's batches, and the interval between them.
const BURST_BATCH: usize = 210;
/// The capacity in readings a second. It is fixed, so that a burst is three times the capacity on any machine.
const CAPACITY: u32 = 700;
const BURST_EVERY: Duration = Duration(100);

#[derive(clap::Args)]
pub struct Arguments {
    /// The loopback address to listen on [default: 127.0.0.1:7878 or, if that is taken, any free port]
    #[arg(long, value_name = "ADDRESS", value_parser = eventloom_server::config::address)]
    listen: Option<SocketAddr>,
}

#[derive(Clone)]
struct Stage {
    city: Arc<Mutex<City>>,
    lines: mpsc::Sender<String>,
    begins: Timestamp,
    told_from: Timestamp,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    // Printing can block, so it has a thread of its own. When nobody reads any more, the demo ends.
    let (lines, printed) = mpsc::channel::<String>();
    let (hang_up, hung_up) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        _ = printed.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"));
        drop(hang_up);
    });
    let (city, now) = (City::new(Scenario::built_in()), wall_clock());
    let (period, introduction) = (city.scenario.period(), city.introduction());
    let begins = now.floor(period) - period * city.scenario.past as i64;
    let stage = Stage { city: Arc::new(city.into()), lines, begins, told_from: now - TOLD_PAST };
    let (data, runtime) = (tempfile::Builder::new().prefix("eventloom-demo-").tempdir()?, serve::runtime()?);
    let outcome = runtime.block_on(async {
        let usual = Config::default().server.listen;
        let server = match stage.bind(arguments.listen.unwrap_or(usual), data.path()).await {
            Err(_) if arguments.listen.is_none() => {
                stage.bind(SocketAddr::new(usual.ip(), 0), data.path()).await
            }
            bound => bound,
        }?;
        let (client, stop) = (server.client(), serve::stop_signal()?);
        stage.say(format!("{introduction}\nIts sensors degrade, die and come back. Ctrl-C ends the demo.\n"));
        stage.live_through_the_past(&client)?;
        stage.say(format!("\nDashboard: {}/\n", server.url()?));
        let ticks = stage.every(period, &client, Stage::step);
        let bursts = stage.every(BURST_EVERY, &client, |stage, client, now| {
            let rows = stage.city().burst(now, BURST_EVERY, BURST_BATCH);
            post(client, &rows)
        });
        let stop = async {
            tokio::select! {
                () = stop => {}
                _ = hung_up => {}
            }
        };
        tokio::select! {
            biased;
            served = server.run(stop) => Ok(served?),
            failed = ticks => Err(failed.into()),
            failed = bursts => Err(failed.into()),
        }
    });
    runtime.shutdown_background();
    outcome
}

impl Stage {
    fn city(&self) -> MutexGuard<'_, City> {
        self.city.lock().expect("the city does not panic")
    }

    fn say(&self, line: String) {
        _ = self.lines.send(line);
    }

    async fn bind(&self, listen: SocketAddr, data: &Path) -> Result<Server, BadInput> {
        let mut config = Config::default();
        (config.server.listen, config.storage.data) = (listen, data.into());
        config.overload.capacity = NonZeroU32::new(CAPACITY);
        let stage = self.clone();
        let controls = Box::new(move |action: Option<_>| {
            let (mut city, now) = (stage.city(), wall_clock());
            action.map_or(Ok(()), |action| city.act(action, now)).map(|()| city.scene(now))
        });
        let server =
            Server::bind_demo(config, self.narrator(), Demo { begins: self.begins, controls }).await?;
        Ok(server.with_dashboard(dashboard::files()))
    }

    /// A watcher that prints events. It prints at most one match a second, to keep the output readable.
    fn narrator(&self) -> Watcher {
        let (stage, last_match) = (self.clone(), AtomicI64::new(self.told_from.0 / 1_000));
        Box::new(move |output, catalog| {
            let is_told = match output {
                Output::Match(found) => {
                    last_match.fetch_max(found.end.0 / 1_000, Relaxed) < found.end.0 / 1_000
                }
                Output::Plan(change) => change.time >= stage.told_from,
                Output::State(change) => change.time >= stage.told_from,
                Output::Notice(notice) => notice.time >= stage.told_from,
                _ => false,
            };
            is_told
                .then(|| narration::line(output, catalog))
                .flatten()
                .into_iter()
                .for_each(|line| stage.say(line));
        })
    }

    /// Simulates the city's past as if the server had been running then, so that no chart starts empty.
    fn live_through_the_past(&self, client: &LocalClient) -> Result<(), Denied> {
        let (services, period) = {
            let city = self.city();
            (city.services(), city.scenario.period())
        };
        client.register(services.as_bytes(), Kind::Plain(Some(Format::Json)))?;
        for text in REQUESTS {
            client.submit(&documents::requests(text.as_bytes(), Kind::Plain(None), None)?.0)?;
        }
        let mut time = self.begins;
        while time < wall_clock() {
            client.hold_clock(Some(time));
            self.step(client, time)?;
            time = time + period;
        }
        client.hold_clock(None);
        Ok(())
    }

    /// Posts the readings and updates of the city's services, as any other sender would.
    fn step(&self, client: &LocalClient, now: Timestamp) -> Result<(), Denied> {
        let moment = self.city().step(now);
        let story = moment.story.iter().filter(|_| now >= self.told_from);
        story.for_each(|told| self.say(narration::dated(now, "city", told)));
        client.post_updates(moment.updates.as_bytes())?;
        post(client, &moment.readings)
    }

    /// At each multiple of the period, until it fails.
    async fn every(
        &self,
        period: Duration,
        client: &LocalClient,
        act: fn(&Self, &LocalClient, Timestamp) -> Result<(), Denied>,
    ) -> Denied {
        loop {
            let (now, stage, client) = (wall_clock(), self.clone(), client.clone());
            let next = now.floor(period) + period;
            tokio::time::sleep(std::time::Duration::from_millis((next - now).0 as u64)).await;
            let acted = tokio::task::spawn_blocking(move || act(&stage, &client, next)).await;
            if let Err(error) = acted.expect("the city does not panic") {
                return error;
            }
        }
    }
}

fn post(client: &LocalClient, rows: &str) -> Result<(), Denied> {
    match (!rows.is_empty()).then(|| client.post_events(rows.as_bytes())) {
        // The city's sensors do not try again.
        None | Some(Ok(_) | Err(Denied::Busy(_))) => Ok(()),
        Some(Err(denied)) => Err(denied),
    }
}
