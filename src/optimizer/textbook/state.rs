//! What a textbook optimizer remembers.

use super::update::Account;
use crate::error::{self, Result, same_count};
use crate::kernel::{self, Real};
use crate::objective::Limits;
use crate::objective::penalty::Penalty;
use crate::portable::*;

/// Everything is in `f64`, so that the squares of `f32` gradients neither overflow nor vanish.
#[derive(Debug, Default)]
pub struct State {
    pub steps: u64,
    pub n_params: usize,
    /// The rule's slots, for each parameter in turn.
    pub slots: Vec<f64>,
    /// The L1 penalty that the accounts were kept under.
    pub l1: f64,
    pub accounts: Vec<Account>,
    /// The number of iterates in `iterate_sum`.
    pub averaged: u64,
    /// Between calls the model holds the average, and the iterate waits here.
    pub iterate: Vec<f64>,
    pub iterate_sum: Vec<f64>,
}

impl Clone for State {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Unlike the derived one, it reuses memory.
    fn clone_from(&mut self, other: &Self) {
        self.steps = other.steps;
        self.n_params = other.n_params;
        self.l1 = other.l1;
        self.averaged = other.averaged;
        self.slots.clone_from(&other.slots);
        self.accounts.clone_from(&other.accounts);
        self.iterate.clone_from(&other.iterate);
        self.iterate_sum.clone_from(&other.iterate_sum);
    }
}

/// All that one update needs beside the state.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub rate: f64,
    /// Turns the summed gradient into the mean.
    pub to_mean: f64,
    pub penalty: Penalty,
    pub limits: Option<&'a Limits>,
    pub n_penalized: usize,
    pub full_batch: bool,
    pub averaged: bool,
}

impl State {
    /// Checks that this state can go on with a model of `n_params` parameters.
    pub fn check(&self, n_slots: usize, averaging: bool, n_params: usize) -> Result<()> {
        if self.steps > 0 {
            same_count("parameters for this used optimizer", self.n_params, n_params)?;
        }
        let what = "numbers in the optimizer's state";
        same_count(what, n_slots.saturating_mul(self.n_params), self.slots.len())?;
        same_count(what, if self.l1 > 0.0 { self.n_params } else { 0 }, self.accounts.len())?;
        for vector in [&self.iterate, &self.iterate_sum] {
            same_count(what, if averaging { self.n_params } else { 0 }, vector.len())?;
        }
        let sound = self.averaged <= self.steps;
        error::setting(
            "a count in the optimizer's state",
            self.averaged as f64,
            sound,
            "consistent",
        )
    }

    /// Sizes an unused state for its model, and opens new accounts for a new L1 penalty.
    pub fn prepare(&mut self, n_slots: usize, averaging: bool, n_params: usize, l1: f64) {
        if core::mem::replace(&mut self.l1, l1) != l1 {
            self.accounts.clear();
        }
        self.n_params = n_params;
        self.slots.resize(n_slots * n_params, 0.0);
        self.accounts.resize(if l1 > 0.0 { n_params } else { 0 }, Account::default());
        for vector in [&mut self.iterate, &mut self.iterate_sum] {
            vector.resize(if averaging { n_params } else { 0 }, 0.0);
        }
    }

    pub fn is_finite(&self) -> bool {
        [&self.slots, &self.iterate, &self.iterate_sum]
            .iter()
            .all(|vector| kernel::first_non_finite(vector).is_none())
    }

    /// The mean of one parameter's iterates.
    pub fn average_at<T: Real>(&self, at: usize) -> T {
        T::narrow(self.iterate_sum[at] / self.averaged as f64)
    }

    /// Puts the iterate in place of the average.
    pub fn resume_iterate<T: Real>(&self, params: &mut [T]) {
        if self.averaged > 0 {
            params.iter_mut().zip(&self.iterate).for_each(|(param, &w)| *param = T::narrow(w));
        }
    }

    /// Puts the average in place of the iterate.
    pub fn publish_average<T: Real>(&mut self, params: &mut [T]) {
        if self.averaged > 0 {
            self.iterate.iter_mut().zip(&*params).for_each(|(w, param)| *w = param.widen());
            params.iter_mut().enumerate().for_each(|(at, param)| *param = self.average_at(at));
        }
    }
}
