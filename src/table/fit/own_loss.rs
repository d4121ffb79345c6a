//! A user's own loss in a table model. Code cannot be saved, so a file keeps some of its values.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::loss::{Loss, probe};
use crate::objective::{Criterion, Objective, Terms};
use crate::table::read::family::Family;

/// The fingerprint has values of the loss for each of these targets, which include every kind of label.
const TARGETS: [f64; 4] = [0.0, 1.0, -1.0, 7.5];
/// Another machine's `exp` and `ln` may differ by less than this fraction.
const ROUNDING: f64 = 1e-10;

#[derive(Clone)]
pub struct OwnLoss(pub Arc<dyn Loss + Send>);

impl OwnLoss {
    /// It has `None` where the loss is not defined, or not finite.
    pub fn fingerprint(&self) -> Vec<Option<f64>> {
        TARGETS.iter().flat_map(|&target| probe::telltale_values(&*self.0, target)).collect()
    }

    pub fn has_fingerprint(&self, stored: &[Option<f64>]) -> bool {
        let own = self.fingerprint();
        let agree = |pair: (&Option<f64>, &Option<f64>)| match pair {
            (Some(own), Some(stored)) => (own - stored).abs() <= ROUNDING * stored.abs(),
            (own, stored) => own == stored,
        };
        own.len() == stored.len() && own.iter().zip(stored).all(agree)
    }

    /// Whether it can take the targets that `family` reads.
    pub fn check_suits(&self, family: Family) -> Result<()> {
        let [takes_zero, takes_minus_one] =
            [0.0, -1.0].map(|label| probe::rewards_margins(&*self.0, label));
        if family == Family::Softmax {
            Err(Error::Unsupported(
                "a loss of your own has one output, and cannot replace a softmax",
            ))
        } else if family.classifies() && takes_minus_one && !takes_zero {
            Err(Error::Unsupported("a table's classes are 0 and 1, but this loss expects -1 and 1"))
        } else {
            Ok(())
        }
    }
}

impl Objective for OwnLoss {
    fn terms(&self) -> Terms<'_> {
        Terms::of(Criterion::Scalar(&*self.0))
    }
}

/// The user's own loss if there is one, and else that of the family.
pub fn loss_of(own: Option<&OwnLoss>, family: Family, n_classes: usize) -> Box<dyn Objective> {
    own.map_or_else(|| family.loss(n_classes), |own| Box::new(own.clone()))
}

impl fmt::Debug for OwnLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OwnLoss")
    }
}
