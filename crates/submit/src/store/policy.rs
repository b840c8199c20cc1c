//! Which rules hold for whom: the puzzle's terms, the instructor's changes to them, and groups.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::Store;
use crate::{
    Course, Time,
    error::Result,
    roster::{ClassList, Person, Roster},
    terms::Rules,
};

/// Changes to the puzzle's terms, for one person or for everyone.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Adjustment {
    pub(crate) deadline: Option<Time>,
    pub(crate) max_late: Option<Duration>,
    pub(crate) rate: Option<u64>,
}

/// One state of all that a verdict depends on, besides the submission.
pub(crate) struct Policy {
    pub(crate) class: Arc<ClassList>,
    puzzle_rules: Rules,
    pub(crate) general: Adjustment,
    pub(crate) personal: HashMap<Person, Adjustment>,
    group_of: HashMap<Person, String>,
    pub(crate) groups: HashMap<String, Vec<Person>>,
}

impl Policy {
    /// Creates no store for a course that has none.
    pub(crate) fn of(course: &Course) -> Result<Self> {
        match Store::open_existing(course)? {
            Some(store) => store.policy(),
            None => {
                Ok(Self::new(course.puzzle().rules(), Roster::of(&course.folder).class_list()?))
            }
        }
    }

    pub(crate) fn new(puzzle_rules: Rules, class: Arc<ClassList>) -> Self {
        let (general, personal, group_of, groups) = Default::default();
        Self { class, puzzle_rules, general, personal, group_of, groups }
    }

    /// The rules for one person, or for those with no extension.
    ///
    /// A person has the latest deadline of anyone in their group, and never an earlier one than
    /// everyone has. A rate belongs to a machine, and so is not shared.
    pub(crate) fn rules(&self, person: Option<&Person>) -> Rules {
        let mut rules = Rules {
            deadline: self.general.deadline.unwrap_or(self.puzzle_rules.deadline),
            max_late: self.general.max_late.unwrap_or(self.puzzle_rules.max_late),
            rate: self.general.rate.unwrap_or(self.puzzle_rules.rate),
        };
        let Some(person) = person else { return rules };
        for own in self.team(person).iter().filter_map(|member| self.personal.get(member)) {
            rules.deadline = own.deadline.map_or(rules.deadline, |own| own.max(rules.deadline));
            rules.max_late = own.max_late.map_or(rules.max_late, |own| own.max(rules.max_late));
        }
        rules.rate = self.personal.get(person).and_then(|own| own.rate).unwrap_or(rules.rate);
        rules
    }

    pub(crate) fn group(&self, person: &Person) -> Option<&String> {
        self.group_of.get(person)
    }

    /// The members of the person's group, or the person alone.
    pub(crate) fn team<'a>(&'a self, person: &'a Person) -> &'a [Person] {
        self.group(person).map_or(std::slice::from_ref(person), |group| &self.groups[group])
    }
}

impl Store {
    pub(crate) fn policy(&self) -> Result<Policy> {
        let mut policy = Policy::new(self.puzzle_rules, self.class_list()?);
        let sql = "SELECT student, author, deadline, max_late_seconds, rate FROM adjustments
                   ORDER BY rowid";
        for row in self.database.rows(sql, [], |row| row.try_into())? {
            let (id, name, deadline, max_late, rate): (
                String,
                String,
                Option<String>,
                Option<u64>,
                _,
            ) = row;
            let deadline = deadline.map(Time::try_from).transpose()?;
            let change = Adjustment { deadline, max_late: max_late.map(Duration::from_secs), rate };
            if name.is_empty() {
                policy.general = change;
            } else {
                policy.personal.insert(policy.class.resolve(&id, &name), change);
            }
        }
        let sql = "SELECT student, author, team FROM members ORDER BY rowid";
        for row in self.database.rows(sql, [], |row| row.try_into())? {
            let (id, name, group): (String, String, String) = row;
            let person = policy.class.resolve(&id, &name);
            if !policy.group_of.contains_key(&person) {
                policy.group_of.insert(person.clone(), group.clone());
                policy.groups.entry(group).or_default().push(person);
            }
        }
        Ok(policy)
    }

    /// Replaces the adjustment of one person, or that of everyone.
    pub(crate) fn adjust(
        &self,
        person: Option<&Person>,
        change: impl FnOnce(Adjustment) -> Adjustment,
    ) -> Result {
        self.database.atomically(|| {
            let policy = self.policy()?;
            let old = person.map_or(Some(policy.general), |it| policy.personal.get(it).copied());
            let new = change(old.unwrap_or_default());
            self.delete_adjustments(&policy.class, person)?;
            if new == Adjustment::default() {
                return Ok(());
            }
            let (id, name) = person.map_or(("", ""), |it| (it.id_or_empty(), &it.name));
            let deadline = new.deadline.map(String::from);
            let max_late = new.max_late.map(|limit| limit.as_secs());
            let sql = "INSERT INTO adjustments VALUES (?, ?, ?, ?, ?)";
            self.database.execute(sql, (id, name, deadline, max_late, new.rate))
        })
    }

    /// Gives each of these groups exactly these members, who leave any other group.
    pub(crate) fn set_groups(&self, groups: &[(String, Vec<Person>)]) -> Result {
        self.database.atomically(|| {
            let mut group_of = self.policy()?.group_of;
            for (group, members) in groups {
                group_of.retain(|_, old| old != group);
                group_of.extend(members.iter().map(|member| (member.clone(), group.clone())));
            }
            self.database.execute("DELETE FROM members", [])?;
            group_of.iter().try_for_each(|(member, group)| {
                let values = (member.id_or_empty(), &member.name, group);
                self.database.execute("INSERT INTO members VALUES (?, ?, ?)", values)
            })
        })
    }

    /// A row from before the roster has no id, so SQL alone cannot find a person's rows.
    fn delete_adjustments(&self, class: &ClassList, person: Option<&Person>) -> Result {
        let sql = "SELECT rowid, student, author FROM adjustments";
        for row in self.database.rows(sql, [], |row| row.try_into())? {
            let (row, id, name): (i64, String, String) = row;
            if (!name.is_empty()).then(|| class.resolve(&id, &name)).as_ref() == person {
                self.database.execute("DELETE FROM adjustments WHERE rowid = ?", [row])?;
            }
        }
        Ok(())
    }
}
