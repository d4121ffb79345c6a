//! The built-in losses, by name.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::loss::{
    GammaLoss, HingeLoss, HuberLoss, LogisticLoss, PoissonLoss, QuantileLoss, Softmax, SquaredLoss,
    TweedieLoss,
};
use crate::objective::Objective;
use crate::table::syntax::OffsetColumn;

/// A built-in loss, with what it means for the target. It parses from and prints as `squared`,
/// `huber:1.5` and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Family {
    /// The mean.
    #[default]
    Squared,
    /// A mean that resists outliers, with Huber's delta.
    Huber(f64),
    /// This quantile.
    Quantile(f64),
    /// The mean of counts.
    Poisson,
    /// The mean of positive amounts.
    Gamma,
    /// The mean of amounts that may be zero, with Tweedie's power.
    Tweedie(f64),
    /// Two classes, with probabilities.
    Logistic,
    /// Two classes, without.
    Hinge,
    /// Any number of classes, with probabilities.
    Softmax,
}

impl Family {
    /// The loss itself. Only a softmax needs `n_classes`.
    pub fn loss(self, n_classes: usize) -> Box<dyn Objective> {
        match self {
            Self::Squared => Box::new(SquaredLoss),
            Self::Huber(delta) => Box::new(HuberLoss::new(delta)),
            Self::Quantile(quantile) => Box::new(QuantileLoss::new(quantile)),
            Self::Poisson => Box::new(PoissonLoss),
            Self::Gamma => Box::new(GammaLoss),
            Self::Tweedie(power) => Box::new(TweedieLoss::new(power)),
            Self::Logistic => Box::new(LogisticLoss),
            Self::Hinge => Box::new(HingeLoss),
            Self::Softmax => Box::new(Softmax::new(n_classes)),
        }
    }

    /// Whether targets are labels.
    pub fn classifies(self) -> bool {
        matches!(self, Self::Logistic | Self::Hinge | Self::Softmax)
    }

    pub(crate) fn has_probabilities(self) -> bool {
        matches!(self, Self::Logistic | Self::Softmax)
    }

    fn has_log_link(self) -> bool {
        matches!(self, Self::Poisson | Self::Gamma | Self::Tweedie(_))
    }

    /// An exposure multiplies the prediction, which adding its logarithm does only under a log link.
    pub(crate) fn check_offset(self, column: Option<&OffsetColumn>) -> Result<(), Error> {
        if column.is_some_and(|column| column.is_exposure) && !self.has_log_link() {
            return Err(Error::Unsupported(
                "an exposure needs the poisson, gamma or tweedie loss; for any other, give an offset",
            ));
        }
        Ok(())
    }

    /// A regression's prediction in the target's units.
    pub(crate) fn response(self, score: f64) -> f64 {
        if self.has_log_link() { score.exp() } else { score }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Huber(delta) => write!(f, "huber:{delta}"),
            Self::Quantile(quantile) => write!(f, "quantile:{quantile}"),
            Self::Tweedie(power) => write!(f, "tweedie:{power}"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl FromStr for Family {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let family = match text.split_once(':').map(|(name, number)| (name, number.parse())) {
            Some(("huber", Ok(delta))) => Some(Self::Huber(delta)),
            Some(("quantile", Ok(quantile))) => Some(Self::Quantile(quantile)),
            Some(("tweedie", Ok(power))) => Some(Self::Tweedie(power)),
            _ => [
                Self::Squared,
                Self::Poisson,
                Self::Gamma,
                Self::Logistic,
                Self::Hinge,
                Self::Softmax,
            ]
            .into_iter()
            .find(|family| family.to_string() == text),
        };
        family.ok_or(Error::Unsupported(
            "use squared, huber:DELTA, quantile:Q, poisson, gamma, tweedie:POWER, logistic, hinge or softmax",
        ))
    }
}
