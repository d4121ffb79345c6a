//! Numbering the groups that a table's rows belong to.

use hashbrown::HashMap;

use super::spelling::{canonical, loose};

#[derive(Default)]
pub struct Groups(HashMap<String, usize>);

impl Groups {
    pub fn number(&mut self, name: &str) -> usize {
        let next = self.0.len();
        // To split one group would leak, while to join two does no harm. So case and form do not count.
        *self.0.entry(loose(&canonical(name))).or_insert(next)
    }
}
