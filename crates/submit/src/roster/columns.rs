//! Reads students from a class list of Canvas, Moodle, Blackboard, Brightspace or a spreadsheet.

use std::collections::HashMap;

use super::{Student, class_list::id_key};
use crate::{
    Name, Sheet,
    error::{Result, invalid},
    sheet::Row,
};

/// The institution's own number comes first, since the LMS's numbers differ between its exports.
pub(crate) const ID: &[&str] = &[
    "student id",
    "student number",
    "student no",
    "id number",
    "sis user id",
    "sis id",
    "org defined id",
    "matriculation number",
    "matrikelnummer",
    "id",
    "user id",
    "identifier",
    "username",
    "sis login id",
    "login id",
    "login",
    "netid",
    "email",
    "email address",
];
pub(crate) const FULL_NAME: &[&str] =
    &["name", "full name", "student name", "student", "display name", "author"];
const GIVEN_NAME: &[&str] =
    &["first name", "given name", "given names", "forename", "first", "vorname"];
const FAMILY_NAME: &[&str] = &["last name", "surname", "family name", "last", "nachname"];
const EMAIL: &[&str] = &["email", "email address", "mail", "e-mail-adresse"];

/// Rows of Canvas's grade book that are no students.
const PLACEHOLDERS: &[&str] = &["Points Possible", "Student, Test", "Test Student"];

/// The students, without tokens, and the heading of the column that their ids came from.
pub(super) fn read(sheet: &Sheet) -> Result<(Vec<Student>, String)> {
    let chosen = sheet.id_column.as_deref().map(|heading| [heading]);
    let id_headings = chosen.as_ref().map_or(ID, |chosen| chosen);
    let wanted = match &sheet.id_column {
        Some(heading) => format!("the columns {heading:?} and \"name\""),
        None => "the columns \"id\" (or another, by --id-column) and \"name\"".to_owned(),
    };
    let table = sheet.read(&[id_headings, &[FULL_NAME, FAMILY_NAME].concat()], &wanted)?;
    let id = table.required(id_headings, "an id")?;
    let (full, given) = (table.column(FULL_NAME), table.column(GIVEN_NAME));
    // Beside a column of given names, "name" is the family name.
    let family = table.column(FAMILY_NAME).or(full.filter(|_| given.is_some()));
    let email = table.column(EMAIL);

    let student = |row: &Row| -> Result<Option<Student>> {
        let (id_text, given, family) = (row.cell(Some(id)), row.cell(given), row.cell(family));
        let (name, sort_name) = match (row.cell(full), family) {
            (full, "") if !full.is_empty() => (full.to_owned(), full.to_owned()),
            // That column held whole names after all.
            _ if !given.is_empty() && family.starts_with(&format!("{given} ")) => {
                (family.to_owned(), family.to_owned())
            }
            _ => (format!("{given} {family}"), format!("{family} {given}")),
        };
        let is_blank = name.trim().is_empty();
        if PLACEHOLDERS.contains(&name.trim()) || (is_blank && id_text.is_empty()) {
            return Ok(None);
        }
        if is_blank {
            return Err(invalid(format!("{id_text:?} has no name; add it, or remove the row")));
        }
        if id_text.is_empty() {
            return Err(invalid(format!(
                "{:?} has nothing under {:?}; add an id, remove the row, or give --id-column",
                name.trim(),
                table.heading(id)
            )));
        }
        Ok(Some(Student {
            id: parse_id(id_text)?,
            name: name.parse::<Name>()?.to_string(),
            sort_name: sort_name.parse::<Name>()?.to_string(),
            email: crate::name::printable(row.cell(email)).chars().take(254).collect(),
            token: None,
            enrolled: true,
        }))
    };

    let (mut students, mut seen) = (Vec::new(), HashMap::<String, (usize, String)>::new());
    for row in &table.rows {
        let Some(student) = student(row).map_err(|cause| table.error(row, cause))? else {
            continue;
        };
        match seen.insert(id_key(&student.id), (row.line, student.name.clone())) {
            None => students.push(student),
            // A student of two sections is listed twice.
            Some((_, name)) if name == student.name => {}
            Some((line, name)) => {
                let id = student.id;
                let cause = format!("the id {id} is also that of \"{name}\" in line {line}");
                return Err(table.error(row, cause + "; give each student an id of their own"));
            }
        }
    }
    Ok((students, table.heading(id)))
}

/// Drops the marks by which exports keep a number as text, and refuses one that was rounded.
pub(crate) fn parse_id(cell: &str) -> Result<String> {
    let id = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
    let id = id.trim_start_matches(['#', '\'']);
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    if id
        .split_once(['E', 'e'])
        .is_some_and(|(_, power)| power.strip_prefix('+').is_some_and(is_digits))
    {
        let cause = "was rounded by a spreadsheet; format that column as text, and export it again";
        return Err(invalid(format!("the id {id} {cause}")));
    }
    let whole =
        [".0", ".00"].iter().find_map(|zeros| id.strip_suffix(zeros).filter(|it| is_digits(it)));
    Ok(whole.unwrap_or(id).parse::<Name>()?.to_string())
}
