//! Bounds and penalty factors.

use talweg::prelude::*;
use talweg::{Covariance, EarlyStopping, Epoch, Error, PenaltyPath};

use crate::support::*;

/// Rows of the kinds that users bring.
fn everyday_rows(kind: u64, rows: usize, width: usize) -> Examples {
    let drawn = Examples::draw(rows, width, if kind == 3 { 0.1 } else { 1.0 }, kind);
    match kind {
        1 => drawn.map_rows(|x| (x[0], x[1]) = (1e-4 * x[0], 1.7e9 + 1e3 * x[1])),
        2 => drawn.map_rows(|x| x[1] = x[0] + 0.01 * x[1]).sorted_by_target(),
        3 => drawn.map_rows(|x| (x[0], x[1]) = (f64::from(x[2] > 0.0), f64::from(x[2] <= 0.0))),
        _ => drawn,
    }
}

#[test]
fn limits_that_change_nothing_leave_the_proven_optimum() {
    let shapes = (0..4).flat_map(|kind| [(kind, 150, 4), (kind, 30, 40)]);
    for (kind, rows, width) in shapes.chain([(3, 100, 2100)]) {
        for loss_kind in (0..7).filter(|&loss_kind| width < 2000 || loss_kind % 2 == 0) {
            let (examples, loss) = with_loss(everyday_rows(kind, rows, width), loss_kind);
            let data = if kind == 3 { examples.sparse::<f64>() } else { examples.dense() };
            for (l1, l2) in [(0.0, 0.02), (0.02, 0.0)] {
                let loss = (&loss).with_l1(l1).with_l2(l2);
                let Ok(proven) = talweg::fit(&data, loss) else { continue };
                let case = format!("{kind}, {rows} × {width}, loss {loss_kind}, l1 {l1}");
                let local = talweg::fit(&data, loss.with_penalty_factor([0], 1.0)).expect(&case);
                let [proven, local] =
                    [proven, local].map(|model| model.loss(&data, &loss).unwrap());
                let tolerance = if [2, 5].contains(&loss_kind) { 1e-3 } else { 1e-6 };
                assert!(local - proven < tolerance * proven, "{case}: {local} for {proven}");
            }
        }
    }
}

/// The best of the fits that hold some weights at a bound and leave the others free, among those that
/// stay within `[0, 0.5]`.
fn best_by_enumeration(examples: &Examples, loss: &dyn Objective) -> (f64, Vec<f64>) {
    let mut best = (f64::INFINITY, Vec::new());
    for choice in 0..27 {
        let held = [1, 3, 9].map(|place| [None, Some(0.0), Some(0.5)][choice / place % 3]);
        let offsets =
            examples.x.iter().map(|x| (0..3).map(|j| held[j].unwrap_or(0.0) * x[j]).sum());
        let free = examples
            .clone()
            .map_rows(|x| (0..3).filter(|&j| held[j].is_some()).for_each(|j| x[j] = 0.0));
        let data = free.dense::<f64>().with_offsets(Vec::from_iter(offsets)).unwrap();
        let model = talweg::fit(&data, loss).unwrap();
        let weights = Vec::from_iter((0..3).map(|j| held[j].unwrap_or(model.weights()[j])));
        let value = model.loss(&data, loss).unwrap();
        if value < best.0 && weights.iter().all(|weight| (0.0..=0.5).contains(weight)) {
            best = (value, weights);
        }
    }
    best
}

#[test]
fn auto_finds_the_best_way_to_lie_on_the_bounds() {
    for seed in 0..18 {
        let rows = Examples::draw(80, 3, 1.0, seed)
            .map_rows(|x| (x[1], x[2]) = (-x[1] + x[0], -4.0 * x[2] + x[1]));
        let (examples, loss) = with_loss(rows, seed as i32 % 6);
        let (value, weights) = best_by_enumeration(&examples, &loss);
        let data = examples.dense::<f64>();
        let model = talweg::fit(&data, (&loss).with_bounds(0..3, 0.0..=0.5)).unwrap();
        assert_relative(model.loss(&data, &loss).unwrap(), value, 1e-6);
        for (found, expected) in model.weights().iter().zip(weights) {
            let tolerance = if [0.0, 0.5].contains(&expected) { 0.0 } else { 1e-4 };
            assert!((found - expected).abs() <= tolerance, "{seed}: {found} for {expected}");
        }
    }
}

#[test]
fn a_penalty_factor_is_a_change_of_a_column_s_unit() {
    let rows = Examples::draw(200, 3, 1.0, 0).binary();
    let loss = LogisticLoss.with_l1(0.02).with_penalty_factor([1], 4.0);
    let model = talweg::fit(&rows.dense::<f64>(), loss).unwrap();
    let rescaled =
        talweg::fit(&rows.map_rows(|x| x[1] /= 4.0).dense::<f64>(), LogisticLoss.with_l1(0.02))
            .unwrap();
    assert_close(
        &[model.weights()[0], 4.0 * model.weights()[1]],
        &rescaled.params().as_slice()[..2],
        1e-7,
    );
}

#[test]
fn sgd_is_projected_after_each_step_on_dense_and_sparse_rows() {
    let rows = Examples::draw(200, 30, 0.1, 0);
    let loss = SquaredLoss.with_l2(0.5).with_penalty_factor([0], 0.0).with_penalty_factor([1], 3.0);
    let loss =
        loss.with_bounds([2], 0.2..).with_bounds(3..20, -0.1..=0.0).with_bounds([30], ..=0.3);
    let clamp = |at: usize, w: f64| w.clamp(*loss.bounds(at).start(), *loss.bounds(at).end());
    let mut w = Vec::from_iter((0..31).map(|at| clamp(at, 0.0)));
    let mut mean = vec![0.0; 31];
    for (x, y) in rows.x.iter().zip(&rows.y) {
        let x = [x, &[1.0][..]].concat();
        let error = x.iter().zip(&w).map(|(x, w)| x * w).sum::<f64>() - y;
        for at in 0..31 {
            let l2 = 0.5
                * match at {
                    0 | 30 => 0.0,
                    1 => 3.0,
                    _ => 1.0,
                };
            w[at] = clamp(at, w[at] - 0.05 * (error * x[at] + l2 * w[at]));
            mean[at] += w[at] / 200.0;
        }
    }
    for data in [rows.dense::<f64>(), rows.sparse()] {
        let sgd = || Sgd::new(Constant::new(0.05)).in_order();
        let [mut by_epoch, mut averaged, mut by_steps, mut by_handle] =
            [(); 4].map(|()| LinearModel::new(30));
        sgd().epoch(&mut by_epoch, &data, &loss).unwrap();
        sgd().with_averaging().epoch(&mut averaged, &data, &loss).unwrap();
        let [mut stepping, mut lending] = [sgd(), sgd()];
        let mut handle = lending.lazy(&mut by_handle, &loss).unwrap();
        for (x, &y) in data.rows().zip(data.targets()) {
            stepping.step(&mut by_steps, x, y, &loss).unwrap();
            handle.step(x, y).unwrap();
        }
        drop(handle);
        [by_epoch, by_steps, by_handle]
            .iter()
            .for_each(|model| assert_close(model.params(), &w, 1e-12));
        assert_close(averaged.params(), &mean, 1e-12);
    }
}

#[test]
fn a_path_starts_from_the_unpenalised_columns_and_keeps_the_bounds() {
    let rows = Examples::draw(120, 6, 1.0, 0).map_rows(|x| (x[1], x[2]) = (x[1] + x[0], -x[2]));
    let data = rows.dense::<f64>();
    let loss = SquaredLoss.with_penalty_factor([0], 0.0).with_bounds([2], ..=0.0);
    let path = PenaltyPath::l1().fit(&data, &loss).unwrap();
    let alone = talweg::least_squares(&rows.map_rows(|x| x.truncate(1)).dense::<f64>()).unwrap();
    assert_close(path[0].1.weights(), &[alone.weights()[0], 0.0, 0.0, 0.0, 0.0, 0.0], 1e-9);
    assert!(path[1].1.weights().rows(1, 5).amax() > 0.0);
    assert!(path.iter().all(|(_, model)| model.weights()[2] == 0.0));
    assert_eq!(PenaltyPath::l2().cross_validate(&data, &loss).unwrap().model.weights()[2], 0.0);
}

#[test]
fn a_parameter_at_its_bound_has_no_error_and_the_others_take_it_as_known() {
    let rows = Examples::draw(100, 3, 1.0, 0).counts().map_rows(|x| x[1] += x[0]);
    let (data, loss) = (rows.dense::<f64>(), PoissonLoss.with_bounds([0], ..=0.5));
    let model = talweg::fit(&data, &loss).unwrap();
    let offsets = Vec::from_iter(rows.x.iter().map(|x| 0.5 * x[0]));
    let rest = rows.map_rows(|x| _ = x.remove(0)).dense::<f64>().with_offsets(offsets).unwrap();
    let of_rest = talweg::fit(&rest, PoissonLoss).unwrap();
    for estimate in [Covariance::robust, Covariance::model_based] {
        let errors = estimate(&model, &data, &loss).unwrap().standard_errors();
        assert!(errors[0].is_nan());
        assert_close(
            errors.rows(1, 3),
            estimate(&of_rest, &rest, &PoissonLoss).unwrap().standard_errors().as_slice(),
            1e-8,
        );
    }
}

/// An optimizer that knows nothing of bounds.
struct Unaware;

impl Optimizer<LinearModel> for Unaware {
    fn epoch(
        &mut self,
        model: &mut LinearModel,
        _: &dyn Source,
        _: &dyn Objective,
    ) -> talweg::Result<Epoch> {
        model.params_mut()[0] -= 1.0;
        Ok(Epoch::new(0.0, 1))
    }
}

#[test]
fn limits_that_make_no_sense_are_refused_and_no_fit_ends_outside_its_bounds() {
    let data = Examples::draw(50, 2, 1.0, 0).dense::<f64>();
    let error = talweg::fit(
        &data,
        SquaredLoss.with_bounds(0..2, 1.0..).with_l2(1.0).with_bounds([1], ..0.0),
    );
    assert!(matches!(error, Err(Error::Bounds { low: 1.0, high: 0.0, .. })), "{error:?}");
    assert_says(talweg::fit(&data, SquaredLoss.with_bounds([0], f64::NAN..)), "contradict");
    assert_says(
        talweg::fit(&data, SquaredLoss.with_bounds([3], 0.0..)),
        "below the number of parameters",
    );
    assert_says(
        talweg::fit(&data, SquaredLoss.with_bounds(0.., 0.0..)),
        "below the number of parameters",
    );
    assert_says(
        talweg::fit(&data, SquaredLoss.with_penalty_factor([0], -1.0)),
        "penalty factor is -1",
    );
    assert_says(talweg::fit(&data, SquaredLoss.with_penalty_factor([2], 2.0)), "intercept");
    assert_says(
        Unaware.fit(&mut LinearModel::new(2), &data, &SquaredLoss.with_bounds([0], 0.0..), 3),
        "left the bounds",
    );

    // The start is far better than anything within these bounds.
    let (best, loss) =
        (talweg::fit(&data, SquaredLoss).unwrap(), SquaredLoss.with_bounds([0], 30.0..));
    let sgd = || Sgd::new(Constant::new(0.001));
    for mut optimizer in [
        sgd().boxed(),
        SelfTuning::new().boxed(),
        Auto::new().boxed(),
        EarlyStopping::new(sgd(), &data, 2).boxed(),
    ] {
        let mut model = best.clone();
        assert!(
            optimizer.fit(&mut model, &line(&[1.0], &[1.0]), &loss, 5).is_err() && model == best
        );
        optimizer.fit(&mut model, &data, &loss, 40).unwrap();
        assert!((30.0..30.5).contains(&model.weights()[0]));
    }
}
