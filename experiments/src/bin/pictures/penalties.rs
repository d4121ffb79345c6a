//! A lasso path, and the validation curve that chooses a point on it.

use std::path::Path;

use plotters::prelude::*;
use talweg::prelude::*;
use talweg::{PenaltyPath, synthetic};

use crate::chart::{self, Axis, COLORS, Outcome};

const COLUMNS: usize = 30;
/// The first columns' weights. The last column is the noise, which the model does not get.
const TRUTH: [f64; 4] = [2.0, -1.5, 1.0, -0.5];
const GREY: RGBColor = RGBColor(190, 190, 190);

pub fn draw(file: &Path) -> Outcome {
    let (normal, _) = synthetic::regression(80, COLUMNS + 1, 1)?;
    let x: Vec<f64> = normal.rows().flat_map(|z| (0..COLUMNS).map(move |j| z.get(j))).collect();
    let y: Vec<f64> = normal.rows().map(|z| z.dot(&TRUTH) + z.get(COLUMNS)).collect();
    let data = Dataset::from_rows(x, COLUMNS, y)?;
    let path = PenaltyPath::l1().fit(&data, SquaredLoss)?;
    let chosen = PenaltyPath::l1().cross_validate(&data, SquaredLoss)?;

    let page = chart::page(file, (1080, 400))?;
    let (left, right) = page.split_horizontally(540);
    let across = || Axis::Log("L1 penalty", path[path.len() - 1].0..path[0].0);
    let mark = |low, high| ("chosen", vec![(chosen.penalty, low), (chosen.penalty, high)], BLACK);
    let weight = |j: usize| {
        let points = path.iter().map(|(penalty, model)| (*penalty, model.weights()[j])).collect();
        let name = if j == TRUTH.len() { "no true effect" } else { "" };
        (name, points, *COLORS.get(j).unwrap_or(&GREY))
    };
    let weights = (0..COLUMNS).rev().map(weight).chain([mark(-2.0, 2.9)]);
    let axes = [across(), Axis::Linear("weight", -2.0..3.0)];
    chart::lines(&left, axes, weights, SeriesLabelPosition::UpperLeft)?;

    let band = |errors: f64| {
        chosen.curve.iter().map(|at| (at.penalty, at.loss + errors * at.standard_error)).collect()
    };
    let curves = [
        ("mean of five folds", band(0.0), COLORS[0]),
        ("± its standard error", band(1.0), GREY),
        ("", band(-1.0), GREY),
        mark(0.0, 3.9),
    ];
    let axes = [across(), Axis::Linear("held-out loss", 0.0..4.0)];
    chart::lines(&right, axes, curves, SeriesLabelPosition::UpperLeft)?;
    Ok(page.present()?)
}
