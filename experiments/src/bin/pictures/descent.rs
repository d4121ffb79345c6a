//! How GD, minibatch and SGD move.

use std::f64::consts::TAU;
use std::path::Path;

use plotters::prelude::*;
use talweg::nalgebra::{Matrix2, Vector2};
use talweg::prelude::*;
use talweg::synthetic;

use crate::chart::{self, Axis, COLORS, Outcome, Points};

const ROWS: usize = 2000;
const START: [f64; 2] = [-1.6, 2.6];

/// Two correlated features, so that the contours are tilted ellipses.
pub struct Valley {
    data: Dataset<'static>,
    best: LinearModel,
}

impl Valley {
    pub fn new() -> Outcome<Self> {
        let (normal, _) = synthetic::regression(ROWS, 3, 5)?;
        let features = |z: Row| [z.get(0), 0.6 * z.get(0) + 0.8 * z.get(1)];
        let x: Vec<f64> = normal.rows().flat_map(features).collect();
        let y: Vec<f64> =
            normal.rows().map(|z| Row::dense(&features(z)).dot(&[2.0, 2.5]) + z.get(2)).collect();
        let data = Dataset::from_rows(x, 2, y)?;
        Ok(Self { best: LinearModel::new(2).without_intercept().fit_least_squares(&data)?, data })
    }

    /// The model after each update. Every batch is a chunk of its own, so that it can be watched.
    fn descend(
        &self,
        batch: usize,
        schedule: impl Schedule,
        updates: usize,
    ) -> Outcome<Vec<LinearModel>> {
        let mut model = self.best.clone().with_params(&START)?;
        let mut optimizer = MiniBatch::new(batch, schedule);
        let mut models = vec![model.clone()];
        for first in (0..ROWS).step_by(batch).cycle().take(updates) {
            optimizer.epoch(&mut model, &self.data.slice(first..first + batch)?, &SquaredLoss)?;
            models.push(model.clone());
        }
        Ok(models)
    }

    fn excess(&self, model: &LinearModel) -> Outcome<f64> {
        Ok(model.loss(&self.data, &SquaredLoss)? - self.best.loss(&self.data, &SquaredLoss)?)
    }

    /// The ellipse on which the loss is `excess` above its minimum.
    fn contour(&self, excess: f64) -> Points {
        let rows = self.data.rows().map(|x| Vector2::new(x.get(0), x.get(1)));
        let hessian = rows.map(|x| x * x.transpose()).sum::<Matrix2<f64>>() / ROWS as f64;
        let point = |degrees: u32| {
            let (sin, cos) = (f64::from(degrees) * TAU / 360.0).sin_cos();
            let ray = Vector2::new(cos, sin);
            let w = self.best.weights() + ray * (2.0 * excess / ray.dot(&(hessian * ray))).sqrt();
            (w[0], w[1])
        };
        (0..=360).step_by(2).map(point).collect()
    }
}

pub fn draw_paths(valley: &Valley, file: &Path) -> Outcome {
    let page = chart::page(file, (1080, 390))?;
    let runs = [
        ("GD: 40 updates, 80,000 rows", ROWS),
        ("Minibatch of 10: 400 rows", 10),
        ("SGD: 40 rows", 1),
    ];
    for ((panel, (title, batch)), color) in page.split_evenly((1, 3)).iter().zip(runs).zip(COLORS) {
        // Equal scales on both axes keep the right angles between the gradient and the contours.
        let mut chart = ChartBuilder::on(panel)
            .caption(title, ("sans-serif", 20))
            .margin(8)
            .x_label_area_size(40)
            .y_label_area_size(40)
            .build_cartesian_2d(-2.0..4.0, 0.0..6.0)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .x_labels(7)
            .y_labels(7)
            .x_desc("w₁")
            .y_desc("w₂")
            .draw()?;
        let inside = |&(x, y): &(f64, f64)| (-2.0..=4.0).contains(&x) && (0.0..=6.0).contains(&y);
        for level in 1..=10 {
            for arc in valley.contour(0.08 * f64::from(level * level)).split(|point| !inside(point))
            {
                chart.draw_series(LineSeries::new(arc.iter().copied(), BLACK.mix(0.25)))?;
            }
        }
        let models = valley.descend(batch, Constant::new(0.15), 40)?;
        let path = models.iter().map(|model| (model.weights()[0], model.weights()[1]));
        chart.draw_series(LineSeries::new(path, color.filled().stroke_width(2)).point_size(2))?;
        let best = (valley.best.weights()[0], valley.best.weights()[1]);
        chart.draw_series([Cross::new(best, 4, BLACK.stroke_width(2))])?;
    }
    Ok(page.present()?)
}

pub fn draw_step_sizes(valley: &Valley, file: &Path) -> Outcome {
    const WORK: usize = 50 * ROWS;
    // One mean for each tenth of a decade, as single updates are too noisy to read.
    let curve = |batch: usize, schedule: &dyn Fn(u64) -> f64| -> Outcome<Points> {
        let models = valley.descend(batch, schedule, WORK / batch)?;
        let mut edges: Vec<usize> =
            (0..=50).map(|k| 10_f64.powf(f64::from(k) / 10.0) as usize / batch).collect();
        edges.dedup();
        let point = |span: &[usize]| {
            let some = models[span[0] + 1..=span[1]]
                .iter()
                .rev()
                .step_by((span[1] - span[0]).div_ceil(200));
            let excesses = some.map(|model| valley.excess(model)).collect::<Outcome<Vec<f64>>>()?;
            Ok(((span[1] * batch) as f64, excesses.iter().sum::<f64>() / excesses.len() as f64))
        };
        // Until its first update, a model stays where it started.
        let waiting = [1, batch].map(|rows| Ok((rows as f64, valley.excess(&models[0])?)));
        waiting.into_iter().chain(edges.windows(2).map(point)).collect()
    };
    let curves = [
        ("SGD, η = 0.1", curve(1, &|_| 0.1)?, COLORS[3]),
        ("SGD, η = 0.01", curve(1, &|_| 0.01)?, COLORS[1]),
        ("SGD, η = 0.001", curve(1, &|_| 0.001)?, COLORS[2]),
        ("SGD, η = 0.2/√t", curve(1, &|step| InverseSqrt::new(0.2).rate(step))?, BLACK),
        ("GD, η = 0.5", curve(ROWS, &|_| 0.5)?, COLORS[0]),
    ];

    let page = chart::page(file, (760, 440))?;
    let x = Axis::Log("rows read (the data has 2,000)", 1.0..WORK as f64);
    let y = Axis::Log("loss above the minimum", 1e-5..20.0);
    chart::lines(&page, [x, y], curves, SeriesLabelPosition::LowerLeft)?;
    Ok(page.present()?)
}
