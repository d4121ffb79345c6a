//! The loop, which is a damped Newton method. `state` has its fields, and the other files its parts.
//!
//! | file | job |
//! | --- | --- |
//! | `start`, `prelude`, `dual_ascent` | the first point, and what runs before Newton's method |
//! | `newton`, `stepper`, `line_search`, `damping`, `progress` | one step. Start reading at `newton` |
//! | `smoothing` | following a kinked loss towards its kinks |
//! | `goals`, `verdict` | how accurate the fit must be, and when it ends |

mod damping;
mod dual_ascent;
mod goals;
mod line_search;
mod newton;
mod prelude;
mod progress;
mod smoothing;
mod start;
mod state;
mod stepper;
mod verdict;

pub use goals::{KINKED_TOLERANCE, SMOOTH_TOLERANCE};
pub(super) use state::{Accuracy, Solver};
pub(super) use verdict::Ending;
