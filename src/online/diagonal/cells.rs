//! One output of the diagonal store: curvature for each column alone, at O(non-zeros) a row.
//!
//! It cannot see that columns occur together. If many rows stepped from the same weights, they would
//! overshoot. Each row therefore moves the weights at once.

use crate::data::Row;
use crate::kernel;
use crate::online::row::parabola::RowStep;
use crate::online::row::prior::Prior;
use crate::portable::*;

/// A column shares a row's evidence with the row's other columns. Their variance counts this many
/// times as noise, which is cautious where columns occur together.
const SHARING: f64 = 2.0;

/// One slot's parabola. With its ridge, it has its minimum at `weight`.
#[repr(align(32))]
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub weight: f64,
    pub curvature: f64,
    pub ridge: f64,
    /// When it last faded, in half-lives. It catches up when it is next used.
    pub time: f64,
}

impl Cell {
    /// Its entry of `P`, or zero if its column has not been admitted.
    pub fn variance(&self) -> f64 {
        if self.ridge > 0.0 { 1.0 / (self.curvature + self.ridge) } else { 0.0 }
    }

    /// How well the data has determined the weight, from 0 to 1. `SHARING` understates the
    /// curvature on purpose, and that is undone here. Otherwise rare columns would count half, and
    /// the learned ridge would be far too weak. `others` is a typical row's curvature times the
    /// variance of its prediction.
    pub fn determined(&self, others: f64) -> f64 {
        let caution = SHARING - (SHARING - 1.0) / (1.0 + others);
        1.0 - self.ridge / (caution * self.curvature + self.ridge)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Diagonal {
    pub cells: Vec<Cell>,
    /// By slot, the slope of the L1 penalty that balances the parabola's. It is empty if there has
    /// been no such penalty.
    pub duals: Vec<f64>,
}

impl Diagonal {
    pub fn predict(&self, x: Row) -> f64 {
        let entries = x.indices.unwrap_or_default().iter().zip(x.values);
        entries.map(|(&slot, value)| value * self.cells[slot].weight).sum()
    }

    /// Returns `xᵀPx`, and sets `own` to the entry of `P` for each of the row's slots.
    pub fn variances(&self, x: Row, own: &mut Vec<f64>) -> f64 {
        own.clear();
        own.extend(x.indices.unwrap_or_default().iter().map(|&slot| self.cells[slot].variance()));
        kernel::weighted_squares(x.values, own)
    }

    /// Sets `own` to zero for the weights that a row with a slope of this size cannot free from the
    /// L1 penalty. Returns `xᵀPx` without them.
    pub fn hold_pinned(&self, x: Row, slope: f64, prior: Prior, own: &mut [f64]) -> f64 {
        for ((slot, value), own) in x.iter().zip(&mut *own) {
            let stays = self.duals[slot].abs() + slope * value.abs() < prior.ridge.lasso;
            if stays && slot > 0 && prior.whole_weight(slot, self.cells[slot].weight) == 0.0 {
                *own = 0.0;
            }
        }
        kernel::weighted_squares(x.values, own)
    }

    /// Applies the L1 penalty after a row's step. A weight that was held gathers the row's pull
    /// instead, as in FTRL-Proximal (McMahan et al., 2013).
    pub fn shrink_row(&mut self, x: Row, own: &[f64], slope: f64, prior: Prior) {
        for ((slot, value), &own) in x.iter().zip(own) {
            if own == 0.0 {
                self.duals[slot] -= slope * value;
            }
            self.shrink(slot, prior);
        }
    }

    /// Moves a weight to the minimum of its parabola and the L1 penalty.
    #[inline]
    pub fn shrink(&mut self, slot: usize, prior: Prior) {
        let Some(dual) = self.duals.get_mut(slot) else { return };
        let cell = &mut self.cells[slot];
        if slot == 0 || cell.ridge == 0.0 {
            return *dual = 0.0;
        }
        let start = prior.starting_weight(slot);
        let precision = cell.curvature + cell.ridge;
        let pull = precision * (start + cell.weight) + *dual;
        let lasso = prior.ridge.lasso_beside(cell.ridge, cell.weight, start);
        *dual = pull.max(-lasso).min(lasso);
        cell.weight = (pull - *dual) / precision - start;
    }

    /// The slope of the rows' parabola at a slot's weight, which is what balances the prior.
    /// `penalty` and `start` are that prior's L2 penalty and starting weight.
    pub fn gradient(&self, slot: usize, penalty: f64, start: f64) -> f64 {
        let cell = self.cells[slot];
        -(cell.ridge * cell.weight + penalty * start + self.dual(slot))
    }

    pub fn dual(&self, slot: usize) -> f64 {
        self.duals.get(slot).copied().unwrap_or(0.0)
    }

    /// Takes a row's step, and adds its curvature. `own` and `variance` are from
    /// [`variances`](Self::variances).
    pub fn step(&mut self, x: Row, own: &[f64], variance: f64, step: RowStep) {
        let entries = x.indices.unwrap_or_default().iter().zip(x.values).zip(own);
        for ((&slot, &value), &own_variance) in entries {
            let cell = &mut self.cells[slot];
            cell.weight -= step.slope * value * own_variance;
            cell.curvature += shared_curvature(step.curvature, value, own_variance, variance);
        }
    }

    /// Fades a slot up to `time`, and moves its weight to the minimum under a new `prior`.
    /// `old_penalty` is the user's penalty in the prior that it had.
    pub fn catch_up(&mut self, slot: usize, time: f64, old_penalty: f64, prior: Prior) {
        let gradient = self.gradient(slot, old_penalty, prior.starting_weight(slot));
        let dual = self.dual(slot);
        let cell = &mut self.cells[slot];
        let kept = if cell.time < time { (cell.time - time).exp2() } else { 1.0 };
        *cell = Cell { curvature: kept * cell.curvature, ridge: prior.ridge(slot), time, ..*cell };
        cell.weight -=
            (kept * gradient + prior.gradient(slot, cell.weight) + dual) * cell.variance();
        self.shrink(slot, prior);
    }

    /// Scales every parabola and ridge, which leaves the weights at their minimum.
    pub fn scale(&mut self, factor: f64) {
        for cell in &mut self.cells {
            cell.curvature *= factor;
            cell.ridge *= factor;
        }
        self.duals.iter_mut().for_each(|dual| *dual *= factor);
    }

    /// Adds to `gains` what `copies` of a row would add to each slot's curvature.
    pub fn add_gains(&self, x: Row, curvature: f64, copies: f64, gains: &mut [f64]) {
        let variance =
            x.iter().map(|(slot, value)| value * value * self.cells[slot].variance()).sum();
        for (slot, value) in x.iter() {
            let own_variance = self.cells[slot].variance();
            gains[slot] += copies * shared_curvature(curvature, value, own_variance, variance);
        }
    }
}

/// One column's share of a row's curvature. `variance` is that of the whole row's prediction.
pub fn shared_curvature(curvature: f64, value: f64, own_variance: f64, variance: f64) -> f64 {
    let others = (variance - own_variance * value * value).max(0.0);
    curvature * value * value / (1.0 + SHARING * curvature * others)
}
