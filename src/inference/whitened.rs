//! A second pass for columns that are highly collinear.
//!
//! Sums of products lose twice as many digits as the rows themselves would. The factor `R` of the first
//! pass is still good enough to turn each row into `R⁻ᵀz`, whose columns are all but uncorrelated. The
//! sums of those lose nothing.

use nalgebra::DMatrix;

use super::bread::Bread;
use super::sums::{Estimator, SandwichSums};
use super::variables::{RowVariables, transform};
use crate::data::{Mapped, Row, RowBuffer, Source};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::model::Layout;
use crate::numeric::triangle::Triangle;
use crate::objective::Terms;
use crate::portable::*;

/// Whitened rows are dense, so they are made this many at a time.
const BLOCK_ROWS: usize = 1024;

/// The covariance of the variables, for one output and no penalty. It also corrects the null directions
/// of the `first` pass. It gives `None` if `data` cannot be read again.
pub fn covariance<T: Real>(
    estimator: Estimator,
    first: &mut Bread,
    params: &[f64],
    data: &dyn Source<T>,
    terms: Terms,
) -> Result<Option<DMatrix<f64>>> {
    let root = whitening(&first.root);
    let centring = &first.centring;
    let size = root.size;
    let rows = Mapped::of(data).map_in_pieces(size, |chunk, visit| {
        let mut z = RowVariables::default();
        chunk.batch().blocks(BLOCK_ROWS).try_for_each(|block| {
            let mut rows = RowBuffer::new(size);
            for at in block.present() {
                let mut dense = vec![0.0; size];
                centring.centre(block.row(at), &mut z);
                z.iter().for_each(|(place, value)| dense[place] = value);
                root.solve_transposed(&mut dense);
                let dense = Vec::from_iter(dense.into_iter().map(T::narrow));
                rows.push(
                    Row::dense(&dense).with_offset(block.offset(at)),
                    block.targets_of(at),
                    block.weight(at),
                );
            }
            rows.dataset().map_or(Ok(()), |rows| visit(&rows))
        })
    });
    let variables = centring.variables_of(params);
    let params = Vec::from_iter((0..size).map(|i| kernel::dot(root.row(i), &variables)));
    let layout = Layout { width: size, outputs: 1, intercept: false };
    let sums = match SandwichSums::measure(estimator, layout, &params, &rows, terms) {
        Err(Error::Exhausted) => return Ok(None),
        sums => sums?,
    };
    drop(rows);
    let Some(second) = Bread::new(&sums) else { return Ok(None) };
    let mut covariance = second.sandwich(&sums)?;
    transform(&mut covariance, |vector| root.solve(vector));
    first.take_nulls(&second, |direction| root.solve(direction));
    Ok(Some(covariance))
}

/// The factor, changed so that it leaves the dependent variables as they are. The second pass then
/// finds anew how they depend on the others.
fn whitening(root: &Triangle) -> Triangle {
    let mut whitening = root.clone();
    for at in (0..root.size).filter(|&at| root.diagonal(at) == 0.0) {
        (0..at).for_each(|before| whitening.row_mut(before)[at] = 0.0);
        whitening.row_mut(at)[at] = 1.0;
    }
    whitening
}
