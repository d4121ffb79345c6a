//! Rules, learners, sparse models, wrappers and pointers, written outside the crate.

use std::sync::atomic::{AtomicUsize, Ordering};

use allocation_counter::measure;
use serde::{Deserialize, Serialize};
use talweg::nalgebra::{DMatrix, DVectorView, DVectorViewMut, Vector3};
use talweg::prelude::*;
use talweg::{
    Epoch, Error, LinearForm, MultiOutput, Real, Result, Stochastic, UpdateRule, VectorLoss,
};

use crate::factorization::{Factorization, RANK, ratings};
use crate::reference::softmax_slopes;
use crate::support::*;
use crate::svrg::Svrg;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Own {
    Nesterov,
    AdamW,
    Ftrl,
}

impl UpdateRule for Own {
    fn n_slots(&self) -> usize {
        2
    }

    fn update(&self, rate: f64, step: u64) -> impl Fn(&mut f64, f64, &mut [f64]) -> f64 {
        let [bias1, bias2] = [0.9_f64, 0.999].map(|beta| 1.0 - beta.powf(step as f64 + 1.0));
        move |w, g, s| {
            match self {
                Self::Nesterov => {
                    s[0] = 0.9 * s[0] + g;
                    *w -= rate * (g + 0.9 * s[0]);
                }
                Self::AdamW => {
                    (s[0], s[1]) = (0.9 * s[0] + 0.1 * g, 0.999 * s[1] + 0.001 * g * g);
                    *w -= rate * (0.01 * *w + s[0] / bias1 / ((s[1] / bias2).sqrt() + 1e-8));
                }
                Self::Ftrl => {
                    let squares = s[1] + g * g;
                    s[0] = s[0] + g - (squares.sqrt() - s[1].sqrt()) / rate * *w;
                    s[1] = squares;
                    *w = (s[0].clamp(-0.5, 0.5) - s[0]) / ((1.0 + squares.sqrt()) / rate + 0.1);
                }
            }
            rate
        }
    }

    fn ignores_zeros(&self) -> bool {
        matches!(self, Self::Ftrl)
    }
}

#[test]
fn nesterov_adamw_and_ftrl_match_their_reference_values() {
    let data = Examples {
        x: numbers("x")
            .chunks(3)
            .map(|x| x.iter().map(|&x| if x.abs() < 0.5 { 0.0 } else { x }).collect())
            .collect(),
        y: numbers("real"),
    };
    for (rule, name) in [(Own::Nesterov, "nesterov"), (Own::AdamW, "adamw"), (Own::Ftrl, "ftrl")] {
        for stored in [data.dense::<f64>(), data.sparse()] {
            let rate = Constant::new(0.02);
            for (size, mut optimizer) in [
                (1, Sgd::new(rate).with_rule(rule).in_order().boxed()),
                (8, MiniBatch::new(8, rate).with_rule(rule).in_order().boxed()),
                (40, GradientDescent::new(rate).with_rule(rule).boxed()),
            ] {
                let mut model = LinearModel::new(3);
                optimizer.fit(&mut model, &stored, &SquaredLoss, 3).unwrap();
                assert_close(model.params(), &numbers(&format!("{name} {size}")), 1e-10);
            }
        }
    }
}

#[cfg(feature = "serde")]
#[test]
fn a_checkpoint_saved_during_a_fit_resumes_with_a_rule_and_schedule_of_any_kind() {
    use talweg::{Cosine, Power, WarmUp, checkpoint};

    fn check<S: Schedule + Serialize + serde::de::DeserializeOwned>(schedule: S) {
        let data = Examples::draw(60, 4, 0.5, 0).sparse::<f64>();
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut unbroken = LinearModel::new(4);
        let mut sgd = Sgd::new(schedule).with_rule(Own::AdamW);
        let mut save = |sgd: &Sgd<S, Own>, model: &LinearModel, _: &Epoch| {
            sgd.steps() != 120 || checkpoint::save(&file, model, sgd).is_ok()
        };
        sgd.fit_watched(&mut unbroken, &data, &SquaredLoss.with_l1(0.1), 5, &mut save).unwrap();
        let (mut resumed, mut loaded): (LinearModel, Sgd<S, Own>) =
            checkpoint::load(&file).unwrap();
        loaded.fit(&mut resumed, &data, &SquaredLoss.with_l1(0.1), 3).unwrap();
        assert_eq!(resumed, unbroken);
    }
    check(Power::new(0.1, 0.25));
    check(WarmUp::new(150, Cosine::new(0.1, 200)));
}

/// Counts the parameters that it is asked to move.
struct Counted<'a>(&'a AtomicUsize);

impl UpdateRule for Counted<'_> {
    fn n_slots(&self) -> usize {
        0
    }

    fn update(&self, rate: f64, _: u64) -> impl Fn(&mut f64, f64, &mut [f64]) -> f64 {
        move |w, g, _| {
            self.0.fetch_add(1, Ordering::Relaxed);
            *w -= rate * g;
            rate
        }
    }

    fn ignores_zeros(&self) -> bool {
        true
    }
}

#[test]
fn a_rating_or_a_weighted_sparse_step_moves_only_its_own_parameters() {
    for n_ids in [100, 100_000] {
        let moved = AtomicUsize::new(0);
        let data = ratings(n_ids, 500).unwrap();
        let mut sgd = Sgd::new(Constant::new(0.1)).with_rule(Counted(&moved));
        sgd.epoch(&mut Factorization::new(n_ids), &data, &SquaredLoss).unwrap();
        assert_eq!(moved.swap(0, Ordering::Relaxed), 500 * 2 * RANK);

        let mut sgd = sgd.with_rule(Counted(&moved));
        let mut model = LinearModel::new(n_ids);
        for weight in [1.0, 3.0] {
            sgd.step_weighted(
                &mut model,
                Row::sparse(&[7], &[1.0]).unwrap(),
                1.0,
                weight,
                &SquaredLoss,
            )
            .unwrap();
        }
        assert_eq!(moved.load(Ordering::Relaxed), 4);
        assert_close(&[model.weights()[7]], &[0.1 + 0.1 * 1.5 * 0.8], 1e-15);
    }
}

/// Passes on what is required, and `as_linear` if told to. It counts calls of `forward`.
struct Wrapper<M>(M, bool, AtomicUsize);

impl<M: Model> Model for Wrapper<M> {
    type Scalar = M::Scalar;

    fn n_features(&self) -> usize {
        self.0.n_features()
    }

    fn params(&self) -> DVectorView<'_, M::Scalar> {
        self.0.params()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, M::Scalar> {
        self.0.params_mut()
    }

    fn forward(&self, x: Row<M::Scalar>, outputs: DVectorViewMut<f64>) {
        self.2.fetch_add(1, Ordering::Relaxed);
        self.0.forward(x, outputs);
    }

    fn backward(&self, x: Row<M::Scalar>, derivatives: DVectorView<f64>, sum: DVectorViewMut<f64>) {
        self.0.backward(x, derivatives, sum);
    }

    fn as_linear(&self) -> Option<LinearForm<'_>> {
        self.0.as_linear().filter(|_| self.1)
    }
}

#[test]
fn idle_parameters_catch_up_on_penalties_and_averages() {
    let data = ratings(40, 3000).unwrap();
    for (l1, l2, first) in [(0.0, 0.02, u64::MAX), (1e-4, 1e-3, u64::MAX), (0.0, 1e-3, 100)] {
        let loss = SquaredLoss.with_l1(l1).with_l2(l2);
        let sgd = Sgd::new(Constant::new(0.1));
        let mut sgd = if first < u64::MAX { sgd.with_averaging_from(first) } else { sgd };
        let mut lazy = Factorization::new(40);
        let mut eager = Wrapper(Factorization::new(40), false, 0.into());
        sgd.clone().fit(&mut lazy, &data, &loss, 2).unwrap();
        sgd.fit(&mut eager, &data, &loss, 2).unwrap();
        assert_close(lazy.params(), eager.params().as_slice(), 1e-9);
    }
}

#[test]
fn wrappers_and_boxes_keep_the_fast_path_and_the_result() {
    let data = Examples::draw(500, 5, 1.0, 0).dense::<f64>();
    let mut expected = LinearModel::new(5);
    Sgd::new(InverseSqrt::new(0.1)).fit(&mut expected, &data, &HuberLoss::new(1.0), 2).unwrap();

    let (schedule, loss): (Box<dyn Schedule>, Box<dyn Loss>) =
        (Box::new(InverseSqrt::new(0.1)), Box::new(HuberLoss::new(1.0)));
    let mut wrapped = Box::new(Wrapper(LinearModel::new(5), true, 0.into()));
    Sgd::new(schedule).fit(&mut wrapped, &data, &loss, 2).unwrap();
    assert_eq!((&wrapped.0, wrapped.2.load(Ordering::Relaxed)), (&expected, 0));
}

#[test]
fn svrg_reaches_a_weighted_lasso_and_allocates_nothing_per_row() {
    let loss = SquaredLoss.with_l1(0.9);
    let [few, many] = [1000, 4000].map(|rows| {
        let weights: Vec<f64> = (0..rows).map(|i| (i % 4) as f64).collect();
        let data = Examples::draw(rows, 6, 0.9, 1).dense::<f64>().with_weights(weights).unwrap();
        let mut model = LinearModel::new(6);
        let mut svrg = Stochastic::new(Svrg { rate: 0.01 });
        svrg.fit(&mut model, &data, &loss, 30).unwrap();
        let best = talweg::fit(&data, loss).unwrap();
        assert_close(model.params(), best.params().as_slice(), 1e-9);
        assert_eq!(model.weights().map(|w| w == 0.0), best.weights().map(|w| w == 0.0));
        let diverged =
            Stochastic::new(Svrg { rate: 10.0 }).fit(&mut LinearModel::new(6), &data, &loss, 1);
        assert!(matches!(diverged, Err(Error::Diverged { .. })));
        measure(|| _ = svrg.epoch(&mut model, &data, &loss).unwrap()).count_total
    });
    assert!(many < few + 30, "{few} allocations, then {many}");
}

#[test]
fn an_optimizer_of_ones_own_that_leaves_nan_is_undone() {
    struct Broken;

    impl Optimizer<LinearModel> for Broken {
        fn epoch(
            &mut self,
            model: &mut LinearModel,
            _: &dyn Source,
            _: &dyn Objective,
        ) -> Result<Epoch> {
            model.params_mut().fill(f64::NAN);
            Ok(Epoch::new(0.0, 1))
        }
    }
    let mut model = LinearModel::new(1);
    assert_says(Broken.fit(&mut model, &line(&[1.0], &[1.0]), &SquaredLoss, 1), "diverged");
    assert_eq!(model, LinearModel::new(1));
}

#[test]
fn a_loss_of_several_outputs_trains_like_the_built_in_softmax() {
    struct CrossEntropy;

    impl VectorLoss for CrossEntropy {
        fn n_outputs(&self) -> usize {
            3
        }

        fn evaluate(&self, mut outputs: DVectorViewMut<f64>, targets: &[f64]) -> f64 {
            let target = targets[0];
            let slopes = softmax_slopes(outputs.as_slice(), target);
            outputs.copy_from_slice(&slopes);
            -slopes[target as usize].ln_1p()
        }
    }
    let data = Examples::draw(90, 8, 0.3, 2).three_classes().sparse::<f64>();
    for size in [1, 7, 90] {
        let [own, built_in] =
            [&MultiOutput(CrossEntropy) as &dyn Objective, &Softmax::new(3)].map(|loss| {
                let mut model = LinearModel::new(8).with_outputs(3);
                MiniBatch::new(size, Constant::new(0.1))
                    .fit(&mut model, &data, &loss.with_l2(0.01), 3)
                    .unwrap();
                model
            });
        assert_close(own.params(), built_in.params().as_slice(), 1e-12);
    }
    let own = talweg::fit(&data, MultiOutput(CrossEntropy).with_l2(0.01)).unwrap();
    let built_in = talweg::fit(&data, Softmax::new(3).with_l2(0.01)).unwrap();
    assert_close(own.weights(), built_in.weights().as_slice(), 1e-7);
}

#[test]
fn nalgebra_rows_columns_and_owned_matrices_serve_in_generic_code() {
    fn length<T: Real>(model: &impl Model<Scalar = T>) -> T {
        model.params().norm()
    }
    let x = DMatrix::from_fn(3, 3, |i, j| (i + j) as f32);
    let mut model = LinearModel::new(3).without_intercept();
    let mut sgd = Sgd::new(Constant::new(0.1));
    assert_eq!(sgd.step(&mut model, x.row(0), 10.0, &SquaredLoss).unwrap(), 50.0);
    assert_eq!(length(&model), 5.0_f32.sqrt());
    assert_eq!(
        model.predict_one(x.column(1)).unwrap(),
        model.predict_one(Vector3::new(1.0, 2.0, 3.0)).unwrap()
    );
    assert_says(model.predict_one(&x), "rows in one example");
    assert_eq!(
        model.predict(&Dataset::new(x, vec![0.0; 3]).unwrap()).unwrap().as_slice(),
        [5.0, 8.0, 11.0]
    );
}
