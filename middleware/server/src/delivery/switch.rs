//! The operator's switch for everything that the server sends.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use crate::durability::stored::{OUTPUTS_OFF, SERVER};
use crate::worker::Driver;
use crate::{Unstored, lock};

pub(crate) struct OutputSwitch {
    driver: Arc<Driver>,
    is_on: AtomicBool,
    /// Held while the switch's position is being stored.
    turning: Mutex<()>,
}

impl OutputSwitch {
    pub fn new(driver: Arc<Driver>, is_on: bool) -> Arc<Self> {
        Arc::new(Self { driver, is_on: is_on.into(), turning: Mutex::default() })
    }

    /// Adopts the position that another gateway has stored.
    pub fn follow(&self, is_on: bool) {
        self.is_on.store(is_on, SeqCst);
    }

    /// Whether outputs are on. False in a restored copy, until an operator turns them on. A commit signals a change.
    pub fn is_on(&self) -> bool {
        self.is_on.load(SeqCst)
    }

    pub fn turn(&self, enabled: bool) -> Result<(), Unstored> {
        let _turning = lock(&self.turning);
        self.driver.put(SERVER, [(OUTPUTS_OFF.to_owned(), (!enabled).then(String::new))])?;
        if self.is_on.swap(enabled, SeqCst) != enabled {
            let detail = format!("an operator has turned the outputs {}", if enabled { "on" } else { "off" });
            self.driver.announce("outputs", "server", &detail);
        }
        Ok(())
    }
}
