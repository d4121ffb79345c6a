//! Basis functions `φ(x)`, which let a linear model fit curves.
//!
//! | basis | `φ(x)` | for |
//! | --- | --- | --- |
//! | [`Identity`] | `x` | plain linear models; the default |
//! | [`Standardize`] | `(x − mean) / deviation` | giving the textbook optimizers equal scales |
//! | [`Polynomial`] | `x, x², …` | gentle curves |
//! | [`Gaussian`] | bumps around centres | local detail |
//! | [`Sigmoid`] | steps at centres | levels and ramps |
//! | [`from_fn`] | anything | known structure, such as a period |
//!
//! The basis is part of the model, so a fitted model predicts from raw inputs. No basis has a
//! constant function, because the model's intercept plays that role.

mod closure;
mod expand;
mod local;
mod polynomial;
mod standardize;

pub use closure::{FromFn, from_fn};
pub(crate) use expand::{Expander, expand_chunk, expanded, expanded_on_loan, with_expanded_row};
pub use local::{Gaussian, Sigmoid};
pub use polynomial::Polynomial;
pub use standardize::Standardize;

use crate::error::Result;

/// A fixed map `φ` from an example's features to the values that a linear model weighs.
///
/// ```
/// use talweg::basis::{Basis, Polynomial};
///
/// let mut phi = [0.0; 3];
/// Polynomial::new(3).expand(&[2.0], &mut phi);
/// assert_eq!(phi, [2.0, 4.0, 8.0]);
/// ```
pub trait Basis: Sync {
    /// The length of `x`.
    fn n_features(&self) -> usize;

    /// The length of `φ(x)`.
    fn n_functions(&self) -> usize;

    /// Writes `φ(x)` to `phi`.
    fn expand(&self, x: &[f64], phi: &mut [f64]);

    /// Checks the basis's own settings, before any use.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Whether `φ(x) = x`, so that rows can be used where they lie.
    #[doc(hidden)]
    fn is_identity(&self) -> bool {
        false
    }
}

/// `φ(x) = x`: the basis of [`LinearModel::new`](crate::LinearModel::new).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub(crate) n_features: usize,
}

impl Identity {
    /// The identity on `n_features` features.
    pub fn new(n_features: usize) -> Self {
        Self { n_features }
    }
}

impl Basis for Identity {
    #[inline]
    fn n_features(&self) -> usize {
        self.n_features
    }

    #[inline]
    fn n_functions(&self) -> usize {
        self.n_features
    }

    fn expand(&self, x: &[f64], phi: &mut [f64]) {
        phi.copy_from_slice(x);
    }

    #[inline]
    fn is_identity(&self) -> bool {
        true
    }
}
