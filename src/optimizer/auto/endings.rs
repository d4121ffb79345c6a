//! Endings that a relative duality gap cannot see, because the minimum is zero or is not attained.

use super::population::Population;
use super::surface::{Point, Surface};
use super::survey::Survey;
use crate::error::Result;
use crate::kernel::Real;
use crate::objective::Criterion;
use crate::stop::StopReason;

/// Whether blowing up the unpenalised parameters takes the objective to zero. It asks the sample
/// first, which is cheap and nearly always says no.
pub(super) fn has_no_optimum<T: Real>(
    surface: Surface,
    survey: &Survey,
    point: &Point,
    populations: [&Population<T>; 2],
) -> Result<Option<StopReason>> {
    let unpenalized = surface.terms.penalty.is_zero();
    let reason = match surface.terms.criterion.is_classifier() {
        _ if survey.one_class && (unpenalized || surface.layout.intercept) => StopReason::OneClass,
        true if unpenalized => StopReason::Separable,
        _ => return Ok(None),
    };
    let mut far: Vec<f64> = point.params.iter().map(|param| 1e12 * param).collect();
    if !unpenalized {
        far[..surface.layout.n_weights()].fill(0.0);
    }
    let (exact, distinct) =
        (Surface { smoothing: 0.0, ..surface }, populations[0].rows < populations[1].rows);
    for population in &populations[usize::from(!distinct)..] {
        if exact.evaluate(population, far.clone())?.objective != 0.0 {
            return Ok(None);
        }
    }
    Ok(Some(reason))
}

/// Whether the objective is no more than an error in the last three or four digits of the
/// predictions would cause, at a precision of `epsilon`.
pub(super) fn is_exact_fit<T: Real>(
    surface: Surface,
    survey: &Survey,
    point: &Point,
    data: &Population<T>,
    epsilon: f64,
) -> Result<bool> {
    let Criterion::Scalar(loss) = surface.terms.criterion else { return Ok(false) };
    let (weights, intercept) = point.params.split_at(surface.layout.width);
    let floor = data.mean(1, 40, |batch, floor| {
        surface.for_each_row(&point.params, batch, |row, outputs, target, weight| {
            let terms = row.iter().map(|(j, x)| (x.widen() * weights[j]).abs());
            let size: f64 = terms.chain(intercept.iter().map(|bias| bias.abs())).sum();
            // Where large terms cancel, their rounding is no excuse for a visible error.
            let invisible = (1e-5 * survey.target_spread).max(2.0 * f64::EPSILON * target.abs());
            let error = (4096.0 * epsilon * size).min(invisible);
            let at = |shift: f64| loss.value(outputs[0] + shift, target);
            floor[0] += weight * (at(error) + at(-error) - 2.0 * at(0.0));
        });
    })?;
    Ok(!loss.is_binary() && point.objective.abs() <= floor[0])
}
