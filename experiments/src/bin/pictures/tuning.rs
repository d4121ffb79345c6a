//! How much a network's loss depends on the step size.

use std::path::Path;

use plotters::chart::SeriesLabelPosition;
use talweg::prelude::*;

use crate::chart::{self, Axis, COLORS, Outcome, Points};
use crate::network::{Activation, Network, clouds};

const EPOCHS: usize = 4;
const BATCH_SIZE: usize = 32;
const CLASSES: usize = 10;

pub fn draw(file: &Path) -> Outcome {
    let (training, test) = clouds(10_000, 16, CLASSES, 0)?.split(0.2, 0)?;
    let loss = Softmax::new(CLASSES);
    let held_out = |optimizer: &mut dyn Optimizer<Network>| {
        let mut model = Network::new(&[16, 32, CLASSES], Activation::Relu, 0);
        let outcome = optimizer.fit(&mut model, &training, &loss, EPOCHS);
        // A run that diverges has no point in the picture.
        outcome.and_then(|_| model.loss(&test, &loss)).unwrap_or(f64::INFINITY)
    };
    let updates = (EPOCHS * training.n_rows().div_ceil(BATCH_SIZE)) as f64;
    let curve = |rule: Rule| -> Points {
        let point = |rate: f64| {
            let decay = move |step: u64| rate * (1.0 - step as f64 / updates);
            (rate, held_out(&mut MiniBatch::new(BATCH_SIZE, decay).with_rule(rule)))
        };
        (-12..=3).map(|third| 10_f64.powf(f64::from(third) / 3.0)).map(point).collect()
    };
    let own = held_out(&mut SelfTuning::new());
    let curves = [
        ("minibatch", curve(Rule::Plain), COLORS[3]),
        ("Adam", curve(Rule::adam()), COLORS[1]),
        ("SelfTuning", vec![(1e-4, own), (10.0, own)], COLORS[0]),
    ];
    let page = chart::page(file, (760, 400))?;
    let axes = [
        Axis::Log("first step size, which decays to zero", 1e-4..10.0),
        Axis::Linear("held-out loss", 0.0..2.5),
    ];
    chart::lines(&page, axes, curves, SeriesLabelPosition::MiddleLeft)?;
    Ok(page.present()?)
}
