//! Preparing data for any number of fits: survey it, and leave out what cannot matter.

use alloc::rc::Rc;

use super::problem::{Problem, RowSet, Shape, Survey, UsedColumns};
use crate::data::{Mapped, Source};
use crate::error::{Error, Result};
use crate::kernel::Real;
use crate::model::Layout;
use crate::objective::penalty::Penalty;
use crate::objective::{Criterion, Terms};
use crate::portable::*;

/// The score of a class without rows. The other scores sum to zero, so its probability is below
/// the rounding of theirs.
const ABSENT_SCORE: f64 = -40.0;

/// A problem without its empty columns and classes.
pub struct Reduced<'a, T: Real> {
    pub rows: Rc<Mapped<'a, T>>,
    pub survey: Rc<Survey>,
    pub shape: Shape,
    pub criterion: Criterion<'a>,
    layout: Layout,
    /// `None` where all are kept.
    columns: Option<Rc<KeptColumns>>,
    classes: Option<Vec<usize>>,
}

struct KeptColumns {
    list: Vec<usize>,
    used: Vec<u64>,
    /// How many are kept before each word of `used`.
    before: Vec<usize>,
}

impl KeptColumns {
    /// It gives `None` unless at least half of the columns can be left out, which repays a copy of
    /// the indices.
    fn new<T: Real>(
        data: &dyn Source<T>,
        UsedColumns(mut used): UsedColumns,
    ) -> Result<Option<Self>> {
        if data.n_workers() > 1 {
            // An all-reduce cannot form a union of bits, so each group of 64 columns is kept or
            // left out as a whole.
            let mut counts: Vec<f64> = used.iter().map(|&word| f64::from(word != 0)).collect();
            data.all_reduce(&mut counts)?;
            used = counts.iter().map(|&count| if count > 0.0 { u64::MAX } else { 0 }).collect();
        }
        let mut list = Vec::new();
        let mut before = Vec::new();
        for (at, &word) in used.iter().enumerate() {
            before.push(list.len());
            let bits =
                (0..64).take_while(|bit| word >> bit != 0).filter(|bit| word >> bit & 1 == 1);
            list.extend(bits.map(|bit| 64 * at + bit).filter(|&j| j < data.n_features()));
        }
        Ok((2 * list.len() <= data.n_features()).then_some(Self { list, used, before }))
    }

    fn position(&self, column: usize) -> usize {
        let lower = self.used[column / 64] & ((1 << (column % 64)) - 1);
        self.before[column / 64] + lower.count_ones() as usize
    }
}

impl<'a, T: Real> Reduced<'a, T> {
    pub fn new(whole: Mapped<'a, T>, layout: Layout, terms: Terms<'a>) -> Result<Self> {
        let (survey, used) = Survey::take(&whole, terms.criterion)?;
        let absent = (0..layout.outputs).find(|class| survey.classes.binary_search(class).is_err());
        let classes = match absent.filter(|_| layout.outputs > 1 && !survey.one_class) {
            Some(class) if terms.penalty.is_zero() => return Err(Error::MissingClass(class)),
            Some(_) if layout.intercept => Some(survey.classes.clone()),
            _ => None,
        };
        let columns =
            if survey.sparse { KeptColumns::new(&whole, used)?.map(Rc::new) } else { None };
        let shape = Shape {
            width: columns.as_ref().map_or(layout.width, |kept| kept.list.len()),
            outputs: classes.as_ref().map_or(layout.outputs, Vec::len),
            intercept: layout.intercept,
        };
        let criterion =
            classes.as_ref().map_or(terms.criterion, |_| Criterion::Softmax(shape.outputs));
        let kept_columns = columns.clone();
        let kept_classes = classes.clone();
        let rows = whole.map(shape.width, move |mut chunk| {
            if let Some(kept) = &kept_columns {
                chunk.features.renumber(kept.list.len(), |column| kept.position(column));
            }
            if let Some(classes) = &kept_classes {
                // A row without weight may have any target.
                let renumber =
                    |&target: &f64| classes.binary_search(&(target as usize)).unwrap_or(0) as f64;
                chunk.targets = chunk.targets.iter().map(renumber).collect();
            }
            Ok(chunk)
        })?;
        let survey = Rc::new(survey);
        Ok(Self { rows: Rc::new(rows), survey, shape, criterion, layout, columns, classes })
    }

    /// All rows, with a new count of the passes over them.
    pub fn all_rows(&self) -> RowSet<'a, T> {
        RowSet::whole(self.rows.clone(), &self.survey)
    }

    /// The objective under this `penalty`, without smoothing.
    pub fn problem(&self, penalty: Penalty) -> Problem<'a> {
        let Self { shape, criterion, .. } = *self;
        Problem { shape, criterion, loss_shape: self.survey.loss_shape, penalty, smoothing: 0.0 }
    }

    /// The model's column for one of the solver's.
    pub fn column(&self, kept: usize) -> usize {
        self.columns.as_ref().map_or(kept, |columns| columns.list[kept])
    }

    /// Where the model keeps each of the solver's parameters.
    fn places(&self) -> impl Iterator<Item = usize> {
        let Shape { width, outputs, .. } = self.shape;
        (0..self.shape.n_params()).map(move |at| {
            let feature = at / outputs;
            let kept = at % outputs;
            let output = self.classes.as_ref().map_or(kept, |classes| classes[kept]);
            if feature == width {
                return self.layout.n_weights() + output;
            }
            self.layout.weights_of(output).start + self.column(feature)
        })
    }

    /// A model's parameters, as the solver orders them.
    pub fn gather(&self, model: &[T]) -> Vec<f64> {
        self.places().map(|at| model[at].widen()).collect()
    }

    /// Writes the solver's parameters to a model. A penalty takes the other weights to zero.
    pub fn scatter(&self, params: &[f64], penalized: bool, model: &mut [T]) {
        let (weights, intercepts) = model.split_at_mut(self.layout.n_weights());
        if penalized && weights.len() > self.shape.n_weights() {
            // Writing zeros over zeros would make the system back every page of a wide model.
            weights.iter_mut().filter(|w| !w.is_zero()).for_each(|w| *w = T::zero());
        }
        intercepts.fill(T::narrow(ABSENT_SCORE));
        self.places().zip(params).for_each(|(at, &value)| model[at] = T::narrow(value));
    }
}
