//! The communicators that a report can name.

use crate::engine::Context;
use crate::group::Group;

/// A communicator as a report names it.
pub struct Listing {
    pub context: Context,
    /// The group that a source is a rank of.
    pub sources: Group,
    pub name: String,
}

/// Gives `None` once its communicator is gone.
pub type Lister = Box<dyn Fn() -> Option<Listing> + Send>;

#[derive(Default)]
pub struct Listings {
    listers: Vec<Lister>,
    /// How many were left by the last sweep.
    kept: usize,
}

impl Listings {
    pub fn add(&mut self, lister: Lister) {
        if self.listers.len() > 2 * self.kept + 16 {
            self.listers.retain(|lister| lister().is_some());
            self.kept = self.listers.len();
        }
        self.listers.push(lister);
    }

    pub fn contexts(&self) -> impl Iterator<Item = Context> {
        self.listers.iter().filter_map(|lister| Some(lister()?.context))
    }

    pub fn find(&self, context: Context) -> Option<Listing> {
        self.listers
            .iter()
            .filter_map(|lister| lister())
            .find(|found| found.context == context.base())
    }
}
