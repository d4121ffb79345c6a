//! Learning with the full store, a block of rows at a time.
//!
//! The rows of a round all start from the same weights. So each stage of the work is one loop over a
//! block, and a long run of rows is split between threads.

use super::block_work::BlockWork;
use super::sums::RoundSum;
use super::system::Full;
use crate::data::{Batch, Row};
use crate::kernel::{self, Real};
use crate::loss::{LogisticLoss, Loss};
use crate::numeric::parallel;
use crate::objective::Criterion;
use crate::online::common::{Common, Setting};
use crate::online::counting::{Run, compare_with_start};
use crate::online::row::parabola::{BLOCK_ROWS, Blurred, Parabola, smooth_parabolas};
use crate::online::sample::kept::uniform;
use crate::online::sample::tally::{RowOutcome, RowTally};
use crate::portable::*;

/// A row's chance of adding curvature, for each unit of its leverage.
const OVERSAMPLING: f64 = 32.0;
/// The chance is at least this number divided by the number of columns, which still costs only O(d)
/// a row. So a model of up to this many columns takes the curvature of every row.
const AFFORDABLE_WIDTH: f64 = 16.0;
/// In a wider model, that floor falls once there have been this many rows for each column. The error
/// of the curvature then adds about the inverse of this to the variance of the weights.
const AMPLE_ROWS: f64 = 512.0;
/// One output of one row costs about this many multiply-adds for each column.
const COLUMN_WORK: usize = 12;
/// Its loss and its tally cost about this many.
const LOSS_WORK: usize = 100;
/// A thread's own memory costs about as much as filling this many numbers, besides its sums.
const THREAD_OVERHEAD: usize = 1 << 14;

/// No stream has so many rows that their numbers reach this bit.
const OUTPUT_SHIFT: u32 = 44;

/// Decides which rows add their curvature.
///
/// A row of low leverage teaches little curvature that is new. So it pays O(d²) for that only by
/// chance, in proportion to its leverage (Cohen, Musco and Pachocki, 2016).
#[derive(Clone, Copy)]
struct Thinning {
    /// A row on a straight part of the loss counts as this curved, as its slope moves the weights.
    typical_curvature: f64,
    /// A row that pulls hard counts as curved by its squared slope times this, for the same reason.
    per_temperature: f64,
    least_chance: f64,
}

impl Thinning {
    /// The weighted parabola that a row adds. `draw` is a uniform random number. The slope is NaN if
    /// the row has high leverage, and so needs an implicit step.
    #[inline(always)]
    fn apply(self, parabola: Parabola, weight: f64, variance: f64, draw: f64) -> Parabola {
        let Parabola { slope, curvature } = parabola;
        let by_pull = slope * slope * self.per_temperature;
        let chance =
            OVERSAMPLING * weight * variance * curvature.max(self.typical_curvature).max(by_pull);
        let has_low_leverage = (chance < 1.0) & (variance > 0.0);
        let chance = chance.max(self.least_chance);
        Parabola {
            slope: if has_low_leverage { weight * slope } else { f64::NAN },
            curvature: if draw < chance { weight * curvature / chance } else { 0.0 },
        }
    }
}

/// Where the results of some rows go.
pub struct BlockOutput<'a> {
    /// One for each output.
    pub sums: &'a mut [RoundSum],
    pub tally: &'a mut RowTally,
}

/// What all rows of a round start from.
#[derive(Clone, Copy)]
pub struct RoundStart<'a> {
    pub common: &'a Common,
    pub outputs: &'a [Full],
}

impl RoundStart<'_> {
    /// Adds the parabolas of `rows` to `out`. Returns the sum of the model's losses on them, each
    /// times its sample weight.
    #[inline]
    pub fn learn_blocks<T: Real>(
        &self,
        rows: Batch<T>,
        run: Run,
        out: BlockOutput,
        work: &mut BlockWork,
    ) -> f64 {
        if rows.len() <= BLOCK_ROWS {
            return self.learn_block(rows, run, out, work);
        }
        let size = self.common.columns.len();
        let n_outputs = self.common.layout.outputs;
        let row_work = n_outputs * (COLUMN_WORK * size + LOSS_WORK);
        let overhead = THREAD_OVERHEAD + 4 * n_outputs * size * size;
        let parts = parallel::parts(rows.len().saturating_mul(row_work), overhead);
        if parts == 1 {
            return self.learn_in_turn(rows, run, out, work);
        }

        let learn_part = |part: core::ops::Range<usize>| {
            let mut sums = vec![RoundSum::zeros(size); n_outputs];
            let mut tally = RowTally::default();
            let mut work = BlockWork::new(self.common.layout);
            let out = BlockOutput { sums: &mut sums, tally: &mut tally };
            let run = run.after(part.start);
            let loss = self.learn_in_turn(rows.slice(part), run, out, &mut work);
            sums.iter_mut().for_each(RoundSum::add_block);
            (loss, sums, tally)
        };
        let (loss, sums, tally) =
            parallel::reduce(0..rows.len(), parts, &learn_part, &|mut left, right| {
                left.1.iter_mut().zip(&right.1).for_each(|(left, right)| left.add(right));
                left.2.append(&right.2);
                (left.0 + right.0, left.1, left.2)
            });
        out.sums.iter_mut().zip(&sums).for_each(|(total, part)| total.add(part));
        out.tally.append(&tally);
        loss
    }

    fn learn_in_turn<T: Real>(
        &self,
        rows: Batch<T>,
        mut run: Run,
        BlockOutput { sums, tally }: BlockOutput,
        work: &mut BlockWork,
    ) -> f64 {
        let mut total = 0.0;
        for block in rows.blocks(BLOCK_ROWS) {
            total += self.learn_block(block, run, BlockOutput { sums, tally }, work);
            run = run.after(block.len());
        }
        total
    }

    fn learn_block<T: Real>(
        &self,
        block: Batch<T>,
        run: Run,
        out: BlockOutput,
        work: &mut BlockWork,
    ) -> f64 {
        kernel::vectorized(
            #[inline(always)]
            || self.learn_stages(block, run, out, work),
        )
    }

    #[inline(always)]
    fn learn_stages<T: Real>(
        &self,
        block: Batch<T>,
        run: Run,
        BlockOutput { sums, tally }: BlockOutput,
        work: &mut BlockWork,
    ) -> f64 {
        let n_rows = block.len().min(BLOCK_ROWS);
        self.centre_block(block, run, tally, work);
        self.score_block(block, run, work);
        for (output, (store, sum)) in self.outputs.iter().zip(sums).enumerate() {
            self.find_parabolas(n_rows, output, store, run, work);
            sum.add_rows(&work.centred, &work.slopes[..n_rows], &work.curvatures);
        }
        self.tally_block(block, run, tally, work)
    }

    /// Centres the rows, and looks for values that are wild or new.
    #[inline(always)]
    fn centre_block<T: Real>(
        &self,
        block: Batch<T>,
        run: Run,
        tally: &mut RowTally,
        work: &mut BlockWork,
    ) {
        let n_rows = block.len().min(BLOCK_ROWS);
        let are_ordinary = self.common.columns.centre_block(block, &mut work.centred);
        work.is_wild = [false; BLOCK_ROWS];
        work.new_variances = [0.0; BLOCK_ROWS];
        work.variances = [0.0; BLOCK_ROWS];
        for at in (0..n_rows).filter(|&at| are_ordinary >> at & 1 == 0) {
            let centred = Row::dense(&work.centred[at * work.pitch..][..self.common.columns.len()]);
            let known = tally.new_values.len();
            work.is_wild[at] = self.common.columns.inspect(centred, &mut tally.new_values);
            work.new_variances[at] =
                (tally.new_values.len() - known) as f64 / self.common.ridge.learned;
        }

        (0..n_rows).for_each(|at| work.targets[at] = block.target(at));
        if block.weights.is_some() {
            (0..n_rows).for_each(|at| work.weights[at] = block.weight(at));
            work.weights
                .iter_mut()
                .for_each(|weight| *weight = self.common.relative_weight(*weight));
        } else {
            work.weights = [self.common.relative_weight(1.0); BLOCK_ROWS];
        }
        work.growths = [1.0; BLOCK_ROWS];
        work.grown_weights = work.weights;
        for at in (0..n_rows).filter(|_| run.time_per_row > 0.0) {
            work.growths[at] = run.after(at).growth();
            work.grown_weights[at] *= work.growths[at] / self.common.round.fading;
        }
    }

    /// Scores the rows, and finds their losses.
    #[inline(always)]
    fn score_block<T: Real>(&self, block: Batch<T>, run: Run, work: &mut BlockWork) {
        let n_rows = block.len().min(BLOCK_ROWS);
        let n_outputs = self.common.layout.outputs;
        for (output, store) in self.outputs.iter().enumerate() {
            let out = (&mut work.scores[output..], n_outputs);
            kernel::dot_padded_rows(
                &work.centred,
                n_rows,
                &store.weights,
                self.common.base[output],
                out,
            );
        }
        let scores = &mut work.scores[..n_rows * n_outputs];
        if self.common.warm.is_some() || block.offsets.is_some() {
            for (place, score) in scores.iter_mut().enumerate() {
                let start = self
                    .common
                    .start_score(block.row_with_offset(place / n_outputs), place % n_outputs);
                work.start_scores[place] = start;
                *score += start;
            }
        }
        let derivatives = &mut work.derivatives[..scores.len()];
        derivatives.copy_from_slice(scores);
        let criterion = run.setting.terms.criterion;
        criterion.evaluate_block(derivatives, &work.targets[..n_rows], &mut work.losses[..n_rows]);
        if n_outputs > 1 {
            work.moved_scores.clone_from(&work.scores);
            work.class_totals = Default::default();
        }
    }

    /// Sets the slope and the curvature that each row adds to one output's sum.
    #[inline(always)]
    fn find_parabolas(
        &self,
        n_rows: usize,
        output: usize,
        store: &Full,
        run: Run,
        work: &mut BlockWork,
    ) {
        let n_outputs = self.common.layout.outputs;
        let criterion = run.setting.terms.criterion;
        let scores = if n_outputs > 1 { &work.moved_scores } else { &work.scores };
        let mut loss: &dyn Loss = &LogisticLoss;
        for at in 0..n_rows {
            let row = (&scores[at * n_outputs..], &mut work.class_totals[at]);
            (loss, work.own_targets[at], work.predictions[at]) =
                Blurred::of_output(criterion, row, work.targets[at], output);
        }
        store.estimate_variances(&work.centred, &mut work.estimates[..n_rows]);
        let blur = self.common.blur_rule();
        for at in 0..n_rows {
            work.estimates[at] += work.new_variances[at];
            work.blurs[at] = blur(work.estimates[at]);
        }
        let slopes = &mut work.slopes[..n_rows];
        if n_outputs > 1 {
            slopes.copy_from_slice(&work.predictions[..n_rows]);
            loss.differentiate_block(slopes, &work.own_targets);
        } else {
            slopes.copy_from_slice(&work.derivatives[..n_rows]);
        }
        smooth_parabolas(
            loss,
            [&work.predictions, &work.own_targets, &work.blurs],
            slopes,
            &mut work.curvatures,
        );

        let thinning = self.thinning(run.setting);
        let first_step = self.common.totals.steps + run.rows_before + 1;
        let draw = |at: usize| {
            // The high bits set these draws apart from each other's, and from the sample's.
            uniform((first_step + at as u64) ^ ((output as u64 + 1) << OUTPUT_SHIFT))
        };
        let mut are_all_plain = true;
        for at in 0..n_rows {
            let parabola = Parabola { slope: work.slopes[at], curvature: work.curvatures[at] };
            let added =
                thinning.apply(parabola, work.grown_weights[at], work.estimates[at], draw(at));
            work.slopes[at] = added.slope;
            work.curvatures[at] = added.curvature;
            are_all_plain &= added.slope.is_finite() & !work.is_wild[at];
        }
        for at in (0..n_rows).filter(|_| !are_all_plain) {
            if work.is_wild[at] {
                work.slopes[at] = 0.0;
                work.curvatures[at] = 0.0;
                work.estimates[at] = 0.0;
            } else if !work.slopes[at].is_finite() {
                let blurred = Blurred { loss, target: work.own_targets[at], blur: work.blurs[at] };
                let moved =
                    self.find_parabola_with_care(at, store, blurred, (thinning, draw(at)), work);
                work.class_totals[at].shift(&mut work.moved_scores[at * n_outputs + output], moved);
            }
        }
        for at in 0..n_rows {
            work.variances[at] += work.estimates[at];
        }
    }

    /// For a row that is near a kink, or has high leverage. Returns how far its step moves its score.
    #[inline(never)]
    fn find_parabola_with_care(
        &self,
        at: usize,
        store: &Full,
        blurred: Blurred,
        (thinning, draw): (Thinning, f64),
        work: &mut BlockWork,
    ) -> f64 {
        let prediction = work.predictions[at];
        let weight = work.grown_weights[at];
        let thin = |parabola| thinning.apply(parabola, weight, work.estimates[at], draw);
        let mut added = thin(Parabola { slope: 0.0, curvature: 0.0 });
        if added.slope.is_finite() {
            added = thin(blurred.at(prediction));
        }
        let mut moved = 0.0;
        if !added.slope.is_finite() {
            let centred = &work.centred[at * work.pitch..][..self.common.columns.len()];
            let variance = store.variance(centred, &mut work.image) + work.new_variances[at];
            let blurred = Blurred { blur: self.common.blur(variance), ..blurred };
            let step = blurred.step(prediction, weight, variance, self.common.units.noise.error);
            work.estimates[at] = variance;
            moved = step.moved;
            added =
                Parabola { slope: step.slope - step.curvature * moved, curvature: step.curvature };
        }
        work.slopes[at] = added.slope;
        work.curvatures[at] = added.curvature;
        moved
    }

    #[inline(always)]
    fn thinning(&self, setting: Setting) -> Thinning {
        let size = self.common.columns.len() as f64;
        let noise = self.common.units.noise;
        let least_chance = if size <= AFFORDABLE_WIDTH {
            1.0
        } else {
            (AFFORDABLE_WIDTH / size)
                .min(AMPLE_ROWS * size / self.common.rows_before_round(setting))
        };
        Thinning {
            typical_curvature: self.common.units.constant_slope.min(noise.slope) / noise.error,
            per_temperature: noise.temperature().recip(),
            least_chance,
        }
    }

    /// Returns the sum of the model's losses, each times its sample weight.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "one index serves several arrays")]
    fn tally_block<T: Real>(
        &self,
        block: Batch<T>,
        run: Run,
        tally: &mut RowTally,
        work: &mut BlockWork,
    ) -> f64 {
        let n_rows = block.len().min(BLOCK_ROWS);
        let n_outputs = self.common.layout.outputs;
        let constant_slopes = &mut work.constant_slopes[..n_rows];
        match run.setting.terms.criterion {
            Criterion::Scalar(loss) => {
                constant_slopes.fill(self.common.constant[0]);
                block.add_offsets(constant_slopes);
                loss.differentiate_block(constant_slopes, &work.targets);
            }
            softmax => {
                for (slope, &target) in constant_slopes.iter_mut().zip(&work.targets) {
                    *slope = self.common.constant_slope(softmax, (target, 0.0), &mut work.spare);
                }
            }
        }

        if n_outputs == 1 {
            work.slopes[..n_rows].copy_from_slice(&work.derivatives[..n_rows]);
        } else {
            for (slope, all) in work.slopes.iter_mut().zip(work.derivatives.chunks(n_outputs)) {
                *slope = all.iter().fold(0.0, |largest, slope| slope.abs().max(largest));
            }
        }
        let per_output = 1.0 / n_outputs as f64;
        let outcome = |at: usize| RowOutcome {
            target: work.targets[at],
            weight: work.weights[at],
            growth: work.growths[at],
            is_wild: work.is_wild[at],
            loss: work.losses[at],
            slope: work.slopes[at].abs(),
            constant_slope: work.constant_slopes[at].abs(),
            variance: per_output * work.variances[at],
        };

        // This loop has no branch, so it becomes vector instructions.

        let mut are_candidates = [false; BLOCK_ROWS];
        for at in 0..BLOCK_ROWS {
            are_candidates[at] = run.after(at).is_candidate(outcome(at));
        }
        let mut sums = tally.sums;
        let mut total = 0.0;
        for at in 0..n_rows {
            // The next block is fetched here, where there is arithmetic to hide its latency.
            block.prefetch_row(at + BLOCK_ROWS);
            run.count_row(&mut sums, outcome(at));
            total += block.weight(at) * work.losses[at];
        }
        tally.sums = sums;
        for at in (0..n_rows).filter(|&at| are_candidates[at]) {
            run.after(at).add_candidate(
                tally,
                outcome(at),
                block.row_with_offset(at),
                &mut work.spare,
            );
        }
        if self.common.warm.is_none() {
            return total;
        }
        let model_loss = |at: usize| {
            let outputs = at * n_outputs..(at + 1) * n_outputs;
            let scores = [&work.start_scores[outputs.clone()], &work.scores[outputs]];
            let lead = &mut tally.sums.lead;
            block.weight(at)
                * compare_with_start(
                    (self.common, run.setting.terms.criterion),
                    lead,
                    outcome(at),
                    scores,
                    &mut work.spare,
                )
        };
        (0..n_rows).map(model_loss).sum()
    }
}
