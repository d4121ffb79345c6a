//! Choosing a penalty: a path of fits, and cross-validation over it.

mod counts;
mod folds;
mod grid;
mod split;

pub(crate) use self::counts::looks_like_counts;
use self::folds::Folds;
use self::grid::Varied;
use self::split::Split;
use crate::auto::{Auto, Reduced, follow, may_have_proof};
use crate::data::{Mapped, Source};
use crate::error::{self, Error, Result};
use crate::kernel::Real;
use crate::model::{LinearModel, check_setup};
use crate::numeric::shuffle::DEFAULT_SEED;
use crate::objective::penalty::Penalty;
use crate::objective::{Objective, Terms};
use crate::optimizer::{Optimizer, Report};
use crate::portable::*;
use crate::stop::StopReason;

/// Models are scored together, in groups of about this many parameters (32 MiB).
const GROUP_PARAMS: usize = 1 << 22;
/// Wider data is validated without its unused columns, as each model and sum would have them all.
const COMPACTED_WIDTH: usize = 1 << 16;
/// The most times that a path is extended because its last penalty is the best.
const MAX_EXTENSIONS: usize = 4;
/// A path is extended only if its last step gained this fraction of the whole path's gain.
const NOTABLE_GAIN: f64 = 1e-4;

/// Fits a model for each of a decreasing series of L1 or L2 penalties, and can choose the best by
/// cross-validation. Each fit uses [`Auto`], and starts from the one before. The loss may have several
/// outputs, bounds and penalty factors.
///
/// ```
/// use talweg::PenaltyPath;
/// use talweg::prelude::*;
///
/// let (data, _) = talweg::synthetic::classification(200, 30, 0)?;
/// let chosen = PenaltyPath::l2().cross_validate(&data, LogisticLoss)?;
/// println!("l2 = {:.4} of {} tried", chosen.penalty, chosen.curve.len());
/// let probabilities = chosen.model.predict_probabilities(&data)?;
///
/// // A lasso path starts where every weight is zero.
/// let path = PenaltyPath::l1().fit(&data, LogisticLoss)?;
/// assert_eq!(path[0].1.weights().amax(), 0.0);
/// # Ok::<(), talweg::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PenaltyPath {
    varied: Varied,
    penalties: Option<Vec<f64>>,
    folds: usize,
    split: Split,
    seed: u64,
    intercept: bool,
}

/// The outcome of cross-validation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection<T: Real = f64> {
    /// Fitted to all rows, under the chosen penalty.
    pub model: LinearModel<T>,
    /// The penalty with the lowest validation loss.
    pub penalty: f64,
    /// The strongest penalty whose loss is within one standard error of the lowest (Breiman et al.,
    /// 1984). It gives a simpler model that the folds cannot tell from the best.
    pub one_se_penalty: f64,
    /// Every penalty that was tried, from the strongest.
    pub curve: Vec<Validation>,
    /// The report of the fit to all rows.
    pub report: Report,
}

/// How one penalty did on the held-out rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Validation {
    /// The size of the penalty.
    pub penalty: f64,
    /// The weighted mean loss, without penalties.
    pub loss: f64,
    /// That mean's standard error, from its spread between the folds.
    pub standard_error: f64,
}

impl PenaltyPath {
    /// A path over the L1 penalty. The loss keeps any L2 penalty that it has.
    pub fn l1() -> Self {
        Self {
            varied: Varied::L1,
            penalties: None,
            folds: 5,
            split: Split::Random,
            seed: DEFAULT_SEED,
            intercept: true,
        }
    }

    /// A path over the L2 penalty. The loss keeps any L1 penalty that it has.
    pub fn l2() -> Self {
        Self { varied: Varied::L2, ..Self::l1() }
    }

    /// Sets the penalties, which are positive. By default they come from the data, and start where
    /// the weights are zero or nearly so.
    #[must_use]
    pub fn with_penalties(self, penalties: impl IntoIterator<Item = f64>) -> Self {
        let mut penalties: Vec<f64> = penalties.into_iter().collect();
        penalties.sort_by(|a, b| b.total_cmp(a));
        Self { penalties: Some(penalties), ..self }
    }

    /// Sets the number of folds, which is 5 by default.
    #[must_use]
    pub fn with_folds(self, folds: usize) -> Self {
        Self { folds, ..self }
    }

    /// Keeps rows with the same number in one fold. Use it where rows are alike in groups, such as the
    /// visits of one patient. There is one number for each row of this worker. The folds get about
    /// equal numbers of rows.
    #[must_use]
    pub fn with_groups(self, groups: impl IntoIterator<Item = usize>) -> Self {
        Self { split: Split::Groups(groups.into_iter().collect()), ..self }
    }

    /// Gives each row's fold. There are then as many folds as different numbers.
    #[must_use]
    pub fn with_row_folds(self, folds: impl IntoIterator<Item = usize>) -> Self {
        Self { split: Split::Given(folds.into_iter().collect()), ..self }
    }

    /// Tests each model on rows that come after its training rows. The rows must be in order of time.
    /// For k folds they are cut into k + 1 blocks, and each block but the first is predicted from all
    /// before it.
    #[must_use]
    pub fn forward_in_time(self) -> Self {
        Self { split: Split::Forward, ..self }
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

    /// Fits the whole path. Returns each penalty with its model, from the strongest penalty on.
    ///
    /// # Errors
    /// As for [`fit`](crate::fit).
    pub fn fit<T: Real>(
        &self,
        data: &dyn Source<T>,
        loss: impl Objective,
    ) -> Result<Vec<(f64, LinearModel<T>)>> {
        let terms = loss.terms();
        let mut models = Vec::new();
        let sizes = self.sizes(data, terms)?;
        follow(
            self.untrained(data, terms),
            data,
            terms,
            &self.penalties(&sizes, terms),
            self.seed,
            |model| {
                models.push(model.clone());
                Ok(())
            },
        )?;
        Ok(sizes.into_iter().zip(models).collect())
    }

    /// Chooses the penalty by k-fold cross-validation, and fits all rows with it.
    ///
    /// By default the folds are random, with each class spread evenly. Sample weights count, and no features are
    /// copied.
    ///
    /// # Errors
    /// If there are fewer than 2 folds or more than rows, if one of two classes has a single row, or
    /// if the weights of a short table look like counts. Otherwise as for [`fit`](crate::fit).
    pub fn cross_validate<T: Real>(
        &self,
        data: &dyn Source<T>,
        loss: impl Objective,
    ) -> Result<Selection<T>> {
        let terms = loss.terms();
        let mut model = self.untrained(data, terms);
        check_setup(&model, terms)?;
        let curve = if data.n_features() > COMPACTED_WIDTH && may_have_proof(terms) {
            // With any penalty, a class may be absent.
            let penalized = Terms { penalty: Penalty { l1: 0.0, l2: 1.0 }, ..terms };
            let reduced = Reduced::new(Mapped::of(data), model.layout(), penalized)?;
            self.curve(&*reduced.rows, Terms { criterion: reduced.criterion, ..terms })?
        } else {
            self.curve(data, terms)?
        };
        let Validation { penalty, loss, standard_error } = curve[lowest(&curve)];
        let first_within = curve.iter().find(|point| point.loss <= loss + standard_error);
        let one_se_penalty = first_within.map_or(penalty, |point| point.penalty);
        let chosen = Terms { penalty: self.penalties(&[penalty], terms)[0], ..terms };
        let report =
            Auto::new().with_seed(self.seed).fit(&mut model, data, &chosen, Auto::MAX_EPOCHS)?;
        report.require_convergence().map(|()| Selection {
            model,
            penalty,
            one_se_penalty,
            curve,
            report,
        })
    }

    /// The held-out loss under each penalty. A path from the data goes on while its end is best.
    fn curve<T: Real>(&self, data: &dyn Source<T>, terms: Terms) -> Result<Vec<Validation>> {
        let mut sizes = self.sizes(data, terms)?;
        let folds = Folds::new(data, terms.criterion, &self.split, self.folds, self.seed)?;
        let mut curve = self.validate_all(&folds, terms, &sizes)?;
        for _ in 0..MAX_EXTENSIONS {
            if self.penalties.is_some() || curve.len() < sizes.len() || !is_still_falling(&curve) {
                break;
            }
            let more = grid::extension(&sizes);
            match self.validate_all(&folds, terms, &more) {
                Err(error) if is_unfinished(&error) => break,
                points => curve.extend(points?),
            }
            sizes.extend(more);
        }
        Ok(curve)
    }

    fn validate_all<T: Real>(
        &self,
        folds: &Folds<T>,
        terms: Terms,
        sizes: &[f64],
    ) -> Result<Vec<Validation>> {
        let penalties = self.penalties(sizes, terms);
        let mut losses = Vec::new();
        for (fold, &weight) in folds.weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0)
        {
            losses.push((self.validate(folds, fold, terms, &penalties)?, weight));
        }
        let reached = losses.iter().map(|(curve, _)| curve.len()).min().unwrap_or(0);
        let point = |at: usize| {
            summarize(
                sizes[at],
                losses.iter().map(|(curve, weight)| (curve[at], *weight)).collect(),
            )
        };
        Ok((0..reached).map(point).collect())
    }

    /// One fold's held-out loss under each penalty.
    fn validate<T: Real>(
        &self,
        folds: &Folds<T>,
        fold: usize,
        terms: Terms,
        penalties: &[Penalty],
    ) -> Result<Vec<f64>> {
        let training = folds.without(fold)?;
        let mut losses = Vec::new();
        let mut group = Vec::new();
        let untrained = self.untrained(&training, terms);
        let layout = untrained.layout();
        let followed = follow(untrained, &training, terms, penalties, self.seed, |model| {
            if group.len() * layout.n_params() > GROUP_PARAMS {
                losses.extend(folds.losses(fold, layout, &core::mem::take(&mut group))?);
            }
            group.push(model.clone());
            Ok(())
        });
        match followed {
            Err(Error::NotConverged(StopReason::OneClass)) => {
                return Err(Error::Unsupported(
                    "the rows that one fold leaves to train on have a single class; add rows of that class, or give a fixed penalty",
                ));
            }
            // A penalty so faint that its fit cannot be proved ends the path.
            Err(error)
                if is_unfinished(&error) && self.penalties.is_none() && !group.is_empty() => {}
            other => other?,
        }
        losses.extend(folds.losses(fold, layout, &group)?);
        Ok(losses)
    }

    fn untrained<T: Real>(&self, data: &dyn Source<T>, terms: Terms) -> LinearModel<T> {
        let model = LinearModel::new(data.n_features()).for_loss(&terms);
        if self.intercept { model } else { model.without_intercept() }
    }

    fn sizes<T: Real>(&self, data: &dyn Source<T>, terms: Terms) -> Result<Vec<f64>> {
        let model = self.untrained(data, terms);
        check_setup(&model, terms)?;
        let Some(sizes) = &self.penalties else {
            return grid::from_data(self.varied, model, data, terms);
        };
        error::positive("the number of penalties", sizes.len() as f64)?;
        sizes.iter().try_for_each(|&size| error::positive("a penalty on the path", size))?;
        Ok(sizes.clone())
    }

    fn penalties(&self, sizes: &[f64], terms: Terms) -> Vec<Penalty> {
        let penalty = |&size: &f64| match self.varied {
            Varied::L1 => Penalty { l1: size, ..terms.penalty },
            Varied::L2 => Penalty { l2: size, ..terms.penalty },
        };
        sizes.iter().map(penalty).collect()
    }
}

fn is_unfinished(error: &Error) -> bool {
    matches!(error, Error::NotConverged(_) | Error::Undetermined { .. })
}

fn lowest(curve: &[Validation]) -> usize {
    (0..curve.len()).min_by(|&a, &b| curve[a].loss.total_cmp(&curve[b].loss)).unwrap_or(0)
}

fn is_still_falling(curve: &[Validation]) -> bool {
    let [.., before, last] = curve else { return false };
    lowest(curve) == curve.len() - 1
        && before.loss - last.loss > NOTABLE_GAIN * (curve[0].loss - last.loss)
}

/// The mean of the folds' `(loss, weight)`.
fn summarize(penalty: f64, folds: Vec<(f64, f64)>) -> Validation {
    let total: f64 = folds.iter().map(|(_, share)| share).sum();
    let loss = folds.iter().map(|(loss, share)| loss * share).sum::<f64>() / total;
    let variance =
        folds.iter().map(|(own, share)| (own - loss).powi(2) * share).sum::<f64>() / total;
    Validation {
        penalty,
        loss,
        standard_error: (variance / (folds.len() - 1).max(1) as f64).sqrt(),
    }
}
