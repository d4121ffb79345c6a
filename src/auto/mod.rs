//! The batch optimizer that needs no settings. A linear model under a convex loss goes through four parts:
//!
//! 1. **Reduce.** `reduce` surveys the data once, and leaves out empty columns and classes.
//! 2. **Choose.** `choice` picks a method, by the estimates in `cost`.
//! 3. **Solve.** `solver` runs Newton's method, and gets each step from the chosen `method`.
//! 4. **Prove.** `proof` uses a duality gap to bound the distance from the minimum.
//!
//! All of them read the data through `problem`, as sums over rows. So streams and shards need no code
//! of their own. `run` makes one fit, and `path` makes many, with the help of `compress`.
//!
//! Every other problem goes to `local`, which finds a minimum and proves nothing.

mod choice;
mod compress;
mod cost;
mod local;
mod method;
mod optimizer;
mod path;
mod problem;
mod proof;
mod reduce;
mod run;
mod solver;

pub(crate) use choice::may_have_proof;
pub(crate) use local::{Jacobian, RowLosses, with_present_rows};
pub use optimizer::{Auto, fit};
pub(crate) use path::follow;
pub(crate) use reduce::Reduced;
pub(crate) use solver::SMOOTH_TOLERANCE;
