//! Labelled sentences, from a CSV file.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::text::{self, Line, excerpt};

const DELIMITERS: [u8; 4] = *b",;\t|";
const TEXT_NAMES: &[&str] = &["text", "sentence", "utterance", "query", "question", "message"];
const LABEL_NAMES: &[&str] = &["category", "label", "intent", "class"];

/// How far down the header may be, below a title or a spreadsheet's `sep=;`.
const HEADER_ROWS: usize = 10;

/// Which columns of a CSV file to read.
#[derive(Args, Clone, Debug, Default)]
pub struct Columns {
    /// The column of sentences [default: text, sentence, utterance, query, question or message]
    #[arg(long, value_name = "NAME")]
    pub text_column: Option<String>,
    /// The column of intents [default: category, label, intent or class]
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,
}

/// Sentences, each with an intent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// The sentences, in the order of the file.
    pub lines: Vec<Line>,
    /// The position of each one's intent in `intents`.
    pub labels: Vec<usize>,
    /// The names of the intents, sorted.
    pub intents: Vec<String>,
}

/// A row that is not blank.
struct Row {
    line: usize,
    fields: Vec<String>,
    /// Whether it runs over several lines because a quotation mark has no partner.
    runaway: bool,
}

impl Table {
    /// Reads a UTF-8 file whose header names the two columns, in any order and among any others.
    /// The delimiter is the comma, semicolon, tab or bar that makes such a header.
    ///
    /// # Errors
    ///
    /// If it can't be read, has no such header or no example, or a row is incomplete or in doubt.
    /// The message names the file and the line.
    ///
    /// # Examples
    ///
    /// ```
    /// use reburn_intents::{Columns, Table};
    ///
    /// let folder = tempfile::tempdir()?;
    /// let path = folder.path().join("examples.csv");
    /// std::fs::write(&path, "Intent;Text\r\ntop_up;Add money, please\r\n;\r\ncard;It is lost\r\n")?;
    /// let table = Table::read(&path, &Columns::default())?;
    /// assert_eq!(table.intents, ["card", "top_up"]);
    /// assert_eq!((&*table.lines[0].text, table.labels[0]), ("Add money, please", 1));
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn read(path: &Path, columns: &Columns) -> Result<Self> {
        Self::parse(&text::read(path)?, columns).with_context(|| path.display().to_string())
    }

    fn parse(content: &str, columns: &Columns) -> Result<Self> {
        for delimiter in DELIMITERS {
            let mut rows = rows(content, delimiter);
            let names_both = |row: &Row| columns.find(row).iter().all(|found| !found.is_empty());
            if let Some(header) = rows.by_ref().take(HEADER_ROWS).find(names_both) {
                return Self::below(&header, columns.choose(&header)?, rows);
            }
        }
        let first = content.lines().find(|line| !line.trim().is_empty()).context("it is empty")?;
        let [texts, labels] = columns.names().map(|names| names.join(", "));
        bail!(
            "no header names both a column of sentences ({texts}) and one of intents ({labels}); \
             the file begins {}. Add a header, or name the columns with --text-column and \
             --label-column",
            excerpt(first)
        )
    }

    fn below(header: &Row, places: [usize; 2], rows: impl Iterator<Item = Row>) -> Result<Self> {
        let (mut lines, mut names) = (Vec::new(), Vec::new());
        let mut spellings = HashMap::new();
        // Files that were joined repeat their header.
        for row in rows.filter(|row| row.fields != header.fields) {
            let (number, [text, name]) = (row.line, row.pick(places, header)?);
            let (usual, first) =
                spellings.entry(name.to_lowercase()).or_insert_with(|| (name.clone(), number));
            ensure!(
                *usual == name,
                "the intent {} on line {number} is {} on line {first}; spell it one way",
                excerpt(&name),
                excerpt(usual)
            );
            lines.push(Line { number, text });
            names.push(name);
        }
        ensure!(!lines.is_empty(), "there is no example below the header");
        let intents = Vec::from_iter(BTreeSet::from_iter(&names).into_iter().cloned());
        let labels = names.iter().map(|name| intents.partition_point(|other| other < name));
        Ok(Self { lines, labels: labels.collect(), intents })
    }
}

impl Columns {
    /// What the columns of sentences and of intents may be called.
    fn names(&self) -> [Vec<&str>; 2] {
        [(&self.text_column, TEXT_NAMES), (&self.label_column, LABEL_NAMES)]
            .map(|(given, usual)| given.as_deref().map_or(usual.to_vec(), |name| vec![name]))
    }

    /// Where a row has those names.
    fn find(&self, row: &Row) -> [Vec<usize>; 2] {
        self.names().map(|names| {
            let is_named = |&place: &usize| {
                let field = row.fields[place].to_lowercase();
                names.iter().any(|name| name.trim().to_lowercase() == field)
            };
            (0..row.fields.len()).filter(is_named).collect()
        })
    }

    fn choose(&self, header: &Row) -> Result<[usize; 2]> {
        let [texts, labels] = self.find(header);
        for (found, what, flag) in [(&texts, "sentences", "text"), (&labels, "intents", "label")] {
            if let [one, other, ..] = found[..] {
                let [one, other] = [one, other].map(|place| excerpt(&header.fields[place]));
                bail!(
                    "both {one} and {other} could be the column of {what}; rename one, or choose \
                     with --{flag}-column"
                );
            }
        }
        ensure!(
            texts != labels,
            "the column {} would be both the sentences and the intents; name another with \
             --text-column or --label-column",
            excerpt(&header.fields[texts[0]])
        );
        Ok([texts[0], labels[0]])
    }
}

impl Row {
    /// The sentence and the intent.
    fn pick(&self, places: [usize; 2], header: &Row) -> Result<[String; 2]> {
        let (line, fields, columns) = (self.line, self.fields.len(), header.fields.len());
        ensure!(!self.runaway, "line {line} opens a quotation mark that is not closed; close it");
        ensure!(
            fields <= columns,
            "line {line} has {fields} fields, but the header has {columns}; put a sentence that \
             holds the delimiter in double quotes"
        );
        let picked = places.map(|place| self.fields.get(place).cloned().unwrap_or_default());
        if let Some((_, place)) = picked.iter().zip(places).find(|(field, _)| field.is_empty()) {
            let column = excerpt(&header.fields[place]);
            bail!("line {line} has nothing in the column {column}; fill it in, or delete the row");
        }
        Ok(picked)
    }
}

fn rows(content: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(content.as_bytes());
    let next = move || {
        let (start, mut record) = (reader.position().clone(), csv::StringRecord::new());
        reader.read_record(&mut record).expect("a flexible reader takes any UTF-8").then(|| {
            // The reader passes over empty lines, and takes an open quote to the next one it meets.
            let source = &content[start.byte() as usize..reader.position().byte() as usize];
            let written = source.trim_start_matches('\n');
            Row {
                line: start.line() as usize + source.len() - written.len(),
                fields: record.iter().map(|field| field.trim().to_owned()).collect(),
                runaway: written.trim_end().contains('\n') && written.matches('"').count() % 2 == 1,
            }
        })
    };
    std::iter::from_fn(next).filter(|row| row.fields.iter().any(|field| !field.is_empty()))
}
