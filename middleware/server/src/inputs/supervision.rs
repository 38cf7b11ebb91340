//! Keeps one task running for each source, and has it connect again after any trouble.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinSet, block_in_place};
use tokio::time::{sleep, timeout};

use super::definition::Link;
use super::source::{Source, Trouble};
use super::{mqtt, nats, polling};
use crate::config::Protocol;
use crate::{Config, Driver, lock};

/// The pause before connecting again. It doubles with each failure in a row, up to the longest.
const PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const TICK: Duration = Duration::from_secs(1);

/// Runs for ever.
pub(crate) async fn follow(driver: Arc<Driver>, config: Arc<Config>) {
    let inputs = block_in_place(|| driver.inputs());
    let mut running = BTreeMap::<String, (Arc<Source>, JoinSet<()>)>::new();
    let mut farewells = JoinSet::new();
    loop {
        let wanted = lock(&inputs.sources).clone();
        let is_wanted =
            |source: &Arc<Source>| wanted.get(&source.name).is_some_and(|one| Arc::ptr_eq(one, source));
        let unwanted: Vec<_> = running.extract_if(.., |_, (source, _)| !is_wanted(source)).collect();
        for (name, (source, mut task)) in unwanted {
            task.shutdown().await;
            source.end_incidents(&driver, "its source has been changed or deleted");
            let goes_on = wanted.get(&name).is_some_and(|next| next.session == source.session);
            if let Ok(Link::Broker { broker, .. }) = source.definition.link(&config)
                && broker.protocol == Protocol::Mqtt
                && !goes_on
                && block_in_place(|| driver.outputs_enabled())
            {
                farewells.spawn(async move { mqtt::end_session(&broker, &source.session).await });
            }
        }
        while farewells.try_join_next().is_some() {}
        for (name, source) in wanted {
            block_in_place(|| source.save_services(&driver));
            running.entry(name).or_insert_with(|| {
                let mut task = JoinSet::new();
                task.spawn(run(driver.clone(), source.clone(), config.clone()));
                (source, task)
            });
        }
        _ = timeout(TICK, inputs.edited.notified()).await;
    }
}

async fn run(driver: Arc<Driver>, source: Arc<Source>, config: Arc<Config>) {
    let (broker, topic) = match source.definition.link(&config) {
        Ok(Link::Broker { broker, topic }) => (broker, topic),
        Ok(Link::Polling { url, every }) => return polling::poll(&driver, &source, &url, every).await,
        Err(error) => {
            return source.fail(&driver, Trouble::Own(format!("{}; {}", error.cause, error.remedy)));
        }
    };
    while broker.protocol == Protocol::Mqtt && !block_in_place(|| driver.outputs_enabled()) {
        source.pause("a restored copy would take the original's session; turn its outputs on");
        sleep(TICK).await;
    }
    let mut pause = PAUSE;
    loop {
        let began = Instant::now();
        let Err(trouble) = match broker.protocol {
            Protocol::Mqtt => mqtt::receive(&driver, &source, &broker, &topic).await,
            Protocol::Nats => nats::receive(&driver, &source, &broker, &topic).await,
        };
        source.fail(&driver, trouble);
        pause = if began.elapsed() > LONGEST_PAUSE { PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        sleep(pause).await;
    }
}
