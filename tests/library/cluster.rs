//! Workers as threads. `tests/programs` runs them as processes.

use talweg::cluster::run_threads;
use talweg::prelude::*;
use talweg::{Error, Result};

use crate::support::*;

/// Runs `work` on four unequal shards, one of them empty and one in chunks.
fn on_shards<R: Send>(
    data: &Dataset,
    work: impl Fn(usize, &dyn Source) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let n = data.n_rows();
    run_threads(4, |worker| {
        let rows = [0..n / 20, 0..0, n / 20..n / 3, n / 3..n][worker.index()].clone();
        let local = data.slice(rows).ok();
        let chunked =
            local.as_ref().filter(|_| worker.index() == 2).map(|local| Chunked(local, 99));
        let local = chunked.as_ref().map(|c| c as &dyn Source).or(local.as_ref().map(|l| l as _));
        work(worker.index(), &worker.shard(local)?)
    })
}

#[test]
fn auto_reaches_the_single_machine_optimum_on_every_worker() {
    let data = Examples::draw(12_000, 5, 0.7, 0).sorted_by_target();
    let wide = Examples::draw(200, 10_000, 0.003, 1).binary().sorted_by_target();
    let cases: [(_, &dyn Objective, _); 6] = [
        (data.dense(), &SquaredLoss.with_l1(0.1), 1e-6),
        (data.dense(), &QuantileLoss::new(0.3), 1e-3),
        (data.clone().counts().sparse(), &PoissonLoss, 1e-6),
        (data.clone().binary().dense(), &LogisticLoss, 1e-6),
        (data.three_classes().dense(), &Softmax::new(3), 1e-6),
        (wide.sparse(), &LogisticLoss.with_l2(0.01), 1e-6),
    ];
    for (data, loss, tolerance) in cases {
        let models = on_shards(&data, |_, shard| talweg::fit(shard, loss)).unwrap();
        assert!(models.iter().all(|model| *model == models[0]));
        let alone = talweg::fit(&data, loss).unwrap().loss(&data, loss).unwrap();
        assert_relative(models[0].loss(&data, loss).unwrap(), alone, tolerance);
    }
}

#[test]
fn gradient_descent_takes_the_same_steps_as_on_one_machine() {
    let data = Examples::draw(500, 5, 1.0, 2).sorted_by_target().dense();
    let descend = |_, source: &dyn Source| {
        let mut model = LinearModel::new(5);
        let mut optimizer = GradientDescent::new(Constant::new(0.1)).with_rule(Rule::momentum());
        let report = optimizer.fit(&mut model, source, &HuberLoss::new(1.0).with_l2(0.1), 20)?;
        Ok([model.params().as_slice(), &report.history].concat())
    };
    for found in on_shards(&data, descend).unwrap() {
        assert_close(&found, &descend(0, &data).unwrap(), 1e-12);
    }
}

#[test]
fn minibatch_equals_one_machine_with_the_same_batches() {
    let data = Examples::draw(600, 5, 0.6, 5).sorted_by_target();
    let weights = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| 1.0 + (row % 3) as f64));
    // A batch of 12 has 2, 4 and 6 rows of these shards.
    let shards = [0..100, 100..300, 300..600];
    let batch = |k: usize| {
        (2 * k..2 * k + 2).chain(100 + 4 * k..104 + 4 * k).chain(300 + 6 * k..306 + 6 * k)
    };
    let train = |rows: &dyn Source, size: usize| {
        let mut model = LinearModel::new(5);
        let optimizer = MiniBatch::new(size, InverseSqrt::new(0.05)).in_order();
        let mut optimizer = optimizer.with_rule(Rule::adam()).with_averaging();
        let report = optimizer.fit(&mut model, rows, &HuberLoss::new(1.0).with_l1(0.05), 3)?;
        Ok([model.params().as_slice(), &report.history].concat())
    };
    let pick = |rows: Vec<usize>| data.pick(&rows).sparse().with_weights(weights(&rows)).unwrap();
    for size in [12, 84, 1000] {
        let found = run_threads(3, |worker| {
            let local = pick(shards[worker.index()].clone().collect());
            train(&worker.shard(Some(&Chunked(&local, 7)))?, size)
        });
        let found = found.unwrap();
        assert!(found[0] == found[1] && found[1] == found[2]);
        assert_close(
            &found[0],
            &train(&pick((0..50).flat_map(batch).collect()), size).unwrap(),
            1e-11,
        );
    }
}

#[test]
fn online_on_sorted_shards_ends_near_one_machine_under_every_loss() {
    for (width, rows, bound) in [(40, 500, 1.01), (40, 20_000, 1.01), (1500, 20_000, 1.03)] {
        let mut ratios = Vec::new();
        for kind in 0..7 {
            let (data, loss) = with_loss(documents(rows + 4000, width, 3, kind as u64), kind);
            let test = data.pick(&Vec::from_iter(rows..rows + 4000)).sparse();
            let train = data.pick(&Vec::from_iter(0..rows));
            let fresh = model_for(&test, &loss);
            let sorted = train.sorted_by_target().sparse();
            let shards = [0..rows / 20, rows / 20..rows / 3, rows / 3..rows];
            let models = run_threads(3, |worker| {
                let local = sorted.slice(shards[worker.index()].clone())?;
                let mut model = fresh.clone();
                Online::new().fit(&mut model, &worker.shard(Some(&local))?, &loss, 1).map(|_| model)
            });
            let models = models.unwrap();
            assert!(models.iter().all(|model| *model == models[0]));
            let ratio = loss_ratio([&models[0], &one_pass(&train.sparse(), &loss).0], &test, &loss);
            ratios.push(ratio);
        }
        assert_typically_below(&ratios, bound);
    }
}

#[test]
fn online_on_shards_takes_penalties_weights_a_half_life_and_more_epochs() {
    for (width, bound) in [(40, 1.01), (900, 1.03)] {
        let data = documents(12_000, width, 3, 8).binary().sparse::<f64>();
        let data =
            data.with_weights(Vec::from_iter((0..12_000).map(|at| f64::from(at % 4)))).unwrap();
        for (online, l1, epochs) in [
            (Online::new(), 1e-3, 1),
            (Online::new(), 0.0, 2),
            (Online::new().with_half_life(4000.0), 0.0, 1),
        ] {
            let loss = LogisticLoss.with_l1(l1);
            let train = |_, source: &dyn Source| {
                let mut model = LinearModel::new(width);
                let mut online = online.clone();
                online.fit(&mut model, source, &loss, epochs).map(|_| (model, online.steps()))
            };
            let (model, steps) = on_shards(&data, train).unwrap().remove(1);
            let ratio = loss_ratio([&model, &train(0, &data).unwrap().0], &data, &loss);
            assert!(ratio < bound, "{width} {l1} {epochs}: {ratio}");
            assert_eq!(steps, 9000 * epochs as u64);
        }
    }
}

#[test]
fn onlines_traffic_grows_with_the_logarithm_of_the_rows() {
    let [few, more, most] = [10_000, 60_000, 360_000].map(|rows| {
        let (data, _) = talweg::synthetic::classification(rows, 5, 0).unwrap();
        let bytes = run_threads(2, |worker| {
            let local = data.slice(rows / 2 * worker.index()..rows / 2 * (worker.index() + 1))?;
            Online::new().fit(
                &mut LinearModel::new(5),
                &worker.shard(Some(&local))?,
                &LogisticLoss,
                1,
            )?;
            Ok(worker.traffic().bytes)
        });
        bytes.unwrap()[0]
    });
    assert!(2 * (most - more) < 3 * (more - few), "{few} {more} {most}");
}

#[test]
fn offsets_standard_errors_and_groups_are_as_on_one_machine() {
    let data =
        Examples::draw(6000, 3, 1.0, 4).counts().sorted_by_target().map_rows(|x| x[0] += 50.0);
    let offsets = Vec::from_iter((0..6000).map(|row| f64::from(row % 5) - 3.0));
    let data = data.dense::<f64>().with_offsets(offsets).unwrap();
    let results = |source: &dyn Source, rows: std::ops::Range<usize>| {
        let model = talweg::fit(source, PoissonLoss)?;
        let errors = talweg::Covariance::robust(&model, source, &PoissonLoss)?.standard_errors();
        let path =
            talweg::PenaltyPath::l2().with_penalties([0.1]).with_groups(rows.map(|row| row / 7));
        let held_out = path.cross_validate(source, PoissonLoss)?.curve[0].loss;
        let mut online = LinearModel::new(3);
        Online::new().fit(&mut online, source, &PoissonLoss, 1)?;
        assert!(loss_ratio([&online, &model], &data, &PoissonLoss) < 1.01);
        Ok([model.params().as_slice(), errors.as_slice(), &[held_out]].concat())
    };
    let found = run_threads(3, |worker| {
        let rows = [0..1000, 0..0, 1000..6000][worker.index()].clone();
        let local = data.slice(rows.clone()).ok();
        results(&worker.shard(local.as_ref().map(|rows| rows as _))?, rows)
    });
    assert_close(&found.unwrap()[1], &results(&data, 0..6000).unwrap(), 1e-4);
}

#[test]
fn a_method_that_needs_every_row_says_so() {
    let data = Examples::draw(100, 2, 1.0, 3).dense();
    let sgd = |_, shard: &dyn Source| {
        Sgd::new(Constant::new(0.1)).epoch(&mut LinearModel::new(2), shard, &SquaredLoss)
    };
    assert!(matches!(on_shards(&data, sgd), Err(Error::NotDistributed("Sgd"))));
    assert_says(on_shards(&data, |_, shard| talweg::least_squares(shard)), "cannot be distributed");
}

#[test]
fn workers_that_disagree_or_fail_end_the_run() {
    let mut data = Examples::draw(100, 2, 1.0, 4).binary();
    let own_penalty =
        |index, shard: &dyn Source| talweg::fit(shard, SquaredLoss.with_l2(index as f64));
    assert_says(on_shards(&data.dense(), own_penalty), "differ in their loss");
    let one_leaves = |index, shard: &dyn Source| {
        if index == 3 { Ok(()) } else { talweg::fit(shard, SquaredLoss).map(drop) }
    };
    assert_says(on_shards(&data.dense(), one_leaves), "out of step");

    let own_batch = |index: usize, shard: &dyn Source| {
        MiniBatch::new(8 + index, Constant::new(0.1)).epoch(
            &mut LinearModel::new(2),
            shard,
            &SquaredLoss,
        )
    };
    assert_says(on_shards(&data.dense(), own_batch), "differ in their loss, settings");

    data.y[99] = 7.0;
    let online =
        |_, shard: &dyn Source| Online::new().epoch(&mut LinearModel::new(2), shard, &LogisticLoss);
    assert!(matches!(on_shards(&data.dense(), online), Err(Error::Target { value: 7.0, .. })));
    let logistic = |_, shard: &dyn Source| talweg::fit(shard, LogisticLoss);
    assert!(matches!(on_shards(&data.dense(), logistic), Err(Error::Target { value: 7.0, .. })));
}

#[test]
fn a_curve_and_several_targets_fit_on_shards_as_on_one_machine() {
    use talweg::Covariance;
    use talweg::formula::{Curve, DualNum};

    let rows = Examples::draw(900, 2, 1.0, 0).sorted_by_target();
    let readings = Vec::from_iter(rows.y.iter().map(|&y| [y.min(1.0), f64::from(y > 1.0)]));
    let data =
        Dataset::from_rows(rows.clone().map_rows(|x| x[0] += 2000.0).x.concat(), 2, &readings)
            .unwrap();
    let censored = |_, source: &dyn Source| {
        let loss = crate::censored::loss().with_bounds([1], -0.5..);
        let model = talweg::fit(source, &loss)?;
        let errors = Covariance::robust(&model, source, &loss)?.standard_errors();
        Ok([model.params().as_slice(), &[errors[0], errors[3]]].concat())
    };
    let median_curve = |_, source: &dyn Source| {
        let mut curve = Curve::new([1.0, -0.1, 0.0], |[a, b, c], [x, z]| a * (b * x).exp() + c * z);
        Auto::new()
            .fit(&mut curve, source, &QuantileLoss::new(0.5), 1000)?
            .require_convergence()?;
        Ok(curve.values.to_vec())
    };
    let plain = rows.dense();
    let found = [on_shards(&data, censored).unwrap(), on_shards(&plain, median_curve).unwrap()];
    for (by_worker, alone) in found.iter().zip([censored(0, &data), median_curve(0, &plain)]) {
        assert!(by_worker.iter().all(|own| *own == by_worker[0]));
        assert_close(&by_worker[0], &alone.unwrap(), 1e-5);
    }
}
