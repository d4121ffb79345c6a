//! How `Online` recovers when the truth changes.

use std::path::Path;

use plotters::chart::SeriesLabelPosition;
use talweg::prelude::*;
use talweg::synthetic;

use crate::chart::{self, Axis, COLORS, Outcome, Points};

const ROWS: usize = 20_000;
/// Halfway through, every weight changes its sign.
const CHANGE: usize = ROWS / 2;
const WINDOW: usize = 200;

pub fn draw(file: &Path) -> Outcome {
    let (data, _) = synthetic::regression(ROWS, 20, 0)?;
    let curve = |mut online: Online| -> Outcome<Points> {
        let mut model = LinearModel::new(data.n_features());
        let step = |(row, (x, &y)): (usize, (Row, &f64))| {
            online.step(&mut model, x, if row < CHANGE { y } else { -y }, &SquaredLoss)
        };
        let losses: Vec<f64> =
            data.rows().zip(data.targets()).enumerate().map(step).collect::<Result<_, _>>()?;
        let means = losses.chunks(WINDOW).map(|losses| losses.iter().sum::<f64>() / WINDOW as f64);
        Ok((1..).map(|windows| (windows * WINDOW) as f64).zip(means).collect())
    };
    let curves = [
        ("no half-life", curve(Online::new())?, COLORS[3]),
        ("half-life 1,000", curve(Online::new().with_half_life(1000.0))?, COLORS[1]),
        ("half-life 100", curve(Online::new().with_half_life(100.0))?, COLORS[0]),
    ];
    let page = chart::page(file, (760, 400))?;
    let axes = [
        Axis::Linear("rows", 0.0..ROWS as f64),
        Axis::Log("mean loss of the last 200 rows", 0.3..100.0),
    ];
    chart::lines(&page, axes, curves, SeriesLabelPosition::UpperLeft)?;
    Ok(page.present()?)
}
