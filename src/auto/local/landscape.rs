//! The objective as a function of the parameters. Each value takes one pass over the data.

use core::cell::Cell;

use super::jacobian::{Jacobian, RowLosses, with_present_rows};
use super::quadratic::{Corners, Curvature, Position};
use super::sums::{self, CurvaturePass, StandIn};
use crate::auto::problem::{Envelope, LossKind, Prober};
use crate::data::{Mapped, Source, scan_numbered};
use crate::error::{Error, Result};
use crate::kernel::{self, Real};
use crate::model::{ErasedModel, Scratch, Sums, accumulate};
use crate::numeric::triangle::Triangle;
use crate::objective::penalty::Penalty;
use crate::objective::{Criterion, TargetCheck, Terms};
use crate::portable::*;

/// The most parameters whose matrix is held. It then takes 32 MiB.
const MAX_MATRIX_PARAMS: usize = 2048;
/// The matrix may take this many multiply-adds for each one of the gradient's. Matrix products are so
/// much faster that this costs about as much as the steps that it saves.
const MAX_MATRIX_COST: usize = 2048;
/// With more parameters than this, and than there are outputs, a matrix costs far more than a pass.
const CHEAP_MATRIX_PARAMS: usize = 256;
/// The least scale, so that an objective which falls to zero ends before it underflows.
const LEAST_SCALE: f64 = 1e-100;
/// A classifier's loss has no units, so it ends far sooner.
const LEAST_SCALE_OF_CLASSES: f64 = 1e-14;
/// The relative rounding error of a summed loss.
const SUM_NOISE: f64 = 4e-15;

pub struct Landscape<'a, T: Real> {
    data: Mapped<'a, T>,
    pub criterion: Criterion<'a>,
    pub corners: Vec<Corners>,
    /// The penalty of each parameter, up to the last that has any.
    penalties: Vec<Penalty>,
    /// A smaller scale counts as this.
    pub least_scale: f64,
    /// The rows that have weight, over all workers, and their weight.
    pub rows: f64,
    weight: f64,
    n_active: usize,
    pub has_matrices: bool,
    pub stand_in: StandIn,
    /// The `μ` of the envelope that takes the loss's place. Zero is the loss itself.
    pub smoothing: f64,
    passes: Cell<f64>,
}

impl<'a, T: Real> Landscape<'a, T> {
    /// Checks the data against the model and the loss. `places` has the numbers under which the `terms` know
    /// the model's parameters.
    pub fn new(
        model: &dyn ErasedModel<T>,
        data: Mapped<'a, T>,
        terms: Terms<'a>,
        places: &[usize],
    ) -> Result<Self> {
        let (sizes, n_params) = (model.sizes(), model.values().len());
        let mut targets = TargetCheck::new(terms.criterion);
        let (mut reads, mut active) = (0.0, Vec::new());
        scan_numbered(&data, sizes.n_features, |chunk, first_row| {
            let (batch, rows_before) = (chunk.batch(), targets.rows);
            targets.add(batch, first_row)?;
            active.clear();
            batch.present().take(1).for_each(|at| model.list_active(batch.row(at), &mut active));
            reads += active.len() as f64 * (targets.rows - rows_before) as f64;
            Ok(())
        })?;
        let mut totals = [targets.rows as f64, targets.weight, reads];
        data.all_reduce(&mut totals)?;
        let [rows, weight, reads] = totals;
        if rows == 0.0 {
            return Err(Error::Empty);
        }
        let n_active = (reads / rows) as usize;
        let has_matrices = n_params <= MAX_MATRIX_PARAMS
            && sizes.n_outputs * n_active <= MAX_MATRIX_COST
            && n_params <= CHEAP_MATRIX_PARAMS.max(sizes.n_outputs.saturating_mul(rows as usize));
        let penalized = &places[..if terms.penalty.is_zero() { 0 } else { sizes.n_penalized }];
        let penalties = Vec::from_iter(penalized.iter().map(|&at| terms.penalty_of(at)));
        let corners = |at: usize| Corners {
            limit: terms.limit(places[at]).rounded::<T>(),
            l1: penalties.get(at).map_or(0.0, |penalty| penalty.l1),
        };
        Ok(Self {
            passes: Cell::new(data.in_memory().is_none().into()),
            data,
            criterion: terms.criterion,
            corners: (0..n_params).map(corners).collect(),
            penalties,
            least_scale: if terms.criterion.suits_classes() {
                LEAST_SCALE_OF_CLASSES
            } else {
                LEAST_SCALE
            },
            rows,
            weight,
            n_active,
            has_matrices,
            stand_in: StandIn::default(),
            smoothing: 0.0,
        })
    }

    /// The passes made since the last call of this.
    pub fn take_passes(&self) -> f64 {
        self.passes.take()
    }

    /// The value and the gradient at `params`, as the model rounds them.
    pub fn evaluate(
        &self,
        model: &mut dyn ErasedModel<T>,
        mut params: Vec<f64>,
    ) -> Result<Position> {
        self.begin_pass(model, &mut params);
        let (mut sums, mut scratch) = (Sums::new(params.len()), Scratch::default());
        self.data.scan(&mut |chunk| {
            with_present_rows(chunk, |rows| {
                self.with_criterion(|loss| {
                    model.score(&mut |scorer| {
                        accumulate(scorer, &loss, rows, &mut sums, &mut scratch)
                    })
                });
            });
            Ok(())
        })?;
        let means = sums.into_means(&self.data)?;
        Ok(self.penalized(params, means.value(0), means.into_gradient()))
    }

    /// Like [`evaluate`](Self::evaluate), with the curvature.
    pub fn measure(
        &mut self,
        model: &mut dyn ErasedModel<T>,
        mut params: Vec<f64>,
    ) -> Result<(Position, Curvature)> {
        self.begin_pass(model, &mut params);
        let Self { stand_in, has_matrices, n_active, .. } = *self;
        let pass =
            CurvaturePass { model, criterion: self.criterion, stand_in, has_matrices, n_active };
        let mut means = Vec::new();
        self.data.scan(&mut |chunk| {
            let sums = with_present_rows(chunk, |rows| {
                self.with_criterion(|criterion| CurvaturePass { criterion, ..pass }.sum(rows))
            });
            if means.is_empty() {
                means = sums
            } else {
                kernel::add_scaled(&mut means, 1.0, &sums)
            }
            Ok(())
        })?;
        means.resize(pass.n_sums(), 0.0);
        self.data.all_reduce(&mut means)?;
        let per_weight = self.weight.recip();
        means.iter_mut().for_each(|sum| *sum *= per_weight);
        let is_finite = kernel::all_finite(&means);
        let means = pass.split(&mut means);

        let straight = means.totals[sums::STRAIGHT];
        let straight_share =
            if straight > 0.0 { straight / means.totals[sums::SLOPED] } else { 0.0 };
        let straight_loss =
            if straight > 0.0 { means.totals[sums::STRAIGHT_LOSS] / straight } else { 0.0 };
        if is_finite && straight > 0.0 && stand_in.share == 0.0 {
            self.stand_in = StandIn::new(straight_share, straight_loss);
            if self.stand_in.share > 0.0 {
                return self.measure(model, params);
            }
        }
        let loss = if is_finite { means.totals[sums::LOSS] } else { f64::INFINITY };
        let gradient = means.gradient[..params.len()].to_vec();
        let curvature =
            Curvature { straight_share, straight_loss, ..self.curvature(&params, means) };
        Ok((self.penalized(params, loss, gradient), curvature))
    }

    /// Whether the loss is convex, has one prediction, and has kinks. It takes a pass over the targets.
    pub fn has_convex_kinks(&self) -> Result<bool> {
        let mut prober = Prober::new(self.criterion);
        self.data.scan(&mut |chunk| {
            prober.add(chunk.batch_in_place());
            Ok(())
        })?;
        let (shape, _) = prober.finish(&self.data)?;
        Ok(shape.kind == LossKind::Kinked && shape.is_convex)
    }

    /// Shows `work` the loss at the present smoothing.
    fn with_criterion<R>(&self, work: impl FnOnce(Criterion) -> R) -> R {
        match (self.criterion, self.smoothing) {
            (Criterion::Scalar(loss), smoothing) if smoothing > 0.0 => {
                work(Criterion::Scalar(&Envelope { loss, smoothing }))
            }
            (criterion, _) => work(criterion),
        }
    }

    fn begin_pass(&self, model: &mut dyn ErasedModel<T>, params: &mut [f64]) {
        self.passes.set(self.passes.get() + 1.0);
        for (held, param) in model.values_mut().iter_mut().zip(params) {
            *held = T::narrow(*param);
            *param = held.widen();
        }
    }

    fn penalized(&self, params: Vec<f64>, loss: f64, mut gradient: Vec<f64>) -> Position {
        for ((slope, weight), penalty) in gradient.iter_mut().zip(&params).zip(&self.penalties) {
            *slope += penalty.l2 * weight;
        }
        let value = loss + self.penalty_value(&params);
        let is_finite =
            value.is_finite() && kernel::all_finite(&gradient) && kernel::all_finite(&params);
        Position { value: if is_finite { value } else { f64::INFINITY }, params, gradient }
    }

    fn penalty_value(&self, params: &[f64]) -> f64 {
        params.chunks(1).zip(&self.penalties).map(|(param, penalty)| penalty.value(param)).sum()
    }

    fn curvature(&self, params: &[f64], means: sums::SplitSums) -> Curvature {
        let (size, stride) = (params.len(), Triangle::stride_for(params.len()));
        let spacing = if self.has_matrices { stride + 1 } else { 1 };
        for (at, penalty) in self.penalties.iter().enumerate() {
            means.hessian[at * spacing] += penalty.l2;
        }
        let has_excess = means.excess.iter().fold(false, |any, &entry| any | (entry != 0.0));
        if has_excess {
            kernel::add_scaled(means.excess, 1.0, means.hessian);
        }
        let magnitude: &[f64] = if has_excess { means.excess } else { means.hessian };
        let diagonal = Vec::from_iter((0..size).map(|at| magnitude[at * spacing].max(0.0)));
        let triangle = |values: &[f64]| Triangle { size, stride, values: values.to_vec() };

        let of_output =
            |&[squares, sizes]: &[f64; 2]| if sizes > 0.0 { 0.5 * squares / sizes } else { 0.0 };
        let scale = means.by_output.iter().map(of_output).sum::<f64>() + self.penalty_value(params);
        let terms: f64 =
            params.iter().zip(&diagonal).map(|(param, own)| param.abs() * own.sqrt()).sum();
        Curvature {
            hessian: self.has_matrices.then(|| triangle(means.hessian)),
            magnitude: has_excess.then(|| triangle(magnitude)),
            diagonal,
            scale: scale.max(self.least_scale),
            rounding: T::default_epsilon().widen()
                * terms.max(means.totals[sums::SQUARED_OUTPUTS].sqrt()),
            square_slope: means.by_output.iter().map(|[squares, _]| squares).sum(),
            ..Curvature::default()
        }
    }

    /// Whether the objective is on its way to zero, and as good as there.
    pub fn is_spent(&self, at: &Position) -> bool {
        at.value > 0.0 && at.value <= self.least_scale
    }

    /// The most that a convex objective could fall by moving the weights that have an L2 penalty, since it
    /// curves at least as much as that penalty does.
    pub fn most_gain_under_l2(&self, point: &Position) -> f64 {
        let part = |(at, penalty): (usize, &Penalty)| {
            let slope = self.corners[at].free_slope(point.params[at], point.gradient[at])?;
            (penalty.l2 > 0.0).then(|| 0.5 * slope * slope / penalty.l2)
        };
        self.penalties.iter().enumerate().filter_map(part).sum()
    }

    /// The rounding error of the objective near this point.
    pub fn noise(&self, at: &Position, curvature: &Curvature) -> f64 {
        SUM_NOISE * at.value.abs() + 4.0 * curvature.rounding * (curvature.scale / self.rows).sqrt()
    }

    /// How far the objective falls from one point to another. If their values differ only by `noise`, the
    /// trapezoid rule finds that from their gradients.
    pub fn fall(&self, from: &Position, to: &Position, noise: f64) -> f64 {
        let by_values = from.value - to.value;
        if by_values.abs() > noise {
            return by_values;
        }
        let part = |at: usize| {
            let (old, new) = (from.params[at], to.params[at]);
            0.5 * (from.gradient[at] + to.gradient[at]) * (old - new)
                + self.corners[at].l1 * (old.abs() - new.abs())
        };
        (0..from.params.len()).map(part).sum()
    }

    /// The objective's slope along `step`, just before it reaches `point`. Only the parameters that are
    /// `still_moving` count.
    pub fn slope_before(
        &self,
        point: &Position,
        step: &[f64],
        still_moving: impl Fn(usize) -> bool,
    ) -> f64 {
        let part = |at: usize| {
            let side = if point.params[at] == 0.0 { -step[at] } else { point.params[at] };
            (point.gradient[at] + self.corners[at].l1.copysign(side)) * step[at]
        };
        (0..step.len()).filter(|&at| still_moving(at)).map(part).sum()
    }

    /// Says why the objective is not finite at the model's parameters.
    pub fn explain_start(&self, model: &dyn ErasedModel<T>) -> Error {
        let (mut jacobian, mut losses) = (Jacobian::default(), RowLosses::default());
        let found = scan_numbered(&self.data, model.sizes().n_features, |chunk, first_row| {
            let batch = chunk.batch();
            jacobian.prepare(model, batch);
            batch.present().try_for_each(|at| {
                jacobian.measure(model, batch.slice(at..at + 1), &mut losses.outputs);
                losses.evaluate(self.criterion, batch.slice(at..at + 1));
                let numbers = [
                    ("the prediction", &losses.outputs),
                    ("the loss", &losses.values),
                    ("the model's derivative", &jacobian.values),
                    ("the loss's derivative", &losses.slopes),
                    ("the loss's curvature", &losses.curvatures),
                ];
                let culprit = numbers.into_iter().find(|(_, numbers)| !kernel::all_finite(numbers));
                culprit.map_or(Ok(()), |(what, _)| {
                    Err(Error::Start { what, row: Some(first_row + at) })
                })
            })
        });
        found.err().unwrap_or(Error::Start { what: "the objective, or its curvature,", row: None })
    }
}
