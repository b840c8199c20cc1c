use crate::{
    Package,
    beacon::Series,
    terms::Terms,
    time::{Millis, Window},
};

const MAX_PACKAGES: usize = 8;

/// A verified package.
#[derive(Debug)]
pub(super) struct Shelved {
    pub(super) package: Package,
    pub(super) trusted_until: Millis,
}

impl Shelved {
    fn ends(&self) -> Millis {
        self.package.terms.ends().min(self.trusted_until)
    }
}

/// The packages that a verifier holds.
#[derive(Debug, Default)]
pub(super) struct Shelf(Vec<Shelved>);

impl Shelf {
    /// Drops what has run out. If it is still full, another server's package makes way first.
    pub(super) fn add(&mut self, new: Shelved, window: Window, followed: Option<Series>) {
        let terms = new.package.terms;
        self.0.retain(|old| {
            let is_replaced = terms.includes(old.package.terms) && old.ends() <= new.ends();
            !is_replaced && !window.is_after(old.ends() + old.package.terms.schedule.period)
        });
        if self.0.len() == MAX_PACKAGES {
            self.0.sort_by_key(|old| (Some(old.package.terms.series) == followed, old.ends()));
            self.0.remove(0);
        }
        self.0.push(new);
    }

    fn trusted(&self, time: Millis) -> impl Iterator<Item = &Shelved> {
        self.0.iter().filter(move |shelved| time <= shelved.trusted_until)
    }

    pub(super) fn find(&self, time: Millis, series: Series, index: u32) -> Option<&Shelved> {
        self.trusted(time).find(|shelved| shelved.package.terms.has(series, index))
    }

    pub(super) fn includes(&self, time: Millis, terms: Terms) -> bool {
        self.trusted(time).any(|shelved| shelved.package.terms.includes(terms))
    }

    /// When the last package runs out.
    pub(super) fn ends(&self) -> Option<Millis> {
        self.0.iter().map(Shelved::ends).max()
    }
}
