//! The memory that the textbook optimizers work in. None of it is saved.

use super::pairs::ScaledWeights;
use super::timeline::Timeline;
use crate::data::Batch;
use crate::kernel::StepTable;
use crate::model::{Model, Scratch, Sums, accumulate, with_scorer};
use crate::objective::Criterion;
use crate::portable::*;

/// The most numbers of state that a rule may keep for a parameter.
pub const MAX_SLOTS: usize = 4;
/// The number of parameters in a group. It fills the widest vector register that there is.
pub const LANES: usize = 8;
pub type Vector = [f64; LANES];

/// The unfinished batch, and memory that is kept so that steps do not allocate.
#[derive(Clone, Default)]
pub struct Work {
    pub sums: Sums,
    pub pending: usize,
    /// The mean sample weight up to the batch's last row.
    pub mean_weight: f64,
    /// The steps before this call.
    pub first_step: u64,
    /// Whether this call is an epoch, and not a single step.
    pub is_epoch: bool,
    /// Whether other workers have part of each batch.
    pub is_shared: bool,
    /// The model's number of parameters, if the last call ended properly and so left all of this clean.
    pub clean_for: Option<usize>,
    pub scratch: Scratch,
    pub outputs: Vec<f64>,
    pub run: RunNumbers,
    pub table: StepTable,
    pub timeline: Timeline,
    pub groups: Vec<ParamGroup>,
    pub scaled: ScaledWeights,
}

/// For a run of single steps: their rates, and their relative sample weights.
#[derive(Clone, Default)]
pub struct RunNumbers {
    pub rates: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Work {
    #[cold]
    pub fn renew(&mut self, n_params: usize) {
        *self = Self {
            sums: Sums::new(n_params),
            timeline: Timeline::new(n_params),
            ..Self::default()
        };
    }

    /// Whether no work has been put off.
    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.scaled.companion.is_none() && self.timeline.is_settled()
    }

    /// Adds the losses and the gradient of `rows`, which have been through any basis, to the sums.
    pub fn add_rows<M: Model>(&mut self, model: &M, rows: Batch<M::Scalar>, criterion: Criterion) {
        with_scorer(model, true, |scorer| {
            accumulate(scorer, &criterion, rows, &mut self.sums, &mut self.scratch)
        });
    }
}

/// A group of parameters with their state, laid out for vector instructions.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct ParamGroup {
    pub params: Vector,
    pub slots: [Vector; MAX_SLOTS],
    pub allowed: Vector,
    pub applied: Vector,
    pub iterate_sum: Vector,
}
