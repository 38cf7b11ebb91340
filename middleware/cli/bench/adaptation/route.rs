//! One day's speeds on ten roads.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use eventloom_connectors::{Format, IdTemplate, Router, Row, read_events};
use eventloom_model::{BadInput, Duration, Observed, Offer, Service, ServiceId, Timestamp};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::files::{extension, unreadable};

pub const ROADS: usize = 10;
pub const DAY: Duration = Duration::seconds(86_400);
pub const STEP: Duration = Duration::seconds(300);
pub const STEPS: usize = (DAY.0 / STEP.0) as usize;

pub struct Route {
    pub origin: String,
    pub midnight: Timestamp,
    /// By road.
    pub speeds: Vec<BTreeMap<Timestamp, f64>>,
}

impl Route {
    pub fn generated() -> Self {
        let (mut random, midnight) = (StdRng::seed_from_u64(0), Timestamp(1_767_225_600_000));
        let mut road = || {
            (0..STEPS as i64)
                .map(|step| (midnight + STEP * step, f64::from(random.gen_range(20..80))))
                .collect()
        };
        Self { origin: "generated".into(), midnight, speeds: (0..ROADS).map(|_| road()).collect() }
    }

    /// The ten largest files, on the day that has most readings.
    pub fn from_aarhus(folder: &Path) -> Result<Self, BadInput> {
        let unfit = |cause: &str| {
            BadInput::new(
                cause,
                "give a folder with a CSV file for each road, with the columns TIMESTAMP and avgSpeed",
            )
            .in_file(folder.display())
        };
        let entries = folder
            .read_dir()
            .map_err(|error| unreadable(folder, &error))?
            .flatten()
            .map(|entry| entry.path());
        let mut files: Vec<_> = entries.filter(|path| extension(path) == "csv").collect();
        files.sort_by_cached_key(|path| {
            (std::cmp::Reverse(path.metadata().map_or(0, |m| m.len())), path.clone())
        });
        let files = files.get(..ROADS).ok_or_else(|| unfit("it has fewer than ten CSV files"))?;
        let mut speeds = files.iter().map(|path| read_road(path)).collect::<Result<Vec<_>, _>>()?;
        let mut days = BTreeMap::<Timestamp, usize>::new();
        speeds
            .iter()
            .flat_map(BTreeMap::keys)
            .for_each(|time| *days.entry(time.floor(DAY)).or_default() += 1);
        let midnight =
            days.into_iter().max_by_key(|(_, count)| *count).map(|(day, _)| day).unwrap_or_default();
        speeds.iter_mut().for_each(|road| road.retain(|time, _| time.floor(DAY) == midnight));
        if speeds.iter().any(BTreeMap::is_empty) {
            return Err(unfit("its ten largest files do not all have speeds for one day"));
        }
        Ok(Self { origin: format!("{}, the day from {midnight}", folder.display()), midnight, speeds })
    }

    /// The pattern that all these roads are slow. Most readings pass its limits, so there are many matches.
    pub fn pattern(&self, roads: impl Iterator<Item = usize>) -> String {
        let condition = |road: usize| {
            let mut speeds: Vec<f64> = self.speeds[road].values().copied().collect();
            speeds.sort_by(f64::total_cmp);
            format!("speed@{road} <= {}", speeds[speeds.len() * 7 / 10])
        };
        format!("all({}) within {STEP}", roads.map(condition).collect::<Vec<_>>().join(", "))
    }
}

fn read_road(path: &Path) -> Result<BTreeMap<Timestamp, f64>, BadInput> {
    let service = Service::new("road", Offer::Readings(vec![Observed::new("avgSpeed", "road")]));
    let (router, template) = (Router::new([(ServiceId(0), &service)]), IdTemplate::parse("road")?);
    let (file, mut speeds) = (File::open(path).map_err(|error| unreadable(path, &error))?, BTreeMap::new());
    let outcome = read_events(file, Some(Format::Csv), &router, Some(&template), None, |row| {
        if let Row::Routed { item, .. } = row
            && let Some(speed) = item.values[0].as_number()
        {
            speeds.entry(item.time).or_insert(speed);
        }
    });
    outcome.map(|()| speeds).map_err(|error| error.in_file(path.display()))
}
