//! Numerical tools that know nothing about learning.

#[cfg(any(feature = "online", feature = "auto"))]
pub mod active_set;
#[cfg(any(feature = "online", feature = "auto"))]
pub mod conjugate;
#[cfg(feature = "auto")]
pub mod lbfgs;
pub mod parallel;
pub mod scratch;
pub mod shuffle;
#[cfg(any(feature = "online", feature = "auto"))]
pub mod triangle;
#[cfg(feature = "auto")]
pub mod wolfe;
