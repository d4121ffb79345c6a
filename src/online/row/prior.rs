//! The ridge that is added to the sums.

use super::columns::Column;
use crate::model::Layout;

/// The learned ridge and the user's L1 penalty each shrink as if the other were absent, so together
/// they would shrink too much. This fraction of the ridge's pull counts towards the penalty.
const OVERLAP: f64 = 0.5;

/// The ridges, in the units of the sums.
#[derive(Clone, Copy, Debug)]
pub struct Ridge {
    /// The learned ridge of a column of scale 1.
    pub learned: f64,
    /// The same for one that is [outstanding](Column::is_outstanding).
    pub outstanding: f64,
    pub intercept: f64,
    /// The user's L2 penalty.
    pub penalty: f64,
    /// The user's L1 penalty.
    pub lasso: f64,
}

impl Ridge {
    /// The L1 penalty that is left for a slot with this `ridge`, at this `weight`.
    #[inline]
    pub fn lasso_beside(self, ridge: f64, weight: f64, start: f64) -> f64 {
        let whole = start + weight;
        let learned_pull =
            if weight * whole > 0.0 { (ridge - self.penalty) * weight.abs() } else { 0.0 };
        (self.lasso - OVERLAP * learned_pull.max(0.0)).max(0.0)
    }

    pub fn scaled(self, factor: f64) -> Self {
        let Self { learned, outstanding, intercept, penalty, lasso } = self;
        Self {
            learned: factor * learned,
            outstanding: factor * outstanding,
            intercept: factor * intercept,
            penalty: factor * penalty,
            lasso: factor * lasso,
        }
    }
}

/// The quadratic `½·ridge·w² + pull·w` on each weight `w`.
///
/// A weight here is a change to the starting model. The learned ridge draws that change towards
/// zero. The user's penalty draws the whole weight towards zero, which needs the linear term
/// `pull`.
#[derive(Clone, Copy)]
pub struct Prior<'a> {
    pub ridge: Ridge,
    pub columns: &'a [Column],
    /// One output's starting weights, by feature. It is empty if there are none.
    pub start: &'a [f64],
}

impl<'a> Prior<'a> {
    pub fn new(
        ridge: Ridge,
        columns: &'a [Column],
        start: &'a [f64],
        layout: Layout,
        output: usize,
    ) -> Self {
        Self { ridge, columns, start: start.get(layout.weights_of(output)).unwrap_or_default() }
    }

    /// It is zero for a column that has not been admitted.
    pub fn ridge(&self, slot: usize) -> f64 {
        let column = &self.columns[slot];
        if slot == 0 {
            self.ridge.intercept
        } else if column.is_admitted() {
            let unit =
                if column.is_outstanding { self.ridge.outstanding } else { self.ridge.learned };
            let learned = unit * column.scale * column.scale;
            learned.max(self.ridge.penalty).clamp(f64::MIN_POSITIVE, f64::MAX)
        } else {
            0.0
        }
    }

    pub fn starting_weight(&self, slot: usize) -> f64 {
        if slot == 0 { 0.0 } else { *self.start.get(self.columns[slot].feature).unwrap_or(&0.0) }
    }

    /// The strength of the L1 penalty on a slot's whole weight.
    pub fn lasso(&self, slot: usize) -> f64 {
        if slot > 0 && self.columns[slot].is_admitted() { self.ridge.lasso } else { 0.0 }
    }

    /// See [`Ridge::lasso_beside`].
    pub fn lasso_at(&self, slot: usize, weight: f64) -> f64 {
        let beside = self.ridge.lasso_beside(self.ridge(slot), weight, self.starting_weight(slot));
        self.lasso(slot).min(beside)
    }

    /// The weight with the start's, which is what the penalties act on.
    pub fn whole_weight(&self, slot: usize, weight: f64) -> f64 {
        self.starting_weight(slot) + weight
    }

    /// Whether the L1 penalty holds the whole weight at zero.
    pub fn is_pinned(&self, slot: usize, weight: f64) -> bool {
        self.lasso(slot) > 0.0 && self.whole_weight(slot, weight) == 0.0
    }

    /// The slope of the L1 penalty. At its kink, that is as near to `wanted` as it can be.
    #[inline]
    pub fn lasso_slope(&self, slot: usize, weight: f64, wanted: f64) -> f64 {
        if self.ridge.lasso == 0.0 {
            return 0.0;
        }
        let lasso = self.lasso_at(slot, weight);
        match self.whole_weight(slot, weight) {
            0.0 => wanted.max(-lasso).min(lasso),
            whole => lasso.copysign(whole),
        }
    }

    pub fn pull(&self, slot: usize) -> f64 {
        self.ridge.penalty * self.starting_weight(slot)
    }

    /// It leaves out the L1 penalty.
    pub fn gradient(&self, slot: usize, weight: f64) -> f64 {
        self.ridge(slot) * weight + self.pull(slot)
    }
}
