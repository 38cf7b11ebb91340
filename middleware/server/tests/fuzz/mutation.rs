//! Small changes that keep most of an input's structure.

use std::ops::Range;

/// Where arithmetic overflows, and what calendars lack.
const NUMBERS: &str = "0 -0 -1 1 13 32 60 255 999 9999 65536 2147483648 4294967296 253402300800 \
    9223372036854775807 -9223372036854775808 18446744073709551616 1e308 -1e308 1e999 1e-320 0.0000001 NaN";
const SIGNS: &str = "( ) [ ] { } < > \" ' \\ @ $ # % , ; : . - + / * = ! ? & | ^ _ \n \r \t \0 ø “ − ° 😀 \u{301} \
    \u{a0} \u{feff} \u{130} null true {} [] \"\" \\u0000 \\ud800 &#0; <![CDATA[";

pub struct Mutator(u64);

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn mutant(&mut self, examples: &[Vec<u8>]) -> Vec<u8> {
        let mut bytes = examples[self.below(examples.len())].clone();
        for _ in 0..=self.below(3) {
            let donor = &examples[self.below(examples.len())];
            let (place, new) = self.edit(&bytes, donor);
            bytes.splice(place, new);
        }
        bytes
    }

    /// What to replace, and with what.
    fn edit(&mut self, bytes: &[u8], donor: &[u8]) -> (Range<usize>, Vec<u8>) {
        let (span, word) = (self.span(bytes), self.run(bytes, u8::is_ascii_alphanumeric));
        let point = span.start..span.start;
        match self.below(16) {
            0 => (span, Vec::new()),
            1 => (span.start..bytes.len(), Vec::new()),
            2 => (span.start..bytes.len().min(span.start + 1), vec![self.below(256) as u8]),
            3 => (point, bytes[span].repeat(1 << self.below(9))),
            4 => (point, donor[self.span(donor)].to_vec()),
            5 | 6 => (point, self.one_of(SIGNS)),
            7 => (word, self.one_of(SIGNS)),
            8 => (word, Vec::new()),
            9 => (word, donor[self.run(donor, u8::is_ascii_alphanumeric)].to_vec()),
            10 => (word, bytes[self.run(bytes, u8::is_ascii_alphanumeric)].to_vec()),
            11 => (point, [[0xff; 9].as_slice(), &[1]].concat()),
            _ => (self.run(bytes, u8::is_ascii_digit), self.one_of(NUMBERS)),
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn one_of(&mut self, list: &str) -> Vec<u8> {
        let items: Vec<&str> = list.split(' ').collect();
        items[self.below(items.len())].into()
    }

    fn span(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.below(bytes.len() + 1);
        start..bytes.len().min(start + 1 + self.below(24))
    }

    /// A whole run of bytes of one kind, or else the end.
    fn run(&mut self, bytes: &[u8], is_of_kind: fn(&u8) -> bool) -> Range<usize> {
        let begins = |at: &usize| is_of_kind(&bytes[*at]) && (*at == 0 || !is_of_kind(&bytes[at - 1]));
        let starts: Vec<usize> = (0..bytes.len()).filter(begins).collect();
        let start = starts.get(self.below(starts.len().max(1))).copied().unwrap_or(bytes.len());
        start..start + bytes[start..].iter().take_while(|byte| is_of_kind(byte)).count()
    }
}
