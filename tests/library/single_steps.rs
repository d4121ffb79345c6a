//! Single steps: the lazy handle, and edits of the model between two of them.

use talweg::Error;
use talweg::prelude::*;

use crate::factorization::{Factorization, ratings};
use crate::support::*;

/// Predicts and learns each row through the handle, and through plain calls on a copy.
fn assert_lazy_equals_eager<M: Model<Scalar = f64>>(
    new_model: impl Fn() -> M,
    sgd: Sgd<Constant>,
    data: &Dataset,
    loss: &dyn Objective,
) {
    let (mut model, mut eager_model) = (new_model(), new_model());
    let (mut sgd, mut eager) = (sgd.clone(), sgd);
    let rows = Vec::from_iter(data.rows().zip(data.targets()).enumerate());
    for part in rows.chunks(700) {
        let mut lazy = sgd.lazy(&mut model, loss).unwrap();
        for &(at, (x, &y)) in part {
            let (x, weight) = (x.with_offset(0.1), [1.0, 2.5, 0.0][at % 50 / 24]);
            assert_close(
                &[lazy.predict_one(x).unwrap()],
                &[eager_model.predict_one(x).unwrap()],
                1e-9,
            );
            let expected = eager.step_weighted(&mut eager_model, x, y, weight, loss).unwrap();
            assert_close(&[lazy.step_weighted(x, y, weight).unwrap()], &[expected], 1e-9);
        }
        assert_says(lazy.step(part[0].1.0, f64::NAN), "target");
        drop(lazy);
        assert_close(model.params(), eager_model.params().as_slice(), 1e-9);
    }
}

#[test]
fn the_lazy_handle_predicts_and_learns_as_plain_steps_do() {
    let words = documents(1500, 200, 3, 0).sparse::<f64>();
    let ratings = ratings(60, 1500).unwrap();
    for (l1, l2) in [(0.0, 0.0), (0.0, 0.01), (0.0, 5.0), (1e-3, 0.01)] {
        let loss = SquaredLoss.with_l1(l1).with_l2(l2);
        for rule in [Rule::Plain, Rule::adagrad(), Rule::momentum()] {
            let sgd = Sgd::new(Constant::new(0.01)).with_rule(rule);
            for sgd in [sgd.clone(), sgd.with_averaging_from(100)] {
                assert_lazy_equals_eager(|| LinearModel::new(200), sgd.clone(), &words, &loss);
                assert_lazy_equals_eager(|| Factorization::new(60), sgd, &ratings, &loss);
            }
        }
    }
}

#[test]
fn the_lazy_handle_takes_dense_rows_too_and_survives_bad_rows_and_divergence() {
    let loss = SquaredLoss.with_l2(0.1);
    let (mut model, mut sgd) = (LinearModel::<f64>::new(2), Sgd::new(Constant::new(0.5)));
    let mut lazy = sgd.lazy(&mut model, &loss).unwrap();
    lazy.step(Row::sparse(&[0], &[1.0]).unwrap(), 4.0).unwrap();
    assert_says(lazy.predict_one(Row::sparse(&[2], &[1.0]).unwrap()), "features");
    assert_says(lazy.predict_one([f64::NAN, 0.0]), "finite");
    lazy.step([0.0, 1.0], 3.0).unwrap();
    assert_close(&[lazy.predict_one([1.0, 1.0]).unwrap()], &[2.0 * 0.95 + 0.5 + 2.5], 1e-15);

    let large = Row::sparse(&[1], &[30.0]).unwrap();
    let error = (0..2000).find_map(|_| lazy.step(large, 1.0).err());
    assert!(matches!(error, Some(Error::Diverged { .. })));
    lazy.step([1.0, 0.0], 4.0).unwrap();
    drop(lazy);
    assert_eq!((model.params().as_slice(), sgd.steps()), (&[2.0, 0.0, 2.0][..], 1));
}

/// The first 50 columns occur at first, and only 20 of them later. Column 30 has a weight of 9.
fn step_on_levels(model: &mut LinearModel, online: &mut Online, rows: std::ops::Range<usize>) {
    for row in rows {
        let column = [row % if row < 2000 { 50 } else { 20 }];
        let x = Row::sparse(&column, &[1.0]).unwrap();
        online
            .step(model, x, 9.0 * f64::from(column == [30]) + (row % 7) as f64 / 7.0, &SquaredLoss)
            .unwrap();
    }
}

#[test]
fn online_tells_an_edit_of_any_weight_from_a_copy_at_any_width() {
    for width in [60, 600] {
        let (mut model, mut online) = (LinearModel::new(width), Online::new());
        step_on_levels(&mut model, &mut online, 0..2000);
        let finish = |mut model: LinearModel, mut online: Online| {
            step_on_levels(&mut model, &mut online, 2000..3000);
            model
        };
        let expected = finish(model.clone(), online.clone());
        let rebuilt = LinearModel::new(width).with_params(model.params().as_slice()).unwrap();
        assert_eq!(finish(rebuilt, online.clone()), expected);

        let mut edited = model.clone();
        edited.params_mut()[30] = 0.0;
        assert!(finish(edited.clone(), online.clone()).weights()[30].abs() < 0.5);
        #[cfg(feature = "serde")]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            talweg::checkpoint::save(&file, &edited, &online).unwrap();
            let (edited, loaded) = talweg::checkpoint::load(&file).unwrap();
            assert!(finish(edited, loaded).weights()[30].abs() < 0.5);
        }

        // A refused row changes nothing, even if it comes with another model.
        assert_says(online.step(&mut edited, vec![1e200; width], 0.0, &SquaredLoss), "rescale");
        assert_eq!(finish(model, online), expected);
    }
}

#[test]
fn two_clones_that_have_gone_apart_are_told_from_each_other() {
    let (mut model, mut sgd) =
        (LinearModel::<f64>::new(1), Sgd::new(Constant::new(0.5)).with_averaging());
    sgd.step(&mut model, [1.0], 2.0, &SquaredLoss).unwrap();
    let (mut other, mut other_sgd) = (model.clone(), sgd.clone());
    sgd.step(&mut model, [1.0], 2.0, &SquaredLoss).unwrap();
    other_sgd.step(&mut other, [1.0], 10.0, &SquaredLoss).unwrap();
    // The other model fits this row exactly, so the step leaves it as it is.
    sgd.step(&mut other, [1.0], 6.0, &SquaredLoss).unwrap();
    assert_eq!(other.params().as_slice(), [3.0, 3.0]);
}

#[test]
fn a_reset_to_a_far_worse_model_is_no_divergence_even_if_it_recovers_slowly() {
    let data = Examples::draw(6000, 3, 1.0, 0).map_targets(|y| y + 100.0).dense::<f64>();
    // The edits come singly, or in a burst.
    for edits in [3000..3001, 3000..3100] {
        let mut model = talweg::fit(&data, SquaredLoss).unwrap();
        let mut sgd = Sgd::new(Constant::new(1e-5));
        for (at, (x, &y)) in data.rows().zip(data.targets()).enumerate() {
            if edits.contains(&at) {
                model.params_mut()[3] = 100.0 * f64::from(at + 1 < edits.end);
            }
            sgd.step(&mut model, x, y, &SquaredLoss).unwrap();
        }
        assert!(model.intercept() < 5.0);
    }
}
