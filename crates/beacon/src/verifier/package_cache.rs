use crate::{
    Package,
    beacon::Series,
    metadata::Metadata,
    time::{Millis, Window},
};

const MAX_PACKAGES: usize = 8;

/// A verified package.
#[derive(Debug)]
pub(super) struct CachedPackage {
    pub(super) package: Package,
    pub(super) trusted_until: Millis,
}

impl CachedPackage {
    fn ends(&self) -> Millis {
        self.package.metadata.ends().min(self.trusted_until)
    }
}

/// The packages that a verifier holds.
#[derive(Debug, Default)]
pub(super) struct PackageCache(Vec<CachedPackage>);

impl PackageCache {
    /// Drops expired packages. A cache that is still full evicts another server's package first.
    pub(super) fn add(&mut self, new: CachedPackage, window: Window, followed: Option<Series>) {
        let metadata = new.package.metadata;
        self.0.retain(|old| {
            let is_replaced = metadata.includes(old.package.metadata) && old.ends() <= new.ends();
            !is_replaced && !window.is_after(old.ends() + old.package.metadata.schedule.period)
        });
        if self.0.len() == MAX_PACKAGES {
            self.0.sort_by_key(|old| (Some(old.package.metadata.series) == followed, old.ends()));
            self.0.remove(0);
        }
        self.0.push(new);
    }

    fn trusted(&self, time: Millis) -> impl Iterator<Item = &CachedPackage> {
        self.0.iter().filter(move |cached| time <= cached.trusted_until)
    }

    pub(super) fn find(&self, time: Millis, series: Series, index: u32) -> Option<&CachedPackage> {
        self.trusted(time).find(|cached| cached.package.metadata.has(series, index))
    }

    pub(super) fn includes(&self, time: Millis, metadata: Metadata) -> bool {
        self.trusted(time).any(|cached| cached.package.metadata.includes(metadata))
    }

    /// When the last package runs out.
    pub(super) fn ends(&self) -> Option<Millis> {
        self.0.iter().map(CachedPackage::ends).max()
    }
}
