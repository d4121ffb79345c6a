//! Why a fit ended.

use core::fmt;

/// Why a fit ended. Its `Display` text names the remedy where there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// A duality gap proves that the objective is within the tolerance of its minimum.
    Converged,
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
    /// The loss's derivative falls somewhere, so the loss is not convex. The weights may be only a
    /// local minimum.
    NotConvex,
    /// No step makes progress, and yet optimality could not be proved.
    Stalled,
}

impl StopReason {
    /// Whether the model is known to be at the optimum.
    pub fn is_converged(self) -> bool {
        matches!(self, Self::Converged | Self::ExactFit)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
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
            Self::NotConvex => {
                "the loss is not convex, so no optimum can be proved; Auto keeps the local \
                 minimum that it found, and the textbook optimizers take any loss"
            }
            Self::Stalled => {
                "progress stalled before optimality could be proved; look for extreme values \
                 and nearly equal columns, check that the loss is convex, or add an L2 penalty"
            }
        })
    }
}
