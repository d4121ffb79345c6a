//! `Online`: one pass, no settings, against the batch fit.

use allocation_counter::measure;
use talweg::basis::Polynomial;
use talweg::prelude::*;
use talweg::{FeatureHasher, Field, GammaLoss, HashedRow, Real};

use crate::reference::minimizer;
use crate::support::*;

fn learned<T: Real>(data: &dyn Source<T>, loss: &dyn Objective, epochs: usize) -> LinearModel<T> {
    let mut model = model_for(data, loss);
    Online::new().fit(&mut model, data, loss, epochs).unwrap();
    model
}

#[test]
fn one_pass_comes_near_the_batch_fit_under_every_loss_storage_and_precision() {
    for kind in 0..8 {
        let data = Examples::draw(6000, 6, 0.5, kind as u64);
        let (data, loss) = match kind {
            7 => (data.map_targets(|y| 1e3 * (0.5 * y).exp()), Box::new(GammaLoss) as _),
            _ => with_loss(data, kind),
        };
        let data = data.map_rows(|x| (x[0], x[1]) = (2000.0 + 10.0 * x[0], 1e-3 * (x[1] + x[2])));
        let best =
            talweg::fit(&data.dense::<f64>(), &loss).unwrap().loss(&data.dense(), &loss).unwrap();
        for stored in [data.dense::<f64>(), data.sparse()] {
            assert_relative(learned(&stored, &loss, 1).loss(&stored, &loss).unwrap(), best, 0.01);
        }
        assert_relative(
            learned::<f32>(&data.dense(), &loss, 1).loss(&data.dense(), &loss).unwrap(),
            best,
            0.01,
        );
    }
}

#[test]
fn its_coefficients_are_those_of_weighted_and_of_penalised_least_squares() {
    let data = Examples::draw(30_000, 4, 1.0, 0).map_rows(|x| x[1] += 0.9 * x[0]);
    assert_close(
        learned::<f64>(&data.dense(), &SquaredLoss, 1).params(),
        &minimizer(&data, &SquaredLoss),
        2e-3,
    );
    let weights: Vec<f64> = data.y.iter().map(|&y| if y > 0.0 { 5.0 } else { 1.0 }).collect();
    let weighted = data.dense::<f64>().with_weights(weights).unwrap();
    for loss in [SquaredLoss.with_l2(0.0), SquaredLoss.with_l2(0.5)] {
        assert_close(
            learned(&weighted, &loss, 1).params(),
            talweg::fit(&weighted, loss).unwrap().params().as_slice(),
            5e-3,
        );
    }
}

#[test]
fn scales_and_offsets_change_nothing() {
    for (width, density) in [(5, 1.0), (600, 0.02)] {
        let data = Examples::draw(2000, width, density, 1)
            .map_rows(|x| x[0] += 0.1 * x.iter().sum::<f64>() + 1.0);
        let predictions = |data: &Examples| {
            learned::<f64>(&data.sparse(), &QuantileLoss::new(0.7), 1)
                .predict(&data.sparse())
                .unwrap()
        };
        let moved =
            data.clone().map_rows(|x| (x[0], x[1], x[2]) = (x[0] + 1e6, 1e30 * x[1], 1e-30 * x[2]));
        let found = predictions(&moved.map_targets(|y| 1e-20 * y)) * 1e20;
        assert_close(&found, predictions(&data).as_slice(), 1e-5);
    }
}

#[test]
fn a_wild_row_is_left_out_and_counted() {
    for (kind, row) in [(0, 0), (0, 1500), (3, 1500), (4, 10), (2, 1500)] {
        let (clean, loss) = with_loss(Examples::draw(3000, 3, 1.0, 2), kind);
        let mut wild = clean.clone();
        let mut model = LinearModel::<f64>::new(3);
        wild.x[row][0] = 999_999_999.0;
        let report = Online::new().in_order().fit(&mut model, &wild.dense(), &loss, 1).unwrap();
        assert_eq!((report.limited_rows, report.updates), (1, 3000), "{kind}, {row}");
        let best =
            talweg::fit::<f64>(&clean.dense(), &loss).unwrap().loss(&clean.dense(), &loss).unwrap();
        assert_relative(model.loss(&clean.dense(), &loss).unwrap(), best, 0.01);
    }
}

#[test]
fn separable_sorted_dependent_and_tiny_data_are_learned() {
    let data = Examples::draw(20_000, 3, 1.0, 3).map_rows(|x| x.extend([7.0, 0.0, x[0] + x[1]]));
    let separable = Examples { y: data.x.iter().map(|x| f64::from(x[0] > x[1])).collect(), ..data }
        .sorted_by_target()
        .dense::<f64>();
    let labels = learned(&separable, &LogisticLoss, 1).predict_labels(&separable).unwrap();
    assert!(talweg::metrics::accuracy(&labels, &separable).unwrap() > 0.995);
    let five = line(&[1.0, 2.0, 3.0, 4.0, 5.0], &[2.0, 4.0, 6.0, 8.0, 10.0]);
    assert_close(learned(&five, &SquaredLoss, 1).weights(), &[2.0], 0.15);
}

#[test]
fn more_epochs_do_no_harm() {
    for (rows, width, density, kind) in [
        (300, 100, 1.0, 4),
        (1000, 2000, 0.01, 4),
        (1000, 2000, 0.01, 0),
        (400, 20, 1.0, 6),
        (2000, 10, 1.0, 5),
    ] {
        let (data, loss) = with_loss(Examples::draw(rows + 3000, width, density, 4), kind);
        let data = data.sparse::<f64>();
        let training = data.slice(0..rows).unwrap();
        let test = data.slice(rows..rows + 3000).unwrap();
        let [one, two, many] =
            [1, 2, 20].map(|epochs| learned(&training, &loss, epochs).loss(&test, &loss).unwrap());
        assert!(two.max(many) < 1.01 * one, "{width}, {kind}: {one} {two} {many}");
    }
}

#[test]
fn short_chunks_are_single_steps_and_count_even_if_they_have_the_same_rows() {
    for (width, density, kind) in [(4, 1.0, 4), (600, 0.01, 2)] {
        let (examples, loss) = with_loss(Examples::draw(100, width, density, 10), kind);
        let weights = Vec::from_iter((0..100).map(|row| f64::from(row % 3)));
        let chunk = examples.sparse::<f64>().with_weights(weights.clone()).unwrap();
        let (mut chunked, mut online) = (LinearModel::new(width), Online::new().in_order());
        for _ in 0..10 {
            online.epoch(&mut chunked, &chunk, &loss).unwrap();
        }
        let (mut stepped, mut by_steps) = (chunked.clone(), online.clone());
        for _ in 0..20 {
            let epoch = online.epoch(&mut chunked, &chunk, &loss).unwrap();
            let step = |((x, &y), &weight): ((Row, &f64), &f64)| {
                weight * by_steps.step_weighted(&mut stepped, x, y, weight, &loss).unwrap()
            };
            let total: f64 = chunk.rows().zip(chunk.targets()).zip(&weights).map(step).sum();
            assert_relative(epoch.loss, total / 99.0, 1e-12);
        }
        assert_eq!((&chunked, online.steps()), (&stepped, 30 * 66));

        let mut bad = examples.clone();
        bad.x[99][0] = 1e200;
        assert_says(online.epoch(&mut chunked, &bad.sparse(), &loss), "rescale");
        assert_eq!((chunked, online.steps()), (stepped, 30 * 66));
    }
}

#[test]
fn a_loop_that_announces_its_repeats_equals_fit() {
    let data = Examples::draw(3000, 5, 1.0, 11).binary().dense::<f64>();
    let mut model = LinearModel::new(5);
    let mut online = Online::new();
    online.epoch(&mut model, &data, &LogisticLoss).unwrap();
    online.expect_same_rows();
    online.fit(&mut model, &data, &LogisticLoss, 2).unwrap();
    assert_eq!(model, learned(&data, &LogisticLoss, 3));
}

#[test]
fn the_rows_of_a_round_do_not_depend_on_each_other() {
    let examples = Examples::draw(6000, 5, 1.0, 12).binary();
    let mut model = LinearModel::<f64>::new(5);
    let mut online = Online::new();
    let mut changes = 0;
    for (row, (x, &y)) in examples.x.iter().zip(&examples.y).enumerate() {
        let before = model.clone();
        online.step(&mut model, x, y, &LogisticLoss).unwrap();
        changes += usize::from(row >= 3000 && model != before);
    }
    // Rounds grow by an eighth, so a doubling of the rows takes about six.
    assert!((5..12).contains(&changes), "{changes}");
}

#[test]
fn memory_does_not_grow_and_steps_do_not_allocate_through_any_repair() {
    for (width, kind, half_life) in [(6, 6, 1e9), (6, 2, 50.0), (600, 5, 1e9), (600, 6, 50.0)] {
        let examples = Examples::draw(12_000, width, 5.0 / width as f64, 13);
        let (examples, loss) = with_loss(examples, kind);
        let data = examples.sorted_by_target().sparse::<f64>();
        let mut model = model_for(&data, &loss);
        model.params_mut().fill(0.1);
        let mut online = Online::new().with_half_life(half_life);
        let mut rows = data.rows().zip(data.targets());
        let mut learn = |(x, &y): (Row, &f64)| _ = online.step(&mut model, x, y, &loss).unwrap();
        rows.by_ref().take(64).for_each(&mut learn);
        assert_eq!(measure(|| rows.for_each(&mut learn)).count_total, 0, "{width}, {kind}");
    }
}

#[test]
fn a_step_returns_the_loss_that_the_model_had_and_the_report_their_mean() {
    for (width, density) in [(4, 1.0), (700, 0.01)] {
        let data = Examples::draw(3000, width, density, 5)
            .map_rows(|x| x[0] += 50.0)
            .binary()
            .sparse::<f64>();
        let mut model = LinearModel::new(width);
        let mut online = Online::new();
        let mut total = 0.0;
        for (x, &y) in data.rows().zip(data.targets()) {
            let expected = LogisticLoss.value(model.predict_one(x).unwrap(), y);
            assert_close(
                &[online.step(&mut model, x, y, &LogisticLoss).unwrap()],
                &[expected],
                1e-9,
            );
            total += expected;
        }
        let report = Online::new()
            .in_order()
            .fit(&mut LinearModel::new(width), &data, &LogisticLoss, 1)
            .unwrap();
        assert_relative(report.history[0], total / 3000.0, 1e-9);
    }
}

#[test]
fn a_half_life_follows_a_change() {
    let data = Examples::draw(8000, 3, 1.0, 6);
    let [kept, forgot] = [Online::new(), Online::new().with_half_life(200.0)].map(|mut online| {
        let mut model = LinearModel::<f64>::new(3);
        for (i, (x, y)) in data.x.iter().zip(&data.y).enumerate() {
            online.step(&mut model, x, if i < 5000 { *y } else { -y }, &SquaredLoss).unwrap();
        }
        model.weights()[0]
    });
    assert!(kept > 0.0 && (forgot + 1.0).abs() < 0.15, "{kept} {forgot}");
}

#[test]
fn it_starts_from_the_models_weights_and_takes_a_basis_or_no_intercept() {
    let data = Examples::draw(4000, 30, 1.0, 7).dense::<f64>();
    let mut model = talweg::fit(&data, SquaredLoss).unwrap();
    Online::new().fit(&mut model, &data.slice(0..20).unwrap(), &SquaredLoss, 1).unwrap();
    assert!(model.loss(&data, &SquaredLoss).unwrap() < 0.8);

    let x: Vec<f64> = (0..500).map(|i| f64::from(i) / 50.0).collect();
    let curve = line(&x, &Vec::from_iter(x.iter().map(|x| 3.0 * x - x * x)));
    let mut model = LinearModel::with_basis(Polynomial::new(2)).without_intercept();
    Online::new().fit(&mut model, &curve, &SquaredLoss, 1).unwrap();
    assert_close(model.params(), &[3.0, -1.0], 1e-3);
}

#[test]
fn what_it_cannot_do_is_an_error_that_changes_nothing() {
    let data = Examples::draw(100, 2, 1.0, 8).dense::<f64>();
    let mut online = Online::new();
    let mut model = LinearModel::new(2);
    online.fit(&mut model, &data, &SquaredLoss, 1).unwrap();
    let mut undisturbed = online.clone();
    let mut expected = model.clone();
    assert_says(online.step(&mut model, [1e200, 0.0], 1.0, &SquaredLoss), "rescale");
    assert_says(
        online.step(&mut LinearModel::new(3), [1.0; 3], 1.0, &SquaredLoss),
        "used optimizer",
    );
    assert_says(
        Online::new().with_half_life(0.0).epoch(&mut model, &data, &SquaredLoss),
        "half-life",
    );
    online.epoch(&mut model, &data, &SquaredLoss).unwrap();
    undisturbed.epoch(&mut expected, &data, &SquaredLoss).unwrap();
    assert_eq!(model, expected);
}

#[cfg(feature = "serde")]
#[test]
fn a_checkpoint_resumes_bit_for_bit() {
    use talweg::checkpoint::{load, save};

    let file = tempfile::NamedTempFile::new().unwrap();
    for (width, density, kind) in [(5, 1.0, 2), (600, 0.01, 4), (3, 1.0, 6)] {
        let (data, loss) = with_loss(Examples::draw(2500, width, density, 9), kind);
        let data = data.sparse::<f64>();
        let [unbroken, resumed] =
            [&[][..], &[0, 5, 40, 64, 1000, 2200, 2500, 2501]].map(|pauses| {
                let mut model = model_for(&data, &loss);
                let mut online = Online::new().with_half_life(900.0);
                let mut rows = data.rows().zip(data.targets());
                for at in 0..2503 {
                    if pauses.contains(&at) {
                        save(&file, &model, &online).unwrap();
                        (model, online) = load(&file).unwrap();
                    }
                    match rows.next() {
                        Some((x, &y)) => _ = online.step(&mut model, x, y, &loss).unwrap(),
                        None => _ = online.epoch(&mut model, &data, &loss).unwrap(),
                    }
                }
                model
            });
        assert_eq!(resumed, unbroken);
    }
    let damaged = std::fs::read_to_string(&file).unwrap().replace("\"base\":[", "\"base\":[1.0,");
    std::fs::write(&file, damaged).unwrap();
    assert_says(load::<LinearModel, Online>(&file), "consistent");
}

#[test]
fn hashed_crosses_learn_an_interaction_without_allocating() {
    let hasher = FeatureHasher::new(16).unwrap().with_cross("site", "ad").unwrap();
    let names = Vec::from_iter((0..3000).map(|i| i.to_string()));
    let mut memory = HashedRow::default();
    let mut model = LinearModel::<f32>::new(hasher.n_features());
    let mut narrow = LinearModel::<f32>::new(3);
    let mut online = [Online::new(), Online::new()];
    let mut learn = |i: usize| {
        let site = i % 2;
        let ad = i / 2 % 2;
        let record = [
            Field::category("site", &names[site]),
            Field::category("ad", &names[ad]),
            Field::category("user", &names[i]),
            Field::number("bid", 0.5),
        ];
        online[1].step(&mut narrow, [site as f32, ad as f32, i as f32], 1.0, &SquaredLoss).unwrap();
        online[0]
            .step(
                &mut model,
                hasher.row(&mut memory, record).unwrap(),
                f64::from(site == ad),
                &LogisticLoss,
            )
            .unwrap()
    };
    (0..65).for_each(|i| _ = learn(i));
    let mut last = 1.0;
    assert_eq!(measure(|| (65..3000).for_each(|i| last = learn(i))).count_total, 0);
    assert!(last < 0.05, "{last}");

    let entries =
        |features: talweg::Features| Vec::from_iter(features.rows().flat_map(|row| row.iter()));
    assert_eq!(
        entries(hasher.records([[Field::category("colour", "red")]]).unwrap()),
        entries(hasher.counts([["colour=red"]]).unwrap())
    );
    #[cfg(feature = "serde")]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        talweg::checkpoint::save_model_with_notes(&file, &model, &hasher).unwrap();
        assert_eq!(
            talweg::checkpoint::load_model_with_notes(&file).unwrap(),
            (model, Some(hasher))
        );
    }
}

#[test]
fn a_loss_that_is_not_convex_is_refused() {
    let cauchy =
        Bare(|p, y| (p - y).powi(2).ln_1p(), |p, y| 2.0 * (p - y) / (1.0 + (p - y).powi(2)));
    let (mut model, mut online) = (LinearModel::new(1), Online::new());
    assert_says(online.step(&mut model, [1.0], 2.0, &cauchy), "convex");
    assert_says(online.fit(&mut model, &line(&[1.0, 2.0], &[2.0, 4.0]), &cauchy, 1), "convex");
    assert_eq!((model, online.steps()), (LinearModel::new(1), 0));
}
