//! Delays over time as SVG, on a logarithmic scale.

use crate::measure::Sample;

const LEFT: f64 = 70.0;
const WIDTH: f64 = 620.0;
const BOTTOM: f64 = 320.0;
const DECADE: f64 = 68.0;
const COLOURS: [&str; 2] = ["#c2410c", "#1d4ed8"];

pub(crate) fn delays(seconds: u32, series: [(&str, &[Sample]); 2]) -> String {
    let x = |time: f64| LEFT + WIDTH * time / f64::from(seconds);
    let y = |delay: f64| BOTTOM - DECADE * (delay * 1e3).log10().clamp(0.0, 4.0);
    let text = |x: f64, y: f64, style: &str, words: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" {style}>{words}</text>"#)
    };
    let mut lines = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 370" font-family="sans-serif" font-size="13">"#.to_owned(),
        r#"<rect width="720" height="370" fill="white"/>"#.to_owned(),
        text(LEFT, 24.0, r#"font-weight="bold""#, "An honest client's delay"),
        text(x(f64::from(seconds) / 2.0), 360.0, r#"text-anchor="middle""#, "seconds since the flood began"),
    ];
    for (delay, label) in
        [(0.001, "1 ms"), (0.01, "10 ms"), (0.1, "100 ms"), (1.0, "1 s"), (10.0, "10 s")]
    {
        lines.push(format!(r#"<path d="M{LEFT} {:.0}h{WIDTH}" stroke="lightgray"/>"#, y(delay)));
        lines.push(text(LEFT - 8.0, y(delay) + 4.0, r#"text-anchor="end""#, label));
    }
    for time in (0..=seconds).step_by(2) {
        lines.push(text(
            x(time.into()),
            BOTTOM + 20.0,
            r#"text-anchor="middle""#,
            &time.to_string(),
        ));
    }
    for (((name, samples), colour), column) in series.into_iter().zip(COLOURS).zip([420.0, 570.0]) {
        // A failure is drawn at the top.
        let dot = |&(time, delay): &Sample| {
            format!("M{:.0} {:.0}h0", x(time), y(delay.unwrap_or(f64::MAX)))
        };
        let dots: String = samples.iter().map(dot).collect();
        lines.push(format!(r#"<path d="{dots}M{} 20h0" stroke="{colour}" stroke-width="4" stroke-linecap="round"/>"#, column - 8.0));
        lines.push(text(column, 24.0, &format!(r#"fill="{colour}""#), name));
    }
    lines.join("\n") + "\n</svg>\n"
}
