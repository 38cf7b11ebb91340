//! How a service writes dates and numbers, where the text alone does not tell.

/// The order of the parts of a date that is written in numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl DateOrder {
    pub fn name(self) -> &'static str {
        match self {
            Self::DayFirst => "dmy",
            Self::MonthFirst => "mdy",
            Self::YearFirst => "ymd",
        }
    }

    /// Parses a name. The error lists the valid names.
    pub fn named(name: &str) -> Result<Self, &'static str> {
        let mut all = [Self::DayFirst, Self::MonthFirst, Self::YearFirst].into_iter();
        all.find(|order| order.name().eq_ignore_ascii_case(name)).ok_or(r#""dmy", "mdy" or "ymd""#)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn name(self) -> &'static str {
        match self {
            Self::Point => "point",
            Self::Comma => "comma",
        }
    }

    /// Parses a name. The error lists the valid names.
    pub fn named(name: &str) -> Result<Self, &'static str> {
        let mut all = [Self::Point, Self::Comma].into_iter();
        all.find(|mark| mark.name().eq_ignore_ascii_case(name)).ok_or(r#""point" or "comma""#)
    }
}
