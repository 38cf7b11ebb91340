//! Keeps one task running for each source, and reconnects it after any failure.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_model::BadInput;
use eventloom_retry::Policy;
use tokio::sync::oneshot;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{sleep, timeout};

use super::definition::Link;
use super::source::{Source, Trouble};
use super::{mqtt, nats, polling};
use crate::brokers::BrokerUser;
use crate::config::{Broker, Protocol};
use crate::inputs::Inputs;
use crate::{Config, lock};

const RECONNECTING: Policy = Policy { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
const TICK: Duration = Duration::from_secs(1);
/// How long the sources that are stopped get to store and acknowledge what they have received.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the sources. Dropping it cuts them off.
pub(crate) struct Supervisor {
    stop: oneshot::Sender<()>,
    task: JoinSet<()>,
}

type Running = (Arc<Source>, JoinSet<()>);

impl Supervisor {
    pub fn start(inputs: Arc<Inputs>, config: Arc<Config>) -> Self {
        let ((stop, stopped), mut task) = (oneshot::channel(), JoinSet::new());
        task.spawn(supervise(inputs, config, stopped));
        Self { stop, task }
    }

    /// Lets the sources finish, so that no broker repeats what has been stored.
    pub async fn stop(mut self) {
        _ = self.stop.send(());
        _ = timeout(STOP_TIMEOUT + TICK, self.task.join_next()).await;
    }
}

async fn supervise(inputs: Arc<Inputs>, config: Arc<Config>, mut stopped: oneshot::Receiver<()>) {
    let (mut running, mut farewells) = (BTreeMap::<String, Running>::new(), JoinSet::new());
    loop {
        let wanted = lock(&inputs.sources).clone();
        let is_wanted =
            |source: &Arc<Source>| wanted.get(&source.name).is_some_and(|one| Arc::ptr_eq(one, source));
        let unwanted = running.extract_if(.., |_, (source, _)| !is_wanted(source)).map(|(_, one)| one);
        for source in stop_all(unwanted.collect()).await {
            source.end_incidents(&inputs, "its source has been changed or deleted");
            let goes_on = wanted.get(&source.name).is_some_and(|next| next.session == source.session);
            if let Ok(Link::Broker { broker, .. }) = source.definition.link(&config, &inputs.brokers)
                && broker.protocol == Protocol::Mqtt
                && !goes_on
                && inputs.switch.is_on()
            {
                // A configured id may be the next source's too, whose session must not be the one that ends.
                if broker.client_id.is_some() {
                    end_session(broker, source).await;
                } else {
                    farewells.spawn(end_session(broker, source));
                }
            }
        }
        while farewells.try_join_next().is_some() {}
        for (name, source) in wanted {
            block_in_place(|| source.save(&inputs, false));
            running.entry(name).or_insert_with(|| {
                let mut task = JoinSet::new();
                task.spawn(run(inputs.clone(), source.clone(), config.clone()));
                (source, task)
            });
        }
        tokio::select! {
            _ = timeout(TICK, inputs.edited.notified()) => {}
            _ = &mut stopped => break,
        }
    }
    for source in stop_all(running.into_values().collect()).await {
        block_in_place(|| source.save(&inputs, true));
    }
}

async fn stop_all(running: Vec<Running>) -> Vec<Arc<Source>> {
    running.iter().for_each(|(source, _)| source.stop());
    let (deadline, mut sources) = (tokio::time::Instant::now() + STOP_TIMEOUT, Vec::new());
    for (source, mut task) in running {
        _ = tokio::time::timeout_at(deadline, task.join_next()).await;
        task.shutdown().await;
        sources.push(source);
    }
    sources
}

/// Ends a source's MQTT session, or the broker would queue messages for a source that is gone.
async fn end_session(broker: Broker, source: Arc<Source>) {
    let configured =
        broker.client_id.as_ref().map(|id| BrokerUser::Source(source.name.clone()).client_id(id));
    let session = configured.as_ref().unwrap_or(&source.session);
    if let Err(why) = mqtt::end_session(&broker, session).await {
        tracing::warn!(
            session,
            "the MQTT session of a deleted source could not be removed from its broker: {why}"
        );
    }
}

async fn run(inputs: Arc<Inputs>, source: Arc<Source>, config: Arc<Config>) {
    metrics::counter!("eventloom_source_messages_total", "source" => source.name.clone()).increment(0);
    let misconfigured = |error: BadInput| Trouble::Own(format!("{}; {}", error.cause, error.remedy));
    let (broker, topic) = match source.definition.link(&config, &inputs.brokers) {
        Ok(Link::Broker { broker, topic }) => (broker, topic),
        Ok(Link::Polling(polled)) => {
            source.unless_stopped(polling::poll(&inputs, &source, &polled, &config)).await;
            return;
        }
        Err(error) => return source.fail(&inputs, misconfigured(error)),
    };
    while broker.protocol == Protocol::Mqtt && !inputs.switch.is_on() {
        source.pause(
            "outputs are off, so that a restored copy does not take over the original server's \
            MQTT session; turn outputs on to resume",
        );
        let Some(()) = source.unless_stopped(sleep(TICK)).await else { return };
    }
    let mut subscriber = mqtt::Subscriber::new(&inputs, &source, &broker, &topic);
    let (section, user) = (source.definition.broker.as_deref(), BrokerUser::Source(source.name.clone()));
    let mut backoff = RECONNECTING.backoff();
    loop {
        let began = Instant::now();
        let trouble = match broker.protocol {
            Protocol::Mqtt => match block_in_place(|| inputs.brokers.client_id(section, &user)) {
                Ok(id) => subscriber.receive(id.as_deref()).await.err(),
                Err(error) => Some(misconfigured(error)),
            },
            Protocol::Nats => source
                .unless_stopped(nats::receive(&inputs, &source, &broker, &topic))
                .await
                .and_then(Result::err),
        };
        let Some(trouble) = trouble else { return };
        source.fail(&inputs, trouble);
        let delay = backoff.reconnect_delay(began.elapsed(), Duration::ZERO);
        let Some(()) = source.unless_stopped(sleep(delay)).await else { return };
    }
}
