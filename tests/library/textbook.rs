//! `GradientDescent`, `Sgd` and `MiniBatch` make exactly the textbook update.

use proptest::prelude::*;
use talweg::basis::Polynomial;
use talweg::prelude::*;
use talweg::{Real, synthetic};

use crate::reference::{self, Recipe, descend, softmax_slopes};
use crate::support::*;

fn train<T: Real>(recipe: Recipe, data: &dyn Source<T>, loss: Box<dyn Objective>) -> Vec<T> {
    macro_rules! configured {
        ($optimizer:expr) => {{
            let optimizer = $optimizer.with_rule(recipe.rule);
            if recipe.averaging { optimizer.with_averaging() } else { optimizer }.boxed()
        }};
    }
    let schedule = InverseSqrt::new(reference::rate(0));
    let mut optimizer = match recipe.batch {
        1 => configured!(Sgd::new(schedule).in_order()),
        usize::MAX => configured!(GradientDescent::new(schedule)),
        size => configured!(MiniBatch::new(size, schedule).in_order()),
    };
    let loss = loss.with_l1(recipe.l1).with_l2(recipe.l2);
    let mut model = model_for(data, &loss);
    optimizer.fit(&mut model, data, &loss, recipe.epochs).unwrap();
    model.params().as_slice().to_vec()
}

fn recipes() -> impl Iterator<Item = Recipe> {
    let penalties = [(0.0, 0.0), (0.01, 0.0), (0.0, 0.1), (0.01, 0.1)];
    [1, 3, 64, usize::MAX].into_iter().flat_map(move |batch| {
        rules().into_iter().flat_map(move |rule| {
            penalties.into_iter().flat_map(move |(l1, l2)| {
                [false, true].map(|averaging| Recipe { batch, rule, l1, l2, averaging, epochs: 3 })
            })
        })
    })
}

#[test]
fn every_combination_matches_the_naive_loop_dense_sparse_and_f32() {
    let data = Examples::draw(200, 20, 0.1, 1).map_targets(|y| y + 50.0);
    for recipe in recipes() {
        println!("{recipe:?}");
        let expected = descend(recipe, &data, &[1.0; 200], 1, |p, y| vec![p[0] - y]);
        let loss = || Box::new(SquaredLoss);
        assert_close(&train::<f64>(recipe, &data.dense(), loss()), &expected, 1e-10);
        assert_close(&train::<f64>(recipe, &data.sparse(), loss()), &expected, 1e-10);
        assert_close(&train::<f32>(recipe, &data.dense(), loss()), &expected, 1e-3);
        assert_close(&train::<f32>(recipe, &data.sparse(), loss()), &expected, 1e-3);
    }
}

#[test]
fn every_combination_matches_the_naive_loop_with_weights_and_softmax() {
    let data = Examples::draw(100, 24, 0.1, 2).three_classes();
    // Whole weights can cancel a gradient exactly, and AdaGrad would magnify the rounding there.
    let weights: Vec<f64> = (0..100).map(|i| f64::from(i % 4) * f64::from(i + 1).sqrt()).collect();
    for recipe in recipes() {
        println!("{recipe:?}");
        let softmax = descend(recipe, &data, &weights, 3, softmax_slopes);
        let squared = descend(recipe, &data, &weights, 1, |p, y| vec![p[0] - y]);
        for stored in [data.dense::<f64>(), data.sparse()] {
            let stored = stored.with_weights(&weights).unwrap();
            assert_close(&train(recipe, &stored, Box::new(Softmax::new(3))), &softmax, 1e-10);
            assert_close(&train(recipe, &stored, Box::new(SquaredLoss)), &squared, 1e-10);
        }
    }
}

#[test]
fn every_loss_matches_the_naive_loop() {
    fn check(loss: impl Loss + Copy + 'static, data: &Examples) {
        for recipe in recipes().filter(|recipe| recipe.rule == Rule::Plain) {
            let slopes = |p: &[f64], y| vec![loss.derivative(p[0], y)];
            let expected = descend(recipe, data, &[1.0; 90], 1, slopes);
            assert_close(&train::<f64>(recipe, &data.dense(), Box::new(loss)), &expected, 1e-10);
            assert_close(&train::<f64>(recipe, &data.sparse(), Box::new(loss)), &expected, 1e-10);
        }
    }
    let data = Examples::draw(90, 13, 0.2, 3);
    check(HuberLoss::new(0.5), &data);
    check(QuantileLoss::new(0.8), &data);
    check(PoissonLoss, &data.clone().counts());
    check(LogisticLoss, &data.clone().binary());
    check(HingeLoss, &data.binary());
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn any_shape_and_chunking_matches_the_naive_loop(
        rows in 1..40_usize, width in 0..35_usize, batch in 1..9_usize, chunk in 1..20_usize, seed: u64,
    ) {
        let data = Examples::draw(rows, width, 0.3, seed);
        let recipe = Recipe { batch, rule: Rule::Plain, l1: 0.0, l2: 0.1, averaging: false, epochs: 2 };
        let expected = descend(recipe, &data, &vec![1.0; rows], 1, |p, y| vec![(p[0] - y).clamp(-1.0, 1.0)]);
        for stored in [data.dense(), data.sparse()] {
            let found = train(recipe, &Chunked(&stored, chunk), Box::new(HuberLoss::new(1.0)));
            assert_close(&found, &expected, 1e-12);
        }
    }
}

fn fitted(mut optimizer: impl Optimizer<LinearModel>, data: &Dataset, epochs: usize) -> Vec<f64> {
    let mut model = LinearModel::new(data.n_features());
    optimizer.fit(&mut model, data, &SquaredLoss, epochs).unwrap();
    model.params().as_slice().to_vec()
}

#[test]
fn minibatch_of_one_is_sgd_and_of_all_rows_is_gradient_descent() {
    let data = Examples::draw(50, 4, 1.0, 4).dense();
    let rate = Constant::new(0.05);
    assert_eq!(fitted(MiniBatch::new(1, rate), &data, 3), fitted(Sgd::new(rate), &data, 3));
    for size in [50, 51] {
        let whole = fitted(GradientDescent::new(rate), &data, 3);
        assert_close(&fitted(MiniBatch::new(size, rate), &data, 3), &whole, 1e-14);
    }
}

/// The rows in the order of one epoch. Row `i` moves only weight `i`, by a rate that tells the step.
fn order_of(rows: usize, seed: u64, epoch: usize) -> Vec<usize> {
    let data = Dataset::from_csr(
        Vec::from_iter(0..=rows),
        Vec::from_iter(0..rows),
        vec![1.0; rows],
        rows,
        vec![1.0; rows],
    )
    .unwrap();
    let mut sgd = Sgd::new(|step: u64| 1e-6 * (step + 1) as f64).with_seed(seed);
    let mut model = LinearModel::<f64>::new(rows).without_intercept();
    for _ in 0..=epoch {
        model.params_mut().fill(0.0);
        sgd.epoch(&mut model, &data, &SquaredLoss).unwrap();
    }
    let mut order = Vec::from_iter(0..rows);
    order.sort_by(|&a, &b| model.params()[a].total_cmp(&model.params()[b]));
    order
}

#[test]
fn the_shuffle_is_pinned_by_seed_and_epoch() {
    assert_eq!(order_of(10, 0, 0), [6, 3, 9, 2, 1, 0, 7, 8, 4, 5]);
    assert_eq!(order_of(10, 0, 1), [2, 9, 8, 4, 5, 3, 1, 6, 0, 7]);
    assert_eq!(order_of(10, 7, 0), [1, 7, 8, 5, 4, 2, 3, 6, 0, 9]);
}

#[test]
fn a_shuffled_epoch_is_an_ordered_one_on_permuted_rows() {
    let data = Examples::draw(3000, 11, 1.0, 5);
    let rate = Constant::new(0.01);
    let permuted = data.pick(&order_of(3000, 0, 0)).dense();
    for size in [1, 32] {
        let expected = fitted(MiniBatch::new(size, rate).in_order(), &permuted, 1);
        assert_close(&fitted(MiniBatch::new(size, rate), &data.dense(), 1), &expected, 1e-12);
        assert_close(&fitted(MiniBatch::new(size, rate), &data.sparse(), 1), &expected, 1e-12);
    }
}

#[test]
fn sorted_data_trains_well_by_default() {
    let data = targets_only([[0.0; 500], [10.0; 500]].concat());
    let rate = Constant::new(0.01);
    assert!((fitted(Sgd::new(rate), &data, 1)[0] - 5.0).abs() < 1.5);
    assert!((fitted(Sgd::new(rate).in_order(), &data, 1)[0] - 9.93).abs() < 0.005);
}

#[test]
fn a_basis_trains_like_its_expanded_rows() {
    let data = Examples::draw(60, 1, 1.0, 6);
    let expanded = data.clone().map_rows(|x| x.push(x[0] * x[0])).dense();
    for size in [1, 7] {
        let optimizer = MiniBatch::new(size, Constant::new(0.01));
        let mut model = LinearModel::<f64, _>::with_basis(Polynomial::new(2));
        optimizer.clone().fit(&mut model, &data.dense(), &SquaredLoss, 3).unwrap();
        assert_close(model.params().as_slice(), &fitted(optimizer, &expanded, 3), 1e-12);
    }
}

#[test]
fn chunks_and_single_steps_carry_on_the_schedule_and_the_rule() {
    let data = Examples::draw(100, 12, 0.2, 7);
    for recipe in recipes().filter(|recipe| recipe.batch == 1) {
        let expected =
            descend(Recipe { epochs: 1, ..recipe }, &data, &[1.0; 100], 1, |p, y| vec![p[0] - y]);
        let loss = SquaredLoss.with_l1(recipe.l1).with_l2(recipe.l2);
        let sgd = Sgd::new(reference::rate).in_order().with_rule(recipe.rule);
        let sgd = if recipe.averaging { sgd.with_averaging() } else { sgd };
        for stored in [data.dense::<f64>(), data.sparse()] {
            let mut model = LinearModel::new(12);
            let mut by_chunk = sgd.clone();
            for rows in [0..1, 1..8, 8..100] {
                by_chunk.epoch(&mut model, &stored.slice(rows).unwrap(), &loss).unwrap();
            }
            assert_close(model.params().as_slice(), &expected, 1e-12);

            let mut model = LinearModel::new(12);
            let mut by_row = sgd.clone();
            for (x, &y) in stored.rows().zip(stored.targets()) {
                by_row.step(&mut model, x, y, &loss).unwrap();
            }
            assert_close(model.params().as_slice(), &expected, 1e-12);
            assert_eq!((by_chunk.steps(), by_row.steps()), (100, 100));
        }
    }
}

#[test]
fn averaging_spans_calls_and_can_start_late() {
    let average = |mut sgd: Sgd<Constant>| {
        let data = line(&[1.0], &[1.0]);
        let mut model = LinearModel::new(1).without_intercept();
        sgd.fit(&mut model, &data, &SquaredLoss, 1).unwrap();
        sgd.fit(&mut model, &data, &SquaredLoss, 3).unwrap();
        model.weights()[0]
    };
    assert_eq!(average(Sgd::new(Constant::new(0.5)).with_averaging()), 0.765625);
    assert_eq!(
        average(Sgd::new(Constant::new(0.5)).with_averaging_from(2)),
        (0.875 + 0.9375) / 2.0
    );
}

#[test]
fn the_report_counts_updates_and_epochs_apart() {
    let (data, _) = synthetic::regression(300, 2, 0).unwrap();
    let mut model = LinearModel::new(2);
    let mut optimizer = MiniBatch::new(30, Constant::new(0.1));
    let report = optimizer.fit(&mut model, &data, &SquaredLoss, 10).unwrap();
    assert_eq!((report.updates, report.history.len(), report.passes), (100, 10, 10.0));
    assert_eq!((report.stop.to_string().as_str(), report.converged()), ("epoch limit", false));

    let mut losses = Vec::new();
    let mut three = |_: &LinearModel, epoch: &talweg::Epoch| {
        losses.push(epoch.loss);
        losses.len() < 3
    };
    let report = optimizer.fit_while(&mut model, &data, &SquaredLoss, 10, &mut three).unwrap();
    assert_eq!(
        (report.stop, report.history, optimizer.steps()),
        (StopReason::Callback, losses, 130)
    );
}

#[test]
fn the_short_last_batch_is_the_mean_of_its_own_rows() {
    let data = line(&[1.0; 5], &[0.0, 0.0, 0.0, 0.0, 10.0]);
    let mut model = LinearModel::new(1).without_intercept();
    MiniBatch::new(4, Constant::new(0.1))
        .in_order()
        .fit(&mut model, &data, &SquaredLoss, 1)
        .unwrap();
    assert_eq!(model.params().as_slice(), [1.0]);
}

#[test]
fn a_row_of_weight_zero_is_absent() {
    let data = Examples::draw(40, 3, 1.0, 8);
    let mut padded = data.pick(&(0..80).map(|i| i / 2).collect::<Vec<_>>());
    padded.y.iter_mut().step_by(2).for_each(|y| *y = 1e9);
    let padded = padded.dense::<f64>().with_weights([0.0, 1.0].repeat(40)).unwrap();
    for size in [1, 7, usize::MAX] {
        let optimizer = MiniBatch::new(size, InverseSqrt::new(0.1));
        let mut model = LinearModel::new(3);
        let mut used = optimizer.clone();
        used.fit(&mut model, &padded, &SquaredLoss, 3).unwrap();
        assert_close(model.params().as_slice(), &fitted(optimizer, &data.dense(), 3), 1e-14);
        assert_eq!(used.steps(), 3 * 40_usize.div_ceil(size) as u64);
    }
}

#[test]
fn only_the_ratios_of_sample_weights_matter() {
    for scale in [1.0, 1e4] {
        let data = targets_only(vec![0.0, 10.0]).with_weights(vec![3.0 * scale, scale]).unwrap();
        assert_close(&fitted(GradientDescent::new(Constant::new(0.5)), &data, 60), &[2.5], 1e-12);
        assert_close(&fitted(Sgd::new(InverseSqrt::new(0.1)), &data, 5000), &[2.5], 0.01);
        assert_close(talweg::fit(&data, SquaredLoss).unwrap().params().as_slice(), &[2.5], 1e-9);
    }
}

#[test]
fn penalties_spare_the_intercept_and_l1_gives_exact_zeros() {
    let both = |data: &Dataset, loss: &dyn Objective| {
        let mut model = LinearModel::new(data.n_features());
        GradientDescent::new(Constant::new(0.1)).fit(&mut model, data, loss, 400).unwrap();
        [model, talweg::fit(data, loss).unwrap()]
    };
    for model in both(&line(&[-1.0, 1.0], &[99.0, 101.0]), &SquaredLoss.with_l2(9.0)) {
        assert_close(model.params().as_slice(), &[0.1, 100.0], 1e-9);
    }
    let x = [1.0, 1.0, 1.0, -1.0, -1.0, 1.0, -1.0, -1.0];
    let data = Dataset::from_rows(&x, 2, &[3.2, 2.8, -2.8, -3.2]).unwrap();
    for (l1, l2, w1, w2) in
        [(0.5, 0.0, 2.5, 0.0), (0.0, 0.5, 2.0, 0.2 / 1.5), (0.25, 0.25, 2.2, 0.0)]
    {
        for model in both(&data, &SquaredLoss.with_l1(l1).with_l2(l2)) {
            assert_close(model.params().as_slice(), &[w1, w2, 0.0], 1e-9);
            assert_eq!(model.params()[1] == 0.0, w2 == 0.0);
        }
    }
}

#[test]
fn training_goes_on_while_only_the_penalty_falls() {
    let data = line(&[1.0, -1.0], &[1.0, -1.0]);
    let start = LinearModel::new(1).without_intercept().with_params(&[10.0]).unwrap();
    for mut optimizer in [GradientDescent::new(Constant::new(0.1)).boxed(), Auto::new().boxed()] {
        let mut model = start.clone();
        optimizer.fit(&mut model, &data, &HingeLoss.with_l2(0.1), 1000).unwrap();
        assert_close(model.params().as_slice(), &[1.0], 0.1);
    }
}

#[test]
fn the_lazy_scale_survives_ten_thousand_halvings() {
    let offsets = [vec![0; 10_001], vec![1]].concat();
    let targets = [vec![0.0; 10_000], vec![2.0]].concat();
    let data = Dataset::from_csr(offsets, vec![0], vec![1.0_f32], 2, targets).unwrap();
    for l1 in [0.0, 1e-30] {
        let mut model = LinearModel::new(2).without_intercept().with_params(&[1.0, 1.0]).unwrap();
        let loss = SquaredLoss.with_l1(l1).with_l2(1.0);
        Sgd::new(Constant::new(0.5)).in_order().fit(&mut model, &data, &loss, 1).unwrap();
        assert_close(model.params().as_slice(), &[1.0, 0.0], 1e-6);
    }
}

#[test]
fn sparse_steps_with_l1_or_averaging_survive_a_strong_l2_penalty() {
    let data = Examples::draw(3000, 30, 0.1, 4);
    for (l1, averaging) in [(0.01, false), (0.0, true)] {
        let l2 = 1.0 / reference::rate(0);
        let recipe = Recipe { batch: 1, rule: Rule::Plain, l1, l2, averaging, epochs: 2 };
        let expected = descend(recipe, &data, &[1.0; 3000], 1, |p, y| vec![p[0] - y]);
        assert_close(
            &train(recipe, &Chunked(&data.sparse(), 700), Box::new(SquaredLoss)),
            &expected,
            1e-10,
        );
    }
}

#[test]
fn adams_epsilon_stands_outside_the_root() {
    let mut model = LinearModel::<f64>::new(0);
    let mut adam = Sgd::new(Constant::new(0.1)).with_rule(Rule::adam());
    adam.step(&mut model, [], 1e-8, &SquaredLoss).unwrap();
    assert_close(model.params().as_slice(), &[0.05], 1e-12);
}

#[test]
fn f32_squares_neither_vanish_nor_overflow() {
    for (rule, extreme) in
        [Rule::adagrad(), Rule::adam()].into_iter().flat_map(|r| [(r, 1e-23), (r, 2e19)])
    {
        let mut data = Examples::draw(501, 1, 1.0, 9).map_rows(|x| x.push(0.0));
        data.y = data.x.iter().map(|x| 2.0 * x[0]).collect();
        data.x[0] = vec![0.0, extreme];
        data.y[0] = 1.0;
        let mut model = LinearModel::<f32>::new(2);
        let mut sgd = Sgd::new(Constant::new(0.2)).with_rule(rule).in_order();
        match sgd.fit(&mut model, &data.dense(), &SquaredLoss, 1) {
            Ok(_) => assert!((model.weights()[0] - 2.0).abs() < 0.1, "{model:?}"),
            Err(error) => assert!(extreme > 1.0 && matches!(error, talweg::Error::Diverged { .. })),
        }
        assert!(model.params().iter().all(|w| w.is_finite()));
    }
}

#[test]
fn schedules_are_finite_at_every_step() {
    let rates = [0, 1, u64::MAX].map(|step| InverseSqrt::new(2.0).rate(step));
    assert_eq!(rates, [2.0, 2.0 / 2.0_f64.sqrt(), 2.0_f64.powi(-31)]);
    assert_eq!(Constant::new(2.0).rate(u64::MAX), 2.0);
}

#[test]
fn l1_keeps_its_zeros_under_sgd() {
    let mut data = Examples::draw(300, 20, 1.0, 0);
    data.y = data
        .x
        .iter()
        .zip(&Examples::draw(300, 0, 1.0, 1).y)
        .map(|(x, noise)| 2.0 * x[0] - x[1] + noise)
        .collect();
    let mut model = LinearModel::<f64>::new(20);
    Sgd::new(InverseSqrt::new(0.01))
        .fit(&mut model, &data.dense(), &SquaredLoss.with_l1(0.2), 50)
        .unwrap();
    assert_eq!(model.weights().iter().filter(|&&w| w == 0.0).count(), 18);
}

#[test]
fn adaptive_rules_reach_the_lasso_on_columns_that_start_as_zeros() {
    for seed in 0..4 {
        let mut examples = Examples::draw(2000, 10, 0.2, seed);
        let idle = Examples::draw(2000, 10, 0.2, seed + 9);
        examples.x.iter_mut().zip(idle.x).for_each(|(x, idle)| x.extend(idle));
        let loss = SquaredLoss.with_l1(0.05);
        for (data, size) in
            [(examples.dense::<f64>(), 1), (examples.sparse(), 1), (examples.sparse(), 4)]
        {
            let best = talweg::fit(&data, loss).unwrap();
            let adagrad = MiniBatch::new(size, Constant::new(0.1)).with_rule(Rule::adagrad());
            let adam = MiniBatch::new(size, InverseSqrt::new(0.1)).with_rule(Rule::adam());
            for mut optimizer in [adagrad.boxed(), adam.boxed()] {
                let mut model = LinearModel::new(20);
                optimizer.fit(&mut model, &data, &loss, 30).unwrap();
                assert_close(model.params(), best.params().as_slice(), 0.06);
                assert_eq!(model.weights().map(|w| w == 0.0), best.weights().map(|w| w == 0.0));
            }
        }
    }
}

#[test]
fn weighted_chunks_and_steps_equal_one_epoch() {
    let data = line(&[1.0; 4], &[1.0, 2.0, 3.0, 4.0]).with_weights(&[1.0, 1.0, 9.0, 9.0]).unwrap();
    let sgd = Sgd::new(Constant::new(0.1)).in_order();
    let [(mut chunked, mut by_chunk), (mut stepped, mut by_step)] =
        [(); 2].map(|()| (LinearModel::new(1), sgd.clone()));
    [0..2, 2..4].into_iter().for_each(|rows| {
        _ = by_chunk.epoch(&mut chunked, &data.slice(rows).unwrap(), &SquaredLoss).unwrap()
    });
    for (&y, &weight) in data.targets().iter().zip(data.weights().unwrap()) {
        by_step.step_weighted(&mut stepped, [1.0], y, weight, &SquaredLoss).unwrap();
    }
    let expected = fitted(sgd, &data, 1);
    assert_close(chunked.params(), &expected, 1e-15);
    assert_close(stepped.params(), &expected, 1e-15);

    let error = chunked.predict_one([1.0]).unwrap() - 5.0;
    by_chunk.step(&mut chunked, [1.0], 5.0, &SquaredLoss).unwrap();
    assert_close(&[chunked.intercept()], &[expected[1] - 0.1 * error], 1e-15);
}
