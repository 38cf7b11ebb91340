//! What a person types into a search box.

use eventloom_model::BadInput;

const LONGEST: usize = 200;

/// In lower case.
pub(super) struct Words(Vec<String>);

impl Words {
    pub fn new(text: Option<&str>) -> Result<Self, BadInput> {
        match text.unwrap_or_default() {
            text if text.len() > LONGEST => {
                Err(BadInput::new(format!("`q` is longer than {LONGEST} bytes"), "shorten it"))
            }
            text => Ok(Self(text.split_whitespace().map(str::to_lowercase).collect())),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the text contains every word, ignoring case.
    pub fn are_in(&self, text: &str) -> bool {
        self.is_empty() || {
            let text = text.to_lowercase();
            self.0.iter().all(|word| text.contains(word))
        }
    }

    pub fn begin(&self, text: &str) -> bool {
        self.0.first().is_none_or(|first| text.to_lowercase().starts_with(first))
    }
}
