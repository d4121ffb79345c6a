//! A mark that tells, at no cost, that a model's parameters have not been touched.

use core::sync::atomic::{AtomicUsize, Ordering};

/// Two models with the same revision have the same parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    /// No two models count their edits under the same lineage.
    lineage: usize,
    edits: usize,
}

/// A model's present revision. It is no part of the model's value.
#[derive(Debug)]
pub struct EditMark {
    pub revision: Revision,
    /// A clone keeps the revision of its original until it is first edited.
    owns_lineage: bool,
}

impl EditMark {
    pub fn new() -> Self {
        static LINEAGES: AtomicUsize = AtomicUsize::new(0);
        let lineage = LINEAGES.fetch_add(1, Ordering::Relaxed);
        Self { revision: Revision { lineage, edits: 0 }, owns_lineage: true }
    }

    /// Takes note that the parameters are about to be open to change.
    #[inline]
    pub fn note_edit(&mut self) {
        if !self.owns_lineage {
            *self = Self::new();
        }
        self.revision.edits = self.revision.edits.wrapping_add(1);
    }
}

impl Clone for EditMark {
    fn clone(&self) -> Self {
        Self { owns_lineage: false, ..*self }
    }
}

impl PartialEq for EditMark {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
