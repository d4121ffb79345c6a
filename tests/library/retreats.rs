//! `SelfTuning` at any scale, and its promise never to be clearly worse than it has been.

use talweg::GammaLoss;
use talweg::formula::{Curve, DualNum, VectorFormula};
use talweg::prelude::*;

use crate::network::{Activation, Network};
use crate::support::*;

/// Three normal features, and targets from them and from a normal noise.
fn table(rows: usize, seed: u64, target: impl Fn(&[f64], f64) -> f64) -> Dataset<'static> {
    let (mut examples, mut random) = (Examples::draw(rows, 3, 1.0, seed), Random::new(seed + 99));
    examples.y = examples.x.iter().map(|x| target(x, random.normal())).collect();
    examples.dense()
}

/// Trains for some epochs, and checks that the loss never doubles. Returns the last loss.
#[track_caller]
fn train(
    model: &mut impl Model<Scalar = f64>,
    data: &Dataset,
    loss: &dyn Objective,
    epochs: usize,
) -> f64 {
    let mut losses = vec![model.loss(data, loss).unwrap()];
    let mut note = |model: &_, _: &_| {
        losses.push(Model::loss(model, data, loss).unwrap());
        true
    };
    SelfTuning::new().fit_while(model, data, loss, epochs, &mut note).unwrap();
    let lowest = losses.iter().copied().reduce(|lowest, loss| {
        assert!(loss < lowest + lowest.abs(), "{loss:e} after {lowest:e}");
        lowest.min(loss)
    });
    assert!(lowest.is_some_and(f64::is_finite));
    losses[epochs]
}

fn over_optimum(data: &Dataset, loss: &dyn Objective, epochs: usize) -> f64 {
    let best = run_auto(Auto::new(), data, loss).0.loss(data, loss).unwrap();
    train(&mut model_for(data, loss), data, loss, epochs) / best
}

#[test]
fn a_log_link_is_fitted_at_any_level() {
    for level in [-20.0, -7.0, 0.0, 7.0, 12.0, 25.0] {
        for (seed, loss) in (0..6).zip([&PoissonLoss as &dyn Loss, &GammaLoss].into_iter().cycle())
        {
            let data =
                table(1500, seed, |x, noise| (level + 0.6 * x[0] - 0.2 * x[2] + 0.4 * noise).exp());
            let ratio = over_optimum(&data, &loss, 30);
            assert!(ratio < 1.05, "{level}, {seed}: {ratio}");
        }
    }
}

#[test]
fn it_stays_at_an_optimum_that_is_far_away_or_very_sharp() {
    let losses: [&dyn Loss; 3] = [&SquaredLoss, &HuberLoss::new(1.0), &QuantileLoss::new(0.5)];
    for (level, slope, spread) in
        [(3e5, 2.0, 1.0), (1.0, 2.0, 1e-5), (0.0, 1e-9, 1e-10), (0.0, 1e9, 1e8)]
    {
        for (seed, loss) in (0..6).zip(losses.into_iter().cycle()) {
            let data = table(1500, seed, |x, noise| level + slope * x[0] + spread * noise);
            let ratio = over_optimum(&data, &loss, 80);
            assert!(ratio < 1.05, "{level}, {slope}, {seed}: {ratio}");
        }
    }
}

#[test]
fn a_short_table_gets_going_in_a_few_updates() {
    for (seed, unit) in (0..9).zip([1e-8, 1.0, 1e8].into_iter().cycle()) {
        let data = table(60, seed, |x, noise| unit * (2.0 * x[0] + noise));
        let ratio = over_optimum(&data, &SquaredLoss, 10);
        assert!(ratio < 1.6, "{seed}: {ratio}");
    }
}

#[test]
fn a_network_beats_a_constant_on_targets_of_any_size() {
    for (seed, unit) in (0..).zip([1e-6, 1e-6, 1e-3, 1.0, 1e6]) {
        let data = table(2000, seed, |x, noise| unit * (x[0].abs() + x[1] + 0.3 * noise));
        let constant = targets_only(data.targets().to_vec());
        let constant =
            talweg::fit(&constant, SquaredLoss).unwrap().loss(&constant, &SquaredLoss).unwrap();
        let kind = [Activation::Relu, Activation::Tanh][seed as usize % 2];
        let ratio =
            train(&mut Network::new(&[3, 16, 1], kind, seed), &data, &SquaredLoss, 100) / constant;
        assert!(ratio < 0.5, "{seed}: {ratio}");
    }
}

#[test]
fn a_curve_improves_on_a_good_guess() {
    for seed in 0..6 {
        let mut random = Random::new(seed);
        let x = Vec::from_iter((0..400).map(|_| 4.0 * random.uniform()));
        let y = Vec::from_iter(
            x.iter().map(|x| 8000.0 * (-0.9 * x).exp() + 300.0 + 40.0 * random.normal()),
        );
        let mut curve = Curve::new([6000.0, 0.6, 100.0], |[size, rate, floor], [x]| {
            size * (-rate * x).exp() + floor
        });
        let loss = train(&mut curve, &line(&x, &y), &SquaredLoss, 200);
        assert!(loss < 1.2 * 800.0, "{seed}: {loss}");
    }
}

#[test]
fn a_mean_and_a_spread_in_dollars_beat_a_constant() {
    let loss = VectorFormula::new(|[mean, log_sd], [y]| {
        log_sd + ((y - mean) / log_sd.exp()).powi(2) / 2.0
    });
    for seed in 0..4 {
        let data = table(1500, seed, |x, noise| 2e5 + 5e4 * x[0] + 1e4 * noise);
        // The best constant has a loss of 11.3, and the truth one of 9.7.
        let found = train(&mut model_for(&data, &loss), &data, &loss, 100);
        assert!(found < 11.3, "{seed}: {found}");
    }
}

#[test]
fn weights_that_are_clamped_after_each_epoch_are_still_learned() {
    for rows in [200, 2000] {
        let data = table(rows, 0, |x, noise| 3.0 * x[0] - x[1] + 0.5 * noise);
        let (mut model, mut optimizer) = (LinearModel::new(3), SelfTuning::new());
        for _ in 0..30 {
            optimizer.epoch(&mut model, &data, &SquaredLoss).unwrap();
            model.params_mut().rows_mut(0, 3).apply(|weight| *weight = weight.max(0.0));
        }
        let best = talweg::fit(&data, SquaredLoss.with_bounds(0..3, 0.0..)).unwrap();
        let ratio = loss_ratio([&model, &best], &data, &SquaredLoss);
        assert!(ratio < 1.05, "{rows}: {ratio}");
    }
}

#[test]
fn a_few_positives_with_balancing_weights_are_not_wild() {
    for (seed, positives) in [(0, 1), (1, 2), (2, 2), (3, 5)] {
        let mut examples = Examples::draw(3000, 3, 1.0, seed).map_targets(|_| 0.0);
        examples.y[1000..1000 + positives].fill(1.0);
        let weights =
            Vec::from_iter(examples.y.iter().map(|y| 1.0 + y * 3000.0 / positives as f64));
        let data = examples.dense::<f64>().with_weights(weights).unwrap();
        let ratio = over_optimum(&data, &LogisticLoss.with_l2(0.3), 60);
        assert!(ratio < 1.1, "{seed}: {ratio}");
    }
}

#[test]
fn a_trained_network_goes_on_to_changed_rows() {
    for seed in 0..3 {
        let before = table(2000, seed, |x, noise| x[0].abs() + x[1] + 0.1 * noise);
        let after = table(2000, seed + 5, |x, noise| 0.25 + x[0].abs() + x[1] + 0.1 * noise);
        let (mut model, mut optimizer) =
            (Network::new(&[3, 16, 1], Activation::Relu, seed), SelfTuning::new());
        optimizer.fit(&mut model, &before, &SquaredLoss, 300).unwrap();
        let report = optimizer.fit(&mut model, &after, &SquaredLoss, 5).unwrap();
        let loss = model.loss(&after, &SquaredLoss).unwrap();
        assert!(
            loss < 1.5 * report.history[4] && loss < 0.01,
            "{loss} after {}",
            report.history[4]
        );
    }
}
