//! Applying a basis a block at a time, so that the linear kernels serve every basis.

use alloc::rc::Rc;

use super::Basis;
use super::closure::from_fn;
use crate::data::{AsRow, Batch, Dataset, Mapped, Row, RowBuffer, Source, Visit};
use crate::error::{Error, Result};
use crate::kernel::{self, LentMap, Loan, Real};
use crate::numeric::scratch;
use crate::portable::*;

/// Reusable memory for expanded rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expander<T> {
    x: Vec<f64>,
    phi: Vec<f64>,
    narrowed: Vec<T>,
    rows: RowBuffer<T>,
}

impl<T: Real> Expander<T> {
    /// How many expanded rows make about 2 MiB.
    pub fn block_rows(basis: &dyn Basis) -> usize {
        (1_usize << 18).div_ceil(basis.n_functions() + 1)
    }

    /// `φ(x)` at the model's precision. It may not be finite.
    pub fn row(&mut self, basis: &dyn Basis, x: Row<T>) -> &[T] {
        self.x.resize(basis.n_features(), 0.0);
        self.phi.resize(basis.n_functions(), 0.0);
        x.write_to(&mut self.x);
        basis.expand(&self.x, &mut self.phi);
        self.narrowed.clear();
        self.narrowed.extend(self.phi.iter().map(|&value| T::narrow(value)));
        &self.narrowed
    }

    /// Like [`row`](Self::row), but a value that is not finite is an error in row number `row`.
    pub fn finite_row(&mut self, basis: &dyn Basis, x: Row<T>, row: usize) -> Result<&[T]> {
        let phi = self.row(basis, x);
        kernel::first_non_finite(phi)
            .map_or(Ok(phi), |function| Err(Error::Basis { row, function }))
    }

    /// Expands the rows of `batch` that have weight. Its data set starts at row `first_row`.
    pub fn batch(
        &mut self,
        basis: &dyn Basis,
        batch: Batch<T>,
        first_row: usize,
    ) -> Result<Option<Dataset<'_, T>>> {
        self.rows.reset(basis.n_functions());
        for i in batch.present() {
            self.finite_row(basis, batch.row(i), first_row + batch.rows.get(i))?;
            self.rows.push(
                Row::dense(&self.narrowed).with_offset(batch.offset(i)),
                batch.targets_of(i),
                batch.weight(i),
            );
        }
        Ok(self.rows.dataset())
    }
}

/// Checks one example, and shows `work` its `φ(x)`.
pub(crate) fn with_expanded_row<T: Real, R>(
    basis: &dyn Basis,
    x: impl AsRow<T>,
    work: impl FnOnce(Row<T>) -> R,
) -> Result<R> {
    x.with_row(|x| {
        x.check(0, basis.n_features())?;
        if basis.is_identity() {
            return Ok(work(x));
        }
        scratch::with(|expander: &mut Expander<T>| {
            Ok(work(Row::dense(expander.finite_row(basis, x, 0)?)))
        })
    })
}

/// Applies `basis` to a chunk, and passes the result to `visit` in blocks. `first_row` numbers the
/// rows in errors.
pub(crate) fn expand_chunk<T: Real>(
    basis: &dyn Basis,
    chunk: &Dataset<T>,
    first_row: usize,
    visit: &mut Visit<'_, T>,
) -> Result<()> {
    if basis.is_identity() {
        return visit(chunk);
    }
    let mut expander = Expander::default();
    chunk.batch().blocks(Expander::<T>::block_rows(basis)).try_for_each(|block| {
        expander.batch(basis, block, first_row)?.map_or(Ok(()), |rows| visit(&rows))
    })
}

/// A source as a linear model sees it through its basis.
pub(crate) fn expanded<'a, T: Real>(
    source: &'a dyn Source<T>,
    basis: &'a dyn Basis,
) -> Result<Mapped<'a, T>> {
    expanded_by(source, basis, move |chunk, first_row, visit| {
        expand_chunk(basis, chunk, first_row, visit)
    })
}

/// Like [`expanded`], for a view that outlives the borrow of its `basis`. It can be read only while the
/// basis's `expand` is on `loan`.
pub(crate) fn expanded_on_loan<'a, T: Real>(
    source: &'a dyn Source<T>,
    basis: &dyn Basis,
    loan: Rc<Loan>,
) -> Result<Mapped<'a, T>> {
    let (n_features, n_functions) = (basis.n_features(), basis.n_functions());
    expanded_by(source, basis, move |chunk, first_row, visit| {
        let expand = |map: &LentMap<'_>| {
            expand_chunk(&from_fn(n_features, n_functions, map), chunk, first_row, visit)
        };
        loan.with(expand).expect("the basis is lent for each epoch")
    })
}

fn expanded_by<'a, T: Real>(
    source: &'a dyn Source<T>,
    basis: &dyn Basis,
    expand: impl Fn(&Dataset<T>, usize, &mut Visit<'_, T>) -> Result<()> + Clone + 'a,
) -> Result<Mapped<'a, T>> {
    let n_features = basis.n_features();
    let checked = Mapped::of(source)
        .map(n_features, move |chunk| chunk.features.check_width(n_features).map(|()| chunk))?;
    if basis.is_identity() {
        return Ok(checked);
    }
    let mut first_row = 0;
    Ok(checked.map_in_pieces(basis.n_functions(), move |chunk, visit| {
        expand(chunk, first_row, visit)?;
        first_row += chunk.n_rows();
        Ok(())
    }))
}
