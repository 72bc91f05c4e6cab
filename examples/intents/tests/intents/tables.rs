//! CSV and text files, as people save them.

use std::fs;

use anyhow::Result;
use reburn_intents::{Columns, Table, read_lines};
use tempfile::NamedTempFile;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

fn read(content: impl AsRef<[u8]>, columns: &Columns) -> Result<Vec<(String, String)>> {
    let Table { lines, labels, intents } = Table::read(file(content).path(), columns)?;
    Ok(lines.into_iter().zip(labels).map(|(line, n)| (line.text, intents[n].clone())).collect())
}

#[test]
fn every_form_gives_the_same_table() {
    let expected = [("Pay £5, now", "top_up"), ("My \"card\";\nlost", "card")]
        .map(|(text, intent)| (text.to_owned(), intent.to_owned()));
    let clean = "text,category\n\"Pay £5, now\",top_up\n\"My \"\"card\"\";\nlost\",card\n";
    for content in [
        clean,
        clean.trim_end(),
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &format!("\u{feff}{clean}"),
        &format!("Export of 1 May\n,\n\n{clean}\n , \n"),
        &clean.replace("top_up\n", " top_up \n\n,\ntext,category\n"),
        "sep=;\n Intent ;id;SENTENCE\ntop_up;1;Pay £5, now\ncard;2;\"My \"\"card\"\";\nlost\"\n",
        "label\tquery\tnote\ntop_up\tPay £5, now\ncard\t\"My \"\"card\"\";\nlost\"\t\n",
    ] {
        assert_eq!(read(content, &Columns::default()).unwrap(), expected, "{content:?}");
    }
    let named = Columns { text_column: Some("frage".into()), label_column: Some("Thema".into()) };
    assert_eq!(read(clean.replace("text,category", "Frage,thema"), &named).unwrap(), expected);
}

#[test]
fn a_file_in_doubt_is_refused_with_its_cause() {
    for (content, words) in [
        (&b" \n"[..], "it is empty"),
        (b"text,category\n,\n", "no example below the header"),
        (b"help,card\n", "begins `help,card`"),
        (b"Frage,Thema\nhelp,card\n", "--text-column and --label-column"),
        (b"text,intent,category\na,b,c\n", "both `intent` and `category`"),
        (b"text,category\r\n\"a\r\nb\",c\r\n\r\nwell, no,c\r\n", "line 5 has 3 fields"),
        (b"text,category\na,b\nhelp\n", "line 3 has nothing in the column `category`"),
        (b"text,category\n ,b\n", "line 2 has nothing in the column `text`"),
        (b"text,category\n\"a,b\nc,d\n\"e\",f\n", "line 2 opens a quotation mark"),
        (b"text,category\na,card\nb,Card\n", "`Card` on line 3 is `card` on line 2"),
        (b"text,category\n\xa35,b\n", "UTF-8"),
        (b"t\0e\0x\0t\0", "UTF-8"),
    ] {
        let message = format!("{:#}", read(content, &Columns::default()).unwrap_err());
        assert!(message.contains(words), "{message}");
    }
    let same = Columns { label_column: Some("text".into()), ..Columns::default() };
    assert!(format!("{:#}", read("text\na\n", &same).unwrap_err()).contains("would be both"));
}

#[test]
fn lines_keep_their_numbers() {
    let lines = read_lines(file("\u{feff}one, \"two\"\r\n\r\n three \rfour").path()).unwrap();
    let lines = Vec::from_iter(lines.iter().map(|line| (line.number, &*line.text)));
    assert_eq!(lines, [(1, "one, \"two\""), (3, "three"), (4, "four")]);
    assert!(read_lines(file("\n \n").path()).unwrap_err().to_string().contains("is empty"));
}
