//! `Online::merge`, against one learner that has all the rows.

use talweg::Error;
use talweg::prelude::*;

use crate::support::*;

fn merged(parts: &[Dataset], loss: &dyn Objective) -> (LinearModel, Online) {
    let mut model = model_for(&parts[0], loss);
    let mut online = Online::new();
    for part in parts {
        online.merge(&mut model, &one_pass(part, loss).1, loss).unwrap();
    }
    (model, online)
}

#[test]
fn halves_end_near_one_learner_under_every_loss() {
    for (width, rows, bound) in [(40, 1000, 1.01), (40, 12_000, 1.01), (1500, 12_000, 1.03)] {
        let mut ratios = Vec::new();
        for kind in 0..7 {
            let (data, loss) = with_loss(documents(rows + 4000, width, 3, kind as u64), kind);
            let data = data.sparse::<f64>();
            let halves = [0..rows / 2, rows / 2..rows].map(|rows| data.slice(rows).unwrap());
            let (model, online) = merged(&halves, &loss);
            let (alone, _) = one_pass(&data.slice(0..rows).unwrap(), &loss);
            let ratio =
                loss_ratio([&model, &alone], &data.slice(rows..rows + 4000).unwrap(), &loss);
            ratios.push(ratio);
            assert_eq!(online.steps(), rows as u64);
        }
        assert_typically_below(&ratios, bound);
    }
}

#[test]
fn parts_with_other_origins_weights_and_constant_columns_give_least_squares() {
    let mut data = Examples::draw(18_000, 4, 1.0, 0);
    let mut weights = Vec::new();
    for (at, (x, y)) in data.x.iter_mut().zip(&mut data.y).enumerate() {
        let day = (at / 6000) as f64;
        x[0] += 1000.0 + day;
        x.push(day);
        *y += 2.0 * day + day * x[1];
        weights.push(1e-3 * 3_f64.powf(day));
    }
    let data = data.dense::<f64>().with_weights(weights).unwrap();
    let days = [0, 1, 2].map(|day| data.slice(6000 * day..6000 * (day + 1)).unwrap());
    let (mut model, mut online) = merged(&days, &SquaredLoss);
    let best = talweg::fit(&data, SquaredLoss).unwrap();
    assert_close(model.weights(), best.weights().as_slice(), 5e-3);
    assert!(loss_ratio([&model, &best], &data, &SquaredLoss) < 1.0001);

    online.epoch(&mut model, &data, &SquaredLoss).unwrap();
    assert_eq!(online.steps(), 36_000);
    assert_close(model.weights(), best.weights().as_slice(), 5e-3);
}

#[test]
fn a_warm_start_on_either_side_is_kept() {
    for width in [20, 900] {
        let data = documents(9000, width, 3, 1).sparse::<f64>();
        let [history, first, second] =
            [0..8800, 8800..8900, 8900..9000].map(|rows| data.slice(rows).unwrap());
        let nightly = talweg::fit(&history, SquaredLoss.with_l2(1e-4)).unwrap();
        let mut warm = Online::new();
        warm.epoch(&mut nightly.clone(), &first, &SquaredLoss).unwrap();
        let (mut model, cold) = one_pass(&second, &SquaredLoss);
        for (own, other) in [(&warm, &cold), (&cold, &warm)] {
            own.clone().merge(&mut model, other, &SquaredLoss).unwrap();
            assert!(loss_ratio([&model, &nightly], &data, &SquaredLoss) < 1.01);
        }
    }
}

#[test]
fn a_mismatch_is_an_error_that_changes_nothing() {
    let data = Examples::draw(300, 3, 1.0, 2).dense::<f64>();
    let (mut model, mut online) = one_pass(&data, &SquaredLoss);
    let before = format!("{model:?} {:?}", online.steps());
    let mut undisturbed = (model.clone(), online.clone());
    let trained = |mut online: Online, mut model: LinearModel| {
        online.epoch(&mut model, &data, &SquaredLoss).map(|_| online).unwrap()
    };
    let wider = one_pass(&Examples::draw(300, 4, 1.0, 2).dense(), &SquaredLoss).1;
    assert!(matches!(online.merge(&mut model, &wider, &SquaredLoss), Err(Error::Shape { .. })));
    for other in [
        trained(Online::new().with_half_life(100.0), LinearModel::new(3)),
        trained(Online::new(), LinearModel::new(3).without_intercept()),
        one_pass(&data, &HuberLoss::new(1.0)).1,
        one_pass(&data, &SquaredLoss.with_l2(0.1)).1,
    ] {
        assert!(matches!(online.merge(&mut model, &other, &SquaredLoss), Err(Error::Mismatch(_))));
    }
    assert_eq!(format!("{model:?} {:?}", online.steps()), before);
    online.epoch(&mut model, &data, &SquaredLoss).unwrap();
    undisturbed.1.epoch(&mut undisturbed.0, &data, &SquaredLoss).unwrap();
    assert_eq!(model, undisturbed.0);
}

#[test]
fn learners_with_a_common_past_do_not_merge() {
    for (width, common_rows) in [(3, 100), (3, 5000), (700, 1000)] {
        let data = Examples::draw(11_000, width, 3.0 / width as f64, 3).sparse::<f64>();
        let (mut model, mut online) = one_pass(&data.slice(0..common_rows).unwrap(), &SquaredLoss);
        let (mut other_model, mut other) = (model.clone(), online.clone());
        online.epoch(&mut model, &data.slice(5000..8000).unwrap(), &SquaredLoss).unwrap();
        other.epoch(&mut other_model, &data.slice(8000..11_000).unwrap(), &SquaredLoss).unwrap();
        assert_says(online.merge(&mut model, &other, &SquaredLoss), "rows in common");
    }
    // Different streams may have the same few rows again and again.
    for seed in 0..20 {
        let parts = [seed, seed + 100].map(|seed| {
            let clicks =
                Examples::draw(300, 1, 1.0, seed).y.into_iter().map(|y| f64::from(y > 3.5));
            targets_only(clicks.collect())
        });
        assert_eq!(merged(&parts, &LogisticLoss).1.steps(), 600);
    }
}

#[test]
fn losses_that_differ_on_one_side_of_the_target_do_not_merge() {
    let data = Examples::draw(100, 2, 1.0, 0).dense::<f64>();
    let steeper_above = Bare(
        |p, y| (p - y).powi(2) * if p > y { 2.0 } else { 0.5 },
        |p, y| (p - y) * if p > y { 4.0 } else { 1.0 },
    );
    let steeper_below = Bare(
        |p, y| (p - y).powi(2) * if p < y { 2.0 } else { 0.5 },
        |p, y| (p - y) * if p < y { 4.0 } else { 1.0 },
    );
    for other in [steeper_above, steeper_below] {
        let (mut model, mut online) = one_pass(&data, &SquaredLoss);
        assert_says(online.merge(&mut model, &one_pass(&data, &other).1, &SquaredLoss), "loss");
    }
}
