//! `eventloom demo`: a server with a generated city, narrated.

mod city;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use eventloom_connectors::Format;
use eventloom_model::BadInput;
use eventloom_server::documents::{self, Kind};
use eventloom_server::{Config, Denied, Driver, Server, wall_clock};
use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::{narration, serve};
use city::City;

const REQUESTS: &str = include_str!("../../../services/city.loom");

#[derive(clap::Args)]
pub struct Arguments {
    /// The loopback address to listen on [default: 127.0.0.1:7878 or, if that is taken, any free port]
    #[arg(long, value_name = "ADDRESS", value_parser = eventloom_server::config::address)]
    listen: Option<SocketAddr>,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    // Printing can block, so it has a thread of its own. When nobody reads any more, the demo ends.
    let (lines, printed) = mpsc::channel::<String>();
    let (hang_up, hung_up) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        _ = printed.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"));
        drop(hang_up);
    });
    let data = tempfile::Builder::new().prefix("eventloom-demo-").tempdir()?;
    serve::runtime()?.block_on(async {
        let usual = Config::default().server.listen;
        let server = match bind(arguments.listen.unwrap_or(usual), data.path(), &lines).await {
            Err(_) if arguments.listen.is_none() => {
                bind(SocketAddr::new(usual.ip(), 0), data.path(), &lines).await
            }
            bound => bound,
        }?;
        let (city, driver, stop) = (City::new(), server.driver(), serve::stop_signal()?);
        _ = lines.send(format!(
            "{}\nIts sensors will degrade, die and come back. Ctrl-C ends the demo.\n\
             Look inside: curl {}/api/v1/requests\n",
            city.introduction(),
            server.url()?
        ));
        driver.register(city.services().as_bytes(), Kind::Plain(Some(Format::Json)))?;
        let (requests, _) = documents::requests(REQUESTS.as_bytes(), Kind::Plain(None))?;
        driver.submit(&requests, false).expect("the city has plans for its own requests");
        let stop = async {
            tokio::select! {
                () = stop => {}
                _ = hung_up => {}
            }
        };
        tokio::select! {
            served = server.run(stop) => Ok(served?),
            failed = live(city, &driver, &lines) => Err(failed.into()),
        }
    })
}

async fn bind(listen: SocketAddr, data: &Path, lines: &mpsc::Sender<String>) -> Result<Server, BadInput> {
    let lines = lines.clone();
    let watcher: eventloom_server::Watcher = Box::new(move |output, catalog| {
        narration::line(output, catalog).into_iter().for_each(|line| _ = lines.send(line));
    });
    let mut config = Config::default();
    (config.server.listen, config.storage.data) = (listen, data.into());
    Server::bind(config, Some(watcher)).await
}

/// Posts what the city's sensors say, as any other sender would.
async fn live(mut city: City, driver: &Arc<Driver>, lines: &mpsc::Sender<String>) -> Denied {
    let mut ticks = tokio::time::interval(Duration::from_millis(city.period().0 as u64));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let now = wall_clock();
        let moment = city.step(now);
        moment.story.iter().for_each(|told| _ = lines.send(narration::dated(now, "city", told)));
        let posted = (driver.post_updates(moment.updates.as_bytes(), Some(Format::Json), None))
            .and_then(|_| driver.post_events(moment.readings.as_bytes()));
        if let Err(error) = posted {
            return error;
        }
    }
}
