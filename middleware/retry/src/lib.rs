//! The retry policy of every client: whether to try again, and when.
//!
//! A caller classifies each failure as a [`Retry`]. The delay doubles with each failure in a row, between
//! the bounds of a [`Policy`], and is never shorter than the other side has asked for.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder, Retryable};
use tokio::time::Instant;

/// The longest `Retry-After` that is honoured. A longer one is assumed to be a mistake, and cut to this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// What a failure says about the next attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The same attempt would fail again.
    Never,
    /// Try again, but no sooner than this.
    After(Duration),
}

impl Retry {
    /// Try again when the policy says.
    pub const SOON: Self = Self::After(Duration::ZERO);
}

/// The bounds of an exponential backoff.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub first: Duration,
    pub longest: Duration,
}

/// The delays of one client, for a loop that it runs itself.
#[derive(Debug)]
pub struct Backoff {
    policy: Policy,
    delays: ExponentialBackoff,
}

impl Policy {
    pub fn backoff(self) -> Backoff {
        Backoff { policy: self, delays: self.delays().build() }
    }

    /// The delay after this many consecutive failures, for a library that does the counting. Zero after none.
    pub fn delay_after(self, failures: usize) -> Duration {
        // No delay doubles more often than it has bits.
        self.delays().build().take(failures.min(u64::BITS as usize)).last().unwrap_or_default()
    }

    fn delays(self) -> ExponentialBuilder {
        ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.longest).without_max_times()
    }

    /// Repeats `attempt` until it succeeds, fails for good, or fails after `patience` has run out.
    pub async fn run<T, E, F: Future<Output = Result<T, E>>>(
        self,
        patience: Duration,
        attempt: impl FnMut() -> F,
        classify: impl Fn(&E) -> Retry,
    ) -> Result<T, E> {
        let began = Instant::now();
        let adjust = |error: &E, delay: Option<Duration>| match classify(error) {
            Retry::After(least) if began.elapsed() + least < patience => Some(delay?.max(least)),
            _ => None,
        };
        attempt.retry(self.delays()).adjust(adjust).await
    }
}

impl Backoff {
    /// Counts a failure, and gives the delay before the next attempt: at least `least`.
    pub fn delay(&mut self, least: Duration) -> Duration {
        self.delays.next().unwrap_or(self.policy.longest).max(least)
    }

    /// Like [`Self::delay`], for a connection that has ended. One that outlasted the longest delay was a success.
    pub fn reconnect_delay(&mut self, lasted: Duration, least: Duration) -> Duration {
        if lasted > self.policy.longest {
            self.reset();
        }
        self.delay(least)
    }

    /// Starts again from the first delay, after a success.
    pub fn reset(&mut self) {
        *self = self.policy.backoff();
    }
}

/// The wait that an HTTP reply asks for with `Retry-After`, or zero. `header` looks up a header of the reply.
pub fn retry_after<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Duration {
    let Some(value) = header("retry-after").map(str::trim) else { return Duration::ZERO };
    let date = |text: &str| httpdate::parse_http_date(text).ok();
    let wait = match value.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds.min(LONGEST_RETRY_AFTER.as_secs_f64())).ok(),
        Err(_) => {
            // The reply's own date is on the same clock, which may differ from ours.
            let now = header("date").and_then(date).unwrap_or_else(SystemTime::now);
            date(value).and_then(|then| then.duration_since(now).ok())
        }
    };
    wait.unwrap_or_default().min(LONGEST_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Policy = Policy { first: Duration::from_secs(1), longest: Duration::from_secs(4) };
    const MINUTE: Duration = Duration::from_secs(60);

    /// The second of each attempt, if the attempts fail in these ways and then succeed.
    async fn attempts(patience: Duration, failures: &[Retry]) -> (Vec<u64>, bool) {
        let (began, mut failures, mut seconds) = (Instant::now(), failures.iter(), Vec::new());
        let attempt = || {
            seconds.push(began.elapsed().as_secs());
            std::future::ready(failures.next().map_or(Ok(()), Err))
        };
        let succeeded = POLICY.run(patience, attempt, |retry| **retry).await.is_ok();
        (seconds, succeeded)
    }

    #[tokio::test(start_paused = true)]
    async fn the_delay_doubles_up_to_the_longest() {
        assert_eq!(attempts(MINUTE, &[Retry::SOON; 5]).await, (vec![0, 1, 3, 7, 11, 15], true));
        assert_eq!(
            [0, 1, 2, usize::MAX].map(|failures| POLICY.delay_after(failures).as_secs()),
            [0, 1, 2, 4]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn the_other_side_can_lengthen_a_delay_but_not_shorten_it() {
        let failures = [Retry::After(MINUTE / 2), Retry::After(Duration::from_secs(1))];
        assert_eq!(attempts(MINUTE, &failures).await, (vec![0, 30, 32], true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_final_failure_or_the_end_of_patience_stops_the_attempts() {
        assert_eq!(attempts(MINUTE, &[Retry::SOON, Retry::Never]).await, (vec![0, 1], false));
        assert_eq!(attempts(Duration::from_secs(5), &[Retry::SOON; 9]).await, (vec![0, 1, 3, 7], false));
        assert_eq!(attempts(MINUTE, &[Retry::After(MINUTE * 2)]).await, (vec![0], false));
    }

    #[test]
    fn only_a_connection_that_lasted_resets_the_delay() {
        let mut backoff = POLICY.backoff();
        let delay = |lasted| backoff.reconnect_delay(Duration::from_secs(lasted), Duration::ZERO).as_secs();
        assert_eq!([0, 1, 0, 4, 5, 0].map(delay), [1, 2, 4, 4, 1, 2]);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_on_the_replys_clock() {
        for (value, seconds) in [
            ("120", 120),
            (" 7.5 ", 7),
            ("Sun, 06 Nov 1994 08:50:07 GMT", 30),
            ("Sunday, 06-Nov-94 08:50:37 GMT", 60),
            ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
            ("99999999999999999999999", 86_400),
            ("-5", 0),
            ("soon", 0),
        ] {
            let header =
                |name: &str| Some(if name == "date" { "Sun, 06 Nov 1994 08:49:37 GMT" } else { value });
            assert_eq!(retry_after(header).as_secs(), seconds, "{value}");
        }
        assert_eq!(retry_after(|_| None), Duration::ZERO);
    }
}
