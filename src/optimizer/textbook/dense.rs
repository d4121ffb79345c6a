//! SGD under any rule, on a linear model and dense rows.
//!
//! Parameters and their state are copied into groups of eight, so that the compiler makes vectors
//! of the rule. One sweep updates them for a row, and predicts the next.

use core::hint::black_box;

use super::loops::StepRun;
use super::rule::UpdateRule;
use super::state::State;
use super::update::{Account, L1Step, update};
use super::work::{LANES, ParamGroup, Vector};
use crate::kernel::{self, Matrix, Real};
use crate::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::portable::*;

/// Rows are fetched this many bytes ahead, which hides the latency of memory.
const PREFETCH_BYTES: usize = 6 << 10;

/// Swaps the numbers in `lanes` with the parameters and their state.
pub fn exchange<T: Real>(
    lanes: &mut [ParamGroup],
    state: &mut State,
    params: &mut [T],
    n_slots: usize,
) {
    use core::mem::swap;
    for (at, param) in params.iter_mut().enumerate() {
        let group = &mut lanes[at / LANES];
        let lane = at % LANES;
        (*param, group.params[lane]) = (T::narrow(group.params[lane]), param.widen());
        (0..n_slots).for_each(|slot| {
            swap(&mut group.slots[slot][lane], &mut state.slots[at * n_slots + slot])
        });
        if let Some(account) = state.accounts.get_mut(at) {
            swap(&mut group.allowed[lane], &mut account.allowed);
            swap(&mut group.applied[lane], &mut account.applied);
        }
        state
            .iterate_sum
            .get_mut(at)
            .into_iter()
            .for_each(|sum| swap(&mut group.iterate_sum[lane], sum));
    }
}

#[inline(always)]
fn each_lane(mut lane: impl FnMut(usize) -> f64) -> Vector {
    [lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)]
}

/// One step's update.
struct GroupUpdate<F, const L1: bool> {
    rule: F,
    n_slots: usize,
    is_adaptive: bool,
    slope: f64,
    penalty: Penalty,
    averaged: bool,
}

impl<F: Fn(&mut f64, f64, &mut [f64]) -> f64, const L1: bool> GroupUpdate<F, L1> {
    /// Updates a group whose features are `x`, and returns its parameters.
    #[inline(always)]
    fn apply<T: Real>(&self, group: &mut ParamGroup, x: Vector, penalized: Vector) -> Vector {
        let Self { n_slots, penalty, .. } = self;
        let mut new = *group;
        for lane in 0..LANES {
            let penalty =
                Penalty { l1: penalized[lane] * penalty.l1, l2: penalized[lane] * penalty.l2 };
            let mut slots =
                [new.slots[0][lane], new.slots[1][lane], new.slots[2][lane], new.slots[3][lane]];
            let mut account = Account { allowed: new.allowed[lane], applied: new.applied[lane] };
            let w = &mut new.params[lane];
            let l1 = if L1 {
                L1Step::Cumulative { account: &mut account, is_adaptive: self.is_adaptive }
            } else {
                L1Step::None
            };
            update(
                w,
                self.slope * x[lane],
                penalty,
                #[inline(always)]
                |w, gradient| (self.rule)(w, gradient, &mut slots[..*n_slots]),
                l1,
            );
            *w = T::narrow(*w).widen();
            new.allowed[lane] = account.allowed;
            new.applied[lane] = account.applied;
            [new.slots[0][lane], new.slots[1][lane], new.slots[2][lane], new.slots[3][lane]] =
                slots;
        }
        group.params = new.params;
        for slot in 0..*n_slots {
            group.slots[slot] = new.slots[slot];
        }
        if L1 {
            group.allowed = new.allowed;
            group.applied = new.applied;
        }
        if self.averaged {
            group.iterate_sum = each_lane(|lane| group.iterate_sum[lane] + new.params[lane]);
        }
        new.params
    }
}

/// Returns the weighted sum of the losses before each step.
#[inline(always)]
pub fn descend<T: Real, const L1: bool>(
    run: &StepRun<T>,
    rule: &impl UpdateRule,
    loss: &dyn Loss,
    lanes: &mut [ParamGroup],
    has_intercept: bool,
) -> f64 {
    let StepRun { rows, penalty, .. } = *run;
    let (Matrix::Dense { values, width }, Some((last, groups))) =
        (rows.matrix, lanes.split_last_mut())
    else {
        unreachable!("the rows are dense, and the intercept has a group")
    };
    // The last group has the last few features, and then the intercept.
    let whole = width / LANES * LANES;
    let rest = width % LANES;
    // If the compiler knows some of these lanes, it takes the vector apart.
    let is_weight = black_box(each_lane(|lane| f64::from(lane < rest)));
    let is_intercept = black_box(each_lane(|lane| f64::from(lane == rest && has_intercept)));
    let ahead = (PREFETCH_BYTES / size_of::<T>() / width.max(1)).clamp(2, 32);
    let mut spare = [T::zero(); LANES];
    let mut tail_of = |start: usize| {
        let x = kernel::group_at(values, start + whole, &mut spare);
        each_lane(|lane| x[lane].widen().mul_add(is_weight[lane], is_intercept[lane]))
    };
    let groups_of = |start: usize| values[start..start + whole].as_chunks::<LANES>().0;

    let mut start = rows.rows.get(0) * width;
    let mut tail = tail_of(start);
    let mut prediction = kernel::dot(&tail, &last.params);
    groups
        .iter()
        .zip(groups_of(start))
        .for_each(|(group, x)| prediction += kernel::dot(x, &group.params));
    let mut total = 0.0;
    for (i, &rate) in run.rates.iter().enumerate() {
        let target = rows.target(i);
        let weight = run.weight(i);
        let (value, slope) = loss.value_and_derivative(rows.prediction(i, prediction), target);
        total += weight * value;
        let step = run.first_step + i as u64;
        let n_slots = rule.n_slots();
        let averaged = step >= run.average_from;
        let change = GroupUpdate::<_, L1> {
            rule: rule.update(rate, step),
            n_slots,
            is_adaptive: rule.is_adaptive(),
            slope: weight * slope,
            penalty,
            averaged,
        };

        let next = rows.rows.get((i + 1).min(rows.len() - 1)) * width;
        let upcoming = rows.rows.peek(i + ahead) * width;
        rows.rows.prefetch(rows.targets, i);
        kernel::prefetch(values, upcoming + whole);
        kernel::prefetch(values, upcoming + width);
        let w = change.apply::<T>(last, tail, is_weight);
        let next_tail = tail_of(next);
        // A lane without a parameter holds whatever the rule makes of no gradient.
        let mut sums =
            each_lane(|lane| if next_tail[lane] == 0.0 { 0.0 } else { w[lane] * next_tail[lane] });
        for (at, ((group, x), next_x)) in
            groups.iter_mut().zip(groups_of(start)).zip(groups_of(next)).enumerate()
        {
            kernel::prefetch(values, upcoming + at * LANES);
            let w = change.apply::<T>(group, each_lane(|lane| x[lane].widen()), [1.0; LANES]);
            sums = each_lane(|lane| w[lane].mul_add(next_x[lane].widen(), sums[lane]));
        }
        prediction = kernel::total(sums);
        start = next;
        tail = next_tail;
    }
    total
}
