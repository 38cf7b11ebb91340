//! The one place where bytes become text.
//!
//! A byte-order mark decides the encoding. Without one, a declared charset does. Without that, text is
//! UTF-8, except for CSV: spreadsheets save it in the system's code page, which `chardetng` names.

mod charset;
mod decoder;
mod form;

pub use charset::Charset;
pub use decoder::{DAMAGE, Decoder, head, require_undamaged};
pub use form::form_fields;

/// Decodes text that declares no charset and is not CSV. A bad byte is an error.
pub fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, eventloom_model::BadInput> {
    Charset::UTF_8.decode(bytes)
}
