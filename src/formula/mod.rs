//! A loss or a small model as one formula, with no derivatives by hand.
//!
//! A formula is a closure on the dual numbers of [`num_dual`], which carry their derivatives along. They
//! have the arithmetic of `f64`, and the methods of [`DualNum`], such as `exp` and `powd`. A plain number
//! goes on the right of an operator, as in `x * 2.0` or `-x + 1.0`. The field `re` is the value.
//!
//! ```
//! use talweg::formula::{DualNum, fit_curve};
//!
//! let hours = [0.0, 1.0, 2.0, 4.0, 8.0];
//! let doses = [9.9, 6.2, 3.6, 1.4, 0.2];
//! let fit = fit_curve(&hours, &doses, [1.0, 1.0], |[a, rate], [t]| a * (-rate * t).exp())?;
//! println!("{:?} ± {:?}", fit.params, fit.errors);
//! assert!((fit.params[1] - 0.5).abs() < 2.0 * fit.errors[1]);
//! # Ok::<(), talweg::Error>(())
//! ```
//!
//! | for | use |
//! | --- | --- |
//! | a curve's parameters and their errors, by least squares | [`fit_curve`] |
//! | a model, for any loss and optimizer | [`Curve`] |
//! | a loss of one prediction | [`Formula`] |
//! | a loss with several predictions or targets, or with parameters of its own | [`VectorFormula`] |
//!
//! The cost grows with the number of parameters or outputs, so formulas suit up to a few dozen.

mod curve;
#[cfg(feature = "auto")]
mod fitted;
mod losses;
mod special;

pub use curve::{Curve, Predictions};
#[cfg(feature = "auto")]
pub use fitted::{CurveFit, fit_curve};
pub use losses::{Formula, VectorFormula};
/// The version of num-dual that this crate uses.
pub use num_dual;
pub use num_dual::DualNum;
pub use special::{ln_gamma, ln_normal_cdf, ln_sigmoid};
