//! Training on scaled columns, and giving the model back in the user's units.

use crate::data::{ColumnMoments, Dataset, Source};
use crate::error::{Error, Result};
use crate::model::Layout;
use crate::table::read::encoding::{Encoding, Kind};

/// Each feature becomes `(x − mean) / deviation`.
pub struct Scaling {
    means: Vec<f64>,
    deviations: Vec<f64>,
}

impl Scaling {
    /// For numeric columns, or for every feature if they have no names. The 0 and 1 of a level or
    /// of a gap's mark stay as they are. Only a feature that every row stores is `centred`, so that
    /// sparse rows stay sparse.
    pub fn measure(data: &dyn Source, encoding: &Encoding, centred: bool) -> Result<Self> {
        let width = encoding.n_features;
        let moments = ColumnMoments::measure(data)?;
        let mut numeric = vec![encoding.columns.is_empty(); width];
        let numbers =
            encoding.spans().filter(|(_, column)| matches!(column.kind, Kind::Number { .. }));
        numbers.for_each(|(span, _)| numeric[span.start] = true);
        let mut scaling = Self { means: vec![0.0; width], deviations: vec![1.0; width] };
        for j in (0..width).filter(|&j| numeric[j]) {
            if centred && moments.is_always_stored[j] {
                scaling.means[j] = moments.means[j];
            }
            scaling.deviations[j] = moments.scale(j);
        }
        if scaling.deviations.iter().all(|deviation| deviation.is_finite()) {
            Ok(scaling)
        } else {
            Err(Error::Overflow)
        }
    }

    pub fn deviation(&self, feature: usize) -> f64 {
        self.deviations[feature]
    }

    pub fn apply<'a>(&self, mut chunk: Dataset<'a>) -> Dataset<'a> {
        chunk.features.map_values(|j, x| (x - self.means[j]) / self.deviations[j]);
        chunk
    }

    /// Changes `params` to those that make the same predictions from raw features.
    pub fn undo(&self, layout: Layout, params: &mut [f64]) {
        for output in 0..layout.outputs {
            let weights = &mut params[layout.weights_of(output)];
            weights.iter_mut().zip(&self.deviations).for_each(|(w, deviation)| *w /= deviation);
            let shift = crate::kernel::dot(weights, &self.means);
            layout.intercept_of(output).into_iter().for_each(|at| params[at] -= shift);
        }
    }
}
