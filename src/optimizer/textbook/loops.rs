//! The loops into which a schedule or a rule is compiled.
//!
//! The rest of the code calls them through `dyn`, once for many steps. So it is compiled once, and not
//! again for each schedule and rule.

use super::backlog::Backlog;
use super::state::{State, Step};
use super::work::ParamGroup;
use crate::data::Batch;
use crate::kernel::{self, Real};
use crate::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::schedule::Schedule;

/// Rows that each make one update.
#[derive(Clone, Copy)]
pub struct StepRun<'a, T> {
    pub rows: Batch<'a, T>,
    pub rates: &'a [f64],
    /// The rows' sample weights, over the mean. It is empty if they are all 1.
    pub weights: &'a [f64],
    /// The updates before this run, and before the first that counts towards the average.
    pub first_step: u64,
    pub average_from: u64,
    pub penalty: Penalty,
}

impl<T> StepRun<'_, T> {
    #[inline(always)]
    pub fn weight(&self, at: usize) -> f64 {
        self.weights.get(at).copied().unwrap_or(1.0)
    }
}

/// A linear model's weights for a run of sparse rows, each in a cell of type `C`.
pub struct SparseModel<'a, T, C> {
    pub cells: &'a mut [C],
    /// It is empty if there is none.
    pub intercept: &'a mut [T],
    pub backlog: &'a mut Backlog,
    pub state: &'a mut State,
}

pub trait Rates {
    fn at(&self, step: u64) -> f64;

    /// Writes the rates of the steps from `first` on.
    fn fill(&self, first: u64, rates: &mut [f64]);
}

impl<S: Schedule> Rates for S {
    fn at(&self, step: u64) -> f64 {
        self.rate(step)
    }

    fn fill(&self, first: u64, rates: &mut [f64]) {
        kernel::vectorized(
            #[inline(always)]
            || rates.iter_mut().zip(first..).for_each(|(rate, step)| *rate = self.rate(step)),
        );
    }
}

/// A rule's loops, as a type that users cannot look into.
#[allow(missing_debug_implementations, reason = "no user can name it")]
pub struct CompiledRule<'a, T>(pub(super) &'a dyn RuleLoops<T>);

/// `rule_loops` implements this for every rule. The last two return the weighted sum of the losses
/// before each step.
pub trait RuleLoops<T: Real> {
    /// Makes one update of the parameters at `places`, or of all. It leaves their `gradient` at zero.
    fn apply(
        &self,
        state: &mut State,
        step: Step,
        places: Option<&[usize]>,
        params: &mut [T],
        gradient: &mut [f64],
    );

    fn descend_dense(
        &self,
        run: &StepRun<T>,
        loss: &dyn Loss,
        groups: &mut [ParamGroup],
        has_intercept: bool,
    ) -> f64;

    /// Each cell is a weight, and the rule's one slot for it.
    fn descend_sparse(
        &self,
        run: &StepRun<T>,
        loss: &dyn Loss,
        model: SparseModel<T, [f64; 2]>,
    ) -> f64;
}
