//! The units that convert to one another, by what they measure.

use std::f64::consts::PI;

/// In order:
/// - the code by which the unit is shown, from UCUM where that has one;
/// - other symbols, and the names of QUDT 2. Requests may use these.
/// - the codes of UN/CEFACT Recommendation 20 and of SenML's registry, where they differ;
/// - names in words, which include those of QUDT 1.1 and of OM;
/// - its size in the base unit of its quantity.
pub(super) type Row = (&'static str, &'static str, &'static str, &'static str, f64);

const FOOT: f64 = 0.3048;
const CUBIC_FOOT: f64 = FOOT * FOOT * FOOT;
const GALLON: f64 = 3.785_411_784e-3;
const POUND: f64 = 0.453_592_37;

/// Symbols that mean one unit or another, depending on what is measured.
pub(super) const AMBIGUOUS: &[(&str, &[&str])] =
    &[("C", &["Cel", "A.s"]), ("F", &["[degF]"]), ("C62", &["1", "count"]), ("in", &["[in_i]"])];

/// Where a scale has its zero, in the base unit of its quantity.
pub(super) fn zero(code: &str) -> f64 {
    match code {
        "[degF]" => -32.0 * 5.0 / 9.0,
        "K" | "[degR]" => -273.15,
        "dBm" => -30.0,
        _ => 0.0,
    }
}

/// Each slice holds the units of one quantity.
#[rustfmt::skip]
pub(super) const QUANTITIES: &[&[Row]] = &[
    &[
        ("Cel", "°C ℃ degC DEG_C celsius", "CEL ºC *C", "degree celsius, degree centigrade, deg c, celsius", 1.0),
        ("[degF]", "°F ℉ degF DEG_F fahrenheit", "FAH ºF *F", "degree fahrenheit, deg f, fahrenheit", 5.0 / 9.0),
        ("K", "kelvin", "KEL", "kelvin, degree kelvin, deg k", 1.0),
        ("[degR]", "°R DEG_R", "A48", "degree rankine", 5.0 / 9.0),
    ],
    &[
        ("m/s", "M-PER-SEC m.s-1", "MTS", "meter per second, m per sec, mps", 1.0),
        ("km/h", "KiloM-PER-HR km.h-1 kph kmh", "KMH", "kilometer per hour, km per hr", 1.0 / 3.6),
        ("[mi_i]/h", "mph MI-PER-HR mi/h", "HM", "mile per hour, mile statute per hour, mph", 0.44704),
        ("[kn_i]", "kn KN knots", "KNT kt kts", "knot", 1852.0 / 3600.0),
        ("mm/h", "MilliM-PER-HR", "H67", "millimeter per hour, mm per hr", 1e-3 / 3600.0),
        ("mm/s", "MilliM-PER-SEC", "C16", "millimeter per second", 1e-3),
        ("cm/s", "CentiM-PER-SEC", "2M", "centimeter per second", 1e-2),
        ("m/min", "M-PER-MIN", "2X", "meter per minute", 1.0 / 60.0),
        ("m/h", "M-PER-HR", "M60", "meter per hour", 1.0 / 3600.0),
        ("[ft_i]/s", "ft/s FT-PER-SEC", "FS", "foot per second, ft per sec", FOOT),
        ("[ft_i]/min", "ft/min FT-PER-MIN", "FR", "foot per minute", FOOT / 60.0),
        ("[in_i]/h", "IN-PER-HR", "", "inch per hour, in per h, in per hr", 0.0254 / 3600.0),
    ],
    &[
        ("m/s2", "m/s² M-PER-SEC2", "MSK", "meter per second squared", 1.0),
        ("[g]", "", "K40", "gravity, standard gravity", 9.806_65),
    ],
    &[
        ("m", "M metre metres meter meters", "MTR", "meter", 1.0),
        ("km", "KiloM", "KMT", "kilometer", 1e3),
        ("dm", "DeciM", "DMT", "decimeter", 1e-1),
        ("cm", "CentiM", "CMT", "centimeter", 1e-2),
        ("mm", "MilliM", "MMT", "millimeter", 1e-3),
        ("um", "µm μm MicroM", "4H", "micrometer", 1e-6),
        ("[ft_i]", "ft FT", "FOT", "foot", FOOT),
        ("[in_i]", "inch IN", "INH", "inch", 0.0254),
        ("[yd_i]", "yd YD", "YRD", "yard", 0.9144),
        ("[mi_i]", "mi MI", "SMI", "mile, mile international", 1609.344),
        ("[nmi_i]", "nmi MI_N", "NMI", "nautical mile", 1852.0),
    ],
    &[
        ("m2", "m² M2", "MTK", "square meter", 1.0),
        ("cm2", "cm² CentiM2", "CMK", "square centimeter", 1e-4),
        ("km2", "km² KiloM2", "KMK", "square kilometer", 1e6),
        ("har", "ha HA", "HAR", "hectare", 1e4),
        ("[sft_i]", "ft2 ft² FT2", "FTK", "square foot", FOOT * FOOT),
    ],
    &[
        ("s", "SEC", "", "second, second time, sec", 1.0),
        ("ms", "MilliSEC", "C26", "millisecond", 1e-3),
        ("us", "µs μs MicroSEC", "B98", "microsecond", 1e-6),
        ("min", "MIN", "", "minute, minute time", 60.0),
        ("h", "HR", "HUR", "hour, hr", 3600.0),
        ("d", "DAY", "", "day", 86_400.0),
    ],
    &[
        ("Pa", "PA", "PAL", "pascal", 1.0),
        ("hPa", "HectoPA", "A97", "hectopascal", 1e2),
        ("kPa", "KiloPA", "KPA", "kilopascal", 1e3),
        ("MPa", "MegaPA", "MPA", "megapascal", 1e6),
        ("bar", "BAR", "", "bar", 1e5),
        ("mbar", "MilliBAR", "MBR mb", "millibar, mbar", 1e2),
        ("atm", "ATM", "", "atmosphere, atmosphere standard", 101_325.0),
        ("[psi]", "psi PSI", "PS", "pound force per square inch, pound per square inch", 6_894.757_293_168_361),
        ("mm[Hg]", "mmHg MilliM_HG", "HN", "millimeter of mercury, mm hg", 133.322_387_415),
        ("[in_i'Hg]", "inHg IN_HG", "F79", "inch of mercury, in hg", 3_386.389),
        ("Torr", "TORR", "UA", "torr", 101_325.0 / 760.0),
    ],
    &[
        ("kg", "KiloGM", "KGM", "kilogram", 1.0),
        ("g", "GM", "GRM", "gram", 1e-3),
        ("mg", "MilliGM", "MGM", "milligram", 1e-6),
        ("ug", "µg μg MicroGM", "MC", "microgram", 1e-9),
        ("t", "TONNE", "TNE", "tonne, metric ton", 1e3),
        ("[lb_av]", "lb LB", "LBR", "pound, pound mass, lbs", POUND),
        ("[oz_av]", "oz OZ", "ONZ", "ounce, ounce mass", POUND / 16.0),
    ],
    &[
        ("kg/s", "KiloGM-PER-SEC", "KGS", "kilogram per second", 1.0),
        ("kg/h", "KiloGM-PER-HR", "E93", "kilogram per hour", 1.0 / 3600.0),
        ("t/h", "TONNE-PER-HR", "E18", "tonne per hour", 1e3 / 3600.0),
    ],
    &[
        ("m3", "m³ M3", "MTQ", "cubic meter", 1.0),
        ("L", "l", "LTR", "liter", 1e-3),
        ("mL", "ml MilliL", "MLT CMQ cm3", "milliliter, cubic centimeter", 1e-6),
        ("[gal_us]", "gal GAL_US", "GLL", "gallon us, us gallon", GALLON),
        ("[gal_br]", "GAL_IMP", "GLI", "gallon imperial, imperial gallon", 4.546_09e-3),
        ("[cft_i]", "ft3 ft³ FT3", "FTQ", "cubic foot", CUBIC_FOOT),
    ],
    &[
        ("m3/s", "m³/s M3-PER-SEC", "MQS", "cubic meter per second, m3 per sec, cumec", 1.0),
        ("m3/min", "m³/min M3-PER-MIN", "G53", "cubic meter per minute", 1.0 / 60.0),
        ("m3/h", "m³/h M3-PER-HR", "MQH", "cubic meter per hour, m3 per hr", 1.0 / 3600.0),
        ("m3/d", "m³/d M3-PER-DAY", "G52", "cubic meter per day, m3 per day", 1.0 / 86_400.0),
        ("L/s", "l/s L-PER-SEC", "G51", "liter per second, l per sec", 1e-3),
        ("L/min", "l/min L-PER-MIN", "L2", "liter per minute, lpm", 1e-3 / 60.0),
        ("L/h", "l/h L-PER-HR", "E32", "liter per hour, l per hr", 1e-3 / 3600.0),
        ("[cft_i]/s", "ft3/s ft³/s cfs FT3-PER-SEC", "[ft_i]3/s", "cubic foot per second, ft3 per sec", CUBIC_FOOT),
        ("[cft_i]/min", "ft3/min ft³/min cfm FT3-PER-MIN", "2L", "cubic foot per minute", CUBIC_FOOT / 60.0),
        ("[gal_us]/min", "gal/min gpm GAL_US-PER-MIN", "G2", "gallon us per minute", GALLON / 60.0),
    ],
    &[
        ("W", "", "WTT", "watt", 1.0),
        ("mW", "MilliW", "C31", "milliwatt", 1e-3),
        ("kW", "KiloW", "KWT", "kilowatt", 1e3),
        ("MW", "MegaW", "MAW", "megawatt", 1e6),
        ("GW", "GigaW", "A90", "gigawatt", 1e9),
    ],
    &[
        ("J", "", "JOU Ws", "joule", 1.0),
        ("kJ", "KiloJ", "KJO", "kilojoule", 1e3),
        ("MJ", "MegaJ", "3B", "megajoule", 1e6),
        ("GJ", "GigaJ", "GV", "gigajoule", 1e9),
        ("W.h", "Wh W-HR", "WHR", "watt hour", 3.6e3),
        ("kW.h", "kWh KiloW-HR", "KWH", "kilowatt hour", 3.6e6),
        ("MW.h", "MWh MegaW-HR", "MWH", "megawatt hour", 3.6e9),
        ("GW.h", "GWh GigaW-HR", "GWH", "gigawatt hour", 3.6e12),
        ("[Btu_IT]", "Btu BTU_IT", "BTU", "btu international", 1_055.055_852_62),
    ],
    &[
        ("VA", "V-A", "D46", "volt ampere", 1.0),
        ("kVA", "KiloV-A", "KVA", "kilovolt ampere", 1e3),
        ("MVA", "MegaV-A", "", "megavolt ampere", 1e6),
    ],
    &[
        ("VAs", "", "", "volt ampere second", 1.0),
        ("VAh", "V-A-HR", "", "volt ampere hour", 3.6e3),
        ("kVAh", "KiloV-A-HR", "C79", "kilovolt ampere hour", 3.6e6),
    ],
    &[
        ("var", "V-A_Reactive", "D44", "volt ampere reactive", 1.0),
        ("kvar", "KiloV-A_Reactive", "KVR", "kilovolt ampere reactive", 1e3),
        ("Mvar", "MegaV-A_Reactive", "MAR", "megavolt ampere reactive", 1e6),
    ],
    &[
        ("vars", "", "", "volt ampere reactive second", 1.0),
        ("varh", "V-A_Reactive-HR", "", "volt ampere reactive hour", 3.6e3),
        ("kvarh", "KiloV-A_Reactive-HR", "K3", "kilovolt ampere reactive hour", 3.6e6),
    ],
    &[("J/m", "J-PER-M", "B12", "joule per meter", 1.0), ("Wh/km", "", "", "watt hour per kilometer", 3.6)],
    &[
        ("W/m2", "W/m² W-PER-M2", "D54", "watt per square meter", 1.0),
        ("kW/m2", "kW/m²", "", "kilowatt per square meter", 1e3),
    ],
    &[
        ("J/m2", "J/m² J-PER-M2", "B13", "joule per square meter", 1.0),
        ("MJ/m2", "MJ/m² MegaJ-PER-M2", "", "megajoule per square meter", 1e6),
        ("kWh/m2", "kWh/m² KiloW-HR-PER-M2", "", "kilowatt hour per square meter", 3.6e6),
    ],
    &[
        ("V", "", "VLT", "volt", 1.0),
        ("uV", "µV μV MicroV", "D82", "microvolt", 1e-6),
        ("mV", "MilliV", "2Z", "millivolt", 1e-3),
        ("kV", "KiloV", "KVT", "kilovolt", 1e3),
    ],
    &[
        ("A", "", "AMP", "ampere, amp", 1.0),
        ("uA", "µA μA MicroA", "B84", "microampere", 1e-6),
        ("mA", "MilliA", "4K", "milliampere", 1e-3),
        ("kA", "KiloA", "B22", "kiloampere", 1e3),
    ],
    &[
        ("A.s", "A-SEC", "COU", "coulomb", 1.0),
        ("A.h", "Ah A-HR", "AMH", "ampere hour", 3600.0),
        ("mA.h", "mAh MilliA-HR", "E09", "milliampere hour", 3.6),
    ],
    &[("Ohm", "Ω OHM", "", "ohm", 1.0), ("kOhm", "kΩ KiloOHM", "B49", "kiloohm", 1e3)],
    &[("S", "", "SIE", "siemens", 1.0)],
    &[
        ("S/m", "S-PER-M", "D10", "siemens per meter", 1.0),
        ("mS/cm", "MilliS-PER-CentiM", "H61", "millisiemens per centimeter", 0.1),
        ("uS/cm", "µS/cm μS/cm MicroS-PER-CentiM", "G42", "microsiemens per centimeter", 1e-4),
    ],
    &[("T", "", "D33", "tesla", 1.0), ("uT", "µT μT MicroT", "D81", "microtesla", 1e-6)],
    &[("Wb", "WB", "WEB", "weber", 1.0)],
    &[("H", "", "81", "henry", 1.0)],
    &[
        ("Hz", "HZ", "HTZ 1/s /s PER-SEC", "hertz, per second", 1.0),
        ("kHz", "KiloHZ", "KHZ", "kilohertz", 1e3),
        ("MHz", "MegaHZ", "MHZ", "megahertz", 1e6),
        ("/min", "rpm REV-PER-MIN", "RPM 1/min beat/min PER-MIN", "revolution per minute, per minute", 1.0 / 60.0),
        ("1/h", "", "H10 /h PER-HR", "per hour", 1.0 / 3600.0),
    ],
    &[("N", "", "NEW", "newton", 1.0), ("kN", "KiloN", "B47", "kilonewton", 1e3)],
    &[("N.m", "Nm N-M", "NU", "newton meter", 1.0)],
    &[
        ("ug/m3", "µg/m³ μg/m³ µg/m3 μg/m3 MicroGM-PER-M3", "GQ", "microgram per cubic meter", 1.0),
        ("mg/m3", "mg/m³ MilliGM-PER-M3", "GP", "milligram per cubic meter", 1e3),
        ("g/m3", "g/m³ GM-PER-M3", "A93", "gram per cubic meter", 1e6),
        ("kg/m3", "kg/m³ KiloGM-PER-M3", "KMQ", "kilogram per cubic meter", 1e9),
        ("ug/L", "ug/l µg/L µg/l μg/L μg/l MicroGM-PER-L", "H29", "microgram per liter", 1e3),
        ("mg/L", "mg/l MilliGM-PER-L", "M1", "milligram per liter", 1e6),
        ("g/L", "g/l GM-PER-L", "GL", "gram per liter", 1e9),
    ],
    &[
        ("1", "", "/ UNITLESS FRACTION", "unitless, fraction", 1.0),
        ("%", "PERCENT percent", "P1 /100 %RH %EL PERCENT_RH", "percent, percentage, pct", 1e-2),
        ("[ppth]", "‰ PPTH", "NX /1000", "part per thousand, per mille", 1e-3),
        ("[ppm]", "ppm PPM", "59", "part per million", 1e-6),
        ("[ppb]", "ppb PPB", "61", "part per billion", 1e-9),
        ("[pptr]", "PPTR", "", "part per trillion", 1e-12),
    ],
    &[("count", "NUM", "beats H87 EA", "count", 1.0)],
    &[
        ("deg", "° DEG", "DD", "degree, degree angle", 1.0),
        ("rad", "RAD", "C81", "radian", 180.0 / PI),
    ],
    &[("sr", "SR", "D27", "steradian", 1.0)],
    &[
        ("lx", "lux LUX", "", "lux", 1.0),
        ("klx", "", "KLX", "kilolux", 1e3),
        ("fc", "FC", "P27 lum/ft² lum/ft2 lm/ft² lm/ft2", "foot candle", 1.0 / (FOOT * FOOT)),
    ],
    &[("lm", "LM", "LUM", "lumen", 1.0)],
    &[("cd", "CD", "CDL", "candela", 1.0)],
    &[("cd/m2", "cd/m² CD-PER-M2", "A24", "candela per square meter", 1.0)],
    &[("dB", "DeciB", "2N", "decibel", 1.0), ("Bspl", "", "", "bel", 10.0)],
    &[("dBW", "", "", "decibel watt", 1.0), ("dBm", "DeciB_M", "", "decibel milliwatt", 1.0)],
    &[("[pH]", "pH PH", "Q30", "", 1.0)],
    &[("NTU", "", "", "nephelometric turbidity unit", 1.0)],
    &[("mol", "MOL", "C34", "mole", 1.0)],
    &[("kat", "KAT", "", "katal", 1.0)],
    &[("Bq", "BQ", "BQL", "becquerel", 1.0)],
    &[("Gy", "GRAY", "A95", "gray", 1.0)],
    &[
        ("Sv", "SV", "D13", "sievert", 1.0),
        ("mSv", "MilliSV", "C28", "millisievert", 1e-3),
        ("uSv", "µSv μSv MicroSV", "", "microsievert", 1e-6),
    ],
    &[
        ("bit", "BIT", "A99", "bit", 1.0),
        ("By", "BYTE", "AD B", "byte", 8.0),
        ("KiBy", "KiB KibiBYTE", "E64", "kibibyte", 8_192.0),
        ("MBy", "MB", "4L", "megabyte", 8e6),
        ("GBy", "GB", "E34", "gigabyte", 8e9),
    ],
    &[
        ("bit/s", "BIT-PER-SEC", "B10", "bit per second", 1.0),
        ("kbit/s", "", "C74", "kilobit per second", 1e3),
        ("Mbit/s", "", "E20", "megabit per second", 1e6),
        ("By/s", "B/s", "P93", "byte per second", 8.0),
        ("MBy/s", "MB/s", "P95", "megabyte per second", 8e6),
    ],
];
