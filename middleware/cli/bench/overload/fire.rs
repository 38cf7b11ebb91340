//! A generated factory hall. The paper names its three sensors, but gives neither its rules nor its data.

use eventloom_model::{ServiceId, Timestamp};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub const SENSORS: [&str; 3] = ["temperature", "smoke", "water"];
pub const RULES: [(&str, &str); 4] = [
    ("heat", "temperature@hall > 80 for 10s"),
    ("smoke", "smoke@hall > 40 for 10s"),
    ("fire", "all(temperature@hall > 60 for 10s, smoke@hall > 20 for 10s) within 15s"),
    ("dry-sprinklers", "all(temperature@hall > 60 for 10s, water@hall < 2 for 10s) within 15s"),
];
/// The length of the recording, and of its one fire.
pub const SECONDS: i64 = 600;
pub const FIRE_SECONDS: i64 = 20;
/// By sensor: its usual values, and those in a fire.
const LEVELS: [[(i32, i32); 2]; 3] = [[(20, 30), (85, 99)], [(0, 8), (45, 70)], [(4, 6), (0, 1)]];

/// Generates `rate` readings a second, from the sensors in turn. Each sensor also has a false alarm of up to 4 s in
/// each minute.
pub fn readings(rate: i64, seconds: i64) -> Vec<(ServiceId, Timestamp, f64)> {
    let mut random = StdRng::seed_from_u64(1);
    let fire_begins = seconds * 500 + 1_700;
    let mut false_alarms = SENSORS.map(|_| 0..0);
    let reading = |number: i64| {
        let (sensor, time) = (number as usize % SENSORS.len(), number * 1_000 / rate);
        if time >= false_alarms[sensor].end {
            let begins = time + random.gen_range(40_000..75_000);
            false_alarms[sensor] = begins..begins + random.gen_range(500..4_000);
        }
        let burns = (fire_begins..fire_begins + FIRE_SECONDS * 1_000).contains(&time);
        let (least, most) = LEVELS[sensor][usize::from(burns || false_alarms[sensor].contains(&time))];
        (ServiceId(sensor as u32), Timestamp(time), f64::from(random.gen_range(least..=most)))
    };
    (0..rate * seconds).map(reading).collect()
}
