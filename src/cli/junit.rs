//! Results as JUnit XML: a test case for each case.

use super::results::{Entry, Status};
use quick_xml::{Writer, events::BytesDecl, events::BytesText, events::Event};
use std::io;

pub fn document(command: &str, entries: &[Entry]) -> Vec<u8> {
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    write_suite(&mut xml, &format!("rendez {command}"), entries).expect("writing to memory does not fail");
    let mut bytes = xml.into_inner();
    bytes.push(b'\n');
    bytes
}

/// The element that marks a case as not passed. A search that did not end has shown nothing, so it is
/// an error and not a skip, which CI would show as green.
fn mark(status: Status) -> Option<&'static str> {
    match status {
        Status::Success => None,
        Status::Failed => Some("failure"),
        Status::Incomplete | Status::Error => Some("error"),
    }
}

fn write_suite(xml: &mut Writer<Vec<u8>>, name: &str, entries: &[Entry]) -> io::Result<()> {
    let count = |element| {
        entries.iter().filter(|entry| mark(entry.judgement.status) == Some(element)).count().to_string()
    };
    let seconds = entries.iter().map(|entry| entry.elapsed).sum::<std::time::Duration>().as_secs_f64();
    let totals = [
        ("name", name.to_string()),
        ("tests", entries.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("time", format!("{seconds:.3}")),
    ];
    let totals = totals.each_ref().map(|(key, value)| (*key, value.as_str()));
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite
            .write_inner_content(|xml| entries.iter().try_for_each(|entry| write_case(xml, name, entry)))
            .map(drop)
    })?;
    Ok(())
}

fn write_case(xml: &mut Writer<Vec<u8>>, suite: &str, entry: &Entry) -> io::Result<()> {
    let (file, seconds) = (legal(&entry.file), format!("{:.3}", entry.elapsed.as_secs_f64()));
    let name = legal(&entry.name);
    let attributes = [("name", &*name), ("classname", suite), ("file", &file), ("time", &seconds)];
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
        let element = match mark(entry.judgement.status) {
            Some(name) => {
                xml.create_element(name).with_attribute(("message", &*legal(&entry.judgement.headline)))
            }
            None => xml.create_element("system-out"),
        };
        element.write_text_content(BytesText::new(&legal(&entry.text))).map(drop)
    })?;
    Ok(())
}

/// XML cannot hold these characters, even escaped.
fn legal(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && !c.is_ascii_whitespace() || matches!(c, '\x0c' | '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}
