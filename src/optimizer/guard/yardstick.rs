//! Measuring a model's loss on some rows, beside the reference that it is judged against.

use super::judge::Losses;
use super::snapshot::with_all_params;
use crate::data::Source;
use crate::error::{Error, Result};
use crate::kernel::{Matrix, Real, Rows};
use crate::model::{BlockLoss, Model, Scorer, Scratch, Sums, accumulate, mean_over, params_of};
use crate::objective::{Criterion, Terms};

/// What a model is compared with.
pub struct Yardstick<'a> {
    pub terms: Terms<'a>,
    /// The constant prediction.
    pub constant: f64,
    /// Parameters that have been good. The best of them count.
    pub good: &'a [&'a [f64]],
    /// Whether the optimizer limits the pull of a single row.
    pub is_clipped: bool,
}

impl Yardstick<'_> {
    /// It reads the rows again only for as long as the model does not look good.
    pub fn measure<M: Model>(&self, model: &mut M, rows: &dyn Source<M::Scalar>) -> Result<Losses> {
        let loss = objective(model, rows, self.terms, None)?;
        self.complete(model, rows, loss)
    }

    /// Checks on all of `data` what has been `probed` on a few of its rows. If the data cannot be read
    /// again, that finding stands.
    pub fn confirm<M: Model>(
        &self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        probed: Losses,
    ) -> Result<Losses> {
        let loss = match objective(model, data, self.terms, None) {
            Err(Error::Exhausted) => return Ok(probed),
            loss => loss?,
        };
        let mut losses = Losses::new(loss, probed.reference);
        if !losses.is_usable() {
            losses = self.complete(model, data, loss)?;
        }
        Ok(Losses { rows: probed.rows, ..losses })
    }

    /// Finds the reference for the model's `loss` on these `rows`.
    fn complete<M: Model>(
        &self,
        model: &mut M,
        rows: &dyn Source<M::Scalar>,
        loss: f64,
    ) -> Result<Losses> {
        let mut losses =
            Losses::new(loss, constant_loss(rows, self.terms.criterion, self.constant)?);
        if losses.is_good() {
            return Ok(losses);
        }
        let cap = self.is_clipped.then(|| Losses::cap(losses.reference));
        if cap.is_some() {
            losses.capped = objective(model, rows, self.terms, cap)?;
        }
        let (_, good) = lowest(model, self.good, |model| objective(model, rows, self.terms, cap))?;
        losses.reference = losses.reference.max(good);
        Ok(losses)
    }
}

/// The one of `candidates` that gives the model the lowest objective on `rows`, and that objective.
pub fn best_of<'a, M: Model>(
    model: &mut M,
    candidates: &[&'a [f64]],
    rows: &dyn Source<M::Scalar>,
    terms: Terms,
) -> Result<(&'a [f64], f64)> {
    lowest(model, candidates, |model| objective(model, rows, terms, None))
}

fn lowest<'a, M: Model>(
    model: &mut M,
    candidates: &[&'a [f64]],
    measure: impl Fn(&M) -> Result<f64>,
) -> Result<(&'a [f64], f64)> {
    let mut best = (candidates[0], f64::NAN);
    for &params in candidates {
        let loss = with_all_params(model, params, &measure)?;
        if loss < best.1 || best.1.is_nan() {
            best = (params, loss);
        }
    }
    Ok(best)
}

/// The objective, in which no row's loss counts for more than any `cap`.
fn objective<M: Model>(
    model: &M,
    rows: &dyn Source<M::Scalar>,
    terms @ Terms { criterion, .. }: Terms,
    cap: Option<f64>,
) -> Result<f64> {
    let loss = mean_over(model, rows, criterion, &CappedLoss { criterion, cap }, 0)?.value(0);
    Ok(loss + terms.penalty_value(&params_of(model)[..model.n_penalized()]))
}

struct CappedLoss<'a> {
    criterion: Criterion<'a>,
    cap: Option<f64>,
}

impl BlockLoss for CappedLoss<'_> {
    fn n_params(&self) -> usize {
        self.criterion.n_params()
    }

    fn evaluate(&self, outputs: &mut [f64], targets: &[f64], values: &mut [f64]) {
        self.criterion.evaluate_block(outputs, targets, values);
        if let Some(cap) = self.cap {
            values.iter_mut().for_each(|value| *value = value.min(cap));
        }
    }
}

/// The mean loss of predicting `constant` for all of `rows`.
fn constant_loss<T: Real>(
    rows: &dyn Source<T>,
    criterion: Criterion,
    constant: f64,
) -> Result<f64> {
    let scorer = ConstantModel { prediction: constant, n_outputs: criterion.n_outputs() };
    let mut sums = Sums::new(0);
    let mut scratch = Scratch::default();
    rows.scan(&mut |chunk| {
        accumulate(&scorer, &criterion, chunk.batch_in_place(), &mut sums, &mut scratch);
        Ok(())
    })?;
    Ok(sums.into_means(rows)?.value(0))
}

struct ConstantModel {
    prediction: f64,
    n_outputs: usize,
}

impl<T: Real> Scorer<T> for ConstantModel {
    fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    fn forward(&self, _: Matrix<T>, _: Rows, outputs: &mut [f64]) {
        outputs.fill(self.prediction);
    }

    /// It has no parameters.
    fn backward(&self, _: Matrix<T>, _: Rows, _: &[f64], _: &mut [f64]) {}
}
