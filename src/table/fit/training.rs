//! From encoded rows to a fitted table.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::levels::Nesting;
use super::limits::{self, ColumnLimits};
use super::model::TableModel;
use super::own_loss::{OwnLoss, loss_of};
use super::scaling::Scaling;
use crate::auto::Auto;
use crate::data::{Mapped, Source};
use crate::error::{Error, Result, same_count};
use crate::inference::{Covariance, Estimator, Interval, NoInterval, Request};
use crate::loss::Loss;
use crate::model::{LinearModel, Model, params_mut_of, params_of};
use crate::objective::{Limit, Objective, Terms};
use crate::optimizer::{Epoch, Optimizer, Progress, Report};
use crate::selection::{PenaltyPath, Selection, Validation};
use crate::stop::StopReason;
use crate::table::read::encoded::Encoded;
use crate::table::read::notice::Notice;
use crate::text::parser::{quoted, quoted_list};

/// How strong a penalty is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strength {
    /// This strength, applied to coefficients in the file's units.
    Fixed(f64),
    /// The strength that [cross-validation](PenaltyPath::cross_validate) finds best. Both penalties
    /// then apply to numeric columns that are scaled to a standard deviation of 1.
    Validated,
}

impl From<f64> for Strength {
    fn from(size: f64) -> Self {
        Self::Fixed(size)
    }
}

/// How to fit a table: by default with [`Auto`], an intercept and no penalty.
pub struct Training {
    penalties: [Strength; 2],
    limits: ColumnLimits,
    folds: Option<usize>,
    forward: bool,
    estimator: Option<Estimator>,
    seed: u64,
    intercept: bool,
    standardized: bool,
    optimizer: Option<(Box<dyn Optimizer<LinearModel>>, usize)>,
    start: Option<TableModel>,
    own_loss: Option<OwnLoss>,
    has_fitted: bool,
}

/// What [`Training`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The model, with coefficients in the file's units.
    pub model: TableModel,
    /// The report of the fit to all rows.
    pub report: Report,
    /// The chosen penalty and its held-out loss, if one was [validated](Strength::Validated).
    pub chosen: Option<Validation>,
    /// That penalty by the [one-standard-error rule](crate::Selection::one_se_penalty).
    pub one_se_penalty: Option<f64>,
    /// Every penalty that was tried, with its held-out loss.
    pub curve: Vec<Validation>,
    /// Whether the penalties applied to [standardised](Training::standardized) columns.
    pub standardized: bool,
    /// The [covariance](Covariance::matrix) of the model's parameters, if errors were asked for.
    pub covariance: Option<DMatrix<f64>>,
    /// Each parameter's [interval](Covariance::intervals), if errors were asked for.
    pub intervals: Option<Vec<Result<Interval, NoInterval>>>,
}

impl Training {
    /// Training with the default settings.
    pub fn new() -> Self {
        Self {
            penalties: [Strength::Fixed(0.0); 2],
            limits: ColumnLimits::default(),
            folds: None,
            forward: false,
            estimator: None,
            seed: 0,
            intercept: true,
            standardized: false,
            optimizer: None,
            start: None,
            own_loss: None,
            has_fitted: false,
        }
    }

    /// Sets the L1 penalty.
    #[must_use]
    pub fn with_l1(mut self, strength: impl Into<Strength>) -> Self {
        self.penalties[0] = strength.into();
        self
    }

    /// Sets the L2 penalty.
    #[must_use]
    pub fn with_l2(mut self, strength: impl Into<Strength>) -> Self {
        self.penalties[1] = strength.into();
        self
    }

    /// Keeps the coefficient of a numeric `column` within `bounds`, in the file's units. See
    /// [`Objective::with_bounds`].
    #[must_use]
    pub fn with_bounds(mut self, column: impl Into<String>, bounds: impl RangeBounds<f64>) -> Self {
        self.limits.0.push((column.into(), Limit::bounds(bounds)));
        self
    }

    /// Multiplies the penalties of a `column`, or of all its levels, by `factor`. Zero leaves it unpenalised.
    #[must_use]
    pub fn with_penalty_factor(mut self, column: impl Into<String>, factor: f64) -> Self {
        self.limits.0.push((column.into(), Limit { factor, ..Limit::NONE }));
        self
    }

    /// Sets the number of folds, which is 5 by default.
    #[must_use]
    pub fn with_folds(self, folds: usize) -> Self {
        Self { folds: Some(folds), ..self }
    }

    /// Makes the folds go [forward in time](PenaltyPath::forward_in_time), in the order of the rows. For
    /// folds by group, see [`Reader::with_groups`](crate::table::Reader::with_groups).
    #[must_use]
    pub fn forward_in_time(self) -> Self {
        Self { forward: true, ..self }
    }

    /// Also finds the coefficients' [robust](Covariance::robust) covariance. If the rows have
    /// [groups](crate::table::Reader::with_groups), it goes [by group](Covariance::by_group).
    #[must_use]
    pub fn with_robust_errors(self) -> Self {
        Self { estimator: Some(Estimator::Robust), ..self }
    }

    /// Also finds the coefficients' [uncorrected](Covariance::hc0) robust covariance.
    #[must_use]
    pub fn with_hc0_errors(self) -> Self {
        Self { estimator: Some(Estimator::Hc0), ..self }
    }

    /// Also finds the coefficients' [model-based](Covariance::model_based) covariance.
    #[must_use]
    pub fn with_model_errors(self) -> Self {
        Self { estimator: Some(Estimator::ModelBased), ..self }
    }

    /// Sets the seed that deals the rows into folds.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Holds the intercept at zero.
    #[must_use]
    pub fn without_intercept(self) -> Self {
        Self { intercept: false, ..self }
    }

    /// Trains on standardised numeric columns, which penalties then apply to. The textbook
    /// optimizers need that on most tables.
    #[must_use]
    pub fn standardized(self) -> Self {
        Self { standardized: true, ..self }
    }

    /// Trains with this optimizer, for at most `max_epochs` epochs. Reaching that limit is then no
    /// error.
    #[must_use]
    pub fn with_optimizer(
        self,
        optimizer: Box<dyn Optimizer<LinearModel>>,
        max_epochs: usize,
    ) -> Self {
        Self { optimizer: Some((optimizer, max_epochs)), ..self }
    }

    /// Trains with a loss of your own. The [`Family`](crate::table::Family) that the rows were read with
    /// then only says what the target is: a number, its logarithm, or one of the classes 0 and 1.
    /// The model loads again by [`TableModel::load_with_loss`].
    #[must_use]
    pub fn with_loss(self, loss: impl Loss + Send + 'static) -> Self {
        Self { own_loss: Some(OwnLoss(Arc::new(loss))), ..self }
    }

    /// Goes on from a model, and keeps any loss of your own that it has. The data must have been
    /// [read by it](TableModel::read), and may have no new levels.
    #[must_use]
    pub fn starting_from(self, model: &TableModel) -> Self {
        Self { start: Some(model.clone()), ..self }
    }

    /// Fits `data`. Each call starts afresh, with an optimizer that has been [reset](Optimizer::reset).
    ///
    /// # Errors
    /// As for [`fit`](crate::fit), with the columns' names.
    pub fn fit(&mut self, data: &Encoded) -> Result<Fit> {
        self.fit_while(data, &mut |_, _| true)
    }

    /// Like [`fit`](Self::fit), but calls `proceed` after each epoch, and stops if it returns
    /// `false`. Its first argument builds the model so far. It is not called during
    /// cross-validation.
    pub fn fit_while(
        &mut self,
        data: &Encoded,
        proceed: &mut dyn FnMut(&dyn Fn() -> TableModel, &Epoch) -> bool,
    ) -> Result<Fit> {
        self.fit_with_progress(data, u64::MAX, &mut |model, progress| {
            progress.epoch.is_none_or(|epoch| proceed(model, &epoch))
        })
    }

    /// Like [`fit_while`](Self::fit_while), but also calls `proceed` after `every` so many updates, as
    /// [`Optimizer::fit_with_progress`] does.
    pub fn fit_with_progress(
        &mut self,
        data: &Encoded,
        every: u64,
        proceed: &mut dyn FnMut(&dyn Fn() -> TableModel, &Progress) -> bool,
    ) -> Result<Fit> {
        let validated = self.penalties.contains(&Strength::Validated);
        self.check_settings(data, validated)?;
        let own_loss = self.own_loss.clone().or_else(|| self.start.as_ref()?.own_loss.clone());
        own_loss.iter().try_for_each(|own| own.check_suits(data.family))?;
        let [l1, l2] = self
            .penalties
            .map(|strength| if let Strength::Fixed(size) = strength { size } else { 0.0 });
        let loss = loss_of(own_loss.as_ref(), data.family, data.encoding.classes.len())
            .with_l1(l1)
            .with_l2(l2);
        let mut model = self.starting_model(data, loss.terms())?;
        let layout = model.layout();
        let limits = self.limits.resolve(&data.encoding, layout)?;

        // Svmlight's features are on one scale already.
        let scaled = self.standardized || (validated && !data.encoding.columns.is_empty());
        let scaling =
            scaled.then(|| Scaling::measure(data, &data.encoding, self.intercept)).transpose()?;
        let rows = &match &scaling {
            Some(scaling) => {
                Mapped::of(data).map(data.n_features(), |chunk| Ok(scaling.apply(chunk)))?
            }
            None => Mapped::of(data),
        };
        let unscale =
            |params: &mut [f64]| scaling.iter().for_each(|scaling| scaling.undo(layout, params));
        let finish = |mut linear: LinearModel| {
            unscale(params_mut_of(&mut linear));
            limits
                .iter()
                .for_each(|limits| limits::snap_to_bounds(limits, params_mut_of(&mut linear)));
            TableModel::new(linear, data.family, own_loss.clone(), data.encoding.clone())
        };

        let scaled_limits = limits
            .as_ref()
            .zip(scaling.as_ref())
            .map(|(limits, scaling)| limits::scaled(limits, scaling, layout));
        let mut terms =
            Terms { limits: scaled_limits.as_ref().or(limits.as_ref()), ..loss.terms() };
        let selection =
            validated.then(|| self.path(data).cross_validate(rows, terms)).transpose()?;
        let mut report = match &selection {
            Some(selection) => {
                model.clone_from(&selection.model);
                let varies_l1 = self.penalties[0] == Strength::Validated;
                *(if varies_l1 { &mut terms.penalty.l1 } else { &mut terms.penalty.l2 }) =
                    selection.penalty;
                selection.report.clone()
            }
            // A stream's new levels show only after its first pass.
            None => self.optimize(&mut model, rows, terms, every, &mut |model, progress| {
                check_levels(data).is_ok() && proceed(&|| finish(model.clone()), progress)
            })?,
        };
        check_levels(data)?;
        self.check_ending(&report).map_err(|error| name_columns(error, data))?;

        if self.estimator.is_some() {
            polish(&mut model, rows, terms, &mut report)?;
        }
        let covariance = self.estimator.map(|estimator| {
            let is_optimal = report.converged() && report.gap.is_some();
            Covariance::new(
                Request { estimator, groups: data.groups.as_deref(), is_optimal },
                &model,
                rows,
                terms,
            )
        });
        let covariance = covariance.transpose().map_err(|error| name_columns(error, data))?;
        covariance.iter().for_each(|found| model.params_mut().copy_from(found.coefficients()));
        // Rows that were read for another model may lack a level, and would not follow the shift.
        let settles = terms.penalty.is_zero() && report.converged() && self.start.is_none();
        let nesting = settles.then(|| Nesting::find(data)).transpose()?;
        let settle =
            |params: &mut [f64]| nesting.iter().for_each(|nesting| nesting.settle(layout, params));
        settle(params_mut_of(&mut model));
        let model = finish(model);
        let covariance =
            covariance.map(|found| found.mapped(params_of(&model.linear), settle, unscale));
        let chosen = selection.as_ref().and_then(|Selection { penalty, curve, .. }| {
            curve.iter().find(|point| point.penalty == *penalty).copied()
        });
        Ok(Fit {
            model,
            report,
            chosen,
            one_se_penalty: selection.as_ref().map(|selection| selection.one_se_penalty),
            curve: selection.map_or(Vec::new(), |selection| selection.curve),
            standardized: scaled,
            intervals: covariance.as_ref().map(Covariance::intervals),
            covariance: covariance.map(|found| found.matrix().clone()),
        })
    }

    fn check_settings(&self, data: &Encoded, validated: bool) -> Result<()> {
        data.family.check_offset(data.encoding.offset.as_ref())?;
        let has_idle_folds = self.forward || (data.groups.is_some() && self.estimator.is_none());
        let conflict = if (validated || self.standardized) && self.start.is_some() {
            "training on scaled columns cannot go on from a saved model"
        } else if validated && (self.optimizer.is_some() || self.penalties[0] == self.penalties[1])
        {
            "cross-validation chooses one penalty at a time, and only with Auto"
        } else if self.forward && data.groups.is_some() {
            "folds are either by group or forward in time"
        } else if data.groups.is_some()
            && self.estimator.is_some_and(|kind| kind != Estimator::Robust)
        {
            "only the robust errors can go by group"
        } else if has_idle_folds && !validated {
            "folds by group or in time serve cross-validation, so give a penalty for it to choose"
        } else if self.estimator.is_some() && data.is_read_once() {
            "standard errors take a second pass, and this input can be read only once; save it to a file"
        } else {
            self.start
                .iter()
                .try_for_each(|start| start.encoding.check_same_meaning(&data.encoding))?;
            return check_levels(data);
        };
        Err(Error::Unsupported(conflict))
    }

    /// It also refuses standard errors that cannot be had, so that no fit is made in vain.
    fn starting_model(&self, data: &Encoded, mut terms: Terms) -> Result<LinearModel> {
        crate::error::has_memory(terms.criterion.n_outputs(), data.n_features())?;
        let untrained =
            || LinearModel::new(data.n_features()).with_outputs(terms.criterion.n_outputs());
        let model = self.start.as_ref().map_or_else(untrained, |start| start.linear.clone());
        same_count("features for the starting model", model.n_features(), data.n_features())?;
        let model = if self.intercept { model } else { model.without_intercept() };
        if let Some(estimator) = self.estimator {
            terms.penalty.l1 += f64::from(self.penalties[0] == Strength::Validated);
            Covariance::check_possible(estimator, model.layout().n_params(), terms)?;
        }
        Ok(model)
    }

    fn optimize(
        &mut self,
        model: &mut LinearModel,
        rows: &dyn Source,
        terms: Terms,
        every: u64,
        proceed: &mut dyn FnMut(&LinearModel, &Progress) -> bool,
    ) -> Result<Report> {
        let mut auto = Auto::new();
        let (optimizer, epochs): (&mut dyn Optimizer<_>, _) = match &mut self.optimizer {
            Some((optimizer, epochs)) => (&mut **optimizer, *epochs),
            None => (&mut auto, Auto::MAX_EPOCHS),
        };
        // An optimizer may come with the state that belongs to the starting model.
        if std::mem::replace(&mut self.has_fitted, true) || self.start.is_none() {
            optimizer.reset();
        }
        optimizer.fit_with_progress(model, rows, &terms, epochs, every, proceed)
    }

    /// A fit has to converge, unless the user has stopped it or set its limit.
    fn check_ending(&self, report: &Report) -> Result<()> {
        match report.stop {
            StopReason::Callback => Ok(()),
            StopReason::EpochLimit if self.optimizer.is_some() => Ok(()),
            _ => report.require_convergence(),
        }
    }

    fn path(&self, data: &Encoded) -> PenaltyPath {
        let path = if self.penalties[0] == Strength::Validated {
            PenaltyPath::l1()
        } else {
            PenaltyPath::l2()
        };
        let path = if self.intercept { path } else { path.without_intercept() };
        let path = if self.forward { path.forward_in_time() } else { path };
        let path = data.groups.clone().into_iter().fold(path, PenaltyPath::with_groups);
        self.folds.into_iter().fold(path.with_seed(self.seed), PenaltyPath::with_folds)
    }
}

/// A large fit stops at about three digits of its coefficients, and so of their errors. This goes on to
/// about six.
fn polish(
    model: &mut LinearModel,
    rows: &dyn Source,
    terms: Terms,
    report: &mut Report,
) -> Result<()> {
    /// The relative gap, which is the square of the coefficients' error.
    const TOLERANCE: f64 = 1e-13;
    /// Newton's method needs only a few. After more, rounding is what limits the gap.
    const MAX_EPOCHS: usize = 20;
    let objective = report.history.last().map_or(0.0, |objective| objective.abs());
    if report.converged() && report.gap.is_some_and(|gap| gap > TOLERANCE * objective) {
        let further = Auto::new().with_tolerance(TOLERANCE).fit(model, rows, &terms, MAX_EPOCHS)?;
        report.passes += further.passes;
        report.updates += further.updates;
        report.history.extend(further.history);
        report.gap = further.gap.into_iter().chain(report.gap).reduce(f64::min);
    }
    Ok(())
}

fn name_columns(error: Error, data: &Encoded) -> Error {
    let Error::NoOptimum { columns, .. } = error else { return error };
    let names = columns.iter().map(|&feature| data.encoding.feature_name(feature)).collect();
    Error::NoOptimum { columns, names }
}

/// A level that the encoding lacks has no coefficient to learn.
fn check_levels(data: &Encoded) -> Result<()> {
    data.notices().iter().try_for_each(|notice| match notice {
        Notice::UnseenLevels { column, examples, .. } => Err(Error::Format {
            name: format!("column {}", quoted(column)),
            reason: format!(
                "the model cannot learn new levels, such as {}; fit a new model to all the rows",
                quoted_list(examples)
            ),
        }),
        _ => Ok(()),
    })
}

impl Default for Training {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Training {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Training").field("penalties", &self.penalties).finish_non_exhaustive()
    }
}
