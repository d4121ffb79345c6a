//! Default intervals cover about as often as they say, or there is no number.

use talweg::formula::{DualNum, Formula};
use talweg::nalgebra::{DMatrix, DVector};
use talweg::prelude::*;
use talweg::{Covariance, Error, GammaLoss, NoInterval, Result};

use crate::support::*;

const SEEDS: u64 = 400;

/// Rows whose first column has no effect. `row` gives that column, and the noise.
fn table(
    n_rows: usize,
    seed: u64,
    mut row: impl FnMut(usize, &mut Random) -> (f64, f64),
) -> Examples {
    let mut random = Random::new(seed);
    let mut examples = Examples { x: Vec::new(), y: Vec::new() };
    for at in 0..n_rows {
        let ((first, noise), second) = (row(at, &mut random), random.normal());
        examples.x.push(vec![first, second]);
        examples.y.push(1.0 + 0.5 * second + noise);
    }
    examples
}

fn robust(examples: &Examples, loss: &dyn Objective) -> Result<Covariance> {
    let data = examples.dense::<f64>();
    Covariance::robust(&talweg::fit(&data, loss)?, &data, loss)
}

/// The shares of the seeds whose first interval is given, and that miss `truth` with it.
fn given_and_missed(truth: f64, estimate: impl Fn(u64) -> Result<Covariance>) -> (f64, f64) {
    let given =
        Vec::from_iter((0..SEEDS).filter_map(|seed| estimate(seed).ok()?.intervals()[0].ok()));
    let missed = given.iter().filter(|interval| !(interval.low..=interval.high).contains(&truth));
    (given.len() as f64 / SEEDS as f64, missed.count() as f64 / SEEDS as f64)
}

/// The range allows for the noise of the seeds, and for an estimate that is a little off.
#[track_caller]
fn assert_covers(case: &str, estimate: impl Fn(u64) -> Result<Covariance>) {
    let (given, missed) = given_and_missed(0.0, estimate);
    assert!(given > 0.9 && (0.01..0.105).contains(&(missed / given)), "{case}: {given}, {missed}");
}

#[test]
fn a_level_with_few_rows_under_every_smooth_loss() {
    for count in [1, 2, 5] {
        let rows = |seed| table(150, seed, |at, random| (f64::from(at < count), random.normal()));
        assert_covers(&format!("{count} rows"), |seed| robust(&rows(seed), &SquaredLoss));
        assert_covers("counts", |seed| {
            robust(&rows(seed).map_targets(|y| (3.0 + 0.3 * y).exp().round()), &PoissonLoss)
        });
        assert_covers("amounts", |seed| {
            robust(&rows(seed).map_targets(|y| (0.3 * y).exp()), &GammaLoss)
        });
        assert_covers("Huber", |seed| robust(&rows(seed), &HuberLoss::new(2.0)));
    }
}

#[test]
fn a_table_of_few_rows() {
    for n_rows in [5, 10, 30] {
        let rows = |seed| table(n_rows, seed, |_, random| (random.normal(), random.normal()));
        assert_covers(&format!("{n_rows} rows"), |seed| robust(&rows(seed), &SquaredLoss));
    }
    let rows = |seed| table(80, seed, |_, random| (random.normal(), 2.0 * random.normal() - 1.0));
    assert_covers("labels", |seed| robust(&rows(seed).binary(), &LogisticLoss));
    assert_covers("classes", |seed| robust(&rows(seed).three_classes(), &Softmax::new(3)));
}

#[test]
fn noise_that_differs_between_rows() {
    let growing = |seed| {
        table(100, seed, |_, random| {
            let x = random.normal();
            (x, x.abs() * random.normal())
        })
    };
    assert_covers("growing", |seed| robust(&growing(seed), &SquaredLoss));
    let by_level = |seed| {
        table(200, seed, |at, random| {
            (f64::from(at < 20), random.normal() * if at < 20 { 4.0 } else { 1.0 })
        })
    };
    assert_covers("by level", |seed| robust(&by_level(seed), &SquaredLoss));
    assert_covers("weighted", |seed| {
        let mut random = Random::new(seed + SEEDS);
        let data = growing(seed)
            .dense::<f64>()
            .with_weights(Vec::from_iter((0..100).map(|_| (0.7 * random.normal()).exp())))?;
        Covariance::robust(&talweg::fit(&data, SquaredLoss)?, &data, &SquaredLoss)
    });
}

#[test]
fn rows_that_are_alike_in_groups() {
    for (n_groups, treated) in [(40, 20), (6, 3), (30, 1), (30, 3)] {
        assert_covers(&format!("{treated} of {n_groups} groups"), |seed| {
            let mut random = Random::new(seed + SEEDS);
            let effects = Vec::from_iter((0..n_groups).map(|_| random.normal()));
            let rows = table(8 * n_groups, seed, |at, random| {
                (f64::from(at % n_groups < treated), effects[at % n_groups] + random.normal())
            });
            let (data, groups) = (
                rows.sparse::<f64>(),
                Vec::from_iter((0..8 * n_groups).map(|at| usize::MAX - at % n_groups)),
            );
            Covariance::by_group(
                &talweg::fit(&data, SquaredLoss)?,
                &Chunked(&data, 50),
                &SquaredLoss,
                &groups,
            )
        });
    }
}

#[test]
fn a_penalty_or_a_sharp_bend_withholds_the_intervals_that_would_miss() {
    for (l2, least_given) in [(1e-3, 1.0), (0.05, 0.5), (0.2, 0.0), (3.0, 0.0)] {
        let rows = |seed| {
            table(100, seed, |_, random| {
                let x = random.normal();
                (x, 0.3 * x + random.normal())
            })
        };
        for estimate in [Covariance::robust, Covariance::model_based] {
            let (given, missed) = given_and_missed(0.3, |seed| {
                let (data, loss) = (rows(seed).dense::<f64>(), SquaredLoss.with_l2(l2));
                estimate(&talweg::fit(&data, loss)?, &data, &loss)
            });
            assert!(given >= least_given && missed < 0.08, "{l2}: {given}, {missed}");
        }
    }
    let capped = Formula::new(|p, y| {
        if (p - y).powi(2) < 1.0 {
            if p > y { p - y } else { y - p }
        } else {
            (p - y).powi(2).ln() / 2.0 + 1.0
        }
    });
    let trimmed =
        Formula::new(|p, y| if (p - y).powi(2) < 2.25 { (p - y).powi(2) } else { 2.25.into() });
    let losses: [&dyn Loss; 5] =
        [&HuberLoss::new(1e-3), &HuberLoss::new(0.05), &HuberLoss::new(0.3), &capped, &trimmed];
    for (at, loss) in losses.into_iter().enumerate() {
        let rows = |seed| table(150, seed, |_, random| (random.normal(), random.normal()));
        let (given, missed) = given_and_missed(0.0, |seed| {
            if seed % 4 == 0 { robust(&rows(seed), &loss) } else { Err(Error::Empty) }
        });
        assert!(4.0 * missed < 0.1, "{at}: {given}, {missed}");
    }
}

#[test]
fn the_robust_estimate_is_the_formula_on_dense_and_on_wide_sparse_rows() {
    for (width, density) in [(3, 1.0), (60, 0.05)] {
        let examples = Examples::draw(400, width, density, 0);
        let x =
            DMatrix::from_fn(400, width + 1, |i, j| examples.x[i].get(j).copied().unwrap_or(1.0));
        let inverse = x.tr_mul(&x).try_inverse().unwrap();
        let hat = &x * &inverse * x.transpose();
        let residuals =
            (DMatrix::identity(400, 400) - &hat) * DVector::from_vec(examples.y.clone());
        let pooled = residuals.norm_squared() / (399 - width) as f64;
        let middle = DMatrix::from_diagonal(&(residuals.map(|e| e * e) + pooled * hat.diagonal()));
        let expected = &inverse * x.transpose() * middle * &x * &inverse;
        for data in [examples.dense::<f64>(), examples.sparse()] {
            let model = talweg::fit(&data, SquaredLoss).unwrap();
            let own_groups = Vec::from_iter(0..400);
            for found in [
                Covariance::robust(&model, &data, &SquaredLoss),
                Covariance::by_group(&model, &data, &SquaredLoss, &own_groups),
            ] {
                assert!((found.unwrap().matrix() - &expected).amax() < 1e-8 * expected.amax());
            }
            assert_says(Covariance::by_group(&model, &data, &SquaredLoss, &[0; 400]), "one group");
            assert_says(
                Covariance::by_group(&model, &data, &SquaredLoss, &[0, 1]),
                "one for each row",
            );
        }
    }
}

#[test]
fn a_column_that_others_fix_has_no_number_and_says_why() {
    let plain = Examples::draw(300, 2, 1.0, 0);
    // A constant, a category, one of its levels again, a sum of two columns, and a column of its own.
    let examples = plain.map_rows(|x| {
        let level = f64::from(x[0] > 0.3);
        *x = vec![5.0, level, 1.0 - level, level, x[0], x[1], x[0] + x[1], (7.0 * x[1]).sin()];
    });
    for (data, l2) in [(examples.dense::<f64>(), 0.0), (examples.sparse(), 1e-6)] {
        let loss = SquaredLoss.with_l2(l2);
        let model = talweg::fit(&data, loss).unwrap();
        let found = Covariance::robust(&model, &data, &loss).unwrap();
        let intervals = found.intervals();
        assert!(
            intervals[..7].iter().all(|own| *own == Err(NoInterval::Undetermined)),
            "{intervals:?}"
        );
        assert!((0.05..0.12).contains(&intervals[7].unwrap().error));
        let mut row = examples.x[0].clone();
        assert!(found.prediction_error(&model, &row).unwrap() < 0.3);
        row[0] = 50.0;
        assert!(found.prediction_error(&model, &row).unwrap().is_nan());
    }
}

#[test]
fn a_table_of_counts_is_refused_and_a_saturated_one_has_errors() {
    let counted = line(&[0.0, 0.0, 1.0, 1.0], &[0.0, 1.0, 0.0, 1.0])
        .with_weights(&[900.0, 100.0, 800.0, 200.0])
        .unwrap();
    let model = talweg::fit(&counted, LogisticLoss).unwrap();
    assert_says(Covariance::robust(&model, &counted, &LogisticLoss), "counts");
    let woolf = [900.0, 100.0, 800.0, 200.0].map(f64::recip).iter().sum::<f64>().sqrt();
    assert_relative(
        Covariance::model_based(&model, &counted, &LogisticLoss).unwrap().standard_errors()[0],
        woolf,
        1e-6,
    );

    let saturated = line(&[0.0, 1.0], &[25.0, 100.0]);
    let model = talweg::fit(&saturated, PoissonLoss).unwrap();
    let own = Formula::new(|p, y| p.exp() - y * p);
    for found in [
        Covariance::robust(&model, &saturated, &PoissonLoss),
        Covariance::model_based(&model, &saturated, &PoissonLoss),
        Covariance::model_based(&model, &saturated, &own.as_likelihood()),
    ] {
        assert_close(&found.unwrap().standard_errors(), &[0.05_f64.sqrt(), 0.2], 1e-6);
    }
    assert_says(Covariance::model_based(&model, &saturated, &own), "is_likelihood");
}

#[test]
fn separable_rows_never_get_numbers() {
    for seed in 0..60 {
        let mut examples = Examples::draw(6 + seed as usize, 1, 1.0, seed).binary();
        for (at, (x, y)) in examples.x.iter_mut().zip(&mut examples.y).enumerate() {
            x[0] = f64::from((at % 3 == 0) == (seed % 2 == 0));
            *y = if at % 3 == 0 { 0.0 } else { (at % 3 - 1) as f64 };
        }
        let data = examples.dense::<f64>();
        let model = run_auto(Auto::new(), &data, &LogisticLoss).0;
        for estimate in [Covariance::robust, Covariance::hc0, Covariance::model_based] {
            let outcome = estimate(&model, &data, &LogisticLoss);
            assert!(matches!(outcome, Err(Error::NoOptimum { .. })), "{seed}: {outcome:?}");
        }
    }
}
