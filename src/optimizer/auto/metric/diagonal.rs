//! The metric that standardises each feature, without touching the data.

use super::Curvature;
use crate::error::Result;
use crate::kernel::Real;
use crate::model::Layout;

/// Each vector goes by parameter. Means and variances are weighted by the rows' curvature.
pub struct Diagonal {
    layout: Layout,
    means: Vec<f64>,
    /// One over the centred curvature, or zero where there is none.
    inverses: Vec<f64>,
    pub norms: Vec<f64>,
}

impl Diagonal {
    pub fn measure<T: Real>(curvature: &Curvature<T>) -> Result<Self> {
        let Curvature { surface, sample, params, damping } = *curvature;
        let (layout, n_params) = (surface.layout, params.len());
        // Both moments of a parameter share a cache line.
        let moments = sample.mean(2 * n_params, 20, |batch, sums| {
            let (sums, _) = sums.as_chunks_mut::<2>();
            surface.for_each_row(params, batch, |row, outputs, target, weight| {
                surface.curvatures(outputs, target);
                for (k, bend) in outputs.iter().map(|bend| weight * (bend + damping)).enumerate() {
                    let start = layout.weights_of(k).start;
                    let weights = row.iter().map(|(j, x)| (start + j, x.widen()));
                    weights.chain(layout.intercept_of(k).map(|at| (at, 1.0))).for_each(|(j, x)| {
                        sums[j] = [sums[j][0] + bend * x, sums[j][1] + bend * x * x];
                    });
                }
            });
        })?;

        let (moments, _) = moments.as_chunks::<2>();
        let invert = |value: f64| if value > 0.0 { 1.0 / value } else { 0.0 };
        let (mut means, mut inverses) = (vec![0.0; n_params], vec![0.0; n_params]);
        for k in 0..layout.outputs {
            let per_total = layout.intercept_of(k).map_or(0.0, |at| invert(moments[at][0]));
            for j in layout.weights_of(k) {
                let [first, second] = moments[j];
                means[j] = first * per_total;
                // Many means that are only sampling noise would add up to a large error.
                if sample.is_sample() && first * means[j] * (sample.rows as f64) < 9.0 * second {
                    means[j] = 0.0;
                }
                let centred = second - first * means[j] + surface.terms.penalty.l2;
                inverses[j] = if centred > 1e-13 * second { invert(centred) } else { 0.0 };
            }
            layout.intercept_of(k).into_iter().for_each(|at| inverses[at] = per_total);
        }
        let norms = moments.iter().map(|[_, second]| second.sqrt()).collect();
        Ok(Self { layout, means, inverses, norms })
    }

    pub fn solve(&self, vector: &mut [f64], free: Option<&[bool]>) {
        for k in 0..self.layout.outputs {
            let intercept = self.layout.intercept_of(k);
            let (pull, mut shift) = (intercept.map_or(0.0, |at| vector[at]), 0.0);
            for j in self.layout.weights_of(k) {
                let inverse = if free.is_none_or(|free| free[j]) { self.inverses[j] } else { 0.0 };
                vector[j] = (vector[j] - self.means[j] * pull) * inverse;
                shift += self.means[j] * vector[j];
            }
            intercept.into_iter().for_each(|at| vector[at] = pull * self.inverses[at] - shift);
        }
    }
}
