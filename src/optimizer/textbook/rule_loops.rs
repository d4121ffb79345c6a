//! Compiling a rule into its loops.

use super::loops::{RuleLoops, SparseModel, StepRun};
use super::rule::UpdateRule;
use super::state::{State, Step};
use super::update::{L1Step, update};
use super::work::ParamGroup;
use super::{dense, sparse};
use crate::kernel::{self, Real};
use crate::loss::Loss;
use crate::objective::penalty::Penalty;

impl<T: Real, R: UpdateRule> RuleLoops<T> for R {
    fn apply(
        &self,
        state: &mut State,
        step: Step,
        places: Option<&[usize]>,
        params: &mut [T],
        gradient: &mut [f64],
    ) {
        match places {
            Some(places) => self.specialized(
                #[inline(always)]
                |rule| apply_at(rule, state, step, places.iter().copied(), params, gradient),
            ),
            None => with_vectors(
                self,
                #[inline(always)]
                |rule| apply_to_all(rule, state, step, params, gradient),
            ),
        }
        state.steps += 1;
        state.averaged += u64::from(step.averaged);
    }

    fn descend_dense(
        &self,
        run: &StepRun<T>,
        loss: &dyn Loss,
        groups: &mut [ParamGroup],
        has_intercept: bool,
    ) -> f64 {
        with_vectors(
            self,
            #[inline(always)]
            |rule| match run.penalty.l1 > 0.0 {
                true => dense::descend::<T, true>(run, rule, loss, groups, has_intercept),
                false => dense::descend::<T, false>(run, rule, loss, groups, has_intercept),
            },
        )
    }

    fn descend_sparse(
        &self,
        run: &StepRun<T>,
        loss: &dyn Loss,
        mut model: SparseModel<T, [f64; 2]>,
    ) -> f64 {
        with_vectors(
            self,
            #[inline(always)]
            |rule| sparse::descend_with_slots(run, rule, loss, &mut model),
        )
    }
}

/// Runs `work` with the widest vectors there are, and with the `rule`'s variant known.
#[inline(always)]
fn with_vectors<R: UpdateRule, O>(rule: &R, work: impl FnMut(&R) -> O) -> O {
    kernel::vectorized(
        #[inline(always)]
        || rule.specialized(work),
    )
}

/// Updates the parameters at `places`.
#[inline(always)]
fn apply_at<T: Real>(
    rule: &impl UpdateRule,
    state: &mut State,
    step: Step,
    places: impl Iterator<Item = usize>,
    params: &mut [T],
    gradient: &mut [f64],
) {
    let (n_slots, is_adaptive) = (rule.n_slots(), rule.is_adaptive());
    let rule = rule.update(step.rate, state.steps);
    for at in places {
        let penalty = if at < step.n_penalized { step.penalty } else { Penalty::default() };
        let limit = step.limits.map(|limits| limits.of(at));
        let penalty = limit.map_or(penalty, |limit| penalty.times(limit.factor));
        let l1 = match state.accounts.get_mut(at) {
            None => L1Step::None,
            Some(_) if step.full_batch => L1Step::Proximal,
            Some(account) => L1Step::Cumulative { account, is_adaptive },
        };
        let slots = &mut state.slots[at * n_slots..][..n_slots];
        apply_to_one(&rule, (&mut params[at], &mut gradient[at], slots), step.to_mean, penalty, l1);
        if let Some(limit) = limit {
            params[at] = T::narrow(limit.clamp(params[at].widen()));
        }
        if step.averaged {
            state.iterate_sum[at] += params[at].widen();
        }
    }
}

/// [`apply_at`] for every parameter. Without L1 or bounds, its loops become vector instructions.
#[inline(always)]
fn apply_to_all<T: Real>(
    rule: &impl UpdateRule,
    state: &mut State,
    step: Step,
    params: &mut [T],
    gradient: &mut [f64],
) {
    let n_slots = rule.n_slots();
    if n_slots == 0 || !state.accounts.is_empty() || step.limits.is_some() {
        return apply_at(rule, state, step, 0..params.len(), params, gradient);
    }
    let rule = rule.update(step.rate, state.steps);
    for (span, penalty) in
        [(0..step.n_penalized, step.penalty), (step.n_penalized..params.len(), Penalty::default())]
    {
        let slots = state.slots[span.start * n_slots..span.end * n_slots].chunks_exact_mut(n_slots);
        for ((param, sum), slots) in
            params[span.clone()].iter_mut().zip(&mut gradient[span]).zip(slots)
        {
            apply_to_one(&rule, (param, sum, slots), step.to_mean, penalty, L1Step::None);
        }
    }
    if step.averaged {
        state.iterate_sum.iter_mut().zip(params).for_each(|(sum, param)| *sum += param.widen());
    }
}

#[inline(always)]
fn apply_to_one<T: Real>(
    rule: &impl Fn(&mut f64, f64, &mut [f64]) -> f64,
    (param, gradient_sum, slots): (&mut T, &mut f64, &mut [f64]),
    to_mean: f64,
    penalty: Penalty,
    l1: L1Step,
) {
    let mut w = param.widen();
    update(
        &mut w,
        core::mem::take(gradient_sum) * to_mean,
        penalty,
        #[inline(always)]
        |w, gradient| rule(w, gradient, slots),
        l1,
    );
    *param = T::narrow(w);
}
