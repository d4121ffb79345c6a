//! `Online` on troubled streams, and from weights that the model already has.

use proptest::prelude::*;
use talweg::GammaLoss;
use talweg::prelude::*;

use crate::support::*;

const ROWS: usize = 4000;
const SENTINEL: f64 = 999_999_999.0;

/// Rows of one of four kinds, with a score of deviation near 1 as their target.
fn features(kind: usize, random: &mut Random) -> Examples {
    let n_levels = [0, 0, 40, 600][kind];
    let effects = Vec::from_iter((0..n_levels).map(|_| 0.5 * random.normal()));
    let mut examples = Examples { x: Vec::new(), y: Vec::new() };
    for _ in 0..ROWS {
        let mut x = Vec::from_iter((0..3).map(|_| random.normal()));
        let mut score = 0.5 * x.iter().sum::<f64>();
        match kind {
            0 => x = vec![1e-3 * x[0], 2000.0 + x[1], 1.7e9 + 1e5 * (x[2] + x[0])],
            1 => x.iter_mut().for_each(|x| *x = x.exp()),
            _ => {
                // A few levels are common, and most are rare.
                let level = (random.uniform().powi(-2) as usize - 1) % n_levels;
                x.extend((0..n_levels).map(|other| f64::from(other == level)));
                score += effects[level];
            }
        }
        examples.x.push(x);
        examples.y.push(score);
    }
    examples
}

/// The Poisson loss as a negative log-likelihood, which is far below zero for large counts.
struct Likelihood;

impl Loss for Likelihood {
    fn value(&self, prediction: f64, target: f64) -> f64 {
        prediction.exp() - target * prediction
    }

    fn derivative(&self, prediction: f64, target: f64) -> f64 {
        prediction.exp() - target
    }
}

/// Turns scores into targets of one of ten kinds, and gives their loss.
fn targets(kind: usize, scores: &mut [f64], random: &mut Random) -> Box<dyn Objective> {
    for score in scores {
        let noisy = *score + 0.5 * random.normal();
        *score = match kind {
            0..4 => 1000.0 * (0.5 * noisy).exp(),
            // Most of these counts are zero.
            4 | 5 => (noisy - 0.3).exp().floor(),
            6 | 7 => f64::from(noisy > 0.0),
            8 => f64::from(noisy > 2.0),
            _ => f64::from(noisy > -0.5) + f64::from(noisy > 0.5),
        };
    }
    match kind {
        0 => Box::new(SquaredLoss),
        1 => Box::new(HuberLoss::new(1.0)),
        2 => Box::new(QuantileLoss::new(0.9)),
        3 => Box::new(GammaLoss),
        4 => Box::new(QuantileLoss::new(0.5)),
        5 => Box::new(PoissonLoss),
        6 | 8 => Box::new(LogisticLoss),
        7 => Box::new(HingeLoss),
        _ => Box::new(Softmax::new(3)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    None,
    IdleStart,
    Sentinels,
    HalfLife,
    LateRun,
    Sorted,
}

/// The rows in the order in which they are fed.
fn troubled(examples: &Examples, trouble: Trouble) -> Examples {
    let sorted = examples.sorted_by_target();
    let mut fed = examples.clone();
    match trouble {
        Trouble::None | Trouble::HalfLife => {}
        Trouble::IdleStart => fed.y[..60].fill(sorted.y[0]),
        Trouble::Sentinels => {
            [3, 900, 3000, 3999].into_iter().for_each(|row| fed.x[row][0] = SENTINEL)
        }
        Trouble::LateRun => {
            let mut order = Vec::from_iter(0..ROWS);
            order.sort_by(|&a, &b| fed.y[a].total_cmp(&fed.y[b]));
            order[..ROWS - 50].sort_unstable();
            fed = fed.pick(&order);
        }
        Trouble::Sorted => fed = sorted,
    }
    fed
}

fn steps(online: &mut Online, model: &mut LinearModel, data: &Dataset, loss: &dyn Objective) {
    for (x, &y) in data.rows().zip(data.targets()) {
        online.step(model, x, y, loss).unwrap();
    }
}

fn constant_loss(targets: &[f64], loss: &dyn Objective) -> f64 {
    let data = targets_only(targets.to_vec());
    run_auto(Auto::new(), &data, loss).0.loss(&data, loss).unwrap()
}

/// The fraction of the batch fit's gain over a constant that one pass loses.
fn lost_gain((shape, target): (usize, usize), trouble: Trouble, by_steps: bool, seed: u64) -> f64 {
    let mut random = Random::new(seed);
    let mut examples = features(shape, &mut random);
    let loss = targets(target, &mut examples.y, &mut random);
    let data = examples.sparse::<f64>();
    let fed = troubled(&examples, trouble).sparse();

    let mut online = Online::new().in_order();
    if trouble == Trouble::HalfLife {
        online = online.with_half_life(1000.0);
    }
    let mut model = model_for(&data, &loss);
    if by_steps {
        steps(&mut online, &mut model, &fed, &loss);
    } else {
        online.fit(&mut model, &fed, &loss, 1).unwrap();
    }

    // A faint ridge gives levels of one class an optimum.
    let ridge =
        if shape < 2 { 0.0 } else { 1.0 / ROWS as f64 / if target < 3 { 1e3 } else { 1.0 } };
    let batch = run_auto(Auto::new().with_tolerance(1e-3), &data, &(&loss).with_l2(ridge)).0;
    let batch = batch.loss(&data, &loss).unwrap();
    (model.loss(&data, &loss).unwrap() - batch) / (constant_loss(&examples.y, &loss) - batch)
}

/// Most rows then lie on a kink, which a repair has to step over.
#[test]
fn steps_through_sorted_and_tied_targets_find_the_median() {
    let loss = QuantileLoss::new(0.5);
    let lost = Vec::from_iter((0..12).map(|seed| {
        let mut random = Random::new(seed);
        let mut examples = features([0, 2][seed as usize % 2], &mut random);
        for score in &mut examples.y {
            // A Poisson count is the number of exponential waits that fit into its mean.
            let mut left = (1.2 * *score - 0.6).exp();
            *score = (0..)
                .take_while(|_| {
                    left += random.uniform().ln();
                    left > 0.0
                })
                .count() as f64;
        }
        let data = examples.sparse::<f64>();
        let mut model = model_for(&data, &loss);
        steps(&mut Online::new(), &mut model, &examples.sorted_by_target().sparse(), &loss);
        let batch = run_auto(Auto::new(), &data, &loss).0.loss(&data, &loss).unwrap();
        (model.loss(&data, &loss).unwrap() - batch) / (constant_loss(&examples.y, &loss) - batch)
    }));
    assert!(lost.iter().sum::<f64>() < 0.25 * 12.0, "{lost:?}");
}

/// Single steps have no last audit, so the learner has to notice by itself that it is forgetting.
#[test]
fn steps_through_sorted_rows_keep_most_of_the_gain_under_every_loss() {
    for shape in 0..4 {
        let lost = Vec::from_iter(
            (0..20).map(|seed| lost_gain((shape, seed % 10), Trouble::Sorted, true, seed as u64)),
        );
        let mean = lost.iter().sum::<f64>() / 20.0;

        assert!(mean < 0.07 && lost.iter().all(|&lost| lost < 0.4), "{shape}: {lost:?}");
    }
}

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn one_pass_keeps_most_of_the_batch_fits_gain_over_a_constant(
        shape in 0..4_usize,
        target in 0..10_usize,
        trouble in prop::sample::select(&[
            Trouble::None, Trouble::IdleStart, Trouble::Sentinels,
            Trouble::HalfLife, Trouble::LateRun, Trouble::Sorted,
        ]),
        by_steps: bool,
        seed: u64,
    ) {
        let lost = lost_gain((shape, target), trouble, by_steps, seed);
        let is_hard = matches!(trouble, Trouble::Sorted | Trouble::HalfLife) || shape == 3;
        prop_assert!(lost < if is_hard { 0.5 } else { 0.15 }, "{lost}");
    }
}

#[test]
fn fifty_positives_at_the_end_do_not_make_every_row_positive() {
    for (width, density) in [(5, 1.0), (2000, 0.005)] {
        let mut examples = Examples::draw(10_050, width, density, 0).map_targets(|_| 0.0);
        examples.y[10_000..].fill(1.0);
        let data = examples.sparse::<f64>();
        let mut model = LinearModel::new(width);
        let mut online = Online::new();
        steps(&mut online, &mut model, &data.slice(0..10_000).unwrap(), &LogisticLoss);
        let first_rows = data.slice(0..1000).unwrap();
        for x in data.rows().skip(10_000) {
            online.step(&mut model, x, 1.0, &LogisticLoss).unwrap();
            let labels = model.predict_labels(&first_rows).unwrap();
            let accuracy = talweg::metrics::accuracy(&labels, &first_rows).unwrap();
            assert!(accuracy > 0.9, "{width}: {accuracy} after {} steps", online.steps());
        }
    }
}

#[test]
fn a_half_life_outlasts_an_outlier_a_change_of_unit_and_a_long_run_of_ties() {
    for (width, loss) in [3, 600].into_iter().flat_map(|width| [0, 2].map(|kind| (width, kind))) {
        let clean = Examples::draw(12_000, 3, 1.0, 1).map_rows(|x| x.resize(width, 0.0));
        let (mut examples, loss) = with_loss(clean, loss);
        examples.y[3] = 1e6;
        examples.y[1000..4000].fill(0.0);
        examples.x[6000..].iter_mut().for_each(|x| x[1] = 1e5 + 1e4 * x[1]);
        let mut model = LinearModel::new(width);
        steps(&mut Online::new().with_half_life(200.0), &mut model, &examples.sparse(), &loss);
        let weights = model.weights();
        assert_close(&[weights[0], 1e4 * weights[1], weights[2]], &[1.0, -1.0, 1.0], 0.25);
    }
}

#[test]
fn a_heavy_tail_is_not_taken_for_wild_values() {
    let mut examples = Examples::draw(20_000, 2, 1.0, 2).map_rows(|x| x[0] = (3.0 * x[0]).exp());
    examples.y = examples.x.iter().map(|x| x[0].ln() - x[1]).collect();
    let data = examples.dense::<f64>();
    let mut model = LinearModel::new(2);
    let report = Online::new().fit(&mut model, &data, &SquaredLoss, 1).unwrap();
    assert_eq!(report.limited_rows, 0);
    let best = talweg::least_squares(&data).unwrap().loss(&data, &SquaredLoss).unwrap();
    assert_relative(model.loss(&data, &SquaredLoss).unwrap(), best, 0.01);
}

#[test]
fn a_few_rows_with_zeros_for_gaps_do_not_blow_up_an_exponential_loss() {
    // The first two columns are nearly equal, but for four rows in which the second is missing.
    let mut examples =
        Examples::draw(40_000, 3, 1.0, 5).map_rows(|x| x[1] = 10.0 + x[0] + 0.1 * x[1]);
    examples.y =
        (examples.x.iter().zip(&examples.y)).map(|(x, y)| (x[1] + 0.1 * y).exp()).collect();
    (0..4).for_each(|row| examples.x[row][1] = 0.0);
    let data = examples.dense::<f64>();
    let best = talweg::fit(&data, GammaLoss).unwrap().loss(&data, &GammaLoss).unwrap();
    for seed in 0..8 {
        let mut model = LinearModel::new(3);
        Online::new().with_seed(seed).fit(&mut model, &data, &GammaLoss, 1).unwrap();
        assert_relative(model.loss(&data, &GammaLoss).unwrap(), best, 0.05);
    }
}

#[test]
fn a_loss_need_not_be_zero_at_its_minimum() {
    let data =
        Examples::draw(6000, 3, 1.0, 3).map_targets(|y| (5.0 + 0.1 * y).exp().round()).dense();
    let mut model = LinearModel::<f64>::new(3);
    Online::new().fit(&mut model, &data, &Likelihood, 1).unwrap();
    let best = talweg::fit(&data, PoissonLoss).unwrap();
    assert_close(model.params(), best.params().as_slice(), 1e-3);
}

#[test]
fn sample_weights_count_the_same_in_any_order_and_at_any_size() {
    let mut examples = Examples::draw(6000, 2, 1.0, 4);
    (3000..6000).for_each(|row| examples.y[row] += 3.0 * examples.x[row][0]);
    for (first, rows_per_doubling) in [(1.0, 1000.0), (1e200, -1000.0), (1e-200, 1000.0)] {
        let weights = Vec::from_iter(
            (0..6000).map(|row| first * (f64::from(row) / rows_per_doubling).exp2()),
        );
        let data = examples.dense::<f64>().with_weights(weights).unwrap();
        let mut model = LinearModel::new(2);
        Online::new().in_order().fit(&mut model, &data, &SquaredLoss, 1).unwrap();
        assert_close(
            model.params(),
            talweg::least_squares(&data).unwrap().params().as_slice(),
            0.02,
        );
    }
}

/// Rows to fit first, rows to go on with, and rows to judge by, all from one source.
fn three_parts(width: usize, kind: i32, seed: u64) -> ([Dataset<'static>; 3], Box<dyn Objective>) {
    let examples = Examples::draw(16_000, width, 6.0 / width as f64, seed);
    let (examples, loss) = with_loss(examples, kind);
    let parts = [0..10_000, 10_000..13_000, 13_000..16_000];
    (parts.map(|rows| examples.pick(&Vec::from_iter(rows)).sparse()), loss)
}

#[test]
fn steps_from_a_good_fit_never_make_it_worse() {
    for (width, kind) in
        [8, 520].into_iter().flat_map(|width| (0..7).map(move |kind| (width, kind)))
    {
        let ([first, more, held_out], loss) = three_parts(width, kind, kind as u64);
        let mut model =
            run_auto(Auto::new().with_tolerance(1e-3), &first, &(&loss).with_l2(1e-4)).0;
        let before = model.loss(&held_out, &loss).unwrap();
        let mut online = Online::new();
        for (step, (x, &y)) in more.rows().zip(more.targets()).enumerate() {
            online.step(&mut model, x, y, &loss).unwrap();
            if step < 20 || step % 100 == 0 {
                let now = model.loss(&held_out, &loss).unwrap();
                assert!(now < 1.01 * before, "{width}, {kind}, step {step}: {now} after {before}");
            }
        }
    }
}

#[test]
fn a_start_that_the_data_contradicts_is_left_behind() {
    for (kind, factor) in (0..7).flat_map(|kind| [-1.0, 0.3, 30.0].map(|factor| (kind, factor))) {
        let ([first, more, held_out], loss) = three_parts(8, kind, 7);
        let [mut cold, mut warm] = [(); 2].map(|()| model_for(&first, &loss));
        let fitted = talweg::fit(&first, &loss).unwrap();
        warm.params_mut().copy_from(&(factor * fitted.params()));
        let more = more.slice(0..1000).unwrap();
        for model in [&mut cold, &mut warm] {
            steps(&mut Online::new(), model, &more, &loss);
        }
        let [cold, warm] = [cold, warm].map(|model| model.loss(&held_out, &loss).unwrap());
        assert!(warm < 1.05 * cold, "{kind}, {factor}: {warm} for {cold}");
    }
}

#[test]
fn a_nightly_fit_takes_over_from_a_used_optimizer_and_a_later_change_is_followed() {
    for width in [8, 520] {
        let ([first, more, held_out], loss) = three_parts(width, 0, 8);
        let mut model = LinearModel::new(width);
        let mut online = Online::new().with_half_life(1000.0);
        steps(&mut online, &mut model, &more.slice(0..30).unwrap(), &loss);

        model = talweg::fit(&first, &loss).unwrap();
        let nightly = model.loss(&held_out, &loss).unwrap();
        steps(&mut online, &mut model, &more.slice(30..500).unwrap(), &loss);
        assert_relative(model.loss(&held_out, &loss).unwrap(), nightly, 0.01);

        // Every target rises by 3, and the weights that were right stay so.
        for (x, y) in first.rows().zip(first.targets()).take(3000) {
            online.step(&mut model, x, y + 3.0, &loss).unwrap();
        }
        let raised = Vec::from_iter(held_out.targets().iter().map(|y| y + 3.0));
        let errors = model.predict(&held_out).unwrap() - talweg::nalgebra::DVector::from(raised);
        assert_relative(0.5 * errors.norm_squared() / 3000.0, nightly, 0.15);
    }
}

proptest! {
    #![proptest_config(cases(60))]

    /// Values, targets and weights of wildly different sizes, under any setting.
    #[test]
    fn extreme_numbers_leave_a_finite_model_that_can_be_saved(
        width in prop::sample::select(&[1, 3, 513]),
        kind in 0..7,
        half_life in prop::sample::select(&[1e-9, 3.0, 100.0, 1e300]),
        l2 in prop::sample::select(&[0.0, 0.1, 1e30]),
        start in prop::sample::select(&[0.0, 1e20]),
        has_intercept: bool,
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let mut size = move || if random.uniform() < 0.1 { (30.0 * random.normal()).exp() } else { 1.0 };
        let examples = Examples::draw(2500, width, (3.0 / width as f64).min(0.7), seed);
        let (mut examples, loss) = with_loss(examples.map_rows(|x| x.iter_mut().for_each(|x| *x *= size())), kind);
        examples.y.iter_mut().filter(|_| kind < 4).for_each(|y| *y *= size());
        let data = examples.sparse::<f64>();
        let loss = loss.with_l2(l2);
        let mut model = model_for(&data, &loss);
        model = if has_intercept { model } else { model.without_intercept() };
        model.params_mut().fill(start);
        let mut online = Online::new().with_half_life(half_life);
        for (x, &y) in data.rows().zip(data.targets()) {
            online.step_weighted(&mut model, x, y, size(), &loss).unwrap();
            prop_assert!(model.params().iter().all(|w| w.is_finite()), "step {}", online.steps());
        }
        #[cfg(feature = "serde")]
        talweg::checkpoint::save(tempfile::NamedTempFile::new().unwrap(), &model, &online).unwrap();
    }
}

#[test]
fn noisy_clicks_on_many_rare_features_are_not_overfitted() {
    const WIDTH: usize = 1 << 16;
    let mut random = Random::new(5);
    let truth = Vec::from_iter((0..WIDTH).map(|_| 0.3 * random.normal()));
    let [train, test] = [20_000, 10_000].map(|n_rows| {
        let mut offsets = vec![0];
        let mut indices = Vec::new();
        let mut clicks = Vec::new();
        for _ in 0..n_rows {
            // A feature's chance is inversely proportional to its rank.
            let draws = (0..40).map(|_| (WIDTH as f64).powf(random.uniform()) as usize - 1);
            let features = std::collections::BTreeSet::from_iter(draws);
            let score: f64 = features.iter().map(|&feature| truth[feature]).sum();
            clicks.push(f64::from(random.uniform() < 1.0 / (1.0 + (-score).exp())));
            indices.extend(features);
            offsets.push(indices.len());
        }
        let ones = vec![1.0; indices.len()];
        Dataset::from_csr(offsets, indices, ones, WIDTH, clicks).unwrap()
    });
    let mut online = LinearModel::new(WIDTH);
    Online::new().epoch(&mut online, &train, &LogisticLoss).unwrap();
    // This penalty is the true prior, so no batch fit is better.
    let batch = run_auto(Auto::new(), &train, &LogisticLoss.with_l2(1.0 / (0.09 * 20_000.0))).0;
    let [online, batch] = [online, batch].map(|model| model.loss(&test, &LogisticLoss).unwrap());
    assert!(online < 1.02 * batch, "{online} against {batch}");
}
