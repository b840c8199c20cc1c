//! The kinds of client, which take their turns by different rules.

/// What a client has proven, or that it need not prove anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Listed,
    Authenticated,
    Solved,
    Unproven,
}

impl Class {
    pub(super) const ALL: [Self; 4] =
        [Self::Listed, Self::Authenticated, Self::Solved, Self::Unproven];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Listed => "listed",
            Self::Authenticated => "authenticated",
            Self::Solved => "solved",
            Self::Unproven => "unproven",
        }
    }
}
