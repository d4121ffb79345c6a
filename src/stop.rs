//! Why a fit ended.

use core::fmt;

/// Why a fit ended. Its `Display` text names the remedy where there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// A duality gap proves that the objective is within the tolerance of its minimum.
    Converged,
    /// No nearby parameters do better. Others, further away, may do so unless the problem is convex.
    LocalMinimum,
    /// The model reproduces every target, up to rounding.
    ExactFit,
    /// The allowed number of epochs was used up.
    EpochLimit,
    /// The callback asked to stop.
    Callback,
    /// [`EarlyStopping`](crate::EarlyStopping) has left an earlier model, which did better on the
    /// validation rows.
    NoImprovement,
    /// Some rows can be predicted perfectly, so larger weights never fit worse. That happens with
    /// separable classes, or with a group whose counts are all zero. The
    /// [report](crate::Report::unbounded_columns) names the columns.
    Separable,
    /// Every row has the same class, so the intercept grows without end.
    OneClass,
    /// Rounding the optimum to the model's precision loses more than the tolerance.
    Precision,
    /// Some [parameters](crate::Report::blamed_params) change no row's loss where the fit ended, so
    /// the data says nothing about them.
    NoEffect,
    /// The objective keeps falling as some [parameters](crate::Report::blamed_params) run off without
    /// end. A linear model's weights give [`Separable`](Self::Separable) instead.
    Unbounded,
    /// No step makes progress, and yet optimality could not be proved.
    Stalled,
}

impl StopReason {
    /// Whether the model is known to be at a minimum.
    pub fn is_converged(self) -> bool {
        matches!(self, Self::Converged | Self::LocalMinimum | Self::ExactFit)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::LocalMinimum => "converged to a minimum that may be local",
            Self::ExactFit => "exact fit",
            Self::EpochLimit => "epoch limit",
            Self::Callback => "stopped by the callback",
            Self::NoImprovement => "no improvement on the validation rows",
            Self::Separable => {
                "some rows are separable, so nothing limits the weights; add an L2 penalty"
            }
            Self::OneClass => {
                "every target is the same class, so there is no finite optimum; \
                 add rows of another class"
            }
            Self::Precision => {
                "rounding hides the optimum; centre columns that have a large offset, or loosen \
                 the tolerance. An f32 model may also need more digits"
            }
            Self::NoEffect => {
                "some parameters have no effect on the loss; start them nearer to the data, or \
                 leave them out"
            }
            Self::Unbounded => {
                "the fit runs off without end; try another start or a simpler model, or add \
                 bounds or an L2 penalty"
            }
            Self::Stalled => {
                "progress stalled before optimality could be proved; look for extreme values \
                 and nearly equal columns, check your derivatives, or add an L2 penalty"
            }
        })
    }
}
