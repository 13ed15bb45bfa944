//! The rows that `for_each` names, from YAML, JSON or CSV.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::Problem;
use crate::read::file_text::{FileText, read_text_up_to};
use crate::read::section;

const MAX_MEBIBYTES: u64 = 16;
const MAX_ROWS: usize = 20_000;
const END: &str = "end";
const SEPARATORS: [u8; 4] = [b'|', b'\t', b';', b','];

/// By the variables' names, as [`variable_name`] gives them.
pub(super) type Variables = BTreeMap<String, String>;

pub(super) struct Row {
    pub name: String,
    pub line: Option<usize>,
    /// Or what is wrong with the row.
    pub variables: Result<Variables, String>,
}

/// So that `{{contact_name}}` finds the column `Contact Name`.
pub(super) fn variable_name(written: &str) -> String {
    written.trim().to_lowercase().replace([' ', '-'], "_")
}

/// A row that can name no agent is left out, and goes to `problems`.
pub(super) fn read(root: &Path, file: &str, problems: &mut Vec<Problem>) -> Result<Vec<Row>, Problem> {
    let text = read_text_up_to(&root.join(file), MAX_MEBIBYTES);
    let text = text.map_err(|error| Problem::error(file, format!("cannot be read for `for_each`: {error}")))?;
    let source = FileText { file: file.into(), text };
    let mut rows = match file.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
        "csv" | "tsv" => of_table(&source)?,
        "yaml" | "yml" | "json" => of_document(&source)?,
        _ => return Err(Problem::error(file, "holds no rows for `for_each`; use a .yaml, .json or .csv file")),
    };
    if rows.len() > MAX_ROWS {
        return Err(Problem::error(file, format!("has over {MAX_ROWS} rows; split it between two agent files")));
    }
    let mut names = BTreeSet::new();
    rows.retain(|row| {
        let name = &row.name;
        let fault = if name.is_empty() {
            "this row has no name; give it one".into()
        } else if name.contains(|c: char| c.is_control() || "/*".contains(c)) {
            format!("`{}` cannot name a row; use no / or *", name.escape_debug())
        } else if !names.insert(name.clone()) {
            format!("an earlier row is named `{name}` too; rename one of them")
        } else {
            return true;
        };
        problems.push(Problem { line: row.line, ..Problem::error(file, fault) });
        false
    });
    Ok(rows)
}

/// Names with their variables, or a list of rows that each have a `name`.
fn of_document(source: &FileText) -> Result<Vec<Row>, Problem> {
    let lines = source.top_lines();
    match source.value(DuplicateKeyPolicy::FirstWins)? {
        Value::Null => Ok(Vec::new()),
        Value::Object(all) => {
            let row = |name: &String, line| Row { name: name.trim().into(), line, variables: variables(&all[name]) };
            // By the lines, since they have the names that are there twice.
            let mut rows = Vec::from_iter(
                lines.iter().filter(|(name, _)| all.contains_key(name)).map(|(name, line)| row(name, Some(*line))),
            );
            let located = BTreeSet::from_iter(lines.iter().map(|(name, _)| name));
            rows.extend(all.keys().filter(|name| !located.contains(name)).map(|name| row(name, None)));
            Ok(rows)
        }
        Value::Array(all) => {
            let lines = HashMap::<_, _>::from_iter(lines);
            let row = |(index, item): (usize, &Value)| {
                let line = lines.get(&index.to_string()).copied();
                if let Ok(name) = section::text(item) {
                    return Row { name: name.trim().into(), line, variables: Ok(Variables::new()) };
                }
                let name = item.as_object().into_iter().flatten().find(|(key, _)| variable_name(key) == "name");
                let name = name.and_then(|(_, name)| section::text(name).ok()).unwrap_or_default();
                Row { name: name.trim().into(), line, variables: variables(item) }
            };
            Ok(all.iter().enumerate().map(row).collect())
        }
        _ => Err(Problem::error(&source.file, "expected rows, such as `acme: {company: Acme}`")),
    }
}

/// One that is not text counts as missing, so a file may hold more than its agents use.
fn variables(row: &Value) -> Result<Variables, String> {
    match row {
        Value::Null => Ok(Variables::new()),
        Value::Object(all) => {
            Ok(all.iter().filter_map(|(name, value)| Some((variable_name(name), section::text(value).ok()?))).collect())
        }
        other => Err(format!("expected variables, such as `{{company: Acme}}`, but found {other}")),
    }
}

/// The first line names the columns. A row's name is in the column `name`, or else in the first.
fn of_table(source: &FileText) -> Result<Vec<Row>, Problem> {
    // Excel's hint becomes a blank row, which keeps the lines' numbers.
    let text = source.text.strip_prefix("sep=").unwrap_or(&source.text);
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let separator = SEPARATORS.into_iter().max_by_key(|separator| first_line.matches(char::from(*separator)).count());
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator.unwrap_or(b',')).has_headers(false).flexible(true).trim(csv::Trim::All);
    let records: Result<Vec<_>, _> = reader.from_reader(format!("{text}\n{END}").as_bytes()).records().collect();
    let mut records = records.map_err(|error| Problem::error(&source.file, format!("not valid CSV: {error}")))?;
    // A quote that is never closed takes in all the rows after it, and so the mark of the end too.
    if let Some(last) = records.pop().filter(|last| !last.iter().eq([END])) {
        let line = last.position().map(|position| position.line() as usize);
        return Err(Problem {
            line,
            ..Problem::error(&source.file, "a quote opens here and is never closed; close it")
        });
    }
    let mut records = records.iter().filter(|record| record.iter().any(|cell| !cell.is_empty()));
    let columns = Vec::from_iter(records.next().into_iter().flatten().map(variable_name));
    if let Some(twice) = columns.iter().enumerate().find(|(at, name)| !name.is_empty() && columns[..*at].contains(name))
    {
        return Err(Problem::error(&source.file, format!("two columns are named `{}`; rename one of them", twice.1)));
    }
    let name_at = columns.iter().position(|name| name == "name").unwrap_or(0);
    let row = |record: &csv::StringRecord| {
        let variables = if record.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            Err("has more cells than there are columns; quote a value that holds the separator, with no space before the quote".into())
        } else {
            Ok(columns.iter().cloned().zip(record.iter().map(String::from)).collect())
        };
        let line = record.position().map(|position| position.line() as usize);
        Row { name: record.get(name_at).unwrap_or_default().into(), line, variables }
    };
    Ok(records.map(row).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_save_them_give_the_same_rows() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("a.yaml", "acme: {Zip Code: 01234, company: 'Acme, Inc'}\n"),
            ("b.YML", "\u{feff}- Name: acme\r\n  zip-code: 01234\r\n  company: Acme, Inc\r\n"),
            ("c.json", r#"[{"name": "acme", "zip_code": "01234", "company": "Acme, Inc", "more": [1]}]"#),
            ("d.csv", "\u{feff}Company,Name ,Zip Code\r\n\r\n\"Acme, Inc\", acme ,01234,\r\n,,\r\n"),
            ("e.CSV", "sep=;\nid;company;zip_code\nacme;Acme, Inc;01234"),
            ("f.tsv", "\nname\tcompany\tzip_code\racme\tAcme, Inc\t01234\r"),
        ];
        for (file, text) in files {
            std::fs::write(root.path().join(file), text).unwrap();
            let mut problems = Vec::new();
            let rows = read(root.path(), file, &mut problems).unwrap();
            assert_eq!((rows.len(), problems.len()), (1, 0), "{file}");
            let variables = rows[0].variables.as_ref().unwrap();
            assert_eq!([&rows[0].name, &variables["company"], &variables["zip_code"]], ["acme", "Acme, Inc", "01234"]);
        }
    }

    #[test]
    fn a_bad_row_is_named_by_its_line_and_leaves_the_others() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in
            [("a.yaml", "a: {x: 1}\nb/c:\na: {x: 2}\nd: 4\n"), ("a.csv", "name,x\nb/c,1\n,2\na,1\nd,4,5\n")]
        {
            std::fs::write(root.path().join(file), text).unwrap();
            let mut problems = Vec::new();
            let rows = read(root.path(), file, &mut problems).unwrap();
            assert_eq!(Vec::from_iter(problems.iter().map(|problem| problem.line)), [Some(2), Some(3)], "{file}");
            assert_eq!(rows[0].variables.as_ref().unwrap()["x"], "1");
            assert!(rows[1].variables.is_err());
        }
        std::fs::write(root.path().join("b.csv"), "name,x\na,\"1\nb,2\n").unwrap();
        assert_eq!(read(root.path(), "b.csv", &mut Vec::new()).err().unwrap().line, Some(2));
    }
}
