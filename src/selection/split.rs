//! Which fold each row belongs to.

use alloc::collections::BTreeMap;
use alloc::rc::Rc;

use super::counts::looks_like_counts;
use crate::data::{Dataset, Source, gather};
use crate::error::{self, Error, Result, same_count};
use crate::kernel::Real;
use crate::numeric::shuffle::{generator, mix, shuffle};
use crate::objective::Criterion;
use crate::portable::*;

/// The fold of a row without weight.
const NO_FOLD: usize = usize::MAX;

/// How the user wants the rows to be split.
#[derive(Clone, Debug, PartialEq)]
pub enum Split {
    Random,
    /// Each row's group.
    Groups(Vec<usize>),
    /// Each row's fold, under any numbers.
    Given(Vec<usize>),
    Forward,
}

/// Gives out the folds of one pass, a chunk at a time.
#[derive(Clone)]
pub enum Assigner {
    Random(Dealer),
    Listed {
        folds: Rc<[usize]>,
        done: usize,
    },
    /// Consecutive blocks of equal size, of the `rows` that have weight.
    Forward {
        rows: usize,
        blocks: usize,
        done: usize,
    },
}

impl Assigner {
    /// Returns it with its number of folds. The user has asked for `count`.
    pub fn new<T: Real>(
        data: &dyn Source<T>,
        criterion: Criterion,
        split: &Split,
        count: usize,
        seed: u64,
    ) -> Result<(Self, usize)> {
        let n_classes = n_classes(criterion);
        let mut class_rows = vec![0; n_classes];
        let mut is_present = Vec::new();
        let mut totals = [0.0; 3];
        data.scan(&mut |chunk| {
            let batch = chunk.batch_in_place();
            for row in batch.present() {
                class_rows[class_of(batch.target(row), n_classes)] += 1;
                let weight = batch.weight(row);
                totals = [totals[0] + 1.0, totals[1] + weight, totals[2] + weight.fract()];
            }
            if let Split::Groups(_) | Split::Given(_) = split {
                is_present.extend((0..batch.len()).map(|row| batch.weight(row) > 0.0));
            }
            Ok(())
        })?;
        data.all_reduce(&mut totals)?;
        let [rows, weight, fractions] = totals;
        let check_count = |most: f64, expected| {
            error::setting(
                "the number of folds",
                count as f64,
                count > 1 && count as f64 <= most,
                expected,
            )
        };
        match split {
            Split::Random => {
                check_count(rows, "from 2 to the number of rows")?;
                if looks_like_counts(data, rows, weight, fractions == 0.0)? {
                    return Err(Error::Unsupported(
                        "these weights look like counts of rows, which cross-validation cannot split; write the \
                         rows out or give a fixed penalty, or if they are not counts, scale them to a mean of 1",
                    ));
                }
                Ok((Self::Random(Dealer::new(&class_rows, count, seed)), count))
            }
            Split::Forward if data.n_workers() > 1 => Err(Error::Unsupported(
                "a cluster's shards have no order in time; give each row's fold instead",
            )),
            Split::Forward => {
                check_count(rows - 1.0, "at least 2, and below the number of rows")?;
                Ok((Self::Forward { rows: rows as usize, blocks: count + 1, done: 0 }, count + 1))
            }
            Split::Groups(groups) => {
                let sizes = sizes_of(data, groups, &is_present)?;
                check_count(sizes.len() as f64, "from 2 to the number of groups")?;
                Ok((Self::listed(groups, &balance(sizes, count, seed)), count))
            }
            Split::Given(folds) => {
                let numbers: BTreeMap<_, _> =
                    sizes_of(data, folds, &is_present)?.into_keys().zip(0..).collect();
                let count = numbers.len();
                error::setting("the number of folds", count as f64, count > 1, "at least 2")?;
                Ok((Self::listed(folds, &numbers), count))
            }
        }
    }

    fn listed(labels: &[usize], folds: &BTreeMap<usize, usize>) -> Self {
        let fold = |&label: &usize| folds.get(&label).copied().unwrap_or(NO_FOLD);
        Self::Listed { folds: labels.iter().map(fold).collect(), done: 0 }
    }

    /// The fold of each row of the next chunk.
    pub fn assign<T: Real>(&mut self, chunk: &Dataset<T>) -> Vec<usize> {
        let batch = chunk.batch_in_place();
        let mut of_rows = vec![NO_FOLD; batch.len()];
        for row in batch.present() {
            of_rows[row] = match self {
                Self::Random(dealer) => dealer.deal(batch.target(row)),
                Self::Listed { folds, done } => folds.get(*done + row).copied().unwrap_or(NO_FOLD),
                Self::Forward { rows, blocks, done } => {
                    *done += 1;
                    ((*done as u64 - 1) * *blocks as u64 / *rows as u64) as usize
                }
            };
        }
        if let Self::Listed { done, .. } = self {
            *done += batch.len();
        }
        of_rows
    }

    /// Whether the model that is tested on `held_out` may learn from the rows of `fold`.
    pub fn trains_on(&self, fold: usize, held_out: usize) -> bool {
        if let Self::Forward { .. } = self { fold < held_out } else { fold != held_out }
    }
}

/// The number of rows with weight under each label, over all workers.
fn sizes_of<T: Real>(
    data: &dyn Source<T>,
    labels: &[usize],
    is_present: &[bool],
) -> Result<BTreeMap<usize, f64>> {
    same_count("groups or folds (one for each row)", is_present.len(), labels.len())?;
    let mut sizes = BTreeMap::new();
    for (&label, _) in labels.iter().zip(is_present).filter(|(_, is_present)| **is_present) {
        *sizes.entry(label).or_default() += 1.0;
    }
    // Workers exchange only `f64`, which holds half a label exactly.
    let in_halves = |(label, rows)| [(label as u64 >> 32) as f64, f64::from(label as u32), rows];
    let own = Vec::from_iter(core::mem::take(&mut sizes).into_iter().flat_map(in_halves));
    for &[high, low, rows] in gather(data, &own)?.concat().as_chunks().0 {
        *sizes.entry(((high as u64) << 32 | low as u64) as usize).or_default() += rows;
    }
    Ok(sizes)
}

/// Gives each group, from the largest on, to the fold that has the fewest rows so far.
fn balance(sizes: BTreeMap<usize, f64>, count: usize, seed: u64) -> BTreeMap<usize, usize> {
    let sizes = Vec::from_iter(sizes);
    let mut order = Vec::from_iter(0..sizes.len());
    shuffle(&mut order, &mut generator(seed, 0));
    order.sort_by(|&a, &b| sizes[b].1.total_cmp(&sizes[a].1));
    let mut fold_rows = vec![0.0_f64; count];
    let place = |(label, rows): (usize, f64)| {
        let fold = (0..count).min_by(|&a, &b| fold_rows[a].total_cmp(&fold_rows[b])).unwrap_or(0);
        fold_rows[fold] += rows;
        (label, fold)
    };
    order.into_iter().map(|at| sizes[at]).map(place).collect()
}

/// Deals each class's rows like cards: every `count` of them go to all folds, in a random order.
/// That needs no memory for each row, so it works on streams.
#[derive(Clone)]
pub struct Dealer {
    seed: u64,
    /// One for each class.
    hands: Vec<Hand>,
}

#[derive(Clone)]
struct Hand {
    rows: usize,
    dealt: usize,
    /// A last round that is short starts at this fold, where that of the class before ended.
    first_fold: usize,
    /// This round's order of folds.
    order: Vec<usize>,
}

/// A regression has one class.
pub fn n_classes(criterion: Criterion) -> usize {
    if criterion.suits_classes() { criterion.n_outputs().max(2) } else { 1 }
}

pub fn class_of(target: f64, n_classes: usize) -> usize {
    (target as usize).min(n_classes - 1)
}

impl Dealer {
    fn new(class_rows: &[usize], count: usize, seed: u64) -> Self {
        let hands = class_rows.iter().scan(0, |before, &rows| {
            let first_fold = core::mem::replace(before, *before + rows) % count;
            Some(Hand { rows, dealt: 0, first_fold, order: (0..count).collect() })
        });
        Self { seed, hands: hands.collect() }
    }

    /// The fold of the next row, which has this `target`.
    fn deal(&mut self, target: f64) -> usize {
        let class = class_of(target, self.hands.len());
        let Hand { rows, dealt, first_fold, order } = &mut self.hands[class];
        let count = order.len();
        if dealt.is_multiple_of(count) {
            let left = rows.saturating_sub(*dealt).min(count);
            if left < count {
                *order = (0..count).map(|turn| (*first_fold + turn) % count).collect();
            }
            shuffle(
                &mut order[..left],
                &mut generator(self.seed ^ mix(class as u64), *dealt as u64),
            );
        }
        *dealt += 1;
        order[(*dealt - 1) % count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_class_reaches_every_fold() {
        let mut dealer = Dealer::new(&[95, 5], 5, 0);
        let of_row = Vec::from_iter((0..100).map(|row| dealer.deal(f64::from(row % 20 == 0))));
        let mut rare: Vec<usize> = of_row.iter().copied().step_by(20).collect();
        rare.sort_unstable();
        assert_eq!(rare, [0, 1, 2, 3, 4]);
        assert_eq!(of_row.iter().filter(|&&fold| fold == 0).count(), 20);
    }
}
