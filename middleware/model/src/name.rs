//! Normalising names, and splitting those that are IRIs.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_normalizer::properties::CanonicalCombiningClassMapBorrowed;

/// Normalises to Unicode NFC. Some systems write `å` as two characters, and it looks the same.
pub fn composed(text: &str) -> Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// Whether it is an accent or another mark that belongs to the character before it.
pub fn is_combining(character: char) -> bool {
    !character.is_ascii() && CanonicalCombiningClassMapBorrowed::new().get_u8(character) != 0
}

/// Whether a name is an IRI. Plain names may hold `:` and `/` too, so a known form of scheme is needed.
pub fn is_iri(name: &str) -> bool {
    let length = name.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
    match name.as_bytes().split_at(length) {
        (b"urn" | b"tag", [b':', ..]) => true,
        (scheme, rest) => !scheme.is_empty() && rest.starts_with(b":/"),
    }
}

/// The last part of an IRI, or the whole of a plain name.
pub fn local_name(name: &str) -> &str {
    if !is_iri(name) {
        return name;
    }
    let separators: &[char] = if name.contains(['#', '/']) { &['#', '/'] } else { &[':'] };
    name.rsplit(separators).find(|part| !part.is_empty()).unwrap_or(name)
}
