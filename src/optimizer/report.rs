//! What training tells its caller.

use crate::error::{Error, Result};
use crate::portable::*;
use crate::stop::StopReason;

/// What one epoch did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// The objective. A stochastic optimizer reports the mean of each row's loss just before it
    /// learned from that row, plus the penalty. That needs no extra pass. `Auto` reports the exact
    /// value.
    pub loss: f64,
    /// The number of updates to the parameters.
    pub updates: u64,
    /// Rows read, as a multiple of the rows in the data.
    pub passes: f64,
    /// Why the optimizer has finished, if it has.
    pub stop: Option<StopReason>,
    /// See [`Report::limited_rows`].
    pub limited_rows: u64,
}

impl Epoch {
    /// One pass that made `updates` updates, for an [`Optimizer`](crate::Optimizer) of your own.
    pub fn new(loss: f64, updates: u64) -> Self {
        Self { loss, updates, passes: 1.0, stop: None, limited_rows: 0 }
    }
}

/// What a fit did, and why it ended.
///
/// ```
/// use talweg::prelude::*;
///
/// let (data, _) = talweg::synthetic::regression(300, 2, 0)?;
/// let mut optimizer = MiniBatch::new(30, Constant::new(0.1));
/// let report = optimizer.fit(&mut LinearModel::new(2), &data, &SquaredLoss, 10)?;
/// assert_eq!((report.updates, report.history.len()), (100, 10));
/// assert_eq!(report.stop, StopReason::EpochLimit);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Each epoch's [loss](Epoch::loss).
    pub history: Vec<f64>,
    /// The number of updates to the parameters.
    pub updates: u64,
    /// Rows read, as a multiple of the rows in the data.
    pub passes: f64,
    /// Why the fit ended.
    pub stop: StopReason,
    /// The number of rows that `Online` left out, because a value lay far outside the rest of its
    /// column. For `SelfTuning`, the rows of the batches whose gradient it damped.
    pub limited_rows: u64,
    /// `Auto`'s proven bound on how far the objective is above its minimum, in the objective's own
    /// units. Only a linear model under a convex loss has one.
    pub gap: Option<f64>,
    /// For [`StopReason::Separable`]: the columns whose weights grow without end.
    pub unbounded_columns: Vec<usize>,
    /// For [`StopReason::NoEffect`] and [`StopReason::Unbounded`]: the parameters to blame.
    pub blamed_params: Vec<usize>,
}

impl Report {
    /// The report before the first epoch.
    pub(crate) fn empty() -> Self {
        Self {
            history: Vec::new(),
            updates: 0,
            passes: 0.0,
            stop: StopReason::EpochLimit,
            limited_rows: 0,
            gap: None,
            unbounded_columns: Vec::new(),
            blamed_params: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, epoch: &Epoch) {
        self.history.push(epoch.loss);
        self.updates += epoch.updates;
        self.passes += epoch.passes;
        self.limited_rows += epoch.limited_rows;
    }

    /// Whether the model is known to be at a minimum. Only `Auto` can know that.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// The error that [`fit`](crate::fit) gives for this ending, unless the fit converged.
    pub fn require_convergence(&self) -> Result<()> {
        match self.stop {
            _ if self.converged() => Ok(()),
            StopReason::Separable => {
                Err(Error::NoOptimum { columns: self.unbounded_columns.clone(), names: Vec::new() })
            }
            stop @ (StopReason::NoEffect | StopReason::Unbounded) => {
                Err(Error::Undetermined { stop, params: self.blamed_params.clone() })
            }
            stop => Err(Error::NotConverged(stop)),
        }
    }
}
