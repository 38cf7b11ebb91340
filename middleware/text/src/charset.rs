//! Detects a text's encoding.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1250, WINDOWS_1254};
use eventloom_model::BadInput;

use crate::decoder::{Decoder, require_text, require_undamaged};

/// How many lines with accents or other scripts are shown to the detector.
const SAMPLED_LINES: usize = 500;

/// The encoding of a text that has no byte-order mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(pub(crate) Option<&'static Encoding>);

impl Charset {
    pub const UTF_8: Self = Self(Some(UTF_8));
    /// For CSV that declares none.
    pub const DETECTED: Self = Self(None);

    /// The `charset` parameter of a `Content-Type`, if it has one.
    pub fn of_media_type(media_type: &str) -> Result<Option<Self>, BadInput> {
        let parsed = media_type.contains(';').then(|| media_type.parse::<mime::Mime>().ok()).flatten();
        let label = parsed.as_ref().and_then(|parsed| parsed.get_param(mime::CHARSET));
        label.map(|label| Self::named(label.as_str())).transpose()
    }

    pub fn named(label: &str) -> Result<Self, BadInput> {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let label: String = label.escape_debug().take(40).collect();
            BadInput::new(format!("the charset `{label}` is unknown"), "correct it, or send UTF-8")
        })?;
        Ok(Self(Some(encoding)))
    }

    /// Decodes bytes. An invalid byte is an error.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, BadInput> {
        let text = self.decode_marking_damage(bytes)?;
        require_undamaged(&text).map(|()| text)
    }

    /// Decodes bytes. An invalid byte becomes [`DAMAGE`](crate::DAMAGE), so that a reader of rows can keep the others.
    pub fn decode_marking_damage(self, bytes: &[u8]) -> Result<Cow<'_, str>, BadInput> {
        let (encoding, mark) =
            Encoding::for_bom(bytes).unwrap_or_else(|| (self.0.unwrap_or_else(|| detect(bytes)), 0));
        if let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]) {
            return require_text(bytes, &text).map(|()| text);
        }
        let mut text = String::new();
        Decoder::new(Self(Some(encoding))).decode(bytes, true, &mut text).map(|()| text.into())
    }
}

/// The encoding of CSV that declares none.
pub(crate) fn detect(bytes: &[u8]) -> &'static Encoding {
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let lines = bytes.split_inclusive(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_ascii());
    let lines: Vec<_> = lines.take(SAMPLED_LINES).collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&lines.concat(), false);
    // Left to itself, it takes `µg/m³` or a lone `ø` for letters of other alphabets. Told to expect Western
    // Europe, it still finds other scripts, but never the Central European or the Turkish code page.
    let named = match detector.guess(None, Utf8Detection::Allow) {
        named if named == WINDOWS_1250 || named == WINDOWS_1254 => named,
        _ => detector.guess(Some(b"de"), Utf8Detection::Allow),
    };
    // The detector rules UTF-8 out at the first bad byte, and one damaged row would garble all others.
    // Short lines of a double-byte encoding can be valid UTF-8 by chance.
    let valid = lines.iter().filter(|line| str::from_utf8(line).is_ok()).count();
    if valid > 0 && (named.is_single_byte() || valid * 2 >= lines.len()) { UTF_8 } else { named }
}
