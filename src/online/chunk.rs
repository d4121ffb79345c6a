//! A short chunk of a long stream.
//!
//! An epoch copies the learner, so that it can be undone, and it ends with an audit. That takes as long
//! as thousands of steps. A short chunk is therefore checked beforehand, and then learned by single steps.

use super::learner::{OnlineLearner, check_sizes, step};
use crate::data::{Batch, Source};
use crate::error::Result;
use crate::model::{Model, linear_form, params_of};
use crate::numeric::shuffle::{generator, shuffle};
use crate::objective::{Objective, TargetCheck, Terms};
use crate::optimizer::driver::Stochastic;
use crate::optimizer::report::Epoch;
use crate::portable::*;

/// An epoch's own work costs about as much as this many steps, at worst.
const SHORT_ROWS: usize = 1 << 15;
/// A chunk is short only if the learner has had this many times its rows. A larger part of all that it
/// knows deserves the audit.
const EARLIER_CHUNKS: u64 = 4;

/// Learns `data` by single steps, if it is a short chunk.
pub fn learn_if_short<M: Model>(
    driver: &mut Stochastic<OnlineLearner>,
    model: &mut M,
    data: &dyn Source<M::Scalar>,
    loss: &dyn Objective,
) -> Option<Result<Epoch>> {
    let rows = short_chunk(driver, model, data, loss.terms())?;
    Some(step_through(driver, model, rows, loss))
}

/// The rows of `data`, if they are few and no step can refuse them. Any error is left to an epoch.
fn short_chunk<'a, M: Model>(
    driver: &Stochastic<OnlineLearner>,
    model: &M,
    data: &'a dyn Source<M::Scalar>,
    terms: Terms,
) -> Option<Batch<'a, M::Scalar>> {
    let chunk = data.in_memory().filter(|_| data.n_workers() == 1 && !data.is_repeat())?;
    let state = driver.state();
    let is_short = chunk.n_rows() < SHORT_ROWS
        && EARLIER_CHUNKS * chunk.n_rows() as u64 <= state.posterior.as_ref()?.common().totals.rows
        && !state.expects_same_rows
        && linear_form(model)?.is_plain
        && !driver.imprint.shows_edit(model);
    let rows = is_short.then(|| chunk.batch())?;
    let mut targets = TargetCheck::new(terms.criterion);
    chunk.features.check_width(model.n_features()).ok()?;
    targets.add(rows, 0).ok()?;
    check_sizes(rows, chunk.features.largest).ok()?;
    let total_weight = driver.progress.counts.seen.weight + targets.weight;
    (targets.rows > 0 && total_weight.is_finite()).then_some(rows)
}

/// Takes a step for each of `rows`, in the order that an epoch would have.
fn step_through<M: Model>(
    driver: &mut Stochastic<OnlineLearner>,
    model: &mut M,
    rows: Batch<M::Scalar>,
    loss: &dyn Objective,
) -> Result<Epoch> {
    let mut order = Vec::from_iter(rows.present());
    if driver.shuffle {
        shuffle(&mut order, &mut generator(driver.seed, driver.progress.counts.epochs));
    }
    let wild_before = driver.state().wild_rows;
    let (mut total, mut total_weight) = (0.0, 0.0);
    for &at in &order {
        let weight = rows.weight(at);
        total += weight
            * step(driver, model, (rows.row_with_offset(at), rows.target(at), weight), loss)?;
        total_weight += weight;
    }
    driver.progress.counts.epochs += 1;
    let penalty = loss.terms().penalty_value(&params_of(model)[..model.n_penalized()]);
    Ok(Epoch {
        limited_rows: driver.state().wild_rows.saturating_sub(wild_before),
        ..Epoch::new(total / total_weight + penalty, order.len() as u64)
    })
}
