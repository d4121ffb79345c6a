//! `SelfTuning`, against a naive loop, the optimum, and runs without a wild row.

use talweg::Error;
use talweg::prelude::*;

use crate::network::{Activation, Network};
use crate::support::*;

/// The method on least squares with L2, in batches of 10 rows. The first two batches make no update,
/// and no check comes within 500 rows.
fn naive(data: &Examples, start: &[f64], l2: f64) -> Vec<f64> {
    let p = start.len();
    let mean_size = |w: &[f64]| w.iter().map(|w| w.abs()).sum::<f64>() / p as f64;
    let [mut z, mut average] = [start.to_vec(), start.to_vec()];
    let [mut squares, mut sum] = [vec![0.0; p], vec![0.0; p]];
    let [mut d, mut descent, mut total, mut level] = [0.0; 4];
    for (t, (rows, targets)) in (1..).zip(data.x.chunks(10).zip(data.y.chunks(10)).skip(2)) {
        let w = Vec::from_iter((0..p).map(|j| 0.1 * z[j] + 0.9 * average[j]));
        let mut g = Vec::from_iter((0..p).map(|j| if j + 1 < p { l2 * w[j] } else { 0.0 }));
        for (x, y) in rows.iter().zip(targets) {
            let x = [&x[..], &[1.0]].concat();
            let error = (0..p).map(|j| w[j] * x[j]).sum::<f64>() - y;
            (0..p).for_each(|j| g[j] += error * x[j] / 10.0);
            level += if t == 1 { 0.5 * error * error / 10.0 } else { 0.0 };
        }
        if t == 1 {
            d = 0.005 * level / g.iter().map(|g| g.abs()).sum::<f64>();
        }
        let warm_up = (1.0 - 0.999_f64.powi(t)).sqrt();
        let t = f64::from(t);
        let typical = mean_size(start).max(0.3 * mean_size(&average));
        descent *= 0.999_f64.sqrt();
        total += t * d * d;
        for j in 0..p {
            descent += warm_up * d * d * g[j] * (start[j] - z[j]);
            squares[j] = 0.999 * squares[j] + 0.001 * (d * g[j]).powi(2);
            sum[j] = 0.999_f64.sqrt() * sum[j] + warm_up * d * d * g[j];
            let reach = level * d * warm_up / squares[j].sqrt();
            let most = d.min(0.1 * (typical + average[j].abs())).min(0.3 * reach);
            let least = (0.02 * reach / p as f64).min(0.01 * average[j].abs());
            let size = most.max(least) / (1.0 + t / 500.0).sqrt();
            z[j] -= warm_up * size * d * g[j] / squares[j].sqrt();
            average[j] += t * d * d / total * (z[j] - average[j]);
        }
        d = d.max(descent / sum.iter().map(|s| s.abs()).sum::<f64>());
    }
    average
}

#[test]
fn it_takes_the_steps_of_a_naive_loop_on_dense_sparse_and_chunked_rows() {
    for seed in 0..4 {
        let data = Examples::draw(500, 3, 0.7, seed);
        let start = [0.3, -0.2, 0.1, 0.0];
        let [dense, sparse] = [data.dense(), data.sparse()];
        for rows in [&dense as &dyn Source, &sparse, &Chunked(&dense, 37)] {
            let mut model = LinearModel::new(3).with_params(&start).unwrap();
            let mut optimizer = SelfTuning::new().with_batch_size(10).in_order();
            optimizer.epoch(&mut model, rows, &SquaredLoss.with_l2(0.1)).unwrap();
            assert_close(model.params(), &naive(&data, &start, 0.1), 1e-5);
            assert_eq!(optimizer.steps(), 50);
        }
    }
}

#[test]
fn it_nears_the_optimum_under_every_loss_with_penalties_and_weights() {
    for kind in 0..7 {
        for (seed, size) in [(0, 1), (1, 32), (2, 200)] {
            let (data, loss) = with_loss(Examples::draw(3000, 4, 0.8, seed), kind);
            let weights = Vec::from_iter((0..3000).map(|at| f64::from(at % 3)));
            let data = data.sorted_by_target().dense::<f64>().with_weights(weights).unwrap();
            let loss = loss.with_l1(2e-3).with_l2(0.01);
            let (best, _) = run_auto(Auto::new(), &data, &loss);
            let mut model = model_for(&data, &loss);
            let mut optimizer = SelfTuning::new().with_batch_size(size).with_seed(seed);
            optimizer.fit(&mut model, &data, &loss, 10 + size).unwrap();
            let ratio = loss_ratio([&model, &best], &data, &loss);
            assert!(ratio < 1.01, "{kind} {size}: {ratio}");
            assert_close(model.weights(), best.weights().as_slice(), 0.1);
        }
    }
}

#[test]
fn one_wild_row_does_not_ruin_a_network_wherever_it_stands() {
    let curved = |seed| {
        let mut data = Examples::draw(1500, 3, 1.0, seed);
        data.y.iter_mut().zip(&data.x).for_each(|(y, x)| *y += 2.0 * x[0].abs());
        data
    };
    let test = curved(9).dense();
    let train = |data: &Examples| {
        let mut model = Network::new(&[3, 8, 1], Activation::Relu, 0);
        let report = SelfTuning::new().in_order().fit(&mut model, &data.dense(), &SquaredLoss, 25);
        (model.loss(&test, &SquaredLoss).unwrap(), report.unwrap().limited_rows)
    };
    let (clean, damped) = train(&curved(0));
    assert!(clean < 0.6 && damped == 0, "{clean} {damped}");
    for row in [0, 40, 700, 1499] {
        for (feature, target) in [(0.0, 1e4), (0.0, 999_999_999.0), (-1e6, 0.0), (1e200, 0.0)] {
            let mut data = curved(0);
            data.x[row][1] += feature;
            data.y[row] += target;
            let (loss, damped) = train(&data);
            assert!(loss < 1.1 * clean && damped > 0, "{row} {feature} {target}: {loss}");
        }
    }
}

#[test]
fn rare_large_targets_are_learned_and_not_taken_for_wild() {
    let targets = Vec::from_iter((0..20_000).map(|at| if at % 400 == 7 { 4000.0 } else { 0.0 }));
    let mut model = LinearModel::new(0);
    SelfTuning::new().fit(&mut model, &targets_only(targets), &SquaredLoss, 20).unwrap();
    assert_relative(model.intercept(), 10.0, 0.1);
}

#[test]
fn a_run_goes_on_across_calls_and_from_a_changed_model() {
    let data = Examples::draw(500, 3, 1.0, 1).dense::<f64>();
    let mut whole = LinearModel::new(3);
    SelfTuning::new().fit(&mut whole, &data, &SquaredLoss, 6).unwrap();
    let mut model = LinearModel::new(3);
    let mut optimizer = SelfTuning::new();
    for _ in 0..6 {
        optimizer.epoch(&mut model, &data, &SquaredLoss).unwrap();
        #[cfg(feature = "serde")]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            talweg::checkpoint::save(&file, &model, &optimizer).unwrap();
            (model, optimizer) = talweg::checkpoint::load(&file).unwrap();
        }
    }
    assert_eq!(model, whole);

    let best = talweg::fit(&data, SquaredLoss).unwrap();
    model = best.clone();
    optimizer.fit(&mut model, &data, &SquaredLoss, 3).unwrap();
    assert!(loss_ratio([&model, &best], &data, &SquaredLoss) < 1.01);
}

#[test]
fn bad_input_is_an_error_that_changes_nothing() {
    let data = Examples::draw(200, 2, 1.0, 2).dense::<f64>();
    let mut model = LinearModel::new(2);
    assert_says(
        SelfTuning::new().with_batch_size(0).epoch(&mut model, &data, &SquaredLoss),
        "batch size",
    );
    let mut optimizer = SelfTuning::new();
    optimizer.epoch(&mut model, &data, &SquaredLoss).unwrap();
    let before = model.clone();
    assert!(matches!(optimizer.epoch(&mut model, &data, &LogisticLoss), Err(Error::Target { .. })));
    let broken = Bare(|_, _| f64::NAN, |_, _| f64::NAN);
    let error = optimizer.epoch(&mut model, &data, &broken).unwrap_err();
    assert!(matches!(error, Error::Diverged { .. }));
    // `?` in `main` prints this, and the advice has to suit an optimizer with no step size.
    let printed = format!("{error:?}");
    assert!(
        printed.contains("standardise")
            && !printed.contains("step size")
            && !printed.contains("SelfTuning")
    );
    assert_eq!((model, optimizer.steps()), (before, 7));
    assert_says(
        optimizer.epoch(&mut LinearModel::new(1), &line(&[1.0], &[1.0]), &SquaredLoss),
        "used optimizer",
    );
}
