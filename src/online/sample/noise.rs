//! The size of a typical error, and the best constant prediction. Both come from the sample.

use super::design::Design;
use super::kept::Sample;
use super::scored::Scored;
use super::survey::quantile;
use crate::kernel;
use crate::loss::Loss;
use crate::objective::Criterion;
use crate::online::row::root::root;
use crate::portable::*;

/// An error counts for at most this many ordinary errors, so that outliers cannot set the scale.
const OUTLIER: f64 = 30.0;
/// The ordinary error is the one that this fraction of the rows stay below.
const ORDINARY_FRACTION: f64 = 0.9;
/// An error below this fraction of the predictions' size is rounding, and the row is fitted exactly.
const EXACT: f64 = 1e-12;
/// If the loss still falls at this multiple of the first guess, there is no best constant.
const OUT_OF_REACH: f64 = 1e30;
/// The most times that a row's error is doubled or halved to correct it.
const MAX_CORRECTIONS: usize = 64;

/// The scale of the errors of some predictions.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// `U`: a typical error, in the units of the prediction.
    pub error: f64,
    /// A typical slope of the loss, times its row's weight.
    pub slope: f64,
}

impl Noise {
    pub const UNIT: Self = Self { error: 1.0, slope: 1.0 };

    /// The temperature `T`. A loss divided by it acts as a negative log-likelihood. For the squared
    /// loss it is about the variance of the noise.
    pub fn temperature(self) -> f64 {
        self.error * self.slope
    }
}

/// Two sizes of error that matter to a measurement.
#[derive(Clone, Copy, Default)]
pub struct Resolution {
    /// A smaller error is rounding, and its row does not count.
    pub exact: f64,
    /// An error up to this size is no outlier.
    pub ordinary: f64,
}

/// All that one pass over the sample shows about some predictions.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub noise: Noise,
    /// The mean size of the loss's slope.
    pub mean_slope: f64,
    /// The temperature's counterpart for the error of judging all rows by half of the sample. It is
    /// zero if the sample holds every row.
    pub sampling_temperature: f64,
    /// Whether the rows are all of one class, so that no shift of their scores is best.
    pub is_one_kind: bool,
}

/// The sample's rows under a loss.
#[derive(Clone, Copy)]
pub struct SampleLoss<'a> {
    pub sample: &'a Sample,
    pub design: &'a Design,
    pub criterion: Criterion<'a>,
}

/// Memory to work in.
#[derive(Clone, Debug, Default)]
pub struct NoiseSpare {
    pub outputs: Vec<f64>,
    /// By row.
    pub errors: Vec<f64>,
    pub slopes: Vec<f64>,
    pub numbers: Vec<f64>,
}

/// One row's loss, and the size of its slope. A softmax's slope is that of the true class.
pub fn loss_and_slope(
    criterion: Criterion,
    scores: &[f64],
    target: f64,
    spare: &mut Vec<f64>,
) -> (f64, f64) {
    if let Criterion::Scalar(loss) = criterion {
        let (value, slope) = loss.value_and_derivative(scores[0], target);
        return (value, slope.abs());
    }
    spare.clear();
    spare.extend(scores);
    let value = criterion.evaluate(spare, &[target]);
    (value, spare.iter().fold(0.0, |largest, slope| slope.abs().max(largest)))
}

impl SampleLoss<'_> {
    /// Measures the errors of some scores. It gives `None` if every row is fitted exactly, or if the
    /// numbers overflow.
    pub fn measure(
        &self,
        scored: &Scored,
        resolution: Resolution,
        spare: &mut NoiseSpare,
    ) -> Option<Measurement> {
        let NoiseSpare { errors, slopes, numbers, .. } = spare;
        errors.clear();
        slopes.clear();
        let n_outputs = self.criterion.n_outputs();
        for (row, _) in self.design.weighted_rows() {
            let (score, value) = (scored.scores[row * n_outputs], scored.losses[row]);
            let derivatives = &scored.derivatives[row * n_outputs..][..n_outputs];
            let slope = derivatives.iter().fold(0.0, |largest, slope| slope.abs().max(largest));
            let error = match self.criterion {
                _ if slope == 0.0 => 0.0,
                Criterion::Scalar(loss) => {
                    error_of(loss, [score, self.design.targets[row]], (value, derivatives[0]))
                }
                // A softmax's mean slope equals its mean curvature, however many classes there are.
                _ => 1.0,
            };
            errors.push(error);
            slopes.push(if error > resolution.exact.max(EXACT * score.abs()) {
                slope
            } else {
                0.0
            });
        }
        let inexact = errors.iter().zip(&*slopes).filter(|(_, slope)| **slope > 0.0);
        let ordinary = quantile(numbers, inexact.map(|(error, _)| *error), ORDINARY_FRACTION)?;
        let cap = (OUTLIER * ordinary).max(resolution.ordinary);

        // Each mean below is weighted by the rows' pull, which is their weight times their slope.
        let pulls = || self.design.weighted_rows().zip(&*slopes).map(|((_, w), slope)| w * slope);
        let total_pull: f64 = pulls().sum();
        let mut error = 0.0;
        let mut slope = 0.0;
        let mut sampling_slope = 0.0;
        for (at, ((row, _), pull)) in self.design.weighted_rows().zip(pulls()).enumerate() {
            let share = pull / total_pull;
            let chance = self.sample.chance(&self.sample.rows[row]);
            error += share * errors[at].min(cap);
            slope += share * pull * chance;
            // A row that was sure to be kept is in both halves. Any other is in one, and counts twice.
            sampling_slope += if chance < 1.0 { share * pull * (2.0 - chance) } else { 0.0 };
        }
        let noise = Noise { error, slope };
        noise.temperature().is_normal().then(|| Measurement {
            noise,
            mean_slope: total_pull / self.design.total_weight(),
            sampling_temperature: error * sampling_slope,
            is_one_kind: false,
        })
    }

    /// Adds the best `shift` to each output's scores if they `may_shift`. Then evaluates and measures them.
    ///
    /// Rows of one class have ever smaller errors as the shift grows, which says nothing about the
    /// rows to come. Their noise is therefore that of the row which has yet to come.
    pub fn shift_to_best(
        &self,
        scored: &mut Scored,
        may_shift: bool,
        shift: &mut [f64],
        spare: &mut NoiseSpare,
    ) -> Measurement {
        shift.fill(0.0);
        let magnitude = if may_shift { self.best_shift(scored, shift, spare) } else { Some(0.0) };
        scored
            .scores
            .iter_mut()
            .zip(shift.iter().cycle())
            .for_each(|(score, shift)| *score += shift);
        scored.evaluate(self.design, self.criterion);
        let Some(size) = magnitude else {
            let half_a_row = self.half_a_row();
            return Measurement {
                noise: Noise { error: 1.0, slope: 2.0 * half_a_row },
                mean_slope: half_a_row / self.design.total_weight(),
                sampling_temperature: 0.0,
                is_one_kind: true,
            };
        };
        let resolution = Resolution { exact: EXACT * size, ..Resolution::default() };
        self.measure(scored, resolution, spare).unwrap_or_else(|| {
            let noise = self.noise_of_exact_fit(scored.scores[0]);
            Measurement {
                noise,
                mean_slope: noise.slope,
                sampling_temperature: 0.0,
                is_one_kind: false,
            }
        })
    }

    /// The pull of half a row of another class. A classifier's slope at zero is half of its steepest.
    fn half_a_row(&self) -> f64 {
        let newest = self.sample.rows[self.sample.len() - 1];
        let slope = match self.criterion {
            Criterion::Scalar(loss) => loss.derivative(0.0, newest.target).abs(),
            _ => 0.5,
        };
        newest.weight * if slope.is_normal() { slope } else { 0.5 }
    }

    /// If every row is fitted exactly, the size of a `prediction` is the only scale that there is.
    fn noise_of_exact_fit(&self, prediction: f64) -> Noise {
        let Criterion::Scalar(loss) = self.criterion else { return Noise::UNIT };
        let error = if prediction == 0.0 { 1.0 } else { prediction.abs() };
        let slope = loss.derivative(prediction - error, self.sample.rows[0].target).abs();
        Some(Noise { error, slope })
            .filter(|noise| noise.temperature().is_normal())
            .unwrap_or(Noise::UNIT)
    }

    /// Finds the `shift` of each output's `scores` that has the least loss. Returns the size of the
    /// numbers in the search, or `None` if no shift is best, as for rows of one class. In that
    /// case the shift goes as far as half a row of another class would let it (Jeffreys, 1946).
    fn best_shift(
        &self,
        scored: &mut Scored,
        shift: &mut [f64],
        spare: &mut NoiseSpare,
    ) -> Option<f64> {
        scored.evaluate(self.design, self.criterion);
        let Criterion::Scalar(loss) = self.criterion else {
            return self.best_class_shifts(&scored.derivatives, shift, &mut spare.numbers);
        };
        let Scored { scores, derivatives, losses, .. } = scored;
        let errors =
            self.design.weighted_rows().map(|(row, _)| (losses[row] / derivatives[row]).abs());
        let guess = quantile(&mut spare.numbers, errors.filter(|error| error.is_normal()), 0.5)
            .unwrap_or(1.0);
        let first_slope = self.design.sum(derivatives);
        if first_slope == 0.0 || first_slope.is_nan() {
            return Some(guess);
        }

        let direction = -first_slope.signum();
        let mut rising = |length: f64| {
            derivatives.clear();
            derivatives.extend(scores.iter().map(|score| score + direction * length));
            loss.differentiate_block(derivatives, &self.design.targets);
            direction * self.design.sum(derivatives)
        };
        let far_slope = rising(OUT_OF_REACH * guess);
        let has_best = far_slope > 0.0 || far_slope.is_nan();
        let (total, half_a_row) = (self.design.total_weight(), self.half_a_row());
        let slack = if has_best { 0.0 } else { half_a_row * total / (total + 2.0 * half_a_row) };
        if slack >= first_slope.abs() {
            return None;
        }
        // Without a floor on the length, a kink at zero would be approached for ever.
        let is_close = |length: f64, _| length < 0.01 * EXACT * guess;
        let length = root(slack - first_slope.abs(), guess, |t| rising(t) + slack, is_close);
        shift[0] = direction * length;
        has_best.then_some(guess)
    }

    /// One step of iterative scaling, which is exact if the scores are the same in every row.
    fn best_class_shifts(
        &self,
        derivatives: &[f64],
        shift: &mut [f64],
        excess: &mut Vec<f64>,
    ) -> Option<f64> {
        let half_a_row = 0.5 * self.design.total_weight() / self.sample.offered as f64;
        // A class's derivatives add up to the rows that it is expected to have, less those that it has.
        excess.clear();
        excess.resize(shift.len(), 0.0);
        shift.fill(half_a_row);
        for (row, weight) in self.design.weighted_rows() {
            kernel::add_scaled(excess, weight, &derivatives[row * shift.len()..][..shift.len()]);
            shift[(self.design.targets[row] as usize).min(excess.len() - 1)] += weight;
        }
        let n_classes_seen = shift.iter().filter(|&&seen| seen > half_a_row).count();
        for (seen, excess) in shift.iter_mut().zip(&*excess) {
            *seen = (*seen / (*seen + excess).max(half_a_row)).ln();
        }
        (n_classes_seen > 1).then_some(0.0)
    }
}

/// How far a prediction is off: about the distance over which the loss's slope falls by half.
///
/// The loss over its slope is such a distance, if the loss is zero at its minimum. A loss with
/// another minimum has that guess corrected to within a factor of two.
fn error_of(loss: &dyn Loss, [prediction, target]: [f64; 2], (value, slope): (f64, f64)) -> f64 {
    let is_still_steep = |distance: f64| {
        loss.derivative(prediction - distance.copysign(slope), target) / slope > 0.5
    };
    let mut error = Some((value / slope).abs()).filter(|error| error.is_normal()).unwrap_or(1.0);
    for _ in 0..MAX_CORRECTIONS {
        if is_still_steep(2.0 * error) {
            error *= 2.0;
        } else if !is_still_steep(0.5 * error) {
            error *= 0.5;
        } else {
            break;
        }
    }
    error
}
