//! A smaller and better conditioned copy of a linear model, which the solver works on in its place.

use alloc::rc::Rc;

use crate::basis::Identity;
use crate::data::{ColumnMoments, Mapped, Source, scan_numbered};
use crate::error::Result;
use crate::kernel::{self, Matrix, Real};
use crate::model::{Layout, LinearForm, LinearModel};
use crate::objective::{Limit, Terms};
use crate::portable::*;

/// A column is centred if its mean is this many times its standard deviation. That takes a copy of the
/// features, which a smaller mean does not repay.
const FAR_FROM_ZERO: f64 = 8.0;

/// It lacks the columns that no sparse row stores, as hashed features leave most of them empty. Columns far
/// from zero are centred. Years and time stamps would otherwise act almost as the intercept does, and leave
/// the curvature few digits.
pub struct PreparedModel<T> {
    pub model: LinearModel<T>,
    /// Where the user's model keeps each of this one's parameters.
    pub places: Vec<usize>,
    /// What is taken off each column. It is empty if that is nothing.
    centres: Rc<[f64]>,
}

impl<T: Real> PreparedModel<T> {
    /// It comes with its rows. `params` are the user's model's.
    pub fn new<'a>(
        form: LinearForm,
        params: &[T],
        data: &'a dyn Source<T>,
        terms: Terms,
    ) -> Result<(Self, Mapped<'a, T>)> {
        let whole = form.layout;
        let columns: Rc<[usize]> = used_columns(whole, params, data, terms)?.into();
        let weights = (0..whole.outputs)
            .flat_map(|output| columns.iter().map(move |j| output * whole.width + j));
        let places = Vec::from_iter(weights.chain(whole.n_weights()..params.len()));
        let width = columns.len();
        let mut rows = Mapped::of(data).map(width, move |mut chunk| {
            if width < whole.width {
                chunk
                    .features
                    .renumber(width, |column| columns.partition_point(|&kept| kept < column));
            }
            Ok(chunk)
        })?;

        let is_free = |at: usize| Limit { factor: 1.0, ..terms.limit(at) } == Limit::NONE;
        let has_free_intercepts =
            (0..whole.outputs).all(|output| whole.intercept_of(output).is_some_and(is_free));
        let centres: Rc<[f64]> =
            if has_free_intercepts { centres_of(&rows)? } else { Vec::new() }.into();
        if !centres.is_empty() {
            let centres = centres.clone();
            rows = rows.map(width, move |mut chunk| {
                chunk.features.map_values(|j, x| x - T::narrow(centres[j]));
                Ok(chunk)
            })?;
        }
        let zeros = vec![T::zero(); places.len()];
        let mut model =
            LinearModel::from_parts(Identity::new(width), whole.outputs, whole.intercept, zeros);
        model.loss_params = form.loss_params;
        Ok((Self { model, places, centres }, rows))
    }

    /// With a `sign` of 1, makes the intercepts suit the centred columns. With −1, undoes that.
    pub fn shift_intercepts(&self, params: &mut [f64], sign: f64) {
        let layout = self.model.layout();
        for output in (0..layout.outputs).filter(|_| !self.centres.is_empty()) {
            let shift = kernel::dot(&params[layout.weights_of(output)], &self.centres);
            params[layout.n_weights() + output] += sign * shift;
        }
    }
}

/// The columns that some row stores, or that have a weight other than zero.
fn used_columns<T: Real>(
    layout: Layout,
    params: &[T],
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Vec<usize>> {
    let mut is_used = kernel::zeroed(layout.width);
    scan_numbered(data, layout.width, |chunk, _| {
        match chunk.features.in_place() {
            Matrix::Sparse { row_starts, indices, .. } => {
                indices[row_starts[0]..row_starts[chunk.n_rows()]]
                    .iter()
                    .for_each(|&j| is_used[j] = 1.0);
            }
            _ => is_used.fill(1.0),
        }
        Ok(())
    })?;
    data.all_reduce(&mut is_used)?;
    for (at, weight) in params[..layout.n_weights()].iter().enumerate() {
        if !weight.is_zero() || terms.limit(at).clamp(0.0) != 0.0 {
            is_used[at % layout.width] = 1.0;
        }
    }
    Ok((0..layout.width).filter(|&j| is_used[j] > 0.0).collect())
}

/// The mean of each column that lies far from zero, and zero for the others. It is empty if there are none.
fn centres_of<T: Real>(rows: &dyn Source<T>) -> Result<Vec<f64>> {
    let ColumnMoments { means, variances, is_always_stored } = ColumnMoments::measure(rows)?;
    let is_far =
        |j: usize| is_always_stored[j] && means[j].abs() > FAR_FROM_ZERO * variances[j].sqrt();
    let centre = |j: usize| if is_far(j) { T::narrow(means[j]).widen() } else { 0.0 };
    Ok(if (0..means.len()).any(is_far) {
        (0..means.len()).map(centre).collect()
    } else {
        Vec::new()
    })
}
