use std::num::NonZeroU64;

use eventloom_connectors::Sorter;
use eventloom_model::{Reading, ServiceId, Timestamp, Value};

#[test]
fn any_budget_gives_the_order_of_a_stable_sort() {
    let mut roll = crate::dice(3);
    let mut generate = |arrival: u64| {
        let times = [i64::MIN, -1, 0, i64::MAX, roll(40) as i64];
        let values = [
            Value::Unknown,
            Value::Bool(roll(2) == 0),
            Value::number(0.1),
            Value::number(7.0),
            Value::text("æ"),
        ];
        let values = (0..roll(4)).map(|_| values[roll(5)].clone()).collect();
        let (start, time) = (Timestamp(times[roll(5)]), Timestamp(times[roll(5)]));
        (
            ServiceId([0, 1, u32::MAX][roll(3)]),
            Reading { start, id: NonZeroU64::new(arrival), values, ..Reading::at(time, []) },
        )
    };
    // With no budget every reading is a run on disk, and with no limit all are one run of several blocks.
    let input: Vec<_> = (0..5_000).map(&mut generate).collect();
    let mut expected = input.clone();
    expected.sort_by_key(|(service, reading)| (reading.time, *service));
    for budget in [0, 700, 20_000, usize::MAX] {
        let mut sorter = Sorter::with_budget(budget);
        for (service, reading) in input.clone() {
            sorter.push(service, reading).unwrap();
        }
        assert!(sorter.finish().unwrap().map(Result::unwrap).eq(expected.iter().cloned()), "{budget}");
    }
    let mut by_time = input.clone();
    by_time.sort_by_key(|(_, reading)| reading.time);
    let mut sorter = Sorter::new();
    by_time.into_iter().for_each(|(service, reading)| sorter.push(service, reading).unwrap());
    assert!(sorter.finish().unwrap().map(Result::unwrap).eq(expected));
    assert_eq!(Sorter::new().finish().unwrap().count(), 0);
}
