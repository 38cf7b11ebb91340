//! Local time: zones, the periods of a calendar, and weekly schedules.
//!
//! A *local time* here is what a wall clock shows, as milliseconds since it showed 1970-01-01T00:00.

mod period;
mod schedule;
mod zone;

pub use period::{Period, PeriodLength};
pub use schedule::Schedule;
pub use zone::Zone;

use crate::{Duration, Timestamp};

const DAY: Duration = Duration::seconds(86_400);
const WEEK: Duration = Duration::seconds(7 * 86_400);
/// 1970-01-05.
const MONDAY: Timestamp = Timestamp(4 * DAY.0);
