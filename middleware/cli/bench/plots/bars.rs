//! Bar charts of two series, side by side in one SVG picture.

use std::fmt::Write;

use super::{heading, swatch};

const PANEL: (f64, f64) = (470.0, 250.0);
/// Where the bars start, and how long the longest is.
const BARS: (f64, f64) = (125.0, 255.0);
const ROW: f64 = 48.0;
const COLOURS: [&str; 2] = ["#1f6feb", "#b6bdc7"];

pub struct Panel {
    pub title: String,
    pub unit: &'static str,
    /// Whether a bar's length is the logarithm of its value.
    pub logarithmic: bool,
    pub rows: Vec<(String, [Option<f64>; 2])>,
}

pub fn svg(title: &str, series: [&str; 2], panels: &[Panel]) -> String {
    let tallest = panels.iter().map(|panel| ROW * panel.rows.len() as f64 + 50.0).fold(PANEL.1, f64::max);
    let mut out = heading(title, 2.0 * PANEL.0 + 20.0, panels.len().div_ceil(2) as f64 * tallest + 70.0);
    for ((name, colour), x) in series.iter().zip(COLOURS).zip([20, 140]) {
        out += &swatch(x, colour, name);
    }
    for (index, panel) in panels.iter().enumerate() {
        let (x, y) = (20.0 + (index % 2) as f64 * PANEL.0, 88.0 + (index / 2) as f64 * tallest);
        _ = writeln!(out, "<g transform='translate({x} {y})'>\n{}</g>", panel.draw());
    }
    out + "</svg>\n"
}

impl Panel {
    fn draw(&self) -> String {
        let values = || self.rows.iter().flat_map(|(_, values)| values).flatten().copied();
        let least = values().filter(|value| *value > 0.0).fold(f64::MAX, f64::min) / 3.0;
        let size = |value: f64| if self.logarithmic { (value / least).log10().max(0.0) } else { value };
        let longest = values().map(size).fold(f64::MIN_POSITIVE, f64::max);
        let scale = if self.logarithmic { " (logarithmic scale)" } else { "" };
        let mut out = format!("<text font-size='13' font-weight='bold'>{}{scale}</text>\n", self.title);
        for (row, (label, values)) in self.rows.iter().enumerate() {
            let top = 20.0 + ROW * row as f64;
            _ = writeln!(
                out,
                "<text x='{}' y='{}' text-anchor='end'>{label}</text>",
                BARS.0 - 8.0,
                top + 21.0
            );
            for ((value, colour), y) in values.iter().zip(COLOURS).zip([top, top + 18.0]) {
                let Some(value) = value else { continue };
                let (length, shown) =
                    ((size(*value) / longest * BARS.1).max(1.0), (value * 1e3).round() / 1e3);
                _ = writeln!(
                    out,
                    "<rect x='{}' y='{y}' width='{length:.1}' height='16' fill='{colour}'/>",
                    BARS.0
                );
                _ = writeln!(
                    out,
                    "<text x='{:.1}' y='{}'>{shown}{}</text>",
                    BARS.0 + length + 5.0,
                    y + 12.0,
                    self.unit
                );
            }
        }
        out
    }
}
