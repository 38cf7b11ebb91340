//! Decoding a stream, and refusing what is not text.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use eventloom_model::BadInput;

use crate::charset::{Charset, detect};

/// Stands for bytes that are not valid in the text's encoding. Unicode reserves it for a program's own use.
pub const DAMAGE: char = '\u{FFFF}';
/// How many bytes are looked at to tell what a text holds.
const HEAD: usize = 4_096;
/// How many bytes are looked at to tell text from binary data.
const SAMPLE: usize = 512;

/// Decodes a stream piece by piece. The first piece must hold any byte-order mark whole.
pub struct Decoder {
    /// None while the charset is to be detected and all text so far is ASCII.
    decoder: Option<encoding_rs::Decoder>,
    has_begun: bool,
}

impl Decoder {
    pub fn new(charset: Charset) -> Self {
        Self { decoder: charset.0.map(Encoding::new_decoder), has_begun: false }
    }

    /// Appends to `text`, with [`DAMAGE`] for bad bytes. The error is for binary data.
    pub fn decode(&mut self, bytes: &[u8], is_last: bool, text: &mut String) -> Result<(), BadInput> {
        if self.decoder.is_none() && !bytes.is_ascii() {
            self.decoder = Some(detect(bytes).new_decoder());
        }
        let (start, mut rest) = (text.len(), bytes);
        match &mut self.decoder {
            None => text.push_str(&UTF_8.decode_without_bom_handling(bytes).0),
            Some(decoder) => loop {
                // The library touches all spare capacity, so a call for each bad byte must have little.
                let piece = &rest[..rest.len().min(HEAD)];
                let mut buffer = String::with_capacity(3 * HEAD + 16);
                let ends = is_last && piece.len() == rest.len();
                let (result, read) = decoder.decode_to_string_without_replacement(piece, &mut buffer, ends);
                text.push_str(&buffer);
                rest = &rest[read..];
                match result {
                    DecoderResult::Malformed(..) => text.push(DAMAGE),
                    DecoderResult::InputEmpty if rest.is_empty() => break,
                    DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
                }
            },
        }
        if std::mem::replace(&mut self.has_begun, true) {
            Ok(())
        } else {
            require_text(bytes, &text[start..])
        }
    }
}

/// The start of a text, which is enough to tell its syntax before its charset is known.
pub fn head(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(&bytes[..bytes.len().min(HEAD)]).0
}

/// Fails if the text contains [`DAMAGE`]. The error gives the line of the first.
pub fn require_undamaged(text: &str) -> Result<(), BadInput> {
    let Some(at) = text.find(DAMAGE) else { return Ok(()) };
    let remedy = "save it as UTF-8, or name its `charset` in Content-Type";
    Err(BadInput::new("this is not valid UTF-8, or not in the charset that it declares", remedy)
        .on_line(text[..at].matches('\n').count() + 1))
}

pub(crate) fn require_text(bytes: &[u8], text: &str) -> Result<(), BadInput> {
    let sample = &text[..text.floor_char_boundary(SAMPLE)];
    let controls = sample.bytes().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let (what, remedy) = match bytes {
        [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            ("a spreadsheet or a zip archive", "save the sheet as CSV, or unpack the archive")
        }
        [0x1F, 0x8B, ..] => ("compressed with gzip", "unpack it first"),
        _ if sample.contains('\0') || controls.count() * 16 > sample.len() => {
            ("binary data, or UTF-16 without a byte-order mark", "save it as UTF-8")
        }
        _ => return Ok(()),
    };
    Err(BadInput::new(format!("this is not text: it is {what}"), remedy))
}

#[cfg(test)]
mod tests {
    use super::{Charset, DAMAGE, Decoder};
    use encoding_rs::{SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

    #[test]
    fn a_bad_byte_changes_no_other_text() {
        let bytes = ["door,åben\ndoor,caf".as_bytes(), b"\xE9", ",lukket på\n".as_bytes()].concat();
        for charset in [Charset::UTF_8, Charset::DETECTED] {
            let text = charset.decode_marking_damage(&bytes).unwrap();
            assert_eq!(text, format!("door,åben\ndoor,caf{DAMAGE},lukket på\n"));
            assert_eq!(charset.decode(&bytes).unwrap_err().line, Some(2));
        }
    }

    #[test]
    fn csv_is_read_in_the_code_page_that_a_spreadsheet_saves() {
        for (encoding, text) in [
            (WINDOWS_1252, "Zeit;Temperatur (°C);Tür\n07:05;4,5;geöffnet\n"),
            (WINDOWS_1252, "time,Temp (°C),PM2.5 (µg/m³)\n"),
            (WINDOWS_1252, "time,µS/cm\n"),
            (WINDOWS_1252, "ø,1\n"),
            (WINDOWS_1250, "czas;położenie\n07:05;zamknięte drzwi chłodni\n"),
            (WINDOWS_1251, "время;дверь\n07:05;открыта\n"),
            (SHIFT_JIS, "時刻,ドアの状態\n07:05,開いています\n"),
        ] {
            assert_eq!(Charset::DETECTED.decode(&encoding.encode(text).0).unwrap(), text);
        }
    }

    #[test]
    fn a_mark_wins_over_a_charset_and_a_charset_over_the_bytes() {
        let latin = Charset::of_media_type("text/csv; Charset=\"ISO-8859-1\"").unwrap().unwrap();
        assert_eq!(latin.decode(b"\xC3\xA5").unwrap(), "Ã¥");
        assert_eq!(latin.decode(b"\xEF\xBB\xBF\xC3\xA5").unwrap(), "å");
        assert_eq!(Charset::UTF_8.decode(b"\xFF\xFE\xE5\x00").unwrap(), "å");
        assert!(Charset::UTF_8.decode(b"a\0b\0").unwrap_err().cause.contains("byte-order mark"));
        assert_eq!(Charset::of_media_type("text/csv; header=present"), Ok(None));
        assert!(Charset::of_media_type("text/csv; charset=runic").unwrap_err().cause.contains("`runic`"));
    }

    #[test]
    fn a_stream_may_be_cut_anywhere() {
        let whole = "a,b\nkælder,på\nloft,én\n";
        for cut in 0..=whole.len() {
            let (mut decoder, mut text) = (Decoder::new(Charset::DETECTED), String::new());
            decoder.decode(&whole.as_bytes()[..cut], false, &mut text).unwrap();
            decoder.decode(&whole.as_bytes()[cut..], true, &mut text).unwrap();
            assert_eq!(text, whole, "{cut}");
        }
    }
}
