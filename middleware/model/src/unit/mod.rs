//! Units of measure, and conversions between them.

mod spelling;
mod table;

use std::fmt;

use crate::Name;
use spelling::Known;
use table::zero;

/// A unit under its UCUM code. One that we do not know converts only to itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unit(Name);

/// `value * factor + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Conversion {
    factor: crate::Number,
    offset: crate::Number,
}

impl Unit {
    /// Rate units, each with the unit that results from multiplying it by one second.
    const PRODUCTS: [(&str, &str); 5] =
        [("W", "J"), ("L/s", "L"), ("kg/s", "kg"), ("m/s", "m"), ("A", "A.s")];

    /// Parses any spelling that [`Unit::known`] accepts. Any other text becomes a unit of its own.
    pub fn new(spelling: &str) -> Self {
        Self::known(spelling).unwrap_or_else(|| Self(spelling.trim().into()))
    }

    /// Looks up a unit by symbol, by a registry's code or IRI, or by its name in words.
    pub fn known(spelling: &str) -> Option<Self> {
        spelling::find(spelling).map(|known| Self(known.code.into()))
    }

    /// Whether a person may mean a known unit by this text. That includes `C` and `KWh`, but not `L2`.
    pub fn is_spelling(text: &str) -> bool {
        !spelling::is_registry_code(text) && !spelling::candidates(text).is_empty()
    }

    /// The symbols that a request may write after a number.
    pub fn spellings() -> impl Iterator<Item = &'static str> {
        let units = table::QUANTITIES.iter().copied().flatten();
        let symbols =
            units.flat_map(|(code, others, ..)| std::iter::once(*code).chain(others.split_whitespace()));
        symbols.filter(|symbol| !symbol.starts_with('1'))
    }

    pub fn code(&self) -> &str {
        &self.0
    }

    /// As people write it, such as `°C` for `Cel`. Empty for a plain number.
    pub fn symbol(&self) -> String {
        let part = |code: &str| match code {
            "Cel" => "°C".to_owned(),
            "[degF]" => "°F".to_owned(),
            "deg" => "°".to_owned(),
            "ug" | "um" | "us" | "uS" | "uSv" => code.replacen('u', "µ", 1),
            "m2" | "s2" | "m3" | "cm3" => code.replace('2', "²").replace('3', "³"),
            _ if Self::known(code).is_none() => code.to_owned(),
            _ => code.replace("_i]", "").replace("_us]", "").replace(['[', ']', '.'], ""),
        };
        match self.code() {
            "1" | "count" => String::new(),
            "[mi_i]/h" => "mph".to_owned(),
            code => code.split('/').map(part).collect::<Vec<_>>().join("/"),
        }
    }

    /// The conversion to `target`. None if the two measure different quantities.
    pub fn conversion_to(&self, target: &Self) -> Option<Conversion> {
        if self == target {
            return Some(Conversion::NONE);
        }
        Conversion::between(spelling::find(&self.0)?, spelling::find(&target.0)?)
    }

    /// For the unit of an integral over time: that of what is integrated, and the conversion from that times seconds.
    pub fn as_integral(&self) -> Option<(Self, Conversion)> {
        let by_hours =
            || Self::known(self.0.strip_suffix(".h")?).zip(Self::new("s").conversion_to(&Self::new("h")));
        let by_seconds = || {
            let mut known = Self::PRODUCTS.iter().map(|(rate, amount)| (Self::new(rate), Self::new(amount)));
            known.find_map(|(rate, amount)| Some((rate, amount.conversion_to(self)?)))
        };
        by_hours().or_else(by_seconds)
    }

    /// For the unit of a rate: that of what is counted, if it has one, and the conversion from that a second.
    pub fn as_rate(&self) -> Option<(Option<Self>, Conversion)> {
        let mut known =
            Self::PRODUCTS.iter().map(|(rate, amount)| (Self::new(rate), Some(Self::new(amount))));
        let of = |(rate, amount): (Self, Option<Self>)| Some((amount, rate.conversion_to(self)?));
        known.find_map(of).or_else(|| of((Self::new("Hz"), None)))
    }

    /// The conversion from a unit as a device spells it. What this unit measures settles a spelling with
    /// several meanings, so `C` is Celsius for a temperature and coulomb for a charge.
    pub fn conversion_from(&self, spelling: &str) -> Option<Conversion> {
        if *self.0 == *spelling {
            return Some(Conversion::NONE);
        }
        let (sources, targets) = (spelling::candidates(spelling), spelling::candidates(&self.0));
        sources.iter().find_map(|from| targets.iter().find_map(|to| Conversion::between(*from, *to)))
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

    fn between(from: Known, to: Known) -> Option<Self> {
        (from.quantity == to.quantity).then(|| Self {
            factor: (from.size / to.size).into(),
            offset: ((zero(from.code) - zero(to.code)) / to.size).into(),
        })
    }

    /// Multiplies by `factor`, which is not zero, and then adds `offset`.
    pub fn linear(factor: f64, offset: f64) -> Self {
        Self { factor: factor.into(), offset: offset.into() }
    }

    pub fn inverse(self) -> Self {
        Self::linear(1.0 / self.factor.0, -self.offset.0 / self.factor.0)
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self.factor.0 == 1.0 && self.offset.0 == 0.0
    }

    pub fn factor_and_offset(self) -> (f64, f64) {
        (self.factor.0, self.offset.0)
    }

    /// Converts a value. Keeps 12 digits, so that 68 °F is exactly 20 °C and does not pass `> 20`.
    pub fn apply(self, value: f64) -> f64 {
        if self.is_none() {
            return value;
        }
        let scaled = value * self.factor.0;
        let magnitude = scaled.abs().max(self.offset.abs());
        let grain = 10f64.powi(11 - magnitude.log10().floor().clamp(-400.0, 400.0) as i32);
        let exact = scaled + self.offset.0;
        if grain.is_normal() { (exact * grain).round() / grain } else { exact }
    }
}

#[cfg(test)]
mod tests {
    use super::Unit;

    #[test]
    fn the_spellings_of_registries_and_loggers_convert() {
        for (value, spelling, target, expected) in [
            (68.0, "http://qudt.org/1.1/vocab/unit#DegreeFahrenheit", "Cel", 20.0),
            (36.0, "http://qudt.org/vocab/unit#KilometerPerHour", "m/s", 10.0),
            (2.0, "http://qudt.org/vocab/unit#Kilowatthour", "J", 7.2e6),
            (36.0, "http://www.ontology-of-units-of-measure.org/resource/om-2/kilometrePerHour", "m/s", 10.0),
            (20.0, "Deg C", "K", 293.15),
            (68.0, "degrees Fahrenheit", "Cel", 20.0),
            (68.0, "F", "C", 20.0),
            (3600.0, "C", "Ah", 1.0),
            (100.0, "ft3/s", "m3/s", 2.831_684_659_2),
            (1.0, "cubic feet per second", "L/s", 28.316_846_592),
            (10.0, "meters/second", "km/h", 36.0),
            (500.0, "W/m^2", "kW/m2", 0.5),
            (2.0, "KWh", "Wh", 2000.0),
            (0.07, "/", "%", 7.0),
            (0.5, "C62", "%", 50.0),
            (7.0, "C62", "count", 7.0),
            (-70.0, "dBm", "dBW", -100.0),
            (1.0, "kvarh", "vars", 3.6e6),
            (1500.0, "D46", "kVA", 1.5),
            (1.0, "furlong", "furlong", 1.0),
        ] {
            let conversion = Unit::new(target).conversion_from(spelling);
            assert_eq!(conversion.map(|one| one.apply(value)), Some(expected), "{spelling}");
        }
    }

    #[test]
    fn a_spelling_is_never_taken_for_another_size_or_quantity() {
        for (spelling, target) in [("mPa", "Pa"), ("MV", "V"), ("kVA", "kW"), ("dBm", "dB"), ("S", "s")] {
            assert_eq!(Unit::new(target).conversion_from(spelling), None, "{spelling}");
        }
    }
}
