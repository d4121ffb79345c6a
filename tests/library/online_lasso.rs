//! `Online` under an L1 penalty, against the batch fit.

use allocation_counter::measure;
use talweg::prelude::*;

use crate::support::*;

fn non_zeros(model: &LinearModel) -> usize {
    model.weights().iter().filter(|&&weight| weight != 0.0).count()
}

#[test]
fn the_full_store_finds_the_lassos_weights_and_its_zeros() {
    for seed in 0..4 {
        let data = Examples::draw(20_000, 4, 1.0, seed);
        let mut random = Random::new(seed + 10);
        // The new columns are noisy copies, and explain nothing more.
        let data = data.map_rows(|x| x.extend([0, 1, 2].map(|j| 0.7 * x[j] + random.normal())));
        let data = data.map_rows(|x| x[3] += 2000.0).dense();
        for loss in [0.0, 0.05].map(|l2| SquaredLoss.with_l1(0.1).with_l2(l2)) {
            let best = talweg::fit(&data, loss).unwrap();
            let (model, _) = one_pass(&data, &loss);
            assert_close(model.weights(), best.weights().as_slice(), 2e-3);
            assert!(non_zeros(&model) == non_zeros(&best) && non_zeros(&best) < 7);
        }
    }
}

#[test]
fn one_pass_is_sparse_and_near_the_batch_fit_under_every_loss() {
    for (width, rows) in [(60, 1000), (60, 8000), (1200, 1500), (1200, 12_000)] {
        for kind in 0..7 {
            let (data, loss) = with_loss(documents(rows + 3000, width, 5, kind as u64), kind);
            let data = data.sparse::<f64>();
            let train = data.slice(0..rows).unwrap();
            let test = data.slice(rows..rows + 3000).unwrap();
            let slope = [1.0, 0.1, 0.3, 1.0, 0.4, 0.7, 0.4][kind as usize];
            let penalized = (&loss).with_l1(0.2 * slope / (rows as f64).sqrt());
            let (best, _) = run_auto(Auto::new(), &train, &penalized);
            let (model, _) = one_pass(&train, &penalized);
            let ratio = loss_ratio([&model, &best], &test, &loss);
            let counts = [non_zeros(&model), non_zeros(&best)];
            // One pass blurs a hinge's kink, which costs most where there are few rows.
            let bound = if kind == 5 {
                1.15
            } else if width > 512 {
                1.05
            } else {
                1.01
            };
            assert!(
                ratio < bound && counts[0] <= 2 * counts[1],
                "{width} {kind}: {ratio} {counts:?}"
            );
        }
    }
}

#[test]
fn a_penalty_that_nothing_can_beat_leaves_only_the_intercept() {
    for width in [20, 800] {
        let data = documents(5000, width, 3, 0);
        let mean = data.y.iter().sum::<f64>() / 5000.0;
        let (model, _) = one_pass(&data.sparse(), &SquaredLoss.with_l1(10.0));
        assert_eq!(non_zeros(&model), 0);
        assert_close(&[model.intercept()], &[mean], 0.02);
    }
}

#[test]
fn wide_steps_keep_exact_zeros_and_allocate_nothing() {
    let data = documents(6000, 2000, 5, 1).binary().sparse::<f64>();
    let loss = LogisticLoss.with_l1(1e-3);
    let mut model = LinearModel::new(2000);
    let mut online = Online::new().with_half_life(3000.0);
    let mut rows = data.rows().zip(data.targets());
    let mut learn = |(x, &y)| _ = online.step(&mut model, x, y, &loss).unwrap();
    rows.by_ref().take(100).for_each(&mut learn);
    assert_eq!(measure(|| rows.for_each(learn)).count_total, 0);
    assert!((10..300).contains(&non_zeros(&model)), "{}", non_zeros(&model));
}

#[cfg(feature = "serde")]
#[test]
fn a_sparse_model_is_saved_by_its_non_zeros_and_its_run_resumes() {
    use talweg::checkpoint::{load, load_model, save, save_model};

    let file = tempfile::NamedTempFile::new().unwrap();
    let data = documents(3000, 5000, 5, 2).binary().sparse::<f64>();
    let loss = LogisticLoss.with_l1(1e-3);
    let (mut model, mut online) = one_pass(&data, &loss);
    save(&file, &model, &online).unwrap();
    let (mut resumed, mut loaded): (LinearModel, Online) = load(&file).unwrap();
    loaded.epoch(&mut resumed, &data, &loss).unwrap();
    online.epoch(&mut model, &data, &loss).unwrap();
    assert_eq!(resumed, model);

    save_model(&file, &model).unwrap();
    let text = std::fs::read_to_string(&file).unwrap();
    assert!(text.len() < 200 + 30 * non_zeros(&model));
    assert_eq!(load_model::<LinearModel>(&file).unwrap(), model);
    for damage in ["\"len\":5000", "\"len\":99999999999"] {
        std::fs::write(&file, text.replace("\"len\":5001", damage)).unwrap();
        assert_says(load_model::<LinearModel>(&file), "do not agree");
    }
}

/// The diagonal cannot see which weights should take over from those that the penalty removes.
#[test]
fn an_epoch_of_more_documents_than_the_sample_holds_ends_near_the_batch_fit() {
    for (seed, penalty, bound) in [(0, 2e-4, 1.3), (1, 1e-3, 1.1), (2, 1e-2, 1.1)] {
        let mut examples = documents(9000, 3000, 5, seed).map_targets(|y| y - 1.5).binary();
        // The rare class is full of words that go together.
        for (x, y) in examples.x.iter_mut().zip(&examples.y) {
            (0..200).filter(|_| *y > 0.0).for_each(|word| x[2000 + word] = x[word]);
        }
        let [data, held_out] =
            [0..5000, 5000..9000].map(|rows| examples.pick(&Vec::from_iter(rows)).sparse());
        let loss = LogisticLoss.with_l1(penalty);
        let (ours, batch) = (one_pass(&data, &loss).0, talweg::fit(&data, loss).unwrap());
        let ratio = loss_ratio([&ours, &batch], &held_out, &LogisticLoss);
        let size = non_zeros(&ours) as f64 / non_zeros(&batch) as f64;
        assert!(ratio < bound && (0.6..1.5).contains(&size), "{penalty}: {ratio}, {size}");
    }
}
