//! What every optimizer owes its users, crossed with models, losses, precisions, storage and units.

use talweg::formula::{DualNum, Formula, VectorFormula};
use talweg::nalgebra::{DVectorView, DVectorViewMut};
use talweg::prelude::*;
use talweg::{EarlyStopping, Epoch, Error, Fitting, Real, Result, Stochastic};

use crate::support::*;
use crate::svrg::Svrg;

const WIDTH: usize = 4;
const UNITS: [f64; 3] = [1e-6, 1.0, 1e6];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    GradientDescent,
    Sgd,
    AveragedSgd,
    ClippedSgd,
    Momentum,
    AdaGrad,
    Adam,
    OwnLearner,
    SelfTuning,
    Online,
    Auto,
}

const METHODS: [Method; 11] = {
    use Method::*;
    [
        GradientDescent,
        Sgd,
        AveragedSgd,
        ClippedSgd,
        Momentum,
        AdaGrad,
        Adam,
        OwnLearner,
        SelfTuning,
        Online,
        Auto,
    ]
};

impl Method {
    fn epochs(self) -> usize {
        match self {
            Self::GradientDescent | Self::Auto => 300,
            Self::Online => 2,
            _ => 30,
        }
    }

    /// Its step size suits the `task`, whose units it has to be told.
    fn build<M: Trainable>(self, task: &Task) -> Box<dyn Optimizer<M>> {
        let plain = |rate: f64| InverseSqrt::new(rate * task.weight_unit / task.slope_unit);
        let adaptive = |rate: f64| InverseSqrt::new(rate * task.weight_unit);
        let epsilon = 1e-10 * task.slope_unit;
        let adam = Rule::Adam { beta1: 0.9, beta2: 0.999, epsilon };
        match self {
            Self::GradientDescent => {
                GradientDescent::new(plain(if task.is_steep { 0.5 } else { 2.0 })).boxed()
            }
            Self::Sgd => Sgd::new(plain(0.1)).boxed(),
            Self::AveragedSgd => Sgd::new(plain(0.2)).with_averaging_from(1000).boxed(),
            Self::ClippedSgd => Sgd::new(plain(0.1)).with_clipping(10.0 * task.slope_unit).boxed(),
            Self::Momentum => MiniBatch::new(8, plain(0.05)).with_rule(Rule::momentum()).boxed(),
            Self::AdaGrad => Sgd::new(Constant::new(0.2 * task.weight_unit))
                .with_rule(Rule::AdaGrad { epsilon })
                .boxed(),
            Self::Adam => MiniBatch::new(16, adaptive(0.2)).with_rule(adam).boxed(),
            Self::OwnLearner => Stochastic::new(Svrg { rate: plain(0.005).rate(0) }).boxed(),
            Self::SelfTuning => SelfTuning::new().boxed(),
            Self::Online => Online::new().boxed(),
            Self::Auto => Auto::new().boxed(),
        }
    }
}

/// A model that computes `w·x + b` for each output.
trait Trainable: Model + Clone + 'static {
    fn starting_at(start: &LinearModel) -> Self;

    fn as_plain(&self) -> LinearModel {
        let params = Vec::from_iter(self.params().iter().map(|param| param.widen()));
        LinearModel::new(WIDTH).with_outputs(self.n_outputs()).with_params(&params).unwrap()
    }
}

impl<T: Real> Trainable for LinearModel<T> {
    fn starting_at(start: &LinearModel) -> Self {
        let params = Vec::from_iter(start.params().iter().map(|&param| T::narrow(param)));
        Self::new(WIDTH).with_outputs(start.n_outputs()).with_params(&params).unwrap()
    }
}

/// The same function as a user's model, which none of the linear kernels see.
#[derive(Clone)]
struct Custom<T>(Vec<T>);

impl<T: Real> Model for Custom<T> {
    type Scalar = T;

    fn n_features(&self) -> usize {
        WIDTH
    }

    fn n_outputs(&self) -> usize {
        self.0.len() / (WIDTH + 1)
    }

    fn n_penalized(&self) -> usize {
        WIDTH * self.n_outputs()
    }

    fn params(&self) -> DVectorView<'_, T> {
        self.0.as_slice().into()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, T> {
        self.0.as_mut_slice().into()
    }

    fn forward(&self, x: Row<T>, mut outputs: DVectorViewMut<f64>) {
        for (k, output) in outputs.iter_mut().enumerate() {
            *output = x.dot(&self.0[k * WIDTH..][..WIDTH]) + self.0[self.n_penalized() + k].widen();
        }
    }

    fn backward(
        &self,
        x: Row<T>,
        derivatives: DVectorView<f64>,
        mut gradient: DVectorViewMut<f64>,
    ) {
        for (k, &derivative) in derivatives.iter().enumerate() {
            x.add_to(&mut gradient.as_mut_slice()[k * WIDTH..][..WIDTH], derivative);
            gradient[self.n_penalized() + k] += derivative;
        }
    }
}

impl<T: Real> Trainable for Custom<T> {
    fn starting_at(start: &LinearModel) -> Self {
        Self(start.params().iter().map(|&param| T::narrow(param)).collect())
    }
}

/// A loss with data that suits it.
struct Task {
    name: String,
    /// Its row in the guide's table.
    kind: &'static str,
    rows: Examples,
    loss: Box<dyn Objective>,
    start: LinearModel,
    /// The sizes of the best weights, and of the loss's derivative.
    weight_unit: f64,
    slope_unit: f64,
    /// Whether the loss curves at least as much as the squared loss does.
    is_steep: bool,
}

impl Task {
    fn new(
        name: &str,
        rows: Examples,
        loss: impl Objective + 'static,
        [weight_unit, slope_unit]: [f64; 2],
    ) -> Self {
        let start = model_for(&rows.dense::<f64>(), &loss);
        let name = format!("{name} in units of {:e}", weight_unit * slope_unit);
        let kind = if loss.l1() + loss.l2() > 0.0 {
            "L1 and L2 penalties"
        } else {
            "a linear model, under a convex `Loss` or `Softmax`"
        };
        Self {
            name,
            kind,
            rows,
            loss: Box::new(loss),
            start,
            weight_unit,
            slope_unit,
            is_steep: false,
        }
    }

    fn squared(unit: f64, seed: u64) -> Self {
        let rows = Examples::draw(600, WIDTH, 0.7, seed).map_targets(|y| unit * y);
        Self { is_steep: true, ..Self::new("squared", rows, SquaredLoss, [unit, unit]) }
    }
}

fn tasks() -> Vec<Task> {
    let draw = |seed| Examples::draw(600, WIDTH, 0.7, seed);
    let mut tasks = vec![
        Task::new("logistic", draw(0).binary(), LogisticLoss.with_l2(0.01), [1.0; 2]),
        Task::new("hinge", draw(1).binary(), HingeLoss.with_l2(0.01), [1.0; 2]),
        Task::new("softmax", draw(2).three_classes(), Softmax::new(3).with_l2(0.01), [1.0; 2]),
    ];
    for (unit, seed) in UNITS.into_iter().zip(3..) {
        let amounts = draw(seed).map_targets(|y| unit * y);
        let elastic_net =
            Bare(|p, y| 0.5 * (p - y) * (p - y), |p, y| p - y).with_l1(0.01 * unit).with_l2(0.1);
        let counts = draw(seed).map_targets(|y| unit * (0.25 * y).exp());
        tasks.extend([
            Task::squared(unit, seed),
            Task {
                is_steep: true,
                ..Task::new("own, penalised", amounts.clone(), elastic_net, [unit, unit])
            },
            Task::new("Huber", amounts.clone(), HuberLoss::new(unit), [unit, unit]),
            Task::new("quantile", amounts, QuantileLoss::new(0.7), [unit, 0.5]),
            Task {
                start: LinearModel::from_coefficients(&[0.0; WIDTH], unit.ln()).unwrap(),
                is_steep: true,
                ..Task::new("Poisson", counts, PoissonLoss, [1.0, unit])
            },
        ]);
    }
    let limited = SquaredLoss
        .with_l2(0.5)
        .with_penalty_factor([0], 0.0)
        .with_bounds([1], -0.25..)
        .with_bounds([2], 0.125..=1.0);
    let cauchy = Formula::new(|p, y| ((p - y) / 2.0).powi(2).ln_1p() * 2.0);
    let expectiles = VectorFormula::new(|[low, high], [y]| {
        let [low, high] = [(y - low, 0.3), (y - high, 0.7)]
            .map(|(r, q)| r * r * if r > 0.0 { q } else { 1.0 - q });
        low + high
    });
    let steep = |kind, task| Task { kind, is_steep: true, ..task };
    tasks.extend([
        steep("bounds and penalty factors", Task::new("limited", draw(6), limited, [1.0; 2])),
        steep("a `Loss` that is not convex", Task::new("Cauchy", draw(7), cauchy, [1.0; 2])),
        steep(
            "a `VectorLoss`, with any targets and parameters",
            Task::new("expectiles", draw(8), expectiles, [1.0; 2]),
        ),
    ]);
    tasks
}

/// Whether the guide's table says that this optimizer takes what the `row` names.
fn guide_allows(row: &str, method: Method) -> bool {
    let guide = include_str!("../../docs/guide.md");
    let line = guide.lines().find(|line| line.starts_with(&format!("| {row} | yes |"))).unwrap();
    let column = match method {
        Method::SelfTuning => 3,
        Method::Auto => 4,
        Method::Online => 5,
        Method::OwnLearner => 6,
        _ => 2,
    };
    line.split('|').nth(column).unwrap().trim().starts_with("yes")
}

/// The fitted parameters. It gives `None` if the optimizer does not take the model or the task.
fn train<M: Trainable>(method: Method, task: &Task, is_sparse: bool) -> Option<LinearModel> {
    let data = if is_sparse { task.rows.sparse() } else { task.rows.dense() };
    let mut model = M::starting_at(&task.start);
    match method.build::<M>(task).fit(&mut model, &data, &task.loss, method.epochs()) {
        Err(Error::Unsupported(advice)) => {
            let is_refused = |row| !guide_allows(row, method);
            assert!(
                is_refused(task.kind)
                    || (model.as_linear().is_none() && is_refused("a model of your own"))
            );
            assert!(advice.contains("use Auto"), "{advice}");
            None
        }
        outcome => {
            outcome.unwrap_or_else(|error| panic!("{method:?}, {}: {error}", task.name));
            assert!(guide_allows(task.kind, method), "{method:?}, {}", task.name);
            assert!(model.as_linear().is_some() || guide_allows("a model of your own", method));
            let is_within = |at: usize| task.loss.bounds(at).contains(&model.params()[at].widen());
            assert!((0..model.params().len()).all(is_within), "{method:?}, {}", task.name);
            Some(model.as_plain())
        }
    }
}

#[test]
fn each_nears_the_optimum_and_gives_the_same_for_any_model_storage_and_precision() {
    for task in tasks() {
        let data = task.rows.dense::<f64>();
        let objective = |model: &LinearModel| model.loss(&data, &task.loss).unwrap();
        let best = talweg::fit(&data, &task.loss).unwrap();
        for method in METHODS {
            let case = format!("{method:?}, {}", task.name);
            let Some(plain) = train::<LinearModel>(method, &task, false) else { continue };
            // Rounding changes the course of a method that adapts. In `f32` it also moves rows across a kink.
            let is_exact = !matches!(method, Method::SelfTuning | Method::Online | Method::Auto);
            let single = (!["hinge", "quantile"].iter().any(|name| task.name.starts_with(name)))
                .then_some(1e-3);
            for (model, tolerance) in [
                (Some(plain.clone()), None),
                (train::<LinearModel>(method, &task, true), Some(1e-9)),
                (train::<Custom<f64>>(method, &task, false), Some(1e-9)),
                (train::<Custom<f64>>(method, &task, true), Some(1e-9)),
                (train::<LinearModel<f32>>(method, &task, false), single),
                (train::<LinearModel<f32>>(method, &task, true), single),
                (train::<Custom<f32>>(method, &task, false), single),
                (train::<Custom<f32>>(method, &task, true), single),
            ] {
                let Some(model) = model else { continue };
                let shortfall = (objective(&model) - objective(&best))
                    / (objective(&task.start) - objective(&best));
                let miss = (model.weights() - best.weights()).norm() / best.weights().norm();
                assert!(
                    shortfall < 0.02 && miss < 0.2,
                    "{case}: {shortfall} of the way left, {miss} off"
                );
                let difference = (model.params() - plain.params()).amax() / task.weight_unit;
                assert!(
                    tolerance.is_none_or(|tolerance| !is_exact || difference <= tolerance),
                    "{case}: {difference} apart"
                );
            }
        }
    }
}

/// Forwards every documented hook.
struct Whole<O>(O);

impl<M: Model, O: Optimizer<M>> Optimizer<M> for Whole<O> {
    fn epoch(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        self.0.epoch(model, data, loss)
    }

    fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
        self.0.fit_epoch(model, fit)
    }

    fn end_fit(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<()> {
        self.0.end_fit(model, fit)
    }

    fn reset(&mut self) {
        self.0.reset();
    }
}

/// Forwards only what is required.
struct Least<O>(O);

impl<M: Model, O: Optimizer<M>> Optimizer<M> for Least<O> {
    fn epoch(
        &mut self,
        model: &mut M,
        data: &dyn Source<M::Scalar>,
        loss: &dyn Objective,
    ) -> Result<Epoch> {
        self.0.epoch(model, data, loss)
    }
}

/// All that a user sees of a few calls: their results, their callbacks and the model after each.
fn transcript(
    mut optimizer: impl Optimizer<LinearModel>,
    task: &Task,
    data: &dyn Source,
) -> String {
    let mut model = task.start.clone();
    let mut seen = String::new();
    let report =
        optimizer.fit_with_progress(&mut model, data, &task.loss, 3, 25, &mut |model, progress| {
            seen += &format!("{model:?} {progress:?}\n");
            true
        });
    seen += &format!("{report:?} {model:?}\n");
    seen += &format!("{:?} {model:?}\n", optimizer.epoch(&mut model, data, &task.loss));
    optimizer.reset();
    seen + &format!("{:?} {model:?}", optimizer.fit(&mut model, data, &task.loss, 50))
}

#[test]
fn those_with_no_step_size_beat_a_constant_from_zero_at_any_scale_of_the_target() {
    let losses: [&dyn Loss; 6] = [
        &SquaredLoss,
        &HuberLoss::new(1.0),
        &QuantileLoss::new(0.3),
        &PoissonLoss,
        &talweg::GammaLoss,
        &talweg::TweedieLoss::new(1.5),
    ];
    for (seed, unit) in (0..).zip([1e-9, 1e-3, 1.0, 1e3, 2e5, 1e9]) {
        let rows = Examples::draw(800, WIDTH, 0.8, seed).map_targets(|y| unit * (0.3 * y).exp());
        let (data, targets) = (rows.dense::<f64>(), targets_only(rows.y.clone()));
        for (at, loss) in losses.into_iter().enumerate() {
            let constant = talweg::fit(&targets, loss).unwrap().loss(&targets, &loss).unwrap();
            for method in [Method::SelfTuning, Method::Online, Method::Auto] {
                let mut model = LinearModel::new(WIDTH);
                method
                    .build(&Task::squared(1.0, 0))
                    .fit(&mut model, &data, &loss, method.epochs())
                    .unwrap();
                let ratio = model.loss(&data, &loss).unwrap() / constant;
                assert!(ratio < 0.7, "{method:?}, loss {at}, unit {unit}: {ratio}");
            }
        }
    }
}

#[test]
fn a_forwarding_wrapper_equals_what_it_wraps_bit_for_bit() {
    // The last task's step sizes are far too large, so that its runs end in errors.
    let too_fast = Task { slope_unit: 0.01, ..Task::squared(1.0, 0) };
    for task in tasks().into_iter().take(5).chain([too_fast]) {
        let rows = task.rows.sparse::<f64>();
        for (method, data) in METHODS.into_iter().flat_map(|method| [(method, 600), (method, 70)]) {
            let data: &dyn Source = if data == 600 { &rows } else { &Chunked(&rows, data) };
            let build = || method.build(&task);
            let expected = transcript(build(), &task, data);
            assert!(
                transcript(Whole(build()), &task, data) == expected,
                "{method:?}, {}",
                task.name
            );
            assert!(transcript(Whole(&mut Whole(build())), &task, data) == expected);
        }
    }
}

#[test]
fn a_wrapper_of_epoch_alone_trains_the_same_model_and_counts_no_row_twice() {
    let task = Task::squared(1.0, 0);
    let data = task.rows.dense::<f64>();
    for method in METHODS {
        let mut model = task.start.clone();
        Least(method.build(&task)).fit(&mut model, &data, &task.loss, method.epochs()).unwrap();
        assert_eq!(Some(model), train::<LinearModel>(method, &task, false), "{method:?}");
    }
    let (mut model, mut online) = (task.start.clone(), Online::new());
    Least(&mut online).fit(&mut model, &data, &SquaredLoss, 16).unwrap();
    assert_relative(
        online.prediction_error(&model, [0.0; WIDTH]).unwrap(),
        600_f64.powf(-0.5),
        0.15,
    );
}

/// Rows that can be read only once.
struct Once<'a>(std::cell::Cell<Option<&'a Dataset<'a>>>);

impl Source for Once<'_> {
    fn n_features(&self) -> usize {
        WIDTH
    }

    fn scan(&self, visit: &mut dyn FnMut(&Dataset) -> Result<()>) -> Result<()> {
        Chunked(self.0.take().ok_or(Error::Exhausted)?, 7).scan(visit)
    }
}

/// Forwards every hook, and then multiplies the parameters by a thousand.
struct Spoiler<O>(O);

impl<O: Optimizer<LinearModel>> Optimizer<LinearModel> for Spoiler<O> {
    fn epoch(&mut self, _: &mut LinearModel, _: &dyn Source, _: &dyn Objective) -> Result<Epoch> {
        unreachable!("a fit calls `fit_epoch`")
    }

    fn fit_epoch(
        &mut self,
        model: &mut LinearModel,
        fit: &mut Fitting<LinearModel>,
    ) -> Result<Epoch> {
        self.0.fit_epoch(model, fit)
    }

    fn end_fit(&mut self, model: &mut LinearModel, fit: &mut Fitting<LinearModel>) -> Result<()> {
        self.0.end_fit(model, fit).map(|()| model.params_mut().scale_mut(1e3))
    }
}

#[test]
fn fit_returns_no_ruined_model_from_any_wrapper() {
    for task in UNITS.map(|unit| Task::squared(unit, 1)) {
        let data = task.rows.dense::<f64>();
        let check = |optimizer: &mut dyn Optimizer<LinearModel>, data: &dyn Source, epochs| {
            let mut model = task.start.clone();
            let outcome = optimizer.fit(&mut model, data, &SquaredLoss, epochs);
            assert!(matches!(outcome, Err(Error::Diverged { .. })), "{}: {outcome:?}", task.name);
            assert!(loss_ratio([&model, &task.start], &task.rows.dense(), &SquaredLoss) <= 1.0);
        };
        let few = data.slice(0..30).unwrap();
        let too_fast = || Least(Sgd::new(Constant::new(1.5)));
        check(&mut too_fast(), &few, 3);
        check(&mut too_fast(), &Once(Some(&few).into()), 1);
        for method in METHODS {
            check(&mut Spoiler(method.build(&task)), &data, 2);
        }
    }
    // This run first learns a large mean, and its blow-up never gets as bad as its start.
    let data = fixture("offset_blowup").dense::<f64>();
    let mut descent = Least(GradientDescent::new(Constant::new(0.063)));
    assert_says(descent.fit(&mut LinearModel::new(1), &data, &SquaredLoss, 120), "diverged");
}

/// The squared error of a share's log-odds. It panics on any other target.
struct OfShares;

impl Loss for OfShares {
    fn value(&self, prediction: f64, share: f64) -> f64 {
        0.5 * self.derivative(prediction, share).powi(2)
    }

    fn derivative(&self, prediction: f64, share: f64) -> f64 {
        assert!(self.accepts(share), "the loss was given the target {share}");
        prediction - (share / (1.0 - share)).ln()
    }

    fn accepts(&self, share: f64) -> bool {
        0.0 < share && share < 1.0
    }
}

#[test]
fn a_loss_sees_only_targets_that_it_accepts_even_on_rows_without_weight() {
    let task = Task::squared(1.0, 2);
    // Some whole blocks have no weight.
    let weights = Vec::from_iter((0..600).map(|row| f64::from(row % 3 > 0 && row >= 300)));
    let log_odds = task.rows.dense::<f64>().with_weights(&weights).unwrap();
    let best = talweg::least_squares(&log_odds).unwrap();
    let mut shares = task.rows.clone().map_targets(|y| 1.0 / (1.0 + (-y).exp()));
    shares
        .y
        .iter_mut()
        .zip(&weights)
        .filter(|(_, weight)| **weight == 0.0)
        .for_each(|(y, _)| *y = 1.0);
    for data in
        [shares.dense::<f64>(), shares.sparse()].map(|data| data.with_weights(&weights).unwrap())
    {
        for method in METHODS {
            let mut model = task.start.clone();
            let mut optimizer = EarlyStopping::new(method.build(&task), &data, 100);
            optimizer.fit(&mut model, &data, &OfShares, method.epochs()).unwrap();
            assert_close(model.params(), best.params().as_slice(), 0.2);
        }
        let model = talweg::fit(&data, OfShares).unwrap();
        talweg::Covariance::robust(&model, &data, &OfShares).unwrap();
        talweg::PenaltyPath::l2().cross_validate(&data, OfShares).unwrap();
        talweg::PenaltyPath::l1().cross_validate(&data, OfShares).unwrap();
    }
}

#[test]
fn an_edit_between_epochs_is_kept_and_a_write_of_the_same_weights_is_no_edit() {
    fn check<M: Trainable<Scalar = f64>>(method: Method) {
        let task = Task::squared(1.0, 3);
        let data = task.rows.dense::<f64>();
        // These rows say nothing about the first weight.
        let later = task.rows.clone().map_rows(|x| x[0] = 0.0).dense::<f64>();
        let after = |edit: fn(f64) -> Option<f64>| {
            let mut model = M::starting_at(&task.start);
            let mut optimizer = method.build::<M>(&task);
            optimizer.fit(&mut model, &data, &task.loss, 4).ok()?;
            if let Some(weight) = edit(model.params()[0]) {
                model.params_mut()[0] = weight;
            }
            optimizer.fit(&mut model, &later, &task.loss, 2).unwrap();
            Some(model.as_plain())
        };
        assert_eq!(after(Some), after(|_| None), "{method:?}");
        // Momentum carries a weight a little further.
        assert!(
            after(|_| Some(7.0)).is_none_or(|model| (model.weights()[0] - 7.0).abs() < 0.1),
            "{method:?}"
        );
    }
    for method in METHODS {
        check::<LinearModel>(method);
        check::<Custom<f64>>(method);
    }
}
