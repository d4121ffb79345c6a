//! Memory to work in. None of it is state.

use super::common::{Common, Setting, reserved_slots};
use super::row::columns::is_narrow;
use super::row::parabola::BLOCK_ROWS;
use super::sample::design::Design;
use super::sample::kept::MAX_ROWS;
use super::sample::noise::{NoiseSpare, loss_and_slope};
use super::sample::scored::Scored;
use super::sample::survey::SampleColumns;
use super::sample::tally::RowTally;
use super::store::{CurvatureSpare, ScoredRow, Store};
use crate::kernel;
use crate::model::Layout;
use crate::portable::*;

#[derive(Clone, Debug, Default)]
pub struct OnlineWork {
    /// The row that is being learned, and a row from the sample.
    pub row: ScoredRow,
    pub kept_row: ScoredRow,
    /// The entry of `P` for each of the row's slots.
    pub variances: Vec<f64>,
    pub tally: RowTally,
    pub noise: NoiseSpare,
    pub curvature: CurvatureSpare,
    pub design: Design,
    pub survey: SampleColumns,
    pub by_row: ByRow,
    pub by_place: ByPlace,
    /// The layout that the buffers have the size for.
    prepared: Option<Layout>,
    /// The layout and the sample's capacity that room has been made for.
    reserved: Reserved,
}

/// A clone of a vector has no spare room, so a clone of this forgets that any was made.
#[derive(Debug, Default)]
struct Reserved(Option<(Layout, usize)>);

impl Clone for Reserved {
    fn clone(&self) -> Self {
        Self(None)
    }
}

/// Numbers for the sample's rows.
#[derive(Clone, Debug, Default)]
pub struct ByRow {
    /// The rows under the present weights, and under some that are being tried.
    pub present: Scored,
    pub trial: Scored,
    /// Each row's loss at the best constant.
    pub constant_losses: Vec<f64>,
    // For each output of each row.
    /// The scores of weights that are zero.
    pub base_scores: Vec<f64>,
    pub weighted_slopes: Vec<f64>,
    /// How a step changes the scores.
    pub moves: Vec<f64>,
}

/// Numbers for each place of each output.
#[derive(Clone, Debug, Default)]
pub struct ByPlace {
    pub weights: Vec<f64>,
    pub gradient: Vec<f64>,
    pub preconditioned: Vec<f64>,
    pub direction: Vec<f64>,
    /// The diagonal of the sample's curvature.
    pub diagonal: Vec<f64>,
}

impl OnlineWork {
    /// The loss of one of the sample's rows at the present weights, and the size of its slope.
    #[inline]
    pub fn judge_kept_row(
        &mut self,
        at: usize,
        (common, store): (&Common, &impl Store),
        setting: Setting,
    ) -> (f64, f64) {
        self.kept_row.set(common.sample.row(at), common, store);
        let target = common.sample.rows[at].target;
        loss_and_slope(
            setting.terms.criterion,
            &self.kept_row.scores,
            target,
            &mut self.noise.outputs,
        )
    }

    /// Makes the next step reserve memory again, as the posterior has been replaced or has grown.
    pub fn forget_room(&mut self) {
        self.reserved = Reserved(None);
    }

    /// Sizes what every row needs.
    #[inline]
    pub fn prepare(&mut self, layout: Layout) {
        if self.prepared != Some(layout) {
            self.resize(layout);
        }
    }

    fn resize(&mut self, layout: Layout) {
        self.prepared = Some(layout);
        for row in [&mut self.row, &mut self.kept_row] {
            row.scores.resize(layout.outputs, 0.0);
            row.start_scores.resize(layout.outputs, 0.0);
        }
    }

    /// Whether any room has been made since this was created or cloned.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.reserved.0.is_some()
    }

    /// Makes room for any row, and for a sample of `n_values` values.
    pub fn reserve(&mut self, layout: Layout, n_values: usize) {
        if self.reserved.0.replace((layout, n_values)) == Some((layout, n_values)) {
            return;
        }
        let n_slots = reserved_slots(layout);
        // The design has the sample's columns, and those that an earlier sample has shifted.
        let n_places = n_slots.min(2 * n_values + 1);
        self.row.centred.reserve(n_slots);
        self.kept_row.centred.reserve(n_slots);
        kernel::reserve(&mut self.variances, n_slots);
        kernel::reserve(&mut self.tally.candidates, BLOCK_ROWS);
        let n_rows = if is_narrow(layout) { BLOCK_ROWS } else { 1 };
        kernel::reserve(&mut self.tally.new_values, n_slots);
        self.tally.features.reserve(n_rows, n_slots);
        self.curvature.centred.reserve(n_slots);
        kernel::reserve(&mut self.curvature.gains, n_slots);
        self.design.reserve(n_slots, n_places, n_values);
        self.survey.reserve(n_places, n_values);

        let NoiseSpare { outputs, errors, slopes, numbers } = &mut self.noise;
        for vector in [outputs, errors, slopes, numbers] {
            kernel::reserve(vector, (2 * MAX_ROWS).max(layout.outputs));
        }
        let ByRow { present, trial, constant_losses, base_scores, weighted_slopes, moves } =
            &mut self.by_row;
        present.reserve(MAX_ROWS * layout.outputs);
        trial.reserve(MAX_ROWS * layout.outputs);
        for vector in [constant_losses, base_scores, weighted_slopes, moves] {
            kernel::reserve(vector, MAX_ROWS * layout.outputs);
        }
        let ByPlace { weights, gradient, preconditioned, direction, diagonal } = &mut self.by_place;
        for vector in [weights, gradient, preconditioned, direction, diagonal] {
            kernel::reserve(vector, n_places * layout.outputs);
        }
    }
}
