//! How uncertain a prediction is.

use nalgebra::DVector;

use super::common::Common;
use super::row::columns::{Centred, LEAST_VALUE};
use super::store::Store;
use crate::data::Row;
use crate::kernel::Real;
use crate::numeric::scratch;
use crate::portable::*;

/// Memory to work in.
#[derive(Default)]
struct UncertaintySpare {
    centred: Centred,
    new_values: Vec<(usize, f64)>,
    numbers: Vec<f64>,
}

/// The standard error of each output for a row that has been through the model's basis.
pub fn standard_errors<T: Real>(common: &Common, store: &dyn Store, x: Row<T>) -> DVector<f64> {
    scratch::with(|UncertaintySpare { centred, new_values, numbers }| {
        common.columns.centre(x, centred);
        new_values.clear();
        common.columns.inspect(centred.row(), new_values);
        let has_no_slot = |&(feature, value): &(usize, T)| {
            common.columns.slot_of(feature) == 0 && value.widen().abs() > LEAST_VALUE
        };
        // A feature that has never varied has only its prior, in which this value sets its scale.
        let n_unseen = new_values.len() + x.iter().filter(has_no_slot).count();
        let of_unseen = n_unseen as f64 * common.units.noise.temperature() / common.ridge.learned;
        let error = |output: usize, _| {
            let variance = store.variance(output, centred.row(), numbers);
            (common.inflation() * (common.units.dispersion * variance + of_unseen)).sqrt()
        };
        DVector::from_fn(common.layout.outputs, error)
    })
}
