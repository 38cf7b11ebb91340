//! Generated sensors and complex services, and the faults that befall them.
//!
//! Twins send identical values at identical times. No match may be lost, doubled or invented, given:
//!
//! 1. At every moment, some twin of each signal is alive, on time and not barred by an operator.
//! 2. A death that is not announced lasts more than three periods. A shorter gap is no death.
//!    A complex service has no period, so its death is
//!    announced, however late.
//! 3. However much a service is delayed, its own messages keep their order, repeats aside. Nothing
//!    is retracted, so a mean that was taken without a reading cannot be made good.
//! 4. Deleting a service deletes its log. So a twin is deleted only when another has been sound for
//!    as long as the patterns look back.

use std::collections::VecDeque;

use eventloom_model::{Duration, QualityUpdate, Reading, Status, Timestamp};
use eventloom_planner::Mode;
use rand::Rng;
use rand::rngs::StdRng;

use crate::rig::{Rig, accuracy, at, complex, periodic};

pub const FEATURES: [&str; 3] = ["a", "b", "c"];
pub const PERIOD: i64 = 10;
/// In seconds: the longest window, and the time that it takes to notice a death.
const LOOK_BACK: i64 = 150;
/// What other people's engines detect.
pub const OFFERED: [&str; 3] =
    ["all(v@a > 5, v@b > 5) within 40s", "seq(v@a > 6, v@b < 4) within 60s", "any(v@b > 8, v@c < 1)"];

/// All that a faultless service would send, by second.
pub type Stream = Vec<Option<Reading>>;

enum Message {
    Reading(Reading),
    Status(Status, Option<Timestamp>),
}

pub struct Service {
    pub id: String,
    /// The number of its feature or, after those, of its pattern.
    pub stream: usize,
    mode: Mode,
    /// Whether its announcements give the time.
    dated: bool,
    death: Option<Death>,
    /// In seconds.
    delay: i64,
    in_flight: VecDeque<(i64, Message)>,
    sound_since: i64,
    last_sent: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Death {
    since: i64,
    until: i64,
    announced: Option<i64>,
}

pub struct World {
    pub services: Vec<Service>,
    registered: usize,
    /// False in a replay, which has all in the order of time.
    delays: bool,
}

impl Service {
    fn is_sound(&self) -> bool {
        self.death.is_none()
            && self.delay == 0
            && self.in_flight.is_empty()
            && matches!(self.mode, Mode::Normal | Mode::Pinned)
    }

    fn queue(&mut self, second: i64, message: Message) {
        self.in_flight.push_back((second + self.delay, message));
    }
}

impl World {
    pub fn new(rig: &mut Rig, rng: &mut StdRng, delays: bool) -> Self {
        let mut world = Self { services: Vec::new(), registered: 0, delays };
        for stream in 0..FEATURES.len() + OFFERED.len() {
            for _ in 0..if stream < FEATURES.len() { rng.gen_range(2..4) } else { rng.gen_range(0..2) } {
                world.register(rig, rng, stream, 0);
            }
        }
        world
    }

    fn register(&mut self, rig: &mut Rig, rng: &mut StdRng, stream: usize, second: i64) -> String {
        self.registered += 1;
        let id = format!("{}{}", FEATURES.get(stream).unwrap_or(&"x"), self.registered);
        let accuracy = f64::from(rng.gen_range(95..100)) / 100.0;
        rig.register(&match stream.checked_sub(FEATURES.len()) {
            Some(pattern) => complex(&id, OFFERED[pattern], accuracy),
            None => periodic(&id, accuracy),
        });
        self.services.push(Service {
            id: id.clone(),
            stream,
            mode: Mode::Normal,
            dated: rng.gen_bool(0.5),
            death: None,
            delay: 0,
            in_flight: VecDeque::new(),
            sound_since: second,
            last_sent: None,
        });
        format!("{id} is registered")
    }

    /// Tries one fault, or one recovery, and says what it was.
    pub fn disturb(&mut self, rig: &mut Rig, rng: &mut StdRng, second: i64) -> Option<String> {
        let chosen = rng.gen_range(0..self.services.len());
        let stream = self.services[chosen].stream;
        let is_complex = stream >= FEATURES.len();
        let twins = || self.services.iter().enumerate().filter(|(i, s)| *i != chosen && s.stream == stream);
        let spare = is_complex || twins().any(|(_, twin)| twin.is_sound());
        let deletable =
            is_complex || twins().any(|(_, twin)| twin.is_sound() && twin.sound_since + LOOK_BACK < second);
        let crowded = self.services.len() >= 16;
        let service = &mut self.services[chosen];
        let id = service.id.clone();
        Some(match rng.gen_range(0..16) {
            0..4 if spare && service.death.is_none() => {
                let announced =
                    (is_complex || rng.gen_bool(0.5)).then(|| rng.gen_range(0..2) * rng.gen_range(0..50));
                let length = announced.map_or(3 * PERIOD, |after| after + 1) + rng.gen_range(0..80);
                let announced = announced.map(|after| second + after);
                service.death = Some(Death { since: second, until: second + length, announced });
                format!("{id} dies until {}, announced at {announced:?}", second + length)
            }
            4..9 => {
                let value =
                    f64::from(if rng.gen_bool(0.5) { rng.gen_range(60..95) } else { rng.gen_range(95..100) });
                let time = rng.gen_bool(0.5).then(|| at(second + rng.gen_range(-20..20)));
                rig.update(&id, accuracy(value / 100.0, time));
                format!("{id} has accuracy {value}% from {time:?}")
            }
            9..11 if service.delay > 0 => {
                service.delay = 0;
                format!("{id} catches up")
            }
            9 if spare && self.delays => {
                service.delay = rng.gen_range(1..50);
                format!("{id} is delayed by {} s", service.delay)
            }
            11 if !crowded => {
                let stream = rng.gen_range(0..FEATURES.len() + OFFERED.len());
                self.register(rig, rng, stream, second)
            }
            12 if deletable => {
                rig.remove(&id);
                self.services.remove(chosen);
                format!("{id} is removed")
            }
            13..16 if service.mode != Mode::Normal => {
                service.mode = Mode::Normal;
                rig.set_mode(&id, service.mode);
                format!("{id} is normal")
            }
            13 if spare => {
                service.mode = [Mode::Pinned, Mode::Excluded, Mode::Maintenance][rng.gen_range(0..3)];
                rig.set_mode(&id, service.mode);
                format!("{id} is {:?}", service.mode)
            }
            _ => return None,
        })
    }

    /// Hands the node all that arrives in this second, and gives the number of repeats in it.
    pub fn send(&mut self, rig: &mut Rig, rng: &mut StdRng, second: i64, streams: &[Stream]) -> usize {
        let (first, mut repeats) = (rng.gen_range(0..self.services.len()), 0);
        self.services.rotate_left(first);
        for service in &mut self.services {
            if let Some(death) = service.death.filter(|death| death.announced == Some(second)) {
                let time = service.dated.then(|| at(death.since));
                service.queue(second, Message::Status(Status::Down, time));
            }
            if service.death.take_if(|death| death.until == second).is_some_and(|d| d.announced.is_some()) {
                service.queue(second, Message::Status(Status::Up, service.dated.then(|| at(second))));
            }
            if let (Some(Some(reading)), None) = (streams[service.stream].get(second as usize), service.death)
            {
                service.queue(second, Message::Reading(reading.clone()));
            }
            while let Some((_, message)) = service.in_flight.pop_front_if(|(due, _)| *due <= second) {
                match message {
                    Message::Reading(reading) => {
                        rig.post(&service.id, reading.clone());
                        service.last_sent = Some(reading);
                    }
                    Message::Status(status, time) => {
                        rig.update(
                            &service.id,
                            QualityUpdate { time, status: Some(status), ..Default::default() },
                        );
                    }
                }
            }
            if let Some(reading) = service.last_sent.clone().filter(|_| rng.gen_bool(0.01)) {
                rig.post(&service.id, reading);
                repeats += 1;
            }
            if !service.is_sound() {
                service.sound_since = second;
            }
        }
        rig.advance(at(second) + Duration(1));
        repeats
    }
}
