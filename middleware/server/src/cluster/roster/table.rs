//! Maintains the lease table. No process is appointed to write it: the senior one does, by compare-and-swap.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{Shared, State};
use crate::cluster::leases::Table;
use crate::cluster::revision::Reviser;

/// For one round of reading and writing the table.
const LONGEST_ROUND: Duration = Duration::from_secs(2);

impl Shared {
    pub(super) async fn keep_table(self: Arc<Self>) {
        let (mut reviser, mut read) = (Reviser::default(), None);
        loop {
            let round = timeout(LONGEST_ROUND, self.round(&mut reviser, &mut read)).await;
            if let Err(error) = round.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                let mut state = self.state();
                if !state.own.is_hindered {
                    tracing::warn!("the lease table cannot be read or written: {error}");
                }
                state.own.is_hindered = true;
                (state.failed, read) = (Some((Instant::now(), state.attendance.listened())), None);
            }
            _ = timeout(self.interval(), self.dirty.notified()).await;
        }
    }

    /// Reads and updates the table once. `read` is when the table was last read, unless it is in doubt.
    async fn round(&self, reviser: &mut Reviser, read: &mut Option<Instant>) -> io::Result<()> {
        let (is_behind, partitions) = {
            let State { attendance, table, .. } = &*self.state();
            (
                attendance.live().any(|member| member.beat.revision > table.revision),
                table.leases.partitions.len(),
            )
        };
        if is_behind || read.is_none_or(|read| read.elapsed() >= self.lease / 2) {
            Table::read(&self.broker, partitions).await?.into_iter().for_each(|table| self.adopt(table));
            *read = Some(Instant::now());
        }
        let next = {
            let State { attendance, table, failed, own, .. } = &*self.state();
            // A server that was cut off from the rest of the broker echoed our heartbeats all the while.
            // So after a failure, as after the start, the others get time to be heard.
            let trusted = failed.map_or(self.interval(), |(_, listened)| listened + 2 * self.interval());
            let may_write = attendance.listened() >= trusted && attendance.senior() == Some(&own.session);
            reviser.revise(table, attendance, &self.session).filter(|_| may_write)
        };
        let Some(next) = next else { return Ok(()) };
        match next.write(&self.broker).await? {
            Some(written) => self.adopt(written),
            None => *read = None,
        }
        Ok(())
    }

    fn adopt(&self, table: Table) {
        let mut state = self.state();
        if table.revision <= state.table.revision {
            return;
        }
        tracing::info!(token = table.token, "{}", table.news);
        table.leases.holders().for_each(|holder| state.attendance.expect(Instant::now(), holder));
        self.leases
            .send_if_modified(|leases| std::mem::replace(leases, table.leases.clone()) != table.leases);
        if table.author == self.session {
            _ = self.news.send(table.news.clone());
            self.urgent.notify_one();
        }
        state.table = table;
    }
}
