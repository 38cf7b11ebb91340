//! Cached results of look-ups that scan the whole catalog, since each instance of a `for each` repeats them.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use eventloom_model::{Name, Signal};
use rustc_hash::FxHashMap;

use crate::refusal::Reason;

/// A memo is cleared once it holds this many answers.
const MOST_ANSWERS: usize = 256;

/// Replace it whenever descriptions or selections change.
#[derive(Default)]
pub(crate) struct Memos {
    /// The features that a set or a place stands for.
    pub features: Memo<Signal, Vec<Name>>,
    pub unobserved: Memo<Signal, Reason>,
    /// For the name of a stream that does not exist, the id that is most like it.
    pub likely_services: Memo<Name, Option<Name>>,
}

pub(crate) struct Memo<K, V>(Mutex<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get_or(&self, question: &K, answer: impl FnOnce() -> V) -> V {
        if let Some(known) = self.answers().get(question) {
            return known.clone();
        }
        let answer = answer();
        let mut answers = self.answers();
        if answers.len() == MOST_ANSWERS {
            answers.clear();
        }
        answers.insert(question.clone(), answer.clone());
        answer
    }

    fn answers(&self) -> MutexGuard<'_, FxHashMap<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
