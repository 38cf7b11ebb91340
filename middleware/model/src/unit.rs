//! Units of measure: the common UCUM codes, QUDT names and everyday spellings.

use std::fmt;

use crate::{Name, local_name};

/// A unit under its UCUM code. One that we do not know converts only to itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unit(Name);

/// `value * factor + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    factor: crate::Number,
    offset: crate::Number,
}

/// Code, other spellings, what it measures, and its size in that quantity's base unit.
type Entry = (&'static str, &'static str, &'static str, f64);

const KNOWN: &[Entry] = &[
    ("Cel", "°C ℃ degC DEG_C celsius", "temperature", 1.0),
    ("[degF]", "°F ℉ degF DEG_F fahrenheit", "temperature", 5.0 / 9.0),
    ("K", "kelvin", "temperature", 1.0),
    ("m/s", "M-PER-SEC m.s-1", "speed", 1.0),
    ("km/h", "KiloM-PER-HR km.h-1 kph kmh", "speed", 1.0 / 3.6),
    ("[mi_i]/h", "mph MI-PER-HR mi/h", "speed", 0.44704),
    ("[kn_i]", "kn KN knots", "speed", 1852.0 / 3600.0),
    ("mm/h", "MilliM-PER-HR", "speed", 1e-3 / 3600.0),
    ("m", "M metre metres meter meters", "length", 1.0),
    ("km", "KiloM", "length", 1e3),
    ("cm", "CentiM", "length", 1e-2),
    ("mm", "MilliM", "length", 1e-3),
    ("[ft_i]", "ft FT", "length", 0.3048),
    ("[in_i]", "inch IN", "length", 0.0254),
    ("[mi_i]", "mi MI", "length", 1609.344),
    ("s", "SEC", "time", 1.0),
    ("ms", "MilliSEC", "time", 1e-3),
    ("min", "MIN", "time", 60.0),
    ("h", "HR", "time", 3600.0),
    ("Pa", "PA", "pressure", 1.0),
    ("hPa", "HectoPA", "pressure", 1e2),
    ("kPa", "KiloPA", "pressure", 1e3),
    ("MPa", "MegaPA", "pressure", 1e6),
    ("bar", "BAR", "pressure", 1e5),
    ("mbar", "MilliBAR", "pressure", 1e2),
    ("atm", "ATM", "pressure", 101_325.0),
    ("[psi]", "psi PSI", "pressure", 6_894.757_293_168_361),
    ("kg", "KiloGM", "mass", 1.0),
    ("g", "GM", "mass", 1e-3),
    ("mg", "MilliGM", "mass", 1e-6),
    ("t", "TONNE", "mass", 1e3),
    ("[lb_av]", "lb LB", "mass", 0.453_592_37),
    ("m3", "m³ M3", "volume", 1.0),
    ("L", "l", "volume", 1e-3),
    ("mL", "ml MilliL", "volume", 1e-6),
    ("[gal_us]", "gal GAL_US", "volume", 3.785_411_784e-3),
    ("m3/s", "m³/s M3-PER-SEC", "flow", 1.0),
    ("m3/h", "m³/h M3-PER-HR", "flow", 1.0 / 3600.0),
    ("L/s", "l/s L-PER-SEC", "flow", 1e-3),
    ("L/min", "l/min L-PER-MIN", "flow", 1e-3 / 60.0),
    ("L/h", "l/h L-PER-HR", "flow", 1e-3 / 3600.0),
    ("W", "", "power", 1.0),
    ("mW", "MilliW", "power", 1e-3),
    ("kW", "KiloW", "power", 1e3),
    ("MW", "MegaW", "power", 1e6),
    ("J", "", "energy", 1.0),
    ("kJ", "KiloJ", "energy", 1e3),
    ("MJ", "MegaJ", "energy", 1e6),
    ("W.h", "Wh W-HR", "energy", 3.6e3),
    ("kW.h", "kWh KiloW-HR", "energy", 3.6e6),
    ("MW.h", "MWh MegaW-HR", "energy", 3.6e9),
    ("V", "", "voltage", 1.0),
    ("mV", "MilliV", "voltage", 1e-3),
    ("kV", "KiloV", "voltage", 1e3),
    ("A", "", "current", 1.0),
    ("mA", "MilliA", "current", 1e-3),
    ("Hz", "HZ", "frequency", 1.0),
    ("kHz", "KiloHZ", "frequency", 1e3),
    ("/min", "rpm REV-PER-MIN", "frequency", 1.0 / 60.0),
    ("ug/m3", "µg/m³ μg/m³ µg/m3 μg/m3 MicroGM-PER-M3", "concentration", 1.0),
    ("mg/m3", "mg/m³ MilliGM-PER-M3", "concentration", 1e3),
    ("mg/L", "mg/l MilliGM-PER-L", "concentration", 1e6),
    ("%", "PERCENT percent", "ratio", 1e-2),
    ("[ppm]", "ppm PPM", "ratio", 1e-6),
    ("[ppb]", "ppb PPB", "ratio", 1e-9),
    ("deg", "° DEG", "angle", 1.0),
    ("rad", "RAD", "angle", 180.0 / std::f64::consts::PI),
    ("lx", "lux LUX", "illuminance", 1.0),
    ("dB", "DeciB", "level", 1.0),
];

fn entry(spelling: &str) -> Option<&'static Entry> {
    KNOWN
        .iter()
        .find(|(code, others, ..)| *code == spelling || others.split_whitespace().any(|s| s == spelling))
}

/// Where a temperature scale has its zero, in degrees Celsius.
fn zero(code: &str) -> f64 {
    match code {
        "[degF]" => -32.0 * 5.0 / 9.0,
        "K" => -273.15,
        _ => 0.0,
    }
}

impl Unit {
    /// From a UCUM code, a QUDT name or IRI, or an everyday spelling. Any other text is a unit of its own.
    pub fn new(spelling: &str) -> Self {
        Self::known(spelling).unwrap_or_else(|| Self(spelling.trim().into()))
    }

    pub fn known(spelling: &str) -> Option<Self> {
        entry(local_name(spelling.trim())).map(|(code, ..)| Self((*code).into()))
    }

    /// Every spelling that [`Unit::known`] takes.
    pub fn spellings() -> impl Iterator<Item = &'static str> {
        KNOWN.iter().flat_map(|(code, others, ..)| std::iter::once(*code).chain(others.split_whitespace()))
    }

    pub fn code(&self) -> &str {
        &self.0
    }

    /// None if the two measure different things.
    pub fn conversion_to(&self, target: &Self) -> Option<Conversion> {
        if self == target {
            return Some(Conversion::NONE);
        }
        let (from, to) = (entry(&self.0)?, entry(&target.0)?);
        (from.2 == to.2).then(|| Conversion {
            factor: (from.3 / to.3).into(),
            offset: ((zero(from.0) - zero(to.0)) / to.3).into(),
        })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Conversion {
    pub const NONE: Self =
        Self { factor: ordered_float::OrderedFloat(1.0), offset: ordered_float::OrderedFloat(0.0) };

    #[inline]
    pub fn is_none(self) -> bool {
        self.factor.0 == 1.0 && self.offset.0 == 0.0
    }

    pub fn factor_and_offset(self) -> (f64, f64) {
        (self.factor.0, self.offset.0)
    }

    /// Keeps 12 digits, so that 68 °F is exactly 20 °C and does not pass `> 20`.
    pub fn apply(self, value: f64) -> f64 {
        let scaled = value * self.factor.0;
        let magnitude = scaled.abs().max(self.offset.abs());
        let grain = 10f64.powi(11 - magnitude.log10().floor().clamp(-400.0, 400.0) as i32);
        let exact = scaled + self.offset.0;
        if self.is_none() || !grain.is_normal() { exact } else { (exact * grain).round() / grain }
    }
}
