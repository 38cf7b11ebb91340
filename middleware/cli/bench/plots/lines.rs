//! Line charts, side by side in one SVG picture.

use std::fmt::Write;

const PANEL: (f64, f64) = (490.0, 340.0);
/// The left, top, width and height of the area within the axes.
const AREA: [f64; 4] = [55.0, 14.0, 390.0, 200.0];
const COLOURS: [&str; 6] = ["#57606a", "#1f6feb", "#d97706", "#1a7f37", "#cf222e", "#8250df"];
/// A line of more points than this has no dots.
const MOST_DOTS: usize = 20;

pub struct Chart {
    pub title: String,
    /// What the horizontal axis shows.
    pub across: &'static str,
    /// Whether the vertical axis is logarithmic.
    pub logarithmic: bool,
    /// Each with its name.
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

pub fn svg(title: &str, charts: &[Chart]) -> String {
    let (width, height) = (2.0 * PANEL.0 + 20.0, charts.len().div_ceil(2) as f64 * PANEL.1 + 50.0);
    let mut out = super::heading(title, width, height);
    for (index, chart) in charts.iter().enumerate() {
        let (x, y) = (20.0 + (index % 2) as f64 * PANEL.0, 64.0 + (index / 2) as f64 * PANEL.1);
        _ = writeln!(out, "<g transform='translate({x} {y})'>\n{}</g>", chart.draw());
    }
    out + "</svg>\n"
}

/// Round values that span these, and zero.
fn ticks(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let (least, most) = values.fold((0.0_f64, 1e-9_f64), |(least, most), v| (least.min(v), most.max(v)));
    let rough = (most - least) / 5.0;
    let power = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power;
    ((least / step).floor() as i32..=(most / step).ceil() as i32)
        .map(|count| f64::from(count) * step)
        .collect()
}

/// Powers of ten that span these values.
fn decades(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let powers = values.filter(|value| *value > 0.0).map(|value| value.log10().floor() as i32);
    let (least, most) = powers
        .fold(None, |span, p| Some(span.map_or((p, p), |(a, b)| (p.min(a), p.max(b)))))
        .unwrap_or((0, 0));
    (least..=most + 1).map(|power| 10f64.powi(power)).collect()
}

impl Chart {
    fn draw(&self) -> String {
        let [left, top, width, height] = AREA;
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let values = points().map(|point| point.1);
        let (across, up) = (
            ticks(points().map(|point| point.0)),
            if self.logarithmic { decades(values) } else { ticks(values) },
        );
        let share = |value: f64, ticks: &[f64], scale: fn(f64) -> f64| {
            (scale(value.max(ticks[0])) - scale(ticks[0])) / (scale(ticks[ticks.len() - 1]) - scale(ticks[0]))
        };
        let x = |value| left + width * share(value, &across, |same| same);
        let y = |value| {
            top + height * (1.0 - share(value, &up, if self.logarithmic { f64::log10 } else { |same| same }))
        };
        let shown = |value: f64| (value * 1e6).round() / 1e6;

        let mut out = format!("<text font-size='13' font-weight='bold'>{}</text>\n", self.title);
        for tick in &up {
            let (y, label) = (y(*tick), shown(*tick));
            _ = writeln!(out, "<path d='M{left} {y:.1}h{width}' stroke='#d8dee4'/>");
            _ = writeln!(out, "<text x='{}' y='{:.1}' text-anchor='end'>{label}</text>", left - 6.0, y + 4.0);
        }
        let below = |x: f64, drop: f64, text: &str| {
            format!("<text x='{x:.1}' y='{}' text-anchor='middle'>{text}</text>\n", top + height + drop)
        };
        out.extend(across.iter().map(|tick| below(x(*tick), 16.0, &shown(*tick).to_string())));
        out += &below(left + width / 2.0, 33.0, self.across);
        for (index, ((name, points), colour)) in self.lines.iter().zip(COLOURS.iter().cycle()).enumerate() {
            let path: Vec<_> = points.iter().map(|(a, b)| format!("{:.1},{:.1}", x(*a), y(*b))).collect();
            _ = writeln!(
                out,
                "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='1.6'/>",
                path.join(" ")
            );
            for (a, b) in points.iter().filter(|_| points.len() <= MOST_DOTS) {
                _ = writeln!(out, "<circle cx='{:.1}' cy='{:.1}' r='3' fill='{colour}'/>", x(*a), y(*b));
            }
            let (x, y) =
                (left + (index % 2) as f64 * width / 2.0, top + height + 45.0 + (index / 2) as f64 * 17.0);
            _ = writeln!(out, "<rect x='{x}' y='{y}' width='11' height='11' fill='{colour}'/>");
            _ = writeln!(out, "<text x='{}' y='{}'>{name}</text>", x + 16.0, y + 10.0);
        }
        out
    }
}
