//! The range of penalties that matters for some data.

use crate::auto::Auto;
use crate::data::{ColumnMoments, Dataset, Mapped, Source};
use crate::error::Result;
use crate::kernel::Real;
use crate::model::{Layout, LinearModel, Model, params_mut_of, params_of};
use crate::objective::penalty::Penalty;
use crate::objective::{Criterion, Limit, Terms};
use crate::optimizer::Optimizer;
use crate::portable::*;

/// The number of penalties on an L1 path, as in glmnet.
const L1_PENALTIES: usize = 100;
/// The last L1 penalty as a fraction of the first, on data with more rows than columns.
const L1_TALL: f64 = 1e-4;
/// The same fraction on data with more columns than rows.
const L1_WIDE: f64 = 1e-2;
/// The first L1 penalty exceeds the steepest slope by this fraction, so that rounding frees no weight.
const L1_MARGIN: f64 = 1e-6;
/// L2 penalties per factor of ten. The validation loss hardly changes over a factor of two.
const L2_PER_DECADE: f64 = 4.0;
/// The first L2 penalty, as a multiple of the curvature of all columns together. It leaves little
/// of any weight.
const L2_STRONGEST: f64 = 10.0;
/// The last L2 penalty, as a fraction of the curvature that one row gives a typical column.
/// Collinear columns can need one this small.
const L2_FAINTEST: f64 = 1e-5;
/// The same for a classifier. Under a smaller penalty, separable classes only grow overconfident.
const L2_FAINTEST_FOR_CLASSES: f64 = 1e-3;
/// An L1 path goes low enough for a column whose standard deviation is this many times the smallest.
const L1_REACH: f64 = 30.0;
/// The same for an L2 path.
const L2_REACH: f64 = 100.0;
/// The most penalties on a path, which bounds its time.
const MAX_PENALTIES: usize = 300;
/// A column whose variance is below this fraction of its squared mean does not lengthen a path.
const NEARLY_CONSTANT: f64 = 1e-12;
/// A path that has to go on does so by this factor.
const EXTENSION: f64 = 1e-2;

/// Which of the two penalties a path varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Varied {
    L1,
    L2,
}

/// How the loss behaves at the best model that has no penalised weights.
struct AtConstant {
    rows: f64,
    /// The size of each column's steepest slope over all outputs, for a penalty factor of 1.
    slopes: Vec<f64>,
    /// The loss's mean curvature, for the predictions that have the least and the most.
    curvatures: [f64; 2],
}

impl AtConstant {
    /// `centres` holds what the intercept takes out of each column.
    fn measure<T: Real>(
        data: &dyn Source<T>,
        untrained: LinearModel<T>,
        terms: Terms,
        centres: &[f64],
    ) -> Result<Self> {
        let criterion = terms.criterion;
        let model = best_constant(untrained, data, terms)?;
        let (layout, n_outputs) = (Layout { intercept: true, ..model.layout() }, model.n_outputs());
        let mut outputs = vec![0.0; n_outputs];
        let is_softmax = matches!(criterion, Criterion::Softmax(_));
        let mut second = vec![0.0; if is_softmax { 0 } else { n_outputs * n_outputs }];
        let mut gradient = vec![0.0; layout.n_params()];
        let mut curvatures = vec![0.0; layout.outputs];
        let mut totals = [0.0; 5];
        data.scan(&mut |chunk| {
            let batch = chunk.batch();
            for row in batch.present() {
                let (targets, weight) = (batch.targets_of(row), batch.weight(row));
                model.forward(batch.row(row), outputs.as_mut_slice().into());
                criterion.add_offset(&mut outputs, batch.offset(row));
                criterion.curvatures(&outputs, targets, &mut second);
                for (sum, own) in curvatures.iter_mut().zip(second.iter().step_by(n_outputs + 1)) {
                    *sum += weight * own.abs();
                }
                let loss = criterion.evaluate(&mut outputs, targets);
                let derivatives = &mut outputs[..layout.outputs];
                let square: f64 = derivatives.iter().map(|slope| slope * slope).sum();
                let row_totals =
                    [1.0, f64::from(loss < 0.0), weight, weight * loss, weight * square];
                totals.iter_mut().zip(row_totals).for_each(|(total, term)| *total += term);
                derivatives.iter_mut().for_each(|derivative| *derivative *= weight);
                layout.backward_row(batch.row(row), derivatives, &mut gradient);
            }
            Ok(())
        })?;
        for sums in [&mut totals[..], &mut gradient, &mut curvatures] {
            data.all_reduce(sums)?;
        }
        let [rows, negative_rows, weight, loss, square_slope] = totals;

        let (weights, intercepts) = gradient.split_at(layout.n_weights());
        let steepest = |column: usize| {
            let pull = |(output, intercept): (usize, &f64)| {
                let at = output * layout.width + column;
                // An intercept at its bound takes nothing out.
                let is_centred = terms.limit(layout.n_weights() + output) == Limit::NONE;
                let slope =
                    weights[at] - if is_centred { centres[column] * intercept } else { 0.0 };
                let limit = terms.limit(at);
                let is_held = limit.factor == 0.0 || limit.blocks(limit.clamp(0.0), slope);
                if is_held { 0.0 } else { slope.abs() / limit.factor }
            };
            intercepts.iter().enumerate().map(pull).fold(0.0, f64::max) / weight
        };
        // A parabola with a minimum of zero has this curvature, given its value and slope. That serves a
        // kinked loss too. A loss that may have no such minimum has to be asked for its own.
        let of_parabola = square_slope / (2.0 * loss.abs());
        let asks = negative_rows > 0.0 || matches!(criterion, Criterion::Vector(_));
        let of_output = |sum: &f64| {
            Some(sum / weight).filter(|own| asks && own.is_normal()).unwrap_or(of_parabola)
        };
        let by_output = curvatures.iter().map(of_output);
        let curvatures =
            [by_output.clone().fold(f64::INFINITY, f64::min), by_output.fold(0.0, f64::max)];
        Ok(Self { rows, slopes: (0..layout.width).map(steepest).collect(), curvatures })
    }
}

/// The penalties of a path, from the strongest.
pub fn from_data<T: Real>(
    varied: Varied,
    untrained: LinearModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Vec<f64>> {
    let layout = untrained.layout();
    let ColumnMoments { mut means, variances: mut by_column, .. } = ColumnMoments::measure(data)?;
    if !layout.intercept {
        // Nothing takes out a column's mean, so it counts towards the column's size.
        for (variance, mean) in by_column.iter_mut().zip(&mut means) {
            *variance += core::mem::take(mean).powi(2);
        }
    }
    let AtConstant { rows, slopes, curvatures } =
        AtConstant::measure(data, untrained, terms, &means)?;

    let varying =
        || (0..layout.width).filter(|&j| by_column[j] > NEARLY_CONSTANT * means[j].powi(2));
    let least_variance = varying().map(|j| by_column[j]).fold(f64::INFINITY, f64::min);
    let mut variances: Vec<f64> = by_column.iter().copied().filter(|&own| own > 0.0).collect();
    variances.sort_by(f64::total_cmp);

    let (first, last, count) = match varied {
        Varied::L1 => {
            let first = (1.0 + L1_MARGIN) * slopes.iter().copied().fold(0.0, f64::max);
            let standardized_slope =
                varying().map(|j| slopes[j] / by_column[j].sqrt()).fold(0.0, f64::max);
            // Columns of a much smaller scale enter only at a much smaller penalty.
            let reach = Some(L1_REACH * least_variance.sqrt() * standardized_slope)
                .filter(|reach| *reach > 0.0);
            let ratio = if rows > variances.len() as f64 { L1_TALL } else { L1_WIDE };
            let last = ratio * reach.map_or(first, |reach| reach.min(first));
            (first, last, (L1_PENALTIES as f64 * (last / first).log(ratio)).round())
        }
        Varied::L2 => {
            let median = variances.get(variances.len() / 2).unwrap_or(&0.0);
            let typical = median.min(L2_REACH.powi(2) * least_variance);
            let faintest =
                if terms.criterion.suits_classes() { L2_FAINTEST_FOR_CLASSES } else { L2_FAINTEST };
            let factors =
                (0..layout.n_weights()).map(|at| terms.limit(at).factor).filter(|&own| own > 0.0);
            let (least, most) =
                (factors.clone().fold(f64::INFINITY, f64::min), factors.fold(0.0, f64::max));
            let first = L2_STRONGEST * curvatures[1] * variances.iter().sum::<f64>() / least;
            let last = faintest * curvatures[0] * typical / rows / most;
            (first, last, L2_PER_DECADE * (first / last).log10())
        }
    };
    let count = (count as usize).clamp(2, MAX_PENALTIES);
    // With nothing to explain, or nothing to explain it by, any penalty gives the same model.
    if !(first.is_normal() && last.is_normal()) {
        return Ok(vec![1.0]);
    }
    Ok((0..count).map(|at| first * (last / first).powf(at as f64 / (count - 1) as f64)).collect())
}

/// The penalties that follow a path of at least two `sizes`, at the same spacing.
pub fn extension(sizes: &[f64]) -> Vec<f64> {
    let last = sizes[sizes.len() - 1];
    let ratio = sizes[1] / sizes[0];
    let count = (EXTENSION.log(ratio).ceil() as usize).clamp(1, MAX_PENALTIES);
    (1..=count).map(|at| last * ratio.powi(at as i32)).take_while(|size| size.is_normal()).collect()
}

/// The best model whose penalised weights are all zero, or as near to that as their bounds allow.
fn best_constant<T: Real>(
    mut model: LinearModel<T>,
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<LinearModel<T>> {
    let n_weights = model.n_penalized();
    // There are no free weights for it to act on, but a penalty lets classes be absent.
    let terms = Terms { penalty: Penalty { l1: 0.0, l2: 1.0 }, ..terms };
    if let Some(limits) = terms.limits {
        let held = |at: usize| {
            let nearest = limits.of(at).clamp(0.0);
            (at, Limit::bounds(nearest..=nearest))
        };
        let limits = limits.and((0..n_weights).filter(|&at| limits.of(at).factor > 0.0).map(held));
        let terms = Terms { limits: Some(&limits), ..terms };
        Auto::new().fit(&mut model, data, &terms, Auto::MAX_EPOCHS)?.require_convergence()?;
        return Ok(model);
    }
    let bare = Mapped::of(data)
        .map(0, |chunk| Ok(Dataset { features: chunk.features.without_columns(), ..chunk }))?;
    let mut constant = LinearModel::<T>::new(0).for_loss(&terms);
    constant = if model.layout().intercept { constant } else { constant.without_intercept() };
    Auto::new().fit(&mut constant, &bare, &terms, Auto::MAX_EPOCHS)?.require_convergence()?;
    params_mut_of(&mut model)[n_weights..].copy_from_slice(params_of(&constant));
    Ok(model)
}
