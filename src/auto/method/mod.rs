//! The ways to find a Newton step, which minimises a quadratic model of the loss plus the penalty.
//!
//! Three types implement [`StepMethod`], and each keeps its own measurements of the curvature.
//!
//! | type | suits | built from |
//! | --- | --- | --- |
//! | `ByFactor` | few parameters | `factor`, with `lbfgs` or, under L1, `active_set` |
//! | `ByWorkingSet` | L1 with few non-zeros | `working_set` |
//! | `ByConjugateGradients` | the rest | `conjugate`, preconditioned by `diagonal`, `row_span` or `factor` |

mod by_conjugate_gradients;
mod by_factor;
mod by_working_set;
mod centering;

mod diagonal;
mod factor;
mod gram;
mod intercepts;
mod row_span;
mod traits;
mod working_set;

pub(super) use by_conjugate_gradients::{ByConjugateGradients, Preconditioner};
pub(super) use by_factor::ByFactor;
pub(super) use by_working_set::ByWorkingSet;
pub(super) use factor::Factor;
pub(super) use intercepts::intercept_correction;
pub(super) use traits::{Correction, Direction, Measurements, StepMethod, Task};
