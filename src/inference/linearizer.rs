//! Passes over the data, which show each block of rows with the model's gradients and the loss's derivatives.

use crate::auto::{Jacobian, RowLosses, with_present_rows};
use crate::data::{Batch, Source, scan_numbered};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::model::ErasedModel;
use crate::numeric::parallel;
use crate::numeric::triangle::Triangle;
use crate::objective::{Criterion, Terms};
use crate::portable::*;

/// A change of variables that keeps sparse rows sparse. One variable of each row is replaced by what is
/// left of it once the earlier variables have explained all that they can.
pub struct Residual {
    pub variable: usize,
    /// The row's product with this is the new value. It has a 1 at `variable`, and zeros after it.
    pub direction: Vec<f64>,
}

pub struct Linearizer<'a, T> {
    pub model: &'a dyn ErasedModel<T>,
    pub data: &'a dyn Source<T>,
    pub terms: Terms<'a>,
    /// In the order of their variables.
    pub residuals: Vec<Residual>,
}

/// Some rows that have weight. No number here includes a sample weight.
pub struct LinearizedBlock<'a, T> {
    pub rows: Batch<'a, T>,
    pub jacobian: Jacobian,
    pub losses: RowLosses,
}

impl<T: Real> Linearizer<'_, T> {
    pub fn n_params(&self) -> usize {
        self.model.values().len()
    }

    /// The length of a padded vector with an entry for each parameter.
    pub fn stride(&self) -> usize {
        Triangle::stride_for(self.n_params())
    }

    /// Shows `visit` each chunk, its rows that have weight, and the number of its first row.
    pub fn scan(
        &self,
        mut visit: impl FnMut(Batch<T>, Batch<T>, usize) -> Result<()>,
    ) -> Result<()> {
        scan_numbered(self.data, self.model.sizes().n_features, |chunk, first_row| {
            with_present_rows(chunk, |rows| visit(chunk.batch(), rows, first_row))
        })
    }

    pub fn for_each_block(&self, rows: Batch<T>, visit: impl FnMut(&mut LinearizedBlock<T>)) {
        linearize(self.model, self.terms.criterion, &self.residuals, rows, visit);
    }

    /// Lets `add` add each block of `rows` to `sums`, on all cores. It also gets memory to work in.
    pub fn add_blocks(
        &self,
        rows: Batch<T>,
        sums: &mut [f64],
        add: impl Fn(&mut LinearizedBlock<T>, &mut [f64], &mut [Vec<f64>; 2]) + Sync,
    ) {
        let len = sums.len();
        let row_size = (rows.matrix.row_size() + 1) * self.terms.criterion.n_outputs();
        let work = if self.model.form().is_some() { row_size } else { self.n_params() };
        let parts = parallel::parts(rows.len().saturating_mul(work.saturating_pow(2)), len);
        let (model, criterion, residuals) = (self.model, self.terms.criterion, &self.residuals);
        let total = parallel::sum(rows.len(), parts, |range| {
            let (mut part, mut spare) = (kernel::zeroed(len), Default::default());
            linearize(model, criterion, residuals, rows.slice(range), |block| {
                add(block, &mut part, &mut spare)
            });
            part
        });
        kernel::add_scaled(sums, 1.0, &total);
    }

    /// Turns a move of the variables into the same move of the parameters.
    pub fn make_params(&self, values: &mut [f64]) {
        for Residual { variable, direction } in &self.residuals {
            let (earlier, rest) = values.split_at_mut(*variable);
            kernel::add_scaled(earlier, rest[0], &direction[..*variable]);
        }
    }

    /// Turns a gradient by the parameters into one by the variables.
    pub fn make_variables(&self, gradient: &mut [f64]) {
        for Residual { variable, direction } in self.residuals.iter().rev() {
            gradient[*variable] = kernel::dot(direction, gradient);
        }
    }
}

fn linearize<T: Real>(
    model: &dyn ErasedModel<T>,
    criterion: Criterion,
    residuals: &[Residual],
    rows: Batch<T>,
    mut visit: impl FnMut(&mut LinearizedBlock<T>),
) {
    let mut block =
        LinearizedBlock { rows, jacobian: Jacobian::default(), losses: RowLosses::default() };
    block.jacobian.prepare(model, rows);
    block.jacobian.always_active.extend(residuals.iter().map(|own| own.variable));
    for rows in rows.blocks(block.jacobian.block_rows()) {
        block.rows = rows;
        block.jacobian.measure(model, rows, &mut block.losses.outputs);
        // From the last on, so that each sees the earlier variables as they were.
        for Residual { variable, direction } in residuals.iter().rev() {
            block.jacobian.substitute(*variable, direction);
        }
        block.losses.evaluate(criterion, rows);
        visit(&mut block);
    }
}
