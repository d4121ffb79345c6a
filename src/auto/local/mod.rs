//! The method for every problem that has no proof: any model, under any loss, with any bounds.
//!
//! It is Levenberg and Marquardt's method on the Gauss–Newton matrix `Σ JᵀCJ`. There `J` is a row's
//! Jacobian, and `C` is the loss's curvature in the row's outputs. Where that matrix is too large, or
//! describes the objective badly, rounds of L-BFGS take over. A convex loss with kinks is smoothed instead.
//!
//! | file | job |
//! | --- | --- |
//! | `solver` | the loop, and when it ends. Start reading here |
//! | `run`, `prepared` | the solver's link to the model |
//! | `damped`, `quasi_newton`, `sharpening` | the three kinds of step |
//! | `stationary` | recognising a minimum at a kink |
//! | `undetermined` | naming parameters that have no effect, or that run off |
//! | `quadratic` | the objective's quadratic model, and its minimum |
//! | `landscape`, `sums`, `jacobian` | the passes over the data. Standard errors use `jacobian` too |

mod damped;
mod jacobian;
mod landscape;
mod prepared;
mod quadratic;
mod quasi_newton;
mod run;
mod sharpening;
mod solver;
mod stationary;
mod sums;
mod undetermined;

pub(crate) use jacobian::{Jacobian, RowLosses, with_present_rows};
pub(super) use run::LocalRun;
