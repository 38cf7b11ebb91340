//! The fields of an HTML form or a query string.

use eventloom_model::BadInput;
use percent_encoding::percent_decode;

use crate::Charset;

const MAX_FIELDS: usize = 1_000;

/// Decodes a form's fields. `form_urlencoded` knows no charset, and would silently replace an invalid byte.
pub fn form_fields(bytes: &[u8], charset: Charset) -> Result<Vec<(String, String)>, BadInput> {
    let decode = |bytes: Option<&[u8]>| {
        let spaced = bytes.unwrap_or_default().iter().map(|&byte| if byte == b'+' { b' ' } else { byte });
        let bytes: Vec<_> = percent_decode(&spaced.collect::<Vec<_>>()).collect();
        charset.decode(&bytes).map(String::from)
    };
    let fields = bytes.split(|byte| *byte == b'&').filter(|field| !field.is_empty());
    if fields.clone().count() > MAX_FIELDS {
        return Err(BadInput::new(format!("the call has more than {MAX_FIELDS} parameters"), "send fewer"));
    }
    fields
        .map(|field| {
            let mut halves = field.splitn(2, |byte| *byte == b'=');
            Ok((decode(halves.next())?, decode(halves.next())?))
        })
        .collect()
}
