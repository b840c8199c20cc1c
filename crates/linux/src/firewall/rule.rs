//! A rule of any firewall, reduced to the interfaces that it selects.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Link;

#[derive(Debug, Default)]
pub(super) struct Rule {
    /// Where an administrator finds the rule.
    pub(super) description: String,
    pub(super) selectors: Vec<Selector>,
    /// The rule applies to every interface but the selected ones.
    pub(super) is_negated: bool,
    shape: DefaultHasher,
}

#[derive(Debug, Clone)]
pub(super) enum Selector {
    /// How an interface's name begins, if it is padded with NULs. So a whole name ends with a NUL,
    /// and a wildcard does not.
    Name(Vec<u8>),
    /// An interface's index, in native byte order.
    Index(Vec<u8>),
}

impl Selector {
    pub(super) fn exact_name(name: &[u8]) -> Self {
        Self::Name([name, &[0]].concat())
    }
}

impl Rule {
    pub(super) fn selects(&self, link: &Link) -> bool {
        let padded = [link.name.as_bytes(), &[0; libc::IFNAMSIZ]].concat();
        self.selectors.iter().any(|selector| match selector {
            Selector::Name(start) => padded.starts_with(start),
            Selector::Index(index) => *index == link.index.to_ne_bytes(),
        })
    }

    pub(super) fn add_to_shape(&mut self, part: impl Hash) {
        part.hash(&mut self.shape);
    }

    /// A hash of all but the selectors, which a rule shares with its copy for another interface.
    /// `None` for a negated rule, since no second rule makes up for that.
    pub(super) fn shape(&self) -> Option<u64> {
        (!self.is_negated).then(|| self.shape.finish())
    }
}

/// The text before the first NUL.
pub(super) fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
