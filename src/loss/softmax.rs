//! The loss for more than two classes.

use crate::kernel;
use crate::numeric::scratch;
use crate::portable::*;

/// `ln Σₖ exp(pₖ) − p_y`: cross-entropy over one score per class. Targets are 0, 1, 2 and so on.
///
/// It takes several predictions for each row, so it is an [`Objective`](crate::Objective) but not a
/// [`Loss`](crate::Loss). Its model needs [one output for each
/// class](crate::LinearModel::with_outputs).
///
/// ```
/// use talweg::prelude::*;
///
/// let x = [0.0, 1.0, 4.0, 5.0, 8.0, 9.0];
/// let data = Dataset::from_rows(&x, 1, &[0.0, 0.0, 1.0, 1.0, 2.0, 2.0])?;
/// let model = talweg::fit(&data, Softmax::new(3).with_l2(0.01))?;
/// assert_eq!(model.predict_labels(&data)?, [0, 0, 1, 1, 2, 2]);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Softmax {
    n_classes: usize,
}

impl Softmax {
    /// `n_classes` is at least 2.
    pub fn new(n_classes: usize) -> Self {
        Self { n_classes }
    }

    /// The number of classes.
    pub fn n_classes(&self) -> usize {
        self.n_classes
    }
}

/// Turns scores into probabilities. Returns the top score, and how far the log-sum-exp lies above
/// it. They are kept apart so that a tiny loss is not rounded away.
pub(crate) fn into_probabilities(scores: &mut [f64]) -> (f64, f64) {
    let best = (0..scores.len()).fold(0, |best, k| if scores[k] > scores[best] { k } else { best });
    let top = scores[best];
    let others = kernel::vectorized_if_long(
        scores.len(),
        #[inline(always)]
        || {
            scores.iter_mut().for_each(|score| *score = kernel::exp(*score - top));
            let others = kernel::sum(&scores[..best], |odds| odds)
                + kernel::sum(&scores[best + 1..], |odds| odds);
            scores.iter_mut().for_each(|score| *score /= 1.0 + others);
            others
        },
    );
    (top, others.ln_1p())
}

/// Replaces scores by the derivatives of the loss, and returns the loss.
pub(crate) fn cross_entropy(scores: &mut [f64], class: usize) -> f64 {
    let own = scores[class];
    let (top, excess) = into_probabilities(scores);
    // The class's probability minus 1 equals minus the sum of the others, which does not cancel.
    scores[class] = 0.0;
    scores[class] = -scores.iter().sum::<f64>();
    top - own + excess
}

/// Writes the second derivatives `diag(p) − ppᵀ` to a square `matrix`.
pub(crate) fn softmax_curvature(scores: &[f64], matrix: &mut [f64]) {
    scratch::with(|chances: &mut Vec<f64>| {
        chances.clear();
        chances.extend(scores);
        into_probabilities(chances);
        for (k, row) in matrix.chunks_mut(scores.len()).enumerate() {
            row.iter_mut().zip(&*chances).for_each(|(entry, other)| *entry = -chances[k] * other);
            // Each row sums to zero, and finding the diagonal from that does not cancel.
            row[k] = 0.0;
            row[k] = -row.iter().sum::<f64>();
        }
    });
}
