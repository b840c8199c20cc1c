//! Groups, whose members hand in one piece of work together.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{
    Course, Name, Sheet,
    error::{Result, invalid},
    roster::{ClassList, Person, columns},
    store::{Policy, Store},
};

const GROUP: &[&str] = &["group", "group name", "team", "groups", "gruppe"];
const MAX_MEMBERS: usize = 100;

#[doc(hidden)] // no part of the API
impl Course {
    /// Each group with its members, who are given as `Name (id)`.
    pub fn groups(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let group = |(name, members): (String, Vec<Person>)| {
            let mut members: Vec<_> = members.iter().map(Person::to_string).collect();
            members.sort();
            (name, members)
        };
        Ok(Policy::of(self)?.groups.into_iter().map(group).collect())
    }

    /// Gives a group exactly these members, by id or name. What one of them hands in for this
    /// assignment counts for all. A group without members is dissolved.
    pub fn set_group(&self, group: &Name, members: &[String]) -> Result {
        let store = Store::open(self)?;
        let directory = Directory::of(&store)?;
        let members = members.iter().map(|member| directory.find(member)).collect::<Result<_>>()?;
        save(&store, vec![(group.to_string(), members)])
    }

    /// Does [`Self::set_group`] for each group of a sheet with the columns `group`, and `id` or
    /// `name`.
    pub fn import_groups(&self, sheet: &Sheet) -> Result {
        let chosen = sheet.id_column.as_deref().map(|heading| vec![heading]);
        let member_headings = chosen.unwrap_or([columns::ID, columns::FULL_NAME].concat());
        let wanted = "the columns \"group\", and \"id\" or \"name\"";
        let table = sheet.read(&[GROUP, &member_headings], wanted)?;
        let group = table.required(GROUP, "a group")?;
        let member = table.required(&member_headings, "an id or a name")?;

        let store = Store::open(self)?;
        let (directory, mut group_of) = (Directory::of(&store)?, HashMap::new());
        let mut groups = BTreeMap::<String, Vec<Person>>::new();
        for row in table.rows.iter().filter(|row| !row.cell(Some(group)).is_empty()) {
            let mut add = || {
                let group = row.cell(Some(group)).parse::<Name>()?.to_string();
                let person = directory.find(&columns::parse_id(row.cell(Some(member)))?)?;
                match group_of.insert(person.clone(), group.clone()) {
                    None => groups.entry(group).or_default().push(person),
                    Some(other) if other == group => {}
                    Some(other) => return Err(invalid(format!("{person} is also in \"{other}\""))),
                }
                Ok(())
            };
            add().map_err(|cause| table.error(row, cause))?;
        }
        save(&store, groups.into_iter().collect())
    }
}

fn save(store: &Store, groups: Vec<(String, Vec<Person>)>) -> Result {
    match groups.iter().find(|(_, members)| members.len() > MAX_MEMBERS) {
        Some((name, _)) => Err(invalid(format!("\"{name}\" has over {MAX_MEMBERS} members"))),
        None => store.set_groups(&groups),
    }
}

/// The people who can be members.
struct Directory {
    class: std::sync::Arc<ClassList>,
    known: HashSet<Person>,
    /// Whether only known people can upload, so that any other name is a mistake.
    is_closed: bool,
}

impl Directory {
    fn of(store: &Store) -> Result<Self> {
        let (class, known) = (store.class_list()?, store.people()?.into_iter().collect());
        Ok(Self { class, known, is_closed: store.needs_tokens()? })
    }

    fn find(&self, text: &str) -> Result<Person> {
        let person = self.class.identify(text)?;
        if self.is_closed && !self.known.contains(&person) {
            let (nearest, _) = Person::nearest(text, &Vec::from_iter(self.known.iter().cloned()));
            return Err(invalid(format!(
                "no student is known as \"{text}\"; the nearest names are {nearest}"
            )));
        }
        Ok(person)
    }
}
