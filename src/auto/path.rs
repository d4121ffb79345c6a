//! Fits along a path of penalties, each from the last (Friedman, Hastie and Tibshirani, 2010).

use super::choice::may_have_proof;
use super::compress::Compressed;
use super::optimizer::Auto;
use super::reduce::Reduced;
use super::solver::{Accuracy, Solver};
use crate::data::{Mapped, Source};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::loss::SquaredLoss;
use crate::model::{LinearModel, check_setup, params_mut_of};
use crate::objective::penalty::Penalty;
use crate::objective::{Objective, Terms};
use crate::optimizer::Optimizer;
use crate::portable::*;
use crate::stop::StopReason;

/// Shows `visit` the optimum under each of `penalties` in turn, in place of the penalty of `terms`. For a convex
/// problem, the data is prepared once, and curvature is kept from fit to fit.
pub(crate) fn follow<T: Real>(
    mut model: LinearModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
    penalties: &[Penalty],
    seed: u64,
    mut visit: impl FnMut(&LinearModel<T>) -> Result<()>,
) -> Result<()> {
    let Some(&penalty) = penalties.first() else { return Ok(()) };
    let terms = Terms { penalty, ..terms };
    let layout = model.layout();
    check_setup(&model, terms)?;
    let reduced = may_have_proof(terms).then(|| Reduced::new(Mapped::of(data), layout, terms));
    let Some(reduced) = reduced.transpose()?.filter(|rows| rows.survey.loss_shape.is_convex) else {
        return penalties.iter().try_for_each(|&penalty| {
            let terms = Terms { penalty, ..terms };
            Auto::new().fit(&mut model, data, &terms, Auto::MAX_EPOCHS)?.require_convergence()?;
            visit(&model)
        });
    };
    let mut publish = |params: &[f64]| {
        reduced.scatter(params, true, params_mut_of(&mut model));
        visit(&model)
    };
    match Compressed::new(&reduced, penalty)? {
        Some(small) => {
            // Those rows have the loss's own curvature in them.
            let rows = Reduced::new(
                Mapped::of(&small.rows),
                small.layout,
                Terms { penalty, ..SquaredLoss.terms() },
            )?;
            solve_each(&rows, penalties, seed, |weights| publish(&small.with_intercept(weights)))
        }
        None => solve_each(&reduced, penalties, seed, publish),
    }
}

fn solve_each<T: Real>(
    reduced: &Reduced<T>,
    penalties: &[Penalty],
    seed: u64,
    mut visit: impl FnMut(&[f64]) -> Result<()>,
) -> Result<()> {
    let start = vec![0.0; reduced.shape.n_params()];
    let survey = reduced.survey.clone();
    let problem = reduced.problem(penalties[0]);
    let mut solver =
        Solver::new(reduced.all_rows(), problem, survey, start, Accuracy::Default, seed)?;
    for (at, &penalty) in penalties.iter().enumerate() {
        if at > 0 {
            solver.set_penalty(penalty)?;
        }
        let ending =
            (0..Auto::MAX_EPOCHS).find_map(|_| solver.advance().transpose()).transpose()?;
        match ending.map_or(StopReason::EpochLimit, |ending| ending.stop) {
            stop if !stop.is_converged() => return Err(Error::NotConverged(stop)),
            _ => visit(&solver.point().params)?,
        }
    }
    Ok(())
}
