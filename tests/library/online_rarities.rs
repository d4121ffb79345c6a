//! `Online` where a few rows matter most: rare events, rare columns and far values.

use talweg::nalgebra::DVector;
use talweg::prelude::*;

use crate::support::*;

/// One width for each of the two learners.
const WIDTHS: [usize; 2] = [3, 600];

fn coin(random: &mut Random, chance: f64) -> f64 {
    f64::from(random.uniform() < chance)
}

/// Rows of which only the first two columns are used.
fn table(
    n_rows: usize,
    width: usize,
    row: impl FnMut(usize) -> ([f64; 2], f64),
) -> Dataset<'static> {
    let (x, y): (Vec<_>, Vec<_>) = (0..n_rows).map(row).collect();
    let starts = Vec::from_iter((0..=n_rows).map(|row| 2 * row));
    Dataset::from_csr(starts, [0, 1].repeat(n_rows), x.concat(), width, y).unwrap()
}

fn start(width: usize, weight: f64, intercept: f64) -> LinearModel {
    let mut weights = vec![0.0; width];
    weights[0] = weight;
    LinearModel::from_coefficients(&weights, intercept).unwrap()
}

#[test]
fn a_right_start_outlasts_the_gaps_between_rare_events() {
    let losses: [(&dyn Loss, f64); 3] =
        [(&LogisticLoss, 1.0), (&PoissonLoss, 1.0), (&PoissonLoss, 800.0)];
    for (seed, (loss, size)) in (0..24).zip(losses.into_iter().cycle()) {
        let (width, rate) = (WIDTHS[seed % 2], [0.02, 0.002][seed / 12]);
        let mut random = Random::new(seed as u64);
        let intercept = f64::ln(rate * size);
        let (mut model, mut online) = (start(width, 0.4, intercept), Online::new());
        for row in 0..2500 {
            let x = random.normal();
            let y = size * coin(&mut random, rate * (0.4 * x).exp());
            online.step(&mut model, Row::sparse(&[0], &[x]).unwrap(), y, &loss).unwrap();
            assert!(
                (model.intercept() - intercept).abs() < 0.5,
                "{seed}, row {row}: {}",
                model.intercept()
            );
        }
    }
}

#[test]
fn a_verdict_against_the_start_changes_back() {
    let (mut model, mut online) = (start(1, 0.0, 2.0), Online::new());
    let mut learn = |claims: &[f64]| {
        claims
            .iter()
            .for_each(|&claim| _ = online.step(&mut model, [0.0], claim, &PoissonLoss).unwrap());
        model.intercept()
    };
    assert!(learn(&[0.0; 4000]) < -4.0);
    // This claim alone would put the intercept at 3.5. It is one event, so the start counts for more.
    learn(&[150_000.0]);
    assert_close(&[learn(&[0.0; 600])], &[2.0], 0.2);
}

#[test]
fn weights_that_no_row_has_contradicted_stay() {
    for width in [40, 5000] {
        let mut model = LinearModel::from_coefficients(&vec![2.0; width], 0.0).unwrap();
        let mut random = Random::new(0);
        // The first column comes in another unit than the start was fitted to.
        let data = table(300, width, |_| {
            let [a, b] = [random.normal(), random.normal()];
            ([1000.0 * a, b], 2.0 * (a + b) + 0.1 * random.normal())
        });
        Online::new().epoch(&mut model, &data, &SquaredLoss).unwrap();
        assert_close(&[1000.0 * model.weights()[0], model.weights()[1]], &[2.0, 2.0], 0.02);
        assert!(model.weights().iter().skip(2).all(|&weight| weight == 2.0));
    }
}

#[test]
fn rows_of_one_class_give_what_half_a_row_of_the_other_would() {
    for (width, n_rows) in WIDTHS.into_iter().flat_map(|width| [50, 5000].map(|n| (width, n))) {
        let mut random = Random::new(1);
        let data = table(n_rows, width, |_| ([random.normal(), random.normal()], 0.0));
        let (model, online) = one_pass(&data, &LogisticLoss);
        let chance = 0.5 / (n_rows + 1) as f64;
        assert!(
            (model.intercept() - (chance / (1.0 - chance)).ln()).abs() < 0.1,
            "{}",
            model.intercept()
        );
        let error = online.prediction_error(&model, Row::sparse(&[], &[]).unwrap()).unwrap();
        assert!((1.2..2.0).contains(&error), "{width}, {n_rows}: {error}");
    }
}

#[test]
fn a_rare_flag_keeps_a_large_effect_among_idle_columns() {
    for (seed, width) in (0..).zip([40, 40, 100, 100, 150, 520]) {
        let mut random = Random::new(seed);
        let mut examples = Examples::draw(8000, width, 1.0, seed).map_targets(|_| 0.0);
        for (row, (x, y)) in examples.x.iter_mut().zip(&mut examples.y).enumerate() {
            x[0] = f64::from(row % 800 == 400);
            *y = 7.0 * x[0] + random.normal();
        }
        let (model, online) = one_pass(&examples.dense(), &SquaredLoss);
        let error = online.prediction_error(&model, Row::sparse(&[0], &[1.0]).unwrap()).unwrap();
        assert!(
            (model.weights()[0] - 7.0).abs() < 1.2 && error > 0.2,
            "{width}: {} ± {error}",
            model.weights()[0]
        );
    }
}

#[test]
fn far_values_are_real_unless_they_are_the_same_number() {
    for (width, share) in WIDTHS.into_iter().flat_map(|width| [0.03, 0.0005].map(|s| (width, s))) {
        let mut random = Random::new(2);
        let payments = table(40_000, width, |_| {
            let is_large = random.uniform() < share;
            let amount = random.normal().exp().sqrt() * if is_large { 2e5 } else { 30.0 };
            ([amount, 0.0], 1e-4 * amount + random.normal())
        });
        let (model, online) = one_pass(&payments, &SquaredLoss);
        assert!(online.limited_rows() < 8, "{width}, {share}: {}", online.limited_rows());
        assert_relative(model.weights()[0], 1e-4, 0.05);

        let with_gaps = table(40_000, width, |_| {
            let x = random.normal();
            ([if random.uniform() < share { -99_999.0 } else { x }, 0.0], x + random.normal())
        });
        assert_relative(one_pass(&with_gaps, &SquaredLoss).0.weights()[0], 1.0, 0.05);
    }
}

#[test]
fn a_rare_column_may_begin_with_tiny_values() {
    for width in WIDTHS {
        let mut random = Random::new(3);
        let data = table(20_000, width, |row| {
            let size = if row % 200 != 199 {
                0.0
            } else if row < 600 {
                1e-7
            } else {
                1.0
            };
            let [a, b] = [random.normal(), size * random.normal()];
            ([a, b], a + 2.0 * b + random.normal())
        });
        let (mut model, mut online) = (LinearModel::new(width), Online::new());
        let is_far_off =
            |&(x, &y): &(Row, &f64)| online.step(&mut model, x, y, &SquaredLoss).unwrap() > 50.0;
        assert!(data.rows().zip(data.targets()).filter(is_far_off).count() < 5);
        assert_eq!(online.limited_rows(), 0);
        assert_relative(model.weights()[1], 2.0, 0.15);
    }
}

#[test]
fn predictions_of_rare_and_heavy_claims_add_up() {
    for seed in 0..12 {
        let mut random = Random::new(seed);
        let claims = table(30_000, 2, |_| {
            let x = [random.normal(), random.normal()];
            (x, coin(&mut random, 0.003 * (0.5 * x[0]).exp()) * (6.0 + 1.4 * random.normal()).exp())
        });
        let predicted = one_pass(&claims, &PoissonLoss).0.predict(&claims).unwrap().map(f64::exp);
        assert_relative(predicted.sum(), claims.targets().iter().sum(), 0.1);
    }
}

#[test]
fn rows_that_are_sent_again_do_not_weaken_the_ridge() {
    for (seed, copies) in [(0, 2), (1, 4)] {
        let examples = documents(5000, 2000, 3, seed);
        let mut random = Random::new(seed);
        let noisy = examples.y.iter().map(|y| f64::from(y + 3.0 * random.normal() > 0.0)).collect();
        let examples = Examples { y: noisy, ..examples };
        let held_out = examples.pick(&Vec::from_iter(1000..5000)).sparse();
        let [once, repeated] = [1, copies].map(|copies| {
            let rows = examples.pick(&Vec::from_iter((0..1000 * copies).map(|at| at / copies)));
            let mut model = LinearModel::new(2000);
            Online::new().in_order().fit(&mut model, &rows.sparse(), &LogisticLoss, 1).unwrap();
            model
        });
        let ratio = loss_ratio([&repeated, &once], &held_out, &LogisticLoss);
        assert!(ratio < 1.1, "{copies}: {ratio}");
    }
}

#[test]
fn a_half_life_keeps_up_with_a_kalman_filter_where_the_level_wanders() {
    let mut random = Random::new(4);
    let (mut model, mut online) = (LinearModel::<f64>::new(1), Online::new().with_half_life(400.0));
    let (mut level, mut mean, mut total_weight) = (0.0, 0.0, 0.0);
    let mut losses = [0.0; 2];
    for _ in 0..20_000 {
        level = 0.995 * level + 0.1 * random.normal();
        let y = level + 0.3 * random.normal();
        losses[0] += online.step(&mut model, [random.normal()], y, &SquaredLoss).unwrap();
        losses[1] += SquaredLoss.value(mean, y);
        total_weight = total_weight * (-1.0 / 400.0_f64).exp2() + 1.0;
        mean += (y - mean) / total_weight;
    }
    assert!(losses[0] < 1.04 * losses[1], "{losses:?}");
}

#[test]
fn one_telling_column_is_learned_for_classes_with_few_rows_each() {
    const CLASSES: usize = 60;
    let [data, held_out] = [0, 1].map(|seed| {
        let mut examples = Examples::draw(1200, 12, 1.0, seed);
        let class = |x: &Vec<f64>| (CLASSES as f64 / (1.0 + (-1.7 * x[0]).exp())).floor();
        examples.y = examples.x.iter().map(class).collect();
        examples.dense::<f64>()
    });
    let loss = Softmax::new(CLASSES);
    let found = one_pass(&data, &loss).0.loss(&held_out, &loss).unwrap();
    let batch = [1e-2, 1e-3, 1e-4]
        .map(|l2| talweg::fit(&data, loss.with_l2(l2)).unwrap().loss(&held_out, &loss).unwrap());
    assert!(batch.iter().all(|batch| found < 1.05 * batch), "{found} for {batch:?}");
}

#[test]
fn noisy_labels_on_as_many_levels_as_rows_are_not_overfitted() {
    for (seed, copies) in [(0, 1), (1, 1), (2, 3), (3, 3)] {
        let examples = documents(4400, 400, 5, seed);
        let mut random = Random::new(seed);
        let noisy = examples.y.iter().map(|y| f64::from(y + 4.0 * random.normal() > 0.5)).collect();
        let examples = Examples { y: noisy, ..examples };
        let rows = examples.pick(&Vec::from_iter((0..400 * copies).map(|at| at / copies)));
        let mut model = LinearModel::<f64>::new(400);
        Online::new().in_order().fit(&mut model, &rows.sparse(), &LogisticLoss, 1).unwrap();
        let held_out = examples.pick(&Vec::from_iter(400..4400)).sparse();
        let loss = model.loss(&held_out, &LogisticLoss).unwrap();
        assert!(loss < 1.01 * core::f64::consts::LN_2, "{seed}: {loss}");
    }
}

#[test]
fn noise_on_as_many_columns_as_rows_is_not_fitted() {
    let ratios = Vec::from_iter((0..12).map(|seed| {
        let mut random = Random::new(seed + 100);
        let width = [20, 60, 200][seed as usize % 3];
        let mut examples = Examples::draw(width + 1000, width, 1.0, seed);
        examples.y.iter_mut().for_each(|y| *y = random.normal());
        let [data, held_out] = [0..width, width..width + 1000]
            .map(|rows| examples.pick(&Vec::from_iter(rows)).dense());
        loss_ratio(
            [&one_pass(&data, &SquaredLoss).0, &LinearModel::new(width)],
            &held_out,
            &SquaredLoss,
        )
    }));
    assert!(ratios.iter().sum::<f64>() < 1.2 * 12.0, "{ratios:?}");
}

/// The relative error of `Online`'s weights after `n_rows` rows, which is 1 for a constant. A row has 20 of 20,000
/// features, with normal values. Its true score has a variance of about 1, and `target` draws the target from that score.
fn error_of_rare_columns(
    (seed, n_rows): (u64, usize),
    (loss, target): (&dyn Objective, fn(&mut Random, f64) -> f64),
) -> f64 {
    const NON_ZEROS: usize = 20;
    const SPAN: usize = 1000;
    let mut random = Random::new(seed);
    let truth =
        DVector::from_fn(NON_ZEROS * SPAN, |_, _| random.normal() / (NON_ZEROS as f64).sqrt());
    let (mut model, mut online) = (LinearModel::new(truth.len()), Online::new());
    for _ in 0..n_rows {
        let features: [_; NON_ZEROS] =
            std::array::from_fn(|k| k * SPAN + (SPAN as f64 * random.uniform()) as usize);
        let values = [(); NON_ZEROS].map(|()| random.normal());
        let x = Row::sparse(&features, &values).unwrap();
        let y = target(&mut random, x.dot(truth.as_slice()));
        online.step(&mut model, x, y, loss).unwrap();
    }
    (model.weights() - &truth).norm() / truth.norm()
}

/// The number of events of a Poisson process, in a time that has this logarithm.
fn count(random: &mut Random, log_time: f64) -> f64 {
    let mut left = log_time.exp();
    let events = std::iter::from_fn(|| {
        left += (1.0 - random.uniform()).ln();
        (left > 0.0).then_some(())
    });
    events.count() as f64
}

#[test]
fn small_values_in_the_sample_do_not_free_the_weight_of_a_rare_column() {
    for seed in 0..4 {
        let noisy = |random: &mut Random, score: f64| score + random.normal();
        let error = error_of_rare_columns((seed, 40_000), (&SquaredLoss, noisy));
        assert!(error < 0.85, "{seed}: {error}");
    }
}

#[test]
fn a_few_large_counts_do_not_undo_what_rare_columns_have_learned() {
    // With the last two seeds, one kept row becomes ruinous late in the stream.
    for seed in [0, 1, 2, 3, 15, 24] {
        let counted = |random: &mut Random, score: f64| count(random, score + 0.5);
        let error = error_of_rare_columns((seed, 100_000), (&PoissonLoss, counted));
        assert!(error < 0.85, "{seed}: {error}");
    }
}

#[test]
fn under_a_half_life_a_rare_column_may_change_to_smaller_values() {
    for width in WIDTHS {
        let mut random = Random::new(5);
        let data = table(300_000, width, |row| {
            let rare = if row % 1000 == 0 { random.normal() } else { 0.0 };
            let unit = if row < 20_000 { 1000.0 } else { 1.0 };
            let usual = random.normal();
            ([usual, unit * rare], usual + rare + 0.3 * random.normal())
        });
        let mut model = LinearModel::new(width);
        let mut online = Online::new().with_half_life(8000.0).in_order();
        online.epoch(&mut model, &data, &SquaredLoss).unwrap();
        assert!((model.weights()[1] - 1.0).abs() < 0.3, "{width}: {}", model.weights()[1]);
    }
}
