//! Moving a single server's backup into an empty cluster. Nothing of it can be served until the last step.

use std::io::{self, BufRead};
use std::time::Duration;

use eventloom_model::BadInput;
use eventloom_storage::Storage;
use eventloom_storage::broker::Broker;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use super::journal::{Journal, PATIENCE};
use super::manifest::SnapshotManifest;
use super::transcript::Transcript;
use crate::Config;
use crate::block_in_place;

const PAUSE: Duration = Duration::from_millis(200);

/// Restores a backup into an empty cluster, and returns messages for the operator. It needs tokio's multi-threaded
/// runtime.
pub async fn restore_cluster(backup: impl BufRead, config: &Config) -> Result<Vec<String>, BadInput> {
    let folder = tempfile::tempdir().map_err(|error| {
        BadInput::new(format!("no temporary folder can be made: {error}"), "set TMPDIR to a writable folder")
    })?;
    let storage = block_in_place(|| {
        crate::restore(backup, folder.path())?;
        let storage = Storage::open(folder.path(), config.storage.limits())?;
        crate::worker::recover_staged(&storage).map_err(|error| storage.unusable(&error))?;
        Ok::<_, BadInput>(storage)
    })?;
    let (broker, partitions) = config.cluster.connect().await?;
    let name = &config.cluster.name;
    let failed = |error: io::Error| {
        let cause = format!("the restore into the cluster {name} has not finished: {error}");
        BadInput::new(cause, "run it again; until then the cluster serves nothing")
    };
    if is_alive(&broker, config.cluster.lease).await {
        let cause = format!("the cluster {name} has processes that are running");
        return Err(BadInput::new(cause, "restore into a cluster of another `name` in [cluster]"));
    }
    let (manifest, base) =
        (SnapshotManifest::read(&broker).await.map_err(failed)?, broker.span().await.map_err(failed)?.last);
    let is_empty = manifest.is_restoring || (manifest.revision == 0 && base == 0);
    let begun = if is_empty {
        SnapshotManifest { is_restoring: true, ..manifest }.write(&broker).await.map_err(failed)?
    } else {
        None
    };
    let Some(manifest) = begun else {
        let cause = format!("the cluster {name} already holds data");
        return Err(BadInput::new(cause, "restore into a cluster of another `name` in [cluster]"));
    };
    let journal = Journal::new(broker, partitions);
    let filling = async {
        let transcript = Transcript::new(&journal, &storage, base, manifest.revision);
        let (snapshot, remarks) = block_in_place(|| transcript.write(config))?;
        let listed = vec![snapshot.store(&journal).await?];
        let whole = SnapshotManifest { listed, spent: base, is_restoring: false, ..manifest }
            .write(&journal.broker)
            .await?;
        whole.map(|_| remarks).ok_or_else(super::transcript::overtaken)
    };
    filling.await.map_err(failed)
}

/// Whether any process sends a heartbeat within a lease.
async fn is_alive(broker: &Broker, lease: Duration) -> bool {
    let beats = broker.subscribe(super::roster::SUBJECT).await;
    let Ok(mut beats) = beats else { return false };
    timeout(lease, beats.next()).await.is_ok_and(|beat| beat.is_some())
}

/// Fails if a restore is unfinished. Call it before a process joins.
pub(super) async fn refuse_half_restored(broker: &Broker, name: &str) -> Result<(), BadInput> {
    let began = Instant::now();
    loop {
        let Err(error) = SnapshotManifest::open(broker).await else { return Ok(()) };
        let remedy = match error.kind() {
            io::ErrorKind::ResourceBusy => "wait for `eventloom restore` to end, or run it again",
            _ if began.elapsed() > PATIENCE => "check the broker's log",
            _ => {
                sleep(PAUSE).await;
                continue;
            }
        };
        return Err(BadInput::new(format!("the cluster {name} cannot be joined: {error}"), remedy));
    }
}
