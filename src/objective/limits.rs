//! Bounds and penalty factors for single parameters.

use alloc::collections::BTreeMap;
use core::ops::{Bound, RangeBounds};

use crate::error::{self, Error, Result};
use crate::kernel::Real;
use crate::portable::*;

/// No model has this many parameters, so a longer list of them, such as `0..`, is not read.
const MAX_LISTED: usize = 1 << 28;

/// The bounds of one parameter, and the factor on its penalties.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub low: f64,
    pub high: f64,
    pub factor: f64,
}

impl Limit {
    pub const NONE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, factor: 1.0 };

    pub fn bounds(range: impl RangeBounds<f64>) -> Self {
        let end = |bound: Bound<&f64>, open: f64| match bound {
            Bound::Included(&end) | Bound::Excluded(&end) => end,
            Bound::Unbounded => open,
        };
        let (low, high) =
            (end(range.start_bound(), Self::NONE.low), end(range.end_bound(), Self::NONE.high));
        Self { low, high, factor: 1.0 }
    }

    /// The bounds as a model of precision `T` can hold them.
    #[inline]
    pub fn rounded<T: Real>(self) -> Self {
        Self { low: T::narrow(self.low).widen(), high: T::narrow(self.high).widen(), ..self }
    }

    /// The nearest value within the bounds. NaN stays NaN.
    #[inline(always)]
    pub fn clamp(self, value: f64) -> f64 {
        if value < self.low {
            self.low
        } else if value > self.high {
            self.high
        } else {
            value
        }
    }

    /// Whether `value` is at a bound, and going against `slope` would take it outside.
    #[inline]
    pub fn blocks(self, value: f64, slope: f64) -> bool {
        (value <= self.low && slope >= 0.0) || (value >= self.high && slope <= 0.0)
    }

    /// Both limits at once. A NaN is kept, to be refused later.
    fn and(self, other: Self) -> Self {
        let low = if other.low > self.low || other.low.is_nan() { other.low } else { self.low };
        let high =
            if other.high < self.high || other.high.is_nan() { other.high } else { self.high };
        Self { low, high, factor: self.factor * other.factor }
    }

    fn has_valid_bounds(self) -> bool {
        self.low <= self.high && self.low < f64::INFINITY && self.high > f64::NEG_INFINITY
    }
}

/// The parameters that have a limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// In the order of the parameters.
    entries: Vec<(usize, Limit)>,
    /// The first entry that makes no sense. It is kept so that each step can check at no cost.
    invalid: Option<(usize, Limit)>,
    /// The last parameter that was given a factor other than 0 or 1.
    last_weighted: Option<usize>,
    /// The parameters that the common penalty, acting alone, would treat wrongly.
    exceptions: Vec<usize>,
}

impl Limits {
    /// These limits, and the `more` that are given for some parameters.
    pub fn and(&self, more: impl IntoIterator<Item = (usize, Limit)>) -> Self {
        let mut all = BTreeMap::from_iter(self.entries.iter().copied());
        let more = more.into_iter();
        if more.size_hint().0 > MAX_LISTED {
            all.insert(usize::MAX, Limit::NONE);
        } else {
            more.for_each(|(at, limit)| {
                _ = all.entry(at).and_modify(|own| *own = own.and(limit)).or_insert(limit)
            });
        }
        let entries = Vec::from_iter(all);
        let listed =
            |test: fn(Limit) -> bool| entries.iter().copied().filter(move |entry| test(entry.1));
        let is_invalid = |limit: Limit| {
            !(limit.has_valid_bounds() && (0.0..f64::INFINITY).contains(&limit.factor))
        };
        let invalid = self.invalid.or(listed(is_invalid).next());
        let last_weighted = listed(|limit| limit.factor != 0.0 && limit.factor != 1.0).next_back();
        let exceptions = listed(|limit| limit.factor != 1.0 || limit.clamp(0.0) != 0.0);
        let exceptions = exceptions.map(|(at, _)| at).collect();
        Self { entries, invalid, last_weighted: last_weighted.map(|(at, _)| at), exceptions }
    }

    #[inline]
    pub fn of(&self, param: usize) -> Limit {
        match self.entries.get(param) {
            // That is so if all parameters up to this one are listed.
            Some(&(at, limit)) if at == param => limit,
            _ => self
                .entries
                .binary_search_by_key(&param, |entry| entry.0)
                .map_or(Limit::NONE, |at| self.entries[at].1),
        }
    }

    pub fn entries(&self) -> &[(usize, Limit)] {
        &self.entries
    }

    /// The parameters that cannot be left to shrink along with the others.
    pub fn exceptions(&self) -> &[usize] {
        &self.exceptions
    }

    /// Checks that they make sense, and suit a model of `n_params` parameters.
    pub fn validate(&self, n_params: usize, n_penalized: usize) -> Result<()> {
        if let Some((param, limit @ Limit { low, high, factor })) = self.invalid {
            return match limit.has_valid_bounds() {
                true => error::non_negative("a penalty factor", factor),
                false => Err(Error::Bounds {
                    // `format!` would need an unwinder, which a program without std may lack.
                    name: ["parameter ", &param.to_string(), " (counting from 0)"].concat(),
                    low,
                    high,
                }),
            };
        }
        if let Some(&(last, _)) = self.entries.last() {
            let name = "a parameter that has bounds or a penalty factor";
            error::setting(name, last as f64, last < n_params, "below the number of parameters")?;
        }
        self.last_weighted.map_or(Ok(()), |last| {
            let expected = "one that is penalised, which an intercept is not";
            error::setting(
                "a parameter that has a penalty factor",
                last as f64,
                last < n_penalized,
                expected,
            )
        })
    }

    /// Each parameter that lies outside its bounds, with the nearest value inside.
    pub fn violations<T: Real>(&self, params: &[T]) -> Vec<(usize, T)> {
        let nearest = |&(at, limit): &(usize, Limit)| {
            let (value, limit) = (params.get(at)?.widen(), limit.rounded::<T>());
            (value < limit.low || value > limit.high).then(|| (at, T::narrow(limit.clamp(value))))
        };
        self.entries.iter().filter_map(nearest).collect()
    }
}
