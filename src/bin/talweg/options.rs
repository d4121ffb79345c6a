//! What to fit, and how.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use same_file::Handle;
use talweg::prelude::*;
use talweg::table::{Family, MAX_CLASSES, Strength, TableModel};

#[derive(Args)]
pub struct Options {
    /// squared, huber:DELTA, quantile:Q, poisson, gamma, tweedie:POWER, logistic, hinge or softmax
    /// [default: squared]
    #[arg(long)]
    pub loss: Option<Family>,
    /// The L1 penalty, or cv to choose it by cross-validation
    #[arg(long, value_name = "X|cv", default_value = "0", value_parser = strength, allow_negative_numbers = true)]
    pub l1: Strength,
    /// The L2 penalty, or cv
    #[arg(long, value_name = "X|cv", default_value = "0", value_parser = strength, allow_negative_numbers = true)]
    pub l2: Strength,
    /// Keep a numeric column's coefficient within bounds. Either end may be left out
    #[arg(long, value_name = "COLUMN=LOW:HIGH", value_parser = Bounds::parse)]
    pub bounds: Vec<Bounds>,
    /// Leave a column out of the penalties
    #[arg(long, value_name = "COLUMN")]
    pub unpenalized: Vec<String>,
    /// The folds of cross-validation
    #[arg(long, value_name = "K", default_value_t = 5)]
    pub folds: usize,
    /// For cv: predict later rows from earlier ones, in the order of the file
    #[arg(long)]
    pub forward: bool,
    /// Add standard errors and 95% intervals
    #[arg(long, value_name = "KIND", num_args = 0..=1, default_missing_value = "robust")]
    pub errors: Option<Errors>,
    /// auto, online, gd, sgd or minibatch:B [default: auto, or online for streamed standard input]
    #[arg(long, value_parser = Method::parse)]
    pub optimizer: Option<Method>,
    /// constant:ETA or inverse-sqrt:ETA, for gd, sgd and minibatch. Without it, sgd is online
    #[arg(long, value_parser = Step::parse)]
    pub step: Option<Step>,
    /// plain, momentum, adagrad or adam
    #[arg(long, value_parser = rule, requires = "step")]
    pub rule: Option<Rule>,
    /// Give the mean of all iterates
    #[arg(long, requires = "step")]
    pub average: bool,
    /// For online: the rows after which a row counts half
    #[arg(long, value_name = "ROWS", conflicts_with = "step")]
    pub half_life: Option<f64>,
    /// The most epochs [default: as needed for auto, 1 for online or standard input, else 20]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Do not shuffle the rows
    #[arg(long)]
    pub in_order: bool,
    /// The seed of the shuffle, of the folds, or of auto's sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Hold the intercept at zero
    #[arg(long)]
    pub no_intercept: bool,
    /// How far above its minimum auto may leave the objective, relatively
    #[arg(long, value_name = "X")]
    pub tolerance: Option<f64>,
    /// Train on standardised features, which penalties then apply to; results are converted back
    #[arg(long, conflicts_with = "start")]
    pub standardize: bool,
    /// The classes, if the first rows of standard input lack some: a list, or N for 0 to N-1
    #[arg(long, value_name = "A,B,C|N", value_parser = classes, allow_hyphen_values = true)]
    pub classes: Option<Classes>,
    /// Go on from a saved model
    #[arg(long, value_name = "MODEL")]
    pub start: Option<PathBuf>,
    /// Save the model here. A long fit saves its progress to MODEL.partial
    #[arg(long, value_name = "MODEL")]
    pub save: Option<PathBuf>,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Options {
    /// A slip of the hand must not replace the data by a model.
    pub fn check_spares(&self, data: &Path) -> Result<(), &'static str> {
        // Opening a named pipe would wait, or take its rows.
        let handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
        let data = if data == Path::new("-") { Handle::stdin().ok() } else { handle(data) };
        if data.is_some()
            && self.save.iter().chain(&self.progress_file()).any(|path| handle(path) == data)
        {
            return Err("--save names the data file; choose another name for the model");
        }
        Ok(())
    }

    pub fn progress_file(&self) -> Option<PathBuf> {
        let mut name = self.save.clone()?.into_os_string();
        name.push(".partial");
        Some(name.into())
    }

    pub fn starting_model(&self) -> talweg::Result<Option<TableModel>> {
        let load =
            |path| self.loss.into_iter().try_fold(TableModel::load(path)?, TableModel::with_family);
        self.start.as_ref().map(load).transpose()
    }

    pub fn classes(&self) -> impl Iterator<Item = String> {
        self.classes.iter().flat_map(|classes| classes.0.clone())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Errors {
    /// The sandwich estimate, which stays right if the noise is not as the loss assumes
    Robust,
    /// The sandwich estimate without its corrections for few rows, as other packages give it
    Hc0,
    /// The estimate that takes the loss for the true likelihood
    Model,
}

#[derive(Clone)]
pub struct Bounds {
    pub column: String,
    pub range: RangeInclusive<f64>,
}

impl Bounds {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let end = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
        let parse = || {
            let (column, ends) = text.rsplit_once('=')?;
            let (low, high) = ends.split_once(':')?;
            Some(Self {
                column: column.into(),
                range: end(low, f64::NEG_INFINITY)?..=end(high, f64::INFINITY)?,
            })
        };
        parse().ok_or("use COLUMN=LOW:HIGH, such as age=0:1, age=0: or age=:0")
    }
}

#[derive(Clone)]
pub struct Classes(Vec<String>);

fn classes(text: &str) -> Result<Classes, &'static str> {
    match text.parse() {
        Ok(count @ 2..=MAX_CLASSES) => {
            Ok(Classes((0..count).map(|class| class.to_string()).collect()))
        }
        _ if text.contains(',') => {
            Ok(Classes(text.split(',').map(|label| label.trim().into()).collect()))
        }
        _ => Err("use a list such as a,b,c, or a number of classes from 2 to 1024"),
    }
}

fn strength(text: &str) -> Result<Strength, &'static str> {
    if text == "cv" {
        Ok(Strength::Validated)
    } else {
        text.parse().map(Strength::Fixed).map_err(|_| "use a number, or cv")
    }
}

fn rule(text: &str) -> Result<Rule, &'static str> {
    match text {
        "plain" => Ok(Rule::Plain),
        "momentum" => Ok(Rule::momentum()),
        "adagrad" => Ok(Rule::adagrad()),
        "adam" => Ok(Rule::adam()),
        _ => Err("use plain, momentum, adagrad or adam"),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Auto,
    Online,
    GradientDescent,
    Sgd,
    MiniBatch(usize),
}

impl Method {
    fn parse(text: &str) -> Result<Self, String> {
        match split(text)? {
            ("auto", None) => Ok(Self::Auto),
            ("online", None) => Ok(Self::Online),
            ("gd", None) => Ok(Self::GradientDescent),
            ("sgd", None) => Ok(Self::Sgd),
            ("minibatch", Some(size)) => Ok(Self::MiniBatch(size)),
            _ => Err("use auto, online, gd, sgd or minibatch:B".into()),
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
