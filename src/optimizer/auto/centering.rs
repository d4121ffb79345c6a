//! A softmax ignores what all its classes share, so that is for the penalty alone to decide. A
//! metric can lose so faint a direction, and it is solved for here instead.

use crate::model::Layout;
use crate::penalty::Penalty;

/// Shifts each feature's weights alike, so that `step` ends where their penalty is least.
pub(super) fn center_classes(step: &mut [f64], params: &[f64], layout: Layout, penalty: Penalty) {
    if layout.outputs == 1 {
        return;
    }
    let features = (0..layout.width).map(|j| (j, layout.width, penalty));
    let intercepts = layout.intercept_of(0).map(|at| (at, 1, Penalty::default()));
    let mut ends = Vec::new();
    for (first, stride, penalty) in features.chain(intercepts) {
        let places = (first..).step_by(stride).take(layout.outputs);
        ends.clear();
        ends.extend(places.clone().map(|at| params[at] + step[at]));
        let shift = best_shift(&mut ends, penalty);
        for at in places.filter(|_| shift != 0.0) {
            // A weight that the shift takes to zero must get there exactly.
            step[at] = if params[at] + step[at] == shift { -params[at] } else { step[at] - shift };
        }
    }
}

/// The `c` that minimises the penalty of `weights − c`: the median of the weights together with the
/// minimum of each parabola between them.
fn best_shift(weights: &mut Vec<f64>, Penalty { l1, l2 }: Penalty) -> f64 {
    let count = weights.len();
    let mean = weights.iter().sum::<f64>() / count as f64;
    if l1 == 0.0 {
        return mean;
    }
    weights.extend((0..=count).map(|below| {
        let vertex = mean + l1 / l2 * (1.0 - 2.0 * below as f64 / count as f64);
        // Without L2, the middle piece is flat, and staying put is as good as any move.
        if vertex.is_nan() { 0.0 } else { vertex }
    }));
    *weights.select_nth_unstable_by(count, f64::total_cmp).1
}
