//! An instructor's changes to an assignment's terms, checked for typing mistakes.

use std::time::Duration;

use crate::{
    Course, Time,
    error::{Kind, Result, invalid},
    roster::Person,
    store::{Adjustment, Store},
    terms::Rules,
    time::span,
};

/// A deadline that moves further than this probably has the wrong year.
const USUAL_MOVE: Duration = Duration::from_secs(180 * 86_400);

/// From this similarity on, an unknown name is probably a known one mistyped.
const MISTYPED: f64 = 0.7;

/// A change of terms for [`Course::extend`]. What is `None` stays as it is.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Extension {
    /// A student's id or name, or `None` for everyone.
    pub author: Option<String>,
    /// The new deadline. An author's own counts only where it is later than everyone's.
    pub deadline: Option<Time>,
    /// How long after the deadline a proof may arrive. An author's own counts only where it is
    /// longer than everyone's.
    pub max_late: Option<Duration>,
    /// The squarings that earn a second of credit.
    pub rate: Option<u64>,
    /// Takes all earlier changes for the same author, or those for everyone, back first.
    pub undo: bool,
    /// Makes the change even if it looks like a typing mistake.
    pub confirmed: bool,
}

#[doc(hidden)] // no part of the API
impl Course {
    /// Changes the terms, and returns a sentence that states them as they then are.
    ///
    /// An unknown author is refused where there is a roster or there are tokens. Elsewhere a name
    /// that is close to a known one [needs confirmation](crate::Error::needs_confirmation), as
    /// does a deadline that moves by over 180 days.
    pub fn extend(&self, extension: &Extension) -> Result<String> {
        extension.apply(&Store::open(self)?)
    }
}

impl Extension {
    pub(crate) fn apply(&self, store: &Store) -> Result<String> {
        let (policy, people) = (store.policy()?, store.people()?);
        let mut person = self.author.as_deref().map(|it| policy.class.identify(it)).transpose()?;
        let mut caveat = "";
        if let Some(stranger) = person.as_mut().filter(|it| it.id.is_none() && !people.contains(it))
        {
            if !policy.personal.contains_key(stranger) {
                *stranger = self.check_stranger(stranger, &people, store.needs_tokens()?)?;
            }
            if !people.contains(stranger) {
                caveat = " Nobody of that name has handed in yet, so check the spelling.";
            }
        }
        let old = policy.rules(person.as_ref());
        let (max_late, rate) =
            (self.max_late.unwrap_or(old.max_late), self.rate.unwrap_or(old.rate));
        Rules { max_late, rate, ..old }.checked()?;
        self.deadline.iter().try_for_each(|&new| self.check_move(old.deadline, new))?;

        store.adjust(person.as_ref(), |earlier| {
            let earlier = if self.undo { Adjustment::default() } else { earlier };
            Adjustment {
                deadline: self.deadline.or(earlier.deadline),
                max_late: self.max_late.or(earlier.max_late),
                rate: self.rate.or(earlier.rate),
            }
        })?;
        let rules = store.policy()?.rules(person.as_ref());
        Ok(format!(
            "{} until {}. A proof may arrive {} later, and is judged at {} squarings/s.{caveat}",
            person.map_or("Everyone has".to_owned(), |person| format!("{person} has")),
            rules.deadline,
            span(rules.max_late),
            rules.rate
        ))
    }

    /// The person to store the change for, if the name that nobody has is to be accepted.
    fn check_stranger(
        &self,
        stranger: &Person,
        people: &[Person],
        is_closed: bool,
    ) -> Result<Person> {
        let name = &stranger.name;
        if let [known] = Vec::from_iter(people.iter().filter(|known| known.goes_by(name)))[..] {
            return Ok(known.clone());
        }
        let (nearest, similarity) = Person::nearest(name, people);
        let cause = format!("no student is known as \"{name}\"; the nearest names are {nearest}");
        match (is_closed, similarity >= MISTYPED && !self.confirmed) {
            (true, _) => Err(invalid(cause)),
            (false, true) => Err(Kind::Unconfirmed.because(cause)),
            (false, false) => Ok(stranger.clone()),
        }
    }

    fn check_move(&self, old: Time, new: Time) -> Result {
        let distance = new.since(old).max(old.since(new));
        if distance <= USUAL_MOVE || self.confirmed {
            return Ok(());
        }
        Err(Kind::Unconfirmed.because(format!(
            "that moves {} deadline {} days {}, to {}; check the year",
            if self.author.is_some() { "the" } else { "everyone's" },
            distance.as_secs() / 86_400,
            if new > old { "later" } else { "earlier" },
            new.spelled_out()
        )))
    }
}
