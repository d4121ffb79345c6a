//! What to fit, and how.

use std::path::{Path, PathBuf};

use clap::Args;
use talweg::prelude::*;

#[derive(Args)]
pub struct Options {
    /// squared, logistic, poisson, huber:DELTA, quantile:Q, hinge or softmax [default: squared]
    #[arg(long, value_parser = LossName::parse)]
    pub loss: Option<LossName>,
    /// The L1 penalty
    #[arg(long, value_name = "X", default_value_t = 0.0, allow_negative_numbers = true)]
    pub l1: f64,
    /// The L2 penalty
    #[arg(long, value_name = "X", default_value_t = 0.0, allow_negative_numbers = true)]
    pub l2: f64,
    /// auto, gd, sgd or minibatch:B
    #[arg(long, default_value = "auto", value_parser = Method::parse)]
    pub optimizer: Method,
    /// constant:ETA or inverse-sqrt:ETA, for gd, sgd and minibatch [default: chosen from the data,
    /// which is then standardised unless there is a penalty]
    #[arg(long, value_parser = Step::parse)]
    pub step: Option<Step>,
    /// The most epochs [default: as needed for auto, 1 for standard input, else at least 20]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Do not shuffle the rows
    #[arg(long)]
    pub in_order: bool,
    /// The seed of the shuffle, or of auto's sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Hold the intercept at zero
    #[arg(long)]
    pub no_intercept: bool,
    /// How far above its minimum auto may leave the objective, relatively
    #[arg(long, value_name = "X")]
    pub tolerance: Option<f64>,
    /// Train on standardised features, which penalties then apply to; results are converted back
    #[arg(long, conflicts_with_all = ["no_intercept", "start"])]
    pub standardize: bool,
    /// The number of classes of a softmax [default: the highest label, plus 1]
    #[arg(long, value_name = "N")]
    pub classes: Option<usize>,
    /// Go on from a saved model
    #[arg(long, value_name = "MODEL")]
    pub start: Option<PathBuf>,
    /// Save the model here, at the end and every few seconds of a long fit
    #[arg(long, value_name = "MODEL")]
    pub save: Option<PathBuf>,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Options {
    /// A slip of the hand must not replace the data by a model.
    pub fn check_spares(&self, data: &Path) -> Result<(), &'static str> {
        let save = self.save.as_ref().and_then(|path| path.canonicalize().ok());
        if save.is_some() && save == data.canonicalize().ok() {
            return Err("--save names the data file; choose another name for the model");
        }
        Ok(())
    }
}

/// A loss, as the command line and saved models spell it.
#[derive(Clone, Debug, PartialEq)]
pub struct LossName {
    pub text: String,
    pub kind: LossKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossKind {
    Squared,
    Logistic,
    Poisson,
    Huber(f64),
    Quantile(f64),
    Hinge,
    Softmax,
}

impl LossName {
    pub fn parse(text: &str) -> Result<Self, String> {
        let kind = match split(text)? {
            ("squared", None) => LossKind::Squared,
            ("logistic", None) => LossKind::Logistic,
            ("poisson", None) => LossKind::Poisson,
            ("huber", Some(delta)) => LossKind::Huber(delta),
            ("quantile", Some(quantile)) => LossKind::Quantile(quantile),
            ("hinge", None) => LossKind::Hinge,
            ("softmax", None) => LossKind::Softmax,
            _ => {
                return Err(
                    "use squared, logistic, poisson, huber:DELTA, quantile:Q, hinge or softmax"
                        .into(),
                );
            }
        };
        Ok(Self { text: text.into(), kind })
    }
}

impl Default for LossName {
    fn default() -> Self {
        Self { text: "squared".into(), kind: LossKind::Squared }
    }
}

impl LossKind {
    pub fn objective(self, n_classes: usize) -> Box<dyn Objective> {
        match self {
            Self::Squared => Box::new(SquaredLoss),
            Self::Logistic => Box::new(LogisticLoss),
            Self::Poisson => Box::new(PoissonLoss),
            Self::Huber(delta) => Box::new(HuberLoss::new(delta)),
            Self::Quantile(quantile) => Box::new(QuantileLoss::new(quantile)),
            Self::Hinge => Box::new(HingeLoss),
            Self::Softmax => Box::new(Softmax::new(n_classes)),
        }
    }

    pub fn classifies(self) -> bool {
        matches!(self, Self::Logistic | Self::Hinge | Self::Softmax)
    }

    /// A regression's prediction in the target's units.
    pub fn response(self, score: f64) -> f64 {
        if self == Self::Poisson { score.exp() } else { score }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Auto,
    GradientDescent,
    Sgd,
    MiniBatch(usize),
}

impl Method {
    fn parse(text: &str) -> Result<Self, String> {
        match split(text)? {
            ("auto", None) => Ok(Self::Auto),
            ("gd", None) => Ok(Self::GradientDescent),
            ("sgd", None) => Ok(Self::Sgd),
            ("minibatch", Some(size)) => Ok(Self::MiniBatch(size)),
            _ => Err("use auto, gd, sgd or minibatch:B".into()),
        }
    }
}

/// A schedule chosen at run time.
#[derive(Clone, Copy)]
pub enum Step {
    Constant(Constant),
    InverseSqrt(InverseSqrt),
}

impl Step {
    fn parse(text: &str) -> Result<Self, String> {
        match split(text)? {
            ("constant", Some(rate)) => Ok(Self::Constant(Constant::new(rate))),
            ("inverse-sqrt", Some(rate)) => Ok(Self::InverseSqrt(InverseSqrt::new(rate))),
            _ => Err("use constant:ETA or inverse-sqrt:ETA".into()),
        }
    }
}

impl Schedule for Step {
    #[inline]
    fn rate(&self, step: u64) -> f64 {
        match self {
            Self::Constant(schedule) => schedule.rate(step),
            Self::InverseSqrt(schedule) => schedule.rate(step),
        }
    }

    fn validate(&self) -> talweg::Result<()> {
        match self {
            Self::Constant(schedule) => schedule.validate(),
            Self::InverseSqrt(schedule) => schedule.validate(),
        }
    }
}

/// `name` or `name:number`.
fn split<N: std::str::FromStr>(text: &str) -> Result<(&str, Option<N>), String> {
    let Some((name, number)) = text.split_once(':') else { return Ok((text, None)) };
    number
        .parse()
        .map(|number| (name, Some(number)))
        .map_err(|_| format!("{number:?} is not a number that suits {name}"))
}
