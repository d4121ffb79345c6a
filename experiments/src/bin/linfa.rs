//! `talweg::fit` beside linfa, on the same rows and the same objective.
//!
//! linfa has its default settings. The excess is how far its objective lies above talweg's, relatively.

use std::error::Error;
use std::time::Instant;

use linfa::traits::Fit;
use linfa_elasticnet::ElasticNet;
use linfa_linear::LinearRegression;
use linfa_logistic::LogisticRegression;
use ndarray::{Array1, Array2};
use talweg::prelude::*;

const PENALTY: f64 = 1e-2;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The shortest time of as many runs as fit in a second, in milliseconds, and the last result.
fn best_time<R>(mut work: impl FnMut() -> Outcome<R>) -> Outcome<(f64, R)> {
    let (start, mut best) = (Instant::now(), f64::INFINITY);
    loop {
        let before = Instant::now();
        let result = work()?;
        best = best.min(1e3 * before.elapsed().as_secs_f64());
        if start.elapsed().as_secs() >= 1 {
            return Ok((best, result));
        }
    }
}

fn arrays(data: &Dataset) -> Outcome<(Array2<f64>, Array1<f64>)> {
    let values = data.rows().flat_map(|row| row.iter().map(|(_, value)| value)).collect();
    let x = Array2::from_shape_vec((data.n_rows(), data.n_features()), values)?;
    Ok((x, data.targets().to_vec().into()))
}

/// `peer` returns its weights and its intercept.
fn compare(
    name: &str,
    data: &Dataset,
    loss: &dyn Objective,
    peer: impl FnMut() -> Outcome<(Vec<f64>, f64)>,
) -> Outcome<()> {
    let (own_time, own) = best_time(|| Ok(talweg::fit(data, loss)?))?;
    let (peer_time, (weights, intercept)) = best_time(peer)?;
    let other = LinearModel::from_coefficients(&weights, intercept)?;
    let excess = other.loss(data, loss)? / own.loss(data, loss)? - 1.0;
    let (rows, width, ratio) = (data.n_rows(), data.n_features(), peer_time / own_time);
    println!(
        "| {name}, {rows} × {width} | {own_time:.3} | {peer_time:.3} | {ratio:.1}× | {excess:.0e} |"
    );
    Ok(())
}

fn main() -> Outcome<()> {
    println!(
        "| problem | `fit` | linfa | speed-up | its excess |\n| --- | ---: | ---: | ---: | ---: |"
    );
    for (rows, width) in [(200, 5), (5_000, 20), (500_000, 50)] {
        let (data, _) = talweg::synthetic::regression(rows, width, 0)?;
        let peer = linfa::Dataset::from(arrays(&data)?);
        compare("least squares", &data, &SquaredLoss, || {
            let model = LinearRegression::new().fit(&peer)?;
            Ok((model.params().to_vec(), model.intercept()))
        })?;
        compare("lasso", &data, &SquaredLoss.with_l1(PENALTY), || {
            let model = ElasticNet::lasso().penalty(PENALTY).fit(&peer)?;
            Ok((model.hyperplane().to_vec(), model.intercept()))
        })?;

        let (data, _) = talweg::synthetic::classification(rows, width, 0)?;
        let (x, y) = arrays(&data)?;
        let peer = linfa::Dataset::new(x, y.mapv(|label| label > 0.0));
        compare("logistic", &data, &LogisticLoss.with_l2(PENALTY), || {
            // linfa sums the losses, and chooses for itself which class is the positive one.
            let model = LogisticRegression::new().alpha(PENALTY * rows as f64).fit(&peer)?;
            let sign = if model.labels().pos.class { 1.0 } else { -1.0 };
            Ok(((model.params() * sign).to_vec(), model.intercept() * sign))
        })?;
    }
    Ok(())
}
