//! The sizes that keep a request from exhausting the stack or the memory of what runs it.

use eventloom_model::Duration;

/// The maximum size of the text, and of each pattern with its repeats expanded.
pub const TEXT_BYTES: usize = 4 << 20;
pub const FORMULA_BYTES: usize = 4 << 10;
pub const NESTING: usize = 100;
/// The maximum number of operators in one expression. A depth limit is not enough: the canonical form makes one chain
/// of a tree of `and`.
pub const OPERATORS: usize = 500;
pub const REPEAT: u32 = 1_000;
/// The maximum number of conditions in one pattern, with its repeats expanded.
pub const CONDITIONS: usize = 10_000;
pub const COUNT: u32 = 1_000_000;
pub const DURATION: Duration = Duration::seconds(3_660 * 86_400);
/// How many hopping windows may hold one reading.
pub const OVERLAP: i64 = 100_000;
pub const WAIT: Duration = Duration::seconds(3_600);
/// The minimum time between two reminders.
pub const REMINDERS: Duration = Duration::seconds(1);
/// The maximum number of windows in one continuous query.
pub const WINDOWS: usize = 64;
/// The maximum size of a query's count window.
pub const ROWS: u32 = 100_000;
/// The maximum length of a name, a label or a variable.
pub const NAME_BYTES: usize = 2_048;
/// The maximum number of distinct labels in one pattern.
pub const LABELS: usize = 1_000;
/// The maximum number of sets and places in one pattern. Each is a search through all features.
pub const SEARCHES: usize = 1_000;
/// The maximum number of points in a route.
pub const POINTS: usize = 10_000;
pub const BOUNDS: usize = 100;
/// The maximum number of steps in a `seq` or `repeat` of `engine sparql`, which runs a query for each step.
pub const TRANSLATED_STEPS: usize = 100;
/// The maximum total size of a text's queries, each with the prefixes that it inherits.
pub const QUERIES_BYTES: usize = 16 << 20;
