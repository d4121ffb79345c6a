//! Finding a loss's shape from its values and derivatives, so that no loss has to declare it.

use super::Loss;
use crate::portable::*;

/// This many bisections narrow any interval down to neighbouring numbers, unless it ends at zero.
const BISECTIONS: usize = 300;
/// Numbers that differ by less than this fraction differ only by rounding.
const ROUNDING: f64 = 1e-12;
/// A derivative has fallen if it has lost this fraction of its size. A smaller loss may be the
/// error of a derivative that is itself a finite difference.
const LEAST_FALL: f64 = 1e-6;
/// Convexity is tested at distances of 2⁻³⁰ to 2⁴⁰ from the target, and from zero.
const DISTANCES: core::ops::RangeInclusive<i32> = -30..=40;
/// A classifier's score is confident from here on.
const CONFIDENT: f64 = 100.0;
/// Targets are tested this many at a time.
const BLOCK: usize = 256;

/// The loss's values at this target, for predictions on both sides of it. They tell one loss from
/// another. A value is `None` if the loss does not take the target, or is not finite.
pub fn telltale_values(loss: &dyn Loss, target: f64) -> impl Iterator<Item = Option<f64>> {
    /// The far ones show where a robust loss turns straight. Saved table models depend on these.
    const PREDICTIONS: [f64; 11] = [-1e12, -1e4, -30.0, -2.5, -0.3, 0.0, 0.4, 1.7, 30.0, 1e4, 1e12];
    let is_taken = loss.accepts(target);
    let value = move |prediction| is_taken.then(|| loss.value(prediction, target));
    PREDICTIONS
        .into_iter()
        .map(move |prediction| value(prediction).filter(|value| value.is_finite()))
}

/// The `c` for which the loss is `½c(p − y)²` at this target, if there is one.
pub fn parabola_curvature(loss: &dyn Loss, target: f64) -> Option<f64> {
    let unit = if target == 0.0 { 1.0 } else { target.abs() };
    let curvature = loss.derivative(target + unit, target) / unit;
    let fits = |distance: f64| {
        let prediction = target + distance * unit;
        is_on_parabola(
            curvature,
            prediction - target,
            loss.value_and_derivative(prediction, target),
        )
    };
    let fits_everywhere =
        [1e-9, 1e-3, 0.7, 30.0, 1e6, 1e30].into_iter().all(|far| fits(far) && fits(-far));
    (curvature > 0.0 && fits_everywhere).then_some(curvature)
}

/// Whether the loss looks like `½c(p − y)²` at every one of `targets`, for this `curvature`. It tries
/// one prediction for each, above and below the target in turn.
pub fn is_parabola_for_all(loss: &dyn Loss, curvature: f64, targets: &[f64]) -> bool {
    let mut outputs = [0.0; BLOCK];
    let mut values = [0.0; BLOCK];
    let prediction = |at: usize, target: f64| target + (target.abs() + 1.0) * [0.5, -0.5][at % 2];
    targets.chunks(BLOCK).all(|targets| {
        let outputs = &mut outputs[..targets.len()];
        let values = &mut values[..targets.len()];
        (0..targets.len()).for_each(|at| outputs[at] = prediction(at, targets[at]));
        loss.evaluate_block(outputs, targets, values);
        (0..targets.len()).fold(true, |all, at| {
            let error = prediction(at, targets[at]) - targets[at];
            all & is_on_parabola(curvature, error, (values[at], outputs[at]))
        })
    })
}

#[inline]
fn is_on_parabola(curvature: f64, error: f64, (value, slope): (f64, f64)) -> bool {
    let is_near = |found: f64, expected: f64| {
        (found == expected) | ((found - expected).abs() <= ROUNDING * expected.abs())
    };
    is_near(slope, curvature * error) & is_near(value, 0.5 * curvature * error * error)
}

/// Whether the derivative is seen to fall as the prediction rises, so that the loss is not convex.
pub fn derivative_falls(loss: &dyn Loss, target: f64) -> bool {
    const PER_SIDE: usize = (*DISTANCES.end() - *DISTANCES.start() + 1) as usize;
    let centres = [target, 0.0];
    centres[..if target == 0.0 { 1 } else { 2 }].iter().any(|&centre| {
        let (mut slopes, mut values) = ([0.0; 2 * PER_SIDE], [0.0; 2 * PER_SIDE]);
        for (at, distance) in distances().enumerate() {
            (slopes[PER_SIDE - 1 - at], slopes[PER_SIDE + at]) =
                (centre - distance, centre + distance);
        }
        loss.evaluate_block(&mut slopes, &[target; 2 * PER_SIDE], &mut values);
        // A loss may overflow far out, or be defined for only some predictions.
        let mut points = values
            .iter()
            .zip(slopes)
            .filter(|(value, slope)| value.is_finite() && slope.is_finite());
        let [below, above] =
            [-1.0, 1.0].map(|offset| loss.derivative(centre + offset, target).abs());
        let mut highest = f64::NEG_INFINITY;
        points.any(|(_, slope)| {
            highest = highest.max(slope);
            highest - slope > LEAST_FALL * highest.abs().max(below.min(above))
        })
    })
}

fn distances() -> impl Iterator<Item = f64> {
    let nearest = f64::from(*DISTANCES.start()).exp2();
    DISTANCES.scan(0.5 * nearest, |distance, _| {
        *distance *= 2.0;
        Some(*distance)
    })
}

/// Whether the loss behaves like a classifier's for the labels 1 and `negative`. For each label,
/// the loss must never rise as the score moves further to that label's side.
pub fn rewards_margins(loss: &dyn Loss, negative: f64) -> bool {
    [(1.0, 1.0), (negative, -1.0)].into_iter().all(|(label, side)| {
        let rises_at = |score: f64| side * loss.derivative(side * score, label) > 0.0;
        loss.accepts(label)
            && side * loss.derivative(-side * CONFIDENT, label) < 0.0
            && !rises_at(CONFIDENT)
            && !rises_at(CONFIDENT.powi(15))
    })
}

/// A loss that is zero on one side of its `kink`, and has one `slope` on the other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hinge {
    pub kink: f64,
    pub slope: f64,
}

impl Hinge {
    /// The hinge that the loss is at this target, if it is one.
    pub fn probe(loss: &dyn Loss, target: f64) -> Option<Self> {
        let side = if loss.derivative(CONFIDENT, target) > 0.0 { 1.0 } else { -1.0 };
        let slope = loss.derivative(side * CONFIDENT, target);
        // The value at zero, if that is on the straight part, has the fewest rounding errors.
        let from = if loss.derivative(0.0, target) == slope { 0.0 } else { side * CONFIDENT };
        let hinge = Self { kink: from - loss.value(from, target) / slope, slope };
        let fits = |prediction: f64| {
            let size = slope.abs() * (prediction.abs() + hinge.kink.abs() + from.abs());
            (loss.value(prediction, target) - hinge.value(prediction)).abs() <= ROUNDING * size
        };
        distances()
            .all(|distance| fits(hinge.kink + distance) && fits(hinge.kink - distance))
            .then_some(hinge)
    }

    #[inline]
    pub fn value(self, prediction: f64) -> f64 {
        (self.slope * (prediction - self.kink)).max(0.0)
    }
}

/// Whether the derivative jumps. The search bisects towards its steepest rise. At a kink, the last
/// tiny interval still holds most of the rise of a far wider one.
pub fn has_kink(loss: &dyn Loss, target: f64) -> bool {
    /// A jump is compared with the rise over an interval this many times wider.
    const WIDER: f64 = 64.0;
    /// A jump below this fraction of the whole rise is rounding.
    const LEAST_JUMP: f64 = 1e-7;
    let probe = |at: f64| (at, loss.derivative(at, target));
    // The interval is lopsided, so that no midpoint falls on a round number.
    let reach = 3.1 * target.abs() + 10.0;
    let mut low = probe(-reach);
    let mut high = probe(1.01 * reach);
    let rise = high.1 - low.1;
    for _ in 0..BISECTIONS {
        let middle = probe(0.5 * (low.0 + high.0));
        *(if middle.1 - low.1 > high.1 - middle.1 { &mut high } else { &mut low }) = middle;
        if high.1 - low.1 <= LEAST_JUMP * rise {
            return false;
        }
    }
    let jump = high.1 - low.1;
    let margin = WIDER * (high.0 - low.0);
    jump > LEAST_JUMP * rise && jump > 0.25 * (probe(high.0 + margin).1 - probe(low.0 - margin).1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::{
        GammaLoss, HingeLoss, HuberLoss, LogisticLoss, PoissonLoss, QuantileLoss, SquaredLoss,
        TweedieLoss,
    };

    #[test]
    fn kinks_are_told_from_bends_at_any_target() {
        for target in [0.0, 1e-9, 1.0, 1.7e9, 1e12] {
            assert!(has_kink(&QuantileLoss::new(0.3), target));
            assert!(!has_kink(&HuberLoss::new(1.0), target) && !has_kink(&PoissonLoss, target));
        }
        assert!(has_kink(&HingeLoss, 1.0) && !has_kink(&LogisticLoss, 1.0));
    }

    #[test]
    fn each_built_in_loss_has_its_own_shape_and_no_other() {
        let losses: [&dyn Loss; 8] = [
            &SquaredLoss,
            &HingeLoss,
            &LogisticLoss,
            &HuberLoss::new(1e12),
            &QuantileLoss::new(0.3),
            &PoissonLoss,
            &GammaLoss,
            &TweedieLoss::new(1.5),
        ];
        for (at, loss) in losses.into_iter().enumerate() {
            assert_eq!(parabola_curvature(loss, 1.0), (at == 0).then_some(1.0));
            assert_eq!(
                Hinge::probe(loss, 1.0),
                (at == 1).then_some(Hinge { kink: 1.0, slope: -1.0 })
            );
            assert_eq!(rewards_margins(loss, 0.0), at == 1 || at == 2);
            assert!(
                [1e-9, 1.0, 1.7e9].iter().all(|&target| !derivative_falls(loss, target)),
                "{at}"
            );
        }
    }
}
