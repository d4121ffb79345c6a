//! The one pass over the data, which sums the two matrices of the sandwich `H⁻¹MH⁻¹`.
//!
//! With a row's variables `z` and weight `w`, the *bread* is `H = Σ w·ℓ″·zzᵀ` plus the penalty. The
//! *meat* is the covariance of the gradient. The robust estimate has `M = Σ (w·ℓ′)²·zzᵀ`. The
//! model-based one puts the expected curvature in `H`, and has `M = φ·Σ w·ℓ″·zzᵀ` for a dispersion `φ`.

use nalgebra::{DMatrix, DVector};

use super::variables::{Centring, RowVariables, transform};
use crate::data::{Batch, Source, scan_numbered};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::loss::{into_probabilities, probe};
use crate::model::{Layout, Linear};
use crate::numeric::parallel;
use crate::numeric::shuffle::random_at;
use crate::objective::{Criterion, TargetCheck, Terms};
use crate::portable::*;

/// The number of random sums of the rows. It is most unlikely that all of them miss a direction.
const SKETCHES: usize = 4;
/// The loss is probed for a kink at this many targets.
const PROBED_ROWS: usize = 8;

pub const KINKED: Error = Error::NoStandardErrors(
    "the loss has a kink, and so no second derivative; use a smooth loss, such as Huber's or the logistic",
);
pub const TOO_FEW_ROWS: Error = Error::NoStandardErrors("there are no more rows than coefficients");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimator {
    Robust,
    ModelBased,
}

pub struct SandwichSums {
    pub centring: Centring,
    /// It includes the L2 penalty, as the gradient does.
    pub hessian: DMatrix<f64>,
    pub gradient: DVector<f64>,
    /// Each column is a sum of one output's `z` over the rows, with random factors.
    pub sketches: DMatrix<f64>,
    /// Without the dispersion.
    meat: DMatrix<f64>,
    rows: f64,
    /// Pearson's χ², if there is a dispersion to estimate.
    pearson: Option<f64>,
}

/// What a pass works with.
#[derive(Clone, Copy)]
struct SandwichPass<'a> {
    estimator: Estimator,
    model: Linear<'a, f64>,
    criterion: Criterion<'a>,
}

impl SandwichSums {
    /// `data` has been through the model's basis.
    pub fn measure<T: Real>(
        estimator: Estimator,
        layout: Layout,
        params: &[f64],
        data: &dyn Source<T>,
        terms: Terms,
    ) -> Result<Self> {
        let pass = SandwichPass {
            estimator,
            model: Linear { layout, params },
            criterion: terms.criterion,
        };
        let mut own: Option<Centring> = None;
        let mut sums = vec![0.0; pass.n_sums()];
        let mut targets = TargetCheck::new(terms.criterion);
        let mut kink_votes = 0.0;
        scan_numbered(data, layout.width, |chunk, first_row| {
            let batch = chunk.batch();
            targets.add(batch, first_row)?;
            if let Some(first) = batch.present().next() {
                let centring = own.get_or_insert_with(|| {
                    kink_votes = vote_on_kinks(terms.criterion, batch);
                    Centring::around(layout, batch.row(first))
                });
                let row_work = ((batch.matrix.row_size() + 1) * layout.outputs).saturating_pow(2);
                let parts = parallel::parts(batch.len().saturating_mul(row_work), sums.len());
                let part = parallel::sum(batch.len(), parts, |rows| {
                    pass.sum(centring, batch.slice(rows.clone()), first_row + rows.start)
                });
                kernel::add_scaled(&mut sums, 1.0, &part);
            }
            Ok(())
        })?;

        // Each worker has measured from its own first row, so they agree on the mean of those.
        let has_rows = f64::from(own.is_some());
        let own = own.unwrap_or_else(|| Centring::new(layout, vec![0.0; layout.width]));
        let mut totals = [targets.rows as f64, targets.weight, kink_votes, has_rows];
        let mut origin = own.origin.clone();
        data.all_reduce(&mut totals)?;
        data.all_reduce(&mut origin)?;
        let [rows, weight, kink_votes, workers] = totals;
        if rows == 0.0 {
            return Err(Error::Empty);
        } else if kink_votes > 0.0 {
            return Err(KINKED);
        }
        origin.iter_mut().for_each(|origin| *origin /= workers);
        let mut sums = pass.unpack(sums, own, rows);
        sums.join_workers(data, origin)?;
        sums.add_penalty(weight * terms.penalty.l2, params);
        let is_finite =
            |matrix: &DMatrix<f64>| kernel::first_non_finite(matrix.as_slice()).is_none();
        if is_finite(&sums.hessian) && is_finite(&sums.meat) {
            Ok(sums)
        } else {
            Err(Error::Overflow)
        }
    }

    /// The meat, for a model with `rank` free parameters.
    pub fn meat(&self, rank: usize) -> Result<DMatrix<f64>> {
        let free_rows = self.rows - (rank / self.centring.layout.outputs) as f64;
        if free_rows <= 0.0 {
            return Err(TOO_FEW_ROWS);
        }
        Ok(&self.meat * self.pearson.map_or(1.0, |pearson| pearson / free_rows))
    }

    fn join_workers<T: Real>(&mut self, data: &dyn Source<T>, origin: Vec<f64>) -> Result<()> {
        let Self { centring, hessian, gradient, sketches, meat, pearson, .. } = self;
        let move_origin = |sum: &mut [f64]| centring.move_origin(sum, &origin);
        for matrix in [hessian, meat] {
            transform(matrix, move_origin);
            data.all_reduce(matrix.as_mut_slice())?;
        }
        for sum in [gradient.as_mut_slice(), sketches.as_mut_slice()] {
            move_origin(sum);
            data.all_reduce(sum)?;
        }
        data.all_reduce(pearson.as_mut_slice())?;
        *centring = Centring::new(centring.layout, origin);
        Ok(())
    }

    fn add_penalty(&mut self, l2: f64, params: &[f64]) {
        let centring = &self.centring;
        for (at, value) in centring.variables_of(params).into_iter().enumerate() {
            if at % centring.per_output() >= centring.first_weight() {
                self.hessian[(at, at)] += l2;
                self.gradient[at] += l2 * value;
            }
        }
    }
}

/// It is positive if the loss has a kink at most of some targets.
pub fn vote_on_kinks<T: Real>(criterion: Criterion, batch: Batch<T>) -> f64 {
    let Criterion::Scalar(loss) = criterion else { return 0.0 };
    let vote = |at| if probe::has_kink(loss, batch.target(at)) { 1.0 } else { -1.0 };
    batch.present().take(PROBED_ROWS).map(vote).sum()
}

impl SandwichPass<'_> {
    /// The lengths of the Hessian, the meat, the gradient, the sketches and Pearson's χ², which share a
    /// vector while they are summed.
    fn lengths(self) -> [usize; 5] {
        let size = self.model.params.len();
        [size * size, size * size, size, SKETCHES * size / self.model.layout.outputs, 1]
    }

    fn n_sums(self) -> usize {
        self.lengths().iter().sum()
    }

    fn split(self, mut sums: &mut [f64]) -> [&mut [f64]; 5] {
        self.lengths().map(|len| sums.split_off_mut(..len).unwrap_or_default())
    }

    /// The sums of `rows`, of which the first has this `number`. The matrices get one triangle only.
    fn sum<T: Real>(self, centring: &Centring, rows: Batch<T>, number: usize) -> Vec<f64> {
        let size = self.model.params.len();
        let per_output = centring.per_output();
        let mut sums = kernel::zeroed(self.n_sums());
        let [hessian, meat, gradient, sketches, pearson] = self.split(&mut sums);
        let mut scores = vec![0.0; self.model.layout.outputs];
        let mut z = RowVariables::default();
        let mut whole = RowVariables::default();
        for at in rows.present() {
            let target = rows.target(at);
            let weight = rows.weight(at);
            centring.centre(rows.row(at), &mut z);
            self.model.forward_row(rows.row(at), &mut scores);
            // Sets `whole` to `z` for each output, times that output's factor.
            let spread = |factors: &[f64], whole: &mut RowVariables| {
                whole.clear();
                for (output, factor) in
                    factors.iter().enumerate().filter(|(_, factor)| **factor != 0.0)
                {
                    z.iter().for_each(|(place, value)| {
                        whole.push(output * per_output + place, factor * value)
                    });
                }
            };
            if let Criterion::Scalar(loss) = self.criterion {
                let prediction = rows.prediction(at, scores[0]);
                let expected = match self.estimator {
                    Estimator::ModelBased => loss.expected_curvature(prediction),
                    Estimator::Robust => None,
                };
                let curvature = expected.unwrap_or_else(|| loss.curvature(prediction, target));
                scores[0] = loss.derivative(prediction, target);
                pearson[0] += weight * scores[0] * scores[0] / curvature;
                add_outer(hessian, size, weight * curvature, &z);
            } else {
                // A softmax's curvature is `diag(p) − ppᵀ`.
                into_probabilities(&mut scores);
                for (output, chance) in scores.iter().enumerate() {
                    add_outer(
                        &mut hessian[output * per_output * (size + 1)..],
                        size,
                        weight * chance,
                        &z,
                    );
                }
                spread(&scores, &mut whole);
                add_outer(hessian, size, -weight, &whole);
                scores[target as usize] -= 1.0;
            }

            spread(&scores, &mut whole);
            whole.iter().for_each(|(place, slope)| gradient[place] += weight * slope);
            if self.estimator == Estimator::Robust {
                add_outer(meat, size, weight * weight, &whole);
            }
            for (k, sketch) in sketches.chunks_mut(per_output.max(1)).enumerate() {
                let factor = random_at((SKETCHES * (number + at) + k) as u64) as i64 as f64
                    / i64::MAX as f64;
                z.iter().for_each(|(place, value)| sketch[place] += factor * value);
            }
        }
        sums
    }

    fn unpack(self, mut sums: Vec<f64>, centring: Centring, rows: f64) -> SandwichSums {
        let size = self.model.params.len();
        let [hessian, meat, gradient, sketches, pearson] = self.split(&mut sums);
        let is_robust = self.estimator == Estimator::Robust;
        let [hessian, meat] = [&*hessian, if is_robust { meat } else { hessian }].map(|sums| {
            let mut matrix = DMatrix::from_column_slice(size, size, sums);
            matrix.fill_upper_triangle_with_lower_triangle();
            matrix
        });
        let has_dispersion =
            matches!(self.criterion, Criterion::Scalar(loss) if loss.has_dispersion());
        SandwichSums {
            hessian,
            meat,
            gradient: DVector::from_column_slice(gradient),
            sketches: DMatrix::from_column_slice(centring.per_output(), SKETCHES, sketches),
            pearson: (has_dispersion && !is_robust).then_some(pearson[0]),
            centring,
            rows,
        }
    }
}

/// Adds `factor·zzᵀ` to the lower triangle of a column-major matrix with `size` rows.
fn add_outer(matrix: &mut [f64], size: usize, factor: f64, z: &RowVariables) {
    let Some(&last) = z.places.last() else { return };
    kernel::vectorized(
        #[inline(always)]
        || {
            for (at, (first, value)) in z.iter().enumerate() {
                let column = &mut matrix[first * size..];
                let scaled = factor * value;
                let values = &z.values[at..];
                if last - first < values.len() {
                    column[first..].iter_mut().zip(values).for_each(|(sum, z)| *sum += scaled * z);
                } else {
                    z.places[at..]
                        .iter()
                        .zip(values)
                        .for_each(|(&place, z)| column[place] += scaled * z);
                }
            }
        },
    );
}
