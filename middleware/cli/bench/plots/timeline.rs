//! Stacked areas and a line over time, side by side in one SVG picture.

use std::fmt::Write;

use super::{heading, swatch};

const PANEL: (f64, f64) = (480.0, 260.0);
/// Where the axes meet, and how long each is.
const ORIGIN: (f64, f64) = (60.0, 195.0);
const AXES: (f64, f64) = (390.0, 170.0);
const COLOURS: [&str; 3] = ["#1f6feb", "#e3a008", "#b6bdc7"];

/// Each series has a value for every second.
pub struct Timeline {
    pub title: String,
    pub areas: Vec<Vec<f64>>,
    pub line: Vec<f64>,
}

/// All panels have the same scale upwards.
pub fn svg(title: &str, (areas, line): (&[&str], &str), unit: &str, panels: &[Timeline]) -> String {
    let (width, height) = (2.0 * PANEL.0 + 20.0, panels.len().div_ceil(2) as f64 * PANEL.1 + 70.0);
    let mut out = heading(title, width, height);
    for ((name, colour), x) in areas.iter().zip(COLOURS).zip((20..).step_by(100)) {
        out += &swatch(x, colour, name);
    }
    let x = 20 + 100 * areas.len();
    _ = writeln!(
        out,
        "<path d='M{x} 47h14' stroke='black'/><text x='{}' y='51'>{line}, all in {unit}</text>",
        x + 19
    );
    let tops =
        panels.iter().flat_map(|panel| panel.stacked().into_iter().flatten().chain(panel.line.clone()));
    let top = tops.fold(1.0, f64::max);
    for (index, panel) in panels.iter().enumerate() {
        let (x, y) = (20.0 + (index % 2) as f64 * PANEL.0, 88.0 + (index / 2) as f64 * PANEL.1);
        _ = writeln!(out, "<g transform='translate({x} {y})'>\n{}</g>", panel.draw(top));
    }
    out + "</svg>\n"
}

/// Round numbers from 0 up to `most`, three to eight of them.
fn ticks(most: f64) -> impl Iterator<Item = f64> {
    let power = 10f64.powf((most / 3.0).max(1.0).log10().floor());
    let step = [5.0, 2.0, 1.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|step| most / step >= 3.0)
        .unwrap_or(power);
    (0..).map(move |count| f64::from(count) * step).take_while(move |tick| *tick <= most)
}

impl Timeline {
    /// The upper edge of each area.
    fn stacked(&self) -> Vec<Vec<f64>> {
        let edge = |count| {
            (0..self.line.len()).map(|at| self.areas[..count].iter().map(|area| area[at]).sum()).collect()
        };
        (1..=self.areas.len()).map(edge).collect()
    }

    fn draw(&self, top: f64) -> String {
        let seconds = self.line.len().max(1) as f64;
        let (x, y) = (
            |second: f64| ORIGIN.0 + second / seconds * AXES.0,
            |value: f64| ORIGIN.1 - value / top * AXES.1,
        );
        let steps = |values: &[f64]| -> String {
            let step = |(at, value): (usize, &f64)| format!("V{:.1}H{:.1}", y(*value), x(at as f64 + 1.0));
            format!(
                "M{} {}{}V{}",
                ORIGIN.0,
                ORIGIN.1,
                values.iter().enumerate().map(step).collect::<String>(),
                ORIGIN.1
            )
        };
        let mut out = format!("<text font-size='13' font-weight='bold'>{}</text>\n", self.title);
        for tick in ticks(top) {
            _ = writeln!(
                out,
                "<path d='M{} {:.1}h{}' stroke='#e5e7eb'/><text x='{}' y='{:.1}' text-anchor='end'>{tick}</text>",
                ORIGIN.0,
                y(tick),
                AXES.0,
                ORIGIN.0 - 6.0,
                y(tick) + 4.0
            );
        }
        for tick in ticks(seconds) {
            _ = writeln!(
                out,
                "<text x='{:.1}' y='{}' text-anchor='middle'>{tick} s</text>",
                x(tick),
                ORIGIN.1 + 16.0
            );
        }
        for (edge, colour) in self.stacked().iter().zip(COLOURS).rev() {
            _ = writeln!(out, "<path d='{}' fill='{colour}'/>", steps(edge));
        }
        out + &format!("<path d='{}' fill='none' stroke='black'/>\n", steps(&self.line))
    }
}
