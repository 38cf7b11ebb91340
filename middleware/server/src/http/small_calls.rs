//! One shared thread for the calls that post only a few readings.
//!
//! Such a call blocks on the core, so it cannot run on a thread that serves connections. Waking a separate thread for
//! it would cost more than the call. So these calls queue here, and one that must wait for more than the core releases
//! the thread through `block_in_place`.

use tokio::runtime::{Builder, Runtime};

use super::Problem;

pub(super) struct SmallCalls(Option<Runtime>);

impl SmallCalls {
    pub fn start() -> std::io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("small-calls").enable_time().build()?;
        Ok(Self(Some(runtime)))
    }

    /// The call runs to its end even if this future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, Problem>> + Send + 'static,
    ) -> Result<T, Problem> {
        let runtime = self.0.as_ref().ok_or_else(Problem::internal)?;
        runtime.spawn(call).await.unwrap_or_else(|_| Err(Problem::internal()))
    }
}

impl Drop for SmallCalls {
    fn drop(&mut self) {
        // It is dropped within another runtime, which may not block.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
