//! Retries broker calls, promptly after a leader election but without flooding a slow leader.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::Duration;

use eventloom_retry::{Policy, Retry};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

/// How long an attempt may stay unanswered before another joins it. It doubles.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Each attempt that is still unanswered after the longest wait adds this much to the next.
const CROWDING: Duration = Duration::from_millis(100);
/// The backoff after a refusal, which costs the broker almost nothing.
const AFTER_REFUSAL: Policy = Policy { first: Duration::from_millis(1), longest: Duration::from_millis(50) };
/// An attempt counts as lost after this long.
const LIFETIME: Duration = Duration::from_secs(30);

/// Retries `attempt`, passing it the number of earlier attempts. `NotFound` and `InvalidInput` are final.
///
/// A new attempt does not cancel the earlier ones, so a broker that is slower than any wait is still heard.
pub async fn persist<T, F: Future<Output = io::Result<T>>>(
    patience: Duration,
    mut attempt: impl FnMut(u32) -> F,
) -> io::Result<T> {
    let (mut attempts, mut made) = (FuturesUnordered::new(), 0_u32);
    let (mut wait, mut backoff) = (FIRST_WAIT, AFTER_REFUSAL.backoff());
    let (mut refusal, began) = (None, Instant::now());
    let asking = async {
        let mut due = pin!(sleep(wait));
        loop {
            // After a freeze this runs before the timeout does, when the broker may no longer detect a duplicate.
            if made == 0 || began.elapsed() < patience {
                attempts.push(once(LIFETIME, attempt(made)));
            }
            made = made.wrapping_add(1);
            let mut is_refused = false;
            loop {
                tokio::select! {
                    biased;
                    Some(outcome) = attempts.next() => match outcome {
                        Err(error) if error.kind() == ErrorKind::TimedOut => {}
                        Err(error) if let Retry::After(least) = classify(&error) => {
                            (refusal, is_refused) = (Some(error), true);
                            due.as_mut().reset(Instant::now() + backoff.delay(least));
                        }
                        outcome => return outcome,
                    },
                    () = &mut due => break,
                }
            }
            let longest = LONGEST_WAIT + CROWDING * attempts.len() as u32;
            wait = if is_refused { FIRST_WAIT } else { longest.min(wait * 2) };
            due.as_mut().reset(Instant::now() + wait);
        }
    };
    let outcome = timeout(patience, asking).await;
    outcome.unwrap_or_else(|_| {
        Err(refusal.map_or_else(silence, |last| io::Error::new(ErrorKind::TimedOut, last)))
    })
}

pub async fn once<T>(limit: Duration, attempt: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, attempt).await.unwrap_or_else(|_| Err(silence()))
}

fn classify(error: &io::Error) -> Retry {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::InvalidInput => Retry::Never,
        _ => Retry::SOON,
    }
}

fn silence() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the broker does not answer")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_broker_that_is_slower_than_any_wait_is_heard_and_not_flooded() {
        let mut made = 0;
        let answer = persist(Duration::MAX, |earlier| {
            made += 1;
            async move {
                sleep(LONGEST_WAIT * 2).await;
                Ok(earlier)
            }
        });
        assert_eq!(answer.await.unwrap(), 0);
        assert!(made <= 4, "{made} attempts");
    }

    #[tokio::test]
    async fn one_that_was_frozen_for_longer_than_its_patience_does_not_try_again() {
        let (patience, mut made) = (FIRST_WAIT * 2, 0);
        let asking = persist(patience, |_| {
            made += 1;
            std::future::pending::<io::Result<()>>()
        });
        let (answer, ()) = tokio::join!(biased; asking, async { std::thread::sleep(patience) });
        assert_eq!((answer.unwrap_err().kind(), made), (ErrorKind::TimedOut, 1));
    }
}
