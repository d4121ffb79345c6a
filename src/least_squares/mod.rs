//! The closed form of least squares.

mod householder;

use nalgebra::{DMatrix, DVector};

use self::householder::norm;
use crate::basis::{Basis, expanded};
use crate::data::{Batch, Source};
use crate::error::{self, Error, Result, same_count};
use crate::kernel::Real;
use crate::loss::SquaredLoss;
use crate::model::{LinearModel, Model, check_setup};
use crate::numeric::parallel;
use crate::objective::Objective;
use crate::portable::*;

/// The factor alone takes 512 MiB at this size.
const MAX_COLUMNS: usize = 8192;
/// The reflections leave at most this fraction of a dependent column's size.
const RANK_TOLERANCE: f64 = 1e-14;
/// A smaller coefficient in a dependency between columns is only rounding.
const LEAST_PART: f64 = 1e-12;
/// Moving to the weights of least norm may change the predictions by this fraction of the targets'
/// size.
const HARMLESS: f64 = 1e-9;

/// The closed form `w = (ΦᵀΦ)⁻¹Φᵀt`, with an intercept: the baseline for every other method.
///
/// It takes one pass and O(nd²) time. It uses Householder QR and never forms `ΦᵀΦ`, so it stays
/// accurate on ill-conditioned data. If columns are dependent, it gives the weights of least norm.
/// For a basis, or no intercept, see [`LinearModel::fit_least_squares`].
///
/// ```
/// let data = talweg::Dataset::from_rows(&[0.0_f64, 1.0, 2.0], 1, &[1.0, 3.0, 5.0])?;
/// let model = talweg::least_squares(&data)?;
/// assert!((model.weights()[0] - 2.0).abs() < 1e-12 && (model.intercept() - 1.0).abs() < 1e-12);
/// # Ok::<(), talweg::Error>(())
/// ```
///
/// # Errors
/// If the data is empty, is spread over a cluster, or has more than 8192 columns.
pub fn least_squares<T: Real>(data: &dyn Source<T>) -> Result<LinearModel<T>> {
    LinearModel::new(data.n_features()).fit_least_squares(data)
}

impl<T: Real, B: Basis> LinearModel<T, B> {
    /// [`least_squares`] for a model with this basis and intercept setting.
    pub fn fit_least_squares(self, data: &dyn Source<T>) -> Result<Self> {
        let width = self.layout().width;
        let intercept = self.layout().intercept;
        check_setup(&self, SquaredLoss.terms())?;
        error::setting(
            "the number of columns",
            width as f64,
            width <= MAX_COLUMNS,
            "at most 8192",
        )?;
        if data.n_workers() > 1 {
            return Err(Error::NotDistributed("the closed form"));
        }

        // Measuring from the first row keeps the digits of columns with a large mean.
        let mut origin: Option<Vec<f64>> = None;
        let mut factor = DMatrix::zeros(self.params().len() + 1, self.params().len() + 1);
        expanded(data, self.basis())?.scan(&mut |chunk| {
            same_count("targets for each row", 1, chunk.n_targets())?;
            let batch = chunk.batch();
            let Some(first) = batch.present().next() else { return Ok(()) };
            let origin = origin.get_or_insert_with(|| {
                let at = |j| if intercept { batch.row(first).get(j).widen() } else { 0.0 };
                (0..width).map(at).collect()
            });
            let parts = parallel::parts(batch.len() * (width + 2), factor.len());
            let part = |rows| triangularize(batch.slice(rows), origin, intercept);
            factor = merge(
                parallel::reduce(0..batch.len(), parts, &part, &|a, b| merge(a, &b)),
                &factor,
            );
            Ok(())
        })?;
        let params = solve(&factor, &origin.ok_or(Error::Empty)?, intercept)?;
        self.with_params(&params.into_iter().map(T::narrow).collect::<Vec<T>>())
    }
}

/// The `R` of the weighted rows `(1, x − origin, y)`.
fn triangularize<T: Real>(batch: Batch<T>, origin: &[f64], intercept: bool) -> DMatrix<f64> {
    let first = usize::from(intercept);
    let size = usize::from(intercept) + origin.len() + 1;
    let mut row = vec![1.0; size];
    batch.blocks(256.max(4 * size)).fold(DMatrix::zeros(size, size), |factor, block| {
        let mut rows = DMatrix::zeros(block.len(), size);
        for i in block.present() {
            block.row(i).write_to(&mut row[first..size - 1]);
            row[first..].iter_mut().zip(origin).for_each(|(x, origin)| *x -= origin);
            row[size - 1] = block.target(i) - block.offset(i);
            let scale = block.weight(i).sqrt();
            rows.row_mut(i).iter_mut().zip(&row).for_each(|(out, x)| *out = scale * x);
        }
        merge(rows, &factor)
    })
}

/// The `R` of `rows` stacked on the square `factor`.
fn merge(rows: DMatrix<f64>, factor: &DMatrix<f64>) -> DMatrix<f64> {
    let above = rows.nrows();
    let mut stacked = rows.resize_vertically(above + factor.nrows(), 0.0);
    stacked.rows_mut(above, factor.nrows()).copy_from(factor);
    householder::triangle(stacked)
}

/// The weights, and then the intercept if there is one.
fn solve(factor: &DMatrix<f64>, origin: &[f64], intercept: bool) -> Result<Vec<f64>> {
    if factor.iter().any(|value| !value.is_finite()) {
        return Err(Error::Overflow);
    }
    let first = usize::from(intercept);
    let width = origin.len();
    let centred = factor.view((first, first), (width, width)).into_owned();
    let targets = factor.column(first + width).rows(first, width).into_owned();
    // Rank is judged against the size of the raw values, since their rounding goes by that.
    let size =
        |j: usize| norm(factor.column(first + j).as_slice()).hypot(factor[(0, 0)] * origin[j]);
    let sizes: Vec<f64> = (0..width).map(|j| if size(j) > 0.0 { size(j) } else { 1.0 }).collect();
    let weights = least_norm(centred, targets, &sizes).ok_or(Error::Overflow)?;

    let mut params: Vec<f64> = weights.data.into();
    if intercept {
        let explained: f64 = params.iter().enumerate().map(|(j, w)| factor[(0, j + 1)] * w).sum();
        let shift: f64 = params.iter().zip(origin).map(|(w, origin)| w * origin).sum();
        params.push((factor[(0, width + 1)] - explained) / factor[(0, 0)] - shift);
    }
    Ok(params)
}

/// The shortest `w` that minimises `‖triangle·w − targets‖`. Rank is judged in units of `sizes`.
fn least_norm(
    triangle: DMatrix<f64>,
    targets: DVector<f64>,
    sizes: &[f64],
) -> Option<DVector<f64>> {
    let width = targets.len();
    let mut system = DMatrix::from_fn(width, width + 1, |i, j| {
        if j < width { triangle[(i, j)] / sizes[j] } else { targets[i] }
    });
    let (order, rank) = householder::pivoted(&mut system, RANK_TOLERANCE * (width as f64).sqrt());
    if rank == width {
        return triangle.solve_upper_triangular(&targets);
    }
    // Each other column, and then the targets, as a mix of the independent columns.
    let mixes = system
        .view((0, 0), (rank, rank))
        .solve_upper_triangular(&system.view((0, rank), (rank, width + 1 - rank)))?;
    // In the user's units: a basis of the null space, and then a solution.
    let mut vectors = DMatrix::zeros(width + 1, width + 1 - rank);
    for (k, mix) in mixes.column_iter().enumerate() {
        let own = order.get(rank + k).map(|&j| (j, -1.0));
        let parts = order
            .iter()
            .copied()
            .zip(mix.iter().copied())
            .filter(|(_, part)| own.is_none() || part.abs() > LEAST_PART);
        let unit = own.map_or(1.0, |(j, _)| sizes[j]);
        parts.chain(own).for_each(|(j, part)| vectors[(j, k)] = part * (unit / sizes[j]));
    }
    let nullity = width - rank;
    let root = householder::triangle(vectors.clone());
    let along = root
        .view((0, 0), (nullity, nullity))
        .solve_upper_triangular(&root.view((0, nullity), (nullity, 1)));
    let weights = vectors.column(nullity).rows(0, width).into_owned();
    let change = along.map(|along| vectors.view((0, 0), (width, nullity)) * along.column(0));
    // Across very different scales the null space is too inexact for that, and the fit comes first.
    let harmless = |change: &DVector<f64>| {
        norm((&triangle * change).as_slice()) <= HARMLESS * norm(targets.as_slice())
    };
    Some(change.filter(harmless).map_or(weights.clone(), |change| weights - change))
}
