//! Lending a function, for a while, to something that outlives the borrow.

use core::cell::Cell;

/// A map from one list of numbers to another.
pub type LentMap<'a> = dyn Fn(&[f64], &mut [f64]) + Sync + 'a;

/// A place that holds a borrowed map during each call of [`lend`](Self::lend), and is empty otherwise.
///
/// A fit keeps its view of the rows from epoch to epoch, but has the model's basis only during one.
#[derive(Default)]
pub struct Loan(Cell<Option<&'static LentMap<'static>>>);

impl Loan {
    /// Runs `work`, during which [`with`](Self::with) gives `map`.
    pub fn lend<R>(&self, map: &LentMap<'_>, work: impl FnOnce() -> R) -> R {
        struct GiveBack<'a>(&'a Loan, Option<&'static LentMap<'static>>);
        impl Drop for GiveBack<'_> {
            fn drop(&mut self) {
                self.0.0.set(self.1);
            }
        }
        // SAFETY: the reference leaves the cell before this call ends, even on a panic. Only `with`
        // reads it. A `Loan` is not `Sync`, so a call of `with` that finds it runs inside `work`, and
        // cannot let it escape.
        let map = unsafe { core::mem::transmute::<&LentMap<'_>, &'static LentMap<'static>>(map) };
        let _until_the_end = GiveBack(self, self.0.replace(Some(map)));
        work()
    }

    /// Shows `work` the map, if one is on loan.
    pub fn with<R>(&self, work: impl FnOnce(&LentMap<'_>) -> R) -> Option<R> {
        self.0.get().map(|map| work(map))
    }
}
