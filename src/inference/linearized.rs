//! Standard errors of any model, from the gradients of its outputs.
//!
//! With a row's Jacobian `J`, and the loss's slopes `s` and curvature `C`, the bread is `Σ w·JᵀCJ` and the
//! robust meat is `Σ w²·JᵀssᵀJ`. Both are taken to variables in which the bread is the identity. Each
//! change of variables is a triangular factor.

use nalgebra::{DMatrix, DVector};

use super::sums::{Estimator, KINKED, TOO_FEW_ROWS, vote_on_kinks};
use super::variables::transform;
use crate::auto::{Jacobian, RowLosses, with_present_rows};
use crate::data::{Batch, Source, scan_numbered};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::model::ErasedModel;
use crate::numeric::parallel;
use crate::numeric::triangle::{Pivot, RANK_TOLERANCE, Triangle};
use crate::objective::{Criterion, TargetCheck, Terms};
use crate::portable::*;

/// If a variable has less than this fraction of its curvature to itself, one pass may leave the errors
/// fewer than six correct digits. Differences of a loss's slopes are no more accurate.
pub const COLLINEAR: f64 = 1e-7;
/// One pass cannot tell a smaller fraction from rounding errors.
const UNRESOLVED: f64 = 1e-12;
/// A model may be this many standard errors from its optimum. Where there is none, it is 1 or more.
const NEAR_OPTIMUM: f64 = 0.9;
/// A step counts as nothing if it is within this many rounding errors.
const ROUNDING_ERRORS: f64 = 100.0;
/// An output of a user's loss has a kink if the loss is straight for this share of the rows.
const MOSTLY_STRAIGHT: f64 = 0.9;

pub const OFF_OPTIMUM: Error = Error::NoStandardErrors(
    "the model is not at the optimum of this data and loss; fit it with Auto",
);

#[derive(Clone, Debug)]
pub struct Linearized {
    /// The changes of variables, from the parameters on.
    roots: Vec<Triangle>,
    /// The covariance of the last variables.
    inner: DMatrix<f64>,
    /// The directions in which the parameters can move without changing the objective.
    nulls: Vec<Vec<f64>>,
    /// The square root of each parameter's curvature, which gives its unit.
    sizes: Vec<f64>,
    at_bounds: Vec<usize>,
}

/// The sums over all rows, with the L2 penalty.
struct JacobianSums {
    hessian: DMatrix<f64>,
    /// The same with every row's curvature made positive.
    magnitude: DMatrix<f64>,
    /// Without the dispersion.
    meat: DMatrix<f64>,
    gradient: Vec<f64>,
    pearson: f64,
    rows: f64,
}

#[derive(Clone, Copy)]
struct JacobianPass<'a, T> {
    estimator: Estimator,
    model: &'a dyn ErasedModel<T>,
    terms: Terms<'a>,
    /// A change of variables to make in each row, before any products are formed.
    whitening: Option<&'a Triangle>,
}

impl Linearized {
    pub fn new<T: Real>(
        estimator: Estimator,
        model: &dyn ErasedModel<T>,
        data: &dyn Source<T>,
        terms: Terms,
    ) -> Result<Self> {
        let params = Vec::from_iter(model.values().iter().map(|param| param.widen()));
        let limit = |at: usize| terms.limit(at).rounded::<T>();
        if (0..params.len()).any(|at| limit(at).clamp(params[at]) != params[at]) {
            return Err(OFF_OPTIMUM);
        }
        let pass = JacobianPass { estimator, model, terms, whitening: None };
        let mut sums = pass.measure(data)?;
        let mut found = Self {
            roots: Vec::new(),
            inner: DMatrix::zeros(0, 0),
            nulls: Vec::new(),
            sizes: sums.magnitude.diagonal().iter().map(|own| own.max(0.0).sqrt()).collect(),
            at_bounds: (0..params.len())
                .filter(|&at| [limit(at).low, limit(at).high].contains(&params[at]))
                .collect(),
        };
        let is_held = Vec::from_iter(
            (0..params.len()).map(|at| limit(at).blocks(params[at], sums.gradient[at])),
        );
        let first =
            factor(&sums.magnitude, |at, whole, left| !is_held[at] && left > UNRESOLVED * whole);
        match found.whiten_rows(pass, data, &first, &is_held)? {
            Some(whitened) => sums = whitened,
            None => found.add_root(first, &mut sums, |at| is_held[at]),
        }

        // The magnitude is now the identity. Where the bread is far smaller, the loss ignores a direction.
        let mut is_saddle = false;
        let last = factor(&sums.hessian, |_, _, left| {
            is_saddle |= left < -COLLINEAR.sqrt();
            left > COLLINEAR
        });
        let was_dropped = Vec::from_iter(sums.magnitude.diagonal().iter().map(|&own| own == 0.0));
        let rank = (0..last.size).filter(|&at| last.diagonal(at) > 0.0).count();
        found.add_root(last, &mut sums, |at| was_dropped[at]);

        let n_predictions = terms.criterion.n_outputs() - terms.criterion.n_params();
        let free_rows = sums.rows - (rank / n_predictions) as f64;
        if free_rows <= 0.0 {
            return Err(TOO_FEW_ROWS);
        }
        let has_dispersion = estimator == Estimator::ModelBased
            && matches!(terms.criterion, Criterion::Scalar(loss) if loss.has_dispersion());
        found.inner = sums.meat * if has_dispersion { sums.pearson / free_rows } else { 1.0 };
        let is_off = found.is_off_optimum(sums.gradient, &params, T::default_epsilon().widen());
        if is_saddle || is_off { Err(OFF_OPTIMUM) } else { Ok(found) }
    }

    /// Sums of products lose twice as many digits as the gradients themselves would. If the `first` factor
    /// shows that this matters, a second pass applies that factor to each row. It gives `None` if there is
    /// no need for that, or if the data cannot be read again.
    fn whiten_rows<T: Real>(
        &mut self,
        pass: JacobianPass<T>,
        data: &dyn Source<T>,
        first: &Triangle,
        is_held: &[bool],
    ) -> Result<Option<JacobianSums>> {
        let free =
            Vec::from_iter((0..first.size).filter(|&at| !is_held[at] && self.sizes[at] > 0.0));
        if free.iter().all(|&at| (first.diagonal(at) / self.sizes[at]).powi(2) > COLLINEAR) {
            return Ok(None);
        }
        // A variable that was dropped becomes what the earlier ones leave of it. That is nothing if it is
        // within the rounding of their terms.
        let mut whitening = first.clone();
        let mut least = vec![0.0; first.size];
        for &at in free.iter().filter(|&&at| first.diagonal(at) == 0.0) {
            let terms: f64 = first
                .null_direction(at)
                .iter()
                .zip(&self.sizes)
                .map(|(part, size)| part.abs() * size)
                .sum();
            whitening.row_mut(at)[at] = terms;
            least[at] = (ROUNDING_ERRORS * RANK_TOLERANCE).powi(2);
        }
        let mut sums = match (JacobianPass { whitening: Some(&whitening), ..pass }).measure(data) {
            Err(Error::Exhausted) => return Ok(None),
            sums => sums?,
        };
        let second =
            factor(&sums.magnitude, |at, whole, left| left > least[at].max(UNRESOLVED * whole));
        self.add_nulls(&whitening, |at| is_held[at]);
        self.roots.push(whitening);
        self.add_root(second, &mut sums, |at| free.binary_search(&at).is_err());
        Ok(Some(sums))
    }

    /// Takes the `sums` to the variables of one more factor.
    fn add_root(
        &mut self,
        root: Triangle,
        sums: &mut JacobianSums,
        is_known: impl Fn(usize) -> bool,
    ) {
        self.add_nulls(&root, is_known);
        for matrix in [&mut sums.hessian, &mut sums.magnitude, &mut sums.meat] {
            transform(matrix, |vector| root.solve_transposed(vector));
        }
        root.solve_transposed(&mut sums.gradient);
        self.roots.push(root);
    }

    /// Notes the direction of each variable that the next factor drops, unless that is known already.
    fn add_nulls(&mut self, root: &Triangle, is_known: impl Fn(usize) -> bool) {
        for at in (0..root.size).filter(|&at| root.diagonal(at) == 0.0 && !is_known(at)) {
            let mut direction = root.null_direction(at);
            self.make_params(&mut direction);
            let leading = self.leading_term(&direction);
            self.drop_rounding(&mut direction, leading);
            self.nulls.push(direction);
        }
    }

    fn leading_term(&self, direction: &[f64]) -> f64 {
        direction
            .iter()
            .zip(&self.sizes)
            .fold(0.0, |most, (part, size)| most.max(part.abs() * size))
    }

    fn drop_rounding(&self, direction: &mut [f64], leading_term: f64) {
        for (part, &size) in direction.iter_mut().zip(&self.sizes) {
            if size > 0.0 && part.abs() * size < COLLINEAR * leading_term {
                *part = 0.0;
            }
        }
    }

    fn make_params(&self, variables: &mut [f64]) {
        self.roots.iter().rev().for_each(|root| root.solve(variables));
    }

    /// Whether Newton's step, from this `gradient` in the last variables, is long beside the errors.
    fn is_off_optimum(&self, gradient: Vec<f64>, params: &[f64], epsilon: f64) -> bool {
        let terms: f64 =
            params.iter().zip(&self.sizes).map(|(param, size)| param.abs() * size).sum();
        let rounding = ROUNDING_ERRORS * epsilon * terms;
        let is_resolved = kernel::norm(&gradient) > rounding;
        let mut step = gradient;
        self.make_params(&mut step);
        let variances = self.of_params().diagonal();
        // The robust error is zero for a parameter that a single row fixes.
        let is_far = |at: usize| {
            step[at].abs()
                > (NEAR_OPTIMUM * variances[at].max(0.0).sqrt())
                    .max(epsilon.sqrt() * params[at].abs())
        };
        is_resolved && (0..params.len()).any(is_far)
    }

    fn of_params(&self) -> DMatrix<f64> {
        let mut matrix = self.inner.clone();
        transform(&mut matrix, |variables| self.make_params(variables));
        matrix
    }

    /// The covariance of the parameters after two linear maps. The first chooses among parameters that
    /// predict alike, and the second changes their units. It is NaN for those that have no error.
    pub fn matrix(
        &self,
        settle: &dyn Fn(&mut [f64]),
        rescale: &dyn Fn(&mut [f64]),
    ) -> DMatrix<f64> {
        let mut matrix = self.of_params();
        transform(&mut matrix, |params| [settle, rescale].iter().for_each(|map| map(params)));
        let mut lacks_error = self.at_bounds.clone();
        for mut direction in self.nulls.iter().cloned() {
            let leading = self.leading_term(&direction);
            settle(&mut direction);
            self.drop_rounding(&mut direction, leading);
            rescale(&mut direction);
            lacks_error.extend((0..direction.len()).filter(|&at| direction[at] != 0.0));
        }
        for at in lacks_error {
            matrix.fill_row(at, f64::NAN);
            matrix.fill_column(at, f64::NAN);
        }
        matrix
    }

    /// The delta method: the error of a function of the parameters that has this `gradient`.
    pub fn error_along(&self, gradient: &[f64]) -> f64 {
        let changes_along = |null: &Vec<f64>| {
            let terms: f64 =
                null.iter().zip(gradient).map(|(part, slope)| (part * slope).abs()).sum();
            kernel::dot(null, gradient).abs() > COLLINEAR.sqrt() * terms
        };
        if self.nulls.iter().any(changes_along) {
            return f64::NAN;
        }
        let mut z = DVector::from_column_slice(gradient);
        self.roots.iter().for_each(|root| root.solve_transposed(z.as_mut_slice()));
        let variance = z.dot(&(&self.inner * &z));
        if variance < 0.0 { 0.0 } else { variance.sqrt() }
    }
}

/// The Cholesky factor of `matrix`. `keeps` gets a variable's number, its diagonal entry, and what the
/// earlier variables leave of that.
fn factor(matrix: &DMatrix<f64>, mut keeps: impl FnMut(usize, f64, f64) -> bool) -> Triangle {
    Triangle::of_symmetric(matrix)
        .factor(|at, whole, left| if keeps(at, whole, left) { Pivot::Keep } else { Pivot::Drop })
}

impl<T: Real> JacobianPass<'_, T> {
    /// The lengths of three matrices, the gradient, the straight rows of each output, and Pearson's χ².
    fn lengths(self) -> [usize; 6] {
        let stride = Triangle::stride_for(self.model.values().len());
        [
            stride * stride,
            stride * stride,
            stride * stride,
            stride,
            self.terms.criterion.n_outputs(),
            1,
        ]
    }

    fn split(self, mut sums: &mut [f64]) -> [&mut [f64]; 6] {
        self.lengths().map(|len| sums.split_off_mut(..len).unwrap_or_default())
    }

    fn measure(self, data: &dyn Source<T>) -> Result<JacobianSums> {
        let (criterion, size) = (self.terms.criterion, self.model.values().len());
        let mut sums = vec![0.0; self.lengths().iter().sum()];
        let mut targets = TargetCheck::new(criterion);
        let mut kink_votes = None;
        scan_numbered(data, self.model.sizes().n_features, |chunk, first_row| {
            targets.add(chunk.batch(), first_row)?;
            with_present_rows(chunk, |rows| {
                kink_votes =
                    kink_votes.or_else(|| (rows.len() > 0).then(|| vote_on_kinks(criterion, rows)));
                let parts = parallel::parts(rows.len().saturating_mul(size * size), sums.len());
                let part = parallel::sum(rows.len(), parts, |range| self.sum(rows.slice(range)));
                kernel::add_scaled(&mut sums, 1.0, &part);
            });
            Ok(())
        })?;
        let mut totals = [targets.rows as f64, targets.weight, kink_votes.unwrap_or(0.0)];
        data.all_reduce(&mut totals)?;
        data.all_reduce(&mut sums)?;
        let [rows, weight, kink_votes] = totals;
        let is_finite = kernel::all_finite(&sums);
        let [hessian, excess, meat, gradient, straight, pearson] = self.split(&mut sums);
        if rows == 0.0 {
            return Err(Error::Empty);
        } else if kink_votes > 0.0
            || straight.iter().any(|&straight| straight > MOSTLY_STRAIGHT * rows)
        {
            return Err(KINKED);
        } else if !is_finite {
            return Err(Error::Overflow);
        }

        let stride = gradient.len();
        let [hessian, excess, meat] = [hessian, excess, meat]
            .map(|upper| DMatrix::from_fn(size, size, |i, j| upper[i.min(j) * stride + i.max(j)]));
        let meat = if self.estimator == Estimator::Robust { meat } else { hessian.clone() };
        let (ridge, mut slopes) = self.penalty(weight);
        kernel::add_scaled(&mut slopes, 1.0, &gradient[..size]);
        let hessian = hessian + ridge;
        Ok(JacobianSums {
            magnitude: excess + &hessian,
            hessian,
            meat,
            gradient: slopes,
            pearson: pearson[0],
            rows,
        })
    }

    /// The L2 penalty's Hessian and gradient, for rows of this total `weight`.
    fn penalty(self, weight: f64) -> (DMatrix<f64>, Vec<f64>) {
        let (params, n_penalized) = (self.model.values(), self.model.sizes().n_penalized);
        let own =
            |at: usize| if at < n_penalized { weight * self.terms.penalty_of(at).l2 } else { 0.0 };
        let mut ridge = DMatrix::from_diagonal(&DVector::from_fn(params.len(), |at, _| own(at)));
        let mut slopes = Vec::from_iter((0..params.len()).map(|at| own(at) * params[at].widen()));
        if let Some(root) = self.whitening {
            transform(&mut ridge, |vector| root.solve_transposed(vector));
            root.solve_transposed(&mut slopes);
        }
        (ridge, slopes)
    }

    /// The sums of `rows`, which all have weight.
    fn sum(self, rows: Batch<T>) -> Vec<f64> {
        let (criterion, n_outputs) = (self.terms.criterion, self.terms.criterion.n_outputs());
        let mut sums = kernel::zeroed(self.lengths().iter().sum());
        let [hessian, excess, meat, gradient, straight, pearson] = self.split(&mut sums);
        let (mut jacobian, mut losses, mut spare) =
            (Jacobian::default(), RowLosses::default(), Vec::new());
        jacobian.prepare(self.model, rows, self.whitening.is_none());
        for block in rows.blocks(jacobian.block_rows()) {
            jacobian.measure(self.model, block, &mut losses.outputs);
            if let Some(root) = self.whitening {
                jacobian
                    .values
                    .chunks_mut(jacobian.stride)
                    .for_each(|own| root.solve_transposed(&mut own[..root.size]));
            }
            losses.evaluate(criterion, block);
            for (at, slope) in losses.slopes.iter().enumerate() {
                let curvature = &mut losses.curvatures[at * n_outputs + at % n_outputs];
                match (criterion, self.estimator) {
                    (Criterion::Scalar(loss), Estimator::ModelBased) => {
                        *curvature =
                            loss.expected_curvature(losses.outputs[at]).unwrap_or(*curvature);
                        pearson[0] += if *slope == 0.0 {
                            0.0
                        } else {
                            block.weight(at) * slope * slope / *curvature
                        };
                    }
                    (Criterion::Vector(_), _) => {
                        straight[at % n_outputs] += f64::from(*curvature == 0.0 && *slope != 0.0)
                    }
                    _ => {}
                }
            }
            losses.weigh(block);
            jacobian.add_gradient(&losses.slopes, gradient);
            jacobian.add_products(&losses.curvatures, hessian);
            if losses.excess_to_magnitude(n_outputs, &mut spare) {
                jacobian.add_products(&spare, excess);
            }
            if self.estimator == Estimator::Robust {
                spare.clear();
                for slopes in losses.slopes.chunks(n_outputs) {
                    slopes
                        .iter()
                        .for_each(|first| spare.extend(slopes.iter().map(|second| first * second)));
                }
                jacobian.add_products(&spare, meat);
            }
        }
        sums
    }
}
