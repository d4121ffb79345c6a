//! The one place where `Auto` chooses its method. Start at [`choose`].
//!
//! A cheap method runs until its passes have cost as much as the next method would. That never
//! takes more than twice as long as the better choice, so the time has no cliff as a problem grows.

use super::cost::Facts;
use super::problem::{LossKind, Shape};
use crate::objective::penalty::Penalty;
use crate::objective::{Criterion, Terms};

/// A sample's factor is a good preconditioner if the sample has this many rows for each parameter.
const ROWS_PER_PARAM: usize = 10;
/// The fewest rows in a sample. A smaller one would save no time worth having.
const LEAST_SAMPLE: usize = 2000;
/// The first sample takes at most one row in this many.
const SAMPLE_STRIDE: usize = 8;
/// The most rows in the first sample, unless the parameters need more.
const SAMPLE_ROWS: usize = 1 << 14;
/// The most values in the first sample, unless the parameters need more.
const SAMPLE_VALUES: usize = 1 << 21;
/// A sample that proves too small grows by this factor.
const GROWTH: usize = 4;

/// A factor is used from the start if it costs at most this many passes.
const CHEAP_PASSES: f64 = 1.5;
/// It is also used if it takes at most this much work, which is a millisecond or two.
const CHEAP_WORK: f64 = 4e6;
/// The row span is used from the start if it costs at most this many passes. On wide data, a
/// diagonal preconditioner needs at least as many.
const CHEAP_ROW_SPAN: f64 = 32.0;
/// The number of factors that Newton's method takes on a typical kinked loss.
const KINKED_FACTORS: f64 = 30.0;
/// Dual ascent may always make this many passes before Newton's method takes over.
const LEAST_ASCENT_PASSES: f64 = 100.0;
/// It never makes more than this many.
const MOST_ASCENT_PASSES: f64 = 10_000.0;
/// A solve for a proof takes about this many times the Hessian products of the longest step.
const PROOF_PRODUCTS: f64 = 4.0;
/// The most values in a problem with a smooth loss that is solved to all its digits.
const SMALL_SMOOTH_PROBLEM: usize = 1_000_000;
/// The same for a kinked loss, which needs far more steps.
const SMALL_KINKED_PROBLEM: usize = 100_000;
/// A path is compressed if the data has at least this many times the values of its factor.
const LEAST_COMPRESSION: usize = 8;
/// The most columns that are compressed. Their factor takes 128 MiB.
const MAX_COMPRESSED_WIDTH: usize = 4096;

/// Where Newton's steps come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Conjugate gradients on standardised features.
    Diagonal,
    /// Conjugate gradients, preconditioned by a factor for each class of a softmax.
    ByClass,
    /// Conjugate gradients, preconditioned by the products between rows.
    RowSpan,
    /// Coordinate descent on the columns that an L1 penalty leaves in use.
    WorkingSet,
    /// A triangular factor of the Hessian of a sample.
    Factor,
}

/// What runs before Newton's method on all rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prelude {
    None,
    /// A rough fit to the sample, whose result is a good starting point.
    PilotFit,
    /// Dual coordinate ascent, which usually finishes the whole fit.
    DualAscent,
}

/// Why a choice is being made.
#[derive(Clone, Copy)]
pub enum Occasion {
    /// A fit begins. `is_untrained` says whether all the model's parameters are zero.
    Start { is_untrained: bool },
    /// A path has moved on to its next penalty, and this plan was in use.
    NextPenalty(Plan),
    /// This plan has used up its budget, or has failed.
    TooSlow(Plan),
}

/// The outcome of a choice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub facts: Facts,
    pub prelude: Prelude,
    pub method: Method,
    /// The size of the sample that factors are measured on.
    pub sample_rows: usize,
}

/// Whether a linear model's optimum can be proved under this objective, provided that the loss is convex.
/// If not, the [local method](super::local) takes the problem.
pub fn may_have_proof(terms: Terms) -> bool {
    terms.limits.is_none() && !matches!(terms.criterion, Criterion::Vector(_))
}

/// Chooses how to go on. A plan that is too slow comes back unchanged if there is no better one.
pub fn choose(facts: Facts, occasion: Occasion) -> Plan {
    match occasion {
        Occasion::Start { is_untrained } => {
            let plan = first_method(facts);
            Plan { prelude: prelude_of(plan, is_untrained), ..plan }
        }
        Occasion::NextPenalty(plan) => {
            // A factor would be reordered for each L1 penalty, while a working set carries over.
            let suits_working_set = facts.shape.outputs == 1
                && plan.sample_rows == facts.rows
                && facts.penalty.l1 > 0.0
                && facts.kind != LossKind::Kinked;
            let method = if suits_working_set { Method::WorkingSet } else { plan.method };
            Plan { facts, method, ..plan }
        }
        Occasion::TooSlow(plan) => {
            let dearer: &[Method] = match plan.method {
                Method::Diagonal => &[Method::RowSpan, Method::ByClass, Method::Factor],
                Method::Factor => &[],
                _ => &[Method::Factor],
            };
            let rows = plan.sample_rows.max(ROWS_PER_PARAM.saturating_mul(facts.shape.n_params()));
            let mut candidates = dearer.iter().map(|&method| plan.using(method).sampling(rows));
            let larger_sample = plan.sampling(GROWTH.saturating_mul(plan.sample_rows));
            candidates.find(|plan| plan.is_possible()).unwrap_or(larger_sample)
        }
    }
}

fn first_method(facts: Facts) -> Plan {
    let n_params = facts.shape.n_params();
    let plan =
        Plan { facts, prelude: Prelude::None, method: Method::Factor, sample_rows: facts.rows };
    let cheap_rows =
        (facts.rows / SAMPLE_STRIDE).min(SAMPLE_ROWS).min(SAMPLE_VALUES / facts.row_size.max(1));
    let needed_rows = LEAST_SAMPLE.max(ROWS_PER_PARAM.saturating_mul(n_params));
    let factored = plan.sampling(cheap_rows.max(needed_rows));
    let is_cheap = factored.work() <= (CHEAP_PASSES * facts.pass_work()).max(CHEAP_WORK);
    if factored.is_possible() && is_cheap {
        return factored;
    }
    let row_span = plan.using(Method::RowSpan);
    let method = if facts.shape.outputs == 1 && facts.penalty.l1 > 0.0 {
        Method::WorkingSet
    } else if row_span.is_possible() && row_span.cost() <= CHEAP_ROW_SPAN {
        Method::RowSpan
    } else {
        Method::Diagonal
    };
    // Here the sample serves only the proof, which needs few rows for each parameter. A sample of
    // sparse data would miss most features.
    let rows = if facts.is_sparse { facts.rows } else { LEAST_SAMPLE.max(2 * n_params) };
    plan.using(method).sampling(rows)
}

fn prelude_of(plan: Plan, is_untrained: bool) -> Prelude {
    let facts = plan.facts;
    let can_ascend = facts.is_hinge
        && facts.penalty.l2 > 0.0
        && facts.penalty.l1 == 0.0
        && facts.resident_rows.is_some();
    // With a factor of dense rows, or of few rows, a Newton step costs little more than a pass.
    let newton_is_cheap = plan.uses_factor() && (!facts.is_sparse || plan.is_small());
    if facts.is_sample {
        Prelude::None
    } else if can_ascend && !newton_is_cheap {
        Prelude::DualAscent
    } else if is_untrained && plan.uses_factor() && plan.sample_rows < facts.rows {
        Prelude::PilotFit
    } else {
        Prelude::None
    }
}

/// Whether the fits along a path should run on the few rows of the data's triangular factor.
pub fn compresses_path(facts: Facts) -> bool {
    let width = facts.shape.width;
    facts.kind == LossKind::Squared
        && !facts.penalty.is_zero()
        && width <= MAX_COMPRESSED_WIDTH
        && facts.values >= LEAST_COMPRESSION * (width + 1).pow(2)
}

impl Plan {
    pub fn uses_factor(self) -> bool {
        self.method == Method::Factor
    }

    /// The passes that the method may take before it is [too slow](Occasion::TooSlow).
    pub fn budget(self) -> f64 {
        let next = choose(self.facts, Occasion::TooSlow(self));
        match self.method {
            // If there is no better plan, the same factor is measured again at the present point.
            Method::Factor => next.cost().max(1.0),
            Method::WorkingSet => f64::INFINITY,
            _ if next == self => f64::INFINITY,
            _ => next.cost(),
        }
    }

    /// The passes that dual ascent may take before Newton's method is the better bet.
    pub fn ascent_budget(self) -> f64 {
        let factored = Self { sample_rows: self.facts.rows, ..self.using(Method::Factor) };
        (KINKED_FACTORS * factored.cost()).clamp(LEAST_ASCENT_PASSES, MOST_ASCENT_PASSES)
    }

    /// Whether a proof should use a factor of the sample, and not conjugate gradients. The longest
    /// step so far took `most_products` products with the Hessian.
    pub fn proves_by_factor(self, most_products: usize) -> bool {
        self.uses_factor() || self.factor_cost() <= PROOF_PRODUCTS * most_products as f64
    }

    /// Whether the fit should go on past its proof, to all the digits that there are.
    pub fn polishes(self) -> bool {
        // At kinks, whether of the loss or of the penalty, only a factor gains digits cheaply.
        let is_smooth = self.facts.kind != LossKind::Kinked && self.facts.penalty.l1 == 0.0;
        self.is_small() && (is_smooth || self.uses_factor())
    }

    /// Whether to measure a working set of `size` columns, when `wanted` columns would like to be in
    /// it. On sparse data with many rows, conjugate gradients do better than a set that is about to
    /// outgrow its memory.
    pub fn suits_working_set(self, size: usize, wanted: usize) -> bool {
        let facts = self.facts;
        let supported = wanted.min(facts.rows / ROWS_PER_PARAM);
        facts.can_hold(size) && (!facts.is_sparse || facts.can_hold(supported))
    }

    /// The time that the method takes to measure its curvature, in passes.
    pub fn cost(self) -> f64 {
        self.work() / self.facts.pass_work()
    }

    /// The passes that a factor of the present sample takes, or infinity if it is too large.
    pub fn factor_cost(self) -> f64 {
        let factored = self.using(Method::Factor);
        if factored.is_possible() { factored.cost() } else { f64::INFINITY }
    }

    fn is_small(self) -> bool {
        let is_kinked = self.facts.kind == LossKind::Kinked;
        self.facts.values <= if is_kinked { SMALL_KINKED_PROBLEM } else { SMALL_SMOOTH_PROBLEM }
    }

    fn work(self) -> f64 {
        match self.method {
            Method::Diagonal | Method::WorkingSet => self.facts.pass_work(),
            Method::ByClass => self.facts.by_class_work(self.sample_rows),
            Method::RowSpan => self.facts.row_span_work(),
            Method::Factor => self.facts.factor_work(self.sample_rows),
        }
    }

    /// Whether the method applies to the problem, and fits in memory.
    fn is_possible(self) -> bool {
        let facts = self.facts;
        let Shape { width, outputs, .. } = facts.shape;
        let Penalty { l1, l2 } = facts.penalty;
        match self.method {
            Method::Diagonal | Method::WorkingSet => true,
            Method::ByClass => outputs > 1 && l1 == 0.0 && facts.can_hold(width * outputs.isqrt()),
            Method::RowSpan => {
                // Rows of weight zero take room in its matrix too, so there must be few of them.
                let is_resident = facts.resident_rows.is_some_and(|rows| rows <= 2 * facts.rows);
                let is_wide = !facts.is_sparse && facts.rows < width;
                let is_ridge = outputs == 1 && l1 == 0.0 && l2 > 0.0;
                is_resident && is_wide && is_ridge && facts.can_hold(facts.rows)
            }
            Method::Factor => facts.can_hold(facts.shape.n_params()),
        }
    }

    fn using(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// The plan with a sample of `rows` rows. A sample of a stream is a copy. So the data itself is
    /// used if the sample would be over half of it, or would take much memory.
    fn sampling(self, rows: usize) -> Self {
        let facts = self.facts;
        let most_rows = (SAMPLE_VALUES / (facts.row_size + 1))
            .max((2 * ROWS_PER_PARAM).saturating_mul(facts.shape.n_params()))
            .max(SAMPLE_ROWS);
        let is_whole = rows > facts.rows / 2 || rows > most_rows;
        Self { sample_rows: if is_whole { facts.rows } else { rows }, ..self }
    }
}
